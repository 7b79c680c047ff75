"""The functions that a stable form is written in, and that sympy lacks.

Most are a special function with its growth or decay taken out, as erfcx(x) = exp(x²) erfc(x) is. Each class says what
it is in sympy's own functions, and how it is computed on arrays. `compiled.export.special` has the routines that stand
for them in exported code and in compiled loops.

>>> x = sp.Symbol("x")
>>> written_out(Erfcx(x))
exp(x**2)*erfc(x)
>>> round(float(Erfcx.on_arrays(np.array(1000.0))), 8)
0.00056419
"""

from collections.abc import Callable
from importlib import import_module
from typing import ClassVar

import numpy as np
import sympy as sp
from sympy.core.function import ArgumentIndexError

from symlr.protocols import Array

HALF = sp.S.Half


def special(name: str) -> np.ufunc:
    """Return a function of ``scipy.special``, which takes half a second to import and which most scores do without."""
    return getattr(import_module("scipy.special"), name)


class StableNode(sp.Function):
    """A real function that is defined by a formula, and computed in a better way than that formula."""

    is_real = True
    definition: ClassVar[Callable[..., sp.Expr]]  # the function in sympy's own, from its arguments
    on_arrays: ClassVar[Callable[..., Array]]  # its values, in the precision of the arrays

    @classmethod
    def eval(cls, *arguments: sp.Expr) -> sp.Expr | None:
        """Write out a constant: it is computed once, in mpmath, which knows only sympy's own functions."""
        if any(argument.free_symbols for argument in arguments):
            return None
        return cls.definition(*arguments)


def written_out(e: sp.Expr) -> sp.Expr:
    """Return a formula with the definition of each node in its place, for mpmath."""
    return e.replace(lambda part: isinstance(part, StableNode), lambda node: node.definition(*node.args))


class Bracket(StableNode):
    """A sum that is computed by itself. sympy would merge it with the terms around it, and lose its exact zero."""

    definition = on_arrays = staticmethod(lambda x: x)

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self.args[0].is_extended_nonnegative


