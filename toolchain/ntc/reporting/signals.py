"""What a report watches of each layer: its output, and any spikes that it keeps inside."""

from dataclasses import dataclass

from ntc.frontend.load import Model
from ntc.ir.arrays import OUT, Floats, State
from ntc.ir.formats import BINARY, Format
from ntc.ir.protocols import KeepsSpikes


@dataclass(frozen=True)
class Signal:
    layer: str
    variable: str
    format: Format
    spikes: bool

    @property
    def whole(self) -> bool:
        """Whether the two models can be equal in it: spikes are whole numbers, and so are most encoders' outputs."""
        return self.spikes or self.format.kind != "analog"

    def values(self, floats: dict[str, State], codes: dict[str, State]) -> tuple[Floats, Floats]:
        """Of the float and the integer model, in model units."""
        return floats[self.layer][self.variable], self.format.decode(codes[self.layer][self.variable])


def signals(model: Model) -> list[Signal]:
    """In the order in which a step computes them."""
    found = []
    for layer, lowered in zip(model.graph.layers, model.program.layers, strict=True):
        if isinstance(layer, KeepsSpikes) and layer.spike_variable != OUT:
            found.append(Signal(layer.name, layer.spike_variable, BINARY, spikes=True))
        found.append(Signal(layer.name, OUT, lowered.format, layer.spiking))
    return found
