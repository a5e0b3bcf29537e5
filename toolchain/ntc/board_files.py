"""Boards, read from boards/ or from a user's own file. docs/boards.md explains the keys."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import pydantic
from pydantic import Field

from ntc.backend import tuning
from ntc.errors import NtcError, require_file, suggest
from ntc.explain import explain
from ntc.ops.spec import ANY_CASE
from ntc.resources import BOARDS, FIRMWARE
from ntc.targets import Target, load_target, target_names
from ntc_hil.virtual.flash import Flash

FILE_BYTES_MAX = 2**16
ARDUINO = "arduino"
SETS_CLOCK = "stm32f4"  # the one port that does
STM32F4_CLOCKS_HZ = (16_000_000, *range(24_000_000, 180_000_001, 1_000_000))  # its oscillator's, and its PLL's
STM32F4_CLOCKS = "16 MHz, or a whole number of MHz from 24"

Address = Annotated[int, Field(ge=0, lt=2**32, multiple_of=4, strict=True)]
Lines = Annotated[int, Field(ge=0, le=2**16, strict=True)]
Word = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]  # these go into INI files and commands


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


class Memory(_Table):
    start: Address | None = None
    bytes: Annotated[int, Field(gt=0, lt=2**32, strict=True)]


class Ram(Memory):
    copies: Annotated[int, Field(ge=0, lt=2**32, strict=True)] = 0  # the RAM that a model may fill with copies
    code_section: Annotated[str | None, Field(pattern=r"^\.[A-Za-z_][A-Za-z0-9_.]*$")] = None


class FlashTiming(_Table):
    wait_states: Annotated[int, Field(ge=0, le=1000, strict=True)] | None = None
    read_hz: Annotated[int, Field(ge=10**6, strict=True)] | None = None  # the fastest clock without a wait state
    line_bytes: Literal[4, 8, 16, 32, 64]
    code_lines: Lines
    data_lines: Lines | None = None
    ways: Annotated[int, Field(gt=0, strict=True)] | None = None
    prefetch: bool = False
    source: str = ""

    def at(self, clock_hz: int) -> Flash | None:
        waits = (clock_hz - 1) // self.read_hz if self.read_hz else self.wait_states
        caches = (self.line_bytes, self.code_lines, self.data_lines, self.ways, self.prefetch)
        return Flash(waits, *caches) if waits else None


class Qemu(_Table):
    machine: Word
    uart: Annotated[int, Field(ge=0, le=15)] = 0  # which of the machine's serial ports


class PlatformIo(_Table):
    platform: Annotated[str, Field(pattern=r"^\w[\w./:@~^#+-]*$")]
    board: Word
    drive: bool = False  # whether it takes firmware as a file copied to its USB drive


class _Keys(_Table):
    title: str = "a board"
    core: Annotated[str, ANY_CASE]
    clock_hz: Annotated[int, Field(gt=0, lt=2**32)]
    port: Annotated[str | None, ANY_CASE] = None
    port_source: str | None = None
    uart: Address | None = None
    flash: Memory
    ram: Ram
    flash_timing: FlashTiming | None = None
    vectors: Address | None = None
    tested: str = "not tested by ntc"
    qemu: Qemu | None = None
    platformio: PlatformIo | None = None


class Board(_Keys):
    name: str
    path: Path
    profiled: bool = False  # whether its firmware counts the cycles of each layer

    @property
    def bare_metal(self) -> bool:
        return self.port != ARDUINO

    @property
    def built_in(self) -> bool:
        return self.path.parent == BOARDS

    @property
    def target(self) -> Target:
        return load_target(self.core)

    @property
    def memory(self) -> tuning.Memory:
        flash = self.flash_timing.at(self.clock_hz) if self.flash_timing else None
        copies = 0 if self.flash_timing and not flash else self.ram.copies  # at this clock they would gain nothing
        return tuning.Memory(flash, self.ram.bytes, copies, self.ram.code_section)

    def adjusted(self, clock_hz: int | None = None, copies: int | None = None, profiled: bool = False) -> "Board":
        """As the options of `compile` ask. None leaves what the file says."""
        if clock_hz is not None and clock_hz != self.clock_hz:
            self._require_clock(clock_hz)
        ram = self.ram if copies is None else self.ram.model_copy(update={"copies": copies})
        return self.model_copy(update={"clock_hz": clock_hz or self.clock_hz, "ram": ram, "profiled": profiled})

    def _require_clock(self, clock_hz: int) -> None:
        fastest = f"{self.clock_hz / 1e6:g}"
        if self.port != SETS_CLOCK:
            raise NtcError(f"ntc's port does not set the clock of {self.name}, {fastest} MHz; leave out --clock")
        if clock_hz not in STM32F4_CLOCKS_HZ or clock_hz > self.clock_hz:
            raise NtcError(f"--clock is in MHz, and {self.name} takes {STM32F4_CLOCKS} to {fastest}")

    @property
    def port_text(self) -> bytes:
        return _ports()[self.port].read_bytes() if self.port else (self.port_source or "").encode()


def _ports() -> dict[str, Path]:
    return {path.stem: path for path in sorted((FIRMWARE / "ports").iterdir())}


def built_in_boards() -> list[Board]:
    return [_read(path) for path in sorted(BOARDS.glob("*.toml"))]


def load_board(name: str) -> Board:
    """A built-in board by name, or a .toml file."""
    if name.lower().endswith(".toml"):
        return _read(Path(name))
    files = {path.stem.replace("-", "_"): path for path in sorted(BOARDS.glob("*.toml"))}
    if (path := files.get(name.lower().replace("-", "_"))) is None:
        names = [path.stem for path in files.values()]
        raise NtcError(f"{name!r} is neither a built-in board nor a .toml file; {suggest(name, names)}")
    return _read(path)


def default_board(target: Target) -> Board:
    return load_board(target.core.board)


def _read(path: Path) -> Board:
    require_file(path)
    if path.stat().st_size > FILE_BYTES_MAX:
        raise NtcError(f"{path}: past the limit of {FILE_BYTES_MAX:,} bytes for a board file")
    try:
        keys = _Keys.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except pydantic.ValidationError as failure:
        message, place = explain(_Keys, failure)
        table = f"in {place[0]}, " if len(place) > 1 else ""
        raise NtcError(f"{path}: {table}{message.replace('key: value', 'key = value')}") from None
    except (ValueError, RecursionError) as error:
        raise NtcError(f"{path}: not TOML in UTF-8 ({error}); correct it") from None
    board = Board(**dict(keys), name=re.sub(r"[^a-z0-9_-]", "_", path.stem.lower()), path=path)
    if fault := _fault(board):
        raise NtcError(f"{path}: {fault}")
    return board


def _fault(board: Board) -> str | None:
    cores = [name for name in target_names() if load_target(name).firmware]
    if board.core not in cores:
        return f"unknown core {board.core!r}; {suggest(board.core, cores)}"
    if (board.port is None) == (board.port_source is None):
        return f"give either `port`, one of {', '.join(_ports())}, or the C of your own as `port_source`"
    if board.port is not None and board.port not in _ports():
        return f"unknown port {board.port!r}; {suggest(board.port, _ports())}"
    if board.port == "cmsdk" and board.uart is None:
        return "the cmsdk port needs its address, as in `uart = 0x4000_4000`"
    if board.port == SETS_CLOCK and board.clock_hz not in STM32F4_CLOCKS_HZ:
        return f"clock_hz is {board.clock_hz:,}, and the {SETS_CLOCK} port can set {STM32F4_CLOCKS} to 180"
    if timing := board.flash_timing:
        if (timing.wait_states is None) == (timing.read_hz is None):
            return "in flash_timing, give either `wait_states` or `read_hz`"
        if timing.ways and (timing.code_lines % timing.ways or (timing.data_lines or 0) % timing.ways):
            return "in flash_timing, the lines of each cache must be a multiple of `ways`"
    if board.bare_metal and None in (board.flash.start, board.ram.start):
        return "flash and ram each need a `start`, as in `ram = { start = 0x2000_0000, bytes = 0x2_0000 }`"
    if not board.bare_metal and board.platformio is None:
        return 'an Arduino board needs a line such as `platformio = { platform = "teensy", board = "teensy40" }`'
    return None
