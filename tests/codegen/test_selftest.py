"""NAME_selftest passes on a right build, fails on a wrong one, and costs nothing unless it is called."""

import io
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from unicorn.arm_const import UC_ARM_REG_R0

from exactness import STRICT
from helpers import EXAMPLE, cli, generated, tool, write
from learners import HIDDEN, model, readout
from networks import neurons, random_graph, single_layer
from ntc.board_files import default_board
from ntc.build import firmware
from ntc.build.project import harness_files
from ntc.codegen.audit import audit
from ntc.files import write_all
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc.verify.selftest import plan, selftest_file
from ntc_hil.symbols import read_symbols
from ntc_hil.virtual.machine import Machine

WRONG_PARAMETERS, WRONG_RESULTS = 1, 2
WEIGHTS = np.random.default_rng(0).normal(0.05, 0.3, (24, 30))
DENSE = lower(single_layer(neurons("a", {"input": WEIGHTS}, Firing("subtract"), decay=0.9, weight_bits=8)))
MAIN = """
#include <assert.h>
#include <string.h>
#include "src/net.h"
static void fold(void *sum, int32_t word) { *(uint32_t *)sum = *(uint32_t *)sum * 31u + (uint32_t)word; }
int main(void)
{
    static net_state_t tested, fresh;
    uint32_t sums[2] = {0, 0};
    memset(&tested, 0xA5, sizeof tested);
    const uint32_t result = net_selftest(&tested);
    net_init(&fresh);
    net_export(&tested, fold, &sums[0]);
    net_export(&fresh, fold, &sums[1]);
    assert(result != 0 || sums[0] == sums[1]);
    return (int)result;
}
"""


def write_library(program, target="cortex-m4", file=None, old=None, new=None):
    """With the first match of `old` replaced."""
    context, library = generated(program, target)
    library |= selftest_file(context)
    if file:
        library[file], count = re.subn(old.encode(), new.encode(), library[file], count=1)
        assert count
    write_all(Path(), library)
    return context, library


def on_host():
    subprocess.run([tool("gcc"), *STRICT, write("main.c", MAIN), *Path().glob("src/*.c")], check=True)
    return subprocess.run("./a.out").returncode


@pytest.mark.parametrize("seed", range(6))
def test_it_passes_and_leaves_a_fresh_state(seed):
    audit(write_library(lower(random_graph(seed)))[1])
    assert on_host() == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "result"),
    [
        ("src/net_params.c", r"(\d),\n    },", r"\1 ^ 1,\n    },", WRONG_PARAMETERS),
        ("src/net.c", r" \+ 0x80000000LL", "", WRONG_RESULTS),  # a decay that rounds down
        ("src/net.c", r"output\[j\] = 0;", "output[j] = 1;", WRONG_RESULTS),
        ("src/net.c", r"\n    net_layer_\w+_learn\(state, label\);", r"if (label) \g<0>", WRONG_RESULTS),
        ("src/net_checkpoint.c", r"head\[k\], 8", "head[k] | 1u, 8", WRONG_RESULTS),
    ],
)
def test_it_fails_on_an_edited_library(file, old, new, result):
    write_library(model(HIDDEN, readout()).program, "cortex-m4", file, old, new)
    assert on_host() == result


@pytest.mark.parametrize(
    ("core", "edit", "result"),
    [
        ("cortex-m0plus", (), 0),
        ("cortex-m4", (), 0),
        ("cortex-m4", ("src/net_kernels.c", r"\bldrsh\b", "ldrh"), WRONG_RESULTS),
    ],
)
def test_it_checks_the_assembly_that_another_compiler_built(core, edit, result):
    context, _ = write_library(DENSE, core, *edit)
    write_all(Path(), harness_files(context, default_board(context.target)))
    flags = ["-mthumb", f"-mcpu={core}", "-Os", "-fshort-enums", "-Isrc", "-nostartfiles", "-T", "harness/link.ld"]
    subprocess.run([tool("arm-none-eabi-gcc"), *flags, *Path().glob("*/*.c")], check=True)
    machine = Machine(core, Path("a.out"))
    machine.call("net_selftest", machine.symbols["ntc_state"].address)
    assert machine._cpu.reg_read(UC_ARM_REG_R0) == result


def test_it_runs_on_until_a_slow_layer_has_fired_and_names_one_that_never_does():
    def planned(weight):
        layer = neurons("a", {"input": np.full((1, 4), weight)}, Firing("subtract"), decay=1)
        return plan(generated(lower(single_layer(layer)))[0])

    quick, slow, never = planned(0.5), planned(0.005), planned(-0.5)
    assert quick.steps < slow.steps < never.steps
    assert (quick.silent, slow.silent, never.silent) == ((), (), ("a",))


def test_it_costs_nothing_unless_it_is_called():
    cli("compile", EXAMPLE)
    elf = ELFFile(io.BytesIO(Path("build", firmware.ELF).read_bytes()))
    assert not [symbol for symbol in read_symbols(elf) if "selftest" in symbol.name]

    main = write("main.c", '#include "vowels.h"\nint main(void) { static vowels_state_t s; vowels_init(&s); }')
    sources, images = sorted(Path().glob("build/src/*.c")), []
    for each in (sources, [path for path in sources if path.name != "vowels_selftest.c"]):
        flags = ["-Ibuild/src", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections,--build-id=none", "-s"]
        subprocess.run([tool("gcc"), *flags, main, *each], check=True)
        images.append(Path("a.out").read_bytes())
    assert images[0] == images[1]
    assert "src/vowels_selftest.c" in Path("build/CMakeLists.txt").read_text()
