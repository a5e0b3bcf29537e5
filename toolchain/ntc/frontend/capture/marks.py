"""A mark for each tensor element that depends on the sample.

A mark is a 64-bit integer. Its upper half numbers one value of one signal. Its lower half is the place: the step,
counted from 1 (0 if the value is the same at every step), above the bits of the sample's index. A constant has the
mark 0. A negative mark names a fault, which is raised only if that value reaches the output.

Marks are kept for a tensor's storage, so that every view of it, and every write through a view, is right by itself.
"""

import array as growing
import functools
import importlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ntc.errors import NtcError
from ntc.frontend.capture.maps import Route
from ntc.frontend.capture.signals import Misfit, Signal
from ntc.frontend.capture.tensors import Tensor, array, torch
from ntc.ir.arrays import Array

PLACE_BITS = 32
PLACE = (1 << PLACE_BITS) - 1
VALUES_MAX = 1 << 31


class Marked(NamedTuple):
    values: Array
    marks: Array

    def copy(self) -> "Marked":
        return Marked(self.values.copy(), self.marks.copy())


def by_storage() -> Any:
    """A mapping whose entries go when their storage does."""
    return importlib.import_module("torch.utils.weak").WeakIdKeyDictionary()


@functools.lru_cache(64)
def _constant_marks(shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.int64(0), shape)


@functools.lru_cache(64)
def _layout(samples: int, size: int) -> Array:
    """The marks of a whole signal at one step, less the first of them."""
    return np.arange(samples)[:, None] | np.arange(size, dtype=np.int64) << PLACE_BITS


