"""A cell's part in a certificate, derived from its step. certificates/README.md has the mathematics."""
