"""How an estimator reads a layer: a run of its values, times a scale. The C twin is `estimators/terms.j2`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints, Signals
from ntc.ir.c_layer import Constant, per_neuron
from ntc.ir.formats import Format
from ntc.ir.graph import Layer
from ntc.ops.fixed import round_shift
from ntc.ops.spec import Builder, Number, SourceKey

VALUE_BITS = 30
SHIFT_MAX = 62
RANGE_RATIO_MAX = 2**14  # between channels that share a step: the smallest keeps 16 bits
CHANNELS = re.compile(r"(\d{1,5})(?:\s*\.\.\s*(\d{1,5}))?")


def unit_for(peak: float) -> int:
    """The exponent of the finest step in which `peak`, once rounded, is below 2^30."""
    return math.frexp(peak * (1 + 2**-28))[1] - VALUE_BITS


def mantissas(factors: Floats) -> tuple[Ints, int]:
    """Factors below 2^30 in size as mantissas / 2^shift. The largest keeps 30 bits, and none grows."""
    shift = min(max(VALUE_BITS - math.frexp(abs(factors).max())[1], 1), SHIFT_MAX)
    return np.ldexp(factors, shift).astype(np.int64), shift


@dataclass(frozen=True, eq=False)
class Tap:
    """A term in integers. Its values are below 2^30 in size."""

    source: str
    first: int
    scales: Ints  # one for each value
    shift: int

    @property
    def count(self) -> int:
        return len(self.scales)

    @property
    def constant(self) -> Constant:
        return per_neuron(self.scales, f"from a source's codes to values, with {self.shift} more bits")

    def __call__(self, signals: Signals) -> Ints:
        return round_shift(signals[self.source][:, self.first : self.first + self.count] * self.scales, self.shift)


@dataclass(frozen=True)
class Selection:
    source: str
    first: int
    count: int
    scale: float

    def __call__(self, signals: Signals) -> Floats:
        return self.scale * signals[self.source][:, self.first : self.first + self.count]

    def peaks(self, formats: Mapping[str, Format]) -> list[float]:
        """The most that each value can be in size."""
        return [abs(self.scale) * float(max(f.peak, 1) * f.step) for f in self._formats(formats)]

    def tap(self, formats: Mapping[str, Format], units: Ints | int) -> Tap:
        """Gives values in steps of 2^units, which must hold the peaks."""
        steps = np.array([float(f.step) for f in self._formats(formats)])
        return Tap(self.source, self.first, *mantissas(self.scale * steps / 2.0**units))

    def in_one_step(self, reader: str, formats: Mapping[str, Format]) -> tuple[Tap, Format]:
        peaks = self.peaks(formats)
        if max(peaks) > RANGE_RATIO_MAX * min(peaks):
            raise NtcError(
                f"layer {reader!r}: its values share one step, but range to {max(peaks):.3g} and {min(peaks):.3g}; "
                "give each a layer of its own, with `channels`"
            )
        unit = unit_for(max(peaks))
        tap = self.tap(formats, unit)
        ends = round_shift(np.array([(f.low, f.high) for f in self._formats(formats)]).T * tap.scales, tap.shift)
        return tap, Format("analog", int(ends.min()), int(ends.max()), Fraction(2) ** unit)

    def _formats(self, formats: Mapping[str, Format]) -> list[Format]:
        return [formats[self.source].of(index) for index in range(self.first, self.first + self.count)]

    def __str__(self) -> str:
        channels = f"{self.first}..{self.first + self.count - 1}" if self.count > 1 else self.first
        return f"{self.source}[{channels}]" if self.scale == 1 else f"{self.scale:g} * {self.source}[{channels}]"


class TermKeys(SourceKey):
    channels: Annotated[str, BeforeValidator(str, json_schema_input_type=str | int)] | None = None
    scale: Number = 1.0

    def note_for_checkpoints(self, builder: Builder, term: Selection, **numbers: float) -> None:
        """A regression that reads this layer learns another law if one of these changes."""
        for key, number in {"channels": term.first, "scale": term.scale, **numbers}.items():
            builder.array(number, key)

    def term(self, builder: Builder, *place: str | int) -> Selection:
        source = self.source_name(builder)
        size = builder.size_of(source, *place, "from")
        if not 1e-12 <= abs(self.scale) <= 1e12:
            raise builder.error("give a scale between 1e-12 and 1e12 in size", *place, "scale")
        if self.channels is None:
            return Selection(source, 0, size, self.scale)
        match = CHANNELS.fullmatch(self.channels)
        if not match or not (first := int(match[1])) <= (last := int(match[2] or first)) < size:
            remedy = f"give one number, or a run as in `channels: 0..{size - 1}`"
            raise builder.error(f"{source!r} has channels 0 to {size - 1}; {remedy}", *place, "channels")
        return Selection(source, first, last - first + 1, self.scale)


@dataclass(frozen=True, eq=False)
class OneTermLayer(Layer):
    """A float layer that reads one term."""

    term: Selection

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.term.source,)

    @property
    def reads_own_steps(self) -> bool:
        return True
