import logging
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ntc.commands.result import PathName, Result
from ntc.errors import NtcError
from ntc.files import check_writable, write_stamped

FRONT_END = "the encoders match it on noise from silence to full scale, and stand in for it on the sample"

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
    sample_rate: float | None = None,
    full_scale: float | None = None,
) -> Result:
    """Read a live PyTorch module by running it on a sample, and write a net.yaml that reproduces its spikes.

    The model's arrays and the recording go beside it. docs/capture.md explains the options.
    """
    if "torch" not in sys.modules or not isinstance(module, sys.modules["torch"].nn.Module):
        remedy = "load weights with load_state_dict" if isinstance(module, Mapping) else "for a NIR file, use ntc.init"
        raise NtcError(f"capture takes a torch.nn.Module, not a {type(module).__name__}; {remedy}")
    if not isinstance(output, str | os.PathLike):
        raise NtcError(f"the third argument is the file to write, not a {type(output).__name__}; name `labels=`")
    if steps is not None and not (isinstance(steps, int | np.integer) and steps > 0):
        raise NtcError(f"steps is {steps!r}; give a whole number above 0")
    net = Path(output)
    if net.suffix.lower() not in (".yaml", ".yml"):
        raise NtcError(f"{net}: the output is a net.yaml, with the model and data beside it; end its name in .yaml")
    if random_start not in (None, "zero"):
        raise NtcError(f"random_start is {random_start!r}; the one choice is 'zero'")
    for key, value in {"sample_rate": sample_rate, "full_scale": full_scale}.items():
        if value is not None and not (isinstance(value, int | float | np.number) and 0 < value < 2**31):
            raise NtcError(f"{key} is {value!r}; give a number above 0")

    # These import torch, which ntc needs for nothing else.
    from ntc.frontend.capture.frameworks import upgrade_advice
    from ntc.frontend.capture.network import Request
    from ntc.frontend.capture.sound.front_end import sound_capture
    from ntc.frontend.capture.tensors import array
    from ntc.frontend.capture.verified import VERB, verified_capture

    data = net.with_suffix(".npz")
    for path in (net, data):
        check_writable(path, VERB)
    request = Request(module, sample, steps, select, arguments or {}, zero_draws=random_start == "zero")
    stated = {"name": name or net.stem, "precision": {"weights": weights}}
    try:
        given = request, axes, None if labels is None else array(labels), net, stated
        found = (with_front := sound_capture(*given, sample_rate, full_scale)) or verified_capture(*given)
    except NtcError as error:
        if advice := upgrade_advice(module):
            raise NtcError(f"{error}{advice}") from error.__cause__
        raise
    check_writable(found.captured.model, VERB)
    for file, content in found.files.items():
        write_stamped(net.with_name(file), content, VERB)

    for doubt in found.doubts:
        log.warning(doubt)
    network, model, reading = found.captured.network, found.captured.model, found.captured.reading
    latency = found.captured.stated.get("latency", 0)
    samples, length = network.inputs.shape[:2]
    evidence = f"the model reproduces the module on {samples:,} samples of {length:,} steps, and on a perturbed copy"
    late = [f"its first output comes at step {reading.first}"] * bool(reading.first)
    late += [f"each sample needs {latency} more step(s), with an input of 0"] * bool(latency)
    lines = [
        ("sample", f"read as axes={network.axes!r}"),
        *(("layer", str(layer)) for layer in found.graph.layers),
        ("output", f"{found.graph.output} ({network.output.origin})"),
        *([("latency", ", and ".join(late))] if late else []),
        *([("front end", FRONT_END)] if with_front else []),
        ("verified", evidence + (f" ({len(found.rounded)} up to float32 rounding)" if found.rounded else "")),
        *(("warning", doubt) for doubt in found.doubts),
        ("wrote", f"{net}, {model}, {data}"),
    ]
    facts = {"net": str(net), "model": str(model), "data": str(data), "axes": network.axes, "matched": True}
    facts |= {"latency": latency, "rounded_samples": found.rounded, "warnings": found.doubts}
    return Result(True, facts, lines)
