"""Learns a cubic spline from (x, y) pairs, or of a decaying trace with one step for each event."""

from ntc.ops.spline.spec import SplineSpec

__all__ = ["SplineSpec"]
