"""The covariance's factor R is upper triangular, and is stored as its `diagonal` and the rows of the rest, `upper`.

C has no empty arrays, so the `upper` of a single feature holds one value that means nothing.
"""

import numpy as np

from ntc.ir.arrays import Array, State


def unpacked(state: State) -> Array:
    """R, [batch, features, features]."""
    diagonal = state["diagonal"]
    rows, columns = np.triu_indices(diagonal.shape[1], 1)
    root = diagonal[:, :, None] * np.eye(diagonal.shape[1], dtype=diagonal.dtype)
    root[:, rows, columns] = state["upper"][:, : len(rows)]
    return np.asarray(root)


def packed(root: Array) -> State:
    rows, columns = np.triu_indices(root.shape[1], 1)
    diagonal = root.diagonal(0, 1, 2)
    return {"diagonal": diagonal, "upper": root[:, rows, columns]} if len(rows) else {"diagonal": diagonal}


def upper_length(features: int) -> int:
    return max(features * (features - 1) // 2, 1)
