"""The stm32f4 port against a model of the registers, with the limits of ST's headers and the order of ST's HAL."""

import io

import pytest
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const

from ntc.board_files import STM32F4_CLOCKS_HZ
from ntc.build import firmware
from ntc.resources import FIRMWARE
from ntc_hil import zig
from ntc_hil.symbols import read_symbols

PERIPHERALS = 0x4000_0000
CR, PLLCFGR, CFGR, APB1ENR, ACR, PWR_CR, PWR_CSR, BRR = (
    0x23800,
    0x23804,
    0x23808,
    0x23840,
    0x23C00,
    0x7000,
    0x7004,
    0x4408,
)
# In MHz: the core by voltage scale (as VOS codes it), APB1, APB2 and the slowest VCO. Then VOS after a reset.
CHIPS = {
    "f446": ({1: 120, 2: 144, 3: 168}, 45, 90, 100, 3),
    "f411": ({1: 64, 2: 84, 3: 100}, 50, 100, 100, 2),
    "f401": ({1: 60, 2: 84}, 42, 84, 192, 2),
}
READY = {"PLL": (CR, 1 << 25), "regulator": (PWR_CSR, 1 << 14), "over-drive": (PWR_CSR, 1 << 16)}


def field(word, low, bits):
    return word >> low & 2**bits - 1


class Chip:
    """A flag rises only at the third read after its cause, so code that does not wait for it breaks a limit."""

    def __init__(self, name, never=None):
        self.scales, self.apb1, self.apb2, self.vco, vos = CHIPS[name]
        self.at = {CR: 0x83, PLLCFGR: 0x2400_3010, CFGR: 0, APB1ENR: 0, ACR: 0, PWR_CR: vos << 14, PWR_CSR: 0}
        self.never, self.polls, self.faults = READY.get(never), 0, []

    @property
    def mhz(self):
        pll = self.at[PLLCFGR]
        return 16 / field(pll, 0, 6) * field(pll, 6, 9) / (2 + 2 * field(pll, 16, 2)) if self.at[CFGR] & 8 else 16

    def bus(self, low):
        return self.mhz / 2 ** max(field(self.at[CFGR], low, 3) - 3, 0)

    def read(self, _cpu, address, _size, _data):
        self.polls += 1
        if self.polls == 3:
            on = field(self.at[CR], 24, 1)
            self.at[CR] |= on << 25
            self.at[PWR_CSR] |= on << 14 | self.at[PWR_CR] & 3 << 16
            if self.never:
                self.at[self.never[0]] &= ~self.never[1]
        return self.at.get(address, 0)

    def write(self, _cpu, address, _size, value, _data):
        at, self.polls = self.at, 0
        changed, pll_on = at.get(address, 0) ^ value, at[CR] >> 24 & 1
        at[address] = value
        if not at[CR] >> 24 & 1:
            at[CR] &= ~(1 << 25)
        if address == CFGR:
            at[CFGR] = value & ~12 | (value & 3) << 2
        on_pll, pll, top = at[CFGR] & 8, at[PLLCFGR], self.scales.get(field(at[PWR_CR], 14, 2), 0)
        vco = 16 / field(pll, 0, 6) * field(pll, 6, 9)
        rules = {
            "PWR needs its clock": address != PWR_CR or at[APB1ENR] >> 28 & 1,
            "the PLL is set while off": not (pll_on and address == PLLCFGR),
            "the voltage is set while the PLL is off": not (pll_on and address == PWR_CR and changed >> 14 & 3),
            "only the F446 has over-drive": self.apb1 == 45 or not at[PWR_CR] >> 16,
            "over-drive is ready before its switch": not at[PWR_CR] >> 17 & 1 or at[PWR_CSR] >> 16 & 1,
            "reserved bits keep their value": pll & 0xF0BC_8000 == 0x2000_0000,
            "the PLL and regulator are ready": not on_pll or (at[CR] >> 25 & 1 and at[PWR_CSR] >> 14 & 1),
            "the PLL is within its limits": not on_pll
            or (8 <= field(pll, 0, 6) <= 16 and self.vco <= vco <= 432 and vco / field(pll, 24, 4) <= 48),
            "the voltage suffices": self.mhz <= (180 if top == 168 and at[PWR_CSR] >> 17 & 1 else top),
            "flash has its wait states": self.mhz <= 30 * (1 + field(at[ACR], 0, 4)),
            "the buses are slow enough": self.bus(10) <= self.apb1 and self.bus(13) <= self.apb2,
        }
        self.faults += [rule for rule, kept in rules.items() if not kept]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """One build serves every clock, which is a variable here. Gives the clock that the port reports."""
    folder = tmp_path_factory.mktemp("port")
    (folder / "ntc_board.h").write_text("extern unsigned asked;\n#define NTC_CLOCK_HZ asked\n")
    (folder / "rest.c").write_text("unsigned asked, ntc_clock_hz;")
    sources = [f"-I{FIRMWARE}", "-I.", str(FIRMWARE / "ports/stm32f4.c"), "rest.c", "-Wl,-e,ntc_port_init"]
    zig.cc(*firmware.ZIG_TARGET, "-mcpu=cortex_m4", *firmware.C_FLAGS, *sources, "-o", "port.elf", folder=folder)
    elf = ELFFile(io.BytesIO((folder / "port.elf").read_bytes()))
    at = {symbol.name: symbol.address for symbol in read_symbols(elf)}
    segments = {segment["p_vaddr"]: segment.data() for segment in elf.iter_segments("PT_LOAD")}

    def start(chip, clock_hz):
        cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        cpu.mem_map(0, 0x10_0000)
        cpu.mmio_map(PERIPHERALS, 0x3_0000, chip.read, None, chip.write, None)
        for address, data in segments.items():
            cpu.mem_write(address, data)
        for name in ("asked", "ntc_clock_hz"):
            cpu.mem_write(at[name], clock_hz.to_bytes(4, "little"))
        cpu.reg_write(arm_const.UC_ARM_REG_SP, 0x10_0000)
        cpu.reg_write(arm_const.UC_ARM_REG_LR, 0x101)
        cpu.emu_start(at["ntc_port_init"] | 1, 0x100)
        assert chip.faults == []
        assert chip.bus(10) * 1e6 / chip.at[BRR] == pytest.approx(115_200, rel=0.003)
        reported = int.from_bytes(cpu.mem_read(at["ntc_clock_hz"], 4), "little")
        assert reported == chip.mhz * 10**6
        return reported

    return start


@pytest.mark.parametrize(("name", "fastest"), [("f446", 180), ("f411", 100), ("f401", 84)])
def test_every_clock_is_reached_within_the_chip_s_limits(start, name, fastest):
    for clock_hz in (each for each in STM32F4_CLOCKS_HZ if each <= fastest * 10**6):
        assert start(chip := Chip(name), clock_hz) == clock_hz
        assert chip.at[ACR] == (0x700 | (clock_hz - 1) // 30_000_000 if clock_hz > 16_000_000 else 0)


@pytest.mark.parametrize("never", READY)
def test_it_stays_at_16_mhz_if_a_part_never_gets_ready(start, never):
    assert start(chip := Chip("f446", never), 180_000_000) == 16_000_000
    assert chip.at[ACR] == 0


def test_it_takes_over_from_a_boot_loader_s_clock(start):
    start(chip := Chip("f446"), 180_000_000)
    assert [start(chip, mhz * 10**6) for mhz in (48, 16)] == [48_000_000, 16_000_000]
