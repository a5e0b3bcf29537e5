"""Adds the sums of a convolution's marked positions to their membranes, in Thumb-2 with the DSP extension."""

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Label, Value, asr, lsl
from ntc.backend.cells.settle_kernel import SettleKernel
from ntc.backend.synapses.plan import LANE_START


def write(k: SettleKernel, a: Assembler) -> None:
    membranes, sums, events, scales = a.arguments("membranes", "sums", "events", "scales")
    threshold = a.load(stack_argument(4), to="threshold")
    ends, position = a.add(sums, k.ends_offset, to="the ends of the channels' lists"), a.constant(0, "position")

    def advance(positions: Value) -> None:
        a.add(position, positions, to=position)
        for pointer, size in ((membranes, 4 * k.channels), (sums, 2 * k.cells)):
            if size.bit_count() == 1:
                a.add(pointer, lsl(positions, size.bit_length() - 1), to=pointer)
            else:
                a.mla(positions, a.constant(size), pointer, to=pointer)

    def finish(channel: int, v: Value) -> None:
        a.cmp(v, threshold)
        with a.seldom("ge", f"channel {channel} fires"):
            end = a.load(place := Address(ends, 4 * channel))
            a.store(a.add(end, 1), place)
            a.store(position, Address(events, lsl(end, k.event_shift)), "strh")
        a.store(a.bic(v, asr(v, 31)), Address(membranes, 4 * channel))

    row = a.constant(-k.rows, "the marks lie before the ends, so rows count up to 0")
    with a.loop(remark="for each row") as next_row:
        a.cmp(marks := a.load(Address(ends, lsl(row, 2))), 0)
        a.branch(unmarked := Label(), "eq")
        kept_row = a.stacked(row, "row")
        advance(a.sub(a.mul(a.add(row, k.rows), k.columns), position))
        a.rbit(marks, to=marks)
        with a.loop(k.columns, "for each of its marks") as next_mark:
            a.lsl(marks, gap := a.clz(marks), to=marks)
            advance(gap)
            with a.bursts():
                for even in range(0, k.channels, 2):
                    for channel, v in enumerate(_two_membranes(k, a, even, membranes, sums, scales), even):
                        finish(channel, v)
            a.bics(marks, 2**31, to=marks)
            a.branch(next_mark, "ne")
        a.load(kept_row, to=row)
        a.place(unmarked)
        a.adds(row, 1, to=row)
        a.branch(next_row, "ne")


def _two_membranes(
    k: SettleKernel, a: Assembler, even: int, membranes: Value, sums: Value, scales: Value
) -> tuple[Value, Value]:
    first, second = (a.load(Address(membranes, 4 * channel)) for channel in (even, even + 1))
    if k.short_scales:
        factors, lanes = a.load(Address(scales, 2 * even)), a.load(Address(sums, 2 * even))
        lanes = a.eor(lanes, LANE_START)
        return a.smlabb(lanes, factors, first), a.smlatt(lanes, factors, second)
    factors, next_factor = (a.load(Address(scales, 4 * channel)) for channel in (even, even + 1))
    low, high = a.load(Address(sums, 2 * even), "ldrh"), a.load(Address(sums, 2 * even + 2), "ldrsh")
    return a.mla(a.sub(low, LANE_START), factors, first), a.mla(high, next_factor, second)
