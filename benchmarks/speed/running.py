"""Steps ntc's library or a peer on the virtual board, by direct calls, and checks it against a NumPy model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ntc.engines.base import Engine
from ntc.ir.arrays import OUT, Array, State
from ntc_hil.virtual.machine import Machine
from speed.chips import Chip
from speed.layout import Layer

PAINT = b"\xa5"
FLOAT_TOLERANCE = 1e-3  # of the largest value in a layer


@dataclass(frozen=True)
class Cost:
    mean: float  # estimated cycles per step
    worst: int  # of the steps that ran
    ram_bytes: int  # with the stack, and what is copied there
    flash_bytes: int
    note: str = ""


@dataclass(frozen=True, eq=False)
class Expected:
    """What a model gives for some inputs."""

    outputs: Array  # [samples, steps, n]
    final: dict[str, State]  # by layer, after the last step

    @staticmethod
    def of(engine: Engine, inputs: Array, output: str) -> "Expected":
        engine.max_batch = len(inputs)
        outputs = [engine.state()[output][OUT] for _ in engine.steps(inputs)]
        return Expected(np.stack(outputs, axis=1), engine.state())


class WrongResultError(Exception):
    pass


def play(
    machine: Machine,
    step: Callable[[int, int], int],
    start: Callable[[], object],
    finish: Callable[[int], None],
    inputs: Array,
    outputs: Array,
) -> tuple[list[int], int]:
    """The cycles of each step, and the bytes of stack. `inputs` and `outputs` have the types that `step` uses."""
    source, target = machine.allocate(inputs[0, 0].nbytes + 16), machine.allocate(outputs[0, 0].nbytes)
    limit, top = (machine.symbols[f"ntc_stack_{end}"].address for end in ("limit", "top"))
    cycles, stack = [], 0
    for sample, steps in enumerate(inputs):
        start()
        machine.write(limit, PAINT * (top - limit))
        got = b""
        for values in steps:
            machine.write(source, values.tobytes())
            cycles.append(step(source, target))
            got += machine.read(target, outputs[0, 0].nbytes)
        stack = max(stack, len(machine.read(limit, top - limit).lstrip(PAINT)))
        _compare(np.frombuffer(got, outputs.dtype), outputs[sample].ravel(), f"the outputs of sample {sample}")
        finish(sample)
    return cycles, stack


def run_peer(
    chip: Chip, elf: bytes, layers: list[Layer], output: Layer, inputs: Array, expected: Expected, floats: bool = False
) -> Cost:
    """Checks every step's outputs, and every state variable at the end of each sample."""
    machine = Machine(chip.core, elf, flash=chip.memory.flash)
    at = {name: symbol.address for name, symbol in machine.symbols.items()}
    zeroed = range(at["ntc_bss_start"], at["ntc_bss_end"])
    neurons = [layer for layer in layers if layer.kind == "neurons"]

    def dtype(layer: Layer) -> Any:
        return np.dtype(np.float32) if floats else layer.op.state_dtype

    def start() -> None:
        machine.write(zeroed.start, bytes(len(zeroed)))
        for layer in neurons:
            first = np.zeros((layer.size, len(layer.op.variables)), dtype(layer))
            first[:, -1] = layer.op.parameters.v_start[layer.order] * (2.0**layer.op.exponent if floats else 1)
            machine.write(at[f"{layer.id}_state"], first.tobytes())

    def finish(sample: int) -> None:
        for layer in neurons:
            final = expected.final[layer.name]
            wanted = np.column_stack([final[name][sample, layer.order] for name in ("i", "v") if name in final])
            got = np.frombuffer(
                machine.read(at[f"{layer.id}_state"], dtype(layer).itemsize * wanted.size), dtype(layer)
            )
            _compare(got, wanted.ravel(), f"the state of layer {layer.name} after sample {sample}")

    outputs = expected.outputs[..., output.order].astype(np.float32 if floats else output.format.dtype)
    cycles, stack = play(machine, lambda *arrays: machine.call("peer_step", *arrays), start, finish, inputs, outputs)
    ram_bytes = zeroed.stop - at["ntc_stack_top"] + stack
    return Cost(float(np.mean(cycles)), max(cycles), ram_bytes, at["peer_end"] - at["peer_start"])


def _compare(got: Array, wanted: Array, what: str) -> None:
    tolerance = FLOAT_TOLERANCE * abs(wanted).max() if got.dtype.kind == "f" else 0
    if len(wrong := np.flatnonzero(~(abs(got.astype(np.float64) - wanted) <= tolerance))):
        raise WrongResultError(f"{what}: value {wrong[0]} is {got[wrong[0]]}, not {wanted[wrong[0]]}")
