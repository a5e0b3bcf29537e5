"""Measures a front end by what it makes of test signals, so that it does not matter how the user wrote it."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.blame import blamed, for_module
from ntc.frontend.capture.borrow import borrowed
from ntc.frontend.capture.layouts import Layout
from ntc.frontend.capture.network import Request
from ntc.frontend.capture.sound.calls import LOGARITHMS, STFT, Call, Calls, Descendants
from ntc.frontend.capture.tensors import Tensor, array, floats, torch
from ntc.frontend.capture.unrolled.synapses import Entry
from ntc.ir.arrays import Array, Floats
from ntc.ops.encoders.spectrum import WINDOWS, named_window

LOUD = 2.0**20  # a bin's magnitude, beside whose power an epsilon vanishes
USUAL = "ntc takes log(clamp(matrix @ abs(stft) ** 2 + epsilon)), or the same as ntc.nn.Spectrum"

Fill = Callable[[Tensor], None]


class _Enough(BaseException):
    """Ends a run, past any `except Exception` of the module's."""


def _rounded(values: Floats | float) -> Floats:
    """To the digits that a measurement in float32 has."""
    return np.array([float(f"{value:.6g}") for value in np.ravel(values)])


def calls_of(request: Request, sound: Tensor, count: int = 0, fill: Fill | None = None, at: int = 0) -> list[Call]:
    """The first `count`, or else all. `fill` overwrites the result of the call `at`."""

    def on_call(seen: list[Call]) -> None:
        if fill and len(seen) == at + 1:
            fill(seen[at].result)
        if len(seen) == count or seen[-1].is_last:
            raise _Enough

    calls = Calls(descendants := Descendants(sound := sound.clone()), on_call)
    try:
        with contextlib.suppress(_Enough), borrowed(request.module), descendants, calls:
            for_module(request.module, sound, **request.arguments)
    except Exception as error:  # the user's code may raise anything
        if not (count or calls.has_begun):
            return []  # as when the module takes one step in a call
        if isinstance(error, NtcError):
            raise
        raise blamed(error) from error
    if len(calls.seen) < count:
        raise NtcError("whether the module runs its front end depends on the sound; decide that outside the module")
    return calls.seen


