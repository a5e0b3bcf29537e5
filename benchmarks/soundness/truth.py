"""The runs that certificates speak of. The float32 ones share no code with ntc's float model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ntc.engines.base import IntegerEngine
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import OUT, Array, Floats
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.neurons.model import Neurons
from soundness.families import Case


class Trace(NamedTuple):
    """Of one layer, each [steps, samples, n] in model units."""

    out: Floats
    v: Floats


Run = dict[str, Trace]


def _run(steps: list[dict[str, tuple[Array, Array]]]) -> Run:
    return {name: Trace(*np.array([step[name] for step in steps], np.float64).swapaxes(0, 1)) for name in steps[0]}


def _engine_run(engine: FloatEngine | IntegerEngine, case: Case) -> Run:
    states = [engine.state() for _ in engine.steps(case.inputs)]
    return _run([{n.name: (state[n.name][OUT], state[n.name]["v"]) for n in case.layers} for state in states])


def float64_run(case: Case) -> Run:
    return _engine_run(FloatEngine(case.graph), case)


def integer_run(engine: IntegerEngine, case: Case) -> tuple[Run, Array]:
    """The run, and which samples set a flag or have an input that is out of range."""
    codes = _engine_run(engine, case)
    run = {
        layer.name: Trace(layer.format.decode(codes[layer.name].out), codes[layer.name].v * 2.0**layer.exponent)
        for layer in engine.program.layers
        if isinstance(layer, IntNeurons)
    }
    outside = engine.program.input.format.excludes(case.inputs).any(axis=(1, 2))
    return run, np.asarray(engine.flags().any(axis=1) | outside)


def float32_run(case: Case, euler: bool) -> Run:
    signals: dict[str, Array] = {n.name: np.zeros((len(case.inputs), n.size), np.float32) for n in case.layers}
    steppers = {layer.name: _float32_steps(layer, signals, euler) for layer in case.layers}
    steps = []
    for frame in case.inputs.astype(np.float32).swapaxes(0, 1):
        signals["input"] = frame
        steps.append({name: next(stepper) for name, stepper in steppers.items()})
    return _run(steps)


def _float32_steps(layer: Neurons, signals: dict[str, Array], euler: bool) -> Iterator[tuple[Array, Array]]:
    """Plain: BLAS sums, then decay * v + i. Euler: sums from the last term back, then v + (i - (1 - decay) * v)."""
    single, firing = np.float32, layer.firing
    weights = {
        s.source: (s.weights if s.weights.ndim == 2 else np.diag(s.weights)).astype(single) for s in layer.synapses
    }
    bias, gain, leak, v, threshold, v_reset = (
        values.astype(single)
        for values in (layer.bias, layer.gain, layer.leak, layer.v_start, layer.threshold, layer.v_reset)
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
        x: Array = bias
        for source, matrix in weights.items():
            values = signals[source]
            x = x + ((values[:, None] * matrix)[..., ::-1].cumsum(axis=2)[..., -1] if euler else values @ matrix.T)
        i = filtered(i, synapse_decay, gain * x)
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
        yield signals[layer.name], v
