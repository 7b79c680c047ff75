"""A number as factor × exp(exponent), which holds what a float cannot.

The normal density at 40 is exp(-800)/√(2π). That underflows, but the pair (1/√(2π), -800) does not, and a ratio of two
such densities is a float again:

>>> y = sp.Symbol("y", real=True)
>>> Exponential(y, -(y**2) / 2).over(Exponential(sp.Integer(2), 1 - y**2 / 2))
Exponential(factor=y/2, exponent=-1)

The two parts are formulas in `rewriting`, and arrays in `precise.doubles`.
"""

from typing import Generic, NamedTuple, Self, TypeVar

import sympy as sp

from symlr.protocols import Array
from symlr.stable.nodes import GammaSign, Side

EXPONENT_OF_ZERO = sp.Float(-1e30)  # unlike minus infinity, it can be subtracted from itself
_SIGNS = sp.sign, Side, GammaSign

Part = TypeVar("Part", sp.Expr, Array)


class Exponential(NamedTuple, Generic[Part]):
    """The number factor × exp(exponent). The factor carries the sign, and is of moderate size."""

    factor: Part
    exponent: Part

    def times(self, other: Self) -> Self:
        """Return the product."""
        return self._replace(factor=self.factor * other.factor, exponent=self.exponent + other.exponent)

    def over(self, other: Self) -> Self:
        """Return the ratio."""
        return self._replace(factor=self.factor / other.factor, exponent=self.exponent - other.exponent)

    def to_the(self, power: Part | float) -> Self:
        """Return a power that is low enough for the factor to stay moderate."""
        return self._replace(factor=self.factor**power, exponent=self.exponent * power)


def modulus(e: sp.Expr) -> sp.Expr:
    """Return |e|, without sympy's slow search for its real and imaginary parts."""
    return e if e.is_nonnegative else sp.Abs(e, evaluate=False)


def sign_of(e: sp.Expr) -> sp.Expr:
    """Return the sign of e factor by factor, so that it stays right where their product would underflow."""
    if e.is_positive:
        return sp.S.One
    if not e.free_symbols:
        return sp.sign(e)
    if e.is_Mul:
        return sp.Mul(*map(sign_of, e.args))
    if e.is_Pow and e.exp.is_Number:
        return sign_of(e.base) ** abs(e.exp)  # a negative power would divide by the sign of zero
    if isinstance(e, sp.Piecewise):
        return sp.Piecewise(*((sign_of(value), where) for value, where in e.args), evaluate=False)
    if e.is_Pow or isinstance(e, _SIGNS):  # the only symbolic powers in a factor are those of a sign
        return e
    return sp.sign(e, evaluate=False)


def log_modulus(e: sp.Expr) -> sp.Expr:
    """Return log |e| factor by factor, for the same reason."""
    if e == 0:
        return EXPONENT_OF_ZERO
    if e in (1, -1) or isinstance(e, _SIGNS):
        return sp.S.Zero
    if e.free_symbols and e.is_Mul:
        return sp.Add(*map(log_modulus, e.args))
    if e.free_symbols and e.is_Pow:
        return e.exp * log_modulus(e.base)
    if isinstance(e, sp.Piecewise):
        return sp.Piecewise(*((log_modulus(value), where) for value, where in e.args), evaluate=False)
    return sp.log(modulus(e), evaluate=False)
