"""The float model: discrete in time, with every convention resolved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ntc.ir.arrays import Signals, State
from ntc.ir.class_rule import SUM, ClassRule
from ntc.ir.formats import Format
from ntc.ir.input_layout import InputLayout
from ntc.ir.program import IntLayer
from ntc.ir.proof import Prover
from ntc.ir.traffic import Traffic


@dataclass(frozen=True, eq=False)
class Layer(ABC):
    """An operator in float. docs/operators.md says how to add one."""

    name: str
    size: int

    @property
    @abstractmethod
    def sources(self) -> tuple[str, ...]:
        """The layers whose output it reads."""

    @property
    def spiking(self) -> bool:
        """Whether its output is spikes, which are compared exactly."""
        return False

    @property
    def reads_own_steps(self) -> bool:
        """Whether it takes each value of a source in that value's own format, `Format.of`."""
        return False

    @abstractmethod
    def initial(self, batch: int) -> State: ...

    @abstractmethod
    def step(self, state: State, signals: Signals) -> State:
        """The state one step on. Leaves its arguments unchanged."""

    @abstractmethod
    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        """Bound and quantise, given the formats of its sources."""

    def assumptions(self, low: State, high: State, feeds_a_layer: bool) -> dict[str, float]:
        """Values for the fields that bound what no proof can, from each variable's extremes on data."""
        return {}

    def prover(self, lowered: IntLayer, roundoff: float) -> Prover | None:
        """Its part in a certificate, against a reference with this unit roundoff. Without one, `certify` declines."""
        return None

    @property
    def why_unproved(self) -> str:
        """What `certify` says of a layer without a `prover`."""
        return "ntc has no error bound for that type of layer"

    @property
    def weight_count(self) -> int:
        """How many weights `with_weight_bits` sets the width of."""
        return 0

    def with_weight_bits(self, bits: int) -> "Layer":
        """The layer as `precision: {weights: bits}` makes it."""
        return self


@dataclass(frozen=True, eq=False)
class OneSource(Layer):
    source: str

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,)


@dataclass(frozen=True, eq=False)
class Graph:
    """Layers in the order in which they step, the input first.

    A layer sees this step's output of the layers before it, and the previous step's output of itself and
    the layers after it.
    """

    name: str
    layers: tuple[Layer, ...]
    output: str
    measured: Mapping[str, dict[str, float]] = field(default_factory=dict)  # the `assumptions` made on data, by layer
    class_rule: ClassRule = SUM
    sample_steps: tuple[int, int] | None = None  # the fewest and the most for which it is the user's model
    traffic: Callable[[str], Traffic] | None = None  # of a layer, if the model has data
    input_layout: InputLayout = field(default_factory=InputLayout)

    def __getitem__(self, name: str) -> Layer:
        return next(layer for layer in self.layers if layer.name == name)

    def with_layers(self, *changed: Layer) -> "Graph":
        """Each takes the place of the layer of its name."""
        by_name = {layer.name: layer for layer in changed}
        return replace(self, layers=tuple(by_name.get(layer.name, layer) for layer in self.layers))

    @property
    def fed_back(self) -> frozenset[str]:
        """The layers whose output is read a step late."""
        position = {layer.name: index for index, layer in enumerate(self.layers)}
        return frozenset(
            source for layer in self.layers for source in layer.sources if position[source] >= position[layer.name]
        )

    def __str__(self) -> str:
        return "\n".join([f"graph {self.name} -> {self.output}", *(f"  {layer}" for layer in self.layers)])
