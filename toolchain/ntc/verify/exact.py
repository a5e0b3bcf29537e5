"""integer == C == firmware: compares an engine with the integer model, in every word at every step."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from ntc.checkpoints.format import RefusedCheckpointError, Status
from ntc.engines.base import IntegerEngine
from ntc.engines.numpy_models import IntEngine
from ntc.ir.arrays import FLAGS, OUT, Array
from ntc.ir.learned import NO_LABEL
from ntc.ir.program import Field, Program
from ntc.verify.difference import Difference
from ntc.verify.probes import made_up_labels


@dataclass(frozen=True)
class Exactness:
    samples: int
    steps: int  # in all
    difference: Difference | None
    spike_agreement: float  # of the places where either side spikes, the share where both agree
    labels: int | None = None  # how many were taught; None if the model does not learn

    @property
    def ok(self) -> bool:
        return self.difference is None

    def __str__(self) -> str:
        if self.difference:
            return f"first differs at {self.difference}"
        learning = (
            "" if self.labels is None else f", {self.labels:,} labels" * bool(self.labels) + ", a save and a load"
        )
        return f"bit-exact in every state word, over {self.steps:,} steps of {self.samples:,} samples{learning}"


def compare_exactly(
    engine: IntegerEngine, inputs: Array, labels: Array | None = None, *, start: bytes | None = None, teach: bool = True
) -> Exactness:
    """A model that learns goes through the samples in order, from the checkpoint `start` if there is one.

    With `teach` it is taught `labels`, or else made-up ones. At the end it saves, forgets and loads, which leaves
    the engine with what it learned.
    """
    comparison = _Comparison(engine)
    reference, program = comparison.reference, engine.program
    if not program.learners:
        reference.max_batch = engine.max_batch
        for (batch, step, expected), (_, _, got) in zip(reference.steps(inputs), engine.steps(inputs), strict=True):
            comparison.after_step(batch.start, step, expected, got)
        return comparison.result(inputs, None)

    if not (teach and program.classes):
        labels = None
    elif labels is None:
        labels = made_up_labels(program.classes, len(inputs))
    for side in (reference, engine):
        side.reset()
        if start is not None:
            side.load(start)
    last = inputs.shape[1] - 1
    for (batch, step, expected), (_, _, got) in zip(
        reference.lessons(inputs, None), engine.lessons(inputs, None), strict=True
    ):
        comparison.after_step(batch.start, step, expected, got)
        if step == last and labels is not None:
            reference.learn(labels[batch])
            engine.learn(labels[batch])
            comparison.after("learning", batch.start, step)
    comparison.through_a_checkpoint(len(inputs) - 1, last)
    return comparison.result(inputs, 0 if labels is None else int(np.count_nonzero(labels != NO_LABEL)))


class _Comparison:
    """Keeps the difference in the earliest sample, and counts spikes."""

    def __init__(self, engine: IntegerEngine) -> None:
        self._engine, self._program = engine, engine.program
        self.reference = IntEngine(engine.program)
        self._first: Difference | None = None
        self._spikes = self._wrong_spikes = 0
        self._is_spike = np.zeros(self._program.signal_words, bool)
        for field in self._program.fields:
            if field.variable == OUT and self._program[field.layer].format.kind != "analog":
                self._is_spike[field.words] = True

    def after_step(self, start: int, step: int, expected: Array, got: Array) -> None:
        engine, words = self._engine, self.reference.words()
        ours = theirs = words[:, : self._program.signal_words][:, self._is_spike]
        if not (engine.matches(words) and np.array_equal(expected, got)):
            theirs = engine.signals()[:, self._is_spike]
            if self._first is None or self._first.sample > start:
                found = _locate(self._program, start, step, (words, expected), (engine.words(), got))
                self._first = found if self._first is None or found.sample < self._first.sample else self._first
        self._spikes += int(np.count_nonzero(ours | theirs))
        self._wrong_spikes += int(np.count_nonzero(ours != theirs))

    def after(self, event: str, sample: int, step: int) -> None:
        words = self.reference.words()
        if self._first is None and not self._engine.matches(words):
            nothing = np.zeros((1, self._program[self._program.output].size))
            found = _locate(self._program, sample, step, (words, nothing), (self._engine.words(), nothing))
            self._first = replace(found, variable=f"{found.variable}, after {event},")

    def through_a_checkpoint(self, sample: int, step: int) -> None:
        if self._first:
            return
        ours, theirs = self.reference.save(), self._engine.save()
        if ours != theirs:
            pairs = enumerate(itertools.zip_longest(ours, theirs, fillvalue=-1))
            at, values = next((at, values) for at, values in pairs if values[0] != values[1])
            self._first = Difference(sample, step, self._program.learners[0].name, f"checkpoint byte {at}", 0, *values)
            return
        self.reference.clear()
        self._engine.reset()
        try:
            self._engine.load(theirs)
        except RefusedCheckpointError as refusal:
            layer = self._program.learners[0].name
            self._first = Difference(sample, step, layer, "the status of loading", 0, Status.OK, refusal.status)
        self.after("loading", sample, step)

    def result(self, inputs: Array, labels: int | None) -> Exactness:
        agreement = 1 - self._wrong_spikes / max(self._spikes, 1)
        return Exactness(len(inputs), len(inputs) * inputs.shape[1], self._first, agreement, labels)


def _locate(
    program: Program, start: int, step: int, ours: tuple[Array, Array], theirs: tuple[Array, Array]
) -> Difference:
    """In the first sample that differs, the first word that the step computed wrongly."""
    expected, got = np.hstack(ours), np.hstack(theirs)
    row = int((expected != got).any(axis=1).argmax())
    order = [layer.name for layer in program.layers]
    fields = sorted(program.fields, key=lambda f: (order.index(f.layer), f.variable in (OUT, FLAGS)))
    returned = Field(program.output, "returned output", program.state_words, program[program.output].size)
    for field in [*fields, returned]:
        wanted, seen = expected[row, field.words], got[row, field.words]
        if (wanted != seen).any():
            neuron = int((wanted != seen).argmax())
            values = float(wanted[neuron]), float(seen[neuron])
            return Difference(start + row, step, field.layer, field.variable, neuron, *values)
    return Difference(start, step, program.output, "agreement of the state's CRC with its words", 0, 1, 0)
