"""A layer of cells in integers: the specification that the C must match bit for bit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, Ints, Signals, State
from ntc.ir.connection import Connection
from ntc.ir.equation import Equation
from ntc.ir.program import Flag, IntLayer
from ntc.ir.step import Compare, Count, Extreme, Fixed, Limit, Product, Quotient, Round, Select, Step, Sum, Table
from ntc.ops.cells.arithmetic import Scaling, divided, rounded
from ntc.ops.cells.ranges import Bounds
from ntc.ops.cells.tables import looked_up
from ntc.ops.fixed import rescale
from ntc.ops.synapses.counting import as_connections
from ntc.ops.synapses.model import IntSynapses

SPIKES = "spikes"


@dataclass(frozen=True, eq=False)
class IntCells(IntLayer):
    fingerprint: tuple[Any, ...]  # what the model's hash covers of the fields below
    code: Step = field(compare=False)
    synapses: tuple[IntSynapses, ...] = field(compare=False)
    exponents: Mapping[str, int] = field(compare=False)  # each value counts steps of 2^exponent
    bounds: Bounds = field(compare=False)
    state_bits: int = field(compare=False)  # that hold each variable; its ranges say the same
    equation: Equation = field(compare=False)

    @property
    def state_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"int{self.state_bits}")

    @property
    def variables(self) -> dict[str, int]:
        return {variable.name: self.size for variable in self.code.variables}

    @property
    def remembers(self) -> bool:
        """Whether a step reads what the one before left."""
        read = {self.code.output, *(name for operation in self.code.operations for name in operation.operands)}
        return not read.isdisjoint(self.variables)

    @property
    def checks(self) -> dict[str, Limit | Count]:
        """What saturates at run time for want of a proof, by its variable, or as `SPIKES`."""
        operations = (operation for operation in self.code.operations if operation.name in self.bounds.checked)
        return {
            op.variable if isinstance(op, Limit) else SPIKES: op for op in operations if isinstance(op, Limit | Count)
        }

    def limit(self, check: Limit | Count) -> float:
        """In model units."""
        return check.limit if isinstance(check, Count) else check.span * 2.0 ** self.exponents[check.name]

    @property
    def assumed(self) -> dict[str, float]:
        spans = [self.limit(check) for check in self.checks.values() if isinstance(check, Limit)]
        output = self.code.defined.get(self.code.output)
        return ({"span": max(spans)} if spans else {}) | (
            {"max_spikes": output.limit} if isinstance(output, Count) else {}
        )

    def explain(self, flag: Flag) -> str:
        short = flag == Flag.STATE_RANGE and self.state_bits == 16
        return (
            super().explain(flag) + ". In 16 bits that costs accuracy, and `precision: {state: 32}` spares it" * short
        )

    def connections(self, state: State) -> tuple[Connection, ...]:
        return as_connections(self.synapses)

    def initial(self, batch: int) -> State:
        return super().initial(batch) | {v.name: np.tile(v.start, (batch, 1)) for v in self.code.variables}

    @cached_property
    def _scalings(self) -> dict[str, list[Scaling]]:
        sums = (operation for operation in self.code.operations if isinstance(operation, Sum))
        return {total.name: [Scaling(term.factor) for term in total.terms] for total in sums}

    def step(self, state: State, signals: Signals) -> State:
        """It applies every limit, so that a proof which is wrong shows as a difference from the C."""
        values, flags, shape = dict(state), state[FLAGS], state[OUT].shape

        def limited(codes: Ints, low: int, high: int, flag: Flag) -> Ints:
            nonlocal flags
            kept = np.clip(codes, low, high)
            flags = flags | (kept != codes).any(axis=-1, keepdims=True) * flag.value
            return kept

        for op in self.code.operations:
            operands = [values[name] for name in op.operands]
            match op:
                case Fixed():
                    value = op.values
                case Sum():
                    groups = (self.synapses[index] for index in op.synapses)
                    value = sum((group.current(signals[group.source]) for group in groups), op.constant)
                    value = sum((scale(x) for scale, x in zip(self._scalings[op.name], operands, strict=True)), value)
                case Compare():
                    value = (operands[0] >= op.threshold).astype(np.int64)
                case Select():
                    value = np.where(*operands)
                case Extreme():
                    value = (np.maximum if op.function == "max" else np.minimum)(*operands)
                case Limit():
                    value = limited(operands[0], -op.span, op.span, Flag.STATE_RANGE)
                case Count():
                    value = limited(operands[0] * (operands[1] // op.unit), 0, op.limit, Flag.SPIKE_LIMIT)
                case Round():
                    value = rounded(op, operands[0])
                case Product():
                    value = rescale(operands[0] * operands[1], op.exponent)
                case Quotient():
                    value = divided(op, *operands)
                case Table():
                    value = looked_up(op, operands[0])
            values[op.name] = value
        results = {OUT: self.code.output, **{variable.name: variable.next for variable in self.code.variables}}
        whole = {
            key: values[name] if values[name].shape == shape else np.tile(values[name], (shape[0], 1))
            for key, name in results.items()
        }
        return {**state, **whole, FLAGS: flags}

    def range_of(self, variable: str) -> str:
        """In words, for listings and the header."""
        status = "saturating at" if variable in self.checks else "proved to stay in"
        unit = f" in steps of 2^{self.exponents[variable]}" if self.code.kinds[variable] == "real" else ""
        return f"{status} {self.bounds.values[variable]}{unit}"

    def __str__(self) -> str:
        inputs = ", ".join(f"{group.source} ({group.bits}-bit weights)" for group in self.synapses)
        ranges = "".join(f"{name} {self.range_of(name)}; " for name in self.variables)
        ranges = "16-bit state; " * (self.state_bits == 16) + ranges
        return f"{self.name}: {self.size} neurons from {inputs}; {ranges}emits {self.format}"
