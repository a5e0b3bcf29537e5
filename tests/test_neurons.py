"""Each rule against values worked out from its equation, in float, in integers and in C."""

import numpy as np
import pytest

from helpers import host_engine, outputs_of
from networks import neurons, single_layer
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower

DRIVE = [3, 0, 1, 0.5, -4, 0]  # with decay 0.5 and threshold 1
CASES = [
    (Firing("zero"), {}, [1, 0, 0, 0, 0, 0], [0, 0, 1, 1, -3.5, -1.75]),
    (Firing("zero", ">="), {}, [1, 0, 1, 0, 0, 0], [0, 0, 0, 0.5, -3.75, -1.875]),
    (Firing("zero"), {"v_reset": 0.5}, [1, 0, 1, 0, 0, 0], [0.5, 0.25, 0.5, 0.75, -3.625, -1.8125]),
    (Firing("zero"), {"floor": -1.0}, [1, 0, 0, 0, 0, 0], [0, 0, 1, 1, -1, -0.5]),
    (Firing("zero_deferred"), {"v_reset": 0.5}, [1, 0, 1, 0, 0, 0], [3, 0.25, 1.125, 0.75, -3.625, -1.8125]),
    (Firing("zero_next"), {}, [1, 0, 0, 0, 0, 0], [3, 0, 1, 1, -3.5, -1.75]),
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