class Marks:
    def __init__(self, samples: int) -> None:
        self.samples = samples
        self._sample_bits = samples.bit_length()
        self._sample_mask = (1 << self._sample_bits) - 1
        self._storages = by_storage()
        self._signals: list[Signal] = []
        self._firsts = growing.array("q", [1])  # the number of each signal's first value, then the next free one
        self._known: dict[object, int] = {}
        self._starting_at: dict[int, Signal] = {}
        self._faults: dict[str, NtcError] = {}

    @property
    def signals(self) -> int:
        return len(self._signals)

    def has(self, tensor: Tensor) -> bool:
        return bool(tensor.layout == torch.strided and tensor.untyped_storage() in self._storages)

    def get(self, value: Tensor | float) -> Marked:
        values = array(value)
        marked = torch.is_tensor(value) and self.has(value)
        return Marked(values, self._view(value) if marked else _constant_marks(values.shape))

    def set(self, tensor: Tensor, marks: Array | int) -> None:
        if tensor.layout != torch.strided:
            raise NtcError("the module makes a sparse tensor from its input; capture it with dense tensors")
        storage = tensor.untyped_storage()
        if tensor.is_complex():  # always a fault, which a view of its real parts must show too
            self._storages[storage] = np.full(2 * storage.nbytes() // tensor.element_size(), marks, np.int64)
        elif storage not in self._storages:
            self._storages[storage] = np.zeros(storage.nbytes() // tensor.element_size(), np.int64)
        self._view(tensor)[...] = marks

    def _view(self, tensor: Tensor) -> Array:
        if not tensor.numel():
            return np.zeros(tuple(tensor.shape), np.int64)
        marks = self._storages[tensor.untyped_storage()]
        offset, strides = tensor.storage_offset() * marks.itemsize, [s * marks.itemsize for s in tensor.stride()]
        return np.ndarray(tuple(tensor.shape), np.int64, marks, offset, strides)

    def places(self, steps: Sequence[int] | None) -> Array:
        """[steps, samples]; one row for values that are the same at every step."""
        counted = np.zeros(1, np.int64) if steps is None else np.asarray(steps, np.int64) + 1
        if counted.max() << self._sample_bits > PLACE:
            raise Misfit(f"{self.samples:,} samples of {counted.max():,} steps are too many; give a smaller sample")
        return counted[:, None] << self._sample_bits | np.arange(self.samples)

    def step(self, marks: Array) -> Array:
        """Of marks or places; -1 for a value that is the same at every step."""
        return ((marks & PLACE) >> self._sample_bits) - 1

    def sample(self, marks: Array) -> Array:
        return marks & self._sample_mask

    def position(self, marks: Array) -> Array:
        """Of each value within its signal."""
        numbers = np.maximum(marks >> PLACE_BITS, 1)
        return np.asarray(numbers - np.take(self._firsts, self._owners(numbers)))

    def _owners(self, numbers: Array) -> Array:
        return np.asarray(np.searchsorted(self._firsts, numbers, side="right") - 1)

    def write(self, signal: Signal, places: Array) -> Array:
        """The marks of a signal at each of these places, along a new last axis."""
        if not signal.terms:
            return np.zeros((*places.shape, signal.size), np.int64)
        first = self._known.setdefault(signal.content, self._firsts[-1])
        if first == self._firsts[-1]:
            if first + signal.size >= VALUES_MAX:
                raise Misfit("the module computes something new at each step; ntc needs the same at every step")
            self._signals.append(signal)
            self._starting_at[first] = signal
            self._firsts.append(first + signal.size)
        return np.asarray(places[..., None] | (first + np.arange(signal.size, dtype=np.int64)) << PLACE_BITS)

    def fault(self, error: NtcError) -> int:
        self._faults.setdefault(str(error), error.with_traceback(None))
        return -1 - list(self._faults).index(str(error))

    def fault_in(self, marks: Array) -> NtcError | None:
        lowest = int(marks.min(initial=0))
        return list(self._faults.values())[-1 - lowest] if lowest < 0 else None

    def read_step(self, operands: Sequence[Marked], shape: tuple[int, ...]) -> tuple[list[Signal], Array] | None:
        """A short cut for `read` in the usual case: each operand is a constant, or a whole signal at one step."""
        firsts = [int(x.marks.flat[0]) for x in operands]
        size, left = divmod(math.prod(shape), self.samples)
        if left or not (latest := max(first & PLACE for first in firsts)) or self.samples not in (1, *shape[:1]):
            return None
        signals = []
        for x, first in zip(operands, firsts, strict=True):
            if signal := self._starting_at.get(first >> PLACE_BITS):
                whole = x.marks.shape == shape and signal.size == size and not first & self._sample_mask
                if not (whole and (x.marks.reshape(self.samples, size) - first == _layout(self.samples, size)).all()):
                    return None
                signals.append(signal.earlier((latest - (first & PLACE)) >> self._sample_bits))
            elif x.marks.any():
                return None
            elif x.values.size == 1:
                signals.append(Signal.constant(float(x.values.item()), size))
            elif ((rows := np.broadcast_to(x.values, shape).reshape(self.samples, size)) == rows[0]).all():
                signals.append(Signal((), rows[0].astype(np.float64)))
            else:
                return None
        return signals, latest + np.arange(self.samples)

    def read(self, where: str, *operands: Marked) -> tuple[list[Signal], Array]:
        """Each operand is [rows, values]. Gives the signal in each, and the latest place in each row."""
        marks = np.concatenate([operand.marks for operand in operands], axis=1)
        if fault := self.fault_in(marks):
            raise fault
        numbers, traced = marks >> PLACE_BITS, marks[0] > 0
        if (numbers != numbers[0]).any():
            raise Misfit(f"{where} does not treat all samples and steps alike, or mixes them")
        places = marks.compress(traced, axis=1) & PLACE
        latest = places.max(axis=1, initial=0)
        behind = latest[:, None] - places
        delays = np.zeros(len(traced), np.int64)
        if behind.any():
            steps_behind = np.where(self.step(places) < 0, 0, behind >> self._sample_bits)
            if self.sample(behind).any() or (steps_behind != steps_behind[0]).any():
                raise Misfit(f"{where} mixes values of different samples or steps")
            delays[traced] = steps_behind[0]

        signals, start = [], 0
        for values, own in operands:
            if ((values != values[0]) & (own[0] == 0)).any():
                raise Misfit(
                    f"{where} uses values that differ between samples or steps and do not come from the input, "
                    "such as noise or state left from an earlier run; remove or clear them"
                )
            part = slice(start, start := start + own.shape[1])
            signals.append(self._gather(numbers[0, part], delays[part], values[0]))
        return signals, latest

    def _gather(self, numbers: Array, delays: Array, values: Array) -> Signal:
        gathered = Signal((), np.where(numbers == 0, values, 0).astype(np.float64))
        owners = self._owners(numbers)
        for owner in np.unique(owners[owners >= 0]).tolist():
            for delay in np.unique(delays[owners == owner]).tolist():
                signal = self._signals[owner].earlier(delay)
                targets = np.flatnonzero((owners == owner) & (delays == delay))
                origins = numbers[targets] - self._firsts[owner]
                if not (len(targets) == len(numbers) == signal.size and (targets == origins).all()):
                    signal = signal.through(Route(targets, origins, (len(numbers), signal.size)))
                gathered = gathered.plus(signal)
        return gathered
