"""Changes a folder wholly or not at all, despite Ctrl-C, a full disk or another ntc."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from ntc_hil.signals import uninterrupted
from ntc_hil.zig import cache_folder


def locked(folder: Path) -> FileLock:
    """Held by whoever changes files there, or reads several that belong together. It ends with its process."""
    key = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
    return FileLock(cache_folder() / "locks" / key, is_singleton=True)


@contextlib.contextmanager
def changing(folder: Path) -> Iterator[None]:
    """Look at what is there and replace it inside this block. A request to stop takes effect after it."""
    with locked(folder), uninterrupted():
        yield


@contextlib.contextmanager
def staged(folder: Path, files: Mapping[str, bytes]) -> Iterator[Callable[[], None]]:
    """Puts the files on the disk, and gives a function that only has to rename them into place, in their order."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as cleanup:
        try:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=folder, prefix=".ntc-")))
            for index, (name, content) in enumerate(files.items()):
                _write_through(scratch / str(index), content)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OSError(error.errno, f"{error.strerror}; no file there was changed", str(folder)) from None

        def commit() -> None:
            for index, name in enumerate(files):
                (scratch / str(index)).replace(folder / name)

        yield commit


def replace_all(folder: Path, files: Mapping[str, bytes]) -> None:
    with staged(folder, files) as commit:
        commit()


def _write_through(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
