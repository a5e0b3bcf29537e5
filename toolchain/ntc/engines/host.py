"""The generated C, running on the host."""

from typing import Any

import numpy as np

from ntc.build.host import HostLibrary
from ntc.checkpoints.format import Layout, RefusedCheckpointError, Status
from ntc.codegen.inputs import pack_inputs
from ntc.engines.base import IntegerEngine
from ntc.ir.arrays import Array, Floats, Ints


class HostEngine(IntegerEngine):
    def __init__(self, library: HostLibrary) -> None:
        super().__init__(library.context.program)
        self._ffi, self._c, self._prefix = library.ffi, library.functions, library.context.prefix
        self._output = self.program[self.program.output]
        self._input_type = self._ffi.typeof(f"{self._prefix}_input_t[]")

    def reset(self, batch: int = 1) -> None:
        self._batch = batch
        self._codes = np.empty((batch, self._output.size), self._output.format.dtype)
        self._sink = self._pointer(self._codes)
        self._flags = np.empty((batch, len(self.program.layers)), np.uint32)
        self._flag_sink = self._pointer(self._flags)
        self._states = self._ffi.new(f"{self._prefix}_state_t[]", batch)
        # Not zeros, so that a word which init forgets shows up as a difference.
        size = self._ffi.sizeof(self._states)
        self._ffi.memmove(self._states, b"\xa5" * size, size)
        self._c.ntc_init_batch(self._states, batch)

    def clear(self) -> None:
        for instance in range(self._batch):
            self._call("clear" if self.program.learners else "init", instance)

    def _learn(self, labels: Ints) -> None:
        for instance, label in enumerate(np.broadcast_to(labels, self._batch)):
            self._call("learn", instance, int(label))

    def save(self, instance: int = 0) -> bytes:
        checkpoint = np.empty(Layout.of(self.program).size, np.uint8)
        self._call("save", range(self._batch)[instance], self._pointer(checkpoint))
        return checkpoint.tobytes()

    def load(self, checkpoint: bytes) -> None:
        for instance in range(self._batch):
            if status := self._call("load", instance, checkpoint, len(checkpoint)):
                raise RefusedCheckpointError(Status(status))

    def control(self, layer: str, name: str, values: Array) -> None:
        number = self.program.controls.index((layer, name))
        for instance, value in enumerate(np.broadcast_to(values, self._batch)):
            self._call("control", instance, number, int(value))

    def step(self, inputs: Array) -> Floats:
        source, shape = self.program.input, (self._batch, self.program.input.size)
        packed = pack_inputs(source, inputs if np.shape(inputs) == shape else np.broadcast_to(inputs, shape))
        self._c.ntc_step_batch(
            self._states, self._ffi.from_buffer(self._input_type, packed.data), self._sink, self._batch
        )
        return self._output.format.decode(self._codes)

    def words(self) -> Ints:
        words = np.empty((self._batch, self.program.state_words), np.int32)
        self._c.ntc_export_batch(self._states, self._pointer(words), self._batch)
        return words.astype(np.int64)

    def flags(self) -> Ints:
        """Without exporting the whole state, which costs far more than a step."""
        self._c.ntc_flags_batch(self._states, self._flag_sink, self._batch)
        return self._flags.astype(np.int64)

    def _call(self, function: str, instance: int, *arguments: object) -> Any:
        return getattr(self._c, f"{self._prefix}_{function}")(self._states + instance, *arguments)

    def _pointer(self, array: Array) -> Any:
        return self._ffi.from_buffer(f"{array.dtype.name}_t[]", array.data)
