"""Learns a first-order plant from its measured value and its drive."""

from ntc.ops.identify.spec import IdentifySpec

__all__ = ["IdentifySpec"]
