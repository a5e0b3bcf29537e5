"""Learns a cubic spline of a decaying trace, with one step for each event however long the gap between them."""

from ntc.ops.spline.spec import SplineSpec

__all__ = ["SplineSpec"]
