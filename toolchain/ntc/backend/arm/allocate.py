"""The register allocator. It moves values away until the rest fit, joins copies, and colours the graph of conflicts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ntc.backend.arm.bursts import gather_loads
from ntc.backend.arm.code import Address, AssemblyError, Instruction, OutOfRegistersError, Slot, Value
from ntc.backend.arm.colour import colour
from ntc.backend.arm.isa import LOW_REGISTERS, Isa, plain, swapped
from ntc.backend.arm.liveness import Liveness, members

BRIEF = 4  # instructions that a value outlives, at most, for a low register to be no loss

Code = list[Instruction]


@dataclass(frozen=True)
class Allocation:
    code: Code
    registers: dict[Value, int]
    spilled: tuple[str, ...]  # the names of the values that went to the stack


def allocate(code: Code, isa: Isa, registers: Sequence[int], spill: bool) -> Allocation:
    live = Liveness(code)
    if unset := [live.values[n].name for n in members(live.before[0]) if live.values[n].pinned is None]:
        raise AssemblyError(f"a value may be read before it is written: {unset}")
    code = _with_ties(live, isa)
    spilled: list[str] = []
    needs: dict[Instruction, tuple[Value, ...]] = {}  # the values that each needs in low registers
    while True:
        live = Liveness(code)
        needs |= {i: isa.low_values(i) for i in code if i not in needs}
        low = live.mask(value for i in code for value in needs[i])
        uses = [i.reads + i.writes for i in code]
        if victim := _cheapest(live, [needs[i] for i in code], low, LOW_REGISTERS):
            code = _in_high_register(code, victim, isa)
            continue
        if not (victim := _cheapest(live, uses, live.words, len(registers))):
            found = _coloured(live, isa, registers)
            if not isinstance(found, Value):
                return Allocation(*found, tuple(spilled))
            if (freer := _with_own_lists(code, found)) != code:
                code = freer
                continue
            victim = _cheapest_beside(live, found)
        if not spill:
            raise OutOfRegistersError(f"no register is left for {victim.name or 'a value'}")
        code = _on_stack(code, victim)
        spilled.append(victim.name)


def _coloured(live: Liveness, isa: Isa, registers: Sequence[int]) -> tuple[Code, dict[Value, int]] | Value:
    """Joined copies and bursts make colouring harder, so they are given up before a value is."""
    joined = _without_copies(live, isa)
    tried: list[Sequence[Instruction]] = []
    for start, room in ((joined, len(registers)), (joined, len(registers) - 1), (joined, 0), (live, 0)):
        if (code := gather_loads(start, isa, room)) not in tried:
            found = colour(start if code == start.code else Liveness(code), isa, registers)
            if isinstance(found, dict):
                return code, found
            tried.append(code)
    assert isinstance(found, Value)
    return found


def _with_own_lists(code: Code, stuck: Value) -> Code:
    """The lists that hold the value get copies of their members, which no other list then has to agree with."""

    def rewritten(i: Instruction) -> Code:
        listed = i.operands[0] if i.address and isinstance(i.operands[0], tuple) else ()
        before, after = Code(), Code()
        for value in (value for value in listed if value.spillable and stuck in listed):
            copied = _through_copy(i, value, value)
            at = int(value in i.reads)
            before, i, after = before + copied[:at], copied[at], after + copied[at + 1 :]
        return [*before, i, *after]

    return [new for instruction in code for new in rewritten(instruction)]


def _with_ties(live: Liveness, isa: Isa) -> Code:
    """Where a short form overwrites its first source, that is first copied to the destination."""
    code: Code = []
    for at, instruction in enumerate(live.code):
        forms = isa.restricted_forms(instruction)
        if not any(form.tied for form in forms):
            code.append(instruction)
            continue
        to, *sources = instruction.operands
        ending = [s for s in sources if s is to]
        ending += [s for s in sources if isinstance(s, Value) and not live.after[at] & live.mask([s])]
        if instruction.operation.commutes and ending and ending[0] is sources[1]:
            instruction, sources = swapped(instruction), sources[::-1]
        first, second = sources
        # An addition has a form without a tie, but only the other can read a high register.
        adds_to_temporary = instruction.mnemonic == "add" and isinstance(second, Value) and not instruction.sets_flags
        adds_to_temporary &= first in ending and first in live.code[at - 1].writes
        if first is to or not (adds_to_temporary or all(form.tied for form in forms)):
            code.append(instruction)
            continue
        result = Value() if second is to else to
        code += [plain("mov", result, first, like=instruction), replace(instruction, operands=(result, result, second))]
        code += [plain("mov", to, result, like=instruction)] * (result is not to)
    return code


def _without_copies(live: Liveness, isa: Isa) -> Liveness:
    """Joins the two ends of a copy, unless that would hold a lasting value in a low register."""
    low = {value for i in live.code for value in isa.low_values(i)}
    lengths = Counter(number for mask in live.after for number in members(mask))
    groups = {value: [value] for value in live.values}
    for copy in sorted((i for i in live.code if i.is_copy), key=lambda i: -i.weight):
        (to,), (source,) = copy.writes, copy.reads
        if groups[to] is groups[source] or to.pinned is not None or source.pinned is not None:
            continue
        both = groups[to] + groups[source]
        clash = any(live.conflicts[live.number[value]] & live.mask(groups[source]) for value in groups[to])
        lowers = not low.isdisjoint(both) and any(lengths[live.number[v]] > BRIEF for v in both if v not in low)
        if not clash and not lowers:
            groups |= dict.fromkeys(both, both)
    names = {value: group[0] for value, group in groups.items() if len(group) > 1}
    return Liveness([instruction.renamed(names) for instruction in live.code]) if names else live


def _costs(live: Liveness, uses: Sequence[Sequence[Value]]) -> Counter[Value]:
    costs = Counter[Value]()
    for instruction, values in zip(live.code, uses, strict=True):
        for value in values:
            costs[value] += instruction.weight  # type: ignore[assignment]
    return costs


def _cheapest(live: Liveness, uses: Sequence[Sequence[Value]], among: int, room: int) -> Value | None:
    """The value whose going costs least for each crowded instruction that it relieves. None if none is crowded."""
    relief = Counter[Value]()
    for at, used in enumerate(uses):
        if live.pressure(at, among) > room:
            bystanders = (live.values[n] for n in members(live.after[at] & among & ~live.mask(used)))
            if not (movable := [value for value in bystanders if value.spillable]):
                raise OutOfRegistersError(f"{live.code[at].mnemonic} needs more registers than there are")
            relief.update(movable)
    costs = _costs(live, uses)
    return min(relief, key=lambda value: costs[value] / relief[value], default=None)


def _cheapest_beside(live: Liveness, stuck: Value) -> Value:
    costs = _costs(live, [i.reads + i.writes for i in live.code])
    rivals = [stuck, *(live.values[n] for n in members(live.conflicts[live.number[stuck]]))]
    if not (movable := [value for value in rivals if value.spillable and value.vector == stuck.vector]):
        raise OutOfRegistersError("no order of registers suits all the lists")
    return min(movable, key=lambda value: costs[value] / live.conflicts[live.number[value]].bit_count())


def _through_copy(instruction: Instruction, value: Value, home: Value | Address) -> Code:
    copy = Value(spillable=False)
    if isinstance(home, Value):
        fetch, put = plain("mov", copy, home, like=instruction), plain("mov", home, copy, like=instruction)
    else:
        fetch, put = plain("ldr", copy, home, like=instruction), plain("str", copy, home, like=instruction)
    before = [replace(fetch, remark=value.name)] * (value in instruction.reads)
    after = [replace(put, remark=value.name)] * (value in instruction.writes)
    return [*before, instruction.renamed({value: copy}), *after]


def _in_high_register(code: Code, value: Value, isa: Isa) -> Code:
    def rewritten(i: Instruction) -> Code:
        return _through_copy(i, value, value) if value in i.reads + i.writes and value in isa.low_values(i) else [i]

    return [new for instruction in code for new in rewritten(instruction)]


def _on_stack(code: Code, value: Value) -> Code:
    home = Address(Slot(value.name))

    def rewritten(i: Instruction) -> Code:
        if value not in i.reads + i.writes:
            return [i]
        if i.is_copy and i.reads != i.writes:
            access, other = ("ldr", i.writes[0]) if value in i.reads else ("str", i.reads[0])
            return [replace(plain(access, other, home, like=i), remark=value.name)]
        return _through_copy(i, value, home)

    return [new for instruction in code for new in rewritten(instruction)]
