"""Chooses the number formats of a ridge regression."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

import numpy as np

from ntc.errors import NtcError
from ntc.ir.formats import Format
from ntc.ops.estimators.averages import MOMENT_RATE_BITS
from ntc.ops.estimators.elimination import Elimination
from ntc.ops.estimators.holding import rounding_noise
from ntc.ops.estimators.ranging import EXPONENT_MAX
from ntc.ops.estimators.regression import Regression
from ntc.ops.estimators.ridge_integer import COEFFICIENT_MAX, INTERCEPT_BITS, IntRidge, Placed, Prediction
from ntc.ops.estimators.solver import SHARE_BITS, Solver, Sweep, widest_limit
from ntc.ops.estimators.terms import SHIFT_MAX, VALUE_BITS, Selection, unit_for
from ntc.ops.fixed import INT32_MAX

SOLVER_WHOLE_BITS_MAX = 10
PREDICTION_HEADROOM_BITS = 2  # over the target's range
PRODUCT_SHIFT_MIN = 7  # so that the products of a prediction, of 60 bits each, sum within 64


def quantise(name: str, size: int, p: Regression, formats: Mapping[str, Format]) -> IntRidge:
    peaks = [peak for term in p.regressors for peak in term.peaks(formats)]
    peaks += peaks[-1:] * p.intercept + p.target.peaks(formats)  # the intercept's channel is 0, in any unit
    room = 2 if p.intercept else 1  # for a deviation from a mean
    units = np.array([unit_for(room * peak) for peak in p.groups.largest(np.array([peaks]))[0]])
    if abs(units).max() > EXPONENT_MAX - VALUE_BITS:
        raise NtcError(f"layer {name!r}: its values range to {max(peaks):.3g} and {min(peaks):.3g}; `scale` them")
    unit_of = units[p.groups.of_channel]
    terms = tuple(
        Placed(term.tap(formats, unit_of[place : place + term.count]), place)
        for term, place in (*_placed(p.regressors), (p.target, p.unknowns))
    )

    coefficient_unit = math.ceil(math.log2(p.span)) - VALUE_BITS
    predicts = p.emit != "coefficients"
    output_unit = unit_for(peaks[-1]) + PREDICTION_HEADROOM_BITS if predicts else coefficient_unit
    share = p.ridge / (p.unknowns - p.intercept if p.by_trace else 1)
    output = Format("analog", -COEFFICIENT_MAX, COEFFICIENT_MAX, Fraction(2) ** output_unit)
    each = (*[output] * (size - 1), Format("analog", 0, 1))
    return IntRidge(
        name,
        size,
        Format("analog", output.low, output.high, each=each) if p.emits_determined else output,
        terms=terms,
        intercept=p.intercept,
        groups=p.groups,
        units=units,
        coefficient_unit=coefficient_unit,
        rate=round(math.ldexp(p.rate, MOMENT_RATE_BITS)),
        share=min(round(math.ldexp(share, SHARE_BITS)), INT32_MAX),
        solver=_solver(p),
        sweeps=p.sweeps,
        warmup=p.warmup,
        skip=p.skip,
        verdicts=p.verdicts,
        judging_period=p.judging_period,
        rounding_noise=rounding_noise(p.rate),
        emits_determined=p.emits_determined,
        prediction=_prediction(name, p, formats, output_unit, coefficient_unit) if predicts else None,
        span=p.span,
        structs=p.structs,
    )


def _placed(terms: tuple[Selection, ...]) -> Iterator[tuple[Selection, int]]:
    return ((term, sum(other.count for other in terms[:index])) for index, term in enumerate(terms))


def _solver(p: Regression) -> Solver:
    """A ridge keeps a coefficient below the ratio of two RMS values over 2 sqrt(ridge). Ranging keeps that near 8."""
    bits = min(widest_limit(p.unknowns).bit_length() - 1, VALUE_BITS)
    whole_bits = min(math.ceil(math.log2(4 / math.sqrt(p.ridge))), SOLVER_WHOLE_BITS_MAX)
    return (Sweep if p.sweeps else Elimination).of(bits - whole_bits, 2**bits)


def _prediction(
    name: str, p: Regression, formats: Mapping[str, Format], unit: int, coefficient_unit: int
) -> Prediction:
    def product_shift(value_unit: int) -> int:
        if (shift := unit - coefficient_unit - value_unit) < PRODUCT_SHIFT_MIN:
            message = "one coefficient could make a prediction over ten million times the range of the target"
            raise NtcError(f"layer {name!r}: {message}; lower `span`")
        return min(shift, SHIFT_MAX)

    terms = []
    for term, place in _placed(p.query or p.regressors):
        value_unit = unit_for(max(term.peaks(formats)))
        terms.append(Placed(term.tap(formats, value_unit), place, product_shift(value_unit)))
    return Prediction(
        tuple(terms),
        product_shift(-INTERCEPT_BITS) if p.intercept else None,
        after_learning=bool(p.query),
        target=p.target.tap(formats, unit) if p.emit == "residual" else None,
    )
