"""Finds timers that count in fractions, such as a refractory time in seconds, and end exactly on their threshold.

On paper 0.005 less five times 0.001 is 0. Float32, float64 and integers each leave a remainder of their own, whose
sign decides whether the timer runs for five steps or for six, every time that it runs.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from ntc.ir.arrays import Array
from ntc.ir.step import Compare, Extreme, Fixed, Limit, Select, Step, Sum

TIE = 1e-6  # of the number of ticks; a few roundings of float32
TICKS_MAX = 10_000  # in a longer time, one tick is no more than the rounding of a weight
PROBLEM = (
    "ticks of {:g} end exactly on this threshold, so rounding decides how many it takes; "
    "count whole steps, as in rest = where(z, round(t_ref / dt), max(rest - 1, 0))"
)


def tied_tick(step: Step, compare: Compare, resolution: float) -> float | None:
    """The tick of such a timer, if this comparison reads one. `resolution` is the step of its operand's codes."""
    for origin, tick in itertools.product(*_timer(step, compare.operand)):
        if (tied := ties(origin, tick, compare.threshold, resolution)).any():
            return float(abs(tick[tied.argmax()]))
    return None


@np.errstate(all="ignore")  # a tick of 0 never arrives
def ties(origin: Array, tick: Array, threshold: Array, resolution: float = 2.0**-149) -> Array:
    """Where whole ticks lead to the threshold on paper, in numbers that float32 or the resolution must round."""
    numbers = np.array(np.broadcast_arrays(origin, tick, threshold))
    exact = ((numbers.astype(np.float32) == numbers) & (numbers % resolution == 0)).all(axis=0)
    count = (threshold - origin) / tick
    return np.asarray((abs(count - np.rint(count)) < TIE * count) & (count <= TICKS_MAX) & ~exact)


def _timer(step: Step, name: str) -> tuple[list[Array], list[Array]]:
    """What a value may be set to, and what it then moves by. Both are empty unless it only ever adds constants."""
    origins: list[Array] = []
    ticks: list[Array] = []
    starts = {variable.name: variable.start for variable in step.variables}
    for source in _real_sources(step, name):
        match step.defined.get(source):
            case None:
                origins.append(starts[source])
            case Fixed(values=values):
                origins.append(values)
            case Sum(synapses=(), terms=terms, constant=constant):
                if any(step.kinds[term.operand] == "real" and (abs(term.factor) != 1).any() for term in terms):
                    return [], []
                origins += [term.factor for term in terms if step.kinds[term.operand] == "bit"]
                ticks.append(constant)
            case Select() | Extreme() | Limit():
                pass
            case _:
                return [], []
    return origins, ticks


def _real_sources(step: Step, name: str) -> Iterator[str]:
    """The value, and the real values that it comes from in this step or an earlier one."""
    nexts = {variable.name: variable.next for variable in step.variables}
    found = [name]
    for source in found:
        yield source
        operands = [nexts[source]] if source in nexts else step.defined[source].operands
        found += [operand for operand in operands if step.kinds[operand] == "real" and operand not in found]
