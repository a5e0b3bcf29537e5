"""The conventions by which a NIR file was read, and where each value came from."""

from collections import defaultdict
from dataclasses import dataclass

from ntc.frontend.conventions import Conventions
from ntc.frontend.yaml_writer import MEANINGS, RESETS

STATED, FIXED, SETTLED = "stated", "the only choice", "not stated: a default, or matched to the recording"


@dataclass(frozen=True)
class Rule:
    key: str
    value: str
    meaning: str
    origin: str
    layers: list[str]  # none if it holds for the whole model


def rules(conventions: Conventions) -> list[Rule]:
    reading, spec = conventions.reading, conventions.reading.spec
    found = [Rule("framework", reading.framework.name, "whose rules apply", STATED if spec.framework else SETTLED, [])]
    if meaning := reading.framework.dt_meaning:
        found.append(Rule("dt", f"{reading.dt:g} s", meaning, STATED if spec.dt else SETTLED, []))
    layers = defaultdict(list)
    for (node, key), value in conventions.chosen.items():
        origin = STATED if spec.stated(node, key) else SETTLED if len(reading.options[node, key]) > 1 else FIXED
        layers[key, str(value).lower(), origin].append(node)
    for (key, value, origin), names in sorted(layers.items()):
        found.append(Rule(key, value, RESETS[value] if key == "reset" else MEANINGS[key], origin, names))
    for edges, origin in ((spec.late_edges, STATED), (reading.wiring.guessed_late, "not stated: from the graph")):
        found += [Rule("late edge", " → ".join(edge), "it carries the previous step", origin, []) for edge in edges]
    return found
