"""What capture needs to know of a framework's neuron module."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from ntc.errors import NtcError
from ntc.frontend.capture.tensors import Module, Tensor, torch
from ntc.ir.arrays import Array, Floats
from ntc.ops.neurons.rules import Fire, Firing

Variable = Literal["spikes", "membrane", "current"]
Values = Floats | float
"""Anything that broadcasts against one step of the cell's output."""

HARMLESS_OVERRIDES = ("__init__", "__repr__", "__call__", "extra_repr", "parameters", "modules")


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The terms are those of `Neurons`."""

    decay: Values
    gain: Values = 1.0
    synapse_decay: Values | None = None
    leak: Values = 0.0
    firing: Firing | None = None
    threshold: Values = 0.0
    v_reset: Values = 0.0
    v_start: Values = 0.0
    floor: float | None = None
    max_spikes: int | None = None
    spike_height: Values = 1.0
    input_delay: int = 0


class Produced(NamedTuple):
    variable: Variable
    tensor: Tensor
    every_step: bool = True  # or else only the last step of the call


class Cell(ABC):
    package: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]  # the classes that ntc compiles
    bases: ClassVar[tuple[str, ...]]  # a class that derives from one of these is a neuron, compiled or not
    recurrent_bias_at_start: ClassVar[bool] = True

    def __init__(self, module: Module, kind: str, label: str) -> None:
        self.module, self.kind, self.label = module, kind, label

    @classmethod
    def lineage(cls, module: Module) -> list[type]:
        """The module's classes that belong to this framework, the most derived first."""
        return [
            kind
            for kind in type(module).__mro__
            if kind.__module__.partition(".")[0] == cls.package and "<locals>" not in kind.__qualname__
        ]

    @classmethod
    def of(cls, module: Module, label: str) -> "Cell | None":
        names = [kind.__name__ for kind in cls.lineage(module)]
        return cls(module, names[0], label) if set(names) & {*cls.kinds, *cls.bases} else None

    def check_kind(self) -> None:
        if self.kind not in self.kinds:
            raise NtcError(
                f"{self.label}: ntc has no neuron with these dynamics; of {self.package} it takes "
                f"{', '.join(self.kinds)}"
            )
        known, ancestry = self.lineage(self.module)[0], type(self.module).__mro__
        for subclass in ancestry[: ancestry.index(known)]:
            for name, member in vars(subclass).items():
                if callable(member) and hasattr(known, name) and name not in HARMLESS_OVERRIDES:
                    raise NtcError(f"{self.label} overrides `{name}`, so its dynamics are unknown; use {self.kind}")

    def refuse(self, feature: str) -> NtcError:
        return NtcError(f"{self.label}: ntc's neurons do not have {feature}; train the model without it")

    def comparison(self, spike: Callable[[Tensor], Tensor]) -> Fire:
        """Surrogate functions differ at 0, and a few do not give spikes at all."""
        spikes = spike(torch.tensor([-2, -1e-3, 0, 1e-3, 2])).tolist()
        if spikes not in ([0, 0, 0, 1, 1], [0, 0, 1, 1, 1]):
            raise self.refuse("a spike function other than a step from 0 to 1")
        return ">=" if spikes[2] else ">"

    @classmethod
    @abstractmethod
    def clear(cls, module: Module) -> None:
        """Clears the state of any module of this framework."""

    @abstractmethod
    def dynamics(self) -> Dynamics: ...

    @abstractmethod
    def steps_first(self, values: Array) -> Array:
        """The input or output of one call as [steps, batch, ...]."""

    @abstractmethod
    def produced(self, result: Any) -> list[Produced]:
        """After a call, its output, and then any state that the caller can read."""

    def states(self, arguments: Mapping[str, Any]) -> dict[Variable, Tensor]:
        """The state that a call starts from, where a caller can pass or change it."""
        return {}

    def keeps_own_state(self) -> bool:
        """If not, one cell can serve several layers."""
        return True

    def feed(self, inputs: Tensor) -> Tensor:
        """The current that the input gives, for cells with weights of their own."""
        return inputs

    def feedback(self, spikes: Tensor) -> Tensor | None:
        """The current that one step's spikes give in the next."""
        return None

    def folded_batch(self, rows: int) -> int | None:
        """The batch size, if the cell takes samples and steps along one axis."""
        return None
