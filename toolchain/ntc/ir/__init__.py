"""The two representations, `Graph` (float) and `Program` (integer), and what an operator must provide."""
