"""A bank of synapses in float: one update in for each, and each one's weight out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ntc.ir.arrays import OUT, Array, Signals, State
from ntc.ir.formats import Format
from ntc.ir.graph import OneSource
from ntc.ir.learner import FREEZE, Activity, Learner
from ntc.ir.program import IntLayer
from ntc.ops.consolidation.chain import PLAIN, Chain, Dynamics
from ntc.ops.consolidation.integer import PlasticSynapses
from ntc.ops.consolidation.integer_bank import IntBank, quantise
from ntc.ops.consolidation.plan import EXACT, Plan
from ntc.ops.consolidation.prediction import predict


@dataclass(frozen=True, eq=False)
class Bank(OneSource, Learner):
    seed: int

    @property
    def dynamics(self) -> Dynamics:
        return PLAIN

    @property
    def learned(self) -> tuple[str, ...]:
        return self.dynamics.names

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def input_range(self) -> tuple[float, float]:
        return -1, 1

    def initial(self, batch: int) -> State:
        return dict.fromkeys((OUT, *self.learned), np.zeros((batch, self.size))) | {FREEZE: np.zeros((batch, 1))}

    def _moved(self, state: State, after: State) -> State:
        after = state | {name: np.where(state[FREEZE], state[name], after[name]) for name in self.learned}
        return after | {OUT: self.dynamics.weights(after)}


@dataclass(frozen=True, eq=False)
class BoundedBank(Bank):
    """u = clip(u + x, -bound, bound): the synapse that a chain improves on. It forgets exponentially."""

    bound: float
    bits: int

    @property
    def identity(self) -> Mapping[str, Array]:
        return {}

    def step(self, state: State, signals: Signals) -> State:
        return self._moved(state, PLAIN.advance(state, signals[self.source], self.bound))

    def lower(self, formats: Mapping[str, Format]) -> IntBank:
        periods, ranges = np.ones(1, np.int64), np.array([self.bound])
        synapses = PlasticSynapses.of(self.name, self.size, PLAIN, periods, (self.bits,), ranges, self.seed)
        return quantise(self.name, self.source, formats[self.source], synapses, PLAIN)

    def __str__(self) -> str:
        return f"{self.name}: {self.size} synapses from {self.source}, bounded at +-{self.bound:g}"


@dataclass(frozen=True, eq=False)
class ChainBank(Bank):
    """In float this is always `chain`, stepped exactly and unbounded, whatever `plan` does to fit the device."""

    chain: Chain
    plan: Plan
    chosen: bool  # whether the plan's chain and bits are the compiler's choice
    update_rms: float | None

    @property
    def dynamics(self) -> Dynamics:
        return self.chain.modal if self.plan.modal else self.chain.physical

    @property
    def identity(self) -> Mapping[str, Array]:
        return {"capacitances": self.chain.capacitances, "conductances": self.chain.conductances}

    @property
    def measures(self) -> tuple[str, ...]:
        return self.sources if self.update_rms is None else ()

    def calibrated(self, activity: Mapping[str, Activity]) -> Self:
        return replace(self, update_rms=float(f"{activity[self.source].rms:.2g}") or None)

    def step(self, state: State, signals: Signals) -> State:
        return self._moved(state, self.dynamics.advance(state, signals[self.source]))

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        plan, source = self.plan, formats[self.source]
        update_rms = self.update_rms or max(source.peak, 1) * float(source.step)
        ranges = plan.ranges * update_rms
        synapses = PlasticSynapses.of(self.name, self.size, plan.dynamics, plan.periods, plan.bits, ranges, self.seed)
        predicted = predict(plan, self.chain)
        facts = {
            "realization": "modal" if plan.modal else "physical",
            "states": len(plan.chain),
            "bits": list(plan.bits),
            "bytes_per_synapse": synapses.records.record_bytes,
            "schedule": "exact" if plan.fast == EXACT else "multirate",
            "predicted_distortion": round(predicted.distortion, 5),
            "predicted_lasting_distortion": round(predicted.lasting_distortion, 5),
            "impulse_error": round(predicted.impulse_error, 5),
        }
        bank = quantise(self.name, self.source, source, synapses, plan.dynamics)
        # Rounding noise that is larger than the signal fills the range by itself, whatever the updates are.
        bank = replace(bank, report=facts, flags_clipping=bool(predicted.distortion < 1))
        scale = f"update_rms: {np.format_float_positional(update_rms, trim='-')}"  # other data would give other ranges
        if not self.chosen:
            return replace(bank, choice=scale)
        chain = f"capacitances: {_listed(plan.chain.capacitances)}, conductances: {_listed(plan.chain.conductances)}"
        pin = f"chosen: {{{chain}, bits: {list(plan.bits)}, fast: {plan.fast}, {scale}}}"
        return replace(bank, refit="" if _same(plan.chain, self.chain) else chain, choice=pin)

    def __str__(self) -> str:
        return f"{self.name}: {self.size} chains of {len(self.chain)} states from {self.source}"


def _listed(values: Array) -> str:
    return "[" + ", ".join(np.format_float_positional(value, trim="-") for value in values) + "]"


def _same(one: Chain, other: Chain) -> bool:
    return np.array_equal([one.capacitances, one.conductances], [other.capacitances, other.conductances])
