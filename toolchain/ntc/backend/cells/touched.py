"""Resting cells behind a convolution, as the template `ops/touched_cells.c.j2` needs them."""

from dataclasses import dataclass

import numpy as np

from ntc.backend.cells.constants import Constants, numbers
from ntc.backend.cells.portable import Printer, Surroundings
from ntc.backend.cells.resting import Resting, resting
from ntc.backend.cells.settle_kernel import SettleKernel, settle_kernel
from ntc.backend.cells.statements import Schedule
from ntc.backend.layout import Layout
from ntc.backend.synapses.scatter import ByPosition
from ntc.backend.tuning import Tuning
from ntc.ir.arrays import Array
from ntc.ir.c_layer import Buffer, CLayer
from ntc.ops.cells.integer import IntCells


@dataclass(frozen=True)
class TouchedInC:
    layer: IntCells
    cell: Resting
    synapses: tuple[ByPosition]
    constants: Constants
    kernel: SettleKernel | None

    def of_channel(self, values: Array | int, channel: str = "channel", owner: str = "p->") -> str:
        """A constant, as an expression."""
        name, row = self.constants.find(values), self.constants.by_channel
        if not isinstance(name, str):
            return str(name)
        if name not in row:
            return owner + name
        return f"{owner}varying[{f'{len(row)} * {channel} + {row.index(name)}' if len(row) > 1 else channel}]"

    def floor(self, sign: str, owner: str = "p->") -> str:
        """What is added to a stored value, or taken from one that is to be stored."""
        return f" {sign} {self.of_channel(self.cell.floor, owner=owner)}" if self.cell.floor else ""

    @property
    def firing_constants(self) -> dict[str, str]:
        """Those that go by channel, and an expression for each."""
        read = {self.constants.find(n.values): n.values for n in numbers(self.cell.firing, self.layer.synapses)}
        return {name: self.of_channel(read[name]) for name in self.constants.by_channel if name in read}

    def firing(self, prefix: str) -> str:
        """The statements for neuron `j`, whose variable lies at `membrane`."""
        floor = self.of_channel(self.cell.floor) if self.cell.floor else ""
        around = Surroundings(prefix, self.layer.format.value_bits, "*membrane", floor)
        given = {self.cell.spike.operand: f"*membrane{self.floor('+')}"}
        return Printer(self.constants, self.synapses, around).block(self.cell.firing, given)


def touched_only(layer: IntCells, schedule: Schedule, tuning: Tuning) -> CLayer | None:
    """None unless the layer can skip the positions that no event has reached."""
    synapses = layer.synapses[0]
    if len(layer.synapses) > 1 or not synapses.window or not (cell := resting(layer, schedule)):
        return None
    # Adding a current early is exact if it is not rounded.
    plan = ByPosition("", synapses, tuning, touched_only=True, spills=not synapses.shift and tuning.arm)
    constants = Constants.of(schedule, layer.synapses)
    if constants.by_neuron or not plan.applies:
        return None
    settle = settle_kernel(cell, plan, layer.format)
    meaning = f"{layer.range_of(cell.variable)}. They lie position by position{', less the floor' * bool(cell.floor)}"
    variables = {cell.variable: Buffer(np.dtype(np.int32), layer.size, meaning)}
    return CLayer(
        template="ops/touched_cells.c.j2",
        context=TouchedInC(layer, cell, (plan,), constants, settle),
        constants=constants.fields() | ({"scales": settle.scales(plan)} if settle else {}) | plan.constants(),
        variables=variables,
        scratch=plan.scratch(),
        offsets=Layout.of(layer, variables, {}, plan.scratch()).offsets,
        kernels=tuple(kernel for kernel in (plan.kernel, settle) if kernel),
    )
