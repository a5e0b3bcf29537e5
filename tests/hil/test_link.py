"""The serial link against the real harness, over a line that fails in every way."""

import collections
import os
import random
import select
import struct
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import serial

from faulty_line import DAMAGE, RECOVERABLE, FaultyLine, damage
from helpers import cli, cli_json, generated, refusal, tool, write
from networks import neurons, single_layer
from ntc import NtcError
from ntc.board_files import load_board
from ntc.build import firmware
from ntc.build.project import harness_files
from ntc.engines.board import on_port
from ntc.files import write_all
from ntc.passes.lower import lower
from ntc.verify.exact import compare_exactly
from ntc_hil import link, protocol
from ntc_hil.board import connect
from ntc_hil.protocol import HEADER, Command, Status
from ntc_hil.virtual.machine import Machine

SIZE = 140  # frames longer than one COBS block, both ways
# It integrates, so a step taken twice or not at all shows in every later state.
PROGRAM = lower(single_layer(neurons("a", {"input": np.linspace(-1, 1, SIZE)}, decay=0.9), "analog", -1, 1))
INPUTS = np.random.default_rng(0).uniform(-1, 1, (2, 6, SIZE))
INPUTS[1, :, ::3] = 0
NET = "layers: [{name: a, type: i, weights: [1]}]"


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    path = tmp_path_factory.mktemp("firmware") / "firmware.elf"
    path.write_bytes(firmware.link(*generated(PROGRAM)))
    return path


def request(command, body=b"", version=1):
    return protocol.frame(HEADER.pack(version, command, 1) + body)


def test_requests_that_are_wrong_get_their_status(elf):
    virtual = Machine("cortex-m4", elf)

    def status(data):
        return protocol.unframe(virtual.exchange(data).strip(b"\0"))[1]

    hello = request(Command.HELLO)
    assert status(hello[:-2] + bytes([hello[-2] ^ 1, 0])) == Status.DAMAGED
    assert status(request(Command.STEP, b"\1" * 5000)) == Status.DAMAGED
    assert status(request(Command.HELLO, version=2)) == Status.WRONG_VERSION
    assert status(request(99)) == Status.BAD_REQUEST
    assert status(request(Command.STEP, b"\7")) == Status.BAD_REQUEST
    assert status(request(Command.STATE)) == Status.NOT_RESET
    assert status(hello) == Status.OK


@pytest.fixture
def over(elf, monkeypatch):
    machine = Machine("cortex-m4", elf)

    def run(faults, seed=0):
        """The line, and the outcome: a comparison or an error."""
        line = FaultyLine(machine, faults, seed)
        monkeypatch.setattr(serial, "serial_for_url", lambda *_, **__: line)
        try:
            with on_port(PROGRAM, "line") as engine:
                return line, compare_exactly(engine, INPUTS)
        except NtcError as error:
            return line, str(error)

    return run


def test_faults_of_the_line_never_change_a_result(over):
    injected = collections.Counter()
    for seed in range(250):
        chance = random.Random(seed)
        line, outcome = over({write: chance.choice(RECOVERABLE) for write in chance.sample(range(16), 5)}, seed)
        assert not isinstance(outcome, str), (seed, outcome)
        assert outcome.ok, seed
        assert line.waited < 12
        injected.update(line.injected)
    assert injected.total() > 1000
    assert injected.keys() == set(RECOVERABLE)


def test_a_hopeless_line_gives_the_right_result_or_an_error_in_bounded_time(over):
    outcomes = set()
    for seed in range(60):
        chance = random.Random(seed)
        line, outcome = over({write: chance.choice(RECOVERABLE) for write in range(999) if chance.random() < 0.8}, seed)
        assert "check" in outcome if isinstance(outcome, str) else outcome.ok
        assert line.waited < 15 * 15  # seconds for each request
        outcomes.add(type(outcome))
    assert len(outcomes) == 2


