"""Chooses the formats of a lattice from the range of its source."""

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import Floats, Ints
from ntc.ir.formats import Format
from ntc.ops.estimators.averages import MOMENT_BITS, MOMENT_RATE_BITS, SMOOTH_BITS
from ntc.ops.estimators.holding import rounding_noise
from ntc.ops.estimators.solver import SHARE_BITS
from ntc.ops.estimators.terms import Selection
from ntc.ops.fixed import Factor
from ntc.ops.lattice.constants import (
    BITS,
    COEFFICIENT_BITS,
    RATE_BITS,
    ROOT_BITS,
    STRENGTH_BITS,
    Chemistry,
    Estimation,
    Turning,
)
from ntc.ops.lattice.integer import IntLattice
from ntc.ops.lattice.parameters import CHEMICAL_MAX, COEFFICIENT_MAX, RIDGE_ROWS_MIN, SCALE_MAX, LatticeSettings, Output
from ntc.ops.lattice.topology import unit

HEADROOM = 1.001  # for the rounding of factors
LIFT_MAX = 24  # bits by which small values are raised before they enter the moments
SIGNAL_BITS_MIN = 16  # that the observations' range must keep inside the layer
# That each part's range must keep in the output. The chemical and the angles use most of theirs, the others little.
OUTPUT_BITS_MIN = {"target": 18, "prediction": 18, "chemical": 10, "angles": 10, "weights": 16, "determined": 0}
RATE_CODE_MIN = 64  # which holds a rate to within 1%
FACTOR_MAX = 2.0**29


def quantise(name: str, size: int, lattice: LatticeSettings, formats: Mapping[str, Format]) -> IntLattice:
    estimation = _estimation(name, lattice, formats)
    exponent = estimation.top_scale - MOMENT_BITS
    target_peak = math.ldexp(estimation.target_max, exponent) * lattice.target_unit
    unit_exponent = round(math.log2(lattice.target_unit))
    own: dict[Output, tuple[float, int]] = {
        "target": (target_peak, exponent + unit_exponent),
        "prediction": (target_peak, exponent + unit_exponent),
        "chemical": (CHEMICAL_MAX, -BITS),
        "angles": (1, -BITS),
        "weights": (COEFFICIENT_MAX * lattice.target_unit, unit_exponent - COEFFICIENT_BITS),
        "determined": (1, 0),
    }
    output, lifts = _output_format(name, {part: own[part] for part in lattice.outputs})
    return IntLattice(
        name,
        size,
        output,
        lattice.topology,
        lifts,
        own["weights"][1],
        estimation,
        _chemistry(name, lattice, exponent),
        _turning(name, lattice),
    )


def _output_format(name: str, parts: dict[Output, tuple[float, int]]) -> tuple[Format, dict[Output, int]]:
    """From each part's peak and exponent: their one format, and the bits by which each is raised into it."""
    largest = max(parts, key=parts.__getitem__)
    exponent = math.ceil(math.log2(parts[largest][0])) - 30
    for part, (peak, _) in parts.items():
        if peak < 2.0 ** (exponent + OUTPUT_BITS_MIN[part]):
            raise NtcError(
                f"layer {name!r}: its outputs share one step, and {largest} up to {parts[largest][0]:.3g} leaves too "
                f"few bits for {part}; remove one of them from `outputs`, or scale the input nearer to 1"
            )
    lifts = {part: own - exponent for part, (_, own) in parts.items()}
    return Format("analog", -(2**30), 2**30, Fraction(2) ** exponent), lifts


def _top_scale(name: str, lattice: LatticeSettings, observed: float, driven: float) -> int:
    """For inputs with these peaks, every regressor, and every target in its unit, is below 2^scale."""
    target = (2 * lattice.slope_gain * observed + driven) / lattice.target_unit
    scale = math.frexp(HEADROOM * max(2 * observed, target))[1]
    if observed < 2.0 ** (scale - MOMENT_BITS + SIGNAL_BITS_MIN):
        raise NtcError(
            f"layer {name!r}: in a step of dt = {lattice.dt:g}, drives up to {driven:g} dwarf observations up to "
            f"{observed:g}; check `dt`, or give each its range, as in `input: {{ranges: [[-1, 1], [-0.01, 0.01]]}}`"
        )
    if abs(scale) > SCALE_MAX - LIFT_MAX:
        raise NtcError(
            f"layer {name!r}: observations up to {observed:g} fit no format; choose a unit nearer their size"
        )
    return scale


