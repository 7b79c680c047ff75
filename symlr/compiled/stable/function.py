"""A formula on arrays that knows when floats fail it, and then takes a slower route.

The routes are float32, float64 and mpmath. The first two evaluate the formula as `symlr.stable` rewrites it, which
comes with a *cancellation* for each of its sums: Σ|terms| / |Σ terms|, the factor by which the sum magnifies the
rounding of its terms. An entry goes to the next route if its value is not finite, or if a cancellation is too large.
On first use each route is also compared with the next at a few entries, and dropped if it is wrong.
One loss is not seen: a logarithm near zero that no rule mends has only absolute accuracy.

The score of ``sign(z + w - t)`` at y = 1 is the normal hazard at t. As it stands it is 0/0 from t = 39 on:

>>> t = sp.Symbol("t", real=True)
>>> hazard = sp.sqrt(2 / sp.pi) * sp.exp(-(t**2) / 2) / (1 - sp.erf(t / sp.sqrt(2)))
>>> Stable(hazard, [t], Scope())(np.array([0.0, 100.0])).round(4).tolist()
[0.7979, 100.01]
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import sympy as sp

from symlr.compiled.formula import Exact, NotVectorisableError
from symlr.compiled.stable.derivatives import derivative, log_derivative
from symlr.compiled.stable.nested import ArrayRewriter
from symlr.compiled.stable.stages import StagedFormula
from symlr.language.symbols import w
from symlr.numerics.entrywise import Entrywise, chosen, once_each, patched
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.stable.exponential import sign_of
from symlr.stable.identities import with_named_functions
from symlr.stable.nodes import Select
from symlr.symbolic.algebra.implicit import is_closed

# The greatest cancellation that is accepted. It leaves five digits of a float32, and twelve of a float64.
_WORST_CANCELLATION = {"float32": 100.0, "float64": 1e4}
# Past this a sum has under three digits left, and a result that divides by it says nothing of its own size.
_TOTAL_CANCELLATION = {"float32": 1e4, "float64": 1e13}
_AGREEMENT = {"float32": 1e-4, "float64": 1e-6}  # with the next route; a wrong form misses by far more
_FLOAT32_CHECKS = 65  # entries that are compared with float64, which is cheap
_NEAR_ZERO = 1e-40  # a signal at which to take a formula that is 0/0 at w = 0, as sin(w)/w is
_SPACING = 1e-4  # of a difference quotient of the fourth order, whose error is then about 1e-11
_STENCIL = {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12}  # its weight at each multiple of the spacing


class Stable:
    """A formula as a function of arrays, one for each variable. They are broadcast, and share one precision.

    Parameters
    ----------
    floor
        The size below which the result's error may be absolute. A score passes through zero, where its terms must
        cancel and where nobody needs its relative digits. With infinity, no cancellation counts.

    Attributes
    ----------
    plain
        The float32 route as one sympy formula that is nan where it is unsure, for a compiled loop. It is None if the
        route is more than a formula, as when it finds roots or integrates.
    """

    def __init__(self, formula: sp.Expr, variables: Sequence[sp.Symbol], scope: Scope, floor: float = 0.0) -> None:
        self._variables, self._floor = list(variables), floor
        self._exact = Exact(self._reference(formula), variables, scope)
        self._is_nested = formula.has(sp.Integral, sp.Sum)
        self._unchecked = {"float32", "float64"}  # the routes that have not yet been compared with the next
        self._takes_float32 = is_closed(formula)  # roots, sums and integrals are computed in float64 anyway
        self._fast: StagedFormula | None = None
        self.plain: sp.Expr | None = None
        with suppress(NotVectorisableError):
            rewriter = ArrayRewriter(StagedFormula(variables, scope))
            result, is_impossible = self._rewritten(with_named_functions(formula), rewriter)
            cancellations = rewriter.cancellations if np.isfinite(floor) else []
            if is_impossible.free_symbols:  # it shares costly parts with the result
                self._fast = rewriter.staged.finish([result, *cancellations, is_impossible])
            else:
                self._fast = rewriter.staged.finish([result, *cancellations], [is_impossible])
            if self._takes_float32 and not self._fast.has_stages and is_impossible is sp.false:
                self.plain = _nan_where_unsure(result, cancellations)

    def _reference(self, formula: sp.Expr) -> sp.Expr:
        """Return what mpmath evaluates."""
        return formula

    def _rewritten(self, formula: sp.Expr, rewriter: ArrayRewriter) -> tuple[sp.Expr, sp.Basic]:
        """Return what floats evaluate, and the condition under which the result is minus infinity."""
        return rewriter.value(formula), sp.false

    @property
    def is_fast(self) -> bool:
        """Whether floats can evaluate it. If not, every entry goes to mpmath."""
        return self._fast is not None

    def __call__(self, *arrays: Array) -> Array:
        """Return the formula in the arguments' common shape; nan where an argument is."""
        dtype = arrays[0].dtype.name
        result, unsure = self._attempt(arrays)
        if dtype in self._unchecked and not self._agrees(result, ~unsure & np.isfinite(result), arrays):
            self._takes_float32 = False
            if dtype == "float64":
                self._fast = None
            return self(*arrays)
        if unsure.any():
            for array in arrays:
                unsure &= ~np.isnan(array)
        return patched(result, unsure, self._next_route(dtype), arrays)

    def in_floats(self, *arrays: Array) -> Array:
        """Return the formula in the arrays' own precision, and nan where that is unsure. No other route is taken."""
        result, unsure = self._attempt(arrays)
        return np.where(unsure, np.nan, result) if unsure.any() else result

    def roughly(self, *arrays: Array) -> Array:
        """Return what floats give, sure or not: for a quadrature, to which wrong digits far out do no harm."""
        if self._fast is None:
            return self(*arrays)
        result, *_, is_impossible = self._fast(*arrays)
        return np.broadcast_to(np.where(is_impossible, -np.inf, result), np.broadcast(*arrays).shape)

    def _attempt(self, arrays: Sequence[Array]) -> tuple[Array, Array]:
        """Return the values in the arrays' own precision, and which of them are unsure."""
        dtype, shape = arrays[0].dtype.name, np.broadcast(*arrays).shape
        if self._fast is None or (dtype == "float32" and not self._takes_float32):
            return np.full(shape, np.nan, dtype), np.ones(shape, bool)
        result, *cancellations, is_impossible = self._fast(*arrays)
        result = np.broadcast_to(result, shape)
        unsure = ~np.isfinite(result)
        if is_impossible.any():
            result = np.where(is_impossible, -np.inf, result)
            unsure &= ~is_impossible.astype(bool)
        for cancellation in cancellations:
            unsure |= self._is_spoilt(result, cancellation, dtype)
        return result, unsure

    def _is_spoilt(self, result: Array, cancellation: Array, dtype: str) -> Array:
        """Return where a sum has cost the result too many digits, beside its own size and beside the floor."""
        is_spoilt = cancellation > _WORST_CANCELLATION[dtype]
        if self._floor and is_spoilt.any():
            with np.errstate(all="ignore"):
                is_small = cancellation * np.abs(result) <= _WORST_CANCELLATION[dtype] * self._floor
            return is_spoilt & ~(is_small & (cancellation < _TOTAL_CANCELLATION[dtype]))
        return is_spoilt

    def _next_route(self, dtype: str) -> Entrywise:
        """Return the route after that of `dtype`, as a function of float64 arrays."""
        return self if dtype == "float32" else self._in_mpmath

    def _agrees(self, result: Array, sure: Array, arrays: Sequence[Array]) -> bool:
        """Compare a few sure entries with the next route. They are quantiles of the results."""
        dtype, places = arrays[0].dtype.name, np.flatnonzero(sure)
        if not places.size:
            return True
        if dtype == "float32":
            quantiles = np.linspace(0, 1, _FLOAT32_CHECKS)
        elif self._is_nested:  # one integral in mpmath is costly enough
            quantiles = np.array([0.5])
        else:
            quantiles = np.array([0, 0.5, 1])
        ranks = np.rint(quantiles * (places.size - 1)).astype(int)
        places = places[np.argsort(result.take(places))[ranks]]
        arguments = [array.astype(float) for array in chosen(arrays, result.shape, places)]
        truth = self._next_route(dtype)(*arguments)
        self._unchecked = self._unchecked - {dtype}
        return not (np.abs(result.take(places) - truth) > _AGREEMENT[dtype] * (1 + np.abs(truth))).any()

    def _in_mpmath(self, *arrays: Array) -> Array:
        """Return the exact values, computed once for each distinct set of arguments."""
        return once_each(self._with_limit_at_zero, *arrays)

    def _with_limit_at_zero(self, *columns: Array) -> Array:
        """Return the exact values. Where there is none at w = 0, return the limit."""
        result = self._exact(*(column.tolist() for column in columns))
        if w in self._variables:
            place = self._variables.index(w)
            undefined = np.isnan(result) & (columns[place] == 0)
            near_zero = [column[undefined] for column in columns]
            near_zero[place] = near_zero[place] + _NEAR_ZERO
            result[undefined] = self._exact(*(column.tolist() for column in near_zero))
        return result


