"""What a model costs with other weight widths, found by building it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ntc.board_files import Board
from ntc.build import firmware
from ntc.build.fit import DoesNotFitError
from ntc.commands.compile import linked
from ntc.commands.hil import run_on_port
from ntc.commands.ports import set_up
from ntc.commands.sample_runner import SampleRunner
from ntc.commands.subject import generate
from ntc.errors import NtcError
from ntc.verify.precision import Widths

PORT = "sim://cortex-m4"


@dataclass(frozen=True)
class Cost:
    """On the Cortex-M4."""

    flash_bytes: int
    cycles: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.flash_bytes:,} B of flash, {self.cycles['max']:,} {self.cycles['source']} cycles a step at most"


@dataclass(frozen=True)
class Refusal:
    widths: Widths
    cause: Cost | DoesNotFitError

    def facts(self) -> dict[str, object]:
        cause = self.cause
        return {
            "weights": self.widths,
            **(vars(cause) if isinstance(cause, Cost) else {"shortfalls": cause.shortfalls}),
        }

    def __str__(self) -> str:
        return f"{describe(self.widths)}: {self.cause if isinstance(self.cause, Cost) else self.cause.finding}"


@dataclass
class Trials:
    write: Callable[[Widths], Path]  # a net.yaml with these widths
    timed: Path  # the samples on which cycles are counted
    board: Board | None
    max_flash: int | None
    max_cycles: int | None
    refused: list[Refusal] = field(default_factory=list)
    _fitted: list[Widths] = field(default_factory=list)
    _costs: dict[tuple[int, ...], Cost] = field(default_factory=dict)

    def may_fit(self, widths: Widths) -> bool:
        """Not if narrower widths were refused."""
        return not any(all(widths[name] >= bits for name, bits in each.widths.items()) for each in self.refused)

    def fits(self, widths: Widths) -> bool:
        if widths not in self._fitted and self.may_fit(widths):
            if cause := self._too_large(widths) or self._over_budget(widths):
                self.refused.append(Refusal(widths, cause))
            else:
                self._fitted.append(widths)
        return widths in self._fitted

    def cost(self, widths: Widths) -> Cost:
        if (key := tuple(widths.values())) not in self._costs:
            setup = set_up(self.write(widths), self.timed, PORT, upload=False)
            samples = setup.subject.samples
            run = run_on_port(setup, PORT, SampleRunner.of(setup.subject.model, samples, None, None, None), samples)
            self._costs[key] = Cost(run["flash_bytes"], run["cycles"])
        return self._costs[key]

    def cost_before(self) -> Cost | None:
        """The widths that the user began with may be too narrow, or too wide for the board."""
        try:
            return self.cost({})
        except NtcError:
            return None

    def _too_large(self, widths: Widths) -> DoesNotFitError | None:
        if self.board:
            subject = generate(self.write(widths), None, self.board)
            try:
                linked(subject, self.board, firmware.choose_compiler(None, self.board))
            except DoesNotFitError as error:
                return error
        return None

    def _over_budget(self, widths: Widths) -> Cost | None:
        if not (self.max_flash or self.max_cycles):
            return None
        cost = self.cost(widths)
        over = cost.flash_bytes > (self.max_flash or np.inf) or cost.cycles["max"] > (self.max_cycles or np.inf)
        return cost if over else None


def describe(widths: Widths) -> str:
    return ", ".join(f"{bits} bits in layer {name!r}" for name, bits in widths.items())
