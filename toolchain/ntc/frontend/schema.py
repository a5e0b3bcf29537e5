"""The keys of net.yaml. docs/net-yaml.md explains them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ntc import limits
from ntc.frontend.data.layout import DataFormat
from ntc.ir.class_rule import By, ClassRule
from ntc.ir.formats import PCM_FULL_SCALE, Kind
from ntc.ops.detector import DetectorSpec
from ntc.ops.neurons.spec import LayerOptions, Rules
from ntc.ops.spec import ANY_CASE, AS_NUMBER, Name, Number, Positive, Precision, Size, Spec, listed
from ntc.verify.requirement import Requirement

FORMAT = 1
Steps = Annotated[int, Field(ge=1, strict=True), AS_NUMBER]
FrameworkName = Literal["snntorch", "norse", "sinabs", "rockpool", "spikingjelly", "spyx", "lava", "nir"]


class InputSpec(Spec):
    size: Size | None = None
    kind: Annotated[Kind | None, ANY_CASE] = None
    range: tuple[Number, Number] | None = None
    ranges: list[tuple[Number, Number]] | None = None
    sample_rate: Positive | None = None
    channels: Size | None = None

    @property
    def may_be_pcm(self) -> bool:
        whole_range = self.range in (None, (-PCM_FULL_SCALE, PCM_FULL_SCALE - 1))
        return self.kind in (None, "pcm") and whole_range and self.ranges is None


class ClassSpec(Spec):
    by: Annotated[By, ANY_CASE] = "sum"
    skip: Annotated[int, Field(ge=0, lt=2**31, strict=True), AS_NUMBER] = 0
    names: tuple[Name, ...] = ()

    @property
    def rule(self) -> ClassRule:
        return ClassRule(self.by, self.skip, stated=bool(self.model_fields_set - {"skip"}), names=self.names)


def _by_alone(value: object) -> object:
    return {"by": value} if isinstance(value, str) else value


class FrameworkRules(Rules):
    norm_input: bool = False
    scaled_tau: bool = False


class NodeSpec(FrameworkRules, LayerOptions):
    v_reset: Number | None = None  # in place of the file's


class NetSpec(FrameworkRules):
    format: Annotated[Literal[1], AS_NUMBER] = 1
    name: Name | None = None
    data: Name | None = None
    input: InputSpec = InputSpec()
    encoder: Annotated[list[dict[str, Any]], BeforeValidator(listed), Field(max_length=8)] = Field(default_factory=list)
    data_format: DataFormat = DataFormat()
    sample_steps: tuple[Steps, Steps] | None = None
    latency: Annotated[int, Field(ge=0, le=limits.LATENCY, strict=True), AS_NUMBER] = 0
    precision: Precision = Precision()
    require: Requirement = Requirement()
    class_rule: Annotated[ClassSpec, BeforeValidator(_by_alone, json_schema_input_type=ClassSpec | By)] = Field(
        default=ClassSpec(), alias="class"
    )
    detector: DetectorSpec | None = None

    model: Name | None = None
    framework: Annotated[FrameworkName | None, ANY_CASE] = None
    dt: Positive | None = None
    late_edges: tuple[tuple[Name, Name], ...] = ()
    nodes: dict[Name, NodeSpec] = Field(default_factory=dict)

    layers: list[dict[str, Any]] | None = Field(default=None, min_length=1)
    output: Name | None = None

    def stated(self, node: str, key: str) -> tuple[Any] | None:
        """The value given for the node, or else for all nodes."""
        for spec in (self.nodes.get(node), self):
            if spec is not None and key in spec.model_fields_set:
                return (getattr(spec, key),)
        return None

    @property
    def states_conventions(self) -> bool:
        keys = {*FrameworkRules.model_fields, "emit"}
        return any(spec.model_fields_set & keys for spec in (self, *self.nodes.values()))


NIR_KEYS = ("framework", "dt", "late_edges", "nodes", *FrameworkRules.model_fields)
