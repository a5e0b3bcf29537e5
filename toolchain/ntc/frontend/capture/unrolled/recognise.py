"""Tells whether a cell, however it was written, is one of the LIF family.

While it does not fire, such a cell is affine, and a few probes give its numbers. Each reset rule is then run with
those numbers beside the cell: on inputs of many sizes, and on both sides of each of the cell's own decisions.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.signals import Signal
from ntc.frontend.capture.unrolled.cells import Equation
from ntc.ir.arrays import Array, Floats
from ntc.ir.equation import COMPARISONS, EquationError, Expression
from ntc.ops.cells.floats import FUNCTIONS, Evaluation
from ntc.ops.cells.parse import parse
from ntc.ops.input import COUNT_MAX
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.rules import RESETS, Fire, Firing

PROBE = 2.0**40  # so large that no constant blurs a slope
RUNS, STEPS = 48, 20
SCALES = 2 ** np.concatenate([np.linspace(-2, 1, RUNS - 16), np.linspace(-6, 12, 16)])  # of the threshold, in each run
TOLERANCE = 1e-9
DECISIONS = (*COMPARISONS, "min", "max", "abs", "floor", "round")


@dataclass(frozen=True, eq=False)
class Recognised:
    neurons: Neurons  # without synapses
    current: Signal


@np.errstate(all="ignore")
def as_neurons(equation: Equation) -> Recognised | None:
    try:
        cell = _Cell(equation)
    except EquationError:
        return None
    if not (affine := _Affine.of(cell)):
        return None
    found = next((neurons for neurons in affine.candidates() if affine.behaves_as(neurons)), None)
    if found is None:
        return None
    arrays = {f.name: x[cell.kinds] for f in fields(found) if isinstance(x := getattr(found, f.name), np.ndarray)}
    current = Signal((), np.zeros(len(cell.kinds)))
    for name, signal in equation.sums.items():
        current = current.plus(signal.times(affine.gains[name][cell.kinds]))
    if found.synapse_decay is None:
        current, arrays["leak"] = current.plus(arrays["leak"]), 0 * arrays["leak"]
    return Recognised(replace(found, size=current.size, **arrays), current)


class _Cell:
    """With one neuron for each kind, that is, for each different set of parameters."""

    def __init__(self, equation: Equation) -> None:
        self.equation, self.emit, self.sums = parse("\n".join(equation.lines)), equation.emit, list(equation.sums)
        zeros = np.zeros(equation.size)
        arrays = {**equation.parameters, **{name: equation.start.get(name, zeros) for name in self.equation.carried}}
        varied = [values for values in arrays.values() if np.ptp(values)]
        first, self.kinds = np.zeros(1, int), zeros.astype(int)
        if varied:
            _, first, self.kinds = np.unique(varied, return_index=True, return_inverse=True, axis=1)
        self.size = len(first)
        self.parameters = {name: arrays[name][first] for name in equation.parameters}
        self.start = {name: arrays[name][first] for name in self.equation.carried}

    def step(self, state: Mapping[str, Array], x: Array | float) -> dict[str, Array]:
        given = {**self.parameters, **dict.fromkeys(self.sums, np.zeros(1)), **state, "x": np.asarray(x)}
        return Evaluation(given).run(self.equation)


class _Quiet(Evaluation):
    """A step in which no threshold is crossed and no bound is met. Each decision's margin is 0 where it turns."""

    def __init__(self, values: Mapping[str, Array], cell: _Cell) -> None:
        super().__init__(values)
        self._constants = cell.parameters.keys()
        self.margins: list[tuple[str, Array]] = []

    def value(self, expression: Expression) -> Array:
        operator = expression.operator
        if operator not in DECISIONS:
            return super().value(expression)
        operands = list(map(self.value, expression.operands))
        other = operands[1] if operands[1:] else {"abs": 0, "floor": 1, "round": 0.5}[operator]
        self.margins.append((operator, operands[0] * 1.0 - other))
        if operator in (">", ">=", "floor"):
            return np.zeros(1)
        free = [any(read.name not in self._constants for read in x.reads()) for x in expression.operands]
        return operands[free[1]] if operator in ("min", "max") and sum(free) == 1 else FUNCTIONS[operator](*operands)


