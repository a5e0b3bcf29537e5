"""The most cycles that a step can take in the cycle model, whatever its input and state.

Every branch goes its dearer way, in the machine code that was linked. Every loop runs as often as it does with all
event lists full, or all empty if that is more.
A loop that is short on every probe may be what unrolling leaves over, and gets 8 passes. Any other has no known limit.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ntc.codegen.context import Context
from ntc.codegen.render import Files
from ntc.cost.flow import Flow, UnboundedError
from ntc.cost.probes import RESIDUES, Probe, run_probes
from ntc.cost.walks import Limit, Walk, dearest_walk
from ntc.engines.board import on_virtual_board
from ntc_hil.virtual.machine import CORES
from ntc_hil.virtual.timing import INSTRUCTIONS

STEP = "ntc_measured_step"  # what `ntc hil` times: the call of NAME_step, with its arguments
DIVISION = re.compile(r"__aeabi_u?idiv(mod)?|__u?(div|mod|divmod)si[34]|compiler_rt\.int\.\w*div\w*")
DIVISION_PASSES = 33  # a loop in the compiler's routines finds at least one bit of the quotient a pass


@dataclass(frozen=True)
class CycleBound:
    cycles: int | None
    reason: str | None = None  # why there is none

    def facts(self) -> dict[str, object]:
        return {"source": self.cycles and "estimated", "max": self.cycles, "reason": self.reason}

    def __str__(self) -> str:
        if self.cycles is None:
            return f"none: {self.reason}"
        return f"{self.cycles:,} estimated cycles per step for any input, at zero wait states"


def cycle_bound(context: Context, library: Files, elf: bytes) -> CycleBound:
    """`elf` is firmware that the virtual board can run."""
    core = context.target.name
    if not has_cycle_model(core):
        return CycleBound(None, f"there is no cycle model of the {core}")
    try:
        with on_virtual_board(context.program, core, elf) as engine:
            machine = engine.machine
            assert machine is not None
            probes = list(run_probes(context, library, engine, machine))
        landings = defaultdict(set)
        for probe in probes:
            for after, start in probe.passages[:, :2].tolist():
                landings[after].add(start)
        cycles = longest(Flow(elf, machine.timing, landings), machine.symbols[STEP].address, probes)
    except UnboundedError as error:
        return CycleBound(None, str(error))
    if cycles < max(probe.cycles for probe in probes):
        return CycleBound(None, "a probe took longer than the longest path, which is a fault in ntc")
    return CycleBound(cycles)


def has_cycle_model(core: str) -> bool:
    return core in CORES and CORES[core].timing is not INSTRUCTIONS


def longest(flow: Flow, start: int, probes: Sequence[Probe]) -> int:
    walks: dict[int, Walk] = {}
    entered = set()

    def limit(entries: list[int], before: list[int]) -> Limit:
        most = {entry: max(probe.visits(entry) for probe in probes if probe.extreme) for entry in entries}
        head = max(entries, key=most.__getitem__)
        function, visits = flow.function_at(head).name, [probe.visits(head) for probe in probes]
        if DIVISION.fullmatch(function):
            return Limit(head, DIVISION_PASSES, each_entry=True)
        if 0 < max(visits) == most[head]:
            return Limit(head, most[head], each_entry=False)
        # What unrolling leaves over. It is longest with a list that is not quite full.
        chances = [sum(map(probe.visits, before)) for probe in probes]
        if any(visits) and all(
            seen < RESIDUES * times or not seen for seen, times in zip(visits, chances, strict=True)
        ):
            return Limit(head, RESIDUES, each_entry=True)
        raise UnboundedError(f"the loop at {head:#x} in {function} has no known limit")

    def cost_of_call(function: int) -> int | None:
        if function not in walks:
            if function in entered:
                raise UnboundedError(f"{flow.function_at(function).name} calls itself")
            entered.add(function)
            walks[function] = dearest_walk(flow.graph(function, cost_of_call), function, limit)
        return walks[function].cost

    if (cost := cost_of_call(start)) is None:
        raise UnboundedError("the step never returns")
    return flow.entering(start) + cost + sum(walk.refunds for walk in walks.values())
