"""Bounds the variables of a cell that is stable but oscillates, where intervals alone grow without limit.

Between its choices the integer step is s' = A s + e. The disturbance e holds the currents, the constants, the
roundings and whatever is not linear, and is bounded. So the state is within the sum of |A^n| e over all n, though the
sum of |A|^n e, which intervals give, may diverge. A choice that changes A, such as a reset to a constant, is taken as
a fresh start, from a bound that is shown to hold again at the next such choice.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ntc.ir.arrays import Floats, Ints
from ntc.ir.step import Extreme, Limit, Select, Step, Sum
from ntc.ops.cells.arithmetic import ONE
from ntc.ops.interval import Interval

CHOICES_MAX = 4
STEPS_MAX = 2**14
BLOCK_VALUES = 2**16  # of the powers that are taken at once
FORGOTTEN = 2.0**-12  # of its span, once the state that a run began with no longer matters
MARGIN = 1 + 2.0**-20  # covers the float64 that evaluates all this


class LinearStep(NamedTuple):
    matrix: Floats  # [neurons, variables, variables]
    disturbance: Floats  # [neurons, variables, 1], its magnitude


@np.errstate(all="ignore")  # an unstable cell's powers overflow, and then bound nothing
def linear_bounds(
    step: Step, currents: Sequence[Interval], values: Mapping[str, Interval], saturating: frozenset[str]
) -> dict[str, Ints]:
    """Magnitudes within their spans for some variables, or none. `values` hold for the step that saturates."""
    names = [v.name for v in step.variables if v.kind == "real" and isinstance(step.defined.get(v.next), Limit)]
    choices = [op for op in step.operations if isinstance(op, Select | Extreme) and op.kind == "real"]
    keys = list(dict.fromkeys(op.condition if isinstance(op, Select) else op.name for op in choices))
    if not names or len(keys) > CHOICES_MAX:
        return {}

    def linear_steps() -> list[LinearStep]:
        outcomes = (dict(zip(keys, bits, strict=True)) for bits in itertools.product((0, 1), repeat=len(keys)))
        return [_linearised(step, currents, values, names, outcome) for outcome in outcomes]

    # A variable that never forgets, but whose intervals hold, is one more disturbance.
    keeps = np.max([abs(np.diagonal(each.matrix, 0, 1, 2)).max(axis=0) for each in linear_steps()], axis=0)
    variables = {variable.name: variable for variable in step.variables}
    names = [name for name, kept in zip(names, keeps, strict=True) if kept < 1 or variables[name].next in saturating]
    if not names or all((each.matrix >= 0).all() for each in linear_steps()):
        return {}  # intervals lose nothing there
    limits = [step.defined[variables[name].next] for name in names]
    spans = np.array([[limit.span] for limit in limits if isinstance(limit, Limit)], np.float64)
    start = np.stack([abs(variables[name].start) for name in names], axis=1)[..., None] * 1.0
    bound = np.ceil(_bound(linear_steps(), start, spans) * MARGIN)
    if not (bound <= spans).all():
        return {}
    return {name: bound[:, index, 0].astype(np.int64) for index, name in enumerate(names)}


def _linearised(
    step: Step, currents: Sequence[Interval], values: Mapping[str, Interval], names: list[str], outcome: dict[str, int]
) -> LinearStep:
    size = len(step.variables[0].start)
    rows = {name: np.zeros((size, len(names))) for name in values}
    rest: dict[str, Floats] = {name: bound.magnitude * np.ones(size) for name, bound in values.items()}
    for index, name in enumerate(names):
        rows[name][:, index], rest[name] = 1, np.zeros(size)
    nexts = [next(variable.next for variable in step.variables if variable.name == name) for name in names]
    for operation in (operation for operation in step.operations if operation.kind == "real"):
        name, source = operation.name, None
        if isinstance(operation, Sum):
            rest[name] = abs(operation.constant) + sum(currents[k].magnitude for k in operation.synapses) * 1.0
            for term in operation.terms:
                factor = term.factor / ONE
                rows[name] = rows[name] + factor[:, None] * rows[term.operand]
                rest[name] = rest[name] + abs(factor) * rest[term.operand] + 0.5
        elif isinstance(operation, Select):
            source = operation.chosen if outcome[operation.condition] else operation.otherwise
        elif isinstance(operation, Extreme):
            source = operation.operands[outcome[name]]
        elif isinstance(operation, Limit) and name in nexts:
            source = operation.operand  # by induction, it has not acted
        if source:
            rows[name], rest[name] = rows[source], rest[source]
    return LinearStep(np.stack([rows[n] for n in nexts], axis=1), np.stack([rest[n] for n in nexts], axis=1)[..., None])


def _bound(steps: list[LinearStep], start: Floats, spans: Floats) -> Floats:
    usual = max(steps, key=lambda each: np.count_nonzero(each.matrix)).matrix
    others = [each for each in steps if not np.array_equal(each.matrix, usual)]
    disturbance = np.max([each.disturbance for each in steps if np.array_equal(each.matrix, usual)], axis=0)
    identity = np.broadcast_to(np.eye(usual.shape[-1]), usual.shape)

    def runs(last: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For runs of usual steps of every length and then `last`: the factor of the first state, and the rest."""
        total = np.zeros_like(start)
        for powers in _powers(usual, spans):
            through = abs(last @ powers)
            sums = total + np.cumsum(through @ disturbance, axis=0)
            yield through, sums - through @ disturbance
            total = sums[-1]
        # Any longer run was within its span as many steps ago.
        yield 0 * through[-1:], (total + through[-1] @ spans)[None]

    def from_start(first: Floats) -> Floats:
        return np.asarray(np.max([(through @ first + rest).max(axis=0) for through, rest in runs(identity)], axis=0))

    free = from_start(start)
    if not others or not (free <= spans).all():
        return free
    # The state just after another kind of step is within `scale` times this.
    shape = np.max([start, *(abs(each.matrix) @ free + each.disturbance for each in others)], axis=0) * MARGIN + 1
    scale = np.ones((len(usual), 1, 1))
    for each in others:
        for through, rest in runs(each.matrix):
            room = shape - through @ shape
            wanted = np.where(room > 0, (rest + each.disturbance) / room, np.inf)
            scale = np.maximum(scale, wanted.max(axis=(0, 2))[..., None])
    return from_start(scale * shape)


def _powers(matrix: Floats, spans: Floats) -> Iterator[Floats]:
    """Blocks of A^0, A^1 and so on, until the last is negligible or large."""
    block = np.broadcast_to(np.eye(matrix.shape[-1]), matrix.shape)[None]
    stride = matrix
    while 2 * block.size <= BLOCK_VALUES and len(block) < 256:
        block, stride = np.concatenate([block, block @ stride]), stride @ stride
    for _ in range(STEPS_MAX // len(block)):
        yield block
        left = (abs(block[-1]) @ spans / spans).max()
        if not FORGOTTEN < left < 1 / FORGOTTEN**2:
            return
        block = block @ stride
