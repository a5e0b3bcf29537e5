"""Adds events to the sums of a convolution. This is the loop over the events; each core has its own for their rows."""

from collections.abc import Callable
from dataclasses import dataclass

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Label, Value, lsl
from ntc.backend.synapses.window_kernel import RECORD_WORDS, WindowKernel
from ntc.ops.window import Axis

GEOMETRY = stack_argument(4)
RECORD_SHIFT = 4  # log2 of the bytes in a record of the geometry


@dataclass(frozen=True)
class Reach:
    """What one event adds to, from its first row on."""

    filter: Value
    sums: Value
    rows: Value  # at least one
    skipped: Value  # the columns that it lacks, of the most that an event reaches
    marks: Value  # the address of the row's
    columns: Value  # its own, as marks
    cells: Address  # where the address of all the sums is kept
    next_event: Label


def each_event(k: WindowKernel, a: Assembler, add_rows: Callable[[Reach, Value | None], None]) -> None:
    """`add_rows` gets the event's value, or None if that is 1, and ends by going to the next event."""
    cells, weights, event, count = a.arguments("cells", "weights", "event", "count")
    end = a.stacked(a.add(event, lsl(count, 2 if k.value_bits else 1)), "the end of the events")
    kept_cells, kept_weights, done = a.stacked(cells), a.stacked(weights), Label()
    with a.loop(remark="for each event") as next_event:
        a.cmp(event, a.load(end))
        a.branch(done, "eq")
        with a.bursts():
            source, value = _next_event(k, a, event)
            reach = _reach(k, a, source, kept_weights, kept_cells, next_event)
        a.cmp(reach.rows, 0)
        a.branch(next_event, "eq")
        if value and k.lanes:
            a.cmp(value, 1)
            with a.when("eq"):
                add_rows(reach, None)
            a.remark("a value other than 1")
        add_rows(reach, value)
    a.place(done)


def _next_event(k: WindowKernel, a: Assembler, event: Value) -> tuple[Value, Value | None]:
    if k.value_bits and not a.isa.thumb2:
        both = a.load(Address(event, advance=4))
        return a.uxth(both, to="source"), a.asr(both, 16, to="value")
    source = a.load(Address(event, advance=2), "ldrh", "source")
    return source, a.load(Address(event, advance=2), "ldrsh", "value") if k.value_bits else None


def _reach(k: WindowKernel, a: Assembler, source: Value, weights: Address, cells: Address, next_event: Label) -> Reach:
    geometry = a.load(GEOMETRY, remark="geometry")
    line, column = _divided(a, source, k.window.columns)
    channel, row = _divided(a, line, k.window.rows)
    of_row, of_column = (a.add(geometry, lsl(at, RECORD_SHIFT)) if at else geometry for at in (row, column))
    filters = a.mla(channel, a.constant(k.channel_bytes), a.load(weights), to="the channel's filters")

    taps, position, marks, rows = _record(a, of_row, 0, "of the source's row")
    filters, first = a.add(filters, taps), a.load(cells)
    sums = a.add(position, first)
    marks = marks if k.mark_shift is None else a.add(marks, first, to="the row's marks")
    taps, position, columns, skipped = _record(a, of_column, k.window.rows.size << RECORD_SHIFT, "and of its column")
    filters, sums = a.add(filters, taps, to="filter"), a.add(sums, position, to="sums")
    return Reach(filters, sums, rows, skipped, marks, columns, cells, next_event)


def _record(a: Assembler, base: Value, offset: int, remark: str) -> list[Value]:
    if a.isa.thumb2:  # single loads join those around them
        return [a.load(Address(base, offset + 4 * n), remark="" if n else remark) for n in range(RECORD_WORDS)]
    return a.load_words(a.add(base, offset) if offset else base, RECORD_WORDS, remark=remark)


def _divided(a: Assembler, value: Value, axis: Axis) -> tuple[Value, Value | None]:
    """An index over the size of an axis, and the remainder if there can be one."""
    divisor, (factor, shift) = axis.size, axis.reciprocal
    remark = f"divides by {divisor}"
    if divisor == 1:
        return value, None
    if factor == 1:
        quotient = a.lsr(value, shift, remark=remark)
        return quotient, a.sub(value, lsl(quotient, shift))
    if a.isa.has("umull"):
        a.umull(value, a.constant(2**32 // divisor + 1), to=(Value(), quotient := Value()), remark=remark)
    else:
        quotient = a.lsr(a.mul(a.constant(factor), value), shift, remark=remark)
    return quotient, a.mls(a.constant(divisor), quotient, value)
