"""The portable side of generated C as a syntax tree, and its declarations for cffi."""

import copy
import re
import tempfile
from pathlib import Path
from typing import Any

from pycparser import c_ast, c_generator, c_parser

from ntc.codegen.render import Files
from ntc.errors import NtcError
from ntc.files import write_all
from ntc_hil import zig

STDINT = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
INTEGER_TABLE = re.compile(rb"\{[-0-9,\s]{200,}\}")  # parsing its numbers takes long and can find nothing


def parse(files: Files) -> Any:
    """All C files as one unit. No compiler macro is defined, and no header but <stdint.h> exists."""
    unit = "".join(f'#include "{path}"\n' for path in files if path.endswith(".c"))
    stdint = "#pragma once\n" + "".join(f"typedef int {name};\n" for name in STDINT)
    with tempfile.TemporaryDirectory() as scratch:
        shortened = {path: INTEGER_TABLE.sub(b"{0}", text) for path, text in files.items()}
        write_all(Path(scratch), {**shortened, "unit.c": unit.encode(), "std/stdint.h": stdint.encode()})
        text = zig.cc("-E", "-std=c99", "-undef", "-nostdinc", "-Istd", "unit.c", folder=Path(scratch))
    try:
        tree = c_parser.CParser().parse(text)
    except c_parser.ParseError as error:
        raise NtcError(f"the library is not plain C99: {error}") from None
    tree.ext = [node for node in tree.ext if getattr(node, "name", None) not in STDINT]
    return tree


def source_text(tree: Any) -> str:
    """The code without comments, macros or layout."""
    return str(c_generator.CGenerator().visit(tree))


def declarations(tree: Any) -> str:
    """The structs, objects and functions that other files can reach."""
    found = {}
    for node in tree.ext:
        declaration = copy.copy(node.decl if isinstance(node, c_ast.FuncDef) else node)
        if isinstance(node, c_ast.Typedef):
            if not isinstance(node.type, c_ast.ArrayDecl):  # a compile-time assertion
                found[node.name] = declaration
        elif "static" not in declaration.storage:
            declaration.init = None
            found.setdefault(declaration.name, declaration)
    return source_text(c_ast.FileAST(list(found.values())))
