"""A traced network as the files of a model, and the check of that model against the run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ntc.data import Data
from ntc.engines.numpy_models import FloatEngine
from ntc.errors import NtcError
from ntc.files import stamp, stamped_npz
from ntc.frontend.capture.list_writer import ListWriter
from ntc.frontend.capture.network import Network
from ntc.frontend.capture.nir_writer import NirWriter
from ntc.frontend.capture.outputs import Output
from ntc.frontend.capture.tensors import Tensor, torch
from ntc.frontend.capture.unrolled.choice import Unrolled
from ntc.frontend.load import load_nir
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.frontend.yaml_writer import net_yaml
from ntc.ir.arrays import OUT, Array
from ntc.ir.graph import Graph
from ntc.verify.recording import RecordingMatch, match_recording

VERB = "capture"
BANNER = f"Written by `ntc.capture` ({stamp(VERB)}). Once you edit it, ntc will not replace it."
SCORE_TOLERANCE = 1e-3  # of a sample's largest score; classes that are nearer may be ranked either way


class Captured(ABC):
    model: Path  # beside net.yaml
    spikes: Mapping[str, Array]  # of the hidden layers
    expected: Array | None  # the output at each step, if the run shows it

    def __init__(self, network: Network, net: Path) -> None:
        self.network, self.net = network, net

    @staticmethod
    def of(network: Network, net: Path) -> "Captured":
        return AsList(network, net) if isinstance(network.output, Unrolled) else AsNir(network, net)

    @abstractmethod
    def model_file(self) -> bytes: ...

    @abstractmethod
    def net_yaml(self, folder: Path, stated: Mapping[str, Any]) -> bytes:
        """The model and the data are in `folder` by now."""

    @abstractmethod
    def is_same(self, other: "Captured") -> bool: ...

    def in_users_terms(self, message: str) -> str:
        return message

    def clipped_at(self, match: RecordingMatch) -> int | None:
        """The module's cap on spikes, if that is what the first difference shows."""
        return None

    def recording(self) -> dict[str, Array]:
        hidden = {f"{name}.spikes": spikes for name, spikes in self.spikes.items()}
        return {
            "inputs": self.network.inputs,
            **({} if self.expected is None else {"expected": self.expected}),
            **hidden,
        }

    def outputs(self, graph: Graph) -> dict[str, Array]:
        return {**({} if self.expected is None else {graph.output: self.expected}), **self.spikes}

    def data(self, graph: Graph) -> Data:
        recordings = {(name, OUT): values for name, values in self.outputs(graph).items()}
        return Data(Path(), self.network.inputs.reshape(*self.network.inputs.shape[:2], -1), recordings=recordings)

    def match(self, graph: Graph) -> RecordingMatch:
        return match_recording(graph, self.data(graph))

    def verify(self, graph: Graph, sample: Tensor, opening: str) -> list[int]:
        """The samples that match only once their close calls are decided as float32 may have."""
        match = self.match(graph)
        if match.ok:
            return list(match.rounded)
        cause = "the module does something that ntc did not see, such as changing its parameters while it runs"
        if cap := self.clipped_at(match):
            cause = f"the module clips at {cap} spikes a step, which ntc's neurons do not; train it with a higher cap"
        elif coarse := _coarse_type(sample):
            remedy = "capture `module.float()`, outside any autocast"
            cause = f"the module computes in {coarse}, which rounds too much; {remedy}"
        raise NtcError(f"{cause}. {opening} captured model first differs from it at {match.where}")


class AsNir(Captured):
    def __init__(self, network: Network, net: Path) -> None:
        super().__init__(network, net)
        assert isinstance(network.output, Output)
        self.writer = NirWriter(network)
        self.model, self.spikes, self.expected = net.with_suffix(".nir"), self.writer.spikes, network.output.values

    def model_file(self) -> bytes:
        return self.writer.content(BANNER)

    def net_yaml(self, folder: Path, stated: Mapping[str, Any]) -> bytes:
        """As `ntc init` would write it."""
        model, data, nodes = folder / self.model.name, folder / self.net.with_suffix(".npz").name, self.writer.options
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
        return isinstance(other, AsNir) and self.writer.writes_same(other.writer)

    def in_users_terms(self, message: str) -> str:
        return self.writer.in_users_terms(message)

    def clipped_at(self, match: RecordingMatch) -> int | None:
        assert match.difference is not None
        cap = self.writer.options.get(match.difference.layer, {}).get("max_spikes")
        return cap if cap == match.difference.expected else None


class AsList(Captured):
    def __init__(self, network: Network, net: Path) -> None:
        super().__init__(network, net)
        assert isinstance(network.output, Unrolled)
        layers, self._reading = network.output.layers, network.output.reading
        self.model = net.with_suffix(".weights.npz")
        self.writer = ListWriter(network.output, self.model.name)
        self.spikes = self.writer.spikes
        self.expected = layers.seen.get(layers.output) if self._reading.values is None else self._reading.values

    def model_file(self) -> bytes:
        return stamped_npz(self.writer.arrays, VERB)

    def net_yaml(self, folder: Path, stated: Mapping[str, Any]) -> bytes:
        return self.writer.net_yaml({"name": None, "data": self.net.with_suffix(".npz").name, **stated}, BANNER)

    def is_same(self, other: Captured) -> bool:
        return isinstance(other, AsList) and self.writer.writes_same(other.writer)

    def verify(self, graph: Graph, sample: Tensor, opening: str) -> list[int]:
        """A result that sums up the steps must also rank the classes as the model's class rule does."""
        rounded, returned = super().verify(graph, sample, opening), self._reading.scores
        if returned is None:
            return rounded
        inputs = self.data(graph).inputs
        outputs = np.zeros((*inputs.shape[:2], graph[graph.output].size))
        for batch, step, values in FloatEngine(graph).steps(inputs):
            outputs[batch, step] = values
        theirs, ours = returned.astype(np.float64), self._reading.rule.scores(outputs)
        ahead = theirs[:, :, None] - theirs[:, None] > SCORE_TOLERANCE * abs(theirs).max(axis=1)[:, None, None]
        wrong = np.flatnonzero((ahead & ~(ours[:, :, None] > ours[:, None])).any(axis=(1, 2)))
        for row in np.setdiff1d(wrong, rounded)[:1]:
            raise NtcError(
                f"the module's result is rearranged or changed after it sums up the steps, so ntc would give other "
                f"classes; do that at each step. {opening} captured model ranks sample {row} differently"
            )
        return rounded


def _coarse_type(sample: Tensor) -> object:
    """The module's number type, if that is narrower than float32."""
    device = sample.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else sample.dtype
    return dtype if torch.finfo(dtype).bits < torch.finfo(torch.float32).bits else None
