"""Runs firmware in Unicorn, with a CMSDK UART and the memories that its ELF file asks for."""

import ctypes
import functools
import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import unicorn
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

from ntc_hil import zig
from ntc_hil.errors import NtcError
from ntc_hil.link import hard_fault
from ntc_hil.signals import uninterrupted
from ntc_hil.symbols import read_symbols
from ntc_hil.virtual import timing
from ntc_hil.virtual.flash import Flash

PAGE = 0x1000
SYSTEM = (0xE000_0000, 0x1_0000)
CYCLES_PER_EXCHANGE = 10**9  # far beyond a step of the largest model that fits: the firmware hangs
OUTPUT_BYTES = 1 << 16
SPARE_RAM = 0x7000_0000  # no board has memory here
TRACE_SLOTS = 1 << 16  # as in peripherals.c
ARGUMENTS = (arm_const.UC_ARM_REG_R0, arm_const.UC_ARM_REG_R1, arm_const.UC_ARM_REG_R2, arm_const.UC_ARM_REG_R3)


@dataclass(frozen=True)
class Core:
    unicorn_model: int
    cpuid: int  # with implementer 0, which no silicon has
    timing: timing.Timing


CORES = {
    "cortex-m0plus": Core(arm_const.UC_CPU_ARM_CORTEX_M0, 0x000C_C600, timing.M0PLUS),
    "cortex-m3": Core(arm_const.UC_CPU_ARM_CORTEX_M3, 0x000F_C230, timing.M3),
    "cortex-m4": Core(arm_const.UC_CPU_ARM_CORTEX_M4, 0x000F_C240, timing.M4),
    "cortex-m7": Core(arm_const.UC_CPU_ARM_CORTEX_M7, 0x000F_C270, timing.INSTRUCTIONS),
    "cortex-m33": Core(arm_const.UC_CPU_ARM_CORTEX_M33, 0x000F_D210, timing.INSTRUCTIONS),
}

_Price = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32, ctypes.c_uint32)
_WORDS = """flash_start flash_bytes ram_start ram_bytes refill cpuid pc_register status_register input_left
    output_used output_size block_end polls systick_on passages owner holding held
    block_start block_price next_line"""


class Passage(ctypes.Structure):
    """How often the straight run of code at `start` followed the one that ends at `after`."""

    _fields_ = tuple((name, ctypes.c_uint32) for name in ("after", "start", "size", "count"))


