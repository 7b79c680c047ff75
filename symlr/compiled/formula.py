"""A formula as a function of arrays, as it stands, and the same formula in mpmath.

`ArrayFormula` is the one crossing from sympy to numpy. It is fast and checks nothing. `Exact` is slow and right.
`compiled.stable` builds on both a function that is fast and right. The difference shows in Φ(y) at y = -9:

>>> y = sp.Symbol("y", real=True)
>>> Phi = (1 + sp.erf(y / sp.sqrt(2))) / 2
>>> ArrayFormula([Phi], [y]).first(np.array([-9.0])).tolist(), f"{Exact(Phi, [y])([-9.0])[0]:.3e}"
([0.0], '1.129e-19')
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.functions import primitive_of
from symlr.precise.context import Real, mp, precision
from symlr.precise.doubles import Doubles, LogScaled
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.nodes import MarginalNode
from symlr.precise.quadrature import Peak
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.stable.arrays import array_function, has_array_function
from symlr.stable.identities import as_log1p
from symlr.stable.nodes import special

_FLOAT_DIGITS = 17  # which tell any two float64 values apart
_BEYOND_FLOATS = 2000  # a binary exponent that is past float64's range on either side
_BATCH = 128  # points whose integrals are found together; each takes about a thousand nodes
_MAX_MULTIPLIED = 16  # the highest power that is multiplied out


class NotVectorisableError(UndecidedError):
    """The expression holds something that numpy and scipy cannot evaluate on an array."""


class Exact:
    """An expression evaluated point by point in mpmath: slow, and right to the last digit of a float.

    It raises its precision wherever terms cancel, so it needs none of the rules of `symlr.stable`, and can check them.
    Its integrals over a noise come from doubles, as they do in `PreciseFunction`, but for many points in one pass. They
    then enter the expression as further variables.
    """

    def __init__(self, expression: sp.Expr, variables: Sequence[sp.Symbol], scope: Scope | None = None) -> None:
        self._variables = tuple(variables)
        self._in_doubles: dict[sp.Expr, sp.Symbol] = {}  # those parts, and the variable for each
        self._expression = self._with_integrals_named(expression)
        scope = scope or Scope()
        # Where its integrals and its sums have their mass. As floats, since numbers of symlr's context do not pickle.
        self._peaks = [_as_floats(scope.peaks), _as_floats(scope.sum_peaks)]
        self._function: PreciseFunction | None = None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_function": None}  # closures do not pickle; it is built again on first use

    def _with_integrals_named(self, e: sp.Expr) -> sp.Expr:
        """Name each term or factor that holds an integral over a noise. One inside a case may never be needed."""
        if not (e.has(MarginalNode) and e.free_symbols):
            return e
        if isinstance(e, sp.Add | sp.Sum | sp.Integral):
            return self._in_doubles.setdefault(e, sp.Dummy())
        if isinstance(e, sp.Mul | sp.Pow | sp.log):
            return e.func(*map(self._with_integrals_named, e.args), evaluate=False)
        return e

    def __call__(self, *columns: Iterable[Real]) -> Array:
        """Return the float64 values at the points whose coordinates are the columns."""
        with precision(_FLOAT_DIGITS):
            if self._function is None:
                variables = [*self._variables, *self._in_doubles.values()]
                of_integrals, of_sums = map(_as_peaks, self._peaks)
                self._function = PreciseFunction([self._expression], variables, Scope({}, of_integrals, of_sums))
            points = [[*map(mp.convert, point)] for point in zip(*columns, strict=True)] if columns else [[]]
            if self._in_doubles:
                for start in range(0, len(points), _BATCH):
                    self._append_integrals(points[start : start + _BATCH])
            return np.array([_as_float(self._function(*point)[0]) for point in points], float)

    def _append_integrals(self, points: list[list[Real]]) -> None:
        """Add to each point the values there of the parts that come from doubles."""
        columns = np.array(points, float).T
        doubles = Doubles(dict(zip(self._variables, columns, strict=True)), self._peaks[0])
        for part in self._in_doubles:
            factors, exponents = np.broadcast_arrays(*doubles(part))
            for point, factor, exponent in zip(points, factors, exponents, strict=True):
                point.append(LogScaled(factor, exponent).precise)


def _as_floats(peaks: Sequence[Peak]) -> list[tuple[float, float]]:
    return [(float(centre), float(width)) for centre, width in peaks]


def _as_peaks(pairs: Sequence[tuple[float, float]]) -> list[Peak]:
    return [Peak(mp.mpf(centre), mp.mpf(width)) for centre, width in pairs]


def _as_float(value: Real) -> float:
    """Round to a float. mpmath's own conversion cannot take the exponent of such a number as exp(-exp(100))."""
    if not mp.isfinite(value) or abs(mp.mag(value)) <= _BEYOND_FLOATS:
        return float(value)
    return 0.0 if mp.mag(value) < 0 else float(mp.sign(value)) * np.inf


def constant(expression: sp.Expr, scope: Scope | None = None) -> float:
    """Return the float nearest to a constant."""
    if expression.is_Number:
        return float(expression)
    return float(Exact(expression, (), scope)()[0])


