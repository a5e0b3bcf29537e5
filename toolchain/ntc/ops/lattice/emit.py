"""What the lattice's template gets: its tables, its arrays and its kernels."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from ntc.ir.c_layer import Buffer, CLayer, Constant, Kernel, per_neuron
from ntc.ir.learned import CLIPPED
from ntc.ops.estimators.averages import GOLDEN, MOMENTS, SMOOTH
from ntc.ops.estimators.factors import FACTOR
from ntc.ops.estimators.holding import DETERMINED
from ntc.ops.estimators.real import REALS, Real
from ntc.ops.estimators.solver import RIDGE_OF
from ntc.ops.estimators.triangles import triangle
from ntc.ops.fixed import Factor
from ntc.ops.generator import CLOCK
from ntc.ops.lattice import constants
from ntc.ops.lattice.conductances import C, leaks_of
from ntc.ops.lattice.parameters import ESTIMATORS, Output, output_sizes

if TYPE_CHECKING:
    from ntc.ops.lattice.integer import IntLattice

UNIT_VECTOR = Kernel("unit_vector", "lattice/unit_vector.c.j2")
BYTES = ("_scale", DETERMINED)  # how the names of variables end whose elements take one
ESTIMATOR_PARTS = {
    "moments": "node after node, the lower triangle of the products of its regressors and target, Q30",
    "scale": "a node's moments are in units of 4^scale",
    "coefficients": "by link",
}
MEANINGS = {
    "windows": "of the observations, then of the drives",
    "carries": "what rounding dropped from each window",
    "filled": "the window of a constant 1, Q30",
    **{f"{kind}_{part}": meaning for kind in ESTIMATORS for part, meaning in ESTIMATOR_PARTS.items()},
    "weights": "by edge",
    DETERMINED: "by edge: 1 while the recent data determines its weight",
    "chemical": "Q28",
    "angles": "three to a node, Q28",
    CLOCK: "steps learned, around a period",
    "age": "steps learned, up to the highest int32_t",
    CLIPPED: "coefficients and predictions that were clamped",
}


@dataclass(frozen=True)
class LatticeInC:
    layer: "IntLattice"
    degree: int  # the most links of a node
    formats: ModuleType = constants
    golden: int = GOLDEN

    @property
    def sample_length(self) -> int:
        """A regressor for each link, and the target."""
        return self.degree + 1

    @property
    def channels(self) -> int:
        """Of the slow estimator, which also has the node's level."""
        return self.degree + 2

    @property
    def moment_count(self) -> int:
        return triangle(self.sample_length)

    @property
    def numbers(self) -> dict[str, Real]:
        return {name: Real.of(value) for name, value in vars(C).items()}

    @property
    def leaks(self) -> dict[str, int]:
        """Where each member starts."""
        return leaks_of(self.layer.topology).starts

    @property
    def parts(self) -> list[tuple[Output, int, int, int]]:
        """Of the output: each one's name, the bits by which it is raised, where it starts, and its length."""
        lengths = [output_sizes(self.layer.topology)[part] for part in self.layer.lifts]
        return [(part, lift, sum(lengths[:k]), lengths[k]) for k, (part, lift) in enumerate(self.layer.lifts.items())]


def c_layer(layer: "IntLattice") -> CLayer:
    nodes, word = layer.topology.nodes, np.dtype(np.int32)
    context, reals = LatticeInC(layer, int(layer.topology.degrees.max())), leaks_of(layer.topology).buffers
    variables = {
        name: reals.get(name) or Buffer(np.dtype(np.int8) if name.endswith(BYTES) else word, length, MEANINGS[name])
        for name, length in layer.variables.items()
    }
    scratch = {
        "observed": Buffer(word, nodes, "in the format of its window"),
        "target": Buffer(word, nodes, "of each node's law"),
        "prediction": Buffer(word, nodes, "of the target"),
        "spare": Buffer(word, 3 * nodes, "new values, while the old ones are still read"),
        "reals": Buffer(word, 2 * triangle(context.channels), "a node's slow moments as mantissas and exponents"),
    }
    tables = _graph(layer) | _estimation(layer.estimation) | _shaping(layer.chemistry, layer.turning)
    sweep, size = constants.SWEEP.up_to(context.degree), context.sample_length
    kernels = (SMOOTH, MOMENTS.up_to(size), RIDGE_OF, *sweep.kernels, UNIT_VECTOR, *REALS, FACTOR.up_to(size))
    return CLayer("lattice/step.c.j2", context, tables, variables, scratch, kernels)


