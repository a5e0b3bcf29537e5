"""Words what is wrong with the keys of a file."""

import re
import typing
from typing import Any

import pydantic

from ntc.errors import suggest
from ntc.ops.spec import Place

QUOTE_FIRE = 'YAML needs quotes here: fire: ">" or fire: ">="'


def explain(model: type[pydantic.BaseModel], failure: pydantic.ValidationError) -> tuple[str, Place]:
    # A mistyped key is often also a missing one, and the typo is the cause.
    fault = min(failure.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    return _explain(model, dict(fault)), fault["loc"]


def _explain(model: type[pydantic.BaseModel], fault: dict[str, Any]) -> str:
    place: Place = fault["loc"]
    key = next((part for part in reversed(place) if isinstance(part, str)), "the file")
    key = "class" if place[-2:] == ("class", "by") else key  # `class: max` is short for `class: {by: max}`
    value = f"{fault['input']!r:.60}"
    match fault["type"]:
        case "extra_forbidden" | "invalid_key":
            return f"unknown key {place[-1]!r}; {suggest(place[-1], _keys(model, place[:-1]))}"
        case "missing":
            return f"{key} needs two numbers" if isinstance(place[-1], int) else f"the key {key!r} is missing"
        case "literal_error" if key == "fire":
            return f"fire cannot be {value}; {QUOTE_FIRE}"
        case "literal_error" if key == "format":
            return f"this ntc reads format {fault['ctx']['expected']}, not {value}; upgrade ntc"
        case "literal_error" if isinstance(fault["input"], dict):
            return f"{key} takes one value; for a single node, write `nodes: {{NAME: {{{key}: ...}}}}`"
        case "literal_error":
            choices = re.findall(r"\w+", fault["ctx"]["expected"].replace(" or ", ", "))
            return f"{key} cannot be {value}; {suggest(fault['input'], choices)}"
        case "model_type" | "dict_type":
            example = " such as `{weights: 16}`" if key == "precision" else ""
            return f"{key} must hold `key: value` pairs{example}, not {value}"
        case "string_type":
            return f"{value} must be text; put it in quotes"
        case _:
            return f"{key} cannot be {value}: {fault['msg'].replace('Input should', 'it must', 1)}"


def _keys(model: type[pydantic.BaseModel], place: Place) -> list[str]:
    """The keys of the model that lies at `place`."""
    kinds: list[Any] = [model]
    for key in place:
        kind = kinds[0]
        nested = isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)
        inner = _fields(kind)[str(key)].annotation if nested else typing.get_args(kind)[-1]
        optional = type(None) in typing.get_args(inner)
        kinds = list(typing.get_args(inner)) if optional else [inner]
    return list(_fields(kinds[0]))


def _fields(model: type[pydantic.BaseModel]) -> dict[str, pydantic.fields.FieldInfo]:
    """By the key that the user types."""
    return {field.alias or name: field for name, field in model.model_fields.items()}
