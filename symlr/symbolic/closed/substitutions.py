"""Changes of variable that bring an integral to one of the known moments.

`classical_substitutions` knows the families: logistic and Gumbel laws are Beta and Gamma laws in exp(x), for example.
`inner_substitutions` knows none. It looks for a part g of the integrand such that the whole is F(g(x)) g′(x), which is
how the density of a transformed variable is written: φ(log(y/(1 − y)))/(y (1 − y)) is φ(v) in the logit v.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symlr.errors import UndecidedError
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.terms import READABLE
from symlr.symbolic.algebra.tidy import multiply_out, reduced, size
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.maps.linear import linear_form, substituted
from symlr.symbolic.probe import Probe

Interval = tuple[sp.Expr, sp.Expr]
_UNRELATED = (sp.besseli, sp.besselk, sp.erf, sp.log, sp.atan)  # algebra knows no identity between two of these
_MAX_JACOBIAN = 60  # the size of the factors that g′ must cancel; longer ones are no derivative of a short g


class Substitution(NamedTuple):
    """A change of variable from x to v."""

    integrand: sp.Expr  # in v, with the Jacobian
    v: sp.Symbol
    formula: sp.Expr  # v as a function of x
    image: Callable[[sp.Expr], sp.Expr]  # takes a value of x to that of v


def inner_substitutions(f: sp.Expr, x: sp.Symbol, domain: Interval, probe: Probe) -> Iterator[Substitution]:
    """Yield each change to v = g(x), for a part g of f, that leaves no x behind. It serves the ends of `domain` only.

    >>> x = sp.Symbol("x", real=True)
    >>> f = sp.log(1 + sp.erf(x)) * sp.exp(-(x**2))
    >>> integrand, v, _, image = next(inner_substitutions(f, x, (-sp.oo, sp.oo), Probe()))
    >>> integrand.subs(v, x), image(-sp.oo), image(sp.oo)
    (sqrt(pi)*log(x)/2, 0, 2)
    """
    if size(f) > 2 * READABLE:
        return
    for g, is_positive in _inner_functions(f, x).items():
        v = sp.Dummy(positive=True) if is_positive else sp.Dummy(real=True)
        if (integrand := _as_function_of(g, v, f, x)) is None:
            continue
        try:
            ends = {end: limit(g, x, end, inward, probe) for end, inward in zip(domain, (1, -1), strict=True)}
        except UndecidedError:
            continue
        if len(set(ends.values())) == 2:
            yield Substitution(integrand, v, g, ends.__getitem__)


def _inner_functions(f: sp.Expr, x: sp.Symbol) -> dict[sp.Expr, bool]:
    """Return the parts of f that could be the new variable, each with whether it must be positive. Those come first."""
    positive = [log.args[0] for log in f.atoms(sp.log)]
    positive += [power.base for power in f.atoms(sp.Pow) if not power.exp.is_integer]
    others = [power.base for power in f.atoms(sp.Pow)] + list(f.atoms(sp.Function) - f.atoms(sp.exp, sp.Piecewise))
    found = {g: True for g in sp.ordered(positive) if g.has(x) and g != x}
    return found | {g: False for g in sp.ordered(others) if g not in found and not linear_form(g, x)}


def _as_function_of(g: sp.Expr, v: sp.Symbol, f: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """Return f/g′ in terms of v = g, or None if x is left in it."""
    # With g = a k + b, it is k that is looked for: f may hold erf(x) + 1 beside g = erf(x)/2 + 1/2.
    f = f.replace(sp.erfc, lambda argument: 1 - sp.erf(argument))
    g = g.replace(sp.erfc, lambda argument: 1 - sp.erf(argument))
    t, kernel = sp.Dummy(real=True), _kernel(g, x)
    if g.xreplace({kernel: t}).has(x):
        kernel = g
    form = linear_form(g.xreplace({kernel: t}), t)
    if form is None:
        return None

    inside, jacobian = sp.S.One, sp.S.One  # the factors that are functions of k, and those that g′ must cancel
    for factor in _factors(f):
        in_t = factor.xreplace({kernel: t})
        if in_t.has(x):
            jacobian *= factor
        else:
            inside *= in_t
    if size(jacobian) > _MAX_JACOBIAN:
        return None
    slope = differentiate(g, x).xreplace({kernel: t})
    left_over = jacobian.xreplace({kernel: t}).atoms(*_UNRELATED) - slope.atoms(*_UNRELATED)
    if any(function.has(x) for function in left_over):
        return None  # nothing in g′ could cancel it
    ratio = jacobian / slope
    if ratio.has(x):
        ratio = reduced(ratio).xreplace({kernel: t})
    return None if ratio.has(x) else substituted(inside * ratio, t, (v - form[1]) / form[0])


def _kernel(g: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Return g without the constants that are added to it and that multiply it."""
    inner = g.as_independent(x, as_Add=g.is_Add)[1]
    return g if inner == g else _kernel(inner, x)


