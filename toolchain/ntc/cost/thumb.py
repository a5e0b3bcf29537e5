"""What a Thumb instruction does to what is known. Only the arithmetic of counters and pointers is followed."""

import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ntc.cost.flow import Function, Instruction, UnboundedError
from ntc.cost.knowledge import REGISTERS, STACK, STORED, Flags, Knowledge
from ntc.cost.values import (
    ANY,
    SIGNED,
    UNSIGNED,
    WORD,
    Range,
    Shift,
    Symbol,
    Value,
    number,
    read_as,
    unknown,
    width,
)


class Memory(NamedTuple):
    """What is known of all memory but the stack."""

    constant_at: Callable[[int, int], int | None]  # by address and size, in flash
    event_counts: Mapping[int, int]  # the most that each holds, by its address


class Load(NamedTuple):
    """One from outside the stack."""

    at: Value
    size: int
    within: Range  # of its address
    aligned: bool  # to its size, or it would fault


SIZES = {"": 4, "d": 4, "h": 2, "b": 1}
TRANSFER = re.compile(r"(ldr|str)(s?)([dhb]?)")
ADDRESSED = re.compile(r"(.*), \[(.*)\](!?)(?:, (.*))?")
LISTED = re.compile(r"(?:(\w+)(!?), )?\{(.*)\}")
TWO_RESULTS = re.compile(r"[su]mull|[su]mlal\w*|smlsld\w*|umaal")
SETS_FLAGS = re.compile(r"(mov|mvn|add|adc|sub|sbc|rsb|mul|and|bic|orr|orn|eor|lsl|lsr|asr|ror|rrx)s")
TESTS = {"cmp": "sub", "cmn": "add", "tst": "and", "teq": "eor"}
UNARY = ("mov", "movw", "mvn", "uxtb", "uxth", "sxtb", "sxth", "adr")
NO_EFFECT = ("nop", "pld", "pli", "dmb", "dsb", "isb")


class _Run(NamedTuple):
    known: Knowledge
    memory: Memory
    address: int
    loads: list[Load]

    def read(self, operand: str) -> Value:
        if operand[0] == "#":
            return number(int(operand[1:], 0))
        return number(self.address + 4) if operand == "pc" else self.known.places[operand]

    def sources(self, operands: tuple[str, ...]) -> list[Value]:
        """The last may be shifted, as in `r1, r2, lsl #2`."""
        if operands[-1][:3] in ("lsl", "lsr", "asr", "ror", "rrx"):
            *first, last = map(self.read, operands[:-1])
            shift, _, by = operands[-1].partition(" ")
            return [*first, _result(self.known, shift, [last, self.read(by or "#1")])]
        return list(map(self.read, operands))

    def load(self, at: Value, size: int, sign: bool, aligned: bool) -> Value:
        if not STACK.terms <= at.terms:
            self.loads.append(Load(at, size, self.known.range(at), aligned))
        half = 2 ** (8 * size - 1)
        if at.terms == STACK.terms and size == 4:
            return self.known.places.setdefault(at.constant, unknown())
        if not at.terms and size == 4 and at.constant in self.memory.event_counts:
            return unknown((0, self.memory.event_counts[at.constant]))
        if not at.terms and not sign and (held := self.memory.constant_at(at.constant, size)) is not None:
            return number(held)
        return unknown(ANY if size == 4 else (-half, half - 1) if sign else (0, 2 * half - 1))

    def store(self, at: Value, size: int, value: Value) -> None:
        if at.terms == STACK.terms and size == 4:
            self.known.places[at.constant] = value
        elif at.on_stack:
            self.known.forget_stack(at, size)
        else:
            self.known.places[STORED] = self.known.places[STORED].plus(Value(size))
        if not at.terms and size == 4 and at.constant in self.memory.event_counts:
            self.known.promise(value, self.memory.event_counts[at.constant])  # the compiler need not load it again


