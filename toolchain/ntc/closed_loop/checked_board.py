"""A board in the loop, with the integer model beside it."""

from dataclasses import replace

import numpy as np

from ntc.engines.base import IntegerEngine
from ntc.engines.board import BoardEngine
from ntc.engines.numpy_models import IntEngine
from ntc.ir.arrays import Array, Floats, Ints
from ntc.verify.difference import Difference
from ntc.verify.exact import locate


class DivergedError(Exception):
    def __init__(self, difference: Difference) -> None:
        super().__init__(str(difference))
        self._difference = difference

    def at(self, trial: int) -> Difference:
        """With the trial's number, counted over all networks, as its sample."""
        return replace(self._difference, sample=trial)


class CheckedBoard(IntegerEngine):
    """Acts by the board's outputs, and raises `DivergedError` at the first word that is not the integer model's.

    Until then the model's state is the board's, and reading it costs the line nothing.
    """

    max_batch = 1

    def __init__(self, board: BoardEngine) -> None:
        super().__init__(board.program)
        self._board, self._model = board, IntEngine(board.program)
        self._sides = (self._model, self._board)
        self._tick = 0

    def reset(self, batch: int = 1) -> None:
        self._tick = 0
        for side in self._sides:
            side.reset(batch)

    def clear(self) -> None:
        for side in self._sides:
            side.clear()

    def _learn(self, labels: Ints) -> None:
        for side in self._sides:
            side.learn(labels)

    def control(self, layer: str, name: str, values: Array) -> None:
        for side in self._sides:
            side.control(layer, name, values)

    def load(self, checkpoint: bytes) -> None:
        for side in self._sides:
            side.load(checkpoint)

    def save(self, instance: int = 0) -> bytes:
        return self._board.save(instance)

    def step(self, inputs: Array) -> Floats:
        expected, got = (side.step(inputs) for side in self._sides)
        if not (self._board.matches(words := self.words()) and np.array_equal(expected, got)):
            theirs = (self._board.words(), got)
            raise DivergedError(locate(self.program, 0, self._tick, (words, expected), theirs))
        self._tick += 1
        return got

    def words(self) -> Ints:
        return self._model.words()
