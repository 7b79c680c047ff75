"""The Fisher matrix S(Y) written out whole, for a user who wants it as an array."""

import numpy as np

from symlr.machine import cores, require_memory
from symlr.matrices.observed import Observations
from symlr.matrices.operators import mirror, store
from symlr.protocols import Array, ArrayFunction


def score_matrix(score: ArrayFunction, data: Observations, dtype: np.dtype[np.floating]) -> Array:
    """Return S(Y) of symmetric data, with zeros on the diagonal and where Y is missing."""
    require_memory(dtype.itemsize * data.shape[0] * data.shape[1], "The Fisher matrix", "Use SpikedModel.spectrum.")
    space = np.empty(data.shape, dtype)
    store(data, [score], space, cores())
    return mirror(space)
