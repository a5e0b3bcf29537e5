"""The figures of the spline."""
