"""The interface of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from ntc.engines.switches import Switch
from ntc.errors import NtcError
from ntc.ir.arrays import ENDED, FLAGS, Array, Floats, Ints, State
from ntc.ir.learned import CLIPPED, NO_LABEL
from ntc.ir.program import Program


class Engine(ABC):
    """Steps a batch of independent instances of one model. Inputs and outputs are in the model's units."""

    max_batch = 256
    classes = 0  # how many labels `learn` takes
    latency = 0  # the steps that each sample has after its end
    cutoffs: tuple[str, ...] = ()  # the layers that are told of that end

    @abstractmethod
    def reset(self, batch: int = 1) -> None:
        """Start `batch` instances from the initial state."""

    @abstractmethod
    def clear(self) -> None:
        """Start the next sample. A layer that learns keeps what it has learned, and its controls."""

    @abstractmethod
    def _learn(self, labels: Ints) -> None: ...

    def learn(self, labels: Array | int) -> None:
        """Teach each instance the class of its steps since the last label or `clear`. NO_LABEL only passes time."""
        if not self.classes:
            raise NtcError("no layer of this model takes labels; add a `classifier`")
        if not np.isin(labels, np.arange(NO_LABEL, self.classes)).all():
            raise NtcError(f"a label is a class, 0..{self.classes - 1}, or {NO_LABEL} for none; not {labels}")
        self._learn(np.asarray(labels, np.int64).reshape(-1))

    @abstractmethod
    def control(self, layer: str, name: str, values: Array) -> None:
        """Set a control input to one whole number per instance. It holds until it is set again."""

    @abstractmethod
    def step(self, inputs: Array) -> Floats:
        """From inputs [batch, n] to outputs [batch, m]."""

    @abstractmethod
    def state(self) -> dict[str, State]:
        """The variables of each layer; integer engines give their codes."""

    @abstractmethod
    def save(self, instance: int = 0) -> bytes:
        """A checkpoint of what one instance has learned."""

    @abstractmethod
    def load(self, checkpoint: bytes) -> None:
        """Into every instance, which it also clears. Or raises `RefusedCheckpointError`, and changes nothing."""

    def batches(self, samples: int) -> Iterator[slice]:
        return (slice(start, min(start + self.max_batch, samples)) for start in range(0, samples, self.max_batch))

    def set_switches(self, switches: Sequence[Switch], tick: int) -> None:
        """Those that are due at this tick."""
        for switch in switches:
            if switch.tick == tick:
                self.control(switch.layer, switch.control, np.asarray(switch.values))

    def tell_end(self, step: int, lengths: Ints | int) -> None:
        """Before each step. `lengths` are those of the instances' samples, with the latency."""
        if self.cutoffs and np.any(step == (ends := np.maximum(lengths - self.latency, 0))):
            for layer in self.cutoffs:
                self.control(layer, ENDED, np.asarray(step >= ends, np.int64))

    def steps(
        self, inputs: Array, switches: Sequence[Switch] = (), lengths: Ints | None = None
    ) -> Iterator[tuple[slice, int, Floats]]:
        """Play inputs [samples, steps, n], each sample from a cleared state; yields (samples, step, outputs).

        Given each sample's length, a batch ends with its longest.
        """
        for batch in self.batches(len(inputs)):
            self.reset(batch.stop - batch.start)
            own = inputs.shape[1] if lengths is None else lengths[batch]
            for step in range(np.max(own)):
                self.set_switches(switches, step)
                self.tell_end(step, own)
                yield batch, step, self.step(inputs[batch, step])

    def steps_in_order(
        self, inputs: Array, labels: Array | None, switches: Sequence[Switch] = ()
    ) -> Iterator[tuple[slice, int, Floats]]:
        """Like `steps`, but one instance goes on from where it is, and is taught each label after that sample."""
        for sample in range(len(inputs)):
            self.clear()
            for step in range(inputs.shape[1]):
                self.set_switches(switches, sample * inputs.shape[1] + step)
                self.tell_end(step, inputs.shape[1])
                yield slice(sample, sample + 1), step, self.step(inputs[sample : sample + 1, step])
            if self.classes and labels is not None:
                self.learn(labels[sample])


class IntegerEngine(Engine):
    """An engine that must equal the integer model in every word of the canonical state."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.classes = program.classes
        self.latency, self.cutoffs = program.class_rule.latency, program.cutoffs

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

    def clipped(self) -> int:
        """The stores that learners have clipped, over all instances."""
        return sum(int(state[CLIPPED].sum()) for state in self.state().values() if CLIPPED in state)

    def state(self) -> dict[str, State]:
        words = self.words()
        state: dict[str, State] = {layer.name: {} for layer in self.program.layers}
        for field in self.program.fields:
            state[field.layer][field.variable] = words[:, field.words]
        return state
