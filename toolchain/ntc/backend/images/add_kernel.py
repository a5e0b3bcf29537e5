"""The assembly that adds a map's events to a convolution's sums: those of some rows, or all that changed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Label, Value, lsl
from ntc.backend.arm.frame import ARGUMENT_REGISTERS
from ntc.backend.arm.kernel import AssemblyKernel
from ntc.backend.images.convolution import DE_BRUIJN, MARK_BITS, Convolution
from ntc.backend.images.maps import Map
from ntc.backend.images.taps import Adder, Factor
from ntc.backend.layout import WORD_BYTES
from ntc.backend.synapses.plan import named_by_content
from ntc.ir.c_layer import WORD_BITS

LOADS = {"uint8": "ldrb", "int8": "ldrsb", "int16": "ldrsh", "int32": "ldr"}
REACH_BYTES = 6  # of a record of the convolution's table `reach`
TOP_BIT = 1 << WORD_BITS - 1
SURVEYED_MIN = 4  # words, from which on it pays to find those with events before it takes any


def add_kernel(plan: Convolution) -> AssemblyKernel:
    more = {
        "values": "const void *values" if plan.source.has_values else None,
        "words": "const uint32_t *words" if plan.follows_flips else None,
        "reach": None if plan.unrolled else "const uint16_t *reach",
        "lowest_bit": "const uint8_t *lowest_bit" if plan.tuning.thumb1 else None,
    }
    given = {name: parameter for name, parameter in more.items() if parameter}
    stacked = {name: stack_argument(position) for position, name in enumerate(given, ARGUMENT_REGISTERS)}
    a = Assembler(plan.tuning.instructions)
    (_Flips if plan.follows_flips else _Rows)(plan, a, stacked).write()

    if plan.follows_flips:
        purpose = f"Brings all sums of {plan.window} from the spikes in `seen` to those in `bits`."
        fourth = "uint32_t *seen"
    else:
        purpose = f"Adds the events in so many words of bits to a row of the sums of {plan.window}."
        fourth = "uint32_t words"
    purpose += "\nIt returns a mark for the last column that each event reached." * plan.marks
    purpose += "\nBit 31 of its result says that the sums may have overflowed." * plan.guarded
    parameters = ("void *sums", "const void *weights", "const uint32_t *bits", fourth, *given.values())
    returns = "uint32_t" if plan.marks or plan.guarded else "void"
    return named_by_content(AssemblyKernel(f"add_c{plan.channels}", purpose, parameters, a.finish(), returns))


@dataclass(frozen=True)
class _Event:
    filter: Value  # the tap by which it reaches its last column
    sums: Value  # of that column
    phase: Value | None  # which tap that is, if some events reach a column fewer
    columns: Value | None  # how many it reaches, if a loop goes over them


class _Events:
    """What both kernels do with a word of bits."""

    def __init__(self, plan: Convolution, a: Assembler, stacked: dict[str, Address]) -> None:
        self.plan, self.a, self.stacked, axis = plan, a, stacked, plan.window.columns
        sums, self.weights, bits, self.fourth = a.arguments("sums", "weights", "bits", "the fourth argument")
        self.folded = axis.before if plan.unrolled and axis.stride == 1 else 0  # padding that the pointer takes
        ahead = (plan.margin + self.folded) * plan.position_bytes
        self.sums = a.add(sums, ahead, to="the first column") if ahead else sums
        self.bits, self.adder = a.stacked(bits), Adder(plan, a)
        self.sequence = None if a.isa.thumb2 else a.stacked(a.constant(DE_BRUIJN), "de Bruijn's sequence")

    @contextmanager
    def each_bit(self, word: Value, first: Value, total: int) -> Iterator[Value]:
        """`word` is not 0, and `first` is the number of its bit 0. `total` limits the events of a call."""
        a = self.a
        bit = a.add(first, WORD_BITS - 1, to="bit") if a.isa.thumb2 else Value("bit")
        with a.loop(min(WORD_BITS, total), "for each event", total) as again:
            if self.sequence:
                a.eor(word, lowest := a.and_(a.rsb(word, 0), word), to=word)
                place = a.lsr(a.mul(lowest, a.load(self.sequence)), 27)
                a.add(a.load(Address(a.load(self.stacked["lowest_bit"]), place), "ldrb"), first, to=bit)
            else:
                a.lsl(word, gap := a.clz(word), to=word)
                a.sub(bit, gap, to=bit)
            yield bit
            if self.sequence:
                a.cmp(word, 0)
            else:
                a.bics(word, TOP_BIT, to=word)
            a.branch(again, "ne")

    @contextmanager
    def each_unequal_word(self, at: Value, most: int, compare: Callable[[], None]) -> Iterator[None]:
        """Takes `at`, in bytes, down to 0. The block runs where `compare` finds a difference, and must restore `at`."""
        a = self.a
        with a.loop(most, "for each word, from the last") as next_word:
            compare()
            a.branch(found := Label(), "ne")
            a.place(scan := Label())
            a.subs(at, WORD_BYTES, to=at)
            a.branch(next_word, "pl")
            a.branch(done := Label())
            a.place(found)
            yield
            a.branch(scan)
        a.place(done)

    def split(self, bit: Value) -> tuple[Value, Value]:
        source = self.plan.source
        return self.a.lsr(bit, source.pitch_shift, to="its line"), self.a.and_(bit, source.pitch - 1)

    def locate(
        self, weights: Value, sums: Value, line: Value | None, across: Value, end: Label
    ) -> tuple[_Event, Value]:
        """Also gives its last column, less `folded`. It jumps to `end` if the event reaches none."""
        a, plan, axis = self.a, self.plan, self.plan.window.columns
        filters = advanced(a, weights, line, axis.taps * plan.tap_bytes) if line else weights
        tap, columns = None, None
        if not plan.unrolled:
            record = advanced(a, a.load(self.stacked["reach"]), across, REACH_BYTES)
            column, tap, columns = (a.load(Address(record, 2 * n), "ldrh") for n in range(3))
            if not axis.spans.all():
                a.cmp(columns, 0)
                a.branch(end, "eq")
        else:
            column = a.add(across, axis.before) if axis.before > self.folded else across
            if axis.stride > 1:
                tap, column = a.and_(column, axis.stride - 1), a.lsr(column, axis.stride.bit_length() - 1)
        sums = advanced(a, sums, column, plan.position_bytes)
        filters = advanced(a, filters, tap, plan.tap_bytes) if tap else filters
        return _Event(filters, sums, tap if plan.unrolled and axis.taps % axis.stride else None, columns), column

    def add(self, event: _Event, factor: Factor, ahead: tuple[int, int] = (0, 0)) -> None:
        """From the last column down, which is from the first tap up. `ahead` is in bytes from its two pointers."""
        a, plan, axis = self.a, self.plan, self.plan.window.columns
        add = partial(self.adder.add, factor=factor, ahead=ahead)
        steps = axis.stride * plan.tap_bytes, -plan.position_bytes
        if event.columns:
            with a.count_down(event.columns, int(axis.spans.max()), "for each column"):
                add(event.filter, event.sums, range(1), steps, moves=True)
            return
        certain = plan.columns - bool(event.phase)
        if event.phase:
            a.cmp(event.phase, axis.taps % axis.stride)
            a.branch(fewer := Label(), "hs")
            add(event.filter, event.sums, range(certain, plan.columns), steps, keeps=True)
            a.place(fewer)
        add(event.filter, event.sums, range(certain), steps)


class _Rows(_Events):
    """For one row of sums, from the rows of the source that it spans."""

    def __init__(self, plan: Convolution, a: Assembler, stacked: dict[str, Address]) -> None:
        super().__init__(plan, a, stacked)
        self.marks = a.constant(0, "marks") if plan.marks else None
        # The bits of a word are then its marks, but for a shift.
        self.marks_words = plan.unrolled and plan.mark_sources == 1 and plan.source.line_words == 1
        self.excess = a.stacked(a.constant(0), "the magnitudes, less 1 each") if plan.guarded else None

    def write(self) -> None:
        plan = self.plan
        fits = SURVEYED_MIN <= plan.words_spanned <= WORD_BITS
        if fits and self.a.isa.thumb2 and not plan.tuning.small and plan.sparse:
            self._surveyed_words()
        else:
            self._all_words()
        self._return()

    def _all_words(self) -> None:
        a = self.a
        bits, at = a.load(self.bits), a.lsl(self.fourth, 2, to="the bytes that are left")
        a.sub(at, WORD_BYTES, to=at)
        word = Value("word")

        def compare() -> None:
            a.cmp(a.load(Address(bits, at), to=word, remark="word"), 0)

        with self.each_unequal_word(at, self.plan.words_spanned, compare):
            kept = a.stacked(at)
            self._word(word, a.lsl(at, 3, to="the word's first bit"))
            a.load(self.bits, to=bits)
            a.load(kept, to=at)

    def _surveyed_words(self) -> None:
        """Most words are 0, and this finds the others without a branch for each."""
        a, plan, row_words = self.a, self.plan, self.plan.source.row_words
        end, full = a.add(a.load(self.bits), lsl(self.fourth, 2)), a.constant(0, "a bit for each word that is not 0")
        with a.loop(plan.words_spanned // row_words, "for each row, from the last") as next_row:
            with a.bursts():
                for back in range(1, row_words + 1):
                    a.cmp(a.load(Address(end, -WORD_BYTES * back)), 1)
                    a.adc(full, full, to=full)
            a.sub(end, WORD_BYTES * row_words, to=end)
            a.subs(self.fourth, row_words, to=self.fourth)
            a.branch(next_row, "ne")
        a.cmp(full, 0)
        a.branch(done := Label(), "eq")
        with a.loop(plan.words_spanned, "for each of those words") as next_word:
            number = a.rsb(a.clz(full), WORD_BITS - 1, to="its number")
            left = a.stacked(a.bic(full, a.lsl(a.constant(1), number)), "the words that are left")
            self._word(a.load(Address(a.load(self.bits), lsl(number, 2)), to="word"), a.lsl(number, 5))
            a.cmp(a.load(left, to=full), 0)
            a.branch(next_word, "ne")
        a.place(done)

    def _word(self, word: Value, first: Value) -> None:
        a, plan = self.a, self.plan
        if self.marks and self.marks_words:
            a.orr(self.marks, word, to=self.marks)
        with self.each_bit(word, first, plan.events_spanned) as bit:
            line, across = self.split(bit)
            value = self._value(bit, line) if plan.source.has_values else None
            event, column = self.locate(self.weights, self.sums, line, across, end := Label())
            if self.marks and not self.marks_words:
                column = a.add(column, self.folded) if self.folded else column
                mark = a.lsl(a.constant(1), a.lsr(column, plan.mark_shift) if plan.mark_shift else column)
                a.orr(self.marks, mark, to=self.marks)
            if value and plan.lanes:
                a.cmp(value, 1)
                with a.seldom("ne", "a value other than 1"):
                    self._count_excess(value)
                    self.add(event, value)
                    a.branch(end)
            self.add(event, 1 if plan.lanes or not value else value)
            a.place(end)

    def _value(self, bit: Value, line: Value) -> Value:
        a, source = self.a, self.plan.source
        padding, dtype = source.pitch - source.shape.columns, source.format.dtype
        index = a.mls(line, a.constant(padding), bit) if padding else bit
        place = Address(a.load(self.stacked["values"]), lsl(index, dtype.itemsize.bit_length() - 1))
        return a.load(place, LOADS[dtype.name], "value")

    def _count_excess(self, value: Value) -> None:
        if self.excess:
            a = self.a
            size = a.sub(a.eor(value, sign := a.asr(value, 31)), sign) if self.plan.source.format.low < 0 else value
            add_excess(a, self.excess, size, self.plan.source)

    def _return(self) -> None:
        a, result, pitch = self.a, self.marks, self.plan.source.pitch
        if result and self.marks_words:
            for shift in self.plan.source.folds:  # the word's channels, into its top
                result = a.orr(result, lsl(result, shift))
            result = a.lsr(result, WORD_BITS - pitch) if pitch < WORD_BITS else result
            result = a.lsl(result, self.folded) if self.folded else result
        if self.excess:
            over = a.lsl(a.lsr(a.rsb(a.load(self.excess), self.plan.spare_load), 31), MARK_BITS)
            result = a.orr(result, over) if result else over
        a.ret(result)


class _Flips(_Events):
    """For the sums of all rows, which last from step to step. It takes each spike that began or ended once."""

    def write(self) -> None:
        a, plan = self.a, self.plan
        sums, weights, seen = (a.stacked(pointer) for pointer in (self.sums, self.weights, self.fourth))
        at = a.constant((plan.source.words - 1) * WORD_BYTES, "the bytes that are left")
        bits, old_bits = a.load(self.bits), a.load(seen)
        now, before = Value("now"), Value("before")

        def compare() -> None:
            a.load(Address(bits, at), to=now, remark="now")
            a.cmp(now, a.load(Address(old_bits, at), to=before, remark="before"))

        with self.each_unequal_word(at, plan.source.words, compare):
            a.store(now, Address(old_bits, at))
            kept, ended = a.stacked(at), a.stacked(a.bic(before, now), "ended")
            begun, record = a.bic(now, before, to="begun"), a.add(a.load(self.stacked["words"]), lsl(at, 2))
            filters, targets, rows, first = (a.load(Address(record, WORD_BYTES * n)) for n in range(4))
            unread = Label()
            if not plan.window.rows.spans.all():
                a.cmp(rows, 0)
                a.branch(unread, "eq")
            places = [a.stacked(x) for x in (a.add(a.load(weights), filters), a.add(a.load(sums), targets), rows)]
            first_bit = a.stacked(first)
            self._word(begun, first, places, 1)
            self._word(a.load(ended), a.load(first_bit), places, -1)
            a.place(unread)
            for slot, value in ((self.bits, bits), (seen, old_bits), (kept, at)):
                a.load(slot, to=value)

    def _word(self, word: Value, first: Value, places: list[Address], sign: int) -> None:
        a, plan, axis = self.a, self.plan, self.plan.window.rows
        most, steps = int(axis.spans.max()), (-axis.stride * plan.row_bytes, plan.row_length * plan.kernel_bytes)
        a.cmp(word, 0)
        a.branch(none := Label(), "eq")
        with self.each_bit(word, first, plan.source.shape.size) as bit:
            line, across = (None, bit) if plan.source.shape.channels == 1 else self.split(bit)
            weights, sums, rows = (a.load(place) for place in places)
            event, _ = self.locate(weights, sums, line, across, end := Label())
            if plan.unrolls_rows:
                for row in range(most):
                    if row:
                        a.cmp(rows, row)
                        a.branch(end, "eq")
                    self.add(event, sign, (row * steps[0], row * steps[1]))
            else:
                with a.count_down(rows, most, "for each row"):
                    self.add(event if plan.unrolled and a.isa.thumb2 else self._copy(event), sign)
                    for pointer, step in zip((event.filter, event.sums), steps, strict=True):
                        a.add(pointer, step, to=pointer)
            a.place(end)
        a.place(none)

    def _copy(self, event: _Event) -> _Event:
        """For code that moves its pointers."""
        a = self.a
        return replace(
            event, filter=a.mov(event.filter), sums=a.mov(event.sums), columns=event.columns and a.mov(event.columns)
        )


def add_excess(a: Assembler, total: Address, size: Value, source: Map) -> None:
    """What an event has above 1. A negative input that was clamped to 0 is an event too, and must take nothing off."""
    before, excess = a.load(total), a.sub(size, 1)
    a.store(a.add(before, a.bic(excess, a.asr(excess, 31)) if source.format.dtype.kind == "i" else excess), total)


def advanced(a: Assembler, pointer: Value, count: Value, size: int) -> Value:
    if size.bit_count() == 1:
        return a.add(pointer, lsl(count, size.bit_length() - 1))
    return a.mla(a.constant(size), count, pointer)
