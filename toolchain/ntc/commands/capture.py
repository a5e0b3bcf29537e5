import io
import logging
import os
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ntc.commands.result import PathName, Result
from ntc.data import Data
from ntc.errors import NtcError
from ntc.files import check_writable, stamp, write_all, write_stamped
from ntc.frontend.load import load, load_nir
from ntc.frontend.schema import NetSpec
from ntc.frontend.yaml_source import YamlSource
from ntc.frontend.yaml_writer import net_yaml
from ntc.ir.arrays import Array
from ntc.ir.graph import Graph
from ntc.verify.recording import match_recording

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
    from ntc.frontend.capture.network import read_module
    from ntc.frontend.capture.nir_writer import NirWriter
    from ntc.frontend.capture.tensors import array

    labelled = {} if labels is None else {"labels": array(labels)}
    count = labelled["labels"].size if labelled else None
    network, perturbed = read_module(
        module, sample, axes=axes, steps=steps, samples=count, select=select, arguments=arguments or {}
    )
    writer, second = NirWriter(network), NirWriter(perturbed)
    escapes = list(dict.fromkeys(network.escapes + perturbed.escapes))
    files = {model.name: writer.content(BANNER)}
    if (second.content(BANNER), second.options) != (files[model.name], writer.options):
        cause = f"{escapes[0]} reads a number from the data" if escapes else "it may draw random numbers outside torch"
        raise NtcError(
            f"on a perturbed copy of the sample the module has other weights, wiring or first state: {cause}. "
            "ntc would freeze what it did on this sample; do that outside the module. Nothing was written"
        )
    recorded, probe = (
        {"inputs": seen.inputs, "expected": seen.output.values} | {f"{n}.spikes": z for n, z in by.spikes.items()}
        for seen, by in ((network, writer), (perturbed, second))
    )
    files[data.name] = _npz(recorded | labelled)
    stated = {"name": name or net.stem, "precision": {"weights": weights}, "nodes": writer.options}
    with tempfile.TemporaryDirectory() as scratch:
        try:
            write_all(Path(scratch), files)
            files[net.name] = _net_yaml(Path(scratch, net.name), stated)
            write_all(Path(scratch), {net.name: files[net.name]})
            loaded = load(Path(scratch, net.name))
            rounded = _verify(loaded.graph, loaded.data, writer.options, perturbed=False)
            probe_path = Path(scratch, f"perturbed-{data.name}")
            probe_path.write_bytes(_npz(probe))
            _verify(loaded.graph, loaded.samples(probe_path), writer.options, perturbed=True)
        except NtcError as error:
            raise NtcError(f"{str(error).replace(scratch + os.sep, '')}. Nothing was written") from None
    for file, content in files.items():
        write_stamped(net.with_name(file), content, VERB)

    doubts = [
        f"{key.removesuffix('.spikes')!r} is 0 throughout the sample, which therefore confirms little of it"
        for key, values in ({loaded.graph.output: network.output.values} | writer.spikes).items()
        if not values.any()
    ]
    doubts += [f"{where} reads a number from the data; whatever that decides is now fixed" for where in escapes]
    for doubt in doubts:
        log.warning(doubt)
    samples, length = network.inputs.shape[:2]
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


def _npz(arrays: Mapping[str, Array]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = stamp(VERB).encode()
    return buffer.getvalue()


def _net_yaml(net: Path, stated: Mapping[str, Any]) -> bytes:
    """As `ntc init` would write it, from the model and data beside `net`."""
    model, data, source = net.with_suffix(".nir"), net.with_suffix(".npz"), YamlSource(net)
    loaded = load_nir(model, source.validate(NetSpec, {"framework": "nir", "dt": 1, **stated}), source, data)
    assert loaded.conventions is not None
    by_node = {
        layer.name: {
            **{
                key: value
                for key, value in stated["nodes"].get(layer.name, {}).items()
                if key in ("emit", "max_spikes")
            },
            **layer.assumed,
            **loaded.assumed.get(layer.name, {}),
        }
        for layer in loaded.program.layers
    }
    paths = {"model": model.name, "data": data.name}
    return net_yaml(loaded.conventions, loaded.graph.layers[0], paths, by_node, VERB).encode()


def _verify(graph: Graph, data: Data | None, options: Mapping[str, Mapping[str, Any]], perturbed: bool) -> list[int]:
    """The samples that match only once their close calls are decided as float32 may have."""
    assert data is not None
    match = match_recording(graph, data)
    if match.difference is None:
        return list(match.rounded)
    cause = "the module does something that its cells' parameters do not show, such as changing them while it runs"
    if (cap := options.get(match.difference.layer, {}).get("max_spikes")) == match.difference.expected:
        cause = f"the module clips at {cap} spikes a step, which ntc's neurons do not; train it with a higher cap"
    on = "On a perturbed copy of the sample, the" if perturbed else "The"
    raise NtcError(f"{cause}. {on} captured model first differs from it at {match.where}")
