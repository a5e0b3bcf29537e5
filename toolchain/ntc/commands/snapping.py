"""Hands a model back with quantised parameters, as a NIR file and the net.yaml that compiles it."""

import dataclasses
from pathlib import Path

from ntc.certificates.network import Network
from ntc.commands.result import Result
from ntc.errors import NtcError
from ntc.files import check_writable, stamp, write_stamped
from ntc.frontend.drafts import draft_folder, load_draft
from ntc.frontend.load import NIR_SUFFIXES, Model
from ntc.frontend.nir_writer import dense_layers, nir_bytes, settings
from ntc.frontend.yaml_writer import settings_yaml
from ntc.ir.graph import Graph
from ntc.ir.program import Program
from ntc.ir.protocols import Snaps
from ntc.passes.input_scales import added_scaling, without_added_scaling
from ntc.passes.lower import lower

VERB = "certify"
ROUNDS = 8
KEPT_KEYS = {"data_format", "sample_steps", "latency", "class_rule", "require"}


def check_outputs(path: Path) -> None:
    if path.suffix.lower() not in NIR_SUFFIXES:
        raise NtcError(f"--snapped is {path}; give a name that ends in .nir")
    for output in (path, path.with_suffix(".yaml")):
        check_writable(output, VERB)


def write_snapped(model: Model, path: Path) -> Result:
    """What it says of the files is found by reading them back."""
    dense_layers(model.graph, model.conventions)
    (graph, program), net = _snapped(model.graph, model.program), path.with_suffix(".yaml")
    keys = {"model": path.name, **settings(graph, program, model.conventions)}
    keys |= model.spec.model_dump(mode="json", include=KEPT_KEYS, by_alias=True, exclude_unset=True)
    files = {
        path.name: nir_bytes(graph, model.conventions, f"Written by `ntc certify` ({stamp(VERB)})."),
        net.name: settings_yaml(keys, VERB),
    }
    with draft_folder(lambda why: f"{path} was not written, as the snapped model does not compile: {why}") as folder:
        again = load_draft(folder, files, net.name)
        exact = Network.of(again.graph, again.program).exact
    if _timing(again.graph) != _timing(graph):
        raise NtcError(f"{path} was not written: NIR cannot say which edges of these loops are a step late")
    if _scales(again.graph) != _scales(graph):
        raise NtcError(
            f"{path} was not written: it names no data, and the input's range is too wide to scale the inputs by; "
            "narrow it in net.yaml, or leave it out"
        )
    for name, content in files.items():
        write_stamped(path.with_name(name), content, VERB)

    model_hash = again.program.hash_text
    claim = "it still rounds, so record its outputs and certify it sample by sample"
    if exact:
        claim = "proved: its C gives its float32 spikes on every input in range, until a flag is set"
    facts = {"model": str(path), "net": str(net), "hash": model_hash, "identical_on_all_inputs": exact}
    same = "the same" if again.program.hash == model.program.hash else "a new"
    lines = [
        ("wrote", f"{path}, to validate, and {net}, to compile: {same} integer model, hash {model_hash}"),
        ("snapped model", claim),
    ]
    return Result(True, facts, lines)


def _snapped(graph: Graph, program: Program) -> tuple[Graph, Program]:
    """A neuron whose largest weight was rounded down may then get a finer scale, and must be snapped to that."""
    for _ in range(ROUNDS):
        layers = (layer.snapped(program[layer.name]) if isinstance(layer, Snaps) else layer for layer in graph.layers)
        graph = dataclasses.replace(graph, layers=tuple(layers))
        before, program = program, lower(graph)
        if program.hash == before.hash:
            break
    return graph, program


def _scales(graph: Graph) -> list[list[float]] | None:
    added = added_scaling(graph)
    return None if added is None else [added.mean.tolist(), added.std.tolist()]


def _timing(graph: Graph) -> set[tuple[str, str, bool]]:
    """Each edge, and whether it is a step late."""
    graph = without_added_scaling(graph)
    position = {layer.name: index for index, layer in enumerate(graph.layers)}
    return {(s, layer.name, position[s] >= position[layer.name]) for layer in graph.layers for s in layer.sources}
