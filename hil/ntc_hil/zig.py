"""The bundled C compiler, for the host and for Arm."""

import contextlib
import hashlib
import importlib.metadata
import importlib.resources
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from ntc_hil.errors import NtcError

TIMEOUT_S = 600
HOST_LIBRARY_FLAGS = ("-shared", "-fPIC", "-O2", "-g0", "-mcpu=baseline")


def version() -> str:
    return importlib.metadata.version("ziglang")


def cache_folder() -> Path:
    folder = platformdirs.user_cache_path("ntc")
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise NtcError(f"{folder}: ntc cannot write to its cache; set XDG_CACHE_HOME to a folder that it can write to")
    return folder


def cc(*arguments: str, folder: Path) -> str:
    """Run the compiler in a scratch folder, and return its standard output."""
    program = str(importlib.resources.files("ziglang") / "zig")
    # Zig's run-time libraries are worth keeping; a copy of every model's objects is not.
    caches = {
        "ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "zig"),
        "ZIG_LOCAL_CACHE_DIR": str(folder / ".zig"),
    }
    try:
        done = subprocess.run(
            [program, "cc", *arguments],
            cwd=folder,
            env=os.environ | caches,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise NtcError(f"the C compiler did not finish in {TIMEOUT_S} s") from None
    if done.returncode:
        lines = done.stderr.splitlines()[:20]
        if (libraries := caches["ZIG_GLOBAL_CACHE_DIR"]) in done.stderr:
            lines.append(f"Its cache may be damaged; delete {libraries}, and try again")
        raise NtcError("\n".join(["the C compiler failed:", *lines]))
    return done.stdout


def cached(key: str, suffix: str, build: Callable[[Path], Path]) -> Path:
    """The library or object for `key`. If it is missing or damaged, `build` makes it in the folder that it is given."""
    identity = "\0".join((key, version(), platform.machine(), *HOST_LIBRARY_FLAGS))
    path = cache_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}{suffix}"
    seal = path.with_suffix(".sha256")
    with contextlib.suppress(OSError):
        if seal.read_bytes() == hashlib.sha256(path.read_bytes()).digest():
            return path
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        built = build(Path(scratch))
        seal.write_bytes(hashlib.sha256(built.read_bytes()).digest())
        built.replace(path)
    return path
