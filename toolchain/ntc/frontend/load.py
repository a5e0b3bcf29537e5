"""Loads a net.yaml or a bare NIR file."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ntc.data import Data
from ntc.errors import NtcError, suggest
from ntc.frontend.classes import with_classes
from ntc.frontend.conventions import Conventions
from ntc.frontend.data.file import read_data
from ntc.frontend.data.layout import Shape
from ntc.frontend.data.lengths import with_latency
from ntc.frontend.encoder_list import Encoders
from ntc.frontend.identity import Part, identity, nir_parts
from ntc.frontend.known import with_known_as_data
from ntc.frontend.layer_list import INPUT, Listed, build_layers, redrawn
from ntc.frontend.nir_file import read_nir
from ntc.frontend.nir_order import back_edges
from ntc.frontend.nir_wiring import Relay, wire
from ntc.frontend.numpy_files import is_captured
from ntc.frontend.ranges import block_input, input_layer
from ntc.frontend.samples import read_samples
from ntc.frontend.schema import NIR_KEYS, NetSpec
from ntc.frontend.settle import as_computed, require_stated, settle
from ntc.frontend.yaml_source import YamlSource
from ntc.ir.graph import Graph, Layer
from ntc.ir.input_layout import InputLayout
from ntc.ir.learner import Learner
from ntc.ir.program import Program
from ntc.passes.given import Given
from ntc.passes.lower import lower, prepare
from ntc.verify.labels import check_labels
from ntc.verify.requirement import Requirement
from ntc.verify.survival import check_signals_survive

NIR_SUFFIXES = (".nir", ".h5", ".hdf5")

log = logging.getLogger("ntc")


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph
    shape: Shape
    data: Data | None  # what the model was settled on
    conventions: Conventions | None  # of a NIR model
    spec: NetSpec
    identity: int = 0  # what checkpoints are tied to, if it learns

    @property
    def require(self) -> Requirement:
        return self.spec.require

    @cached_property
    def program(self) -> Program:
        program = lower(self.graph, self.identity)
        check_signals_survive(self.graph, program, self.data)
        return program

    def samples(self, path: Path | None, *, streamed: bool = False) -> Data | None:
        """The data at `path`, or else the model's own. See `read_sounds` for `streamed`."""
        if path is None or (self.data is not None and self.data.path.resolve() == path.resolve()):
            return self.data
        data = read_samples(path, _for_other_files(self.shape, self.data, self.spec), self.spec, streamed)
        return _scored(self.graph, self.shape, _as_sent(data, self.conventions))


def load(net: Path, data: Path | None = None, draw: int = 0) -> Model:
    """`data` settles the model only where net.yaml has no data of its own.

    So running other samples never changes the model: what is validated is what is compiled.
    `draw` is added to the `seed` of every listed layer that has one.
    """
    if net.suffix.lower() in NIR_SUFFIXES:
        return load_nir(net, NetSpec(), YamlSource(net), data)
    source = YamlSource.read(net)
    spec = redrawn(source, source.validate(NetSpec, source.content), draw)
    if spec.model is None and spec.layers is None:
        raise source.error("give either `model:` with a NIR file, or a list of `layers:`", "layers")
    for key in (*(() if spec.model else NIR_KEYS), *(() if spec.layers else ("output",))):
        if key in spec.model_fields_set:
            where = "a NIR `model:`; listed layers state their own rules" if spec.layers else "`layers:`"
            raise source.error(f"at the top level, {key} applies only to {where}", key)

    def beside(key: str, name: str) -> Path:
        path = net.parent / name
        if not (path.is_file() or (key == "data" and path.is_dir())):
            near = sorted(other.name for other in path.parent.glob("*") if other.is_file() and other != net)
            hint = f"; {suggest(path.name, near[:50])}" if near else ""
            raise source.error(f"there is no file {path} (paths are relative to {net.name}){hint}", key)
        return path

    spec = with_known_as_data(spec, net.parent)
    if spec.data and (data is None or (net.parent / spec.data).exists()):
        data = beside("data", spec.data)
    elif spec.data:
        log.warning(f"{net}: its data, {spec.data}, is missing, so whatever it leaves open is settled on {data}")
    if spec.model:
        return load_nir(beside("model", spec.model), spec, source, data)
    encoders = Encoders(source, spec)
    encoded = spec.input.model_copy(update={"size": encoders.encoded_size})
    listed = build_layers(source, spec.model_copy(update={"input": encoded}))
    shape, front, parts = _front(source, spec, listed, INPUT)

    def graph(own: Data | None) -> tuple[Graph, None]:
        return Graph(spec.name or net.stem, (*front(own), *listed.layers), listed.output), None

    return _model(shape, data, graph, parts, source, spec, () if spec.encoder else listed.input_axes)


def without_given_data(model: Model, net: Path, draw: int = 0) -> Model | None:
    """What `compile` builds without the --data that settled this model, if it differs. Refuses other conventions."""
    if model.data is None or model.spec.data or net.suffix.lower() in NIR_SUFFIXES:
        return None
    if model.conventions:
        require_stated(model.conventions, model.data, net.parent)
    log.disabled = True  # its warnings are about a model that nobody asked for
    try:
        other = load(net, draw=draw)
        return None if other.program.hash == model.program.hash else other
    except NtcError:
        return None
    finally:
        log.disabled = False


