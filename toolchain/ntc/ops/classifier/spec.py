"""The entry of a classifier under `layers:` in net.yaml."""

from typing import Annotated, ClassVar

from pydantic import Field

from ntc import limits
from ntc.ops.classifier.model import Classifier
from ntc.ops.classifier.settings import FEATURES_MAX, MEMORY_MAX
from ntc.ops.spec import AS_NUMBER, Builder, Name, OneSourceSpec, Positive, Size

Labels = Annotated[int, Field(ge=1, le=MEMORY_MAX, strict=True), AS_NUMBER]


class ClassifierSpec(OneSourceSpec):
    types: ClassVar[tuple[str, ...]] = ("classifier",)

    classes: Size
    known: Name | None = None
    known_weight: Labels = 3
    axes: Size | None = None
    memory: Labels = MEMORY_MAX
    ridge: Annotated[Positive, Field(ge=1e-3, le=4)] = 0.02
    spread: Annotated[Positive, Field(ge=1e-9, le=1e9)] | None = None

    def build(self, builder: Builder) -> Classifier:
        source = self.other_source(builder)
        inputs = builder.size_of(source, "from")
        builder.expect_source(source, inputs, "from")
        features = self.axes or inputs
        if self.classes < 2:
            raise builder.error("a classifier needs at least 2 classes; count the spare ones too", "classes")
        if features > inputs:
            raise builder.error(f"{source!r} has only {inputs} values; lower `axes`, or remove it", "axes")
        if features > FEATURES_MAX:
            message = f"{features:,} features are past the limit of {FEATURES_MAX}, as RAM grows with their square"
            raise builder.error(f"{message}; work on fewer, as in `axes: 32`", "axes")
        if self.classes * features > limits.PLASTIC_SYNAPSES:
            message = f"{self.classes:,} classes of {features} features are past the limit of"
            raise builder.error(f"{message} {limits.PLASTIC_SYNAPSES:,} means; use fewer `axes`", "classes")
        if self.known is None and "known_weight" in self.model_fields_set:
            raise builder.error("known_weight needs `known`; add that, or remove it", "known_weight")
        return Classifier(
            self.name,
            self.classes,
            known_file=None if self.known is None else builder.file(self.known, "known"),
            source=source,
            inputs=inputs,
            axes=self.axes,
            ridge=self.ridge,
            memory=self.memory,
            known_weight=self.known_weight,
            spread=self.spread,
        )