class Select(StableNode):
    """``Select(test, a, b)`` is a where test ≥ 0, and else b. Unlike a Piecewise, sympy leaves it as it is."""

    @staticmethod
    def definition(test: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:  # noqa: D102
        return sp.Piecewise((a, test >= 0), (b, True))

    @staticmethod
    def on_arrays(test: Array, a: Array, b: Array) -> Array:  # noqa: D102
        return np.where(test >= 0, a, b).astype(np.result_type(test, a, b), copy=False)


class Side(StableNode):
    """The sign of x, but never zero: 1 in the upper tail of a function, and -1 in the lower."""

    definition = staticmethod(lambda x: Select.definition(x, sp.S.One, sp.S.NegativeOne))
    on_arrays = staticmethod(lambda x: np.copysign(1, x))

    def _eval_power(self, power: sp.Expr) -> sp.Expr | None:
        if not power.is_Integer:
            return None
        return self if power % 2 else sp.S.One


class log1p(StableNode):
    """log(1 + x), which keeps the digits of a small x."""

    definition = staticmethod(lambda x: sp.log(1 + x))
    on_arrays = staticmethod(np.log1p)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        """Return the derivative."""
        return 1 / (1 + self.args[0])


class expm1(StableNode):
    """exp(x) - 1, which keeps the digits of a small x."""

    definition = staticmethod(lambda x: sp.exp(x) - 1)
    on_arrays = staticmethod(np.expm1)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        """Return the derivative."""
        return sp.exp(self.args[0])


class Softplus(StableNode):
    """log(1 + exp(x))."""

    is_positive = True
    definition = staticmethod(lambda x: sp.log(1 + sp.exp(x)))
    on_arrays = staticmethod(lambda x: np.logaddexp(0, x))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        """Return the derivative."""
        return 1 / (1 + sp.exp(-self.args[0]))


class Erfcx(StableNode):
    """exp(x²) erfc(x), for x ≥ 0. It falls as 1/(x√π)."""

    is_positive = True
    definition = staticmethod(lambda x: sp.exp(x**2) * sp.erfc(x))
    on_arrays = staticmethod(lambda x: special("erfcx")(x))


class ScaledI(StableNode):
    """``ScaledI(nu, x)`` is exp(-|x|) I_nu(x), with I the modified Bessel function."""

    definition = staticmethod(lambda nu, x: sp.exp(-sp.Abs(x)) * sp.besseli(nu, x))
    on_arrays = staticmethod(lambda nu, x: special("ive")(nu, x))


class ScaledK(StableNode):
    """``ScaledK(nu, x)`` is exp(x) K_nu(x)."""

    definition = staticmethod(lambda nu, x: sp.exp(x) * sp.besselk(nu, x))
    on_arrays = staticmethod(lambda nu, x: special("kve")(nu, x))


class LogGamma(StableNode):
    """log |Γ(x)|. sympy's own loggamma is complex for negative x."""

    definition = staticmethod(lambda x: sp.log(sp.Abs(sp.gamma(x), evaluate=False)))
    on_arrays = staticmethod(lambda x: special("gammaln")(x))


class GammaSign(StableNode):
    """The sign of Γ(x)."""

    definition = staticmethod(lambda x: sp.sign(sp.gamma(x)))
    on_arrays = staticmethod(lambda x: special("gammasgn")(x))

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        """Spare the call where the sign is known."""
        if x.is_positive:
            return sp.S.One
        return None if x.free_symbols else cls.definition(x)


class GammaRatio(StableNode):
    """``GammaRatio(x, d)`` is Γ(x + d)/Γ(x), Pochhammer's symbol. It grows as x^d."""

    definition = staticmethod(lambda x, d: sp.gamma(x + d) / sp.gamma(x))
    on_arrays = staticmethod(lambda x, d: special("poch")(x, d))


class GammaTail(StableNode):
    """``GammaTail(a, x)`` is the mass of the law gamma(a, 1) beyond x, on the side away from its mean a."""

    is_nonnegative = True

    @staticmethod
    def definition(a: sp.Expr, x: sp.Expr) -> sp.Expr:  # noqa: D102
        return Select.definition(x - a, sp.uppergamma(a, x), sp.lowergamma(a, x)) / sp.gamma(a)

    @staticmethod
    def on_arrays(a: Array, x: Array) -> Array:  # noqa: D102
        return np.where(x >= a, special("gammaincc")(a, x), special("gammainc")(a, x))


class StudentErf(StableNode):
    """``StudentErf(b, x)`` is ∫₀ˣ (1 + t²)^(-b) dt, scaled to level off at ±1: what erf is to the normal law."""

    @staticmethod
    def half_mass(b: sp.Expr) -> sp.Expr:
        """Return that integral up to infinity."""
        return sp.sqrt(sp.pi) * sp.gamma(b - HALF) / (2 * sp.gamma(b))

    @staticmethod
    def definition(b: sp.Expr, x: sp.Expr) -> sp.Expr:  # noqa: D102
        return x * sp.hyper([HALF, b], [3 * HALF], -(x**2)) / StudentErf.half_mass(b)

    @staticmethod
    def on_arrays(b: Array, x: Array) -> Array:  # noqa: D102
        central = special("betainc")(0.5, b - 0.5, x**2 / (1 + x**2))  # its argument rounds to 1 far out
        return np.sign(x) * np.where(np.abs(x) < 1, central, 1 - StudentTail.on_arrays(b, np.abs(x)))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        """Return the derivative in x. That in b has no formula."""
        if argindex != 2:
            raise ArgumentIndexError(self, argindex)
        b, x = self.args
        return (1 + x**2) ** -b / self.half_mass(b)


class StudentTail(StableNode):
    """``StudentTail(b, x)`` is 1 - StudentErf(b, x), for x ≥ 0."""

    is_nonnegative = True
    definition = staticmethod(lambda b, x: 1 - StudentErf.definition(b, x))

    @staticmethod
    def on_arrays(b: Array, x: Array) -> Array:  # noqa: D102
        freedom = 2 * b - 1
        return 2 * special("stdtr")(freedom, -x * freedom**0.5)
