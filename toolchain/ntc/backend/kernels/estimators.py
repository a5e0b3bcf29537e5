"""The moments and the sweep in Thumb-2: the twins of `average_moments` and `Sweep` in ops/estimators."""

from collections.abc import Callable

from ntc.backend.arm.assembler import Assembler, stack_argument
from ntc.backend.arm.code import Address, Label, Value, asr, lsl, lsr
from ntc.ops.estimators.averages import MOMENT_BITS, Moments
from ntc.ops.estimators.solver import Sweep

UNROLL = 4


def write_moments(k: Moments, small: bool, a: Assembler) -> None:
    moments, values, size, rate = a.arguments("moments", "values", "size", "rate")
    rounding = a.load(stack_argument(4), to="rounding")
    other_rounding = a.lsr(a.mul(a.constant(k.scramble), rounding), 32 - MOMENT_BITS, to="the other rounding")
    negated, end, row_end = a.rsb(rate, 0), a.add(values, lsl(size, 2)), a.mov(values)
    with a.until(row_end, end, k.loop_max, remark="for each row", maybe_none=True):
        own, low, high = _next(a, row_end), a.mov(other_rounding), a.constant(0)
        a.smlal(low, high, own, rate)
        weighted = a.orr(a.lsl(high, 32 - MOMENT_BITS), lsr(low, MOMENT_BITS), to="the row's weighted value")
        column = a.mov(values)

        def average() -> None:
            moment, value, below = a.load(Address(moments)), _next(a, column), a.mov(rounding)
            a.smlal(below, moment, moment, negated)
            a.smlal(below, moment, weighted, value)
            a.store(moment, Address(moments, advance=4))

        _each_word(a, average, column, row_end, k.loop_max, small)


def write_sweep(k: Sweep, small: bool, a: Assembler) -> None:
    coefficients, matrix, right, ridges = a.arguments("coefficients", "matrix", "right", "ridges")
    size, clamped = a.load(stack_argument(4)), a.constant(0, "clamped")
    end, row_end = a.add(coefficients, lsl(size, 2)), a.mov(coefficients)
    with a.until(row_end, end, k.loop_max, remark="for each row", maybe_none=True):
        own, ridge, other, total = _next(a, row_end), _next(a, ridges), a.mov(coefficients), (Value(), Value())
        a.smull(ridge, own, to=total)
        _each_word(a, lambda: a.smlal(*total, _next(a, matrix), _next(a, other)), other, row_end, k.loop_max, small)
        entry, gap = a.sub(matrix, 4, to="the rest of the row is a column"), a.sub(row_end, coefficients)

        def down_the_column() -> None:
            a.add(entry, gap, to=entry)
            a.add(gap, 4, to=gap)
            a.smlal(*total, _next(a, other), a.load(Address(entry)))

        _each_word(a, down_the_column, other, end, k.loop_max, small)
        wanted, ridge, diagonal = _next(a, right), a.load(Address(ridges, -4)), a.load(Address(matrix, -4))
        below = a.subs(ridge, 1)
        a.branch(held := Label(), "mi", "it is held")
        a.adds(below, diagonal, to=below)
        with a.when("le"):
            a.constant(0, below)
        low, high = _move(k, a, wanted, total, a.clz(below, to="32 less the shift"))
        own = a.load(Address(row_end, -4))
        low, high = a.adds(low, own), a.adc(high, asr(own, 31), to="the moved coefficient")
        _clamp(a, low, high, a.constant(k.limit), clamped)
        a.store(low, Address(row_end, -4))
        a.place(held)
    a.ret(clamped)


def _move(k: Sweep, a: Assembler, wanted: Value, total: tuple[Value, Value], zeros: Value) -> tuple[Value, Value]:
    """The residual over the power of two, rounded."""
    low, high = a.lsr(a.constant(2**31), zeros, to="half of the divisor"), a.constant(0)
    a.smlal(low, high, wanted, a.constant(2**k.fraction_bits))
    low, high = a.subs(low, total[0]), a.sbc(high, total[1], to="the residual")
    shift = a.rsb(zeros, 32)
    return a.orr(a.lsr(low, shift), a.lsl(high, zeros)), a.asr(high, shift)


def _clamp(a: Assembler, low: Value, high: Value, limit: Value, clamped: Value) -> None:
    raised = a.adds(low, limit)
    a.adcs(high, 0)
    a.branch(outside := Label(), "ne")
    a.cmp(raised, lsl(limit, 1))
    with a.seldom("hi"):
        a.place(outside)
        a.sub(a.eor(limit, asr(high, 31)), asr(high, 31), to=low, remark="the limit, with its sign")
        a.add(clamped, 1, to=clamped)


def _next(a: Assembler, pointer: Value) -> Value:
    return a.load(Address(pointer, advance=4))


def _each_word(a: Assembler, body: Callable[[], object], pointer: Value, end: Value, most: int, small: bool) -> None:
    """Runs the body until the pointer, which that moves on by a word, has reached the end: at `most` so often."""
    if not small:
        a.lsls(a.sub(end, pointer), 29, remark="one word, then two, so that fours remain")
        a.branch(even := Label(), "pl")
        body()
        a.place(even)
        a.branch(fours := Label(), "lo")
        with a.repeat(2):
            body()
        a.place(fours)
    a.cmp(pointer, end)
    copies = 1 if small else UNROLL
    with a.when("ne"), a.until(pointer, end, max(most // copies, 1)), a.repeat(copies):
        body()
