"""Plans the RAM of convolutions and poolings. It changes no bit of a result, and is the same for every target.

Such a layer is an image: it is computed a row at a time, and its spikes are kept as bits. An image that remembers
nothing, such as a convolution before a pooling, is not kept at all.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ntc import limits
from ntc.backend.layout import WORD_BYTES, event_dtype
from ntc.errors import NtcError
from ntc.ir.graph import Graph
from ntc.ir.image import Image, Reading, Shape
from ntc.ir.program import IntLayer, Program
from ntc.ops.cells.integer import IntCells
from ntc.ops.pool import IntPool
from ntc.ops.synapses.model import IntSynapses
from ntc.ops.window import Window

# Past this, dense synapses read an image by rows, which is slower and needs no list: as a rule, and if RAM is short.
LIST_BYTES_MAX = 6144, 1024
SPARE_BYTES = 20_000  # of RAM beside the variables, up to which maps are whole and work is kept from step to step
SMALL_SHARE = 0.1  # of that, below which a map is too small to be worth passing on by rows

Images = dict[str, Image]


def plan_memory(program: Program, graph: Graph, spare_bytes: int = SPARE_BYTES) -> Program:
    for list_bytes in LIST_BYTES_MAX:
        images = _with_input(program, _found(program, list_bytes))
        images = {name: replace(image, listed=_needs_list(program, images, name)) for name, image in images.items()}
        images = _with_passing(program, images, spare_bytes)
        if _working_bytes(program, images) <= spare_bytes:
            break
    _check_widths(program, images)
    return replace(program, images=_with_kept_work(program, graph, images, spare_bytes))


def _found(program: Program, list_bytes: int) -> Images:
    images: Images = {}
    for layer in program.layers:
        if isinstance(layer, IntPool):
            images[layer.name] = Image(layer.window.output(layer.size), (_through(layer.source, layer.window, False),))
        elif isinstance(layer, IntCells) and (shape := next(_shapes(program, images, layer, list_bytes), None)):
            images[layer.name] = Image(shape, tuple(_reading(images, group, shape) for group in layer.synapses))
    return images


def _shapes(program: Program, images: Images, layer: IntCells, list_bytes: int) -> Iterator[Shape]:
    """Those that the layer has a reason to take, the best first."""
    yield from (group.window.output(layer.size) for group in layer.synapses if group.window)
    for group in (group for group in layer.synapses if group.source in images):
        if group.weights.ndim == 1:
            yield images[group.source].shape
        elif _list_bytes(program[group.source]) > list_bytes:
            yield Shape(layer.size, 1, 1)
    if _is_one_to_one(layer):
        yield from _shapes_read(program, layer)


def _is_one_to_one(layer: IntLayer) -> bool:
    return isinstance(layer, IntCells) and all(group.weights.ndim == 1 for group in layer.synapses)


def _shapes_read(program: Program, layer: IntLayer) -> Iterator[Shape]:
    """In which later windows take its values."""
    later = program.layers[program.layers.index(layer) + 1 :]
    for reader in (reader for reader in later if reader.name in program.readers[layer.name]):
        if isinstance(reader, IntPool):
            yield reader.window.source
        elif _is_one_to_one(reader):
            yield from _shapes_read(program, reader)
        elif isinstance(reader, IntCells):
            yield from (g.window.source for g in reader.synapses if g.window and g.source == layer.name)


def _reading(images: Images, group: IntSynapses, shape: Shape) -> Reading:
    if group.window:
        fits = group.window.output(shape.size) == shape
        return _through(group.source, group.window, True) if fits else Reading(group.source, None)
    if group.weights.ndim == 1:
        return Reading(group.source, shape)
    if group.source in images and shape.positions == 1:
        return _through(group.source, Window.over(images[group.source].shape), True)
    return Reading(group.source, None)


def _through(source: str, window: Window, convolves: bool) -> Reading:
    rows = window.rows
    return Reading(source, window.source, rows.overlap * (rows.outputs > 1), rows.size - 1 in rows.reads, convolves)


def _with_input(program: Program, images: Images) -> Images:
    """The input is an image if all its readers take it as the same one."""
    name = program.input.name
    shapes = {reading.shape for reading in _readings(images, name)}
    if len(shapes) != 1 or not (shape := shapes.pop()) or not images.keys() >= set(program.readers[name]):
        return images
    return {name: Image(shape, ())} | images


def _readings(images: Images, source: str) -> list[Reading]:
    return [reading for image in images.values() for reading in image.readings if reading.source == source]


def _needs_list(program: Program, images: Images, name: str) -> bool:
    by_rows = all(reading.shape == images[name].shape for reading in _readings(images, name))
    return name == program.output or not by_rows or not images.keys() >= set(program.readers[name])


def _check_widths(program: Program, images: Images) -> None:
    for layer in (layer for layer in program.layers if layer.size > limits.LAYER_SIZE):
        if layer.name not in images or images[layer.name].listed:
            raise NtcError(
                f"layer {layer.name!r} is {layer.size:,} wide; the limit is {limits.LAYER_SIZE:,}, unless it is a "
                "convolution that only poolings of its own shape read"
            )


def _with_passing(program: Program, images: Images, spare_bytes: int) -> Images:
    """Real values that no step remembers always pass. Other values do, the largest first, while RAM is short."""
    images = dict(images)
    for layer in sorted(
        (program[name] for name in images), key=lambda layer: (not _is_current(layer), -_value_bytes(layer))
    ):
        short = _value_bytes(layer) >= SMALL_SHARE * spare_bytes and _working_bytes(program, images) > spare_bytes
        if _can_pass(program, images, layer.name) and (_is_current(layer) or short):
            images[layer.name] = replace(images[layer.name], passing=True, forgets=not _remembers(layer))
    return images


def _remembers(layer: IntLayer) -> bool:
    return isinstance(layer, IntCells) and layer.remembers


def _is_current(layer: IntLayer) -> bool:
    return layer.format.kind == "analog" and not _remembers(layer)


def _can_pass(program: Program, images: Images, name: str) -> bool:
    """It would run in its reader's turn, so all that it reads must be of this step, and final."""
    if images[name].listed or len(_readings(images, name)) != 1:
        return False
    order = [layer.name for layer in program.layers]
    earlier = order[: order.index(name)]
    in_order = all(reading.source in earlier for reading in images[name].readings)
    return bool(earlier) and in_order and program.readers[name][0] not in (*earlier, name)


