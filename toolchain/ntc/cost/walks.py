"""Bounds the cost of a walk through a graph, given how often it can pass the head of each loop.

Each loop's head gets a refund, as large as the dearest cycle through it. No cycle then has a positive cost, so there
is a dearest walk. Any real walk costs at most that, plus the refunds that it collects.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

Graph = Mapping[int, Sequence[tuple[int, int]]]
"""For each node: its successors, each with the cost of going there."""

BEGIN, END = -2, -1


class Limit(NamedTuple):
    """How often a walk can pass one node of a loop. Any node gives a true bound."""

    head: int
    passes: int
    each_entry: bool  # or else in total


class Walk(NamedTuple):
    cost: int | None  # of the dearest walk to END; None if there is none
    refunds: int  # what `cost` leaves out, for the limits that hold in total. Many walks may share those.


def dearest_walk(graph: Graph, start: int, limit_of: Callable[[list[tuple[int, int]]], Limit]) -> Walk:
    """`limit_of` gets the edges by which a loop can be entered. The first edge of all comes from BEGIN."""
    edges = {**{node: list(graph[node]) for node in graph}, BEGIN: [(start, 0)]}
    order = _forward_order(edges, BEGIN)
    sources: dict[int, list[int]] = {node: [] for node in (*order, END)}
    for node in order:
        for target, _ in edges[node]:
            sources[target].append(node)
    refunds: dict[int, int] = {}

    def refund_loops(nodes: list[int]) -> int:
        total = 0
        for loop in _loops(edges, sources, nodes):
            inside = set(loop)
            entries = sorted({(source, node) for node in loop for source in sources[node] if source not in inside})
            head, passes, each_entry = limit_of(entries)
            rest = [node for node in loop if node != head]
            total += refund_loops(rest)
            refunds[head] = max(_dearest(edges, [head, *rest], head, refunds) or 0, 0)
            if each_entry:
                for node in {source for source, _ in entries}:
                    edges[node] = [(to, cost + passes * refunds[head] * (to in inside)) for to, cost in edges[node]]
            else:
                total += passes * refunds[head]
        return total

    total = refund_loops(order)
    return Walk(_dearest(edges, order, END, refunds), total)


def _dearest(graph: Graph, nodes: list[int], goal: int, refunds: Mapping[int, int]) -> int | None:
    """From the first of these nodes to `goal`, by way of them alone. A node's refund is paid on leaving it."""
    inside, best, reached = set(nodes) - {goal}, {nodes[0]: 0}, None
    changed = {nodes[0]}
    while changed:
        for node in nodes:
            if node in changed:
                changed.remove(node)
                for target, cost in graph[node]:
                    total = best[node] + cost - refunds.get(node, 0)
                    if target == goal:
                        reached = total if reached is None else max(reached, total)
                    elif target in inside and (target not in best or total > best[target]):
                        best[target] = total
                        changed.add(target)
    return reached


def _forward_order(graph: Graph, start: int) -> list[int]:
    """The nodes that can be reached, each before its successors except in loops."""
    return _finishing_order(graph, [start], set(graph))[::-1]


def _finishing_order(graph: Graph, roots: list[int], unseen: set[int]) -> list[int]:
    finished = []
    for root in roots:
        stack = [(root, iter(graph[root]))] if root in unseen else []
        unseen.discard(root)
        while stack:
            edges = stack[-1][1]
            target = next((target for target, _ in edges if target in unseen), None)
            if target is None:
                finished.append(stack.pop()[0])
            else:
                unseen.remove(target)
                stack.append((target, iter(graph[target])))
    return finished


def _loops(graph: Graph, sources: Mapping[int, list[int]], nodes: list[int]) -> Iterator[list[int]]:
    """The strongly connected sets that hold a cycle, by Kosaraju's method, each in the order of `nodes`."""
    position, left = {node: index for index, node in enumerate(nodes)}, set(nodes)
    for root in reversed(_finishing_order(graph, nodes, set(nodes))):
        if root in left:
            left.remove(root)
            members = [root]
            for member in members:
                found = left.intersection(sources[member])
                left -= found
                members += found
            if len(members) > 1 or root in sources[root]:
                yield sorted(members, key=position.__getitem__)
