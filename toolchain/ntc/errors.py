"""The error that users see, and helpers for wording it."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from ntc_hil.errors import NtcError

__all__ = ["NtcError", "amount", "require_at_least", "require_file", "silenced", "suggest"]


def amount(count: int, noun: str) -> str:
    return f"one {noun}" if count == 1 else f"{count:,} {noun}s"


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or else all of them."""
    known = list(choices)
    close = difflib.get_close_matches(str(word).lower(), known, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return "choose from " + ", ".join(known)


def require_file(path: Path) -> None:
    if path.is_dir():
        raise NtcError(f"{path}: this is a folder; name a file")
    if not path.is_file():
        raise NtcError(f"{path}: no such file")


def require_at_least(least: int, **options: int | None) -> None:
    for option, value in options.items():
        if value is not None and value < least:
            raise NtcError(f"--{option.replace('_', '-')} is {value}; give at least {least}")


def silenced(layer: str, evidence: str) -> NtcError:
    return NtcError(
        f"layer {layer!r} is silenced by quantisation: {evidence}. Give it wider weights "
        "(`precision: {weights: 32}`) and 32-bit state, or narrow the input's `range` or the layer's `span`"
    )
