"""Makes chosen values active on the virtual board, as no input could. It changes data alone, and no code."""

from collections.abc import Mapping

import numpy as np

from ntc.codegen.context import Context, LayerContext
from ntc.codegen.render import Files
from ntc.ir.arrays import Ints
from ntc.ir.forcing import Data
from ntc.ir.program import Flag
from ntc_hil.virtual.machine import Machine


class Puppet:
    """A board whose layers are set by their `Forcing`."""

    def __init__(self, context: Context, library: Files, machine: Machine) -> None:
        self._context, self._machine = context, machine
        parts = [(layer.name, layer.layout.state.dtype) for layer in context.layers]
        self._state = np.dtype(parts, align=True)
        self._signals = {layer.name: np.zeros(layer.size, np.int64) for layer in context.layers}

    def force(self, wanted: Mapping[str, Ints]) -> None:
        """In its next step each layer will put out these codes, as far as it can. The caller gives the input's."""
        for layer in self._context.layers:
            assert layer.forcing
            self.set(layer, layer.forcing.data(wanted[layer.name], self._signals))
            self._signals[layer.name] = layer.forcing.output(wanted[layer.name], self._signals)

    def set_flags(self, flagged: bool) -> None:
        for layer in self._context.layers:
            self._machine.write(self._in_state(layer, "flags"), np.uint32(sum(Flag) * flagged).tobytes())

    def set(self, layer: LayerContext, data: Data) -> None:
        for name, values in data.items():
            if buffer := next((m for m in layer.layout.state.members if m.name == name), None):
                address, dtype, length = self._in_state(layer, name), buffer.dtype, buffer.length or 1
            else:
                symbol, held = self._context.params_symbol(layer), layer.constants[name].values
                address = self._machine.symbols[symbol].address + layer.layout.params.offset(name)
                dtype, length = held.dtype, held.size
            self._machine.write(address, np.broadcast_to(values, length).astype(dtype).tobytes())

    def _in_state(self, layer: LayerContext, member: str) -> int:
        assert self._state.fields
        offset: int = self._state.fields[layer.name][1] + layer.layout.state.offset(member)
        return self._machine.symbols["ntc_state"].address + offset