def test_stray_bytes_do_not_wedge_a_uart_that_overruns(over, elf):
    machine, hello = Machine("cortex-m4", elf), request(Command.HELLO)
    machine.exchange(b"\xff")
    assert {protocol.unframe(machine.exchange(hello).strip(b"\0"))[1] for _ in range(9)} == {Status.DAMAGED}
    for number in range(15):
        outcome = over({number: "stray bytes"}, number)[1]
        assert not isinstance(outcome, str), outcome
        assert outcome.ok


@pytest.mark.parametrize("write", range(15))
def test_a_reset_or_an_unplug_at_any_request(over, write):
    assert "the link broke" in over({write: "unplug"})[1]
    outcome = over({write: "reset"})[1]
    between_samples = write in (0, 1, 8)
    assert outcome.ok if between_samples else "restarted in the middle of a sample" in outcome


def test_the_test_notices_a_board_that_steps_twice(over, monkeypatch):
    """It does, once a retry carries a new number."""
    write = FaultyLine.write

    def renumbered(line, data):
        payload = protocol.unframe(data.strip(b"\0"))
        if line.writes == 4:
            line.machine.exchange(protocol.frame(payload[:2] + bytes([payload[2] ^ 128]) + payload[3:]))
        write(line, data)

    monkeypatch.setattr(FaultyLine, "write", renumbered)
    assert not over({})[1].ok


HOST_PORT = b"""
#include <stdio.h>
#include <stdlib.h>
#include "ntc_harness.h"
#include "ntc_meter.h"
#include "ntc_port.h"
void ntc_port_init(void) {}
uint8_t ntc_port_get(void) { int byte = getchar(); if (byte == EOF) exit(0); return (uint8_t)byte; }
void ntc_port_put(uint8_t byte) { putchar(byte); }
uint32_t ntc_meter_start(void) { return 0; }
uint32_t ntc_meter_cpuid(void) { return 0; }
ntc_cost_t ntc_meter_measure(void (*work)(void)) { work(); return (ntc_cost_t){0, 0}; }
void ntc_meter_short_loop(void) {}
void ntc_meter_long_loop(void) {}
int main(void) { ntc_harness_start(); for (;;) ntc_harness_serve(); }
"""


