"""The tables that stand for sigmoid, tanh and exp in integers, and the interpolation between their entries."""

import math
from dataclasses import replace

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ir.step import Step, Table, TableFunction
from ntc.ops.cells.floats import FUNCTIONS
from ntc.ops.fixed import STATE_MAX, round_shift

FINEST_EXPONENT = -24  # of an operand's step, so that 30 bits reach past every table's ends
# Between entries h apart, interpolation errs by h^2 / 8 times the largest second derivative.
SPACING_EXPONENT: dict[TableFunction, int] = {"sigmoid": -4, "tanh": -5, "exp": -5}
ENDS = {"sigmoid": 12, "tanh": 6}  # beyond them the function is within 1.3e-5 of its limit
EXP_WIDTH = 21  # e^21 > 2^30, so the table of exp reaches from the most that its step can hold down to one step
EXP_TOP_MAX = 44
EXP_REMEDY = "bound what goes into exp, as in exp(min(x, 5))"


def has_exp(step: Step) -> bool:
    return any(isinstance(operation, Table) and operation.function == "exp" for operation in step.operations)


def tabulated(table: Table, operand_exponent: int, exponent: int) -> Table:
    spacing_exponent = max(SPACING_EXPONENT[table.function], operand_exponent)
    spacing = 2.0**spacing_exponent
    if table.function == "exp":
        top = min(max((exponent + STATE_MAX.bit_length()) * math.log(2), -EXP_TOP_MAX), EXP_TOP_MAX)
        first, last = math.floor((top - EXP_WIDTH) / spacing), math.ceil(top / spacing)
    else:
        last = math.ceil(ENDS[table.function] / spacing)
        first = -last
    values = FUNCTIONS[table.function](np.minimum(np.arange(first, last + 1) * spacing, 2 * EXP_TOP_MAX))
    entries = np.clip(np.rint(np.ldexp(values, -exponent)), -2 * STATE_MAX, 2 * STATE_MAX).astype(np.int64)
    bits = spacing_exponent - operand_exponent
    return replace(table, first=first << bits, bits=bits, entries=entries)


def looked_up(table: Table, codes: Ints) -> Ints:
    index, rest = np.divmod(np.clip(codes, table.first, table.last) - table.first, 1 << table.bits)
    below = table.entries[index]
    return np.asarray(below + round_shift((table.entries[index + 1] - below) * rest, table.bits))