def _graph(layer: "IntLattice") -> dict[str, Constant]:
    links = layer.topology
    return {
        "degree": Constant.of(links.degrees, "by node. Its links follow those of the node before", np.uint8),
        "neighbour": Constant.of(links.neighbour, "by link", np.uint16),
        "edge": Constant.of(links.edge, "by link", np.uint16),
    }


def _estimation(p: constants.Estimation) -> dict[str, Constant]:
    return {
        "widen": per_neuron(p.tap.scales, "from the source's codes to the windows'", len(p.tap.scales) // 2),
        "widen_shift": Constant.of(p.tap.shift, "the fractional bits of widen", np.uint32),
        **_factor("slope", p.slope, "from an observation's lead over its window to the target"),
        "target_max": Constant.of(p.target_max, "no target passes this; predictions are clamped to it"),
        "window_rate": Constant.of(p.window_rate, "Q31"),
        "fast_rate": Constant.of(p.fast_rate, "Q32"),
        "slow_rate": Constant.of(p.slow_rate, "Q32"),
        "slow_every": Constant.of(p.slow_every, "steps", np.uint32),
        "clock_period": Constant.of(p.clock_period, "a multiple of slow_every"),
        "top_scale": Constant.of(p.top_scale, "at which values enter the moments unshifted"),
        "lowest_scale": Constant.of(p.lowest_scale, "of the moments"),
        "ridge_floor": Constant.of(p.floor, "at the lowest scale"),
        **{f"{kind}_ridge": Constant.of(p.ridge_shares[kind], "of the trace, by degree, Q31") for kind in ESTIMATORS},
        **_factor("noise_gain", p.noise_gain, "white noise's mean square in a regressor, over that in the target"),
        "first_weight": Constant.of(p.first_weight, "of the slow memory, past which a fit is judged, Q30"),
        "rounding_noise": Constant.of(p.rounding_noise, "above what rounding leaves in a slow moment"),
        "sweeps": Constant.of(p.sweeps, "of the solver, for each sample", np.uint32),
    }


def _shaping(chemistry: constants.Chemistry, turning: constants.Turning) -> dict[str, Constant]:
    return {
        "diffusion": Constant.of(chemistry.diffusion, "per step, Q30"),
        "decay": Constant.of(chemistry.decay, "per step, Q30"),
        "wind": Constant.of(chemistry.wind, "along each link, per step, Q30"),
        "threshold": Constant.of(chemistry.threshold, "past which an observation releases chemical"),
        **_factor("release", chemistry.release, "from that excess to the square root of the release, Q29"),
        "start_angles": Constant.of(turning.start_angles, "Q28"),
        "heading": Constant.of(turning.heading, "the wind's direction, Q28"),
        "pull": Constant.of(turning.pull, "toward the neighbours, Q28"),
        "drift": Constant.of(turning.drift, "toward the heading, Q28"),
        "gate": Constant.of(turning.gate, "the share of the strongest chemical past which a node turns, Q15"),
        "gate_slope": Constant.of(turning.gate_slope, "1 / (1 - gate), Q15"),
        "wait": Constant.of(turning.wait, "the age at which the gate starts to open"),
        "ramp": Constant.of(turning.ramp, "the steps that it takes to open"),
        "ramp_slope": Constant.of(turning.ramp_slope, "1 / ramp, Q30"),
    }


def _factor(name: str, factor: Factor, meaning: str) -> dict[str, Constant]:
    shift = Constant.of(factor.shift, f"the fractional bits of {name}", np.uint32)
    return {name: Constant.of(factor.mantissa, meaning), f"{name}_shift": shift}
