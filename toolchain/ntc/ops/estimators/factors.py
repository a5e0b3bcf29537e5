"""Factors the moments of a regression, in floats or in `Real` numbers. The C twin is `estimators/factors.c.j2`.

The moments are a lower triangle, by rows, of the channels: the regressors and then the target.
"""

from types import SimpleNamespace

from ntc.ops.estimators.real import Number, RealKernel, inverse, like
from ntc.ops.estimators.triangles import at, triangle

VANISHED = 2.0**-400  # a smaller mean square counts as 0, as floats could not square its inverse
FACTOR = RealKernel("factor", "estimators/factors.c.j2", (), SimpleNamespace(vanished=VANISHED))


def factor(moments: list[Number], sample: list[Number]) -> None:
    """Leaves of each channel its own movement: what those before it do not explain. Their factors lie beside it.

    Of `sample`, which has a value for each channel, it likewise leaves what the values before each do not explain.
    """
    for j in range(len(sample) - 1):
        if not moments[at(j, j)] > VANISHED:
            moments[at(j, j)] = like(sample[j], 0)
        over = inverse(moments[at(j, j)])
        for row in reversed(range(j + 1, len(sample))):
            first = triangle(row)
            ratio = moments[first + j] * over
            for column in range(j + 1, row + 1):
                moments[first + column] -= ratio * moments[at(column, j)]
            moments[first + j] = ratio
            sample[row] -= ratio * sample[j]


def solved(factors: list[Number], law: list[Number], j: int) -> Number:
    """Coefficient j, given the later ones of `law`."""
    coefficient = factors[at(len(law), j)]
    for k in range(j + 1, len(law)):
        coefficient -= factors[at(k, j)] * law[k]
    return coefficient
