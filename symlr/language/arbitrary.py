"""Arbitrary functions: a density p, a non-linearity h or a link f, of which only a few properties are known.

An arbitrary function is treated as one more free parameter. Formulas hold it as a symbol, in nodes such as p''(z), and
use only what was assumed of it. Numbers are taken at the probe, whose value for that parameter picks one *generic*
function from a family: a function that has the assumed properties and no others. So the engine finds the index of
``abs(z + w)`` as it always does, and it is 1 or 2 according to whether p was assumed even.

>>> p = ArbitraryFunction("p", is_density=True, parity=1)
>>> p(-x).diff(x), p(x).diff(x).subs(x, 0), p(sp.S.Zero, order=-1)
(p'(x), 0, 1/2)
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeAlias

import sympy as sp

from symlr.errors import InputError
from symlr.language.symbols import x

_MAX_PRIMES = 3  # a higher derivative is written with its order, as an author does


class KnownValue(NamedTuple):
    """The assumption that the derivative of this order has this value at this point, as in f'(0) = 0."""

    order: int
    point: sp.Expr
    value: sp.Expr


@dataclass(frozen=True)
class ArbitraryFunction:
    """A smooth function of one argument, with what is assumed of it."""

    name: str
    is_density: bool = False  # whether it is positive, with mass 1 on the line
    parity: int = 0  # 1 if it is even, and -1 if it is odd
    direction: int = 0  # 1 if it is increasing, and -1 if it is decreasing
    values: tuple[KnownValue, ...] = ()

    @property
    def parameter(self) -> sp.Symbol:
        """The free parameter that stands for the function. Its value picks a generic function."""
        return sp.Symbol(self.name, positive=True)

    def __call__(self, argument: sp.Expr, order: int = 0) -> sp.Expr:
        """Return a derivative at a point. The order -1 gives the distribution function of a density."""
        return _node_class(self, order)(argument, self.parameter)

    def spelled(self, order: int) -> str:
        """Return the name of a derivative, as in p''."""
        if order < 0:
            return f"cdf_{self.name}"
        return self.name + ("'" * order if order <= _MAX_PRIMES else f"^({order})")

    def known_value(self, point: sp.Expr, order: int) -> sp.Expr | None:
        """Return the value of a derivative at a point, if the assumptions give it."""
        if self.is_density and point.is_infinite:
            return sp.S.One if (order, point) == (-1, sp.oo) else sp.S.Zero
        if point == 0 and self.parity_of(order) == -1:
            return sp.S.Half if order < 0 else sp.S.Zero
        for known in self.values:
            if (known.order, known.point) == (order, point):
                return known.value
            if self.parity and (known.order, known.point) == (order, -point):
                return self.parity_of(order) * known.value
        return None

    def parity_of(self, order: int) -> int:
        """Return the parity of a derivative: each differentiation turns even into odd, and odd into even."""
        return -self.parity if order % 2 else self.parity


Formulas: TypeAlias = Mapping[ArbitraryFunction, sp.Expr]  # each in x


class Applied(sp.Function):
    """A derivative of an arbitrary function at a point. Its arguments are that point and the function's parameter.

    Each function has a subclass for each order. Given a number for the parameter, it turns into the generic function.
    """

    nargs = 2
    function: ClassVar[ArbitraryFunction]
    order: ClassVar[int]

    @classmethod
    def eval(cls, point: sp.Expr, parameter: sp.Expr) -> sp.Expr | None:
        """Use the assumed values and the parity."""
        function, order = cls.function, cls.order
        if (value := function.known_value(point, order)) is not None:
            return value
        if parameter.is_number:
            return generic(function, order).xreplace({x: point, function.parameter: parameter})
        if function.parity and point.could_extract_minus_sign():
            mirrored = cls(-point, parameter)
            return 1 - mirrored if order < 0 else function.parity_of(order) * mirrored
        return None

    @property
    def point(self) -> sp.Expr:
        """The argument."""
        return self.args[0]

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        """Return the next derivative. The parameter only numbers the generic functions, and has none."""
        if argindex != 1:
            raise InputError(f"{self.function.name} is an arbitrary function, so nothing is differentiated by it.")
        return _node_class(self.function, self.order + 1)(*self.args)

    def _eval_is_real(self) -> bool:
        return True

    def _eval_is_positive(self) -> bool | None:
        if self.function.is_density and self.order <= 0:
            return True
        return self._has_slope(1)

    def _eval_is_negative(self) -> bool | None:
        return self._has_slope(-1)

    _eval_is_extended_positive, _eval_is_extended_negative = _eval_is_positive, _eval_is_negative

    def _has_slope(self, sign: int) -> bool | None:
        """Whether this is the slope of a monotone function, and of that sign; None if that is not known."""
        return True if (self.order, self.function.direction) == (1, sign) else None

    def _eval_evalf(self, bits: int) -> None:
        """Keep sympy from looking the name up in mpmath."""

    def _sympystr(self, printer: Any) -> str:
        return f"{self.function.spelled(self.order)}({printer.doprint(self.point)})"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _rebuilt, (self.function, self.order, self.args)


@cache
def _node_class(function: ArbitraryFunction, order: int) -> type[Applied]:
    # sympy sorts and prints by the name of a class. With the order in it, that name is none of sympy's own.
    return sp.FunctionClass(f"{function.name}#{order}", (Applied,), {"function": function, "order": order})


