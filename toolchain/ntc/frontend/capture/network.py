"""Runs a module on its sample in each way that could be meant, and keeps the one that is consistent."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.blame import ModuleFailure, blamed, for_module
from ntc.frontend.capture.borrow import borrowed
from ntc.frontend.capture.exports import ExportWatcher
from ntc.frontend.capture.frameworks import folded_batches
from ntc.frontend.capture.layouts import LAYOUTS, USUAL_LAYOUTS, Layout, layout_named
from ntc.frontend.capture.marks import Marked, Marks
from ntc.frontend.capture.returned import Key, Returned, collect
from ntc.frontend.capture.signals import Misfit, Signal, Source
from ntc.frontend.capture.submodules import watch_submodules
from ntc.frontend.capture.tensors import Module, Tensor, array, torch
from ntc.frontend.capture.unrolled.choice import Unrolled, layer_path, read_output
from ntc.frontend.capture.values import Padding, Site
from ntc.frontend.capture.watcher import Watcher
from ntc.frontend.numpy_files import checked_numbers
from ntc.ir.arrays import Array

STEPS_MIN = 3  # two that must agree, after a first in which feedback is absent
PROBE_STEPS = 12  # in which a chain of states takes some steps to fill
VALUES_IN_A_CELL = 4
PERTURBATION = 0.3, 0.6  # the factors of a second sample: it stays within the first one's range, with another peak


@dataclass(frozen=True, eq=False)
class Network:
    inputs: Array  # [samples, steps, ...]
    output: Unrolled
    axes: str
    branches: list[Site]  # at which the data decided
    width: int  # the values of one sample that tracing keeps for each step
    shares_rows: bool  # as a matrix does when the samples or steps are taken for features


@dataclass(frozen=True, eq=False)
class Request:
    module: Module
    sample: Tensor
    steps: int | None
    select: Key | None
    arguments: Mapping[str, Any]
    zero_draws: bool = False  # a random first state is taken to be 0
    turned: frozenset[Site] = frozenset()  # the branches that are made to go the other way
    padding: Padding = "ignored"
    behind: Callable[[Watcher, Tensor], Any] | None = None  # runs the module, if the sample stands for its front end


@dataclass(frozen=True)
class Way:
    layout: Layout
    stepped: bool = False  # the module does one step in a call
    folded: bool = False  # the module takes samples and steps along one axis
    split: int | None = None  # the sample has them along one axis too, with this many samples

    def view(self, sample: Array) -> Array:
        return self.layout.arrange(sample.reshape(self.split, -1, *sample.shape[1:]) if self.split else sample)


@dataclass(frozen=True, eq=False)
class Failure:
    way: Way
    error: NtcError
    progress: tuple[int, ...]  # the steps, the operations and the signals that were followed
    pads: bool  # as in `Trace`

    @property
    def rank(self) -> tuple[bool, tuple[int, ...], bool]:
        """The likeliest cause is a fault that no order of axes explains, or else the one met last."""
        return not isinstance(self.error, Misfit), self.progress, self.error.__cause__ is None


def read_module(request: Request, axes: str | None, samples: int | None) -> tuple[Network, Request, Way]:
    """The network, and how to run the module again. `samples` is their number, where labels tell it."""
    request = replace(request, sample=as_tensor(request.module, request.sample))
    shape = tuple(request.sample.shape)
    layouts = [layout for layout in ([layout_named(axes)] if axes else LAYOUTS) if layout.fits(shape)]
    ways = [Way(layout) for layout in layouts]
    if batches := folded_batches(request.module, shape[0]):
        batch_first = [layout for layout in layouts if layout.name == "batch,steps"]
        ways += [Way(layout, folded=True) for layout in batch_first]
        splits = [batch for batch in batches if batch and shape[0] % batch == 0]
        ways += [Way(layout, folded=True, split=batch) for layout in batch_first for batch in splits]
    ways += [Way(layout, stepped=True) for layout in layouts if (layout.name != "none" or axes) and not request.behind]
    if not ways:
        raise NtcError(f"the sample has the shape {list(shape)}, too few axes for {axes!r}")

    failures: list[Failure] = []
    possible: dict[Way, Network] = {}
    for way in ways:
        outcome = _attempt(request, way, probe=way.stepped)
        # Following the padding takes more layers, which a module that has no latency seldom needs.
        if not way.stepped and (outcome.pads if isinstance(outcome, Failure) else outcome.output.reading.latency):
            padded = replace(request, padding="all" if request.behind else "hidden")
            if isinstance(again := _attempt(padded, way, probe=False), Network):
                return again, padded, way
            outcome = outcome if isinstance(outcome, Failure) else again
        if isinstance(outcome, Failure):
            failures.append(outcome)
        elif not way.stepped:
            return outcome, request, way
        else:
            possible[way] = outcome
    if possible:
        likely = [way for way, network in possible.items() if not network.shares_rows]
        way = _stepped_way(request, likely or list(possible), samples)
        is_whole = possible[way].inputs.shape[1] == (request.steps or len(way.view(array(request.sample))))
        outcome = possible[way] if is_whole else _attempt(request, way, probe=False)
        if isinstance(outcome, Network):
            return outcome, request, way
        failures = [outcome]
    raise failures[0].error if request.behind else _refusal(failures, shape)


def at_length(request: Request, way: Way, steps: int, samples: int | None) -> Network:
    """On the first so many samples, cut or repeated to that length."""
    sample, layout = array(request.sample), way.layout
    if way.split:
        sample = sample.reshape(way.split, -1, *sample.shape[1:])
    elif layout.batch is not None:
        sample = sample.take(range(sample.shape[layout.batch])[:samples], layout.batch)
    if layout.steps is not None:
        sample = sample.take(range(steps), layout.steps, mode="wrap")
    tensor = as_tensor(request.module, sample.reshape(-1, *sample.shape[2:]) if way.split else sample)
    return _network(replace(request, sample=tensor, steps=steps if way.stepped else None), way)


def on_perturbed_copy(request: Request, way: Way) -> Network:
    """One sample cannot tell a constant from a value that the module took from it, or drew outside torch."""
    sample, random = array(request.sample), np.random.default_rng(0)
    values = sample * random.uniform(*PERTURBATION, sample.shape)
    if (sample == np.rint(sample)).all():  # spikes and counts stay whole
        values = np.floor(values + random.random(sample.shape))
    outcome = _attempt(replace(request, sample=as_tensor(request.module, values)), way, probe=False)
    if isinstance(outcome, Failure):
        raise NtcError(f"on a perturbed copy of the sample, {outcome.error}") from outcome.error.__cause__
    return outcome


def with_turned(request: Request, way: Way, branches: frozenset[Site]) -> Network:
    return _network(replace(request, turned=branches), way)


def _network(request: Request, way: Way) -> Network:
    if isinstance(outcome := _attempt(request, way, probe=False), Failure):
        raise outcome.error
    return outcome


def _refusal(failures: list[Failure], shape: tuple[int, ...]) -> NtcError:
    first, *others = sorted(failures, key=lambda failure: failure.rank, reverse=True)
    if not isinstance(first.error, Misfit):
        return first.error
    reasons: dict[str, NtcError] = {first.way.layout.name: first.error}
    for failure in others:
        if failure.error.__cause__ is None and failure.way.layout in USUAL_LAYOUTS and not failure.way.stepped:
            reasons.setdefault(failure.way.layout.name, failure.error)
    lines = "".join(f"\n    with axes={name!r}, {error}" for name, error in reasons.items())
    whole = next((x.error for x in failures if not x.way.stepped and isinstance(x.error, ModuleFailure)), None)
    if whole and first.way.stepped and isinstance(first.error, ModuleFailure) and str(whole) not in lines:
        lines = f"\n    on the whole sample, {whole}{lines}"
    refusal = NtcError(f"the module cannot be captured on this sample of shape {list(shape)}:{lines}")
    refusal.__cause__ = first.error.__cause__  # the traceback of the user's own code
    return refusal


def as_tensor(module: Module, sample: Any) -> Tensor:
    if not (torch.is_tensor(sample) or isinstance(sample, np.ndarray)):
        raise NtcError(f"the sample is a {type(sample).__name__}; give the one tensor that the module takes as input")
    values = array(sample.to_dense() if torch.is_tensor(sample) else sample)
    if not values.size or not values.ndim:
        raise NtcError(f"the sample has the shape {list(values.shape)}; give a batch of inputs")
    checked_numbers(values, "the sample")
    like = next((p for p in torch.nn.Module.parameters(module) if p.is_floating_point()), torch.zeros(()))
    return torch.from_numpy(values.astype(np.float64)).to(like.device, like.dtype)


def _stepped_way(request: Request, possible: list[Way], samples: int | None) -> Way:
    """A module that does one step in a call cannot show which axis of the sample is time."""
    fitting: dict[str, Way] = {}
    for way in possible:
        steps, batch = way.view(array(request.sample)).shape[:2]
        static = way.layout.steps is None
        if samples in (None, batch) and (static or request.steps in (None, steps)):
            asked = ", steps=N" if static and request.steps is None else ""
            held = "each repeated at every step" if static else f"of {steps} steps"
            fitting[f"axes={way.layout.name!r}{asked}   # {batch} samples {held}"] = way
    # With a batch of one, "steps" says the same as "steps,batch".
    if request.sample.shape[1:2] == (1,) and any(way.layout.name == "steps,batch" for way in fitting.values()):
        fitting = {line: way for line, way in fitting.items() if way.layout.name != "steps"}
    shape = list(request.sample.shape)
    if not fitting:
        raise NtcError(f"no axis of the sample, of shape {shape}, fits `steps` and the labels; correct them")
    first, *others = fitting.values()
    if others or (first.layout.steps is None and request.steps is None):
        raise NtcError(
            f"the module does one step in a call, so it does not show how to step through a sample of shape {shape}. "
            "Pass to ntc.capture:" + "".join(f"\n    {line}" for line in fitting)
        )
    return first


def _attempt(request: Request, way: Way, probe: bool) -> Network | Failure:
    """A probe runs only the first steps."""
    inputs = way.view(array(request.sample))
    with borrowed(request.module):
        if probe:
            request = replace(request, steps=PROBE_STEPS)
        watcher = Watcher(Marks(inputs.shape[1]), None if way.layout.steps is None else len(inputs), request.zero_draws)
        watcher.trace.padding = request.padding
        selected = watch_submodules(request.module, watcher, layer_path(request.select))
        try:
            return _trace(request, way, watcher, selected, inputs)
        except NtcError as error:
            progress = watcher.trace.steps, len(watcher.trace.runs), watcher.marks.signals
            return Failure(way, error, progress, watcher.trace.pads)


def _trace(request: Request, way: Way, watcher: Watcher, selected: list[Marked], inputs: Array) -> Network:
    static = way.layout.steps is None
    source = Source("input", inputs.shape[2:] or (1,), static)
    marks = watcher.marks.write(Signal.of(source), watcher.marks.places(None if static else range(len(inputs))))
    exports, returned = ExportWatcher(watcher, request.turned), Returned()

    def call(*given: Any) -> Any:
        try:
            with watcher, exports, torch.jit.optimized_execution(False):
                if request.behind:
                    return request.behind(watcher, *given)
                return for_module(request.module, *given, **request.arguments)
        except NtcError:
            raise
        except Exception as error:  # the user's code may raise anything at an input of the wrong shape
            raise blamed(error) from error

    if way.stepped:
        steps = (request.steps or 0) if static else min(request.steps or len(inputs), len(inputs))
        taken = _state_parameters(request)
        state = tuple(None for parameter in taken if parameter.default is parameter.empty)
        for step in [0] * steps if static else range(steps):
            tensor = request.sample.new_tensor(inputs[step])
            watcher.marks.set(tensor, marks[step].reshape(inputs[step].shape))
            result = call(tensor, *state)
            if isinstance(result, tuple) and len(result) == 1 + len(taken):
                state = result[1:]
            collect(returned, result, watcher.marks, None)
    else:
        tensor, order = request.sample.clone(), np.arange(request.sample.numel()).reshape(request.sample.shape)
        scattered = np.empty(order.size, np.int64)
        scattered[way.view(order).ravel()] = marks.ravel()
        watcher.marks.set(tensor, scattered.reshape(order.shape))
        result = call(tensor.flatten(0, 1) if way.folded and not way.split else tensor)
        steps = watcher.trace.steps if static else len(inputs)
        collect(returned, result, watcher.marks, steps)

    if steps < STEPS_MIN:
        raise Misfit(f"the neurons keep their state for {steps} step(s); capture needs to see at least {STEPS_MIN}")
    if not way.stepped and request.steps not in (None, steps):
        raise NtcError(f"the module runs {steps} steps by itself, not {request.steps}; leave out `steps`")
    output = read_output(returned, request.select, selected, watcher, source, steps)
    width = sum(runs[-1][1].size for runs in watcher.trace.runs.values() if runs) // VALUES_IN_A_CELL
    inputs = np.broadcast_to(inputs[:steps], (steps, *inputs.shape[1:])).swapaxes(0, 1)
    return Network(
        inputs, output, way.layout.name, list(exports.branches), source.size + width, watcher.trace.shares_rows
    )


def _state_parameters(request: Request) -> list[inspect.Parameter]:
    """A module that takes (input, *state) and returns (output, *state), as Norse's do, gets its state back."""
    parameters = list(inspect.signature(request.module.forward).parameters.values())[1:]
    return [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name not in request.arguments]
