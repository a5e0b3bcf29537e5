"""The parts of certificate_sweep.py, which the tests use too."""
