"""The user's build folder. Its manifest says what was compiled, and which files there are ntc's own."""

import contextlib
import json
import os
from pathlib import Path, PurePosixPath

import pydantic

from ntc.atomic import changing, staged
from ntc.backend.tuning import Optimize
from ntc.codegen.render import Files
from ntc.errors import NtcError
from ntc.files import check_parents, checksum, foreign
from ntc_hil.zig import cache_folder

MANIFEST = "ntc-build.json"
DEFAULT_FOLDER = Path("build")


class Manifest(pydantic.BaseModel):
    net: str  # paths are relative to the folder
    data: str | None  # from --data
    target: str
    board: str | None  # a built-in name, or a path
    clock_hz: int | None = None  # from --clock
    copy_to_ram: int | None = None
    profile: bool = False
    compiler: str
    optimize: Optimize
    hash: str
    whole: bool = True  # not while a compile is replacing the files
    files: dict[str, list[str]] = {}  # checksums; meanwhile, those of both builds

    @pydantic.field_validator("files")
    @classmethod
    def _inside_the_folder(cls, files: dict[str, list[str]]) -> dict[str, list[str]]:
        if any(PurePosixPath(name).is_absolute() or ".." in name for name in files):
            raise ValueError("a path leads out of the folder")
        return files

    def wrote(self, folder: Path, name: str) -> bool:
        path = folder / name
        return path.is_file() and not path.is_symlink() and checksum(path.read_bytes()) in self.files.get(name, ())


def read_manifest(folder: Path) -> Manifest:
    try:
        return Manifest.model_validate(json.loads((folder / MANIFEST).read_bytes()))
    except FileNotFoundError:
        raise NtcError(f"{folder}: there is no build here; run `ntc compile`, or name a net.yaml") from None
    except (ValueError, RecursionError):
        raise foreign(folder / MANIFEST) from None


def publish(folder: Path, files: Files, manifest: Manifest) -> None:
    """Replaces the previous build, or else changes nothing."""
    with changing(folder):
        old = read_manifest(folder) if (folder / MANIFEST).exists() else manifest
        _require_own(folder, files, old)
        new = {name: [checksum(files[name])] for name in sorted(files)}
        both = {name: sorted({*old.files.get(name, []), *new.get(name, [])}) for name in old.files | new}
        # The first manifest owns both builds, so a compile can follow one that a power cut ended.
        with (
            staged(folder, {MANIFEST: _encoded(manifest, both, whole=False), **files}) as begin,
            staged(folder, {MANIFEST: _encoded(manifest, new, whole=True)}) as finish,
        ):
            begin()
            for name in old.files.keys() - files.keys():
                if old.wrote(folder, name):
                    (folder / name).unlink()
            finish()
        with contextlib.suppress(OSError):
            _pointer().write_bytes(os.fsencode(folder.resolve()))


def _require_own(folder: Path, files: Files, old: Manifest) -> None:
    for name, content in files.items():
        path = folder / name
        check_parents(path)
        unchanged = path.is_file() and not path.is_symlink() and path.read_bytes() == content
        if os.path.lexists(path) and not (unchanged or old.wrote(folder, name)):
            raise foreign(path)


def last_build() -> Path:
    """The folder that was last compiled to from the current directory."""
    with contextlib.suppress(OSError):
        folder = Path(os.fsdecode(_pointer().read_bytes()))
        if (folder / MANIFEST).is_file():
            return folder
    if not (DEFAULT_FOLDER / MANIFEST).is_file():
        raise NtcError("nothing has been compiled from this directory; run `ntc compile`, or name a net.yaml")
    return DEFAULT_FOLDER


def _pointer() -> Path:
    return cache_folder() / f"last-build-{checksum(os.fsencode(Path.cwd()))}"


def _encoded(manifest: Manifest, files: dict[str, list[str]], whole: bool) -> bytes:
    """By `json`, because pydantic's writer refuses a path that is not UTF-8."""
    return json.dumps(manifest.model_dump() | {"files": files, "whole": whole}, indent=2).encode() + b"\n"
