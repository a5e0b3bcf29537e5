"""The entry of an identification under `layers:` in net.yaml."""

from typing import Annotated, ClassVar

from pydantic import Field

from ntc.ops.estimators.terms import TermKeys
from ntc.ops.identify.integer import OUTPUTS
from ntc.ops.identify.model import Identify
from ntc.ops.spec import Builder, LayerSpec, Positive

INPUTS = 2


class IdentifySpec(LayerSpec, TermKeys):
    types: ClassVar[tuple[str, ...]] = ("identify",)

    dt: Annotated[Positive, Field(ge=1e-9, le=1e9)]
    memory: Annotated[Positive, Field(ge=100, le=10**6)] = 1000.0

    def build(self, builder: Builder) -> Identify:
        remedy = "it reads the measured value and then the drive; choose them, as in `channels: 0..1`"
        if self.channels is None:
            builder.expect_source(self.source_name(builder), INPUTS, "from", remedy=remedy)
        term = self.term(builder)
        if term.count != INPUTS:
            raise builder.error(f"this layer takes {INPUTS} values, not {term.count}; {remedy}", "channels")
        return Identify(self.name, len(OUTPUTS), term, self.dt, self.memory)
