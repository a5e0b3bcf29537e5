"""Reads events in the HDF5 layout of the Heidelberg data sets, SHD and SSC."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ntc import limits
from ntc.errors import NtcError
from ntc.frontend.data.events import Events
from ntc.frontend.numpy_files import checked_numbers
from ntc.ir.arrays import Array

LISTS = {"t": "spikes/times", "x": "spikes/units"}  # each holds a list for each sample
EVENT_BYTES = 16  # once it is read
SAMPLE_BYTES = 1024  # of Python's own


def read_shd(path: Path) -> tuple[list[Events], Array | None]:
    """Each sample's events, and the labels if there are any."""
    try:
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            times, units = (_dataset(path, file, name) for name in LISTS.values())
            if not all(each is not None and each.ndim == 1 and each.size and _lists(each) for each in (times, units)):
                raise NtcError(
                    f"{path}: an HDF5 file of events needs {' and '.join(LISTS.values())}, each with a list for each "
                    f"sample, and this one holds {', '.join(list(file)[:5]) or 'nothing'}; save arrays with numpy.savez"
                )
            labels = _dataset(path, file, "labels")
            return _samples(path, times, units), labels and checked_numbers(labels[()], f"{path}: labels")
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise NtcError(f"{path}: the file is damaged or cut short ({error}); copy it again") from None


def _lists(dataset: Any) -> bool:
    return isinstance(h5py.check_vlen_dtype(dataset.dtype), np.dtype)


def _dataset(path: Path, item: Any, name: str) -> Any:
    """None if it is absent. Nothing outside the file is followed."""
    linked = NtcError(f"{path}: {name} is a link; save a self-contained file")
    for part in name.split("/"):
        if not isinstance(item, h5py.Group) or (link := item.get(part, getlink=True)) is None:
            return None
        if not isinstance(link, h5py.HardLink):
            raise linked
        item = item[part]
    if not isinstance(item, h5py.Dataset):
        return None
    if item.external or item.is_virtual:
        raise linked
    _check_size(path, (item.size or 0) * max(SAMPLE_BYTES, item.dtype.itemsize))
    return item


def _samples(path: Path, times: Any, units: Any) -> list[Events]:
    if len(times) != len(units):
        raise NtcError(
            f"{path}: it has times for {len(times):,} samples and units for {len(units):,}; give both for each"
        )
    samples: list[Events] = []
    size = 0
    for index, (t, x) in enumerate(zip(times, units, strict=True)):
        if len(t) != len(x):
            raise NtcError(f"{path}: sample {index} has {len(t):,} times and {len(x):,} units; give each event both")
        _check_size(path, size := size + len(t) * EVENT_BYTES)
        if len(t):
            t, x = (checked_numbers(values, f"{path}: sample {index}") for values in (t, x))
        # Times may be 16-bit floats. A training script bins them as they stand, with no allowance for their rounding.
        samples.append({"t": t.astype(np.float64), "x": x})
    return samples


def _check_size(path: Path, size: int) -> None:
    if size > limits.DATA_BYTES:
        raise NtcError(f"{path}: it unpacks past the limit of {limits.DATA_BYTES:,} bytes; split it")
