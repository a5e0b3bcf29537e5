"""Compilation targets, read from boards/cores/."""

import tomllib
from dataclasses import dataclass

from ntc.errors import NtcError, suggest
from ntc.resources import BOARDS

DEFAULT_TARGET = "cortex-m4"


@dataclass(frozen=True)
class FirmwareLayout:
    zig_flags: list[str]
    port: str  # a folder of firmware/ports/
    flash_start: int
    flash_bytes: int
    ram_start: int
    ram_bytes: int


@dataclass(frozen=True)
class Target:
    name: str
    dsp: bool
    firmware: FirmwareLayout | None


def load_target(name: str) -> Target:
    files = {path.stem: path for path in sorted((BOARDS / "cores").glob("*.toml"))}
    if name.lower() not in files:
        raise NtcError(f"unknown target {name!r}; {suggest(name, files)}")
    facts = tomllib.loads(files[name.lower()].read_text())
    layout = FirmwareLayout(**facts["firmware"]) if "firmware" in facts else None
    return Target(name.lower(), facts["dsp"], layout)
