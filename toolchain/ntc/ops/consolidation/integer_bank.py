"""A bank of synapses in integers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from ntc.errors import NtcError
from ntc.ir.arrays import FLAGS, OUT, Signals, State
from ntc.ir.c_layer import CLayer, Constant
from ntc.ir.formats import Format
from ntc.ir.learned import CLIPPED, Learned
from ntc.ir.learner import FREEZE
from ntc.ir.program import Flag, IntLayer
from ntc.ops.consolidation.chain import Dynamics
from ntc.ops.consolidation.integer import PlasticSynapses, lift_for
from ntc.ops.fixed import STATE_MAX, count_up, rescale

GAIN_MIN = 2**20  # where an update has more than 16 bits, it gives up its lowest until the gains reach this


@dataclass(frozen=True, eq=False)
class IntBank(IntLayer):
    """Each variable is driven by (update * 2^lift) * its gain. The weight is the sum of code * share."""

    source: str
    synapses: PlasticSynapses
    lift: int
    gains: dict[str, int]
    shares: dict[str, int]
    short: bool = field(compare=False)  # whether a lifted update fits 16 bits
    flags_clipping: bool = False  # which is a fault only where the float model has no bounds
    refit: str = field(default="", compare=False)
    choice: str = field(default="", compare=False)
    report: Mapping[str, object] = field(default_factory=dict, compare=False)

    @property
    def variables(self) -> dict[str, int]:
        return self.synapses.lengths

    @property
    def learned(self) -> dict[str, Learned]:
        return self.synapses.learned

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def basis(self) -> str:
        return self.refit

    @property
    def refitted(self) -> bool:
        return bool(self.refit)

    @property
    def pin(self) -> str:
        return self.choice

    @property
    def facts(self) -> Mapping[str, object]:
        return self.report

    def step(self, state: State, signals: Signals) -> State:
        updates = rescale(signals[self.source], self.lift)
        drives = {name: updates * gain for name, gain in self.gains.items()}
        after = self.synapses.advance(state | {CLIPPED: 0 * state[CLIPPED]}, drives)
        flagged = self.flags_clipping & (after[CLIPPED] > 0) & (state[FREEZE] == 0)
        after[CLIPPED] = count_up(state[CLIPPED], after[CLIPPED])
        if state[FREEZE].any():
            after = state | {name: np.where(state[FREEZE], state[name], after[name]) for name in self.learned}
        weights = np.asarray(sum(after[name] * share for name, share in self.shares.items()))
        return after | {OUT: weights, FLAGS: state[FLAGS] | flagged * Flag.STATE_RANGE.value}

    def explain(self, flag: Flag) -> str:
        return "updates of one sign took a synapse to the end of its range; raise `deviations` or `update_rms`"

    def in_c(self) -> CLayer:
        constants = self.synapses.constants
        for name, gain in self.gains.items():
            constants[f"{name}_gain"] = Constant.of(gain, f"the change of {name} per unit of x, Q32")
        for name, share in self.shares.items():
            constants[f"{name}_share"] = Constant.of(share, f"the weight per code of {name}")
        return CLayer(
            "ops/bank.c.j2",
            self,
            constants,
            self.synapses.buffers,
            records=self.synapses.records,
            elementwise=self.source,
        )

    def __str__(self) -> str:
        return f"{self.name}: {self.size} synapses from {self.source}, each {self.synapses}; emits {self.format}"


def quantise(name: str, source: str, updates: Format, synapses: PlasticSynapses, dynamics: Dynamics) -> IntBank:
    peak = max(updates.peak, 1)
    gains = {
        variable.name: variable.in_fractions(feed * float(updates.step))
        for variable, feed in zip(synapses.variables, dynamics.feed, strict=True)
        if feed
    }
    lift = lift_for(max(gains.values()))
    while math.ldexp(max(gains.values()), -lift) < GAIN_MIN and math.ldexp(peak, lift) > 2**15:
        lift -= 1
    whole_gains = {variable: round(math.ldexp(gain, -lift)) for variable, gain in gains.items()}
    if math.ldexp(peak, lift) * max(whole_gains.values()) >= 2**61 or math.ldexp(peak, lift) >= 2**31:
        raise NtcError(
            f"layer {name!r}: one update from {source!r} can be thousands of times the range of a synapse; "
            "raise `update_rms` or `bound`, or narrow the source's range"
        )
    if not max(whole_gains.values()):
        raise NtcError(f"layer {name!r}: every update from {source!r} rounds to zero; lower `update_rms` or `bound`")

    formats = {variable.name: variable.format for variable in synapses.variables}
    shares = {v: share * float(formats[v].step) for v, share in zip(formats, dynamics.view, strict=True) if share}
    # Rounding a share up adds at most half of its variable's highest code.
    room = STATE_MAX - sum(formats[v].high for v in shares)
    exponent = math.frexp(sum(share * formats[v].high for v, share in shares.items()) / room)[1]
    whole_shares = {variable: round(math.ldexp(share, -exponent)) for variable, share in shares.items()}
    high = sum(share * formats[variable].high for variable, share in whole_shares.items())
    weights = Format("analog", -high, high, Fraction(2) ** exponent)
    short = math.ldexp(peak, lift) < 2**15 - 1
    return IntBank(name, synapses.count, weights, source, synapses, lift, whole_gains, whole_shares, short)
