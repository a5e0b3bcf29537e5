"""The assembly that adds each event of a map to all the rows that it reaches, and marks their columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Label, Value, lsl, ror
from ntc.backend.arm.kernel import AssemblyKernel
from ntc.backend.images.add_kernel import LOADS, TOP_BIT, add_excess, advanced
from ntc.backend.images.scatter import Scatter
from ntc.backend.layout import WORD_BYTES
from ntc.backend.synapses.plan import named_by_content
from ntc.ir.c_layer import WORD_BITS

PARAMETERS = "void *targets", "const void *weights", "const uint32_t *bits", "uint32_t *marks", "const uint32_t *reach"
COLUMN_BYTES, ROW_BYTES = 8, 16  # of the records in the table `reach`


def scatter_kernel(plan: Scatter) -> AssemblyKernel:
    a = Assembler(plan.tuning.instructions)
    _Scatter(plan, a).write()
    purpose = f"Adds all events, through {plan.window}, to the {'variable' if plan.band else 'sums'} of all rows."
    purpose += "\nIt returns 1 if they may have overflowed." * plan.guarded
    parameters = PARAMETERS + ("const void *values",) * plan.source.has_values
    returns = "uint32_t" if plan.guarded else "void"
    return named_by_content(AssemblyKernel(f"scatter_c{plan.channels}", purpose, parameters, a.finish(), returns))


@contextmanager
def each_bit(
    a: Assembler, word: Value, number: Value, most: int, what: str, total: int | None = None
) -> Iterator[None]:
    """From the highest, in Thumb-2. `word` is not 0. `number` is that of its bit 31, and then of the bit in hand."""
    with a.loop(most, f"for each {what}", total) as again:
        a.lsl(word, gap := a.clz(word), to=word)
        a.sub(number, gap, to=number)
        yield
        a.bics(word, TOP_BIT, to=word)
        a.branch(again, "ne")


@contextmanager
def set_aside(a: Assembler, *values: Value) -> Iterator[None]:
    """Leaves their registers to the body's bursts of loads."""
    slots = [a.stacked(value) for value in values]
    yield
    for value, slot in zip(values, slots, strict=True):
        a.load(slot, to=value)


class _Position(NamedTuple):
    """Its pointers are those of the first channel, and of the last row and column that it reaches."""

    filters: Value
    targets: Value
    rows: Value  # that it reaches
    columns: Value
    values: Value | None


class _Event(NamedTuple):
    filters: Value
    value: Value | None


