"""Sums over a range of whole numbers in closed form, by the first of several rules that applies.

The range is first cut where the term has a kink, and turned round where it runs down to −∞. So the two-sided geometric
series is two ordinary ones:

>>> n = sp.Symbol("n", integer=True)
>>> closed_sum(sp.Abs(n) / 2 ** sp.Abs(n), n, -sp.oo, sp.oo, Probe())
4

To add a family of sums, write a function with the arguments of `closed_sum`, and list it in `_RULES`.
"""

from collections.abc import Callable

import sympy as sp

from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.algebra.terms import READABLE
from symlr.symbolic.algebra.tidy import reduced, size
from symlr.symbolic.closed.integrals import definite
from symlr.symbolic.closed.series import hypergeometric_sum
from symlr.symbolic.closed.sums import MAX_WRITTEN_OUT, summed
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import Probe

_MAX_UNTIDY = 12 * READABLE  # the size of a sum written out, past which tidying takes seconds and leaves it too long


def closed_sum(term: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Return the sum of a term over n from `first` to `last`, or None. Convergence is the caller's to check."""
    for rule in _RULES:
        if (total := rule(term, n, first, last, probe)) is not None:
            return total
    return None


def _are_few(first: sp.Expr, last: sp.Expr) -> bool:
    return bool((last - first).is_Integer and last - first < MAX_WRITTEN_OUT)


def _cut_at_a_kink(term: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Sum on the two sides of the zero of an absolute value or a sign, where the term has one formula each."""
    switches = [switch for switch in sp.ordered(term.atoms(sp.Abs, sp.sign)) if switch.has(n)]
    if not switches or _are_few(first, last):
        return None
    argument = switches[0].args[0]
    form = linear_form(argument, n)
    if not form or sp.Tuple(*form, first, last).free_symbols:
        return None
    zero, rises = -form[1] / form[0], probe.decide_sign(form[0])
    parts = []
    if zero.is_integer and first <= zero <= last:
        parts.append(replace_free(term, {n: zero}))
    below, above = (first, min(last, sp.ceiling(zero) - 1)), (max(first, sp.floor(zero) + 1), last)
    for (start, stop), sign in ((below, -rises), (above, rises)):
        if start <= stop:
            smooth = term.xreplace({sp.Abs(argument): sign * argument, sp.sign(argument): sp.Integer(sign)})
            parts.append(closed_sum(smooth, n, start, stop, probe))
    return None if None in parts else sp.Add(*parts)


def _as_hypergeometric_series(
    term: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr, probe: Probe
) -> sp.Expr | None:
    """Sum a series that is known by the ratio of its terms. It may be a part of a law, as above an inflated zero."""
    if not is_closed(term) or any(part.has(n) for part in term.atoms(sp.erf, sp.erfc, sp.polygamma, sp.log)):
        return None  # it has no such ratio, which would take some algebra to find out
    if first == -sp.oo:
        term, first, last = replace_free(term, {n: -n}), -last, sp.oo
    return hypergeometric_sum(term, n, first, last, probe)


def _written_out(term: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Add up a few terms one by one, unless they grow long, as those of a beta-binomial law's information do."""
    if not _are_few(first, last):
        return None
    constant, term = term.as_independent(n, as_Add=False)
    terms = []
    for j in range(last - first + 1):
        terms.append(_at_step(term, n, first + j, probe))
        if sum(map(size, terms)) > _MAX_UNTIDY:
            return None
    return constant * sp.Add(*terms)


def _at_step(term: sp.Expr, n: sp.Symbol, step: sp.Expr, probe: Probe) -> sp.Expr:
    """Substitute, and cancel inside each power before it is taken: sympy can ponder the square of a long sum."""
    factors = []
    for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(term)):
        base = replace_free(base, {n: step})
        factors.append(reduced(_with_integrals_closed(base, probe)) ** power.xreplace({n: step}))
    return sp.Mul(*factors)


def _with_integrals_closed(constant: sp.Expr, probe: Probe) -> sp.Expr:
    """Close the integrals that can be, now that n is a number. The average of Φ(Z)ⁿ Z has no formula for all n."""
    closed = {}
    for integral in constant.atoms(sp.Integral):
        if integral.free_symbols <= set(probe.values):
            x, lo, hi = integral.limits[0]
            closed[integral] = definite(integral.function, x, (lo, hi), (lo, hi), probe)
    return constant.xreplace({integral: value for integral, value in closed.items() if value is not None})


def _as_elementary_series(term: sp.Expr, n: sp.Symbol, first: sp.Expr, last: sp.Expr, probe: Probe) -> sp.Expr | None:
    """Sum a geometric or a rational series, such as rounded Laplace noise gives."""
    if _are_few(first, last):  # `summed` would write out what has just proved too long
        return None
    total = summed(term, n, first, last, probe)
    return None if total.has(sp.Sum) else total


# Where several apply, the earlier gives the shorter form.
_RULES: tuple[Callable[[sp.Expr, sp.Symbol, sp.Expr, sp.Expr, Probe], sp.Expr | None], ...] = (
    _cut_at_a_kink,
    _as_hypergeometric_series,
    _written_out,
    _as_elementary_series,
)
