"""Where the assembly finds a neuron's variables, sums and constants."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Value
from ntc.backend.cells.job import Job
from ntc.backend.layout import WORD_BYTES
from ntc.backend.synapses.plan import LANE_MAX, SynapsesInC
from ntc.ir.arrays import Array

REACH = 3800  # bytes from a pointer that a load's offset covers in Thumb-2, with room for a turn of the loop
ADVANCE_MAX = 255  # bytes by which a load can move its pointer in Thumb-2

Half = Literal["", "high", "low"]  # the high one has the sign


class Part(NamedTuple):
    """Of a constant, shifted to the left."""

    name: str
    half: Half = ""
    shift: int = 0

    def __str__(self) -> str:
        return f"{self.half} half of " * bool(self.half) + self.name + f" << {self.shift}" * bool(self.shift)

    def of(self, a: Assembler, word: Value) -> Value:
        half = a.asr(word, 16) if self.half == "high" else a.uxth(word) if self.half else word
        return a.mov(a.lsl(half, self.shift), to=str(self))


@dataclass(eq=False)
class Walker:
    """A pointer that goes over arrays, a block of neurons at a time."""

    pointer: Value
    pace: int  # bytes to an element
    block: int = 0  # bytes by which it has to move in this block
    moved: int = 0  # and those by which it has


class Memory:
    def __init__(self, a: Assembler, job: Job, state: Value, scratch: Value, varying: Value) -> None:
        self._a, self._job, self._constants = a, job, job.constants
        self.held: dict[Part, Value | Address] = {}  # the parts of the constants that do not go by neuron
        self.wanted: dict[Part, bool] = {}  # those that were asked for, and whether by every neuron
        self.neuron = 0  # within its block
        self.varying = Walker(varying, 0)
        self.walkers = [self.varying] if job.constants.by_neuron else []
        self._arrays: dict[str, tuple[Walker, int]] = {}
        self._loaded: dict[tuple[str, int], Value] = {}  # by array or constant, and the neuron whose word it is
        self._conditional = self._seldom = False
        self._find_arrays(state, scratch)

    def _find_arrays(self, state: Value, scratch: Value) -> None:
        job, pace = self._job, self._job.layer.state_dtype.itemsize
        self._walk(state, {name: (job.layout.state.offset(name), pace) for name in job.layer.variables})
        for base, struct, kept in ((scratch, job.layout.scratch, False), (state, job.layout.state, True)):
            sums = {f"sums{plan.tag}": plan.sum_bits // 8 for plan in job.plans if bool(plan.kept()) == kept}
            self._walk(base, {name: (struct.offset(name), pace) for name, pace in sums.items()})

    def _walk(self, base: Value, arrays: Mapping[str, tuple[int, int]]) -> None:
        """In Thumb-2 an array shares the pointer of the one before, if that moves at its pace and is near enough."""
        walker, start = None, 0
        for name, (offset, pace) in arrays.items():
            if not (walker and self._a.isa.thumb2 and walker.pace == pace and offset - start <= REACH):
                pointer = self._a.add(base, offset, to=name) if offset else self._a.mov(base, to=name)
                self.walkers.append(walker := Walker(pointer, pace))
                start = offset
            self._arrays[name] = walker, offset - start

    def walker(self, array: str) -> Walker:
        return self._arrays[array][0]

    @contextmanager
    def block(self, neurons: int, last: bool) -> Iterator[None]:
        """Leaves the pointers at the next neuron, unless there is none."""
        for walker in self.walkers:
            walker.block, walker.moved = neurons * walker.pace or self._constants.span(neurons), 0
        self._loaded = {}
        yield
        for walker in self.walkers:
            if walker.moved < walker.block and not last:
                self._a.add(walker.pointer, walker.block - walker.moved, to=walker.pointer)

    @contextmanager
    def conditional(self, seldom: bool) -> Iterator[None]:
        """For code that not every neuron runs. It moves no pointer, and later code cannot use what it loads."""
        outer = dict(self._loaded), self._conditional, self._seldom
        self._conditional, self._seldom = True, seldom or self._seldom
        yield
        self._loaded, self._conditional, self._seldom = outer

    def variable(self, name: str) -> Value:
        return self._element(name, self.neuron, "ldrsh" if self._job.layer.state_bits == 16 else "ldr")

    def store(self, name: str, value: Value) -> None:
        """In Thumb-1 the store of a word moves its pointer for nothing."""
        walker, offset = self._arrays[name]
        offset += walker.pace * self.neuron - walker.moved
        short = walker.pace < WORD_BYTES
        advance = 0 if self._a.isa.thumb2 or offset or short else WORD_BYTES
        walker.moved += advance
        self._a.store(value, Address(walker.pointer, offset, advance), "strh" if short else "str", name)

    def sum(self, plan: SynapsesInC, word: int = 0) -> Value:
        """`word` is 1 for the high one of 64 bits."""
        return self._element(f"sums{plan.tag}", self.neuron, "ldrsh" if plan.sum_bits == 16 else "ldr", word)

    def pairs(self, plan: SynapsesInC) -> tuple[Value, Value] | None:
        """A word with the sums of this neuron and its neighbour, and one with their scales, if both are so short."""
        scale, even = self._constants.find(plan.synapses.scales), self.neuron - self.neuron % 2
        if plan.sum_bits > 16 or scale not in self._constants.short or plan.synapses.scales.max() > LANE_MAX:
            return None
        assert isinstance(scale, str)
        sums = f"sums{plan.tag}"
        if (sums, even) not in self._loaded:
            self._loaded[sums, even] = self._element(sums, even, "ldr")
            offset = self._constants.offset(scale, even)
            self._loaded[f"{sums} scales", even] = self._load(self.varying, offset, "ldr", f"two of {scale}")
        return self._loaded[sums, even], self._loaded[f"{sums} scales", even]

    def operand(self, values: Array | int) -> Value | int:
        """For an instruction that can take an immediate."""
        found = self._constants.find(values)
        return found if isinstance(found, int) else self._part(Part(found))

    def constant(self, values: Array | int, half: Half = "", shift: int = 0) -> Value:
        if isinstance(found := self._constants.find(values), int):
            return self._a.constant({"": found, "high": found >> 16, "low": found & 0xFFFF}[half] << shift)
        return self._part(Part(found, half, shift))

    def _part(self, part: Part) -> Value:
        a, constants, name = self._a, self._constants, part.name
        if part.shift and len(self._job.layer.variables) > 1:  # too few registers are left to hold it shifted too
            return a.lsl(self._part(part._replace(shift=0)), part.shift)
        if name not in constants.by_neuron:
            self.wanted[part] = self.wanted.get(part, False) or not self._seldom
            home = self.held.get(part, Value())
            return a.load(home, remark=str(part)) if isinstance(home, Address) else home
        if (name, self.neuron) in self._loaded:
            return self._loaded[name, self.neuron]
        signed = part.half == "high" and constants.named[name].values.min() < 0
        kind = "ldrsh" if signed else "ldrh" if part.half or name in constants.short else "ldr"
        value = self._load(self.varying, constants.offset(name, self.neuron) + 2 * (part.half == "high"), kind, name)
        if a.isa.thumb2:  # Thumb-1 has too few registers to keep it
            self._loaded[name, self.neuron] = value
        return a.lsl(value, part.shift) if part.shift else value

    def _element(self, array: str, neuron: int, kind: str, word: int = 0) -> Value:
        walker, offset = self._arrays[array]
        return self._load(walker, offset + neuron * walker.pace + word * WORD_BYTES, kind, array)

    def _load(self, walker: Walker, offset: int, kind: str, name: str) -> Value:
        """In Thumb-2 a block's first word moves the pointer past the block for nothing, and the others reach back."""
        advances = self._a.isa.thumb2 and not (offset or walker.moved or self._conditional)
        advance = walker.block if advances and walker.block <= ADVANCE_MAX else 0
        value = self._a.load(Address(walker.pointer, offset - walker.moved, advance), kind, to=name)
        walker.moved += advance
        return value
