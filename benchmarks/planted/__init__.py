"""Faults planted in templates and integer steps, which the tests must catch."""
