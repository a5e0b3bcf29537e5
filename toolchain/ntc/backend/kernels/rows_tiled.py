"""The row kernels for cores without the DSP extension, where a compiler spills the sums, and for short rows.

A tile is three words of every event's row. Its sums only take additions, so in Thumb-1 they can stay in high registers.
"""

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Label, Value, asr, lsl, lsr, ror
from ntc.backend.synapses.plan import LANE_START, NIBBLE_LANES
from ntc.backend.synapses.rows import TILE_WORDS, RowKernel

BYTE_EVENTS = 16  # whose 4-bit weights a byte can sum

Sums = list[tuple[Value, Value]]
"""For each word: those of the whole words, and of their odd weights."""


def write(k: RowKernel, a: Assembler) -> None:
    sums, _, _, count = a.incoming
    a.cmp(count, 0)
    with a.when("eq"):
        zero = a.constant(0, "without events, all sums are 0")
        with a.count_down(a.constant(k.size * k.sum_bits // 64)):
            a.store_words([zero, count], sums)
        a.ret()

    tiles = (_Tiles if k.weight_bits > 4 else _NibbleValueTiles if k.multiplies else _NibbleTiles)(k, a)
    whole, rest = divmod(k.words, tiles.words)
    if whole > 1:
        with a.count_down(a.constant(whole, "tiles"), remark="for each tile"):
            tiles.write(tiles.words, last=False)
    elif whole:
        tiles.write(tiles.words, last=not rest)
    if rest:
        tiles.write(rest, last=True)


class _Tiles:
    words = TILE_WORDS

    def __init__(self, k: RowKernel, a: Assembler) -> None:
        self.k, self.a = k, a
        self.sums, self.weights, self.events, self.count = a.arguments("sums", "weights", "events", "count")
        self.start = self._start()
        self.row_bytes = a.constant(k.row_bytes, "the bytes of a row")
        # UXTAB16 carries nothing from the low lane, and only the load of spikes is sure to leave that lane positive.
        needed = k.weight_bits == 4 or (k.weight_bits == 8 and (k.value_bits or not a.isa.has("uxtab16")))
        mask = 0x00FF00FF if k.weight_bits == 8 else NIBBLE_LANES if k.multiplies else 0x0F0F0F0F
        self.mask = a.constant(mask, "the weights that are summed apart") if needed else None

    def _start(self) -> Value:
        """Takes the weights' offsets off the sums: off the even ones, or with narrow weights off both lanes."""
        a, bits = self.a, self.k.weight_bits
        negated = a.rsb(self.count, 0) if self.k.signs or not self.k.value_bits else a.constant(0)
        if self.k.signs:  # for a -1 the word is inverted, which makes 127 - w of 128 + w: an offset less by 1
            negated = a.lsl(negated, bits - 1)
        if self.k.value_bits:
            at = a.lsl(self.count, 2)
            with a.until(at, 0, remark="totals the values"):
                a.sub(at, 4, to=at)
                a.sub(negated, asr(a.load(Address(self.events, at)), 16 + self.k.signs), to=negated)
        if bits == 16:
            return a.lsl(negated, 15, to="start")
        shift = 0 if self.k.signs else bits - 1
        return a.add(a.add(a.lsl(negated, 16 + shift), lsl(negated, shift)), LANE_START, to="start")

    def write(self, words: int, last: bool) -> None:
        self._tile(words)
        if not last:
            self.a.add(self.weights, 4 * words, to=self.weights)

    def _tile(self, words: int) -> None:
        a, k = self.a, self.k
        start = a.mov(self.start)
        starts = (a.add(start, lsl(start, 8)), start) if k.weight_bits == 8 else (start, a.constant(0))
        sums = [(a.mov(starts[0]), a.mov(starts[1])) for _ in range(words)]
        self._add_events(sums, a.mov(self.events), a.mov(self.count))

        pointer, lane_start = a.mov(self.sums), a.constant(LANE_START) if k.weight_bits == 8 else None
        for both in sums:
            whole, odd = map(a.mov, both)
            parted = [a.sub(whole, lsl(odd, k.weight_bits), to="the even sums"), odd]
            a.store_words([a.eor(word, lane_start) for word in parted] if lane_start else parted, pointer)
        a.mov(pointer, to=self.sums)

    def _add_events(self, sums: Sums, event: Value, left: Value, most: int | None = None) -> None:
        """So many, and at least one. It leaves `event` after the last."""
        a, k, done = self.a, self.k, Label()
        unroll = 1 if k.longest == 1 else 2 if k.value_bits and self.words > 1 else 4
        if unroll > 1:
            a.subs(left, unroll, to=left)
            with a.when("hs"), a.loop(most and most // unroll, f"{unroll} events at a time") as again:
                self._add(sums, event, unroll)
                a.subs(left, unroll, to=left)
                a.branch(again, "hs")
            a.adds(left, unroll, to=left)
            a.branch(done, "eq")
        with a.count_down(left, most and (unroll - 1 or most), "one at a time"):
            self._add(sums, event, 1)
        a.place(done)

    def _add(self, sums: Sums, event: Value, events: int) -> None:
        a, size = self.a, 2**self.k.event_shift
        with a.bursts():
            for n in range(events):
                address = Address(event, advance=size) if a.isa.thumb2 else Address(event, n * size)
                (self._add_valued if self.k.value_bits else self._add_spike)(sums, address)
        if not a.isa.thumb2:
            a.add(event, events * size, to=event)

    def _odd(self, word: Value, place: int = 1) -> Value:
        a, bits = self.a, self.k.weight_bits * place
        assert self.mask
        return a.and_(self.mask, lsr(word, bits)) if a.isa.thumb2 else a.and_(a.lsr(word, bits), self.mask)

    def _add_word(self, whole: Value, odd: Value, word: Value) -> None:
        a = self.a
        a.add(whole, word, to=whole)
        if self.mask:
            a.add(odd, self._odd(word), to=odd)
        elif self.k.weight_bits == 16:
            a.add(odd, asr(word, 16), to=odd)
        else:
            a.uxtab16(odd, ror(word, 8), to=odd)

    def _add_spike(self, sums: Sums, event: Address) -> None:
        a, source = self.a, self.a.load(event, "ldrh")
        if a.isa.thumb2:
            row = self._row(source)
            words = [a.load(Address(row, 4 * n)) for n in range(len(sums))]
        elif len(sums) > 1:
            words = a.load_words(self._row(source), len(sums))
        else:
            words = [a.load(Address(self.weights, a.mul(source, self.row_bytes)))]
        for (whole, odd), word in zip(sums, words, strict=True):
            self._add_word(whole, odd, word)

    def _row(self, source: Value) -> Value:
        return self.a.mla(source, self.row_bytes, self.weights)

    def _add_valued(self, sums: Sums, event: Address) -> None:
        a = self.a
        both = a.load(event)
        source, x = a.uxth(both), a.asr(both, 16 + self.k.signs)
        row = self._row(source)
        for n, (whole, odd) in enumerate(sums):
            word = a.load(Address(row, 4 * n))
            if self.k.signs:
                self._add_word(whole, odd, a.eor(word, x))
            else:
                a.mla(self._odd(word), x, odd, to=odd)
                a.mla(word, x, whole, to=whole)


class _NibbleTiles(_Tiles):
    """Spikes or signs on 4-bit weights. They add up in bytes, a few events at a time, and only then in the sums."""

    def _tile(self, words: int) -> None:
        a = self.a
        event, left = a.mov(self.events), a.mov(self.count, to="events left")
        with a.loop(remark=f"up to {BYTE_EVENTS} events") as again:
            zero, taken = a.constant(0), a.mov(left)
            sums = [(a.mov(zero), a.mov(zero)) for _ in range(words)]
            a.cmp(taken, BYTE_EVENTS)
            with a.when("hi"):
                a.constant(BYTE_EVENTS, taken)
            self._add_events(sums, event, taken, BYTE_EVENTS)
            pointer = a.mov(self.sums)
            a.cmp(left, self.count)
            with a.when("eq", "the first"):
                self._widen(sums, pointer, a.mov(self.start))
            with a.otherwise():
                self._widen(sums, pointer, None)
            a.subs(left, BYTE_EVENTS, to=left)
            a.branch(again, "hi")
        a.mov(pointer, to=self.sums)

    def _widen(self, sums: Sums, pointer: Value, start: Value | None) -> None:
        """Without `start`, it adds to the sums in memory."""
        a = self.a
        mask, lane_start = a.constant(0x00FF00FF), a.constant(LANE_START)
        for both in sums:
            whole, odd = map(a.mov, both)
            even = a.sub(whole, lsl(odd, 4))
            for shift in (0, 8):
                two = [a.lsr(packed, shift) for packed in (even, odd)]
                for at, lanes in enumerate(two):
                    a.and_(lanes, mask, to=lanes)
                    a.add(lanes, start or a.eor(a.load(Address(pointer, 4 * at)), lane_start), to=lanes)
                    a.eor(lanes, lane_start, to=lanes)
                a.store_words(two, pointer)


class _NibbleValueTiles(_Tiles):
    """Values on 4-bit weights. It sums whole words, and three of their four pairs of weights apart."""

    words = 1

    def _tile(self, words: int) -> None:
        a, start = self.a, self.a.mov(self.start)
        whole, *others = lanes = [a.mul(a.constant(0x1111), start), a.mov(start), a.mov(start), a.mov(start)]
        self._add_events([(whole, others[0]), (others[1], others[2])], a.mov(self.events), a.mov(self.count))
        pointer, lane_start = a.mov(self.sums), a.constant(LANE_START)
        first, *others = map(a.mov, lanes)
        for place, other in enumerate(others, 1):
            first = a.sub(first, lsl(other, 4 * place))
        for word in (first, *others):
            a.store_words([a.eor(word, lane_start)], pointer)
        a.mov(pointer, to=self.sums)

    def _add_valued(self, sums: Sums, event: Address) -> None:
        a, (whole, *others) = self.a, (*sums[0], *sums[1])
        both = a.load(event)
        word, x = a.load(Address(self.weights, a.mul(a.uxth(both), self.row_bytes))), a.asr(both, 16)
        for place, other in enumerate(others, 1):
            a.mla(self._odd(word, place), x, other, to=other)
        a.mla(word, x, whole, to=whole)
