"""The row kernels in Thumb-2 with the DSP extension.

A pass holds the rows of several events in registers, and walks them and the sums from end to end. The first pass takes
the events that are left over from whole passes, and needs to load no sums. A word of a row feeds two words of sums,
or four with 4-bit weights.
"""

from collections.abc import Callable, Iterator
from functools import partial

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Label, Slot, Value, asr, lsl, lsr, ror
from ntc.backend.synapses.plan import LANE_START, NIBBLE_LANES
from ntc.backend.synapses.rows import TILE_WORDS, Loop, RowKernel

SPIKE_ROWS, VALUE_ROWS, NIBBLE_VALUE_ROWS = 6, 4, 3  # in a whole pass: all that the registers hold

Sums = tuple[Value, Value]
"""Of the even weights of a word, or else of whole words; and of the odd weights."""


def write(k: RowKernel, a: Assembler) -> None:
    if k.weight_bits == 4:
        (_NibbleValues if k.multiplies else _Nibbles)(k, a).write()
    elif k.weight_bits == 8 and k.value_bits and k.words <= TILE_WORDS:
        _short_values(k, a)
    else:
        (_Values if k.value_bits else _Spikes)(k, a).write()


def _short_values(k: RowKernel, a: Assembler) -> None:
    """A short row's sums stay in registers for all events, so it needs no passes."""
    sums, weights, event, count = a.arguments("sums", "weights", "events", "count")
    kept_sums, row_bytes, total = a.stacked(sums), a.constant(k.row_bytes), a.constant(0, "of the values")
    lanes = [(a.constant(0), a.constant(0)) for _ in range(k.words)]
    with a.until(event, a.add(event, lsl(count, k.event_shift)), remark="for each event", maybe_none=True):
        both = a.load(Address(event, advance=4))
        row, x = a.mla(a.uxth(both), row_bytes, weights), a.asr(both, 16)
        a.add(total, x, to=total)
        with a.bursts():
            for n, (whole, odd) in enumerate(lanes):
                a.mla(word := a.load(Address(row, 4 * n)), x, whole, to=whole)
                a.mla(a.uxtb16(ror(word, 8)), x, odd, to=odd)
    start = a.mls(total, a.constant(0x00800080), a.constant(LANE_START), to="takes the weights' offsets off both lanes")
    pointer = a.load(kept_sums)
    for whole, odd in lanes:
        for parted in (a.sub(whole, lsl(odd, 8), to="the even sums"), odd):
            a.store(a.eor(a.add(parted, start), LANE_START), Address(pointer, advance=4))


