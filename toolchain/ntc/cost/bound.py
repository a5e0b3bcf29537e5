"""The most cycles that a step can take in the cycle model, whatever its input and state. Nothing is run to find it.

It is the longest path through the linked machine code: every branch that can go either way goes its dearer way. A loop
is allowed the passes that `counting` proves or that its source declares. One with neither leaves no bound.
`waits` adds the time lost to the flash of the board that the library was tuned for.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from elftools.elf.elffile import ELFFile

from ntc.backend.layout import state_offsets
from ntc.build import firmware
from ntc.build.image import Image
from ntc.codegen.context import Context
from ntc.codegen.render import Files
from ntc.cost.counting import Call, Counted, Edge, Loaded, follow
from ntc.cost.declarations import Declarations
from ntc.cost.flow import Block, Flow, UnboundedError
from ntc.cost.knowledge import REGISTERS, Knowledge, joined
from ntc.cost.loop_limits import DIVISION, Invocation, LoopLimits, Share
from ntc.cost.nesting import Loop
from ntc.cost.thumb import Memory
from ntc.cost.values import Symbol, Value
from ntc.cost.waits import Waits
from ntc.cost.walks import BEGIN, Walk, dearest_walk, pooled
from ntc.errors import NtcError
from ntc_hil.virtual.machine import CORES
from ntc_hil.virtual.timing import INSTRUCTIONS

STEP = "ntc_measured_step"  # what `ntc hil` times: the call of NAME_step, with its arguments
STATE = "ntc_state"


@dataclass(frozen=True)
class CycleBound:
    cycles: int | None
    reason: str | None = None  # why there is none

    def facts(self) -> dict[str, object]:
        return {"source": self.cycles and "estimated", "max": self.cycles, "reason": self.reason}

    def __str__(self) -> str:
        if self.cycles is None:
            return f"none: {self.reason}"
        return f"{self.cycles:,} estimated cycles per step on the longest path"


def cycle_bound(
    context: Context, library: Files, elf: bytes | None = None, compiler: str = firmware.BUNDLED
) -> CycleBound:
    """`elf` is the firmware for the target's default board, if that is already linked."""
    core = context.target.name
    if core not in CORES or CORES[core].timing is INSTRUCTIONS:
        return CycleBound(None, f"there is no cycle model of the {core}")
    try:
        parsed = ELFFile(io.BytesIO(elf or firmware.link(context, library, None, compiler)))
        flow = Flow(image := Image(parsed), CORES[core].timing)
        offsets = state_offsets([layer.layout.state for layer in context.layers])
        counts = {
            image.address_of(STATE) + offset + layer.layout.state.offset("count"): layer.size
            for layer, offset in zip(context.layers, offsets, strict=True)
            if layer.lists_events
        }
        start = image.address_of(STEP)
        waits = Waits(flow, context.tuning.flash) if context.tuning.flash else None
        once, all_cached = waits.of_step(flow.function(start), image.library()[0]) if waits else (0, True)
        step = _Step(
            flow, Declarations(parsed, library), Memory(flow.constant_at, counts), None if all_cached else waits
        )
        walk = step.walk(Invocation(flow.function(start), Knowledge.nothing(), 1), cached=False)
    except (UnboundedError, NtcError) as error:
        return CycleBound(None, str(error))
    if walk.cost is None:
        return CycleBound(None, "the step never returns")
    return CycleBound(once + flow.entering(start) + walk.cost + sum(walk.totals.values()))


@dataclass
class _Step:
    flow: Flow
    declarations: Declarations
    memory: Memory
    waits: Waits | None
    divisions: dict[tuple[int, bool], Walk] = field(default_factory=dict)  # which cost the same for any caller

    def walk(self, call: Invocation, cached: bool) -> Walk:
        """`cached` says that the caller has paid for bringing this code into the cache."""
        function, loop_limits = call.function, LoopLimits(self.flow, self.declarations, call)
        taken, counted, arguments, loads = set(), defaultdict(list), defaultdict(list), defaultdict(list)
        for finding in follow(self.flow, self.memory, function, call.entry):
            match finding:
                case Edge():
                    taken.add(finding)
                case Counted():
                    counted[finding.head].append(finding)
                case Call():
                    arguments[finding.block].append(finding.known)
                case Loaded():
                    loads[finding.block].append(finding.loads)
        limits, callees, stalls, entries = {}, {}, {}, []

        def entry_cost(nodes: Iterable[int], cached: bool) -> int | None:
            return None if cached or not self.waits else self.waits.of_entry(function, nodes)

        def visit(parts: Sequence[int | Loop], runs: int, cached: bool) -> None:
            for part in parts:
                if isinstance(part, Loop):
                    most, limits[part.head] = loop_limits.of(part, counted[part.head], runs)
                    if (fetch := entry_cost(part.nodes, cached)) is not None:
                        entries.append((part.nodes, fetch))
                    passes, limit = runs * max(most + part.side_entries, 1), limits[part.head]
                    if limit.total and not call.share:  # whose loops need the entries of one call, not their mean
                        passes = min(passes, runs * (limit.each_entry + part.side_entries) + limit.total)
                    visit((part.head, *part.body), passes, cached or fetch is not None)
                    continue
                block = function.blocks[part]
                if part in arguments:
                    callees[part] = self._callee(block, joined(arguments[part]), runs, cached)
                if self.waits:
                    stalls[part] = max((self.waits.of_block(block, each, cached) for each in loads[part]), default=0)

        def extra(node: int, target: int) -> int:
            entering = sum(cost for nodes, cost in entries if target in nodes and node not in nodes)
            return entering + stalls.get(node, 0) + (callees[node].cost or 0 if node in callees else 0)

        whole = entry_cost(function.blocks, cached)
        visit(function.parts, call.times, cached or whole is not None)
        graph = {
            node: [(to, cost + extra(node, to)) for to, cost in block.edges if Edge(node, to) in taken]
            for node, block in function.blocks.items()
        }
        walk = dearest_walk(graph, function.start, function.parts, limits)
        cost = None if walk.cost is None else walk.cost + (whole or 0) + extra(BEGIN, function.start)
        return Walk(cost, pooled(each.totals for each in (walk, *callees.values())))

    def _callee(self, block: Block, entry: Knowledge, times: int, cached: bool) -> Walk:
        assert block.callee is not None
        function, share = self.flow.function(block.callee), None
        if DIVISION.fullmatch(self.flow.name_at(function.start)):
            if (key := (function.start, cached)) not in self.divisions:
                self.divisions[key] = self.walk(Invocation(function, Knowledge.nothing(), 1), cached)
            return self.divisions[key]
        if found := self.declarations.of_call(block):
            declared, line = found
            assert declared.argument
            argument = Symbol((0, declared.most))
            share = None if declared.total is None else Share(argument, declared.total, line)
            entry.places[REGISTERS[declared.argument - 1]] = Value.of(argument)
        return self.walk(Invocation(function, entry, times, share), cached)
