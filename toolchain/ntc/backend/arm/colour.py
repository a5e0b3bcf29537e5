"""Gives each value a register that none of its conflicts has, taking first the value with the fewest choices left."""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile

from ntc.backend.arm.code import Value
from ntc.backend.arm.frame import ARGUMENT_REGISTERS
from ntc.backend.arm.isa import COMPUTED_JUMP, LOW_REGISTERS, LR, SAVE, VECTOR_REGISTERS, Isa
from ntc.backend.arm.liveness import Liveness, members

ATTEMPTS = 8  # each takes sooner the values that the earlier ones left without a register
LOW_MASK = 2**LOW_REGISTERS - 1
LOW_FIRST = (*range(LOW_REGISTERS), 12, LR, 8, 9, 10, 11)  # r12 and lr cost nothing to save
HIGH_FIRST = (12, LR, 8, 9, 10, 11, *reversed(range(LOW_REGISTERS)))


def colour(live: Liveness, isa: Isa, registers: Sequence[int]) -> dict[Value, int] | Value:
    """The registers, or else a value that was left without one."""
    problem, failures = _Problem(live, isa, registers), Counter[int]()
    for _ in range(ATTEMPTS):
        found = problem.attempt(failures)
        if isinstance(found, dict):
            return {live.values[number]: register for number, register in found.items()}
        failures[found] += 1
    return live.values[failures.most_common(1)[0][0]]


class _Problem:
    """Values go by their numbers, and sets of registers are bit masks."""

    def __init__(self, live: Liveness, isa: Isa, registers: Sequence[int]) -> None:
        number, every = live.number, sum(1 << register for register in registers)
        self.conflicts = [list(members(mask)) for mask in live.conflicts]
        self.allowed = [every if value.pinned is None else 1 << value.pinned for value in live.values]
        for value in (value for value in live.values if value.vector):
            self.allowed[number[value]] = sum(1 << register for register in VECTOR_REGISTERS)
        for instruction in takewhile(lambda i: i.operation is not SAVE, live.code):
            for value in instruction.writes:
                self.allowed[number[value]] &= 2**ARGUMENT_REGISTERS - 1
        self.partners = [Counter[int]() for _ in live.values]  # sharing a register with these saves so much
        self.above, self.below = ([list[int]() for _ in live.values] for _ in range(2))  # its neighbours in lists
        shortened = [0] * len(live.values)  # instructions that are shorter if it is in a low register
        for instruction in live.code:
            for value in isa.low_values(instruction):
                self.allowed[number[value]] &= LOW_MASK
            if instruction.operation is COMPUTED_JUMP:  # a jump to lr reads as a return
                self.allowed[number[instruction.reads[0]]] &= ~(1 << LR)
            short = [form for form in isa.forms_of(instruction) if form.size == 2][:1]
            for value in short[0].low_values(instruction.operands) if short else ():
                shortened[number[value]] += 1
            if instruction.is_copy or (short and short[0].tied):
                to, source = number[instruction.writes[0]], number[instruction.reads[0]]
                saving = int(1000 * instruction.weight) if instruction.is_copy else 1
                self.partners[to][source] += saving
                self.partners[source][to] += saving
            for operand in instruction.operands:
                for lower, higher in pairwise(operand if isinstance(operand, tuple) else ()):
                    self.above[number[lower]].append(number[higher])
                    self.below[number[higher]].append(number[lower])
        self.before_it = _before_it(live, isa)
        deserving = (low or at in self.before_it for at, low in enumerate(_deserve_low(live, shortened)))
        self.orders = [LOW_FIRST if low or not isa.thumb2 else HIGH_FIRST for low in deserving]

    def attempt(self, failures: Counter[int]) -> dict[int, int] | int:
        choices, chosen = list(self.allowed), dict[int, int]()

        def urgency(number: int) -> tuple[int, ...]:
            left = choices[number].bit_count()
            return (
                min(left, 2),
                -failures[number],
                number not in self.before_it,
                left,
                -len(self.conflicts[number]),
                number,
            )

        def narrow(number: int, registers: int) -> None:
            if choices[number] & ~registers and number not in chosen:
                choices[number] &= registers
                heapq.heappush(waiting, urgency(number))
                keep_lists_ascending(number)

        def keep_lists_ascending(number: int) -> None:
            for other in self.above[number] if choices[number] else ():
                narrow(other, -2 * (choices[number] & -choices[number]))
            for other in self.below[number]:
                narrow(other, (1 << choices[number].bit_length() >> 1) - 1)

        waiting = sorted(map(urgency, range(len(choices))))
        for number in range(len(choices)):
            keep_lists_ascending(number)
        while waiting:
            if (number := heapq.heappop(waiting)[-1]) in chosen:
                continue
            if not choices[number]:
                return number
            chosen[number] = self._best(number, choices, HIGH_FIRST if failures[number] else self.orders[number])
            choices[number] = 1 << chosen[number]
            keep_lists_ascending(number)
            for other in self.conflicts[number]:
                narrow(other, ~choices[number])
        return chosen

    def _best(self, number: int, choices: list[int], order: Sequence[int]) -> int:
        """That of a partner if it can be, and else not one that a conflicting value wants for the same reason."""
        gains = Counter[int]()
        for value, sign in ((number, 1), *((other, -1) for other in self.conflicts[number])):
            if value == number or choices[value].bit_count() > 1:
                for partner, saving in self.partners[value].items():
                    if choices[partner].bit_count() == 1 and choices[partner] & choices[value]:
                        gains[choices[partner].bit_length() - 1] += sign * saving
        return max((r for r in (*order, *VECTOR_REGISTERS) if choices[number] >> r & 1), key=gains.__getitem__)


def _before_it(live: Liveness, isa: Isa) -> set[int]:
    """The values that get low registers first: IT costs no cycle behind the short instruction that they allow."""
    tests = (i for i, then in pairwise(live.code) if isa.thumb2 and then.condition and then.placement == "predicated")
    shortest = ((i, isa.forms_of(i)[:1]) for i in tests)
    return {live.number[value] for i, forms in shortest for form in forms for value in form.low_values(i.operands)}


def _deserve_low(live: Liveness, shortened: list[int]) -> list[bool]:
    """Wherever more values are live than there are low registers, those go to the values that use them most densely."""
    held = [list(members(after | written)) for after, written in zip(live.after, live.writes, strict=True)]
    lengths = Counter(number for numbers in held for number in numbers)
    deserving = [True] * len(shortened)
    for numbers in held:
        for number in sorted(numbers, key=lambda n: -shortened[n] / lengths[n])[LOW_REGISTERS:]:
            deserving[number] = False
    return deserving
