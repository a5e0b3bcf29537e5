"""A regression with an intercept learns from deviations from running means. The C twin is `estimators/centring.c.j2`.

Moments about 0 of a level that varies little would spend their bits, and their ridge, on the level. The channels are
the regressors, the intercept's, which is then always 0, and the target.
"""

import numpy as np

from ntc.ir.arrays import Ints
from ntc.ir.c_layer import Kernel
from ntc.ops.estimators.averages import MOMENT_BITS
from ntc.ops.estimators.ranging import shifted
from ntc.ops.estimators.real import Member, Number, Real, RealStruct, inverse
from ntc.ops.estimators.solver import ENTRY_MAX
from ntc.ops.estimators.triangles import triangle

CENTRING = Kernel("centring", "estimators/centring.c.j2")
MEAN_MAX = 2**29  # of a value's code too, so that a deviation stays within 2^30
SHARE_BITS = 30
NEAR_MEAN_BITS = 6  # a regressor whose squared deviation is below 2^-6 of its variance says little of its coefficient


def means_of(channels: int) -> RealStruct:
    return RealStruct("means", {"each": Member("of each channel", channels)}, added=True)


def centred(
    mantissas: Ints, exponents: Ints, values: Ints, units: Ints, share: Ints, rounding: Ints
) -> tuple[Ints, Ints]:
    """The means and the deviations from them, in the values' steps of 2^units. `rounding` has 32 bits."""
    means = shifted(mantissas, exponents - units, MEAN_MAX)  # a checkpoint's may be in other steps
    means += ((values - means) * share + (rounding >> (32 - SHARE_BITS))) >> SHARE_BITS
    return means, values - means


def about_means(moments: list[Number], intercept: int) -> tuple[list[Number], list[Number]]:
    """Migrates the moments of release 0.1, which were about 0, and had 1 as the intercept's regressor.

    Returns each channel's mean over that regressor's, and the moments about the means.
    """
    row = [*moments[triangle(intercept) : triangle(intercept + 1)], moments[-2]]
    over = inverse(row[intercept])
    ratios = [entry * over for entry in row]
    products = (ratios[j] * row[k] for j in range(len(row)) for k in range(j + 1))
    return ratios, [moment - product for moment, product in zip(moments, products, strict=True)]


def intercept_entries(intercept: int) -> list[int]:
    """Where the moments of its regressor lie."""
    return [*range(triangle(intercept), triangle(intercept + 1)), triangle(intercept + 1) + intercept]


def migrated(moments: Ints, exponents: Ints, units: Ints) -> tuple[Ints, Ints]:
    """`about_means` for one instance's codes: the moments, and the means in steps of 2^units."""
    intercept = len(units) - 2
    ratios, reals = about_means([Real(code, -MOMENT_BITS) for code in moments.tolist()], intercept)
    codes = np.array([real.code(-MOMENT_BITS, ENTRY_MAX) for real in reals])
    steps = (units - exponents + exponents[intercept]).tolist()
    means = np.array([ratio.code(step, MEAN_MAX) for ratio, step in zip(ratios, steps, strict=True)])
    codes[intercept_entries(intercept)] = means[intercept] = 0
    return codes, means
