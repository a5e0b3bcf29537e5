import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ntc.commands.result import PathName, Result
from ntc.errors import NtcError
from ntc.files import check_writable, stamped_npz, write_all, write_stamped
from ntc.frontend.load import load, step_range

log = logging.getLogger("ntc")


def capture(
    module: Any,
    sample: Any,
    output: PathName = "net.yaml",
    *,
    axes: str | None = None,
    steps: int | None = None,
    select: int | str | None = None,
    labels: Any = None,
    arguments: Mapping[str, Any] | None = None,
    random_start: str | None = None,
    name: str | None = None,
    weights: int = 16,
) -> Result:
    """Read a live PyTorch module by running it on a sample, and write a net.yaml that reproduces its spikes.

    The model's arrays and the recording go beside it. docs/capture.md explains the options.
    """
    if "torch" not in sys.modules or not isinstance(module, sys.modules["torch"].nn.Module):
        raise NtcError(f"capture takes a torch.nn.Module, not a {type(module).__name__}; for a NIR file, use ntc.init")
    if steps is not None and not (isinstance(steps, int | np.integer) and steps > 0):
        raise NtcError(f"steps is {steps!r}; give a whole number above 0")
    net = Path(output)
    if net.suffix.lower() not in (".yaml", ".yml"):
        raise NtcError(f"{net}: the output is a net.yaml, with the model and data beside it; end its name in .yaml")
    if random_start not in (None, "zero"):
        raise NtcError(f"random_start is {random_start!r}; the one choice is 'zero'")

    # These import torch, which ntc needs for nothing else.
    from ntc.frontend.capture.captured import VERB, Captured
    from ntc.frontend.capture.lengths import long_length, valid_lengths
    from ntc.frontend.capture.network import Network, Request, at_extremes, on_perturbed_copy, read_module
    from ntc.frontend.capture.tensors import array

    data = net.with_suffix(".npz")
    for path in (net, data):
        check_writable(path, VERB)
    labelled = {} if labels is None else {"labels": array(labels)}
    request = Request(module, sample, steps, select, arguments or {}, zero_draws=random_start == "zero")
    network, request, way = read_module(request, axes, labelled["labels"].size if labelled else None)
    first = Captured.of(network, net)
    model = first.model
    check_writable(model, VERB)
    second = Captured.of(on_perturbed_copy(request, way), net)
    escapes = list(dict.fromkeys(network.escapes + second.network.escapes))
    if not first.is_same(second):
        cause = f"{escapes[0]} reads a number from the data" if escapes else "it may draw random numbers outside torch"
        raise NtcError(
            f"on a perturbed copy of the sample the module has other weights, wiring or first state: {cause}. "
            "ntc would freeze what it did on this sample; do that outside the module. Nothing was written"
        )
    for extreme in at_extremes(request, way) if escapes else ():
        if extreme is None or not first.is_same(Captured.of(extreme, net)):
            raise NtcError(
                f"{escapes[0]} reads a number from the data, and so does something else on inputs that are all 0 or "
                "all at an end of their range. ntc would freeze one branch; decide that outside the module. "
                "Nothing was written"
            )
    files = {model.name: first.model_file(), data.name: stamped_npz(first.recording() | labelled, VERB)}
    samples, length = network.inputs.shape[:2]
    # A module that repeats one input by itself has only one length.
    long = long_length(request, network) if way.stepped or way.layout.steps is not None else None
    stated = {"name": name or net.stem, "precision": {"weights": weights}}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            write_all(folder, files)
            files[net.name] = first.net_yaml(folder, stated)
            write_all(folder, {net.name: files[net.name]})
            loaded = load(folder / net.name)

            def is_same(seen: Network) -> bool:
                other = Captured.of(seen, net)
                if not first.is_same(other):
                    return False
                found = other.match(loaded.graph)
                return found.ok or found.close_calls or other.clipped_at(found) is not None

            rounded = first.verify(loaded.graph, request.sample, "The")
            second.verify(loaded.graph, request.sample, "On a perturbed copy of the sample, the")
            loaded.program  # noqa: B018  # so that what cannot be compiled is refused here
            if limits := long and valid_lengths(request, way, length, long, is_same):
                files[net.name] = first.net_yaml(folder, stated | {"sample_steps": limits})
        except NtcError as error:
            cause = str(error).replace(scratch + os.sep, "").removeprefix(f"{model.name}: ")
            raise NtcError(f"{first.in_users_terms(cause)}. Nothing was written") from None
    for file, content in files.items():
        write_stamped(net.with_name(file), content, VERB)

    doubts = [
        f"{key!r} is 0 throughout the sample, which therefore confirms little of it"
        for key, values in first.outputs(loaded.graph).items()
        if not values.any()
    ]
    if network.output.origin == "as selected":
        doubts.append(f"the class is now the highest total of {select!r} over the steps, whatever the module returns")
    doubts += [f"{where} reads a number from the data; whatever that decides is now fixed" for where in escapes]
    if limits:
        doubts.append(
            "the module depends on the step's number or on the sample's length, so the model holds only for "
            f"{step_range(limits)}. ntc refuses other data, and the firmware must reset the state that often"
        )
    for doubt in doubts:
        log.warning(doubt)
    evidence = f"the model reproduces the module on {samples:,} samples of {length:,} steps, and on a perturbed copy"
    lines = [
        ("sample", f"read as axes={network.axes!r}"),
        *(("layer", str(layer)) for layer in loaded.graph.layers),
        ("output", f"{loaded.graph.output} ({network.output.origin})"),
        ("verified", evidence + (f" ({len(rounded)} up to float32 rounding)" if rounded else "")),
        *(("warning", doubt) for doubt in doubts),
        ("wrote", f"{net}, {model}, {data}"),
    ]
    facts = {"net": str(net), "model": str(model), "data": str(data), "axes": network.axes, "matched": True}
    return Result(True, facts | {"rounded_samples": rounded, "warnings": doubts}, lines)
