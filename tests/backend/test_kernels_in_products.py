"""What a product's own tools ask of the assembly: a backtrace from any instruction, and no data among the code."""

import bisect
import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
import unicorn
from elftools.dwarf.callframe import FDE, RegisterRule
from elftools.elf.elffile import ELFFile
from unicorn import arm_const

from helpers import generated, tool
from networks import neurons, single_layer
from ntc.board_files import default_board
from ntc.build import firmware
from ntc.build.project import harness_files
from ntc.files import write_all
from ntc.ops.neurons.rules import Firing
from ntc.passes.lower import lower
from ntc_hil import zig
from ntc_hil.symbols import read_symbols
from ntc_hil.virtual.machine import Machine

WEIGHTS = np.random.default_rng(0).normal(0.05, 0.3, (24, 30))
PROGRAM = lower(single_layer(neurons("a", {"input": WEIGHTS}, Firing("subtract"), decay=0.9, weight_bits=8)))
REGISTERS = {n: getattr(arm_const, f"UC_ARM_REG_R{n}") for n in (*range(4, 12), 13, 14)}
SP, LR = 13, 14


def gcc(core, *arguments):
    command = [tool("arm-none-eabi-gcc"), "-mthumb", f"-mcpu={core}", "-O2", "-Isrc", *arguments]
    subprocess.run(command, check=True)
    return ELFFile(io.BytesIO(Path("a.out").read_bytes()))


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4"])
def test_the_caller_s_registers_are_found_from_every_instruction_of_a_kernel(core):
    context, library = generated(PROGRAM, core)
    write_all(Path(), library | harness_files(context, default_board(context.target)))
    elf = gcc(core, "-g", "-nostartfiles", "-T", "harness/link.ld", *Path().glob("*/*.c"))
    tables = [entry.get_decoded().table for entry in elf.get_dwarf_info().CFI_entries() if isinstance(entry, FDE)]
    rows = sorted((row for table in tables for row in table), key=lambda row: row["pc"])
    machine = Machine(core, Path("a.out"))
    cpu, at_entry, checked = machine._cpu, {}, set()

    def check(_cpu, address, _size, kernel):
        now = {number: cpu.reg_read(register) for number, register in REGISTERS.items()}
        if address == kernel.address:
            at_entry.update(now)
        row = rows[bisect.bisect(rows, address, key=lambda row: row["pc"]) - 1]
        found = now | {SP: now[row["cfa"].reg] + row["cfa"].offset}
        for number in REGISTERS.keys() & row.keys():
            saved = row[number].type == RegisterRule.OFFSET
            found[number] = word(found[SP] + row[number].arg) if saved else now[row[number].arg]
        assert found == at_entry, f"{kernel.name} + {address - kernel.address}"
        checked.add(address)

    def word(address):
        return int.from_bytes(machine.read(address, 4), "little")

    for kernel in (machine.symbols[f"net_{k.name}"] for k in context.variables()["kernels"]):
        cpu.hook_add(unicorn.UC_HOOK_CODE, check, kernel, kernel.address, kernel.address + kernel.size - 1)
    state, spikes, output = machine.symbols["ntc_state"].address, machine.allocate(4), machine.allocate(100)
    machine.call("net_init", state)
    for count in range(14):
        machine.write(spikes, (2**count - 1).to_bytes(4, "little"))
        machine.call("net_step", state, spikes, output)
    assert len(checked) > 200


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4"])
def test_execute_only_code_holds_no_data(core):
    write_all(Path(), generated(PROGRAM, core)[1])
    elf = gcc(core, "-mpure-code", "-r", "-nostdlib", *Path().glob("src/*.c"))
    code = {index for index, section in enumerate(elf.iter_sections()) if section.name.startswith(".text")}
    assert {s.name[:2] for s in read_symbols(elf) if s.section in code and s.name[:1] == "$"} == {"$t"}


def test_clang_takes_the_directives_when_asked_and_unwind_tables_when_not():
    write_all(Path(), generated(PROGRAM)[1])
    for flags in (["-g", "-DNET_CFI"], ["-g0", "-funwind-tables"]):
        common = [*firmware.ZIG_TARGET, "-mcpu=cortex_m4", "-O2", "-c", "-o", "a.o", "src/net_kernels.c"]
        zig.cc(*flags, *common, folder=Path.cwd())
        if "-g" in flags:
            frames = subprocess.check_output([tool("arm-none-eabi-readelf"), "--debug-dump=frames", "a.o"])
            assert b"DW_CFA_remember_state" in frames
