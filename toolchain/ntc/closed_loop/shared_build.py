"""Many networks of one shape in one build of their C, which costs far more to load than a network does to step."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from ntc.build.host import HostLibrary, copy_parameters, load_shared
from ntc.codegen.context import Context
from ntc.codegen.inputs import input_array
from ntc.engines.host import HostEngine

LIBRARIES_KEPT = 64

_libraries: dict[Hashable, HostLibrary] = {}


def shape_of(context: Context) -> Hashable:
    """All that the templates make code from. A layer whose `op` compares by identity is like no other."""
    parts: list[Hashable] = [context.prefix, context.program.output]
    for layer in context.layers:
        for name in (field.name for field in fields(layer) if field.name not in ("summary", "constants", "layout")):
            parts.append(_hashable(getattr(layer, name)))
    for constants in context.parameters.values():
        parts += [(name, each.values.shape, each.values.dtype, each.run) for name, each in constants.items()]
    return (*parts, *(tuple(layer.learned.items()) for layer in context.program.layers))


def _hashable(value: object) -> Hashable:
    if isinstance(value, dict):
        return tuple((key, _hashable(item)) for key, item in value.items())
    try:
        hash(value)
    except TypeError:
        return object()
    return value


def shared_engine(contexts: Sequence[Context]) -> HostEngine:
    """Its batch is shared out evenly among the networks, in their order. They must have one `shape_of`."""
    shape = shape_of(contexts[0])
    library = _libraries.pop(shape, None) or load_shared(contexts[0])
    _libraries[shape] = library
    if len(_libraries) > LIBRARIES_KEPT:
        del _libraries[next(iter(_libraries))]
    return HostEngine(replace(library, context=contexts[0], functions=_Swapping(library, contexts)))


class _Swapping:
    """The library's functions. Each call first copies in the parameters of the network that it is for."""

    def __init__(self, library: HostLibrary, contexts: Sequence[Context]) -> None:
        self._c, self._move, program = library.functions, library.ffi.memmove, contexts[0].program
        self._inputs, self._outputs = input_array(program.input)[1], program[program.output].size
        self._words = program.state_words
        structs = [library.ffi.addressof(self._c, symbol) for symbol in contexts[0].parameters]
        self._images = []
        for context in contexts:
            copy_parameters(library, context)
            copies = (bytes(library.ffi.buffer(struct)) for struct in structs)
            self._images.append([(struct, copy, len(copy)) for struct, copy in zip(structs, copies, strict=True)])

    def ntc_init_batch(self, states: Any, batch: int) -> None:
        self._states, self._each = states, batch // len(self._images)
        for first in self._networks():
            self._c.ntc_init_batch(states + first, self._each)

    def ntc_step_batch(self, states: Any, inputs: Any, outputs: Any, batch: int) -> None:
        step = self._c.ntc_step_batch
        for first in self._networks():
            step(states + first, inputs + first * self._inputs, outputs + first * self._outputs, self._each)

    def ntc_export_batch(self, states: Any, words: Any, batch: int) -> None:
        for first in self._networks():
            self._c.ntc_export_batch(states + first, words + first * self._words, self._each)

    def ntc_flags_batch(self, states: Any, flags: Any, batch: int) -> None:
        """Reads no parameter, so one call serves every network."""
        self._c.ntc_flags_batch(states, flags, batch)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def for_one_instance(state: Any, *arguments: object) -> Any:
            for image in self._images[(state - self._states) // self._each]:
                self._move(*image)
            return getattr(self._c, name)(state, *arguments)

        return for_one_instance

    def _networks(self) -> Iterator[int]:
        """Makes each one current, and gives its first instance."""
        for network, images in enumerate(self._images):
            for image in images:
                self._move(*image)
            yield network * self._each
