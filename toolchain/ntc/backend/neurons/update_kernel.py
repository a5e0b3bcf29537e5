"""The loop over a layer's neurons in Thumb-2, for the template `kernels/update.c.j2`.

`update_steps` gives the instructions for one neuron. This module decides which constants stay in registers and where
every other value lies, and has the instructions of several neurons scheduled together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ntc.backend.layout import Layout
from ntc.backend.neurons.constants import UpdateConstants
from ntc.backend.neurons.rest import Bounds, saturates_only_on_spikes
from ntc.backend.neurons.schedule import OPERAND, OutOfRegistersError, Place, Step, schedule
from ntc.backend.neurons.update_steps import MARKED, Form, neuron_steps
from ntc.backend.synapses.plan import LANE_MAX, SynapsesInC, named_by_content
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import Kernel
from ntc.ops.neurons.integer import NeuronNumbers

REGISTERS = (*(f"r{number}" for number in range(13)), "lr")
WORKING_REGISTERS = (4, 5, 6)  # the fewest that serve are taken, as the rest hold constants
BURST = 6  # the registers left to loads, before a constant that only spikes need may keep one
REACH = 4000  # bytes from a pointer that a load's immediate offset covers, with room for a turn of the loop
UNROLL = 8
LONG_RUN = 48  # neurons, from which on twice that repays its flash
IDLE_UNROLL = 4
IDLE_SIZE_MIN = 8  # neurons, from which on a loop without sums repays its flash
FRAME_WORDS = 2  # on the stack, ahead of the constants there: the flags, and where a channel's whole turns end
SIZE_MAX = 0xFFFF  # the assembly takes it as an immediate


@dataclass(frozen=True)
class Block:
    """The code for so many neighbouring neurons."""

    neurons: int
    code: tuple[str, ...]
    aside: tuple[str, ...]


@dataclass(frozen=True)
class UpdateKernel(Kernel):
    size: int
    run: int  # neurons of one channel
    sums: bool  # if not, it takes them all as zero
    pointers: tuple[tuple[str, str, int], ...]  # register, argument, and bytes from it
    shared: tuple[tuple[str, str, int], ...]  # register, constant, and its offset in the parameters
    stacked: tuple[tuple[str, int], ...]  # the shared constants that have no register, and their offsets
    by_channel: tuple[tuple[str, str], ...]  # register and constant
    index: str  # the register with the number of a block's first neuron
    next: str  # and that with the end of the events
    varying: str  # and that with the next of the varying constants
    events_offset: int
    event_shift: int  # log2 of an event's bytes
    sets_flags: bool
    marks_spikes: bool
    turn: Block
    rest: Block  # what is left of a run after whole turns of the loop


def update_kernel(
    p: NeuronNumbers,
    bounds: Bounds,
    plans: Sequence[SynapsesInC],
    constants: UpdateConstants,
    layout: Layout,
    tuning: Tuning,
) -> UpdateKernel | None:
    """None for the layers that are left to the C compiler."""
    if not p.firing or p.emit != "spikes" or constants.size > SIZE_MAX or any(s.sum_bits > 32 for s in plans):
        return None
    if p.firing.multi_spike and p.max_spikes >= LANE_MAX:  # its events are wider
        return None
    if p.firing.reset == "subtract_guarded" and p.drop.min() < 0:  # it could fire from below its threshold
        return None
    form = _form(p, bounds, plans, constants, tuning.dsp)
    unroll = 2 if tuning.small else UNROLL * (2 if constants.run >= LONG_RUN and len(bounds.variables) == 1 else 1)
    return _built(form, constants, layout, unroll)


def idle_kernel(
    p: NeuronNumbers, bounds: Bounds, constants: UpdateConstants, layout: Layout, tuning: Tuning
) -> UpdateKernel | None:
    """For a layer that has an `update_kernel`. With one variable, the sums are about half of an update."""
    if tuning.small or len(bounds.variables) > 1 or constants.size < IDLE_SIZE_MIN:
        return None
    return _built(_form(p, bounds, (), constants, tuning.dsp), constants, layout, IDLE_UNROLL)


def _built(form: Form, constants: UpdateConstants, layout: Layout, unroll: int) -> UpdateKernel | None:
    for working in WORKING_REGISTERS:
        try:
            return _Builder(form, constants, layout, working).kernel(unroll)
        except OutOfRegistersError:
            continue
    return None


def _form(
    p: NeuronNumbers, bounds: Bounds, plans: Sequence[SynapsesInC], constants: UpdateConstants, dsp: bool
) -> Form:
    assert p.firing
    names = constants.named
    unclamped = "floor" not in names and "v" not in bounds.saturating
    quiet_start = bool((p.v_start < p.threshold).all())
    halves = [s for s in plans if s.sum_bits == 16 and not s.synapses.shift and s.synapses.scales.max() <= LANE_MAX]
    within_span = bool((p.threshold <= p.span).all())
    return Form(
        dsp=dsp,
        firing=p.firing,
        plans=plans,
        variables=tuple(bounds.variables),
        saturating=bounds.saturating,
        constants=names,
        marks_spikes=p.firing.reset in MARKED and "decay" in names and unclamped and quiet_start,
        saturates_on_spikes="v" in bounds.saturating and saturates_only_on_spikes(p),
        merges_range="v" in bounds.saturating and "floor" not in names and within_span,
        paired=[s.tag for s in halves if dsp and f"scale{s.tag}" in constants.short_scales],
        own_bias="bias" in constants.by_neuron,
        above="drop" in names and bool((p.threshold == p.drop + 1).all()),
    )


class _Builder:
    def __init__(self, form: Form, constants: UpdateConstants, layout: Layout, working: int) -> None:
        self.form, self.constants, self.layout = form, constants, layout
        self.free, self.working = list(REGISTERS), working
        self.pointers: list[tuple[str, str, int]] = []
        self.index, self.next = self._take(), self._take()
        self.varying = self._pointer("varying", 0) if constants.by_neuron or constants.by_channel else ""

        self.arrays: dict[str, tuple[str, int, int]] = {}  # register, bytes from it, and bytes to an element
        self._walk("self", [(name, layout.state.offset(name), 4) for name in form.variables])
        sums = [(f"sum{s.tag}", layout.scratch.offset(f"sums{s.tag}"), s.sum_bits // 8) for s in form.plans]
        self._walk("scratch", sums)

        self.resident = {name: self._take() for name in constants.by_channel}
        often, seldom = self._shared_in_use()
        self.resident |= {name: self._take() for name in often[: len(self.free) - working]}
        self.resident |= {name: self._take() for name in seldom[: max(len(self.free) - BURST, 0)]}
        self.stacked = [name for name in often + seldom if name not in self.resident]

    def _shared_in_use(self) -> tuple[list[str], list[str]]:
        """Those that every neuron needs, and those that only the code out of line does."""
        steps = list(neuron_steps(self.form, odd=False))

        def among(code: str) -> list[str]:
            used = {"drop" if name == "threshold" and self.form.above else name for name in OPERAND.findall(code)}
            return [name for name in self.constants.shared if name in used]

        often = among("".join(step.code for step in steps))
        return often, [name for name in among("".join(step.aside for step in steps)) if name not in often]

    def _take(self) -> str:
        """From the top, for the low registers make shorter instructions."""
        if len(self.free) <= self.working:
            raise OutOfRegistersError
        return self.free.pop()

    def _pointer(self, argument: str, offset: int) -> str:
        self.pointers.append((self._take(), argument, offset))
        return self.pointers[-1][0]

    def _walk(self, argument: str, arrays: list[tuple[str, int, int]]) -> None:
        """An array shares the pointer of the one before, if that moves at the same pace and is near enough."""
        register, start, pace = "", 0, 0
        for name, offset, width in arrays:
            if width != pace or offset - start > REACH:
                register, start, pace = self._pointer(argument, offset), offset, width
            self.arrays[name] = register, offset - start, width

    def _block(self, neurons: int, label: int) -> Block:
        constants = self.constants
        pairs = [f"{name}{tag}" for tag in self.form.paired for name in ("sum", "scale")]
        places: dict[str, Place | None] = {}
        steps: list[Step] = []
        for k in range(neurons):
            own: dict[str, Place | None] = {f"spare{synapses.tag}": None for synapses in self.form.plans}
            own |= {"high": None, "fresh": None}
            for name, (register, offset, width) in self.arrays.items():
                loaded = 4 if name in pairs else width
                advance = loaded if name.startswith("sum") and not offset else 0
                own[name] = Place(register, offset + k * width, "ldrsh" if loaded == 2 else "ldr", advance)
            for name in constants.by_neuron:
                short = name in constants.short_scales and name not in pairs
                advance = 0 if short and k % 2 else 4
                own[name] = Place(self.varying, constants.offset(name, k), "ldrh" if short else "ldr", advance)
            own |= {name: Place("sp", 4 * at) for at, name in enumerate(self.stacked, FRAME_WORDS)}
            places |= {f"{name}_{k}": place for name, place in own.items()}
            operands = {name: f"{{{name}_{k}}}" for name in own} | self.resident
            operands |= {name: f"{{{name}_{k - k % 2}}}" for name in pairs}
            if self.form.above:
                operands["threshold"] = operands["drop"]
            operands |= {f"at_{name}": f"<{name}_{k}>" for name in self.form.variables}
            operands |= {"j": self.index, "k": str(k), "next": self.next, "label": str(label + k)}
            for step in neuron_steps(self.form, odd=k % 2 == 1):
                steps.append(replace(step, code=step.code.format_map(operands), aside=step.aside.format_map(operands)))
        code, aside, moved = schedule(steps, places, self.free)
        # Constants that are read out of their order leave the pointer behind.
        if behind := constants.span(neurons) - moved.get(self.varying, 0):
            code.append(f"add {self.varying}, {self.varying}, #{behind}")
        return Block(neurons, tuple(code), tuple(aside))

    def kernel(self, unroll: int) -> UpdateKernel:
        constants, run = self.constants, self.constants.run
        # The loop that needs the least code, of those that are at least half as long as asked.
        unroll = min(range(unroll, unroll // 2, -2), key=lambda n: run % n) if run > unroll else run
        shared = [(self.resident[n], n, self.layout.params.offset(n)) for n in constants.shared if n in self.resident]
        kernel = UpdateKernel(
            name=f"{'update' if self.form.plans else 'idle'}_n{constants.size}",
            template="kernels/update.c.j2",
            size=constants.size,
            run=run,
            sums=bool(self.form.plans),
            pointers=tuple(self.pointers),
            shared=tuple(shared),
            stacked=tuple((name, self.layout.params.offset(name)) for name in self.stacked),
            by_channel=tuple((self.resident[name], name) for name in constants.by_channel),
            index=self.index,
            next=self.next,
            varying=self.varying,
            events_offset=self.layout.state.offset("events"),
            event_shift=2 if self.form.firing.multi_spike else 1,
            sets_flags=bool(self.form.saturating),
            marks_spikes=self.form.marks_spikes,
            turn=self._block(unroll, 10),
            rest=self._block(run % unroll, 30),
        )
        return named_by_content(kernel)
