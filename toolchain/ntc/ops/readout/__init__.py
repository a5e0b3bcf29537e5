"""A linear classifier on any layer's activity, which learns from labels on the device."""

from ntc.ops.readout.spec import ReadoutSpec

__all__ = ["ReadoutSpec"]