class ArrayFormula:
    """Expressions as one function of arrays. It keeps float32, never warns, and checks nothing."""

    def __init__(
        self, expressions: Sequence[sp.Expr], variables: Sequence[sp.Symbol], scope: Scope | None = None
    ) -> None:
        self._arguments = [sp.Symbol(f"v{i}") for i in range(len(variables))]  # users' names never reach the code
        translate = _Translation(dict(zip(variables, self._arguments, strict=True)), scope)
        self._expressions = [translate(sp.S(expression)) for expression in expressions]
        self._function: Callable[..., list[Array]] | None = None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_function": None}  # generated code does not pickle; it is made again on first use

    def __call__(self, *arrays: Array) -> list[Array]:
        """Return one array for each expression, in the arguments' common shape."""
        if self._function is None:
            self._function = self._generated()
        with np.errstate(all="ignore"):
            results = self._function(*arrays)
        shape = arrays[0].shape if len(arrays) == 1 else np.broadcast_shapes(*(array.shape for array in arrays))
        for i, result in enumerate(results):
            if np.shape(result) != shape or not shape:  # it lacks some variable, or is a scalar and not an array
                results[i] = np.full(shape, result, arrays[0].dtype)
        return results

    def first(self, *arrays: Array) -> Array:
        """Return the first expression alone."""
        return self(*arrays)[0]

    def _generated(self) -> Callable[..., list[Array]]:
        """Return the Python function, in which each common subexpression is computed once."""
        calls = {call.func.__name__ for call in sp.Tuple(*self._expressions).atoms(sp.Function)}
        table = {name: _implementation(name.removeprefix("f_")) for name in calls}
        return sp.lambdify(self._arguments, self._expressions, [table, "numpy"], cse=True, docstring_limit=0)


class _Translation:
    """Prepares expressions for ``lambdify``, which is left only their arithmetic.

    Each constant becomes a float, since ``sqrt(2)`` from numpy would promote float32. Each function becomes a call
    ``f_name(...)`` that `_implementation` supplies, so that nothing rests on how sympy prints it.
    """

    def __init__(self, names: dict[sp.Symbol, sp.Symbol], scope: Scope | None) -> None:
        self._variables, self._scope = list(names), scope
        self._known: dict[sp.Basic, sp.Expr] = dict(names)

    def __call__(self, e: sp.Basic) -> sp.Expr:
        if e not in self._known:
            self._known[e] = self._translated(e)
        return self._known[e]

    def _translated(self, e: sp.Basic) -> sp.Expr:
        """Translate the outermost operation. It raises `NotVectorisableError` for a root, a sum or an integral."""
        if e is sp.true or e is sp.false:
            return sp.Integer(bool(e))
        if isinstance(e, sp.Expr) and not e.free_symbols:
            return e if e in (1, -1) else sp.Float(constant(e, self._scope), _FLOAT_DIGITS)
        if e.is_Add or e.is_Mul:
            return self._arithmetic(e)
        if e.is_Pow:
            return self._power(e)
        if isinstance(e, sp.Piecewise):
            return self._call("cases", *(part for value, holds in e.args for part in (holds, value)))
        if (accurate := as_log1p(e)) is not None:
            (small,) = accurate.args
            return self._call("Softplus", *small.args) if isinstance(small, sp.exp) else self(accurate)
        if isinstance(e, sp.polygamma) and e.args[0] == 0:  # scipy's polygamma would compute a zeta function too
            return self._call("digamma", e.args[1])
        if isinstance(e, sp.hyper) and (len(e.ap), len(e.bq)) == (2, 1):
            return self._call("hyp2f1", *e.ap, *e.bq, e.argument)
        name, row = type(e).__name__, primitive_of(e)
        if has_array_function(name):
            return self._call(name, *e.args)
        if row and row.plainly:
            return self(row.plainly(*e.args))
        raise NotVectorisableError(f"{name} cannot be evaluated on an array.")

    def _call(self, name: str, *arguments: sp.Basic) -> sp.Expr:
        return _call(name, *map(self, arguments))

    def _arithmetic(self, e: sp.Add | sp.Mul) -> sp.Expr:
        """Translate a sum or a product, with all its constants as one float."""
        fixed, varying = e.as_independent(*self._variables, as_Add=e.is_Add)
        parts = [self(part) for part in (fixed, *e.func.make_args(varying)) if part != e.func.identity]
        if e.is_Mul and varying.is_Add:  # sympy would multiply c (y - w) out, and round before the two cancel
            return sp.Mul(*parts, evaluate=False)
        return e.func(*parts)

    def _power(self, e: sp.Pow) -> sp.Expr:
        """Translate a power. A low one goes by a root and products, since numpy's general power is ten times slower."""
        if not (e.exp.is_Rational and e.exp.q <= 2 and abs(e.exp) <= _MAX_MULTIPLIED):
            return self._call("power", e.base, e.exp)
        result = self(e.base)
        if e.exp.q == 2:
            result = _call("sqrt", result)
        if abs(e.exp.p) > 1:
            result = _call("whole_power", result, sp.Integer(abs(e.exp.p)))
        return result if e.exp > 0 else 1 / result


def _call(name: str, *arguments: sp.Expr) -> sp.Expr:
    return sp.Function("f_" + name)(*arguments)


def _implementation(name: str) -> Callable[..., Array | float]:
    """Return the function for a call that `_Translation` wrote."""
    own: dict[str, Callable[..., Array | float]] = {"power": np.power, "whole_power": _whole_power, "cases": _cases}
    if name in own:
        return own[name]
    return special(name) if name == "digamma" else array_function(name)


def _whole_power(base: Array, exponent: int) -> Array:
    """Return a power by repeated squaring."""
    if exponent == 1:
        return base
    half = _whole_power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _cases(*cases: Array | float) -> Array | float:
    """Return the value of the first case that holds; nan if none does. `cases` are conditions and values in turn."""
    result: Array | float = np.nan
    for condition, value in zip(cases[-2::-2], cases[::-2], strict=True):  # from the last, so that the first prevails
        if np.ndim(condition):
            result = np.where(condition, value, result)
        elif condition:
            result = value
    return result
