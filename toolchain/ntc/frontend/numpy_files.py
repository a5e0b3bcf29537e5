"""Reads .npy and .npz files, and checks numbers from any file."""

import contextlib
import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np

from ntc import limits
from ntc.errors import NtcError, require_file
from ntc.frontend.file_types import NUMPY, TEXT, file_type
from ntc.ir.arrays import Array

HEADER_START_BYTES = 32  # a .npy header opens with its dtype, which for records is a list
_BAD_HEADER = (ValueError, TypeError, SyntaxError, tokenize.TokenError, MemoryError)
_UNREADABLE = (*_BAD_HEADER, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


class NumpyFile:
    """The arrays of a .npz file by name, each read on demand. A .npy file holds one, named ""."""

    def __init__(self, path: Path) -> None:
        require_file(path)
        if (kind := file_type(path)) != NUMPY:
            table = ", or end a table's name in .csv" if kind == TEXT else ""
            raise NtcError(f"{path}: this is {kind}; save the arrays with numpy.savez{table}")
        self.path = path
        self.names = [""]
        unpacked = path.stat().st_size
        if zipfile.is_zipfile(path):
            try:
                with zipfile.ZipFile(path) as archive:
                    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            except _UNREADABLE as error:
                raise NtcError(f"{path}: the file is damaged ({error}); save it again") from None
            self.names = [member.filename.removesuffix(".npy") for member in members]
            unpacked = sum(member.file_size for member in members)
        if unpacked > limits.DATA_BYTES:
            raise NtcError(f"{path}: it holds {unpacked:,} bytes, past the limit of {limits.DATA_BYTES:,}; split it")

    def where(self, name: str) -> str:
        return f"{self.path}: {name}" if name else str(self.path)

    def read(self, name: str) -> Array:
        return checked_numbers(self.read_unchecked(name), self.where(name))

    def holds_records(self, name: str) -> bool:
        """From the array's header alone."""
        with contextlib.suppress(*_UNREADABLE), contextlib.ExitStack() as stack:
            archive = stack.enter_context(zipfile.ZipFile(self.path)) if name else None
            stream = stack.enter_context(archive.open(f"{name}.npy") if archive else self.path.open("rb"))
            return b"'descr': [" in stream.read(HEADER_START_BYTES)
        return False

    def read_unchecked(self, name: str) -> Array:
        where = self.where(name)
        try:
            with self.path.open("rb") as stream:
                content = np.load(stream, allow_pickle=False)
                values = content[name] if name else content
        except MemoryError:
            raise NtcError(f"{where}: its header states more values than fit in memory; split it") from None
        except _UNREADABLE as error:
            if "allow_pickle" not in str(error):
                raise NtcError(f"{where}: the file is damaged or cut short ({error}); save it again") from None
            raise NtcError(
                f"{where}: not a plain NumPy array (pickles and ragged lists are not read); "
                "save arrays of numbers with numpy.savez"
            ) from None
        return np.asarray(values)


def is_captured(path: Path) -> bool:
    """Whether `ntc.capture` wrote this file. Its arrays then have their samples first, whatever the module took."""
    with contextlib.suppress(*_UNREADABLE), zipfile.ZipFile(path) as archive:
        return archive.comment.startswith(b"ntc-capture-")
    return False


def split_reference(reference: str) -> tuple[str, str | None]:
    """The file and any key of an array that net.yaml gives as FILE or FILE.npz:KEY."""
    stem, keyed, key = reference.partition(".npz:")
    return (f"{stem}.npz", key) if keyed else (reference, None)


def checked_numbers(values: object, where: str, *, infinite: bool = False) -> Array:
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf" or not values.size:
        raise NtcError(f"{where}: expected an array of real numbers, with at least one in it")
    if (
        values.dtype.kind == "f"
        and not -limits.MAGNITUDE <= float(values.min()) <= float(values.max()) <= limits.MAGNITUDE
    ):
        bad = np.isnan(values) if infinite else ~(abs(values.astype(np.float64)) <= limits.MAGNITUDE)
        if bad.any():
            index = np.unravel_index(bad.argmax(), values.shape)
            raise NtcError(
                f"{where}: the value at {[int(i) for i in index]} is {values[index]}; "
                f"every value must be a number within +-{limits.MAGNITUDE:g}"
            )
    return values.astype(np.uint8) if values.dtype.kind == "b" else values
