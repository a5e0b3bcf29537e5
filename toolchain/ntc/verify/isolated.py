"""Calls C in a copy of this process, so that a crash or an endless loop ends the copy alone."""

import faulthandler
import multiprocessing
import signal
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar, cast

Value = TypeVar("Value")
HEARTBEAT_S = 0.05


class CrashError(Exception):
    """Its text says what the C did."""


def isolated(work: Callable[[], Value], patience_s: float) -> Value:
    """`work` may take any time, but no one call out of Python may take more CPU time than `patience_s`."""
    if "fork" not in multiprocessing.get_all_start_methods():  # a loaded library cannot be sent to a new process
        return work()
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send, args=(work, sender, patience_s))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of other threads' locks, which `work` does not take
        child.start()
    sender.close()
    try:
        result = results.recv()
    except EOFError:
        child.join()
        status = child.exitcode or 0
        if status == -signal.SIGPROF:
            raise CrashError(f"hangs: one call took over {patience_s:.0f} s of CPU time") from None
        cause = signal.strsignal(-status) if status < 0 else f"it exited with status {status}"
        raise CrashError(f"crashed ({cause})") from None
    finally:
        child.kill()
        child.join()
    if isinstance(result, Exception):
        raise result
    return cast(Value, result)


def _send(work: Callable[[], object], sender: Connection, patience_s: float) -> None:
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # SIGPROF ends the process. The handler puts it off, but can run only when the C has returned to Python.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGVTALRM, lambda *_: signal.setitimer(signal.ITIMER_PROF, patience_s))
    signal.setitimer(signal.ITIMER_PROF, patience_s)
    signal.setitimer(signal.ITIMER_VIRTUAL, HEARTBEAT_S, HEARTBEAT_S)
    try:
        sender.send(work())
    except Exception as error:
        sender.send(error)
