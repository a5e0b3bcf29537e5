"""Keeps the marks of what the module returned."""

from collections.abc import Mapping, Sequence

from ntc.frontend.capture.marks import Marked, Marks
from ntc.frontend.capture.tensors import Tensor, torch

Key = int | str
Returned = dict[Key, list[Marked]]
"""Each result that depends on the sample, in the pieces in which it came."""


def collect(returned: Returned, result: object, marks: Marks, steps: int | None) -> None:
    """`steps` is that of a call that runs them all; its result may be a list with a tensor for each."""

    def tensors(value: object) -> Sequence[Tensor]:
        if type(value) in (list, tuple) and isinstance(value, Sequence) and len(value) == steps:
            return value if all(map(torch.is_tensor, value)) else ()
        return (value,) if torch.is_tensor(value) else ()

    items: Mapping[Key, object] = {0: result}
    if isinstance(result, Mapping):
        items = result
    elif isinstance(result, tuple) or (isinstance(result, list) and not tensors(result)):
        items = dict(enumerate(result))
    for key, item in items.items():
        pieces = [marks.get(tensor).copy() for tensor in tensors(item)]
        returned.setdefault(key, []).extend(pieces)
