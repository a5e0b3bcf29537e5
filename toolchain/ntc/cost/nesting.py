"""The loops of a function, each within the next."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

Successors = Mapping[int, Sequence[int]]


@dataclass(frozen=True, eq=False)
class Loop:
    head: int  # every cycle passes it, but for those of inner loops
    nodes: frozenset[int]
    body: tuple["int | Loop", ...]  # without the head; each comes before those that it leads to
    side_entries: bool  # it can be entered other than at its head

    @property
    def own_nodes(self) -> set[int]:
        """Those of no inner loop."""
        return {self.head, *(part for part in self.body if isinstance(part, int))}


def nest(graph: Successors, start: int) -> tuple[int | Loop, ...]:
    sources: dict[int, list[int]] = {node: [] for node in graph}
    for node, targets in graph.items():
        for target in filter(graph.__contains__, targets):
            sources[target].append(node)

    def parts(nodes: list[int]) -> Iterator[int | Loop]:
        for members in components(graph, sources, nodes):
            inside = frozenset(members)
            if len(members) == 1 and members[0] not in sources[members[0]]:
                yield members[0]
                continue
            entries = [node for node in members if node == start or not inside.issuperset(sources[node])]
            head = _head(graph, sources, members, sorted(entries, reverse=True))
            yield Loop(head, inside, tuple(parts([node for node in members if node != head])), len(entries) > 1)

    return tuple(parts(list(graph)))


def _head(graph: Successors, sources: Successors, members: list[int], entries: list[int]) -> int:
    """The first node from the entries on that leaves none of them on a cycle. Failing that, any entry serves."""
    candidates = list(entries)
    for node in candidates:
        rest = components(graph, sources, [member for member in members if member != node])
        cyclic = {member for part in rest if len(part) > 1 or part[0] in sources[part[0]] for member in part}
        if cyclic.isdisjoint(entries):
            return node
        candidates += [target for target in graph[node] if target in members and target not in candidates]
    return entries[0]


def components(graph: Successors, sources: Successors, nodes: list[int]) -> Iterator[list[int]]:
    """The strongly connected sets among these nodes, by Kosaraju's method. Each comes before those it leads to."""
    left = set(nodes)
    for root in reversed(_finishing_order(graph, nodes)):
        if root in left:
            left.remove(root)
            members = [root]
            for member in members:
                found = left.intersection(sources[member])
                left -= found
                members += sorted(found)
            yield members


def _finishing_order(graph: Successors, nodes: list[int]) -> list[int]:
    finished, unseen = [], set(nodes)
    for root in nodes:
        stack = [(root, iter(graph[root]))] if root in unseen else []
        unseen.discard(root)
        while stack:
            target = next((target for target in stack[-1][1] if target in unseen), None)
            if target is None:
                finished.append(stack.pop()[0])
            else:
                unseen.remove(target)
                stack.append((target, iter(graph[target])))
    return finished


def reached(graph: Successors, start: int, within: set[int] | frozenset[int]) -> set[int]:
    """The nodes that a walk of at least one edge can end at, if it goes on only from nodes `within`."""
    found: set[int] = set()
    pending = [start]
    while pending:
        if (node := pending.pop()) in within:
            fresh = set(graph[node]) - found
            found |= fresh
            pending += fresh
    return found
