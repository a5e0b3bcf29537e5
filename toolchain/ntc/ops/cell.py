"""The entry of `type: cell` under `layers:` in net.yaml."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from ntc.errors import suggest
from ntc.ir.equation import Equation, EquationError, variable_name
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.layer import WrittenCells
from ntc.ops.cells.parse import parse
from ntc.ops.input import COUNT_MAX
from ntc.ops.neurons.weighted import WeightedSpec
from ntc.ops.spec import Builder, Name, Numbers, Positive
from ntc.ops.synapses.model import SynapticSum
from ntc.ops.synapses.spec import SynapsesSpec, each_neuron

MAIN_SUM = "x"


class CellSpec(WeightedSpec):
    types: ClassVar[tuple[str, ...]] = ("cell",)

    step: str
    emit: Name
    sums: dict[Name, SynapsesSpec] = Field(default_factory=dict)
    parameters: dict[Name, Numbers] = Field(default_factory=dict)
    start: dict[Name, Numbers] = Field(default_factory=dict)
    span: Positive | dict[Name, Positive] | None = None
    max_spikes: Annotated[int, Field(ge=1, le=COUNT_MAX)] | None = None

    def build(self, builder: Builder) -> WrittenCells:
        try:
            layer = self._layer(builder, parse(self.step))
            limited = {limit.variable for limit in layer.form.step.limits}
        except EquationError as error:
            raise builder.error_in_text(str(error), error.position, "step") from None
        names = [name for name in layer.dynamics.equation.assigned if variable_name(name) in limited]
        for name in self.span if isinstance(self.span, dict) else ():
            if name not in names:
                raise builder.error(f"{name!r} is no stored or emitted number; {suggest(name, names)}", "span", name)
        return layer

    def _layer(self, builder: Builder, equation: Equation) -> WrittenCells:
        sums = self._sums(builder)
        self._check_names(builder, equation, sums)
        shaped = max((group for total in sums.values() for group in total.synapses), key=lambda group: group.repeats)
        parameters = {
            key: each_neuron(builder, shaped, value, "parameters", key) for key, value in self.parameters.items()
        }
        start = dict.fromkeys(equation.carried, np.zeros(shaped.size))
        start |= {
            key: each_neuron(builder, shaped, value, "start", key) for key, value in self.start.items() if key in start
        }
        dynamics = Dynamics(shaped.size, equation, sums, parameters, start, self.emit)
        return WrittenCells(
            self.name,
            shaped.size,
            dynamics,
            weight_bits=self.weight_bits(builder),
            state_bits=self.state_bits(builder),
            span=self.span,
            max_spikes=self.max_spikes,
        )

    def _sums(self, builder: Builder) -> dict[str, SynapticSum]:
        """The keys for synapses beside `step` make x. With `sums` they may be left out."""
        specs: list[tuple[str, SynapsesSpec, tuple[str, ...]]] = [
            (key, spec, ("sums", key)) for key, spec in self.sums.items()
        ]
        if not specs or self.model_fields_set & SynapsesSpec.model_fields.keys():
            if MAIN_SUM in self.sums:
                raise builder.error(
                    f"the layer's own `weights` make {MAIN_SUM}; name this sum otherwise", "sums", MAIN_SUM
                )
            specs.insert(0, (MAIN_SUM, self, ()))
        sums: dict[str, SynapticSum] = {}
        for key, spec, place in specs:
            size = next((len(total.bias) for total in sums.values()), None)
            synapses = spec.read_synapses(builder, self.name, size, *place)
            sums[key] = SynapticSum(synapses, each_neuron(builder, synapses[0], spec.bias, *place, "bias"))
        return sums

    def _check_names(self, builder: Builder, equation: Equation, sums: dict[str, SynapticSum]) -> None:
        given = dict.fromkeys(self.parameters, "a parameter") | dict.fromkeys(sums, "a sum of synapses")
        for name in sums.keys() & self.parameters.keys():
            raise builder.error(f"{name!r} is a sum of synapses; name this parameter otherwise", "parameters", name)
        known, in_c = [*given, *equation.assigned], dict[str, str]()
        for assignment in equation.assignments:
            name, position = assignment.name, assignment.position
            for read in assignment.value.reads():
                if read.name not in known:
                    remedy = f"set it, or list it under `parameters`; {suggest(read.name, known)}"
                    raise EquationError(f"unknown name {read.name!r}: {remedy}", read.position)
            if name in given:
                raise EquationError(f"{name!r} is {given[name]}, and cannot be set; choose another name", position)
            if in_c.setdefault(variable_name(name), name) != name:
                raise EquationError(
                    f"{name!r} and {in_c[variable_name(name)]!r} are one name in C; rename it", position
                )
        for place in (("emit",), *(("start", name) for name in self.start)):
            if (name := place[1] if place[1:] else self.emit) not in equation.assigned:
                raise builder.error(f"the step does not set {name!r}; {suggest(name, equation.assigned)}", *place)
