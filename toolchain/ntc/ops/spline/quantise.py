"""Chooses a spline's integer constants from the declared ranges of its events."""

import math
from fractions import Fraction
from typing import Any, TypeVar

from ntc.errors import NtcError
from ntc.ir.formats import Format
from ntc.ops.spline.arithmetic import CELL, COEFFICIENT_MAX, FINE_BITS, SHORT_BITS, SUM_BITS, Fit
from ntc.ops.spline.basis import DENOMINATOR
from ntc.ops.spline.integer import Gain, IntSpline
from ntc.ops.spline.integer_pairs import IntPairSpline
from ntc.ops.spline.integer_trace import IntTraceSpline
from ntc.ops.spline.settings import EVENT, GAP_MAX, PAIR, SplineSettings

STEP_MAX = 2.0**-14  # of an analog gap in units of tau, and of an analog jump in cells
PEAK_MIN, PEAK_MAX = 2.0**-20, 2**16  # of their ranges, likewise
SPARE_BITS_MAX = 10  # that `teacher_bound` may leave unused
ROOM = 1 + 2.0**-29  # for the rounding of a range or a gain

Kind = TypeVar("Kind", bound=IntSpline)


def quantise_trace(name: str, size: int, spline: SplineSettings, source: Format) -> IntSpline:
    gap, jump, teacher = map(source.of, EVENT)
    if _peak(gap) > GAP_MAX * spline.tau * ROOM:
        raise NtcError(
            f"layer {name!r}: its gaps may reach {_peak(gap):g}, and the limit is {GAP_MAX:,} tau, or "
            f"{GAP_MAX * spline.tau:g}. Check that tau has their unit, or narrow `input: ranges` and split a longer "
            "silence into events with a jump of 0"
        )
    _check_scale(name, "gap", gap, "tau", spline.tau)
    _check_scale(name, "jump", jump, "its cells", spline.spacing)
    gains = {"gap": _gain(gap, 2**SUM_BITS / spline.tau), "jump": _gain(jump, CELL / spline.spacing)}
    return _spline(IntTraceSpline, name, size, spline, gains, teacher)


def quantise_pairs(name: str, size: int, spline: SplineSettings, source: Format) -> IntSpline:
    x, y = map(source.of, PAIR)
    _check_scale(name, "x", x, "its cells", spline.spacing)
    if max(abs(spline.low), abs(spline.low + spline.span)) > PEAK_MAX * spline.spacing:
        raise NtcError(f"layer {name!r}: its `span` lies far outside the range of x, which ends at {_peak(x):g}")
    per_unit = CELL / spline.spacing
    rounding = float(x.step) * (x.kind == "analog") + _peak(x) * 2.0**-28  # of the input, and of the gain
    ends = {"low": round(spline.low * per_unit), "slack": math.ceil(rounding * per_unit)}
    return _spline(IntPairSpline, name, size, spline, {"x": _gain(x, per_unit)}, y, **ends)


def _check_scale(name: str, what: str, form: Format, unit_name: str, unit: float) -> None:
    if (form.kind == "analog" and form.step > STEP_MAX * unit) or not PEAK_MIN <= _peak(form) / unit <= PEAK_MAX:
        raise NtcError(
            f"layer {name!r}: its {what} comes in steps of {float(form.step):.3g} up to {_peak(form):g}, which is "
            f"out of scale with {unit_name}, {unit:g}. Let it alone read the input, "
            "and give each value a range near its real one, under `input: ranges`"
        )


def _spline(
    kind: type[Kind], name: str, size: int, spline: SplineSettings, gains: dict[str, Gain], teacher: Format, **more: Any
) -> Kind:
    exponent = _teacher_exponent(name, _peak(teacher) * ROOM, spline.teacher_bound)
    step, per_time = Fraction(2) ** (exponent - kind.coefficient_bits), 2**SUM_BITS / spline.tau
    slope, bend = (round(DENOMINATOR**2 * penalty * per_time) for penalty in (spline.slope, spline.bend))
    return kind(
        name,
        size,
        # The value is a mean of four coefficients, and one code of rounding.
        Format("analog", -COEFFICIENT_MAX - 1, COEFFICIENT_MAX + 1, step),
        source=spline.source,
        cells=spline.cells,
        gains=gains | {"teacher": _gain(teacher, 2.0 ** (SHORT_BITS - 1 - exponent))},
        fit=Fit(round(spline.memory * per_time), slope, bend, FINE_BITS - kind.coefficient_bits),
        solve_every=spline.solve_every,
        emits_coefficients=spline.emits_coefficients,
        **more,
    )


def _peak(form: Format) -> float:
    return float(form.peak * form.step)


def _gain(form: Format, codes_per_unit: float) -> Gain:
    shift = min(61 - math.frexp(max(_peak(form), float(form.step)) * codes_per_unit)[1], 61)
    return Gain(round(math.ldexp(float(form.step) * codes_per_unit, shift)), shift)


def _teacher_exponent(name: str, peak: float, bound: float | None) -> int:
    """The teacher lies below 2 to this power."""
    needed = math.frexp(peak)[1]
    exponent = needed if bound is None else math.ceil(math.log2(bound))
    if not needed <= exponent <= needed + SPARE_BITS_MAX:
        raise NtcError(
            f"layer {name!r}: its teacher may reach {peak:g}, so its `teacher_bound` must lie in "
            f"{2.0**needed:g}..{2.0 ** (needed + SPARE_BITS_MAX):g}; change that, or `input: ranges`"
        )
    return exponent
