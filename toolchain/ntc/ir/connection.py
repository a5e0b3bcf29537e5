"""What a layer says of its weights, from which sparsity and synaptic operations are counted."""

from dataclasses import dataclass

import numpy as np

from ntc.ir.arrays import OUT, Array, Ints


@dataclass(frozen=True, eq=False)
class Connection:
    """One matrix or convolution. Biases, pools and one-to-one gains are not connections."""

    source: str  # the layer whose output it weighs
    weights: int  # those of a convolution count once, wherever they are used
    zeros: float  # of the weights; the mean over instances, if they learn
    dense: int  # products in a step, were no weight and no value zero
    fan_out: Ints  # [sources], or [batch, sources] if they learn: the weights, not zero, that each value meets
    variable: str = OUT  # or else spikes that the source keeps inside, read as they stand before the step

    @staticmethod
    def of(source: str, matrix: Array, variable: str = OUT) -> "Connection":
        """`matrix` is [targets, sources], or [batch, targets, sources]."""
        return Connection.sparse(source, matrix.shape[-2], np.count_nonzero(matrix, axis=-2), variable)

    @staticmethod
    def sparse(source: str, targets: int, fan_out: Ints, variable: str = OUT) -> "Connection":
        """As a matrix in which an absent synapse is a zero."""
        size = targets * fan_out.shape[-1]
        return Connection(source, size, size - float(fan_out.sum(axis=-1).mean()), size, fan_out, variable)
