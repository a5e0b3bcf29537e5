"""Which kernels have a twin in assembly, on which core."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from ntc.backend.arm.assembler import Assembler, Function
from ntc.backend.kernels import (
    estimators,
    few,
    kept,
    rows_dsp,
    rows_helium,
    rows_tiled,
    spectrum,
    tiles,
)
from ntc.backend.synapses.few import FewKernel
from ntc.backend.synapses.kept import AddKernel, ChangesKernel
from ntc.backend.synapses.rows import TILE_WORDS, RowKernel
from ntc.backend.synapses.tiles import TileKernel
from ntc.backend.tuning import Tuning
from ntc.ir.c_layer import Kernel
from ntc.ops.encoders.spectrum import BandEnergies, FftPasses, WindowPass
from ntc.ops.estimators.averages import Moments
from ntc.ops.estimators.solver import Sweep


@dataclass(frozen=True)
class TunedKernel(Kernel):
    portable: Kernel  # whose template declares both
    function: Function
    needs: str  # the end of `NAME_USE_...`

    @property
    def helpers(self) -> tuple[str, ...]:
        return self.portable.helpers


@functools.lru_cache(256)
def tuned(kernel: Kernel, tuning: Tuning) -> Kernel:
    """The kernel with its assembly, or as it is if the core has none for it."""
    if not (write := _writer(kernel, tuning)):
        return kernel
    write(assembler := Assembler(tuning.instructions))
    needs = "HELIUM" if isinstance(kernel, RowKernel) and kernel.vectors else tuning.assembly
    return TunedKernel(kernel.name, "kernels/tuned.c.j2", kernel, assembler.finish(), needs).up_to(kernel.loop_max)


def _writer(kernel: Kernel, tuning: Tuning) -> Callable[[Assembler], None] | None:
    if tuning.arm and isinstance(kernel, ChangesKernel):
        return functools.partial(kept.write_changes, kernel)
    if tuning.arm and isinstance(kernel, RowKernel):
        return _row_writer(kernel, tuning)
    if not (tuning.dsp or tuning.thumb1):
        return None
    match kernel:
        case TileKernel() if kernel.multiplies_halves:
            return functools.partial(tiles.write, kernel, tuning.small)
        case FewKernel():
            return functools.partial(few.write, kernel)
        case AddKernel():
            return functools.partial(kept.write_add, kernel)
        case WindowPass() if tuning.dsp and kernel.sample_bits == 16 and kernel.aligned:
            return functools.partial(spectrum.write_window, kernel)
        case FftPasses() if tuning.dsp:
            return functools.partial(spectrum.write_passes, kernel)
        case BandEnergies() if tuning.dsp:
            return functools.partial(spectrum.write_energies, kernel)
        case Sweep() if tuning.dsp:
            return functools.partial(estimators.write_sweep, kernel, tuning.small)
        case Moments() if tuning.dsp:
            return functools.partial(estimators.write_moments, kernel, tuning.small)
    return None


def _row_writer(kernel: RowKernel, tuning: Tuning) -> Callable[[Assembler], None] | None:
    if kernel.vectors:
        return functools.partial(rows_helium.write, kernel)
    short = kernel.words <= TILE_WORDS and kernel.weight_bits > 4 and not kernel.value_bits
    return functools.partial(rows_dsp.write if tuning.dsp and not short else rows_tiled.write, kernel)
