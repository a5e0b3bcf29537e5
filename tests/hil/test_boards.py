"""Board files, PlatformIO projects, and the same bits on every core."""

import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from helpers import (
    EXAMPLE,
    EXHAUSTIVE,
    SIM,
    board_drive,
    cli,
    cli_json,
    generated,
    in_qemu,
    reference_model,
    refusal,
    tiny_program,
    tool,
    write,
)
from networks import random_graph
from ntc.board_files import default_board
from ntc.build import firmware, platformio
from ntc.build.elf import read_sizes
from ntc.build.folder import read_manifest
from ntc.build.image import Image
from ntc.build.project import harness_files
from ntc.engines.board import on_virtual_board
from ntc.files import write_all
from ntc.passes.lower import lower
from ntc.resources import BOARDS
from ntc.verify.exact import compare_exactly
from ntc.verify.probes import stress_inputs
from ntc_hil import zig

NET = "layers: [{name: a, type: lif, decay: 0.9, reset: zero, weights: [[0.4, 0.7], [0.9, 0.2]]}]"
CORES = ["cortex-m0plus", "cortex-m3", "cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55"]
OWN = """
core = "Cortex-M3"
clock_hz = 25_000_000
flash = { start = 0, bytes = 0x8000 }
ram = { start = 0x2000_0000, bytes = 0x2000 }
qemu = { machine = "mps2-an385", uart = 1 }
port_source = '''
#include "ntc_port.h"
#define UART ((volatile uint32_t *)0x40005000)
void ntc_port_init(void) { UART[4] = 16; UART[2] = 3; }
uint8_t ntc_port_get(void) { while (!(UART[1] & 2)) {} return (uint8_t)UART[0]; }
void ntc_port_put(uint8_t byte) { while (UART[1] & 1) {} UART[0] = byte; }
'''
"""


def two_samples(net):
    np.savez("few.npz", inputs=np.load(net.with_name("data.npz"))["inputs"][:2])
    return "few.npz"


def test_the_elf_that_platformio_built_for_the_nucleo_runs_behind_a_device_path():
    tool(platformio.GCC)
    built = cli_json("compile", EXAMPLE, "--board", "nucleo_f446re", "--data", two_samples(EXAMPLE))
    assert "PlatformIO" in built["compiler"]
    with in_qemu("nucleo_f446re", Path(built["elf"]).read_bytes()) as port:
        facts = cli_json("hil", "--port", port)
        assert "instructions cannot vouch" in cli("hil", "--port", port, "--max-cycles", 10**9, status=1).stdout
    assert (facts["bit_exact"], facts["cycles"]["source"], facts["step_us"]) == (True, "instructions", None)
    assert [facts[key] for key in ("ram_bytes", "flash_bytes")] == [built[key] for key in ("ram_bytes", "flash_bytes")]
    assert 0 < facts["stack_bytes"] <= built["stack_bound_bytes"]


def one_short_sample(case):
    """QEMU's line is no faster than a real one."""
    folder = reference_model(case)
    cli("init", folder / "model.nir", "--data", folder / "data.npz", "--framework", "snntorch", "-o", "whole.yaml")
    np.savez("few.npz", inputs=np.load(folder / "data.npz")["inputs"][:1, :60])
    return write("net.yaml", re.sub(r"(?m)^data:.*", "data: few.npz", Path("whole.yaml").read_text()))


# Each core meets each compiler and each model.
MATRIX = [
    (case, core, compiler)
    for a, case in enumerate(["snntorch_vowels_rsynaptic", "braille_subtract"])
    for b, core in enumerate(CORES)
    for c, compiler in enumerate(firmware.COMPILERS)
    if EXHAUSTIVE or (a + b + c) % 2
]


