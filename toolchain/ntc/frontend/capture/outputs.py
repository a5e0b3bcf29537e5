"""Finds the network's output among what the module returned."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ntc.errors import NtcError, suggest
from ntc.frontend.capture.cells import Variable
from ntc.frontend.capture.marks import PLACE, PLACE_BITS, Marked, Marks
from ntc.frontend.capture.populations import Population
from ntc.frontend.capture.signals import Drive, Misfit, Signal
from ntc.frontend.capture.tensors import Tensor, torch
from ntc.frontend.capture.tracer import Tracer
from ntc.ir.arrays import Array

Key = int | str
TOTAL_TOLERANCE_MAX = 0.02

log = logging.getLogger("ntc")


@dataclass(frozen=True, eq=False)
class Output:
    signal: Signal
    values: Array  # [samples, steps, n]
    origin: str


@dataclass
class Returned:
    """One of the module's results, over all its calls."""

    pieces: list[Marked] = field(default_factory=list)
    summands: list[Marked] = field(default_factory=list)  # if it is a total over steps
    roundoff: float = 0  # of its type


def collect(returned: dict[Key, Returned], result: object, tracer: Tracer, steps: int | None) -> None:
    """`steps` is that of a call that runs them all; its result may be a list with a tensor for each."""

    def tensors(value: object) -> Sequence[Tensor]:
        if type(value) in (list, tuple) and isinstance(value, Sequence) and len(value) == steps:
            return value if all(map(torch.is_tensor, value)) else ()
        return (value,) if torch.is_tensor(value) else ()

    items: Mapping[Key, object] = {0: result}
    if isinstance(result, Mapping):
        items = result
    elif isinstance(result, tuple) or (isinstance(result, list) and not tensors(result)):
        items = dict(enumerate(result))
    for key, item in items.items():
        for tensor in tensors(item):
            if (marked := tracer.marks.get(tensor)).marks.any():
                returned.setdefault(key, Returned()).pieces.append(marked.copy())
                returned[key].summands = tracer.watcher.summands(tensor)
                returned[key].roundoff = torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0


def choose(returned: dict[Key, Returned], tracer: Tracer, steps: int, select: Key | None) -> Output:
    layers = {
        f"{population.name}.{variable}": (population, variable)
        for population in tracer.populations
        for variable in population.recorded
        if population.recording(variable) is not None
    }
    last = next(name for name in layers if layers[name][0] is tracer.populations[-1])
    remedy = f"To compile the network up to a layer, pass its name, as in select={last!r}"
    if select is None:
        select = _only(returned, tracer.populations, remedy)
    if select in returned:
        try:
            return _from_result(returned[select], tracer.marks, steps, f"result {select!r}")
        except NtcError as error:
            raise type(error)(f"{error}. {remedy}") from None
    name = next((name for name in (select, f"{select}.spikes", f"{select}.membrane") if name in layers), None)
    if not isinstance(name, str):
        choices = suggest(select, [*map(str, returned), *layers])
        raise NtcError(f"select={select!r} is neither a result that depends on the input nor a layer; {choices}")
    population, variable = layers[name]
    values = population.recording(variable)
    assert values is not None
    return Output(population.signal(variable), values, "as selected")


def _only(returned: dict[Key, Returned], populations: list[Population], remedy: str) -> Key:
    """Of one layer's spikes and state, the spikes are the output. Any other choice is the user's."""
    if not returned:
        raise NtcError(f"the module returns no tensor that torch computed from the sample. {remedy}")
    if len(returned) == 1:
        return next(iter(returned))
    owners = {key: _owner(result, populations) for key, result in returned.items()}
    spikes = [key for key, owner in owners.items() if owner and owner[1] == "spikes"]
    if spikes and len({owner and owner[0] for owner in owners.values()}) == 1:
        population = next(owner[0] for owner in owners.values() if owner)
        if population.dynamics.firing and population.dynamics.firing.reset == "none":
            log.warning(
                f"the output is the spikes of {population.name!r}, which never resets; "
                f"for its membrane, pass select='{population.name}.membrane'"
            )
        return spikes[0]
    choices = (
        f"select={key!r}" + (f" ({owner[0].name}'s {owner[1]})" if owner else "") for key, owner in owners.items()
    )
    raise NtcError(f"the module returns several results; say which is the output: {', or '.join(choices)}")


def _owner(result: Returned, populations: list[Population]) -> tuple[Population, Variable] | None:
    numbers = (result.summands or result.pieces)[-1].marks >> PLACE_BITS
    for population in populations:
        for variable in population.emissions:
            own = population.marks_of(variable, range(1)) >> PLACE_BITS
            if own.min() <= numbers.min() and numbers.max() <= own.max():
                return population, variable
    return None


def _from_result(result: Returned, marks: Marks, steps: int, name: str) -> Output:
    whole = by_step(result.summands, marks, steps) if len(result.pieces) == 1 else None
    origin = f"{name} is its total or mean over the steps" if whole else name
    if whole is not None and not _is_total(result, whole.values):
        raise NtcError(
            f"the module's {name} is rearranged or changed after it adds up the steps, so ntc would give other "
            "classes; do that before the sum, and keep the samples on the first axis"
        )
    if whole is None:
        for piece in result.pieces:
            if fault := marks.fault_in(piece.marks):
                raise fault
        whole = by_step(result.pieces, marks, steps)
    if whole is None:
        raise Misfit(f"the module's {name} is neither a value for each of its {steps} steps nor their total")
    drive = Drive(f"the module's {name}")
    for step in zip(*whole, strict=True):
        drive.observe(marks.read(drive.receiver, Marked(*step))[0][0])
    return Output(drive.signal, whole.values.swapaxes(0, 1), origin)


def _is_total(result: Returned, steps: Array) -> bool:
    """Whether it is a positive multiple of the sum, value for value. A view of a total shows in no operator."""
    returned = result.pieces[0].values.astype(np.float64).ravel()
    total = steps.sum(axis=0, dtype=np.float64).ravel()
    if returned.size != total.size:
        return False
    if not total.any():
        return not returned.any()
    factor = returned @ total / (total @ total)
    # Each addition may round, in float32 even if the result is then widened. The cap is for 16-bit floats.
    share = min((len(steps) + 2) * max(result.roundoff, float(np.finfo(np.float32).eps)), TOTAL_TOLERANCE_MAX)
    tolerance = share * factor * abs(steps.astype(np.float64)).sum(axis=0).max()
    return bool(factor > 0 and (abs(returned - factor * total) <= tolerance).all())


def by_step(pieces: list[Marked], marks: Marks, steps: int) -> Marked | None:
    """As [steps, samples, n], in whatever order the module stacked them. None if they are not all there."""
    places = marks.places(range(steps))[..., None]
    count = sum(piece.marks.size for piece in pieces)
    if not count or count % places.size:
        return None
    flat = Marked(*(np.concatenate([part.ravel() for part in parts]) for parts in zip(*pieces, strict=True)))
    order = np.argsort(flat.marks & PLACE, kind="stable").reshape(steps, marks.samples, -1)
    whole = Marked(flat.values[order], flat.marks[order])
    return whole if (whole.marks & PLACE == places).all() and (whole.marks > 0).all() else None
