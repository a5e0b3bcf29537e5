"""integer == C == firmware: compares an engine with the integer model, in every word at every step."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntc.checkpoints.format import RefusedCheckpointError, Status
from ntc.engines.base import IntegerEngine
from ntc.engines.numpy_models import IntEngine
from ntc.engines.switches import Switch
from ntc.errors import amount
from ntc.ir.arrays import FLAGS, OUT, Array, Ints
from ntc.ir.learned import NO_LABEL
from ntc.ir.program import Field, Program
from ntc.verify.difference import Difference
from ntc.verify.probes import made_up_checkpoints, made_up_labels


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
        where = "every state word" if self.labels is None else "every state word and checkpoint byte"
        taught = f" with {self.labels:,} labels" if self.labels else ""
        samples = amount(self.samples, "sample")
        return f"bit-exact in {where}, over {self.steps:,} steps of {samples}{taught}"


def compare_exactly(
    engine: IntegerEngine,
    inputs: Array,
    labels: Array | None = None,
    switches: Sequence[Switch] = (),
    lengths: Ints | None = None,
) -> Exactness:
    """A model that learns goes through the samples in order, and is taught `labels`.

    Without any it gets made-up ones, and then takes a step from each of some made-up checkpoints.
    """
    program = engine.program
    if program.learners and program.classes and labels is not None:
        return compare_learning(engine, inputs, labels, switches=switches)
    if program.learners:
        made_up = made_up_labels(program.classes, len(inputs)) if program.classes else None
        return compare_learning(engine, inputs, made_up, switches=switches, probes=made_up_checkpoints(program))
    comparison = _Comparison(engine)
    reference = comparison.reference
    reference.max_batch = engine.max_batch = min(reference.max_batch, engine.max_batch)
    sides = (side.steps(inputs, switches, lengths) for side in (reference, engine))
    for (batch, step, expected), (_, _, got) in zip(*sides, strict=True):
        comparison.after_step(batch.start, step, expected, got)
    result = comparison.result(inputs, None)
    return result if lengths is None else replace(result, steps=int(lengths.sum()))


def compare_learning(
    engine: IntegerEngine,
    inputs: Array,
    labels: Array | None,
    *,
    start: bytes | None = None,
    in_order: bool = True,
    switches: Sequence[Switch] = (),
    probes: Iterable[bytes] = (),
) -> Exactness:
    """From the checkpoint `start`, if there is one; unless `in_order`, every sample starts from there.
    Then it takes one step, and one label, from each of the checkpoints `probes`.

    At the end the engine saves, forgets and loads, which leaves it with what it learned.
    """
    comparison = _Comparison(engine)
    reference, last = comparison.reference, inputs.shape[1] - 1
    comparison.restart(start)
    first = reference.save()
    for sample, frames in enumerate(inputs):
        if not in_order and (any(switch.tick for switch in switches) or reference.save() != first):
            comparison.restart(start)
        reference.clear()
        engine.clear()
        for step, frame in enumerate(frames[:, None]):
            for side in (reference, engine):
                side.set_switches(switches, step + in_order * sample * len(frames))
                side.tell_end(step, len(frames))
            comparison.after_step(sample, step, reference.step(frame), engine.step(frame))
        if labels is not None:
            reference.learn(labels[sample])
            engine.learn(labels[sample])
            comparison.after("learning", sample, last)
    for checkpoint in probes:
        comparison.restart(checkpoint)
        for side in (reference, engine):
            side.step(inputs[-1, :1])
            if labels is not None:
                side.learn(labels[0])
        comparison.after("a step from a made-up checkpoint", len(inputs) - 1, last)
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

    def restart(self, checkpoint: bytes | None) -> None:
        self.reference.reset()
        self._engine.reset()
        if checkpoint is not None:
            self._load(checkpoint, 0, 0)

    def after_step(self, start: int, step: int, expected: Array, got: Array) -> None:
        engine, words = self._engine, self.reference.words()
        ours = theirs = words[:, : self._program.signal_words][:, self._is_spike]
        if not (engine.matches(words) and np.array_equal(expected, got)):
            theirs = engine.signals()[:, self._is_spike]
            if self._first is None or self._first.sample > start:
                found = locate(self._program, start, step, (words, expected), (engine.words(), got))
                self._first = found if self._first is None or found.sample < self._first.sample else self._first
        self._spikes += int(np.count_nonzero(ours | theirs))
        self._wrong_spikes += int(np.count_nonzero(ours != theirs))

    def after(self, event: str, sample: int, step: int) -> None:
        words = self.reference.words()
        if self._first is None and not self._engine.matches(words):
            nothing = np.zeros((1, self._program[self._program.output].size))
            found = locate(self._program, sample, step, (words, nothing), (self._engine.words(), nothing))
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
        self.restart(None)
        self._load(ours, sample, step)

    def _load(self, checkpoint: bytes, sample: int, step: int) -> None:
        self.reference.load(checkpoint)
        try:
            self._engine.load(checkpoint)
        except RefusedCheckpointError as refusal:
            layer = self._program.learners[0].name
            refused = Difference(sample, step, layer, "the status of loading", 0, Status.OK, refusal.status)
            self._first = self._first or refused
        self.after("loading", sample, step)

    def result(self, inputs: Array, labels: int | None) -> Exactness:
        agreement = 1 - self._wrong_spikes / max(self._spikes, 1)
        return Exactness(len(inputs), len(inputs) * inputs.shape[1], self._first, agreement, labels)


def locate(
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
