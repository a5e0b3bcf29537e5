"""Where each value lives in the loop over a layer's neurons on ARMv6-M, for `kernels/update_thumb1.c.j2`.

Most instructions reach only r0-r7, and the loop works in four of those. So the values that it keeps are ranked by what
a low register saves; the next get the high registers, which cost a move, and the rest lie on the stack.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ntc.backend.layout import Layout
from ntc.backend.neurons.constants import UpdateConstants
from ntc.backend.neurons.rest import Bounds
from ntc.backend.neurons.update_kernel import SIZE_MAX
from ntc.backend.synapses.plan import SynapsesInC, named_by_content
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import Kernel
from ntc.ir.program import Flag
from ntc.ops.fixed import STATE_MAX
from ntc.ops.neurons.integer import NeuronNumbers
from ntc.ops.neurons.rules import Firing

LOW = ("r4", "r5", "r6", "r7")
HIGH = ("r8", "r9", "r10", "r11", "r12", "lr")
REACH = 16  # words from a pointer that the offset of a halfword's load covers
UNROLL = 4
SUMS_MAX = 4  # with so many, a turn of half the usual length stays within what a branch spans


@dataclass(frozen=True)
class Sum:
    tag: str
    offset: int  # bytes into the scratch
    width: int  # bytes
    shift: int
    wide: bool  # the product by halves cannot take it whole, so its bits above the shift go first


@dataclass(frozen=True)
class Thumb1Kernel(Kernel):
    size: int
    run: int  # neurons of one channel
    unroll: int
    firing: Firing
    variables: tuple[tuple[str, int], ...]  # and their bytes into the layer's struct
    events_offset: int
    saturating: tuple[str, ...]
    sums: tuple[Sum, ...]
    shared: tuple[str, ...]
    by_channel: tuple[str, ...]
    by_neuron: tuple[str, ...]
    coarse: tuple[str, ...]  # the decays whose low half is zero
    kept: tuple[str, ...]  # by rank; x.high and x.low are the halves of a constant

    marks_spikes = False
    range_flag = Flag.STATE_RANGE.value

    @property
    def constants(self) -> tuple[str, ...]:
        return self.shared + self.by_channel + self.by_neuron

    @property
    def frame_bytes(self) -> int:
        return 4 * len(self.kept[len(LOW + HIGH) :])

    def home(self, value: str) -> str:
        """A register, or an address on the stack."""
        rank, registers = self.kept.index(value), LOW + HIGH
        return registers[rank] if rank < len(registers) else f"[sp, #{4 * (rank - len(registers))}]"

    def is_low(self, value: str) -> bool:
        return value in self.kept[: len(LOW)]

    def in_register(self, value: str) -> bool:
        return value in self.kept[: len(LOW + HIGH)]


def thumb1_kernel(
    p: NeuronNumbers,
    bounds: Bounds,
    plans: Sequence[SynapsesInC],
    constants: UpdateConstants,
    layout: Layout,
    tuning: Tuning,
) -> Thumb1Kernel | None:
    """None for the layers that are left to the C compiler. Counting several spikes would need a division."""
    if not p.firing or p.firing.multi_spike or p.emit != "spikes" or constants.size > SIZE_MAX or len(plans) > SUMS_MAX:
        return None
    if p.firing.reset == "subtract_guarded" and p.drop.min() < 0:  # it could fire from below its threshold
        return None
    sums = tuple(
        Sum(
            s.tag,
            layout.scratch.offset(f"sums{s.tag}"),
            s.sum_bits // 8,
            s.synapses.shift,
            s.peak > STATE_MAX or s.synapses.shift <= 16,
        )
        for s in plans
    )
    decays = [name for name in constants.named if name.endswith(("decay", "loss"))]
    coarse = tuple(name for name in decays if not (constants.named[name].values & 0xFFFF).any())
    long = len(sums) > SUMS_MAX // 2 or any(s.shift for s in sums)
    unroll = min(UNROLL // (2 if long else 1), REACH // max(len(constants.by_neuron), 1), constants.run)
    kernel = Thumb1Kernel(
        name=f"update_n{constants.size}",
        template="kernels/update_thumb1.c.j2",
        size=constants.size,
        run=constants.run,
        unroll=1 if tuning.small else unroll,
        firing=p.firing,
        variables=tuple((name, layout.state.offset(name)) for name in bounds.variables),
        events_offset=layout.state.offset("events"),
        saturating=tuple(sorted(bounds.saturating)),
        sums=sums,
        shared=tuple(constants.shared),
        by_channel=tuple(constants.by_channel),
        by_neuron=tuple(constants.by_neuron),
        coarse=coarse,
        kept=(*bounds.variables, *_ranked(constants, sums, decays, coarse)),
    )
    return named_by_content(kernel)


def _ranked(constants: UpdateConstants, sums: Sequence[Sum], decays: list[str], coarse: Sequence[str]) -> list[str]:
    """All but the pointers to the variables, which come first. `origin` points to the first membrane."""

    def held(names: Sequence[str], half: str = "") -> list[str]:
        return [name + half for name in names if name in constants.named and name not in constants.by_neuron]

    split = decays + [f"scale{s.tag}" for s in sums if s.shift]
    pointers = [f"sum{s.tag}" for s in sums]
    return [
        *["varying"] * bool(constants.by_neuron),
        pointers[0],
        *held(split, ".high"),
        *pointers[1:],
        *held([f"scale{s.tag}" for s in sums if s.wide]),
        *held(["threshold"]),
        *held([name for name in split if name not in coarse], ".low"),
        *held(["bias", "leak", "floor", "span"]),
        *("end", "next", "origin"),
        *held(["drop", "v_reset"]),
        *["varying"] * bool(constants.by_channel and not constants.by_neuron),
        "self",
    ]
