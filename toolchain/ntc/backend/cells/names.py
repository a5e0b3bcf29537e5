"""The C identifiers of a cell's values and constants."""

import re

TEMPLATES_OWN = ("e", "j", "p")  # of the templates' locals, those that `variable_name` can give
LIBRARYS_OWN = re.compile(r"_(t|params|fraction|quotient|round_shift|saturate|look_up)$")  # after the model's prefix


def stem(value: str) -> str:
    """The name of the step that a value is computed for. It is no keyword or macro, and nor is what starts with it."""
    return value.partition(".")[0]


class Names:
    def __init__(self, *taken: str) -> None:
        self._taken = {*TEMPLATES_OWN, *taken}

    def new(self, wanted: str) -> str:
        name = plain = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
        number = 1
        while name in self._taken or LIBRARYS_OWN.search(name):
            number += 1
            name = f"{plain}_{number}"
        self._taken.add(name)
        return name
