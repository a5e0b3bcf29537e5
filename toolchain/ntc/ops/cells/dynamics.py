"""What defines a layer of cells: an equation, and what its names stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ntc.ir.arrays import Floats
from ntc.ir.equation import Equation
from ntc.ops.synapses.model import Synapses, SynapticSum


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Each array has one value per neuron, in model units and per step."""

    size: int
    equation: Equation
    sums: Mapping[str, SynapticSum]
    parameters: Mapping[str, Floats]
    start: Mapping[str, Floats]  # of each name that is stored, in the order of the state
    emit: str
    errors: Mapping[str, Floats] = field(default_factory=dict)
    """How far a framework's own value of a parameter may be off, in unit roundoffs, where it derives that value."""

    @property
    def synapses(self) -> tuple[Synapses, ...]:
        return tuple(group for total in self.sums.values() for group in total.synapses)
