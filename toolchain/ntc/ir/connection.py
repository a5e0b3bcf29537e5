"""What a layer says of its weights, from which sparsity and synaptic operations are counted."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import Array, Ints


@dataclass(frozen=True, eq=False)
class Connection:
    """One matrix or convolution. Biases, pools and one-to-one gains are not connections."""

    source: str  # the layer whose output it weighs
    weights: int  # those of a convolution count once, wherever they are used
    zeros: float  # of the weights; the mean over instances, if they learn
    dense: int  # products in a step, were no weight and no value zero
    fan_out: Ints  # [sources], or [batch, sources] if they learn: the weights, not zero, that each value meets

    @staticmethod
    def of(source: str, matrix: Array) -> "Connection":
        """`matrix` is [targets, sources], or [batch, targets, sources]. An absent synapse is a zero."""
        targets, sources = matrix.shape[-2:]
        fan_out, size = np.count_nonzero(matrix, axis=-2), targets * sources
        return Connection(source, size, size - float(fan_out.sum(axis=-1).mean()), size, fan_out)
