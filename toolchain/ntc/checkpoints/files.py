"""Checkpoints as files. A file holds exactly the bytes that `NAME_save` gives."""

from pathlib import Path

from ntc import limits
from ntc.checkpoints.format import Layout, RefusedCheckpointError, decode
from ntc.errors import NtcError
from ntc.files import replace_all
from ntc.ir.program import Program


def read_checkpoint(path: Path, program: Program) -> bytes:
    """Refuses what the program would."""
    _require_learner(path, program)
    if not path.is_file():
        raise NtcError(f"{path}: no such file")
    if path.stat().st_size > limits.CHECKPOINT_BYTES:
        raise NtcError(f"{path}: past the limit of {limits.CHECKPOINT_BYTES:,} bytes, so it is not a checkpoint")
    checkpoint = path.read_bytes()
    try:
        decode(Layout.of(program), checkpoint)
    except RefusedCheckpointError as refusal:
        raise NtcError(f"{path}: {refusal}") from None
    return checkpoint


def check_replaceable(path: Path, program: Program) -> None:
    """Only a checkpoint of the same model is replaced, or an empty file such as `mktemp` makes."""
    _require_learner(path, program)
    if not (path.exists() or path.is_symlink()):
        return
    if path.is_file() and not path.is_symlink():
        try:
            if not path.stat().st_size or read_checkpoint(path, program):
                return
        except NtcError:
            pass
    raise NtcError(f"{path}: this is not a checkpoint of this model, so it is left as it is; choose another file")


def write_checkpoint(path: Path, checkpoint: bytes, program: Program) -> None:
    """Never puts a bad checkpoint in the place of a good one."""
    try:
        decode(Layout.of(program), checkpoint)
    except RefusedCheckpointError as refusal:
        raise NtcError(f"{path}: not written, as {refusal}") from None
    check_replaceable(path, program)
    replace_all(path.parent, {path.name: checkpoint})


def _require_learner(path: Path, program: Program) -> None:
    if not program.learners:
        raise NtcError(f"{path}: no layer of this model learns, so it has no checkpoints; leave out the option")
