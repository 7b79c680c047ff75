"""An integral or a sum inside a formula, on arrays."""

from collections.abc import Iterable, Sequence

import numpy as np
import sympy as sp

from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.stable.steps import Steps
from symlr.numerics.batch import integrate
from symlr.precise.evaluate import Scope
from symlr.protocols import Array
from symlr.symbolic.maps.zeros import linear_parts

BATCH = 256  # integrals at a time: each takes about a thousand points
_TOLERANCE = 1e-8  # of the coarse rule; the fine one is then right to rounding, unless the integrand jumps
_WORST_ERROR = 1e-7  # relative; past it the result is nan, for mpmath to take over
_NEGLIGIBLE = 40  # exp(-40) is under the rounding of 1


def landmarks(formulas: Iterable[sp.Expr], x: sp.Symbol, others: Sequence[sp.Symbol], scope: Scope) -> Steps:
    """Return a function of the `others` for the places where a part that is linear in x is zero: peaks and kinks."""
    places = {-b / a for formula in formulas for a, b in linear_parts(formula, x)}
    known = [place for place in sp.ordered(places) if place != 0 and place.free_symbols <= set(others)]
    try:
        return Steps(others, scope).finish(known)
    except NotVectorisableError:
        return Steps(others, scope).finish()


class Accumulated:
    """The integral or the sum of factor × exp(exponent), in the same form. `terms` gives the two."""

    def __init__(self, terms: Steps, hints: Steps, discrete: bool) -> None:
        self._terms, self._hints, self._discrete = terms, hints, discrete
        self._reach = int(max((abs(centre) + 3 * width for centre, width in terms.scope.steps), default=1)) + 2

    def __call__(self, lo: Array, hi: Array, *others: Array) -> tuple[Array, Array, Array]:
        """Return the factor, the exponent and the cancellation. `others` are the terms' arguments after the first."""
        shape = np.broadcast_shapes(*(array.shape for array in (lo, hi, *others)))
        lo, hi, *rest = (np.broadcast_to(array, shape).astype(float).ravel() for array in (lo, hi, *others))
        result = np.full((3, lo.size), np.nan)
        if self._discrete and np.isinf([lo, hi]).all():
            for reach in (self._reach, 3 * self._reach):
                left = np.flatnonzero(np.isnan(result[0]))
                result[:, left] = self._over_few(reach, [array[left] for array in rest])
        left = np.flatnonzero(np.isnan(result[0]))
        for start in range(0, left.size, BATCH):
            batch = left[start : start + BATCH]
            result[:, batch] = self._adaptively(lo[batch], hi[batch], [array[batch] for array in rest])
        return result[0].reshape(shape), result[1].reshape(shape), result[2].reshape(shape)

    def _over_few(self, reach: int, others: list[Array]) -> tuple[Array, Array, Array]:
        """Add the copies of a period near zero, which mostly suffice. It is nan where the outermost still count."""
        total, top, outermost = np.zeros(1), np.full(1, np.finfo(float).min), np.full(1, -np.inf)
        size = np.zeros(1)
        for n in range(-reach, reach + 1):
            factor, exponent = self._terms(np.array(float(n)), *others)
            former, top = top, np.maximum(top, exponent)
            shrink, term = np.exp(former - top), factor * np.exp(exponent - top)
            total, size = total * shrink + term, size * shrink + np.abs(term)
            if abs(n) >= reach - 1:
                outermost = np.maximum(outermost, exponent + np.log(np.abs(factor)))
        return np.where(outermost < top + np.log(np.abs(total)) - _NEGLIGIBLE, total, np.nan), top, size / np.abs(total)

    def _adaptively(self, lo: Array, hi: Array, others: list[Array]) -> tuple[Array, Array, Array]:
        def weight(x: Array, which: Array) -> tuple[Array, Array]:
            factor, exponent, _ = np.broadcast_arrays(*self._terms(x, *(array[which] for array in others)), x)
            return exponent + np.log(np.abs(factor)), np.sign(factor)

        sense = 1 if self._discrete else np.sign(hi - lo)
        lo, hi = (lo, hi) if self._discrete else (np.minimum(lo, hi), np.maximum(lo, hi))
        hints = self._hints(*others)
        log_unit, (total,), (size,), (error,) = integrate(
            weight, lambda signs, _: signs[None], lo, hi, _TOLERANCE, discrete=self._discrete, hints=hints
        )
        return np.where(error <= _WORST_ERROR * size, sense * total, np.nan), log_unit, size / np.abs(total)
