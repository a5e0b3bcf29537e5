"""Each rule against values worked out from its equation, in float, in integers and in C."""

import numpy as np
import pytest

from helpers import host_engine, outputs_of
from networks import neurons, random_graph, single_layer
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.program import Flag
from ntc.ops.fixed import decay
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.verify.probes import stress_inputs

DRIVE = [3, 0, 1, 0.5, -4, 0]  # with decay 0.5 and threshold 1
CASES = [
    (Firing("zero"), {}, [1, 0, 0, 0, 0, 0], [0, 0, 1, 1, -3.5, -1.75]),
    (Firing("zero", ">="), {}, [1, 0, 1, 0, 0, 0], [0, 0, 0, 0.5, -3.75, -1.875]),
    (Firing("zero"), {"v_reset": 0.5}, [1, 0, 1, 0, 0, 0], [0.5, 0.25, 0.5, 0.75, -3.625, -1.8125]),
    (Firing("zero"), {"floor": -1.0}, [1, 0, 0, 0, 0, 0], [0, 0, 1, 1, -1, -0.5]),
    (Firing("zero_deferred"), {"v_reset": 0.5}, [1, 0, 1, 0, 0, 0], [3, 0.25, 1.125, 0.75, -3.625, -1.8125]),
    (Firing("zero_next"), {}, [1, 0, 0, 0, 0, 0], [3, 0, 1, 1, -3.5, -1.75]),
    (Firing("zero_next", ">="), {}, [1, 0, 1, 0, 0, 0], [3, 0, 1, 0, -4, -2]),
    (Firing("subtract"), {}, [1, 0, 1, 0, 0, 0], [2, 1, 0.5, 0.75, -3.625, -1.8125]),
    (Firing("subtract", ">=", True), {}, [3, 0, 1, 0, 0, 0], [0, 0, 0, 0.5, -3.75, -1.875]),
    (Firing("subtract_next"), {}, [1, 0, 1, 0, 0, 0], [3, 0.5, 1.25, 0.125, -3.9375, -1.96875]),
    (Firing("subtract_guarded"), {}, [1, 0, 1, 0, 0, 0], [2, 1, 0.5, 0.75, -3.625, -1.8125]),
    (Firing("subtract_guarded"), {"bias": 0.5}, [1, 0, 1, 0, 0, 0], [2.5, 1.75, 1.375, 1.6875, -2.65625, -0.828125]),
    (Firing("none"), {}, [1, 1, 1, 1, 0, 0], [3, 1.5, 1.75, 1.375, -3.3125, -1.65625]),
    (Firing("zero"), {"synapse_decay": 0.5}, [1, 1, 1, 1, 0, 0], [0, 0, 0, 0, -3.3125, -3.3125]),
    (Firing("zero"), {"v_start": -8, "leak": 0.5}, [0, 0, 1, 0, 0, 0], [-0.5, 0.25, 0, 1, -3, -1]),
]


@pytest.mark.parametrize(("firing", "options", "spikes", "membrane"), CASES, ids=str)
def test_rule(firing, options, spikes, membrane):
    inputs = np.reshape(DRIVE, (1, -1, 1)) * 2
    for emit, expected in (("spikes", spikes), ("membrane", membrane)):
        graph = single_layer(
            neurons("a", {"input": [[0.5]]}, firing, decay=0.5, emit=emit, **options), "analog", -32766, 32766
        )
        program = lower(graph)
        for engine in (FloatEngine(graph), IntEngine(program), host_engine(program)):
            assert outputs_of(engine, inputs).ravel().tolist() == expected, (emit, type(engine))


def by_hand(p, state, signals):
    """The integer step of the LIF family, written out rule by rule. It shares nothing with the derived one."""
    after = dict(state)

    def limit(values, low, high, flag):
        limited = np.clip(values, low, high)
        after["flags"] = after["flags"] | (limited != values).any(axis=1, keepdims=True) * flag.value
        return limited

    i = sum((s.current(signals[s.source]) for s in p.synapses), p.bias)
    if p.synapse_loss is not None:
        i = after["i"] = limit(decay(state["i"], p.synapse_loss) + i, -p.span, p.span, Flag.STATE_RANGE)
    v = u = decay(state["v"], p.loss) + i + p.leak

    if p.firing:
        reset, late = p.firing.reset, state["v"] >= p.threshold
        if reset == "zero_deferred":
            v = u = np.where(late, decay(p.v_reset, p.loss) + i + p.leak, u)
        elif reset == "zero_next":
            v = u = np.where(late, p.v_reset, u)
        elif reset in ("subtract_next", "subtract_guarded"):
            v = u = u - late * p.drop
        spikes = (u >= p.threshold).astype(np.int64)
        if p.firing.multi_spike and (p.emit == "spikes" or reset == "subtract"):
            spikes = limit(spikes * (u // p.drop), 0, p.max_spikes, Flag.SPIKE_LIMIT)
        if reset == "zero":
            v = np.where(spikes > 0, p.v_reset, u)
        elif reset == "subtract":
            v = u - spikes * p.drop
        elif reset == "subtract_guarded":
            v = u - (spikes - late) * p.drop
        after["out"] = spikes

    if p.floor is not None:
        v = np.maximum(v, p.floor)
    after["v"] = limit(v, -p.span, p.span, Flag.STATE_RANGE)
    return after | ({"out": after["v"]} if p.emit == "membrane" else {})


@pytest.mark.parametrize("seed", range(21))
def test_the_derived_integer_step_is_the_one_written_by_hand(seed):
    graph = random_graph(seed)
    program, inputs = lower(graph), stress_inputs(graph, 12)
    states = {layer.name: layer.initial(len(inputs)) for layer in program.layers}
    signals = {name: state["out"] for name, state in states.items()}
    for frame in inputs.swapaxes(0, 1):
        signals[""] = program.input.format.encode(frame)
        for layer in program.layers:
            after = layer.step(states[layer.name], signals)
            if layer is not program.input:
                np.testing.assert_equal(after, by_hand(layer.parameters, states[layer.name], signals))
            states[layer.name], signals[layer.name] = after, after["out"]
