"""How long a layer of cells remembers what its synapses bring."""

import numpy as np

from ntc.ir.arrays import Floats
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.floats import Evaluation

NUDGE = 2.0**-20
STEPS = 32
DECAY_MAX = 0.95  # spikes and resets end a longer memory


def memory(dynamics: Dynamics) -> list[float]:
    """For each set of synapses, the decay per step that best fits the state's response to one small current."""
    return [decay for name, total in dynamics.sums.items() for decay in [_decay(dynamics, name)] * len(total.synapses)]


def _decay(dynamics: Dynamics, nudged: str) -> float:
    """The first row of each value is nudged, and the second is not."""
    rest = np.zeros((2, dynamics.size))
    state: dict[str, Floats] = {name: rest + start for name, start in dynamics.start.items()}
    response = np.zeros(STEPS)
    for step in range(STEPS):
        sums = dict.fromkeys(dynamics.sums, rest) | {nudged: rest + np.array([[NUDGE * (step == 0)], [0]])}
        values = Evaluation({**dynamics.parameters, **sums, **state}).run(dynamics.equation)
        state = {name: rest + values[name] for name in state}
        response[step] = sum(float(np.median(abs(one - other))) for one, other in state.values())
    with np.errstate(all="ignore"):
        decay = np.nan_to_num(response[1:] @ response[:-1] / (response[:-1] @ response[:-1]))
    # Few digits, as the response is a small difference, in which machines' last bits of exp() would show.
    return min(round(float(decay), 2), DECAY_MAX)
