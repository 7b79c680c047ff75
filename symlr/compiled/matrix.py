"""An information matrix and its scores as functions of arrays of parameters, for a sampler or a design of experiments.

For gamma(a, theta), `MatrixFunction` takes arrays a and theta, and returns [[ψ′(a), 1/theta], [1/theta, a/theta²]] in
its last two axes. Every formula goes through `Stable`, so it keeps its digits in the tails.
"""

from collections.abc import Sequence

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symlr.compiled.stable.function import Stable
from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import y
from symlr.precise.quadrature import Peak
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.cases import as_expression
from symlr.symbolic.parametric.matrix import MatrixDerivation

_AGREEMENT = 1e-8  # with quadrature in mpmath at the probe, and of the total probability with 1
_SINGULAR = 1e-10  # an eigenvalue of the scores' correlations below which the inverse would have under six digits


class _Arguments:
    """Reads the free parameters of a call, by position or by name."""

    def __init__(self, derived: MatrixDerivation) -> None:
        self.symbols = derived.free
        self._names = [symbol.name for symbol in self.symbols]
        holds = sp.Piecewise((1, sp.And(*derived.assumptions)), (0, True))
        self._holds = Stable(holds, self.symbols, Scope(), floor=np.inf) if derived.assumptions else None  # 0 or 1

    def read(self, values: Sequence[ArrayLike], named: dict[str, ArrayLike]) -> list[Array]:
        """Return one array of floats for each parameter."""
        given = dict(zip(self._names, values, strict=False)) | named
        if len(values) + len(named) != len(self._names) or set(given) != set(self._names):
            raise InputError(f"The function takes one value or array for each of: {', '.join(self._names)}.")
        return [np.asarray(given[name], float) for name in self._names]

    def admitted(self, arrays: Sequence[Array]) -> Array:
        """Return where the parameters make a law that meets the assumptions."""
        admitted = np.ones(np.broadcast_shapes(*(array.shape for array in arrays)), bool)
        for array, symbol in zip(arrays, self.symbols, strict=True):
            admitted &= np.isfinite(array)
            if symbol.is_positive:
                admitted &= array > 0
            if symbol.is_negative:
                admitted &= array < 0
            if symbol.is_integer:
                admitted &= array == np.round(array)
        if self._holds is not None:
            admitted &= self._holds(*map(np.atleast_1d, arrays)).reshape(admitted.shape) == 1
        return admitted


def _scope(derived: MatrixDerivation) -> Scope:
    """Say where integrals have mass: as at the probe, and at 0 ± 1. `Stable` adds places that move with θ."""
    return Scope({}, [*derived.probe.peaks, Peak(0.0, 1.0)], derived.probe.sum_peaks)


class MatrixFunction:
    """I(θ), its inverse, or √det I. It is nan where that does not exist, as outside the parameter space."""

    def __init__(self, derived: MatrixDerivation, quantity: str) -> None:
        self._arguments, self._quantity, self._size = _Arguments(derived), quantity, len(derived.wrt)
        symbols, scope = derived.free, _scope(derived)
        self._entries = {pair: Stable(derived.matrix[pair], symbols, scope) for pair in derived.moments.pairs}
        is_infinite = sp.Piecewise((1, derived.where_infinite()), (0, True))
        self._is_infinite = Stable(is_infinite, symbols, Scope(), floor=np.inf)
        self._mass = None
        if not is_closed(derived.matrix):
            ones = [sp.S.One] * len(derived.derivation.strata)
            self._mass = Stable(derived.derivation.written_mean(ones).total, symbols, scope)

        at_probe = self._matrix([np.array([float(derived.probe.values[symbol])]) for symbol in symbols])[0]
        if not all(derived.moments.error(pair, at_probe[pair]) < _AGREEMENT for pair in derived.moments.pairs):
            raise UndecidedError(
                "The matrix failed its check on arrays, so no function is returned. Use the matrix's subs."
            )

    def __call__(self, *values: ArrayLike, **named: ArrayLike) -> Array:
        """Return the quantity at each point; a matrix lies in the last two axes."""
        arrays = np.broadcast_arrays(*self._arguments.read(values, named))
        admitted = self._arguments.admitted(arrays)
        found = self._from_matrix(self._matrix([array[admitted] for array in arrays]))
        result = np.full(admitted.shape + found.shape[1:], np.nan)
        result[admitted] = found
        return result[()]

    def _matrix(self, columns: Sequence[Array]) -> Array:
        matrix = np.empty((len(columns[0]), self._size, self._size))
        if not matrix.size:
            return matrix
        # A quadrature that finds all the probability has not missed a peak.
        if self._mass is not None and not np.all(np.abs(self._mass(*columns) - 1) < _AGREEMENT):
            raise UndecidedError(
                "At some of these values the quadrature misses part of the law. Use the matrix's subs."
            )
        for (a, b), entry in self._entries.items():
            matrix[:, a, b] = matrix[:, b, a] = entry(*columns)
        matrix[self._is_infinite(*columns) == 1] = (
            np.nan
        )  # a formula runs on past the point where its integral diverges
        return matrix

    def _from_matrix(self, matrix: Array) -> Array:
        if self._quantity == "inverse":
            return _inverses(matrix)
        if self._quantity == "jeffreys":
            with np.errstate(invalid="ignore"):
                return np.sqrt(np.maximum(np.linalg.det(matrix), 0))
        return matrix


def _inverses(matrices: Array) -> Array:
    """Invert each matrix; nan for one that is singular within rounding, in whatever units its parameters are."""
    with np.errstate(all="ignore"):
        deviations = np.sqrt(np.einsum("nii->ni", matrices))
        units = deviations[:, :, None] * deviations[:, None, :]
        correlations = matrices / units
    is_regular = np.isfinite(correlations).all(axis=(1, 2))
    is_regular[is_regular] = np.linalg.eigvalsh(correlations[is_regular])[:, 0] > _SINGULAR
    inverses = np.full(matrices.shape, np.nan)
    inverses[is_regular] = np.linalg.inv(correlations[is_regular]) / units[is_regular]
    return inverses


class ScoresFunction:
    """The scores at possible outputs y, along the last axis."""

    def __init__(self, derived: MatrixDerivation) -> None:
        self._arguments = _Arguments(derived)
        variables = [y, *derived.free]
        self._scores = [Stable(as_expression(score), variables, _scope(derived)) for score in derived.scores]

    def __call__(self, outputs: ArrayLike, /, *values: ArrayLike, **named: ArrayLike) -> Array:
        """Return ∂ log p/∂θ_a for each a; nan outside the parameter space. That y is possible is not checked."""
        arrays = np.broadcast_arrays(np.asarray(outputs, float), *self._arguments.read(values, named))
        admitted = np.broadcast_to(self._arguments.admitted(arrays[1:]), arrays[0].shape)
        result = np.full((*admitted.shape, len(self._scores)), np.nan)
        if admitted.any():
            columns = [array[admitted] for array in arrays]
            result[admitted] = np.stack([score(*columns) for score in self._scores], axis=-1)
        return result
