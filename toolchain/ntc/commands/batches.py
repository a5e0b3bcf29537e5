"""Who plays in `ntc loop`, and in which batches: networks on an engine, or on a board."""

import contextlib
import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ntc.closed_loop.agents import EngineGroup, engine_groups
from ntc.closed_loop.checked_board import CheckedBoard
from ntc.commands.ports import PortSetup, set_up
from ntc.commands.result import Lines
from ntc.engines.numpy_models import IntEngine
from ntc.errors import NtcError
from ntc.frontend.load import Model, load
from ntc.verify.budgets import UNKNOWN, Cycles, cycle_facts
from ntc.verify.difference import Difference


@dataclass(frozen=True)
class Batch:
    """Each of these networks runs each of these trials."""

    networks: range
    trials: range
    models: Sequence[Model]
    engine_groups: Sequence[EngineGroup]

    @property
    def places(self) -> list[tuple[int, int]]:
        return list(itertools.product(self.networks, self.trials))


class BatchPlan(ABC):
    first: Model

    def __init__(self, net: Path, networks: int, trials: int) -> None:
        self._net, self._networks, self._trials = net, networks, trials

    @abstractmethod
    def batches(self, first_alone: bool, networks_apart: bool) -> Generator[Batch]: ...

    def report(self, difference: Difference | None) -> tuple[dict[str, Any], Lines]:
        """Facts and lines."""
        return {}, []


class OnEngine(BatchPlan):
    def __init__(self, net: Path, networks: int, trials: int, engine: str) -> None:
        if net.is_dir():
            raise NtcError(f"{net} is a folder; name a net.yaml, or give a --port to run a build on")
        super().__init__(net, networks, trials)
        self.first, self._engine = load(net), engine

    def batches(self, first_alone: bool, networks_apart: bool) -> Generator[Batch]:
        most = IntEngine(self.first.program).max_batch
        together = 1 if networks_apart else max(most // self._trials, 1)
        networks, trials = range(self._networks), range(self._trials)
        groups = [(networks[:1], trials[:1]), (networks[:1], trials[1:])] if first_alone else []
        groups += [(networks[start : start + together], trials) for start in networks[first_alone::together]]
        for numbers, runs in groups:
            models = [load(self._net, draw=number) if number else self.first for number in numbers]
            engines = engine_groups(models, self._engine)
            for start in range(0, len(runs), most):
                yield Batch(numbers, runs[start : start + most], models, engines)


class OnBoard(BatchPlan):
    def __init__(self, net: Path, networks: int, trials: int, port: str, flash: bool) -> None:
        if networks > 1 and port.partition("://")[0].lower() not in ("sim", "qemu"):
            raise NtcError("a board holds one network; leave out --networks, and choose that one by its `seed`")
        super().__init__(net, networks, trials)
        self._port, self._setup = port, set_up(net, None, port, flash)
        self.first = self._setup.subject.model
        self._cycles: list[int | None] = []

    def batches(self, first_alone: bool, networks_apart: bool) -> Generator[Batch]:
        for number in range(self._networks):
            setup = set_up(self._net, None, self._port, False, draw=number) if number else self._setup
            with self._connected(setup) as engine:
                for trial in range(self._trials):
                    numbers, runs = range(number, number + 1), range(trial, trial + 1)
                    yield Batch(numbers, runs, [setup.subject.model], [EngineGroup(engine, [0])])

    @contextlib.contextmanager
    def _connected(self, setup: PortSetup) -> Generator[CheckedBoard]:
        with setup.connect() as engine:
            self._hello, engine.cycles = engine.board.hello, self._cycles
            self._ram_bytes = self._hello.ram_bytes + engine.board.build().copied_bytes
            yield CheckedBoard(engine)

    def report(self, difference: Difference | None) -> tuple[dict[str, Any], Lines]:
        cycles = Cycles.of(self._hello.counter.source, self._cycles)
        facts = {
            "bit_exact": difference is None,
            "difference": difference and dataclasses.asdict(difference),
            "cycles": cycle_facts(cycles),
            "ram_bytes": self._ram_bytes,
        }
        exact = f"ok: bit-exact in every state word, over {len(self._cycles):,} ticks"
        return facts, [
            ("integer == board", f"FAILED: first differs at {difference}" if difference else exact),
            ("cycles per tick", str(cycles or f"unknown: {UNKNOWN}")),
            ("RAM", f"{self._ram_bytes:,} B for the model"),
        ]
