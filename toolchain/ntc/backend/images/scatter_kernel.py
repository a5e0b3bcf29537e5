"""The assembly that adds each event of a map to all the rows that it reaches, and marks their columns."""

from collections.abc import Iterator
from contextlib import contextmanager

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Label, Value, lsl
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


class _Scatter:
    def __init__(self, plan: Scatter, a: Assembler) -> None:
        self.plan, self.a = plan, a
        targets, weights, self.bits, marks = a.arguments("targets", "weights", "bits", "marks")
        self.targets, self.weights, self.marks = (a.stacked(pointer) for pointer in (targets, weights, marks))
        self.reach, self.values = stack_argument(4), stack_argument(5)
        self.excess = a.stacked(a.constant(0), "the values, less 1 each") if plan.guarded else None

    def write(self) -> None:
        a, source = self.a, self.plan.source
        bits, y = a.add(self.bits, source.words * WORD_BYTES, to="bits"), a.constant(source.last_row, "row")
        with a.loop(source.shape.rows, "for each row of the source, from the last") as next_row:
            a.sub(bits, source.row_words * WORD_BYTES, to=bits)
            full = a.constant(0, "a bit for each word that is not 0")
            with a.bursts():
                for word in reversed(range(source.row_words)):
                    a.cmp(a.load(Address(bits, word * WORD_BYTES)), 1)
                    (a.adc if word else a.adcs)(full, full, to=full)
            a.branch(empty := Label(), "eq")
            with set_aside(a, bits, y):
                self._row(a.stacked(bits), y, full)
            a.place(empty)
            a.subs(y, 1, to=y)
            a.branch(next_row, "pl")
        if self.excess:
            a.ret(a.lsr(a.rsb(a.load(self.excess), self.plan.spare_load), 31))

    def _row(self, bits: Address, y: Value, full: Value) -> None:
        a, source, axis = self.a, self.plan.source, self.plan.window.rows
        record, done = advanced(a, a.load(self.reach), y, ROW_BYTES), Label()
        places = (Address(record, source.shape.columns * COLUMN_BYTES + WORD_BYTES * n) for n in range(4))
        filters, targets, rows, last = (a.load(place) for place in places)
        weights, all_targets, all_marks = (a.load(slot) for slot in (self.weights, self.targets, self.marks))
        if not axis.spans.all():
            a.cmp(rows, 0)
            a.branch(done, "eq")
        self.filters, self.rows = a.stacked(a.add(weights, filters), "filters"), a.stacked(rows, "rows")
        self.last = a.stacked(a.add(all_targets, targets), "the last row")
        last_marks, self.reached = a.stacked(a.add(all_marks, lsl(last, 2)), "its marks"), a.stacked(a.constant(0))
        if source.has_values:
            row_bytes = source.shape.row_size * source.format.dtype.itemsize
            self.row_values = a.stacked(advanced(a, a.load(self.values), y, row_bytes), "values")

        with (
            each_bit(a, full, number := a.constant(WORD_BITS - 1), source.row_words, "word"),
            set_aside(a, full, number),
        ):
            word = a.load(Address(a.load(bits), lsl(number, 2)), to="word")
            bit = a.add(a.lsl(number, 5), WORD_BITS - 1, to="bit")
            with each_bit(a, word, bit, WORD_BITS, "event", source.shape.size):
                self._event(bit)

        marks, reached, rows = (a.load(slot) for slot in (last_marks, self.reached, self.rows))
        with a.count_down(rows, int(axis.spans.max()), "for each row that they reached"):
            a.store(a.orr(a.load(Address(marks)), reached), Address(marks, advance=-WORD_BYTES))
        a.place(done)

    def _event(self, bit: Value) -> None:
        a, plan, source, axis = self.a, self.plan, self.plan.source, self.plan.window.columns
        line, across, end = a.lsr(bit, source.pitch_shift, to="its line"), a.and_(bit, source.pitch - 1), Label()
        record, value = advanced(a, a.load(self.reach), across, COLUMN_BYTES), None
        padding, dtype = source.pitch - source.shape.columns, source.format.dtype
        index = a.mls(line, a.constant(padding), bit) if padding and source.has_values else bit
        with a.bursts():
            values = a.load(self.row_values) if source.has_values else None
            reached, marks = a.load(self.reached), a.load(Address(record))
            if values:
                value = a.load(Address(values, lsl(index, dtype.itemsize.bit_length() - 1)), LOADS[dtype.name], "value")
            a.store(a.orr(reached, marks), self.reached)
        with a.bursts():
            if value and not plan.band:
                self._count_excess(value)
            targets = a.add(a.load(self.last), a.load(Address(record, 4), "ldrh"), to="targets")
            tap, columns = (a.load(Address(record, n), "ldrb") for n in (6, 7))
            filters, rows = a.load(self.filters), a.load(self.rows)
            filters = advanced(a, filters, advanced(a, tap, line, axis.taps), plan.tap_bytes)
        if not axis.spans.all():
            a.cmp(columns, 0)
            a.branch(end, "eq")
        if value and plan.band:
            a.cmp(value, 1)
            with a.seldom("ne", "a value other than 1"):
                self._count_excess(value)
                self._add_slowly(filters, targets, rows, columns, value)
                a.branch(end)
        factor, (*fewer, most) = None if plan.band else value, sorted({int(count) for count in axis.spans if count})
        if fewer:
            a.cmp(columns, most)
            with a.seldom("ne", "it reaches fewer columns"):
                for count in reversed(fewer):
                    other = Label()
                    if count > fewer[0]:
                        a.cmp(columns, count)
                        a.branch(other, "ne")
                    self._add(filters, targets, rows, count, factor, None)
                    a.branch(end)
                    if count > fewer[0]:
                        a.place(other)
        self._add(filters, targets, rows, most, factor, end if plan.unrolls_rows else None)
        a.place(end)

    def _count_excess(self, value: Value) -> None:
        if self.excess:
            add_excess(self.a, self.excess, value, self.plan.source)

    @contextmanager
    def _each_row(self, filters: Value, targets: Value, rows: Value) -> Iterator[None]:
        with self.a.count_down(rows, int(self.plan.window.rows.spans.max()), "for each row, from the last"):
            yield
            self._move_up(filters, targets)

    def _move_up(self, filters: Value, targets: Value) -> None:
        a, plan = self.a, self.plan
        a.add(filters, plan.window.rows.stride * plan.row_bytes, to=filters)
        a.sub(targets, plan.row_length * plan.kernel_bytes, to=targets)

    def _add(
        self, filters: Value, targets: Value, rows: Value, columns: int, factor: Value | None, end: Label | None
    ) -> None:
        """Given an `end`, each row has code of its own."""
        a, plan = self.a, self.plan
        if not end:
            with self._each_row(filters, targets, rows):
                self._add_row(filters, targets, columns, factor)
            return
        for row in range(int(plan.window.rows.spans.max())):
            if row:
                self._move_up(filters, targets)
                a.cmp(rows, row)
                a.branch(end, "eq")
            self._add_row(filters, targets, columns, factor)

    def _add_row(self, filters: Value, targets: Value, columns: int, factor: Value | None) -> None:
        """From the last column down, which is from the first tap up."""
        a, plan = self.a, self.plan
        with a.bursts():
            for column in range(columns):
                for at in range(0, plan.position_bytes, WORD_BYTES):
                    two = a.load(Address(filters, column * plan.window.columns.stride * plan.tap_bytes + at))
                    old = a.load(place := Address(targets, at - column * plan.position_bytes))
                    new = a.sadd16(old, two) if plan.band else a.mla(two, factor, old) if factor else a.add(old, two)
                    a.store(new, place)

    def _add_slowly(self, filters: Value, targets: Value, rows: Value, columns: Value, value: Value) -> None:
        """Each lane needs a product of its own."""
        a, plan, axis = self.a, self.plan, self.plan.window.columns
        with self._each_row(filters, targets, rows):
            tap, position = a.mov(filters), a.mov(targets)
            with a.count_down(a.mov(columns), int(axis.spans.max()), "for each column"):
                for at in range(0, plan.position_bytes, WORD_BYTES):
                    two, old = a.load(Address(tap, at)), a.load(place := Address(position, at))
                    a.store(a.sadd16(old, a.pkhbt(a.smulbb(two, value), lsl(a.smultb(two, value), 16))), place)
                a.add(tap, axis.stride * plan.tap_bytes, to=tap)
                a.sub(position, plan.position_bytes, to=position)
