"""Compiles trained spiking networks to integer-only C for Cortex-M. Each command is a function here."""

import importlib
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from ntc.errors import NtcError

if TYPE_CHECKING:
    from ntc.commands.boards import boards
    from ntc.commands.capture import capture
    from ntc.commands.certify import certify
    from ntc.commands.check import check
    from ntc.commands.compile import compile
    from ntc.commands.example import example
    from ntc.commands.flash import flash
    from ntc.commands.hil import hil
    from ntc.commands.init import init
    from ntc.commands.loop import loop
    from ntc.commands.report import report
    from ntc.commands.run import run
    from ntc.commands.schema import schema
    from ntc.commands.tune import tune

__all__ = [
    "NtcError",
    "boards",
    "capture",
    "certify",
    "check",
    "compile",
    "example",
    "flash",
    "hil",
    "init",
    "loop",
    "report",
    "run",
    "schema",
    "tune",
]


def __getattr__(verb: str) -> Any:
    """Imports a verb on first use, which keeps `ntc --help` quick."""
    if verb not in __all__:
        raise AttributeError(f"module 'ntc' has no attribute {verb!r}")
    function = getattr(importlib.import_module(f"ntc.commands.{verb}"), verb)
    # The products are small, so more threads gain nothing; on a busy machine each waits for the slowest of them.
    globals()[verb] = limited = threadpool_limits.wrap(limits=1, user_api="blas")(function)
    limited.__module__ = __name__  # where pickle finds it
    return limited
