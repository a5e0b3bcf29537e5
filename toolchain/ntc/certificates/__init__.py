"""Certificates for a whole network, from what each operator's `Prover` says of one layer."""
