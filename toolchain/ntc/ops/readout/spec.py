"""The entry of a plastic readout under `layers:` in net.yaml."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ntc import limits
from ntc.ir.arrays import Floats
from ntc.ops.consolidation.choice import BITS_MAX
from ntc.ops.consolidation.plan import Plan
from ntc.ops.consolidation.spec import DEVIATIONS, ChainKeys, widths
from ntc.ops.readout.model import Readout
from ntc.ops.spec import ANY_CASE, Builder, Name, Numbers, OneSourceSpec, Positive, Seed, Size, one_or_each

PLAIN_BITS_MAX = 32
RATES = {"plain": 0.05, "consolidated": 0.5}


class ReadoutSpec(OneSourceSpec, ChainKeys):
    types: ClassVar[tuple[str, ...]] = ("readout",)

    classes: Size | None = None
    weights: Numbers = None
    bias: Numbers = 0.0
    prior: Name | None = None
    synapses: Annotated[Literal["plain", "consolidated"], ANY_CASE] = "consolidated"
    rate: Annotated[Positive, Field(le=2)] | None = None
    rule: Annotated[Literal["delta", "hinge"] | None, ANY_CASE] = None
    bound: Annotated[Positive, Field(ge=1e-3, le=1e3)] = 2.0
    centre: Numbers = None
    norm: Annotated[Positive, Field(ge=1e-9, le=1e9)] | None = None
    span: Positive | None = None
    seed: Seed = 0

    def build(self, builder: Builder) -> Readout:
        source = self.other_source(builder)
        trained = None if self.weights is None else builder.array(self.weights, "weights")
        if trained is not None and trained.ndim != 2:
            raise builder.error(f"the shape is {list(trained.shape)}, not [classes, sources]", "weights")
        features = builder.size_of(source, "from") if trained is None else trained.shape[1]
        builder.expect_source(source, features, "weights")
        classes = self._classes(builder, trained)
        if classes * features > limits.PLASTIC_SYNAPSES:
            message = f"{classes:,} classes of {features:,} features are past the limit of {limits.PLASTIC_SYNAPSES:,}"
            raise builder.error(f"{message} plastic synapses; read a smaller layer", "classes")

        def each(key: str, size: int, what: str) -> Floats:
            return one_or_each(builder, builder.array(getattr(self, key), key), size, what, key)

        bits, plan = self._storage(builder)
        return Readout(
            self.name,
            classes,
            source=source,
            features=features,
            trained=trained,
            bias=each("bias", classes, "class"),
            prior=self.prior,
            rate=self.rate or RATES[self.synapses],
            rule=self.rule or ("delta" if trained is None and self.prior is None else "hinge"),
            centre=None if self.centre is None else each("centre", features, "feature"),
            norm=self.norm,
            span=self.span,
            bound=self.bound,
            bits=bits,
            plan=plan,
            seed=self.seed,
        )

    def _classes(self, builder: Builder, trained: Floats | None) -> int:
        counts = {
            "classes": self.classes,
            "weights": None if trained is None else len(trained),
            "prior": None if self.prior is None else builder.size_of(self.prior, "prior"),
        }
        stated = {key: count for key, count in counts.items() if count is not None}
        if not stated:
            raise builder.error("a readout needs its number of classes, as in `classes: 10`")
        (first, classes), *others = stated.items()
        for key, count in others:
            if count != classes:
                raise builder.error(f"{key} has {count} classes and {first} has {classes}; make them agree", key)
        return classes

    def _storage(self, builder: Builder) -> tuple[tuple[int, ...], Plan | None]:
        stated = BITS_MAX if self.bits is None else self.bits
        if self.synapses == "plain":
            for key in sorted(self.model_fields_set & ChainKeys.model_fields.keys() - {"bits"}):
                raise builder.error(f"plain synapses have no {key}; remove it, or use `synapses: consolidated`", key)
            return widths(builder, stated, 1, "bits", most=PLAIN_BITS_MAX), None
        chain = self.chain(builder, default_states=5, first_conductance=1 / 32)
        bits = widths(builder, stated, len(chain), "bits")
        return bits, self.plan(builder, Plan(chain, bits, DEVIATIONS), chain)
