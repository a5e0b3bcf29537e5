"""The figures of the lattice."""
