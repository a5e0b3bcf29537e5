"""Random networks of every operator, on every core, against the integer model."""
