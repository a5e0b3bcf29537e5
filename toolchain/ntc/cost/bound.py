"""The most cycles that a step can take in the cycle model, whatever its input and state.

It is the longest path through the linked machine code: every branch goes its dearer way. How often each loop can run
comes from `Probes`, by the rules of `_limit`. A loop that fits none of them leaves the step without a bound.
"""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass

from ntc.build import firmware
from ntc.codegen.context import Context
from ntc.codegen.render import Files
from ntc.cost.flow import Flow, UnboundedError
from ntc.cost.probes import UNROLL, Probe, Probes
from ntc.cost.walks import BEGIN, Graph, Limit, Walk, dearest_walk
from ntc.engines.board import on_virtual_board
from ntc.errors import NtcError
from ntc_hil.virtual.machine import CORES
from ntc_hil.virtual.timing import INSTRUCTIONS

STEP = "ntc_measured_step"  # what `ntc hil` times: the call of NAME_step, with its arguments
DIVISION = re.compile(r"__aeabi_u?idiv(mod)?|__u?(div|mod|divmod)si[34]|compiler_rt\.int\.\w*div\w*")
COPYING = re.compile(r"(\w+\.)*(__aeabi_)?mem(set|clr|cpy|move)\w*")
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
        return f"{self.cycles:,} estimated cycles per step on the longest path; its loop limits are observed"


def cycle_bound(
    context: Context, library: Files, elf: bytes | None = None, compiler: str = firmware.BUNDLED
) -> CycleBound:
    """`elf` is the firmware for the target's default board, if that is already linked."""
    core = context.target.name
    if core not in CORES or CORES[core].timing is INSTRUCTIONS:
        return CycleBound(None, f"there is no cycle model of the {core}")
    if others := [layer.name for layer in context.layers if not layer.forcing]:
        return CycleBound(None, f"ntc cannot bound the loops of layer {others[0]!r}")
    try:
        elf = elf or firmware.link(context, library, None, compiler)
        with on_virtual_board(context.program, core, elf) as engine:
            machine, probes = engine.machine, Probes(context, library, engine)
        assert machine is not None
        landings = defaultdict(set)
        for probe in probes.all:
            for after, start in probe.passages[:, :2].tolist():
                landings[after].add(start)
        cycles = _longest(Flow(elf, machine.timing, landings), machine.symbols[STEP].address, probes)
    except (UnboundedError, NtcError) as error:
        return CycleBound(None, str(error))
    if cycles < max(probe.cycles or 0 for probe in probes.all):
        return CycleBound(None, "a probe took longer than the longest path, which is a fault in ntc")
    return CycleBound(cycles)


def _longest(flow: Flow, start: int, probes: Probes) -> int:
    walks: dict[int, Walk] = {}
    entered = set()

    def cost_of_call(function: int) -> int | None:
        if function not in walks:
            if function in entered:
                raise UnboundedError(f"{flow.function_at(function).name} calls itself")
            entered.add(function)
            graph = flow.graph(function, cost_of_call)
            walks[function] = dearest_walk(graph, function, functools.partial(_limit, flow, graph, probes))
        return walks[function].cost

    if (cost := cost_of_call(start)) is None:
        raise UnboundedError("the step never returns")
    return flow.entering(start) + cost + sum(walk.refunds for walk in walks.values())


def _limit(flow: Flow, graph: Graph, probes: Probes, entries: list[tuple[int, int]]) -> Limit:
    def times_entered(probe: Probe) -> int:
        return sum(
            probe.jumps(flow.end_of(source), target) if len(graph[source]) > 1 else probe.visits(source)
            for source, target in entries
            if source != BEGIN
        )

    most = {node: max(probe.visits(node) for probe in probes.all if probe.extreme) for _, node in entries}
    head = max(most, key=most.__getitem__)
    function = flow.function_at(head).name
    if DIVISION.fullmatch(function):
        return Limit(head, DIVISION_PASSES, each_entry=True)
    if head not in flow.library and not COPYING.fullmatch(function):
        raise UnboundedError(f"the compiler's routine {function} has a loop with no known limit")
    runs = [(probe.visits(head), times_entered(probe)) for probe in probes.all]
    passes = {visits / times if times else float("inf") for visits, times in runs if visits or times}

    if not passes and probes.thorough:  # dead, as for lists longer than the layer
        return Limit(head, 1, each_entry=True)
    if len(passes) == 1 and max(passes).is_integer() and max(passes) > 1:  # fixed, as over a row of weights
        return Limit(head, int(max(passes)), each_entry=True)
    if 0 < most[head] == max(visits for visits, _ in runs):  # over a list, and so longest when that is full or empty
        return Limit(head, most[head], each_entry=False)
    if passes and max(passes) < UNROLL:  # over what an unrolled loop leaves of a list
        return Limit(head, UNROLL, each_entry=True)
    raise UnboundedError(f"the loop at {head:#x} in {function} has no known limit")
