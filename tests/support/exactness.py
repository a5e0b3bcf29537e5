"""Checks that the C of a program agrees with its integer model."""

import contextlib
import subprocess
from pathlib import Path

import numpy as np

from helpers import generated, host_engine, tool, virtual_m4
from ntc.board_files import default_board
from ntc.build import firmware
from ntc.codegen.context import Context
from ntc.codegen.inputs import pack_inputs
from ntc.codegen.render import render_library
from ntc.engines.board import on_qemu, on_virtual_board
from ntc.engines.numpy_models import IntEngine
from ntc.files import write_all
from ntc.targets import load_target
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs
from ntc_hil.virtual import qemu

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror"]
DRIVER = b"""
#include <stdio.h>
#include <stdlib.h>
#include "src/net.h"
static void put(void *file, int32_t word) { fwrite(&word, sizeof word, 1, file); }
int main(void)
{
    static net_input_t input[NET_INPUT_LENGTH];
    static net_output_t output[NET_OUTPUTS];
    net_state_t *state = malloc(sizeof *state);
    net_init(state);
    while (fread(input, sizeof input, 1, stdin) == 1) {
        net_step(state, input, output);
        net_export(state, put, stdout);
    }
    free(state);
    return 0;
}
"""


def hard_inputs(graph, steps=24):
    """The probes (which hold all ones), then values far outside the range."""
    inputs = stress_inputs(graph, steps)
    wild = np.random.default_rng(1).choice([-1e9, 0, 1e9], inputs.shape[1:])
    return np.concatenate([inputs, wild[None]])


def assert_exact_everywhere(program, inputs):
    assert compare_exactly(host_engine(program), inputs).difference is None
    with virtual_m4(program) as board:
        assert compare_exactly(board, inputs).difference is None


def assert_clean_under_sanitizers(program, inputs, target="cortex-m4"):
    _, library = generated(program, target)
    write_all(Path(), {**library, "driver.c": DRIVER})
    sources = ["driver.c", *(path for path in library if path.endswith(".c"))]
    sanitize = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run([tool("gcc"), *STRICT, *sanitize, *sources, "-o", "driver"], check=True)

    stream = inputs.reshape(1, -1, inputs.shape[-1])
    packed = pack_inputs(program.input, stream[0]).tobytes()
    done = subprocess.run(["./driver"], input=packed, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    reference = IntEngine(program)
    expected = [reference.words() for _ in reference.steps(stream)]
    assert np.array_equal(np.frombuffer(done.stdout, np.int32), np.ravel(expected))


@contextlib.contextmanager
def on_core(program, core):
    if core == "host":
        yield host_engine(program)
        return
    context = Context.of(program, load_target(core))
    elf = firmware.link(context, render_library(context))
    in_qemu = core == "cortex-m55" and tool(qemu.PROGRAM)
    machine = default_board(context.target).qemu
    with on_qemu(program, machine, elf) if in_qemu else on_virtual_board(program, core, elf) as board:
        yield board
