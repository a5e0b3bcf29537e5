"""Keeps Ctrl-C and SIGTERM out of code that must not be cut short."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A request to stop takes effect after the block."""
    requests: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()  # no other is ever interrupted
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    handlers = {number: signal.signal(number, lambda asked, _: requests.append(asked)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for request in requests:
            signal.raise_signal(request)
