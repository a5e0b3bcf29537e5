"""The constants that a schedule reads, sorted by how often they change as the loop goes over the neurons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ntc.backend.cells.addends import addends
from ntc.backend.cells.names import Names, stem
from ntc.backend.cells.statements import Block, Check, Schedule, Statement, read_by
from ntc.ir.arrays import Array
from ntc.ir.c_layer import Constant, per_neuron
from ntc.ir.step import FACTOR_BITS, Compare, Count, Fixed, Sum, Table
from ntc.ops.synapses.model import IntSynapses

LITERALS = (-1, 0, 1)  # where all neurons share one of these it stands in the code


class Number(NamedTuple):
    """One value for each neuron, or one for all."""

    values: Array | int
    name: str
    meaning: str


@dataclass(frozen=True, eq=False)
class Constants:
    """Equal ones are kept once. Those that vary share one table, so that one pointer serves them all."""

    size: int
    named: Mapping[str, Constant]
    tables: Mapping[str, Constant]  # of functions
    short: tuple[str, ...] = ()  # a word holds each for two neurons, ahead of their other constants

    @staticmethod
    def of(schedule: Schedule, synapses: Sequence[IntSynapses]) -> "Constants":
        size, channel = len(synapses[0].scales), max(group.repeats for group in synapses)
        alike: dict[bytes, list[Number]] = {}
        for number in numbers(schedule.statements, synapses):
            alike.setdefault(_key(number.values, size), []).append(number)
        names, literals, named = Names(), {_key(literal, size) for literal in LITERALS}, dict[str, Constant]()
        for uses in (uses for key, uses in alike.items() if key not in literals):
            meaning = ", and also ".join(dict.fromkeys(use.meaning for use in uses))
            named[names.new(uses[0].name)] = per_neuron(np.atleast_1d(uses[0].values), meaning, channel)
        functions = {op.entries.tobytes(): op for op in schedule.statements if isinstance(op, Table)}
        tables = {
            names.new(f"{stem(op.name)}_{op.function}"): Constant(op.entries.astype(np.int32), f"of {op.function}")
            for op in functions.values()
        }
        return Constants(size, named, tables)

    @cached_property
    def _found(self) -> dict[bytes, str | int]:
        spread = {name: np.repeat(constant.values, constant.run) for name, constant in self.named.items()}
        return {_key(x, self.size): x for x in LITERALS} | {_key(x, self.size): name for name, x in spread.items()}

    def find(self, values: Array | int) -> str | int:
        """The name of the constant that holds these, or the literal that they all are."""
        return self._found[_key(values, self.size)]

    def table(self, op: Table) -> str:
        return next(name for name, table in self.tables.items() if np.array_equal(table.values, op.entries))

    @cached_property
    def shared(self) -> list[str]:
        return [name for name, constant in self.named.items() if not constant.values.ndim]

    @cached_property
    def by_channel(self) -> list[str]:
        return [name for name, constant in self.named.items() if constant.run > 1]

    @cached_property
    def by_neuron(self) -> list[str]:
        names = [name for name, constant in self.named.items() if constant.values.ndim and constant.run == 1]
        return sorted(names, key=lambda name: name not in self.short)

    @property
    def run(self) -> int:
        """The neurons of one channel, or all where no constant goes by channel."""
        return self.named[self.by_channel[0]].run if self.by_channel else self.size

    def with_short_scales(self, synapses: Sequence[IntSynapses]) -> "Constants":
        """Those that go by neuron and fit 16 bits."""
        scales = [self.find(group.scales) for group in synapses if _key(group.scales, self.size) in self._found]
        fitting = (name for name in self.by_neuron if name in scales and not (self.named[name].values >> 16).any())
        return self if self.by_channel else replace(self, short=tuple(fitting))

    def offset(self, name: str, neuron: int) -> int:
        """The bytes from an even neuron's constants to this one of a later neuron."""
        column, (pair, odd) = self.by_neuron.index(name), divmod(neuron, 2)
        if name in self.short:
            return self.span(2 * pair) + 4 * column + 2 * odd
        return self.span(neuron) + 4 * (column - odd * len(self.short))

    def span(self, neurons: int) -> int:
        """The bytes that so many neurons' constants take."""
        return 4 * (neurons * len(self.by_neuron) - len(self.short) * (neurons // 2))

    def fields(self) -> dict[str, Constant]:
        """Of the layer's parameters. The shared ones come first."""
        fields = {name: self.named[name] for name in self.shared} | dict(self.tables)
        levels = {"channel": self.by_channel, "neuron": self.by_neuron}
        parts, meanings = [], []
        for level, names in levels.items():
            if names:
                columns = np.column_stack([self.named[name].values for name in names])
                parts.append(columns.reshape(self.size // self.run, -1))
                meanings.append(f"for each {level}: " + "; ".join(f"{n} ({self.named[n].meaning})" for n in names))
        if not parts:
            return fields
        table = np.hstack(parts).ravel()
        if short := len(self.short):
            records = np.pad(table.reshape(self.size, -1), ((0, self.size % 2), (0, 0)))
            even, odd = records[::2], records[1::2]
            table = np.hstack([even[:, :short] | odd[:, :short] << 16, even[:, short:], odd[:, short:]]).ravel()
            meanings[-1] += ". An odd neuron's scales are the high halves of its neighbour's"
        return fields | {"varying": Constant(table, ". Then ".join(meanings))}


def numbers(statements: Block, synapses: Sequence[IntSynapses]) -> Iterator[Number]:
    read = read_by(statements)
    for op in statements:
        match op:
            case Fixed() if op.name in read:
                yield Number(op.values, f"{stem(op.name)}_{op.label or 'constant'}", f"a value of {stem(op.name)}")
            case Sum():
                yield from _of_sum(op, synapses)
            case Compare():
                meaning = f"what {stem(op.operand)} must {'exceed' if op.strict else 'reach'}"
                yield Number(op.threshold, f"{stem(op.operand)}_{op.label or 'threshold'}", meaning)
            case Check():
                yield Number(op.span, f"{op.variable}_span", f"{op.variable} saturates at +-this")
            case Count():
                yield Number(op.unit, f"{stem(op.name)}_unit", f"one count's worth of {stem(op.operand)}")
                yield Number(op.limit, f"{stem(op.name)}_most", "the highest count of a neuron in one step")


def _of_sum(total: Sum, synapses: Sequence[IntSynapses]) -> Iterator[Number]:
    name = stem(total.name)
    for group in (synapses[index] for index in total.synapses):
        unit = f" / 2^{group.shift}" if group.shift else ""
        yield Number(group.scales, f"{name}_scale", f"steps of {name}{unit} per unit of the sum from {group.source}")
    for addend in addends(total):
        action = f"{'taken from' if addend.subtracted else 'added to'} {name}"
        if addend.factor is None:
            continue
        if addend.operand is None:
            yield Number(addend.factor, f"{name}_{addend.label or 'constant'}", action)
        else:
            role = "factor" if stem(addend.operand) == name else f"per_{stem(addend.operand)}"
            unit = f" / 2^{FACTOR_BITS + addend.doubled}" if addend.fraction else ""
            meaning = f"{stem(addend.operand)} times this{unit} is {action}"
            yield Number(addend.factor, f"{name}_{addend.label or role}", meaning)


def with_fewer_thresholds(schedule: Schedule, synapses: Sequence[IntSynapses]) -> Schedule:
    """x >= t becomes x > t - 1, where t - 1 is a constant that the step needs anyway."""
    size = len(synapses[0].scales)
    others = tuple(statement for statement in schedule.statements if not isinstance(statement, Compare))
    known = {_key(0, size), *(_key(number.values, size) for number in numbers(others, synapses))}

    def lowered(statement: Statement) -> Statement:
        if isinstance(statement, Compare) and _key(statement.threshold - 1, size) in known:
            return replace(statement, threshold=statement.threshold - 1, strict=True)
        return statement

    return schedule.mapped(lowered)


def _key(values: Array | int, size: int) -> bytes:
    return np.broadcast_to(values, size).astype(np.int32).tobytes()