def _rebuilt(function: ArbitraryFunction, order: int, arguments: tuple[sp.Expr, ...]) -> sp.Expr:
    return _node_class(function, order)(*arguments)


def functions_of(*expressions: sp.Basic) -> list[ArbitraryFunction]:
    """Return the arbitrary functions in some expressions, sorted by name."""
    found = {node.function for expression in expressions for node in expression.atoms(Applied)}
    return sorted(found, key=lambda function: function.name)


def with_calls_replaced(expression: sp.Basic, rule: Callable[[Applied, sp.Expr], sp.Expr]) -> sp.Expr:
    """Replace each call by `rule` of it and of its argument, in which the calls have been replaced already.

    sympy's ``replace`` would miss the outer call in p'(-f(0)), which the parity rewrites as soon as f(0) changes.
    """
    if not expression.has(Applied):
        return expression
    calls = expression.atoms(Applied)
    return expression.xreplace({call: rule(call, with_calls_replaced(call.point, rule)) for call in calls})


def with_formulas(expression: sp.Basic, formulas: Formulas, cumulatives: Formulas | None = None) -> sp.Expr:
    """Put formulas in x for some functions, and `cumulatives` for the distribution functions of any densities."""

    def written_out(call: Applied, point: sp.Expr) -> sp.Expr:
        if call.function not in formulas:
            return call.function(point, call.order)
        if call.order < 0:
            return (cumulatives or {})[call.function].xreplace({x: point})
        return formulas[call.function].diff(x, call.order).xreplace({x: point})

    return with_calls_replaced(expression, written_out)


def with_generic_functions(expression: sp.Basic) -> sp.Basic:
    """Write out the generic function that each parameter picks, so that the expression can be evaluated."""

    def written_out(call: Applied, point: sp.Expr) -> sp.Expr:
        _, parameter = call.args
        return generic(call.function, call.order).xreplace({x: point, call.function.parameter: parameter})

    return with_calls_replaced(expression, written_out)


# The family of generic functions.


@cache
def generic(function: ArbitraryFunction, order: int) -> sp.Expr:
    """Return a derivative of the generic function, in x and in the function's parameter t.

    Its coefficients are sines of unrelated multiples of t. So as t varies they take every combination of signs, and the
    search for values at which a derivation would decide otherwise finds those of f(0) or f'(0) too.
    """
    lowest = -1 if function.is_density else 0
    if order > lowest:
        return generic(function, order - 1).diff(x)
    t = function.parameter
    phase = sum(map(ord, function.name))  # two functions differ even where their parameters are equal
    a, b, c, d = (sp.sin(rate * t + phase) for rate in (3, 7, 13, 23))
    if function.is_density:
        return _generic_distribution(function, a, b, c)
    if function.direction:
        formula = t * a + function.direction * ((3 + b) * x / 2 + sp.atan(x + c) / 3)
    else:
        formula = t * (a + b * sp.atan(x + d / 2) + c * sp.atan(2 * x - 1) / 2)
    return with_assumed_values(function, with_parity(function, formula))


def _generic_distribution(function: ArbitraryFunction, a: sp.Expr, b: sp.Expr, c: sp.Expr) -> sp.Expr:
    """Return the distribution function of a mixture of two normal laws, whose light tails let most means converge."""
    widths = [(6 + a) / 4, (17 + b) / 8]
    centres = [sp.S.Zero] * 2 if function.parity else [c / 2, (2 * a + b) / 2]
    steps = [sp.erf((x - centre) / width) / 4 for centre, width in zip(centres, widths, strict=True)]
    # A bump that is added to the distribution function changes the density, and leaves its mass at 1.
    bumps = [x**j * sp.exp(-(x**2)) for j in _degrees(function) if not function.parity or j % 2]
    return _fitted(function, sp.S.Half + sp.Add(*steps), bumps, shift=1)


def with_parity(function: ArbitraryFunction, formula: sp.Expr) -> sp.Expr:
    """Return the even or the odd part of a formula in x, if the function is assumed even or odd."""
    if not function.parity:
        return formula
    return (formula + function.parity * formula.xreplace({x: -x})) / 2


def with_assumed_values(function: ArbitraryFunction, formula: sp.Expr) -> sp.Expr:
    """Add to a formula in x the polynomial of least degree that gives it the assumed values, and keeps its parity."""
    return _fitted(function, formula, [x**j for j in _degrees(function) if function.parity != -((-1) ** j)])


def _degrees(function: ArbitraryFunction) -> range:
    """Return enough degrees for a polynomial of either parity to take all the assumed values."""
    return range(2 * sum(known.order + 2 for known in function.values))


def _fitted(function: ArbitraryFunction, formula: sp.Expr, terms: list[sp.Expr], shift: int = 0) -> sp.Expr:
    """Add the combination of the first `terms` that gives the assumed values. Their orders are raised by `shift`."""
    if not function.values:
        return formula

    def at(e: sp.Expr, known: KnownValue) -> sp.Expr:
        return e.diff(x, known.order + shift).xreplace({x: known.point})

    matrix = sp.Matrix([[at(term, known) for term in terms] for known in function.values])
    _, pivots = matrix.rref()
    if len(pivots) < len(function.values):
        raise InputError(f"The values that are assumed of {function.name} repeat or contradict each other.")
    gaps = sp.Matrix([known.value - at(formula, known) for known in function.values])
    weights = matrix[:, list(pivots)].inv() * gaps
    return formula + sp.Add(*(weight * terms[j] for weight, j in zip(weights, pivots, strict=True)))
