"""A traced network as the files of a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ntc.files import stamp, stamped_npz
from ntc.frontend.capture.divergence import Bounds
from ntc.frontend.capture.list_writer import ListWriter
from ntc.frontend.capture.network import Network
from ntc.frontend.capture.nir_writer import NirWriter, NotInNir
from ntc.frontend.capture.unrolled.layers import Layers
from ntc.frontend.load import load_nir
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.frontend.yaml_writer import net_yaml
from ntc.ir.arrays import Array
from ntc.ir.class_rule import SUM

VERB = "capture"
BANNER = f"Written by `ntc.capture` ({stamp(VERB)}). Once you edit it, ntc will not replace it."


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
    def hidden_spikes(self) -> dict[str, Array]:
        hidden = (layer for layer in self.layers.all if layer is not self.layers.output)
        return {x.name: x.seen for x in hidden if x.value and x.value.is_spike and x.seen is not None}

    @property
    def expected(self) -> Array | None:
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
        arrays |= {} if self.expected is None else {"expected": self.expected}
        return arrays | {f"{name}.spikes": spikes.astype(np.float32) for name, spikes in self.hidden_spikes.items()}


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
        self.bounds: Bounds = {}  # they change no output, and so do not count in `is_same`

    def wait_for_encoders(self, latency: int) -> None:
        self._writer = ListWriter(self.layers, self.model.name, latency)
        self.stated["latency"] = self.reading.latency + latency

    def model_file(self) -> bytes:
        return stamped_npz(self._writer.arrays, VERB)

    def net_yaml(self, folder: Path, stated: Mapping[str, Any]) -> bytes:
        data = self.net.with_suffix(".npz").name
        return self._writer.net_yaml({"name": None, "data": data, **stated, **self.stated}, BANNER, self.bounds)

    def is_same(self, other: Captured) -> bool:
        return isinstance(other, AsList) and self.stated == other.stated and self._writer.writes_same(other._writer)
