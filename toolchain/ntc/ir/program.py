"""The integer model: every format and bound explicit. Its NumPy step is the specification of the C."""

import dataclasses
import enum
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from ntc.ir.arrays import ENDED, FLAGS, OUT, Ints, Signals, State, zero_state
from ntc.ir.c_layer import CLayer
from ntc.ir.class_rule import SUM, ClassRule
from ntc.ir.connection import Connection
from ntc.ir.formats import Format
from ntc.ir.image import Image
from ntc.ir.input_layout import InputLayout
from ntc.ir.learned import Learned


class Flag(enum.IntFlag):
    """Sticky warnings that an assumed range did not hold. The C header is generated from this list."""

    INPUT_RANGE = 1
    STATE_RANGE = 2
    SPIKE_LIMIT = 4


FLAG_MEANINGS = {
    Flag.INPUT_RANGE: ("an input lay outside its declared range and was clamped", "input: range"),
    Flag.STATE_RANGE: ("a state variable reached its declared span and saturated", "span"),
    Flag.SPIKE_LIMIT: ("a neuron had more spikes in one step than declared", "max_spikes"),
}
"""For each flag: what happened, and the key of net.yaml that widens the range."""


@dataclass(frozen=True, eq=False)
class IntLayer(ABC):
    """An operator in integers. Its state holds `FLAGS`, `OUT`, its controls and its variables."""

    name: str
    size: int
    format: Format  # of its output

    @property
    def variables(self) -> dict[str, int]:
        """The name and length of each array that it carries from step to step."""
        return {}

    @property
    def controls(self) -> tuple[str, ...]:
        """Words that the caller sets between steps, such as a freeze switch. They start as `initial` says."""
        return ()

    @property
    def assumed(self) -> dict[str, float]:
        """The bounds that it enforces at run time for want of a proof, under their keys in net.yaml."""
        return {}

    @property
    def learned(self) -> dict[str, Learned]:
        """The variables that outlast a sample and go into checkpoints, which know them by name and order."""
        return {}

    @property
    def classes(self) -> int:
        """How many labels `learn` takes; 0 for a layer that takes none."""
        return 0

    @property
    def basis(self) -> str:
        """Any choice of the compiler, beyond their formats, on which the meaning of the learned variables rests."""
        return ""

    @property
    def pin(self) -> str:
        """The key and value for its entry in net.yaml that make any release choose as this one did."""
        return ""

    @property
    def facts(self) -> Mapping[str, object]:
        """What `ntc compile` reports of it, beyond its size."""
        return {}

    def explain(self, flag: Flag) -> str:
        """What happened when it set this flag, and the remedy."""
        event, key = FLAG_MEANINGS[flag]
        return f"{event}; widen `{key}` in net.yaml"

    def connections(self, state: State) -> tuple[Connection, ...]:
        """The weights that a step from this state uses. `ntc report` counts sparsity and operations from them."""
        return ()

    def learn(self, state: State, labels: Ints) -> State:
        """The state after one label for each instance, [batch, 1]. Leaves its arguments unchanged."""
        return state

    def initial(self, batch: int) -> State:
        sizes = {FLAGS: 1, OUT: self.size, **dict.fromkeys(self.controls, 1), **self.variables}
        return zero_state(batch, sizes, np.int64)

    @abstractmethod
    def step(self, state: State, signals: Signals) -> State:
        """The state one step on. Leaves its arguments unchanged."""

    def in_c(self) -> CLayer:
        """Its portable C. Only a type for which `backend/selection.py` chooses the C may leave this out."""
        raise NotImplementedError(f"{type(self).__name__} defines no `in_c`")


@dataclass(frozen=True)
class Field:
    """A run of words in the canonical state."""

    layer: str
    variable: str
    start: int
    size: int

    @property
    def words(self) -> slice:
        return slice(self.start, self.start + self.size)


