"""Chooses a spline's integer constants from the declared ranges of its events."""

import math
from fractions import Fraction

from ntc.errors import NtcError
from ntc.ir.formats import Format
from ntc.ops.spline.arithmetic import COEFFICIENT_BITS, COEFFICIENT_MAX, SHORT_BITS, SUM_BITS
from ntc.ops.spline.basis import DENOMINATOR
from ntc.ops.spline.integer import Gain, IntSpline
from ntc.ops.spline.parameters import EVENT, GAP_MAX, SplineSettings

STEP_MAX = 2.0**-14  # of an analog gap in units of tau, and of an analog jump in cells
PEAK_MIN, PEAK_MAX = 2.0**-20, 2**16  # of their ranges, likewise
SPARE_BITS_MAX = 10  # that `teacher_bound` may leave unused
ROOM = 1 + 2.0**-29  # for the rounding of a range or a gain


def quantise(name: str, size: int, spline: SplineSettings, source: Format) -> IntSpline:
    gap, jump, teacher = map(source.of, EVENT)
    if _peak(gap) > GAP_MAX * spline.tau * ROOM:
        raise NtcError(
            f"layer {name!r}: its gaps may reach {_peak(gap):g}, and the limit is {GAP_MAX:,} tau, or "
            f"{GAP_MAX * spline.tau:g}. Check that tau has their unit, or narrow `input: ranges` and split a longer "
            "silence into events with a jump of 0"
        )
    for what, form, unit in (("gap", gap, spline.tau), ("jump", jump, spline.spacing)):
        if (form.kind == "analog" and form.step > STEP_MAX * unit) or not PEAK_MIN <= _peak(form) / unit <= PEAK_MAX:
            raise NtcError(
                f"layer {name!r}: its {what} comes in steps of {float(form.step):.3g} up to {_peak(form):g}, which is "
                f"out of scale with {'tau' if what == 'gap' else 'its cells'}, {unit:g}. Let it alone read the input, "
                "and give each value a range near its real one, under `input: ranges`"
            )
    exponent = _teacher_exponent(name, _peak(teacher) * ROOM, spline.teacher_bound)
    # The value is a mean of four coefficients, and one code of rounding.
    output = Format("analog", -COEFFICIENT_MAX - 1, COEFFICIENT_MAX + 1, Fraction(2) ** (exponent - COEFFICIENT_BITS))
    per_time = 2**SUM_BITS / spline.tau
    return IntSpline(
        name,
        size,
        output,
        source=spline.source,
        cells=spline.cells,
        gains={
            "gap": _gain(gap, per_time),
            "jump": _gain(jump, 2**SUM_BITS / spline.spacing),
            "teacher": _gain(teacher, 2.0 ** (SHORT_BITS - 1 - exponent)),
        },
        ridge=round(DENOMINATOR**2 * spline.ridge * per_time),
        memory=round(spline.memory * per_time),
        solve_every=spline.solve_every,
        emits_coefficients=spline.emits_coefficients,
    )


def _peak(form: Format) -> float:
    return float(max(form.high, -form.low) * form.step)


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
