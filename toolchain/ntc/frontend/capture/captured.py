"""A traced network as the files of a model, and the check of that model against the run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.errors import NtcError
from ntc.files import stamp, stamped_npz
from ntc.frontend.capture.list_writer import ListWriter
from ntc.frontend.capture.network import Network
from ntc.frontend.capture.nir_writer import NirWriter, NotInNir
from ntc.frontend.capture.tensors import Tensor, torch
from ntc.frontend.capture.unrolled.layers import Layers
from ntc.frontend.load import load_nir
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.frontend.yaml_writer import net_yaml
from ntc.ir.arrays import OUT, Array
from ntc.ir.class_rule import SUM
from ntc.ir.graph import Graph
from ntc.verify.recording import RecordingMatch, match_recording

VERB = "capture"
BANNER = f"Written by `ntc.capture` ({stamp(VERB)}). Once you edit it, ntc will not replace it."
TOLERANCE = 1e-3  # of a sample's largest score or state; classes that are nearer may be ranked either way
FIRST_STEPS = 3  # in which the state is compared too


class Captured(ABC):
    model: Path  # beside net.yaml

    def __init__(self, network: Network, layers: Layers, net: Path) -> None:
        self.network, self.layers, self.net, self.reading = network, layers, net, network.output.reading
        rule, latency = self.reading.rule, self.reading.latency
        self.stated: dict[str, Any] = {"latency": latency} if latency else {}
        if self.reading.scores is not None or rule != SUM:  # or else the outputs may be those of a regression
            self.stated["class"] = {"by": rule.by, "skip": rule.skip} if rule.skip else rule.by
        if self.reading.scores is None and rule.by == "sum" and rule.skip:
            del self.stated["class"]["by"]

    @staticmethod
    def of(network: Network, net: Path, as_nir: bool) -> "Captured":
        """`as_nir` holds only where NIR has the layers, and the class is the highest total."""
        reading = network.output.reading
        if as_nir and reading.rule == SUM and not reading.latency:
            try:
                return AsNir(network, net)
            except NotInNir:
                pass
        return AsList(network, net)

    @abstractmethod
    def model_file(self) -> bytes: ...

    @abstractmethod
    def net_yaml(self, folder: Path, stated: Mapping[str, Any]) -> bytes:
        """The model and the data are in `folder` by now."""

    @abstractmethod
    def is_same(self, other: "Captured") -> bool: ...

    def in_users_terms(self, message: str) -> str:
        return message

    @property
    def _hidden_spikes(self) -> dict[str, Array]:
        hidden = (layer for layer in self.layers.all if layer is not self.layers.output)
        return {x.name: x.seen for x in hidden if x.value and x.value.is_spike and x.seen is not None}

    @property
    def _expected(self) -> Array | None:
        """The output from the reading's first step to the input's end, if the run shows it."""
        first, seen, steps = self.reading.first, self.layers.output.seen, self.network.inputs.shape[1]
        if self.reading.values is not None:
            return self.reading.values[:, : steps - first]
        return None if seen is None else seen[:, first:]

    def recording(self) -> dict[str, Array]:
        """A model that answers late has other steps than the module, and so gets only the inputs."""
        arrays = {"inputs": self.network.inputs}
        if self.reading.first or self.reading.latency:
            return arrays
        arrays |= {} if self._expected is None else {"expected": self._expected}
        return arrays | {f"{name}.spikes": spikes.astype(np.float32) for name, spikes in self._hidden_spikes.items()}

    def outputs(self, graph: Graph) -> dict[str, Array]:
        if (expected := self._expected) is not None and self.reading.first:
            expected = np.concatenate([self._run(graph)[:, : self.reading.first], expected], axis=1)
        return {**({} if expected is None else {graph.output: expected}), **self._hidden_spikes}

    @property
    def _inputs(self) -> Array:
        return self.network.inputs.reshape(*self.network.inputs.shape[:2], -1)

    @property
    def _ended(self) -> Array:
        return np.pad(self._inputs, ((0, 0), (0, self.reading.latency), (0, 0)))

    def _run(self, graph: Graph) -> Array:
        inputs = self._ended
        outputs = np.zeros((*inputs.shape[:2], graph[graph.output].size))
        for batch, step, values in FloatEngine(graph).steps(inputs):
            outputs[batch, step] = values
        return outputs

    def match(self, graph: Graph) -> RecordingMatch:
        recordings = {(name, OUT): values for name, values in self.outputs(graph).items()}
        return match_recording(_unending(graph), Data(Path(), self._inputs, recordings=recordings))

    def verify(self, graph: Graph, sample: Tensor, opening: str) -> list[int]:
        """The samples that match only once their close calls are decided as float32 may have."""
        match = self.match(graph)
        if where := self._first_states_differ(graph) if match.ok else match.where:
            cause = "the module does something that ntc did not see, such as computing its first step in another way"
            if coarse := _coarse_type(sample):
                remedy = "capture `module.float()`, outside any autocast"
                cause = f"the module computes in {coarse}, which rounds too much; {remedy}"
            raise NtcError(f"{cause}. {opening} captured model first differs from it at {where}")
        if where := self._end_differs(graph, np.setdiff1d(np.arange(len(self._inputs)), match.rounded)):
            raise NtcError(
                f"the module ends a sample in a way that ntc did not see; pad with zeros, by `F.pad` or a "
                f"convolution's `padding`. {opening} captured model first differs from it at {where}"
            )
        if self._scores_differ(graph):
            raise NtcError(
                "the module's first or last steps add other values to its result than ntc's model does; pad and shift "
                f"only with zeros. {opening} captured model gives other scores for most samples"
            )
        for row in np.setdiff1d(self._misranked(graph), match.rounded)[:1]:
            raise NtcError(
                f"the module's result is rearranged or changed after it sums up the steps, so ntc would give other "
                f"classes; do that at each step. {opening} captured model ranks sample {row} differently"
            )
        return list(match.rounded)

    def _end_differs(self, graph: Graph, samples: Array) -> str | None:
        """In the steps of the latency, where the run shows them."""
        if not self.reading.latency or self.reading.values is None or not len(samples):
            return None
        expected = np.concatenate([self._run(graph)[:, : self.reading.first], self.reading.values], axis=1)
        match = match_recording(graph, Data(Path(), self._ended, recordings={(graph.output, OUT): expected})[samples])
        return None if match.ok else match.where

    def _scores_differ(self, graph: Graph) -> bool:
        """Beyond a factor, as of a mean, and a constant for each sample, as of a log-softmax."""
        if self.reading.scores is None or not self.reading.proportional:
            return False
        scores = self.reading.scores.astype(np.float64), self.reading.rule.scores(self._run(graph))
        theirs, ours = (each - each.mean(axis=1, keepdims=True) for each in scores)
        factor = np.median((theirs * ours).sum(axis=1) / np.maximum((ours * ours).sum(axis=1), np.finfo(float).tiny))
        wrong = abs(theirs - factor * ours) > TOLERANCE * abs(scores[0]).max()
        return bool(wrong.any(axis=1).mean() > 0.5)  # a close call changes only a few samples

    def _misranked(self, graph: Graph) -> Array:
        """The samples in which a result that sums up the steps ranks the classes otherwise than the class rule."""
        if self.reading.scores is None:
            return np.zeros(0, int)
        theirs, ours = self.reading.scores.astype(np.float64), self.reading.rule.scores(self._run(graph))
        ahead = theirs[:, :, None] - theirs[:, None] > TOLERANCE * abs(theirs).max(axis=1)[:, None, None]
        return np.flatnonzero((ahead & ~(ours[:, :, None] > ours[:, None])).any(axis=(1, 2)))

    def _first_states_differ(self, graph: Graph) -> str | None:
        """A first step that is written apart is taken for the usual one, and spikes may hide that it is not."""
        engine, nodes = FloatEngine(_unending(graph)), {x.name: x.equation.stored.get("v") for x in self.layers.all}
        steps = FIRST_STEPS + max((node.first + node.lag for node in self.layers.step.nodes.values()), default=0)
        for batch, step, _ in engine.steps(self._inputs[:, :steps]):
            for layer, state in engine.state().items():
                if "v" in state and (node := nodes.get(layer)) and (seen := node.seen_at(step - node.lag)) is not None:
                    wrong = abs(state["v"] - seen[batch]) > TOLERANCE * abs(seen * 1.0).max() + 1e-6
                    if wrong.any(axis=1).mean() > 0.5:  # a close call changes only a few samples
                        return f"step {step}, in the state of layer {layer!r}"
        return None


class AsNir(Captured):
    def __init__(self, network: Network, net: Path) -> None:
        super().__init__(network, network.output.layers(clocked=True), net)
        self.model, self._writer = net.with_suffix(".nir"), NirWriter(self.layers)

    def model_file(self) -> bytes:
        return self._writer.content(BANNER)

    def net_yaml(self, folder: Path, stated: Mapping[str, Any]) -> bytes:
        """As `ntc init` would write it."""
        model, data, nodes = folder / self.model.name, folder / self.net.with_suffix(".npz").name, self._writer.options
        source = YamlSource(folder / self.net.name)
        spec = source.validate(NetSpec, {"model": model.name, "framework": "nir", "dt": 1, "nodes": nodes, **stated})
        loaded = load_nir(model, spec, source, data)
        assert loaded.conventions is not None
        by_node = {
            layer.name: {
                **{key: value for key, value in nodes.get(layer.name, {}).items() if key in ("emit", "max_spikes")},
                **layer.assumed,
                **loaded.graph.measured.get(layer.name, {}),
            }
            for layer in loaded.program.layers
        }
        paths = {"model": model.name, "data": data.name}
        return net_yaml(loaded.conventions, loaded.graph.layers[0], paths, by_node, VERB).encode()

    def is_same(self, other: Captured) -> bool:
        return isinstance(other, AsNir) and self._writer.writes_same(other._writer)

    def in_users_terms(self, message: str) -> str:
        return self._writer.in_users_terms(message)


class AsList(Captured):
    def __init__(self, network: Network, net: Path) -> None:
        super().__init__(network, network.output.layers(), net)
        self.model = net.with_suffix(".weights.npz")
        self._writer = ListWriter(self.layers, self.model.name)

    def wait_for_encoders(self, latency: int) -> None:
        self._writer = ListWriter(self.layers, self.model.name, latency)
        self.stated["latency"] = self.reading.latency + latency

    def model_file(self) -> bytes:
        return stamped_npz(self._writer.arrays, VERB)

    def net_yaml(self, folder: Path, stated: Mapping[str, Any]) -> bytes:
        data = self.net.with_suffix(".npz").name
        return self._writer.net_yaml({"name": None, "data": data, **stated, **self.stated}, BANNER)

    def is_same(self, other: Captured) -> bool:
        return isinstance(other, AsList) and self.stated == other.stated and self._writer.writes_same(other._writer)


def _unending(graph: Graph) -> Graph:
    """For inputs without the steps of the latency."""
    return replace(graph, class_rule=replace(graph.class_rule, latency=0))


def _coarse_type(sample: Tensor) -> object:
    """The module's number type, if that is narrower than float32."""
    device = sample.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else sample.dtype
    return dtype if torch.finfo(dtype).bits < torch.finfo(torch.float32).bits else None