@dataclass(frozen=True, eq=False)
class Prober:
    request: Request  # its sample is a tensor, in the `layout`
    layout: Layout

    def sound(self, samples: Array) -> Tensor:
        """From [batch, samples, channels], or what broadcasts to that, to the module's layout."""
        shape = list(self.request.sample.shape)
        for axis, length in zip((self.layout.batch, self.layout.steps), samples.shape, strict=False):
            if axis is not None:
                shape[axis] = length
        view = self.layout.arrange(sound := np.zeros(shape)).swapaxes(0, 1)
        view[...] = np.broadcast_to(samples, (*view.shape[:2], math.prod(view.shape[2:]))).reshape(view.shape)
        return self.request.sample.new_tensor(sound)

    @property
    def samples(self) -> Floats:
        """[batch, samples, channels]"""
        arranged = self.layout.arrange(floats(self.request.sample)).swapaxes(0, 1)
        return arranged.reshape(*arranged.shape[:2], -1)

    def cut(self, length: int) -> "Prober":
        return replace(self, request=replace(self.request, sample=self.sound(self.samples[:, :length])))

    def calls(self, count: int, fill: Fill | None = None, at: int = 0) -> list[Call]:
        return calls_of(self.request, self.request.sample, count, fill, at)

    def filter_before(self, index: int) -> tuple[Floats, int]:
        """The taps between a call and the one before it, or the sample, and the zeros that are padded in front."""

        def click(signal: Tensor) -> None:
            signal.zero_()[:, signal.shape[1] // 2] = 1

        if index:
            before, call = self.calls(index + 1, click, index - 1)[-2:]
            middle = before.result.shape[1] // 2
        else:
            click(samples := torch.from_numpy(self.samples.copy()))
            (call,), middle = calls_of(self.request, self.sound(array(samples)), 1), samples.shape[1] // 2
        given = floats(call.given if call.name == STFT else call.given.movedim(1, -1))
        response = given.reshape(-1, given.shape[-1])[0]
        (heard,) = response.nonzero()
        if not (len(heard) and np.isfinite(response).all()) or 2 * np.ptp(heard) >= len(response):
            raise NtcError(
                f"in front of its {call.name}, the module does more than scale, filter and pad the samples, or the "
                "sample is too short; a stream has no whole clip to take a mean or a peak of"
            )
        return response[heard[0] : heard[-1] + 1], int(heard[0]) - middle

    def normalisation(self, count: int, put: Callable[[Tensor, Floats], None], size: int) -> tuple[Floats, Floats]:
        """The mean and the std that the first weights behind the front end see taken out of each of its outputs.

        Any other pair gives the same float model, since the tracer takes the difference into those weights.
        """

        def operand(outputs: Floats) -> Floats:
            found: list[Floats] = []

            def on_weights(tensor: Tensor) -> None:
                found.append(floats(tensor).ravel())
                raise _Enough

            def on_call(seen: list[Call]) -> None:
                if len(seen) == count:
                    put(seen[-1].result, outputs)
                    descendants.on_weights = on_weights

            descendants = Descendants(sound := self.request.sample.clone())
            module, arguments = self.request.module, self.request.arguments
            with contextlib.suppress(_Enough, Exception), borrowed(module), descendants, Calls(descendants, on_call):
                module(sound, **arguments)  # the tracer reports what fails here
            return found[0] if found else np.zeros(0)

        shift, flat, ramp = map(operand, (np.zeros(size), np.full(size, LOUD), LOUD * np.arange(1, size + 1)))
        if len(shift) == len(flat) == len(ramp) and np.isfinite([shift, flat, ramp]).all():
            shift, flat, ramp = (values[flat != shift] for values in (shift, flat, ramp))
            bands, firsts = np.unique(np.round((ramp - shift) / (flat - shift), 2), return_index=True)
            if np.array_equal(bands, range(1, size + 1)):
                std = LOUD / (flat - shift)[firsts]
                return _rounded(-shift[firsts] * std) + 0.0, _rounded(abs(std))
        return np.zeros(size), np.ones(size)


@dataclass(frozen=True, eq=False)
class Transform:
    """A call of torch.stft, and what follows it up to the logarithm."""

    entry: Entry
    gain: float
    first: int  # the encoder's step that gives its first frame
    latency: int  # the steps that its last frame waits for, after the end of the samples
    order: list[int]  # of the logarithm's axes: those of the signals, that of the frames, and those of the bands


def read_transform(prober: Prober, index: int, padding: int) -> Transform:
    """`index` is that of the call. The module itself puts `padding` zeros in front of the samples."""
    stft, log = prober.calls(index + 2)[index:]
    keys, size = stft.keys, stft.keys["n_fft"]
    hop, frame = keys.get("hop_length") or size // 4, keys.get("win_length") or size
    if size.bit_count() > 1:
        raise NtcError(
            f"torch.stft has n_fft={size}, and ntc's transform takes a power of two; "
            f"train with n_fft={1 << size.bit_length()}, win_length={frame}"
        )
    if keys.get("center", True):
        padding += size // 2
        if (mode := keys.get("pad_mode", "reflect")) != "constant":
            raise NtcError(
                f"torch.stft has center=True with pad_mode={mode!r}, which fills its first frames with samples that a "
                "stream has not had yet; pass pad_mode='constant', which changes only the frames at a clip's ends"
            )
    spectra = stft.result if stft.result.is_complex() else torch.view_as_complex(stft.result)
    bins, frames = spectra.shape[-2:]
    rows, steps = spectra.numel() // (bins * frames), prober.samples.shape[1] // _factor(prober, index) // hop
    if bins != size // 2 + 1:
        raise NtcError("torch.stft has onesided=False; for real samples, leave that out")

    def argument(magnitudes: Array | float) -> Floats:
        """What the logarithm is given for these [rows, bins, frames]."""

        def fill(result: Tensor) -> None:
            values = torch.tensor(np.broadcast_to(magnitudes, (rows, bins, frames)) * 1.0)
            (result if result.is_complex() else torch.view_as_complex(result)).copy_(values.reshape(spectra.shape))

        return floats(prober.calls(index + 2, fill, index)[-1].given) + (log.name == "log1p")

    order = _axes(argument, rows, frames)
    levels = _levels(
        lambda magnitudes: argument(magnitudes).transpose(order).reshape(rows, frames, -1)[0], bins, frames
    )
    window = np.ones(frame) if keys.get("window") is None else floats(keys["window"])
    named = (name for name in WINDOWS if np.allclose(window, named_window(name, frame), rtol=0, atol=1e-6))
    end = (size - frame) // 2 + frame - padding  # of the first frame, in the samples
    first = max(math.ceil(end / hop) - 1, steps - frames, 0)
    entry = {"type": "spectrum", "frame": frame, "hop": hop, "fft": size, "window": next(named, window)}
    entry |= {"lag": (first + 1) * hop - end, "log": LOGARITHMS[log.name], **levels}
    return Transform(entry, size**-0.5 if keys.get("normalized") else 1, first, first + frames - steps, order)


def _factor(prober: Prober, index: int) -> int:
    return math.prod(call.keys["factor"] for call in prober.calls(index + 1)[:index])


def _axes(argument: Callable[[Array | float], Floats], rows: int, frames: int) -> list[int]:
    flat = np.ma.masked_less_equal(argument(LOUD), argument(0))  # a band may be empty
    ramps = np.linspace(1, 2, rows)[:, None, None], np.linspace(1, 2, frames)
    of_rows, of_frames = (
        [axis for axis in range(flat.ndim) if gains.ptp(axis).max() > 0.1]
        for gains in (argument(LOUD * ramp) / flat for ramp in ramps)
    )
    lengths = [math.prod(flat.shape[axis] for axis in axes) for axes in (of_rows, of_frames)]
    if lengths != [rows, frames] or set(of_rows) & set(of_frames):
        raise NtcError(f"between torch.stft and its logarithm, the module drops or mixes frames or signals; {USUAL}")
    return list(dict.fromkeys([*of_rows, *of_frames, *range(flat.ndim)]))


def _levels(argument: Callable[[Array | float], Floats], bins: int, frames: int) -> Entry:
    """`argument` gives [frames, bands]."""
    silence, flat = float(argument(0).max()), argument(LOUD)[0]
    if not silence > 0:
        raise NtcError("the logarithm behind torch.stft is infinite in silence; add an epsilon, or clamp what it takes")
    growth = argument(2 * LOUD).max() / flat.max()
    if not math.isclose(growth, 4, rel_tol=1e-3):
        what = "magnitudes (power=1)" if math.isclose(growth, 2, rel_tol=1e-3) else "something else"
        raise NtcError(f"behind torch.stft, the module takes the logarithm of {what}, not of powers; {USUAL}")
    # Each frame holds one bin.
    columns = [argument(LOUD * np.eye(bins, frames, -start)) for start in range(0, bins, frames)]
    weights = ((np.concatenate(columns)[:bins].T - silence) / LOUD**2).astype(np.float32)
    power = 2 * silence / float(weights.sum(axis=1).max())  # which lifts the strongest band above any floor
    share = round(argument(math.sqrt(power)).max() / silence - 2, 4)
    floor, offset = _rounded(np.array([silence, share * silence])).tolist()
    keys: Entry = {} if np.array_equal(weights, np.eye(bins)) else {"weights": weights}
    return keys | ({"offset": offset} if offset else {}) | ({"floor": floor} if floor != offset else {})
