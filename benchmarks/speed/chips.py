"""The chips that the contenders are timed on."""

from dataclasses import dataclass

from ntc.backend.tuning import Memory
from ntc.board_files import load_board


@dataclass(frozen=True)
class Chip:
    title: str
    core: str
    memory: Memory

    @staticmethod
    def of(title: str, board: str) -> "Chip":
        facts = load_board(board)
        return Chip(title, facts.core, facts.memory)


CHIPS = {
    "m4": Chip("M4, zero waits", "cortex-m4", Memory()),
    "f446": Chip.of("F446", "nucleo_f446re"),
    "rp2040": Chip.of("RP2040", "pico"),
}
