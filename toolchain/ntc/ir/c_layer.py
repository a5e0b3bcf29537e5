"""What an integer layer hands to the code generator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ntc.ir.arrays import Array

WORD_BITS = 32


@dataclass(frozen=True, eq=False)
class Constant:
    """A table in flash, or one number if `values` has no axes. Its dtype is its C type."""

    values: Array
    meaning: str
    run: int = 1  # neighbouring neurons that share each value
    align: int = 1  # bytes of which its offset in the struct is a multiple

    @staticmethod
    def of(values: ArrayLike, meaning: str, dtype: DTypeLike = np.int32) -> "Constant":
        """One number, or the rows of an array end to end."""
        table = np.array(values, dtype)
        return Constant(table.ravel() if table.ndim else table, meaning)


@dataclass(frozen=True)
class Buffer:
    """An array in RAM."""

    dtype: np.dtype[Any]
    length: int
    meaning: str

    @staticmethod
    def of(length: int, meaning: str, dtype: DTypeLike = np.int32) -> "Buffer":
        return Buffer(np.dtype(dtype), length, meaning)


@dataclass(frozen=True)
class Offset:
    """Where assembly takes a member of a layer's struct to lie."""

    struct: str  # state, params or scratch
    member: str
    bytes: int


@dataclass(frozen=True)
class Records:
    """Variables of one length, packed: each record holds a signed field of each, and takes whole bytes.

    They start at zero, and belong to a layer that learns. Templates reach them through `library/variables.j2`.
    """

    name: str
    count: int
    bits: Mapping[str, int]  # by variable, from the record's lowest bit up
    meaning: str

    @property
    def record_bytes(self) -> int:
        return -(-sum(self.bits.values()) // 8)

    @property
    def unit_bits(self) -> int:
        """The array's element: a field's own type if it has one, or else the widest that keeps records aligned."""
        widths = set(self.bits.values())
        if widths in ({8}, {16}):
            return widths.pop()
        return next(bits for bits in (32, 16, 8) if 8 * self.record_bytes % bits == 0)

    @property
    def units(self) -> int:
        """In a record."""
        return 8 * self.record_bytes // self.unit_bits

    @property
    def buffer(self) -> Buffer:
        meaning = f"{self.count} records of {self.meaning}"
        return Buffer(np.dtype(f"uint{self.unit_bits}"), self.count * self.units, meaning)

    def first_bit(self, variable: str) -> int:
        return sum(list(self.bits.values())[: list(self.bits).index(variable)])


@dataclass(frozen=True)
class Kernel:
    """A function that layers share, rendered once from the macros `declare` and `define` of its template."""

    name: str
    template: str
    loop_max: int = field(default=1, kw_only=True)  # the most that a caller passes as its size

    @property
    def helpers(self) -> tuple[str, ...]:
        """The macros of `library/arithmetic.c.j2` whose functions it calls."""
        return ()

    def up_to(self, size: int) -> Self:
        return replace(self, loop_max=size)


def shared(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Each kernel once, in order, for the largest size that any layer asks."""
    largest = {kernel.name: kernel for kernel in sorted(kernels, key=lambda kernel: kernel.loop_max)}
    return [largest[name] for name in dict.fromkeys(kernel.name for kernel in kernels)]


class TemplateContext(Protocol):
    """A dataclass, often the integer layer itself. It holds every number that the template prints, ready to print."""

    __dataclass_fields__: ClassVar[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class CLayer:
    """Numbers belong in `constants`, never in the template, so that networks of one shape share their code.

    The generator gives every layer its flags, its controls and the event list that holds its output.
    The template has these macros:

    step(layer)               always
    initial(layer, variable)  the value of element `j`, unless all start at zero
    initial_control(layer, control)  its value after init, unless all start at zero
    exported(layer, variable) element `j` of the canonical state, if the variable is not stored so
    learn(layer)              if the layer takes labels
    refresh(layer)            if it has caches: fills them, after init, a load or a label
    forget(layer)             if it has `kept` buffers: makes the next step do without what they hold
    output(layer)             if it can write the caller's array: element `j` of its last output, from its variables
    """

    template: str
    context: TemplateContext | None = None  # the template's `layer.op`
    constants: Mapping[str, Constant] = field(default_factory=dict)
    variables: Mapping[str, Buffer] = field(default_factory=dict)  # those of `IntLayer.variables` not in `records`
    scratch: Mapping[str, Buffer] = field(default_factory=dict)  # valid only within one of the layer's functions
    kernels: tuple[Kernel, ...] = ()
    records: Records | None = None
    caches: Mapping[str, Buffer] = field(default_factory=dict)  # follow from learned variables; never saved
    kept: Mapping[str, Buffer] = field(default_factory=dict)  # spare a step some work, and are no part of the state
    lists_input: bool = False  # it takes the caller's packed input, and calls the input's step if it needs the events
    offsets: tuple[Offset, ...] = ()  # the C asserts each
    writes_output: bool = False  # as the last layer it can fill the caller's array, in place of an event list
    reads_array: str | None = None  # the source; if that is the input, it takes the caller's array in place of a list
    elementwise: str | None = None
    """The source, if element j of the output needs only element j of it. At either end of the network such a layer
    uses the caller's arrays in place of event lists."""


def per_neuron(values: Array, meaning: str, run: int = 1) -> Constant:
    """An int32 table, or a single number where all neurons share it. `run` neurons may share each value."""
    if (values == values[0]).all():
        return Constant(np.asarray(values[0], np.int32), meaning)
    runs = values.reshape(-1, run)
    if (runs == runs[:, :1]).all():
        return Constant(runs[:, 0].astype(np.int32), meaning, run)
    return Constant(values.astype(np.int32), meaning)
