"""Layers that follow a sum or a mean over time. They run at each step on the total so far, and the last counts."""

from ntc.frontend.capture.signals import Signal, Source
from ntc.frontend.capture.values import MEAN, SUM, Trace, Value

DEPTH_MAX = 32  # operations behind the total


class _NotOfTotals(Exception):
    """It reads a single step too."""


def with_running_totals(result: Signal, trace: Trace, steps: int) -> dict[int, Signal] | None:
    """The result at the last two steps. None unless it is made of totals over all steps, and of nothing else."""

    def at(step: int) -> Signal:
        known: dict[Source, Signal] = {}

        def remade(source: Source, depth: int) -> Signal:
            if not isinstance(source, Value) or depth > DEPTH_MAX:
                raise _NotOfTotals
            if source.operator in (SUM, MEAN):
                return _so_far(source, trace, steps, step)
            operands = (replaced(operand, depth + 1) for operand in source.operands)
            return trace.value(source.site, False, source.operator, *operands, size=source.size, detail=source.detail)

        def replaced(signal: Signal, depth: int) -> Signal:
            total = Signal((), signal.offset)
            for source, delay, maps in signal.terms:
                if source not in known:
                    known[source] = remade(source, depth)
                part = known[source].earlier(delay)
                for linear in maps:
                    part = part.through(linear)
                total = total.plus(part)
            return total

        return replaced(result, 0)

    try:
        return {step: at(step) for step in (steps - 2, steps - 1)}
    except _NotOfTotals:
        return None


def _so_far(total: Value, trace: Trace, steps: int, last: int) -> Signal:
    if len(total.operands) != steps or total.detail:
        raise _NotOfTotals
    state = Signal.constant(0.0, total.size)
    for step, summand in enumerate(total.operands[: last + 1]):
        state = trace.value(total.site, False, "+", state.earlier(1), summand)
        if isinstance(state.source, Value) and last == steps - 1:
            trace.runs[total.site].append((step, state.source))
    return state.times(1 / steps if total.operator == MEAN else 1)
