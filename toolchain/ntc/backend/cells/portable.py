"""Prints a schedule as statements of C, for the loops of `ops/cells.c.j2` and `images/cells.c.j2`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ntc.backend.cells.addends import Addend, addends
from ntc.backend.cells.constants import Constants
from ntc.backend.cells.names import Names, stem
from ntc.backend.cells.statements import Block, Check, Emit, Schedule, Statement, Store, read_by
from ntc.backend.synapses.plan import SynapsesInC
from ntc.ir.arrays import Array
from ntc.ir.step import Compare, Count, Extreme, Fixed, Operation, Product, Quotient, Round, Select, Sum, Table

INDENT = " " * 4
WIDTH = 100  # of a sum, past which each addend gets a line


@dataclass(frozen=True)
class Surroundings:
    """What the statements reach outside themselves."""

    prefix: str  # of the library's names
    value_bits: int | None  # of an event; None if the layer lists none
    narrow: bool = False  # variables are stored as int16_t
    sum: str = "sums{tag}[j]"  # of the neuron in hand
    emit: Callable[[str], list[str]] | None = None  # the lines that put out a value, if not as an event


class Printer:
    """Every value is an int32_t. A constant that varies is a local, which the template has read."""

    def __init__(self, constants: Constants, plans: Sequence[SynapsesInC], around: Surroundings) -> None:
        self._constants, self._plans, self._around = constants, plans, around
        self._names = Names(*constants.named)
        self._locals: dict[str, str] = {}
        self._fixed: dict[str, str] = {}
        self._bits: set[str] = set()

    def step(self, schedule: Schedule, variables: Sequence[str]) -> str:
        read = read_by(schedule.statements)
        computed = (s.name for s in schedule.statements if isinstance(s, Operation) and not isinstance(s, Fixed))
        for name in {stem(name): name for name in computed}.values():
            self._local(name)  # the last value of each name in the step is the one that keeps it
        lines = [f"const int32_t {self._local(v, f'old_{v}')} = self->{v}[j];" for v in variables if v in read]
        lines += self._block(schedule.head + schedule.screened)
        if schedule.spike:
            test = self._seldom(self._expression(schedule.spike))
            firing, quiet = self._block(schedule.firing), self._block(schedule.quiet)
            lines += [f"if ({test}) {{", *_indented(firing), *(["} else {", *_indented(quiet)] if quiet else []), "}"]
        return "\n".join(lines)

    def _block(self, statements: Block) -> list[str]:
        return [line for statement in statements for line in self._statement(statement)]

    def _statement(self, statement: Statement) -> Iterator[str]:
        match statement:
            case Fixed():
                self._fixed[statement.name] = self._constant(statement.values)
            case Store():
                cast = "(int16_t)" * self._around.narrow
                yield f"self->{statement.variable}[j] = {cast}{self._value(statement.operand)};"
            case Emit():
                yield from self._emit(statement)
            case Check():
                yield from self._check(statement)
            case Count():
                yield from self._count(statement)
            case Sum():
                yield from self._sum(statement)
            case Operation():
                text = self._expression(statement)
                self._bits.update([statement.name] if statement.kind == "bit" else [])
                yield f"const int32_t {self._local(statement.name)} = {text};"

    def _expression(self, op: Operation) -> str:
        operands = [self._value(name) for name in op.operands]
        match op, operands:
            case Compare(), [x]:
                return f"{x} {'>' if op.strict else '>='} {self._constant(op.threshold)}"
            case Select(), [condition, chosen, otherwise]:
                return f"{condition} ? {chosen} : {otherwise}"
            case Extreme(), [left, right]:
                return f"{left} {'<' if op.function == 'max' else '>'} {right} ? {right} : {left}"
            case Product(), [left, right]:
                return self._narrowed(f"(int64_t){left} * {right}", op.exponent)
            case Quotient(), [left, right] if op.exponent > 0:
                return f"(int32_t)({left} * ((int64_t)1 << {op.exponent}) / {right})"
            case Quotient(), [left, right]:
                return f"{self._narrowed(left, op.exponent)} / {right}"
            case Round(), [x] if op.bits <= 0:
                return self._narrowed(x, min(-op.bits, 31))
            case Round(), [x] if op.nearest:  # a tie goes up only from an odd number
                return self._narrowed(f"(int64_t){x} - 1 + (({x} >> {op.bits}) & 1)", -op.bits)
            case Round(), [x]:
                return f"{x} >> {op.bits}"
            case Table(), [x]:
                return self._call("look_up", f"p->{self._constants.table(op)}", x, op.first, op.last, op.bits)
        raise TypeError(op)

    def _narrowed(self, value: str, exponent: int) -> str:
        """value * 2^exponent, rounded, which is proved to fit a word."""
        if exponent < 0:
            return self._call("round_shift", value, -exponent)
        return f"(int32_t)({value}{f' * ((int64_t)1 << {exponent})' * (exponent > 0)})"

    def _sum(self, total: Sum) -> Iterator[str]:
        parts = [f"+ {self._current(self._plans[index])}" for index in total.synapses]
        for _, own in groupby(addends(total), lambda addend: addend.operand):
            signed = [f"{'-' if addend.subtracted else '+'} {self._addend(addend)}" for addend in own]
            # Only whole terms are proved to leave room for the others.
            parts.append(signed[0] if len(signed) == 1 else f"+ ({_leading(signed[1])} {signed[0]})")
        parts.sort(key=lambda part: part[0] == "-")
        start = f"const int32_t {self._local(total.name)} = {_leading(parts.pop(0))}"
        line = " ".join([start, *parts])
        yield from ((line if len(line) <= WIDTH else f"\n{INDENT}".join([start, *parts])) + ";").splitlines()

    def _current(self, plan: SynapsesInC) -> str:
        product = self._around.sum.format(tag=plan.tag)
        if (scale := self._constant(plan.synapses.scales)) != "1":
            product += f" * {scale}"
        if plan.synapses.shift:
            return self._narrowed("(int64_t)" * (plan.sum_bits < 64) + product, -plan.synapses.shift)
        return product if plan.sum_bits < 64 else self._narrowed(product, 0)

    def _addend(self, addend: Addend) -> str:
        factor = "" if addend.factor is None else self._constant(addend.factor)
        operand = "" if addend.operand is None else self._value(addend.operand)
        if not (factor and operand):
            return factor or operand
        if addend.fraction:
            return self._call("fraction", operand, factor + " / 2" * addend.doubled)
        return f"({operand} ? {factor} : 0)" if addend.operand in self._bits else f"{operand} * {factor}"

    def _check(self, check: Check) -> Iterator[str]:
        x, span, name = self._value(check.operand), self._constant(check.span), self._local(check.name)
        if check.below and check.above:
            yield f"const int32_t {name} = {self._saturated(x, f'-{span}', span, 'STATE_RANGE')};"
            return
        yield f"int32_t {name} = {x};"
        yield f"if ({self._seldom(f'{name} > {span}' if check.above else f'{name} < -{span}')}) {{"
        yield f"{INDENT}{name} = {'-' * check.below}{span};"
        yield f"{INDENT}self->flags |= {self._around.prefix.upper()}_FLAG_STATE_RANGE;"
        yield "}"

    def _count(self, count: Count) -> Iterator[str]:
        bit, x = map(self._value, count.operands)
        unit, name = self._constant(count.unit), self._local(count.name)
        several = self._seldom(f"(uint32_t){x} - (uint32_t){unit} >= (uint32_t){unit}")
        quotient = self._call("quotient", x, unit)
        if count.limit:
            quotient = self._saturated(quotient, "0", self._constant(count.limit), "SPIKE_LIMIT")
        yield f"int32_t {name} = {bit};"
        yield f"if ({f'{bit} && ' * (bit != '1')}{several}) {{ /* a count of one needs no division */"
        yield f"{INDENT}{name} = {quotient};"
        yield "}"

    def _emit(self, emit: Emit) -> list[str]:
        x, bits = self._value(emit.operand), self._around.value_bits
        if bits is None:
            return [f"output[j] = ({self._around.prefix}_output_t){x};"]
        lines = [f"next->index = (uint{bits}_t)j;", f"next->value = (int{bits}_t){x};", "next++;"]
        lines = self._around.emit(x) if self._around.emit else lines if bits else ["*next++ = (uint16_t)j;"]
        return lines if emit.certain else [f"if ({x} != 0) {{", *_indented(lines), "}"]

    def _saturated(self, value: str, low: str, high: str, flag: str) -> str:
        return self._call("saturate", value, low, high, "&self->flags", f"{self._around.prefix.upper()}_FLAG_{flag}")

    def _seldom(self, condition: str) -> str:
        return f"{self._around.prefix.upper()}_SELDOM({condition})"

    def _call(self, function: str, *arguments: object) -> str:
        return f"{self._around.prefix}_{function}({', '.join(map(str, arguments))})"

    def _constant(self, values: Array | int) -> str:
        name = self._constants.find(values)
        return f"p->{name}" if name in self._constants.shared else str(name)

    def _local(self, value: str, wanted: str = "") -> str:
        """Declares it. A value that both tails define has one name."""
        self._fixed.pop(value, None)
        if value not in self._locals:
            self._locals[value] = self._names.new(wanted or stem(value) + "_part" * value.endswith(".part"))
        return self._locals[value]

    def _value(self, name: str) -> str:
        return self._fixed.get(name) or self._locals[name]


def _leading(signed: str) -> str:
    return signed[2:] if signed[0] == "+" else f"-{signed[2:]}"


def _indented(lines: Sequence[str]) -> list[str]:
    return [INDENT + line for line in lines]
