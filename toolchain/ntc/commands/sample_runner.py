"""How a command takes a model through its samples: whether it learns, and which checkpoints it starts and ends with."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ntc.checkpoints.files import check_replaceable, read_checkpoint, write_checkpoint
from ntc.commands.result import Lines
from ntc.data import Data
from ntc.engines.base import Engine, IntegerEngine
from ntc.engines.numpy_models import IntEngine
from ntc.engines.switches import Switch, read_switch
from ntc.errors import NtcError
from ntc.frontend.load import Model
from ntc.ir.arrays import Array, Floats
from ntc.ir.learned import NO_LABEL
from ntc.ir.learner import FREEZE, Learner
from ntc.ir.protocols import FreezesOtherwise, is_refitted
from ntc.passes.rounding_data import unseen
from ntc.verify.agreement import Agreement, measure_agreement
from ntc.verify.ranges import RangeWatch


@dataclass
class SampleRunner:
    """In order, one instance carries what it learns from sample to sample, and is taught each label after it has
    answered. Otherwise every sample starts from the same state, and no label is taught."""

    model: Model
    learns: bool  # whether the model can
    in_order: bool
    labels: Array | None  # to teach
    start: bytes | None
    save: Path | None
    switches: Sequence[Switch] = ()
    frozen: bool = False
    clipped: int | None = None
    kept: Path | None = None  # where the checkpoint went that `save` held before

    @staticmethod
    def of(
        model: Model,
        samples: Data | None,
        learn: bool | None = None,
        load: Path | None = None,
        save: Path | None = None,
        switches: Sequence[str] = (),
    ) -> "SampleRunner":
        """Unless `learn` says, a run is in order if it has labels to teach or a checkpoint to save.

        With `learn` False, the layers that learn as they step are frozen too, until one of `switches` says otherwise.
        """
        learners = [layer for layer in model.graph.layers if isinstance(layer, Learner)]
        learns = bool(learners)
        labels = samples.labels if samples is not None and model.shape.classes else None
        if learn and not learns:
            raise NtcError("no layer of this model learns; leave out --learn, or add a `classifier`")
        if learn and model.shape.classes and labels is None:
            raise NtcError("there is nothing to learn from; give data with `labels`, one class for each sample")
        if learn is False and save:
            raise NtcError("with --no-learn there is nothing new to save; leave out one of the two")
        if save:
            check_replaceable(save, model.program)
        if save and samples is not None and model.shape.classes and labels is None and not load:
            raise NtcError(f"{samples.path}: it has no `labels`, so nothing would be learned to save; add them")
        start = read_checkpoint(load, model.program) if load else None
        in_order = (labels is not None or save is not None) if learn is None else learn
        stated = [switch for text in switches for switch in read_switch(text, model.program)]
        if stated and samples is not None:
            _check_due(stated, samples, in_order)
        freezing = [Switch(0, layer.name, *pair) for layer in learners for pair in _frozen(layer).items()]
        schedule = [*freezing, *stated] if learn is False else stated
        return SampleRunner(
            model, learns, in_order, labels if in_order else None, start, save, schedule, learn is False and not stated
        )

    def play(self, engine: Engine, samples: Data) -> Iterator[tuple[slice, int, Floats]]:
        """As `Engine.steps` does."""
        for batch in [slice(0, 1)] if self.in_order else engine.batches(len(samples)):
            engine.reset(batch.stop - batch.start)
            if self.start is not None:
                engine.load(self.start)
            before = self._clipped_so_far(engine)
            if self.in_order:
                yield from engine.steps_in_order(samples.inputs, self.labels, self.switches)
            else:
                for step in range(samples.inputs.shape[1]):
                    engine.set_switches(self.switches, step)
                    engine.tell_end(step, samples.steps[batch])
                    yield batch, step, engine.step(samples.inputs[batch, step])
            if self.learns and isinstance(engine, IntegerEngine):
                self.clipped = (self.clipped or 0) + engine.clipped() - before

    def agreement(self, samples: Data) -> tuple[Agreement | None, list[str]]:
        """With the float model, unless that cannot load the checkpoint; and the values that left their range."""
        graph, program = self.model.graph, self.model.program
        if self.start is not None and any(is_refitted(layer) for layer in program.learners):
            engine, watch = IntEngine(program), RangeWatch(program, samples)
            for batch, step, _ in self.play(engine, samples):
                watch.observe(engine, batch, step)
            return None, watch.alerts
        agreement = self._measured(samples)
        if not (fresh := unseen(graph, samples.inputs)).all():
            others = replace(self, labels=None if self.labels is None else self.labels[fresh])
            part = others._measured(samples[fresh]) if fresh.any() else None
            agreement = agreement.with_held_out(part, int((~fresh).sum()))
        return agreement, agreement.alerts

    def _measured(self, samples: Data) -> Agreement:
        play = self.play if self.in_order or self.start is not None or self.switches else None
        return measure_agreement(self.model.graph, self.model.program, samples, play)

    def save_from(self, engine: Engine) -> None:
        """Writes the checkpoint, if one was asked for."""
        if self.save:
            self.kept = write_checkpoint(self.save, engine.save(), self.model.program, self.start)

    def facts(self) -> dict[str, object]:
        if not self.learns:
            return {}
        files = {"checkpoint": self.save and str(self.save), "kept": self.kept and str(self.kept)}
        return {"labels_taught": self._taught, "clipped": self.clipped, **files}

    def lines(self) -> Lines:
        if not self.learns:
            return []
        how = "carried from sample to sample" if self.in_order else "not carried between samples"
        how = "frozen" if self.frozen else how
        how += f"; {self._taught:,} labels, each taught after its sample was scored" * bool(self._taught)
        clipped = [] if self.clipped is None else [("clipped", f"{self.clipped:,} stores")]
        files = [(label, str(path)) for label, path in (("saved", self.save), ("kept the old", self.kept)) if path]
        return [("learning", how), *clipped, *files]

    @property
    def _taught(self) -> int:
        return 0 if self.labels is None else int(np.count_nonzero(self.labels != NO_LABEL))

    def _clipped_so_far(self, engine: Engine) -> int:
        return engine.clipped() if self.learns and isinstance(engine, IntegerEngine) else 0


def _check_due(switches: Sequence[Switch], samples: Data, in_order: bool) -> None:
    ticks = samples.inputs.shape[1] * (len(samples) if in_order else 1)
    if (last := max(switch.tick for switch in switches)) >= ticks:
        span = "the run" if in_order else "each sample, which starts afresh without --learn,"
        raise NtcError(f"--switch at tick {last:,} would never happen: {span} has the ticks 0..{ticks - 1:,}")


def _frozen(layer: Learner) -> Mapping[str, int]:
    if isinstance(layer, FreezesOtherwise):
        return layer.frozen
    return {FREEZE: 1} if FREEZE in layer.controls else {}
