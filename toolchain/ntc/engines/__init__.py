"""Four ways to step a model behind one interface: float, integer, C on the host, and a board."""
