"""Streaming estimators: small operators that learn a linear law from a device's own samples."""
