"""What a loop in assembly is written from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ntc.backend.cells.addends import addends
from ntc.backend.cells.constants import Constants
from ntc.backend.cells.statements import Check, Emit, Schedule, Statement, Store
from ntc.backend.layout import Layout
from ntc.backend.synapses.plan import SynapsesInC
from ntc.backend.tuning import Tuning
from ntc.ir.step import Compare, Count, Extreme, Fixed, Product, Select, Sum
from ntc.ops.cells.integer import IntCells

WITH_ASSEMBLY = (Fixed, Sum, Compare, Select, Extreme, Check, Count, Store, Emit)
WITH_THUMB2 = (Product,)  # which needs a long product


def has_assembly(schedule: Schedule, tuning: Tuning) -> bool:
    kinds = WITH_ASSEMBLY if tuning.thumb1 else WITH_ASSEMBLY + WITH_THUMB2
    return tuning.arm and all(isinstance(statement, kinds) for statement in schedule.statements)


@dataclass(frozen=True, eq=False)
class Job:
    layer: IntCells
    schedule: Schedule
    constants: Constants
    plans: tuple[SynapsesInC, ...]  # none for a loop that takes every sum as 0
    layout: Layout
    tuning: Tuning
    shares_state: bool = False  # the portable C updates some of the same neurons

    @cached_property
    def marked(self) -> str | None:
        """A variable that keeps the spike for the next step, as a flip of its bit 31, in place of a second comparison.

        Thumb-2 doubles a value to multiply it by a fraction. That drops the flipped bit, and reports it as an overflow.
        """
        spike = self.schedule.spike
        if not spike or self.tuning.thumb1 or self.layer.state_bits == 16 or self.shares_state:
            return None
        stores = (s for s in self.schedule.head if isinstance(s, Store) and s.operand == spike.operand)
        return next((store.variable for store in stores if self._repays_a_mark(store.variable, spike)), None)

    @cached_property
    def after_spike(self) -> tuple[str, list[Sum]] | None:
        """The bit that says the neuron fired in the last step, if several sums of the head add a constant for it.

        In Thumb-2 they then do so behind one branch, and a quiet neuron does not load those constants.
        """
        spike, head = self.schedule.spike, self.schedule.head
        for test in (s for s in head if isinstance(s, Compare) and s.operand in self.layer.variables):
            sums = [s for s in head if isinstance(s, Sum) and test.name in s.operands]
            if spike and not self.tuning.thumb1 and len(sums) > 1 and (test.threshold == spike.threshold).all():
                return test.name, sums
        return None

    def _repays_a_mark(self, name: str, spike: Compare) -> bool:
        tests = [statement for statement in self._readers(name) if isinstance(statement, Compare)]
        if len(tests) != 1 or tests[0].strict != spike.strict or (tests[0].threshold != spike.threshold).any():
            return False
        late, start = tests[0], next(v.start for v in self.layer.code.variables if v.name == name)
        constants = {statement.name for statement in self.schedule.statements if isinstance(statement, Fixed)}

        def takes_it_doubled(reader: Statement, value: str) -> bool:
            if isinstance(reader, Select):
                resets = (reader.condition, reader.otherwise) == (late.name, name) and reader.chosen in constants
                return resets and all(takes_it_doubled(next_, reader.name) for next_ in self._readers(reader.name))
            parts = [a for a in addends(reader) if a.operand == value] if isinstance(reader, Sum) else []
            return bool(parts) and all(part.fraction and not part.doubled for part in parts)

        others = [reader for reader in self._readers(name) if reader is not late]
        tested_first = bool(others) and late.name in others[0].operands
        quiet_start = bool((start < spike.threshold + spike.strict).all())
        return tested_first and quiet_start and all(takes_it_doubled(reader, name) for reader in others)

    def _readers(self, name: str) -> Iterator[Statement]:
        return (statement for statement in self.schedule.statements if name in statement.operands)