@pytest.mark.parametrize(("case", "core", "compiler"), MATRIX)
def test_every_core_and_compiler_gives_the_same_bits_and_both_emulators_the_same_count(case, core, compiler):
    tool(platformio.GCC), tool("qemu-system-arm")
    built = cli_json("compile", one_short_sample(case), "--target", core, "--compiler", compiler)
    in_qemu = cli_json("hil", "--port", f"qemu://{core}")
    assert (in_qemu["bit_exact"], in_qemu["cycles"]["source"]) == (True, "instructions")
    assert ("gcc" in in_qemu["compiler"]) == (compiler == "gcc")
    assert 0 < in_qemu["stack_bytes"] <= built["stack_bound_bytes"] < 2 * in_qemu["stack_bytes"]
    if core != "cortex-m55":
        in_unicorn = cli_json("hil", "--port", f"sim://{core}?count=instructions")
        for key in ("min", "mean", "max"):
            assert in_unicorn["cycles"][key] == pytest.approx(in_qemu["cycles"][key], rel=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_random_networks_on_the_other_cores(seed):
    core = ["cortex-m0plus", "cortex-m3", "cortex-m0plus", "cortex-m7", "cortex-m33"][seed % 5]
    graph = random_graph(seed)
    context, library = generated(lower(graph), core)
    compiler = firmware.COMPILERS[seed // 5]
    tool(platformio.GCC)
    elf = firmware.link(context, library, default_board(context.target), compiler)
    with on_virtual_board(context.program, core, elf) as board:
        assert compare_exactly(board, stress_inputs(graph, 12)).ok
    assert 0 < board.stack_bytes <= read_sizes(elf).stack_bound_bytes


@pytest.mark.parametrize("compiler", firmware.COMPILERS)
def test_the_reported_sizes_are_those_of_the_elf(compiler):
    size = tool("arm-none-eabi-size")
    facts = cli_json("compile", EXAMPLE, "--board", "nucleo_f411re", "--compiler", compiler)
    text, data, bss = map(int, subprocess.check_output([size, facts["elf"]], text=True).split()[6:9])
    assert (facts["firmware_flash_bytes"], facts["firmware_ram_bytes"]) == (text + data, data + bss)
    with Path(facts["elf"]).open("rb") as stream:
        sizes = {s.name: s["st_size"] for s in ELFFile(stream).get_section_by_name(".symtab").iter_symbols()}
    assert facts["ram_bytes"] == sizes["ntc_state"] + facts["copied_bytes"]
    assert 0 <= facts["copied_bytes"] - sum(n for name, n in sizes.items() if name.endswith("_params")) < 80
    assert 0 <= facts["flash_bytes"] - sum(n for name, n in sizes.items() if name.startswith("vowels_")) < 80  # padding


def test_flash_uploads_what_compile_built():
    objcopy = tool("arm-none-eabi-objcopy")
    built = cli_json("compile", write("net.yaml", NET), "--board", "nucleo_f446re", "-o", "my build")
    assert "is not a folder" in refusal("flash", "--upload-port", "NODE F446RE")
    board_drive("NODE F446RE")
    facts = cli_json("flash", "--upload-port", "NODE F446RE")
    subprocess.run([objcopy, "-O", "binary", built["elf"], "built.bin"], check=True)
    assert Path("NODE F446RE/firmware.bin").read_bytes() == Path("built.bin").read_bytes()
    assert facts["stack_bound_bytes"] == built["stack_bound_bytes"]

    write("net.yaml", NET.replace("0.4", "0.5"))
    assert "the model has changed since this build" in refusal("flash")


def test_a_user_extends_the_project_and_hil_flashes_it():
    tool(platformio.GCC)
    built = cli_json("compile", write("net.yaml", NET), "--board", "nucleo_f446re")
    write("build/user.ini", "[env:nucleo_f446re]\nupload_protocol = custom\nupload_command = cp $SOURCE ../sent.bin")
    write("build/harness/mine.c", "#error my file is compiled")
    cli("compile", "net.yaml", "--board", "nucleo_f446re")
    assert "my file is compiled" in refusal("flash")
    Path("build/harness/mine.c").unlink()
    cli("compile", "net.yaml", "--board", "nucleo_f446re", "--compiler", "bundled")
    with in_qemu("nucleo_f446re", Path(built["elf"]).read_bytes()) as port:
        assert cli_json("hil", "net.yaml", "--port", port, "--flash")["bit_exact"]
    assert read_manifest(Path("build")).compiler == "bundled"
    assert Path("sent.bin").stat().st_size == built["firmware_flash_bytes"]


def test_a_copied_project_and_a_moved_flash_upload_their_own_bytes():
    objcopy = tool("arm-none-eabi-objcopy")
    board = (BOARDS / "nucleo_f446re.toml").read_text()
    cli("compile", write("net.yaml", NET), "--board", write("own.toml", board))
    cli("flash", "--upload-port", board_drive("."))
    shutil.copytree("build", "copy")
    for net, start in ((NET.replace("0.4", "0.5"), "0x0800_0000"), (NET.replace("0.4", "0.5"), "0x0800_4000")):
        write("own.toml", board.replace("0x0800_0000", start))
        cli("compile", write("net.yaml", net), "--board", "own.toml", "-o", "copy")
        cli("flash", "--upload-port", ".")
        subprocess.run([objcopy, "-O", "binary", "copy/firmware.elf", "built.bin"], check=True)
        assert Path("firmware.bin").read_bytes() == Path("built.bin").read_bytes()


def test_the_build_is_a_platformio_library_of_another_project():
    tool(platformio.GCC)
    cli("compile", write("net.yaml", NET))
    shutil.copytree("build/platform", "product/platform")
    shutil.copytree("build/harness", "product/harness")
    lines = [line for line in Path("build/offline.ini").read_text().splitlines() if not line.startswith("lib_")]
    write("product/offline.ini", "\n".join([*lines, "lib_deps = symlink://../build"]))
    write("product/harness/mine.c", '__attribute__((constructor)) void mine(void) { __asm__ volatile("nop"); }')
    platformio.run(Path("product"), "offline.ini")
    (elf,) = Path("product").rglob("firmware.elf")
    assert {b"net_step", b"mine"} <= set(subprocess.check_output([tool("arm-none-eabi-nm"), elf]).split())


def test_a_platformio_that_stalls_is_stopped(monkeypatch):
    tool(platformio.GCC)
    cli("compile", write("net.yaml", NET), "--board", "nucleo_f446re", "--compiler", "bundled")
    write("build/user.ini", "[env:nucleo_f446re]\nupload_protocol = custom\nupload_command = sleep 1000")
    monkeypatch.setattr(platformio, "SILENCE_S", 2)
    assert "PlatformIO stalled, and was stopped" in refusal("flash")


def test_without_gcc_the_bundled_compiler_builds_for_a_board(monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    assert "zig" in cli_json("compile", write("net.yaml", NET), "--board", "Nucleo-F446RE")["compiler"]
    assert "not on the PATH" in refusal("compile", "net.yaml", "--compiler", "gcc")
    assert "not on the PATH" in refusal("hil", "--port", "qemu://nucleo_f446re")
    assert cli_json("hil", "--port", SIM)["clock_hz"] == 180_000_000


def test_a_gcc_without_newlib_gives_way_to_the_bundled_compiler(monkeypatch):
    """Such a gcc answers with the bare name of a file that it lacks."""
    Path("bin").mkdir()
    Path(write(f"bin/{platformio.GCC}", "#!/bin/sh\necho libc.a")).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()))
    assert "zig" in cli_json("compile", write("net.yaml", NET), "--board", "nucleo_f446re")["compiler"]
    assert "has no newlib" in refusal("compile", "net.yaml", "--compiler", "gcc")


@pytest.mark.parametrize("linker", firmware.COMPILERS)
def test_the_linker_script_finds_the_library_by_windows_paths(linker):
    context, library = generated(tiny_program())
    write_all(Path(), library | harness_files(context, default_board(context.target)))
    gcc = [tool(platformio.GCC), "-mthumb", "-mcpu=cortex-m4", "-O2", "-Isrc"]
    objects = {path: f"lib\\{path.parent}\\{path.stem}.o" for path in Path().glob("*/*.c")}
    for source, target in objects.items():
        subprocess.run([*gcc, "-c", source, "-o", target], check=True)
    link = ["-T", "harness/link.ld", "-Wl,-e,ntc_reset", *objects.values(), "-o", "out.elf"]
    if linker == "gcc":
        subprocess.run([*gcc, "-nostartfiles", *link], check=True)
    else:
        zig.cc(*firmware.ZIG_TARGET, "-mcpu=cortex_m4", *firmware.C_FLAGS, *link, folder=Path.cwd())
    image = Image(ELFFile(io.BytesIO(Path("out.elf").read_bytes())))
    inside = [image.address_of(name) in image.library()[0] for name in ("net_step", "ntc_receive")]
    assert inside == [True, False]


def test_a_build_for_no_real_board_cannot_be_flashed():
    cli("compile", write("net.yaml", NET))
    assert "compile it with --board" in refusal("flash")
    assert "has a cortex-m0plus" in refusal("compile", "net.yaml", "--board", "pico", "--target", "cortex-m4")
    assert "did you mean 'nucleo_f446re'?" in refusal("compile", "net.yaml", "--board", "nucleo_f446")


def test_a_board_of_one_s_own_is_one_file():
    tool("qemu-system-arm")
    Path("My Board.toml").write_text(OWN, encoding="utf-8-sig", newline="\r\n")
    assert cli_json("boards", "My Board.toml")["boards"][0]["tested"] == "not tested by ntc"
    cli("compile", write("net.yaml", NET), "--board", "My Board.toml")
    assert cli_json("hil", "--port", "qemu://My Board.toml")["bit_exact"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("clock_hz", "clock", "unknown key 'clock'; did you mean 'clock_hz'?"),
        ("bytes = 0x2000", "byts = 0x2000", "in ram, unknown key 'byts'; did you mean 'bytes'?"),
        ("Cortex-M3", "cortex-m99", "unknown core"),
        ("start = 0, ", "", "each need a `start`"),
        ("core =", "core", "line 2"),
        ("qemu =", 'port = "cmsdk"\nqemu =', "give either `port`"),
        ('"mps2-an385"', '"mps2-an385,dumpdtb=x"', "machine cannot be"),
    ],
)
def test_a_wrong_board_file(old, new, message):
    error = refusal("boards", write("own.toml", OWN.replace(old, new)))
    assert error.startswith("error: own.toml: ")
    assert message in error


