"""A layer of neurons, as seen over the calls of its cell. One cell can serve several, each with its own state."""

from dataclasses import dataclass, replace

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.cells import Cell, Values, Variable
from ntc.frontend.capture.marks import Marked, Marks
from ntc.frontend.capture.signals import Drive, Misfit, Signal, Source
from ntc.ir.arrays import Array, Floats


@dataclass(frozen=True, eq=False)
class Emission(Source):
    population: "Population"
    variable: Variable

    @property
    def never_negative(self) -> bool:
        return self.variable == "spikes"


class Population:
    def __init__(self, name: str, cell: Cell, marks: Marks, step_shape: tuple[int, ...]) -> None:
        self.name, self.cell, self.marks, self.step_shape = name, cell, marks, step_shape
        self.shape = step_shape[1:] if step_shape[:1] == (marks.samples,) else step_shape
        if self.shape == step_shape and marks.samples > 1:
            raise Misfit(f"{cell.label} gets the shape {list(step_shape)} in a step, not {marks.samples} samples")
        self.dynamics = cell.dynamics()
        self.drive = Drive(cell.label)
        self.feedback: Signal | None = None
        variables: tuple[Variable, ...] = ("spikes", "membrane", "current")
        self.emissions = {v: Emission(name, self.shape or (1,), False, self, v) for v in variables}
        self.recorded: dict[Variable, dict[int, Array]] = {"spikes": {}, "membrane": {}}

    def each(self, values: Values) -> Floats:
        """A value for each neuron."""
        rows = np.broadcast_to(values, self.step_shape).reshape(self.marks.samples, -1).astype(np.float64)
        if np.isnan(rows).any():
            raise NtcError(
                f"{self.cell.label} has a parameter or a first state that is not a number; check its training"
            )
        if (rows != rows[0]).any():
            raise NtcError(
                f"{self.cell.label} has parameters or a first state that differ between samples; "
                "start each sample from the same state"
            )
        return np.asarray(rows[0])

    def signal(self, variable: Variable) -> Signal:
        signal = Signal.of(self.emissions[variable])
        return signal.times(self.each(self.dynamics.spike_height)) if variable == "spikes" else signal

    def marks_of(self, variable: Variable, steps: range) -> Array:
        return self.marks.write(self.signal(variable), self.marks.places(steps))

    def start_from(self, states: dict[Variable, Marked]) -> None:
        for variable, state in states.items():
            if variable == "membrane":
                self.dynamics = replace(self.dynamics, v_start=state.values.astype(np.float64))
            elif state.values.any():
                raise NtcError(f"{self.cell.label} starts with its {variable} not at 0; start it from a cleared state")

    def continues(self, states: dict[Variable, Marked]) -> bool:
        """Whether this is the state that its last call left."""
        last = range(self.drive.steps - 1, self.drive.steps)
        return all(np.array_equal(x.marks.ravel(), self.marks_of(v, last).ravel()) for v, x in states.items())

    def receive(self, current: Marked) -> None:
        """One step of input."""
        label, step = self.cell.label, self.drive.steps
        if current.values.shape != self.step_shape:
            raise Misfit(f"{label} gets inputs of different shapes; give each layer a cell of its own")
        rows = Marked(*(part.reshape(self.marks.samples, -1) for part in current))
        (signal,), places = self.marks.read(f"the input of {label}", rows)
        if signal.terms:
            steps = self.marks.step(places)
            if (self.marks.sample(places) != np.arange(len(places))).any() or (steps != steps[0]).any():
                raise Misfit(f"{label} takes for its batch what are steps of the sample")
            if steps[0] > step:
                raise Misfit(
                    f"{label} gets step {steps[0]} of the input in its own step {step}; "
                    "give it every step in turn, and pass its state from each call to the next"
                )
            signal = signal.earlier(step - int(steps[0]))
        self.drive.observe(signal)

    def record(self, variable: Variable, steps: range, values: Array) -> None:
        if variable in self.recorded:
            self.recorded[variable].update(zip(steps, values.reshape(len(steps), self.marks.samples, -1), strict=True))

    def recording(self, variable: Variable) -> Array | None:
        """[samples, steps, neurons], if the cell showed the variable at every step."""
        recorded = self.recorded.get(variable, {})
        if len(recorded) < self.drive.steps:
            return None
        return np.stack([recorded[step] for step in range(self.drive.steps)], axis=1)

    @property
    def current(self) -> Signal:
        """All that enters the neurons, before their gain."""
        signal = self.drive.signal
        if self.feedback is not None:
            at_start = self.cell.recurrent_bias_at_start
            signal = signal.plus(self.feedback.earlier(1) if at_start else self.feedback.delayed(1))
        return signal.delayed(self.dynamics.input_delay) if self.dynamics.input_delay else signal