class _Passes:
    def __init__(self, k: RowKernel, a: Assembler) -> None:
        self.k, self.a = k, a
        self.sums, self.weights, self.events, self.count = a.arguments("sums", "weights", "events", "count")
        self.sums_shift = 2 if k.weight_bits == 4 else 1  # log2 of the sums' bytes for each of a row's
        self.row_bytes = a.constant(k.row_bytes, "the bytes of a row")
        # Whole passes leave no register for these.
        self.kept_end, self.kept_weights, self.next_event, self.events_end = (Address(Slot()) for _ in range(4))

    def end_of_sums(self) -> Value:
        return self.a.add(self.sums, lsl(self.row_bytes, self.sums_shift), to="the end of the sums")

    def keep_for_whole_passes(self, first: Value, end_of_sums: Value) -> Value:
        """`first` counts the events of the first pass. Gives the end of the events."""
        a, shift = self.a, self.k.event_shift
        a.store(end_of_sums, self.kept_end)
        a.store(self.weights, self.kept_weights)
        a.store(a.add(self.events, lsl(first, shift), to="the first event of a whole pass"), self.next_event)
        a.store(end := a.add(self.events, lsl(self.count, shift), to="the end of the events"), self.events_end)
        return end

    def first_passes(self, events: Value, whole: int) -> Iterator[int]:
        """The caller writes one for each number of events."""
        self.a.switch(events, cases := [Label() for _ in range(whole)])
        for rows, case in enumerate(cases):
            self.a.place(case, f"a first pass of {rows}")
            yield rows

    def find_rows(self, count: int, events: Value, weights: Value, row_bytes: Value) -> tuple[list[Value], list[Value]]:
        """Of the next events, with their values."""
        a, sources, values = self.a, [], []
        for _ in range(count):
            sources.append(a.load(Address(events, advance=2), "ldrh"))
            values += [a.load(Address(events, advance=2), "ldrsh")] if self.k.value_bits else []
        rows = [a.mla(source, row_bytes, weights) for source in sources]
        return rows, [a.asr(value, 1) for value in values] if self.k.signs else values

    def start_whole_pass(self, count: int, events: Value, weights: Value) -> tuple[list[Value], list[Value]]:
        found = self.find_rows(count, events, weights, self.rewind())
        self.a.store(events, self.next_event)
        return found

    def rewind(self) -> Value:
        """Moves back to the first sums, and gives the bytes of a row."""
        row_bytes = self.a.constant(self.k.row_bytes)
        self.a.sub(self.sums, lsl(row_bytes, self.sums_shift), to=self.sums, remark="back to the first sums")
        return row_bytes

    def each_word(self, loop: Loop, end: Value | Address, body: Callable[[], Sums]) -> None:
        a, entry = self.a, Label()

        def words(count: int) -> None:
            with a.repeat(count), a.bursts():
                even, odd = body()
                a.store(odd, Address(self.sums, 4))
                a.store(even, Address(self.sums, advance=4 << self.sums_shift))

        if loop.turns == 1:
            words(loop.unroll)
            return
        if loop.skip:
            a.branch(entry, remark="the first turn is shorter")
        with a.until(self.sums, end):
            if loop.skip:
                words(loop.skip)
            a.place(entry)
            words(loop.unroll - loop.skip)

    def next_word(self, row: Value) -> Value:
        return self.a.load(Address(row, advance=4))

    def load_sums(self, offset: int = 0) -> Sums:
        return self.a.load(Address(self.sums, offset)), self.a.load(Address(self.sums, offset + 4))

    def left_over(self, rows: int) -> Value:
        """The events that whole passes of so many rows leave to the first."""
        a, name = self.a, "the events of the first pass"
        if rows == VALUE_ROWS:
            return a.and_(self.count, rows - 1, to=name)
        bits = 15 + rows.bit_length()  # of 1 / 3 or 1 / 6, so that it divides any count of events exactly
        passes = a.lsr(a.mul(a.constant(2**bits // rows + 1), self.count), bits)
        return a.mls(passes, a.constant(rows), self.count, to=name)

    def spike_offsets(self) -> Value:
        lane = self.a.mul(self.a.constant(2**16 - 2 ** (self.k.weight_bits - 1)), self.count)
        return self.a.pkhbt(lane, lsl(lane, 16), to="takes the weights' offsets off both lanes")

    def sign_offsets(self, end: Value) -> Value:
        a, offset = self.a, 2 ** (self.k.weight_bits - 1)
        total = a.constant(0, f"takes the weights' offsets off both lanes: {offset} for a 1, and {offset - 1} for a -1")
        with a.until(end, self.events, maybe_none=True):
            value = a.load(Address(end, -2), "ldrsh")
            a.sub(end, 4, to=end)
            a.sub(a.sub(total, asr(value, 1)), offset, to=total)
        return a.pkhbt(total, lsl(total, 16))

    def value_offsets(self, start: Value, events: Value, end: Value) -> Value:
        """Takes the weights' offsets off both lanes of `start`. There is at least one event."""
        a = self.a
        offsets = a.constant(0x00010001 << self.k.weight_bits - 1, "and the weights' offsets come off")
        with a.until(events, end):
            value = a.load(Address(events, 2), "ldrsh")
            a.add(events, 4, to=events)
            a.mls(value, offsets, start, to=start)
        return start

    def whole_passes(self, count: int, loop: Loop, added: Callable[[list[Value], list[Value]], Sums]) -> Value:
        """Until no event is left. Gives the end of the events."""
        a, done = self.a, Label()
        with a.loop(remark="whole passes") as again:
            events, events_end = a.load(self.next_event), a.load(self.events_end)
            a.cmp(events, events_end)
            a.branch(done, "eq")
            rows, values = self.start_whole_pass(count, events, a.load(self.kept_weights))
            self.each_word(loop, self.kept_end, lambda: added(rows, values))
            a.branch(again)
        a.place(done)
        return events_end

    def parting_pass(self, all_events: Address, events_end: Value, loop: Loop, parted: Callable[[Value], Sums]) -> None:
        """The last pass, if there were events. `parted` gets what takes the weights' offsets off both lanes."""
        a, done = self.a, Label()
        a.cmp(events := a.load(all_events), events_end)
        a.branch(done, "eq")
        start = self.value_offsets(a.constant(LANE_START, "keeps the low lane from borrowing"), events, events_end)
        end = a.mov(self.sums)
        self.rewind()
        self.each_word(loop, end, lambda: parted(start))
        a.place(done)

    def add_odd(self, odd: Value, word: Value) -> Value:
        return self.a.uxtab16(odd, ror(word, 8)) if self.k.weight_bits == 8 else self.a.add(odd, asr(word, 16))

    def parted(self, sums: Sums, start: Value | None = None) -> Sums:
        a, (whole, odd) = self.a, sums
        even = a.sub(whole, lsl(odd, self.k.weight_bits), to="the even sums")
        if start:
            even, odd = a.add(even, start), a.add(odd, start)
        return (a.eor(even, LANE_START), a.eor(odd, LANE_START)) if self.k.weight_bits == 8 else (even, odd)


class _Spikes(_Passes):
    """The sums that a first pass stores are final if no whole pass follows, and else those of whole words. One
    multiplication makes either: it adds the odd sums, times a `weight`, to the others."""

    def write(self) -> None:
        a, k, bytewide = self.a, self.k, self.k.weight_bits == 8
        if bytewide:
            start = self.spike_offsets()
        else:
            start = a.lsl(a.rsb(self.count, 0), 15, to="takes the weights' offsets off the even sums")
        weight = a.constant(0 if bytewide else -(2**16), "of the odd sums")
        a.cmp(self.count, SPIKE_ROWS)
        with a.seldom("hs", "whole passes will follow"):
            first = self.left_over(SPIKE_ROWS)
            self.keep_for_whole_passes(first, self.end_of_sums())
            a.mov(first, to=self.count)
            if bytewide:
                a.eor(start, LANE_START, to=start, remark="keeps the low lanes from wrapping")
            a.constant(256 if bytewide else 0, weight)

        whole_passes = Label()
        for count in self.first_passes(self.count, SPIKE_ROWS):
            loop = k.loop(count + 1, 4)
            end = self.end_of_sums() if loop.turns > 1 else self.kept_end
            rows, _ = self.find_rows(count, self.events, self.weights, self.row_bytes)
            self.each_word(loop, end, self._first_sums(rows, start, weight))
            a.cmp(weight, 0)
            a.branch(whole_passes, "ne" if bytewide else "eq")
            a.ret()
        a.place(whole_passes)
        self._whole_passes()

    def _first_sums(self, rows: list[Value], start: Value, weight: Value) -> Callable[[], Sums]:
        a, bytewide = self.a, self.k.weight_bits == 8
        if not rows:
            constant = (a.mla(start, weight, start), start) if bytewide else (start, a.constant(0))
            return lambda: constant

        def sums() -> Sums:
            others = odd = start
            for row in rows:
                word = self.next_word(row)
                others = a.uxtab16(others, word) if bytewide else a.add(others, word)
                odd = a.asr(word, 16) if row is rows[0] and not bytewide else self.add_odd(odd, word)
            return a.mla(odd, weight, others), odd

        return sums

    def _whole_passes(self) -> None:
        a, last = self.a, Label()
        one = a.constant(1)
        with a.loop(remark="whole passes") as again:
            events, weights, end = (a.load(slot) for slot in (self.next_event, self.kept_weights, self.events_end))
            rows, _ = self.start_whole_pass(SPIKE_ROWS, events, weights)
            a.cmp(events, end)
            a.branch(last, "eq")
            self.each_word(self.k.loop(SPIKE_ROWS), self.kept_end, lambda: self._added(rows, one))
            a.branch(again)
        a.place(last, "the last of them also parts the even sums from the odd")
        self.each_word(self.k.loop(SPIKE_ROWS, 2), self.kept_end, lambda: self.parted(self._added(rows, one)))

    def _added(self, rows: list[Value], one: Value) -> Sums:
        whole, odd = self.load_sums()
        for pair in zip(rows[::2], rows[1::2], strict=True):
            first, second = map(self.next_word, pair)
            odd = self.add_odd(self.add_odd(odd, first), second)
            self.a.umaal(whole, second, first, one)  # adds both words in one cycle
        return whole, odd


class _Values(_Passes):
    def write(self) -> None:
        a, k = self.a, self.k
        first = self.left_over(VALUE_ROWS)
        events_end = self.keep_for_whole_passes(first, end := self.end_of_sums())
        all_events = a.stacked(self.events) if k.weight_bits == 8 and not k.signs else None
        start = self.sign_offsets(events_end) if k.signs else None

        whole_passes = Label()
        for count in self.first_passes(first, VALUE_ROWS):
            rows, values = self.find_rows(count, self.events, self.weights, self.row_bytes)
            sums = (start, start) if start else None if rows else (zero := a.constant(0), zero)
            loop = k.loop(count + 1, 8 if rows else 4)
            self.each_word(loop, end, partial(self._added, rows, values, sums))
            if count < VALUE_ROWS - 1:
                a.branch(whole_passes)
        a.place(whole_passes)
        loop = k.loop(VALUE_ROWS, 2)
        events_end = self.whole_passes(VALUE_ROWS, loop, lambda rows, xs: self._added(rows, xs, self.load_sums()))
        if all_events:
            self.parting_pass(all_events, events_end, k.loop(3, 4), lambda start: self.parted(self.load_sums(), start))

    def _added(self, rows: list[Value], values: list[Value], sums: Sums | None) -> Sums:
        a = self.a
        for row, x in zip(rows, values, strict=True):
            word = self.next_word(row)
            if self.k.signs:
                assert sums
                word = a.eor(word, x, remark="for -1, makes 127 - w of 128 + w" if row is rows[0] else "")
                sums = a.uxtab16(sums[0], word), self.add_odd(sums[1], word)
            elif self.k.weight_bits == 8:
                whole = a.mla(word, x, sums[0]) if sums else a.mul(word, x)
                odd = a.uxtb16(ror(word, 8))
                sums = whole, a.mla(odd, x, sums[1]) if sums else a.mul(odd, x)
            elif sums:
                sums = a.smlabb(word, x, sums[0]), a.smlatb(word, x, sums[1])
            else:
                sums = a.smulbb(word, x), a.smultb(word, x)
        assert sums
        return sums


class _Nibbles(_Passes):
    """Spikes or signs on 4-bit weights. A pass sums its rows in the bytes of two words, and then widens those."""

    def write(self) -> None:
        a, k, whole_passes = self.a, self.k, Label()
        whole = VALUE_ROWS if k.signs else SPIKE_ROWS
        first = self.left_over(whole)
        events_end = self.keep_for_whole_passes(first, end := self.end_of_sums())
        start = self.sign_offsets(events_end) if k.signs else self.spike_offsets()
        mask = a.constant(0x0F0F0F0F, "every other weight")
        for count in self.first_passes(first, whole):
            rows, signs = self.find_rows(count, self.events, self.weights, self.row_bytes)
            self.each_word(k.loop(count + 2, 4), end, partial(self._added, rows, signs, mask, start))
            if count < whole - 1:
                a.branch(whole_passes)
        a.place(whole_passes)
        self.whole_passes(whole, k.loop(whole, 3), lambda rows, signs: self._added(rows, signs, mask, None))

    def _added(self, rows: list[Value], signs: list[Value], mask: Value, start: Value | None) -> Sums:
        """Stores the last two of the word's four words of sums, and gives the first two."""
        a = self.a
        if start and not rows:
            a.store(start, Address(self.sums, 8))
            a.store(start, Address(self.sums, 12))
            return start, start
        for number, row in enumerate(rows):
            word = self.next_word(row)
            if signs:
                word = a.eor(word, signs[number], remark="" if number else "for -1, makes 7 - w of 8 + w")
            if not number:
                whole, odd = word, a.and_(mask, lsr(word, 4))
            else:
                whole, odd = a.add(whole, word), a.add(odd, a.and_(mask, lsr(word, 4)))
        even = a.sub(whole, lsl(odd, 4))
        later = (start, start) if start else self.load_sums(8)
        for offset, before, packed in zip((8, 12), later, (even, odd), strict=True):
            a.store(a.uxtab16(before, ror(packed, 8)), Address(self.sums, offset))
        first, second = (start, start) if start else self.load_sums()
        return a.uxtab16(first, even), a.uxtab16(second, odd)


class _NibbleValues(_Passes):
    """Values on 4-bit weights. It sums whole words, and three of their four pairs of weights apart."""

    def write(self) -> None:
        a, k, whole_passes = self.a, self.k, Label()
        first = self.left_over(NIBBLE_VALUE_ROWS)
        self.keep_for_whole_passes(first, end := self.end_of_sums())
        all_events, self.mask = a.stacked(self.events), a.constant(NIBBLE_LANES, "one pair of weights")
        for count in self.first_passes(first, NIBBLE_VALUE_ROWS):
            rows, values = self.find_rows(count, self.events, self.weights, self.row_bytes)
            self.each_word(k.loop(count + 1, 8), end, partial(self._added, rows, values, first=True))
            if count < NIBBLE_VALUE_ROWS - 1:
                a.branch(whole_passes)
        a.place(whole_passes)
        events_end = self.whole_passes(NIBBLE_VALUE_ROWS, k.loop(NIBBLE_VALUE_ROWS, 3), self._added)
        self.parting_pass(all_events, events_end, k.loop(3, 8), self._parted)

    def _added(self, rows: list[Value], values: list[Value], first: bool = False) -> Sums:
        """One word of sums at a time, which leaves registers for the rows' words. It stores the last two."""
        a, words = self.a, [self.next_word(row) for row in rows]

        def added(lane: int) -> Value:
            total = None if first else a.load(Address(self.sums, 4 * lane))
            for word, x in zip(words, values, strict=True):
                part = a.and_(self.mask, lsr(word, 4 * lane)) if lane else word
                total = a.mla(part, x, total) if total else a.mul(part, x)
            return total or a.constant(0)

        for lane in (3, 2):
            a.store(added(lane), Address(self.sums, 4 * lane))
        odd = added(1)
        return added(0), odd

    def _parted(self, start: Value) -> Sums:
        a, (whole, *others) = self.a, (*self.load_sums(), *self.load_sums(8))
        for lane, other in enumerate(others, 1):
            whole = a.sub(whole, lsl(other, 4 * lane))
        sums = [a.eor(a.add(lanes, start), LANE_START) for lanes in (whole, *others)]
        for lane in (2, 3):
            a.store(sums[lane], Address(self.sums, 4 * lane))
        return sums[0], sums[1]
