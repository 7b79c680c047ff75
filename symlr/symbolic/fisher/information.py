"""E[f(Y)] with no signal as an exact expression: closed where a rule applies, else an integral or a sum."""

from collections.abc import Iterator, Sequence

import sympy as sp

from symlr.language.laws import Distribution
from symlr.language.symbols import w, z
from symlr.symbolic.algebra.implicit import Integral, Sum, is_closed, replace_free
from symlr.symbolic.algebra.tidy import factored, reduced, size, tidy
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.closed.integrals import definite, is_hopeless
from symlr.symbolic.closed.series import hypergeometric_sum
from symlr.symbolic.closed.sums import MAX_WRITTEN_OUT, polynomial_mean, recurrent_mean, summed
from symlr.symbolic.limits import worker
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

_LAST_RESORT_SECONDS = 4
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
        elif index and (branches := stratum.unfolded(index)):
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
        if joined and joined[-1].formula == piece.formula and probe.compare(joined[-1].hi, piece.lo) == 0:
            piece = piece._replace(lo=joined.pop().lo)
        joined.append(piece)
    return joined


def _integral(piece: Piece, x: sp.Symbol, probe: Probe) -> sp.Expr | None:
    ends = piece.lo, piece.hi
    closed = definite(piece.formula, x, ends, ends, probe)
    constant, f = piece.formula.as_independent(x, as_Add=False)
    if closed is None and _is_promising(f, x) and is_closed(sp.Tuple(*ends)):
        closed = _last_resort("integrate", f, (x, *ends))
        return None if closed is None else constant * closed
    return closed


def _is_promising(f: sp.Expr, x: sp.Symbol) -> bool:
    """Whether sympy has enough of a chance to be worth a second process. It has none with a sum below the line."""
    if size(f) > 40 or not is_closed(f) or is_hopeless(f, x):
        return False
    below = [p.base for p in factored(f).atoms(sp.Pow) if p.exp.is_negative and p.base.is_Add and p.base.has(x)]
    return not below or (f.is_rational_function(x) and all(sp.degree(base, x) <= 2 for base in below))


def _lattice_sum(stratum: Stratum, f: sp.Expr, law: Distribution, probe: Probe) -> sp.Expr | None:
    x = stratum.coordinate
    if law.discrete and law.name:
        null = law.subs({w: sp.S.Zero})
        if (mean := polynomial_mean(f, null)) is not None:
            return mean
    if (
        law.discrete
        and (total := hypergeometric_sum(stratum.weight * f, x, stratum.start, stratum.end, probe)) is not None
    ):
        return total
    if law.discrete and (mean := recurrent_mean(f, stratum.weight, x, stratum.start)) is not None:
        return mean
    if (stratum.end - stratum.start).is_Integer and stratum.end - stratum.start < MAX_WRITTEN_OUT:
        steps = [stratum.start + j for j in range(stratum.end - stratum.start + 1)]
        return sp.Add(*(_at_step(stratum.weight, x, step) * _at_step(f, x, step) for step in steps))
    total = summed(stratum.weight * f, x, stratum.start, stratum.end, probe)
    if law.discrete and total.has(sp.Sum) and f.is_polynomial(x):
        count = sp.Dummy(integer=True, nonnegative=stratum.start.is_nonnegative or None)
        term = (stratum.weight * sp.expand(f)).xreplace({x: count}).replace(sp.gamma, lambda a: sp.factorial(a - 1))
        return _last_resort("summation", sp.expand_mul(term), (count, stratum.start, stratum.end))
    return None if total.has(sp.Sum) else total


def _at_step(f: sp.Expr, x: sp.Symbol, step: sp.Expr) -> sp.Expr:
    """Substitute, and cancel inside each power before it is taken: sympy can ponder the square of a long sum."""
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(f))
    return sp.Mul(*(reduced(replace_free(base, {x: step})) ** power.xreplace({x: step}) for base, power in powers))


def _last_resort(routine: str, f: sp.Expr, limits: tuple[sp.Expr, ...]) -> sp.Expr | None:
    result = worker.attempt(routine, f, limits, seconds=_LAST_RESORT_SECONDS)
    unusable = (sp.Piecewise, sp.I, sp.nan, sp.zoo, sp.oo, sp.meijerg, sp.exp_polar, sp.RootSum, sp.Limit)
    if result is None or not is_closed(result) or result.has(*unusable):
        return None
    if size(result) > _MAX_GROWTH * size(f):
        return None
    return result.replace(sp.factorial, lambda a: sp.gamma(a + 1))
