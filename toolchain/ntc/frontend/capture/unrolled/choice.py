"""Reads a traced run as layers, from the one result of the module that is its output."""

from dataclasses import dataclass, replace

from ntc.errors import NtcError, suggest
from ntc.frontend.capture.marks import Marked
from ntc.frontend.capture.returned import Key, Returned
from ntc.frontend.capture.signals import WRAPS, Misfit, Signal, Source
from ntc.frontend.capture.unrolled.first_steps import settle_first_steps
from ntc.frontend.capture.unrolled.fold import Step, direct, direct_sources, reached_from
from ntc.frontend.capture.unrolled.layers import Layers
from ntc.frontend.capture.unrolled.result import Reading, read_result, with_first_bias
from ntc.frontend.capture.values import Site, Value
from ntc.frontend.capture.watcher import Watcher

SELECTED = "as selected"


@dataclass(frozen=True, eq=False)
class Unrolled:
    step: Step
    source: Source
    signal: Signal  # the output at each step
    reading: Reading
    origin: str
    has_membrane: bool = False  # among the results that were passed over

    def layers(self, clocked: bool = False) -> Layers:
        return Layers(self.step, self.signal, self.source, clocked)


def layer_path(select: Key | None) -> str | None:
    """Of the submodule that `select` may name."""
    return select.removesuffix(".spikes").removesuffix(".membrane") if isinstance(select, str) else None


def read_output(
    returned: Returned, select: Key | None, selected: list[Marked], watcher: Watcher, source: Source, steps: int
) -> Unrolled:
    """`selected` has the results of the submodule that `select` names, if there is one."""
    watcher.require_no_noise(steps)
    returned = {key: pieces for key, pieces in returned.items() if any(piece.marks.any() for piece in pieces)}
    paths = list(dict.fromkeys(site.path for site in watcher.trace.runs if site.path))
    remedy = f". To compile the network up to a layer, pass its name, as in select={paths[-1]!r}" if paths else ""

    def read(pieces: list[Marked], origin: str, name: str) -> Unrolled:
        reading = read_result(pieces, watcher.marks, watcher.trace, steps, name)
        if reading.latency and (site := watcher.trace.wraps(steps)):
            raise Misfit(f"{site} {WRAPS}")
        step = Step(reading.steps, watcher.trace, name)
        if not step.remembers:
            raise Misfit("the module holds no neuron: nothing is kept from one step to the next, so pass its state on")
        settle_first_steps(step)
        step.cut_behind_spikes()
        return Unrolled(step, source, with_first_bias(step.output, reading), reading, origin)

    if select is not None and select not in returned:
        if not any(piece.marks.any() for piece in selected):
            choices = suggest(select, [*map(str, returned), *(f"{p}{end}" for p in paths for end in ("", ".spikes"))])
            raise NtcError(f"select={select!r} is neither a result that depends on the input nor a layer; {choices}")
        unrolled = read(selected, SELECTED, f"the output of {layer_path(select)!r}")
        return _membrane_of(unrolled, str(select)) if str(select).endswith(".membrane") else unrolled
    if not returned:
        raise NtcError(f"the module returns no tensor that torch computed from the sample{remedy}")
    key = _only(returned, watcher, steps) if select is None else select
    try:
        unrolled = read(returned[key], f"result {key!r}", f"the module's result {key!r}")
    except NtcError as error:
        of_result = str(error).startswith("the module's result") and not isinstance(error, Misfit)
        raise (NtcError(f"{error}{remedy}") if of_result else error) from None
    return replace(unrolled, has_membrane=select is None and len(returned) > 1)


def _membrane_of(unrolled: Unrolled, select: str) -> Unrolled:
    """That of a cell with several states is what it compares with its threshold."""
    layer, nodes = next(layer for layer in reversed(unrolled.layers().all) if layer.value), unrolled.step.nodes
    stored = [node for node in layer.equation.stored.values() if not node.value.is_spike]
    if not (stored and layer.value):
        raise NtcError(f"select={select!r}: that layer keeps no membrane")
    membrane = stored[0].value
    if stored[1:] and not layer.recognised:
        membrane = layer.value
        while (membrane.is_spike or membrane.operator == "-") and (term := direct(nodes[membrane].operands[0])):
            membrane = nodes[term.source].value
    return replace(unrolled, signal=Signal.of(membrane), reading=replace(unrolled.reading, values=None))


def _only(returned: Returned, watcher: Watcher, steps: int) -> Key:
    """Of one layer's spikes and state, the spikes are the output. Any other choice is the user's."""
    # A loss or a firing rate, which mixes the samples, is there for training.
    wide = {key: own for key, own in returned.items() if own[-1].marks.ndim > 1 or own[-1].marks.min() >= 0}
    if len(returned := wide or returned) == 1:
        return next(iter(returned))
    values: dict[Key, Value] = {}
    for key, pieces in returned.items():
        try:
            reading = read_result(pieces, watcher.marks, watcher.trace, steps, "")
        except Misfit:
            raise
        except NtcError:
            continue
        terms = reading.steps[max(reading.steps)].terms
        if len(terms) == 1 and not terms[0].maps and isinstance(terms[0].source, Value):
            values[key] = terms[0].source
    spikes = [key for key, value in values.items() if value.is_spike]
    if len(spikes) == 1 and len(values) == len(returned):
        inside = _sites_behind(values[spikes[0]])
        if all(value.site in inside for value in values.values()):
            return spikes[0]

    def described(key: Key) -> str:
        if key in values and (path := values[key].site.path):
            return f"{path}'s {'spikes' if key in spikes else 'state'}"
        return f"of shape {list(returned[key][-1].values.shape)}"

    choices = ", or ".join(f"select={key!r} ({described(key)})" for key in returned)
    raise NtcError(f"the module returns several results; say which is the output: {choices}")


def _sites_behind(value: Value) -> set[Site]:
    """Its own, and those of all that it depends on neuron by neuron."""
    behind = reached_from(value, lambda own: direct_sources(own.operands) if isinstance(own, Value) else set())
    return {own.site for own in (value, *behind) if isinstance(own, Value)}
