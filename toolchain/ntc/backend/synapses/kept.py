"""Dense sums that are kept from step to step: the rows of events that are gone come off, and those of new ones go on.

Both lists of changes are event lists like any other, so the plain kernel sums them, and their sums keep to its bounds.
A step with too many changes starts afresh.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ntc.backend.layout import event_dtype
from ntc.backend.synapses.plan import Dense, SynapsesInC, signed
from ntc.ir.arrays import Array
from ntc.ir.c_layer import WORD_BITS, Buffer, Constant, Kernel
from ntc.ir.traffic import Traffic
from ntc.ops.input import PackedInput

GAIN_MIN = 0.05  # of the layer's cycles, to be worth the RAM and the code
LOSS_MAX = 0.15  # of them, in a step that looks for changes in vain
SILENT_MAX = 0.25  # of the steps. The lists show a silent step, for which a layer may have a faster loop.
HEADROOM, CHANGES_MIN = 1.25, 16  # of the room for changes, over the most that paid on the data
# Estimated cycles in Thumb-2; Thumb-1 takes half as many again.
CALL = 60
UPDATE = 12  # of a neuron
LISTING = 12  # of an event, by its source
SAME, CHANGE = 12, 18  # of an event, in comparing two lists
WORD = 10  # of the packed input, in comparing it with the last


@dataclass(frozen=True)
class ChangesKernel(Kernel):
    value_bits: int  # of an event's value; 0 for a binary spike
    sources: int
    most: int  # changes that it lists
    spared: int  # the events that they must be fewer by

    @property
    def event_bytes(self) -> int:
        return 4 if self.value_bits else 2

    @property
    def second_list(self) -> int:
        """In events. It starts on a word, and a kernel may read one event past the first."""
        return self.most + 2 - self.most % 2


@dataclass(frozen=True)
class AddKernel(Kernel):
    """Takes one array of 16-bit sums off the kept ones, and adds another."""

    size: int

    @property
    def words(self) -> int:
        return self.size // 2


@dataclass(frozen=True, eq=False)
class Kept(SynapsesInC):
    method = "kept"

    plain: Dense
    traffic: Traffic

    @property
    def pays(self) -> bool:
        """Whether it gains on the data, and loses little in the data's busiest step and where all sources fire."""
        if self.value_bits > 16 or not self.most:
            return False
        events, changes = self.traffic.events, self.traffic.changes
        room = np.clip(events - self.spared, 0, self.most)
        saved = np.where(changes <= room, events - changes - self.spared, 0)
        gain = saved * self.plain.cycles - self._search_cycles(events, np.minimum(changes, room), saved)
        busiest = np.array([events.max(), self.sources])
        safe = self._search_cycles(busiest, self.most, 0) <= LOSS_MAX * self._plain_cycles(busiest)
        return bool(safe.all() and gain.mean() >= GAIN_MIN * self._plain_cycles(events).mean())

    def _search_cycles(self, events: Array, changes: Array | int, saved: Array | int) -> Array:
        if self.from_bits:
            return np.asarray(self._slowness * (LISTING * (changes - saved) + WORD * self.input_words))
        comparing = (events > self.spared) * (SAME * events + (CHANGE - SAME) * changes)
        return np.asarray(self._slowness * (CALL + comparing))

    def _plain_cycles(self, events: Array) -> Array:
        return np.asarray(events * self.plain.cycles + self._slowness * (events * LISTING + self.size * UPDATE))

    @property
    def _slowness(self) -> float:
        return 1.5 if self.tuning.thumb1 else 1

    @cached_property
    def most(self) -> int:
        """The changes of a step that does not start afresh. More room costs RAM, and raises the bound on cycles."""
        events, changes = self.traffic.events, self.traffic.changes
        if not (paying := changes + self.spared < events).any():
            return 0
        seen = max(int(HEADROOM * changes[paying].max()), CHANGES_MIN)
        return min(seen, self.sources // 2, self.plain.events_in_a_call)

    @property
    def spared(self) -> int:
        """What a second call of the kernel and the change of the sums cost, in events."""
        each_sum = 4 if self.adder else self._slowness * 10 * max(self.sum_bits // 32, 1)
        return math.ceil((2 * CALL + self.padded_size * each_sum) / self.plain.cycles)

    @property
    def from_bits(self) -> bool:
        """Whether it finds the changes in the caller's packed input, which then is listed only to start afresh."""
        packed = self.synapses.alone_on_input and not self.value_bits
        return bool(packed and (self.traffic.events == 0).mean() <= SILENT_MAX)

    @property
    def packed(self) -> PackedInput:
        return PackedInput(*divmod(self.sources, WORD_BITS))

    @property
    def bits_visited(self) -> int:
        """The word in which the room runs out is listed whole."""
        return self.most + WORD_BITS

    @property
    def input_words(self) -> int:
        return -(-self.sources // WORD_BITS)

    @property
    def sum_bits(self) -> int:
        return self.plain.sum_bits

    @property
    def padded_size(self) -> int:
        return self.plain.padded_size

    @property
    def comparison(self) -> ChangesKernel:
        name = f"changes_{'x16' if self.value_bits else 'spikes'}_n{self.sources}_{self.most}_{self.spared}"
        return ChangesKernel(name, "kernels/changes.c.j2", self.value_bits, self.sources, self.most, self.spared)

    @property
    def second_list(self) -> int:
        return self.bits_visited + 2 - self.most % 2 if self.from_bits else self.comparison.second_list

    @property
    def adder(self) -> AddKernel | None:
        """Where the core can change two sums at once."""
        if not self.tuning.dsp or self.sum_bits > 16:
            return None
        return AddKernel(f"change_sums_n{self.padded_size}", "kernels/add.c.j2", self.padded_size)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return (*self.plain.kernels, *filter(None, (self.adder, None if self.from_bits else self.comparison)))

    def constants(self) -> dict[str, Constant]:
        return self.plain.constants()

    def kept(self) -> dict[str, Buffer]:
        # The kernel copies two words at a time.
        listed = Buffer(self._event, self.sources + 4, "the events that they hold, and an end")
        packed = Buffer(np.dtype(np.uint32), self.input_words, "the input that they hold")
        return {
            f"sums{self.tag}": Buffer(signed(self.sum_bits), self.padded_size, "sums of weights, from step to step"),
            f"held{self.tag}": Buffer(np.dtype(np.uint32), 1, "how many events they hold; with 0, they start afresh"),
            f"last{self.tag}": packed if self.from_bits else listed,
        }

    def scratch(self) -> dict[str, Buffer]:
        own = {
            f"lanes{self.tag}": Buffer(signed(self.plain.call_bits), self.padded_size, "sums over some events"),
            f"gains{self.tag}": Buffer(signed(self.plain.call_bits), self.padded_size, "sums over the new events"),
            f"changes{self.tag}": Buffer(self._event, 2 * self.second_list, "events gone, then new ones"),
        }
        return {name: buffer for name, buffer in self.plain.scratch().items() if name not in self.kept()} | own

    @property
    def _event(self) -> np.dtype[Any]:
        return event_dtype(self.synapses.source_format)