def test_every_board_and_core_is_listed():
    facts = cli_json("boards")
    assert set(facts["targets"]) == {*CORES, "host"}
    assert {board["name"] for board in facts["boards"]} == {path.stem for path in BOARDS.glob("*.toml")}
    assert all("hardware" in board["tested"] for board in facts["boards"] if board["platformio"])


@pytest.mark.parametrize("compiler", firmware.COMPILERS)
@pytest.mark.parametrize(("memory", "size"), [("flash", 6000), ("flash", 10_000), ("RAM", 256), ("RAM", 3000)])
def test_a_model_that_does_not_fit_is_refused_with_its_largest_layers(memory, size, compiler):
    """The larger sizes hold the layers, and not the code or the stack beside them."""
    tool(platformio.GCC)
    board = write("own.toml", OWN.replace("0x8000" if memory == "flash" else "0x2000 ", f"{size} "))
    error = refusal("compile", EXAMPLE, "--board", board, "--compiler", compiler)
    assert f"bytes of {memory}" in error
    assert "The largest layers are '1.lif'" in error
    assert not Path("build").exists()


def test_check_runs_the_kernels_of_the_m55_in_qemu(monkeypatch):
    tool("qemu-system-arm")
    link = cli_json("check", write("net.yaml", NET), "--target", "cortex-m55")["links"][-1]
    assert (link["name"], link["ok"]) == ("integer == qemu://cortex-m55", True)
    monkeypatch.setenv("PATH", os.devnull)
    assert cli_json("check", "net.yaml", "--target", "cortex-m55")["links"][-1]["ok"] is None


