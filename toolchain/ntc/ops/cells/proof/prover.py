"""What `certify` can say about a layer of cells that is affine between its decisions."""

from ntc.ir.proof import Enclosure, Envelope, Prover, Saturation, Side
from ntc.ops.cells.dynamics import Dynamics
from ntc.ops.cells.form import Form
from ntc.ops.cells.integer import IntCells
from ntc.ops.cells.proof.enclosure import IntegerEnclosure, ReferenceEnclosure
from ntc.ops.cells.proof.envelope import SignedEnvelope
from ntc.ops.cells.proof.integer import IntegerSide
from ntc.ops.cells.proof.reference import Reference
from ntc.ops.cells.ranges import safe_steps


class CellsProver(Prover):
    def __init__(self, dynamics: Dynamics, form: Form, lowered: IntCells, roundoff: float) -> None:
        self.lowered = lowered
        self.reference = Reference(dynamics, form, lowered, roundoff)
        self.integer = IntegerSide(form, lowered, self.reference.only_adds)

    def envelope(self, batch: int) -> Envelope:
        return SignedEnvelope(self.reference, self.integer, batch)

    def enclosure(self, side: Side, batch: int) -> Enclosure:
        return IntegerEnclosure(self.integer, batch) if side == "integer" else ReferenceEnclosure(self.reference, batch)

    def saturations(self) -> list[Saturation]:
        lowered = self.lowered
        safe = safe_steps(lowered.code, [group.currents for group in lowered.synapses], lowered.bounds.checked)
        checks = sorted(lowered.checks.items())
        return [Saturation(lowered.name, name, lowered.limit(check), safe[check.name]) for name, check in checks]

    @property
    def exact(self) -> bool:
        room = self.reference.exact_below
        return (
            room is not None and self.integer.lossless and bool((self.reference.largest_sum(self.lowered) < room).all())
        )
