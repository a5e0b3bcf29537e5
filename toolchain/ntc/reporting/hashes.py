"""What a report is about, in hashes that `sha256sum` can repeat."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from ntc.codegen.render import Files
from ntc.data import Data
from ntc.frontend.load import Model


@dataclass(frozen=True)
class Hash:
    role: str
    file: str  # its name, within the data's folder if any, so that the page does not depend on where it was made
    sha256: str


def hashes(net: Path, model: Model, samples: Data | None, library: Files, elf: bytes | None) -> list[Hash]:
    nir = model.conventions and model.conventions.reading.wiring.file.path
    files = [("model", path, path.name) for path in (net, nir) if isinstance(path, Path)]
    for role, data in (("data", samples), ("data that settled the model", model.data)):
        if data and data.path.is_dir():
            files += [(role, data.path / name, name) for name in data.files]
        elif data:
            files.append((role, data.path, data.path.name))
    found: dict[Path, Hash] = {}
    for role, path, name in files:
        if path.resolve() not in found:
            with path.open("rb") as file:
                found[path.resolve()] = Hash(role, name, hashlib.file_digest(file, "sha256").hexdigest())
    built = [("library", name, content) for name, content in library.items()]
    built += [("firmware", "firmware.elf", elf)] if elf else []
    return [*found.values(), *(Hash(role, name, hashlib.sha256(content).hexdigest()) for role, name, content in built)]
