"""What the harness measures, and what ntc calls it."""

import io
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import ntc
from helpers import firmware_with, in_qemu, tiny_program, write
from ntc import NtcError
from ntc.build.elf import read_sizes
from ntc.engines.board import on_port, on_virtual_board
from ntc.verify.exact import compare_exactly
from ntc_hil.counter import PASSES, Counter, Kind
from ntc_hil.symbols import read_symbols
from ntc_hil.virtual import machine, timing

PROGRAM = tiny_program()
INPUTS = np.ones((1, 2, PROGRAM.input.size))
M0PLUS, M4, M7 = 0x410CC601, 0x410FC241, 0x411FC272


@pytest.mark.parametrize(
    ("cpuid", "kind", "short", "long", "source"),
    [
        (M4, Kind.DWT, [3, 3, 3], [11, 11, 11], "measured"),
        (M4, Kind.DWT, [0.32] * 3, [1.6] * 3, "instructions"),  # an emulator's 100 MIPS, on a clock of 16 MHz
        (M4, Kind.DWT, [2] * 3, [10] * 3, "instructions"),
        (M4, Kind.DWT, [0.39] * 3, [1.56] * 3, None),  # the same, read in coarse steps
        (M4, Kind.DWT, [3.5] * 3, [16.7] * 3, None),
        (M4, Kind.DWT, [3, 5, 3], [11, 11, 11], None),
        (M4, Kind.DWT, [1] * 3, [9] * 3, None),  # too fast for a core that issues one instruction at a time
        (M7, Kind.DWT, [1.003] * 3, [8.003] * 3, "measured"),
        (M7, Kind.DWT, [1] * 3, [5] * 3, "measured"),
        (M7, Kind.DWT, [8] * 3, [40] * 3, "instructions"),
        (M0PLUS, Kind.SYSTICK, [3.4, 3, 3], [11.5, 11, 11], "measured"),  # the first run fills a cache
        (M0PLUS, Kind.SYSTICK, [2, 2, 2], [10, 10, 10], "instructions"),
        (M0PLUS, Kind.SYSTICK, [4.096] * 3, [20.48] * 3, "instructions"),  # QEMU's micro:bit, with -icount
        (M0PLUS, Kind.SYSTICK, [3, 3, 4], [11, 11, 11], None),  # and without it
        (M0PLUS, Kind.SYSTICK, [3.3] * 3, [12.7] * 3, None),
        (M0PLUS, Kind.SYSTICK, [1, 1, 1], [2, 2, 2], None),
        (M0PLUS, Kind.SYSTICK, [0, 0, 0], [0, 0, 0], None),  # a chip without SysTick
        (M4, Kind.DWT_IS_DEAD, [3, 3, 3], [11, 11, 11], None),
        (M4 & 0xFFFFFF, Kind.DWT, [4, 4, 4], [12, 12, 12], "estimated"),
    ],
)
def test_only_silicon_is_measured(cpuid, kind, short, long, source):
    ticks = (tuple(round(PASSES * each) for each in runs) for runs in (short, long))
    assert Counter(cpuid, kind, 16_000_000, *ticks).source == source


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("4018", 1),  # adds r0, r0, r1
        ("0868 1368", 3),  # ldr r0, [r1]; ldr r3, [r2]: pipelined
        ("0868 0368", 4),  # ldr r0, [r1]; ldr r3, [r0]
        ("4018 0368", 4),  # adds r0, r0, r1; ldr r3, [r0]: a stall
        ("0860", 1),  # str r0, [r1]
        ("8850", 2),  # str r0, [r1, r2]
        ("0fc8", 5),  # ldm r0, {r0-r3}
        ("30b5", 4),  # push {r4, r5, lr}
        ("d2e9 0001", 3),  # ldrd r0, r1, [r2]
        ("8842 08bf 0120", 2),  # cmp r0, r1; it eq; moveq r0, #1
        ("90fb f1f0", 12),  # sdiv r0, r0, r1
    ],
)
def test_the_timing_table(code, cycles):
    assert timing.M4.price(bytes.fromhex(code), 0) == cycles


@pytest.mark.parametrize(
    ("table", "code", "cycles"),
    [
        (timing.M0PLUS, "0868 1368", 4),  # two loads
        (timing.M0PLUS, "4843", 1),  # muls r0, r1
        (timing.M0PLUS, "30b5", 4),  # push {r4, r5, lr}
        (timing.M0PLUS, "30bd", 5),  # pop {r4, r5, pc}: 3 + N with its refill
        (timing.M3, "82fb 0301", 5),  # smull r0, r1, r2, r3
        (timing.M4, "82fb 0301", 1),
    ],
)
def test_the_tables_of_the_smaller_cores(table, code, cycles):
    assert table.price(bytes.fromhex(code), 0) == cycles


def busy(passes, depth=8):
    """Two instructions a pass, and a store at the given depth."""
    count = (
        f"movs r0, #{passes >> 16}; lsls r0, #8; adds r0, #{passes >> 8 & 255}; lsls r0, #8; adds r0, #{passes & 255}"
    )
    return f"{count}; 1: subs r0, #1; bne 1b; sub sp, #{depth}; str r0, [sp]; add sp, #{depth}"


