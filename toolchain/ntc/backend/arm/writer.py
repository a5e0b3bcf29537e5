"""Takes instructions on data and memory. What the core lacks becomes several instructions that it has."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from ntc.backend.arm.code import (
    Address,
    AssemblyError,
    Instruction,
    Operand,
    Operation,
    Shifted,
    Slot,
    Value,
)
from ntc.backend.arm.isa import (
    COMPARISONS,
    OPERATIONS,
    PATTERNED,
    isa_of,
)
from ntc.backend.tuning import InstructionSet

NEGATED = {"add": "sub", "sub": "add", "cmp": "cmn"}

Destination = Value | tuple[Value, Value] | str | None
"""A value to overwrite, two for a long product, or the name of a new one."""


class Emitter(Protocol):
    def __call__(self, *sources: Operand, to: Destination = None, remark: str = "") -> Value: ...


class Writer:
    """Each mnemonic of `isa.OPERATIONS` is a method that takes the sources and returns the result, as in
    `total = a.mla(x, y, total)`. With a final `s` it also sets the flags. `and` is spelt `and_`."""

    def __init__(self, instructions: InstructionSet) -> None:
        self.isa = isa_of(instructions)
        self._code: list[Instruction] = []
        self._weight, self._gathering = 1.0, False

    def __getattr__(self, mnemonic: str) -> Emitter:
        if mnemonic.rstrip("_") not in OPERATIONS and mnemonic.removesuffix("s") not in OPERATIONS:
            raise AttributeError(mnemonic)
        return partial(self.emit, mnemonic.rstrip("_"))

    def emit(self, mnemonic: str, *sources: Operand, to: Destination = None, remark: str = "") -> Value:
        operation = OPERATIONS.get(mnemonic) or OPERATIONS[mnemonic.removesuffix("s")]
        sets_flags = mnemonic != operation.mnemonic or mnemonic in COMPARISONS
        vector, name = mnemonic.startswith("v"), to if isinstance(to, str) else ""
        result = Value(name, spillable=not vector, vector=vector) if to is None or isinstance(to, str) else to
        results = (result if isinstance(result, tuple) else (result,)) if "w" in operation.roles else ()
        if len(results) + len(sources) != len(operation.roles):
            raise AssemblyError(f"{mnemonic} takes {len(operation.roles)} operands")
        instruction = Instruction(operation, (*results, *sources), sets_flags, remark=remark or name)
        self._legalise(instruction)
        return (instruction.writes or instruction.reads)[0]

    def constant(self, number: int, to: Value | str | None = None, remark: str = "") -> Value:
        """Any word, signed or not. In Thumb-1 this overwrites the flags."""
        return self.mov(number, to=to, remark=remark)

    def load(self, address: Address, kind: str = "ldr", to: Value | str | None = None, remark: str = "") -> Value:
        return self.emit(kind, address, to=to, remark=remark)

    def store(self, value: Value, address: Address, kind: str = "str", remark: str = "") -> None:
        self.emit(kind, value, address, remark=remark)

    def load_words(self, pointer: Value, count: int, *, advance: bool = False, remark: str = "") -> list[Value]:
        words = [Value() for _ in range(count)]
        if count == 1:
            return [self.load(Address(pointer, advance=4 * advance), remark=remark)]
        if not advance and not self.isa.thumb2:
            pointer = self.mov(pointer, to=words[-1])
        self._append(OPERATIONS["ldm"], tuple(words), Address(pointer, advance=4 * count * advance), remark=remark)
        return words

    def store_words(self, words: Sequence[Value], pointer: Value) -> None:
        """Moves the pointer past them."""
        words = [self.mov(word) if word in words[:at] else word for at, word in enumerate(words)]
        if len(words) == 1:
            self.store(words[0], Address(pointer, advance=4))
        else:
            self._append(OPERATIONS["stm"], tuple(words), Address(pointer, advance=4 * len(words)))

    def _append(self, operation: Operation, *operands: Operand, remark: str = "") -> None:
        self._add(Instruction(operation, operands, remark=remark))

    def _add(self, instruction: Instruction) -> None:
        self._code.append(replace(instruction, weight=self._weight, gathered=self._gathering))

    def _legalise(self, i: Instruction) -> None:
        """Adds the instruction, or others that do the same."""
        *others, last = i.operands
        if self.isa.forms_of(i):
            self._add(i)
        elif i.address:
            self._access(i, i.address)
        elif i.mnemonic == "mov" and isinstance(last, int) and not i.sets_flags:
            self._constant(i.writes[0], last % 2**32, i.remark)
        elif i.mnemonic in ("mla", "mls") and not self.isa.has(i.mnemonic):
            product = self.mul(*others[1:])
            sources = (product, last) if i.mnemonic == "mla" else (last, product)
            self.emit("add" if i.mnemonic == "mla" else "sub", *sources, to=i.writes[0], remark=i.remark)
        elif i.mnemonic in ("lsl", "lsr", "asr", "ror") and last == 0 and not i.sets_flags:
            self.mov(others[1], to=i.writes[0], remark=i.remark)
        elif i.mnemonic == "rsb" and isinstance(last, Value):
            self._legalise(replace(i, operation=OPERATIONS["sub"], operands=(others[0], last, others[1])))
        elif i.mnemonic == "mov" and isinstance(last, Shifted):
            self._legalise(replace(i, operation=OPERATIONS[last.shift], operands=(*others, last.value, last.bits)))
        elif isinstance(last, Shifted):
            self._legalise(replace(i, operands=(*others, self.emit(last.shift, last.value, last.bits))))
        elif isinstance(last, int) and self.isa.has(i.mnemonic):
            negated = replace(i, operation=OPERATIONS[NEGATED.get(i.mnemonic, i.mnemonic)], operands=(*others, -last))
            if i.mnemonic in NEGATED and last % 2**31 and self.isa.forms_of(negated):
                self._add(negated)
            else:
                self._legalise(replace(i, operands=(*others, self.constant(last))))
        else:
            raise AssemblyError(f"{self.isa.name} has no {i.mnemonic}{'s' * i.sets_flags} with such operands")

    def _constant(self, to: Value, word: int, remark: str) -> None:
        inverse, zeros = word ^ 0xFFFFFFFF, (word & -word).bit_length() - 1
        if self.isa.thumb2 and inverse in PATTERNED:
            self.mvn(inverse, to=to, remark=remark)
        elif self.isa.thumb2:
            self.movw(word & 0xFFFF, to=to, remark=remark)
            if word >> 16:
                self.movt(to, word >> 16)
        elif inverse < 2**16:
            self.rsb(self.constant(inverse + 1), 0, to=to, remark=remark)
        elif word >> zeros < 256 or word & 0xFF == 0:
            self.lsl(self.constant(word >> zeros), zeros, to=to, remark=remark)
        else:
            self.add(self.constant(word & ~0xFF), word & 0xFF, to=to, remark=remark)

    def _access(self, i: Instruction, address: Address) -> None:
        word, base, offset = i.operands[0], address.base, address.offset
        assert isinstance(word, Value)
        if isinstance(base, Slot):
            raise AssemblyError(f"{self.isa.name} has no {i.mnemonic} on the stack")
        if address.advance == 4 and not offset and i.mnemonic in ("ldr", "str"):
            self._add(replace(i, operation=OPERATIONS[i.mnemonic[:2] + "m"], operands=((word,), address)))
        elif address.advance:
            self._legalise(replace(i, operands=(word, Address(base, offset))))
            self.add(base, address.advance, to=base)
        elif isinstance(offset, Shifted):
            self._legalise(
                replace(i, operands=(word, Address(base, self.emit(offset.shift, offset.value, offset.bits))))
            )
        else:
            assert isinstance(offset, int)
            self._add(replace(i, operands=(word, Address(base, self.constant(offset)))))
