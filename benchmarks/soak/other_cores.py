"""Runs a model's portable C on cores that are not Arm: an 8-bit AVR, whose `int` has 16 bits, and RV32.

A test program goes through fixed inputs and prints a checksum after each call. The integer model must give the same.
"""

import re
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ntc.codegen.context import Context
from ntc.codegen.inputs import pack_inputs
from ntc.codegen.render import environment, render_library
from ntc.data import classes_of
from ntc.engines.numpy_models import IntEngine
from ntc.files import write_all
from ntc.ir.arrays import OUT, Array
from ntc.ir.class_rule import Tally
from ntc.ir.program import Program
from ntc.verify.probes import made_up_checkpoints

WARNINGS = ("-Wall", "-Wextra", "-Werror")
TIMEOUT = 120  # seconds


@dataclass(frozen=True)
class Core:
    compiler: tuple[str, ...]
    emulator: tuple[str, ...]


CORES = {
    # The part with the most RAM, 16 KB, of which the stack gets 3. The constants are in RAM too.
    "avr": Core(
        ("avr-gcc", "-mmcu=atmega1284p", "-Os", "-Wl,--defsym=__DATA_REGION_LENGTH__=13K"),
        ("simavr", "-m", "atmega1284p", "-f", "16000000"),
    ),
    "rv32": Core(
        (
            "riscv64-unknown-elf-gcc",
            "-march=rv32imac",
            "-mabi=ilp32",
            "-O1",
            "-ffreestanding",
            "-nostdlib",
            "-Wl,--no-relax",
        ),
        ("qemu-riscv32",),
    ),
}


class TooLargeError(Exception):
    """The model does not fit the core's memory."""


def _expected(program: Program, inputs: Array, checkpoint: bytes) -> Iterator[tuple[str, int]]:
    """What other_cores.c.j2 does, and the checksum after each part."""
    engine = IntEngine(program)

    def checksum(*words: Array) -> int:
        return zlib.crc32(np.hstack(words).astype("<i4").tobytes())

    engine.reset()
    for sample, frames in enumerate(inputs):
        engine.clear()
        if checkpoint and sample == len(inputs) - 1:
            engine.load(checkpoint)
        tally = Tally(program.class_rule, 1, program[program.output].size, program[program.output].format)
        for step, frame in enumerate(frames):
            tally.add(slice(1), step, engine.step(frame[None]))
            output = engine.state()[program.output][OUT][0]
            yield f"sample {sample}, step {step}", checksum(engine.words()[0], output)
        if program.tallies:
            yield f"the class of sample {sample}", int(classes_of(tally.scores)[0])
        if program.classes:
            engine.learn(np.array(sample % program.classes))
            yield f"learning from sample {sample}", checksum(engine.words()[0])
    if checkpoint:
        yield "the checkpoint", zlib.crc32(engine.save()[:-4])
        engine.clear()
        yield "storing and restoring", checksum(engine.words()[0])


def first_fault(context: Context, core: Core, inputs: Array) -> str | None:
    """`context` is for the host target, and `inputs` are [samples, steps, n]."""
    program = context.program
    checkpoint = next(made_up_checkpoints(program)) if program.learners else b""
    template = environment().from_string(Path(__file__).with_name("other_cores.c.j2").read_text())
    codes = [pack_inputs(program.input, frames).tolist() for frames in inputs]
    main = template.render(context.variables(), codes=codes, start=list(checkpoint))
    files = render_library(context) | {"main.c": main.encode()}
    with tempfile.TemporaryDirectory() as folder:
        write_all(Path(folder), files)
        sources = [path for path in files if path.endswith(".c")]
        built = _run(folder, *core.compiler, "-std=gnu99", *WARNINGS, "-Isrc", *sources, "-lgcc", "-omain.elf")
        if built.returncode:
            if re.search(r"not within region|will not fit|overflowed by|is too large", built.stdout):
                raise TooLargeError
            return built.stdout
        printed = re.findall(r"=([0-9a-f]{8})", _run(folder, *core.emulator, "main.elf").stdout)
    got = iter(int(text, 16) for text in printed)
    return next(
        (f"differs at {place}" for place, value in _expected(program, inputs, checkpoint) if next(got, None) != value),
        None,
    )


def _run(folder: str, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=TIMEOUT, check=False
    )
