"""Chooses how a set of synapses is summed, by the estimated cost of each way that is exact for it."""

from dataclasses import replace

from ntc.backend.synapses.compressed import Compressed
from ntc.backend.synapses.few import Few
from ntc.backend.synapses.kept import Kept
from ntc.backend.synapses.plan import Dense, OneToOne, SynapsesInC
from ntc.backend.synapses.rows import Rows
from ntc.backend.synapses.tiles import PairedTiles, Tiles
from ntc.backend.tuning import Tuning
from ntc.ops.synapses.model import IntSynapses

FLASH_WORTH = 1.25  # the slowdown that is accepted for half the flash or less
WIDENED_MAX = 4096  # 4-bit weights that take a byte each if that is faster. It costs no more flash than a kernel does.


def plan(synapses: IntSynapses, tag: str, tuning: Tuning) -> SynapsesInC:
    if synapses.weights.ndim == 1:
        return OneToOne(tag, synapses, tuning)
    tiles, compressed = Tiles(tag, synapses, tuning), Compressed(tag, synapses, tuning)
    if not tuning.arm:
        # The code of tiles does not depend on the weights, so networks of one shape share it. It yields only to a
        # quarter of the flash, as for synapses with delays.
        return compressed if compressed.halves(tiles.flash_bytes // 2) else tiles
    dense = _fastest(synapses, tag, tuning)
    if compressed.halves(dense.flash_bytes) and (tuning.small or compressed.cycles <= dense.cycles * FLASH_WORTH):
        return compressed
    if synapses.bits == 4 and synapses.weights.size <= WIDENED_MAX and not tuning.small:
        dense = min(dense, _fastest(replace(synapses, bits=8), tag, tuning), key=lambda way: way.cycles)
    if synapses.traffic and not tuning.small:
        kept = Kept(tag, dense.synapses, tuning, dense, synapses.traffic())
        if kept.pays:
            return kept
    # For so few sources, a byte to a weight costs no more flash than a neuron's scale and bias do.
    few = Few(tag, replace(synapses, bits=8) if synapses.bits == 4 and not tuning.small else synapses, tuning)
    return few if few.applies else dense


def _fastest(synapses: IntSynapses, tag: str, tuning: Tuning) -> Dense:
    rows, paired = Rows(tag, synapses, tuning), PairedTiles(tag, synapses, tuning)
    dense: Dense = Tiles(tag, synapses, tuning)
    if rows.applies and (not rows.refill_cycles or rows.cycles + rows.refill_cycles < dense.cycles):
        dense = rows
    return paired if paired.applies and paired.cycles < dense.cycles else dense
