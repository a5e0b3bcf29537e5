"""The encoders that take blocks of samples, as PyTorch modules to train with. `ntc.capture` reads them.

Each takes the keys of its entry in net.yaml, and a signal of [batch, samples] or [batch, samples, channels] in which
1 is full scale. Samples that do not fill a last block are left out.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import pydantic
import torch
from torch.nn import functional

from ntc.errors import NtcError
from ntc.explain import explain
from ntc.ir.arrays import Floats
from ntc.ops.encoders import decimate, filterbank, spectrum
from ntc.ops.encoders.base import EncoderSpec, Stream
from ntc.ops.encoders.levels import Levels
from ntc.ops.spec import Builder


@dataclass
class _Keywords:
    """As much of a `Builder` as these encoders use."""

    owner: str
    followed: bool = False

    def array(self, value: object, *place: str | int) -> Floats:
        if isinstance(value, str):
            raise self.error(f"{place[-1]} takes an array here, not the name of a file")
        return np.array(value, np.float64)

    def error(self, message: str, *place: str | int) -> NtcError:
        return NtcError(f"{self.owner}: {message}")


class FrontEnd(torch.nn.Module):
    """`entry` is its item of `encoder:` in net.yaml, and `block` the samples that give one output."""

    spec: ClassVar[type[EncoderSpec]]

    def __init__(self, sample_rate: float, **keys: Any) -> None:
        super().__init__()
        builder = _Keywords(f"ntc.nn.{type(self).__name__}")
        if "full_scale" in keys:
            raise builder.error("here 1 is full scale; divide the signal, and give `full_scale` to ntc.capture")
        if not sample_rate > 0:
            raise builder.error("sample_rate must be above 0")
        plain = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in keys.items()}
        self.sample_rate, self.entry = sample_rate, {"type": self.spec.kind, **plain}
        try:
            spec = self.spec.model_validate(self.entry)
        except pydantic.ValidationError as failure:
            raise builder.error(explain(self.spec, failure)[0]) from None
        self.block = spec.block
        self._layer = spec.build(cast(Builder, builder), "", Stream("", self.block, 1, sample_rate, 1))

    def extra_repr(self) -> str:
        keys = (f"{key}={value!r}" for key, value in self.entry.items() if key != "type" and not np.ndim(value))
        return ", ".join([f"{self.sample_rate:g}", *keys])

    @torch.overrides.wrap_torch_function(lambda self, signal: (signal,))  # so that capture sees it as one operation
    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        return self._encoded(signal)

    def _encoded(self, signal: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def _by_channel(self, signal: torch.Tensor) -> torch.Tensor:
        """[batch, channels, samples]"""
        if signal.ndim not in (2, 3) or signal.shape[1] < self.block or not signal.is_floating_point():
            raise NtcError(
                f"ntc.nn.{type(self).__name__} takes floats of [batch, samples] or [batch, samples, channels], "
                f"with at least {self.block} samples; this is {signal.dtype} of {list(signal.shape)}"
            )
        whole = signal[:, : signal.shape[1] // self.block * self.block]
        return whole[:, None] if signal.ndim == 2 else whole.transpose(1, 2)


def _levels(levels: Levels, strengths: torch.Tensor) -> torch.Tensor:
    """From [batch, channels, steps, bands] to [batch, steps, each channel's outputs in turn]."""
    logs = levels.per_neper * torch.log(torch.clamp(strengths + levels.offset, min=levels.floor))
    outputs = logs if levels.cosines is None else logs @ logs.new_tensor(levels.cosines).T
    return outputs.transpose(1, 2).flatten(2)


class Spectrum(FrontEnd):
    """Gives [batch, samples // hop, channels * bands]."""

    spec = spectrum.SpectrumSpec
    _layer: spectrum.Spectrum

    def _encoded(self, signal: torch.Tensor) -> torch.Tensor:
        layer, history = self._layer, self._layer.history
        recent = functional.pad(self._by_channel(signal), (history.kept, 0)).unfold(2, history.length, history.block)
        bins = torch.fft.rfft(recent.narrow(3, layer.start, len(layer.window)) * signal.new_tensor(layer.window))
        return _levels(layer.band_levels, (bins.real**2 + bins.imag**2) @ signal.new_tensor(layer.weights).T)


class Filterbank(FrontEnd):
    """Gives [batch, samples // hop, channels * bands]."""

    spec = filterbank.FilterbankSpec
    _layer: filterbank.Filterbank

    def _encoded(self, signal: torch.Tensor) -> torch.Tensor:
        # In 64 bits, since a transform of the whole signal spreads the rounding of its loud parts over the quiet ones.
        samples = self._by_channel(signal).double()
        length = samples.shape[2]
        transformed, means = torch.fft.rfft(samples, 2 * length), []
        for section in self._layer.sections:
            response = samples.new_tensor(filterbank.impulse_response(section)[:length])
            outputs = torch.fft.irfft(transformed * torch.fft.rfft(response, 2 * length))[..., :length]
            means.append(outputs.abs().unflatten(2, (-1, self.block)).mean(dim=3))
        return _levels(self._layer.band_levels, torch.stack(means, dim=3)).to(signal.dtype)


class Decimate(FrontEnd):
    """Gives a signal with the same axes, at `sample_rate / factor`."""

    spec = decimate.DecimateSpec
    _layer: decimate.Decimate

    def _encoded(self, signal: torch.Tensor) -> torch.Tensor:
        taps = signal.new_tensor(self._layer.taps.copy())
        samples = functional.pad(self._by_channel(signal), (len(taps) - 1, 0))
        outputs = functional.conv1d(samples.flatten(0, 1)[:, None], taps[None, None], stride=self.block)
        return outputs[:, 0] if signal.ndim == 2 else outputs.reshape(*samples.shape[:2], -1).transpose(1, 2)
