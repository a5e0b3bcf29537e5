"""A progress bar on standard error. It shows only on a terminal, and leaves nothing behind."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress


@contextlib.contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the amount of work done since its last call."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        yield functools.partial(bar.advance, bar.add_task(description, total=total))
