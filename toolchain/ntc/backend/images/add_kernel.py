"""The assembly that adds the events in some rows of a map to one row of a convolution's sums."""

from dataclasses import dataclass
from functools import partial

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Label, Value, lsl
from ntc.backend.arm.frame import ARGUMENT_REGISTERS
from ntc.backend.arm.kernel import AssemblyKernel
from ntc.backend.images.convolution import DE_BRUIJN, MARK_BITS, Convolution
from ntc.backend.images.maps import WORD_BITS
from ntc.backend.images.taps import Adder, Factor
from ntc.backend.layout import WORD_BYTES
from ntc.backend.synapses.plan import named_by_content

LOADS = {"uint8": "ldrb", "int8": "ldrsb", "int16": "ldrsh", "int32": "ldr"}
REACH_BYTES = 6  # of a record of `Convolution._reach`
TOP_BIT = 1 << WORD_BITS - 1


def add_kernel(plan: Convolution) -> AssemblyKernel:
    more = {
        "values": "const void *values" if plan.source.has_values else None,
        "spikes": "const uint32_t *spikes" if plan.follows_flips else None,
        "reach": None if plan.unrolled else "const uint16_t *reach",
        "lowest_bit": "const uint8_t *lowest_bit" if plan.tuning.thumb1 else None,
    }
    given = {name: parameter for name, parameter in more.items() if parameter}
    stacked = {name: stack_argument(position) for position, name in enumerate(given, ARGUMENT_REGISTERS)}
    _Writer(plan, a := Assembler(plan.tuning.instructions), stacked).write()

    purpose = f"Adds the events in so many words of bits to a row of the sums of {plan.window}."
    purpose += "\nThe bits are those that flipped: it subtracts where `spikes` has none." * plan.follows_flips
    purpose += "\nIt returns a mark for the last column that each event reached." * plan.marks
    purpose += "\nBit 31 of its result says that the sums may have overflowed." * plan.guarded
    parameters = ("void *sums", "const void *weights", "const uint32_t *bits", "uint32_t words", *given.values())
    returns = "uint32_t" if plan.marks or plan.guarded else "void"
    return named_by_content(AssemblyKernel(f"add_c{plan.channels}", purpose, parameters, a.finish(), returns))


@dataclass(frozen=True)
class _Event:
    filter: Value  # the tap by which it reaches its last column
    sums: Value  # of that column
    phase: Value | None  # which tap that is, if some events reach a column fewer
    columns: Value | None  # how many it reaches, if a loop goes over them