def _nan_where_unsure(result: sp.Expr, cancellations: Sequence[sp.Expr]) -> sp.Expr:
    """Return the result, or nan where some cancellation is too large for float32."""
    for cancellation in cancellations:
        result = Select(_WORST_CANCELLATION["float32"] - cancellation, result, sp.nan)
    return result


class Logarithm(Stable):
    """The logarithm of a formula, such as log p(y | w). It is minus infinity where the formula is not positive."""

    def _reference(self, formula: sp.Expr) -> sp.Expr:
        return sp.log(formula, evaluate=False)

    def _rewritten(self, formula: sp.Expr, rewriter: ArrayRewriter) -> tuple[sp.Expr, sp.Basic]:
        # Only a formula with cases is truly zero over a range. In any other, zero is an underflow, for mpmath to mend.
        below = sp.Le if formula.has(sp.Piecewise, sp.Heaviside, sp.Max) else sp.Lt
        return rewriter.logarithm(formula), below(sign_of(rewriter.scaled(formula).factor), 0, evaluate=False)


class LogDerivative(Stable):
    """∂ log f / ∂x for a formula f. It raises `NotVectorisableError` if the derivative has no formula."""

    def __init__(self, formula: sp.Expr, x: sp.Symbol, variables: Sequence[sp.Symbol], scope: Scope) -> None:
        self._x = x
        if isinstance(formula, sp.Piecewise) and formula.args[0].cond == sp.Eq(w, 0):
            # This case is the limit of the others at w = 0. It holds no w, so its own derivative would be zero.
            formula = sp.Piecewise(*formula.args[1:])
        super().__init__(formula, variables, scope)

    def _reference(self, formula: sp.Expr) -> sp.Expr:
        slope = derivative(formula, self._x)
        if slope.has(sp.Derivative, sp.meijerg):
            raise NotVectorisableError(f"{formula} has no plain derivative in {self._x}.")
        return slope / formula

    def _rewritten(self, formula: sp.Expr, rewriter: ArrayRewriter) -> tuple[sp.Expr, sp.Basic]:
        return log_derivative(formula, self._x, rewriter), sp.false


class DifferenceQuotient:
    """Stands in for `LogDerivative` where there is no formula, as for the shape of an incomplete gamma function.

    It differentiates in the argument at `place`. If that `is_scale`, it keeps its sign, so the spacing is relative.
    """

    def __init__(self, logarithm: Logarithm, place: int, is_scale: bool) -> None:
        self._logarithm, self._place, self._is_scale = logarithm, place, is_scale
        self.is_fast = logarithm.is_fast

    def __call__(self, *arrays: Array) -> Array:
        """Return the derivative, in float64."""
        arguments = [array.astype(float) for array in arrays]
        x = arguments[self._place]
        spacing = _SPACING * np.abs(x) if self._is_scale else _SPACING
        total = np.zeros(())
        for offset, weight in _STENCIL.items():
            arguments[self._place] = np.asarray(x + offset * spacing)
            total = total + weight * self._logarithm(*arguments)
        return np.asarray(total / spacing)

    roughly = __call__
