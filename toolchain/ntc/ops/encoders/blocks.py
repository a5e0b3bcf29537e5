"""What the encoders share that take a block of samples in each step."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ntc.ir.arrays import OUT, Array, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant, Kernel
from ntc.ir.formats import Format
from ntc.ir.program import IntLayer
from ntc.ops.encoders.base import Encoder
from ntc.ops.spec import AS_NUMBER

SAMPLES = "samples"
SAMPLES_MAX = 4096  # in a frame, a block or a filter
Samples = Annotated[int, Field(ge=1, le=SAMPLES_MAX, strict=True), AS_NUMBER]


@dataclass(frozen=True)
class History:
    """The last `length` samples of each channel, the oldest first. Before the start they are 0."""

    channels: int
    block: int  # new samples in a step
    length: int

    @property
    def kept(self) -> int:
        return self.length - self.block

    @property
    def size(self) -> int:
        return self.channels * self.length

    def advanced(self, samples: Array, interleaved: Array) -> Array:
        """[batch, channels, length]"""
        new = interleaved.reshape(-1, self.block, self.channels).transpose(0, 2, 1)
        return np.concatenate([samples.reshape(-1, self.channels, self.length)[..., self.block :], new], axis=2)


@dataclass(frozen=True, eq=False)
class BlockEncoder(Encoder):
    history: History

    def initial(self, batch: int) -> State:
        return {OUT: np.zeros((batch, self.size)), SAMPLES: np.zeros((batch, self.history.size))}

    def recent(self, state: State, signals: Signals) -> Array:
        return self.history.advanced(state[SAMPLES], signals[self.source])

    @property
    def why_unproved(self) -> str:
        return "ntc has no bound on how a framework rounds its filters and transforms"


@dataclass(frozen=True, eq=False)
class IntBlockEncoder(IntLayer):
    source: str
    history: History
    sample_bits: int

    @property
    def variables(self) -> dict[str, int]:
        return {SAMPLES: self.history.size}

    def recent(self, state: State, signals: Signals) -> Array:
        return self.history.advanced(state[SAMPLES], signals[self.source])

    def c_layer(
        self,
        template: str,
        constants: dict[str, Constant],
        variables: dict[str, Buffer] | None = None,
        scratch: dict[str, Buffer] | None = None,
        kernels: tuple[Kernel, ...] = (),
    ) -> CLayer:
        dtype: np.dtype[Any] = np.dtype(f"int{self.sample_bits}")
        samples = Buffer(dtype, self.history.size, f"the last {self.history.length} of each channel, the oldest first")
        buffers = {SAMPLES: samples, **(variables or {})}
        return CLayer(template, self, constants, buffers, scratch or {}, kernels, reads_array=self.source)


def sample_bits(source: Format) -> int:
    return 16 if source.low >= -(2**15) and source.high < 2**15 else 32
