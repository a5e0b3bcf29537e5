"""Refuses a model that does not fit its board."""

from ntc.board_files import Board
from ntc.codegen.context import Context
from ntc.errors import NtcError

LAYERS_NAMED = 3
REMEDIES = {
    "flash": "Use narrower weights (`precision: {weights: 8}`), smaller layers, or a larger board",
    "RAM": "Use smaller layers, or a larger board",
}


def _layer_bytes(context: Context, memory: str) -> dict[str, int]:
    return {layer.name: layer.flash_bytes if memory == "flash" else layer.ram_bytes for layer in context.layers}


def _room(board: Board, memory: str) -> int:
    return (board.flash if memory == "flash" else board.ram).bytes


def too_large(context: Context, board: Board, memory: str, excess: int) -> NtcError:
    sizes = _layer_bytes(context, memory)
    largest = sorted(filter(sizes.get, sizes), key=lambda name: -sizes[name])[:LAYERS_NAMED]
    return NtcError(
        f"the model does not fit {board.name}, which has {_room(board, memory):,} bytes of {memory}: with the "
        f"test harness it needs at least {excess:,} more. Its largest layers are "
        f"{', '.join(f'{name!r} ({sizes[name]:,})' for name in largest)}. {REMEDIES[memory]}"
    )


def check_fit(context: Context, board: Board, needs: dict[str, int] | None = None) -> None:
    """Without the linked sizes in `needs`, a first check of the layers alone, which spares a long compile."""
    for memory in REMEDIES:
        needed = needs[memory] if needs else sum(_layer_bytes(context, memory).values())
        if needed > _room(board, memory):
            raise too_large(context, board, memory, needed - _room(board, memory))