class _Affine:
    """Row 0 of each probe has all at 0, row 1 has the first state, and each further row has one name at `PROBE`."""

    @staticmethod
    def of(cell: _Cell) -> "_Affine | None":
        affine = _Affine(cell)
        return affine if affine.membrane else None

    def __init__(self, cell: _Cell) -> None:
        self._cell, self._names = cell, [*cell.start, *cell.sums]
        probes = np.zeros((len(self._names), len(self._names) + 2, cell.size))
        for index, name in enumerate(self._names):
            probes[index, 1], probes[index, 2 + index] = cell.start.get(name, 0), PROBE
        quiet = _Quiet({**cell.parameters, **dict(zip(self._names, probes, strict=True))}, cell)
        after = {name: values + 0 * probes[0] for name, values in quiet.run(cell.equation).items()}
        self._margins = [(operator, margin + 0 * probes[0]) for operator, margin in quiet.margins]

        stored = [name for name in cell.start if np.ptp(after[name], axis=0).any()]
        pairs = [(v, i) for v, i in itertools.permutations(stored, 2) if self._slope(after[v], i).any()]
        self.membrane: str | None
        self.membrane, current = pairs[0] if len(pairs) == 1 else (stored[0] if len(stored) == 1 else None, None)
        if self.membrane:
            self._u = after[self.membrane]
            self._synapse_decay = self._slope(after[current], current) if current else None
            self.gains = {name: self._slope(self._u, name) for name in cell.sums}

    def _slope(self, values: Array, name: str) -> Floats:
        return _tidy((values[2 + self._names.index(name)] - values[0]) / PROBE)

    def candidates(self) -> Iterator[Neurons]:
        cell, gain, zeros = self._cell, self.gains["x"], np.zeros(self._cell.size)
        assert self.membrane
        lowest = np.unique(cell.step(cell.start, -PROBE / gain)[self.membrane])
        numbers: dict[str, Any] = {
            "decay": self._slope(self._u, self.membrane),
            "synapse_decay": self._synapse_decay,
            "leak": _tidy(self._u[0]),
            "v_start": cell.start[self.membrane],
            "floor": float(_tidy(lowest)[0]) if lowest[0] > -PROBE / 2 else None,
        }
        rules: list[dict[str, Any]] = [{"firing": None, "threshold": zeros, "v_reset": zeros, "emit": "membrane"}]
        for operator, margin in self._margins:
            if operator in (">", ">=", "floor") and ((rise := self._slope(margin, "x") / gain) > 0).all():
                threshold = _tidy(self._u[0] - margin[0] / rise)
                rules += self._firing_rules(threshold, ">" if operator == ">" else ">=", numbers)
        for rule in rules:
            try:
                yield Neurons("", cell.size, synapses=(), bias=zeros, gain=zeros + 1, **numbers, **rule)
            except NtcError:  # as for a decay above 1
                continue

    def _firing_rules(self, threshold: Floats, fire: Fire, numbers: dict[str, Any]) -> Iterator[dict[str, Any]]:
        cell, gain = self._cell, self.gains["x"]
        assert self.membrane
        fired = cell.step(cell.start, (threshold + abs(threshold) / 2 + 1e-3 - self._u[1]) / gain)
        most = cell.step(cell.start, PROBE * threshold / gain)[cell.emit].max()
        v = fired[self.membrane] + 0 * gain
        later = cell.step({name: fired[name] * 1.0 for name in cell.start}, 0)[self.membrane] + 0 * gain
        values = {"zero": v, "zero_next": later, "zero_deferred": (later - numbers["leak"]) / numbers["decay"]}
        emit = "membrane" if cell.emit == self.membrane else "spikes"
        for reset, many in itertools.product(RESETS, (False, True) if emit == "membrane" else (bool(most > 1),)):
            cap = {"max_spikes": int(most)} if many and emit == "spikes" and most <= COUNT_MAX else {}
            for v_reset in (0 * gain, *([_tidy(values[reset])] if reset in values else [])):
                firing = Firing(reset, fire, many)
                yield {"firing": firing, "threshold": threshold, "v_reset": v_reset, "emit": emit, **cap}

    def behaves_as(self, neurons: Neurons) -> bool:
        cell, dynamics, random = self._cell, neurons.dynamics, np.random.default_rng(0)
        assert self.membrane
        turns = [-margin[1] / self._slope(margin, "x") for _, margin in self._margins]
        near = [x + side * 1e-6 * (abs(x) + 1e-3) for x in turns if np.isfinite(x).all() for side in (-1, 1)]
        size = np.where(neurons.threshold == 0, 1, abs(neurons.threshold))
        scales = np.concatenate([SCALES, np.ones(len(near))])[:, None] * size
        theirs, ours, counted = dict(cell.start), dict(dynamics.start), np.ones(scales.shape, bool)
        for step in range(STEPS):
            sums = {name: scales * random.normal(0.2, 1, (len(scales), 1)) / self.gains[name] for name in cell.sums}
            for name, x in sums.items() if near and not step else ():
                x[RUNS:] = near if name == "x" else 0
            x = np.asarray(sum(self.gains[name] * values for name, values in sums.items()))
            theirs = cell.step({name: theirs[name] * 1.0 for name in cell.start} | sums, sums["x"])
            ours = Evaluation({**dynamics.parameters, **ours, "x": x}).run(dynamics.equation)
            # Past its cap a cell clips, where these neurons set a flag.
            counted &= ours[dynamics.emit] <= (neurons.max_spikes or COUNT_MAX if neurons.spiking else np.inf)
            v_error, bound = abs(theirs[self.membrane] - ours["v"]), TOLERANCE * (scales + abs(ours["v"]) + abs(x))
            same = (v_error <= bound) & (not neurons.spiking or theirs[cell.emit] == ours[dynamics.emit])
            if not (neurons.spiking or cell.emit == self.membrane) or not same[counted | np.isnan(x)].all():
                return False
        return True


def _tidy(values: Array) -> Floats:
    """Without the last bits, which the probes have rounded, so that 0.9 is 0.9."""
    single = values.astype(np.float32).astype(np.float64)
    decimal = np.array([float(f"{value:.14g}") for value in np.where(abs(values) < 1e-14, 0, values)])
    return np.where(abs(single - values) <= 1e-14 * abs(values), single, decimal) + 0.0
