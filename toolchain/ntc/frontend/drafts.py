"""A folder in which a model's files are tried before they are written."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ntc.errors import NtcError
from ntc.files import write_all
from ntc.frontend.load import Model, load


@contextmanager
def draft_folder(reworded: Callable[[str], str]) -> Iterator[Path]:
    """An error in it is raised as `reworded` puts its message, which names the files without the folder."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            yield Path(scratch)
        except NtcError as error:
            raise NtcError(reworded(str(error).replace(scratch + os.sep, ""))) from None


def load_draft(folder: Path, files: dict[str, bytes], net: str) -> Model:
    write_all(folder, files)
    return load(folder / net)
