"""Calls C in a copy of this process, so that a crash ends the copy alone."""

import faulthandler
import multiprocessing
import signal
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar, cast

Value = TypeVar("Value")


class CrashError(Exception):
    """Its text says how the process ended."""


def isolated(work: Callable[[], Value]) -> Value:
    if "fork" not in multiprocessing.get_all_start_methods():  # a loaded library cannot be sent to a new process
        return work()
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send, args=(work, sender))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of other threads' locks, which `work` does not take
        child.start()
    sender.close()
    try:
        result = results.recv()
    except EOFError:
        child.join()
        status = child.exitcode or 0
        raise CrashError(signal.strsignal(-status) if status < 0 else f"it exited with status {status}") from None
    finally:
        child.kill()
        child.join()
    if isinstance(result, Exception):
        raise result
    return cast(Value, result)


def _send(work: Callable[[], object], sender: Connection) -> None:
    faulthandler.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        sender.send(work())
    except Exception as error:
        sender.send(error)
