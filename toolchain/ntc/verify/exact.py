"""integer == C == firmware: compares an engine with the integer model, in every word at every step."""

from dataclasses import dataclass

import numpy as np

from ntc.engines.base import IntegerEngine
from ntc.engines.numpy_models import IntEngine
from ntc.ir.arrays import FLAGS, OUT, Array
from ntc.ir.program import Field, Program
from ntc.verify.difference import Difference


@dataclass(frozen=True)
class Exactness:
    samples: int
    steps: int  # in all
    difference: Difference | None
    spike_agreement: float  # of the places where either side spikes, the share where both agree

    @property
    def ok(self) -> bool:
        return self.difference is None

    def __str__(self) -> str:
        if self.difference:
            return f"first differs at {self.difference}"
        return f"bit-exact in every state word, over {self.steps:,} steps of {self.samples:,} samples"


def compare_exactly(engine: IntegerEngine, inputs: Array) -> Exactness:
    program = engine.program
    reference = IntEngine(program)
    reference.max_batch = engine.max_batch
    is_spike = np.zeros(program.signal_words, bool)
    for field in program.fields:
        if field.variable == OUT and program[field.layer].format.kind != "analog":
            is_spike[field.words] = True

    first, spikes, wrong_spikes = None, 0, 0
    for (batch, step, expected), (_, _, got) in zip(reference.steps(inputs), engine.steps(inputs), strict=True):
        words = reference.words()
        ours = theirs = words[:, : program.signal_words][:, is_spike]
        if not (engine.matches(words) and np.array_equal(expected, got)):
            theirs = engine.signals()[:, is_spike]
            if first is None or first.sample > batch.start:
                found = _locate(program, batch.start, step, (words, expected), (engine.words(), got))
                first = found if first is None or found.sample < first.sample else first
        spikes += int(np.count_nonzero(ours | theirs))
        wrong_spikes += int(np.count_nonzero(ours != theirs))
    return Exactness(len(inputs), len(inputs) * inputs.shape[1], first, 1 - wrong_spikes / max(spikes, 1))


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
