"""Writes results without ever replacing a file that ntc did not write.

A single output carries a stamp with its own checksum, so ntc can tell that it wrote the file and that
nobody has changed it since. A build folder lists its checksums in a manifest instead.
"""

import hashlib
import io
import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ntc.atomic import changing, replace_all
from ntc.errors import NtcError


def stamp(verb: str) -> str:
    """Put this in a comment of the content; `write_stamped` fills in the checksum."""
    return f"ntc-{verb}-{0:016}"


def stamped_npz(arrays: Mapping[str, Any], verb: str) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = stamp(verb).encode()
    return buffer.getvalue()


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _stamped(content: bytes, verb: str) -> bytes | None:
    """None if the content has no stamp of this verb."""
    blank, count = re.subn(f"ntc-{verb}-[0-9a-f]{{16}}".encode(), stamp(verb).encode(), content)
    return blank.replace(stamp(verb).encode(), f"ntc-{verb}-{checksum(blank)}".encode()) if count else None


def foreign(path: Path) -> NtcError:
    return NtcError(
        f"{path}: this command did not write this file, or it has been changed since, so it is left as it is; "
        "move it away, or choose another output"
    )


def check_parents(path: Path) -> None:
    for parent in path.parents:
        if parent.exists() and not parent.is_dir():
            raise foreign(parent)


def check_writable(path: Path, verb: str) -> None:
    """A verb replaces only its own kind of output, or an empty file such as `mktemp` makes."""
    check_parents(path)
    if path.is_dir():
        raise NtcError(f"{path}: this is a folder; name the file to write")
    if path.is_file() and not path.is_symlink():
        old = path.read_bytes()
        if not old or _stamped(old, verb) == old:
            return
    if path.exists() or path.is_symlink():
        raise foreign(path)


def write_stamped(path: Path, content: bytes, verb: str) -> None:
    with changing(path.parent):
        check_writable(path, verb)
        replace_all(path.parent, {path.name: _stamped(content, verb) or content})


def write_all(folder: Path, files: Mapping[str, bytes]) -> None:
    """For scratch folders."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def relative_path(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
