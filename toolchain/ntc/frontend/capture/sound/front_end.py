"""A module's front end as encoders: its outputs become the sample of the rest, and its entries go into net.yaml."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ntc import nn
from ntc.engines.numpy_models import FloatEngine
from ntc.errors import NtcError
from ntc.files import stamped_npz
from ntc.frontend.capture.blame import for_module
from ntc.frontend.capture.captured import AsList
from ntc.frontend.capture.layouts import LAYOUTS, Layout, layout_named
from ntc.frontend.capture.network import STEPS_MIN, Request, as_tensor
from ntc.frontend.capture.sound.calls import STFT, Call, Calls, Descendants
from ntc.frontend.capture.sound.probes import USUAL, Prober, calls_of, read_transform
from ntc.frontend.capture.tensors import Tensor, floats, torch
from ntc.frontend.capture.unrolled.synapses import Entry
from ntc.frontend.capture.values import CUTOFF
from ntc.frontend.capture.verified import VERB, Verified, verified_capture
from ntc.frontend.capture.watcher import Watcher
from ntc.frontend.drafts import draft_folder, load_draft
from ntc.frontend.layer_list import INPUT
from ntc.ir.arrays import OUT, Array, Floats
from ntc.ir.formats import PCM_FULL_SCALE
from ntc.ir.graph import Graph

MODULES = {module.spec.kind: module for module in (nn.Decimate, nn.Spectrum, nn.Filterbank)}
TOLERANCE = 3e-4  # of the largest output: 0.03 dB beside a floor of -100 dB
NOISE_PEAKS = 1, 2**-5, 2**-10, 2**-14, 0  # of full scale
BYPASS = (
    "the samples or their spectrum also reach the output past the front end, or through a second one; "
    "ntc's encoders form one chain, so leave that path out"
)


@dataclass(frozen=True, eq=False)
class Encoders:
    entries: list[Entry]
    calls: int  # that the module makes for them
    unit: float = 1  # of their output, in the result of the last call
    first: int = 0  # as in `Transform`
    latency: int = 0
    order: list[int] | None = None

    @property
    def block(self) -> int:
        return math.prod(entry.get("hop") or entry.get("factor", 1) for entry in self.entries)

    def outputs(self, counts: Array, rate: float | None) -> Floats:
        """From [batch, samples, channels] to [batch, steps, n], with the steps of the latency."""
        signal = torch.from_numpy(counts * 1.0)
        for entry in (entry for entry in self.entries if entry["type"] != CUTOFF):
            if entry is self.entries[-1]:  # the module pads what its filters give
                signal = torch.nn.functional.pad(signal, (0, 0, 0, self.latency * entry.get("hop", 1)))
            keys = {key: value for key, value in entry.items() if key not in ("type", "full_scale")}
            signal = MODULES[entry["type"]](rate or 1, **keys)(signal / entry.get("full_scale", 1))
            rate = rate and rate / entry.get("factor", 1)
        return floats(signal)

    def put(self, result: Tensor, outputs: Tensor, channels: int) -> None:
        """Writes [batch, steps, n] over the result of the last call."""
        view, values = result, (outputs * self.unit)[:, self.first :]
        if self.order is not None:
            view, values = result.permute(self.order), values.unflatten(2, (channels, -1)).transpose(1, 2)
        if view.numel() != values.numel():
            raise NtcError(
                f"the front end gives {list(result.shape)} where its encoder would give {list(values.shape)}; "
                "give it every channel, and do not cut or pad the samples to a fixed length"
            )
        view.copy_(values.reshape(view.shape))


def sound_capture(
    request: Request,
    axes: str | None,
    labels: Array | None,
    net: Path,
    stated: Mapping[str, Any],
    sample_rate: float | None,
    full_scale: float | None,
) -> Verified | None:
    """None for a module that has no front end. `full_scale` is the sensor's count for a 1 in the sample."""
    request = replace(request, sample=as_tensor(request.module, request.sample))
    calls = calls_of(request, request.sample) if request.sample.ndim <= 3 else []
    if not calls and (sample_rate or full_scale):
        raise NtcError(
            "sample_rate and full_scale are for a module with a front end, and this has none; leave them out"
        )
    if not calls:
        return None
    if calls[-1].name == STFT:
        raise NtcError(f"no logarithm follows torch.stft in the module; {USUAL}")
    prober = Prober(request, layout_named(axes) if axes else _layout(request.sample, calls[0]))
    if prober.layout.steps is None or not prober.layout.fits(tuple(request.sample.shape)):
        raise NtcError(f"axes={axes!r} does not say which axis of the sample is time; leave it out")
    rate, (counts, scale, doubts) = _rate(calls, sample_rate), _counts(prober.samples, full_scale)
    hops = (call.keys.get("hop_length") or call.keys["n_fft"] // 4 for call in calls if call.name == STFT)
    block = math.prod([*hops, *(call.keys.get("hop") or call.keys.get("factor", 1) for call in calls)])
    _require_length(counts, STEPS_MIN * block)
    counts = counts[:, : counts.shape[1] // block * block]
    prober = prober.cut(counts.shape[1])
    encoders = _encoders(prober, calls, scale)
    _require_same(prober, encoders, scale, rate)
    _require_length(counts, (2 * encoders.first + STEPS_MIN) * block)
    behind = _Behind.of(prober, encoders, encoders.outputs(counts, rate))
    found = verified_capture(replace(request, sample=behind.sample, behind=behind), "batch,steps", labels, net, stated)

    peak = max(math.ceil(scale), PCM_FULL_SCALE)
    keys = {"sample_rate": rate, "channels": counts.shape[2]}
    keys |= {"kind": "integer", "range": [-peak, peak - 1]} if peak > PCM_FULL_SCALE else {}
    if full_scale and abs(prober.samples).max() <= 1:  # as a sound file's samples are read for training
        keys, stated = {"kind": "pcm", **keys}, {**stated, "data_format": {"full_scale": float(full_scale)}}
    doubts += ["it has no `sample_rate`, which WAV files need; pass that to ntc.capture"] * (rate is None)
    stated = {**stated, "input": {key: value for key, value in keys.items() if value}}
    files, graph = _with_encoders(found, behind, counts, net, stated)
    return replace(found, graph=graph, files=files, doubts=[*doubts, *found.doubts])


def _require_length(counts: Array, least: int) -> None:
    if counts.shape[1] < least:
        raise NtcError(f"the sample is {counts.shape[1]:,} values long; to show a few steps, it needs {least:,}")


def _layout(sample: Tensor, first: Call) -> Layout:
    """Time is the axis whose length is nearest to what the first call takes."""
    length = first.given.shape[-1 if first.name == STFT else 1]
    fitting = [x for x in LAYOUTS if x.steps is not None and x.fits(tuple(sample.shape))]
    return min(fitting, key=lambda layout: (abs(math.log(sample.shape[layout.steps] / length)), layout.batch != 0))


def _rate(calls: list[Call], given: float | None) -> float | None:
    rate, factor = given, 1
    for call in calls:
        if own := call.keys.get("sample_rate"):
            if rate and not math.isclose(own * factor, rate):
                raise NtcError(f"the module's {call.name} is made for {own:g} Hz, and gets {rate / factor:g} Hz")
            rate, factor = own * factor, factor * call.keys.get("factor", 1)
    return rate and (int(rate) if rate == int(rate) else float(rate))


def _counts(samples: Floats, full_scale: float | None) -> tuple[Array, float, list[str]]:
    """The sensor's whole numbers, its count for a 1 in the sample, and any doubt."""
    peak = float(abs(samples).max())
    scale = full_scale or (1 if peak > 1 and (samples == np.rint(samples)).all() else PCM_FULL_SCALE)
    most = max(math.ceil(scale), PCM_FULL_SCALE)
    doubt = (
        f"the sample reaches {peak:.3g}, and is clipped at {most / scale:g}, the end of the input's range. If the "
        "sensor goes further, pass `full_scale`: its count for a 1 in the sample"
    )
    counts = np.clip(np.rint(samples * scale), -most, most - 1).astype(np.int32)
    return counts, scale, [doubt] * (peak * scale > most)


def _encoders(prober: Prober, calls: list[Call], full_scale: float) -> Encoders:
    entries: list[Entry] = []
    for index, call in enumerate(calls):
        taps, padding = prober.filter_before(index)
        if len(taps) == 1 and taps[0] > 0:
            full_scale /= float(taps[0])
        else:
            entries.append({"type": "decimate", "factor": 1, "taps": taps.tolist()})
        if call.name == STFT:
            found = read_transform(prober, index, padding)
            entries += [{"type": CUTOFF}] if entries and found.latency else []  # or a filter would ring on
            entries.append({**found.entry, "full_scale": full_scale / found.gain})
            unit = 0.1 if found.entry["log"] == "db" else 1
            return Encoders(entries, len(calls), unit, found.first, found.latency, found.order)
        keys = {key: value for key, value in call.keys.items() if key != "sample_rate"}
        entries.append(keys | {"full_scale": full_scale} if call.is_last else keys)
    return Encoders(entries, len(calls), 1 if calls[-1].is_last else 1 / full_scale)


def _require_same(prober: Prober, encoders: Encoders, scale: float, rate: float | None) -> None:
    """The probes have assumed a form. Noise at several levels shows whether the module has it."""
    shape, most = prober.samples.shape, max(scale, PCM_FULL_SCALE)
    pairs = []
    for peak in NOISE_PEAKS:
        counts = np.rint(np.random.default_rng(0).uniform(-1, 1, shape) * peak * most)
        theirs = calls_of(prober.request, prober.sound(counts / scale), encoders.calls)[-1].result
        outputs = encoders.outputs(counts, rate)
        encoders.put(ours := theirs.clone(), torch.from_numpy(outputs), shape[2])
        pairs.append([floats(result).ravel() for result in (theirs, ours)])
    theirs, ours = np.array(pairs).swapaxes(0, 1)
    if (wrong := ~(abs(theirs - ours) <= TOLERANCE * abs(ours).max())).any():
        at = tuple(np.argwhere(wrong)[0])
        raise NtcError(
            f"the module's front end does something that ntc's encoders do not: on noise of {NOISE_PEAKS[at[0]]:.2g} "
            f"of full scale it gives {theirs[at]:.5g} where they give {ours[at]:.5g}. Before the front end, ntc takes "
            f"a gain, a filter, ntc.nn.Decimate, and zeros padded for torch.stft. Behind torch.stft, {USUAL}"
        )


@dataclass(frozen=True, eq=False)
class _Behind:
    """Runs the module on silence, and puts the tracer's tensor in the place of what the front end gives."""

    prober: Prober
    encoders: Encoders
    channels: int
    mean: Floats
    std: Floats
    sample: Floats  # [batch, steps, n], normalised

    @staticmethod
    def of(prober: Prober, encoders: Encoders, outputs: Floats) -> "_Behind":
        channels = prober.samples.shape[2]

        def put(result: Tensor, values: Floats) -> None:
            encoders.put(result, torch.from_numpy(values).expand(outputs.shape), channels)

        mean, std = prober.normalisation(encoders.calls, put, outputs.shape[2])
        return _Behind(prober, encoders, channels, mean, std, (outputs - mean) / std)

    @property
    def entries(self) -> list[Entry]:
        keys = {key: x if np.ptp(x) else float(x[0]) for key, x in (("mean", self.mean), ("std", self.std))}
        return self.encoders.entries + [{"type": "normalise", **keys}] * bool(self.mean.any() or (self.std != 1).any())

    def __call__(self, watcher: Watcher, normalised: Tensor) -> Any:
        def on_call(seen: list[Call]) -> None:
            if len(seen) < self.encoders.calls:
                return
            descendants.is_following = False
            if descendants.gave_number:
                raise NtcError("the module reads a number from the samples, and ntc would freeze it; do that outside")
            with watcher.paused():
                for storage in list(descendants.storages):  # as bytes, so that a view of any type has marks
                    as_bytes = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
                    watcher.marks.set(as_bytes, watcher.marks.fault(NtcError(BYPASS)))
            outputs = normalised * normalised.new_tensor(self.std) + normalised.new_tensor(self.mean)
            self.encoders.put(seen[-1].result, outputs, self.channels)

        batch, steps, _ = normalised.shape
        sound = self.prober.sound(np.zeros((batch, max(steps - self.encoders.latency, 0) * self.encoders.block, 1)))
        with (descendants := Descendants(sound)), Calls(descendants, on_call):
            return for_module(self.prober.request.module, sound, **self.prober.request.arguments)


def _with_encoders(
    found: Verified, behind: _Behind, counts: Array, net: Path, stated: Mapping[str, Any]
) -> tuple[dict[str, bytes], Graph]:
    captured, latency = found.captured, behind.encoders.latency
    model, data = captured.model.name, net.with_suffix(".npz").name
    arrays, recording = (dict(np.load(io.BytesIO(found.files[name]))) for name in (model, data))
    entries = [dict(entry) for entry in behind.entries]
    for index, entry in enumerate(entries):
        for key, value in list(entry.items()):
            if np.size(value) > 4:
                arrays[f"encoder.{index}.{key}"], entry[key] = np.asarray(value), f"{model}:encoder.{index}.{key}"
            elif isinstance(value, np.ndarray):
                entry[key] = value.tolist()
            elif (key, value) in (("full_scale", PCM_FULL_SCALE), ("lag", 0)) and "range" not in stated["input"]:
                del entry[key]
    inputs = counts.reshape(len(counts), -1, behind.encoders.block * behind.channels)
    recording = {key: x for key, x in recording.items() if key == "labels" or not latency}  # as in `Captured`
    files = {model: stamped_npz(arrays, VERB), data: stamped_npz(recording | {"inputs": inputs}, VERB)}
    stated = {**stated, "encoder": entries}
    if found.limits:
        stated["sample_steps"] = [max(steps - latency, 1) for steps in found.limits]
    if latency:
        assert isinstance(captured, AsList)
        captured.wait_for_encoders(latency)
    with draft_folder("{}. Nothing was written".format) as folder:
        files[net.name] = captured.net_yaml(folder, stated)
        loaded = load_draft(folder, files, net.name)
        loaded.program  # noqa: B018  # so that what cannot be compiled is refused here
    engine = FloatEngine(loaded.graph)
    engine.latency = latency  # that of the layers is left out
    for batch, step, _ in engine.steps(np.pad(inputs, ((0, 0), (0, latency), (0, 0)))):
        assert np.allclose(engine.state()[INPUT][OUT], behind.sample[batch, step], atol=1e-4), "the entries differ"
    return files, loaded.graph
