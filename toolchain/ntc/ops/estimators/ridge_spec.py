"""The entry of a ridge regression under `layers:` in net.yaml."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from ntc.ops.estimators.ranging import MEMORY_MAX
from ntc.ops.estimators.regression import DIRECT_MAX, SEEN_MAX, Emit, settling_samples
from ntc.ops.estimators.ridge import Ridge
from ntc.ops.estimators.terms import TermKeys
from ntc.ops.spec import ANY_CASE, AS_NUMBER, Builder, LayerSpec, Positive, listed

UNKNOWNS_MAX = 64


def _named(value: object) -> object:
    """A bare name stands for all of that layer's values."""
    return {"from": value} if isinstance(value, str | int) else value


OneTerm = Annotated[TermKeys, BeforeValidator(_named, json_schema_input_type=TermKeys | str | int)]
TermList = Annotated[list[OneTerm], Field(min_length=1, max_length=UNKNOWNS_MAX)]
Terms = Annotated[TermList, BeforeValidator(listed, json_schema_input_type=OneTerm | TermList)]
Steps = Annotated[int, Field(ge=0, lt=SEEN_MAX, strict=True), AS_NUMBER]


class RidgeSpec(LayerSpec):
    types: ClassVar[tuple[str, ...]] = ("ridge",)

    regressors: Terms
    target: OneTerm
    intercept: bool = False
    emit: Annotated[Emit | None, ANY_CASE] = None
    query: Terms | None = None
    memory: Annotated[Positive, Field(ge=2, le=MEMORY_MAX)]
    ridge: Annotated[Positive, Field(ge=1e-6, le=1)] = 1e-5
    ridge_of: Annotated[Literal["diagonal", "trace"], ANY_CASE] = "diagonal"
    span: Annotated[Positive, Field(ge=1e-12, le=1e12)] = 1024.0
    sweeps: Annotated[int, Field(ge=1, le=64, strict=True), AS_NUMBER] | None = None
    warmup: Steps | None = None
    skip: Steps = 0
    idle: Annotated[Literal["pause", "learn"], ANY_CASE] = "pause"
    determined: bool = False

    def build(self, builder: Builder) -> Ridge:
        regressors, query = (
            tuple(term.term(builder, key, index) for index, term in enumerate(terms))
            for key, terms in (("regressors", self.regressors), ("query", self.query or []))
        )
        target, count = self.target.term(builder, "target"), sum(term.count for term in regressors)
        unknowns, emit = count + self.intercept, self.emit or ("prediction" if query else "coefficients")
        if unknowns > UNKNOWNS_MAX:
            message = f"{unknowns:,} coefficients are past the limit of {UNKNOWNS_MAX}; choose some with `channels`"
            raise builder.error(message, "regressors")
        if target.count != 1:
            message = f"the target is one value, not {target.count}; choose it, as in "
            raise builder.error(message + f"`{{from: {target.source}, channels: 0}}`", "target")
        if query and emit != "prediction":
            raise builder.error("a query is for predictions; remove it, or `emit`", "query")
        if query and (asked := sum(term.count for term in query)) != count:
            raise builder.error(f"the query has {asked} values and the regressors {count}; make them agree", "query")
        if self.determined and self.idle == "learn":
            raise builder.error("`idle: learn` does not judge the data; remove it, or `determined`", "determined")
        usual_warmup = 0 if emit == "coefficients" else settling_samples(unknowns)
        return Ridge(
            self.name,
            (unknowns if emit == "coefficients" else 1) + self.determined,
            regressors=regressors,
            intercept=self.intercept,
            target=target,
            query=query,
            emit=emit,
            memory=self.memory,
            ridge=self.ridge,
            by_trace=self.ridge_of == "trace",
            span=self.span,
            sweeps=self.sweeps or (None if unknowns <= DIRECT_MAX else 1),
            warmup=usual_warmup if self.warmup is None else self.warmup,
            skip=self.skip,
            holds=self.idle == "pause",
            emits_determined=self.determined,
        )
