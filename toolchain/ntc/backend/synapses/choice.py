"""Chooses how a set of synapses is summed, by the estimated cost of each way that is exact for it."""

from ntc.backend.synapses.compressed import Compressed
from ntc.backend.synapses.kept import Kept
from ntc.backend.synapses.plan import Dense, OneToOne, SynapsesInC
from ntc.backend.synapses.rows import Rows
from ntc.backend.synapses.scatter import ByPosition, Scatter
from ntc.backend.synapses.tiles import PairedTiles, Tiles
from ntc.backend.tuning import Tuning
from ntc.ops.synapses.model import IntSynapses

FLASH_WORTH = 1.25  # the slowdown that is accepted for half the flash or less


def plan(synapses: IntSynapses, tag: str, tuning: Tuning) -> SynapsesInC:
    if synapses.window:
        packed = ByPosition(tag, synapses, tuning)
        return packed if packed.applies and tuning.arm else Scatter(tag, synapses, tuning)
    if synapses.weights.ndim == 1:
        return OneToOne(tag, synapses, tuning)
    tiles, compressed = Tiles(tag, synapses, tuning), Compressed(tag, synapses, tuning)
    if not tuning.arm:
        # The code of tiles does not depend on the weights, so networks of one shape share it. It yields only to a
        # quarter of the flash, as for synapses with delays.
        return compressed if compressed.halves(tiles.flash_bytes // 2) else tiles
    rows, paired = Rows(tag, synapses, tuning), PairedTiles(tag, synapses, tuning)
    dense: Dense = rows if rows.applies else tiles
    if paired.applies and paired.cycles < dense.cycles:
        dense = paired
    if compressed.halves(dense.flash_bytes) and (tuning.small or compressed.cycles <= dense.cycles * FLASH_WORTH):
        return compressed
    if tuning.small or not synapses.traffic:
        return dense
    kept = Kept(tag, synapses, tuning, dense, synapses.traffic())
    return kept if kept.pays else dense
