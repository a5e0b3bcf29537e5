"""Neurons from the literature: each as a cell's step, and as a NumPy loop over its published equations.

A loop takes each sum of synapses as [steps, neurons], and the parameters by name, and yields the spikes of each step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Cell:
    step: str
    loop: Callable
    parameters: dict  # the range from which each is drawn
    drive: float = 1
    affine: bool = True
    sums: tuple = ()
    start: dict = field(default_factory=dict)


def adlif(currents, alpha, beta, a, b):
    """Bittar and Garner 2022."""
    u = w = s = 0
    for current in currents:
        w = beta * w + a * u + b * s
        u = alpha * (u - s) + (1 - alpha) * (current - w)
        yield (s := (u - 1 > 0) * 1.0)


def alif(currents, tau, tau_a, beta):
    """Bellec et al. 2020, with a step of 1."""
    v = trace = z = 0
    for current in currents:
        trace = np.exp(-1 / tau_a) * trace + z
        v = np.exp(-1 / tau) * v + current - z * 0.8
        yield (z := np.heaviside(v - (0.8 + beta * trace), 0))


def two_compartments(currents, back, forward, gamma):
    """TC-LIF, Zhang et al. 2024: a dendrite and a soma, which inhibit and excite one another."""
    dendrite = soma = s = 0
    for current in currents:
        dendrite = 0.95 * dendrite + back * soma + current - gamma * s
        soma = 0.9 * soma + forward * dendrite - 1.5 * s
        yield (s := (soma >= 1.5) * 1.0)


def resonator(currents, kept, cosine):
    """Izhikevich 2001, in complex numbers and exact over a step."""
    state = 0j
    for current in currents:
        state = state * kept * np.exp(1j * np.arccos(cosine)) + current
        yield state.imag > 1


def izhikevich(currents, a, d):
    """Izhikevich 2003, by Euler's method in steps of 0.5 ms."""
    v, u = np.full(len(a), -65.0), np.full(len(a), -13.0)
    for current in currents:
        v = v + 0.5 * (0.04 * v * v + 5 * v + 140 - u + current)
        u = u + 0.5 * a * (0.2 * v - u)
        fired = v >= 30
        v[fired], u[fired] = -65, (u + d)[fired]
        yield fired


def refractory(currents, decay):
    """A LIF neuron that is held at 0 for three steps, kept here by the time of its last spike."""
    v, last = 0, np.full(len(decay), -10)
    for time, current in enumerate(currents):
        v = (decay * v + current) * (time - last > 3)
        last[v > 1] = time
        yield v > 1


def gated(currents, gates, threshold):
    """The gated spiking unit of Hao et al. 2024: a forget gate mixes the membrane and the input."""
    c = 0
    for current, gate in zip(currents, gates, strict=True):
        forget = 1 / (1 + np.exp(-gate))
        c = forget * c + (1 - forget) * current
        yield c >= threshold


CELLS = {
    "adlif": Cell(
        "w = beta * w + a * u + b * z\nu = alpha * (u - z) + (1 - alpha) * (x - w)\nz = u > 1",
        adlif,
        {"alpha": (0.82, 0.96), "beta": (0.96, 0.99), "a": (0, 1), "b": (0, 2)},
        drive=12,
    ),
    "alif": Cell(
        "a = exp(-1 / tau_a) * a + z\nv = exp(-1 / tau) * v + x - 0.8 * z\nz = v > 0.8 + beta * a",
        alif,
        {"tau": (5, 20), "tau_a": (50, 200), "beta": (0.05, 0.3)},
    ),
    "two compartments": Cell(
        "d = 0.95 * d + back * v + x - gamma * z\nv = 0.9 * v + forward * d - 1.5 * z\nz = v >= 1.5",
        two_compartments,
        {"back": (-0.3, -0.1), "forward": (0.2, 0.4), "gamma": (0.2, 0.6)},
    ),
    "resonate and fire": Cell(
        "sine = (1 - cosine**2) ** 0.5\nturned = kept * (cosine * u - sine * v) + x\n"
        "v = kept * (sine * u + cosine * v)\nu = turned\nz = v > 1",
        resonator,
        {"kept": (0.9, 0.98), "cosine": (0.6, 0.95)},
    ),
    "izhikevich": Cell(
        "v += 0.5 * (0.04 * v**2 + 5 * v + 140 - u + x)\nu += 0.5 * a * (0.2 * v - u)\nz = v >= 30\n"
        "v = where(z, -65, v)\nu += d * z",
        izhikevich,
        {"a": (0.02, 0.1), "d": (2, 8)},
        drive=30,
        affine=False,
        start={"v": -65, "u": -13},
    ),
    "refractory": Cell(
        "v = where(rest > 0, 0, decay * v + x)\nz = v > 1\nrest = where(z, 3, max(rest - 1, 0))",
        refractory,
        {"decay": (0.7, 0.95)},
    ),
    "gated": Cell(
        "keep = sigmoid(f)\nv = keep * v + (1 - keep) * x\nz = v >= threshold",
        gated,
        {"threshold": (0.4, 0.8)},
        affine=False,
        sums=("f",),
    ),
}
