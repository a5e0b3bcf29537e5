"""The runs that certificates speak of. The float32 ones share no code with ntc's float model."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ntc.engines.base import IntegerEngine
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import FLAGS, OUT, Array, Floats, State
from ntc.ir.equation import variable_name
from ntc.ops.cells.integer import IntCells
from ntc.ops.cells.layer import Cells
from ntc.ops.neurons.model import Neurons
from ntc.ops.synapses.model import SynapticSum
from soundness.families import Case


class Trace(NamedTuple):
    """Of one layer, each [steps, samples, n] in model units."""

    out: Floats
    variables: dict[str, Floats]


Run = dict[str, Trace]


def _run(steps: list[dict[str, State]], case: Case) -> Run:
    def trace(name: str) -> Trace:
        keys = steps[0][name].keys() - {FLAGS}
        values = {key: np.array([step[name][key] for step in steps], np.float64) for key in keys}
        return Trace(values.pop(OUT), values)

    return {layer.name: trace(layer.name) for layer in case.cells}


def _engine_run(engine: FloatEngine | IntegerEngine, case: Case) -> Run:
    return _run([dict(engine.state()) for _ in engine.steps(case.inputs)], case)


def float64_run(case: Case) -> Run:
    return _engine_run(FloatEngine(case.graph), case)


def integer_run(engine: IntegerEngine, case: Case) -> tuple[Run, Array]:
    """The run, and which samples set a flag or have an input that is out of range."""
    run = _engine_run(engine, case)
    for layer in (layer for layer in engine.program.layers if isinstance(layer, IntCells)):
        out, variables = run[layer.name]
        reals = {name: codes * 2.0 ** layer.exponents[name] for name, codes in variables.items()}
        run[layer.name] = Trace(layer.format.decode(out), reals)
    outside = engine.program.input.format.excludes(case.inputs).any(axis=(1, 2))
    return run, np.asarray(engine.flags().any(axis=1) | outside)


def float32_run(case: Case, euler: bool) -> Run:
    signals: dict[str, Array] = {n.name: np.zeros((len(case.inputs), n.size), np.float32) for n in case.cells}
    steppers = {
        layer.name: _float32_steps(layer, signals, euler)
        if isinstance(layer, Neurons)
        else _as_python(layer, signals, euler)
        for layer in case.cells
    }
    steps = []
    for frame in case.inputs.astype(np.float32).swapaxes(0, 1):
        signals["input"] = frame
        steps.append({name: next(stepper) for name, stepper in steppers.items()})
    return _run(steps, case)


def _summed(total: SynapticSum, signals: dict[str, Array], backward: bool) -> Array:
    """By BLAS, or else from the last term back."""
    x: Array = total.bias.astype(np.float32)
    for group in total.synapses:
        matrix = (group.weights if group.weights.ndim == 2 else np.diag(group.weights)).astype(np.float32)
        values = signals[group.source]
        x = x + ((values[:, None] * matrix)[..., ::-1].cumsum(axis=2)[..., -1] if backward else values @ matrix.T)
    return x


class _Elementwise(ast.NodeTransformer):
    """Makes Python's logic work on arrays, and its comparisons give float32 as a framework's spikes are."""

    def _call(self, function: str, *operands: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(function, ast.Load()), list(operands), [])

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [self.visit(side) for side in (node.left, *node.comparators)]
        return self._call(
            "all_of", *(ast.Compare(a, [op], [b]) for op, a, b in zip(node.ops, sides, sides[1:], strict=False))
        )

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self._call("all_of" if isinstance(node.op, ast.And) else "max", *map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return ast.BinOp(ast.Constant(1), ast.Sub(), self.visit(node.operand))
        return self.generic_visit(node)


FUNCTIONS: dict[str, object] = {
    **{"where": np.where, "min": np.minimum, "max": np.maximum, "abs": np.abs, "floor": np.floor, "round": np.rint},
    **{"exp": np.exp, "tanh": np.tanh, "sigmoid": lambda x: 1 / (1 + np.exp(-x))},
    "all_of": lambda *bits: np.all(np.broadcast_arrays(*bits), axis=0).astype(np.float32),
}


def _as_python(layer: Cells, signals: dict[str, Array], backward: bool) -> Iterator[State]:
    """Python itself runs the text of a step, which this benchmark has made up, on float32 arrays."""
    dynamics, zeros = layer.dynamics, np.zeros_like(signals[layer.name])
    code = compile(ast.fix_missing_locations(_Elementwise().visit(ast.parse(str(dynamics.equation)))), "step", "exec")
    values: dict[str, Any] = {name: array.astype(np.float32) for name, array in dynamics.parameters.items()}
    state = {name: zeros + start.astype(np.float32) for name, start in dynamics.start.items()}
    while True:
        values |= {name: zeros + array for name, array in state.items()}  # copies, as `+=` works in place
        values |= {name: _summed(total, signals, backward) for name, total in dynamics.sums.items()}
        exec(code, dict(FUNCTIONS), values)
        state = {name: zeros + np.asarray(values[name], np.float32) for name in state}
        signals[layer.name] = zeros + np.asarray(values[dynamics.emit], np.float32)
        yield {OUT: signals[layer.name], **{variable_name(name): array for name, array in state.items()}}


def _float32_steps(layer: Neurons, signals: dict[str, Array], euler: bool) -> Iterator[State]:
    """Plain: BLAS sums, then decay * v + i. Euler: sums from the last term back, then v + (i - (1 - decay) * v)."""
    single, firing = np.float32, layer.firing
    gain, leak, v, threshold, v_reset = (
        values.astype(single) for values in (layer.gain, layer.leak, layer.v_start, layer.threshold, layer.v_reset)
    )
    decay, synapse_decay = (
        None if kept is None else (1 - kept if euler else kept).astype(single)
        for kept in (layer.decay, layer.synapse_decay)
    )
    reset = firing.reset if firing else "none"
    i: Array = np.zeros(layer.size, single)

    def filtered(old: Array, factor: Array | None, new: Array) -> Array:
        if factor is None:
            return new
        return np.asarray(old + (new - factor * old) if euler else factor * old + new)

    def fires(values: Array) -> Array:
        return values - threshold >= 0 if firing and firing.fire == ">=" else values - threshold > 0

    while True:
        i = filtered(i, synapse_decay, gain * _summed(layer.dynamics.sums["x"], signals, euler))
        late = fires(v) if firing and firing.late else np.zeros(1, bool)
        v = filtered(np.where(late, v_reset, v) if reset == "zero_deferred" else v, decay, i + leak)
        if reset == "zero_next":
            v = np.where(late, v_reset, v)
        elif reset in ("subtract_next", "subtract_guarded"):
            v = np.where(late, v - threshold, v)
        spikes = fires(v) * (np.floor(v / threshold) if firing and firing.multi_spike else single(1))
        if reset == "zero":
            v = np.where(spikes > 0, v_reset, v)
        elif reset in ("subtract", "subtract_guarded"):
            v = v - (spikes - late) * threshold
        if layer.floor is not None:
            floor = single(layer.floor)
            v = np.maximum(v - floor, 0) + floor if euler else np.maximum(v, floor)
        assert v.dtype == spikes.dtype == single
        signals[layer.name] = spikes if layer.spiking else v
        yield {OUT: signals[layer.name], "v": v, "i": i}
