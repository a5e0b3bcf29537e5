import io
import logging
import os
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ntc.commands.result import PathName, Result
from ntc.data import Data
from ntc.errors import NtcError
from ntc.files import check_writable, stamp, write_all, write_stamped
from ntc.frontend.load import load, load_nir, step_range
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.frontend.yaml_writer import net_yaml
from ntc.ir.arrays import OUT, Array
from ntc.ir.graph import Graph
from ntc.verify.recording import RecordingMatch, match_recording

if TYPE_CHECKING:
    from ntc.frontend.capture.network import Network
    from ntc.frontend.capture.nir_writer import NirWriter

VERB = "capture"
BANNER = f"Written by `ntc.capture` ({stamp(VERB)}). Once you edit it, ntc will not replace it."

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
    name: str | None = None,
    weights: int = 16,
) -> Result:
    """Read a live PyTorch module by running it on a sample, and write a net.yaml that reproduces its spikes.

    The model and the recording go beside it, as .nir and .npz. docs/capture.md explains the options.
    """
    if "torch" not in sys.modules or not isinstance(module, sys.modules["torch"].nn.Module):
        raise NtcError(f"capture takes a torch.nn.Module, not a {type(module).__name__}; for a NIR file, use ntc.init")
    if steps is not None and not (isinstance(steps, int | np.integer) and steps > 0):
        raise NtcError(f"steps is {steps!r}; give a whole number above 0")
    net = Path(output)
    if net.suffix.lower() not in (".yaml", ".yml"):
        raise NtcError(f"{net}: the output is a net.yaml, with the model and data beside it; end its name in .yaml")
    model, data = net.with_suffix(".nir"), net.with_suffix(".npz")
    for path in (net, model, data):
        check_writable(path, VERB)

    # These import torch, which ntc needs for nothing else.
    from ntc.frontend.capture.lengths import long_length, valid_lengths
    from ntc.frontend.capture.network import at_extremes, on_perturbed_copy, read_module
    from ntc.frontend.capture.nir_writer import NirWriter
    from ntc.frontend.capture.tensors import array

    labelled = {} if labels is None else {"labels": array(labels)}
    count = labelled["labels"].size if labelled else None
    network, request, way = read_module(
        module, sample, axes=axes, steps=steps, samples=count, select=select, arguments=arguments or {}
    )
    perturbed = on_perturbed_copy(request, way)
    writer, second = NirWriter(network), NirWriter(perturbed)
    escapes = list(dict.fromkeys(network.escapes + perturbed.escapes))
    files = {model.name: writer.content(BANNER)}
    if not writer.writes_same(second):
        cause = f"{escapes[0]} reads a number from the data" if escapes else "it may draw random numbers outside torch"
        raise NtcError(
            f"on a perturbed copy of the sample the module has other weights, wiring or first state: {cause}. "
            "ntc would freeze what it did on this sample; do that outside the module. Nothing was written"
        )
    for extreme in at_extremes(request, way) if escapes else ():
        if extreme is None or not writer.writes_same(NirWriter(extreme)):
            raise NtcError(
                f"{escapes[0]} reads a number from the data, and so does something else on inputs that are all 0 or "
                "all at an end of their range. ntc would freeze one branch; decide that outside the module. "
                "Nothing was written"
            )
    files[data.name] = _npz(_recording(network, writer) | labelled)
    samples, length = network.inputs.shape[:2]
    # A module that repeats one input by itself has only one length.
    long = long_length(request, network) if way.stepped or way.layout.steps is not None else None
    stated = {"name": name or net.stem, "precision": {"weights": weights}, "nodes": writer.options}
    with tempfile.TemporaryDirectory() as scratch:
        try:
            write_all(Path(scratch), files)
            files[net.name] = _net_yaml(Path(scratch, net.name), stated)
            write_all(Path(scratch), {net.name: files[net.name]})
            loaded = load(Path(scratch, net.name))

            def match(seen: "Network", by: NirWriter) -> RecordingMatch:
                return match_recording(loaded.graph, _as_data(seen, by, loaded.graph))

            def is_same(seen: "Network") -> bool:
                by = NirWriter(seen)
                if not writer.writes_same(by):
                    return False
                found = match(seen, by)
                return found.ok or found.close_calls or _clipped_at(found, by) is not None

            rounded = _verify(match(network, writer), writer, request.sample, "The")
            _verify(match(perturbed, second), writer, request.sample, "On a perturbed copy of the sample, the")
            if limits := long and valid_lengths(request, way, length, long, is_same):
                files[net.name] = _net_yaml(Path(scratch, net.name), stated | {"sample_steps": limits})
        except NtcError as error:
            cause = str(error).replace(scratch + os.sep, "").removeprefix(f"{model.name}: ")
            raise NtcError(f"{writer.in_users_terms(cause)}. Nothing was written") from None
    for file, content in files.items():
        write_stamped(net.with_name(file), content, VERB)

    doubts = [
        f"{key.removesuffix('.spikes')!r} is 0 throughout the sample, which therefore confirms little of it"
        for key, values in ({loaded.graph.output: network.output.values} | writer.spikes).items()
        if not values.any()
    ]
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


