"""Makes neurons put out chosen codes: their constants leave the membranes as they are, and those are set by hand."""

import functools
from dataclasses import replace

import numpy as np

from ntc.backend.neurons.constants import UpdateConstants
from ntc.backend.synapses.scatter import ByPosition
from ntc.ir.arrays import Ints, Signals
from ntc.ir.forcing import Data, Forcing
from ntc.ops.fixed import INT32_MAX, STATE_MAX
from ntc.ops.neurons.integer import NeuronNumbers

# A name stands for all constants that start with it.
STILL = {"scale": 0, "bias": 0, "leak": 0, "loss": 0, "decay": INT32_MAX}


def forcing(p: NeuronNumbers, update: UpdateConstants, touched: ByPosition | None, copies_scales: bool) -> Forcing:
    """`touched` is the plan of a layer that updates only what an event reached."""
    channels, spills = (touched.group_outputs, bool(touched.load)) if touched else (1, False)
    counts = p.emit == "spikes" and p.firing is not None and p.firing.multi_spike
    drop = min(int(p.drop.min()), (STATE_MAX - 1) // p.max_spikes) if counts else 0
    # It fires even where the step starts with a reset, and a kernel may count from the floor or compare with the drop.
    firing = {"threshold": drop or 1, "drop": drop, "v_reset": 1, "floor": 0}
    settings = STILL | (firing if p.emit == "spikes" else {"threshold": INT32_MAX})

    @functools.cache
    def constants() -> Data:
        changed = {
            name: replace(constant, values=np.full_like(constant.values, value))
            for name, constant in update.named.items()
            for start, value in settings.items()
            if name.startswith(start)
        }
        fields = replace(update, named={**update.named, **changed}).fields()
        others = ({"scales": 0} if copies_scales else {}) | ({"load": INT32_MAX} if spills else {})
        return {**{name: field.values for name, field in fields.items()}, **others}

    def data(codes: Ints, signals: Signals) -> Data:
        v = np.where(codes != 0, drop * codes + 1 if counts else STATE_MAX, -STATE_MAX) if p.emit == "spikes" else codes
        return {**constants(), "v": v.reshape(channels, -1).T.ravel()}

    def output(codes: Ints, signals: Signals) -> Ints:
        """A position that sees only padding is never touched."""
        if not touched:
            return codes
        return np.asarray(codes * np.tile((touched.window.reads < touched.window.plane).any(axis=1), channels))

    # The lanes take every event, or none: each way's loops then run longer than under any real division.
    return Forcing(data, output, rare=[{"load": 0}] * spills)
