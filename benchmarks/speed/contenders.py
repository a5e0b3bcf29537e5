"""ntc and its peers. Each gets its inputs in the format that suits it, and is checked as it is timed."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ntc.backend.tuning import Optimize
from ntc.build import firmware
from ntc.build.elf import read_sizes
from ntc.codegen.context import Context
from ntc.codegen.inputs import pack_inputs
from ntc.codegen.render import render_library
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.ir.arrays import Array
from ntc.targets import load_target
from ntc_hil.virtual.machine import Machine
from speed import cmsis
from speed.builds import WITH_FPU, build
from speed.chips import Chip
from speed.layout import Layer, Tables, lay_out
from speed.packing import Tuning
from speed.running import Cost, Expected, play, run_peer
from speed.workloads import Workload

# The tuned C starts from the first value of each setting, and keeps every change that gains.
SETTINGS = {"tile": (4, 3, 2, 1), "events": (2, 4, 1), "neurons": (16, 4, 64), "rows": (0, 2, 3, 4, 6)}
DENSE_FLAGS = ("-O2 -fno-unroll-loops", "-O3")
TRIAL_STEPS = 100  # a tuning is chosen on the first sample, up to so many steps

# The cost of a dense peer hardly depends on its input, so it runs the first sample only for about so many MACs.
DENSE_MACS = 2_000_000
SOFT_FLOAT_MACS = 200_000
DENSE_STEPS_MIN = 2


def ntc(workload: Workload, chip: Chip, optimize: Optimize = "speed", portable: bool = False) -> Cost:
    program = workload.program
    context = Context.of(program, load_target(chip.core), optimize=optimize, memory=chip.memory)
    define = f"#define {context.prefix.upper()}_PORTABLE\n".encode() * portable
    library = {path: define * path.endswith(".c") + text for path, text in render_library(context).items()}
    elf = firmware.link(context, library)
    machine, sizes = Machine(chip.core, elf, flash=chip.memory.flash), read_sizes(elf)
    state = machine.symbols["ntc_state"].address
    cycles, stack = play(
        machine,
        lambda *arrays: machine.call(f"{context.prefix}_step", state, *arrays),
        lambda: machine.call(f"{context.prefix}_init", state),
        lambda sample: None,  # its layout is its own; `ntc check` compares the whole state
        _packed(workload),
        _exact(workload).outputs.astype(program[program.output].format.dtype),
    )
    return Cost(float(np.mean(cycles)), max(cycles), sizes.ram_bytes + stack, sizes.flash_bytes)


def tuned(workload: Workload, chip: Chip, intrinsics: bool = True) -> Cost:
    layers, inputs = lay_out(workload), _packed(workload)
    output = _output(workload, layers)
    trial = Expected.of(IntEngine(workload.program), workload.inputs[:1, :TRIAL_STEPS], output.name)

    def elf(tuning: Tuning) -> bytes:
        weight_type = f"int{workload.weight_bits}"
        return _build("events.c.j2", chip, ["-O3"], layers, output=output, weight_type=weight_type, tuning=tuning)

    @functools.cache
    def trial_cycles(tuning: Tuning) -> float:
        return run_peer(chip, elf(tuning), layers, output, inputs[:1, :TRIAL_STEPS], trial).mean

    first = {setting: values[0] for setting, values in SETTINGS.items()}
    best = Tuning(**first, intrinsics=intrinsics and load_target(chip.core).instructions.dsp)
    for setting, values in SETTINGS.items():
        best = min((replace(best, **{setting: value}) for value in values), key=trial_cycles)  # type: ignore[arg-type]
    return replace(run_peer(chip, elf(best), layers, output, inputs, _exact(workload)), note=str(best))


def cmsis_dsp(workload: Workload, chip: Chip) -> Cost:
    layers, inputs, bits = lay_out(workload), _first_steps(workload, DENSE_MACS), workload.weight_bits
    output, signal = _output(workload, layers), workload.program.input.format
    expected = Expected.of(IntEngine(cmsis.as_cmsis_computes(workload.program, bits)), inputs, output.name)
    vectors = cmsis.to_vector(signal.encode(inputs), signal, bits).astype(f"int{bits}")
    includes = [f"-I{folder}" for folder in cmsis.include_folders()]

    def cost(flag: str) -> Cost:
        network = {"output": output, "weight_type": f"int{bits}", "bits": bits}
        gain = lambda layer: cmsis.gain(layer.format, bits)  # noqa: E731
        elf = _build("dense.c.j2", chip, [*flag.split(), *includes], layers, gain=gain, **network)
        return replace(run_peer(chip, elf, layers, output, vectors, expected), note=flag)

    return min(map(cost, DENSE_FLAGS), key=lambda cost: cost.mean)


def dense_float(workload: Workload, chip: Chip) -> Cost:
    layers = lay_out(workload, floats=True)
    inputs = _first_steps(workload, DENSE_MACS if chip.core in WITH_FPU else SOFT_FLOAT_MACS)
    output = _output(workload, layers)
    expected = Expected.of(FloatEngine(workload.graph), inputs, output.name)

    def cost(flag: str) -> Cost:
        elf = _build("dense.c.j2", chip, flag.split(), layers, floats=True, output=output, weight_type="float32")
        return replace(run_peer(chip, elf, layers, output, inputs.astype(np.float32), expected, True), note=flag)

    # Without an FPU nearly all the time goes to the compiler's library, which no flag changes.
    return min(map(cost, DENSE_FLAGS if chip.core in WITH_FPU else DENSE_FLAGS[-1:]), key=lambda cost: cost.mean)


CONTENDERS: dict[str, tuple[str, Callable[[Workload, Chip], Cost]]] = {
    "ntc": ("ntc", ntc),
    "size": ("ntc, `--optimize size`", functools.partial(ntc, optimize="size")),
    "portable": ("ntc's portable C", functools.partial(ntc, portable=True)),
    "tuned": ("Tuned C", tuned),
    "plain": ("Tuned C, no intrinsics", functools.partial(tuned, intrinsics=False)),
    "cmsis": ("CMSIS-DSP", cmsis_dsp),
    "float": ("Dense float32", dense_float),
}


def _build(template: str, chip: Chip, flags: list[str], layers: list[Layer], **context: Any) -> bytes:
    return build(template, chip.core, flags, Tables(chip.memory), layers=layers, **context)


@functools.lru_cache(maxsize=1)
def _exact(workload: Workload) -> Expected:
    return Expected.of(IntEngine(workload.program), workload.inputs, workload.program.output)


def _packed(workload: Workload) -> Array:
    return np.stack([pack_inputs(workload.program.input, sample) for sample in workload.inputs])


def _first_steps(workload: Workload, macs: int) -> Array:
    """From the first step that has any input, so that there is something to check."""
    first = int(np.argmax(workload.inputs[0].any(axis=1)))
    return workload.inputs[:1, first : first + max(macs // workload.dense_macs, DENSE_STEPS_MIN)]


def _output(workload: Workload, layers: list[Layer]) -> Layer:
    return next(layer for layer in layers if layer.name == workload.program.output)
