"""Finds whether a module does the same on samples of other lengths, since its `forward` can count the steps."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from ntc.errors import NtcError
from ntc.frontend.capture.blame import ModuleFailure
from ntc.frontend.capture.borrow import named_modules
from ntc.frontend.capture.frameworks import TESTED
from ntc.frontend.capture.network import STEPS_MIN, Network, Request, Way, at_length

LONG_STEPS = 256
NAMED_STEPS_MAX = 2048  # tracing takes a few milliseconds for each layer and step
LONG_VALUES = 2**22  # steps times neurons and inputs, which bounds the memory for a large network
FEW_SAMPLES = 2
LIBRARIES = {"builtins", *TESTED}


def long_length(request: Request, network: Network) -> int:
    """Past twice the sample's, and past each number in the user's classes that may count steps."""
    named = (
        int(value) + 2 for value in _values(request) if type(value) in (int, float) and 0 < value <= NAMED_STEPS_MAX
    )
    return max(2 * network.inputs.shape[1] + 1, min(max([LONG_STEPS, *named]), LONG_VALUES // network.width))


def valid_lengths(
    request: Request, way: Way, steps: int, long: int, is_same: Callable[[Network], bool]
) -> tuple[int, int] | None:
    """The fewest and the most steps of a sample for which the network holds. None if no length shows a limit."""

    def differs(length: int) -> bool:
        # A module may be built for one size of batch, so what a few samples show is confirmed on all.
        for samples in (FEW_SAMPLES, None):
            try:
                if is_same(at_length(request, way, length, samples)):
                    return False
                found = True
            except NtcError as error:
                # Where the module itself fails, there is nothing to differ from. A short sample may show too little.
                found = length > steps and not isinstance(error, ModuleFailure)
        return found

    if steps > STEPS_MIN and differs(steps - 1):
        return steps, steps
    return (1, steps) if differs(long) else None


def _values(request: Request) -> Iterator[Any]:
    """The attributes of the user's own modules, and the constants that their methods can read."""
    yield from request.arguments.values()
    for _, part in named_modules(request.module):
        for kind in type(part).__mro__:
            if kind.__module__.partition(".")[0] not in LIBRARIES:
                yield from (*vars(part).values(), *vars(kind).values())
                for method in filter(inspect.isfunction, vars(kind).values()):
                    yield from (*(method.__defaults__ or ()), *_constants(method.__code__, method.__globals__))
                    with contextlib.suppress(ValueError):  # a variable that is not set yet
                        yield from [cell.cell_contents for cell in method.__closure__ or ()]


def _constants(code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
    yield from map(names.get, code.co_names)
    for constant in code.co_consts:
        yield from _constants(constant, names) if isinstance(constant, CodeType) else [constant]
