"""The certified shares of trained networks; see README.md."""
