"""Range analysis of integer neurons, for all inputs in their declared range and any number of steps.

`_step` maps intervals of the state to intervals that hold every next state. `prove` widens the intervals
until `_step` stays inside them. They hold the first state too, so by induction they hold every state.
"""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array, Ints
from ntc.ops.fixed import INT32_MAX, STATE_MAX, Interval
from ntc.ops.neurons.rules import Emit, Firing
from ntc.ops.synapses.model import IntSynapses

NARROWING_STEPS = 32  # these take back most of what widening overshoots
HORIZON = 4096  # steps that `safe_steps` looks ahead


@dataclass(frozen=True, eq=False)
class IntParameters:
    """Each array has one value per neuron, in state steps."""

    synapses: tuple[IntSynapses, ...]
    bias: Ints
    synapse_loss: Ints | None  # see `fixed.loss_of`
    loss: Ints
    leak: Ints
    v_start: Ints
    firing: Firing | None
    threshold: Ints  # the least membrane that fires, under either comparison
    drop: Ints  # what a spike subtracts
    v_reset: Ints
    floor: int | None
    emit: Emit
    span: int
    max_spikes: int


@dataclass(frozen=True, eq=False)
class Bounds:
    variables: dict[str, Interval]
    saturating: frozenset[str]  # of the variables and "spikes": those that need a run-time check
    can_fire: bool
    headroom: float  # under 1 if some intermediate value could leave 32 bits


Case = tuple[Array, Interval]
"""A branch of the step: the neurons that can take it, and the values that it then gives."""


def prove(p: IntParameters) -> Bounds:
    terms = [Interval.point(p.bias), *(synapses.currents for synapses in p.synapses)]
    current = sum(terms[1:], terms[0])
    state = _first_state(p)

    def successors(state: dict[str, Interval]) -> dict[str, Interval]:
        return {name: bound.clipped(-p.span, p.span) for name, bound in _step(p, state, current)[0].items()}

    def holds(state: dict[str, Interval], others: dict[str, Interval]) -> bool:
        return all(state[name].contains(bound) for name, bound in others.items())

    first = state
    while not holds(state, after := successors(state)):
        state = {name: state[name].widened_to(new).clipped(-p.span, p.span) for name, new in after.items()}
    tighter = state
    for _ in range(NARROWING_STEPS):
        wider, tighter = tighter, {name: bound.joined(first[name]) for name, bound in successors(tighter).items()}
        if holds(tighter, wider) and holds(wider, tighter):
            break
    state = tighter if holds(tighter, successors(tighter)) else state

    unclamped, compared = _step(p, state, current)
    firing = compared.high >= p.threshold if p.firing else np.zeros(len(p.bias), bool)
    # Each intermediate value is a partial sum of these, in whatever order the C adds them.
    reach = sum(bound.magnitude for bound in [*terms, *state.values()]) + abs(p.leak)
    if p.firing and p.firing.subtracts and not p.firing.multi_spike:
        reach = reach + 2 * abs(p.drop) * (firing | (state["v"].high >= p.threshold))
    stored = max(int(bound.magnitude.max()) for bound in state.values())
    if p.firing and p.firing.reset == "zero_deferred":
        reach, stored = reach + abs(p.v_reset), max(stored, int(abs(p.v_reset).max()))
    headroom = min(INT32_MAX / (int(reach.max()) + 2), STATE_MAX / max(stored, 1))
    return Bounds(state, _saturating(p, unclamped, compared), bool(firing.any()), headroom)


def safe_steps(p: IntParameters, variables: frozenset[str]) -> dict[str, int]:
    """For each of these, the steps from a cleared state within which no input saturates it; `HORIZON` at most."""
    current = sum((synapses.currents for synapses in p.synapses), Interval.point(p.bias))
    state, safe = _first_state(p), dict.fromkeys(sorted(variables), HORIZON)
    for step in range(HORIZON):
        if HORIZON not in safe.values():
            break
        unclamped, compared = _step(p, state, current)
        safe |= {name: min(safe[name], step) for name in _saturating(p, unclamped, compared) & variables}
        state = {name: bound.clipped(-p.span, p.span) for name, bound in unclamped.items()}
    return safe


def _first_state(p: IntParameters) -> dict[str, Interval]:
    state = {"v": Interval.point(p.v_start)}
    return state if p.synapse_loss is None else {"i": Interval.point(np.zeros_like(p.bias)), **state}


def _saturating(p: IntParameters, unclamped: dict[str, Interval], compared: Interval) -> frozenset[str]:
    names = {name for name, bound in unclamped.items() if bound.magnitude.max() > p.span}
    fires = compared.high >= p.threshold
    if p.firing and p.firing.multi_spike and (fires & (compared.high // p.drop > p.max_spikes)).any():
        names.add("spikes")
    return frozenset(names)


def _step(p: IntParameters, state: dict[str, Interval], i: Interval) -> tuple[dict[str, Interval], Interval]:
    """The next variables before saturation, and the membrane that meets the threshold."""
    after = {}
    if p.synapse_loss is not None:
        after["i"] = state["i"].decayed(p.synapse_loss) + i
        i = after["i"].clipped(-p.span, p.span)

    def integrate(v: Interval) -> Interval:
        return (v.decayed(p.loss) + i).shifted(p.leak)

    if p.firing and p.firing.late:
        (quiet, below), (late, above) = _split(state["v"], p.threshold)
        plain = integrate(below)
        undone = Interval.point(p.v_reset) if p.firing.resets_to_value else integrate(above).shifted(-p.drop)
        if p.firing.reset == "zero_deferred":
            undone = integrate(undone)
        v = u = _hull([(quiet, plain), (late, undone)])
        if p.firing.reset == "subtract_guarded":
            (rests, resting), (fires, firing) = _split(plain, p.threshold)
            (repays, repaid), (keeps, kept) = _split(undone, p.threshold)
            first = [(quiet & rests, resting), (quiet & fires, firing.shifted(-p.drop))]
            v = _hull([*first, (late & repays, repaid.shifted(p.drop)), (late & keeps, kept)])
    else:
        v = u = integrate(state["v"])
        if p.firing and p.firing.reset != "none":
            resting_case, (fires, firing) = _split(u, p.threshold)
            v = _hull([resting_case, (fires, _after_spike(p, p.firing, firing))])
    after["v"] = v if p.floor is None else Interval(np.maximum(v.low, p.floor), np.maximum(v.high, p.floor))
    return after, u


def _after_spike(p: IntParameters, firing: Firing, u: Interval) -> Interval:
    if firing.resets_to_value:
        return Interval.point(p.v_reset)
    if firing.multi_spike:
        return Interval(np.zeros_like(u.low), np.maximum(p.drop - 1, u.high - p.max_spikes * p.drop))
    return u.shifted(-p.drop)


def _split(v: Interval, threshold: Ints) -> tuple[Case, Case]:
    """The part that does not fire, and the part that does. A part that is empty holds a value of `v`."""
    return (
        (v.low < threshold, Interval(v.low, np.clip(threshold - 1, v.low, v.high))),
        (v.high >= threshold, Interval(np.clip(threshold, v.low, v.high), v.high)),
    )


def _hull(cases: list[Case]) -> Interval:
    """Every neuron can take at least one of the cases."""
    limits = np.iinfo(np.int64)
    return Interval(
        np.min([np.where(taken, bound.low, limits.max) for taken, bound in cases], axis=0),
        np.max([np.where(taken, bound.high, limits.min) for taken, bound in cases], axis=0),
    )
