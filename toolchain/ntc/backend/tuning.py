"""What kernels and layouts are chosen by. It changes no bit of a result."""

from dataclasses import dataclass
from typing import Literal

from ntc_hil.virtual.flash import Flash

Optimize = Literal["speed", "size"]


@dataclass(frozen=True)
class InstructionSet:
    """What a family of cores offers. A file in boards/cores names one of `INSTRUCTION_SETS`."""

    thumb: Literal[0, 1, 2] = 0  # which of Arm's two encodings the assembly takes; 0 for any other core
    dsp: bool = False  # Arm's arithmetic on halves and bytes of a word
    vectors: bool = False  # Arm's Helium


INSTRUCTION_SETS = {
    "any": InstructionSet(),
    "thumb1": InstructionSet(thumb=1),
    "thumb2": InstructionSet(thumb=2),
    "dsp": InstructionSet(thumb=2, dsp=True),
    "helium": InstructionSet(thumb=2, dsp=True, vectors=True),
}


@dataclass(frozen=True)
class Memory:
    """What a board's memory costs and offers. The default is as fast as the core."""

    flash: Flash | None = None  # None if it has no wait states
    ram_bytes: int = 0
    copy_bytes: int = 0  # parameters are copied to RAM while the model, with them, takes no more
    code_section: str | None = None  # that the board's linker copies to RAM, if code runs faster there


@dataclass(frozen=True)
class Tuning:
    instructions: InstructionSet = INSTRUCTION_SETS["any"]
    optimize: Optimize = "speed"
    memory: Memory = Memory()

    @property
    def flash(self) -> Flash | None:
        """With it, each struct of parameters starts on a line."""
        return self.memory.flash

    @property
    def arm(self) -> bool:
        """Whether there is assembly for the core. If not, layers take the plain layouts of portable C."""
        return self.instructions.thumb > 0

    @property
    def thumb1(self) -> bool:
        return self.instructions.thumb == 1

    @property
    def dsp(self) -> bool:
        return self.instructions.dsp

    @property
    def vectors(self) -> bool:
        return self.instructions.vectors

    @property
    def assembly(self) -> str:
        """The end of `NAME_USE_...`, the macro that is defined where the C compiler can take the assembly."""
        return "DSP" if self.dsp else f"THUMB{self.instructions.thumb}"

    @property
    def small(self) -> bool:
        return self.optimize == "size"
