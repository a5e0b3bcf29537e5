"""Which samples a report runs. By default, as many as keep its time bounded."""

from dataclasses import dataclass
from pathlib import Path

from ntc.data import Data
from ntc.frontend.load import Model
from ntc.ir.program import Program
from ntc.verify.probes import stress_inputs

# Work is counted in products of a weight and a value.
WORD_WORK = 50  # to update and compare a word of state
LAYER_WORK = 25_000  # Python's own, for a layer's step
HOST_LANES = 8  # products that the host takes at once
HOST_WORK = 3 * 10**9
BOARD_WORK = 3 * 10**8
LEAST_STEPS = 8
MADE_UP_STEPS = 80


@dataclass(frozen=True, eq=False)
class Scope:
    given: Data | None
    on_host: Data | None
    on_board: Data | None
    shown: Data  # in the figures: the samples on the host, or else made-up ones

    @staticmethod
    def of(model: Model, given: Data | None, samples: int | None) -> "Scope":
        host_steps, board_steps = _affordable_steps(model.program)
        if given is None:
            return Scope(None, None, None, _within(Data(Path(), stress_inputs(model.graph, MADE_UP_STEPS)), host_steps))
        on_host, on_board = (given[:samples] if samples else _within(given, n) for n in (host_steps, board_steps))
        return Scope(given, on_host, on_board, on_host)

    @property
    def partial(self) -> bool:
        return self.given is not None and self.shown.inputs.shape != self.given.inputs.shape

    def describe(self, part: Data | None) -> str:
        if part is None or self.given is None:
            return "made-up inputs, as there is no data"
        (samples, steps), (all_samples, all_steps) = part.inputs.shape[:2], self.given.inputs.shape[:2]
        if steps < all_steps:
            others = f", in the first of {all_samples:,} samples" * (all_samples > 1)
            return f"only the first {steps:,} of {all_steps:,} steps{others}"
        if samples < all_samples:
            return f"only the first{f' {samples:,}' * (samples > 1)} of {all_samples:,} samples"
        return {1: "the one sample", 2: "both samples"}.get(samples, f"all {samples:,} samples")

    def facts(self) -> dict[str, object]:
        parts = {"given": self.given, "host": self.on_host, "board": self.on_board}
        return {
            name: None if part is None else {"samples": len(part), "steps": part.inputs.shape[1]}
            for name, part in parts.items()
        }


def _affordable_steps(program: Program) -> tuple[int, int]:
    """On the host and on the board."""
    products = sum(each.dense for layer in program.layers for each in layer.connections(layer.initial(1)))
    rest = WORD_WORK * (program.state_words + program.input.size) + LAYER_WORK * len(program.layers)
    return HOST_WORK // (products // HOST_LANES + rest), BOARD_WORK // (products + rest)


def _within(data: Data, steps: int) -> Data:
    """Whole samples if one fits, or else the start of the first."""
    whole = steps // data.inputs.shape[1]
    return data[:whole] if whole else data[:1].first_steps(max(steps, LEAST_STEPS))
