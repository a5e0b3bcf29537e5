"""A layer of cells as the template `ops/cells.c.j2` needs it."""

from dataclasses import dataclass

from ntc.backend.cells.addends import with_small_terms
from ntc.backend.cells.constants import Constants, with_fewer_thresholds
from ntc.backend.cells.job import Job, has_assembly
from ntc.backend.cells.loop import idle_kernel, update_kernel
from ntc.backend.cells.portable import Printer, Surroundings
from ntc.backend.cells.schedule import schedule
from ntc.backend.cells.statements import Schedule
from ntc.backend.layout import Layout
from ntc.backend.synapses.choice import plan
from ntc.backend.synapses.plan import SynapsesInC
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import Buffer, CLayer, Constant, Kernel, per_neuron
from ntc.ops.cells.integer import IntCells


@dataclass(frozen=True)
class CellsInC:
    layer: IntCells
    schedule: Schedule
    synapses: tuple[SynapsesInC, ...]
    constants: Constants
    output: str | None  # the variable that holds the last output, if the layer may write the caller's array
    kernel: Kernel | None  # the loop over the neurons, in assembly
    idle: Kernel | None  # the same, for a step in which no event arrives
    marked: str | None  # the variable whose bit 31 the assembly flips

    def update(self, prefix: str, lists_events: bool) -> str:
        """The statements for neuron `j`."""
        value_bits = self.layer.format.value_bits if lists_events else None
        around = Surroundings(prefix, value_bits, narrow=self.layer.state_bits == 16)
        return Printer(self.constants, self.synapses, around).step(self.schedule, list(self.layer.variables))


def emit(layer: IntCells, tuning: Tuning) -> CLayer:
    scheduled = schedule(layer)
    groups, step = layer.synapses, layer.code
    plans = tuple(plan(group, f"_{index}" * (len(groups) > 1), tuning) for index, group in enumerate(groups))
    output = next((v.name for v in step.variables if v.next == step.output and v.kind == "real"), None)
    assembled = has_assembly(scheduled, tuning) and output is None  # for the assembly always lists events

    thumb2 = assembled and not tuning.thumb1
    scheduled = with_fewer_thresholds(with_small_terms(scheduled, layer.variables) if thumb2 else scheduled, groups)
    constants = Constants.of(scheduled, groups)
    constants = constants.with_short_scales(groups) if thumb2 else constants
    fields = constants.fields() | _starts(layer)
    for synapses in plans:
        fields |= synapses.constants()
    scratch = {name: buffer for synapses in plans for name, buffer in synapses.scratch().items()}
    shared = {name: fields[name] for name in constants.shared}
    kept = {name: buffer for synapses in plans for name, buffer in synapses.kept().items()}
    layout = Layout.of(layer, _variables(layer, None) | kept, shared, scratch)

    job = Job(layer, scheduled, constants, plans, layout, tuning)
    kernel, idle, marked = (update_kernel(job), idle_kernel(job), job.marked) if assembled else (None, None, None)
    return CLayer(
        template="ops/cells.c.j2",
        context=CellsInC(layer, scheduled, plans, constants, output, kernel, idle, marked),
        constants=fields,
        variables=_variables(layer, marked),
        scratch=scratch,
        kept=kept,
        reads_array=next((each.synapses.source for each in plans if each.from_array), None),
        lists_input=any(synapses.from_bits for synapses in plans),
        offsets=layout.offsets if assembled else (),
        kernels=tuple(k for k in (*(k for synapses in plans for k in synapses.kernels), kernel, idle) if k),
        writes_output=output is not None,
    )


def _starts(layer: IntCells) -> dict[str, Constant]:
    channel = max(group.repeats for group in layer.synapses)
    moved = (variable for variable in layer.code.variables if variable.start.any())
    return {f"start_{v.name}": per_neuron(v.start, f"{v.name} before the first step", channel) for v in moved}


def _variables(layer: IntCells, marked: str | None) -> dict[str, Buffer]:
    remark = ". The assembly flips bit 31 after a spike"
    meanings = {name: layer.range_of(name) + remark * (name == marked) for name in layer.variables}
    return {name: Buffer(layer.state_dtype, layer.size, meaning) for name, meaning in meanings.items()}
