"""A chain in float, in its physical and its modal coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntc.ir.arrays import Array, Floats, State


@dataclass(frozen=True, eq=False)
class Dynamics:
    """One step of a synapse with the update x: v += change @ v + feed * x. Its weight is then view @ v."""

    names: tuple[str, ...]
    change: Floats
    feed: Floats
    view: Floats

    def advance(self, state: State, updates: Floats, bound: float = np.inf) -> State:
        values = np.stack([state[name] for name in self.names], axis=-1)
        values = values + (values @ self.change.T + updates[..., None] * self.feed)
        return {name: np.clip(values[..., k], -bound, bound) for k, name in enumerate(self.names)}

    def weights(self, state: State) -> Floats:
        return np.asarray(sum(share * state[name] for name, share in zip(self.names, self.view, strict=True) if share))


PLAIN = Dynamics(("u1",), np.zeros((1, 1)), np.ones(1), np.ones(1))
"""One variable that adds up its updates."""


@dataclass(frozen=True, eq=False)
class Chain:
    """C_k du_k/dt = g_(k-1) (u_(k-1) - u_k) + g_k (u_(k+1) - u_k), with u_(m+1) = 0 and time in steps.

    A step solves this exactly, and then adds the update to u_1, which is the weight.
    """

    capacitances: Floats
    conductances: Floats

    @staticmethod
    def geometric(states: int, first_conductance: float = 1 / 8) -> "Chain":
        doubling = np.exp2(np.arange(states, dtype=np.float64))
        return Chain(doubling, first_conductance / doubling)

    def __len__(self) -> int:
        return len(self.capacitances)

    @cached_property
    def flow(self) -> Floats:
        """du/dt = flow @ u"""
        g = self.conductances
        laplacian = np.diag(g + np.append(0, g[:-1])) - np.diag(g[:-1], 1) - np.diag(g[:-1], -1)
        return np.asarray(-laplacian / self.capacitances[:, None])

    @cached_property
    def linked(self) -> Floats:
        """The change in a step if each link relaxes exactly, and as if alone. Only neighbours take part."""
        rates = self.conductances * (1 / self.capacitances + np.append(1 / self.capacitances[1:], 0))
        return Chain(self.capacitances, self.conductances * -np.expm1(-rates) / rates).flow

    @cached_property
    def modes(self) -> tuple[Floats, Floats]:
        """Each mode's rate of decay, the fastest first, and the matrix that takes modes to physical variables."""
        root = np.sqrt(self.capacitances / self.capacitances[0])[:, None]
        rates, vectors = np.linalg.eigh(self.flow * root / root.T)
        return -rates, vectors * np.where(vectors[0] < 0, -1, 1) / root

    @property
    def lifetime(self) -> float:
        """The slowest time constant, in steps."""
        return float(1 / self.modes[0][-1])

    def response(self, ages: Array) -> Floats:
        """The weight so many steps after an update of 1."""
        rates, shapes = self.modes
        return np.asarray(np.exp(-np.multiply.outer(ages, rates)) @ shapes[0] ** 2)

    @cached_property
    def physical(self) -> Dynamics:
        from scipy.linalg import expm

        # The corner of this exponential is expm(flow) - 1, without the cancellation that would spoil slow rates.
        states, first = len(self), np.eye(len(self))[0]
        change = expm(np.block([[self.flow, self.flow], [np.zeros((states, 2 * states))]]))[:states, states:]
        return Dynamics(self._names("u"), change, first, first)

    @cached_property
    def modal(self) -> Dynamics:
        rates, shapes = self.modes
        return Dynamics(self._names("z"), np.diag(np.expm1(-rates)), shapes[0], shapes[0])

    def covariance(self, modal: bool, kicks: Floats, steps: float = np.inf) -> Floats:
        """Of the variables, so many steps from rest, if each step adds noise with the covariance `kicks`."""
        rates, shapes = self.modes
        basis = np.eye(len(self)) if modal else shapes
        inverse = basis if modal else shapes.T * self.capacitances / self.capacitances[0]
        decay = -np.add.outer(rates, rates)
        return np.asarray(basis @ (inverse @ kicks @ inverse.T * np.expm1(decay * steps) / np.expm1(decay)) @ basis.T)

    def deviations(self, modal: bool = False) -> Floats:
        """The stationary standard deviation of each variable, under updates of +1 or -1 at random."""
        feed = self.modal.feed if modal else np.eye(len(self))[0]
        return np.sqrt(self.covariance(modal, np.outer(feed, feed)).diagonal())

    def _names(self, letter: str) -> tuple[str, ...]:
        return tuple(f"{letter}{k + 1}" for k in range(len(self)))
