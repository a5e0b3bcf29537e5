"""Compilation targets, read from boards/cores/."""

import tomllib
from dataclasses import dataclass

from ntc.backend.tuning import INSTRUCTION_SETS, InstructionSet
from ntc.errors import NtcError, suggest
from ntc.resources import BOARDS

DEFAULT_TARGET = "cortex-m4"


@dataclass(frozen=True)
class Core:
    zig_cpu: str
    gcc_cpu: str
    board: str


@dataclass(frozen=True)
class Target:
    name: str
    instructions: InstructionSet
    firmware: Core | None

    @property
    def core(self) -> Core:
        if self.firmware is None:
            raise NtcError(f"target {self.name} has no firmware; choose a Cortex-M target")
        return self.firmware


def target_names() -> list[str]:
    return sorted(path.stem for path in (BOARDS / "cores").glob("*.toml"))


def load_target(name: str) -> Target:
    if name.lower() not in target_names():
        if (BOARDS / f"{name.lower()}.toml").is_file():
            raise NtcError(f"{name} is a board, not a target; use `ntc compile --board {name}`")
        raise NtcError(f"unknown target {name!r}; {suggest(name, target_names())}")
    facts = tomllib.loads((BOARDS / "cores" / f"{name.lower()}.toml").read_text())
    firmware = Core(**facts["firmware"]) if "firmware" in facts else None
    return Target(name.lower(), INSTRUCTION_SETS[facts["instructions"]], firmware)
