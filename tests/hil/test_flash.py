"""Where an upload goes. The drives are folders, and the USB ports are stand-ins."""

import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from helpers import board_drive, cli, refusal, tool, write
from ntc import NtcError
from ntc.board_files import load_board
from ntc.build import destination, drives, platformio

NET = "layers: [{name: a, type: lif, decay: 0.9, reset: zero, weights: [[0.4, 0.7], [0.9, 0.2]]}]"


@pytest.fixture
def plug(monkeypatch):
    def plug(mounted, **serials):
        ports = [SimpleNamespace(device=write(name, ""), serial_number=n, vid=0x483) for name, n in serials.items()]
        monkeypatch.setattr(drives, "list_logical_devices", lambda: [{"path": str(path)} for path in mounted])
        monkeypatch.setattr(destination.list_ports, "comports", lambda: ports)

    return plug


def chosen(board="nucleo_f446re", offline=True, given=None, serial=None, **settings):
    return Path(destination.upload_port(load_board(board), offline, settings, given, serial)).name


def stick(name="embedded"):
    Path(name).mkdir()
    write(f"{name}/firmware.bin", "the only copy")
    write(f"{name}/details.txt", "Version: 2 of the prototype")
    return Path(name).resolve()


def test_only_a_drive_that_says_it_is_this_board_is_chosen(plug):
    others = [stick(), board_drive("NOD_F411RE"), board_drive("MAINTENANCE", "Daplink Mode: Bootloader")]
    plug(others)
    for options in ({}, {"offline": False, "upload_protocol": "mbed"}):
        with pytest.raises(NtcError, match="no drive of this board"):
            chosen(**options)
    assert chosen(offline=False) == destination.NO_DRIVE
    for options in ({"given": "embedded"}, {"upload_port": "embedded"}, {"given": "embedded", "offline": False}):
        with pytest.raises(NtcError, match="not a board's drive"):
            chosen(**options)
    plug([*others, board_drive("NOD_F446RE")])
    assert chosen() == "NOD_F446RE"


def test_the_only_board_is_not_flashed_if_it_is_of_another_make(plug):
    microbit, pico = board_drive("MICROBIT", "# DAPLink Firmware\nUnique ID: 99043602"), stick("RPI-RP2")
    write(pico / "INFO_UF2.TXT", "Board-ID: RPI-RP2")
    for drive, board in (
        (microbit, "nucleo_f446re"),
        (pico, "nucleo_f446re"),
        (board_drive("NOD_F446RE"), "frdm_k64f"),
    ):
        plug([drive])
        assert drives.is_board(drive) and drives.mounted(board) == []
    plug([microbit])
    assert drives.mounted("bbcmicrobit") == [microbit]


def test_among_several_boards_the_port_decides(plug):
    plug([board_drive(name, f"Unique ID: 0777{name}") for name in ("ab", "cd")], one="0777AB", two="0777CD", six="9999")
    assert [chosen(serial="one"), chosen(serial="two"), chosen(given="cd")] == ["ab", "cd", "cd"]
    assert chosen("pico", offline=False, serial="two") == "two"
    assert chosen(serial="two", upload_protocol="custom", upload_command="send $UPLOAD_PORT") == "two"
    for options, message in (
        ({}, "several boards are mounted"),
        ({"serial": "six"}, "no drive is known to belong"),
        ({"serial": "typo"}, "there is no port"),
        ({"serial": "one", "given": "cd"}, "no drive is known to belong"),
        ({"offline": False, "given": "cd"}, "cannot choose"),
        ({"offline": False, "serial": "one", "board": "teensy41"}, "cannot choose"),
        ({"serial": "one", "upload_protocol": "custom", "upload_command": "st-flash"}, "cannot choose"),
    ):
        with pytest.raises(NtcError, match=message):
            chosen(**options)


def test_the_verdict_is_read_once_the_drive_is_back(monkeypatch):
    monkeypatch.setattr(drives, "REMOUNT_S", 60)
    drive = board_drive("board")
    files = [write(drive / "FAIL.TXT", "an earlier failure"), write(drive / drives.IMAGE, "new")]
    threading.Timer(0.3, lambda: [file.unlink() for file in files]).start()
    assert drives.await_verdict(drive)


def test_flash_names_the_drive_reads_its_verdict_and_follows_the_port_of_hil(plug):
    tool(platformio.GCC)
    cli("compile", write("net.yaml", NET), "--board", "nucleo_f446re", "--compiler", "bundled")
    assert "not a board's drive" in refusal("flash", "--upload-port", stick())
    assert Path("embedded/firmware.bin").read_text() == "the only copy"

    first, second = (board_drive(name, f"Unique ID: 0777{name}") for name in ("ab", "cd"))
    plug([first, second], one="0777AB", two="0777CD")
    write(first / "FAIL.TXT", "The interface firmware FAILED to reset/halt the target MCU\r\n")
    assert "rejected the firmware: The interface firmware FAILED" in refusal("hil", "--flash", "--port", "one")
    assert (first / drives.IMAGE).exists() and not (second / drives.IMAGE).exists()
    said = cli("flash", "--upload-port", second).stdout
    assert str(second) in said and "has not confirmed" in said and "uploaded" not in said


def test_a_new_pico_has_no_port_and_takes_its_firmware_on_its_drive(plug, monkeypatch):
    """PlatformIO is a stand-in that leaves a UF2 file beside the ELF, as the vendor's platform does."""

    def build(folder, ini, *arguments):
        if "upload" in arguments:
            raise NtcError("Error: Please specify `upload_port`")
        image = platformio.built_elf(folder, ini, load_board("pico")).with_suffix(".uf2")
        image.parent.mkdir(parents=True, exist_ok=True)
        write(image, "the image")

    monkeypatch.setattr(platformio, "run", build)
    monkeypatch.setattr(drives, "REMOUNT_S", 0)
    cli("compile", write("net.yaml", NET), "--board", "pico")
    plug([])
    assert "Hold BOOTSEL" in refusal("flash")
    first, second = stick("RPI-RP2"), stick("RPI-RP21")
    for drive in (first, second):
        write(drive / "INFO_UF2.TXT", "UF2 Bootloader v3.0\nModel: Raspberry Pi RP2\nBoard-ID: RPI-RP2\n")
    plug([first, second])
    assert "several boards are mounted" in refusal("flash")
    plug([stick(), first], running="E660")
    assert "is in BOOTSEL mode" in refusal("hil", "--port", "./ttyACM0")
    assert destination.bootsel_drive(load_board("pico"), {}, None, "running") is None
    assert "has not confirmed" in cli("flash").stdout
    assert [path.parent.name for path in Path().glob("*/firmware.uf2")] == ["RPI-RP2"]