def execute(instruction: Instruction, known: Knowledge, memory: Memory, loads: list[Load]) -> None:
    """It adds what it reads to `loads`."""
    name, text = instruction.name, instruction.operands
    run = _Run(known, memory, instruction.address, loads)
    if name in NO_EFFECT:
        return
    if transfer := TRANSFER.fullmatch(name):
        _transfer(run, text, transfer[1] == "ldr", SIZES[transfer[3]], bool(transfer[2]))
    elif name in ("push", "pop", "ldm", "stm", "ldmdb", "stmdb"):
        _transfer_list(run, name, text)
    elif (operands := _operands(text)) and operands[0] in REGISTERS and not set("[{") & set(text):
        _compute(run, instruction, operands)
    else:
        raise UnboundedError(f"the instruction `{name} {text}` at {instruction.address:#x} is not understood")


def sets_flags(instruction: Instruction) -> bool:
    """Inside an IT block, a 16-bit instruction leaves them alone unless it is a test."""
    silent = instruction.in_block and instruction.short
    return instruction.name in TESTS or (bool(SETS_FLAGS.fullmatch(instruction.name)) and not silent)


def after_call(known: Knowledge, callee: Function, frame_top: int) -> None:
    """A function keeps the other registers, and reaches its caller's stack only through a pointer that it is given."""
    for name in callee.arguments:
        if (pointer := known.places[name]).on_stack:
            low, high = known.range(pointer.minus(STACK))
            known.forget_stack(pointer, frame_top - low if high < frame_top else math.inf)  # an array lies in one frame
    arguments = [known.places[name] for name in ("r0", "r1")]
    known.places |= {name: unknown(ANY, *arguments * (name == "r0")) for name in callee.changed}
    known.set_flags(None)


