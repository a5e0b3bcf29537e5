"""The discrete choices of a neuron, which frameworks make differently, and the equation that each gives."""

from dataclasses import dataclass
from typing import Literal

Reset = Literal["zero", "zero_deferred", "zero_next", "subtract", "subtract_next", "subtract_guarded", "none"]

RESETS: dict[Reset, str] = {
    "zero": "u = {integrated}; {spikes}; v = where(fires, v_reset, u)",
    "zero_deferred": "v = where({late}, v_reset, v); u = {integrated}; {spikes}; v = u",
    "zero_next": "u = where({late}, v_reset, {integrated}); {spikes}; v = u",
    "subtract": "u = {integrated}; {spikes}; v = u - z * threshold",
    "subtract_next": "u = {integrated} - ({late}) * threshold; {spikes}; v = u",
    "subtract_guarded": "late = {late}; u = {integrated} - late * threshold; {spikes}; v = u - (z - late) * threshold",
    "none": "u = {integrated}; {spikes}; v = u",
}
"""Each rule as a cell's step, from which everything else is derived.

{integrated} is the membrane after decay and input. {spikes} sets the bit `fires` and the number of spikes `z` from u.
{late} is whether the stored membrane fires.
"""

Fire = Literal[">", ">="]
Emit = Literal["spikes", "membrane"]


@dataclass(frozen=True)
class Firing:
    """With `multi_spike`, a neuron that fires emits floor(u / threshold) spikes."""

    reset: Reset
    fire: Fire = ">"
    multi_spike: bool = False

    def lines(self, integrated: str) -> str:
        count = "where(fires, floor(u / threshold), 0)" if self.multi_spike else "fires"
        spikes = f"fires = u {self.fire} threshold; z = {count}"
        return RESETS[self.reset].format(integrated=integrated, spikes=spikes, late=f"v {self.fire} threshold")

    @property
    def late(self) -> bool:
        """Whether the reset looks at the stored membrane, and so can undo only one spike a step."""
        return "{late}" in RESETS[self.reset]

    @property
    def subtracts(self) -> bool:
        return "* threshold" in RESETS[self.reset]

    def __str__(self) -> str:
        return f"fire {self.fire}, reset {self.reset}" + (", multi-spike" if self.multi_spike else "")
