"""Users' names as C identifiers and comments."""

import re
import unicodedata
from collections.abc import Iterable

NAME_LENGTH_MAX = 40

# A library named like one of these would hide that header from the user's other code.
_HEADERS = """assert complex ctype errno features fenv float inttypes iso646 limits locale math setjmp signal
stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings tgmath threads time unistd wchar"""


def _word(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9]+", "_", plain)[:NAME_LENGTH_MAX].strip("_")


def model_prefix(name: str) -> str:
    word = _word(name) or "net"
    reserved = word.lower() in _HEADERS.split() or word.lower().split("_")[0] == "ntc"
    return f"net_{word}" if reserved or word[0].isdigit() else word


def layer_identifiers(names: Iterable[str]) -> dict[str, str]:
    """Distinct identifiers. The `layer_` in front keeps them clear of keywords and of other code's macros."""
    identifiers: dict[str, str] = {}
    for name in names:
        # `x_params` would share its type's name with the parameters of `x`.
        word = re.sub(r"_(params|step)\b", r"\1", _word(name).lower())
        identifier = stem = f"layer_{word}".rstrip("_") if word not in ("params", "step") else f"layer_{word}0"
        copy = 1
        while identifier in identifiers.values():
            copy += 1
            identifier = f"{stem}_{copy}"
        identifiers[name] = identifier
    return identifiers


def comment(text: str) -> str:
    """Printable ASCII that cannot open or close a comment, or form a trigraph."""
    escaped = text.encode("unicode_escape").decode().replace("\\", "%")
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", escaped)


def string_literal(text: str) -> str:
    """In quotes, with every byte that could end the string, a comment or a line, or form a trigraph, in octal."""
    plain = re.sub(rb"[^\w ,.:+-]", lambda match: b"\\%03o" % ord(match[0]), text.encode(errors="replace"))
    return f'"{plain.decode()}"'
