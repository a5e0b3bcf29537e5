"""The lattice in integers. Its step is safe from any codes within the ranges of `learned`."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Ints, Signals, State
from ntc.ir.c_layer import CLayer
from ntc.ir.learned import CLIPPED, COUNTER, Learned, Step
from ntc.ir.learner import FREEZE
from ntc.ir.program import IntLayer
from ntc.ops.estimators.averages import MOMENT_BITS, MOMENT_RATE_BITS, SMOOTH_BITS, average_moments, rounding_at, smooth
from ntc.ops.estimators.holding import DETERMINED
from ntc.ops.estimators.real import Real
from ntc.ops.estimators.solver import HOLD, SHARE_BITS, bit_length, ridge_of
from ntc.ops.estimators.triangles import diagonal_of, triangle
from ntc.ops.fixed import INT32_MAX, count_up, rescale, round_shift
from ntc.ops.generator import CLOCK, CLOCK_MASK
from ntc.ops.lattice.conductances import Node, Turn, fitted, leaks_of
from ntc.ops.lattice.constants import (
    BITS,
    CHEMICAL_CODE_MAX,
    COEFFICIENT_BITS,
    DIVISOR_BITS,
    FILLED_BITS,
    ONE,
    RATE_BITS,
    RELEASE_ROOT_MAX,
    RIDGE_CODE_MIN,
    ROOMY,
    ROOT_BITS,
    ROOT_GUESSES,
    ROOT_SPLIT,
    ROOT_STEPS,
    STRENGTH_BITS,
    SWEEP,
    Chemistry,
    Estimation,
    Turning,
)
from ntc.ops.lattice.emit import c_layer
from ntc.ops.lattice.parameters import ESTIMATORS, SCALE_MAX, Output, learned_sizes
from ntc.ops.lattice.topology import Topology


@dataclass(frozen=True, eq=False)
class IntLattice(IntLayer):
    topology: Topology
    lifts: dict[Output, int]  # the parts of the output, each with the bits by which its codes are raised
    coefficient_exponent: int
    estimation: Estimation
    chemistry: Chemistry
    turning: Turning

    @property
    def variables(self) -> dict[str, int]:
        inputs = 2 * self.topology.nodes
        return {"windows": inputs, "carries": inputs, "filled": 1, **learned_sizes(self.topology), CLIPPED: 1}

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def learned(self) -> dict[str, Learned]:
        coefficient = Learned(-SWEEP.limit, SWEEP.limit, Step.near(2.0**self.coefficient_exponent))
        parts = {
            "moments": Learned(-(2**MOMENT_BITS), 2**MOMENT_BITS, Step.near(2.0**-MOMENT_BITS), mantissa=True),
            "scale": Learned(-SCALE_MAX, SCALE_MAX),
            "coefficients": coefficient,
        }
        return {f"{estimator}_{part}": codes for estimator in ESTIMATORS for part, codes in parts.items()} | {
            "weights": coefficient,
            "chemical": Learned(0, CHEMICAL_CODE_MAX, Step.near(1 / ONE)),
            "angles": Learned(-ONE, ONE, Step.near(1 / ONE)),
            CLOCK: Learned(0, CLOCK_MASK),
            "age": COUNTER,
            CLIPPED: COUNTER,
            **leaks_of(self.topology).learned,
            DETERMINED: Learned(0, 1, added=True),
        }

    def initial(self, batch: int) -> State:
        scales = {f"{estimator}_scale": np.full((batch, self.topology.nodes), -SCALE_MAX) for estimator in ESTIMATORS}
        return super().initial(batch) | scales | {"angles": np.tile(self.turning.start_angles, (batch, 1))}

    def step(self, state: State, signals: Signals) -> State:
        links, nodes, p = self.topology, self.topology.nodes, self.estimation
        inputs = p.tap(signals)
        windows, carries = smooth(state["windows"], state["carries"], inputs, p.window_rate)
        slope = p.slope((inputs - state["windows"])[:, :nodes])
        windows[:, nodes:] += np.where(state["filled"], 0, slope)
        filled = state["filled"] - ((state["filled"] - 2**FILLED_BITS) * p.window_rate >> SMOOTH_BITS)
        seen = state | {"windows": windows, "carries": carries, "filled": filled}
        target = slope - windows[:, nodes:]
        regressors = windows[:, links.neighbour] - windows[:, links.owner]
        free = round_shift(links.total(state["fast_coefficients"] * regressors), COEFFICIENT_BITS)
        prediction = np.clip(free, -p.target_max, p.target_max)

        new, clipped = self._fast_turn(state, regressors, target)
        if (due := state[CLOCK] % p.slow_every == 0).any():
            slow, slow_clipped = self._slow_turn(seen, regressors, target)
            new |= {name: np.where(due, codes, state[name]) for name, codes in slow.items()}
            clipped += due * slow_clipped
        new["chemical"] = self._spread(state["chemical"], inputs[:, :nodes])
        new["angles"] = self._turned(state | new)
        new[CLOCK] = np.where(state[CLOCK] < p.clock_period - 1, state[CLOCK] + 1, 0)
        new["age"] = count_up(state["age"], 1)

        after = seen | {name: np.where(state[FREEZE], state[name], codes) for name, codes in new.items()}
        clipped = np.where(state[FREEZE], 0, clipped) + (prediction != free).sum(axis=1, keepdims=True)
        parts = after | {"target": target, "prediction": prediction}
        return after | {
            CLIPPED: count_up(state[CLIPPED], clipped),
            OUT: np.hstack([rescale(parts[part], lift) for part, lift in self.lifts.items()]),
        }

    def _averaged(self, estimator: str, rate: int, state: State, regressors: Ints, target: Ints) -> State:
        """Each node's moments after one more sample."""
        names = f"{estimator}_moments", f"{estimator}_scale"
        all_moments, scales = (state[name].copy() for name in names)
        rounding = rounding_at(state[CLOCK][..., None])
        for peers in self.topology.peers:
            values = np.dstack([regressors[:, peers.links], target[:, peers.nodes]])
            moments, scale = self._rescaled(all_moments[:, peers.moments], scales[:, peers.nodes, None], values)
            moments = average_moments(moments, values << (self.estimation.top_scale - scale), rate, rounding)
            all_moments[:, peers.moments], scales[:, peers.nodes] = moments, scale[..., 0]
        return dict(zip(names, (all_moments, scales), strict=True))

    def _fast_turn(self, state: State, regressors: Ints, target: Ints) -> tuple[State, Ints]:
        """Each node's ridge regression after one more sample, and how many coefficients were clamped."""
        p, clipped = self.estimation, np.zeros_like(state[CLIPPED])
        new, all_coefficients = (
            self._averaged("fast", p.fast_rate, state, regressors, target),
            state["fast_coefficients"].copy(),
        )
        for peers in self.topology.peers:
            moments, scale = new["fast_moments"][:, peers.moments], new["fast_scale"][:, peers.nodes, None]
            gram, right = moments[..., : triangle(peers.degree)], moments[..., triangle(peers.degree) : -1]
            trace = gram[..., diagonal_of(peers.degree)].sum(axis=2, keepdims=True)
            floor = p.floor >> np.minimum(2 * (scale - p.lowest_scale), 31)
            ridge = np.maximum(ridge_of(trace, p.ridge_shares["fast"][peers.degree]) + floor, RIDGE_CODE_MIN)
            ridge = np.where(regressors[:, peers.links].any(axis=2, keepdims=True), ridge, HOLD)
            coefficients = all_coefficients[:, peers.links]
            for _ in range(p.sweeps):
                coefficients, clamped = SWEEP(coefficients, gram, right, ridge)
                clipped += clamped.sum(axis=1)
            all_coefficients[:, peers.links] = coefficients
        return new | {"fast_coefficients": all_coefficients}, clipped

    def _slow_turn(self, state: State, regressors: Ints, target: Ints) -> tuple[State, Ints]:
        """Likewise for the slow estimator, with the weights. `state` has this step's windows."""
        p, links, struct = self.estimation, self.topology, leaks_of(self.topology)
        new, instances = self._averaged("slow", p.slow_rate, state, regressors, target), struct.read(state)
        free, determined = state["slow_coefficients"].copy(), np.zeros_like(target)
        first_weight, gain = Real(p.first_weight, -RATE_BITS), Real(p.noise_gain.mantissa, -p.noise_gain.shift)
        for row, leaks in enumerate(instances):
            constant = Real(state["filled"].item(row), -FILLED_BITS)
            turn = Turn.next(leaks, Real(p.slow_rate, -MOMENT_RATE_BITS), constant, first_weight, gain)
            for i, own, moments in links.places:
                unit = 2 * new["slow_scale"].item(row, i) - MOMENT_BITS
                sample = [*regressors[row, own].tolist(), state["windows"].item(row, i), target.item(row, i)]
                node = Node(
                    i,
                    own,
                    moments=[Real(code, unit) for code in new["slow_moments"][row, moments].tolist()],
                    sample=[Real(code, p.top_scale - MOMENT_BITS) for code in sample],
                    law=[Real(code, -COEFFICIENT_BITS) for code in free[row, own].tolist()],
                    ridge=Real(p.ridge_shares["slow"].item(own.stop - own.start), -SHARE_BITS),
                    floor=Real(p.floor, 2 * p.lowest_scale - MOMENT_BITS),
                    rounding=Real(p.rounding_noise, unit),
                )
                law, determined[row, i] = fitted(leaks, turn, node)
                free[row, own] = [coefficient.code(-COEFFICIENT_BITS, INT32_MAX) for coefficient in law]
        coefficients = np.clip(free, -SWEEP.limit, SWEEP.limit)
        weights = round_shift(coefficients[:, links.links_of_edges].sum(axis=2), 1)
        new |= {
            "slow_coefficients": coefficients,
            "weights": weights,
            DETERMINED: determined[:, links.edges].min(axis=2),
        }
        return new | struct.written(instances), (coefficients != free).sum(axis=1, keepdims=True)

    def _rescaled(self, moments: Ints, scale: Ints, values: Ints) -> tuple[Ints, Ints]:
        """The scale rises at once to hold the values, and sinks a step at a time while the moments have room."""
        p = self.estimation
        old = np.clip(scale, p.lowest_scale, p.top_scale)  # it starts below, and a checkpoint may hold any
        needed = p.top_scale - MOMENT_BITS + bit_length(abs(values).max(axis=2, keepdims=True))
        roomy = abs(moments).max(axis=2, keepdims=True) < ROOMY
        new = np.maximum(np.maximum(old - roomy, needed), p.lowest_scale)
        bits = 2 * np.maximum(new - old, 0)
        return np.where(new < old, 4 * moments, round_shift(moments, bits)), new

    def _spread(self, chemical: Ints, observed: Ints) -> Ints:
        """The change is rounded down, so that a chemical which decays reaches zero and closes the gate."""
        links, p = self.topology, self.chemistry
        own, other = chemical[:, links.owner], chemical[:, links.neighbour]
        inflow = links.total(p.diffusion * (other - own) + p.wind * np.where(p.wind > 0, own, other))
        root = np.minimum(p.release(np.maximum(abs(observed) - p.threshold, 0)), RELEASE_ROOT_MAX)
        change = (inflow - p.decay * chemical + root * root) >> RATE_BITS
        return np.asarray(np.clip(chemical + change, 0, CHEMICAL_CODE_MAX))

    def _turned(self, state: State) -> Ints:
        links, p, chemical = self.topology, self.turning, state["chemical"]
        top = chemical.max(axis=1, keepdims=True)
        spare = np.maximum(bit_length(top) - DIVISOR_BITS, 0)
        strength = (chemical >> spare << STRENGTH_BITS) // np.maximum(top >> spare, 1)
        level = np.maximum(strength - p.gate, 0) * p.gate_slope >> STRENGTH_BITS
        opening = np.clip(state["age"] - p.wait, 0, p.ramp) * p.ramp_slope
        gate = ((level**4 >> RATE_BITS) * opening >> RATE_BITS)[..., None]

        angles = state["angles"].reshape(len(chemical), -1, 3)
        pulls = np.maximum(state["weights"], 0)[:, links.edge, None] * angles[:, links.neighbour]
        move = round_shift(p.pull * unit_codes(links.total(pulls)) + p.drift * (p.heading - angles), BITS)
        turned = unit_codes(angles + round_shift(gate * move, RATE_BITS))
        return np.where(gate > 0, turned, angles).reshape(len(chemical), -1)

    def in_c(self) -> CLayer:
        return c_layer(self)

    def __str__(self) -> str:
        shape = f"a lattice of {self.topology.nodes} nodes and {len(self.topology.edges)} edges"
        return f"{self.name}: {shape} from {self.estimation.tap.source}; emits {', '.join(self.lifts)} as {self.format}"


def unit_codes(vectors: Ints) -> Ints:
    """Vectors of any length below 2^61, as unit vectors in Q28. A zero vector stays zero."""
    largest = abs(vectors).max(axis=-1, keepdims=True)
    excess = np.where(largest >> 32, 32 + bit_length(largest >> 32), bit_length(largest)) - BITS
    scaled = vectors << np.maximum(-excess, 0) >> np.maximum(excess, 0)
    square = (scaled * scaled).sum(axis=-1, keepdims=True) >> (2 * BITS - ROOT_BITS)
    inverse = np.where(square < ROOT_SPLIT, *ROOT_GUESSES)
    for _ in range(ROOT_STEPS):
        near_one = (square * inverse >> (ROOT_BITS + 1)) * inverse >> (ROOT_BITS - 1)
        inverse = inverse * ((3 << ROOT_BITS) - near_one) >> (ROOT_BITS + 1)
    return np.where(largest > 0, np.clip(round_shift(scaled * inverse, ROOT_BITS), -ONE, ONE), 0)
