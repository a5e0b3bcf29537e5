"""The entries of banks of synapses under `layers:` in net.yaml, and the keys of a chain wherever it is used."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ntc.ir.arrays import Floats
from ntc.ops.consolidation.bank import BoundedBank, ChainBank
from ntc.ops.consolidation.chain import Chain
from ntc.ops.consolidation.choice import BITS_MAX, BITS_MIN, STATES_MAX, STATES_MIN, scheduled, within_budget
from ntc.ops.consolidation.plan import EXACT, Plan
from ntc.ops.consolidation.prediction import predict
from ntc.ops.spec import (
    ANY_CASE,
    AS_NUMBER,
    Builder,
    Numbers,
    OneSourceSpec,
    Positive,
    Seed,
    Size,
    Spec,
)

DEVIATIONS = 8.0
AUTO_DEVIATIONS = 5.0  # under random updates, that clips less than one store in a million
CONSTANT_RANGE = 1e-9, 1e9
RATE_MAX = 8.0  # of a mode, per step
LIFETIME_MAX = 1e9  # steps

States = Annotated[int, Field(ge=STATES_MIN, le=STATES_MAX, strict=True), AS_NUMBER]


class ChainKeys(Spec):
    states: States | None = None
    capacitances: Numbers = None
    conductances: Numbers = None
    bits: Numbers = None
    schedule: Annotated[Literal["auto", "exact", "multirate"], ANY_CASE] = "auto"

    def chain(self, builder: Builder, default_states: int, first_conductance: float) -> Chain:
        """One number in place of a list is the first of a series that doubles, for C, or halves, for g."""
        stated = {
            key: _constants(builder, value, key)
            for key, value in (("capacitances", self.capacitances), ("conductances", self.conductances))
            if value is not None
        }
        states = self.states or next((values.size for values in stated.values() if values.ndim), default_states)
        default = Chain.geometric(min(states, STATES_MAX), first_conductance)
        constants = {"capacitances": default.capacitances, "conductances": default.conductances}
        for key, values in stated.items():
            if values.ndim and (values.shape != default.capacitances.shape or states < STATES_MIN):
                wanted = states if STATES_MIN <= states <= STATES_MAX else f"{STATES_MIN} to {STATES_MAX}"
                raise builder.error(f"{key} has {values.size} values; give {wanted}: one for each state", key)
            constants[key] = values if values.ndim else constants[key] / constants[key][0] * values
        return _checked(builder, Chain(**constants), "conductances")

    def plan(self, builder: Builder, exact: Plan, wanted: Chain) -> Plan:
        """On the schedule that was asked for."""
        if self.schedule == "exact" or (exact.modal and self.schedule == "auto"):
            return exact
        if exact.modal:
            raise builder.error("every mode takes every update, so none can wait; remove the key", "schedule")
        plan = scheduled(exact, wanted, whatever_the_distortion=self.schedule == "multirate")
        if self.schedule == "multirate" and plan.fast == EXACT:
            raise builder.error("this chain moves too fast for a multirate schedule; remove the key", "schedule")
        return plan


class Chosen(Spec):
    """What `realization: auto` chose, as `ntc compile` prints it."""

    capacitances: Numbers
    conductances: Numbers
    bits: Numbers
    fast: Annotated[int, Field(ge=0, le=STATES_MAX, strict=True)]
    update_rms: Positive | None = None

    def plan(self, builder: Builder, deviations: float) -> Plan:
        capacitances = _constants(builder, self.capacitances, "chosen", "capacitances").ravel()
        conductances = _constants(builder, self.conductances, "chosen", "conductances").ravel()
        if not max(STATES_MIN, self.fast) <= len(capacitances) == len(conductances) <= STATES_MAX:
            raise builder.error("these are not the lists that `ntc compile` printed; copy its line again", "chosen")
        chain = _checked(builder, Chain(capacitances, conductances), "chosen")
        return Plan(chain, widths(builder, self.bits, len(chain), "chosen", "bits"), deviations, fast=self.fast)


class BankSpec(OneSourceSpec):
    synapses: Size
    seed: Seed = 0

    def connect(self, builder: Builder) -> str:
        source = self.other_source(builder)
        remedy = "a bank takes one update for each synapse, so make the two sizes equal"
        builder.expect_source(source, self.synapses, "synapses", remedy=remedy)
        return source


class BoundedSpec(BankSpec):
    types: ClassVar[tuple[str, ...]] = ("bounded",)

    bound: Positive
    bits: Numbers = 8

    def build(self, builder: Builder) -> BoundedBank:
        (bits,) = widths(builder, self.bits, 1, "bits")
        return BoundedBank(self.name, self.synapses, self.connect(builder), self.seed, self.bound, bits)


class ConsolidationSpec(BankSpec, ChainKeys):
    types: ClassVar[tuple[str, ...]] = ("consolidation",)

    realization: Annotated[Literal["physical", "modal", "auto"] | None, ANY_CASE] = None
    bits_per_synapse: Annotated[int, Field(ge=8, le=STATES_MAX * BITS_MAX, strict=True), AS_NUMBER] | None = None
    chosen: Chosen | None = None
    deviations: Annotated[float, Field(ge=0.1, le=1000, strict=True), AS_NUMBER] | None = None
    update_rms: Positive | None = None

    def build(self, builder: Builder) -> ChainBank:
        chain = self.chain(builder, default_states=8, first_conductance=1 / 8)
        auto = self.realization == "auto" or (self.realization is None and self.bits_per_synapse is not None)
        plan = self._automatic(builder, chain) if auto else self._stated(builder, chain)
        update_rms = self.update_rms or (self.chosen.update_rms if self.chosen else None)
        return ChainBank(self.name, self.synapses, self.connect(builder), self.seed, chain, plan, auto, update_rms)

    def _stated(self, builder: Builder, chain: Chain) -> Plan:
        for key in ("bits_per_synapse", "chosen"):
            if getattr(self, key) is not None:
                raise builder.error(f"{key} applies only to `realization: auto`; use that, or state `bits`", key)
        bits = widths(builder, BITS_MAX if self.bits is None else self.bits, len(chain), "bits")
        return self.plan(builder, Plan(chain, bits, self.deviations or DEVIATIONS, self.realization == "modal"), chain)

    def _automatic(self, builder: Builder, chain: Chain) -> Plan:
        if self.bits is not None:
            raise builder.error("`realization: auto` chooses the bits; state `bits_per_synapse` instead", "bits")
        if self.bits_per_synapse is None:
            raise builder.error("`realization: auto` needs a budget, as in `bits_per_synapse: 64`", "realization")
        budget, deviations = self.bits_per_synapse // 8 * 8, self.deviations or AUTO_DEVIATIONS
        if self.chosen is None:
            return self.plan(builder, within_budget(chain, budget, deviations), chain)
        plan = self.chosen.plan(builder, deviations)
        if sum(plan.bits) > budget:
            raise builder.error(f"these take {sum(plan.bits)} bits; raise bits_per_synapse, or remove them", "chosen")
        if self.schedule != "auto":
            plan = self.plan(builder, replace(plan, fast=EXACT), chain)
        if np.isinf(predict(plan, chain).impulse_error):
            raise builder.error("this is not a fit of the layer's chain; copy the line again, or remove it", "chosen")
        return plan


def widths(builder: Builder, value: Numbers, states: int, *place: str, most: int = BITS_MAX) -> tuple[int, ...]:
    """The bits of each variable, from one number or a list."""
    bits = builder.array(value, *place).ravel()
    if len(bits) not in (1, states):
        raise builder.error(f"bits has {len(bits)} values; give 1, or one for each state: {states}", *place)
    if not np.isin(bits, np.arange(BITS_MIN, most + 1)).all():
        raise builder.error(f"bits cannot be {value}: use whole numbers from {BITS_MIN} to {most}", *place)
    return tuple(int(width) for width in np.broadcast_to(bits, states))


def _constants(builder: Builder, value: Numbers, *place: str) -> Floats:
    values, (low, high) = builder.array(value, *place), CONSTANT_RANGE
    if values.min() < low or values.max() > high:
        raise builder.error(f"{place[-1]} must be positive, between {low:g} and {high:g}", *place)
    return values


def _checked(builder: Builder, chain: Chain, key: str) -> Chain:
    rates, _ = chain.modes
    if rates[0] > RATE_MAX:
        raise builder.error("part of this chain settles at once; lower the conductances, or merge its states", key)
    if rates[-1] * LIFETIME_MAX < 1:
        message = f"this chain takes over {LIFETIME_MAX:g} steps to decay, a rate that rounds to zero"
        raise builder.error(f"{message}; raise the conductances, or use fewer states", key)
    return chain