def test_the_firmware_s_parser_under_fuzzing_and_sanitizers():
    context, library = generated(PROGRAM)
    write_all(Path(), library | harness_files(context, load_board("pico")) | {"port.c": HOST_PORT})
    sources = ["port.c", "harness/ntc_harness.c", "harness/ntc_link.c", *Path("src").glob("*.c")]
    sanitize = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run([tool("gcc"), *sanitize, "-Isrc", "-Iharness", *sources, "-o", "harness.out"], check=True)

    chance, stream = random.Random(0), bytearray()
    for number in range(30_000):
        length = chance.choice([0, 0, 8, 2 * SIZE, 2 * SIZE, 2 * SIZE + 1, 250, chance.randrange(700)])
        body = chance.choice([chance.randbytes(length), bytes(length), b"\xff" * length])
        data = protocol.frame(HEADER.pack(1, chance.randrange(12), number) + body)
        stream += damage(chance.choice(DAMAGE), data, chance) if chance.random() < 0.5 else data
    done = subprocess.run(["./harness.out"], input=stream + b"\0", capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()

    # It takes for whole exactly the frames that an independent decoder does, if they fit its buffer.
    sent = [protocol.unframe(bytes(data)) for data in stream.split(b"\0") if data]
    replies = [HEADER.unpack_from(protocol.unframe(data)) for data in done.stdout.split(b"\0") if data]
    whole = [p is not None and HEADER.size <= len(p) <= HEADER.size + 2 * SIZE for p in sent]
    assert [status != Status.DAMAGED for _, status, _ in replies] == whole
    assert {status for _, status, _ in replies} >= {Status.OK, Status.DAMAGED, Status.BAD_REQUEST}


@pytest.fixture
def terminal(monkeypatch):
    """Makes a device with `answer` behind it, which is called with what came, or with nothing after a pause."""
    monkeypatch.setattr(link, "PATIENCE_S", (0.1, 0.1))
    (ours, theirs), done, threads = os.openpty(), threading.Event(), []

    def serve(answer):
        while not done.is_set():
            os.write(ours, answer(os.read(ours, 4096) if select.select([ours], [], [], 0.01)[0] else b""))

    def make(answer=lambda data: b""):
        threads.append(threading.Thread(target=serve, args=[answer]))
        threads[-1].start()
        return os.ttyname(theirs)

    write("net.yaml", NET)
    yield make
    done.set()
    for thread in threads:
        thread.join()
    os.close(ours)
    os.close(theirs)


def test_a_missing_port():
    write("net.yaml", NET)
    assert "cannot open ./ttyACM9: there is no such port" in refusal("hil", "net.yaml", "--port", "./ttyACM9")
    assert "did you mean 'cortex-m4'?" in refusal("hil", "net.yaml", "--port", "sim://cortex_m4")
    assert "use qemu://cortex-m55" in refusal("hil", "net.yaml", "--port", "sim://cortex-m55")
    assert "QEMU has no machine for pico" in refusal("hil", "net.yaml", "--port", "qemu://pico")


def test_a_silent_board(terminal):
    assert "the board is silent; check that this is its port" in refusal("hil", "net.yaml", "--port", terminal())


@pytest.mark.parametrize("chatter", [lambda data: b"Hello\r\n", lambda data: b"\0\1" * 20])
def test_a_board_that_runs_something_else(terminal, chatter):
    assert "no answer from ntc's firmware" in refusal("hil", "net.yaml", "--port", terminal(chatter))


def test_a_busy_port(terminal):
    with serial.Serial(terminal(), exclusive=True) as monitor:
        assert "it is busy. Close the serial monitor" in refusal("hil", "net.yaml", "--port", monitor.name)


def test_missing_permission(terminal):
    port, user = terminal(), os.geteuid()
    Path(port).chmod(0)
    os.seteuid(user or 65534)  # root may open anything
    try:
        with pytest.raises(NtcError, match=r"permission denied.*dialout"), connect(port):
            pass
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(
    ("version", "body", "message"), [(9, b"", "speaks protocol 9"), (1, b"short", "from another release of ntc")]
)
def test_firmware_of_another_release(terminal, version, body, message):
    def answer(data):
        sequence = data and struct.unpack_from("<H", protocol.unframe(data.strip(b"\0")), 2)[0]
        return data and protocol.frame(HEADER.pack(version, Status.OK, sequence) + body)

    error = refusal("hil", "net.yaml", "--port", terminal(answer))
    assert message in error
    assert "`ntc flash`" in error


def test_behind_a_device_path_the_virtual_board_says_estimated_and_goes_stale(terminal, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_S", (5, 5))
    port = terminal(Machine("cortex-m4", Path(cli_json("compile", "net.yaml")["elf"])).exchange)
    facts = cli_json("hil", "--port", port)
    assert (facts["bit_exact"], facts["cycles"]["source"]) == (True, "estimated")

    cli("compile", write("net.yaml", NET.replace("[1]", "[0.7]")))
    assert "the board's firmware is stale" in refusal("hil", "--port", port)


def test_after_an_upload_ntc_waits_for_the_new_firmware(terminal, elf, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_S", (5, 5))
    old, new = (Machine("cortex-m4", path) for path in (Path(cli_json("compile", "net.yaml")["elf"]), elf))
    boards = iter([old, old])
    with on_port(PROGRAM, terminal(lambda data: data and next(boards, new).exchange(data)), wait_s=60) as engine:
        assert engine.board.hello.model_hash == PROGRAM.hash
