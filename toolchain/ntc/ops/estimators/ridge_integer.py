"""Ridge regression in integers: the specification that `estimators/ridge.c.j2` must match bit for bit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ntc.ir.arrays import FLAGS, OUT, Array, Ints, Signals, State
from ntc.ir.c_layer import Buffer, CLayer, Constant
from ntc.ir.learned import CLIPPED, COUNTER, Learned, Step
from ntc.ir.learner import FREEZE
from ntc.ir.program import Flag, IntLayer
from ntc.ops.estimators.averages import GOLDEN, MOMENT_BITS, MOMENT_RATE_BITS, MOMENTS, average_moments, rounding_at
from ntc.ops.estimators.centring import CENTRING, NEAR_MEAN_BITS, SHARE_BITS, centred, migrated
from ntc.ops.estimators.factors import FACTOR
from ntc.ops.estimators.holding import DETERMINED, JUDGE
from ntc.ops.estimators.judging import Case, judged_in_turn
from ntc.ops.estimators.ranging import EXPONENT_MAX, RANGING, Groups, shifted
from ntc.ops.estimators.real import REALS, ZERO, Real, RealStruct
from ntc.ops.estimators.regression import SEEN_MAX, judged_channels, settling_samples
from ntc.ops.estimators.solver import ENTRY_MAX, HOLD, RIDGE_OF, Solver, ridge_of
from ntc.ops.estimators.terms import Tap
from ntc.ops.estimators.triangles import at, diagonal_of, triangle
from ntc.ops.fixed import count_up, round_shift
from ntc.ops.generator import CLOCK, CLOCK_MASK, ticked

COEFFICIENT_MAX = 2**30
FAINT = 8  # codes: an emitted coefficient with fewer may be over 6% wrong
TELLING_BITS = 3  # a coefficient matters if its regressor's range moves the target by 2^-3 of its own
WAIT_MAX = 63  # steps until the next judgement
INTERCEPT_BITS = 29  # in a prediction, its regressor is 1 with so many fractional bits
VERDICTS = {
    "held": "1 for a coefficient that the recent data cannot teach",
    DETERMINED: "1 while the recent data determines every coefficient",
    "wait": "steps until those are judged again",
}


@dataclass(frozen=True)
class Placed:
    tap: Tap
    place: int  # of its first value among the regressors and the target
    product_shift: int = 0  # from a value times its coefficient to a prediction


@dataclass(frozen=True)
class Prediction:
    terms: tuple[Placed, ...]
    intercept_shift: int | None  # from its coefficient times 2^INTERCEPT_BITS
    after_learning: bool
    target: Tap | None  # in the prediction's steps, if it is the residual that is emitted


@dataclass(frozen=True, eq=False)
class IntRidge(IntLayer):
    """The equations of `Ridge`, with a solver in integers.

    The coefficients keep one format, in the user's units. For the solver they are brought to the moments' ranges.
    """

    golden: ClassVar[int] = GOLDEN
    patience: ClassVar[int] = 256  # steps on end out of format before the flag; the first solutions may be wild
    coefficient_max: ClassVar[int] = COEFFICIENT_MAX
    intercept_bits: ClassVar[int] = INTERCEPT_BITS
    near_mean: ClassVar[int] = 2 ** (MOMENT_BITS - NEAR_MEAN_BITS)
    seen_max: ClassVar[int] = SEEN_MAX
    clock_mask: ClassVar[int] = CLOCK_MASK

    terms: tuple[Placed, ...]  # of the regressors, then of the target
    intercept: bool
    groups: Groups
    units: Ints  # each group's values come in steps of 2^unit
    coefficient_unit: int  # likewise
    rate: int
    share: int  # of the ridge
    solver: Solver
    sweeps: int | None  # None if the solver is direct
    warmup: int
    skip: int
    verdicts: Mapping[str, int]  # empty if it holds no coefficient
    judging_period: int
    rounding_noise: int
    emits_determined: bool
    prediction: Prediction | None
    span: float = field(compare=False)
    structs: tuple[RealStruct, ...] = field(compare=False)

    @property
    def unknowns(self) -> int:
        return self.groups.regressors

    @property
    def regressors(self) -> int:
        return self.unknowns - self.intercept

    @property
    def channels(self) -> int:
        """Of the moments: one for each unknown, and the target."""
        return self.unknowns + 1

    @property
    def target_group(self) -> int:
        return len(self.units) - 1

    @property
    def right_side(self) -> int:
        """Where the moments with the target start."""
        return triangle(self.unknowns)

    @property
    def intercept_moment(self) -> int:
        """Where the mean square of the intercept's regressor lies. It is 0, except in a checkpoint of release 0.1."""
        return self.right_side - 1

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def variables(self) -> dict[str, int]:
        sizes = {"coefficients": self.unknowns, "moments": triangle(self.unknowns + 1), "exponents": len(self.units)}
        sizes |= dict.fromkeys(("seen", CLOCK, CLIPPED, "pinned", "age"), 1) | dict(self.verdicts)
        return sizes | {name: size for struct in self.structs for name, size in struct.variables.items()}

    @property
    def learned(self) -> dict[str, Learned]:
        """None of these depends on a source's format, so a checkpoint outlives a change of the input's range."""
        verdicts = {name: Learned(0, WAIT_MAX if name == "wait" else 1, added=True) for name in self.verdicts}
        return {
            "coefficients": Learned(-COEFFICIENT_MAX, COEFFICIENT_MAX, Step.near(2.0**self.coefficient_unit)),
            "moments": Learned(-ENTRY_MAX, ENTRY_MAX, Step.near(2.0**-MOMENT_BITS), mantissa=True),
            "exponents": Learned(-EXPONENT_MAX, EXPONENT_MAX),
            "seen": Learned(0, SEEN_MAX),
            CLOCK: Learned(0, CLOCK_MASK),
            CLIPPED: COUNTER,
            **{name: held for struct in self.structs for name, held in struct.learned.items()},
        } | verdicts

    @property
    def assumed(self) -> dict[str, float]:
        return {"span": self.span}

    @property
    def facts(self) -> Mapping[str, object]:
        return {"coefficients": self.unknowns, "coefficient_exponent": self.coefficient_unit, "sweeps": self.sweeps}

    @property
    def faint(self) -> int:
        """A coefficient below this has lost its digits. Those of a prediction are not seen, and need only be there."""
        return 1 if self.prediction else FAINT

    @property
    def telling(self) -> int:
        """From this size on, a coefficient in the solver's format matters."""
        return 1 << (self.solver.fraction_bits - TELLING_BITS)

    @property
    def channel_units(self) -> Ints:
        return self.units[self.groups.of_channel]

    @property
    def last_output(self) -> int:
        return self.size - 1

    @property
    def settling(self) -> int:
        return settling_samples(self.unknowns)

    def explain(self, flag: Flag) -> str:
        step = 2.0**self.coefficient_unit
        fault = f"a coefficient passed {COEFFICIENT_MAX * step:g}, or was too small for its steps of {step:.2g}"
        fault += "; in net.yaml, bring `span` nearer the coefficients, or `scale` a regressor"
        return fault + ". Or a prediction left its range; raise `warmup`, or widen the input's" * bool(self.prediction)

    def step(self, state: State, signals: Signals) -> State:
        parts = [term.tap(signals) for term in self.terms]
        values = np.hstack([*parts[:-1], *[0 * parts[-1]] * self.intercept, parts[-1]])
        ready, after = state["age"] >= self.skip, state | {"age": np.minimum(state["age"] + 1, self.skip)}
        learns = ready & (state[FREEZE] == 0)
        taught = self._taught(state, values)
        after |= {name: np.where(learns, taught[name], state[name]) for name in taught}
        warm = ready & (state["seen"] >= self.warmup)
        told = [after[DETERMINED] * warm] if self.emits_determined else []
        if self.prediction is None:
            return after | {OUT: np.hstack([after["coefficients"] * warm, *told])}

        law = (after if self.prediction.after_learning else state)["coefficients"]
        free = self._predicted(self.prediction, law, signals) * warm
        y = np.clip(free, self.format.low, self.format.high)
        return after | {OUT: np.hstack([y, *told]), FLAGS: after[FLAGS] | (y != free) * Flag.STATE_RANGE.value}

    @staticmethod
    def _predicted(prediction: Prediction, coefficients: Ints, signals: Signals) -> Ints:
        products = [
            round_shift(coefficients[:, t.place : t.place + t.tap.count] * t.tap(signals), t.product_shift)
            for t in prediction.terms
        ]
        if prediction.intercept_shift:
            products.append(round_shift(coefficients[:, -1:] << INTERCEPT_BITS, prediction.intercept_shift))
        total: Ints = np.hstack(products).sum(axis=1, keepdims=True)
        return prediction.target(signals) - total if prediction.target else total

    def _weighed(self, coefficients: Ints, values: Ints) -> list[Real]:
        """Each instance's regressors times their coefficients."""
        units = self.channel_units[: self.regressors].tolist()
        return [
            sum(
                (Real(a, self.coefficient_unit) * Real(z, unit) for a, z, unit in zip(*rows, units, strict=False)), ZERO
            )
            for rows in zip(coefficients.tolist(), values.tolist(), strict=True)
        ]

    def _targets(self, values: Ints) -> list[Real]:
        return [Real(code, int(self.units[-1])) for code in values[:, -1].tolist()]

    def _share(self, state: State) -> Ints:
        """The newest sample's, among those so far."""
        equal = 2**SHARE_BITS // (state["seen"] + 1)
        return np.asarray(np.maximum(self.rate >> (MOMENT_RATE_BITS - SHARE_BITS), equal))

    def _judged(self, state: State, moments: Ints, exponents: Ints, values: Ints) -> State:
        channels = judged_channels(self.unknowns, self.intercept)
        ridges = np.zeros_like(values) + self.rounding_noise
        ridges[:, :-1] += self._ridges(moments)

        def case(row: int) -> Case:
            codes, ranges = moments[row].tolist(), exponents[row, self.groups.of_channel].tolist()
            reals = []
            for count, j in enumerate(channels, 1):
                reals += [Real(codes[at(j, k)], ranges[j] + ranges[k] - MOMENT_BITS) for k in channels[:count]]
                reals[-1] += Real(ridges.item(row, j), 2 * ranges[j] - MOMENT_BITS)
            sample = [Real(values.item(row, j), ranges[j] - MOMENT_BITS) for j in channels]
            law = [Real(state["coefficients"].item(row, j), self.coefficient_unit) for j in channels[:-1]]
            return Case(reals, sample, law, Real(self._share(state).item(row), -SHARE_BITS))

        def code(coefficient: Real) -> int:
            return coefficient.code(self.coefficient_unit, COEFFICIENT_MAX)

        settled = state["seen"] >= self.settling
        return judged_in_turn(state, self.structs[-1], settled, self.judging_period, case, code)

    def _centred(self, state: State, values: Ints, rounding: Ints) -> tuple[State, Ints]:
        """The moments and the means after this sample has moved the means, and its deviations from them."""
        names, units = list(self.structs[0].variables), self.channel_units
        moments, means, exponents = (state[name].copy() for name in ("moments", *names))
        for row in np.flatnonzero(moments[:, self.intercept_moment] > 0):
            moments[row], means[row] = migrated(moments[row], state["exponents"][row, self.groups.of_channel], units)
            exponents[row] = units
        means, deviations = centred(means, exponents, values, units, self._share(state), rounding)
        return {"moments": moments, names[0]: means, names[1]: np.broadcast_to(units, means.shape)}, deviations

    def _taught(self, state: State, values: Ints) -> State:
        rounding, taught = rounding_at(state[CLOCK]), {"moments": state["moments"]}
        if self.intercept:
            taught, values = self._centred(state, values, rounding)
        moments, exponents, values, silent = self.groups.follow(
            taught["moments"], state["exponents"], values, self.units
        )
        moments = average_moments(moments, values, self.rate, rounding)
        held = silent[:, self.groups.of_channel[:-1]] | (state["seen"] < self.unknowns)
        if self.verdicts:
            taught |= self._judged(state, moments, exponents, values)
            state, held = state | taught, held | (taught["held"] > 0)
        if self.intercept:
            variances = moments[:, diagonal_of(self.unknowns)] * self.near_mean
            held |= not self.groups.shared and values[:, :-1] ** 2 <= variances
            held[:, -1] = True
        coefficients, solved, clipped = self._solved(state["coefficients"], moments, exponents, held)
        if self.intercept:
            means = taught["means_mantissas"]
            for row, (y, z) in enumerate(zip(self._targets(means), self._weighed(coefficients, means), strict=True)):
                coefficients[row, -1] = (y - z).code(self.coefficient_unit, COEFFICIENT_MAX)
                solved[row, -1] = (y - z).code(int(exponents[row, -1]) - self.solver.fraction_bits, self.telling)
            held[:, -1] = False
        lost = (abs(coefficients) < self.faint) & (abs(solved) >= self.telling)
        unfit = (((abs(coefficients) == COEFFICIENT_MAX) | lost) & ~held).any(axis=1, keepdims=True)
        pinned = np.minimum(state["pinned"] + 1, self.patience) * unfit
        return taught | {
            FLAGS: state[FLAGS] | (pinned == self.patience) * Flag.STATE_RANGE.value,
            "coefficients": coefficients,
            "moments": moments,
            "exponents": exponents,
            "seen": np.minimum(state["seen"] + 1, SEEN_MAX),
            CLOCK: ticked(state[CLOCK]),
            CLIPPED: count_up(state[CLIPPED], clipped),
            "pinned": pinned,
        }

    def _ridges(self, moments: Ints) -> Ints:
        diagonal = moments[:, diagonal_of(self.unknowns)]
        return ridge_of(diagonal.sum(axis=1, keepdims=True) if self.groups.shared else diagonal, self.share)

    def _solved(self, coefficients: Ints, moments: Ints, exponents: Ints, held: Array) -> tuple[Ints, Ints, Ints]:
        """The new coefficients, the same in the solver's format, and how often it clamped one."""
        ridges = np.where(held, HOLD, self._ridges(moments))
        bits = exponents[:, self.groups.of_channel[:-1]] - exponents[:, -1:] + self.solver_bits
        solving = shifted(coefficients, bits, self.solver.limit)
        clipped = np.zeros_like(moments[:, :1])
        for _ in range(self.sweeps or 1):
            solving, more = self.solver(solving, moments, moments[:, triangle(self.unknowns) : -1], ridges)
            clipped += more
        return np.where(held, coefficients, shifted(solving, -bits, COEFFICIENT_MAX)), solving, clipped

    @property
    def solver_bits(self) -> int:
        """From a coefficient's code to the solver's, where its regressor has the range of the target."""
        return self.coefficient_unit + self.solver.fraction_bits

    def in_c(self) -> CLayer:
        constants = {
            "rate": Constant.of(self.rate, "the newest sample's share of the moments, in Q32"),
            "share": Constant.of(self.share, "of the diagonal that is the ridge, in Q31"),
            "warmup": Constant.of(self.warmup, "samples to learn from before it emits anything"),
            "skip": Constant.of(self.skip, "steps after init or clear that it ignores"),
            "units": Constant.of(self.units, "each group's values come in steps of 2^unit", np.int8),
        }
        constants |= {f"scale{index}": term.tap.constant for index, term in enumerate(self.terms)}
        if self.prediction:
            constants |= {f"query{index}": term.tap.constant for index, term in enumerate(self.prediction.terms)}
            constants |= {"target": self.prediction.target.constant} if self.prediction.target else {}
        if self.verdicts:
            constants["judging_period"] = Constant.of(self.judging_period, "in steps")
            constants["rounding_noise"] = Constant.of(self.rounding_noise, "above what rounding leaves in a moment")
        if self.structs:
            constants["groups"] = Constant.of(self.groups.of_channel, "of each regressor, and of the target", np.uint8)
        lengths = self.variables
        scratch = {
            "values": Buffer.of(self.unknowns + 1, "the regressors and the target; then the solver's coefficients"),
            "ridges": Buffer.of(self.unknowns, "0 for a coefficient that is held"),
        }
        if not self.sweeps:
            scratch["work"] = Buffer.of(lengths["moments"] - 1, "a copy of the moments for the solver")
        if self.verdicts:
            scratch["reals"] = Buffer.of(2 * triangle(self.regressors + 1), "the moments as mantissas and exponents")
        return CLayer(
            "estimators/ridge.c.j2",
            self,
            constants,
            variables={
                "coefficients": Buffer.of(self.unknowns, f"in steps of 2^{self.coefficient_unit}"),
                "moments": Buffer.of(lengths["moments"], "of the regressors and the target: a lower triangle, in Q30"),
                "exponents": Buffer.of(len(self.units), "of the range that each group's values have there", np.int8),
                "seen": Buffer.of(1, "samples that it has learned from, up to a limit"),
                CLOCK: Buffer.of(1, "varies the rounding of the moments"),
                CLIPPED: Buffer.of(1, "how often the solver clamped a coefficient"),
                "pinned": Buffer.of(1, "steps on end with a coefficient at its span, or too small for its step"),
                "age": Buffer.of(1, "steps since init or clear, up to `skip`"),
            }
            | {name: Buffer.of(length, VERDICTS[name], np.int8) for name, length in self.verdicts.items()}
            | {name: array for struct in self.structs for name, array in struct.buffers.items()},
            scratch=scratch,
            kernels=(
                RIDGE_OF,
                *self.solver.up_to(self.unknowns).kernels,
                *(kernel.up_to(self.channels) for kernel in (RANGING, MOMENTS)),
                *REALS * bool(self.structs),
                *[CENTRING.up_to(self.channels)] * self.intercept,
                *[kernel.up_to(self.regressors) for kernel in (FACTOR, JUDGE)] * bool(self.verdicts),
            ),
        )

    def __str__(self) -> str:
        what = "coefficients" if not self.prediction else "residual" if self.prediction.target else "prediction"
        return f"{self.name}: ridge regression on {self.unknowns} values; emits its {what}, {self.format}"
