"""The lattice in float."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Floats, Signals, State, zero_state
from ntc.ir.formats import Format
from ntc.ir.graph import OneSource
from ntc.ir.learner import FREEZE, Learner
from ntc.ir.program import IntLayer
from ntc.ops.estimators.averages import MOMENT_BITS
from ntc.ops.estimators.holding import DETERMINED, rounding_noise
from ntc.ops.estimators.triangles import pairs
from ntc.ops.generator import CLOCK
from ntc.ops.lattice.conductances import Node, Turn, fitted, leaks_of
from ntc.ops.lattice.parameters import (
    CHEMICAL_MAX,
    COEFFICIENT_MAX,
    RIDGE_ROWS_MIN,
    SCALE_MAX,
    LatticeSettings,
    learned_sizes,
)
from ntc.ops.lattice.quantise import quantise
from ntc.ops.lattice.topology import unit

RIDGE_MIN = 1e-30  # beside moments of about 1: a silent node's equations stay solvable
SIGNAL_MIN = 2.0**-120  # a smaller difference counts as none, before the moments run out of scale
CHEMICAL_MIN = 1e-9  # below this, the strongest node no longer counts as strong


@dataclass(frozen=True, eq=False)
class Lattice(LatticeSettings, OneSource, Learner):
    """The input is each node's observation o, then each node's drive I. With A the window of a signal:

    target      y_i = dA(o_i)/dt - A(I_i)
    prediction  sum_j a_ij (A(o_j) - A(o_i)) over the neighbours j, from the fast coefficients before they see y
    weights     the mean of the slow coefficients at an edge's two ends, which allow for a leak
    determined  1 for an edge if the recent data determines the slow coefficients of both its ends
    chemical    released where |o| is large; it diffuses, decays and is moved by the wind
    angles      unit vectors that turn to their neighbours', by the weights, where the chemical is strongest

    Windows start at zero, so the first sample looks like a jump of the field. It is entered as a drive too: the two
    fade alike, and cancel in the target.
    A node that differs from no neighbour keeps its coefficients, so a silence of any length loses nothing. The slow
    ones are also held through any other rest.

    A node's moments are held as m 4^scale, with m within +-1. In float that changes no result; it lets the integer
    model follow any size of signal, and lets the two exchange checkpoints.
    """

    @property
    def reads_own_steps(self) -> bool:
        return True

    @property
    def alike_values(self) -> int:
        return self.topology.nodes

    @property
    def learned(self) -> tuple[str, ...]:
        return tuple(learned_sizes(self.topology))

    @property
    def controls(self) -> tuple[str, ...]:
        return (FREEZE,)

    @property
    def identity(self) -> Mapping[str, Array]:
        numbers = {"nodes": self.topology.nodes, "edges": self.topology.edges, "dt": self.dt, "rate": self.rate}
        return {name: np.array(value) for name, value in numbers.items()}

    def initial(self, batch: int) -> State:
        sizes = {OUT: self.size, FREEZE: 1, "windows": 2 * self.topology.nodes, "filled": 1}
        state = zero_state(batch, sizes | learned_sizes(self.topology))
        return state | {"angles": np.tile(self.start_angles.ravel(), (batch, 1))}

    def step(self, state: State, signals: Signals) -> State:
        inputs = signals[self.source]
        return self.advance(state, inputs, inputs[:, : self.topology.nodes])

    def advance(self, state: State, inputs: Floats, stimulus: Floats) -> State:
        """A step in which `stimulus` releases the chemical. A device has only its observations for that."""
        links, nodes = self.topology, self.topology.nodes
        lead = inputs - state["windows"]
        windows, slope = state["windows"] + self.shares["fast"] * lead, self.slope_gain * lead[:, :nodes]
        windows[:, nodes:] += np.where(state["filled"], 0, slope)
        seen = state | {"windows": windows, "filled": state["filled"] + self.shares["fast"] * (1 - state["filled"])}
        target = slope - windows[:, nodes:]
        regressors = windows[:, links.neighbour] - windows[:, links.owner]
        # Rounding stops a window short of a constant input, by up to half a unit in the last place over its share.
        rounding = 2 * np.spacing(abs(windows[:, links.owner])) / self.shares["fast"]
        regressors = np.where(abs(regressors) > rounding + SIGNAL_MIN, regressors, 0)
        prediction = links.total(state["fast_coefficients"] * regressors)

        new = self.swept("fast", state, regressors, target)
        if (due := state[CLOCK] % self.slow_every == 0).any():
            slow = self.slow_turn(seen, regressors, target)
            new |= {name: np.where(due, values, state[name]) for name, values in slow.items()}
        new["chemical"] = self._spread(state["chemical"], stimulus)
        new["angles"] = self._turned(state | new)
        new |= {CLOCK: (state[CLOCK] + 1) % self.clock_period, "age": state["age"] + 1}

        after = seen | {name: np.where(state[FREEZE], state[name], values) for name, values in new.items()}
        parts = after | {"target": target, "prediction": prediction}
        return after | {OUT: np.hstack([parts[part] for part in self.outputs])}

    def _averaged(self, estimator: str, state: State, regressors: Floats, target: Floats) -> State:
        """Each node's moments after one more sample."""
        names = f"{estimator}_moments", f"{estimator}_scale"
        moments, scales = (state[name].copy() for name in names)
        for peers in self.topology.peers:
            rows, columns = pairs(peers.degree + 1)
            values = np.dstack([regressors[:, peers.links], target[:, peers.nodes] / self.target_unit])
            true = moments[:, peers.moments] * 4 ** scales[:, peers.nodes, None]
            true += self.shares[estimator] * (values[..., rows] * values[..., columns] - true)
            scale = np.clip((np.frexp(abs(true).max(axis=2))[1] + 1) // 2, -SCALE_MAX, SCALE_MAX)
            scales[:, peers.nodes], moments[:, peers.moments] = scale, true / 4.0 ** scale[..., None]
        return dict(zip(names, (moments, scales), strict=True))

    def swept(self, estimator: str, state: State, regressors: Floats, target: Floats) -> State:
        """Each node's ridge regression after one more sample."""
        new = self._averaged(estimator, state, regressors, target)
        (moments, scales), coefficients = new.values(), state[f"{estimator}_coefficients"].copy()
        for peers in self.topology.peers:
            degree, (rows, columns), size = peers.degree, pairs(peers.degree + 1), 4.0 ** scales[:, peers.nodes]
            full = np.empty((*size.shape, degree + 1, degree + 1))
            full[..., rows, columns] = full[..., columns, rows] = moments[:, peers.moments] * size[..., None]
            gram, right = full[..., :-1, :-1], full[..., :-1, -1]
            ridge = self.ridges[estimator] * np.trace(gram, axis1=2, axis2=3) / max(degree, RIDGE_ROWS_MIN) + self.floor
            ridge = np.maximum(ridge, RIDGE_MIN * size)
            matrix, last = gram + ridge[..., None, None] * np.eye(degree), coefficients[:, peers.links]
            informed = regressors[:, peers.links].any(axis=2, keepdims=True)
            coefficients[:, peers.links] = np.where(informed, self.solved(matrix, right * self.target_unit, last), last)
        return new | {f"{estimator}_coefficients": coefficients}

    def slow_turn(self, state: State, regressors: Floats, target: Floats) -> State:
        """The slow estimator after one more sample, and the weights. `state` has this step's windows."""
        links, struct, rate, unit = self.topology, leaks_of(self.topology), self.shares["slow"], self.target_unit
        new, instances = self._averaged("slow", state, regressors, target), struct.read(state)
        laws, determined = state["slow_coefficients"] / unit, np.zeros_like(target)
        for row, leaks in enumerate(instances):
            turn = Turn.next(leaks, rate, float(state["filled"][row, 0]), self.first_weight, self.noise_gain)
            for i, own, moments in links.places:
                size = 4.0 ** float(new["slow_scale"][row, i])
                node = Node(
                    i,
                    own,
                    moments=(new["slow_moments"][row, moments] * size).tolist(),
                    sample=[*regressors[row, own].tolist(), state["windows"].item(row, i), target.item(row, i) / unit],
                    law=laws[row, own].tolist(),
                    ridge=self.slow_ridge / max(own.stop - own.start, RIDGE_ROWS_MIN),
                    floor=self.floor,
                    rounding=rounding_noise(rate) * size / 2**MOMENT_BITS,
                )
                laws[row, own], determined[row, i] = fitted(leaks, turn, node)
        coefficients = np.clip(laws, -COEFFICIENT_MAX, COEFFICIENT_MAX) * unit
        weights = coefficients[:, links.links_of_edges].mean(axis=2)
        new |= {
            "slow_coefficients": coefficients,
            "weights": weights,
            DETERMINED: determined[:, links.edges].min(axis=2),
        }
        return new | struct.written(instances)

    def solved(self, matrix: Floats, right: Floats, last: Floats) -> Floats:
        """The device's sweeps from the last coefficients.

        Neighbours' regressors are nearly alike, so a few sweeps stay well short of the exact solution. A float model
        that solved exactly would not be the one that ships.
        """
        divisors = 2 ** np.ceil(np.log2(np.diagonal(matrix, axis1=-2, axis2=-1)))
        coefficients, limit = last.copy(), COEFFICIENT_MAX * self.target_unit
        for j in [*range(last.shape[-1])] * self.sweeps:
            move = (right[..., j] - np.vecdot(matrix[..., j, :], coefficients)) / divisors[..., j]
            coefficients[..., j] = np.minimum(np.maximum(coefficients[..., j] + move, -limit), limit)
        return coefficients

    def _spread(self, chemical: Floats, stimulus: Floats) -> Floats:
        links, wind = self.topology, self.wind_along_links
        own, other = chemical[:, links.owner], chemical[:, links.neighbour]
        inflow = links.total(self.diffusion * (other - own) + wind * np.where(wind > 0, own, other))
        released = self.release * np.maximum(abs(stimulus) - self.threshold, 0) ** 2
        return np.asarray(np.clip(chemical + self.dt * (inflow + released - self.decay * chemical), 0, CHEMICAL_MAX))

    def _turned(self, state: State) -> Floats:
        links, chemical = self.topology, state["chemical"]
        angles = state["angles"].reshape(len(chemical), -1, 3)
        strength = chemical / np.maximum(chemical.max(axis=1, keepdims=True), CHEMICAL_MIN)
        opening = np.clip((state["age"] - self.wait) / self.ramp, 0, 1)
        gate = opening * np.maximum((strength - self.gate) / (1 - self.gate), 0) ** 4
        consensus = unit(links.total(np.maximum(state["weights"], 0)[:, links.edge, None] * angles[:, links.neighbour]))
        move = self.pull * consensus + self.drift * (unit(self.wind) - angles)
        return unit(angles + gate[..., None] * move).reshape(len(chemical), -1)

    def gauges(self, state: State) -> dict[str, Array]:
        return {"chemical": state["chemical"], "alignment": self.topology.alignment(state["angles"]).mean(axis=1)}

    def lower(self, formats: Mapping[str, Format]) -> IntLayer:
        return quantise(self.name, self.size, self, formats)

    def __str__(self) -> str:
        return f"{self.name}: a lattice of {self.topology.nodes} nodes and {len(self.topology.edges)} edges"
