"""Stands around the `forward` of each part of a borrowed module, and follows the calls of its cells."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.blame import for_module
from ntc.frontend.capture.borrow import named_modules
from ntc.frontend.capture.cells import Cell, Produced, Variable
from ntc.frontend.capture.marks import Marked
from ntc.frontend.capture.norse import NorseCell
from ntc.frontend.capture.populations import Population
from ntc.frontend.capture.rockpool import RockpoolCell
from ntc.frontend.capture.sinabs import SinabsCell
from ntc.frontend.capture.snntorch import SnnTorchCell
from ntc.frontend.capture.spikingjelly import SpikingJellyCell
from ntc.frontend.capture.tensors import Module, Tensor, array, torch
from ntc.frontend.capture.watcher import Watcher

FRAMEWORKS: tuple[type[Cell], ...] = (SnnTorchCell, NorseCell, SinabsCell, RockpoolCell, SpikingJellyCell)
Forward = Callable[..., Any]


def label(path: str, module: Module) -> str:
    kind = getattr(module, "class_name", type(module).__name__)  # Rockpool patches the classes that it wraps
    return f"{path!r} ({kind})" if path else f"{kind}.forward"


def cells_of(module: Module) -> dict[str, Cell]:
    found = ((path, kind.of(part, label(path, part))) for path, part in named_modules(module) for kind in FRAMEWORKS)
    return {path: cell for path, cell in found if cell}


class Tracer:
    def __init__(self, module: Module, watcher: Watcher, cells: dict[str, Cell]) -> None:
        """The watcher is paused inside `cells`."""
        self.marks, self.watcher = watcher.marks, watcher
        self.populations: list[Population] = []
        for path, part in named_modules(module):
            for framework in FRAMEWORKS:
                if framework.lineage(part):
                    framework.clear(part)
            forward = part.forward
            if path in cells:
                forward = functools.partial(self._run_cell, path, cells[path], forward)
            elif isinstance(part, torch.nn.LPPool2d) and part.norm_type == 1:
                forward = functools.partial(self._run_sum_pool, part, forward)
            part.__dict__["forward"] = self._labelled(label(path, part), part.forward, forward)

    def _labelled(self, name: str, original: Forward, forward: Forward) -> Forward:
        @functools.wraps(original)
        def run(*args: Any, **kwargs: Any) -> Any:
            if self.watcher.is_paused:
                return for_module(original, *args, **kwargs)
            self.watcher.modules.append(name)
            try:
                return for_module(forward, *args, **kwargs)
            finally:
                self.watcher.modules.pop()

        return run

    def _run_sum_pool(self, pool: Module, forward: Forward, inputs: Tensor) -> Tensor:
        """Sinabs's SumPool2d is torch's 1-norm pool, which gets a plain sum by way of powers and signs."""
        summed = torch.nn.functional.avg_pool2d(inputs, pool.kernel_size, pool.stride, 0, pool.ceil_mode, True, 1)
        with self.watcher.paused():
            result = for_module(forward, inputs)
            self.marks.set(result, self.marks.get(summed).marks)
        return result

    def _run_cell(self, path: str, cell: Cell, forward: Forward, /, *args: Any, **kwargs: Any) -> Any:
        cell.check_kind()
        arguments = for_module(inspect.signature(forward).bind, *args, **kwargs).arguments
        fed = cell.feed(args[0] if args else next(iter(arguments.values())))
        with self.watcher.paused():
            current = Marked(*map(cell.steps_first, self.marks.get(fed)))
            states = {variable: self.marks.get(state) for variable, state in cell.states(arguments).items()}
            population = self._population(path, cell, states, current.values.shape[1:])
            steps = range(population.drive.steps, population.drive.steps + len(current.values))
            for step in zip(*current, strict=True):
                population.receive(Marked(*step))
            result = for_module(forward, *args, **kwargs)
            for produced in cell.produced(result):
                self._mark(population, produced, steps)
            if steps.start == 0:
                self._find_feedback(population, fed)
        return result

    def _population(self, path: str, cell: Cell, states: dict[Variable, Marked], shape: tuple[int, ...]) -> Population:
        own = [population for population in self.populations if population.cell is cell]
        if own and cell.keeps_own_state() and own[0].continues(states):
            return own[0]
        if (own and cell.keeps_own_state()) or any(state.marks.any() for state in states.values()):
            for population in own:
                if population.continues(states):
                    return population
            faults = (self.marks.fault_in(state.marks) for state in states.values())
            cause = next((f" ({str(fault).partition(' is not')[0]})" for fault in faults if fault), "")
            raise NtcError(
                f"{cell.label} is given a state other than the one that its last call left{cause}; "
                "pass the state on unchanged"
            )
        population = Population(path or cell.kind.lower(), cell, self.marks, shape)
        population.start_from(states)
        self.populations.append(population)
        return population

    def _mark(self, population: Population, produced: Produced, steps: range) -> None:
        values = array(produced.tensor)
        order = np.arange(values.size).reshape(values.shape)
        order, steps = (population.cell.steps_first(order), steps) if produced.every_step else (order, steps[-1:])
        marks = np.empty(values.size, np.int64)
        marks[order.ravel()] = population.marks_of(produced.variable, steps).ravel()
        self.marks.set(produced.tensor, marks.reshape(values.shape))
        population.record(produced.variable, steps, values.ravel()[order])

    def _find_feedback(self, population: Population, like: Tensor) -> None:
        spikes = like.new_zeros(population.step_shape)
        self.marks.set(spikes, population.marks_of("spikes", range(1)).reshape(population.step_shape))
        with self.watcher.paused(False):
            current = population.cell.feedback(spikes)
        if current is not None:
            rows = Marked(*(part.reshape(self.marks.samples, -1) for part in self.marks.get(current)))
            (population.feedback,), _ = self.marks.read(f"the feedback of {population.cell.label}", rows)
