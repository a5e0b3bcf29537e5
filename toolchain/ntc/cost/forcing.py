"""Makes chosen values active on the virtual board, as no input could. It changes data alone, and no code."""

import re
from collections.abc import Mapping

import cffi
import numpy as np

from ntc.codegen.context import Context, LayerContext
from ntc.codegen.render import Files
from ntc.cost.flow import UnboundedError
from ntc.ir.arrays import Ints
from ntc.ir.forcing import Data
from ntc.ir.program import Flag
from ntc_hil.virtual.machine import Machine

LAYOUT = re.compile(r"^typedef struct \{.*?^\} \w+;|^#define \w+ \d+u?\b", re.DOTALL | re.MULTILINE)


class Puppet:
    """A board whose layers are set by their `Forcing`. The library's headers say where their data lie."""

    def __init__(self, context: Context, library: Files, machine: Machine) -> None:
        self._context, self._machine, self._ffi = context, machine, cffi.FFI()
        headers = (library[f"src/{context.prefix}{ending}.h"].decode() for ending in ("", "_internal"))
        self._ffi.cdef("\n".join(part for header in headers for part in LAYOUT.findall(header)))
        if self._ffi.sizeof(f"{context.prefix}_state_t") != machine.symbols["ntc_state"].size:
            raise UnboundedError("this computer lays out the state in another way than the core does")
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
            if buffer := layer.buffers.get(name):
                address, dtype, length = self._in_state(layer, name), buffer.dtype, buffer.length
            else:
                symbol, held = self._context.params_symbol(layer), layer.constants[name].values
                address = self._machine.symbols[symbol].address + self._ffi.offsetof(f"{symbol}_t", name)
                dtype, length = held.dtype, held.size
            self._machine.write(address, np.broadcast_to(values, length).astype(dtype).tobytes())

    def _in_state(self, layer: LayerContext, member: str) -> int:
        offset: int = self._ffi.offsetof(f"{self._context.prefix}_state_t", layer.id, member)
        return self._machine.symbols["ntc_state"].address + offset
