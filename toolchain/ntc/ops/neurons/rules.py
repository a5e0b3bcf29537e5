"""The discrete choices of a neuron, which frameworks make differently."""

from dataclasses import dataclass
from typing import Literal

Reset = Literal["zero", "zero_deferred", "zero_next", "subtract", "subtract_next", "subtract_guarded", "none"]
Fire = Literal[">", ">="]
Emit = Literal["spikes", "membrane"]


@dataclass(frozen=True)
class Firing:
    """With u the membrane after decay and input, z = (u fires), and p = (the stored v fires):

    zero              v = v_reset if z else u
    subtract          v = u - z*threshold
    none              v = u
    zero_deferred     if p, the step starts from v_reset;  v = u   (the spikes of zero)
    zero_next         u = v_reset if p;  v = u
    subtract_next     u = u - p*threshold;  v = u
    subtract_guarded  u = u - p*threshold;  v = u - (z - p)*threshold

    With `multi_spike`, a neuron that fires emits z = floor(u / threshold) spikes.
    """

    reset: Reset
    fire: Fire = ">"
    multi_spike: bool = False

    @property
    def late(self) -> bool:
        """Whether the reset looks at the stored membrane, and so can undo only one spike a step."""
        return self.reset in ("zero_deferred", "zero_next", "subtract_next", "subtract_guarded")

    @property
    def resets_to_value(self) -> bool:
        return self.reset.startswith("zero")

    @property
    def subtracts(self) -> bool:
        return self.reset.startswith("subtract")

    def __str__(self) -> str:
        return f"fire {self.fire}, reset {self.reset}" + (", multi-spike" if self.multi_spike else "")
