"""The cycles of cells against the built-in neurons; see README.md."""
