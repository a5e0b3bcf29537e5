"""Recurrent networks whose synapses and thresholds adapt as they step. docs/reservoirs.md has the equations."""

from ntc.ops.reservoirs.spec import FalandaysSpec, SornSpec

__all__ = ["FalandaysSpec", "SornSpec"]