def _estimation(name: str, lattice: LatticeSettings, formats: Mapping[str, Format]) -> Estimation:
    shares, nodes = lattice.shares, lattice.topology.nodes
    inputs = Selection(lattice.source, 0, 2 * nodes, 1)
    observed, driven = np.reshape(inputs.peaks(formats), (2, nodes)).max(axis=1).tolist()
    top_scale = _top_scale(name, lattice, observed, driven)
    exponents = top_scale - MOMENT_BITS + np.array([0, round(math.log2(lattice.target_unit))])
    widest = np.ceil(np.ldexp([observed, driven], -exponents)).astype(np.int64)
    slope = Factor.near(lattice.slope_gain / lattice.target_unit)
    lowest_scale = top_scale - LIFT_MAX
    if lattice.floor:  # moments far below the floor need no more bits, and the floor itself must fit
        lowest_scale = max(lowest_scale, math.ceil(math.log2(4 * lattice.floor) / 2))
    if lowest_scale > top_scale:
        raise NtcError(f"layer {name!r}: `floor` is about the square of the input's range, or more; lower it")
    rows = np.maximum(np.arange(lattice.topology.degrees.max() + 1), RIDGE_ROWS_MIN)
    return Estimation(
        tap=inputs.tap(formats, np.repeat(exponents, nodes)),
        slope=slope,
        target_max=int(slope(2 * widest[0]) + widest[1]) + 4,  # for the rounding of the windows and the slope
        window_rate=_rate(name, "rate", shares["fast"], SMOOTH_BITS),
        fast_rate=_rate(name, "rate", shares["fast"], MOMENT_RATE_BITS),
        slow_rate=_rate(name, "slow_rate", shares["slow"], MOMENT_RATE_BITS),
        slow_every=lattice.slow_every,
        clock_period=lattice.clock_period,
        top_scale=top_scale,
        lowest_scale=lowest_scale,
        floor=round(math.ldexp(lattice.floor, MOMENT_BITS - 2 * lowest_scale)),
        ridge_shares={kind: _codes(ridge / rows, SHARE_BITS) for kind, ridge in lattice.ridges.items()},
        noise_gain=Factor.near(min(lattice.noise_gain, FACTOR_MAX)),
        first_weight=round(math.ldexp(lattice.first_weight, RATE_BITS)),
        rounding_noise=rounding_noise(shares["slow"]),
        sweeps=lattice.sweeps,
    )


def _chemistry(name: str, lattice: LatticeSettings, exponent: int) -> Chemistry:
    root = math.ldexp(math.sqrt(lattice.release * lattice.dt), exponent + ROOT_BITS)
    _rate(name, "wind", abs(lattice.wind).max() * lattice.dt, RATE_BITS)
    return Chemistry(
        diffusion=_rate(name, "diffusion", lattice.diffusion * lattice.dt, RATE_BITS),
        decay=_rate(name, "decay", lattice.decay * lattice.dt, RATE_BITS),
        wind=_codes(lattice.wind_along_links * lattice.dt, RATE_BITS),
        threshold=round(min(math.ldexp(lattice.threshold, -exponent), 2**30)),
        release=Factor.near(min(root, FACTOR_MAX)),  # past that, one code of excess fills the node anyway
    )


def _turning(name: str, lattice: LatticeSettings) -> Turning:
    gate = round(math.ldexp(lattice.gate, STRENGTH_BITS))
    return Turning(
        start_angles=_codes(lattice.start_angles.ravel(), BITS),
        heading=_codes(unit(lattice.wind), BITS),
        pull=_rate(name, "pull", lattice.pull, BITS),
        drift=_rate(name, "drift", lattice.drift, BITS),
        gate=gate,
        gate_slope=4**STRENGTH_BITS // (2**STRENGTH_BITS - gate),
        wait=lattice.wait,
        ramp=lattice.ramp,
        ramp_slope=2**RATE_BITS // lattice.ramp,
    )


def _rate(name: str, key: str, per_step: float, bits: int) -> int:
    code = round(math.ldexp(per_step, bits))
    if per_step and code < RATE_CODE_MIN:
        raise NtcError(f"layer {name!r}: `{key}` is {per_step:.3g} a step, too little to hold in integers; raise it")
    return code


def _codes(values: Floats, bits: int) -> Ints:
    return np.asarray(np.rint(np.ldexp(values, bits)), np.int64)
