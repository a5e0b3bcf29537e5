"""The formats of the integer lattice, and its numbers."""

from dataclasses import dataclass

from ntc.ir.arrays import Ints
from ntc.ops.estimators.solver import Sweep
from ntc.ops.estimators.terms import Tap
from ntc.ops.fixed import Factor
from ntc.ops.lattice.parameters import CHEMICAL_MAX, COEFFICIENT_MAX

BITS = 28  # after the point of the chemical and the angles
ONE = 2**BITS
CHEMICAL_CODE_MAX = CHEMICAL_MAX * ONE
RATE_BITS = 30  # of the chemical's rates and the gate
STRENGTH_BITS = 15  # of a node's chemical over the strongest
DIVISOR_BITS = STRENGTH_BITS + 1  # that the strongest keeps, so that the division is of 32
COEFFICIENT_BITS = 21
COEFFICIENT_HALF = 1 << COEFFICIENT_BITS >> 1
SWEEP = Sweep.of(COEFFICIENT_BITS, COEFFICIENT_MAX << COEFFICIENT_BITS)
FILLED_BITS = 30  # of the window of 1
ROOMY = 2**24  # once all of a node's moments are below this, its scale goes down a step
RIDGE_CODE_MIN = 16  # above the moments' rounding noise, which could otherwise make the equations indefinite

# Newton's steps for 1 / sqrt(x), x in 1/4..3, all in Q29. The guesses are within 35%, which five steps take to 1e-8.
ROOT_BITS = 29
ROOT_SPLIT = 7 << 26
ROOT_GUESSES = (89 << 23, 45 << 23)
ROOT_STEPS = 5
RELEASE_ROOT_MAX = 2 << ROOT_BITS  # its square fills a node


@dataclass(frozen=True, eq=False)
class Estimation:
    """Observations, their windows and the regressors share one step. Drives and targets have `target_unit` times it."""

    tap: Tap  # from the source's codes
    slope: Factor
    target_max: int
    window_rate: int  # Q31
    fast_rate: int  # Q32
    slow_rate: int
    slow_every: int
    clock_period: int
    top_scale: int  # at which values enter the moments unshifted
    lowest_scale: int
    floor: int  # at the lowest scale
    ridge_shares: dict[str, Ints]  # of each estimator, by degree, Q31
    noise_gain: Factor
    first_weight: int  # Q30
    rounding_noise: int  # of the slow moments
    sweeps: int


@dataclass(frozen=True, eq=False)
class Chemistry:
    """Rates are per step."""

    diffusion: int
    decay: int
    wind: Ints  # by link
    threshold: int
    release: Factor  # from an observation's excess to the square root of what it releases, Q29


@dataclass(frozen=True, eq=False)
class Turning:
    start_angles: Ints
    heading: Ints  # the wind's direction
    pull: int
    drift: int
    gate: int
    gate_slope: int
    wait: int
    ramp: int
    ramp_slope: int
