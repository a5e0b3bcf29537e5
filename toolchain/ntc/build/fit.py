"""Refuses a model that does not fit its board."""

from collections.abc import Mapping

from ntc.board_files import Board
from ntc.codegen.context import Context
from ntc.errors import NtcError

MEMORIES = ("flash", "RAM")
LAYERS_NAMED = 3
LINKED_BYTES_MAX = 2**23  # of layers that are linked though they cannot fit, to learn the exact shortfall


class DoesNotFitError(NtcError):
    def __init__(self, context: Context, board: Board, shortfalls: Mapping[str, int], exact: bool) -> None:
        """`shortfalls` are in bytes, by memory. They are `exact` if the board's whole firmware was linked."""
        self.shortfalls = dict(shortfalls)
        parts = (_shortfall(context, board, memory, excess, exact) for memory, excess in shortfalls.items())
        self.finding = f"the model does not fit {board.name}. {' '.join(parts)}"
        super().__init__(f"{self.finding} Use narrower weights, 16-bit state, smaller layers, or a larger board")


def _shortfall(context: Context, board: Board, memory: str, excess: int, exact: bool) -> str:
    sizes = _layer_bytes(context, memory)
    largest = sorted(filter(sizes.get, sizes), key=lambda name: -sizes[name])[:LAYERS_NAMED]
    return (
        f"The board has {_room(board, memory):,} bytes of {memory}: with the test harness it needs "
        f"{'' if exact else 'at least '}{excess:,} more. The largest layers are "
        f"{', '.join(f'{name!r} ({sizes[name]:,})' for name in largest)}."
    )


def _layer_bytes(context: Context, memory: str) -> dict[str, int]:
    return {layer.name: layer.flash_bytes if memory == "flash" else layer.ram_bytes for layer in context.layers}


def _room(board: Board, memory: str) -> int:
    return (board.flash if memory == "flash" else board.ram).bytes


def check_fit(context: Context, board: Board, needs: Mapping[str, int]) -> None:
    """`needs` are lower bounds, by memory."""
    if shortfalls := {memory: over for memory in needs if (over := needs[memory] - _room(board, memory)) > 0}:
        raise DoesNotFitError(context, board, shortfalls, exact=False)


def check_worth_linking(context: Context, board: Board) -> None:
    """Spares a huge model a long compile."""
    needs = {memory: sum(_layer_bytes(context, memory).values()) for memory in MEMORIES}
    if needs["flash"] > LINKED_BYTES_MAX:
        check_fit(context, board, needs)
