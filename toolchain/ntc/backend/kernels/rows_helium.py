"""The row kernel for spikes on Helium. A tile's sums stay in six vector registers while the kernel walks the events."""

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address
from ntc.backend.synapses.rows import VECTOR_WORDS, RowKernel

TILE_VECTORS = 3  # of a row; each has two of sums
VECTOR_BYTES = 4 * VECTOR_WORDS


def write(k: RowKernel, a: Assembler) -> None:
    sums, weights, events, count = a.arguments("sums", "weights", "events", "count")
    row_bytes = a.constant(k.row_bytes, "the bytes of a row")
    # The offset of a low byte is also the factor by which a doubled high half of a product is the high byte.
    offset = a.constant(128) if k.weight_bits == 8 else None
    start = offset and a.rsb(a.mul(count, offset), 0, to="takes the offsets off the low bytes")

    def tile(vectors: int) -> None:
        totals = [
            (a.emit("vdup.16", start) if start else a.emit("vmov.i32", 0), a.emit("vmov.i32", 0))
            for _ in range(vectors)
        ]
        event = a.mov(events)
        with a.hardware_loop(count, "for each event"):
            row = a.mla(a.load(Address(event, advance=2), "ldrh"), row_bytes, weights)
            for n, (first, second) in enumerate(totals):
                if offset:
                    pairs = a.load(Address(row, VECTOR_BYTES * n), "vldrh.u16")
                    a.emit("vadd.i16", first, pairs, to=first)
                    a.emit("vqdmlah.s16", second, pairs, offset, remark="" if n else "adds the high bytes")
                    continue
                for half, total in enumerate((first, second), 2 * n):
                    a.emit("vadd.i32", total, a.load(Address(row, VECTOR_BYTES // 2 * half), "vldrh.s32"), to=total)
        for first, second in totals:
            if offset:
                a.emit("vsub.i16", first, a.emit("vshl.i16", second, 8), to=first, remark="leaves the low bytes")
            for total in (first, second):
                a.store(total, Address(sums, advance=VECTOR_BYTES), "vstrw.32")
        a.add(weights, VECTOR_BYTES * vectors, to=weights)

    whole, rest = divmod(k.words // VECTOR_WORDS, TILE_VECTORS)
    if whole:
        with a.count_down(a.constant(whole), remark="for each tile"):
            tile(TILE_VECTORS)
    if rest:
        tile(rest)
