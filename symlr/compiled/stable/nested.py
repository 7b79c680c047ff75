"""An integral or a series inside a formula, on arrays.

The density of ``mod(z + w, 1)`` is the series Σ_n φ(y + n - w). Its term is rewritten as factor × exp(exponent), like
any formula, and the terms are added relative to the greatest exponential. So the total comes in the same form, with
its own cancellation Σ|terms| / |Σ terms|, and the formula around it is rewritten as if the total were a variable.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import sympy as sp

from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.stable.stages import StagedFormula
from symlr.numerics.batch import integrate
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.stable.exponential import Exponential
from symlr.stable.rewriting import Rewriter
from symlr.symbolic.maps.linear import linear_parts

BATCH = 256  # integrals at a time: each takes about a thousand points
# Between two Gauss quadratures of a panel. The finer is then right to rounding, unless the integrand jumps.
_TOLERANCE = 1e-8
_WORST_ERROR = 1e-7  # relative; past it the result is nan, for mpmath to take over
_NEGLIGIBLE = 40  # exp(-40) is under the rounding of 1
_WIDTHS = 3  # the first try at a series covers this many widths of each peak

Total = tuple[Array, Array, Array]  # the factor, the exponent and the cancellation


class ArrayRewriter(Rewriter):
    """The rewriter for formulas in the variables of `staged`, to which it adds a stage for each integral or series."""

    def __init__(self, staged: StagedFormula) -> None:
        super().__init__()
        self.staged = staged
        self._totals: dict[sp.Expr, list[sp.Symbol]] = {}  # the results of each one's stage

    def sibling(self) -> "ArrayRewriter":
        """Return a rewriter that shares the stages of this one, but keeps its cancellations to itself.

        It serves for the formula's derivative, which needs the same integrals. They are then computed only once.
        """
        other = ArrayRewriter(self.staged)
        other._totals = self._totals
        return other

    def total(self, e: sp.Integral | sp.Sum) -> Exponential:
        """Return the variables that hold an integral or a series, and note its cancellation."""
        if e not in self._totals:
            self._totals[e] = self._add_total(self.staged.with_roots_staged(e))
        factor, exponent, cancellation = self._totals[e]
        self.cancellations.append(cancellation)
        return Exponential(factor, exponent)

    def _add_total(self, e: sp.Integral | sp.Sum) -> list[sp.Symbol]:
        """Add the stage that computes an integral or a series, and return its three variables.

        The term gets a rewriter of its own, in which the variable of integration is one more argument. A multiple
        integral is taken one variable at a time, from the outside.
        """
        *inner_limits, (x, lo, hi) = e.limits
        term = e.func(e.function, *inner_limits) if inner_limits else e.function
        others, scope = list(sp.ordered(e.free_symbols)), self.staged.scope
        inner = ArrayRewriter(StagedFormula([x, *others], scope))
        terms = inner.staged.finish(inner.scaled(term))
        routine = _Accumulation(terms, landmarks([term], x, others, scope), isinstance(e, sp.Sum))
        return self.staged.add_stage(routine, [lo, hi, *others], count=3)


def landmarks(formulas: Iterable[sp.Expr], x: sp.Symbol, others: Sequence[sp.Symbol], scope: Scope) -> StagedFormula:
    """Return the places where the formulas may have a peak or a kink in x, as a function of the `others`.

    They are the zeros of the parts that are linear in x: x = y - w for exp(-(x + w - y)²). A quadrature starts there.
    """
    places = {-b / a for formula in formulas for a, b in linear_parts(formula, x)}
    known = [place for place in sp.ordered(places) if place != 0 and place.free_symbols <= set(others)]
    try:
        return StagedFormula(others, scope).finish(known)
    except NotVectorisableError:
        return StagedFormula(others, scope).finish()


class _Accumulation:
    """The integral or the sum over x of factor × exp(exponent). `terms` gives the two, from x and other arguments.

    A series over all integers is first tried with a few terms about zero, which is quick and mostly enough: the wrapped
    normal density needs about a dozen. Whatever is left goes to the adaptive rule of `numerics.batch`, whose first
    panels have their edges at the `landmarks`.
    """

    def __init__(self, terms: StagedFormula, landmarks: StagedFormula, discrete: bool) -> None:
        self._terms, self._landmarks, self._discrete = terms, landmarks, discrete
        # The terms on each side of zero that a series over all integers mostly needs. Its two outermost are a check.
        self._reach = (
            int(max((abs(centre) + _WIDTHS * width for centre, width in terms.scope.sum_peaks), default=1)) + 2
        )

    def __call__(self, lo: Array, hi: Array, *others: Array) -> Total:
        """Return the totals between the limits. A factor is nan where its total is unsure."""
        shape = np.broadcast_shapes(*(array.shape for array in (lo, hi, *others)))
        lo, hi, *rest = (np.broadcast_to(array, shape).astype(float).ravel() for array in (lo, hi, *others))
        result = np.full((3, lo.size), np.nan)
        if self._discrete and np.isinf([lo, hi]).all():
            for reach in (self._reach, 3 * self._reach):
                remaining = np.flatnonzero(np.isnan(result[0]))
                result[:, remaining] = self._near_zero(reach, [array[remaining] for array in rest])
        remaining = np.flatnonzero(np.isnan(result[0]))
        for start in range(0, remaining.size, BATCH):
            batch = remaining[start : start + BATCH]
            result[:, batch] = self._adaptively(lo[batch], hi[batch], [array[batch] for array in rest])
        factor, exponent, cancellation = result.reshape(3, *shape)
        return factor, exponent, cancellation

    def _near_zero(self, reach: int, others: list[Array]) -> Total:
        """Add the terms from -reach to reach. The total is nan where the outermost still count.

        The terms are added one at a time, so as not to hold an array for each. Whenever a greater exponent turns up,
        the running total is rescaled to it.
        """
        total, moduli = np.zeros(1), np.zeros(1)  # both in units of exp(top)
        top = np.full(1, np.finfo(float).min)
        outermost = np.full(1, -np.inf)  # the logarithm of the greatest of the outermost terms
        for n in range(-reach, reach + 1):
            factor, exponent = self._terms(np.array(float(n)), *others)
            former, top = top, np.maximum(top, exponent)
            rescale, term = np.exp(former - top), factor * np.exp(exponent - top)
            total = total * rescale + term
            moduli = moduli * rescale + np.abs(term)
            if abs(n) >= reach - 1:
                outermost = np.maximum(outermost, exponent + np.log(np.abs(factor)))
        has_converged = outermost < top + np.log(np.abs(total)) - _NEGLIGIBLE
        return np.where(has_converged, total, np.nan), top, moduli / np.abs(total)

    def _adaptively(self, lo: Array, hi: Array, others: list[Array]) -> Total:
        """Find the peaks of each integrand or series, and add it up around them."""

        def log_and_sign(x: Array, which: Array) -> tuple[Array, Array]:
            """Return log |term| and its sign at each x, which belongs to the integral that `which` numbers."""
            terms = self._terms(x, *(array[which] for array in others))
            factor, exponent, _ = np.broadcast_arrays(*terms, x)  # a constant term takes the shape of x
            return exponent + np.log(np.abs(factor)), np.sign(factor)

        direction = np.ones(1)
        if not self._discrete:  # an integral from right to left changes its sign, while such a series is empty
            direction = np.sign(hi - lo)
            lo, hi = np.minimum(lo, hi), np.maximum(lo, hi)

        def signed(signs: Array, _: Array) -> Array:
            """Return the one function that is integrated against the modulus: the sign."""
            return signs[None]

        places = self._landmarks(*others)
        exponent, (total,), (moduli,), (error,) = integrate(
            log_and_sign, signed, lo, hi, _TOLERANCE, discrete=self._discrete, hints=places
        )
        return np.where(error <= _WORST_ERROR * moduli, direction * total, np.nan), exponent, moduli / np.abs(total)
