"""What encoders share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated, ClassVar

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints
from ntc.ir.formats import Format
from ntc.ir.graph import OneSource
from ntc.ops.spec import ANY_CASE, Builder, Spec, one_or_each

WORKING_BITS = 30  # so that the difference of two values fits 32 bits


@dataclass(frozen=True)
class Stream:
    """What an encoder reads."""

    name: str
    size: int  # values in a step
    channels: int
    rate: float | None  # of its samples, in Hz
    full_scale: float | None  # if it is known


@dataclass(frozen=True, eq=False)
class Encoder(OneSource):
    """Its source is the input or another encoder, and so is never in doubt in a certificate."""

    def levels(self, values: Floats, source: Format, key: str) -> tuple[int, Ints, float]:
        """The fraction bits that the source's codes can take on, and the values in those units.

        Last, how many steps of their common grid a sum of these and the source's values can span: a float with so
        many is exact. It is infinite where the integers are not exact themselves.
        """
        codes = values / source.steps
        shift = WORKING_BITS - int(max(source.peak, codes.max())).bit_length()
        levels = np.rint(codes * 2.0**shift)
        if shift < 0 or levels.min() < 1:
            raise NtcError(f"encoder {self.name!r}: its {key} is far out of scale with its source, which is {source}")
        whole = levels.astype(np.int64)
        if source.kind == "analog" or not np.array_equal(levels, codes * 2.0**shift):
            return shift, whole, np.inf
        grid = min(int((whole & -whole).min()), 1 << shift)
        return shift, whole, (((source.high - source.low) << shift) + int(whole.max())) / grid


class EncoderSpec(Spec, ABC):
    kind: ClassVar[str]

    type: Annotated[str, ANY_CASE]

    @property
    def block(self) -> int:
        """How many samples of a channel it takes at a time; 0 if it treats each value alone."""
        return 0

    def outputs_per_input(self, builder: Builder) -> Fraction:
        return Fraction(1)

    @abstractmethod
    def build(self, builder: Builder, name: str, source: Stream) -> OneSource: ...

    def passed_on(self, source: Stream) -> Stream:
        return replace(source, full_scale=None)

    def each(self, builder: Builder, key: str, inputs: int, *, positive: bool = True) -> Floats:
        values = one_or_each(builder, builder.array(getattr(self, key), key), inputs, "input", key)
        if positive and values.min() <= 0:
            raise builder.error(f"{key} must be above 0", key)
        return values
