"""The order of users' names."""

import re
from collections.abc import Iterable


def natural_order(names: Iterable[str]) -> list[str]:
    """With a2 before a10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
