"""Bounds the cost of a walk through a graph, given how often it can pass the head of each loop.

Each loop's head gets a refund, as large as the dearest cycle through it. No cycle then has a positive cost, so there
is a dearest walk. Any real walk costs at most that, plus the refunds that it collects.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ntc.cost.nesting import Loop

Graph = Mapping[int, Sequence[tuple[int, int]]]
"""For each node: its successors, each with the cost of going there."""

BEGIN, END = -2, -1


class Limit(NamedTuple):
    """How often a walk can pass the head of a loop: the sum of two parts."""

    each_entry: int
    total: int = 0
    pool: Hashable = None  # the loops of one pool share their total, as the copies that a compiler makes of one do


class Walk(NamedTuple):
    cost: int | None  # of the dearest walk to END; None if there is none
    totals: dict[Hashable, int]  # by pool: what `cost` leaves out, for the limits that hold in total


def dearest_walk(graph: Graph, start: int, parts: Sequence[int | Loop], limits: Mapping[int, Limit]) -> Walk:
    """`parts` are those of `nest`, and `limits` go by the head of each loop."""
    edges = {**{node: list(graph[node]) for node in graph}, BEGIN: [(start, 0)]}
    refunds: dict[int, int] = {}

    totals = []

    def refund_loops(parts: Sequence[int | Loop]) -> None:
        for loop in (part for part in parts if isinstance(part, Loop)):
            refund_loops(loop.body)
            refund = refunds[loop.head] = max(_dearest(edges, list(_in_order([loop])), loop.head, refunds) or 0, 0)
            each_entry, total, pool = limits[loop.head]
            totals.append({pool or object(): total * refund})
            for node in edges.keys() - loop.nodes:
                edges[node] = [(to, cost + each_entry * refund * (to in loop.nodes)) for to, cost in edges[node]]

    refund_loops(parts)
    return Walk(_dearest(edges, [BEGIN, *_in_order(parts)], END, refunds), pooled(totals))


def pooled(totals: Iterable[Mapping[Hashable, int]]) -> dict[Hashable, int]:
    """At worst, the dearest loop of a pool makes all its passes."""
    dearest: dict[Hashable, int] = {}
    for each in totals:
        dearest |= {pool: max(cost, dearest.get(pool, 0)) for pool, cost in each.items()}
    return dearest


def _in_order(parts: Sequence[int | Loop]) -> Iterator[int]:
    for part in parts:
        yield from (part.head, *_in_order(part.body)) if isinstance(part, Loop) else (part,)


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
