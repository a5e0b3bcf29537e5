"""A float model and its integer form, with a prover for each layer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ntc.engines.numpy_models import FloatEngine
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.ir.proof import UNIT_ROUNDOFF, Prover, Saturation

Advance = Callable[[int], None]
"""Is told of work done, counted in steps of one sample."""


def unwatched(steps: int) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Network:
    graph: Graph
    roundoff: float  # of the reference
    provers: Mapping[str, Prover]  # in stepping order; an operator that has none is absent

    @staticmethod
    def of(graph: Graph, program: Program, reference: str = "float32") -> "Network":
        roundoff = UNIT_ROUNDOFF[reference]
        provers = {layer.name: layer.prover(program[layer.name], roundoff) for layer in graph.layers}
        return Network(graph, roundoff, {name: prover for name, prover in provers.items() if prover})

    @cached_property
    def batch(self) -> int:
        """Instances stepped at once, which bounds the memory."""
        return FloatEngine(self.graph).max_batch

    @property
    def unsupported(self) -> list[str]:
        return [layer.name for layer in self.graph.layers if layer.name not in self.provers]

    def saturations(self) -> list[Saturation]:
        return [saturation for prover in self.provers.values() for saturation in prover.saturations()]

    @property
    def exact(self) -> bool:
        """Whether the spikes are the reference's on all inputs, until a flag is set.

        An exact layer reads only whole numbers, so a readout that rounds cannot reach one.
        """
        spiking = [layer.name for layer in self.graph.layers if layer.spiking]
        return bool(spiking) and not self.unsupported and all(self.provers[name].exact for name in spiking)
