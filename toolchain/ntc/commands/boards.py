import os

from ntc.board_files import Board, built_in_boards, load_board
from ntc.commands.result import PathName, Result
from ntc.targets import target_names


def boards(*own: PathName) -> Result:
    """List the targets, and the built-in boards or else those given, with how far each has been tested."""
    listed = [load_board(os.fspath(name)) for name in own] or built_in_boards()
    lines = []
    for board in listed:
        memory = f"{board.flash.bytes // 1024:,} KiB flash, {board.ram.bytes // 1024:,} KiB RAM"
        lines.append((board.name, f"{board.title}: {board.core} at {board.clock_hz / 1e6:g} MHz, {memory}"))
        lines.append(("", f"  {board.tested}"))
    facts = {"targets": target_names(), "boards": [_facts(board) for board in listed]}
    return Result(True, facts, [*lines, ("targets", ", ".join(target_names()))])


def _facts(board: Board) -> dict[str, object]:
    return {
        **board.model_dump(include={"name", "title", "core", "clock_hz", "tested"}),
        "flash_bytes": board.flash.bytes,
        "ram_bytes": board.ram.bytes,
        "qemu": board.qemu and board.qemu.machine,
        "platformio": board.platformio and board.platformio.platform,
    }