def _front(
    source: YamlSource, spec: NetSpec, listed: Listed, name: str
) -> tuple[Shape, Callable[[Data | None], tuple[Layer, ...]], list[Part]]:
    """The shape of the model's data, what makes its input layer and its encoders from that data, and the parts of
    the identity that net.yaml lists."""
    encoders = Encoders(source, spec)
    shape = replace(listed.shape, inputs=encoders.raw_size(listed.shape.inputs), format=spec.data_format)
    learns = any(isinstance(layer, Learner) for layer in listed.layers)
    shape = replace(shape, regression=spec.class_rule.rule.regression, learns=learns)
    shape = replace(shape, class_names=spec.class_rule.names, detects=spec.detector is not None)
    shape = replace(shape, sampling=encoders.sampling(shape.inputs), input_kind=spec.input.kind)
    if not encoders.keeps_layout:
        shape = replace(shape, input_axes=(), input_parts=())
    raw, layers, parts = encoders.build(name, shape.inputs, {*shape.layers, *(layer.name for layer in listed.layers)})
    parts += listed.parts

    def front(own: Data | None) -> tuple[Layer, ...]:
        if encoders.takes_blocks:
            first = block_input(raw, shape.inputs, source, spec, own)
        else:
            first = input_layer(raw, shape.inputs, source, spec, own, listed.layers)
        return first, *layers

    return shape, front, parts


def load_nir(path: Path, spec: NetSpec, source: YamlSource, data: Path | None) -> Model:
    file = as_computed(read_nir(path), spec.framework, spec)
    for index, edge in enumerate(spec.late_edges):
        if edge not in file.edges:
            hint = suggest(" -> ".join(edge), map(" -> ".join, file.edges))
            raise source.error(f"the model has no such edge; {hint}", "late_edges", index)
    wiring = wire(file, spec.late_edges)
    sizes = {p.node.name: p.size for p in wiring.populations}
    shape = Shape(wiring.input_size, sizes, wiring.output, sizes[wiring.output])
    several = wiring.input_parts if len(wiring.input_parts) > 1 else ()
    relays = frozenset(p.node.name for p in wiring.populations if isinstance(p, Relay))
    shape = replace(shape, input_axes=wiring.input_axes, input_parts=several, without_membrane=relays)
    for name in spec.nodes:
        if name not in shape.layers:
            raise source.error(f"the model has no neurons named {name!r}; {suggest(name, shape.layers)}", "nodes", name)

    listed = build_layers(source, spec, shape, wiring.input)
    shape, front, parts = _front(source, spec, listed, wiring.input)

    def graph(own: Data | None) -> tuple[Graph, Conventions]:
        folder = source.path.parent if spec.model else Path()
        conventions = settle(spec.name or source.path.stem, wiring, spec, front(own), own, folder)
        _check_keys_apply(source, spec, conventions)
        trained = conventions.graph()
        return Graph(trained.name, trained.layers + listed.layers, listed.output), conventions

    late = back_edges(wiring.file, [name for name, _ in wiring.input_parts], spec.late_edges)
    model = _model(shape, data, graph, [*nir_parts(file, late), *parts], source, spec, shape.input_axes)
    assert model.conventions is not None
    if (found := model.conventions.reading).wiring is not wiring:  # the recording shows a framework with other layers
        return load_nir(path, spec.model_copy(update={"framework": found.framework.name}), source, data)
    return model


def _check_keys_apply(source: YamlSource, spec: NetSpec, conventions: Conventions) -> None:
    for name, node in spec.nodes.items():
        for key in sorted(node.model_fields_set - {"span", "max_spikes", "precision", "v_reset"}):
            already_so = (key, node.emit) == ("emit", "membrane")
            if (name, key) not in conventions.chosen and not already_so:
                message = f"{key} does not apply to node {name!r} in {conventions.reading.framework.name}; remove it"
                raise source.error(message, "nodes", name, key)
    for key in sorted(spec.model_fields_set & {"norm_input", "scaled_tau"} - {key for _, key in conventions.chosen}):
        raise source.error(f"{key} applies to no node in {conventions.reading.framework.name}; remove it", key)


def _model(
    shape: Shape,
    data: Path | None,
    build: Callable[[Data | None], tuple[Graph, Conventions | None]],
    parts: list[Part],
    source: YamlSource,
    spec: NetSpec,
    input_axes: tuple[int, ...],
) -> Model:
    own = None if data is None else read_samples(data, shape, spec)
    graph, conventions = build(own)
    columns = tuple((name, 1) for name in spec.data_format.columns or (own.columns if own else ()))
    layout = InputLayout(input_axes, shape.input_parts or columns, shape.sampling)
    graph = replace(with_classes(graph, shape, source, spec), sample_steps=spec.sample_steps, input_layout=layout)
    other_files = _for_other_files(shape, own, spec)
    stated = spec.input.range, spec.input.ranges
    given = Given(
        own,
        lambda path: with_latency(read_data(path, other_files), spec.latency),
        source.error,
        *stated,
        bool(spec.data),
    )
    graph = prepare(graph, given)
    own = None if own is None else _scored(graph, shape, _as_sent(own, conventions))
    return Model(graph, shape, own, conventions, spec, identity(parts) if shape.learns else 0)


def _for_other_files(shape: Shape, own: Data | None, spec: NetSpec) -> Shape:
    """With what the model's own data says of how to read them."""
    if own is None:
        return shape
    steps = own.inputs.shape[1] - spec.latency if is_captured(own.path) else None
    return replace(shape, known_columns=own.columns, captured_steps=steps)


def _as_sent(data: Data, conventions: Conventions | None) -> Data:
    return conventions.reading.wiring.file.as_sent(data) if conventions else data


def _scored(graph: Graph, shape: Shape, data: Data) -> Data:
    # Sound has one order of axes, and its folders name the classes. A model that is taught takes labels in any order.
    if not (data.files or shape.classes):
        check_labels(graph, data, bool(shape.format.time_first))
    return data
