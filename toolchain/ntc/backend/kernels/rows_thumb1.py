"""The row kernels for ARMv6-M, where a compiler spills the sums.

A tile is three words of every event's row. Its sums only take additions, so they can stay in the high registers.
"""

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Label, Value, asr, lsl
from ntc.backend.synapses.plan import LANE_START
from ntc.backend.synapses.rows import RowKernel

TILE_WORDS = 3

Sums = list[tuple[Value, Value]]
"""For each word: those of the whole words, and of their odd weights."""


def write(k: RowKernel, a: Assembler) -> None:
    sums, _, _, count = a.incoming
    a.cmp(count, 0)
    with a.when("eq"):
        zero = a.constant(0, "without events, all sums are 0")
        with a.count_down(a.constant(k.words)):
            a.store_words([zero, count], sums)
        a.ret()

    tiles = _Tiles(k, a)
    whole, rest = divmod(k.words, TILE_WORDS)
    if whole > 1:
        with a.count_down(a.constant(whole, "tiles"), remark="for each tile"):
            tiles.write(TILE_WORDS)
    for words in (TILE_WORDS * (whole == 1), rest):
        if words:
            tiles.write(words)


class _Tiles:
    def __init__(self, k: RowKernel, a: Assembler) -> None:
        self.k, self.a = k, a
        self.sums, self.weights, self.events, self.count = a.arguments("sums", "weights", "events", "count")
        self.start = self._start()
        self.row_bytes = a.constant(k.row_bytes, "the bytes of a row")
        self.mask = a.constant(0x00FF00FF, "every other byte") if k.weight_bits == 8 else None

    def _start(self) -> Value:
        """Takes the weights' offsets off the sums: off the even ones, or with bytes off both lanes."""
        a = self.a
        if self.k.value_bits:
            negated, at = a.constant(0), a.lsl(self.count, 2)
            with a.until(at, 0, remark="totals the values"):
                a.sub(at, 4, to=at)
                a.sub(negated, asr(a.load(Address(self.events, at)), 16), to=negated)
        else:
            negated = a.rsb(self.count, 0)
        if self.k.weight_bits == 16:
            return a.lsl(negated, 15, to="start")
        return a.add(a.add(a.lsl(negated, 23), lsl(negated, 7)), LANE_START, to="start")

    def write(self, words: int) -> None:
        a, k = self.a, self.k
        start = a.mov(self.start)
        starts = (a.add(start, lsl(start, 8)), start) if k.weight_bits == 8 else (start, a.constant(0))
        sums = [(a.mov(starts[0]), a.mov(starts[1])) for _ in range(words)]
        self._add_events(sums)

        pointer, lane_start = a.mov(self.sums), a.constant(LANE_START) if k.weight_bits == 8 else None
        for both in sums:
            whole, odd = map(a.mov, both)
            parted = [a.sub(whole, lsl(odd, k.weight_bits), to="the even sums"), odd]
            a.store_words([a.eor(word, lane_start) for word in parted] if lane_start else parted, pointer)
        a.mov(pointer, to=self.sums)
        a.add(self.weights, 4 * words, to=self.weights)

    def _add_events(self, sums: Sums) -> None:
        a, k = self.a, self.k
        event, left, done = a.mov(self.events), a.mov(self.count), Label()
        unroll, event_bytes = 1 if k.longest == 1 else 2 if k.value_bits else 4, 2**k.event_shift
        add = self._add_valued if k.value_bits else self._add_spike
        if unroll > 1:
            a.subs(left, unroll, to=left)
            with a.when("hs"), a.loop(remark=f"{unroll} events at a time") as again:
                for n in range(unroll):
                    add(sums, Address(event, n * event_bytes))
                a.add(event, unroll * event_bytes, to=event)
                a.subs(left, unroll, to=left)
                a.branch(again, "hs")
            a.adds(left, unroll, to=left)
            a.branch(done, "eq")
        with a.count_down(left, remark="one at a time"):
            add(sums, Address(event))
            a.add(event, event_bytes, to=event)
        a.place(done)

    def _odd(self, word: Value) -> Value:
        return self.a.and_(self.a.lsr(word, 8), self.mask) if self.mask else self.a.asr(word, 16)

    def _add_spike(self, sums: Sums, event: Address) -> None:
        a = self.a
        offset = a.mul(a.load(event, "ldrh"), self.row_bytes)
        several = len(sums) > 1
        words = (
            a.load_words(a.add(offset, self.weights), len(sums)) if several else [a.load(Address(self.weights, offset))]
        )
        for (whole, odd), word in zip(sums, words, strict=True):
            a.add(whole, word, to=whole)
            a.add(odd, self._odd(word), to=odd)

    def _add_valued(self, sums: Sums, event: Address) -> None:
        a = self.a
        both = a.load(event)
        source, x = a.uxth(both), a.asr(both, 16)
        row = a.mla(source, self.row_bytes, self.weights)
        for n, (whole, odd) in enumerate(sums):
            word = a.load(Address(row, 4 * n))
            a.mla(self._odd(word), x, odd, to=odd)
            a.mla(word, x, whole, to=whole)
