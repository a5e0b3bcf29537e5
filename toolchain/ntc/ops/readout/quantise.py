"""Chooses the readout's number formats."""

import logging
import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from ntc.errors import NtcError
from ntc.ir.formats import Format
from ntc.ir.learned import Learned, Step
from ntc.ops.consolidation.chain import PLAIN
from ntc.ops.consolidation.integer import WIDE_BITS, PlasticSynapses, lift_for
from ntc.ops.consolidation.plan import EXACT
from ntc.ops.fixed import STATE_MAX, Factor
from ntc.ops.readout.integer import GAIN_SHIFT, ONE, IntReadout
from ntc.ops.readout.parameters import PREDICTION_RANGES, SCORE_MAX, ReadoutSettings

CODE_MAX = 2**15 - 1  # of a feature, and of a trained weight
LIFT_MAX = 15  # a centred feature has 16 bits and a sign
GAIN_MIN = 2**10  # below it, an error of an eighth would teach next to nothing

log = logging.getLogger("ntc")


def quantise(name: str, classes: int, p: ReadoutSettings, formats: Mapping[str, Format]) -> IntReadout:
    def refuse(fault: str, remedy: str) -> NtcError:
        return NtcError(f"layer {name!r}: {fault}; {remedy}")

    source = formats[p.source]
    if p.norm is None:
        remedy = f"give `data` on which {p.source!r} is active, or state `norm`"
        if source.kind == "analog":
            raise refuse("the scale of its features is unknown", remedy)
        log.warning(f"layer {name!r}: the scale of its features is unknown, so it may learn slowly; {remedy}")
    peak = max(source.peak, 1)
    span = peak if p.span is None or source.kind != "analog" else min(peak, math.ceil(p.span / source.step))
    exponent = min(-math.frexp(span / CODE_MAX)[1], 31 - peak.bit_length())  # it is scaled before it saturates
    step = math.ldexp(source.step, -exponent)
    centre = np.rint(np.zeros(p.features) if p.centre is None else p.centre / step)
    if abs(centre).max() > CODE_MAX:
        raise refuse(f"its centre lies outside what {p.source!r} can emit", "correct `centre`, or leave it to `data`")

    dynamics, periods = (PLAIN, np.ones(1, np.int64)) if p.plan is None else (p.plan.dynamics, p.plan.periods)
    ranges = np.full(len(p.bits), p.bound / p.length)
    synapses = PlasticSynapses.of(name, classes * p.features, dynamics, periods, p.bits, ranges, p.seed)
    weight = synapses.variables[0]
    gain = math.ldexp(weight.in_fractions(p.rate / p.length**2 * step / ONE), GAIN_SHIFT)
    lift = lift_for(gain)
    if lift > LIFT_MAX:
        raise refuse("one update can be thousands of times the range of a weight", "lower `rate`, or raise `bound`")
    if gain < GAIN_MIN:
        raise refuse("its rate rounds to zero", "raise `rate`, or lower `bound`")

    scales = {"plastic": math.ldexp(float(weight.format.step), max(weight.format.bits - WIDE_BITS, 0)) * step}
    trained = None
    if p.trained is not None:
        unit = float(abs(p.trained).max()) / CODE_MAX or 1
        trained, scales["trained"] = np.rint(p.trained / unit).astype(np.int64), unit * step
    if p.prior:
        scales["prior"] = float(formats[p.prior].step)
    # A sum has up to 47 bits and a prior's code 31, so these keep each part of a score under 2^61.
    limits = {"plastic": 2**14 / ONE, "trained": 2**14 / ONE, "prior": 2**29 / ONE}
    if any(scale >= limits[part] for part, scale in scales.items()) or abs(p.bias).max() >= SCORE_MAX:
        raise refuse("its scores would be far too large", "scale what makes them up, so that they lie near 0..1")

    low, high = PREDICTION_RANGES[p.rule]
    return IntReadout(
        name,
        classes,
        Format("analog", -STATE_MAX, STATE_MAX, Fraction(1, ONE)),
        source=p.source,
        exponent=exponent,
        feature=Learned(-CODE_MAX, CODE_MAX, Step.near(step)),
        saturates=math.ldexp(peak, exponent) > CODE_MAX,
        centre=centre.astype(np.int64),
        synapses=synapses,
        trained=trained,
        bias=np.rint(p.bias * ONE).astype(np.int64),
        prior=p.prior,
        factors={part: Factor.near(scale * ONE) for part, scale in scales.items()},
        prediction=(low * ONE, high * ONE),
        lift=lift,
        gain=round(math.ldexp(gain, -lift)),
        norm=p.length,
        report={
            "states": len(p.bits),
            "bits": list(p.bits),
            "bytes_per_synapse": synapses.records.record_bytes,
            "schedule": "exact" if p.plan is None or p.plan.fast == EXACT else "multirate",
            "norm": float(f"{p.length:.4g}"),
        },
    )
