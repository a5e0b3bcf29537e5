"""What `check` and `hil` examine: C generated afresh from a model, or a build folder as it is on disk."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ntc.atomic import locked
from ntc.backend.tuning import Optimize
from ntc.board_files import Board, default_board, load_board
from ntc.build import firmware
from ntc.build.elf import audit_elf
from ntc.build.folder import read_manifest
from ntc.codegen.audit import audit
from ntc.codegen.context import Context
from ntc.codegen.render import Files, library_paths, render_library
from ntc.data import Data
from ntc.errors import NtcError
from ntc.files import relative_path
from ntc.frontend.load import Model, load, without_given_data
from ntc.targets import DEFAULT_TARGET, load_target


@dataclass(frozen=True, eq=False)
class Subject:
    model: Model
    context: Context
    library: Files
    samples: Data | None
    board: Board | None = None  # the one that it was compiled for by name
    compiler: str = firmware.BUNDLED
    built_elf: bytes | None = None
    edited: bool = False  # whether a build's library differs from what ntc wrote
    other: Model | None = None  # what `compile` builds from the same net.yaml without --data, if that is another
    data_line: str = ""  # of net.yaml, that would make it this one

    def elf(self, board: Board) -> bytes:
        """The build's own firmware if it is for that board, or else a new link."""
        if self.built_elf is not None and board == (self.board or default_board(self.context.target)):
            return self.built_elf
        return firmware.link(self.context, self.library, board, self.compiler)


def generate(
    net: Path, data: Path | None, chip: Board | str | None, optimize: Optimize = "speed", draw: int = 0
) -> Subject:
    """`chip` is a board, or the name of a target."""
    board = chip if isinstance(chip, Board) else None
    target = chip.target if isinstance(chip, Board) else load_target(chip or DEFAULT_TARGET)
    model = load(net, data, draw)
    context = Context.of(model.program, target, optimize=optimize, memory=board.memory if board else None)
    library = render_library(context)
    audit(library)
    return Subject(model, context, library, model.samples(data), board)


def open_subject(net: Path, data: Path | None, chip: Board | str | None, draw: int = 0) -> Subject:
    if not net.is_dir():
        subject = generate(net, data, chip, draw=draw)
        if data is None or (other := without_given_data(subject.model, net, draw)) is None:
            return subject
        return replace(subject, other=other, data_line=f"data: {relative_path(data, net.parent)}")
    with locked(net):
        return _from_folder(net, data, chip.core if isinstance(chip, Board) else chip)


def board_of_build(folder: Path) -> Board | None:
    manifest = read_manifest(folder)
    if (name := manifest.board) is None:
        return None
    board = load_board(str(_beside(folder, name)) if name.lower().endswith(".toml") else name)
    return board.adjusted(manifest.clock_hz, manifest.copy_to_ram, manifest.profile)


def _beside(folder: Path, name: str) -> Path:
    return Path(os.path.relpath(folder.resolve() / name))


def _from_folder(folder: Path, data: Path | None, target_name: str | None) -> Subject:
    manifest = read_manifest(folder)
    if not manifest.whole:
        raise NtcError(f"{folder}: the last compile was cut short; compile {_beside(folder, manifest.net)} again")
    if target_name is not None and load_target(target_name).name != manifest.target:
        raise NtcError(f"{folder} was compiled for {manifest.target}; compile it with --target {target_name}")
    net, compiled_with = _beside(folder, manifest.net), _beside(folder, manifest.data) if manifest.data else None
    model = load(net, compiled_with)
    target, board = load_target(manifest.target), board_of_build(folder)
    context = Context.of(model.program, target, optimize=manifest.optimize, memory=board.memory if board else None)
    paths = library_paths(context)
    if model.program.hash_text != manifest.hash or not set(paths) <= manifest.files.keys():
        raise NtcError(f"{folder}: the model has changed since this build; compile {net} again")
    library = {path: (folder / path).read_bytes() for path in paths}
    audit(library)
    # The ELF stands for the sources only while nobody has edited them.
    edited = not all(manifest.wrote(folder, path) for path in paths)
    linked = firmware.ELF in manifest.files and not edited
    elf = (folder / firmware.ELF).read_bytes() if linked else None
    if elf is not None:
        audit_elf(elf, str(folder / firmware.ELF))
    samples = model.samples(data or compiled_with)
    return Subject(model, context, library, samples, board, manifest.compiler, elf, edited)
