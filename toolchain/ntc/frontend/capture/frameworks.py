"""What a framework's modules do not show by running: how their state is cleared, and which release is known to work."""

import importlib.metadata
import re
import sys

from ntc.frontend.capture.borrow import named_modules
from ntc.frontend.capture.tensors import Module

TESTED = {
    **{"snntorch": "1.0.0", "norse": "1.1.0", "sinabs": "3.1.3", "rockpool": "3.1.0", "spikingjelly": "2.0.0"},
    "torch": "2.13.0",
}
EMPTIED = {"snntorch": ("spk", "syn", "mem", "syn_exc", "syn_inh"), "sinabs": ("v_mem", "i_syn")}
"""The buffers that a cell makes anew, in the shape of its input, if they are empty."""


def _packages(part: Module) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(part).__mro__} & TESTED.keys()


def frameworks_of(module: Module) -> set[str]:
    return {package for _, part in named_modules(module) for package in _packages(part)} - {"torch"}


def clear_state(part: Module) -> None:
    """That which training, or an earlier run, has left."""
    packages, buffers = _packages(part), part._buffers
    for name in (name for package in packages for name in EMPTIED.get(package, ())):
        if buffers.get(name) is not None:
            buffers[name] = buffers[name].new_zeros(0)
    for name in ("vmem", "isyn", "spikes") if "rockpool" in packages else ():
        if buffers.get(name) is not None:
            buffers[name].zero_()
    if type(part).__module__.startswith("lava."):
        for name in buffers.keys() & {"current_state", "voltage_state"}:
            buffers[name].zero_()
        part.__dict__.pop("delay_buffer", None)
    if "spikingjelly" in packages and hasattr(part, "_memories"):
        part.reset()


def folded_batches(module: Module, rows: int) -> set[int]:
    """The batch sizes of Sinabs's Squeeze layers, which take samples and steps along one axis."""
    parts = (part for _, part in named_modules(module) if "sinabs" in _packages(part))
    return {
        int(part.batch_size if part.batch_size > 0 else rows // part.num_timesteps)
        for part in parts
        if hasattr(part, "num_timesteps")
    }


def upgrade_advice(module: Module) -> str:
    """The end of a refusal."""

    def numbers(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)]

    used = {name: _version(name) for name in sorted({"torch", *frameworks_of(module)})}
    return "".join(
        f"\nThis is {name} {version}, and ntc is tested with {TESTED[name]}; upgrade it, and capture again"
        for name, version in used.items()
        if version and numbers(version) < numbers(TESTED[name])
    )


def _version(package: str) -> str | None:
    if version := getattr(sys.modules[package], "__version__", None):
        return str(version)
    return next((found.version for found in importlib.metadata.distributions(name=package)), None)
