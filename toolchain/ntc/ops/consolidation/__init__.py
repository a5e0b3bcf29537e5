"""Benna-Fusi chains: synapses of several variables, whose memories fade as a power of their age."""

from ntc.ops.consolidation.spec import BoundedSpec, ConsolidationSpec

__all__ = ["BoundedSpec", "ConsolidationSpec"]
