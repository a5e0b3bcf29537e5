"""What `check` and `hil` examine: C generated afresh from a model, or a build folder as it is on disk."""

import os
from dataclasses import dataclass
from pathlib import Path

from ntc.build import firmware
from ntc.build.elf import audit_elf
from ntc.build.folder import read_manifest
from ntc.codegen.audit import audit
from ntc.codegen.context import Context
from ntc.codegen.render import Files, library_paths, render_library
from ntc.data import Data
from ntc.errors import NtcError
from ntc.frontend.load import Model, load
from ntc.targets import DEFAULT_TARGET, load_target


@dataclass(frozen=True, eq=False)
class Subject:
    model: Model
    context: Context
    library: Files
    samples: Data | None
    built_elf: bytes | None = None

    def elf(self) -> bytes:
        return firmware.link(self.context, self.library) if self.built_elf is None else self.built_elf


def generate(net: Path, data: Path | None, target_name: str | None) -> Subject:
    target = load_target(target_name or DEFAULT_TARGET)
    model = load(net, data)
    context = Context.of(model.program, target)
    library = render_library(context)
    audit(library)
    return Subject(model, context, library, model.samples(data))


def open_subject(net: Path, data: Path | None, target_name: str | None) -> Subject:
    return _from_folder(net, data, target_name) if net.is_dir() else generate(net, data, target_name)


def _from_folder(folder: Path, data: Path | None, target_name: str | None) -> Subject:
    manifest = read_manifest(folder)
    if target_name not in (None, manifest.target):
        raise NtcError(f"{folder} was compiled for {manifest.target}; compile it with --target {target_name}")

    def beside(name: str) -> Path:
        return Path(os.path.relpath(folder.resolve() / name))

    compiled_with = beside(manifest.data) if manifest.data else None
    model = load(beside(manifest.net), compiled_with)
    context = Context.of(model.program, load_target(manifest.target))
    paths = library_paths(context)
    if f"{model.program.hash:016x}" != manifest.hash or not set(paths) <= manifest.files.keys():
        raise NtcError(f"{folder}: the model has changed since this build; compile {beside(manifest.net)} again")
    library = {path: (folder / path).read_bytes() for path in paths}
    audit(library)
    # The ELF stands for the sources only while nobody has edited them.
    linked = firmware.ELF in manifest.files and all(manifest.wrote(folder, path) for path in paths)
    elf = (folder / firmware.ELF).read_bytes() if linked else None
    if elf is not None:
        audit_elf(elf, str(folder / firmware.ELF))
    return Subject(model, context, library, model.samples(data or compiled_with), elf)
