"""A cell's part in a certificate, derived from its step. docs/certificates.md has the mathematics."""
