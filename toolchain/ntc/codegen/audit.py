"""Checks the library's promises on its syntax tree: no float, heap, libm, recursion or mutable globals."""

import graphlib
from collections.abc import Iterator
from typing import Any

from pycparser import c_ast

from ntc.codegen.parsing import parse
from ntc.codegen.render import Files
from ntc.errors import NtcError

FLOAT_TYPES = {"float", "double", "long double"}


def audit(library: Files) -> None:
    if faults := list(_faults(parse(library))):
        raise NtcError("the C library fails its audit:\n  " + "\n  ".join(faults))


def _walk(node: Any) -> Iterator[Any]:
    yield node
    for child in node:
        yield from _walk(child)


def _faults(tree: Any) -> Iterator[str]:
    for node in _walk(tree):
        float_type = isinstance(node, c_ast.IdentifierType) and FLOAT_TYPES & set(node.names)
        if float_type or (isinstance(node, c_ast.Constant) and node.type in FLOAT_TYPES):
            yield f"{node.coord}: floating point"
        if isinstance(node, c_ast.Decl) and (node in tree.ext or "static" in node.storage) and _mutable(node):
            yield f"{node.coord}: {node.name} is a mutable global"

    functions = {node.decl.name: node for node in tree.ext if isinstance(node, c_ast.FuncDef)}
    uses = {}
    for name, function in functions.items():
        body = list(_walk(function.body))
        uses[name] = {node.name for node in body if isinstance(node, c_ast.ID)} & functions.keys()
        callbacks = {node.name for node in _walk(function.decl.type) if isinstance(node, c_ast.Decl)}
        for call in (node for node in body if isinstance(node, c_ast.FuncCall)):
            holder = call.name
            while isinstance(holder, c_ast.StructRef):  # a callback may come inside a parameter
                holder = holder.name
            callee = holder.name if isinstance(holder, c_ast.ID) else "a pointer"
            if callee not in functions and callee not in callbacks:
                yield f"{call.coord}: calls {callee}, which is outside the library"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as cycle:
        yield f"{functions[cycle.args[1][0]].coord}: recursion through {' -> '.join(cycle.args[1])}"


def _mutable(declaration: Any) -> bool:
    kind = declaration.type
    while isinstance(kind, c_ast.ArrayDecl):
        kind = kind.type
    return isinstance(kind, c_ast.TypeDecl | c_ast.PtrDecl) and "const" not in kind.quals
