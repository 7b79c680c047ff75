"""An entrywise function of a user's data as a matrix that can be multiplied: stored, streamed or sparse."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from symlr.matrices.observed import Observations
from symlr.matrices.operators import Streamed, capacity, store
from symlr.protocols import Array, ArrayFunction, Operator


def stored_operators(
    data: Observations, functions: Sequence[ArrayFunction], dtype: DTypeLike, memory: float, threads: int
) -> list[Operator]:
    """Return functions of the data for many products. Those that do not fit in `memory` bytes are streamed."""
    if data.has_implicit_zeros:
        return [operator(data, function) for function in functions]
    found: list[Operator] = []
    step, size = capacity(data), data.shape[0] * data.shape[1] * np.dtype(dtype).itemsize
    for start in range(0, len(functions), step):
        group, memory = functions[start : start + step], memory - size
        if memory > 0:
            found += store(data, group, np.empty(data.shape, dtype), threads)
        else:
            found += [operator(data, function) for function in group]
    return found


def operator(data: Observations, function: ArrayFunction) -> Operator:
    """Return a function of the data, with 0 in each gap, in no more memory than the data take."""
    if data.masks or not data.has_implicit_zeros:
        return Streamed(data, function, np.float64)
    values = data.values
    has_zeros = values.nnz < data.places  # if not, the function need have no value at 0
    constant = float(function(np.zeros(1, values.dtype))[0]) if has_zeros else 0.0
    seen, rest = ~np.isnan(values.data), values.astype(float)
    rest.data = np.full(len(seen), -constant)
    rest.data[seen] += function(values.data[seen])
    return _SparsePlusConstant(rest + rest.T if data.symmetric else rest, constant, data.symmetric)


class _SparsePlusConstant:
    """f(Y) for a sparse Y: f(0) in every entry, but for a `hollow` diagonal, plus the sparse f(Y) - f(0)."""

    dtype = np.dtype(np.float64)

    def __init__(self, sparse: csr_array, constant: float, hollow: bool) -> None:
        self._sparse, self._constant, self._hollow, self.shape = sparse, constant, hollow, sparse.shape

    def _sums(self, block: Array) -> Array:
        return block.sum(axis=0) - (block if self._hollow else 0)

    def matmat(self, block: Array, /) -> Array:
        return self._sparse @ block + self._constant * self._sums(block)

    def rmatmat(self, block: Array, /) -> Array:
        return self._sparse.T @ block + self._constant * self._sums(block)
