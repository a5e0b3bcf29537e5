"""The serial protocol against the real harness, and the cycle model."""

import dataclasses
import os
import select
import threading
from pathlib import Path

import numpy as np
import pytest

from helpers import cli_json, generated, refusal, write
from networks import neurons, single_layer
from ntc import NtcError
from ntc.build import firmware
from ntc.engines.board import BoardEngine
from ntc.passes.lower import lower
from ntc.verify.exact import compare_exactly
from ntc_hil import board, protocol
from ntc_hil.protocol import Command, Status
from ntc_hil.virtual import machine, timing
from ntc_hil.virtual.protocol_sim import Serial

SIZE = 300  # frames longer than one COBS block, both ways
PROGRAM = lower(single_layer(neurons("a", {"input": np.linspace(-1, 1, SIZE)}, decay=0.9), "analog", -1, 1))
INPUTS = np.random.default_rng(0).uniform(-1, 1, (2, 150, SIZE))
INPUTS[1, :, ::3] = 0


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    path = tmp_path_factory.mktemp("firmware") / "firmware.elf"
    path.write_bytes(firmware.link(*generated(PROGRAM)))
    return path


def test_requests_that_are_wrong_get_their_status(elf):
    virtual = machine.Machine("cortex-m4", elf)

    def status(data):
        return protocol.unframe(virtual.exchange(data)[:-1])[2]

    hello = protocol.frame(bytes([1, 1, Command.HELLO, 0]))
    assert status(hello[:-2] + bytes([hello[-2] ^ 1, 0])) == Status.DAMAGED
    assert status(protocol.frame(bytes([1, 1, Command.STEP, 0]) + b"\1" * 5000)) == Status.DAMAGED
    assert status(protocol.frame(bytes([2, 1, Command.HELLO, 0]))) == Status.WRONG_VERSION
    assert status(protocol.frame(bytes([1, 1, 99, 0]))) == Status.BAD_REQUEST
    assert status(protocol.frame(bytes([1, 1, Command.STEP, 0, 7]))) == Status.BAD_REQUEST
    assert status(protocol.frame(bytes([1, 1, Command.STATE, 0]))) == Status.NOT_RESET
    assert status(hello) == Status.OK


class NoisyLine(Serial):
    """Damages a request, damages a reply and loses a reply, in turn."""

    writes = 0

    def write(self, data):
        self.writes += 1
        super().write(data[:9] + data[10:] if self.writes % 9 == 2 and len(data) > 10 else data)
        if self.writes % 9 in (5, 8):
            self._unread = self._unread[1:] if self.writes % 9 == 5 else b""


def test_a_repeated_request_never_steps_twice(elf):
    line = NoisyLine(f"sim://cortex-m4?elf={elf}")
    engine = BoardEngine(PROGRAM, board.Board(line))
    assert compare_exactly(engine, INPUTS).ok
    assert line.writes > 1.4 * len(engine.cycles)


def test_stale_firmware_is_refused(elf):
    other = dataclasses.replace(PROGRAM, output="input")
    with board.connect(f"sim://cortex-m4?elf={elf}") as link, pytest.raises(NtcError, match="the board runs model"):
        BoardEngine(other, link)


def test_a_port_that_is_missing_or_silent(monkeypatch):
    write("net.yaml", "layers: [{name: a, type: i, weights: [1]}]")
    assert "cannot open ./no-such-port" in refusal("hil", "net.yaml", "--port", "./no-such-port")
    assert "did you mean 'cortex-m4'?" in refusal("hil", "net.yaml", "--port", "sim://cortex_m4")
    monkeypatch.setattr(board, "SILENCE_S", 0.01)
    ours, theirs = os.openpty()
    assert "no valid answer to 3 requests" in refusal("hil", "net.yaml", "--port", os.ttyname(theirs))
    os.close(ours)
    os.close(theirs)


def test_behind_a_device_path_the_virtual_board_still_says_estimated():
    built = cli_json("compile", write("net.yaml", "layers: [{name: a, type: i, weights: [1]}]"))
    virtual, (ours, theirs), done = machine.Machine("cortex-m4", Path(built["elf"])), os.openpty(), threading.Event()

    def serve():
        while not done.is_set():
            if select.select([ours], [], [], 0.05)[0]:
                os.write(ours, virtual.exchange(os.read(ours, 4096)))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        facts = cli_json("hil", "--port", os.ttyname(theirs))
    finally:
        done.set()
        thread.join()
        os.close(ours)
        os.close(theirs)
    assert (facts["bit_exact"], facts["cycles"]["source"]) == (True, "estimated")


@pytest.mark.parametrize(("cpuid", "counter", "source"), [(0x410FC241, 1, "measured"), (0x410FC241, 0, None)])
def test_only_a_moving_counter_on_silicon_is_measured(cpuid, counter, source):
    assert protocol.Hello(0, cpuid, counter, 0, 0, 0, 0).cycle_source == source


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
    assert timing.m4_cycles(bytes.fromhex(code), 0) == cycles


def board_with(extra_assembly):
    context, library = generated(PROGRAM)
    marker = b"    net_layer_a_step(state);"
    code = f'__asm__ volatile("{extra_assembly}" ::: "r0", "cc", "memory");'.encode()
    library["src/net.c"] = library["src/net.c"].replace(marker, marker + code)
    Path("extra.elf").write_bytes(firmware.link(context, library))
    return BoardEngine(PROGRAM, board.Board(Serial("sim://cortex-m4?elf=extra.elf")))


def test_the_harness_reports_known_extra_work_exactly():
    def cost(passes, depth):
        engine = board_with(
            f"movw r0, #{passes}; 1: subs r0, #1; bne 1b; sub sp, #{depth}; str r0, [sp]; add sp, #{depth}"
        )
        assert compare_exactly(engine, INPUTS[:1, :1]).ok
        return np.array([engine.cycles[0], engine.stack_bytes])

    # Each further pass is a subtraction, a branch and its refill.
    assert (cost(1100, 400) - cost(100, 200)).tolist() == [1000 * (2 + timing.M4_REFILL), 200]


@pytest.mark.parametrize(("assembly", "message"), [("1: b 1b", "hangs"), ("movs r0, #0; str r0, [r0]", "faulted")])
def test_firmware_that_hangs_or_faults_is_reported(assembly, message, monkeypatch):
    monkeypatch.setattr(machine, "CYCLES_PER_EXCHANGE", 10**6)
    with pytest.raises(NtcError, match=f"the firmware {message} near address 0x"):
        compare_exactly(board_with(assembly), INPUTS)
