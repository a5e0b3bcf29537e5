"""What a NIR file's `metadata` says of its conventions. NIR fixes no keys, so these are the plain spellings."""

import re
from collections.abc import Iterable

from ntc.frontend.nir_file import NirFile, Node

RESET_KEY = re.compile(r"reset([ _-]?(mechanism|method|mode|type|fn))?")
RESET_WORDS = {"subtract": "subtract|soft", "zero": "zero|hard", "none": "none|^no[ _-]?reset"}
STEP_KEY = re.compile(r"dt|time[ _-]?step")
SHOWN = 6


def _reset(key: str, value: str) -> str | None:
    meant = [reset for reset, words in RESET_WORDS.items() if re.search(words, value.lower())]
    return meant[0] if RESET_KEY.fullmatch(key.lower()) and len(meant) == 1 else None


def _step(key: str, value: str) -> float | None:
    is_number = re.fullmatch(r"\d*\.?\d+(e-\d\d?)?", value)
    return float(f"{float(value):.7g}") or None if STEP_KEY.fullmatch(key.lower()) and is_number else None


def resets_in_order(node: Node, resets: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the kind that the node's metadata names come first, and the kind itself if there is none."""
    kinds = [kind for key, value in node.metadata.items() if (kind := _reset(key, value))]
    if not kinds:
        return resets
    named = [reset for reset in resets if reset.startswith(kinds[-1])] or kinds[-1:]
    return tuple(dict.fromkeys([*named, *resets]))


def stated_step(nodes: Iterable[Node]) -> float | None:
    steps = {_step(key, value) for node in nodes for key, value in node.metadata.items()} - {None}
    return steps.pop() if len(steps) == 1 else None


def metadata_summary(file: NirFile) -> str:
    """Empty if the file has none."""
    entries = dict.fromkeys(entry for node in file.nodes.values() for entry in node.metadata.items())
    parts = []
    for read, heading in ((True, "taken as the default"), (False, "not used")):
        chosen = [f"{k!r}: {v!r}" for k, v in entries if bool(_reset(k, v) or _step(k, v)) == read]
        parts += [f"{heading}: {', '.join(chosen[:SHOWN])}{' and more' * (len(chosen) > SHOWN)}"] if chosen else []
    return "; ".join(parts)
