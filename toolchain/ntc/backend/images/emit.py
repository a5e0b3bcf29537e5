"""The C of every image of a program."""

from dataclasses import dataclass

from ntc.backend.images.cells import cells_by_rows
from ntc.backend.images.place import Place
from ntc.backend.images.pool import pool_by_rows
from ntc.backend.layout import UINT32, WORD_BYTES, scratch_struct
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import Buffer, CLayer
from ntc.ir.program import IntLayer, Program
from ntc.ops.cells.integer import IntCells
from ntc.ops.input import IntInput
from ntc.ops.pool import IntPool


@dataclass(frozen=True)
class InputByRows:
    place: Place
    grouped: int  # as in `GroupedInput`


def emit_images(program: Program, tuning: Tuning) -> dict[str, CLayer]:
    """A passing layer runs while its reader does, so its scratch comes after that of all who may be waiting."""
    layers: dict[str, CLayer] = {}
    hosts: dict[str, str] = {}  # in whose step each layer runs
    taken: dict[str, int] = {}  # bytes, by host
    for layer in (layer for layer in reversed(program.layers) if layer.name in program.images):
        name = layer.name
        hosts[name] = host = hosts[program.readers[name][0]] if program.images[name].passing else name
        layers[name] = _emit(layer, Place(program, name, taken.get(host, 0) // WORD_BYTES), tuning)
        taken[host] = scratch_struct(layers[name].scratch).size
    return layers


def _emit(layer: IntLayer, place: Place, tuning: Tuning) -> CLayer:
    if isinstance(layer, IntCells):
        return cells_by_rows(layer, place, tuning)
    if isinstance(layer, IntPool):
        return pool_by_rows(layer, place)
    assert isinstance(layer, IntInput)
    kept = {}
    if place.image.kept:
        kept["changed"] = Buffer(UINT32, 1, "0 if this step's input is that of the last")
        kept["begun"] = Buffer(UINT32, 1, "0 before the first step")
    if place.image.kept and not place.output.has_values:
        kept["last"] = Buffer(UINT32, place.output.words, "the bits of the last step")
    listing = layer.in_c()
    context = InputByRows(place, getattr(listing.context, "grouped", 0))
    return place.in_c(CLayer("images/input.c.j2", context, listing.constants, kept=kept))
