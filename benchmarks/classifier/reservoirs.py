"""How well a classifier tells the spoken digits from a reservoir's spikes, and from the frames with no reservoir."""

import tempfile
from pathlib import Path

import numpy as np
from compiled import model_of, print_head, print_row

from classifier.digits import CLASSES, Digits
from classifier.speech import Device

SEEDS = 3
RESERVOIRS: dict[str, dict[str, object] | None] = {
    "None": None,
    "Falandays": {"type": "falandays"},
    "Falandays, frozen": {"type": "falandays", "adapt": []},
    "SORN": {"type": "sorn"},
    "SORN, frozen": {"type": "sorn", "adapt": []},
}


def _accuracy(digits: Digits, reservoir: dict[str, object] | None, seed: int) -> float:
    taught = np.random.default_rng(seed).permutation(np.flatnonzero(digits.take >= 5))
    before = [{"name": "reservoir", "seed": seed, **reservoir}] if reservoir else []
    layers = [*before, {"name": "head", "type": "classifier", "classes": CLASSES}]
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(data := Path(scratch, "data.npz"), inputs=digits.inputs[taught[:250]])
        device = Device(digits, model_of(data=str(data), input={"size": digits.inputs.shape[2]}, layers=layers))
    device.engine.reset()
    device.teach(taught)
    return float(device.right(digits.take < 5).mean())


def report(digits: Digits) -> bool:
    digits.inputs = digits.inputs / digits.inputs.max()  # a reservoir's defaults are for sensors in 0..1
    print_head("Reservoir", "Right, %", "Over the seeds")
    for name, reservoir in RESERVOIRS.items():
        shares = 100 * np.array([_accuracy(digits, reservoir, seed) for seed in range(SEEDS)])
        print_row(name, f"{shares.mean():.0f}", f"{shares.min():.0f} to {shares.max():.0f}")
    return True
