"""A kernel that exists only in assembly. Its caller holds the portable code, for where `NAME_USE_...` is undefined."""

from dataclasses import dataclass, field

from ntc.backend.arm.assembler import Function
from ntc.ir.c_layer import Kernel


@dataclass(frozen=True)
class AssemblyKernel(Kernel):
    template: str = field(default="kernels/assembly.c.j2", init=False)
    purpose: str  # the comment on its declaration, which may have several lines
    parameters: tuple[str, ...]  # as C declares them
    function: Function
    returns: str = "void"
