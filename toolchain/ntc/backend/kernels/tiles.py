"""The tile kernels for events with 16-bit values. A tile's sums stay in eight registers while it walks the events."""

from collections.abc import Iterator
from contextlib import contextmanager

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Entries, Label, Value, asr, lsl, lsr, ror
from ntc.backend.synapses.plan import NIBBLE_LANES, NIBBLE_START
from ntc.backend.synapses.tiles import TILE_BITS, TileKernel

TILES, STRIDE = stack_argument(4), stack_argument(5)
UNROLL = 4

Totals = list[list[Value]]
"""For each neuron of a tile, the one or two words of its sum."""


def write(k: TileKernel, small: bool, a: Assembler) -> None:
    sums, weights, events, count = a.arguments("sums", "weights", "events", "count")
    end = a.stacked(a.add(events, lsl(count, 3 if k.paired else 2)), "the end of the events")
    start = _nibble_offsets(k, a, events, end) if k.weight_bits == 4 else None
    next_sums, all_events = a.stacked(sums), a.stacked(events)
    words = [Value() for _ in range(TILE_BITS // 32)]
    totals = [words[at : at + k.sum_bits // 32] for at in range(0, len(words), k.sum_bits // 32)]

    @contextmanager
    def each_tile() -> Iterator[Value]:
        """Gives the next event."""
        with a.loop(remark="for each tile") as again:
            a.load(start, to=words[0]) if start else a.mov(0, to=words[0])
            for word in words[1:]:
                a.mov(words[0], to=word)
            yield a.load(all_events)
            if start:
                _part_nibbles(k, a, words, start)
            pointer, stride, left = a.load(next_sums), Value(), Value()
            with a.bursts():
                (_store_wide if k.sum_bits == 64 and not a.isa.thumb2 else _store)(a, words, pointer)
                a.store(pointer, next_sums)
                a.add(weights, lsl(a.load(STRIDE, to=stride), k.weight_bits // 16), to=weights)
                a.store(a.subs(a.load(TILES, to=left), 1), TILES)
            a.branch(again, "ne")

    if not a.isa.thumb2:
        with each_tile() as event, a.until(event, end, remark="for each event", maybe_none=True):
            _add_event_thumb1(k, a, totals, event, weights)
        return

    copies, done = Entries(1 if small else UNROLL), Label()
    a.remark("the unrolled loop is entered part-way, so that whole passes follow")
    first = a.entry(copies, a.and_(a.rsb(count, 0), len(copies.labels) - 2))
    a.cmp(count, 0)
    with a.when("eq"):
        a.adr(done, to=first)
    entry = a.stacked(first)
    with each_tile() as event:
        a.jump(a.load(entry), [*copies.labels[:-1], done])
        with a.loop() as again:
            for _ in a.pieces(copies):
                (_add_pair if k.paired else _add_event)(k, a, totals, event, weights)
            a.cmp(event, a.load(end))
            a.branch(again, "lo")
        a.place(done)


def _nibble_offsets(k: TileKernel, a: Assembler, events: Value, end: Address) -> Address:
    """The start of each sum that takes the weights' offsets off. In Thumb-1, parting the sums multiplies it by -15."""
    total, event = a.constant(0), a.mov(events)
    both = a.constant(0x00010001) if k.paired else None
    with a.until(event, a.load(end), maybe_none=True):
        values = a.load(Address(event, 4 * k.paired))
        a.add(event, 8 if k.paired else 4, to=event)
        a.smlad(values, both, total, to=total) if both else a.add(total, asr(values, 16), to=total)
    factor = -NIBBLE_START * (1 if a.isa.thumb2 else pow(-15, -1, 2**32))
    return a.stacked(a.mul(total, a.constant(factor % 2**32)), "the start of each sum")


def _part_nibbles(k: TileKernel, a: Assembler, words: list[Value], start: Address) -> None:
    """Takes out of each sum what it holds of its neighbours'."""
    if k.paired:
        for even, odd in zip(words[::2], words[1::2], strict=True):
            a.asr(a.sub(odd, even), 4, to=odd)
    elif not a.isa.thumb2:
        for word, higher in zip(words, [*words[1:], None], strict=True):
            a.sub(word, lsl(higher or a.load(start), 4), to=word)


def _store(a: Assembler, words: list[Value], pointer: Value) -> None:
    together = len(words) if a.isa.thumb2 else 2
    for at in range(0, len(words), together):
        a.store_words([a.mov(word) for word in words[at : at + together]], pointer)


def _row_words(a: Assembler, row: Value, count: int) -> Iterator[Value]:
    for left in range(count, 0, -2):
        yield from a.load_words(row, 2, advance=left > 2)


def _add_event(k: TileKernel, a: Assembler, totals: Totals, event: Value, weights: Value) -> None:
    both = a.load(Address(event, advance=4), remark="the value is its top half")
    if k.weight_bits == 4:
        word = a.load(Address(weights, lsl(a.uxth(both), k.row_shift)))
        mask = a.constant(NIBBLE_LANES)
        for n in range(k.tile // 2):
            _multiply_halves(a, a.and_(mask, lsr(word, 4 * n)), both, totals[n], totals[n + k.tile // 2])
        return
    row = a.add(weights, lsl(a.uxth(both), k.row_shift))
    for n, word in enumerate(_row_words(a, row, k.row_words)):
        if k.weight_bits == 16:
            _multiply_halves(a, word, both, totals[2 * n], totals[2 * n + 1])
            continue
        for byte in (0, 1):
            _multiply_halves(a, a.sxtb16(ror(word, 8 * byte)), both, totals[4 * n + byte], totals[4 * n + byte + 2])


def _multiply_halves(a: Assembler, weights: Value, both: Value, low: list[Value], high: list[Value]) -> None:
    for half, total in (("b", low), ("t", high)):
        _accumulate(a, f"smla{half}t", f"smlal{half}t", total, weights, both)


def _accumulate(a: Assembler, short: str, long: str, total: list[Value], x: Value, y: Value) -> None:
    if len(total) == 1:
        a.emit(short, x, y, total[0], to=total[0])
    else:
        a.emit(long, *total, x, y)


def _add_pair(k: TileKernel, a: Assembler, totals: Totals, event: Value, weights: Value) -> None:
    pair, values = a.load_words(event, 2, advance=True, remark="a pair of sources, and both their values")
    row = a.add(weights, lsl(pair, k.row_shift + 1))
    if k.weight_bits == 4:  # an odd neuron sums whole bytes, and the even one's sum comes off that at the end
        unpacked = (a.sxtb16(ror(word, bits)) for word in _row_words(a, row, 2) for bits in (0, 8))
        for (even,), (odd,), both in zip(totals[::2], totals[1::2], unpacked, strict=True):
            a.smlad(both, values, odd, to=odd)
            a.smlad(a.and_(both, NIBBLE_LANES), values, even, to=even)
        return
    if k.weight_bits == 8:
        words = (a.load(Address(row, 4 * n)) for n in range(2 * k.row_words))
        pairs: Iterator[Value] = (a.sxtb16(ror(word, bits)) for word in words for bits in (0, 8))
    else:
        pairs = _row_words(a, row, 2 * k.row_words)
    for total, two_weights in zip(totals, pairs, strict=True):
        _accumulate(a, "smlad", "smlald", total, two_weights, values)


def _add_event_thumb1(k: TileKernel, a: Assembler, totals: Totals, event: Value, weights: Value) -> None:
    """A 64-bit sum is kept as the products, wrapping, and their high halves. That needs no carry."""
    both = a.load(Address(event, advance=4))
    source, x = a.uxth(both), a.asr(both, 16)
    row = a.add(a.lsl(source, k.row_shift), weights)

    def add(neuron: int, weight: Value) -> None:
        low, *high = totals[neuron]
        a.add(low, product := a.mul(weight, x), to=low)
        if high:
            a.add(high[0], asr(product, 16), to=high[0])

    words = a.load_words(row, 2) if k.row_words == 2 else (a.load(Address(row, 4 * n)) for n in range(k.row_words))
    for n, word in enumerate(words):
        if k.weight_bits == 4:  # with all the weights above its own, which saves masking them off
            for neuron in reversed(range(k.tile)):
                add(neuron, a.lsr(word, 4 * neuron))
            continue
        if k.weight_bits == 16:
            add(2 * n, a.sxth(word))
            add(2 * n + 1, a.asr(word, 16))
            continue
        for byte in (0, 1):
            ends = a.rev16(word) if byte else word
            add(4 * n + byte, a.sxtb(ends))
            add(4 * n + 3 - byte, a.asr(ends, 24))


def _store_wide(a: Assembler, words: list[Value], pointer: Value) -> None:
    for kept in zip(words[::2], words[1::2], strict=True):
        low, halves = map(a.mov, kept)
        lowest, high = a.lsl(halves, 16), a.asr(halves, 16)
        a.cmp(low, lowest, remark="the low halves total under 2^32, so they carried if the low word fell")
        with a.when("lo"):
            a.add(high, 1, to=high)
        a.store_words([low, high], pointer)