class _Cache(ctypes.Structure):
    _fields_ = (("lines", ctypes.POINTER(ctypes.c_uint32)), ("sets", ctypes.c_uint32), ("ways", ctypes.c_uint32))

    @staticmethod
    def of(lines: int, ways: int | None) -> "_Cache":
        ways = min(ways or lines, lines)
        return _Cache((ctypes.c_uint32 * lines)(), lines // ways if lines else 1, ways)


class _Flash(ctypes.Structure):
    """`flash_t` of flash.h."""

    _fields_ = (
        ("code", _Cache),
        ("data", _Cache),
        ("port_free", ctypes.c_uint64),
        ("prefetched_ready", ctypes.c_uint64),
        *((name, ctypes.c_uint32) for name in ("prefetched", "wait_states", "line_bytes", "prefetch")),
    )

    @staticmethod
    def of(flash: Flash) -> "_Flash":
        code = _Cache.of(flash.code_lines, flash.ways)
        data = code if flash.data_lines is None else _Cache.of(flash.data_lines, flash.ways)
        return _Flash(code, data, wait_states=flash.wait_states, line_bytes=flash.line_bytes, prefetch=flash.prefetch)


class _Board(ctypes.Structure):
    """`board_t` of peripherals.c."""

    _fields_ = (
        ("cycles", ctypes.c_uint64),
        ("deadline", ctypes.c_uint64),
        ("systick", ctypes.c_uint64),
        ("price", _Price),
        ("stop", ctypes.c_void_p),
        ("read_register", ctypes.c_void_p),
        ("write_register", ctypes.c_void_p),
        ("flash", ctypes.POINTER(_Flash)),
        ("prices", ctypes.POINTER(ctypes.c_uint32)),
        ("input", ctypes.c_char_p),
        ("output", ctypes.POINTER(ctypes.c_char)),
        ("trace", ctypes.POINTER(Passage)),
        ("slots", ctypes.POINTER(ctypes.c_uint32)),
        ("owners", ctypes.POINTER(ctypes.c_uint16)),
        ("spent", ctypes.POINTER(ctypes.c_uint64)),
        *((name, ctypes.c_uint32) for name in _WORDS.split()),
    )


@functools.cache
def _peripherals() -> ctypes.CDLL:
    source = Path(__file__).with_name("peripherals.c")

    def build(folder: Path) -> Path:
        zig.cc(*zig.HOST_LIBRARY_FLAGS, str(source), "-o", "peripherals.so", folder=folder)
        return folder / "peripherals.so"

    return ctypes.CDLL(str(zig.cached(source.read_text() + source.with_name("flash.h").read_text(), ".so", build)))


def _pages(start: int, end: int) -> range:
    return range(start // PAGE * PAGE, (end // PAGE + 1) * PAGE)


def find_core(name: str) -> Core:
    if name not in CORES:
        raise NtcError(f"there is no sim://{name}; use qemu://{name}, or choose from sim://" + ", sim://".join(CORES))
    return CORES[name]


class Machine:
    def __init__(
        self, core_name: str, elf: Path | bytes, *, count_instructions: bool = False, flash: Flash | None = None
    ) -> None:
        """Without `flash`, or without a model of the core's timing, memory is as fast as the core."""
        core = find_core(core_name)
        self.timing = costs = timing.INSTRUCTIONS if count_instructions else core.timing
        self.flash = None if costs is timing.INSTRUCTIONS else flash
        # Not UC_MODE_MCLASS: with it, Unicorn ignores the model and accepts any core's instructions.
        self._cpu = cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        cpu.ctl_set_cpu_model(core.unicorn_model)
        try:
            rom, ram, uart = self._load(elf.read_bytes() if isinstance(elf, Path) else elf)
        except (ELFError, KeyError, unicorn.UcError) as error:
            name = elf if isinstance(elf, Path) else "the ELF"
            raise NtcError(f"{name}: not firmware for the virtual board ({error}); compile it again") from None
        self._board = _Board(
            price=_Price(lambda address, size: costs.price(bytes(cpu.mem_read(address, size)), address)),
            stop=ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p),
            read_register=ctypes.cast(uclib.uc_reg_read, ctypes.c_void_p),
            write_register=ctypes.cast(uclib.uc_reg_write, ctypes.c_void_p),
            flash=self.flash and ctypes.pointer(_Flash.of(self.flash)),
            prices=(ctypes.c_uint32 * ((len(rom) + len(ram)) // 2))(),
            output=ctypes.create_string_buffer(OUTPUT_BYTES),
            flash_start=rom.start,
            flash_bytes=len(rom),
            ram_start=ram.start,
            ram_bytes=len(ram),
            pc_register=arm_const.UC_ARM_REG_PC,
            status_register=arm_const.UC_ARM_REG_CPSR,
            refill=costs.refill,
            cpuid=core.cpuid,
            output_size=OUTPUT_BYTES,
        )
        self._spare = SPARE_RAM
        self._attach_peripherals(rom, uart)
        self.reset()

    def reset(self) -> None:
        """As the reset button does."""
        stack, entry = struct.unpack("<2I", self._cpu.mem_read(self._vectors, 8))
        self._cpu.reg_write(arm_const.UC_ARM_REG_SP, stack)
        self._cpu.reg_write(arm_const.UC_ARM_REG_PC, entry)

    def exchange(self, data: bytes) -> bytes:
        """Give the UART these bytes, run until the firmware waits for more, and return what it sent.

        The UART has room for one byte, and loses the others that come in while the firmware sends.
        """
        board, sent = self._board, b""
        board.input, board.input_left = data, len(data)
        board.deadline = board.cycles + CYCLES_PER_EXCHANGE
        while True:
            self._run(self._pc, until=0xFFFF_FFFF)
            sent += ctypes.string_at(board.output, board.output_used)
            if board.output_used < OUTPUT_BYTES:
                return sent

    def call(self, function: str, *arguments: int) -> int:
        """Run one function in place of the firmware, whose start-up code does not run. Returns its cycles."""
        board, start = self._board, self._board.cycles
        self._cpu.reg_write(arm_const.UC_ARM_REG_SP, int.from_bytes(self.read(self._vectors, 4), "little"))
        back = self._vectors + 4  # no code lies there
        self._cpu.reg_write(arm_const.UC_ARM_REG_LR, back | 1)
        for register, value in zip(ARGUMENTS, arguments, strict=False):
            self._cpu.reg_write(register, value)
        board.deadline, board.block_end = start + CYCLES_PER_EXCHANGE, 0
        self._run(self.symbols[function].address, until=back)
        return int(board.cycles - start)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._cpu.mem_read(address, size))

    def write(self, address: int, data: bytes) -> None:
        """To RAM, or to constants in flash."""
        self._cpu.mem_write(address, data)

    def allocate(self, size: int) -> int:
        """The address of more RAM, for the arguments of a call."""
        pages = _pages(self._spare, self._spare + size)
        self._cpu.mem_map(pages.start, len(pages), unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        self._spare = pages.stop
        return pages.start

    def trace(self) -> list[Passage]:
        """The passages since the last call, which starts the trace."""
        board = self._board
        if board.passages == TRACE_SLOTS // 2:
            raise NtcError("the firmware has too many branches to trace")
        passages = [Passage.from_buffer_copy(board.trace[index]) for index in range(board.passages)]
        board.trace, board.slots = (Passage * (TRACE_SLOTS // 2))(), (ctypes.c_uint32 * TRACE_SLOTS)()
        board.passages = 0
        return passages

    def divide(self, parts: Sequence[Sequence[range]]) -> None:
        """From now on, count the cycles of each part of the code. Where parts overlap, the later one owns the code.

        Code that none of them holds, such as a shared function, counts for the part that ran before it.
        """
        board = self._board
        owners = (ctypes.c_uint16 * ((board.flash_bytes + board.ram_bytes) // 2))()
        for number, part in enumerate(parts, 1):
            for span in part:
                in_ram = 0 <= span.start - board.ram_start < board.ram_bytes
                first = (span.start - (board.ram_start - board.flash_bytes if in_ram else board.flash_start)) // 2
                owners[first : first + len(span) // 2] = [number] * (len(span) // 2)
        board.owners, board.spent, board.owner = owners, (ctypes.c_uint64 * (len(parts) + 1))(), 0
        self._parts = len(parts)

    def spent(self) -> list[int]:
        """The cycles of each part since `divide`."""
        return list(self._board.spent[1 : self._parts + 1])

    def _run(self, start: int, until: int) -> None:
        board = self._board
        board.polls = board.output_used = 0
        try:
            with uninterrupted():  # ctypes would swallow an exception in `price`, and make up a price
                self._cpu.emu_start(start | 1, until=until)
        except unicorn.UcError as error:
            raise NtcError(f"{hard_fault(self._pc)} ({error})") from None
        _peripherals().end_block(ctypes.byref(board))
        if board.cycles >= board.deadline:
            raise NtcError(f"the firmware hangs near address {self._pc:#x}; compile it again")

    @property
    def _pc(self) -> int:
        return int(self._cpu.reg_read(arm_const.UC_ARM_REG_PC))

    def _load(self, content: bytes) -> tuple[range, range, int]:
        """Returns the addresses of flash and of RAM, and that of the UART."""
        elf = ELFFile(io.BytesIO(content))
        self.symbols = {symbol.name: symbol for symbol in read_symbols(elf)}
        at = {name: symbol.address for name, symbol in self.symbols.items()}
        segments = [s for s in elf.iter_segments("PT_LOAD") if s["p_filesz"]]
        images = {s["p_paddr"]: s.data() for s in segments}
        self._vectors, uart = at["ntc_vectors"], at["ntc_uart"]
        flash = _pages(self._vectors, max(address + len(image) for address, image in images.items()))
        ram = _pages(at["ntc_stack_limit"], at["ntc_bss_end"])
        self._cpu.mem_map(flash.start, len(flash), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self._cpu.mem_map(ram.start, len(ram), unicorn.UC_PROT_ALL)
        # `call` runs no start-up code, so what that would copy to RAM is put there too.
        for address, image in (images | {s["p_vaddr"]: s.data() for s in segments}).items():
            self._cpu.mem_write(address, image)
        return flash, ram, uart

    def _attach_peripherals(self, rom: range, uart: int) -> None:
        """Unicorn's Python API takes only Python callbacks, so these go through its C library."""
        c, engine, board = _peripherals(), self._cpu._uch, ctypes.addressof(self._board)
        hook = ctypes.c_size_t()
        statuses = [
            uclib.uc_hook_add(engine, ctypes.byref(hook), unicorn.UC_HOOK_BLOCK, c.on_block, board, 1, 0),
            uclib.uc_mmio_map(engine, uart, PAGE, c.uart_read, board, c.uart_write, board),
            uclib.uc_mmio_map(engine, *SYSTEM, c.system_read, board, c.system_write, board),
        ]
        if self.flash:
            reads = (unicorn.UC_HOOK_MEM_READ, c.on_constant, board, rom.start, rom.stop - 1)
            statuses.append(uclib.uc_hook_add(engine, ctypes.byref(hook), *reads))
        if any(statuses):
            raise NtcError(f"Unicorn refused the virtual peripherals ({statuses}); install ntc again")
