"""Makes the repeated step begin as the module did, from the constants that its first steps showed.

They are explained by a first state where one can be found. What is left becomes a bias that those steps alone have.
"""

import numpy as np

from ntc.frontend.capture.maps import Window
from ntc.frontend.capture.operations import unsupported
from ntc.frontend.capture.signals import Signal, Tap, bias_from
from ntc.frontend.capture.tensors import floats, torch
from ntc.frontend.capture.unrolled.fold import Repeated, Step, direct, is_noise, through
from ntc.frontend.capture.values import CUTOFF
from ntc.ir.arrays import Floats
from ntc.ir.equation import COMPARISONS
from ntc.ops.cells.floats import FUNCTIONS

PROBE = 2.0**-10  # small, so that it seldom crosses a threshold
DIGITS = 6  # of a first state that is found, as float32 constants show no more

Changes = dict[tuple[Repeated, int, int], Floats]
"""By node, operand and step: what the module had there, less what the repeated step gives."""


@np.errstate(all="ignore")
def settle_first_steps(step: Step) -> None:
    for node in step.nodes.values():
        for (at, index), seen in node.early.items():
            term = direct(node.operands[index])
            if term and at + node.lag - term.delay < step.nodes[term.source].first and step.is_state(term.source):
                step.nodes[term.source].start = seen
    if _unexplained(changes := _changes(step)):
        _fit_first_state(step, changes)
    for node in step.nodes.values():
        node.start = node.start if node.start is not None and node.start.any() else None
    for (node, index, at), change in _changes(step).items():
        if not np.isfinite(change).all():
            raise unsupported(f"{node.value.site} has no value on a state of 0, which")
        operand = node.operands[index]
        terms = bias_from(at + 1, -change) + (bias_from(at, change) if at else ())
        node.operands[index] = Signal(operand.terms + terms, operand.offset + change * (not at))


def _unexplained(changes: Changes) -> int:
    return sum(bool(change.any()) for change in changes.values())


def _changes(step: Step, exact: bool = False) -> Changes:
    changes, starts = {}, [abs(node.start).max() for node in step.nodes.values() if node.start is not None]
    for node in (step.root, *step.nodes.values()):
        for (at, index), seen in sorted(node.early.items()):
            change = seen - _early_part(step, node.operands[index], at + node.lag)
            changes[node, index, at + node.lag] = (
                change if exact or not is_noise(change, np.append(seen, starts)) else 0 * seen
            )
    return changes


def _fit_first_state(step: Step, changes: Changes) -> None:
    """One step of Newton's method for each neuron, on the states that no operation showed. It is kept if it helps."""
    read = {term.source for node in step.nodes.values() for term in map(direct, node.operands) if term and term.delay}
    unknown = [n for v, n in step.nodes.items() if v in read and n.start is None and step.is_state(v)]
    unknown = [node for node in unknown if node.value.operator not in COMPARISONS]
    for size in dict.fromkeys(node.value.size for node in unknown):
        nodes, base = [node for node in unknown if node.value.size == size], _changes(step, exact=True)
        keys = [key for key, change in base.items() if len(change) == size and direct(key[0].operands[key[1]])]
        slopes = np.zeros((size, len(keys), len(nodes)))
        for column, node in enumerate(nodes):
            node.start = np.full(size, PROBE)
            moved, node.start = _changes(step, exact=True), None
            slopes[..., column] = np.reshape([(base[key] - moved[key]) / PROBE for key in keys], (-1, size)).T
        if not keys or not np.isfinite(slopes).all():
            continue
        found = np.linalg.pinv(slopes, 1e-9) @ np.array([changes[key] for key in keys]).T[..., None]
        for node, start in zip(nodes, found[..., 0].T, strict=True):
            node.start = np.array([float(f"{value:.{DIGITS}g}") for value in start * (abs(start) > 1e-9)])
        if _unexplained(after := _changes(step)) < _unexplained(changes):
            changes = after
        else:
            for node in nodes:
                node.start = None


def _is_early(step: Step, term: Tap, at: int) -> bool:
    """Whether no input has reached what it reads at this step."""
    node = step.nodes.get(term.source)
    return not term.source.static and at - term.delay < (node.lag + node.first if node else 0)


def _early_part(step: Step, signal: Signal, at: int) -> Floats:
    """What the repeated step gives for the part of the signal that is still constant."""
    total = signal.offset
    for term in (term for term in signal.terms if _is_early(step, term, at)):
        node = step.nodes.get(term.source)
        if node and at - term.delay >= node.first:
            operands = [_early_part(step, operand, at - term.delay) for operand in node.operands]
            total = total + through(term, _computed(node, operands))
        elif node and node.start is not None and direct(signal):
            total = total + node.start
    return total


def _computed(node: Repeated, operands: list[Floats]) -> Floats:
    if isinstance(window := node.value.detail, Window):
        return floats(torch.max_pool2d(torch.tensor(operands[0].reshape(window.image)), *window[1:])).ravel()
    if node.value.operator == CUTOFF:
        return operands[0]
    return np.asarray(FUNCTIONS[node.value.operator](*operands), np.float64)
