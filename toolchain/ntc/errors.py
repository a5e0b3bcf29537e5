"""The error that users see, and helpers for wording it."""

import difflib
from collections.abc import Iterable

from ntc_hil.errors import NtcError

__all__ = ["NtcError", "silenced", "suggest"]


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or else all of them."""
    known = list(choices)
    close = difflib.get_close_matches(str(word).lower(), known, n=1)
    if close:
        return f"did you mean {close[0]!r}?"
    return "choose from " + ", ".join(known)


def silenced(layer: str, evidence: str) -> NtcError:
    return NtcError(
        f"layer {layer!r} is silenced by quantisation: {evidence}. Give it wider weights "
        "(`precision: {weights: 32}`), or narrow the input's `range` or the layer's `span`"
    )
