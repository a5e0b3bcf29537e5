"""From what --world names to something that makes worlds."""

import contextlib
import functools
import importlib
import inspect
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ntc.worlds
from ntc.errors import NtcError, suggest
from ntc.ir.graph import Graph
from ntc.worlds.base import World

Factory = Callable[..., Any]
FROM_THE_MODEL = ("inputs", "outputs", "graph")


@dataclass(frozen=True)
class Maker:
    """Makes worlds. Their code may be the user's, so every call into it goes under `blamed`."""

    name: str
    factory: Factory
    options: Mapping[str, object]
    ticks: int | None = None

    @staticmethod
    def of(world: str | Factory, options: Mapping[str, object], ticks: int | None = None) -> "Maker":
        factory = _named(world) if isinstance(world, str) else world
        if not callable(factory):
            raise NtcError("each trial needs a world of its own; pass the class, or a function that makes one")
        name = (
            world if isinstance(world, str) else getattr(factory, "name", "") or getattr(factory, "__name__", "world")
        )
        parameters = inspect.signature(factory).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            known = [key for key in parameters if key not in FROM_THE_MODEL]
            for key in (key for key in options if key not in known):
                raise NtcError(f"{name} has no setting {key!r}; {suggest(key, known) if known else 'it takes none'}")
        return Maker(name, factory, options, ticks)

    def takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.factory).parameters

    def bound(self, graph: Graph) -> Callable[[], Any]:
        values = (graph.layers[0].size, graph[graph.output].size, graph)
        offered = {**dict(zip(FROM_THE_MODEL, values, strict=True)), "ticks": self.ticks}
        wanted = {key: value for key, value in offered.items() if value is not None and self.takes(key)}
        return functools.partial(self.factory, **{**wanted, **self.options})


@contextlib.contextmanager
def blamed(name: str) -> Iterator[None]:
    """Turns an exception in a world into an error that names its file and line. What it prints stays out of --json."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except NtcError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename) == Path(name.rpartition(":")[0] or name)]
        place = f"{own[-1].filename}:{own[-1].lineno}" if own else name
        raise NtcError(f"{place}: {type(error).__name__}: {error}") from error


def built_in() -> dict[str, type[World]]:
    modules = (importlib.import_module(m.name) for m in pkgutil.iter_modules(ntc.worlds.__path__, "ntc.worlds."))
    classes = (value for module in modules for value in vars(module).values() if inspect.isclass(value))
    return {world.name: world for world in classes if issubclass(world, World) and world.name}


def _named(world: str) -> Factory:
    """A built-in world, FILE.py, FILE.py:CLASS or MODULE:CLASS."""
    source, colon, wanted = world.rpartition(":")
    if world.lower().endswith(".py"):
        source, wanted = world, ""
    elif not colon:
        if world.lower() not in (known := built_in()):
            raise NtcError(f"unknown world {world!r}; {suggest(world, known)} (or give your own as FILE.py:CLASS)")
        return known[world.lower()]
    with blamed(f"{source}:"):
        names = _run_file(Path(source)) if source.lower().endswith(".py") else vars(importlib.import_module(source))
    own = [key for key, value in names.items() if _is_world(value) and value.__module__ == names["__name__"]]
    if not wanted and len(own) == 1:
        wanted = own[0]
    if not callable(names.get(wanted)):
        hint = f"write {source}:CLASS, and {suggest(wanted, own)}" if own else "no class there has `reset` and `step`"
        raise NtcError(f"{world} names no single world; {hint}")
    return names[wanted]  # type: ignore[no-any-return]


def _run_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise NtcError(f"there is no file {path}")
    sys.path.insert(0, str(path.parent))  # as for a script, so that it can import its neighbours
    try:
        return runpy.run_path(str(path), run_name="ntc_world")
    finally:
        sys.path.remove(str(path.parent))


def _is_world(value: object) -> bool:
    return inspect.isclass(value) and hasattr(value, "reset") and hasattr(value, "step")
