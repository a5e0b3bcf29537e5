"""Runs models against worlds: many trials a step, with switches, records and pictures."""
