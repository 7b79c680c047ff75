"""Integrals over a noise: in closed form where there is one, and otherwise kept in a form that can be differentiated.

A normal plus a logistic noise has the density ∫ φ(y - w - u) p(u) du, with no closed form. It is held as a `Marginal`,
and its g_n come from differentiating under the integral sign. Where a limit moves, Leibniz's rule adds a term:

>>> u = sp.Symbol("u", real=True)
>>> marginal(sp.exp(w * u), u, sp.S.Zero, y - w).diff(w)
-exp(w*(-w + y)) + Integral(u*exp(u*w), (u, 0, -w + y))
"""

import sympy as sp

from symlr.language.symbols import w, y
from symlr.precise.integrands import is_singular_at
from symlr.precise.nodes import MarginalNode
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import Integral, Sum, replace_free
from symlr.symbolic.algebra.tidy import multiply_out, reduced, size, tidy
from symlr.symbolic.channel.density import log_derivative
from symlr.symbolic.closed.integrals import Interval, definite
from symlr.symbolic.closed.summation import closed_sum
from symlr.symbolic.compound.regions import Given, keeps_its_sign
from symlr.symbolic.probe import Probe

_OUTPUT = Given(y.name, real=True)  # y as a given variable, so that the decisions that rest on it are logged
_UNWIELDY = (sp.hyper, sp.uppergamma, sp.expint, sp.Piecewise)  # slower to evaluate than the integral that they close
_MAX_GROWTH = 8  # a closed form so many times longer than its integrand says less than the integral does
_MAX_CANCELLATION = 1000  # the ratio of a difference's terms to its value, at which doubles still have 13 digits


class Marginal(Integral, MarginalNode):
    """An integral over one noise, whose integrand and limits may hold y and w."""

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        """Differentiate under the integral sign, and add f times the speed of each end that moves."""
        f, (x, lo, hi) = self.function, self.limits[0]
        speeds = {end: differentiate(end, symbol) for end in (lo, hi) if end.has(symbol)}
        if any(is_singular_at(f, x, end) for end in speeds):
            return self._derivative_with_moving_variable(symbol)
        terms = [marginal(differentiate(f, symbol), x, lo, hi)]
        for end, speed in speeds.items():
            outwards = 1 if end == hi else -1
            terms.append(replace_free(f, {x: end}) * speed * outwards)
        return sp.Add(*terms)

    def _derivative_with_moving_variable(self, symbol: sp.Symbol) -> sp.Expr:
        """Differentiate where f is singular at an end that moves, as 1/√(y - w - x) is: Leibniz's rule gives ∞ - ∞.

        Let the variable move with a velocity V that is that of each end at that end. Then d/dw ∫ f = ∫ (∂_w f +
        ∂_x (V f)), in which the stronger singularities cancel.
        """
        f, (x, lo, hi) = self.function, self.limits[0]
        if lo.is_infinite:
            velocity = differentiate(hi, symbol)
        elif hi.is_infinite:
            velocity = differentiate(lo, symbol)
        else:
            velocity = (differentiate(lo, symbol) * (hi - x) + differentiate(hi, symbol) * (x - lo)) / (hi - lo)
        # In logarithmic derivatives the cancellation is one between rational functions, which algebra finds.
        terms = [
            term
            * reduced(log_derivative(term, symbol) + velocity * log_derivative(term, x) + differentiate(velocity, x))
            for term in sp.Add.make_args(f)
        ]
        return marginal(sp.Add(*terms), x, lo, hi)


class MarginalSum(Sum, MarginalNode):
    """A sum over the values of a count, whose terms may hold y and w."""


def marginal(f: sp.Expr, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr) -> sp.Expr:
    """Return the integral as it stands, with its numerical factor outside."""
    if f == 0 or lo == hi:
        return sp.S.Zero
    # A factor in y stays inside: the two may overflow and underflow together.
    constant, rest = f.as_independent(x, y, w, as_Add=False)
    return constant * Marginal(rest, (x, lo, hi))


def closed_integral(
    f: sp.Expr, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe, outputs: Interval | None = None
) -> sp.Expr | None:
    """Return a closed form of the integral, if one is found that is worth having.

    If it holds y, give the interval of `outputs` on which it must be right, and a probe with one of them for y.
    """
    trial = probe.unrecorded()  # its decisions count only if its result is kept
    if outputs:
        trial = trial.extended({_OUTPUT: probe.values[y]})
    limits = lo.xreplace({y: _OUTPUT}), hi.xreplace({y: _OUTPUT})
    closed = definite(f.xreplace({y: _OUTPUT}), x, limits, limits, trial)
    if closed is None or closed.has(*_UNWIELDY) or size(closed) > _MAX_GROWTH * (size(f) + size(lo) + size(hi) + 5):
        return None
    for constant in trial.decisions.open_signs:
        if constant.has(_OUTPUT) and not (outputs and keeps_its_sign(constant, _OUTPUT, *outputs, probe)):
            return None  # the form is right for only some of the outputs
    probe.decisions.absorb(trial.decisions, except_on=_OUTPUT)
    return closed.xreplace({_OUTPUT: y})


