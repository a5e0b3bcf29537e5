"""How an operator declares its entry under `layers:` in net.yaml."""

import importlib
import json
import pkgutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

import ntc.ops
from ntc import limits
from ntc.errors import NtcError
from ntc.ir.arrays import Floats
from ntc.ir.graph import Layer

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value in net.yaml."""


def _text(value: object) -> object:
    """YAML reads the name `1` as a number."""
    return str(value) if type(value) is int else value


def unquoted(value: object) -> object:
    """A number in quotes is still that number."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def listed(value: object) -> object:
    """One item stands for a list of it."""
    return value if isinstance(value, list | tuple) else [value]


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1), BeforeValidator(_text, json_schema_input_type=str | int)]
AS_NUMBER = BeforeValidator(unquoted)
WeightBits = Annotated[Literal[4, 8, 16, 32], AS_NUMBER]
StateBits = Annotated[Literal[16, 32], AS_NUMBER]
Size = Annotated[int, Field(ge=1, le=limits.LAYER_SIZE, strict=True), AS_NUMBER]
Number = Annotated[float, Field(ge=-limits.MAGNITUDE, le=limits.MAGNITUDE, strict=True), AS_NUMBER]
Positive = Annotated[float, Field(gt=0, le=limits.MAGNITUDE, strict=True), AS_NUMBER]
NotNegative = Annotated[Number, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True), AS_NUMBER]
Numbers = Any  # a number, a list, `file.npy` or `file.npz:key`; `Builder.array` checks it
ANY_CASE = BeforeValidator(_lower_case)


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Precision(Spec):
    weights: WeightBits = 16
    state: StateBits = 32

    def overridden(self, own: "Precision | None") -> "Precision":
        """By the widths that a layer states."""
        return self.model_copy(update=own.model_dump(exclude_unset=True)) if own else self


class Builder(Protocol):
    """What the front end offers to a layer's spec. Places are relative to the layer's entry."""

    previous: str  # the layer listed before this one
    followed: bool  # whether another is listed after it
    weight_bits: WeightBits
    state_bits: StateBits

    def array(self, value: Numbers, *place: str | int) -> Floats: ...

    def file(self, name: str, *place: str | int) -> Path:
        """One that exists, by its path from net.yaml."""

    def expect_source(self, name: str, size: int, *place: str | int, remedy: str = "") -> None:
        """Ask for a check that the layer `name` exists and has this size, once all layers are built."""

    def expect_axes(self, name: str, axes: tuple[int, ...], *place: str | int, remedy: str) -> None:
        """The same for a source that a window reads in this shape."""

    def size_of(self, name: str, *place: str | int) -> int:
        """Of the input, or of a layer that comes before this one."""

    def add(self, layer: Layer) -> None:
        """A layer that belongs to this entry, and steps just before the one that `build` returns."""

    def error(self, message: str, *place: str | int) -> NtcError: ...

    def error_in_text(self, message: str, position: tuple[int, int], *place: str | int) -> NtcError:
        """At a line and column of the text under `place`, both counted from 0."""


class LayerSpec(Spec, ABC):
    types: ClassVar[tuple[str, ...]]

    name: Name
    type: Annotated[str, ANY_CASE]

    @abstractmethod
    def build(self, builder: Builder) -> Layer: ...


class SourceKey(Spec):
    source: Name | None = Field(None, alias="from")

    def source_name(self, builder: Builder) -> str:
        return self.source or builder.previous


class OneSourceSpec(SourceKey, LayerSpec):
    def other_source(self, builder: Builder) -> str:
        """For a layer that has no use for its own last output."""
        if self.source == self.name:
            raise builder.error(f"a layer of type {self.type} cannot read itself; name another layer", "from")
        return self.source_name(builder)


def one_or_each(builder: Builder, values: Floats, size: int, each: str, *place: str) -> Floats:
    """`size` values, from so many or from a single one. `each` says what a value belongs to."""
    if values.size not in (1, size):
        raise builder.error(f"{place[-1]} has {values.size} values; give 1, or {size}: one per {each}", *place)
    return np.broadcast_to(values.ravel(), size)


def layer_specs() -> dict[str, type[LayerSpec]]:
    for module in pkgutil.iter_modules(ntc.ops.__path__, "ntc.ops."):
        importlib.import_module(module.name)
    specs: dict[str, type[LayerSpec]] = {}
    pending = LayerSpec.__subclasses__()
    while pending:
        spec = pending.pop(0)
        specs |= dict.fromkeys(vars(spec).get("types", ()), spec)
        pending += spec.__subclasses__()
    return specs
