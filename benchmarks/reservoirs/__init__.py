"""The figures of the reservoirs."""