def closed_where_possible(e: sp.Expr, probe: Probe, outputs: Interval | None) -> sp.Expr:
    """Return the expression with a closed form for each outermost integral or sum that has one."""
    closed_forms = {}
    for integral in e.atoms(Marginal):
        if integral.free_symbols <= set(probe.values):  # an inner one holds the variable of the outer
            x, lo, hi = integral.limits[0]
            if (closed := closed_integral(integral.function, x, lo, hi, probe, outputs)) is not None:
                closed_forms[integral] = closed
    for total in e.atoms(MarginalSum):
        if not total.has(y) and (closed := _closed_tail(total, probe)) is not None:
            closed_forms[total] = closed
    return e.xreplace(closed_forms)


def _closed_tail(total: MarginalSum, probe: Probe) -> sp.Expr | None:
    """Return the mass of a censored count's atom in closed form, if doubles can evaluate that.

    A geometric tail is a product. Any other is the whole series less its first terms, as eᵐ − 1 − m is, and loses all
    its digits at a small m. So that is kept only where it is a number, and is seen to lose few.
    """
    is_geometric = not total.has(sp.gamma, sp.factorial, sp.binomial)
    if not total.free_symbols <= set(probe.values) or (total.free_symbols and not is_geometric):
        return None
    count, first, last = total.limits[0]
    closed = closed_sum(total.function, count, first, last, probe)
    if closed is None or size(closed := tidy(closed)) > _MAX_GROWTH * size(total):
        return None
    if is_geometric:
        return closed
    terms = sum(abs(probe.value(term)) for term in sp.Add.make_args(multiply_out(closed)))
    return closed if terms <= _MAX_CANCELLATION * abs(probe.value(closed)) else None


def gathered(total: sp.Expr) -> sp.Expr:
    """Return a sum with its integrals over one interval, or over two that mirror each other, written as one.

    That is how the orders below the index are seen to vanish: the two branches of abs(z + w + u) give integrals that
    cancel in g_1 only once they stand under one sign.
    """
    integrands: dict[tuple[sp.Expr, ...], sp.Expr] = {}  # by their variable and their limits
    others = []
    for term in _terms(total):
        integrals = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, Marginal)]
        if len(integrals) != 1:
            others.append(term)
            continue
        (integral,) = integrals
        f, (x, lo, hi) = integral.function * term.xreplace({integral: 1}), integral.limits[0]
        if (x, -hi, -lo) in integrands and (x, lo, hi) not in integrands:
            f, lo, hi = replace_free(f, {x: -x}), -hi, -lo
        integrands[x, lo, hi] = integrands.get((x, lo, hi), 0) + f
    for (x, lo, hi), f in integrands.items():
        if not _is_zero(f, x, lo, hi):
            others.append(marginal(_in_factors(f), x, lo, hi))
    return sp.Add(*others)


def _is_zero(f: sp.Expr, x: sp.Symbol, lo: sp.Expr, hi: sp.Expr) -> bool:
    """Whether an integral plainly vanishes: f is odd on a symmetric interval, or zero, or the interval is a point."""
    if lo == -hi and reduced(f + replace_free(f, {x: -x})) == 0:
        return True
    return reduced(f) == 0 or (not (hi - lo).is_infinite and multiply_out(hi - lo) == 0)


def _terms(e: sp.Expr) -> list[sp.Expr]:
    """Multiply out only as far as it takes to part the integrals."""
    if e.is_Add:
        return [term for part in e.args for term in _terms(part)]
    with_integrals = [factor for factor in sp.Mul.make_args(e) if factor.has(Marginal)]
    if len(with_integrals) == 1 and with_integrals[0].is_Add:
        (total,) = with_integrals
        return [term * e.xreplace({total: 1}) for term in _terms(total)]
    return [e]


def _in_factors(f: sp.Expr) -> sp.Expr:
    """Take the densities out of a sum of derivatives, and tidy what multiplies them."""
    # As symbols, exponentials and integrals come out of a sum whole.
    names = {part: sp.Dummy(positive=True) for part in sp.ordered(f.atoms(sp.exp, sp.Integral, sp.Sum))}
    factors = sp.Mul.make_args(sp.factor_terms(f.xreplace(names)))
    product = sp.Mul(*(tidy(factor) if factor.is_Add else factor for factor in factors))
    return product.xreplace({name: part for part, name in names.items()})
