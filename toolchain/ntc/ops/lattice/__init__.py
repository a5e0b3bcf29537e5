"""The morphogenetic lattice: each node of a graph learns its local law, and a chemical field gates a 3D shape."""

from ntc.ops.lattice.spec import LatticeSpec

__all__ = ["LatticeSpec"]
