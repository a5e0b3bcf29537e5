"""Captures a module, and holds the model against it: on the sample, on a perturbed copy, and at other lengths."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ntc.errors import NtcError
from ntc.files import stamped_npz, write_all
from ntc.frontend.capture.branches import require_one_network
from ntc.frontend.capture.captured import VERB as VERB
from ntc.frontend.capture.captured import AsList, Captured
from ntc.frontend.capture.comparison import Comparison
from ntc.frontend.capture.divergence import harmless_bounds
from ntc.frontend.capture.frameworks import frameworks_of
from ntc.frontend.capture.lengths import long_length, valid_lengths
from ntc.frontend.capture.network import Network, Request, on_perturbed_copy, read_module
from ntc.frontend.capture.unrolled.choice import SELECTED
from ntc.frontend.drafts import draft_folder, load_draft
from ntc.frontend.samples import step_range
from ntc.ir.arrays import Array
from ntc.ir.graph import Graph


@dataclass(frozen=True, eq=False)
class Verified:
    captured: Captured
    graph: Graph
    files: dict[str, bytes]  # by name
    rounded: list[int]  # the samples that match only up to float32's rounding
    doubts: list[str]
    limits: tuple[int, int] | None  # of a sample's steps


def verified_capture(
    request: Request, axes: str | None, labels: Array | None, net: Path, stated: Mapping[str, Any]
) -> Verified:
    """`stated` has keys for net.yaml."""
    network, request, way = read_module(request, axes, None if labels is None else labels.size)
    as_nir = bool(frameworks_of(request.module)) and not request.behind
    first = Captured.of(network, net, as_nir)

    def is_same(other: Network) -> bool:
        return first.is_same(Captured.of(other, net, as_nir))

    require_one_network(request, way, network.branches, is_same)
    second = Captured.of(on_perturbed_copy(request, way), net, as_nir)
    if not first.is_same(second):
        raise NtcError(
            "on a perturbed copy of the sample the module has other weights, wiring or first state: it may draw random "
            "numbers outside torch. ntc would freeze what it did on this sample; do that outside the module"
        )
    data, labelled = net.with_suffix(".npz").name, {} if labels is None else {"labels": labels}
    files = {first.model.name: first.model_file(), data: stamped_npz(first.recording() | labelled, VERB)}
    # A module that repeats one input by itself has only one length.
    long = long_length(request, network) if way.stepped or way.layout.steps is not None else None

    def refusal(cause: str) -> str:
        return f"{first.in_users_terms(cause.removeprefix(f'{first.model.name}: '))}. Nothing was written"

    with draft_folder(refusal) as folder:
        write_all(folder, files)
        files[net.name] = first.net_yaml(folder, stated)
        loaded = load_draft(folder, files, net.name)
        comparison = Comparison(first, loaded.graph)
        comparison.verify(request.sample, "The")
        Comparison(second, loaded.graph).verify(request.sample, "On a perturbed copy of the sample, the")
        if comparison.stepwise:
            files[data] = stamped_npz({"inputs": network.inputs} | labelled, VERB)
        inputs = network.inputs.reshape(*network.inputs.shape[:2], -1)
        if isinstance(first, AsList) and (bounds := harmless_bounds(loaded.graph, inputs)):
            first.bounds = bounds
            files[net.name] = first.net_yaml(folder, stated)
            loaded = load_draft(folder, files, net.name)
        loaded.program  # noqa: B018  # so that what cannot be compiled is refused here
        if limits := valid_lengths(request, way, network.inputs.shape[1], long, is_same) if long else None:
            files[net.name] = first.net_yaml(folder, {**stated, "sample_steps": limits})
    doubts = list(_doubts(first, comparison, request, limits))
    return Verified(first, loaded.graph, files, comparison.rounded, doubts, limits)


def _doubts(
    captured: Captured, comparison: Comparison, request: Request, limits: tuple[int, int] | None
) -> Iterator[str]:
    for name, values in comparison.recorded.items():
        if not values.any():
            yield f"{name!r} is 0 throughout the sample, which therefore confirms little of it"
    if comparison.stepwise:
        yield (
            "the module magnifies float32's rounding, so that no other arithmetic gives all its spikes. The model "
            "matches each single step, and the data gets no recording; `ntc check` shows what the integers keep"
        )
    for name, bounded in captured.bounds.items() if isinstance(captured, AsList) else ():
        yield (
            f"{name!r} has unstable neurons, whose state grows without limit. Its step now keeps "
            f"{' and '.join(bounded)} within ±{max(bounded.values()):g}, far past any value that changed a spike"
        )
    output, last = captured.network.output, captured.layers.output
    if output.origin == SELECTED:
        yield f"the class is now the highest total of {request.select!r} over the steps, whatever the module returns"
    if comparison.is_never_negative:
        yield (
            "a single output gives class 1 when its score is above 0, and this one is never negative. If the classes "
            "part at another value, subtract it in the module, or compare the tally with it in your firmware"
        )
    firing = last.recognised and last.recognised.neurons.firing
    if output.has_membrane and firing and firing.reset == "none":
        yield (
            f"the output is the spikes of {last.name!r}, which never resets; "
            f"for its membrane, pass select='{last.name}.membrane'"
        )
    if limits:
        yield (
            "the module depends on the step's number or on the sample's length, so the model holds only for "
            f"samples of {step_range(limits)}. ntc refuses other data, and the firmware must reset the state that often"
        )
