"""platformio.ini as a user runs it. The vendors' platforms and the Arduino core are downloads, so these tests
install stand-ins under their names, in a PlatformIO folder of their own."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import board_drive, cli_json, in_qemu, tool, write
from ntc.board_files import load_board
from ntc.build import platformio
from ntc.files import write_all
from ntc.resources import FIRMWARE

NET = "layers: [{name: a, type: lif, decay: 0.9, reset: zero, weights: [[0.4, 0.7], [0.9, 0.2]]}]"
FRAMEWORK = b"""
Import("env")
core = env.PioPlatform().get_dir() + "/core"
env.Append(CPPPATH=[core], CXXFLAGS=["-fno-exceptions", "-fno-rtti"], CCFLAGS=["-Os", "-Werror"])
env.Replace(LDSCRIPT_PATH=core + "/link.ld", LINK="$CC")
env.BuildSources("$BUILD_DIR/core", core)
"""
ARDUINO_H = b"""
#pragma once
#include <stddef.h>
#include <stdint.h>
struct SerialPort { void begin(unsigned long); int available(); int read(); size_t write(const uint8_t *, size_t); };
extern SerialPort Serial;
void setup(), loop(), yield();
extern uint32_t SystemCoreClock;
#define __CORTEX_M 4
"""
# Like a real core it keeps its time with SysTick's interrupt. It stops serving if the harness takes that away.
CORE = b"""
#include "Arduino.h"
#define UART ((volatile uint32_t *)0x40004000)
#define SYSTICK ((volatile uint32_t *)0xE000E010)
SerialPort Serial;
uint32_t SystemCoreClock;
static volatile uint32_t ticks;
void SerialPort::begin(unsigned long) { UART[4] = 16; UART[2] = 3; }
int SerialPort::available() { return UART[1] & 2; }
int SerialPort::read() { return UART[0]; }
size_t SerialPort::write(const uint8_t *bytes, size_t count)
{
    for (size_t k = 0; k < count; k++) { while (UART[1] & 1) {} UART[0] = bytes[k]; }
    return count;
}
void yield() {}
static void tick() { ticks++; }
extern "C" void reset()
{
    SYSTICK[1] = 999; SYSTICK[0] = 7;
    extern char data_load[], data_start[], data_end[];
    for (volatile char *to = data_start, *from = data_load; to < data_end;) { *to++ = *from++; }
    SystemCoreClock = 48000000;
    setup();
    for (;;) { loop(); for (uint32_t then = ticks; ticks == then || SYSTICK[1] != 999;) {} }
}
__attribute__((section(".vectors"), used)) static void (*const vectors[16])() =
    {(void (*)())0x20010000, reset, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, tick};
"""
LINK = b"""ENTRY(reset) SECTIONS {
    .text 0 : { KEEP(*(.vectors)) *(.text* .rodata*) } .ARM.exidx : { *(.ARM.exidx*) } data_load = ALIGN(64);
    .data 0x20000000 : AT(data_load) { data_start = .; *(.time_critical* .data*) data_end = .; } .bss : { *(.bss*) } }
"""


def install(folder, name, version, owner="platformio"):
    spec = {"owner": owner, "id": 1, "name": name, "requirements": None, "uri": None}
    kind = "platform" if folder.parent.name == "platforms" else "tool"
    write(folder / ".piopm", json.dumps({"type": kind, "name": name, "version": version, "spec": spec}))


@pytest.fixture
def flashed(monkeypatch):
    tool(platformio.GCC)
    core = Path("core").resolve()
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(core))
    monkeypatch.setattr(platformio, "SILENCE_S", 40)
    install(shutil.copytree(FIRMWARE / "platform/scons", core / "packages/tool-scons"), "tool-scons", "4.41101.0")
    gcc = core / "packages/toolchain-gccarmnoneeabi"
    write_all(gcc, {"package.json": json.dumps({"name": gcc.name, "version": "1.120301.0"}).encode()})
    install(gcc, gcc.name, "1.120301.0")

    def flash(name):
        board = load_board(name)
        platform = shutil.copytree(FIRMWARE / "platform", core / "platforms" / board.platformio.platform)
        manifest = {"name": platform.name, "version": "1.0.0", "frameworks": {"arduino": {"script": "arduino.py"}}}
        facts = json.loads((platform / "boards/cortex-m.json").read_text())
        facts |= {"build": {"cpu": board.core}, "frameworks": ["arduino"]}
        facts["upload"] |= {"maximum_size": board.flash.bytes, "maximum_ram_size": board.ram.bytes}
        described = {
            "platform.json": manifest | {"title": "A stand-in"},
            f"boards/{board.platformio.board}.json": facts,
        }
        write_all(platform, {path: json.dumps(content).encode() for path, content in described.items()})
        write_all(
            platform,
            {"arduino.py": FRAMEWORK, "core/Arduino.h": ARDUINO_H, "core/core.cpp": CORE, "core/link.ld": LINK},
        )
        install(platform, platform.name, "1.0.0")

        cli_json("compile", write("net.yaml", NET), "--board", name)
        facts = cli_json("flash", "--vendor", "--upload-port", board_drive("drive"))
        assert Path("drive/firmware.bin").stat().st_size > 1000
        return Path(facts["elf"]).read_bytes()

    return flash


@pytest.mark.parametrize(
    ("board", "machine"),
    [
        ("nucleo_f411re", "netduinoplus2"),
        ("pico", "mps2-an385"),
        ("nano33ble", "mps2-an386"),
        ("teensy41", "mps2-an500"),
    ],
)
def test_the_project_builds_uploads_and_answers(flashed, board, machine):
    with in_qemu(machine, flashed(board)) as port:
        facts = cli_json("hil", "--port", port)
    assert (facts["bit_exact"], facts["cycles"]["source"]) == (True, "instructions")
    assert facts["clock_hz"] == (16_000_000 if "nucleo" in board else 48_000_000)  # QEMU's PLL never locks
    assert 0 < facts["stack_bytes"] < 200
