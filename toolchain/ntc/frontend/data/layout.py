"""What a reader must know: the model's shape, and what the user says of their files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from ntc.ir.formats import Kind
from ntc.ir.sampling import Sampling
from ntc.ops.spec import ANY_CASE, AS_NUMBER, Name, Number, Positive, Size, Spec

HOUR_S = 3600


class DataFormat(Spec):
    """`data_format` in net.yaml. Each key concerns one kind of file, and the others ignore it."""

    time_first: bool | None = None  # None is false, unless the data speaks against that
    columns: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    gaps: Annotated[Literal["refuse", "join"], ANY_CASE] = "refuse"
    bin: Positive | None = None
    sensor: Annotated[tuple[Size, ...], Field(min_length=3, max_length=3)] | None = None
    steps: Annotated[int, Field(ge=1, strict=True), AS_NUMBER] | None = None
    start: Annotated[Literal["first", "zero"], ANY_CASE] = "first"
    channel: Annotated[int, Field(ge=0, strict=True), AS_NUMBER] | None = None
    full_scale: Positive | None = None
    answer_within: Annotated[Number, Field(ge=0, le=HOUR_S)] = 0.4  # seconds after an event's end


@dataclass(frozen=True)
class Shape:
    inputs: int
    layers: Mapping[str, int]  # sizes by name, without the input
    output: str  # the layer that `expected` records
    outputs: int  # of the model's answer, which may come from a layer behind that one
    classes: int = 0  # of the layers that take labels, if there are any
    regression: bool = False  # its data holds values in place of labels
    learns: bool = False
    detects: bool = False
    class_names: tuple[str, ...] = ()
    input_kind: Kind | None = None  # if net.yaml states it
    without_membrane: frozenset[str] = frozenset()
    input_axes: tuple[int, ...] = ()  # as the first layer sees them, where that is a convolution or a pooling
    input_parts: tuple[tuple[str, int], ...] = ()  # the names and sizes of several inputs, in their order
    known_columns: tuple[str, ...] = ()  # of the model's own table; another with these names is put in this order
    captured_steps: int | None = None  # of the model's own samples, if `ntc.capture` wrote them
    dt: tuple[float, ...] = ()  # the time from step to step, from each layer that states one
    sampling: Sampling | None = None
    format: DataFormat = DataFormat()  # noqa: RUF009 (it is frozen)

    @property
    def output_classes(self) -> int:
        """That the outputs tell apart. Without a detector, a single output tells class 1 from class 0."""
        return self.outputs if self.detects else max(self.outputs, 2)