def _factors(product: sp.Expr) -> Iterator[sp.Expr]:
    """Yield the factors, with an exponential split into one for each term of its exponent, unless a polynomial."""
    for factor in sp.Mul.make_args(product):
        if isinstance(factor, sp.exp) and not factor.args[0].is_polynomial():
            yield from map(sp.exp, sp.Add.make_args(factor.args[0]))
        else:
            yield factor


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

        yield Substitution(substituted(f, x, (sp.log(v) - shift) / rate) / (rate * v), v, exponential(x), exponential)
    if any(e.has(sp.log(x)) for e in f.atoms(sp.exp)) and probe.decide_order(domain[0], sp.S.Zero) >= 0:
        v = sp.Dummy(real=True)  # a log-normal law is normal in log(x)
        integrand = f.xreplace({x: sp.exp(v)}) * sp.exp(v)
        yield Substitution(integrand, v, sp.log(x), lambda end: -sp.oo if end == 0 else sp.log(end))
    yield from _half_angle(f, x, domain, probe)
    if domain[1] == sp.oo and domain[0].is_nonnegative and f.is_rational_function(x):
        # Partial fractions have logarithms that diverge one by one at infinity, so bring that end in.
        v = sp.Dummy(positive=True)
        yield Substitution(reduced(-f.xreplace({x: 1 / v - 1}) / v**2), v, 1 / (1 + x), lambda end: 1 / (1 + end))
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
        integrand = g.xreplace({root: sp.sqrt(1 - v**2)})
        yield Substitution(integrand, v, sp.tanh(angle), lambda end: sp.tanh(angle.xreplace({x: end})))


def _half_angle(f: sp.Expr, x: sp.Symbol, domain: Interval, probe: Probe) -> Iterator[Substitution]:
    """Turn a ratio of sines and cosines, over a whole or a half turn, into a ratio of polynomials."""
    angles = {part.args[0] for part in f.atoms(TrigonometricFunction) if part.has(x)}
    form = linear_form(next(iter(angles)), x) if len(angles) == 1 else None
    if not form or domain[0].is_infinite or domain[1].is_infinite:
        return
    angle, v = angles.pop(), sp.Dummy(real=True)
    g = f.xreplace({sp.sin(angle): 2 * v / (1 + v**2), sp.cos(angle): (1 - v**2) / (1 + v**2)})
    start, stop = (multiply_out(angle.xreplace({x: end}) / sp.pi) for end in domain)
    if g.has(x) or not (stop - start).is_Integer:
        return
    if abs(stop - start) == 2:
        ends = [-sp.oo, sp.oo][:: int((stop - start) / 2)]
    elif abs(stop - start) == 1 and {start, stop} <= {0, 1, sp.S.Half, -sp.S.Half}:
        ends = [sp.oo if turn == 1 else sp.tan(sp.pi * turn / 2) for turn in (start, stop)]
    else:
        return
    images = dict(zip(domain, ends, strict=True))
    yield Substitution(2 * g / (form[0] * (1 + v**2)), v, sp.tan(angle / 2), lambda end: images.get(end, sp.nan))
