"""The most cycles that a step can take in the cycle model, whatever its input and state. Nothing is run to find it.

It is the longest path through the linked machine code: every branch that can go either way goes its dearer way. A loop
is allowed the passes that `counting` proves or that its source declares. One with neither leaves no bound.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from elftools.elf.elffile import ELFFile

from ntc.backend.layout import state_offsets
from ntc.build import firmware
from ntc.codegen.context import Context
from ntc.codegen.render import Files
from ntc.cost.counting import Call, Counted, Edge, follow
from ntc.cost.declarations import Declarations
from ntc.cost.flow import Block, Flow, UnboundedError
from ntc.cost.knowledge import REGISTERS, Knowledge, joined
from ntc.cost.loop_limits import DIVISION, Invocation, LoopLimits, Share
from ntc.cost.nesting import Loop
from ntc.cost.thumb import Memory
from ntc.cost.values import Symbol, Value
from ntc.cost.walks import Walk, dearest_walk, pooled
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
        flow = Flow(parsed, CORES[core].timing)
        offsets = state_offsets([layer.layout.state for layer in context.layers])
        counts = {
            flow.address_of(STATE) + offset + layer.layout.state.offset("count"): layer.size
            for layer, offset in zip(context.layers, offsets, strict=True)
            if layer.lists_events
        }
        start = flow.address_of(STEP)
        step = _Step(flow, Declarations(parsed, library), Memory(flow.constant_at, counts))
        walk = step.walk(Invocation(flow.function(start), Knowledge.nothing(), 1))
    except (UnboundedError, NtcError) as error:
        return CycleBound(None, str(error))
    if walk.cost is None:
        return CycleBound(None, "the step never returns")
    return CycleBound(flow.entering(start) + walk.cost + sum(walk.totals.values()))


@dataclass
class _Step:
    flow: Flow
    declarations: Declarations
    memory: Memory
    divisions: dict[int, Walk] = field(default_factory=dict)  # which cost the same wherever they are called

    def walk(self, call: Invocation) -> Walk:
        function, loop_limits = call.function, LoopLimits(self.flow, self.declarations, call)
        taken, counted, arguments = set(), defaultdict(list), defaultdict(list)
        for finding in follow(self.flow, self.memory, function, call.entry):
            match finding:
                case Edge():
                    taken.add(finding)
                case Counted():
                    counted[finding.head].append(finding)
                case Call():
                    arguments[finding.block].append(finding.known)
        limits, callees = {}, {}

        def visit(parts: Sequence[int | Loop], runs: int) -> None:
            for part in parts:
                if isinstance(part, Loop):
                    most, limits[part.head] = loop_limits.of(part, counted[part.head], runs)
                    visit((part.head, *part.body), runs * max(most + part.side_entries, 1))
                elif part in arguments:
                    callees[part] = self._callee(function.blocks[part], joined(arguments[part]), runs)

        visit(function.parts, call.times)
        inner = {node: called.cost or 0 for node, called in callees.items()}
        graph = {
            node: [(target, cost + inner.get(node, 0)) for target, cost in block.edges if Edge(node, target) in taken]
            for node, block in function.blocks.items()
        }
        walk = dearest_walk(graph, function.start, function.parts, limits)
        return Walk(walk.cost, pooled(each.totals for each in (walk, *callees.values())))

    def _callee(self, block: Block, entry: Knowledge, times: int) -> Walk:
        function, share = self.flow.function(block.callee), None
        if DIVISION.fullmatch(self.flow.name_at(function.start)):
            if function.start not in self.divisions:
                self.divisions[function.start] = self.walk(Invocation(function, Knowledge.nothing(), 1))
            return self.divisions[function.start]
        if found := self.declarations.of_call(block):
            declared, line = found
            assert declared.argument
            argument = Symbol((0, declared.most))
            share = None if declared.total is None else Share(argument, declared.total, line)
            entry.places[REGISTERS[declared.argument - 1]] = Value.of(argument)
        return self.walk(Invocation(function, entry, times, share))
