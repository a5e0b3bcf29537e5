"""The firmware, running on a real or a virtual board."""

import contextlib
import dataclasses
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from ntc.board_files import Qemu
from ntc.checkpoints.format import Layout, RefusedCheckpointError, Status
from ntc.codegen.inputs import pack_inputs
from ntc.engines.base import IntegerEngine
from ntc.errors import NtcError
from ntc.ir.arrays import Array, Floats, Ints
from ntc.ir.program import Program
from ntc_hil.board import Board, connect
from ntc_hil.counter import UNKNOWN
from ntc_hil.protocol import state_crc
from ntc_hil.virtual import qemu
from ntc_hil.virtual.flash import Flash
from ntc_hil.virtual.machine import Machine

RETRY_S = 0.25


class BoardEngine(IntegerEngine):
    max_batch = 1

    def __init__(self, program: Program, board: Board) -> None:
        super().__init__(program)
        if board.hello.model_hash != program.hash:
            raise NtcError(
                f"the board's firmware is stale: it runs model {board.hello.model_hash:016x}, not {program.hash_text}; "
                "run `ntc flash`, or add --flash"
            )
        self.board = board
        self.cycles: list[int | None] = []  # of every step so far; see `Counter.count`
        self.learn_cycles: list[int | None] = []
        self._deepest = 0
        self.on_step: Callable[[], None] = lambda: None
        self.before_first_reset: Callable[[], None] | None = None

    @property
    def machine(self) -> Machine | None:
        """The emulator behind a `sim://` port."""
        return getattr(self.board.port, "machine", None)

    @property
    def stack_bytes(self) -> int | None:
        """The most so far. None if some step's could not be measured."""
        return None if self._deepest == UNKNOWN else self._deepest

    def reset(self, batch: int = 1) -> None:
        if batch != 1:
            raise ValueError("a board holds one instance")
        pending, self.before_first_reset = self.before_first_reset, None
        if pending:
            pending()
        self.board.reset()

    def clear(self) -> None:
        if self.program.learners:
            self.board.clear()
        else:
            self.board.reset()

    def _learn(self, labels: Ints) -> None:
        self._report = self.board.learn(int(labels[0]))
        self.learn_cycles.append(self.board.hello.counter.count(self._report.ticks))
        self._deepest = max(self._deepest, self._report.stack_bytes)

    def save(self, instance: int = 0) -> bytes:
        return self.board.save(Layout.of(self.program).size)

    def load(self, checkpoint: bytes) -> None:
        status, self._report = self.board.load(checkpoint)
        if status:
            raise RefusedCheckpointError(Status(status))

    def control(self, layer: str, name: str, values: Array) -> None:
        self.board.control(self.program.controls.index((layer, name)), int(np.ravel(values)[0]))

    def step(self, inputs: Array) -> Floats:
        self._report = self.board.step(pack_inputs(self.program.input, inputs).tobytes())
        self.cycles.append(self.board.hello.counter.count(self._report.ticks))
        self.on_step()
        self._deepest = max(self._deepest, self._report.stack_bytes)
        return self.program[self.program.output].format.decode(self._report.output[None])

    def words(self) -> Ints:
        return self.board.state().words[None]

    def signals(self) -> Ints:
        return self._report.words[None]

    def matches(self, words: Ints) -> bool:
        """By the last report's CRC, which spares the line the whole state."""
        leading = words[:, : self.program.signal_words]
        return self._report.crc == state_crc(words) and np.array_equal(self.signals(), leading)


@contextlib.contextmanager
def on_port(program: Program, port: str, wait_s: float = 0) -> Iterator[BoardEngine]:
    """For `wait_s` after an upload, the port may be gone, or the board silent or still running its old firmware."""
    deadline = time.monotonic() + wait_s
    while time.monotonic() < deadline:
        with contextlib.suppress(NtcError), connect(port) as board:
            if board.hello.model_hash == program.hash:
                break
        time.sleep(RETRY_S)
    with connect(port) as board:
        yield BoardEngine(program, board)


@contextlib.contextmanager
def on_virtual_board(
    program: Program, core: str, elf: bytes, flash: Flash | None = None, **options: str
) -> Iterator[BoardEngine]:
    options |= {"flash": json.dumps(dataclasses.asdict(flash))} if flash else {}
    with _saved(elf) as path, on_port(program, f"sim://{core}?{urlencode({'elf': path, **options})}") as engine:
        yield engine


@contextlib.contextmanager
def on_qemu(program: Program, machine: Qemu, elf: bytes) -> Iterator[BoardEngine]:
    with _saved(elf) as path, qemu.running(machine.machine, machine.uart, path) as pty, on_port(program, pty) as engine:
        yield engine


@contextlib.contextmanager
def _saved(elf: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "firmware.elf")
        path.write_bytes(elf)
        yield path
