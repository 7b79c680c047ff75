"""A probability law on the line or on the integers, and what must be known of a law that has a name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from symlr.language.guard import substitute
from symlr.protocols import Array


@dataclass(frozen=True)
class Distribution:
    """A density, or a mass on the integers, of `variable` on ``[lo, hi]``.

    A named law also has its `name` and `arguments`, and a weighted sum of laws has its `parts`.
    """

    variable: sp.Symbol
    density: sp.Expr
    lo: sp.Expr
    hi: sp.Expr
    discrete: bool = False
    name: str | None = None
    arguments: tuple[sp.Expr, ...] = ()
    parts: tuple[tuple[sp.Expr, "Distribution"], ...] = ()  # each with its weight

    @property
    def is_mixed(self) -> bool:
        """Whether some atoms lie beside a density, or off the integers. `density` then leaves the atoms out."""
        return False

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        """Everything that may hold a parameter."""
        return self.density, self.lo, self.hi

    @property
    def positive(self) -> list[sp.Expr]:
        """The quantities that must be above zero for this to be a law."""
        return [self.hi - self.lo] if self.lo != -sp.oo and self.hi != sp.oo and self.lo != self.hi else []

    @property
    def everywhere(self) -> sp.Expr:
        """The density on the whole line, zero outside the support."""
        if self.lo == self.hi:
            return sp.Piecewise((self.density, sp.Eq(self.variable, self.lo)), (0, True))
        above = self.variable >= self.lo if self.lo != -sp.oo else sp.true
        below = self.variable <= self.hi if self.hi != sp.oo else sp.true
        return sp.Piecewise((self.density, above & below), (0, True))

    @property
    def bulk(self) -> tuple[sp.Expr, sp.Expr] | None:
        """A centre and a width within a few of which most of the mass lies, if the law's name tells them."""
        return None

    def falling_moment(self, order: int) -> sp.Expr | None:
        """Return E[V (V - 1) ... (V - order + 1)], if the law's name tells it."""
        return None

    def standardised(self, noise: sp.Symbol) -> "tuple[sp.Expr, Distribution] | None":
        """Return a formula in `noise` that has this law, and the law of that noise, if the law's name tells them."""
        return None

    def subs(self, values: Mapping[sp.Basic, sp.Expr]) -> "Distribution":
        """Return the law with symbols replaced; its variable may be one of them."""
        variable, density, lo, hi = (substitute(e, values) for e in (self.variable, self.density, self.lo, self.hi))
        return Distribution(variable, density, lo, hi, self.discrete)

    def __str__(self) -> str:
        return str(self.density) + ("" if (self.lo, self.hi) == (-sp.oo, sp.oo) else f" on [{self.lo}, {self.hi}]")


class ScipyLaw(NamedTuple):
    """A law's counterpart in scipy.stats."""

    name: str
    arguments: Callable[..., tuple[sp.Expr, ...]]  # ours from scipy's, which it takes by scipy's own names
    start: int = 0  # by how much scipy's outcomes exceed ours


@dataclass(frozen=True)
class LawKind:
    """A row of `laws.FAMILIES`. Each callable takes the law's arguments last."""

    arguments: Mapping[str, int | None] | None  # names and defaults; None for any number of probabilities
    density: Callable[..., sp.Expr]  # of the variable, on the support
    bulk: Callable[..., tuple[sp.Expr, sp.Expr]]  # a centre and a width, to guide quadrature
    draw: Callable[..., Array]  # from a `Variates`; the arguments are floats or arrays
    support: Callable[..., tuple[sp.Expr, sp.Expr]] = lambda *arguments: (-sp.oo, sp.oo)
    positive: Callable[..., Sequence[sp.Expr]] = lambda *arguments: arguments  # what must be above zero
    shapes: tuple[int, ...] = ()  # the places of the arguments that enter gamma functions, and may be large
    falling_moment: Callable[..., sp.Expr] | None = None  # of an order; a law is discrete if it has these
    # Of a noise z: a formula in z that has this law, and the arguments with which z has a law of the same kind.
    standard: Callable[..., tuple[sp.Expr, tuple[sp.Expr, ...]]] | None = None
    scipy: ScipyLaw | None = None
    sympy: str | None = None  # its class in sympy.stats, where the arguments are the same
