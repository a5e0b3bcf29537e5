"""The loop over a layer's neurons, in assembly: what stays in registers, and how many neurons make a turn."""

from abc import ABC, abstractmethod
from dataclasses import replace

from ntc.backend.arm.assembler import Assembler
from ntc.backend.arm.code import Address, Value
from ntc.backend.arm.isa import REGISTERS
from ntc.backend.arm.kernel import AssemblyKernel
from ntc.backend.cells.job import Job
from ntc.backend.cells.memory import Memory, Part
from ntc.backend.cells.neuron import Neuron, Outputs
from ntc.backend.cells.statements import Check
from ntc.backend.layout import WORD_BYTES, event_dtype
from ntc.backend.synapses.plan import named_by_content
from ntc.ir.program import Flag
from ntc.ir.step import Count, Sum

PARAMETERS = ("void *self", "const void *params", "const void *scratch", "const int32_t *varying")
BURST = 6  # the registers left to loads, before a constant that only spikes need may keep one
UNROLL, THUMB1_UNROLL, IDLE_UNROLL = 8, 4, 4
LONG_RUN = 48  # neurons with one variable, from which on twice that repays its flash
LONG_STEP = 16  # operations and terms, from which on half of it does
THUMB1_REACH = 16  # words from a pointer that the offset of a halfword's load covers
IDLE_SIZE_MIN = 8  # neurons, from which on a loop without sums repays its flash


def update_kernel(job: Job) -> AssemblyKernel:
    return _kernel(job, "update", "from their sums", neurons_in_a_turn(job))


