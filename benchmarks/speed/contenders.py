"""ntc and its three peers. Each gets its inputs in the format that suits it, and is checked as it is timed."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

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
from speed.layout import Layer, lay_out
from speed.running import Cost, Expected, play, run_peer
from speed.workloads import Workload

# Rows of weights a pass, how far the loops over neurons are unrolled (0 leaves it to the compiler), and a flag.
TUNINGS = ((4, 0, "-O2"), (4, 16, "-O3"), (8, 16, "-O3"), (4, 64, "-O3"))
DENSE_FLAGS = ("-O2 -fno-unroll-loops", "-O3")
TRIAL_STEPS = 100  # a tuning is chosen on the first sample, up to so many steps

# The cost of a dense peer hardly depends on its input, so it runs the first sample only for about so many MACs.
DENSE_MACS = 10_000_000
SOFT_FLOAT_MACS = 1_000_000
DENSE_STEPS_MIN = 3


def ntc(workload: Workload, core: str, bits: int) -> Cost:
    program = workload.program
    context = Context.of(program, load_target(core))
    elf = firmware.link(context, render_library(context))
    machine, sizes = Machine(core, elf), read_sizes(elf)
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


def tuned(workload: Workload, core: str, bits: int) -> Cost:
    layers = lay_out(workload)
    network = {"layers": layers, "output": (output := _output(workload, layers)), "weight_type": f"int{bits}"}
    elfs = {
        f"{rows} rows, {f'unrolled by {unroll}, ' * bool(unroll)}{flag}": build(
            "events.c.j2", core, [flag], floats=False, rows=rows, unroll=unroll, **network
        )
        for rows, unroll, flag in TUNINGS
    }
    inputs = _packed(workload)
    trial = Expected.of(IntEngine(workload.program), workload.inputs[:1, :TRIAL_STEPS], output.name)
    best = min(elfs, key=lambda name: run_peer(core, elfs[name], layers, output, inputs[:1, :TRIAL_STEPS], trial).mean)
    return replace(run_peer(core, elfs[best], layers, output, inputs, _exact(workload)), note=best)


def cmsis_dsp(workload: Workload, core: str, bits: int) -> Cost:
    layers, inputs = lay_out(workload), _first_steps(workload, DENSE_MACS)
    output, signal = _output(workload, layers), workload.program.input.format
    expected = Expected.of(IntEngine(cmsis.as_cmsis_computes(workload.program, bits)), inputs, output.name)
    vectors = cmsis.to_vector(signal.encode(inputs), signal, bits).astype(f"int{bits}")
    includes = [f"-I{folder}" for folder in cmsis.include_folders()]

    def cost(flag: str) -> Cost:
        network = {"layers": layers, "output": output, "weight_type": f"int{bits}", "bits": bits}
        gain = lambda layer: cmsis.gain(layer.format, bits)  # noqa: E731
        elf = build("dense.c.j2", core, [*flag.split(), *includes], floats=False, gain=gain, **network)
        return replace(run_peer(core, elf, layers, output, vectors, expected), note=flag)

    return min(map(cost, DENSE_FLAGS), key=lambda cost: cost.mean)


def dense_float(workload: Workload, core: str, bits: int) -> Cost:
    layers = lay_out(workload, floats=True)
    inputs = _first_steps(workload, DENSE_MACS if core in WITH_FPU else SOFT_FLOAT_MACS)
    output = _output(workload, layers)
    expected = Expected.of(FloatEngine(workload.graph), inputs, output.name)

    def cost(flag: str) -> Cost:
        elf = build("dense.c.j2", core, flag.split(), floats=True, layers=layers, output=output, weight_type="float32")
        return replace(run_peer(core, elf, layers, output, inputs.astype(np.float32), expected, True), note=flag)

    # Without an FPU nearly all the time goes to the compiler's library, which no flag changes.
    return min(map(cost, DENSE_FLAGS if core in WITH_FPU else DENSE_FLAGS[-1:]), key=lambda cost: cost.mean)


CONTENDERS: dict[str, Callable[[Workload, str, int], Cost]] = {
    "ntc": ntc,
    "tuned": tuned,
    "cmsis": cmsis_dsp,
    "float": dense_float,
}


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