@functools.cache
def _operands(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


def _transfer(run: _Run, text: str, loads: bool, size: int, sign: bool) -> None:
    parts = ADDRESSED.fullmatch(text)
    assert parts, text
    places, inside = run.known.places, _operands(parts[2])
    at = number(run.address + 4 & ~3) if inside[0] == "pc" else places[inside[0]]
    at = at.plus(run.sources(inside[1:])[0]) if inside[1:] else at
    for index, register in enumerate(_operands(parts[1])):
        if loads:
            places[register] = run.load(at.plus(Value(4 * index)), size, sign, aligned="," in parts[1])
        else:
            run.store(at.plus(Value(4 * index)), size, places[register])
    if parts[3] or parts[4]:
        places[inside[0]] = at.plus(run.read(parts[4] or "#0"))


def _transfer_list(run: _Run, name: str, text: str) -> None:
    parts = LISTED.fullmatch(text)
    assert parts, text
    places, base, registers = run.known.places, parts[1] or "sp", _operands(parts[3])
    down = name == "push" or name.endswith("db")
    moved = places[base].plus(Value(4 * len(registers)), -1 if down else 1)
    first = moved if down else places[base]
    for index, register in enumerate(registers):
        if name.startswith(("ld", "pop")):
            places[register] = run.load(first.plus(Value(4 * index)), 4, sign=False, aligned=True)
        else:
            run.store(first.plus(Value(4 * index)), 4, places[register])
    if parts[2] or not parts[1]:
        places[base] = moved


def _compute(run: _Run, instruction: Instruction, operands: tuple[str, ...]) -> None:
    known, name = run.known, instruction.name
    operation = TESTS.get(name) or (name[:-1] if SETS_FLAGS.fullmatch(name) else name)
    operation = {"addw": "add", "subw": "sub"}.get(operation, operation)
    inputs = run.sources(operands)
    if name not in TESTS and operation != "bfc" and (len(inputs) > 2 or operation in UNARY):
        inputs = inputs[1:]
    if operation == "adr" or (name in ("addw", "subw") and operands[1] == "pc"):
        result = number(run.address + 4 & ~3).plus(inputs[-1], -1 if operation == "sub" else 1)
    else:
        result = _result(known, operation, inputs)
    if sets_flags(instruction):
        known.set_flags(_flags(operation, inputs, result))
    if TWO_RESULTS.fullmatch(name):
        known.places[operands[1]] = unknown()
    if name not in TESTS:
        known.places[operands[0]] = result


def _flags(operation: str, inputs: list[Value], result: Value) -> Flags:
    if operation in ("sub", "rsb"):
        left, right = inputs[:: 1 if operation == "sub" else -1]
        return Flags(left, right, ordered=True)
    if operation == "add" and not inputs[1].terms and inputs[1].constant not in (0, SIGNED[0]):
        return Flags(inputs[0], inputs[1].times(-1), ordered=True)
    return Flags(result)


def _result(known: Knowledge, operation: str, inputs: list[Value]) -> Value:
    constants = [None if value.terms else value.constant for value in inputs]
    match operation, inputs, constants:
        case "mov" | "movw", [x], _:
            return x
        case "movt", _, [int(low), int(high)]:
            return number(low & 0xFFFF | high << 16)
        case "mvn", [x], _:
            return Value(-1).minus(x)
        case "add", [x, y], _:
            return x.plus(y)
        case ("sub", [x, y], _) | ("rsb", [y, x], _):
            return x.minus(y)
        case ("mul", [x, _], [_, int(factor)]) | ("mul", [_, x], [int(factor), _]):
            return x.times(factor)
        case "mla" | "mls", [x, y, total], _:
            return total.plus(_result(known, "mul", [x, y]), 1 if operation == "mla" else -1)
        case "lsl", [x, _], [_, int(bits)]:
            return x.times(1 << (bits & 0xFF))
        case "lsr" | "asr", [x, _], [_, int(bits)]:
            return _shifted_right(known, x, bits & 0xFF, UNSIGNED if operation == "lsr" else SIGNED)
        case ("and", [x, _], [_, int(mask)]) | ("and", [_, x], [int(mask), _]):
            return _masked(known, x, mask % WORD)
        case "bic", [x, y], _:
            return _result(known, "and", [x, Value(-1).minus(y)])
        case "uxtb" | "uxth", [x], _:
            return _masked(known, x, 0xFF if operation == "uxtb" else 0xFFFF)
        case "ubfx", [x, _, _], [_, int(first), int(bits)]:
            return _masked(known, _shifted_right(known, x, first, UNSIGNED), 2**bits - 1)
        case "bfc", [x, _, _], [_, int(first), int(bits)]:
            return _masked(known, x, ~(2**bits - 1 << first) % WORD)
        case "orr", [x, y], _ if _fits_under(known, x, y) or _fits_under(known, y, x):
            return x.plus(y)
    return unknown(ANY, *inputs)


def _fits_under(known: Knowledge, low: Value, high: Value) -> bool:
    """Whether all bits of one lie below those of the other."""
    within = read_as(known.range(low), UNSIGNED) or UNSIGNED
    return high.over(2 ** int(within[1]).bit_length()) is not None


def _shifted_right(known: Knowledge, value: Value, bits: int, window: Range) -> Value:
    within = known.range(value)
    shift = Shift(value, bits, window, unwrapped=read_as(within, window) == within)
    if shift.unwrapped and (whole := Value(0, value.terms).over(2**bits)):
        return whole.plus(Value(value.constant >> bits))
    low, high = shift.of(within)
    return number(int(low)) if low == high else Value.of(Symbol((low, high), on_stack=value.on_stack, origin=shift))


def _masked(known: Knowledge, value: Value, mask: int) -> Value:
    top = mask.bit_length()
    if Value(0, value.terms).over(2**top):
        return number(value.constant & mask)
    within = read_as(known.range(value), UNSIGNED)
    highest = int((within or UNSIGNED)[1])
    if not within and width(known.range(value)) < mask < WORD // 2:  # small, but perhaps below 0 for all we know yet
        value, highest = value.minus(_shifted_right(known, value, top, UNSIGNED).times(2**top)), 2**top - 1
    dropped = ~mask & 2 ** highest.bit_length() - 1
    if dropped & dropped + 1 == 0 and dropped < mask:  # only its lowest bits, so it rounds down
        return value.minus(_masked(known, value, dropped))
    return unknown((0, min(mask, highest)), value)
