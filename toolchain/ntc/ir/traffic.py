"""What a layer's output was like on the model's data. The back end chooses kernels by it, so it changes no bit."""

from dataclasses import dataclass

from ntc.ir.arrays import Ints


@dataclass(frozen=True, eq=False)
class Traffic:
    """One number for each step that was measured."""

    events: Ints
    changes: Ints  # the events that are new, and those of the step before that are gone
    loads: Ints  # the magnitudes of the events, summed, in the model's units
