"""The entry of a layer of neurons under `layers:` in net.yaml. All values are per step."""

import functools
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from ntc.ops.input import COUNT_MAX
from ntc.ops.neurons.model import Neurons
from ntc.ops.neurons.rules import Emit, Fire, Firing, Reset
from ntc.ops.neurons.weighted import WeightedSpec
from ntc.ops.spec import (
    ANY_CASE,
    Builder,
    Number,
    Numbers,
    Positive,
    Precision,
    Spec,
)


def _no_floor(value: object) -> object:
    return None if str(value).lower() == "none" else value


class Rules(Spec):
    """What frameworks do differently. A key that is absent differs from one that is `null`."""

    reset: Annotated[Reset, ANY_CASE] = "zero"
    fire: Fire = ">"
    multi_spike: bool = False
    floor: Annotated[
        Number | None, BeforeValidator(_no_floor, json_schema_input_type=float | Literal["none"] | None)
    ] = None


class LayerOptions(Rules):
    """What can be said of one layer of neurons, whether it comes from NIR or from `layers:`."""

    emit: Annotated[Emit, ANY_CASE] = "spikes"
    span: Positive | None = None
    max_spikes: Annotated[int, Field(ge=1, le=COUNT_MAX)] | None = None
    precision: Precision | None = None


class NeuronsSpec(WeightedSpec, LayerOptions):
    types: ClassVar[tuple[str, ...]] = ("lif", "cubalif", "if", "li", "cubali", "i")

    decay: Numbers = None
    synapse_decay: Numbers = None
    threshold: Numbers = 1.0
    v_reset: Numbers = 0.0

    def build(self, builder: Builder) -> Neurons:
        self._check_keys(builder)
        synapses = self.synapses(builder)
        size = synapses[0].size

        each = functools.partial(self.per_neuron, builder, synapses[0])
        fires = self.type.endswith("f")
        return Neurons(
            self.name,
            size,
            synapses=synapses,
            bias=each("bias"),
            gain=np.ones(size),
            synapse_decay=None if self.synapse_decay is None else each("synapse_decay", decay=True),
            decay=np.ones(size) if self.decay is None else each("decay", decay=True),
            leak=np.zeros(size),
            v_start=np.zeros(size),
            firing=Firing(self.reset, self.fire, self.multi_spike) if fires else None,
            threshold=each("threshold"),
            v_reset=each("v_reset"),
            floor=self.floor,
            emit=self.emit if fires else "membrane",
            weight_bits=self.weight_bits(builder),
            state_bits=self.state_bits(builder),
            span=self.span,
            max_spikes=self.max_spikes,
        )

    def _check_keys(self, builder: Builder) -> None:
        fires = self.type.endswith("f")
        required = {"decay": "li" in self.type, "synapse_decay": self.type.startswith("cuba"), "reset": fires}
        optional = dict.fromkeys(("threshold", "v_reset", "fire", "multi_spike", "max_spikes", "emit"), fires)
        for key, applies in (required | optional).items():
            if key in self.model_fields_set and not applies:
                raise builder.error(f"a layer of type {self.type} has no {key}; remove the key", key)
        for key, applies in required.items():
            if applies and (key not in self.model_fields_set or getattr(self, key) is None):
                example = "subtract" if key == "reset" else 0.9
                raise builder.error(f"a layer of type {self.type} needs its {key}, as in `{key}: {example}`")
