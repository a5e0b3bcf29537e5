"""The virtual board's flash and caches, and the bound on cycles with them."""

import numpy as np
import pytest

from helpers import EXAMPLE, SIM, cli, cli_json, firmware_with, refusal, tiny_program, write
from ntc.board_files import load_board
from ntc.resources import BOARDS
from ntc_hil.virtual.flash import Flash
from ntc_hil.virtual.machine import Machine

F446, PICO = (load_board(name).memory.flash for name in ("nucleo_f446re", "pico"))
NO_PREFETCH = Flash(5, 16, 64, 8)
TABLE = "static const uint32_t table[8192] __attribute__((aligned(64))) = {1}; volatile const uint32_t *t = table;"


def stalls(flash, assembly="", code="", core="cortex-m4"):
    """Of a step that has run before, with this code in it."""
    elf = firmware_with(tiny_program(), assembly, code, core)
    results = []
    for each in (None, flash):
        machine = Machine(core, elf, flash=each)
        state, arrays = machine.symbols["ntc_state"], (machine.allocate(64), machine.allocate(64))
        machine.call("net_init", state.address)
        cycles = [machine.call("net_step", state.address, *arrays) for _ in range(2)][-1]
        results.append((cycles, machine.read(state.address, state.size)))
    assert results[0][1] == results[1][1]
    return results[1][0] - results[0][0]


def loop(instructions, passes=200):
    return f"movs r0, #{passes}; .balign 16; 1: .rept {instructions - 2}; nop.w; .endr; subs.w r0, r0, #1; bne.w 1b"


def test_the_boards_have_the_wait_states_of_their_clocks():
    nucleo = load_board("nucleo_f446re")
    flashes = [nucleo.adjusted(mhz * 10**6).memory.flash for mhz in (16, 30, 31, 150, 151, 180)]
    assert [flash.wait_states if flash else 0 for flash in flashes] == [0, 0, 1, 4, 5, 5]
    assert (F446.code_cache_bytes, F446.data_lines * F446.line_bytes) == (1024, 128)
    assert (PICO.code_cache_bytes, PICO.data_lines) == (16384, None)


@pytest.mark.parametrize(
    ("flash", "instructions", "a_pass"),
    [
        (F446, 240, 0),  # 60 lines fit the cache
        (NO_PREFETCH, 400, 100 * 5),
        (F446, 400, 99 * 2 + 5),  # four instructions take four cycles, and their line six; the jump back misses
    ],
)
def test_a_loop_waits_only_if_it_overflows_the_cache(flash, instructions, a_pass):
    assert stalls(flash, loop(instructions)) / 200 == pytest.approx(a_pass, abs=5)


@pytest.mark.parametrize(
    ("flash", "core", "words", "step", "a_read"),
    [
        (NO_PREFETCH, "cortex-m4", 32, 1, 0),
        (NO_PREFETCH, "cortex-m4", 64, 1, 5 / 4),
        (NO_PREFETCH, "cortex-m4", 64, 4, 5),
        (PICO, "cortex-m0plus", 2048, 2, 0),
        (PICO, "cortex-m0plus", 8192, 2, 50),
        (PICO, "cortex-m0plus", 8192, 2048, 50),  # four lines for the two ways of one set
    ],
)
def test_constants_wait_if_they_overflow_theirs(flash, core, words, step, a_read):
    reads = 20_000
    code = f'{TABLE} _Pragma("nounroll") for (uint32_t k = 0; k < {reads}; k++) (void)t[k * {step} % {words}];'
    assert stalls(flash, code=code, core=core) / reads == pytest.approx(a_read, rel=0.02, abs=0.1)


def test_a_conditional_read_of_flash_leaves_the_code_after_it_unconditional():
    assembly = "cmp r0, r0; itt eq; ldreq r0, 2f; moveq r0, #1; cmp r0, #5; b 3f; .balign 4; 2: .word 0"
    stalls(F446, f"{assembly}; 3: movs r0, #7; cmp r0, #7; beq 4f; udf #0; 4:")


def test_a_virtual_board_has_the_clock_and_flash_of_the_real_one():
    np.savez("few.npz", inputs=np.load(EXAMPLE.with_name("data.npz"))["inputs"][:1])

    def run(*arguments):
        facts = cli_json("hil", *arguments, "--data", "few.npz")
        assert facts["bit_exact"]
        return facts["clock_hz"] // 10**6, facts["wait_states"], facts["cycles"]["max"]

    *ideal, at_once = run(EXAMPLE, "--port", SIM)
    *real, waiting = run(EXAMPLE, "--port", "sim://Nucleo-F446RE")
    assert (ideal, real) == ([25, 0], [180, 5])
    built = cli_json("compile", EXAMPLE, "--board", "nucleo_f446re", "--clock", 84, "--compiler", "bundled")
    *slowed, between = run("--port", "sim://nucleo_f446re")
    assert (slowed, built["clock_hz"]) == ([84, 2], 84_000_000)
    assert run("--port", SIM) == (84, 2, between)
    assert at_once < between < waiting
    assert between <= built["cycle_bound"]["max"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--board", "nucleo_f411re", "--clock", 180], "from 24 to 100"),
        (["--board", "nucleo_f446re", "--clock", 84_000_000], "--clock is in MHz"),
        (["--board", "nucleo_f446re", "--clock", 20], "takes 16 MHz, or"),
        (["--board", "nucleo_f446re", "--clock", "nan"], "needs a number"),
        (["--board", "pico", "--clock", 48], "does not set the clock of pico"),
        (["--clock", 48], "need a --board"),
    ],
)
def test_a_clock_that_the_board_cannot_have(options, message):
    assert message in refusal("compile", EXAMPLE, *options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("180_000_000", "200_000_000", "can set 16 MHz, or a whole number"),
        ("line_bytes = 16", "line_bytes = 12", "line_bytes"),
        ("prefetch = true", "wait_states = 2", "either `wait_states` or `read_hz`"),
        ("prefetch = true", "ways = 3", "a multiple of `ways`"),
    ],
)
def test_a_wrong_memory_in_a_board_file(old, new, message):
    text = (BOARDS / "nucleo_f446re.toml").read_text()
    cli("boards", write("own.toml", text))
    assert message in refusal("boards", write("own.toml", text.replace(old, new)))
