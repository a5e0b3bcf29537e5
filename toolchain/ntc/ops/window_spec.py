"""The keys of a window in net.yaml."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from ntc.ops.spec import AS_NUMBER, Size, Spec, listed

Whole = Annotated[int, Field(strict=True), AS_NUMBER]
Wholes = Annotated[tuple[Whole, ...], BeforeValidator(listed, json_schema_input_type=int | list[int])]
Shape = Annotated[tuple[Size, ...], Field(min_length=2, max_length=3)]


class WindowSpec(Spec):
    shape: Shape  # of the source: [channels, length] or [channels, height, width]
    stride: Wholes | None = None
    padding: Wholes = (0,)
    dilation: Wholes = (1,)


class ConvolutionSpec(WindowSpec):
    groups: Size = 1
    padding_after: Wholes | None = None