class _Writer:
    def __init__(self, plan: Convolution, a: Assembler, stacked: dict[str, Address]) -> None:
        self.plan, self.a, self.stacked = plan, a, stacked
        sums, self.weights, bits, self.words = a.arguments("sums", "weights", "bits", "words")
        self.sums = a.add(sums, plan.margin * plan.position_bytes, to="the first column") if plan.margin else sums
        self.bits, self.adder = a.stacked(bits), Adder(plan, a)
        self.marks = a.constant(0, "marks") if plan.marks else None
        self.excess = a.stacked(a.constant(0), "the magnitudes, less 1 each") if plan.guarded else None
        self.sequence = None if a.isa.thumb2 else a.stacked(a.constant(DE_BRUIJN), "de Bruijn's sequence")

    def write(self) -> None:
        a, plan = self.a, self.plan
        bits, at = a.load(self.bits), a.lsl(self.words, 2, to="the bytes that are left")
        a.sub(at, WORD_BYTES, to=at)
        with a.loop(plan.words_spanned, "for each word, from the last") as next_word:
            a.cmp(word := a.load(Address(bits, at), to="word"), 0)
            a.branch(found := Label(), "ne")
            a.place(scan := Label())
            a.subs(at, WORD_BYTES, to=at)
            a.branch(next_word, "pl")
            a.branch(done := Label())

            a.place(found)
            kept = a.stacked(at)
            if plan.follows_flips:
                falls = a.stacked(a.bic(word, spikes := a.load(Address(a.load(self.stacked["spikes"]), at))), "ended")
                self._each_bit(a.and_(word, spikes, to="begun"), at, 1, maybe_none=True)
                self._each_bit(a.load(falls), a.load(kept), -1, maybe_none=True)
            else:
                self._each_bit(word, at, 1)
            a.load(self.bits, to=bits)
            a.load(kept, to=at)
            a.branch(scan)
        a.place(done)
        self._return()

    def _each_bit(self, word: Value, offset: Value, sign: int, maybe_none: bool = False) -> None:
        """`offset` is that of the word, in bytes."""
        a, plan, end = self.a, self.plan, Label()
        if maybe_none:
            a.cmp(word, 0)
            a.branch(end, "eq")
        first = a.lsl(offset, 3, to="the word's first bit")
        bit = a.add(first, WORD_BITS - 1, to="bit") if a.isa.thumb2 else Value("bit")
        with a.loop(min(WORD_BITS, plan.events_spanned), "for each event", plan.events_spanned) as again:
            if self.sequence:
                a.eor(word, lowest := a.and_(a.rsb(word, 0), word), to=word)
                place = a.lsr(a.mul(lowest, a.load(self.sequence)), 27)
                a.add(a.load(Address(a.load(self.stacked["lowest_bit"]), place), "ldrb"), first, to=bit)
            else:
                a.lsl(word, gap := a.clz(word), to=word)
                a.sub(bit, gap, to=bit)
            self._event(bit, sign)
            if self.sequence:
                a.cmp(word, 0)
            else:
                a.bics(word, TOP_BIT, to=word)
            a.branch(again, "ne")
        a.place(end)

    def _event(self, bit: Value, sign: int) -> None:
        a, plan, source, end = self.a, self.plan, self.plan.source, Label()
        line, column = a.lsr(bit, source.pitch_shift, to="its row and channel"), a.and_(bit, source.pitch - 1)
        value = self._value(bit, line) if source.has_values else None
        event = self._locate(line, column, end)
        if value and plan.lanes:
            a.cmp(value, 1)
            with a.seldom("ne", "a value other than 1"):
                self._count_excess(value)
                self._add(event, value)
                a.branch(end)
        self._add(event, sign if plan.lanes or not value else value)
        a.place(end)

    def _value(self, bit: Value, line: Value) -> Value:
        a, source = self.a, self.plan.source
        padding, dtype = source.pitch - source.shape.columns, source.format.dtype
        index = a.mls(line, a.constant(padding), bit) if padding else bit
        place = Address(a.load(self.stacked["values"]), lsl(index, dtype.itemsize.bit_length() - 1))
        return a.load(place, LOADS[dtype.name], "value")

    def _locate(self, line: Value, across: Value, end: Label) -> _Event:
        a, plan, axis = self.a, self.plan, self.plan.window.columns
        filters = _advanced(a, self.weights, line, axis.taps * plan.tap_bytes)
        tap, columns = None, None
        if not plan.unrolled:
            record = _advanced(a, a.load(self.stacked["reach"]), across, REACH_BYTES)
            column, tap, columns = (a.load(Address(record, 2 * n), "ldrh") for n in range(3))
            if not axis.spans.all():
                a.cmp(columns, 0)
                a.branch(end, "eq")
        else:
            column = a.add(across, axis.before) if axis.before else across
            if axis.stride > 1:
                tap, column = a.and_(column, axis.stride - 1), a.lsr(column, axis.stride.bit_length() - 1)
        if self.marks:
            mark = a.lsl(a.constant(1), a.lsr(column, plan.mark_shift) if plan.mark_shift else column)
            a.orr(self.marks, mark, to=self.marks)
        filters = _advanced(a, filters, tap, plan.tap_bytes) if tap else filters
        phase = tap if plan.unrolled and axis.taps % axis.stride else None
        return _Event(filters, _advanced(a, self.sums, column, plan.position_bytes), phase, columns)

    def _add(self, event: _Event, factor: Factor) -> None:
        """From the last column down, which is from the first tap up."""
        a, plan, axis = self.a, self.plan, self.plan.window.columns
        add = partial(self.adder.add, factor=factor)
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

    def _count_excess(self, value: Value) -> None:
        if self.excess:
            a = self.a
            size = a.sub(a.eor(value, sign := a.asr(value, 31)), sign) if self.plan.source.format.low < 0 else value
            a.store(a.sub(a.add(a.load(self.excess), size), 1), self.excess)

    def _return(self) -> None:
        a, result = self.a, self.marks
        if self.excess:
            over = a.lsl(a.lsr(a.rsb(a.load(self.excess), self.plan.spare_load), 31), MARK_BITS)
            result = a.orr(result, over) if result else over
        a.ret(result)


def _advanced(a: Assembler, pointer: Value, count: Value, size: int) -> Value:
    if size.bit_count() == 1:
        return a.add(pointer, lsl(count, size.bit_length() - 1))
    return a.mla(a.constant(size), count, pointer)