@pytest.mark.parametrize(("core", "cycles_a_pass"), [("cortex-m4", 4), ("cortex-m0plus", 3), ("cortex-m7", 2)])
def test_the_harness_reports_known_extra_work_exactly(core, cycles_a_pass):
    def cost(passes, depth):
        elf = firmware_with(PROGRAM, busy(passes, depth), core=core)
        with on_virtual_board(PROGRAM, core, elf) as engine:
            assert compare_exactly(engine, INPUTS).ok
        assert engine.stack_bytes <= read_sizes(elf).stack_bound_bytes
        return np.array([engine.cycles[0], engine.stack_bytes, read_sizes(elf).stack_bound_bytes])

    assert (cost(1100, 400) - cost(100, 200)).tolist() == [1000 * cycles_a_pass, 200, 200]


def test_a_frame_too_large_for_one_armv6_instruction_is_in_the_bound():
    code = 'char frame[1500]; frame[0] = 1; __asm__ volatile("" : : "r"(frame) : "memory");'
    elf = firmware_with(PROGRAM, code=code, core="cortex-m0plus")
    with on_virtual_board(PROGRAM, "cortex-m0plus", elf) as engine:
        compare_exactly(engine, INPUTS)
    assert 1500 < engine.stack_bytes <= read_sizes(elf).stack_bound_bytes < 1700


def test_systick_counts_through_its_wraps():
    """On this machine, its 24 bits last 780,000 instructions."""

    def count(passes):
        elf = firmware_with(PROGRAM, busy(passes), board="netduinoplus2")
        with in_qemu("netduinoplus2", elf) as port, on_port(PROGRAM, port) as engine:
            assert compare_exactly(engine, INPUTS).ok
        assert (engine.stack_bytes is None) == (passes > 1)  # the interrupt used it too
        return engine.cycles[0]

    assert count(1_500_001) - count(1) == pytest.approx(3_000_000, rel=1e-4)


def test_a_wrap_that_cannot_be_counted_gives_no_figure():
    with on_virtual_board(
        PROGRAM, "cortex-m0plus", firmware_with(PROGRAM, busy(6_000_000), core="cortex-m0plus")
    ) as engine:
        compare_exactly(engine, INPUTS)
    assert engine.cycles == [None, None]


@pytest.mark.parametrize("board", ["microbit", "netduinoplus2"])
def test_qemu_on_the_clock_of_the_pc_is_not_measured(board):
    with in_qemu(board, firmware_with(PROGRAM, board=board), count=False) as port, on_port(PROGRAM, port) as engine:
        assert compare_exactly(engine, INPUTS).ok
    assert engine.board.hello.counter.source != "measured"


def test_firmware_that_hangs_or_faults_on_the_virtual_board(monkeypatch):
    monkeypatch.setattr(machine, "CYCLES_PER_EXCHANGE", 10**6)
    for assembly, message in (("1: b 1b", "hangs near"), ("movs r0, #0; str r0, [r0]", "took a hard fault at 0x")):
        with (
            pytest.raises(NtcError, match=message),
            on_virtual_board(PROGRAM, "cortex-m4", firmware_with(PROGRAM, assembly)) as engine,
        ):
            compare_exactly(engine, INPUTS)


@pytest.mark.parametrize("board", ["microbit", "nucleo_f446re"])
@pytest.mark.parametrize("assembly", ["1: push {r0}; b 1b", ".global culprit; culprit: udf #0"])
def test_a_hard_fault_is_reported_as_one_and_the_board_recovers(board, assembly):
    elf = firmware_with(PROGRAM, assembly, board=board)
    at = {symbol.name: symbol.address for symbol in read_symbols(ELFFile(io.BytesIO(elf)))}
    message = f"at {at['culprit']:#010x}" if "culprit" in at else "as its stack overflowed"
    with in_qemu(board, elf) as port:
        # QEMU never delivers input that reached its micro:bit during a reset, so there is no second session there.
        for _ in range(1 if board == "microbit" else 2):
            with on_port(PROGRAM, port) as engine, pytest.raises(NtcError, match=f"hard fault {message}"):
                compare_exactly(engine, INPUTS)


def test_the_harness_has_stack_for_a_model_that_needs_much():
    net = """
    input: {kind: analog, range: [-1, 1], size: 16}
    layers: [{name: law, type: ridge, regressors: [{channels: 0..14}], target: {channels: 15},
              memory: 99, determined: true}]
    """
    bound = ntc.compile(write("net.yaml", net), target="cortex-m0plus")["stack_bound_bytes"]
    assert bound > 2048
    assert int(Path("build/harness/ntc_board.h").read_text().split("NTC_STACK_BYTES")[-1].split()[0]) > bound
    assert ntc.hil("net.yaml", port="sim://cortex-m0plus")["bit_exact"]
