"""Layers that follow a sum or a mean over time. They run at each step on the total so far, and the last counts."""

from ntc.frontend.capture.signals import Signal, Source
from ntc.frontend.capture.values import MEAN, SUM, Site, Trace, Value

DEPTH_MAX = 32  # operations behind the total


class _NotOfTotals(Exception):
    """It reads a single step too."""


def with_running_totals(result: Signal, trace: Trace, steps: int, last: int) -> tuple[dict[int, Signal], int] | None:
    """The result at the last two steps, and its latency. None unless it is made of totals and of nothing else.

    `last` is the latest step of the input that it depends on.
    """
    latencies = set[int]()

    def at(step: int) -> Signal:
        known: dict[Source, Signal] = {}

        def remade(source: Source, depth: int) -> Signal:
            if not isinstance(source, Value) or depth > DEPTH_MAX:
                raise _NotOfTotals
            if source.operator in (SUM, MEAN):
                latencies.add(latency := source.detail if isinstance(source.detail, int) else 0)
                if len(source.operands) > steps or len(latencies) > 1:
                    raise _NotOfTotals
                summands = [summand.earlier(steps - 1 - last) for summand in source.operands]
                total = _so_far(source.site, summands, trace, steps, step)
                return total.times(1 / (len(summands) + latency) if source.operator == MEAN else 1)
            operands = (replaced(operand, depth + 1) for operand in source.operands)
            return trace.value(source.site, False, source.operator, *operands, size=source.size, detail=source.detail)

        def replaced(signal: Signal, depth: int) -> Signal:
            total = Signal((), signal.offset)
            for source, delay, maps in signal.terms:
                if delay:
                    raise _NotOfTotals
                if source not in known:
                    known[source] = remade(source, depth)
                total = total.plus(known[source].through_all(maps))
            return total

        return replaced(result, 0)

    try:
        return {step: at(step) for step in (steps - 2, steps - 1)}, max(latencies, default=0)
    except _NotOfTotals:
        return None


def _so_far(site: Site, summands: list[Signal], trace: Trace, steps: int, until: int) -> Signal:
    """The last summand is that of the last step."""
    total = Signal.constant(0.0, summands[0].size)
    for step, summand in zip(range(steps - len(summands), until + 1), summands, strict=False):
        if not (total.terms or summand.terms):
            total = total.plus(summand)
            continue
        total = trace.value(site, False, "+", total.earlier(1), summand)
        if isinstance(total.source, Value) and until == steps - 1:
            trace.runs[site].append((step, total.source))
    return total
