"""Reads a YAML file, and words its errors with line and column."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pydantic
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from ntc import limits
from ntc.errors import NtcError, require_file
from ntc.explain import QUOTE_FIRE, explain
from ntc.frontend.file_types import EMPTY, TEXT, file_type

Model = TypeVar("Model", bound=pydantic.BaseModel)


@dataclass(frozen=True)
class YamlSource:
    path: Path
    content: object = None
    root: Any = None  # the node tree, which has the positions

    @staticmethod
    def read(path: Path) -> "YamlSource":
        require_file(path)
        if path.suffix.lower() not in (".yaml", ".yml") and (kind := file_type(path)) not in (TEXT, EMPTY):
            raise NtcError(f"{path}: this is {kind}; name a net.yaml or a .nir file, or use ntc.capture on the module")
        if path.stat().st_size > limits.YAML_BYTES:
            raise NtcError(f"{path}: past the limit of {limits.YAML_BYTES:,} bytes; keep arrays in .npy files")
        text = path.read_bytes()
        try:
            _check_nesting(path, text)
            root = _parser().compose(text)
            _check_expansion(path, root)
            return YamlSource(path, _parser().load(text), root)
        except (YAMLError, ValueError, TypeError) as error:
            raise _syntax_error(path, text, error) from None

    def error(self, message: str, *place: str | int) -> NtcError:
        """At the deepest key of `place` that the file has."""
        return NtcError(f"{_position(self.path, self._find(place)[0])}: {message}")

    def error_in_text(self, message: str, position: tuple[int, int], *place: str | int) -> NtcError:
        """At a line and column of the text under `place`, both counted from 0."""
        (line, column), node = position, self._find(place)[1]
        if isinstance(node, ScalarNode):
            # A block starts on the line after its `|`. Any other text that stands as it was typed is one line.
            row = node.start_mark.line + (line + 1 if node.style == "|" else 0)
            typed = "".join(self.path.read_text("utf-8-sig", "replace").splitlines()[row : row + 1])
            wanted = "".join(node.value.splitlines()[line : line + 1])
            if (start := typed.rfind(wanted)) >= 0 and (node.style == "|" or not line):
                return NtcError(f"{self.path}:{row + 1}:{start + column + 1}: {message}")
        return self.error(f"line {line + 1}, column {column + 1} of `{place[-1]}`: {message}", *place)

    def _find(self, place: tuple[str | int, ...]) -> tuple[Any, Any]:
        """The mark of the deepest key that the file has, and the node under it."""
        node, mark = self.root, None
        for key in place:
            if isinstance(node, MappingNode):
                pairs = [(k, value) for k, value in node.value if k.value == str(key)]
            else:
                listed = isinstance(node, SequenceNode) and isinstance(key, int)
                pairs = [(item, item) for item in node.value[key:][:1]] if listed else []
            if not pairs:
                break
            mark, node = pairs[0][0].start_mark, pairs[0][1]
        return mark, node

    def validate(self, model: type[Model], content: object, *place: str | int) -> Model:
        try:
            return model.model_validate(content)
        except pydantic.ValidationError as failure:
            message, inner = explain(model, failure)
            raise self.error(message, *place, *inner) from None


def _parser() -> YAML:
    return YAML(typ="safe", pure=True)


def _position(path: Path, mark: Any) -> str:
    return f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else str(path)


def _check_nesting(path: Path, text: bytes) -> None:
    depth = 0
    for event in _parser().parse(text):
        kind = type(event).__name__
        depth += kind.endswith("StartEvent") - kind.endswith("EndEvent")
        if depth > limits.NESTING:
            raise NtcError(f"{_position(path, event.start_mark)}: nested past the limit of {limits.NESTING} levels")


def _check_expansion(path: Path, root: Any) -> None:
    pending, values = [root], 0
    while pending:
        node = pending.pop()
        if isinstance(node, MappingNode | SequenceNode):
            values += len(node.value)
            pending += [item for pair in node.value for item in pair] if isinstance(node, MappingNode) else node.value
        if values > limits.YAML_VALUES:
            raise NtcError(f"{path}: its aliases expand past the limit of {limits.YAML_VALUES:,} values")


def _syntax_error(path: Path, text: bytes, error: Exception) -> NtcError:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    if not mark:
        return NtcError(f"{path}: not YAML text ({problem}); save it as UTF-8, or name a .nir file")
    line = b"".join(text.splitlines()[mark.line : mark.line + 1])
    remedy = "indent with spaces" if b"\t" in line else "check the indentation, colons and quotes"
    if "duplicate key" in problem:
        remedy = "keep one of them"
    return NtcError(f"{_position(path, mark)}: {problem}; {QUOTE_FIRE if b'fire: >' in line else remedy}")
