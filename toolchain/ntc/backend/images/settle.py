"""The assembly that finishes the step of neurons whose variable already has its input, at the marked positions.

It floors two neurons at a time and gathers their spikes, without a branch. Those that fire then go one by one.
"""

from collections.abc import Sequence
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
from ntc.backend.images.add_kernel import LOADS, advanced
from ntc.backend.images.maps import Map
from ntc.backend.images.pair_loop import LANE_BYTES
from ntc.backend.images.row_loop import STORES
from ntc.backend.images.scatter_kernel import each_bit, set_aside
from ntc.backend.layout import WORD_BYTES
from ntc.backend.synapses.plan import named_by_content
from ntc.ir.c_layer import WORD_BITS
from ntc.ir.image import Shape
from ntc.ir.program import Flag

LINES = {8: "b", 16: "h", 32: ""}  # by a map's pitch: the suffix of the loads and stores that take one channel's bits


def settle_kernel(job: Job, output: Map, pooled: Map | None, band: Band) -> AssemblyKernel:
    firing = replace(job, schedule=Schedule(job.schedule.head + job.schedule.firing), plans=())
    loop = _Settle(firing, output, pooled, band)
    loop.write()
    purpose = (
        f"Floors and fires the neurons of the marked columns{', and pools their spikes' * bool(pooled)}.\n"
        "It knows the layout of the layer's state, and returns 0 unless it has limited a count of spikes."
    )
    parameters = (
        "void *self",
        "const uint32_t *marks",
        *(f"void *{name}" for name in (pooled.buffers() if pooled else ())),
    )
    name = f"settle_c{output.shape.channels}"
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


class _Writer:
    """Puts spikes in a map: the layer's own, or that of the pooling which reads it."""

    def __init__(self, a: Assembler, output: Map, neurons: Shape, arrays: Sequence[Value]) -> None:
        self._a, self._map, self._pools = a, output, output.shape != neurons
        self._arrays = [a.stacked(array) for array in arrays]  # the bits, and any values
        self._row_shift = (neurons.rows // output.shape.rows).bit_length() - 1
        self._column_shift = (neurons.columns // output.shape.columns).bit_length() - 1
        self._size = output.format.dtype.itemsize

    def find_row(self, row: Value) -> None:
        a, arrays = self._a, [self._a.load(slot) for slot in self._arrays]
        row, sizes = (
            a.lsr(row, self._row_shift),
            (self._map.row_words * WORD_BYTES, self._map.shape.row_size * self._size),
        )
        self._rows = [a.stacked(advanced(a, array, row, size)) for array, size in zip(arrays, sizes, strict=False)]

    def find_column(self, column: Value) -> None:
        a, (self._bits, *values) = self._a, map(self._a.load, self._rows)
        column = a.lsr(column, self._column_shift)
        self._values = advanced(a, values[0], column, self._size) if values else None
        self._mark = a.lsl(a.constant(1), column, to="the column's bit")

    def put(self, channel: Value, value: Value | None) -> None:
        a, output = self._a, self._map
        target = self._values and Address(advanced(a, self._values, channel, output.shape.columns * self._size))
        if output.pitch in LINES:
            place, bit = Address(self._bits, lsl(channel, output.pitch_shift - 3)), self._mark
        else:
            at = a.lsl(channel, output.pitch_shift)
            place, bit = Address(self._bits, lsl(a.lsr(at, 5), 2)), a.lsl(self._mark, a.and_(at, WORD_BITS - 1))
        old = a.load(place, f"ldr{LINES.get(output.pitch, '')}")
        if target:
            held = a.load(target, LOADS[output.format.dtype.name]) if self._pools else None
            value = a.mov(value or 1)
            if held:
                a.tst(old, bit)
                with a.when("ne", "the window has a spike already"):
                    a.add(value, held, to=value)
            a.store(value, target, STORES[self._size])
        a.store(a.orr(old, bit), place, f"str{LINES.get(output.pitch, '')}", "the event")


class _Settle(Loop):
    def __init__(self, job: Job, output: Map, pooled: Map | None, band: Band) -> None:
        a, self._shape, self._band = Assembler(job.tuning.instructions), output.shape, band
        state, self._marks, *arrays = a.arguments("self", "marks", *(pooled.buffers() if pooled else ()))
        self._state, self._neuron = a.stacked(state), _OneNeuron(a, job, state, state, state)
        own = [a.add(state, job.layout.state.offset(array)) for array in output.buffers()]
        self._writers = [_Writer(a, m, output.shape, at) for m, at in ((output, own), (pooled, arrays)) if m]
        self._floor, self._highest = Value("the floor"), Value("the highest that does not fire")
        super().__init__(job, a, state, self._neuron)

    def write(self) -> None:
        a, rows = self.a, self._shape.rows
        self._hold_band()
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

    def _hold_band(self) -> None:
        for value, lane in ((self._floor, self._band.floor), (self._highest, self._band.threshold - 1)):
            self.a.constant(lane % 2**LANE_BITS * (1 + 2**LANE_BITS), value, value.name)

    def _row(self, row: Value, marks: Value) -> None:
        a, shape, state = self.a, self._shape, self.a.load(self._state, to="self")
        for writer in self._writers:
            writer.find_row(row)
        variables = a.add(state, self.job.layout.state.offset(next(iter(self.job.layer.variables))))
        variables, column = (
            advanced(a, variables, row, shape.row_size * LANE_BYTES),
            a.constant(WORD_BITS - 1, "column"),
        )
        with each_bit(a, marks, column, shape.columns, "marked column"):
            position = advanced(a, variables, column, shape.channels * LANE_BYTES)
            for first in range(0, shape.channels, LANE_BITS):
                count = min(shape.channels - first, LANE_BITS)
                spikes = self._floored(position, first, count)
                a.branch(none := Label(), "eq")
                with set_aside(a, marks, column, variables):
                    self._fire(position, column, spikes, first, count)
                self._hold_band()  # the spikes had their registers
                a.place(none)

    def _floored(self, position: Value, first: int, count: int) -> Value:
        """Gives a bit for each spike, and sets the flags by them."""
        a, gathered = self.a, None
        with a.bursts():
            for channel in range(first, first + count, 2):
                two = a.load(place := Address(position, channel * LANE_BYTES))
                signs = a.and_(a.qsub16(self._highest, two), SIGNS)
                gathered = a.orr(signs, lsr(gathered, 2)) if gathered else signs
                a.ssub16(two, self._floor)
                a.store(a.sel(two, self._floor), place)
        assert gathered
        return a.lsrs(a.orr(gathered, lsl(gathered, LANE_BITS - 1)), WORD_BITS - count, to="a bit for each spike")

    def _fire(self, position: Value, column: Value, spikes: Value, first: int, count: int) -> None:
        a = self.a
        with a.bursts():
            for writer in self._writers:
                writer.find_column(column)
        self._channel = a.constant(WORD_BITS - 1 + first, "channel")
        with each_bit(a, spikes, self._channel, count, "spike"):
            self._neuron.point_at(advanced(a, position, self._channel, LANE_BYTES))
            self._neurons(1, last=True)

    def _emit(self, value: Value | None) -> None:
        for writer in self._writers:
            writer.put(self._channel, value)
