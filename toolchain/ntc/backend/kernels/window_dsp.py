"""One event's rows of a convolution, in Thumb-2 with the DSP extension. A word of a filter feeds two words of sums."""

from functools import partial

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Entries, Label, Value, ror
from ntc.backend.kernels.window import Reach, each_event
from ntc.backend.synapses.plan import LANE_START
from ntc.backend.synapses.window_kernel import WindowKernel


def write(k: WindowKernel, a: Assembler) -> None:
    each_event(k, a, partial(_add_rows, k, a))


def _add_rows(k: WindowKernel, a: Assembler, reach: Reach, value: Value | None) -> None:
    """An event that reaches fewer columns enters their code part-way."""
    columns, unmarked, marked, fresh = Entries(k.columns), Label(), Value("marked"), Value("fresh")
    factor = value or (None if k.lanes else a.constant(1))
    lane_start = a.constant(LANE_START) if k.lanes and value else None
    entry = a.entry(columns, reach.skipped)

    def start_row() -> None:
        if k.mark_shift is not None:
            a.load(Address(reach.marks, advance=4), to=marked)
            a.bics(reach.columns, marked, to=fresh)
            a.branch(unmarked, "ne")
        a.jump(entry, columns.labels, "for each row")

    start_row()
    with a.loop():
        for n in a.pieces(columns):
            with a.bursts():
                for word in range(k.words):
                    weights = a.load(Address(reach.filter, n * k.column_step + 4 * word))
                    for half in (0, 1):
                        place = Address(reach.sums, (k.columns - 1 - n) * k.position_bytes + 8 * word + 4 * half)
                        a.store(_added(a, a.load(place), weights, half, factor, lane_start), place)
        if k.one_row:
            a.branch(reach.next_event)
        else:
            a.add(reach.sums, k.row_bytes, to=reach.sums)
            a.sub(reach.filter, k.row_step, to=reach.filter)
            a.limit(*k.window.rows_reached)
            a.subs(reach.rows, 1, to=reach.rows)
            a.branch(reach.next_event, "eq")
            start_row()
    if k.mark_shift is not None:
        a.place(unmarked, "sums are cleared as they are first marked")
        a.store(a.orr(marked, reach.columns), Address(reach.marks, -4))
        _clear(k, a, reach, fresh, lane_start)
        a.jump(entry, columns.labels)


def _added(
    a: Assembler, sums: Value, weights: Value, half: int, factor: Value | None, lane_start: Value | None
) -> Value:
    if not factor:
        return a.sxtab16(sums, ror(weights, 8 * half))
    if not lane_start:
        return a.emit(("smlabb", "smlatb")[half], weights, factor, sums)
    # Lanes are multiplied as low + high * 2^16. Their start, added and taken off, makes that of two bytes.
    return a.mla(a.sub(a.sxtab16(lane_start, ror(weights, 8 * half)), lane_start), factor, sums)


def _clear(k: WindowKernel, a: Assembler, reach: Reach, fresh: Value, lane_start: Value | None) -> None:
    assert k.mark_shift is not None
    if k.mark_shift:
        cells, row_bytes = a.load(reach.cells), a.constant(k.row_bytes)
        row = a.mla(a.udiv(a.sub(reach.sums, cells), row_bytes), row_bytes, cells, to="the start of the row")
        row_end = a.add(row, row_bytes, to="and its end")
    else:  # the event's lowest mark is that of its first sums
        mark_bytes = a.constant(k.position_bytes)
        row = a.mls(a.clz(a.rbit(reach.columns)), mark_bytes, reach.sums, to="the start of the row")

    def clear_position() -> None:
        with a.repeat(k.position_bytes // 4):
            a.store(empty, Address(pointer, advance=4))

    with a.loop(k.columns, "for each new mark", k.window.positions) as again:
        if k.mark_shift:
            pointer = a.clz(a.rbit(fresh))
            a.mla(pointer, stop := a.constant(k.position_bytes << k.mark_shift), row, to=pointer)
            a.cmp(a.add(stop, pointer, to=stop), row_end)
            with a.when("hi"):
                a.mov(row_end, to=stop)
        else:
            pointer = a.mla(a.clz(a.rbit(fresh)), mark_bytes, row)
        empty = lane_start or a.constant(LANE_START if k.lanes else 0)
        if k.mark_shift:
            with a.until(pointer, stop):
                a.limit(2**k.mark_shift, k.window.positions)
                clear_position()
        else:
            clear_position()
        a.ands(fresh, a.sub(fresh, 1), to=fresh)
        a.branch(again, "ne")
