"""The loops of a NIR graph, and an order in which to step its parts."""

import graphlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from ntc.frontend.nir_file import Edge, NirFile

DRIVES = ("bias", "v_leak", "v_start")


def back_edges(file: NirFile, entries: Sequence[str], stated: Collection[Edge] = ()) -> set[Edge]:
    """Those stated, and the edges that close any other loop, walking from the inputs in the order of names.

    A part that no input reaches is walked from its first neurons.
    """
    successors = {name: sorted(t for s, t in file.edges if s == name and (s, t) not in stated) for name in file.nodes}
    for (source, target), count in Counter(file.edges).items():
        if count > 1 or target in entries:
            fault = "is listed twice" if count > 1 else "enters an Input"
            raise file.error(f"the edge {source} -> {target} {fault}; remove it")
    back: set[Edge] = set(stated)
    seen: set[str] = set()
    for entry in [*entries, *sorted(target for _, target in stated), *_self_driven(file, entries)]:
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


def _reached(edges: Collection[Edge], starts: Iterable[str]) -> set[str]:
    reached, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += [target for source, target in edges if source == name]
    return reached


def _self_driven(file: NirFile, entries: Sequence[str]) -> list[str]:
    """The neurons that no input reaches, and that a bias, a leak or a first state sets going.

    There are none where some node leads nowhere, since that points to a lost edge.
    """
    apart = file.nodes.keys() - _reached(file.edges, entries)
    ends = file.nodes.keys() - {source for source, _ in file.edges} - set(entries)
    if not apart or any(file.nodes[name].type != "Output" for name in ends):
        return []
    drivers = (name for name in apart if any(file.nodes[name].get(field, 0).any() for field in DRIVES))
    return sorted(name for name in apart & _reached(file.edges, drivers) if file.nodes[name].is_neuron)


def is_certain(file: NirFile, entries: Sequence[str], edge: Edge) -> bool:
    """Whether the loop that this edge closes can be entered only at its target. If not, another edge might be meant."""
    source, target = edge
    if target not in _reached(file.edges, entries):  # nothing enters it, so it may start at any of its layers
        loop = _reached(file.edges, [target]) & _reached([(t, s) for s, t in file.edges], [source])
        return sum(not file.nodes[name].is_linear for name in loop) == 1
    return source == target or source not in _reached([(s, t) for s, t in file.edges if s != target], entries)


def in_order(predecessors: Mapping[str, Sequence[str]]) -> list[str]:
    """The same on every run. Raises `graphlib.CycleError`."""
    return list(graphlib.TopologicalSorter({name: sorted(each) for name, each in predecessors.items()}).static_order())
