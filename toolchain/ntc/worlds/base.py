"""The interface of a world. It is Gymnasium's, and a class need not derive from this one to be used."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from ntc.ir.arrays import Floats, State

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Info = dict[str, Any]
Transition = tuple[Floats, Any, bool, bool, Info]
"""The next observation, the reward, whether the trial reached an end, whether it ran out of time, and notes."""


class World(ABC):
    """One trial at a time: `reset`, then `step` until it ends. Observations and actions are in the model's units.

    The constructor gets those of these arguments that it names: `inputs` and `outputs`, the model's sizes; `graph`,
    the float model; `ticks`, if the user gave --ticks; and each --set KEY=VALUE. It raises `NtcError` or
    `ValueError` for a model or a value that does not suit it.
    """

    name: ClassVar[str] = ""  # for --world
    score_name: ClassVar[str] = "return"
    lower_is_better: ClassVar[bool] = False
    batched: ClassVar[bool] = False
    """Whether `seed` may be an array. One object then runs a trial for each seed, and they all end together.
    Observations, actions, rewards, scores and figures gain a first axis."""

    @abstractmethod
    def reset(self, *, seed: Any) -> tuple[Floats, Info]:
        """Start a trial, which the seed decides wholly. Gives the first observation."""

    @abstractmethod
    def step(self, action: Floats) -> Transition:
        """`action` is the model's output."""

    def score(self) -> Any:
        """Of the trial so far. None stands for the sum of the rewards."""
        return None

    def figures(self) -> dict[str, Any]:
        """Other numbers that describe the trial so far."""
        return {}

    def draw(self, axes: "Axes", state: dict[str, State]) -> None:
        """The present moment of a single trial, on empty axes.

        `state` has the model's variables by layer, each [1, n]. Outputs and what is learned are in the model's units.
        """
        axes.text(0.5, 0.5, "this world draws nothing", ha="center")
        axes.set_axis_off()
