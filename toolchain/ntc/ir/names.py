"""Names for the layers and nodes that ntc adds to a user's own."""

from collections.abc import Container


def unused_name(wish: str, taken: Container[str]) -> str:
    while wish in taken:
        wish += "_"
    return wish
