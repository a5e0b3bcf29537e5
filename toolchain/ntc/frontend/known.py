"""The labelled data that a learner starts from."""

from dataclasses import replace
from pathlib import Path

from ntc.data import Data
from ntc.frontend.calibration import calibrated
from ntc.frontend.data.file import read_data
from ntc.frontend.data.layout import Shape
from ntc.frontend.schema import NetSpec
from ntc.ir.graph import Graph
from ntc.ir.learner import Learner


def with_known_as_data(spec: NetSpec, folder: Path) -> NetSpec:
    """Without `data`, a `known` file settles the model, which is then the same whatever samples are run."""
    names = (entry.get("known") for entry in spec.layers or [])
    first = next((name for name in names if isinstance(name, str) and (folder / name).is_file()), None)
    return spec.model_copy(update={"data": spec.data or first})


def taught_known(graph: Graph, shape: Shape, own: Data | None) -> Graph:
    shape = replace(shape, known_columns=own.columns if own else ())
    for path in dict.fromkeys(layer.known for layer in graph.layers if isinstance(layer, Learner) and layer.known):
        graph = calibrated(graph, own if own and own.path == path else read_data(path, shape), path)
    return graph
