"""A layer of cells as the template `ops/cells.c.j2` needs it."""

from dataclasses import dataclass

import numpy as np

from ntc.backend.cells.constants import Constants, with_fewer_thresholds
from ntc.backend.cells.portable import Printer, Surroundings
from ntc.backend.cells.schedule import schedule
from ntc.backend.cells.statements import Schedule
from ntc.backend.synapses.choice import plan
from ntc.backend.synapses.plan import SynapsesInC
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import Buffer, CLayer, Kernel, per_neuron
from ntc.ops.cells.integer import IntCells


@dataclass(frozen=True)
class CellsInC:
    layer: IntCells
    schedule: Schedule
    synapses: tuple[SynapsesInC, ...]
    constants: Constants
    kernel: Kernel | None = None  # the loop over the neurons, in assembly
    idle: Kernel | None = None  # the same, for a step in which no event arrives
    marked: str | None = None  # the variable whose bit 31 the assembly flips

    @property
    def equation(self) -> list[str]:
        return [assignment.text for assignment in self.layer.equation.assignments]

    @property
    def output(self) -> str | None:
        """The variable that holds the last output, if that is a real."""
        step = self.layer.code
        return next((v.name for v in step.variables if v.next == step.output and v.kind == "real"), None)

    def update(self, prefix: str, lists_events: bool) -> str:
        """The statements for neuron `j`."""
        around = Surroundings(prefix, self.layer.format.value_bits if lists_events else None)
        return Printer(self.constants, self.synapses, around).step(self.schedule, list(self.layer.variables))


def emit(layer: IntCells, tuning: Tuning) -> CLayer:
    groups = layer.synapses
    plans = tuple(plan(group, f"_{index}" * (len(groups) > 1), tuning) for index, group in enumerate(groups))
    scheduled = with_fewer_thresholds(schedule(layer), groups)
    context = CellsInC(layer, scheduled, plans, Constants.of(scheduled, groups))

    constants = context.constants.fields()
    for variable in (variable for variable in layer.code.variables if variable.start.any()):
        channel = max(group.repeats for group in groups)
        constants[f"start_{variable.name}"] = per_neuron(variable.start, "its value before the first step", channel)
    for synapses in plans:
        constants |= synapses.constants()
    return CLayer(
        template="ops/cells.c.j2",
        context=context,
        constants=constants,
        variables={name: Buffer(np.dtype(np.int32), layer.size, layer.range_of(name)) for name in layer.variables},
        scratch={name: buffer for synapses in plans for name, buffer in synapses.scratch().items()},
        kernels=tuple(synapses.kernel for synapses in plans if synapses.kernel),
        writes_output=context.output is not None,
    )
