"""`ntc hil` gives each layer's share of a step, and the step pays nothing for that."""

import numpy as np
import pytest

from helpers import EXAMPLE, SIM, cli_json, generated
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
    assert all(layer["mean"] > 0 for layer in profile["layers"])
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
