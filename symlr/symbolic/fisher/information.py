"""E[f(Y)] with no signal as an exact expression: closed where a rule applies, else an integral or a sum.

The expectation is a sum of one share for each stratum. For max(z + w, 0) with normal noise, the atom at 0 has the
share P(Y = 0) f(0), and the half line has ∫ p(z) f(z) dz over z > 0. Integrals go to `closed/integrals.py`, and sums to
the `_SUM_RULES` of this module. Every closed form is a proposal, which `Derivation.exact_mean` checks by quadrature.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from symlr.language.laws import Distribution
from symlr.language.symbols import w, z
from symlr.symbolic.algebra.implicit import Integral, Sum, is_closed, replace_free
from symlr.symbolic.algebra.tidy import factored, multiply_out, reduced, size, tidy
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.closed.integrals import definite, is_hopeless
from symlr.symbolic.closed.series import hypergeometric_sum
from symlr.symbolic.closed.sums import MAX_WRITTEN_OUT, polynomial_mean, recurrent_mean, summed
from symlr.symbolic.limits import worker
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

_LAST_RESORT_SECONDS = 4  # given to sympy's own integrate or summation, which may never return
_MAX_GROWTH = 12  # a result so many times longer than its integrand says less than the integral does


def as_written(stratum: Stratum, f: sp.Expr) -> sp.Expr:
    """Return the stratum's share of the expectation of f, with nothing evaluated."""
    term = stratum.weight * stratum.along(f)
    if stratum.is_atom or term == 0:
        return term
    constant, rest = term.as_independent(stratum.coordinate, as_Add=False)
    return constant * (Sum if stratum.discrete else Integral)(rest, (stratum.coordinate, stratum.start, stratum.end))


def evaluated_parts(
    strata: Sequence[Stratum],
    functions: Sequence[sp.Expr],
    law: Distribution,
    probe: Probe,
    index: int | None = None,
) -> Iterator[tuple[list[int], sp.Expr]]:
    """Yield the shares that a rule simplifies, each after the strata it covers.

    With `index`, the functions are the squared score. Where the map loses no information, that is integrated
    against the noise itself.
    """
    members, whole = [], []
    for i, (stratum, f) in enumerate(zip(strata, functions, strict=True)):
        term: sp.Expr | None
        if stratum.is_atom or f == 0:
            term = tidy(stratum.weight * stratum.along(f))
        elif stratum.discrete:
            term = _lattice_sum(stratum, stratum.along(f), law, probe)
        elif index and (branches := stratum.lossless_branches(index)):
            whole += [
                piece._replace(formula=piece.formula * tidy(r / sp.factorial(index)) ** 2) for piece, r in branches
            ]
            members.append(i)
            continue
        else:
            term = _integral(
                Piece(stratum.start, stratum.end, stratum.weight * stratum.along(f)), stratum.coordinate, probe
            )
        if term is not None:
            yield [i], term
    terms = [_integral(piece, z, probe) for piece in _joined(whole, probe)]
    if terms and all(term is not None for term in terms):
        yield members, sp.Add(*terms)


def shortest_total(terms: Sequence[sp.Expr]) -> sp.Expr:
    """Add the terms, over one denominator or each on its own."""
    return min(tidy(sp.Add(*terms)), sp.Add(*map(tidy, terms)), key=size)


def _joined(pieces: list[Piece], probe: Probe) -> list[Piece]:
    """Join neighbours with one integrand: a whole line has a simpler closed form than its parts."""
    joined: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: probe.value(piece.lo)):
        if joined and joined[-1].formula == piece.formula and probe.decide_order(joined[-1].hi, piece.lo) == 0:
            piece = piece._replace(lo=joined.pop().lo)
        joined.append(piece)
    return joined


def _integral(piece: Piece, x: sp.Symbol, probe: Probe) -> sp.Expr | None:
    """Integrate a piece by symlr's own rules, and then by sympy if it has a chance."""
    ends = piece.lo, piece.hi
    closed = definite(piece.formula, x, ends, ends, probe)
    constant, f = piece.formula.as_independent(x, as_Add=False)
    if closed is None and _is_promising(f, x) and is_closed(sp.Tuple(*ends)):
        closed = _last_resort("integrate", f, (x, *ends))
        return None if closed is None else constant * closed
    return closed


def _is_promising(f: sp.Expr, x: sp.Symbol) -> bool:
    """Whether sympy has enough of a chance to be worth a second process. It has none with a sum below the line."""
    if size(f) > 40 or not is_closed(f) or is_hopeless(f, x) or _is_incomplete_bessel(f, x):
        return False
    below = [p.base for p in factored(f).atoms(sp.Pow) if p.exp.is_negative and p.base.is_Add and p.base.has(x)]
    return not below or (f.is_rational_function(x) and all(sp.degree(base, x) <= 2 for base in below))