class _Scatter:
    """It goes by position, as two events of one position share their loads and stores of the targets."""

    def __init__(self, plan: Scatter, a: Assembler) -> None:
        self.plan, self.a = plan, a
        targets, weights, self.bits, marks = a.arguments("targets", "weights", "bits", "marks")
        self.targets, self.weights, self.marks = (a.stacked(pointer) for pointer in (targets, weights, marks))
        self.reach, self.values = stack_argument(4), stack_argument(5)
        self.excess = a.stacked(a.constant(0), "the values, less 1 each") if plan.guarded else None
        self.line_bits = min(plan.source.pitch, WORD_BITS)  # of one channel in one word
        self.words = range(0, plan.source.row_words, plan.source.pitch // self.line_bits)  # with the first 32 columns

    def write(self) -> None:
        a, source = self.a, self.plan.source
        bits, y = a.add(self.bits, source.words * WORD_BYTES, to="bits"), a.constant(source.last_row, "row")
        with a.loop(source.shape.rows, "for each row of the source, from the last") as next_row:
            a.sub(bits, source.row_words * WORD_BYTES, to=bits)
            joined = self._joined(bits, [word + n for word in self.words for n in range(source.line_words)])
            a.branch(empty := Label(), "eq")
            with set_aside(a, bits, y):
                self._row(a.stacked(bits), y, joined)
            a.place(empty)
            a.subs(y, 1, to=y)
            a.branch(next_row, "pl")
        if self.excess:
            a.ret(a.lsr(a.rsb(a.load(self.excess), self.plan.spare_load), 31))

    def _joined(self, bits: Value, words: Sequence[int]) -> Value:
        """The OR of these words. It sets the flags."""
        a = self.a
        with a.bursts():
            joined = a.load(Address(bits, words[0] * WORD_BYTES))
            for word in words[1:]:
                joined = (a.orrs if word == words[-1] else a.orr)(joined, a.load(Address(bits, word * WORD_BYTES)))
        if len(words) == 1:
            a.cmp(joined, 0)
        return joined

    def _row(self, bits: Address, y: Value, joined: Value) -> None:
        a, source, axis = self.a, self.plan.source, self.plan.window.rows
        record, done = advanced(a, a.load(self.reach), y, ROW_BYTES), Label()
        places = (Address(record, source.shape.columns * COLUMN_BYTES + WORD_BYTES * n) for n in range(4))
        weights, all_targets, all_marks = (a.load(slot) for slot in (self.weights, self.targets, self.marks))
        values = a.load(self.values) if source.has_values else None
        filters, targets, rows, last = (a.load(place) for place in places)
        if not axis.spans.all():
            a.cmp(rows, 0)
            a.branch(done, "eq")
        self.row_filters, self.rows = a.stacked(a.add(weights, filters), "filters"), a.stacked(rows, "rows")
        self.last = a.stacked(a.add(all_targets, targets), "the last row")
        last_marks, self.reached = a.stacked(a.add(all_marks, lsl(last, 2)), "its marks"), a.stacked(a.constant(0))
        if values:
            row_bytes = source.shape.row_size * source.format.dtype.itemsize
            self.row_values = a.stacked(advanced(a, values, y, row_bytes), "values")

        if source.line_words == 1:
            for shift in source.folds:
                joined = a.orr(joined, lsl(joined, shift))
            columns = a.and_(joined, 2**WORD_BITS - 2 ** (WORD_BITS - self.line_bits)) if source.folds else joined
            self._positions(bits, columns, a.constant(self.line_bits - 1, "column"))
        else:
            part = a.constant(source.line_words - 1)
            with a.loop(source.line_words, "for each 32 columns") as next_part:
                columns = self._joined(words := a.add(a.load(bits), lsl(part, 2)), self.words)
                a.branch(empty := Label(), "eq")
                with set_aside(a, part):
                    self._positions(a.stacked(words), columns, a.add(a.lsl(part, 5), WORD_BITS - 1, to="column"))
                a.place(empty)
                a.subs(part, 1, to=part)
                a.branch(next_part, "pl")

        marks, reached, rows = (a.load(slot) for slot in (last_marks, self.reached, self.rows))
        with a.count_down(rows, int(axis.spans.max()), "for each row that they reached"):
            a.store(a.orr(a.load(Address(marks)), reached), Address(marks, advance=-WORD_BYTES))
        a.place(done)

    def _positions(self, bits: Address, columns: Value, column: Value) -> None:
        a, plan, source = self.a, self.plan, self.plan.source
        with (
            each_bit(a, columns, column, self.line_bits, "position with events", source.shape.positions),
            set_aside(a, columns, column),
        ):
            reach, words, reached, last, filters = map(
                a.load, (self.reach, bits, self.reached, self.last, self.row_filters)
            )
            values = a.load(self.row_values) if source.has_values else None
            record, done = advanced(a, reach, column, COLUMN_BYTES), Label()
            values = values and advanced(a, values, column, source.format.dtype.itemsize)
            marks, target = a.load(Address(record)), a.load(Address(record, 4), "ldrh")
            tap, count = (a.load(Address(record, n), "ldrb") for n in (6, 7))
            rows = a.load(self.rows)
            if not plan.window.columns.spans.all():
                a.cmp(count, 0)
                a.branch(done, "eq")
            a.store(a.orr(reached, marks), self.reached)
            position = _Position(advanced(a, filters, tap, plan.tap_bytes), a.add(last, target), rows, count, values)
            slots = {value: self.rows if value is rows else a.stacked(value) for value in position if value}
            left = self._channels(words, column)
            with a.loop(source.shape.channels, "for each one or two of its events", source.shape.size) as again:
                a.cmp(a.load(self._one_or_two(position, left), to=left), 0)
                a.branch(done, "eq")
                for value, slot in slots.items():
                    a.load(slot, to=value)
                a.branch(again)
            a.place(done)

    def _channels(self, words: Value, column: Value) -> Value:
        """A bit for each event of the column: the number of its word, above the start of its channel in that word."""
        a, starts = self.a, sum(1 << at for at in range(0, WORD_BITS, self.line_bits))
        mask = a.lsl(a.constant(starts), column if self.plan.source.line_words == 1 else a.and_(column, WORD_BITS - 1))
        with a.bursts():
            found = a.and_(a.load(Address(words)), mask)
            for number, word in enumerate(self.words[1:], 1):
                found = a.orr(found, ror(a.and_(a.load(Address(words, word * WORD_BYTES)), mask), WORD_BITS - number))
        return a.ror(found, column, to="events left")

    def _event(self, left: Value, filters: Value, values: Value | None) -> _Event:
        """That of the lowest bit."""
        a, plan, source = self.a, self.plan, self.plan.source
        channel = a.clz(a.rbit(left))
        if self.line_bits < WORD_BITS:  # the two parts of the bit's number change places
            channel = a.ubfx(a.add(channel, lsl(channel, 5)), source.pitch_shift, 5, to="channel")
        dtype = source.format.dtype
        place = Address(advanced(a, values, channel, source.shape.columns * dtype.itemsize)) if values else None
        filters = advanced(a, filters, channel, plan.window.columns.taps * plan.tap_bytes)
        return _Event(filters, a.load(place, LOADS[dtype.name], "value") if place else None)

    def _one_or_two(self, position: _Position, left: Value) -> Address:
        """Adds the next event, and the one after where that is simple. Gives the events that are then left."""
        a, plan, end = self.a, self.plan, Label()
        filters, targets, rows, columns, values = position
        first = self._event(left, filters, values)
        rest = a.stacked(left := a.and_(left, a.sub(left, 1)), "events left")
        if first.value and plan.band:
            a.cmp(first.value, 1)
            with a.seldom("ne", "a value other than 1"):
                self._count_excess(first.value)
                self._add_slowly(first.filters, targets, rows, columns, first.value)
                a.branch(end)
        elif first.value:
            self._count_excess(first.value)
        *fewer, most = sorted({int(count) for count in plan.window.columns.spans if count})
        if fewer:
            a.cmp(columns, most)
            with a.seldom("ne", "it reaches fewer columns"):
                for count in reversed(fewer):
                    other = Label()
                    if count > fewer[0]:
                        a.cmp(columns, count)
                        a.branch(other, "ne")
                    self._add([first], targets, rows, count)
                    a.branch(end)
                    if count > fewer[0]:
                        a.place(other)
        if plan.source.shape.channels > 1:
            a.cmp(left, 0)
            a.branch(alone := Label(), "eq")
            second = self._event(left, filters, values)
            if second.value and plan.band:
                a.cmp(second.value, 1)
                a.branch(alone, "ne")
            elif second.value:
                self._count_excess(second.value)
            a.store(a.and_(left, a.sub(left, 1)), rest)
            self._add([first, second], targets, rows, most)
            a.branch(end)
            a.place(alone)
        self._add([first], targets, rows, most)
        a.place(end)
        return rest

    def _count_excess(self, value: Value) -> None:
        if self.excess:
            add_excess(self.a, self.excess, value, self.plan.source)

    @contextmanager
    def _each_row(self, filters: Sequence[Value], targets: Value, rows: Value) -> Iterator[None]:
        a, plan = self.a, self.plan
        with a.count_down(rows, int(plan.window.rows.spans.max()), "for each row, from the last"):
            yield
            for pointer in filters:
                a.add(pointer, plan.window.rows.stride * plan.row_bytes, to=pointer)
            a.sub(targets, plan.row_length * plan.kernel_bytes, to=targets)

    def _add(self, events: Sequence[_Event], targets: Value, rows: Value, columns: int) -> None:
        """From the last column down, which is from the first tap up."""
        a, plan = self.a, self.plan
        with self._each_row([event.filters for event in events], targets, rows), a.bursts():
            for column, at in product(range(columns), range(0, plan.position_bytes, WORD_BYTES)):
                total = a.load(place := Address(targets, at - column * plan.position_bytes))
                for filters, value in events:
                    two = a.load(Address(filters, column * plan.window.columns.stride * plan.tap_bytes + at))
                    total = (
                        a.sadd16(total, two) if plan.band else a.mla(two, value, total) if value else a.add(total, two)
                    )
                a.store(total, place)

    def _add_slowly(self, filters: Value, targets: Value, rows: Value, columns: Value, value: Value) -> None:
        """Each lane needs a product of its own."""
        a, plan, axis = self.a, self.plan, self.plan.window.columns
        with self._each_row([filters], targets, rows):
            tap, position = a.mov(filters), a.mov(targets)
            with a.count_down(a.mov(columns), int(axis.spans.max()), "for each column"):
                for at in range(0, plan.position_bytes, WORD_BYTES):
                    two, old = a.load(Address(tap, at)), a.load(place := Address(position, at))
                    a.store(a.sadd16(old, a.pkhbt(a.smulbb(two, value), lsl(a.smultb(two, value), 16))), place)
                a.add(tap, axis.stride * plan.tap_bytes, to=tap)
                a.sub(position, plan.position_bytes, to=position)
