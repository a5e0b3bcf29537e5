"""The assembly that updates the neurons of some columns of one row, position by position, and writes their map."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Value, lsl
from ntc.backend.arm.kernel import AssemblyKernel
from ntc.backend.cells.job import Job
from ntc.backend.cells.loop import Loop
from ntc.backend.cells.memory import Memory, Part, Walker
from ntc.backend.images.maps import Map
from ntc.backend.images.sums import RowSums
from ntc.backend.layout import WORD_BYTES, Layout
from ntc.backend.synapses.plan import LANE_START, SynapsesInC, named_by_content
from ntc.ir.c_layer import WORD_BITS

PARAMETERS = ("void *self", "const void *params", "void *scratch", "uint32_t turns", "uint32_t row")
STORES = {1: "strb", 2: "strh", 4: "str"}


@dataclass(frozen=True)
class Turn:
    """One pass of the outer loop."""

    positions: int  # more than one only if they make one block
    block: int  # neurons in a pass of the inner loop: a power of two, unless it is the whole turn
    periodic: bool  # the constants that vary are the same in every turn
    anywhere: bool  # the first turn may be at any column


def row_kernel(job: Job, output: Map, turn: Turn) -> AssemblyKernel:
    loop = _RowLoop(job, output, turn)
    loop.write(_RowLoop(job, output, turn).wanted())
    neurons = turn.positions * output.shape.channels
    purpose = f"Updates {neurons} neurons of a row in each turn. It knows the layout of the layer's structs."
    parameters = PARAMETERS + ("uint32_t column",) * turn.anywhere
    return named_by_content(AssemblyKernel(f"update_c{output.shape.channels}", purpose, parameters, loop.a.finish()))


@dataclass(frozen=True)
class Start:
    """Where a call begins."""

    a: Assembler
    row: Value
    column: Value | None

    def pointer(self, base: Value, offset: int, row_bytes: int, column_bytes: int, name: str, held: int = 0) -> Value:
        """With `held`, only so many rows are there."""
        a, pointer = self.a, self.a.add(base, offset, to=name) if offset else self.a.mov(base, to=name)
        row = None if held == 1 or not row_bytes else a.and_(self.row, held - 1) if held else self.row
        for count, size in ((row, row_bytes), (self.column, column_bytes)):
            if count and size.bit_count() == 1:
                a.add(pointer, lsl(count, size.bit_length() - 1), to=pointer)
            elif count and size:
                a.mla(a.constant(size), count, pointer, to=pointer)
        return pointer

    def sums(self, plan: RowSums, state: Value, scratch: Value, layout: Layout) -> Value:
        base, struct = (state, layout.state) if plan.lasting else (scratch, layout.scratch)
        pace = plan.sum_bits // 8
        offset = struct.offset(plan.array) + plan.margin * plan.pitch * pace
        return self.pointer(base, offset, plan.row_length * pace, plan.pitch * pace, "sums")


class _RowMemory(Memory):
    """Sums may be lanes and have padding, and those of the scratch are cleared once they are read."""

    def __init__(self, job: Job, output: Map, start: Start, bases: tuple[Value, Value, Value]) -> None:
        self._start, self._shape = start, output.shape
        self._sums = [plan for plan in job.plans if isinstance(plan, RowSums)]
        super().__init__(start.a, job, *bases)
        empties = {plan.empty for plan in self._sums if plan.lanes or not plan.row_length}
        self._empty = {word: start.a.constant(word, "empty sums") for word in empties}

    def _find_arrays(self, state: Value, scratch: Value) -> None:
        layout, pace, shape = self._job.layout, self._job.layer.state_dtype.itemsize, self._shape
        if variables := self._job.layer.variables:
            row = self._start.pointer(state, 0, shape.row_size * pace, shape.channels * pace, "the row")
            self._walk(row, {name: (layout.state.offset(name), pace) for name in variables})
        for plan in self._sums:
            self.walkers.append(walker := Walker(self._start.sums(plan, state, scratch, layout), plan.sum_bits // 8))
            self._arrays[f"sums{plan.tag}"] = walker, 0

    @contextmanager
    def block(self, neurons: int, last: bool) -> Iterator[None]:
        with super().block(neurons, last):
            yield
            for plan in (plan for plan in self._sums if not plan.row_length):
                walker = self.walker(f"sums{plan.tag}")
                for offset in range(0, neurons * walker.pace, WORD_BYTES):
                    self._a.store(self._empty[plan.empty], Address(walker.pointer, offset - walker.moved))

    def skip_padding(self) -> None:
        for plan in self._sums:
            walker = self.walker(f"sums{plan.tag}")
            if padding := (plan.pitch - self._shape.channels) * walker.pace:
                self._a.add(walker.pointer, padding, to=walker.pointer)

    def sum(self, plan: SynapsesInC, word: int = 0) -> Value:
        if plan.sum_bits > 16 or self.neuron % 2:
            return super().sum(plan, word)
        return self._a.sub(self._element(f"sums{plan.tag}", self.neuron, "ldrh"), self._empty[LANE_START])

    def pairs(self, plan: SynapsesInC) -> tuple[Value, Value] | None:
        pairs = super().pairs(plan)
        return pairs if not pairs or self.neuron % 2 else (self._a.eor(pairs[0], LANE_START), pairs[1])


class _RowLoop(Loop):
    def __init__(self, job: Job, output: Map, turn: Turn) -> None:
        a, shape, layout = Assembler(job.tuning.instructions), output.shape, job.layout
        self._map, self._turn = output, turn
        state, params, scratch, self._turns = a.arguments("self", "params", "scratch", "turns")
        self._state = a.stacked(state)
        start = Start(a, a.load(stack_argument(4), to="row"), a.load(stack_argument(5)) if turn.anywhere else None)

        varying = params
        if job.constants.by_neuron:
            position = 0 if turn.periodic else job.constants.span(shape.channels)
            varying = start.pointer(
                params, layout.params.offset("varying"), position * shape.columns, position, "varying"
            )
        self._memory_of_row = _RowMemory(job, output, start, (state, scratch, varying))
        super().__init__(job, a, params, self._memory_of_row)
        self._first_constants = a.stacked(varying) if job.constants.by_neuron and turn.periodic else None

        base, struct = (scratch, layout.scratch) if output.in_scratch else (state, layout.state)
        held, size = 0 if output.whole else output.held, output.format.dtype.itemsize
        self._values = self._words = self._bit = None
        if output.has_values:
            self._values = start.pointer(base, struct.offset("values"), shape.row_size * size, size, "values", held)
        if not output.dense:
            self._words = start.pointer(base, struct.offset("bits"), output.row_words * WORD_BYTES, 0, "bits", held)
            self._bit = a.constant(1, "the column's bit")
            if start.column:
                a.lsl(self._bit, a.and_(start.column, WORD_BITS - 1), to=self._bit)
                if output.pitch > WORD_BITS:
                    a.add(self._words, lsl(a.lsr(start.column, 5), 2), to=self._words)

    def write(self, wanted: Mapping[Part, bool]) -> None:
        a, turn, memory = self.a, self._turn, self._memory_of_row
        self._hold_shared(dict(wanted))
        neurons = turn.positions * self._map.shape.channels
        blocks, rest = divmod(neurons, turn.block) if neurons >= 2 * turn.block else (0, neurons)
        with a.count_down(self._turns, remark="for each turn"):
            if blocks:
                with a.count_down(a.constant(blocks), blocks, f"{turn.block} channels at a time"):
                    self._neurons(turn.block, last=False)
                    self._move_on(turn.block, 0, 0)
            if rest:
                self._neurons(rest, last=False)
            self._move_on(-blocks * turn.block, turn.positions, turn.block * bool(blocks))
            memory.skip_padding()
            if self._first_constants:
                a.load(self._first_constants, to=memory.varying.pointer)
        self._report_flags(a.load(self._state, to="self"))

    def _move_on(self, channels: int, columns: int, block: int) -> None:
        """Moves the place in the map. `block` is that of an inner loop, which has left it within some word."""
        a, output = self.a, self._map
        if self._values:
            distance = (channels * output.shape.columns + columns) * output.format.dtype.itemsize
            a.add(self._values, distance, to=self._values)
        if not (self._words and self._bit):
            return
        words, bits = divmod(channels * output.pitch + columns, WORD_BITS)
        if words:
            a.add(self._words, words * WORD_BYTES, to=self._words)
        if columns and output.pitch <= WORD_BITS and not block * output.pitch % WORD_BITS:
            a.lsl(self._bit, bits, to=self._bit)
        elif bits:
            turned = a.ror(self._bit, WORD_BITS - bits)
            a.cmp(turned, self._bit)
            with a.when("lo", "on to the next word"):
                a.add(self._words, WORD_BYTES, to=self._words)
            a.mov(turned, to=self._bit)

    def _emit(self, value: Value | None) -> None:
        a, output = self.a, self._map
        column, channel = divmod(self._memory.neuron, output.shape.channels)
        if self._values and value:
            size = output.format.dtype.itemsize
            a.store(value, Address(self._values, (channel * output.shape.columns + column) * size), STORES[size])
        if self._words and self._bit:
            word, shift = divmod(channel * output.pitch + column, WORD_BITS)
            place = Address(self._words, word * WORD_BYTES)
            a.store(a.orr(a.load(place), lsl(self._bit, shift)), place, remark="the event")
