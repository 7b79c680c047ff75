"""Large shapes of named laws, as in student(5000), kept as atoms wherever their values would be enormous.

sympy writes gamma(5000) and 3**5000 out as integers of thousands of digits, on which the algebra stalls. So in a gamma
function and in an exponent, such a shape is a `LargeNumber`. The algebra treats that like π: gamma(n + 2)/gamma(n)
cancels to n (n + 1) as it would for a parameter, and the atom then gives way to its value.
"""

import sympy as sp
from mpmath.libmp import from_rational, round_nearest
from sympy.printing.printer import Printer

from symlr.errors import InputError

MAX_SHAPE = 10**15  # beyond it a float cannot tell n from n + 1
_LARGE = 100  # gamma(100) has 156 digits, and the laws take the gamma function of sums of two shapes
_ENORMOUS_AT_LARGE = (sp.gamma, sp.loggamma, sp.polygamma, sp.uppergamma, sp.lowergamma, sp.factorial, sp.binomial)


class LargeNumber(sp.NumberSymbol):
    """A positive rational number with which sympy does no arithmetic."""

    __slots__ = ("value",)
    is_positive = is_real = True
    value: sp.Rational

    def __new__(cls, value: sp.Rational) -> "LargeNumber":
        """Hold a value."""
        number = sp.AtomicExpr.__new__(cls)
        number.value = value
        return number

    def __getnewargs__(self) -> tuple[sp.Rational]:
        return (self.value,)

    def _hashable_content(self) -> tuple[sp.Rational]:
        return (self.value,)

    __eq__, __hash__ = sp.Basic.__eq__, sp.Basic.__hash__  # sympy's own constants are singletons

    def __int__(self) -> int:
        return int(self.value)

    def _as_mpf_val(self, bits: int) -> tuple[int, ...]:
        return tuple(from_rational(self.value.p, self.value.q, bits, round_nearest))

    def _written(self, printer: Printer) -> str:
        written = printer._print(self.value)
        return written if self.value.is_Integer else f"({written})"

    # The hooks of sympy's printers and of symlr's own.
    _sympystr = _sympyrepr = _latex = _symlr_latex = _pythoncode = _numpycode = _mpmathcode = _written


def held(shape: sp.Expr, at_zero: sp.Expr) -> sp.Expr:
    """Return an equal expression, in which the constant part of its value `at_zero` is held if it is large.

    >>> w = sp.Symbol("w")
    >>> sp.gamma(held(5000 * sp.exp(w), sp.Integer(5000))).subs(w, 0)
    gamma(5000)
    """
    constant = at_zero.as_coeff_Add()[0]
    if not (constant.is_Rational and constant > _LARGE):
        return shape
    if constant > MAX_SHAPE:
        raise InputError(f"A law's shape, size or degrees of freedom may be at most {MAX_SHAPE:.0e}.")
    return shape - constant + LargeNumber(constant) if shape.is_Add else shape / constant * LargeNumber(constant)


def released(expression: sp.Expr) -> sp.Expr:
    """Return the expression with the value of each `LargeNumber` that is in no gamma function and in no exponent."""
    if isinstance(expression, LargeNumber):
        return expression.value
    if not expression.has(LargeNumber) or isinstance(expression, _ENORMOUS_AT_LARGE):
        return expression
    if expression.is_Pow:
        return released(expression.base) ** expression.exp
    return expression.func(*map(released, expression.args))
