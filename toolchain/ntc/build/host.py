"""Builds the library for the host and loads it with cffi."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cffi

from ntc.codegen.context import Context
from ntc.codegen.parsing import declarations, parse, source_text
from ntc.codegen.render import Files, render, render_library
from ntc.files import write_all
from ntc_hil import zig

# A 64-bit sum that is cut on its way into a function is right on ordinary data, so no comparison would show it.
C_FLAGS = ("-std=c99", "-Werror=shorten-64-to-32", "-Werror=macro-redefined")


@dataclass(frozen=True)
class HostLibrary:
    context: Context
    ffi: cffi.FFI
    functions: Any


def load_sources(context: Context, library: Files) -> HostLibrary:
    """Exactly these files, parameters included: what a check must test."""
    files = {**library, "src/ntc_batch.c": render("host/batch.c", context)}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        return _open(context, parse(files), _compile(files, Path(scratch)))


def load_shared(context: Context) -> HostLibrary:
    """A cached build of the code alone, with this program's parameters copied in: what a sweep needs."""
    internal, params = f"src/{context.prefix}_internal.h", f"src/{context.prefix}_params.c"
    files = render_library(context)
    files[internal] = f"#define {context.prefix.upper()}_PARAMS_CONST\n".encode() + files[internal]
    files[params] = render("host/blank_params.c", context)
    files["src/ntc_batch.c"] = render("host/batch.c", context)
    tree = parse(files)
    shared = zig.cached(source_text(tree), ".so", lambda folder: _compile(files, folder))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # A process loads each path once, and this program needs parameters of its own.
        library = _open(context, tree, Path(shutil.copy(shared, scratch)))
    copy_parameters(library, context)
    return library


def copy_parameters(library: HostLibrary, context: Context) -> None:
    """Into a library from `load_shared`, of the same shape."""
    for symbol, constants in context.parameters.items():
        for name, constant in constants.items():
            field = library.ffi.addressof(getattr(library.functions, symbol), name)
            library.ffi.memmove(field, constant.values.tobytes(), constant.values.nbytes)


def _compile(files: Files, folder: Path) -> Path:
    write_all(folder, files)
    sources = [path for path in files if path.endswith(".c")]
    zig.cc(*zig.HOST_LIBRARY_FLAGS, *C_FLAGS, *sources, "-o", "model.so", folder=folder)
    return folder / "model.so"


def _open(context: Context, tree: Any, path: Path) -> HostLibrary:
    ffi = cffi.FFI()
    ffi.cdef(declarations(tree))
    return HostLibrary(context, ffi, ffi.dlopen(str(path)))
