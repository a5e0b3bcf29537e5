"""Reads a traced run as layers, from the one result of the module that is its output."""

import graphlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.errors import NtcError, suggest
from ntc.frontend.capture.outputs import Key, Returned
from ntc.frontend.capture.signals import Misfit, Source
from ntc.frontend.capture.unrolled.first_steps import settle_first_steps
from ntc.frontend.capture.unrolled.fold import Step
from ntc.frontend.capture.unrolled.result import Reading, read_result, with_first_bias
from ntc.frontend.capture.unrolled.watcher import UnrolledWatcher
from ntc.frontend.capture.unrolled.writer import Layers


@dataclass(frozen=True, eq=False)
class Unrolled:
    layers: Layers
    reading: Reading
    origin: str


def read_layers(
    returned: Mapping[Key, Returned],
    watcher: UnrolledWatcher,
    source: Source,
    steps: int,
    select: Key | None,
) -> Unrolled:
    for site, count in watcher.draws.items():
        if count >= steps:
            raise NtcError(f"{site} draws random numbers at every step, which is noise and no first state; remove it")
    if not returned:
        raise NtcError("the module returns no tensor that torch computed from the sample; return its output")
    if select is None:
        select = _only(returned)
    if select not in returned:
        raise NtcError(
            f"select={select!r} is no result that depends on the input; {suggest(select, map(str, returned))}"
        )
    name = f"the module's result {select!r}"
    reading = read_result(returned[select].pieces, watcher.marks, watcher.trace, steps, name)
    step = Step(reading.steps, watcher.trace, name)
    if not step.remembers:
        raise Misfit("the module holds no neuron: nothing is kept from one step to the next")
    settle_first_steps(step)
    output = with_first_bias(step.output, reading)
    try:
        layers = Layers(step, output, source)
    except graphlib.CycleError:  # as when a recurrent cell is called twice in a step
        layers = Layers(step, output, source, stores=False)
    return Unrolled(layers, reading, f"result {select!r}")


def _only(returned: Mapping[Key, Returned]) -> Key:
    """Of spikes and results of their shape, such as their membranes, the spikes. Other choices are the user's."""
    shapes = {key: result.pieces[-1].values.shape for key, result in returned.items()}
    spikes = [key for key, result in returned.items() if all(np.isin(x.values, (0, 1)).all() for x in result.pieces)]
    if len(returned) == 1 or (len(spikes) == 1 and len({shape[-1:] for shape in shapes.values()}) == 1):
        return next(iter(spikes or returned))
    choices = (f"select={key!r} (of shape {list(shape)})" for key, shape in shapes.items())
    raise NtcError(f"the module returns several results; say which is the output: {', or '.join(choices)}")
