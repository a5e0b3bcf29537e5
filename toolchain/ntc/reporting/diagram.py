"""The geometry of the graph's drawing: a box for each layer, in stepping order from the top down."""

from dataclasses import dataclass

from ntc.ir.graph import Graph

BOX_WIDTH, BOX_HEIGHT, PITCH = 210, 46, 72
MARGIN = 60  # on each side, for the arcs
NAME_LENGTH = 22  # characters that fit a box


@dataclass(frozen=True)
class Box:
    name: str
    label: str
    top: int


@dataclass(frozen=True)
class Arrow:
    path: str
    late: bool  # it carries the previous step's output


@dataclass(frozen=True)
class Diagram:
    boxes: list[Box]
    arrows: list[Arrow]
    height: int
    width: int = BOX_WIDTH + 2 * MARGIN
    left: int = MARGIN
    box_width: int = BOX_WIDTH
    box_height: int = BOX_HEIGHT


def diagram(graph: Graph) -> Diagram:
    rows = {layer.name: row for row, layer in enumerate(graph.layers)}
    boxes = [
        Box(name, name if len(name) <= NAME_LENGTH else name[: NAME_LENGTH - 1] + "…", row * PITCH)
        for name, row in rows.items()
    ]
    edges = dict.fromkeys((rows[source], rows[layer.name]) for layer in graph.layers for source in layer.sources)
    return Diagram(boxes, [_arrow(*edge) for edge in edges], (len(rows) - 1) * PITCH + BOX_HEIGHT)


def _arrow(source: int, target: int) -> Arrow:
    """Straight down to the next layer, on the right to a later one, and on the left back."""
    if target == source + 1:
        return Arrow(f"M{MARGIN + BOX_WIDTH // 2} {source * PITCH + BOX_HEIGHT}V{target * PITCH}", False)
    late = target <= source
    bulge = min(40 + 8 * abs(target - source), MARGIN * 5 // 4)
    x, far = (MARGIN, MARGIN - bulge) if late else (MARGIN + BOX_WIDTH, MARGIN + BOX_WIDTH + bulge)
    start, end = source * PITCH + BOX_HEIGHT * 3 // 4, target * PITCH + BOX_HEIGHT // 4
    return Arrow(f"M{x} {start}C{far} {start} {far} {end} {x} {end}", late)
