"""Runs firmware in Unicorn, in the memory map of Arm's MPS2 board."""

import ctypes
import functools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import unicorn
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

from ntc_hil import zig
from ntc_hil.errors import NtcError
from ntc_hil.virtual import timing

FLASH_BYTES = RAM_BYTES = 0x40_0000
RAM_START = 0x2000_0000
UART = (0x4000_4000, 0x1000)
SYSTEM = (0xE000_0000, 0x1_0000)
CYCLES_PER_EXCHANGE = 10**9  # far beyond a step of the largest model that fits: the firmware hangs
OUTPUT_BYTES = 1 << 16


@dataclass(frozen=True)
class Core:
    unicorn_model: int
    cpuid: int  # with implementer 0, which no silicon has
    price: Callable[[bytes, int], int]
    refill: int


CORES = {"cortex-m4": Core(arm_const.UC_CPU_ARM_CORTEX_M4, 0x000F_C240, timing.m4_cycles, timing.M4_REFILL)}

_Price = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32, ctypes.c_uint32)
_WORDS = "flash_bytes refill cpuid input_left output_used output_size block_end polls"


class _Board(ctypes.Structure):
    """`board_t` of peripherals.c."""

    _fields_ = (
        ("cycles", ctypes.c_uint64),
        ("deadline", ctypes.c_uint64),
        ("price", _Price),
        ("stop", ctypes.c_void_p),
        ("prices", ctypes.POINTER(ctypes.c_uint32)),
        ("input", ctypes.c_char_p),
        ("output", ctypes.POINTER(ctypes.c_char)),
        *((name, ctypes.c_uint32) for name in _WORDS.split()),
    )


@functools.cache
def _peripherals() -> ctypes.CDLL:
    source = Path(__file__).with_name("peripherals.c")

    def build(folder: Path) -> Path:
        zig.cc(*zig.HOST_LIBRARY_FLAGS, str(source), "-o", "peripherals.so", folder=folder)
        return folder / "peripherals.so"

    return ctypes.CDLL(str(zig.cached_library(source.read_text(), build)))


class Machine:
    def __init__(self, core_name: str, elf: Path) -> None:
        if core_name not in CORES:
            raise NtcError(f"there is no virtual {core_name!r}; choose from sim://" + ", sim://".join(CORES))
        core = CORES[core_name]
        # Not UC_MODE_MCLASS: with it, Unicorn ignores the model and accepts any core's instructions.
        self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self._cpu.ctl_set_cpu_model(core.unicorn_model)
        self._cpu.mem_map(0, FLASH_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self._cpu.mem_map(RAM_START, RAM_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self._load(elf)
        cpu = self._cpu
        self._board = _Board(
            price=_Price(lambda address, size: core.price(bytes(cpu.mem_read(address, size)), address)),
            stop=ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p),
            prices=(ctypes.c_uint32 * (FLASH_BYTES // 2))(),
            output=ctypes.create_string_buffer(OUTPUT_BYTES),
            flash_bytes=FLASH_BYTES,
            refill=core.refill,
            cpuid=core.cpuid,
            output_size=OUTPUT_BYTES,
        )
        self._attach_peripherals()

    def exchange(self, data: bytes) -> bytes:
        """Give the UART these bytes, run until the firmware waits for more, and return what it sent."""
        board, sent = self._board, b""
        board.input, board.input_left = data, len(data)
        board.deadline = board.cycles + CYCLES_PER_EXCHANGE
        while True:
            board.polls = board.output_used = 0
            try:
                self._cpu.emu_start(self._pc | 1, until=0xFFFF_FFFF)
            except unicorn.UcError as error:
                raise NtcError(f"the firmware faulted near address {self._pc:#x}: {error}") from None
            if board.cycles >= board.deadline:
                raise NtcError(f"the firmware hangs near address {self._pc:#x}; compile it again")
            sent += ctypes.string_at(board.output, board.output_used)
            if board.output_used < OUTPUT_BYTES:
                return sent

    @property
    def _pc(self) -> int:
        return int(self._cpu.reg_read(arm_const.UC_ARM_REG_PC))

    def _load(self, elf: Path) -> None:
        try:
            with elf.open("rb") as stream:
                for segment in ELFFile(stream).iter_segments("PT_LOAD"):
                    self._cpu.mem_write(segment["p_paddr"], segment.data())
        except (ELFError, unicorn.UcError) as error:
            raise NtcError(f"{elf}: not firmware for the virtual board ({error}); compile it again") from None
        stack, reset = struct.unpack("<2I", self._cpu.mem_read(0, 8))
        self._cpu.reg_write(arm_const.UC_ARM_REG_SP, stack)
        self._cpu.reg_write(arm_const.UC_ARM_REG_PC, reset)

    def _attach_peripherals(self) -> None:
        """Unicorn's Python API takes only Python callbacks, so these go through its C library."""
        c, engine, board = _peripherals(), self._cpu._uch, ctypes.addressof(self._board)
        hook = ctypes.c_size_t()
        statuses = [
            uclib.uc_hook_add(engine, ctypes.byref(hook), unicorn.UC_HOOK_BLOCK, c.on_block, board, 1, 0),
            uclib.uc_mmio_map(engine, *UART, c.uart_read, board, c.uart_write, board),
            uclib.uc_mmio_map(engine, *SYSTEM, c.system_read, board, c.system_write, board),
        ]
        if any(statuses):
            raise NtcError(f"Unicorn refused the virtual peripherals ({statuses}); install ntc again")