@dataclass(frozen=True, eq=False)
class Program:
    """Integer layers in the order of their `Graph`."""

    name: str
    layers: tuple[IntLayer, ...]
    output: str
    readers: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)  # of each layer, where known
    identity: int = 0  # of the user's model, if it learns: what its checkpoints are tied to
    class_rule: ClassRule = SUM
    sample_steps: tuple[int, int] | None = None  # as in its `Graph`
    input_layout: InputLayout = dataclasses.field(default_factory=InputLayout)
    images: Mapping[str, Image] = dataclasses.field(default_factory=dict)  # the layers that go a row at a time

    @cached_property
    def passing(self) -> tuple[str, ...]:
        """The layers whose outputs are no part of the canonical state."""
        return tuple(name for name, image in self.images.items() if image.passing)

    def __getitem__(self, name: str) -> IntLayer:
        return next(layer for layer in self.layers if layer.name == name)

    @property
    def input(self) -> IntLayer:
        return self.layers[0]

    @property
    def learners(self) -> tuple[IntLayer, ...]:
        return tuple(layer for layer in self.layers if layer.learned)

    @property
    def classes(self) -> int:
        """How many labels it can be taught; 0 if no layer takes any."""
        return max(layer.classes for layer in self.layers)

    @property
    def tallies(self) -> bool:
        """Whether its C decides a sample's class. Codes of unlike steps cannot be compared."""
        rule = self.class_rule
        return not (rule.regression or rule.detecting) and self[self.output].format.shared_step is not None

    @cached_property
    def controls(self) -> tuple[tuple[str, str], ...]:
        """(layer, control) pairs; the position is the control's number in C and on the wire."""
        return tuple((layer.name, control) for layer in self.layers for control in layer.controls)

    @property
    def cutoffs(self) -> tuple[str, ...]:
        """The layers that must be told of a sample's end."""
        return tuple(layer for layer, control in self.controls if control == ENDED)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The canonical state, whatever layout the kernels use: all flags, all outputs, then the rest."""
        parts = [(layer.name, FLAGS, 1) for layer in self.layers]
        lasting = [
            layer for layer in self.layers if not (layer.name in self.passing and self.images[layer.name].forgets)
        ]
        parts += [(layer.name, OUT, layer.size) for layer in self.layers[1:] if layer.name not in self.passing]
        parts += [(layer, control, 1) for layer, control in self.controls]
        parts += [(layer.name, *variable) for layer in lasting for variable in layer.variables.items()]
        starts = np.cumsum([0] + [size for _, _, size in parts[:-1]]).tolist()
        return tuple(
            Field(layer, variable, start, size) for (layer, variable, size), start in zip(parts, starts, strict=True)
        )

    @property
    def state_words(self) -> int:
        return self.fields[-1].words.stop  # type: ignore[no-any-return]

    @property
    def signal_words(self) -> int:
        """The leading words, flags and outputs, that a board sends at every step."""
        return sum(field.size for field in self.fields if field.variable in (FLAGS, OUT))

    @cached_property
    def hash(self) -> int:
        """64 bits over all that decides a result: not the name, the target, or fields with `compare=False`."""
        digest = hashlib.sha256()
        rule = () if self.class_rule == SUM else self.class_rule
        for piece in _pieces((self.layers, self.output, rule, *self.passing)):
            digest.update(piece)
        return int.from_bytes(digest.digest()[:8], "big")

    @property
    def hash_text(self) -> str:
        """As commands print it, and a build's manifest holds it."""
        return f"{self.hash:016x}"

    def __str__(self) -> str:
        head = f"program {self.name} -> {self.output}, hash {self.hash_text}"
        return "\n".join([head, *(f"  {layer}" for layer in self.layers)])


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield str(value.shape).encode()
        yield value.astype("<i8").tobytes()
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if field.compare:
                yield from _pieces(getattr(value, field.name))
    elif isinstance(value, tuple | dict | frozenset):
        # A set's order changes from one process to the next.
        items = value.items() if isinstance(value, dict) else value
        for item in sorted(items) if isinstance(value, frozenset) else items:
            yield from _pieces(item)
    elif isinstance(value, str | int | Fraction | None):
        yield f"{value};".encode()
    else:
        raise TypeError(f"a {type(value).__name__} has no stable hash")
