"""Integrate-and-fire neurons and plain integrators: NIR's LIF, CubaLIF, IF, LI, CubaLI and I."""

from ntc.ops.neurons.spec import NeuronsSpec

__all__ = ["NeuronsSpec"]
