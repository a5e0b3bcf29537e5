"""The assembly that finishes the step of neurons whose variable already has its input, at the marked positions.

It floors two neurons at a time and gathers their spikes, without a branch. Those that fire then go one by one.
"""

from dataclasses import replace

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Label, Value, lsl, lsr
from ntc.backend.arm.kernel import AssemblyKernel
from ntc.backend.cells.job import Job
from ntc.backend.cells.loop import Loop
from ntc.backend.cells.memory import Memory, Part
from ntc.backend.cells.pairs import LANE_BITS, SIGNS
from ntc.backend.cells.resting import Band
from ntc.backend.cells.statements import Schedule
from ntc.backend.images.add_kernel import advanced
from ntc.backend.images.maps import Map
from ntc.backend.images.pair_loop import LANE_BYTES
from ntc.backend.images.row_loop import STORES
from ntc.backend.images.scatter_kernel import each_bit, set_aside
from ntc.backend.layout import WORD_BYTES
from ntc.backend.synapses.plan import named_by_content
from ntc.ir.c_layer import WORD_BITS
from ntc.ir.program import Flag


def settle_kernel(job: Job, output: Map, band: Band) -> AssemblyKernel:
    loop = _Settle(replace(job, schedule=Schedule(job.schedule.head + job.schedule.firing), plans=()), output)
    loop.write(band)
    purpose = (
        "Floors and fires the neurons of the marked columns. It knows the layout of the layer's state.\n"
        "It returns 0 unless it has limited a count of spikes."
    )
    name, parameters = f"settle_c{output.shape.channels}", ("void *self", "const uint32_t *marks")
    return named_by_content(AssemblyKernel(name, purpose, parameters, loop.a.finish(), "uint32_t"))


class _OneNeuron(Memory):
    """Its constants are those of all neurons, and stand in the code."""

    def _find_arrays(self, state: Value, scratch: Value) -> None:
        """`point_at` does that."""

    def point_at(self, neuron: Value) -> None:
        self.walkers = []
        self._walk(neuron, dict.fromkeys(self._job.layer.variables, (0, LANE_BYTES)))

    def _part(self, part: Part) -> Value:
        return part.of(self._a, self._a.constant(int(self._constants.named[part.name].values)))


class _Settle(Loop):
    def __init__(self, job: Job, output: Map) -> None:
        a, self._map = Assembler(job.tuning.instructions), output
        state, self._marks = a.arguments("self", "marks")
        self._state, self._neuron = a.stacked(state), _OneNeuron(a, job, state, state, state)
        super().__init__(job, a, state, self._neuron)

    def write(self, band: Band) -> None:
        a, rows = self.a, self._map.shape.rows
        lanes = (x % 2**LANE_BITS * (1 + 2**LANE_BITS) for x in (band.floor, band.threshold - 1))
        self._floor, self._highest = map(a.constant, lanes, ("the floor", "the highest that does not fire"))
        row = a.constant(rows - 1, "row")
        with a.loop(rows, "for each row, from the last") as next_row:
            a.cmp(marks := a.load(Address(self._marks, lsl(row, 2)), to="marks"), 0)
            a.branch(empty := Label(), "eq")
            with set_aside(a, self._marks, row):
                self._row(row, marks)
            a.place(empty)
            a.subs(row, 1, to=row)
            a.branch(next_row, "pl")
        self._report_flags(a.load(self._state, to="self"))
        limited = self._outputs.flags.get(Flag.SPIKE_LIMIT)
        a.ret(a.load(limited) if limited else a.constant(0))

    def _row(self, row: Value, marks: Value) -> None:
        a, output, shape, state = self.a, self._map, self._map.shape, self.a.load(self._state, to="self")

        def row_of(array: str, size: int) -> Value:
            return advanced(a, a.add(state, self.job.layout.state.offset(array)), row, size)

        self._bits = a.stacked(row_of("bits", output.row_words * WORD_BYTES), "bits")
        if output.has_values:
            self._values = a.stacked(row_of("values", shape.row_size * output.format.dtype.itemsize), "values")
        variables = row_of(next(iter(self.job.layer.variables)), shape.row_size * LANE_BYTES)
        self._column = a.constant(WORD_BITS - 1, "column")
        with each_bit(a, marks, self._column, shape.columns, "marked column"):
            position = advanced(a, variables, self._column, shape.channels * LANE_BYTES)
            for first in range(0, shape.channels, LANE_BITS):
                self._channels(position, first, min(shape.channels - first, LANE_BITS))

    def _channels(self, position: Value, first: int, count: int) -> None:
        a, gathered = self.a, None
        with a.bursts():
            for channel in range(first, first + count, 2):
                two = a.load(place := Address(position, channel * LANE_BYTES))
                signs = a.and_(a.qsub16(self._highest, two), SIGNS)
                gathered = a.orr(signs, lsr(gathered, 2)) if gathered else signs
                a.ssub16(two, self._floor)
                a.store(a.sel(two, self._floor), place)
        assert gathered
        spikes = a.lsrs(a.orr(gathered, lsl(gathered, LANE_BITS - 1)), WORD_BITS - count, to="a bit for each spike")
        a.branch(none := Label(), "eq")
        self._channel = a.constant(WORD_BITS - 1 + first, "channel")
        with each_bit(a, spikes, self._channel, count, "spike"):
            self._neuron.point_at(advanced(a, position, self._channel, LANE_BYTES))
            self._neurons(1, last=True)
        a.place(none)

    def _emit(self, value: Value | None) -> None:
        a, output = self.a, self._map
        at = advanced(a, self._column, self._channel, output.pitch)
        if value:
            size, columns = output.format.dtype.itemsize, output.shape.columns
            index = at if columns == output.pitch else advanced(a, self._column, self._channel, columns)
            a.store(value, Address(a.load(self._values), lsl(index, size.bit_length() - 1)), STORES[size])
        bit, word = a.lsl(a.constant(1), a.and_(at, WORD_BITS - 1)), a.lsr(at, 5)
        place = Address(a.add(a.load(self._bits), lsl(word, 2)))
        a.store(a.orr(a.load(place), bit), place, remark="the event")
