"""The loops of a NIR graph, and an order in which to step its parts."""

import graphlib
from collections import Counter
from collections.abc import Mapping, Sequence

from ntc.frontend.nir_file import Edge, NirFile


def back_edges(file: NirFile, entries: Sequence[str]) -> set[Edge]:
    """The edges that close a loop, walking from the inputs with successors in the order of their names."""
    successors = {name: sorted(t for s, t in file.edges if s == name) for name in file.nodes}
    for (source, target), count in Counter(file.edges).items():
        if count > 1 or target in entries:
            fault = "is listed twice" if count > 1 else "enters an Input"
            raise file.error(f"the edge {source} -> {target} {fault}; remove it")
    back, seen = set(), set(entries)
    for entry in entries:
        path = {entry: iter(successors[entry])}
        while path:
            name = next(reversed(path))
            target = next(path[name], None)  # type: ignore[assignment]
            if target is None:
                del path[name]
            elif target in path:
                back.add((name, target))
            elif target not in seen:
                seen.add(target)
                path[target] = iter(successors[target])
    for name in file.nodes:
        if name not in seen:
            raise file.error(f"no path leads from an input to node {name!r}; connect it or remove it")
    return back


def in_order(predecessors: Mapping[str, Sequence[str]]) -> list[str]:
    """The same on every run. Raises `graphlib.CycleError`."""
    return list(graphlib.TopologicalSorter({name: sorted(each) for name, each in predecessors.items()}).static_order())
