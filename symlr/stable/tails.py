"""What each function does in its tails. To teach symlr another, add a line to `RULES`.

A rule is an exact identity, f(x) = level + rest. The *level* is what f tends to, and the *rest* is written so that it
keeps its digits however small or large it is: as a moderate factor times an exponential. For instance

    erf(x) = side - side erfcx(|x|) exp(-x²),        with side = 1 in the upper tail and -1 in the lower.

In floats 1 + erf(-30) is 0. By the rule it is (1 - 1) + erfcx(30) exp(-900): the levels cancel exactly, and the
exponent is kept apart until it has met the others of the formula.

A rule must hold wherever its function is real, and its level must cancel against the rest of a formula as it is
written, so it is best a constant. A rule in functions that symlr knows needs nothing else: it reaches arrays, exported
code and compiled loops, and the tests check it against mpmath. A new special function also needs a class in
`nodes`, and to leave Python a routine in `compiled.export.special`.

>>> t = sp.Symbol("t", real=True)
>>> rule_for(sp.erf(t)).applied(sp.erf(t), sp.S.NegativeOne)
(-1, Erfcx(-t)*exp(-t**2))
"""

from typing import NamedTuple

import sympy as sp

from symlr.stable.exponential import modulus
from symlr.stable.nodes import (
    Erfcx,
    GammaSign,
    GammaTail,
    LogGamma,
    ScaledI,
    ScaledK,
    Side,
    Softplus,
    StudentErf,
    StudentTail,
    expm1,
    log1p,
)

# A rule is written in these: the function's last argument x, its first argument a if it has two, the side ±1 of the
# tail that x is in, and size = |x|.
x, a, side, size = sp.symbols("x a side size", cls=sp.Dummy)


class TailRule(NamedTuple):
    """The identity ``function = level + rest``, in the symbols above."""

    function: sp.Expr
    rest: sp.Expr  # it may hold other functions that have rules, but not this one
    level: sp.Expr = sp.S.Zero  # zero for a function that only grows or decays
    centre: sp.Expr = sp.S.Zero  # the x that parts the two tails; `side` is the sign of x - centre
    # The tails begin this far from the centre. Code that has a branch for each tail leaves the function as it is
    # between them, where level and rest may cancel.
    start: int = 1

    def offset(self, call: sp.Expr) -> sp.Expr:
        """Return x - centre for a call of the function."""
        return (x - self.centre).xreplace(self._arguments(call))

    def applied(self, call: sp.Expr, known_side: sp.Expr | None = None) -> tuple[sp.Expr, sp.Expr]:
        """Return the level and the rest of a call. Unless its side is known, they hold on both sides."""
        offset, values = self.offset(call), self._arguments(call)
        if known_side is None:
            values |= {side: Side(offset), size: modulus(offset)}
        else:
            values |= {side: known_side, size: known_side * offset}
        return self.level.xreplace(values), self.rest.xreplace(values)

    @property
    def has_sides(self) -> bool:
        """Whether the identity depends on the tail."""
        return (self.level + self.rest).has(side, size)

    @property
    def may_be_small(self) -> bool:
        """Whether the level is zero in some tail, so that the function needs its rule even outside a sum."""
        return any(self.level.xreplace({side: sign}) == 0 for sign in (1, -1))

    def _arguments(self, call: sp.Expr) -> dict[sp.Expr, sp.Expr]:
        return dict(zip(self.function.args, call.args, strict=True))


_NORMAL_TAIL = Erfcx(size) * sp.exp(-(x**2))  # erfc(|x|)
_GAMMA_TAIL = sp.gamma(a) * GammaTail(a, x)
_GAMMA_OVERFLOWS = 170  # below this Γ(x) is a float64, and has more digits than the exponential of its logarithm

RULES = [
    # Functions that level off.
    TailRule(sp.erf(x), level=side, rest=-side * _NORMAL_TAIL),
    TailRule(sp.erfc(x), level=1 - side, rest=side * _NORMAL_TAIL),
    TailRule(sp.tanh(x), level=side, rest=-2 * side / (1 + sp.exp(2 * size))),
    TailRule(sp.atan(x), level=side * sp.pi / 2, rest=-side * sp.acot(size)),
    TailRule(StudentErf(a, x), level=side, rest=-side * StudentTail(a, size)),
    TailRule(sp.lowergamma(a, x), level=(1 + side) * sp.gamma(a) / 2, rest=-side * _GAMMA_TAIL, centre=a, start=0),
    TailRule(sp.uppergamma(a, x), level=(1 - side) * sp.gamma(a) / 2, rest=side * _GAMMA_TAIL, centre=a, start=0),
    TailRule(Softplus(x), level=(1 + side) * x / 2, rest=log1p(sp.exp(-size)), start=0),  # its level is an asymptote
    # Functions that overflow or underflow.
    TailRule(sp.cosh(x), rest=(2 + expm1(-2 * size)) * sp.exp(size) / 2),
    TailRule(sp.sinh(x), rest=-side * expm1(-2 * size) * sp.exp(size) / 2),
    TailRule(sp.besseli(a, x), rest=ScaledI(a, x) * sp.exp(size), start=0),
    TailRule(sp.besselk(a, x), rest=ScaledK(a, x) * sp.exp(-x), start=0),
    TailRule(sp.gamma(x), rest=GammaSign(x) * sp.exp(LogGamma(x)), start=_GAMMA_OVERFLOWS),
    # Functions that are formulas in those above.
    TailRule(sp.sech(x), rest=1 / sp.cosh(x), start=0),
    TailRule(sp.csch(x), rest=1 / sp.sinh(x), start=0),
    TailRule(sp.factorial(x), rest=sp.gamma(x + 1), start=0),
    TailRule(sp.binomial(a, x), rest=sp.gamma(a + 1) / (sp.gamma(x + 1) * sp.gamma(a - x + 1)), start=0),
    TailRule(sp.beta(a, x), rest=sp.gamma(a) * sp.gamma(x) / sp.gamma(a + x), start=0),
]


def rule_for(e: sp.Basic) -> TailRule | None:
    """Return the rule of the function that e calls, if it has one."""
    if not e.is_Function:
        return None
    return next((rule for rule in RULES if type(rule.function) is type(e)), None)


def levels_off(e: sp.Basic) -> bool:
    """Whether e calls a function whose rule has a level."""
    rule = rule_for(e)
    return rule is not None and rule.level != 0
