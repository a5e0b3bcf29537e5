"""Checkpoints as files. A file holds exactly the bytes that `NAME_save` gives."""

import itertools
import logging
import os
from pathlib import Path

from ntc import limits
from ntc.atomic import changing, replace_all
from ntc.checkpoints.format import Layout, RefusedCheckpointError, decode, saved_formats
from ntc.errors import NtcError, require_file
from ntc.files import check_parents
from ntc.ir.program import Program

log = logging.getLogger("ntc")


def read_checkpoint(path: Path, program: Program) -> bytes:
    """Refuses what the program would."""
    _require_learner(path, program)
    checkpoint, layout = _read(path), Layout.of(program)
    try:
        decode(layout, checkpoint)
    except RefusedCheckpointError as refusal:
        raise NtcError(f"{path}: {refusal}") from None
    for entry, (_, step) in zip(layout.saved_in(checkpoint).entries, saved_formats(layout, checkpoint), strict=True):
        if (ratio := float(entry.format.step) / float(step)) >= 2:
            log.warning(
                f"{path}: this build rounds {entry.variable} of {entry.layer!r} to steps {ratio:,.0f} times as coarse "
                "as those saved; to keep the detail, state the bits and ranges that it was saved with"
            )
            break
    return checkpoint


def check_replaceable(path: Path, program: Program) -> None:
    """Only a checkpoint of the same model is replaced, or an empty file such as `mktemp` makes."""
    _require_learner(path, program)
    check_parents(path)
    if not (path.exists() or path.is_symlink()):
        return
    if path.is_file() and not path.is_symlink():
        try:
            if not path.stat().st_size or saved_formats(Layout.of(program), _read(path)):
                return
        except NtcError:
            pass
    raise NtcError(f"{path}: this is not a checkpoint of this model, so it is left as it is; choose another file")


def write_checkpoint(path: Path, checkpoint: bytes, program: Program, start: bytes | None = None) -> Path | None:
    """Loses nothing: the file's old checkpoint is kept under a new name, which is returned.

    That is needless only if it is `start`, the one that the run went on from, and loading did not convert it.
    """
    layout = Layout.of(program)
    try:
        decode(layout, checkpoint)
    except RefusedCheckpointError as refusal:
        raise NtcError(f"{path}: not written, as {refusal}") from None
    with changing(path.parent):
        check_replaceable(path, program)
        old = path.read_bytes() if path.exists() else b""
        if old in (b"", checkpoint) or (old == start and saved_formats(layout, old) == layout.formats):
            replace_all(path.parent, {path.name: checkpoint})
            return None
        names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        replace_all(path.parent, {kept.name: old, path.name: checkpoint})
    why = "had other number formats" if old == start else "is not known to be where this run started"
    log.warning(f"{path}: the checkpoint that was there {why}, so it is kept as {kept}")
    return kept


def _read(path: Path) -> bytes:
    require_file(path)
    if path.stat().st_size > limits.CHECKPOINT_BYTES:
        raise NtcError(f"{path}: past the limit of {limits.CHECKPOINT_BYTES:,} bytes, so it is not a checkpoint")
    return path.read_bytes()


def _require_learner(path: Path, program: Program) -> None:
    if not program.learners:
        raise NtcError(f"{path}: no layer of this model learns, so it has no checkpoints; leave out the option")
