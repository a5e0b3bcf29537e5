"""Tells an exception of the user's module from one of the tracer, whose frames lie among the module's."""

import itertools
import traceback
from collections.abc import Callable
from typing import Any

from ntc.frontend.capture.signals import Misfit


class ModuleFailure(Misfit):
    """The module raises an exception by itself."""


def for_module(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Makes a call that the module would make if it were not traced."""
    return function(*args, **kwargs)


def blamed(error: Exception) -> Misfit:
    """Either may follow from a wrong order of axes."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    in_tracer = any(
        frame.f_globals.get("__name__", "").startswith("ntc.") and for_module.__code__ not in (frame.f_code, called)
        for frame, called in itertools.zip_longest(frames, [frame.f_code for frame in frames[1:]])
    )
    what = f"{type(error).__name__}: {str(error).rstrip('.')}"
    if in_tracer:
        return Misfit(f"ntc fails to follow the module ({what}); if the axes are right, that is a fault in ntc")
    return ModuleFailure(f"running the module fails with {what}")