def neurons_in_a_turn(job: Job) -> int:
    constants, schedule = job.constants, job.schedule
    work = sum(len(s.terms) + len(s.synapses) if isinstance(s, Sum) else 1 for s in schedule.head + schedule.quiet)
    long = work >= LONG_STEP
    if job.tuning.thumb1:
        long = long or len(job.plans) > 2 or any(plan.synapses.shift for plan in job.plans)
        unroll = min(THUMB1_UNROLL >> long, THUMB1_REACH // max(len(constants.by_neuron), 1))
        unroll = 1 if job.tuning.small else max(unroll, 1)
    else:
        unroll = UNROLL // 2 if long else UNROLL << (constants.run >= LONG_RUN and len(job.layer.variables) == 1)
        unroll = 2 if job.tuning.small else unroll
    return unroll


def idle_kernel(job: Job) -> AssemblyKernel | None:
    """For a step in which no event arrives. In Thumb-2 and with one variable, the sums are about half of an update."""
    if job.tuning.small or job.tuning.thumb1 or len(job.layer.variables) != 1 or job.layer.size < IDLE_SIZE_MIN:
        return None
    if any(plan.from_bits for plan in job.plans):  # nothing has counted the events yet
        return None
    return _kernel(replace(job, plans=()), "idle", "that no event has reached", IDLE_UNROLL)


def _kernel(job: Job, name: str, which: str, unroll: int) -> AssemblyKernel:
    run, size = job.constants.run, job.layer.size
    if not job.tuning.thumb1:  # the turn that needs the least code, of those that are at least half as long as asked
        unroll = min(range(unroll, unroll // 2, -2), key=lambda neurons: run % neurons) if run > unroll else run
    loop = _Loop(job)
    loop.write(min(unroll, run), _Loop(job).wanted())
    purpose = f"Updates {size} neurons {which}, and lists their events. It knows the layout of the layer's structs."
    return named_by_content(AssemblyKernel(f"{name}_n{size}", purpose, PARAMETERS, loop.a.finish()))


class Loop(ABC):
    """What every loop over neurons does, in whatever order it takes them and wherever their outputs go."""

    def __init__(self, job: Job, a: Assembler, params: Value, memory: Memory) -> None:
        self.job, self.a, self._params, self._memory = job, a, params, memory
        statements = job.schedule.statements
        flags = [Flag.STATE_RANGE] * any(isinstance(s, Check) for s in statements)
        flags += [Flag.SPIKE_LIMIT] * any(isinstance(s, Count) and s.limit > 0 for s in statements)
        self._outputs = Outputs(self._emit, {flag: a.stacked(a.constant(0), "a flag") for flag in flags})

    @abstractmethod
    def _emit(self, value: Value | None) -> None: ...

    def wanted(self) -> dict[Part, bool]:
        """The constants to hold, and whether every neuron needs each. It writes a neuron to find out."""
        self._neurons(1, last=True)
        return self._memory.wanted

    def _hold_shared(self, wanted: dict[Part, bool]) -> None:
        """The allocator would give every register away before it left any to the bursts."""
        a, constants, memory = self.a, self.job.constants, self._memory
        shared = [part for part in wanted if part.name in constants.shared]
        taken = len({*memory.walkers, *[memory.varying] * bool(constants.by_channel)}) + len(("clock", "next"))
        taken += sum(often or part not in shared for part, often in wanted.items())
        seldom = [part for part in shared if not wanted[part] and a.isa.thumb2]
        stacked = seldom[max(len(REGISTERS) - BURST - taken, 0) :]
        for name in dict.fromkeys(part.name for part in (*stacked, *shared)):
            word = a.load(Address(self._params, self.job.layout.params.offset(name)), to=name)
            for part in (part for part in shared if part.name == name):
                value = part.of(a, word) if part != Part(name) else word
                memory.held[part] = a.stacked(value) if part in stacked else value

    def _neurons(self, count: int, last: bool) -> None:
        with self._memory.block(count, last), self.a.bursts():
            for self._memory.neuron in range(count):
                Neuron(self.a, self.job, self._memory, self._outputs).write()

    def _report_flags(self, state: Value) -> None:
        if self._outputs.flags:
            a = self.a
            flags = a.load(place := Address(state, self.job.layout.state.offset("flags")), to="flags")
            for raised in [a.load(slot) for slot in self._outputs.flags.values()]:
                flags = a.orr(flags, raised)
            a.store(flags, place)


class _Loop(Loop):
    """Over a whole layer, which lists its events.

    Thumb-2 counts its neurons. Thumb-1 has no register to spare, and tells them by one of its pointers.
    """

    def __init__(self, job: Job) -> None:
        a = Assembler(job.tuning.instructions)
        state, params, scratch, varying = a.arguments("self", "params", "scratch", "varying")
        self._state = a.stacked(state)
        super().__init__(job, a, params, Memory(a, job, state, scratch, varying))
        if a.isa.thumb2:
            self._clock, self._pace = a.constant(0, "the neuron"), 1
        else:
            self._walker = self._memory.walker([f"sums{job.plans[0].tag}", *job.layer.variables][-1])
            self._clock, self._pace = self._walker.pointer, self._walker.pace
            self._origin = a.mov(self._clock, to="where it starts")
        self._next = a.add(state, job.layout.state.offset("events"), to="next event")

    def write(self, unroll: int, wanted: dict[Part, bool]) -> None:
        a, constants = self.a, self.job.constants
        self._hold_shared(wanted)
        if not constants.by_channel:
            self._run(unroll, last=True)
        else:
            end = self._ahead(constants.size, known=True)
            with a.until(self._clock, a.stacked(end) if isinstance(end, Value) else end, remark="for each channel"):
                for name in constants.by_channel:
                    word = a.load(Address(self._memory.varying.pointer, advance=WORD_BYTES), to=name)
                    self._memory.held |= {part: part.of(a, word) for part in wanted if part.name == name}
                self._run(unroll, last=False)
        self._report()

    def _run(self, unroll: int, last: bool) -> None:
        """The neurons of a channel, or all."""
        a, (turns, rest) = self.a, divmod(self.job.constants.run, unroll)
        if turns == 1:
            self._block(unroll, last and not rest)
        else:
            end = self._ahead(turns * unroll, known=last)
            kept = a.stacked(end) if isinstance(end, Value) and a.isa.thumb2 else end
            with a.until(self._clock, kept, remark=f"{unroll} at a time"):
                self._block(unroll, last=False)
        if rest:
            self._block(rest, last)

    def _ahead(self, neurons: int, known: bool) -> Value | int:
        """What the clock will be so many neurons on. `known` says that it stands at the first."""
        return neurons if known and self.a.isa.thumb2 else self.a.add(self._clock, neurons * self._pace, to="end")

    def _block(self, neurons: int, last: bool) -> None:
        self._neurons(neurons, last)
        if self.a.isa.thumb2 and not last:
            self.a.add(self._clock, neurons, to=self._clock)

    def _emit(self, value: Value | None) -> None:
        a, bits = self.a, self.job.layer.format.value_bits
        index, end = self._index(), a.mov(self._next)
        for part in (index, value) if value else (index,):
            a.store(part, Address(end, advance=(bits or 16) // 8), "str" if bits == 32 else "strh", "the event")
        a.mov(end, to=self._next)

    def _index(self) -> Value:
        a, first, ahead = self.a, self._clock, self._memory.neuron
        if not a.isa.thumb2:
            first = a.lsr(a.sub(first, self._origin), self._pace.bit_length() - 1)
            ahead -= self._walker.moved // self._pace
        return a.add(first, ahead) if ahead else first

    def _report(self) -> None:
        a, struct = self.a, self.job.layout.state
        state = a.load(self._state, to="self")
        listed = a.sub(self._next, a.add(state, struct.offset("events")))
        count = a.lsr(listed, event_dtype(self.job.layer.format).itemsize.bit_length() - 1)
        a.store(count, Address(state, struct.offset("count")), remark="count")
        self._report_flags(state)
