"""Tells an exception of the user's module from one of the tracer, whose frames lie among the module's."""

import dis
import traceback
from collections.abc import Callable
from typing import Any

from ntc.frontend.capture.signals import Misfit


class ModuleFailure(Misfit):
    """The module raises an exception by itself."""

    @property
    def is_deliberate(self) -> bool:
        """Whether it comes from a `raise` or an `assert`."""
        last = self.__cause__.__traceback__ if self.__cause__ else None
        while last and last.tb_next:
            last = last.tb_next
        return bool(last and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS")


def for_module(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Makes a call that the module would make if it were not traced."""
    return function(*args, **kwargs)


def blamed(error: Exception) -> Misfit:
    """Either may follow from a wrong order of axes."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    ours = [frame.f_code for frame in frames if frame.f_globals.get("__name__", "").startswith("ntc.")]
    what = f"{type(error).__name__}: {str(error).rstrip('.')}"
    if ours[-1] is not for_module.__code__:
        return Misfit(f"ntc fails to follow the module ({what}); if the axes are right, that is a fault in ntc")
    return ModuleFailure(f"running the module fails with {what}")
