"""The networks that are timed, and their first samples."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import ntc
from ntc.frontend.load import load
from ntc.ir.arrays import Array
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.ops.neurons.integer import IntNeurons
from ntc.ops.neurons.model import Neurons
from ntc.ops.synapses.model import Synapses
from ntc.passes.lower import lower
from ntc_hil.zig import cache_folder

ROOT = Path(__file__).parents[2]

# By the first word of a name, where that is not the framework itself.
FRAMEWORKS = {"braille": "snntorch", "neurobench": "snntorch", "paper": "sinabs", "vowels": "snntorch"}
REFERENCE = (
    "braille_subtract",
    "snntorch_vowels_rsynaptic",
    "snntorch_mnist_rate",
    "neurobench_keywords",
    "snntorch_mnist_conv",
    "paper_nmnist_cnn",
)


@dataclass(frozen=True, eq=False)
class Workload:
    name: str
    graph: Graph
    program: Program
    inputs: Array  # [samples, steps, n]

    @property
    def neurons(self) -> list[IntNeurons]:
        return [layer for layer in self.program.layers if isinstance(layer, IntNeurons)]

    @property
    def convolves(self) -> bool:
        return any(group.window for layer in self.neurons for group in layer.parameters.synapses)

    @property
    def weight_bits(self) -> int:
        """That the peers store."""
        return max(8, *(group.bits for layer in self.neurons for group in layer.parameters.synapses))

    @property
    def dense_macs(self) -> int:
        groups = [group for layer in self.neurons for group in layer.parameters.synapses]
        return sum(group.weights.size * group.repeats for group in groups)


def model_files(folder: Path | None, names: list[str] | None) -> dict[str, Path]:
    """By name: the NIR files in a folder of reference models, or else the project's own. Each has a data.npz."""
    found = {path.parent.name: path for path in sorted((folder or ROOT / "tests/models").glob("*/model.nir"))}
    if folder is None:
        found = {"vowels": ROOT / "examples/vowels/vowels.nir", **found}
    names = names or list(found if folder is None else REFERENCE)
    if missing := [name for name in names if name not in found]:
        raise SystemExit(f"there is no workload {', '.join(missing)}; choose from {', '.join(found) or 'nothing'}")
    return {name: found[name] for name in names}


def net_file(name: str, model: Path, bits: int) -> Path:
    """What `ntc init` writes. It is kept, as it takes some seconds. A model that convolves gets 16-bit state."""
    state = 16 if name.endswith(("_conv", "_cnn")) else 32
    data = model.with_name("data.npz")
    key = hashlib.sha256(str(model.resolve()).encode() + model.read_bytes() + data.read_bytes()).hexdigest()[:16]
    settled = cache_folder() / "benchmarks" / f"{name}-{state}-{key}.yaml"
    if not settled.exists():
        settled.parent.mkdir(exist_ok=True)
        first_word = name.split("_")[0]
        ntc.init(model, data=data, framework=FRAMEWORKS.get(first_word, first_word), state=state, output=settled)
    net = settled.with_suffix(f".{bits}.yaml")
    net.write_text(re.sub(r"weights: \d+", f"weights: {bits}", settled.read_text(), count=1))
    return net


def load_workload(name: str, model: Path, bits: int, samples: int, keep: float = 1) -> Workload:
    loaded = load(net_file(name, model, bits))
    assert loaded.data is not None
    graph = loaded.graph if keep == 1 else pruned(loaded.graph, keep)
    return Workload(name, graph, loaded.program if keep == 1 else lower(graph), loaded.data.inputs[:samples])


def pruned(graph: Graph, keep: float) -> Graph:
    """With all but the largest share of each matrix set to zero."""

    def thinned(group: Synapses) -> Synapses:
        sizes = abs(group.weights)
        return replace(group, weights=group.weights * (sizes >= np.quantile(sizes, 1 - keep)))

    layers = (
        replace(layer, synapses=tuple(map(thinned, layer.synapses))) if isinstance(layer, Neurons) else layer
        for layer in graph.layers
    )
    return replace(graph, layers=tuple(layers))
