"""Renders the templates. The same program gives the same bytes."""

import contextlib
import functools
import re
from typing import Any

import jinja2
import numpy as np

from ntc.backend import limits
from ntc.backend.images.maps import reciprocal
from ntc.codegen.context import Context
from ntc.codegen.lines import broken
from ntc.codegen.names import comment, string_literal
from ntc.ir.arrays import Array
from ntc.resources import TEMPLATES
from ntc_hil.zig import cache_folder

Files = dict[str, bytes]
"""Contents by path, relative to a build's folder."""

LIBRARY = {
    "{}.h": "model.h",
    "{}.c": "model.c",
    "{}_internal.h": "internal.h",
    "{}_kernels.c": "kernels.c",
    "{}_params.c": "params.c",
}
CONVERTER = {"{}_float.h": "float.h"}  # for the caller; no file of the library includes it
LEARNER_LIBRARY = {"{}_checkpoint.c": "checkpoint.c", "{}_store.c": "store.c"}
INDENT = " " * 8
PER_ROW = {1: 16, 2: 12, 4: 8, 8: 4}  # numbers in a line of a table, by their bytes


def _ctype(dtype: np.dtype[Any]) -> str:
    return f"{dtype.name}_t"


def _rows(values: Array) -> str:
    texts, per_row = list(map(str, values.tolist())), PER_ROW[values.itemsize]
    starts = range(0, len(texts), per_row)
    return "\n".join(INDENT + ", ".join(texts[start : start + per_row]) + "," for start in starts)


def _directives(code: str) -> str:
    """Those of the preprocessor start their lines, however the code was indented."""
    return re.sub(r"(?m)^ +#", "#", code)


class _TemplateCache(jinja2.FileSystemBytecodeCache):
    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with contextlib.suppress(Exception):  # a damaged entry may raise anything, and is then written afresh
            super().load_bytecode(bucket)


@functools.cache
def environment() -> jinja2.Environment:
    env = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        bytecode_cache=_TemplateCache(str(cache_folder())),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    env.filters.update(ctype=_ctype, rows=_rows, comment=comment, string_literal=string_literal, directives=_directives)
    env.globals.update(limits=limits, reciprocal=reciprocal)
    return env


def render(template: str, context: Context, **more: object) -> bytes:
    text = environment().get_template(f"{template}.j2").render(context.variables() | more)
    text = limits.numbered(text).strip()
    return (broken(text) if template.startswith("library/") else text).encode() + b"\n"


def _library_templates(context: Context) -> dict[str, str]:
    templates = LIBRARY | (LEARNER_LIBRARY if context.checkpoint else {})
    templates |= {} if context.program.input.format.kind == "binary" else CONVERTER
    return {f"src/{pattern.format(context.prefix)}": f"library/{name}" for pattern, name in templates.items()}


def library_paths(context: Context) -> list[str]:
    return list(_library_templates(context))


def render_library(context: Context) -> Files:
    return {path: render(template, context) for path, template in _library_templates(context).items()}
