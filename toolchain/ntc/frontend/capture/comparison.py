"""Holds a captured model against the run that it was read from."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ntc.data import Data, class_scores
from ntc.engines.numpy_models import FloatEngine
from ntc.errors import NtcError
from ntc.frontend.capture.captured import Captured
from ntc.frontend.capture.stepwise import StepwiseEngine
from ntc.frontend.capture.tensors import Tensor, torch
from ntc.ir.arrays import OUT, Array
from ntc.ir.graph import Graph
from ntc.verify.recording import MEMBRANE_TOLERANCE, match_recording

TOLERANCE = 1e-3  # of a sample's largest score or state; classes that are nearer may be ranked either way
FIRST_STEPS = 3  # in which the state is compared too


class Comparison:
    def __init__(self, captured: Captured, graph: Graph) -> None:
        self._captured, self._reading, self._graph = captured, captured.reading, graph
        self._inputs = captured.network.inputs.reshape(*captured.network.inputs.shape[:2], -1)
        self._ended = np.pad(self._inputs, ((0, 0), (0, self._reading.latency), (0, 0)))
        self._unending = replace(graph, class_rule=replace(graph.class_rule, latency=0))  # for the inputs alone
        self.rounded: list[int] = []  # the samples that match once their close calls are decided as float32 may have
        self.stepwise = False  # whether it matches only one step at a time

    def verify(self, sample: Tensor, opening: str) -> None:
        recordings = {(name, OUT): values for name, values in self.recorded.items()}
        match = match_recording(self._unending, Data(Path(), self._inputs, recordings=recordings))
        self.rounded, self.stepwise = list(match.rounded), not match.ok and self._matches_stepwise()
        if where := self._first_states_differ() if match.ok or self.stepwise else match.where:
            cause = "the module does something that ntc did not see, such as computing its first step in another way"
            if coarse := _coarse_type(sample):
                remedy = "capture `module.float()`, outside any autocast"
                cause = f"the module computes in {coarse}, which rounds too much; {remedy}"
            raise NtcError(f"{cause}. {opening} captured model first differs from it at {where}")
        if where := self._end_differs():
            raise NtcError(
                f"the module ends a sample in a way that ntc did not see; pad with zeros, by `F.pad` or a "
                f"convolution's `padding`. {opening} captured model first differs from it at {where}"
            )
        if self._scores_differ():
            raise NtcError(
                "the module's first or last steps add other values to its result than ntc's model does; pad and shift "
                f"only with zeros. {opening} captured model gives other scores for most samples"
            )
        for row in np.setdiff1d(self._misranked(), self.rounded)[:1]:
            raise NtcError(
                f"the module's result is rearranged or changed after it sums up the steps, so ntc would give other "
                f"classes; do that at each step. {opening} captured model ranks sample {row} differently"
            )

    @cached_property
    def recorded(self) -> dict[str, Array]:
        """The outputs that the run shows, by layer."""
        expected = self._captured.expected
        output = {} if expected is None else {self._graph.output: self._from_step_0(expected)}
        return output | self._captured.hidden_spikes

    @property
    def is_never_negative(self) -> bool:
        """Of a single output that the module sums up, such as a firing rate or a mean of probabilities."""
        scores = self._reading.scores
        return scores is not None and scores.shape[1] == 1 and bool(self._outputs.min() >= 0)

    def _from_step_0(self, values: Array) -> Array:
        """The module has no output yet in the first steps of a model that answers late."""
        first = self._reading.first
        return np.concatenate([self._outputs[:, :first], values], axis=1) if first else values

    @cached_property
    def _outputs(self) -> Array:
        return self._run(FloatEngine(self._graph))

    def _run(self, engine: FloatEngine) -> Array:
        outputs = np.zeros((*self._ended.shape[:2], self._graph[self._graph.output].size))
        for batch, step, values in engine.steps(self._ended):
            outputs[batch, step] = values
        return outputs

    def _matches_stepwise(self) -> bool:
        """Unstable neurons magnify float32's rounding, until no other arithmetic gives the module's spikes."""
        engine = StepwiseEngine(self._graph, self._captured.layers, self._captured.hidden_spikes)
        if not engine.followed:
            return False
        outputs, expected = (
            self._run(engine),
            self._captured.expected if self._reading.values is None else self._reading.values,
        )
        if expected is not None:
            error = abs(outputs[:, self._reading.first :][:, : expected.shape[1]] - expected)
            engine.count(error > MEMBRANE_TOLERANCE * abs(expected * 1.0).max())
        if engine.agrees:
            self._outputs = outputs
        return engine.agrees

    def _end_differs(self) -> str | None:
        """In the steps of the latency, where the run shows them."""
        samples = np.setdiff1d(np.arange(len(self._inputs)), self.rounded)
        if self.stepwise or not self._reading.latency or self._reading.values is None or not len(samples):
            return None
        recordings = {(self._graph.output, OUT): self._from_step_0(self._reading.values)}
        match = match_recording(self._graph, Data(Path(), self._ended, recordings=recordings)[samples])
        return None if match.ok else match.where

    def _scores_differ(self) -> bool:
        """Beyond a factor, as of a mean, and a constant for each sample, as of a log-softmax."""
        if self._reading.scores is None or not self._reading.proportional:
            return False
        scores = self._reading.scores.astype(np.float64), self._reading.rule.scores(self._outputs)
        theirs, ours = (each - each.mean(axis=1, keepdims=True) for each in map(class_scores, scores))
        factor = np.median((theirs * ours).sum(axis=1) / np.maximum((ours * ours).sum(axis=1), np.finfo(float).tiny))
        wrong = abs(theirs - factor * ours) > TOLERANCE * abs(scores[0]).max()
        return bool(wrong.any(axis=1).mean() > 0.5)  # a close call changes only a few samples

    def _misranked(self) -> Array:
        """The samples in which a result that sums up the steps ranks the classes otherwise than the class rule."""
        if self._reading.scores is None:
            return np.zeros(0, int)
        theirs, ours = self._reading.scores.astype(np.float64), self._reading.rule.scores(self._outputs)
        ahead = theirs[:, :, None] - theirs[:, None] > TOLERANCE * abs(theirs).max(axis=1)[:, None, None]
        return np.flatnonzero((ahead & ~(ours[:, :, None] > ours[:, None])).any(axis=(1, 2)))

    def _first_states_differ(self) -> str | None:
        """A first step that is written apart is taken for the usual one, and spikes may hide that it is not."""
        layers, engine = self._captured.layers, FloatEngine(self._unending)
        nodes = {layer.name: layer.equation.stored.get("v") for layer in layers.all}
        steps = FIRST_STEPS + max((node.first + node.lag for node in layers.step.nodes.values()), default=0)
        for batch, step, _ in engine.steps(self._inputs[:, :steps]):
            for layer, state in engine.state().items():
                if "v" in state and (node := nodes.get(layer)) and (seen := node.seen_at(step - node.lag)) is not None:
                    wrong = abs(state["v"] - seen[batch]) > TOLERANCE * abs(seen * 1.0).max() + 1e-6
                    if wrong.any(axis=1).mean() > 0.5:  # a close call changes only a few samples
                        return f"step {step}, in the state of layer {layer!r}"
        return None


def _coarse_type(sample: Tensor) -> object:
    """The module's number type, if that is narrower than float32."""
    device = sample.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else sample.dtype
    return dtype if torch.finfo(dtype).bits < torch.finfo(torch.float32).bits else None
