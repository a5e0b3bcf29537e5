"""Where each member of a layer's structs lies. The headers are printed from this, and assembly takes its offsets here.

Offsets and sizes are those of a 32-bit core that aligns each type to its size. The generated C asserts the ones that
assembly relies on, so a compiler that lays a struct out in another way stops with an error.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ntc.ir.c_layer import Buffer, Constant, Offset
from ntc.ir.formats import Format
from ntc.ir.program import IntLayer

WORD_BYTES = 4
UINT32 = np.dtype(np.uint32)


@dataclass(frozen=True)
class Member:
    name: str
    dtype: np.dtype[Any]
    length: int | None = None  # None for one number
    meaning: str = ""

    @property
    def size(self) -> int:
        return self.dtype.itemsize * (1 if self.length is None else self.length)


@dataclass(frozen=True)
class Struct:
    members: tuple[Member, ...]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        fields = [
            (member.name, member.dtype, () if member.length is None else member.length) for member in self.members
        ]
        return np.dtype(fields, align=True)

    @property
    def size(self) -> int:
        """In bytes, with its padding."""
        return self.dtype.itemsize

    def offset(self, member: str) -> int:
        assert self.dtype.fields is not None
        return int(self.dtype.fields[member][1])


@dataclass(frozen=True)
class Layout:
    """A layer's three structs."""

    state: Struct  # its part of NAME_state_t
    params: Struct  # its constants, in flash
    scratch: Struct  # all layers' scratch starts at one address, `&state->scratch`

    @staticmethod
    def of(
        layer: IntLayer,
        buffers: Mapping[str, Buffer],
        constants: Mapping[str, Constant],
        scratch: Mapping[str, Buffer],
        *,
        lists_events: bool = True,
        steps: bool = True,
    ) -> "Layout":
        state = [Member("flags", UINT32)]
        if steps:
            outputs = "of outputs, which go straight to the caller's array; 0 before the first step"
            state.append(Member("count", UINT32, None, "of events" if lists_events else outputs))
        state += [Member(control, np.dtype(np.int32)) for control in layer.controls]
        state += _arrays(buffers)
        if lists_events:
            state.append(
                Member("events", event_dtype(layer.format), layer.size + 1, "kernels may read one past the last")
            )
        return Layout(Struct(tuple(state)), params_struct(constants), scratch_struct(scratch))

    @property
    def offsets(self) -> tuple[Offset, ...]:
        """For `CLayer.offsets`. A kernel may be built on part of a layer, and the C then holds the whole to that."""
        structs = {"state": self.state, "params": self.params, "scratch": self.scratch}
        return tuple(
            Offset(kind, member.name, struct.offset(member.name))
            for kind, struct in structs.items()
            for member in struct.members
        )


def state_offsets(layers: Sequence[Struct]) -> list[int]:
    """Where each layer's state lies in NAME_state_t."""
    whole = Struct(tuple(Member(str(position), state.dtype) for position, state in enumerate(layers)))
    return [whole.offset(member.name) for member in whole.members]


def params_struct(constants: Mapping[str, Constant]) -> Struct:
    """Small constants come first, within reach of a load's immediate offset. Those of one size keep their order."""
    members: list[Member] = []
    for name, c in sorted(constants.items(), key=lambda item: item[1].values.size):
        end = Struct(tuple(members)).offset(members[-1].name) + members[-1].size if members else 0
        if padding := -end % c.align:
            members.append(Member(f"before_{name}", np.dtype(np.uint8), padding, "the table starts on a line of flash"))
        members.append(Member(name, c.values.dtype, c.values.size if c.values.ndim else None, c.meaning))
    return Struct(tuple(members))


def scratch_struct(buffers: Mapping[str, Buffer]) -> Struct:
    return Struct(tuple(_arrays(buffers)))


def event_dtype(output: Format) -> np.dtype[Any]:
    """A binary event is the bare index of its neuron."""
    bits = output.value_bits
    return np.dtype([("index", f"uint{bits}"), ("value", f"int{bits}")], align=True) if bits else np.dtype(np.uint16)


def _arrays(buffers: Mapping[str, Buffer]) -> Iterator[Member]:
    """Every array starts on a word, for kernels read narrow values as words."""
    for name, buffer in buffers.items():
        yield (member := Member(name, buffer.dtype, buffer.length, buffer.meaning))
        if padding := -member.size % WORD_BYTES:
            yield Member(f"after_{name}", np.dtype(np.uint8), padding, "the next array starts on a word")