def _is_incomplete_bessel(f: sp.Expr, x: sp.Symbol) -> bool:
    """Whether f holds a fractional power of x times exp(a x + b/x), as a censored inverse Gaussian law does.

    Over the whole half line symlr's own rule closes that. Over a part of it sympy has no rule, and uses up its time.
    """
    if not any(power.base == x and not power.exp.is_Integer for power in f.atoms(sp.Pow)):
        return False
    exponent = multiply_out(sp.Add(*(part.args[0] for part in f.atoms(sp.exp))))
    return {1, -1} <= {term.as_coeff_exponent(x)[1] for term in sp.Add.make_args(exponent)}


class _Summation(NamedTuple):
    """The problem of summing ``mass * f`` over the whole numbers n from `first` to `last`."""

    f: sp.Expr
    mass: sp.Expr
    n: sp.Symbol
    first: sp.Expr
    last: sp.Expr
    law: Distribution  # the likelihood; or the noise, if the lattice comes from rounding as in floor(z + w)
    probe: Probe


def _lattice_sum(stratum: Stratum, f: sp.Expr, law: Distribution, probe: Probe) -> sp.Expr | None:
    """Return a lattice's share of the expectation of f, by the first rule that finds it."""
    problem = _Summation(f, stratum.weight, stratum.coordinate, stratum.start, stratum.end, law, probe)
    for rule in _SUM_RULES:
        if (total := rule(problem)) is not None:
            return total
    return None


def _by_factorial_moments(problem: _Summation) -> sp.Expr | None:
    """Average a polynomial under a named law. No other rule does so for a beta-binomial law."""
    if not (problem.law.discrete and problem.law.name):
        return None
    return polynomial_mean(problem.f, problem.law.subs({w: sp.S.Zero}))


def _as_hypergeometric_series(problem: _Summation) -> sp.Expr | None:
    """Sum a series that is known by the ratio of its terms. It may be a part of a law, as above an inflated zero."""
    if not problem.law.discrete:
        return None
    return hypergeometric_sum(problem.mass * problem.f, problem.n, problem.first, problem.last, problem.probe)


def _by_recurrence(problem: _Summation) -> sp.Expr | None:
    """Average a polynomial under a whole law whose series has no name, as a Poisson law kept from 20 on."""
    if not problem.law.discrete:
        return None
    return recurrent_mean(problem.f, problem.mass, problem.n, problem.first)


def _written_out(problem: _Summation) -> sp.Expr | None:
    """Add up a few terms one by one."""
    count = problem.last - problem.first + 1
    if not count.is_Integer or count > MAX_WRITTEN_OUT:
        return None
    points = [problem.first + j for j in range(count)]
    return sp.Add(*(_at_step(problem.mass, problem.n, k) * _at_step(problem.f, problem.n, k) for k in points))


def _as_elementary_series(problem: _Summation) -> sp.Expr | None:
    """Sum a geometric or a rational series, such as rounded Laplace noise gives."""
    total = summed(problem.mass * problem.f, problem.n, problem.first, problem.last, problem.probe)
    return None if total.has(sp.Sum) else total


def _by_sympy(problem: _Summation) -> sp.Expr | None:
    """Leave the mean of a polynomial to sympy, in the form that it does best: with factorials, over an integer."""
    if not (problem.law.discrete and problem.f.is_polynomial(problem.n)):
        return None
    count = sp.Dummy(integer=True, nonnegative=problem.first.is_nonnegative or None)
    term = (problem.mass * sp.expand(problem.f)).xreplace({problem.n: count})
    term = term.replace(sp.gamma, lambda a: sp.factorial(a - 1))
    return _last_resort("summation", sp.expand_mul(term), (count, problem.first, problem.last))


# Where several apply, the earlier gives the shorter form. To add a family of sums, list its rule before the last.
_SUM_RULES: tuple[Callable[[_Summation], sp.Expr | None], ...] = (
    _by_factorial_moments,
    _as_hypergeometric_series,
    _by_recurrence,
    _written_out,
    _as_elementary_series,
    _by_sympy,
)


def _at_step(f: sp.Expr, x: sp.Symbol, step: sp.Expr) -> sp.Expr:
    """Substitute, and cancel inside each power before it is taken: sympy can ponder the square of a long sum."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(f))
    return sp.Mul(*(reduced(replace_free(base, {x: step})) ** power.xreplace({x: step}) for base, power in powers))


def _last_resort(routine: str, f: sp.Expr, limits: tuple[sp.Expr, ...]) -> sp.Expr | None:
    """Call a routine of sympy's in the second process, and keep the result if it is real, closed and short."""
    result = worker.attempt(routine, f, limits, seconds=_LAST_RESORT_SECONDS)
    unusable = (sp.Piecewise, sp.I, sp.nan, sp.zoo, sp.oo, sp.meijerg, sp.exp_polar, sp.RootSum, sp.Limit)
    if result is None or not is_closed(result) or result.has(*unusable):
        return None
    if size(result) > _MAX_GROWTH * size(f):
        return None
    return result.replace(sp.factorial, lambda a: sp.gamma(a + 1))
