"""The instruction sets, after Arm's DDI 0419 (v6-M), 0403 (v7-M) and 0553 (v8-M): each mnemonic's roles and forms.

Every data instruction is written with its destination and all its sources, also where a form has only two registers.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal
from weakref import WeakKeyDictionary

from ntc.backend.arm.code import (
    Address,
    Entries,
    Instruction,
    Label,
    Operand,
    Operation,
    Shifted,
    Slot,
    Value,
    values_in,
)
from ntc.backend.tuning import InstructionSet

LOW_REGISTERS = 8
LR = 14
REGISTERS = (*range(13), LR)
VECTOR_REGISTERS = range(16, 24)  # q0-q7
HALVES = ("bb", "bt", "tb", "tt")


def _operations(mnemonics: str, roles: str, sets: str = "", reads: str = "") -> dict[str, Operation]:
    commuting = ("add", "adc", "and", "orr", "eor", "mul", "smull", "umull", "smmul", "smmulr")
    return {name: Operation(name, roles, sets, reads, name in commuting) for name in mnemonics.split()}


def _by_halves(stem: str) -> str:
    return " ".join(stem + halves for halves in HALVES)


OPERATIONS = {
    **_operations("mov mvn", "wr", "n"),
    **_operations("add sub rsb", "wrr", "ncv"),
    **_operations("adc sbc", "wrr", "ncv", reads="c"),
    **_operations("and orr eor bic orn mul", "wrr", "n"),
    **_operations("lsl lsr asr ror", "wrr", "nc"),
    **_operations("cmp cmn", "rr", "ncv"),
    **_operations("tst", "rr", "n"),
    **_operations("movw sxtb sxth uxtb uxth rev rev16 clz rbit sxtb16 uxtb16 adr", "wr"),
    **_operations("movt", "mr"),
    **_operations("sdiv udiv ssat usat smmul smmulr smulwb smulwt qadd qsub pkhbt sxtab16 uxtab16", "wrr"),
    **_operations("sadd16 ssub16 ssub8 qsub16 sel smuad", "wrr"),
    **_operations("mla mls ubfx sbfx smmla smmlar smlawb smlawt smlad", "wrrr"),
    **_operations(_by_halves("smul"), "wrr"),
    **_operations(_by_halves("smla"), "wrrr"),
    **_operations("smull umull", "wwrr"),
    **_operations("smlal umlal umaal smlald " + _by_halves("smlal"), "mmrr"),
    **_operations("ldr ldrh ldrsh ldrb ldrsb ldm", "wr"),
    **_operations("str strh strb stm vstrw.32", "rr"),
    **_operations("vdup.16 vmov.i32 vldrh.u16 vldrh.s32", "wr"),
    **_operations("vadd.i16 vadd.i32 vsub.i16 vshl.i16", "wrr"),
    **_operations("vqdmlah.s16", "mrr"),
    **_operations("wls", "wrr"),
    **_operations("le", "mr"),
}
COMPARISONS = ("cmp", "cmn", "tst")
LOADS = ("ldr", "ldrh", "ldrsh", "ldrb", "ldrsb")

# The printer writes these out itself.
LABEL = Operation("label", "r")
REMARK = Operation("remark")
DECLARATION = Operation("declaration")  # for the bound on cycles
SAVE = Operation("save")  # the prologue
BRANCH = Operation("branch")
JUMP = Operation("jump", continues=False)
COMPUTED_JUMP = Operation("computed jump", "r", continues=False)
RETURN = Operation("return", "r", continues=False)
REPEAT = Operation("repeat", "rr")
END_REPEAT = Operation("end repeat")


@dataclass(frozen=True)
class Register:
    low: bool = False
    tied: bool = False  # it is also the destination
    shifts: Container[tuple[str, int]] = ()
    vector: bool = False


@dataclass(frozen=True)
class Memory:
    base: Literal["low", "any", "stack"]
    offsets: Container[int] | Register = (0,)
    advances: Container[int] = (0,)


@dataclass(frozen=True)
class RegisterList:
    low: bool


class _Patterned:
    """The immediates of Thumb-2: a byte shifted anywhere, or repeated in either or both bytes of each half."""

    def __contains__(self, number: object) -> bool:
        assert isinstance(number, int)
        word = number % 2**32
        byte = word & 0xFF or word >> 8 & 0xFF
        return word < 256 * (word & -word or 1) or word in (byte * 0x00010001, byte * 0x01000100, byte * 0x01010101)


Pattern = Register | Memory | RegisterList | Container[int] | type[Label]


@dataclass(frozen=True)
class Form:
    """One encoding. Short ones that set the flags do so only outside an IT block."""

    size: int  # bytes
    flags: Literal["sets", "keeps", "either"]
    patterns: tuple[Pattern, ...]

    @property
    def tied(self) -> bool:
        return any(isinstance(pattern, Register) and pattern.tied for pattern in self.patterns)

    def takes(self, operands: Sequence[Operand]) -> bool:
        """Given the right registers."""
        return all(_matches(pattern, operand) for pattern, operand in zip(self.patterns, operands, strict=True))

    def low_values(self, operands: Sequence[Operand]) -> Iterator[Value]:
        for pattern, operand in zip(self.patterns, operands, strict=True):
            if _is_low(pattern):
                yield from values_in(operand)


def _is_low(pattern: Pattern) -> bool:
    return pattern.base == "low" if isinstance(pattern, Memory) else getattr(pattern, "low", False)


def _matches(pattern: Pattern, operand: Operand) -> bool:
    match pattern, operand:
        case (RegisterList(), tuple()) | (type(), Label()):
            return True
        case Register() as register, Value() as value:
            return register.vector == value.vector
        case Container() as numbers, Entries():
            return 255 in numbers  # the printer has the last word, when it knows the number
        case Register(shifts=shifts), Shifted(_, shift, bits):
            return (shift, bits) in shifts
        case Memory(base, offsets, advances), Address() as address:
            on_stack = isinstance(address.base, Slot)
            return (base == "stack") == on_stack and address.advance in advances and _matches(offsets, address.offset)
        case Container() as numbers, int():
            return operand in numbers
    return False


def _forms(mnemonics: str, size: int, flags: Literal["sets", "keeps", "either"], *patterns: Pattern) -> "Forms":
    return [(name, Form(size, flags, patterns)) for name in mnemonics.split()]


def _shifted(shifts: str, amounts: Sequence[int]) -> Register:
    return Register(shifts={(shift, bits) for shift in shifts.split() for bits in amounts})


Forms = list[tuple[str, Form]]
ANY, LOW = Register(), Register(low=True)
VECTOR = Register(vector=True)
SAME, SAME_LOW = Register(tied=True), Register(low=True, tied=True)
SHIFTED, ROTATED = _shifted("lsl lsr asr ror", range(1, 32)), _shifted("ror", (8, 16, 24))
PATTERNED = _Patterned()
ALL_ACCESSES = "ldr ldrh ldrsh ldrb ldrsb str strh strb"
WORDS = range(4, 60, 4)

_SHORT: Forms = [
    *_forms("mov", 2, "keeps", ANY, ANY),
    *_forms("mov mvn", 2, "sets", LOW, LOW),
    *_forms("mov", 2, "sets", LOW, range(256)),
    *_forms("add", 2, "keeps", ANY, SAME, ANY),
    *_forms("add sub", 2, "sets", LOW, LOW, LOW),
    *_forms("add sub", 2, "sets", LOW, LOW, range(8)),
    *_forms("add sub", 2, "sets", LOW, SAME_LOW, range(256)),
    *_forms("rsb", 2, "sets", LOW, LOW, (0,)),
    *_forms("adc sbc and orr eor bic mul lsl lsr asr ror", 2, "sets", LOW, SAME_LOW, LOW),
    *_forms("lsl lsr asr", 2, "sets", LOW, LOW, range(1, 32)),
    *_forms("cmp", 2, "sets", ANY, ANY),
    *_forms("cmp", 2, "sets", LOW, range(256)),
    *_forms("cmn tst", 2, "sets", LOW, LOW),
    *_forms("sxtb sxth uxtb uxth rev rev16", 2, "keeps", LOW, LOW),
    *_forms("ldr str", 2, "keeps", LOW, Memory("low", range(0, 128, 4))),
    *_forms("ldr str", 2, "keeps", LOW, Memory("stack")),
    *_forms("ldrh strh", 2, "keeps", LOW, Memory("low", range(0, 64, 2))),
    *_forms("ldrb strb", 2, "keeps", LOW, Memory("low", range(32))),
    *_forms(ALL_ACCESSES, 2, "keeps", LOW, Memory("low", LOW)),
    *_forms("ldm stm", 2, "keeps", RegisterList(low=True), Memory("low", advances=WORDS)),
    *_forms("ldm", 2, "keeps", RegisterList(low=True), Memory("low")),  # only with its base in the list
]
_LONG: Forms = [
    *_forms("mov", 4, "either", ANY, ANY),
    *_forms("mvn", 4, "either", ANY, SHIFTED),
    *_forms("mov mvn", 4, "either", ANY, PATTERNED),
    *_forms("adr", 4, "keeps", ANY, Label),
    *_forms("movw movt", 4, "keeps", ANY, range(2**16)),
    *_forms("add sub rsb adc sbc and orr eor bic orn", 4, "either", ANY, ANY, SHIFTED),
    *_forms("add sub rsb adc sbc and orr eor bic orn", 4, "either", ANY, ANY, PATTERNED),
    *_forms("add sub", 4, "keeps", ANY, ANY, range(4096)),
    *_forms("lsl lsr asr ror", 4, "either", ANY, ANY, ANY),
    *_forms("lsl lsr asr ror", 4, "either", ANY, ANY, range(1, 32)),
    *_forms("cmp cmn tst", 4, "sets", ANY, SHIFTED),
    *_forms("cmp cmn tst", 4, "sets", ANY, PATTERNED),
    *_forms("sxtb sxth uxtb uxth", 4, "keeps", ANY, ROTATED),
    *_forms("rev rev16 clz rbit", 4, "keeps", ANY, ANY),
    *_forms("mul sdiv udiv", 4, "keeps", ANY, ANY, ANY),
    *_forms("mla mls smull umull smlal umlal", 4, "keeps", ANY, ANY, ANY, ANY),
    *_forms("ssat", 4, "keeps", ANY, range(1, 33), _shifted("lsl asr", range(1, 32))),
    *_forms("usat", 4, "keeps", ANY, range(32), _shifted("lsl asr", range(1, 32))),
    *_forms("ubfx sbfx", 4, "keeps", ANY, ANY, range(32), range(1, 33)),
    *_forms(ALL_ACCESSES, 4, "keeps", ANY, Memory("any", range(-255, 4096))),
    *_forms(ALL_ACCESSES, 4, "keeps", ANY, Memory("stack", range(4))),
    *_forms(ALL_ACCESSES, 4, "keeps", ANY, Memory("any", advances=range(-255, 256))),
    *_forms(ALL_ACCESSES, 4, "keeps", ANY, Memory("any", _shifted("lsl", (1, 2, 3)))),
    *_forms("ldm stm", 4, "keeps", RegisterList(low=False), Memory("any", advances=(0, *WORDS))),
]
_DSP: Forms = [
    *_forms("sxtb16 uxtb16", 4, "keeps", ANY, ROTATED),
    *_forms("sxtab16 uxtab16", 4, "keeps", ANY, ANY, ROTATED),
    *_forms("sadd16 ssub16 ssub8 qsub16 sel smuad", 4, "keeps", ANY, ANY, ANY),
    *_forms("pkhbt", 4, "keeps", ANY, ANY, _shifted("lsl", range(1, 32))),
    *_forms("smmul smmulr smulwb smulwt qadd qsub " + _by_halves("smul"), 4, "keeps", ANY, ANY, ANY),
    *_forms("smmla smmlar smlawb smlawt smlad " + _by_halves("smla"), 4, "keeps", ANY, ANY, ANY, ANY),
    *_forms("umaal smlald " + _by_halves("smlal"), 4, "keeps", ANY, ANY, ANY, ANY),
]
_HELIUM: Forms = [
    *_forms("vdup.16", 4, "keeps", VECTOR, ANY),
    *_forms("vmov.i32", 4, "keeps", VECTOR, range(256)),
    *_forms("vadd.i16 vadd.i32 vsub.i16", 4, "keeps", VECTOR, VECTOR, VECTOR),
    *_forms("vshl.i16", 4, "keeps", VECTOR, VECTOR, range(16)),
    *_forms("vqdmlah.s16", 4, "keeps", VECTOR, VECTOR, ANY),
    *_forms("vldrh.u16", 4, "keeps", VECTOR, Memory("any", range(0, 256, 2))),
    *_forms("vldrh.s32", 4, "keeps", VECTOR, Memory("low", range(0, 256, 2))),
    *_forms("vstrw.32", 4, "keeps", VECTOR, Memory("any", advances=range(0, 512, 4))),
    *_forms("wls", 4, "keeps", ANY, ANY, Label),
    *_forms("le", 4, "keeps", ANY, Label),
]


@dataclass(frozen=True, eq=False)
class Isa:
    name: str
    thumb2: bool  # it has long forms, IT blocks and far branches
    forms: Mapping[str, Sequence[Form]]  # by mnemonic, the shortest first
    _taken: WeakKeyDictionary[Instruction, list[Form]] = field(default_factory=WeakKeyDictionary)

    def has(self, mnemonic: str) -> bool:
        return mnemonic in self.forms

    def forms_of(self, instruction: Instruction) -> list[Form]:
        """Those that it can take, given the right registers."""
        if instruction not in self._taken:
            forms = (form for form in self.forms.get(instruction.mnemonic, ()) if form.takes(instruction.operands))
            self._taken[instruction] = [form for form in forms if form.flags != "keeps" or not instruction.sets_flags]
        return self._taken[instruction]

    def restricted_forms(self, instruction: Instruction) -> list[Form]:
        """Its forms, unless the longest takes any registers."""
        forms = self.forms_of(instruction)
        return forms if forms and any(map(_is_low, forms[-1].patterns)) else []

    def low_values(self, instruction: Instruction) -> tuple[Value, ...]:
        """Those that must be in r0-r7."""
        operands = instruction.operands
        forms = (form for form in self.restricted_forms(instruction) if not form.tied or operands[0] is operands[1])
        return next((tuple(form.low_values(operands)) for form in forms), ())


def _isa(name: str, thumb2: bool, forms: Forms) -> Isa:
    return Isa(name, thumb2, {name: [form for n, form in forms if n == name] for name, _ in forms})


THUMB1 = _isa("Thumb-1", False, _SHORT + _forms("adr", 2, "keeps", LOW, Label))
THUMB2 = _isa("Thumb-2", True, _SHORT + _LONG)
DSP = _isa("Thumb-2 with DSP", True, _SHORT + _LONG + _DSP)
HELIUM = _isa("Thumb-2 with Helium", True, _SHORT + _LONG + _DSP + _HELIUM)


def isa_of(instructions: InstructionSet) -> Isa:
    return {1: THUMB1, 2: HELIUM if instructions.vectors else DSP if instructions.dsp else THUMB2}[instructions.thumb]


def plain(mnemonic: str, *operands: Operand, like: Instruction) -> Instruction:
    """An instruction that runs where `like` does."""
    return Instruction(OPERATIONS[mnemonic], operands, weight=like.weight, gathered=like.gathered)


def swapped(instruction: Instruction) -> Instruction:
    *others, first, second = instruction.operands
    return replace(instruction, operands=(*others, second, first))
