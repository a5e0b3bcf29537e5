"""What every verb returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

PathName = str | PathLike[str]
Lines = list[tuple[str, str]]


@dataclass(frozen=True)
class Result:
    ok: bool  # False if a check failed
    facts: Mapping[str, Any]  # what --json prints
    lines: Sequence[tuple[str, str]]  # a label and a statement each

    def __getitem__(self, key: str) -> Any:
        return self.facts[key]

    def __str__(self) -> str:
        width = max(len(label) for label, _ in self.lines)
        return "\n".join(f"{label:{width}}  {text}" for label, text in self.lines)


def optional_path(name: PathName | None) -> Path | None:
    return None if name is None else Path(name)
