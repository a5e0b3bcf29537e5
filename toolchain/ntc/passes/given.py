"""What the steps that prepare a graph know besides it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ntc.data import Data
from ntc.errors import NtcError


@dataclass(frozen=True)
class Given:
    data: Data | None  # the model's own
    read: Callable[[Path], Data]  # any other file of samples
    error: Callable[..., NtcError]  # from a message, and the keys in net.yaml that it is about
    input_range: tuple[float, float] | None = None  # as net.yaml states them
    input_ranges: Sequence[tuple[float, float]] | None = None
    data_is_named: bool = False  # by net.yaml, and not only by --data
