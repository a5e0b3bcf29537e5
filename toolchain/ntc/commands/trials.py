"""What a model costs with other widths, found by building it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ntc.board_files import Board, default_board
from ntc.build import firmware
from ntc.build.fit import DoesNotFitError
from ntc.commands.board_run import run_on_port
from ntc.commands.ports import virtual
from ntc.commands.sample_runner import SampleRunner
from ntc.commands.sizes import linked
from ntc.commands.subject import generate
from ntc.data import Data
from ntc.errors import NtcError
from ntc.targets import DEFAULT_TARGET, load_target
from ntc.verify.precision import Widths, by_layer
from ntc_hil.virtual import timing
from ntc_hil.virtual.machine import CORES


def has_cycles(board: Board) -> bool:
    return board.core in CORES and CORES[board.core].timing is not timing.INSTRUCTIONS


@dataclass(frozen=True)
class Cost:
    flash_bytes: int
    cycles: dict[str, Any]
    cost_on: str  # a board or a core

    def __str__(self) -> str:
        cycles = f"{self.cycles['max']:,} {self.cycles['source']} cycles a step at most"
        return f"{self.flash_bytes:,} B of flash, {cycles}, on {self.cost_on}"


@dataclass(frozen=True)
class Refusal:
    widths: Widths
    cause: Cost | DoesNotFitError
    lacking: frozenset[str]  # of flash, RAM and cycles

    def rules_out(self, widths: Widths) -> bool:
        """Wider ones take more memory. They take more cycles too, but for 4-bit weights and 16-bit state."""
        if self.lacking == {"cycles"}:
            same_state = by_layer(widths, "state") == by_layer(self.widths, "state")
            if widths != self.widths and (min(self.widths.values()) < 8 or not same_state):
                return False
        return all(widths[width] >= bits for width, bits in self.widths.items())

    def facts(self) -> dict[str, object]:
        cause = self.cause
        return {
            **width_facts(self.widths),
            **(vars(cause) if isinstance(cause, Cost) else {"shortfalls": cause.shortfalls}),
        }

    def __str__(self) -> str:
        return f"{describe(self.widths)}: {self.cause if isinstance(self.cause, Cost) else self.cause.finding}"


@dataclass
class Trials:
    write: Callable[[Widths], Path]  # a net.yaml with these widths
    timed: Data  # the samples on which cycles are counted
    board: Board | None
    max_flash: int | None
    max_cycles: int | None
    refused: list[Refusal] = field(default_factory=list)
    _fitted: list[Widths] = field(default_factory=list)
    _costs: dict[frozenset[object], Cost] = field(default_factory=dict)

    def may_fit(self, widths: Widths) -> bool:
        return not any(each.rules_out(widths) for each in self.refused)

    def fits(self, widths: Widths) -> bool:
        return self.may_fit(widths) and not self.lacking(widths)

    def lacking(self, widths: Widths) -> frozenset[str]:
        refusal = next((each for each in self.refused if each.widths == widths), None)
        if not refusal and widths not in self._fitted:
            if refusal := self._too_large(widths) or self._over_budget(widths):
                self.refused.append(refusal)
            else:
                self._fitted.append(widths)
        return refusal.lacking if refusal else frozenset()

    def cost(self, widths: Widths) -> Cost:
        if (key := frozenset(widths.items())) not in self._costs:
            own = self.board if self.board and has_cycles(self.board) else None
            board, name = (own, own.name) if own else (default_board(load_target(DEFAULT_TARGET)), DEFAULT_TARGET)
            subject = generate(self.write(widths), None, board)
            runner = SampleRunner.of(subject.model, self.timed)
            run = run_on_port(virtual(subject, board), f"sim://{name}", runner, self.timed)
            self._costs[key] = Cost(run["flash_bytes"], run["cycles"], name)
        return self._costs[key]

    def cost_before(self) -> Cost | None:
        """The widths that the user began with may be too narrow, or too wide for the board."""
        try:
            return self.cost({})
        except NtcError:
            return None

    def _too_large(self, widths: Widths) -> Refusal | None:
        if self.board:
            subject = generate(self.write(widths), None, self.board)
            try:
                linked(subject, self.board, firmware.choose_compiler(None, self.board))
            except DoesNotFitError as error:
                return Refusal(widths, error, frozenset(error.shortfalls))
        return None

    def _over_budget(self, widths: Widths) -> Refusal | None:
        if not (self.max_flash or self.max_cycles):
            return None
        cost = self.cost(widths)
        limits = {"flash": (cost.flash_bytes, self.max_flash), "cycles": (cost.cycles["max"], self.max_cycles)}
        over = frozenset(what for what, (taken, most) in limits.items() if most and taken > most)
        return Refusal(widths, cost, over) if over else None


def width_facts(widths: Widths) -> dict[str, dict[str, int]]:
    return {"weights": by_layer(widths, "weights"), "state": by_layer(widths, "state")}


def describe(widths: Widths) -> str:
    weights = ", ".join(f"{bits} bits in layer {name!r}" for name, bits in by_layer(widths, "weights").items())
    short = ", ".join(repr(name) for name, bits in by_layer(widths, "state").items() if bits == 16)
    return f"{weights}; 16-bit state in {short}" if short else weights
