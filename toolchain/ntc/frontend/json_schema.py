"""net.yaml's keys as a JSON Schema, made from the classes that validate it."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from ntc.frontend.encoder_list import SPECS as ENCODERS
from ntc.frontend.schema import NetSpec
from ntc.ops.spec import layer_specs

Schema = dict[str, Any]
# A class's docstring speaks to ntc's developers, and an absent key is often settled from the framework or the data.
LEFT_OUT = ("title", "description", "default")
# Pydantic keeps its own word for a limit that follows a validator.
LIMITS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def json_schema() -> Schema:
    """It knows keys, types and limits. Sizes, files and keys that exclude each other are checked on loading."""
    layers = layer_specs()
    classes: list[type[BaseModel]] = [NetSpec, *ENCODERS.values(), *layers.values()]
    _, found = models_json_schema([(each, "validation") for each in dict.fromkeys(classes)])
    definitions = json.loads(json.dumps(found["$defs"]), object_hook=_tidied)
    root = definitions.pop(NetSpec.__name__)
    definitions |= {"Layer": _by_type(layers), "Encoder": _by_type(ENCODERS)}
    encoder = {"$ref": "#/$defs/Encoder"}
    root["properties"] |= {
        "layers": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/Layer"}},
        "encoder": {"anyOf": [encoder, {"type": "array", "items": encoder}]},
    }
    either = [{"required": ["model"]}, {"required": ["layers"]}]
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        **root,
        "title": "net.yaml",
        "anyOf": either,
        "$defs": definitions,
    }


def _tidied(schema: Schema) -> Schema:
    return {LIMITS.get(key, key): value for key, value in schema.items() if key not in LEFT_OUT}


def _by_type(specs: Mapping[str, type[BaseModel]]) -> Schema:
    """With `if`, an editor names the wrong key; with `oneOf` it could only say that no type fits."""
    cases = [
        {
            "if": {"properties": {"type": {"enum": [k for k in specs if specs[k] is spec]}}, "required": ["type"]},
            "then": {"$ref": f"#/$defs/{spec.__name__}"},
        }
        for spec in dict.fromkeys(specs.values())
    ]
    return {"type": "object", "required": ["type"], "properties": {"type": {"enum": sorted(specs)}}, "allOf": cases}
