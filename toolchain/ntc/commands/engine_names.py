"""The engines that `--engine` names."""

from ntc.errors import NtcError, suggest

ENGINES = ("float", "int", "c")


def known_engine(name: str) -> str:
    if name.lower() not in ENGINES:
        raise NtcError(f"unknown engine {name!r}; {suggest(name, ENGINES)}")
    return name.lower()
