"""`ntc hil` gives each layer's share of a step, and the step pays nothing for that."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from helpers import EXAMPLE, SIM, cli, cli_json, generated, in_qemu, tool, write
from networks import random_graph
from ntc.build import firmware
from ntc.cost.profile import Profile
from ntc.engines.board import on_virtual_board
from ntc.passes.lower import lower
from ntc.verify.probes import stress_inputs


def test_the_layers_account_for_the_step():
    result = cli_json("hil", EXAMPLE, "--port", SIM, "--samples", 1)
    profile = result["profile"]
    assert profile["source"] == "estimated"
    assert len(profile["layers"]) == 3
    assert [layer["mean"] > 0 for layer in profile["layers"]] == [False, True, True]  # the second reads the input
    assert 0 < profile["rest"] < 0.05 * result["cycles"]["mean"]


def test_added_work_shows_in_its_own_layer_and_profiling_costs_nothing():
    core, graph = "cortex-m4", random_graph(1, weight_bits=8)
    program, inputs = lower(graph), stress_inputs(graph, 2)
    context, library = generated(program, core)

    def run(elf, profiled):
        with on_virtual_board(program, core, elf) as board:
            profile = profiled and Profile.start(context, elf, board.machine)
            list(board.steps(inputs))
            return board.cycles, profile and profile.means(len(board.cycles))

    plain = firmware.link(context, library)
    cycles, before = run(plain, profiled=True)
    assert run(plain, profiled=False)[0] == cycles
    assert sum(before.values()) == pytest.approx(np.mean(cycles), rel=0.05)

    head, brace, rest = library["src/net.c"].partition(b"net_layer_b_step(net_state_t *state)\n{")
    assert brace
    work = b'__asm__ volatile(".syntax unified; movs r0, #200; 1: subs r0, #1; bne 1b" ::: "r0", "cc");'
    after = run(firmware.link(context, library | {"src/net.c": head + brace + work + rest}), profiled=True)[1]
    added = {name: after[name] - before[name] for name in before}
    assert added.pop("b") == pytest.approx(200 * 4, abs=60)
    assert all(abs(more) < 60 for more in added.values())


def test_firmware_counts_its_layers_on_any_port_as_the_virtual_board_does_from_outside():
    np.savez("few.npz", inputs=np.load(EXAMPLE.with_name("data.npz"))["inputs"][:1, :8])
    options = ["--board", "nucleo_f446re", "--data", "few.npz", "--compiler", "bundled"]
    plain = cli_json("compile", EXAMPLE, *options, "-o", "plain")
    built = cli_json("compile", EXAMPLE, *options, "--profile")
    assert all(path.read_bytes() == Path("build/src", path.name).read_bytes() for path in Path("plain/src").iterdir())
    assert "-DVOWELS_PROFILE=" in Path("build/platformio.ini").read_text()
    outside = cli_json("hil", "--port", f"{SIM}?count=instructions")["profile"]["layers"]
    with in_qemu("nucleo_f446re", Path(built["elf"]).read_bytes()) as port:
        for _ in range(2):  # the board's sums go on from one session to the next
            inside = cli_json("hil", "--port", port)["profile"]["layers"]
            assert [layer["name"] for layer in inside] == [layer["name"] for layer in outside]
            assert [layer["mean"] for layer in inside] == pytest.approx([layer["mean"] for layer in outside], abs=50)
    with in_qemu("nucleo_f446re", Path(plain["elf"]).read_bytes()) as port:
        assert cli_json("hil", "plain", "--port", port)["profile"] is None


def test_a_build_that_falls_back_on_the_portable_c_says_so():
    cli("compile", write("net.yaml", "layers: [{name: a, type: i, weights: [1]}]"))
    assert not cli_json("hil", "--port", SIM)["portable"]
    assert "the portable C, which takes" in cli("hil", "--port", "sim://cortex-m3").stdout

    def notices(*flags):
        command = [
            tool("arm-none-eabi-gcc"),
            "-mthumb",
            "-Werror",
            *flags,
            "-c",
            *Path("build/src").glob("*.c"),
        ]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr.count(
            "note: '#pragma message"
        )

    assert [notices("-mcpu=cortex-m4"), notices("-mcpu=cortex-m3"), notices("-mcpu=cortex-m3", "-DNET_PORTABLE")] == [
        0,
        1,
        0,
    ]
