"""What Tracking and Pong share: a fan of receptors, and one command from two effectors."""

from typing import ClassVar

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Floats
from ntc.worlds.base import World

EFFECTORS = 2


class Steered(World):
    """Its variables have the shape of the seed: none for a single trial."""

    batched = True
    directions: ClassVar[Floats]  # of the receptors, in degrees; a positive command moves towards the positive ones

    def __init__(self, inputs: int | None, outputs: int, ticks: int) -> None:
        if inputs not in (None, len(self.directions)) or outputs != EFFECTORS:
            raise NtcError(
                f"{self.name} has {len(self.directions)} sensors and {EFFECTORS} effectors, and the model has {inputs} "
                f"inputs and {outputs} outputs; for a reservoir, use `preset: {self.name}`"
            )
        if type(ticks) is not int or ticks < 1:
            raise NtcError(f"{self.name}: ticks is {ticks!r}; give a whole number above 0")
        self.ticks = ticks

    @staticmethod
    def command(action: Floats) -> Floats:
        action = np.asarray(action)
        return np.minimum(np.maximum(action[..., 0] - action[..., 1], -1), 1)
