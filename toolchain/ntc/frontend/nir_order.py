"""The loops of a NIR graph, and an order in which to step its parts."""

import graphlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from ntc.frontend.nir_file import Edge, NirFile


def back_edges(file: NirFile, entries: Sequence[str], stated: Collection[Edge] = ()) -> set[Edge]:
    """Those stated, and the edges that close any other loop, walking from the inputs in the order of names."""
    successors = {name: sorted(t for s, t in file.edges if s == name and (s, t) not in stated) for name in file.nodes}
    for (source, target), count in Counter(file.edges).items():
        if count > 1 or target in entries:
            fault = "is listed twice" if count > 1 else "enters an Input"
            raise file.error(f"the edge {source} -> {target} {fault}; remove it")
    back: set[Edge] = set(stated)
    seen: set[str] = set()
    for entry in [*entries, *sorted(target for _, target in stated)]:
        if entry in seen:
            continue
        seen.add(entry)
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


def is_certain(file: NirFile, entries: Sequence[str], edge: Edge) -> bool:
    """Whether the loop that this edge closes can be entered only at its target. If not, another edge might be meant."""
    source, target = edge
    reached, waiting = {target}, list(entries)
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += [t for s, t in file.edges if s == name]
    return source == target or source not in reached


def in_order(predecessors: Mapping[str, Sequence[str]]) -> list[str]:
    """The same on every run. Raises `graphlib.CycleError`."""
    return list(graphlib.TopologicalSorter({name: sorted(each) for name, each in predecessors.items()}).static_order())
