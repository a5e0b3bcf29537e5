"""One event's rows of a convolution on ARMv6-M, whose filters are stored as wide as the sums."""

from functools import partial

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Entries, Value
from ntc.backend.kernels.window import Reach, each_event
from ntc.backend.synapses.plan import LANE_START
from ntc.backend.synapses.window_kernel import WindowKernel

BURST = 4  # words of a filter that the low registers hold, beside two pointers, a sum and the value


def write(k: WindowKernel, a: Assembler) -> None:
    each_event(k, a, partial(_add_rows, k, a))


def _add_rows(k: WindowKernel, a: Assembler, reach: Reach, value: Value | None) -> None:
    """Every column takes the same code, so an event that reaches fewer enters part-way."""
    columns = Entries(k.columns)
    end = a.mla(a.constant(k.row_bytes), reach.rows, reach.sums, to="past its last row")
    entry = a.entry(columns, reach.skipped)
    with a.until(reach.sums, end, remark="for each row"):
        a.limit(*k.window.rows_reached)
        if k.mark_shift is not None:
            _mark(k, a, reach)
        weights, sums = a.mov(reach.filter), a.mov(reach.sums)
        a.jump(entry, columns.labels)
        for _ in a.pieces(columns):
            for first in range(0, k.words, BURST):
                words = a.load_words(weights, min(BURST, k.words - first), advance=True)
                for n, word in enumerate(words):
                    if value:
                        a.mul(word, value, to=word)
                    a.add(word, a.load(Address(sums, 4 * n)), to=word)
                a.store_words(words, sums)
            if k.columns > 1:
                a.sub(weights, k.tap_bytes + k.column_step, to=weights)
        a.add(reach.sums, a.constant(k.row_bytes), to=reach.sums)
        a.add(reach.filter, a.constant(-k.row_step), to=reach.filter)
    a.branch(reach.next_event)


def _mark(k: WindowKernel, a: Assembler, reach: Reach) -> None:
    marks = a.mov(reach.marks)
    marked = a.load(Address(marks, advance=4))
    a.mov(marks, to=reach.marks)
    fresh = a.bics(a.mov(reach.columns), marked)
    with a.seldom("ne", "sums are cleared as they are first marked"):
        a.store(a.orr(marked, fresh), Address(a.sub(marks, 4)))
        columns, sums = a.mov(reach.columns), a.mov(reach.sums)
        mark = a.and_(a.rsb(columns, 0), columns, to="that of the event's first sums")
        empty = [first := a.constant(LANE_START), a.mov(first)]
        with a.count_down(a.constant(k.columns)):
            a.tst(fresh, mark)
            with a.when("ne"):
                for at in range(0, k.words, 2):
                    a.store_words(empty[: k.words - at], sums)
                a.sub(sums, k.position_bytes, to=sums)
            a.add(sums, k.position_bytes, to=sums)
            a.lsl(mark, 1, to=mark)
