"""Changes of variable that bring an integral to one of the known moments."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.maps.linear import linear_form, substituted
from symlr.symbolic.probe import Probe

Interval = tuple[sp.Expr, sp.Expr]


class Substitution(NamedTuple):
    """A change of variable from x to v."""

    integrand: sp.Expr  # in v, with the Jacobian
    v: sp.Symbol
    image: Callable[[sp.Expr], sp.Expr]  # takes a value of x to that of v


def classical_substitutions(
    f: sp.Expr, unfactored: sp.Expr, x: sp.Symbol, domain: Interval, probe: Probe
) -> Iterator[Substitution]:
    """Yield the changes of variable that suit the integrand, the likeliest first."""
    if any(e.has(HyperbolicFunction) for e in f.atoms(sp.exp)):
        f = f.rewrite((sp.sinh, sp.cosh), sp.exp)
    nested = [e for holder in f.atoms(sp.Add, sp.exp) for e in holder.atoms(sp.exp) if e != holder]
    rates = [form for e in sp.ordered(nested) if (form := linear_form(e.args[0], x)) and form[0] != 0]
    if rates:  # logistic, Gumbel and hyperbolic laws are Beta and Gamma laws in exp(c*x)
        rate, shift = min(rates, key=lambda form: abs(probe.value(form[0])))
        v = sp.Dummy(positive=True)
        slope = probe.decide_sign(rate)

        def exponential(end: sp.Expr) -> sp.Expr:
            return sp.exp(slope * end if end.is_infinite else multiply_out(rate * end + shift))

        yield Substitution(substituted(f, x, (sp.log(v) - shift) / rate) / (rate * v), v, exponential)
    if any(e.has(sp.log(x)) for e in f.atoms(sp.exp)) and probe.decide_order(domain[0], sp.S.Zero) >= 0:
        v = sp.Dummy(real=True)  # a log-normal law is normal in log(x)
        yield Substitution(f.xreplace({x: sp.exp(v)}) * sp.exp(v), v, lambda end: -sp.oo if end == 0 else sp.log(end))
    yield from _half_angle(f, x, domain, probe)
    if domain[1] == sp.oo and domain[0].is_nonnegative and f.is_rational_function(x):
        # Partial fractions have logarithms that diverge one by one at infinity, so bring that end in.
        v = sp.Dummy(positive=True)
        yield Substitution(reduced(-f.xreplace({x: 1 / v - 1}) / v**2), v, lambda end: 1 / (1 + end))
    yield from _hyperbolic_tangent(unfactored, x)  # factoring would have put exponentials for its cosh


def _hyperbolic_tangent(f: sp.Expr, x: sp.Symbol) -> Iterator[Substitution]:
    """Turn any power of cosh into a Beta law in tanh."""
    angles = {part.args[0] for part in f.atoms(HyperbolicFunction) if part.has(x)}
    if len(angles) != 1 or not (form := linear_form(angle := angles.pop(), x)):
        return
    v, root = sp.Dummy(real=True), sp.Dummy(positive=True)
    g = f.xreplace({sp.tanh(angle): v, sp.sech(angle): root, sp.cosh(angle): 1 / root, sp.sinh(angle): v / root})
    if not g.has(x):
        g = sp.powsimp(g / (form[0] * root**2)).replace(
            lambda e: e.is_Pow and e.base == root, lambda e: (1 - v**2) ** (e.exp / 2)
        )
        yield Substitution(g.xreplace({root: sp.sqrt(1 - v**2)}), v, lambda end: sp.tanh(angle.xreplace({x: end})))


def _half_angle(f: sp.Expr, x: sp.Symbol, domain: Interval, probe: Probe) -> Iterator[Substitution]:
    """Turn a ratio of sines and cosines, over a whole or a half turn, into a ratio of polynomials."""
    angles = {part.args[0] for part in f.atoms(TrigonometricFunction) if part.has(x)}
    form = linear_form(next(iter(angles)), x) if len(angles) == 1 else None
    if not form or domain[0].is_infinite or domain[1].is_infinite:
        return
    angle, v = angles.pop(), sp.Dummy(real=True)
    g = f.xreplace({sp.sin(angle): 2 * v / (1 + v**2), sp.cos(angle): (1 - v**2) / (1 + v**2)})
    start, stop = (reduced(angle.xreplace({x: end}) / sp.pi) for end in domain)
    if g.has(x) or not (stop - start).is_Integer:
        return
    if abs(stop - start) == 2:
        ends = [-sp.oo, sp.oo][:: int((stop - start) / 2)]
    elif abs(stop - start) == 1 and {start, stop} <= {0, 1, sp.S.Half, -sp.S.Half}:
        ends = [sp.oo if turn == 1 else sp.tan(sp.pi * turn / 2) for turn in (start, stop)]
    else:
        return
    images = dict(zip(domain, ends, strict=True))
    yield Substitution(2 * g / (form[0] * (1 + v**2)), v, lambda end: images.get(end, sp.nan))
