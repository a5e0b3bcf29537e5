"""Prints the estimated cycles of a spline's event on a virtual Cortex-M4, beside accumulation at ticks of 0.01 tau.

One baseline makes a call for each tick, as a clock would. The other batches an interval's ticks in registers.

python benchmarks/spline cycles [SEEDS]
"""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from compiled import model_of, print_head, print_row

from ntc.build import firmware
from ntc.build.elf import Sizes, read_sizes
from ntc.codegen.context import Context
from ntc.codegen.render import render_library
from ntc.engines.board import on_virtual_board
from ntc.engines.numpy_models import FloatEngine
from ntc.ir.arrays import Floats
from ntc.targets import load_target
from spline.panel import CELLS, INTERVALS, MEAN_GAPS, SEEDS, events, net, outputs

CORE, TICKS = "cortex-m4", 100  # in a tau
METHODS = ("events", "clocked", "batched")
GAIN_MIN = 10  # at the longest mean gap: over clocked ticks in all, and over batched ones without the solve


@dataclass(frozen=True)
class Cost:
    cycles: Floats  # of all of NAME_step, at every event
    solved: Floats  # whether that event solved
    error: float  # the largest against the float model, over the RMS of the teacher
    sizes: Sizes

    @property
    def mean(self) -> float:
        return float(self.cycles.mean())

    @property
    def accumulating(self) -> float:
        return float(self.cycles[self.solved == 0].mean())


def _baseline(batched: bool) -> bytes:
    fractions = {"tick": 1 / TICKS, "decay": math.exp(-1 / TICKS), "half_decay": math.exp(-0.5 / TICKS)}
    template = jinja2.Template(Path(__file__).with_name("clocked_spline.c.j2").read_text())
    codes = {key: round(value * 2**32) for key, value in fractions.items()}
    return str(template.render(ticks=TICKS, batched=batched, **codes)).encode()


def measure(cells: int, panels: list[list[Floats]], method: str) -> list[Cost]:
    """The baseline replaces one function in the build, so it has the same compiler, flags, solve and evaluation."""
    model = model_of(**net(cells))
    context = Context.of(model.program, load_target(CORE))
    library = render_library(context)
    if method != "events":
        ours = library["src/curve_kernels.c"].replace(b"void curve_spline_integrate(", b"void curve_replaced(")
        library["src/curve_kernels.c"] = ours + _baseline(method == "batched")
    elf, in_float, costs = firmware.link(context, library), FloatEngine(model.graph), []
    with on_virtual_board(model.program, CORE, elf) as board:
        for streams in panels:
            board.cycles, error, solved = [], 0.0, []
            for stream in streams:
                history = [(y[0, 0], in_float.state()["f"]["coefficients"]) for _, _, y in in_float.steps(stream[None])]
                solved.append(np.diff([w[0] for _, w in history], axis=0, prepend=0).any(axis=1))
                wrong = abs(outputs(board, stream) - [y for y, _ in history]).max()
                error = max(error, wrong / math.sqrt(np.mean(stream[:, 2] ** 2)))
            costs.append(Cost(np.array(board.cycles, np.float64), np.hstack(solved), error, read_sizes(elf)))
    return costs


def _beside(ours: Cost, theirs: Cost) -> tuple[str, str]:
    return f"{theirs.mean:,.0f}", f"{theirs.mean / ours.mean:.1f}x ({theirs.accumulating / ours.accumulating:.1f}x)"


def main(seeds: int = SEEDS, intervals: int = INTERVALS) -> int:
    panels = [[events(seed, mean_gap, intervals) for seed in range(seeds)] for mean_gap in MEAN_GAPS]
    print("Estimated cycles of all of NAME_step, for each event.")
    titles = ("Mean", "Max", "Without a solve", "Clocked", "Gain", "Batched", "Gain", "Their error")
    print_head("Mean gap / tau", "Cells", *titles)
    passed, sizes = True, {}
    for cells in CELLS:
        runs = (measure(cells, panels, method) for method in METHODS)
        for mean_gap, ours, clocked, batched in zip(MEAN_GAPS, *runs, strict=True):
            counts = (f"{count:,.0f}" for count in (ours.mean, ours.cycles.max(), ours.accumulating))
            beside = (*_beside(ours, clocked), *_beside(ours, batched))
            print_row(mean_gap, cells, *counts, *beside, f"{max(clocked.error, batched.error):.1%}")
        passed &= min(clocked.mean / ours.mean, batched.accumulating / ours.accumulating) >= GAIN_MIN
        sizes[cells] = ours.sizes
    print("\nGains in brackets leave out the events that solve.")
    print_head("Cells", "RAM", "Stack", "Flash")
    for cells, size in sizes.items():
        print_row(cells, *(f"{count:,} B" for count in (size.ram_bytes, size.stack_bound_bytes, size.flash_bytes)))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
