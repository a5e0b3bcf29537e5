"""The outcome of one check in the chain from the framework to the board."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Link:
    name: str
    ok: bool | None  # None if it could not be checked
    detail: str

    def line(self) -> tuple[str, str]:
        return self.name, {True: "ok: ", False: "FAILED: ", None: "not checked: "}[self.ok] + self.detail


def none_failed(links: Iterable[Link]) -> bool:
    return all(link.ok is not False for link in links)
