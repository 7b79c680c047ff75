"""An integral or a series inside a formula, on arrays.

The density of ``mod(z + w, 1)`` is the series Σ_n φ(y + n - w). Its term is rewritten as factor × exp(exponent), like
any formula, and the terms are added relative to the greatest exponential. So the total comes in the same form, with
its own cancellation Σ|terms| / |Σ terms|, and the formula around it is rewritten as if the total were a variable.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import sympy as sp

from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.stable.stages import StagedFormula
from symlr.compiled.stable.tiles import Tiled, Totals
from symlr.language.symbols import y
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
_NEGLIGIBLE = 4e-18  # a share of the total that is under its rounding
_REACH_OF_A_COUNT = 12  # terms on each side: enough for a count with added normal noise of deviation 1
_WINDOWS_AT_ONCE = 600  # so that their terms stay in the cache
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
        arguments = others
        if not others:  # a constant, whose stage still needs an array to take its shape from
            others, arguments = [sp.Dummy()], [sp.S.Zero]
        inner = ArrayRewriter(StagedFormula([x, *others], scope))
        terms = inner.staged.finish(inner.scaled(term))
        limits = StagedFormula(others, scope).finish([lo], [hi])
        hints = landmarks([term], x, others, scope)
        centre = None
        if isinstance(e, sp.Sum) and (count := count_at_output(e)) is not None:
            with suppress(NotVectorisableError):
                centre = StagedFormula(others, scope).finish([count])
        totals = _Accumulation(terms, limits, hints, centre, isinstance(e, sp.Sum))
        return self.staged.add_stage(partial(_in_any_shape, Tiled(totals)), arguments, count=3)


def _in_any_shape(totals: Totals, *arrays: Array) -> list[Array]:
    """Return the factors, the exponents and the cancellations at broadcast arrays, by a function of flat ones."""
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    flat = [np.broadcast_to(array, shape).astype(float).ravel() for array in arrays]
    return list(totals(*flat).reshape(3, *shape))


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


def count_at_output(e: sp.Sum) -> sp.Expr | None:
    """Return the index near which a series has its greatest terms, if y tells one: it is y in Σ p(n) φ(y - n)."""
    n, first, last = e.limits[-1]
    places = {-b / a for a, b in linear_parts(e.function, n) if b.has(y)}
    if len(places) != 1 or not sp.Tuple(*places).free_symbols <= e.free_symbols:
        return None
    count = sp.floor(places.pop() + sp.S.Half, evaluate=False)
    if not first.is_infinite:
        count = sp.Max(count, sp.ceiling(first), evaluate=False)
    if not last.is_infinite:
        count = sp.Min(count, sp.floor(last), evaluate=False)
    return count


class _Accumulation:
    """The integral or the sum over x of factor × exp(exponent). `terms` gives the two, from x and other arguments.

    A series is first tried with a few terms, which is quick and mostly enough. Those of a series over all integers lie
    about zero: the wrapped normal density needs about a dozen. Those of any other lie about its `centre`, if it has
    one. Whatever is left goes to the adaptive rule of `numerics.batch`, whose first panels have their edges at the
    `landmarks`.
    """

    def __init__(
        self,
        terms: StagedFormula,
        limits: StagedFormula,
        landmarks: StagedFormula,
        centre: StagedFormula | None,
        discrete: bool,
    ) -> None:
        self._terms, self._limits, self._landmarks, self._discrete = terms, limits, landmarks, discrete
        self._centre = centre
        # The terms on each side of zero that a series over all integers mostly needs. Its two outermost are a check.
        self._reach = (
            int(max((abs(centre) + _WIDTHS * width for centre, width in terms.scope.sum_peaks), default=1)) + 2
        )

    def __call__(self, *others: Array) -> Array:
        """Return the three parts of each `Total` as rows, at flat arrays. A factor is nan where its total is unsure."""
        lo, hi = (np.broadcast_to(limit, others[0].shape).astype(float) for limit in self._limits(*others))
        result = np.full((3, lo.size), np.nan)
        for centre, reach in self._windows(lo, hi, others):
            left = np.flatnonzero(np.isnan(result[0]))
            for start in range(0, left.size, _WINDOWS_AT_ONCE):
                batch = left[start : start + _WINDOWS_AT_ONCE]
                steps = centre[batch] + np.arange(-reach, reach + 1)[:, None]
                result[:, batch] = self._in_window(steps, lo[batch], hi[batch], [array[batch] for array in others])
        left = np.flatnonzero(np.isnan(result[0]))
        for start in range(0, left.size, BATCH):
            batch = left[start : start + BATCH]
            result[:, batch] = self._adaptively(lo[batch], hi[batch], [array[batch] for array in others])
        return result

    def _windows(self, lo: Array, hi: Array, others: Sequence[Array]) -> list[tuple[Array, int]]:
        """Return the runs of terms to try for a series: the middle of each, and its terms on each side of that."""
        if not self._discrete:
            return []
        if np.isinf([lo, hi]).all():
            centre, reach = np.zeros(lo.size), self._reach
        elif self._centre is not None:
            centre, reach = np.broadcast_to(self._centre(*others)[0], lo.shape), _REACH_OF_A_COUNT
        else:  # with several peaks, or none in sight, one window could miss the greatest
            return []
        return [(centre, reach), (centre, 3 * reach)]

    def _in_window(self, steps: Array, lo: Array, hi: Array, others: list[Array]) -> Total:
        """Add the terms at a column of `steps` for each series. A total is nan where its outermost terms count."""
        inside = np.clip(steps, np.ceil(lo), np.floor(hi))
        factors, exponents, _ = np.broadcast_arrays(*self._terms(inside, *others), steps)
        exponents = np.where((steps >= lo) & (steps <= hi), exponents, -np.inf)
        top = exponents.max(axis=0)
        terms = factors * np.exp(exponents - top)
        total, moduli = terms.sum(axis=0), np.abs(terms)
        has_converged = moduli[[0, 1, -2, -1]].max(axis=0) < _NEGLIGIBLE * np.abs(total)
        return np.where(has_converged, total, np.nan), top, moduli.sum(axis=0) / np.abs(total)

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