def _with_kept_work(program: Program, graph: Graph, images: Images, spare_bytes: int) -> Images:
    """Gives out the spare RAM: for what follows from a steady input alone, and for the sums of spikes."""
    source, images, spare = program.input.name, dict(images), spare_bytes - _working_bytes(program, images)
    fixed = {source} if source in images and _has_steady_input(graph) else set()
    for name, image in images.items():
        if image.passing and _is_current(program[name]) and all(r.source in fixed for r in image.readings):
            fixed.add(name)
            continue
        readings = list(image.readings)
        for index, reading in enumerate(readings):
            sums = reading.convolves and not image.passing
            cost = WORD_BYTES * (image.shape if sums else reading.shape or image.shape).size
            if cost > spare:
                continue
            if reading.source in fixed and (sums or images[reading.source].passing):
                readings[index], spare = replace(reading, kept=sums), spare - cost
                for keeper in (source,) if sums else (source, reading.source):
                    images[keeper] = replace(images[keeper], kept=True)
            elif sums and program[reading.source].format.kind == "binary":
                readings[index], spare = replace(reading, has_room=True), spare - cost
        images[name] = replace(images[name], readings=tuple(readings))
    return images


def _has_steady_input(graph: Graph) -> bool:
    """Whether at least half the steps of its data repeat the step before."""
    traffic = graph.traffic and graph.traffic(graph.layers[0].name)
    return bool(traffic and np.mean((traffic.changes == 0) & (traffic.events > 0)) >= 0.5)


def _working_bytes(program: Program, images: Mapping[str, Image]) -> int:
    """An estimate of the RAM that holds no variable: outputs, and a few rows of scratch."""
    total = 3 * WORD_BYTES * max((image.shape.row_size for image in images.values()), default=0)
    for layer in program.layers:
        image = images.get(layer.name)
        if not image or image.listed:
            total += _list_bytes(layer)
        if image and not image.passing:  # rows of bits are padded to at most twice their length
            total += layer.size // 4 + _value_bytes(layer)
    return total


def _value_bytes(layer: IntLayer) -> int:
    return layer.size * layer.format.dtype.itemsize * bool(layer.format.value_bits)


def _list_bytes(layer: IntLayer) -> int:
    return layer.size * event_dtype(layer.format).itemsize
