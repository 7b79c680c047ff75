"""The top of a spectrum, from products alone.

ARPACK restarts every twenty products and tests for convergence only then. This Lanczos iteration stops at the first
product that is enough, and restarts only when its basis grows large, as it does for a sparse matrix with many rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal, hessenberg

from symlr.errors import ConvergenceWarning, InputError, warn
from symlr.protocols import Array, Operator

_BASIS_BYTES = 1 << 26  # from which the iteration restarts
_SPARE = 24  # vectors that the basis may hold in any case, beyond twice those that are wanted
_FIRST_ROOM = 48  # vectors, which is enough for an outlier; the room doubles as it fills
_MOST_STEPS, _MOST_STEPS_EACH = 600, 6  # products for a spectrum, and more for each value, before giving up
_TEST_EVERY = 24  # convergence is tested after each such part of the steps so far: 4% of the products may be wasted
_NEAR_ZERO = 1e-3  # of the matrix's size: a smaller value is resolved only as well as one of this size
_INVARIANT = 50  # units in the last place: a residual that is only rounding
_COLUMNS = 1 << 14  # of the basis that are rotated at a time, so that it needs no second copy
_BLOCKS, _EXTRA = 5, 8  # blocks of a block Krylov space, and their vectors beyond those that are wanted
_EXACT_DENSITY = 2500  # values up to which the whole spectrum takes about a second
_PROBES, _NODES = 8, 100  # random starts for the density, and the steps from each


class Spectrum(NamedTuple):
    """Falling eigenvalues or singular values, with unit vectors as columns: one array of them for each side."""

    values: Array
    vectors: list[Array]


class Lanczos:
    """The Lanczos iteration on a symmetric matrix A, or on the smaller Gram matrix of a rectangle.

    The rows of V are orthonormal, and A Vᵀ = Vᵀ T + β v eᵀ for a tridiagonal T, the next vector v, and the last
    coordinate e. So an eigenvector s of T gives one of A, Vᵀ s, with the residual |β s_last|.
    """

    def __init__(self, matrix: Operator, symmetric: bool, rng: np.random.Generator) -> None:
        self._matrix, self._symmetric, self._rng = matrix, symmetric, rng
        self._size, self._is_wide = min(matrix.shape), matrix.shape[0] <= matrix.shape[1]
        self._room = np.empty((0, self._size), matrix.dtype)  # V, and rows to spare
        self._diagonal: list[float] = []  # of T
        self._beside: list[float] = []  # T's next diagonal, and last β
        self._next: Array | None = None  # v before it is normalised; None for a random one
        self._steps = 0

    def top(self, count: int, tolerance: float) -> Spectrum:
        """Return the `count` greatest values, each with a residual below `tolerance` times its size.

        A later call, for more values or a finer tolerance, goes on from the products made so far.
        """
        count, last_step = min(count, self._size), self._steps + _MOST_STEPS + _MOST_STEPS_EACH * count
        capacity = max(_BASIS_BYTES // (self._size * self._room.itemsize), 2 * count + _SPARE, len(self._room))
        due = count + 2 - len(self._diagonal)  # steps until the next test
        while True:
            for _ in range(min(due, self._size - len(self._diagonal))):
                if len(self._diagonal) == capacity:
                    self._restart((capacity + count) // 2)
                self._step(min(capacity, self._size))
            values, inner = self._ritz_pairs(count)
            sizes = np.maximum(np.abs(values), _NEAR_ZERO * np.abs(self._diagonal).max())
            if len(inner) == self._size or (np.abs(self._beside[-1] * inner[-1]) <= tolerance * sizes).all():
                break
            if self._steps >= last_step:
                warn("The top values are too crowded to tell apart, so their vectors may be mixed.", ConvergenceWarning)
                break
            due = 1 + self._steps // _TEST_EVERY
        return self._spectrum(values[::-1], inner[:, ::-1])

    def quadrature(self, steps: int) -> tuple[Array, Array]:
        """Return the nodes and weights of the Gauss rule for the spectral measure of the random start."""
        for _ in range(steps):
            self._step(steps)
        nodes, inner = self._ritz_pairs(steps)
        return nodes, inner[0] ** 2

    def product(self, block: Array) -> Array:
        """Return A times the columns of `block`."""
        if self._symmetric:
            return self._matrix.matmat(block)
        if self._is_wide:
            return self._matrix.matmat(self._matrix.rmatmat(block))
        return self._matrix.rmatmat(self._matrix.matmat(block))

    def _step(self, capacity: int) -> None:
        """Add v to the basis, and find the next: A v, made orthogonal to the whole basis."""
        length = len(self._diagonal)
        if length == len(self._room):
            earlier = self._room
            self._room = np.empty((min(max(2 * length, _FIRST_ROOM), capacity), self._size), earlier.dtype)
            self._room[:length] = earlier
        if (vector := self._next) is None:
            vector = self._rng.standard_normal(self._size)
            vector -= (self._room[:length] @ vector) @ self._room[:length]
        basis = self._room[: length + 1]
        basis[-1] = vector / np.linalg.norm(vector)

        vector = self.product(basis[-1, :, None])[:, 0].astype(basis.dtype)
        alpha = float(vector @ basis[-1])
        vector -= alpha * basis[-1] + self._beside[-1] * basis[-2] if length else alpha * basis[-1]
        vector -= (basis @ vector) @ basis  # in floats, the three-term recurrence alone loses orthogonality
        beta = float(np.linalg.norm(vector))
        if not np.isfinite(beta):
            raise InputError("The matrix has entries too large to multiply. Check the data's scale, or use float64.")

        self._diagonal.append(alpha)
        is_invariant = beta <= _INVARIANT * np.finfo(basis.dtype).eps * np.abs(self._diagonal).max()
        self._beside.append(0.0 if is_invariant else beta)
        self._next, self._steps = None if is_invariant else vector, self._steps + 1

    def _ritz_pairs(self, count: int) -> tuple[Array, Array]:
        """Return the `count` greatest eigenvalues of T, rising, and their vectors as columns."""
        chosen = len(self._diagonal) - count, len(self._diagonal) - 1
        return eigh_tridiagonal(self._diagonal, self._beside[:-1], select="i", select_range=chosen, check_finite=False)

    def _restart(self, kept: int) -> None:
        """Shrink the basis to the span of the top `kept` approximate eigenvectors: a thick restart.

        Among those and v, A is diagonal but for the row and the column of v. A rotation makes it tridiagonal again.
        """
        values, inner = self._ritz_pairs(kept)
        arrow = np.diag(np.append(0.0, values))
        arrow[0, 1:] = arrow[1:, 0] = self._beside[-1] * inner[-1]
        tridiagonal, rotation = hessenberg(arrow, calc_q=True)  # which leaves the first vector, v, as it is
        combinations = (inner @ rotation[1:, :0:-1]).T.astype(self._room.dtype)
        for start in range(0, self._size, _COLUMNS):
            part = self._room[: len(inner), start : start + _COLUMNS]
            part[:kept] = combinations @ part
        self._diagonal, self._beside = np.diag(tridiagonal)[:0:-1].tolist(), np.diag(tridiagonal, -1)[::-1].tolist()

    def _spectrum(self, values: Array, inner: Array) -> Spectrum:
        """Return the matrix's own values and vectors from those of T. A vector's greatest entry is positive."""
        basis = self._room[: len(inner)]
        vectors = (inner.T.astype(basis.dtype) @ basis).T.astype(float)
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
        if self._symmetric:
            return Spectrum(values, [vectors])
        others = (self._matrix.rmatmat if self._is_wide else self._matrix.matmat)(vectors).astype(float)
        others /= np.maximum(np.linalg.norm(others, axis=0), np.finfo(float).tiny)
        return Spectrum(np.sqrt(np.maximum(values, 0)), [vectors, others] if self._is_wide else [others, vectors])


def top(matrix: Operator, count: int, symmetric: bool, tolerance: float, rng: np.random.Generator) -> Spectrum:
    """Return the `count` greatest values, each with a residual below `tolerance` times its size."""
    return Lanczos(matrix, symmetric, rng).top(count, tolerance)


def density(matrix: Operator, symmetric: bool, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the rising spectrum with the share of each value: exact if it is short, else by Lanczos quadrature."""
    size = min(matrix.shape)
    if size <= _EXACT_DENSITY:
        whole = Lanczos(matrix, symmetric, rng).product(np.eye(size))
        values, shares = np.linalg.eigvalsh(whole), np.full(size, 1 / size)
    else:
        rules = [Lanczos(matrix, symmetric, rng).quadrature(_NODES) for _ in range(_PROBES)]
        values = np.unique([nodes for nodes, _ in rules])
        below = np.mean([np.interp(values, nodes, np.cumsum(masses) - masses / 2) for nodes, masses in rules], axis=0)
        shares = np.diff([0, *(below[1:] + below[:-1]) / 2, 1])
    return values if symmetric else np.sqrt(np.maximum(values, 0)), shares


def top_by_blocks(matrix: Operator, count: int, rng: np.random.Generator) -> Spectrum:
    """Return the top singular values roughly, from a few passes over a matrix that is costly to read.

    Outliers come out well, and the edge of a bulk a few percent too low.
    """
    size = matrix.shape[1]
    basis, images = np.empty((size, 0), matrix.dtype), list[Array]()
    block = rng.standard_normal((size, min(count + _EXTRA, size))).astype(matrix.dtype)
    for left in range(_BLOCKS - 1, -1, -1):
        block = np.linalg.qr(np.hstack([basis, block]))[0][:, basis.shape[1] :]
        basis = np.hstack([basis, block])
        images.append(matrix.matmat(block))
        if not left or basis.shape[1] == size:
            break
        block = matrix.rmatmat(images[-1])
    rows, values, columns = np.linalg.svd(np.hstack(images), full_matrices=False)
    return Spectrum(
        values[:count].astype(float), [rows[:, :count].astype(float), basis @ columns[:count].T.astype(float)]
    )
