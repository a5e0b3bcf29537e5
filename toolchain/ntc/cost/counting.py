"""Follows values through a function, to count the passes of its loops and to find the branches that cannot be taken.

A loop is proved by induction. Guess that in pass k each register is its first value plus k steps, and that k stays
below some limit. Go through the body once, and check that the guess then holds for k + 1. Where not, guess less.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ntc.cost.flow import Block, Flow, Function, UnboundedError
from ntc.cost.knowledge import OPPOSITE, STORED, Fact, Flags, Knowledge, Place, joined
from ntc.cost.nesting import Loop
from ntc.cost.thumb import Load, Memory, after_call, execute
from ntc.cost.values import ANY, SIGNED, Range, Symbol, Value, hull, read_as, unknown, width

PASSES_MAX = 2**24  # a longer count comes from the width of a type, and not from the loop
STEP_MAX = 2**20
RAISES_MAX = 6  # of one loop's guessed limit, before it is given up

Paths = dict[int, list[Knowledge]]
"""What is known on each path that arrives at a block."""


class Count(NamedTuple):
    """A loop passes its head at most 1 + distance / step times for each entry, which is at most `most`."""

    most: float
    distance: Value | None = None
    step: int = 1
    test: Fact | None = None  # which holds whenever it goes round again
    certain: bool = True  # if not, the test might miss its end, were there another way out


class Edge(NamedTuple):
    source: int
    target: int


class Call(NamedTuple):
    block: int
    known: Knowledge


class Counted(NamedTuple):
    head: int
    passes: Count
    stored: int  # the bytes that every pass writes; 0 if that varies


class Loaded(NamedTuple):
    block: int
    loads: list[Load]


Finding = Edge | Call | Counted | Loaded


@dataclass
class _Guess:
    steps: dict[Place, int | None] = field(default_factory=dict)  # None for no steady step; 0 if absent
    ranges: dict[Place, Range] = field(default_factory=dict)  # of those without a steady step
    most: float = 1
    raises: int = 0


def follow(flow: Flow, memory: Memory, function: Function, entry: Knowledge) -> list[Finding]:
    """The edges that can be taken, what is known at each call, each loop's count and each block's loads.

    Any may come several times.
    """
    frame_top = entry.places["sp"].constant
    follower = _Follower(flow, memory, function, frame_top)
    follower.through(function.parts, defaultdict(list, {function.start: [replace(entry, unwritten_below=frame_top)]}))
    return follower.findings


class _Follower:
    def __init__(self, flow: Flow, memory: Memory, function: Function, frame_top: int) -> None:
        self._flow, self._memory, self._blocks = flow, memory, function.blocks
        self._frame_top = frame_top
        self._guesses: dict[int, _Guess] = defaultdict(_Guess)
        self.findings: list[Finding] = []

    def through(self, parts: Sequence[int | Loop], paths: Paths) -> Paths:
        """Takes the paths that arrive at these parts, and leaves those that come out of them."""
        for part in parts:
            if isinstance(part, Loop):
                self.through(part.body, paths)  # from its side entries, as far as the head
                if arriving := paths.pop(part.head, None):
                    for target, leaving in self._loop(part, joined(arriving)).items():
                        paths[target] += leaving
            elif arriving := paths.pop(part, None):
                self._block(self._blocks[part], joined(arriving), paths)
        return paths

    def _block(self, block: Block, known: Knowledge, paths: Paths) -> None:
        """The outcomes of the last IT block stay apart, for a compiler chains tests with it."""
        outcomes, loads = [known], list[Load]()
        self.findings.append(Loaded(block.start, loads))
        for instruction in block.instructions:
            if instruction.opens_block:
                outcomes = [joined(outcomes)]
                continue
            running, skipping = outcomes, list[Knowledge]()
            if instruction.name in ("cbz", "cbnz"):
                running, skipping = _split(outcomes, instruction.condition, instruction.operands.partition(",")[0])
            elif instruction.condition:
                running, skipping = _split(outcomes, instruction.condition)
            for known in running:
                if instruction.kind == "plain":
                    execute(instruction, known, self._memory, loads)
                elif block.callee is not None:
                    self.findings.append(Call(block.start, known.copy()))
                    after_call(known, self._flow.function(block.callee), self._frame_top)
            outcomes = running + skipping
        for targets, leaving in ((block.targets, running), (block.falls, skipping)):
            for target in targets if leaving else ():
                self.findings.append(Edge(block.start, target))
                paths[target] += leaving

    def _loop(self, loop: Loop, first: Knowledge) -> Paths:
        guess, found = self._guesses[loop.head], len(self.findings)
        while True:
            del self.findings[found:]
            counter = Symbol((0, guess.most - 1), counts_passes=True)
            at_head = _in_pass(first, guess, counter)
            again, paths = self._one_pass(loop, at_head)
            exits = [known for leaving in paths.values() for known in leaving]
            count = _fewest_passes(again, first, exits, counter) if again else Count(1)
            if again and _revise(guess, at_head, joined(again)):
                if guess.steps.get("sp", 0) != 0:
                    raise UnboundedError(f"the loop at {loop.head:#x} moves the stack pointer")
            elif count.most > guess.most:
                guess.raises += 1
                guess.most = count.most if guess.raises <= RAISES_MAX else math.inf
            elif not count.certain and math.isfinite(guess.most) and self._ways_out(loop) - self._taken(found):
                guess.most = math.inf  # a way out that seems closed may open in a later pass
            else:
                break
        if math.isinf(count.most) and _turns_a_flag(first, second := joined(again)):
            count = count if self._one_pass(loop, second)[0] else Count(2)
        counter.range = 0, count.most - 1
        self.findings.append(Counted(loop.head, count, guess.steps.get(STORED) or 0))
        return {target: [_left(known, counter, count) for known in leaving] for target, leaving in paths.items()}

    def _ways_out(self, loop: Loop) -> set[Edge]:
        return {Edge(node, to) for node in loop.nodes for to, _ in self._blocks[node].edges if to not in loop.nodes}

    def _taken(self, since: int) -> set[Edge]:
        return {finding for finding in self.findings[since:] if isinstance(finding, Edge)}

    def _one_pass(self, loop: Loop, at_head: Knowledge) -> tuple[list[Knowledge], Paths]:
        """The paths that come round again, and those that leave."""
        paths: Paths = defaultdict(list)
        self._block(self._blocks[loop.head], at_head.copy(), paths)
        return self.through(loop.body, paths).pop(loop.head, []), paths


def _turns_a_flag(first: Knowledge, later: Knowledge) -> bool:
    """A compiler may count two passes so."""
    return any(not value.terms and first.places.get(place) != value for place, value in later.places.items())


def _split(
    outcomes: list[Knowledge], condition: str, register: str | None = None
) -> tuple[list[Knowledge], list[Knowledge]]:
    """Those in which the condition holds, and the others. It is of the flags, or else of a register against 0."""

    def given(known: Knowledge, condition: str) -> Knowledge | None:
        if register is None:
            return known.given(condition)
        if after := replace(known, flags=Flags(known.places[register]), holds=None).given(condition):
            after.set_flags(known.flags)
        return after

    met, failed = ([given(known, each) for known in outcomes] for each in (condition, OPPOSITE[condition]))
    return [known for known in met if known], [known for known in failed if known]


def _in_pass(first: Knowledge, guess: _Guess, counter: Symbol) -> Knowledge:
    known = Knowledge({}, dict(first.ranges), first.facts)
    for place, value in first.places.items():
        step = guess.steps.get(place, 0)
        if step is None:
            known.places[place] = unknown(hull(first.range(value), guess.ranges[place]), value)
        else:
            known.places[place] = value.plus(Value.of(counter), step)
    return known


def _revise(guess: _Guess, before: Knowledge, after: Knowledge) -> bool:
    """Weakens the guess where a pass does not keep it: from no change to a step, to a range, to nothing."""
    old = dict(guess.steps), dict(guess.ranges)
    for place, value in before.places.items():
        result = after.places.get(place) or unknown()
        moved, within = result.minus(value), after.range(result)
        if guess.steps.get(place, 0) is None:
            if hull(within, before.range(value)) != before.range(value):
                guess.ranges[place] = ANY
        elif moved.terms or moved.constant != guess.steps.get(place, 0):
            guess.steps[place] = None if moved.terms or place in guess.steps else moved.constant
            guess.ranges[place] = within if width(within) < PASSES_MAX else ANY
    return old != (guess.steps, guess.ranges)


def _fewest_passes(again: list[Knowledge], first: Knowledge, exits: list[Knowledge], counter: Symbol) -> Count:
    """Each way round may have its own copy of a test for less, with its own load of the end."""
    common = _count(joined(again), first, exits, counter)
    if len(again) == 1 or math.isfinite(common.most):
        return common
    ordered = [replace(known, facts=frozenset(f for f in known.facts if f.relation == ">=")) for known in again]
    counts = [_count(known, first, exits, counter) for known in ordered]
    return Count(max(count.most for count in counts), certain=all(count.certain for count in counts))


def _count(again: Knowledge, first: Knowledge, exits: list[Knowledge], counter: Symbol) -> Count:
    """From the tests that every way round has passed.

    A test that might miss its end counts only if nothing else ends the loop, for the counter would then wrap round.
    """
    counts = [Count(math.inf)]
    for test in again.facts:
        weight = test.value.weight(counter)
        distance, step = test.value.given(counter, Value(0)), abs(weight)
        if test.relation == "!=" and weight and all(symbol.serial < counter.serial for symbol, _ in distance.terms):
            distance = distance.times(-weight // step)
            low, high = first.range(distance)
            certain = low >= 0 and distance.over(step) is not None
        elif test.relation == ">=" and weight < 0:
            distance = distance.plus(Value(step))
            older = all(symbol.serial < counter.serial for symbol, _ in distance.terms)
            high, certain = max((first if older else again).range(distance)[1], 0), test.exact
        else:
            continue
        ends = certain or all(test.opposite in known.facts for known in exits)
        if ends and step < STEP_MAX and high < PASSES_MAX * step:
            counts.append(Count(1 + max(high, 0) // step, distance, step, test, certain))
    return min(counts, key=lambda count: count.most)


def _left(known: Knowledge, counter: Symbol, count: Count) -> Knowledge:
    """If the loop ended by its count, the counter has a known value. An outer loop may go on from there."""
    if not (count.test and count.distance and count.test.opposite in known.facts):
        return known
    if count.test.relation == ">=":
        last = None if count.distance.terms else Value(int(count.most) - 1)
    else:
        within = known.range(count.distance)
        last = count.distance.over(count.step) if read_as(within, SIGNED) == within else None
    if last is None:
        return known
    places = {place: value.given(counter, last) for place, value in known.places.items()}
    return Knowledge(places, known.ranges, known.facts)
