"""The interface of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from ntc.ir.arrays import FLAGS, Array, Floats, Ints, State
from ntc.ir.program import Program


class Engine(ABC):
    """Steps a batch of independent instances of one model. Inputs and outputs are in the model's units."""

    max_batch = 256

    @abstractmethod
    def reset(self, batch: int = 1) -> None:
        """Start `batch` instances from the initial state."""

    @abstractmethod
    def control(self, layer: str, name: str, values: Array) -> None:
        """Set a control input to one whole number per instance. It holds until it is set again."""

    @abstractmethod
    def step(self, inputs: Array) -> Floats:
        """From inputs [batch, n] to outputs [batch, m]."""

    @abstractmethod
    def state(self) -> dict[str, State]:
        """The variables of each layer; integer engines give their codes."""

    def batches(self, samples: int) -> Iterator[slice]:
        return (slice(start, min(start + self.max_batch, samples)) for start in range(0, samples, self.max_batch))

    def steps(self, inputs: Array) -> Iterator[tuple[slice, int, Floats]]:
        """Play inputs [samples, steps, n], each sample from a cleared state; yields (samples, step, outputs)."""
        for batch in self.batches(len(inputs)):
            self.reset(batch.stop - batch.start)
            for step in range(inputs.shape[1]):
                yield batch, step, self.step(inputs[batch, step])


class IntegerEngine(Engine):
    """An engine that must equal the integer model in every word of the canonical state."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @abstractmethod
    def words(self) -> Ints:
        """The canonical state, [batch, program.state_words]."""

    def signals(self) -> Ints:
        """Its leading words: the flags and outputs of all layers."""
        return self.words()[:, : self.program.signal_words]

    def matches(self, words: Ints) -> bool:
        return np.array_equal(self.words(), words)

    def flags(self) -> Ints:
        """[batch, layers]"""
        count = sum(field.variable == FLAGS for field in self.program.fields)
        return self.signals()[:, :count]

    def state(self) -> dict[str, State]:
        words = self.words()
        state: dict[str, State] = {layer.name: {} for layer in self.program.layers}
        for field in self.program.fields:
            state[field.layer][field.variable] = words[:, field.words]
        return state