def _recording(seen: "Network", writer: "NirWriter") -> dict[str, Array]:
    hidden = {f"{name}.spikes": spikes for name, spikes in writer.spikes.items()}
    return {"inputs": seen.inputs, "expected": seen.output.values, **hidden}


def _as_data(seen: "Network", writer: "NirWriter", graph: Graph) -> Data:
    recordings = {(name, OUT): values for name, values in (writer.spikes | {graph.output: seen.output.values}).items()}
    return Data(Path(), seen.inputs.reshape(*seen.inputs.shape[:2], -1), recordings=recordings)


def _npz(arrays: Mapping[str, Array]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = stamp(VERB).encode()
    return buffer.getvalue()


def _net_yaml(net: Path, stated: Mapping[str, Any]) -> bytes:
    """As `ntc init` would write it, from the model and data beside `net`."""
    model, data, source = net.with_suffix(".nir"), net.with_suffix(".npz"), YamlSource(net)
    spec = source.validate(NetSpec, {"model": model.name, "framework": "nir", "dt": 1, **stated})
    loaded = load_nir(model, spec, source, data)
    assert loaded.conventions is not None
    by_node = {
        layer.name: {
            **{
                key: value
                for key, value in stated["nodes"].get(layer.name, {}).items()
                if key in ("emit", "max_spikes")
            },
            **layer.assumed,
            **loaded.graph.measured.get(layer.name, {}),
        }
        for layer in loaded.program.layers
    }
    paths = {"model": model.name, "data": data.name}
    return net_yaml(loaded.conventions, loaded.graph.layers[0], paths, by_node, VERB).encode()


def _clipped_at(match: RecordingMatch, writer: "NirWriter") -> int | None:
    """The module's cap on spikes, if that is what the first difference shows."""
    assert match.difference is not None
    cap = writer.options.get(match.difference.layer, {}).get("max_spikes")
    return cap if cap == match.difference.expected else None


def _verify(match: RecordingMatch, writer: "NirWriter", sample: Any, opening: str) -> list[int]:
    """The samples that match only once their close calls are decided as float32 may have."""
    if match.ok:
        return list(match.rounded)
    cause = "the module does something that its cells' parameters do not show, such as changing them while it runs"
    if cap := _clipped_at(match, writer):
        cause = f"the module clips at {cap} spikes a step, which ntc's neurons do not; train it with a higher cap"
    elif coarse := _coarse_type(sample):
        cause = (
            f"the module computes in {coarse}, which rounds too much; capture `module.float()`, outside any autocast"
        )
    raise NtcError(f"{cause}. {opening} captured model first differs from it at {match.where}")


def _coarse_type(sample: Any) -> object:
    """The module's number type, if that is narrower than float32."""
    torch, device = sys.modules["torch"], sample.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else sample.dtype
    return dtype if torch.finfo(dtype).bits < torch.finfo(torch.float32).bits else None
