"""Which layers get `backend/kernels/settle.py`, which adds the sums of the touched positions to their membranes."""

from dataclasses import dataclass

import numpy as np

from ntc.backend.cells.resting import Resting
from ntc.backend.layout import scratch_struct
from ntc.backend.synapses.plan import LANE_MAX
from ntc.backend.synapses.scatter import ByPosition
from ntc.ir.c_layer import Constant, Kernel
from ntc.ir.formats import Format

CHANNELS_MAX = 64  # each takes some 50 bytes of code


@dataclass(frozen=True)
class SettleKernel(Kernel):
    rows: int
    columns: int
    channels: int
    cells: int  # of one position
    short_scales: bool  # two share a word
    event_shift: int  # log2 of an event's bytes
    ends_offset: int  # bytes into the scratch; the marks lie just before

    def scales(self, plan: ByPosition) -> Constant:
        scales = plan.synapses.scales[:: self.rows * self.columns]
        if self.short_scales:
            return Constant((scales[::2] + (scales[1::2] << 16)).astype(np.int32), "the scales again, two to a word")
        return Constant(scales.astype(np.int32), "the scales again, side by side")


def settle_kernel(cell: Resting, plan: ByPosition, output: Format) -> SettleKernel | None:
    """None for the layers that are left to the C compiler."""
    channels, rows, columns = plan.group_outputs, plan.window.rows.outputs, plan.window.columns.outputs
    if not plan.lanes or plan.widened or plan.mark_shift or channels % 2 or channels > CHANNELS_MAX:
        return None
    thresholds = cell.spike.threshold
    if not cell.never_negative or plan.synapses.shift or output.value_bits > 16 or (thresholds != thresholds[0]).any():
        return None
    short, shift = bool(plan.synapses.scales.max() <= LANE_MAX), 2 if output.value_bits else 1
    name = f"settle_{channels}x{rows}x{columns}_s{16 if short else 32}_e{8 << shift}"
    ends = scratch_struct(plan.scratch()).offset("ends")
    return SettleKernel(name, "kernels/settle.c.j2", rows, columns, channels, plan.channels, short, shift, ends)
