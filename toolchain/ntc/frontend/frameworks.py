"""How each framework steps the neurons that it exports. docs/conventions.md has the same facts as a table."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ntc.frontend import nir_edits
from ntc.frontend.nir_file import NEURON_FIELDS, NirFile, Node
from ntc.ir.arrays import Floats

ONE = np.ones(1)
FILE_PRECISION = 1e-5  # relative; files hold float32, some of it after a few roundings

Options = dict[str, tuple[Any, ...]]
"""The values that a framework allows for each key of a node, its default first."""


class Filter(NamedTuple):
    """y = decay * y + gain * x"""

    decay: Floats = ONE
    gain: Floats = ONE


def _close(a: Floats | float, b: Floats | float) -> bool:
    return bool(np.allclose(a, b, rtol=10 * FILE_PRECISION, atol=0))


def _euler(dt: float, tau: Floats, r: Floats) -> Filter:
    """Where r = tau/dt the exporter meant a gain of 1, also if both are infinite; likewise a decay of 0."""
    gain, decay = r * dt / tau, 1 - dt / tau
    meant_one = (abs(gain - 1) < FILE_PRECISION) | (np.isinf(tau) & np.isinf(r))
    return Filter(np.where(abs(decay) < FILE_PRECISION / 10, 0, decay), np.where(meant_one, 1, gain))


class Framework:
    """NIR's own equations by forward Euler. Subclasses say where a framework departs from them."""

    name: ClassVar[str] = "nir"
    exports: ClassVar[tuple[str, ...]] = tuple(NEURON_FIELDS)
    dt_meaning: ClassVar[str | None] = "the step of the forward Euler update"  # None if it has no step
    default_dt: ClassVar[float | None] = None
    spiking_options: ClassVar[Options] = {"reset": ("zero",), "fire": (">",), "multi_spike": (False,)}
    drops: ClassVar[str] = ""  # what its exporter loses, beyond the keys that a recording can settle
    without_default: ClassVar[tuple[str, ...]] = ()  # keys that must be stated or recorded
    sends_late: ClassVar[bool] = False  # whether other layers get a layer's spikes a step late

    def as_computed(self, file: NirFile, stated_dt: float | None) -> NirFile:
        dt = self.sends_late and self.dt([node for node in file.nodes.values() if node.is_neuron], stated_dt)
        return nir_edits.with_late_spikes(file, dt) if dt else file

    def dt(self, nodes: Sequence[Node], stated: float | None) -> float | None:
        return stated or self.default_dt

    def options(self, node: Node, dt: float) -> Options:
        return {**(self.spiking_options if node.fires else {}), "floor": (None,)}

    def doubt(self, node: Node, tau: Floats, dt: float) -> str | None:
        """Why a leaky node does not look like this framework's work."""
        return None

    def integrator(self, node: Node, dt: float) -> Filter:
        gain = node.fields["r"] * dt
        return Filter(gain=np.where(abs(gain - 1) < FILE_PRECISION, 1, gain))

    def membrane(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return _euler(dt, tau, node.fields["r"])

    def synapse(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return _euler(dt, tau, node.get("w_in", 1))

    def start(self, node: Node) -> Floats:
        return np.zeros(1)


class _GainOfR(Framework):
    """For frameworks whose integrators add their input with no step in it."""

    def integrator(self, node: Node, dt: float) -> Filter:
        return Filter(gain=node.fields["r"])


class SnnTorch(_GainOfR):
    name = "snntorch"
    drops = "snnTorch does not export graded_spikes_factor, or the padding of an AvgPool2d."
    exports = ("LIF", "CubaLIF")
    dt_meaning = None
    spiking_options: ClassVar[Options] = {
        **Framework.spiking_options,
        "reset": ("subtract_next", "zero", "subtract_guarded", "zero_next", "none", "zero_deferred"),
    }
    without_default = ("reset",)

    def dt(self, nodes: Sequence[Node], stated: float | None) -> float:
        return 1e-4  # fixed in the exporter

    def doubt(self, node: Node, tau: Floats, dt: float) -> str | None:
        return None if _close(node.fields["r"] * dt, tau) else "snnTorch always writes tau/r = 1e-4"

    def membrane(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return _clamped(super().membrane(node, tau, dt, chosen))

    def synapse(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return _clamped(super().synapse(node, tau, dt, chosen))


def _clamped(exported: Filter) -> Filter:
    """The cells clamp a learnt beta or alpha; the exporter does not."""
    return Filter(np.clip(exported.decay, 0, 1), exported.gain)


class Norse(_GainOfR):
    name = "norse"
    drops = "Norse does not export v_reset; if it is not 0, state `nodes: {NAME: {v_reset: ...}}` in net.yaml."
    exports = ("LIF", "CubaLIF", "IF", "LI")
    dt_meaning = "the step used in training and given to to_nir"
    default_dt = 1e-3
    without_default = ("scaled_tau",)

    def options(self, node: Node, dt: float) -> Options:
        """Norse 1.1 multiplies each tau by dt, and earlier exporters did not. No true tau is below dt."""
        options = super().options(node, dt)
        if node.tau is not None:
            certain = dt == 1 or node.tau.min() < dt * (1 - FILE_PRECISION)
            options["scaled_tau"] = (True,) if certain else (False, True)
        return options

    def doubt(self, node: Node, tau: Floats, dt: float) -> str | None:
        plausible = _close(node.fields["r"], 1) and (tau.min() < 1 or dt > 0.01)
        return None if plausible else "Norse writes r = 1, and tau in seconds"

    def membrane(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return _euler(dt**2 if chosen["scaled_tau"] else dt, tau, node.fields["r"])

    def synapse(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return Filter(self.membrane(node, tau, dt, chosen).decay, node.get("w_in", 1))

    def start(self, node: Node) -> Floats:
        return node.get("v_reset" if node.tau is None else "v_leak", 0)


class Sinabs(_GainOfR):
    name = "sinabs"
    drops = "Sinabs does not export tau_syn, MaxSpike or min_v_mem; state the last as `floor` in net.yaml."
    exports = ("LIF", "IF", "LI")
    dt_meaning = None
    spiking_options: ClassVar[Options] = {
        "reset": ("subtract", "zero"),
        "fire": (">=",),
        "multi_spike": (True, False),
    }

    def dt(self, nodes: Sequence[Node], stated: float | None) -> float:
        return 1.0  # tau is counted in steps

    def options(self, node: Node, dt: float) -> Options:
        """min_v_mem can be any number; these are the default, that of `from_model`, and two common ones."""
        floors = (None, -1.0, -float(node.get("v_threshold", 1).max()), 0.0)
        options = {**super().options(node, dt), "floor": tuple(dict.fromkeys(floors))}
        return options if node.tau is None else {**options, "norm_input": (node.fires, not node.fires)}

    def doubt(self, node: Node, tau: Floats, dt: float) -> str | None:
        plausible = _close(node.fields["r"], 1) and tau.max() >= 0.1
        return None if plausible else "Sinabs writes r = 1, and tau in steps"

    def membrane(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        decay = np.exp(-dt / tau)
        return Filter(decay, (1 - decay) * node.fields["r"] if chosen["norm_input"] else ONE)

    def synapse(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return _add_then_decay(node, tau, dt)


class Rockpool(_GainOfR):
    name = "rockpool"
    drops = "Rockpool does not export recurrent weights or a neuron's bias."
    exports = ("LIF", "CubaLIF", "LI")
    dt_meaning = "the model's dt"
    default_dt = 1e-3
    spiking_options: ClassVar[Options] = {
        "reset": ("subtract",),
        "fire": (">=",),
        "multi_spike": (True, False),
    }

    def dt(self, nodes: Sequence[Node], stated: float | None) -> float | None:
        """The exporter writes r = exp(-x) / x with x = dt/tau, which Newton's method solves for x."""
        for node in nodes:
            r = node.fields["r"][0]
            if not stated and node.tau is not None and 0 < r < np.inf and 0 < node.tau[0] < np.inf:
                x = np.log1p(1 / r)
                for _ in range(30):
                    x *= (1 - np.log(x * r)) / (1 + x)
                return float(f"{x * node.tau[0]:.5g}")
        return super().dt(nodes, stated)

    def doubt(self, node: Node, tau: Floats, dt: float) -> str | None:
        r = node.fields["r"]
        plausible = _close(r, tau * np.exp(-dt / tau) / dt) and not _close(r, 1) and not _close(r * 1e-4, tau)
        return None if plausible else f"Rockpool writes r = tau*exp(-dt/tau)/dt, here with dt = {dt:g}"

    def membrane(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        """Its LI is an ExpSyn: a synapse on its own."""
        return _add_then_decay(node, tau, dt) if node.type == "LI" else Filter(np.exp(-dt / tau))

    def synapse(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return _add_then_decay(node, tau, dt)


def _add_then_decay(node: Node, tau: Floats, dt: float) -> Filter:
    decay = np.exp(-dt / tau)
    return Filter(decay, decay * node.get("w_in", 1))


class SpikingJelly(Framework):
    name = "spikingjelly"
    exports = ("LIF", "CubaLIF", "IF")
    dt_meaning = "the dt given to export_to_nir"
    default_dt = 1e-4
    spiking_options: ClassVar[Options] = {**Framework.spiking_options, "fire": (">=",)}

    def dt(self, nodes: Sequence[Node], stated: float | None) -> float | None:
        """An IF node has r = 1/dt, and a cell that does not decay its input has r = tau/dt."""
        for node in nodes:
            r, tau = node.fields["r"][0], 1.0 if node.tau is None else node.tau[0]
            if 1 < r < np.inf and 0 < tau < np.inf:
                return float(f"{tau / r:.12g}")
        return super().dt(nodes, stated)

    def doubt(self, node: Node, tau: Floats, dt: float) -> str | None:
        r = node.fields["r"]
        plausible = (_close(r, 1) or _close(r * dt, tau)) and _close(np.clip(tau / dt, 1, 1e4), tau / dt)
        return None if plausible else f"SpikingJelly writes r = 1 or tau/dt, here with dt = {dt:g}"

    def start(self, node: Node) -> Floats:
        return node.get("v_reset", 0)


class Spyx(_GainOfR):
    """A cell fires on the membrane that the step before left. Spyx 0.1 names its nodes after their classes."""

    name = "spyx"
    drops = "Spyx leaves out layers that it cannot export, and Spyx 0.1 writes 1 for every threshold."
    exports = ("LIF", "CubaLIF", "IF", "LI")
    dt_meaning = "the dt given to to_nir"
    default_dt = 1.0
    sends_late = True

    def as_computed(self, file: NirFile, stated_dt: float | None) -> NirFile:
        for name in filter(re.compile(r"CuBaLIF(_\d+)?").fullmatch, file.nodes):
            raise file.error(f"node {name!r}: Spyx 0.1's CuBaLIF subtracts its threshold twice; export from Spyx 1.0")
        matrices = [name for name, node in file.nodes.items() if node.type in ("Linear", "Affine")]
        file = nir_edits.transposed(file, [name for name in matrices if re.fullmatch(r"linear(_\d+)?", name)])
        file = nir_edits.with_channels_first(nir_edits.with_input_past_recurrence(file))
        return super().as_computed(file, stated_dt)

    def dt(self, nodes: Sequence[Node], stated: float | None) -> float | None:
        """The exporter writes tau = dt / (1 - beta) and r = beta."""
        for node in nodes:
            if (
                node.tau is not None
                and 0 < (dt := float(node.tau.flat[0]) * (1 - float(node.fields["r"].flat[0]))) < np.inf
            ):
                return float(f"{dt:.6g}")
        return super().dt(nodes, stated)

    def options(self, node: Node, dt: float) -> Options:
        reset = "subtract" if node.type == "CubaLIF" else "subtract_next"
        return super().options(node, dt) | ({"reset": (reset,)} if node.fires else {})

    def doubt(self, node: Node, tau: Floats, dt: float) -> str | None:
        r = node.fields["r"]
        plausible = _close(r + dt / tau, 1) or (node.type == "LI" and _close(r, 1))
        return None if plausible else f"Spyx writes r = 1 - dt/tau, here with dt = {dt:g}"

    def membrane(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return _clamped(Filter(_euler(dt, tau, ONE).decay))

    def synapse(self, node: Node, tau: Floats, dt: float, chosen: Mapping[str, Any]) -> Filter:
        return self.membrane(node, tau, dt, chosen)


class Lava(Framework):
    """Lava-dl's CUBA blocks with their default `delay_shift`, as NIR's lava_to_nir.py converts them."""

    name = "lava"
    drops = (
        "Lava-dl's converter drops axonal delays and graded spikes. Lava-dl also cuts its state to multiples of "
        "1/4096, which the float model does not, so its recordings may differ in some spikes."
    )
    exports = ("CubaLIF",)
    dt_meaning = "the dt of the converter"
    default_dt = 1e-4
    sends_late = True

    def doubt(self, node: Node, tau: Floats, dt: float) -> str | None:
        return None if _close(node.fields["r"] * dt, tau) else f"Lava-dl's converter writes tau/r = dt, here {dt:g}"


FRAMEWORKS = {
    f.name: f for f in (SnnTorch(), Rockpool(), Sinabs(), Norse(), SpikingJelly(), Spyx(), Lava(), Framework())
}
