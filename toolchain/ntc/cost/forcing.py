"""Makes chosen neurons fire on the virtual board, as no input could. It changes data alone, and no code."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import cffi
import numpy as np

from ntc.codegen.context import Context, LayerContext
from ntc.codegen.render import Files
from ntc.cost.flow import UnboundedError
from ntc.ir.arrays import Array
from ntc.ir.c_layer import Constant
from ntc.ir.program import Flag
from ntc.ops.fixed import INT32_MAX, STATE_MAX
from ntc.ops.neurons.integer import IntNeurons
from ntc_hil.virtual.machine import Machine

LAYOUT = re.compile(r"^typedef struct \{.*?^\} \w+;|^#define \w+ \d+u?\b", re.DOTALL | re.MULTILINE)
# With these a step leaves the membrane as it finds it. A name stands for all constants that start with it.
STILL = {"scale": 0, "bias": 0, "leak": 0, "loss": 0, "decay": INT32_MAX}


class Puppet:
    """A board whose neurons put out what their membranes are set to. The library's headers say where those lie."""

    def __init__(self, context: Context, library: Files, machine: Machine) -> None:
        self._context, self._machine, self._ffi = context, machine, cffi.FFI()
        headers = (library[f"src/{context.prefix}{ending}.h"].decode() for ending in ("", "_internal"))
        self._ffi.cdef("\n".join(part for header in headers for part in LAYOUT.findall(header)))
        if self._ffi.sizeof(f"{context.prefix}_state_t") != machine.symbols["ntc_state"].size:
            raise UnboundedError("this computer lays out the state in another way than the core does")
        pairs = zip(context.layers, context.program.layers, strict=True)
        self._layers = [(layer, neurons) for layer, neurons in pairs if isinstance(neurons, IntNeurons)]
        for layer, neurons in self._layers:
            self._set_constants(layer, STILL | _firing(neurons))

    def set_membranes(self, active: Mapping[str, Array], *, least: bool) -> None:
        """The active neurons of each layer will put out the most that they can, or the `least`."""
        for layer, neurons in self._layers:
            signal, silent = neurons.format, -STATE_MAX
            if signal.kind == "binary":
                loud = STATE_MAX
            elif signal.kind == "count":
                loud = _firing(neurons)["drop"] * (1 if least else signal.high) + 1
            else:
                loud, silent = 1 if least and signal.high else signal.high or signal.low, 0
            values = np.where(active[layer.name], loud, silent).astype(layer.variables["v"].dtype)
            self._write("ntc_state", f"{self._context.prefix}_state_t", (layer.id, "v"), values)

    def set_flags(self, flagged: bool) -> None:
        flags = np.array(sum(Flag) * flagged, np.uint32)
        for layer in self._context.layers:
            self._write("ntc_state", f"{self._context.prefix}_state_t", (layer.id, "flags"), flags)

    def _set_constants(self, layer: LayerContext, values: Mapping[str, int]) -> None:
        def changed(constants: Mapping[str, Constant]) -> dict[str, Constant]:
            return {
                name: dataclasses.replace(constant, values=np.full_like(constant.values, value))
                for name, constant in constants.items()
                for start, value in values.items()
                if name.startswith(start)
            }

        op: Any = layer.op
        update = dataclasses.replace(op.constants, named={**op.constants.named, **changed(op.constants.named)})
        symbol = self._context.params_symbol(layer)
        for field, constant in (changed(layer.constants) | update.fields()).items():  # a kernel may have a copy
            self._write(symbol, f"{symbol}_t", (field,), constant.values)

    def _write(self, symbol: str, c_type: str, member: tuple[str, ...], values: Array) -> None:
        address = self._machine.symbols[symbol].address + self._ffi.offsetof(c_type, *member)
        self._machine.write(address, values.tobytes())


def _firing(neurons: IntNeurons) -> dict[str, int]:
    signal = neurons.format
    if signal.kind == "binary":
        return {"threshold": -STATE_MAX // 2, "floor": 0}  # it fires even where the step starts with a reset
    if signal.kind == "count":
        drop = min(int(neurons.parameters.drop.min()), (STATE_MAX - 1) // max(signal.high, 1))
        return {"threshold": drop, "drop": drop, "floor": 0}  # a kernel may count from the floor
    return {"threshold": INT32_MAX}  # a membrane that is put out must not be reset
