"""Writes conventions and ranges as commented lines of net.yaml."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML

from ntc.files import stamp
from ntc.frontend.conventions import Conventions, Reading, Slot
from ntc.frontend.frameworks import Framework
from ntc.frontend.schema import FORMAT, NetSpec
from ntc.ir.graph import Layer
from ntc.ops.input import Input

COMMENT_COLUMN = 28
LENGTHS = "the fewest and the most steps from one reset to the next"
RESETS = {
    "subtract_next": "the threshold is subtracted a step late",
    "zero": "the membrane is set to v_reset at once",
    "subtract_guarded": "the threshold is subtracted at once, and again if the membrane stays above it",
    "zero_next": "the membrane is set to v_reset a step late",
    "zero_deferred": "as zero, but the membrane shows its value before the reset",
    "subtract": "the threshold is subtracted at once",
    "none": "the membrane is never reset",
}
SNNTORCH_CELLS = {
    "subtract_next": 'reset_mechanism="subtract", the default; RSynaptic with any reset_delay',
    "zero": '"zero" in Leaky; in Synaptic and RLeaky with reset_delay=False',
    "subtract_guarded": '"subtract" with reset_delay=False',
    "zero_next": '"zero" in RSynaptic; in Synaptic and RLeaky with reset_delay=True, the default',
    "zero_deferred": '"zero" in Leaky with reset_delay=True, if its membrane is read',
    "none": '"none"; add `emit: membrane` under the node if its membrane is the output',
}
MEANINGS = {
    "fire": "how the membrane is compared with the threshold",
    "multi_spike": "floor(v / threshold) spikes in one step",
    "floor": "the lowest membrane",
    "emit": "what the layer puts out",
    "norm_input": "the input is scaled by 1 - decay",
    "scaled_tau": "the exporter multiplied tau by dt, as Norse 1.1 does",
    "span": "assumed: the state saturates here and sets a flag",
    "max_spikes": "assumed, per neuron and step: more sets a flag",
}


def _scalar(value: object) -> str:
    if isinstance(value, str):
        plain = re.fullmatch(r"[A-Za-z_][\w./-]*", value, re.ASCII) and value.lower() not in (
            "true",
            "false",
            "null",
        )
        return value if plain else json.dumps(value, ensure_ascii=not value.isprintable())
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "none" if value is None else json.dumps(value)


def _line(key: str, value: str, comment: str | None = None, indent: int = 0) -> str:
    text = f"{' ' * indent}{key}: {value}"
    return f"{text:{COMMENT_COLUMN - 1}} # {comment}" if comment else text


def _setting(key: str, value: object, indent: int = 0) -> str:
    return _line(key, _scalar(value), RESETS.get(str(value)) if key == "reset" else MEANINGS.get(key), indent)


def _node_lines(nodes: Mapping[str, Mapping[str, Any]]) -> list[str]:
    lines = []
    for name, settings in nodes.items():
        if settings:
            lines += [f"  {_scalar(name)}:", *(_setting(key, value, 4) for key, value in settings.items())]
    return ["nodes:", *lines] if lines else []


def framework_lines(framework: Framework, dt: float | None) -> list[str]:
    step = _line("dt", "SECONDS" if dt is None else _scalar(dt), framework.dt_meaning)
    return [_line("framework", framework.name), *([step] if framework.dt_meaning else [])]


def data_lines(spec: NetSpec, data: str | None) -> list[str]:
    """What a command was told, and net.yaml does not hold yet."""
    told = {} if spec.model else spec.model_dump(include={"data_format", "precision"}, exclude_defaults=True)
    lines = [_line(key, json.dumps(value)) for key, value in told.items()]
    return [_line("data", _scalar(data)), *lines] if data else lines


def settled_lines(conventions: Conventions, assumed: Mapping[str, Mapping[str, Any]] | None = None) -> list[str]:
    """Every convention, and whatever else `nodes` must hold."""
    reading = conventions.reading
    stated = {name: node.model_dump(exclude_unset=True) for name, node in reading.spec.nodes.items()}
    late = (*reading.spec.late_edges, *reading.wiring.guessed_late)
    lines = [_line("late_edges", json.dumps(late), "these carry the previous step")] if late else []
    return lines + convention_lines(conventions, reading.written_slots, stated if assumed is None else assumed)


def convention_lines(
    conventions: Conventions, slots: Sequence[Slot], extra: Mapping[str, Mapping[str, Any]] | None = None
) -> list[str]:
    """A value that all nodes share stands once, at the top level."""
    reading, chosen = conventions.reading, conventions.chosen
    lines = framework_lines(reading.framework, reading.dt)
    nodes: dict[str, dict[str, Any]] = {population.node.name: {} for population in reading.wiring.populations}
    for key in dict.fromkeys(key for _, key in slots):
        values = {node: value for (node, other), value in chosen.items() if other == key}
        if len(set(values.values())) == 1 and key != "emit":
            lines.append(_setting(key, next(iter(values.values()))))
            continue
        for node in (node for node in values if (node, key) in slots):
            nodes[node][key] = values[node]
    return lines + _node_lines({name: {**nodes[name], **(extra or {}).get(name, {})} for name in nodes})


def option_lines(reading: Reading, slots: Sequence[Slot]) -> list[str]:
    """For each key, its first value, and the others commented out."""
    lines = []
    for key, values in {key: reading.options[node, key] for node, key in slots}.items():
        for index, value in enumerate(values):
            hint = SNNTORCH_CELLS.get(value) if key == "reset" else MEANINGS[key]
            lines.append(_line(f"# {key}" if index else key, _scalar(value), hint))
    if slots:
        node, key = slots[-1]
        lines.append(
            f"# nodes: {{{_scalar(node)}: {{{key}: {_scalar(reading.options[node, key][1])}}}}}   # for one node"
        )
    return lines


def _heading(verb: str) -> str:
    return f"# Written by ntc's `{verb}` ({stamp(verb)}). Once you edit it, ntc will not replace it."


def settings_yaml(keys: Mapping[str, Any], verb: str) -> bytes:
    """A net.yaml of these keys, in their order and without comments."""
    dumper, text = YAML(typ="safe", pure=True), io.BytesIO()
    dumper.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    dumper.width = 120
    dumper.dump(dict(keys), text)
    return f"{_heading(verb)}\n".encode() + text.getvalue()


def net_yaml(
    conventions: Conventions,
    source: Layer,
    paths: Mapping[str, str],
    assumed: Mapping[str, Mapping[str, Any]],
    verb: str,
) -> str:
    assert isinstance(source, Input)
    reading = conventions.reading
    layout = reading.spec.data_format.model_dump(exclude_defaults=True)
    lines = [
        _heading(verb),
        _line("format", str(FORMAT)),
        _line("name", _scalar(reading.name), "the prefix of every name in the C library"),
        *(_line(key, _scalar(path)) for key, path in paths.items()),
        *([_line("data_format", json.dumps(layout))] if layout else []),
        *([_line("sample_steps", json.dumps(reading.spec.sample_steps), LENGTHS)] if reading.spec.sample_steps else []),
        "",
        "precision:",
        _line("weights", str(reading.spec.precision.weights), "bits: 4, 8, 16 or 32", 2),
        _line("state", str(reading.spec.precision.state), "bits: 16 or 32", 2),
        "",
        "input:",
    ]
    origin = "as in the data" if "data" in paths else "assumed, as there was no data"
    lines.append(_line("kind", source.kind, f"{origin}; one of binary, signed, count, integer, analog", 2))
    if source.ranges:
        lines.append(_line("ranges", "", "assumed from the data, input by input; beyond its range, a flag is set", 2))
        lines += [f"    - [{_scalar(low)}, {_scalar(high)}]" for low, high in source.ranges[:: source.run]]
    elif source.kind in ("count", "analog"):
        bounds = f"[{_scalar(float(source.low))}, {_scalar(float(source.high))}]"
        lines.append(_line("range", bounds, "assumed: twice what the data shows; beyond it, a flag is set", 2))
    return "\n".join([*lines, "", *settled_lines(conventions, assumed), ""])
