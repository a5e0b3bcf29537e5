"""Takes a `Sum` apart into what a core adds in one go. C and assembly both add these, and so share constants."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ntc.backend.cells.statements import Schedule
from ntc.ir.arrays import Ints
from ntc.ir.step import FACTOR_BITS, Compare, Sum, Term
from ntc.ops.cells.arithmetic import ONE


@dataclass(frozen=True, eq=False)
class Addend:
    """operand * factor, or the one of them that it has."""

    operand: str | None
    factor: Ints | None
    label: str = ""
    subtracted: bool = False
    fraction: bool = False  # the factor has `FACTOR_BITS` fraction bits and fits a word, and the product is rounded
    doubled: bool = False  # or it has one more

    @property
    def plain(self) -> bool:
        """Whether a sum can start from it."""
        return not self.subtracted and (self.operand is None or self.factor is None)


class SmallTerm(Term):
    """Its factor is within a half of 0 or 1, and the difference is stored doubled."""


def with_small_terms(schedule: Schedule, variables: Container[str]) -> Schedule:
    """For Thumb-2, whose products drop 32 bits: a doubled factor saves doubling the operand.

    A decay near 1 is the variable plus such a product. That addition is free where the sum has nothing else to start
    from. A variable that is compared is left out, as its doubling may stand in for the comparison.
    """
    compared = {s.operand for s in schedule.statements if isinstance(s, Compare) and s.operand in variables}

    def near(term: Term, whole: int) -> bool:
        return term.operand not in compared and bool((abs(term.factor - whole * ONE) < ONE // 2).all())

    def with_small(total: Sum) -> Sum:
        decays = (term for term in total.terms if term.operand in variables and near(term, 1))
        start = None if any(part.plain for part in addends(total)) else next(decays, None)
        terms = (SmallTerm(t.operand, t.factor, t.label) if t is start or near(t, 0) else t for t in total.terms)
        return replace(total, terms=tuple(terms))

    return schedule.mapped(lambda s: with_small(s) if isinstance(s, Sum) else s)


def addends(total: Sum) -> Iterator[Addend]:
    """All but the synapses. What is never positive is subtracted, as it then often equals another constant."""
    if total.constant.any():
        subtracted = not total.synapses and bool((total.constant <= 0).all())
        yield Addend(None, -total.constant if subtracted else total.constant, total.label, subtracted)
    for term in total.terms:
        doubled = isinstance(term, SmallTerm)
        whole = (term.factor + ONE // 2) >> FACTOR_BITS if doubled else _whole_part(term.factor)
        if whole.any():
            subtracted = bool((whole <= 0).all())
            factor = -whole if subtracted else whole
            yield Addend(term.operand, None if (factor == 1).all() else factor, term.label, subtracted)
        if (fraction := term.factor - whole * ONE).any():
            yield Addend(term.operand, fraction << doubled, term.label, fraction=True, doubled=doubled)


def _whole_part(factor: Ints) -> Ints:
    """0 or 1 for all neurons where the rest then fits a word, for neither needs a product."""
    if (factor % ONE).any():
        for whole in (0, 1):
            if (factor >= (whole - 1) * ONE).all() and (factor < (whole + 1) * ONE).all():
                return np.full_like(factor, whole)
    return np.asarray(np.sign(factor) * (abs(factor) >> FACTOR_BITS))
