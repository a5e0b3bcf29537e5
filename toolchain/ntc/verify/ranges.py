"""Watches a run for values that leave their declared range."""

import itertools

import numpy as np

from ntc.data import Data
from ntc.engines.base import IntegerEngine
from ntc.errors import NtcError
from ntc.ir.program import Flag, Program

CHECKED_VALUES = 2**18  # at once, so that a long recording takes no more memory


class RangeWatch:
    """Keeps one message for each layer and flag, from where it first appears."""

    def __init__(self, program: Program, data: Data) -> None:
        self._program, self._data = program, data
        self._found: dict[tuple[str, Flag], tuple[int, int]] = {}
        self._check_inputs(data)

    def observe(self, engine: IntegerEngine, batch: slice, step: int) -> None:
        flags = engine.flags() * self._data.running(batch, step)[:, None]
        if not flags.any():
            return
        for flag in Flag:
            for layer, column in zip(self._program.layers, (flags & flag.value).T, strict=True):
                if column.any():
                    self._note(layer.name, flag, batch.start + int(column.argmax()), step)

    @property
    def alerts(self) -> list[str]:
        return [
            f"sample {sample}, step {step}, layer {layer!r}: {self._program[layer].explain(flag)}"
            for (layer, flag), (sample, step) in self._found.items()
        ]

    def _note(self, layer: str, flag: Flag, sample: int, step: int) -> None:
        self._found[layer, flag] = min(self._found.get((layer, flag), (sample, step)), (sample, step))

    def _check_inputs(self, data: Data) -> None:
        """The input's C type may not hold an excess, such as 2 in a bit, so the engine cannot flag them all."""
        layer = self._program.input
        steps = max(CHECKED_VALUES // layer.size, 1)
        for sample, first in itertools.product(range(len(data)), range(0, data.inputs.shape[1], steps)):
            values = data.inputs[sample, first : first + steps]
            if layer.format.kind != "analog" and (fractional := values != np.rint(values)).any():
                step, index = np.argwhere(fractional)[0]
                raise NtcError(
                    f"{data.path}: sample {sample}, step {first + step}, input {index} is {values[step, index]:g}, and "
                    f"the model takes {layer.format.kind} input; set `input: {{kind: analog}}` in net.yaml"
                )
            if (outside := layer.format.excludes(values).any(axis=1)).any():
                self._note(layer.name, Flag.INPUT_RANGE, sample, first + int(outside.argmax()))
