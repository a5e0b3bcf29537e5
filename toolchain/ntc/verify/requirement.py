"""`require` in net.yaml: how much of the float model's answers the integer model must keep."""

from typing import Annotated

from pydantic import Field

from ntc.ops.spec import AS_NUMBER, Positive, Spec


class Requirement(Spec):
    same_class: Annotated[float, Field(ge=0, le=1, strict=True), AS_NUMBER] = 0.95  # the least share of samples
    relative_error: Positive = 0.1  # the most, for outputs that are not classes