def test_a_build_for_size_is_smaller_and_is_the_one_that_runs():
    fast, small = (cli_json("compile", EXAMPLE, "--optimize", goal)["flash_bytes"] for goal in ("speed", "size"))
    facts = cli_json("hil", "--port", SIM, "--samples", 1)
    assert (facts["bit_exact"], facts["flash_bytes"]) == (True, small)
    assert small < fast


def test_budgets_and_junit():
    facts = cli_json("hil", write("net.yaml", NET), "--port", SIM)
    cycles, ram = facts["cycles"]["max"], facts["ram_bytes"] + facts["stack_bytes"]
    assert facts["step_us"]["max"] == pytest.approx(cycles / 25)
    for spare, failures in ((0, []), (-1, ["cycle budget", "RAM budget"])):
        budgets = ["--max-cycles", cycles + spare, "--max-ram", ram + spare, "--junit", "out.xml"]
        cli("hil", "net.yaml", "--port", SIM, *budgets, status=-spare)
        cases = ElementTree.parse("out.xml").getroot()
        assert [case.get("name") for case in cases if case.find("failure") is not None] == failures
        assert all(failure.text == failure.get("message") != "" for failure in cases.iter("failure"))


def test_progress_shows_on_a_terminal_and_leaves_json_alone(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = cli("hil", write("net.yaml", NET), "--port", SIM, "--json")
    assert "Stepping the board" in result.stderr
    assert json.loads(result.stdout)["ok"]
