"""All the zeros of a smooth function on an interval, as exact expressions in the parameters.

Every cut of a map is a zero of something: a kink of abs(f) is a zero of f, and a turning point is one of the
derivative. sympy's ``solve`` loses roots and returns complex ones, so `zeros` takes these steps:

1. If the parameters only shift and scale the variable, take them out, and solve once for all their values.
2. Split f into factors. Solve those of degree 1 or 2 by formula.
3. Find the zeros of any other factor as numbers (`search`). Give each a formula if it has one, and otherwise write it
   as a `Preimage`: "the root of f between these two bounds".

>>> u, a = sp.Symbol("u", real=True), sp.Symbol("a", positive=True)
>>> zeros((u - 1) * (sp.exp(u) - a), u, -sp.oo, sp.oo, Probe({a: sp.Integer(5)}))
[1, log(a)]

The number of the zeros and their order can change with the parameters, as this order does at a = e. Whatever they
rest on is written to the probe's log of decisions.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise, takewhile
from typing import NamedTuple

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of
from symlr.precise.context import Real, mp
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.algebra.tidy import factored, multiply_out, reduced, size, tidy
from symlr.symbolic.maps.inverse import explicit_inverse
from symlr.symbolic.maps.limits import small_fraction
from symlr.symbolic.maps.linear import degree_bound, linear_form, linear_parts, substituted
from symlr.symbolic.maps.search import LocatedZero, located_zeros, search_grid
from symlr.symbolic.probe import Probe

_SMOOTH_EVERYWHERE = (sp.exp, sp.sinh, sp.cosh, sp.tanh, sp.erf, sp.erfc, sp.atan, sp.asinh)
_SIGN_PRESERVING = (sp.sinh, sp.tanh, sp.erf, sp.atan, sp.asinh, sp.atanh, sp.asin)  # each has its argument's sign
_MAX_FACTORED = 12  # the degree up to which factoring is quick
_MAX_NESTED_SIZE = 25  # the derivatives of a longer transcendental function only swell
_MAX_DEPTH = 4  # derivatives taken to bracket a zero; each can double the length of its formula


def zeros(
    f: sp.Expr, u: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe, touching: bool = True, depth: int = 0
) -> list[sp.Expr]:
    """Return the zeros strictly between `lo` and `hi`, in rising order.

    Without `touching`, those at which f keeps its sign may be missing. `depth` is for this module's own recursion: it
    counts the derivatives that were taken to bracket the zeros of another function.
    """
    found = _without_shift_and_scale(f, u, lo, hi, probe, touching)
    if found is None:
        found = []
        for factor, changes_sign in _factors(f, u, probe):
            if not (changes_sign or touching):
                continue
            roots = _low_degree_roots(factor, u, probe)
            if roots is None and lo.is_nonnegative:
                roots = _roots_of_a_power(factor, u, probe)
            if roots is None:
                start, stop = _interval_to_search(factor, u, lo, hi)
                roots = _Search(factor, u, start, stop, probe, depth).exact_zeros(touching)
            found += roots
    return probe.decide_sorted([root for root in found if probe.decide_inside(root, lo, hi)])


def _without_shift_and_scale(
    f: sp.Expr, u: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe, touching: bool
) -> list[sp.Expr] | None:
    """Return the zeros if f is c*g(a*u + b) with no parameter in g, and None otherwise.

    They are (t - b)/a for each zero t of g, so one search holds at all values of the parameters.

    For example, tanh(a*u + b) - (a*u + b)/2 is solved as tanh(t) - t/2.
    """
    if _is_low_degree(f, u):
        return None
    for rate, shift in dict.fromkeys(linear_parts(f, u)):
        if not parameters_of(rate, shift):
            continue
        if not rate.is_positive:  # the change of variable must keep the order of the zeros
            rate, shift = -rate, -shift
        if not rate.is_positive:
            continue
        constant, g = sp.factor_terms(substituted(f, u, (u - shift) / rate)).as_independent(u, as_Add=False)
        ends = [end if end.is_infinite else multiply_out(rate * end + shift) for end in (lo, hi)]
        start, stop = _interval_to_search(g, u, *ends)
        if not parameters_of(g, start, stop):
            probe.decisions.rest_on_sign(constant)  # it moves no zero, but gives f its sign between them
            return [(root - shift) / rate for root in zeros(g, u, start, stop, probe, touching)]
    return None


def _interval_to_search(f: sp.Expr, u: sp.Symbol, lo: sp.Expr, hi: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Widen the interval to the whole line, if other values of the parameters could bring a zero into it.

    That zero is then found too, and the decision that it lies outside is logged. f must be smooth everywhere for this.
    """
    powers = [power for power in f.atoms(sp.Pow) if power.base.has(u) and not power.base.is_positive]
    has_smooth_powers = all(power.exp.is_Integer and power.exp > 0 for power in powers)
    has_smooth_calls = all(isinstance(call, _SMOOTH_EVERYWHERE) for call in f.atoms(sp.Function) if call.has(u))
    if has_smooth_powers and has_smooth_calls and parameters_of(f, lo, hi):
        return -sp.oo, sp.oo
    return lo, hi


class _Factor(NamedTuple):
    """A function whose zeros are zeros of f."""

    formula: sp.Expr
    changes_sign: bool  # whether f changes sign where it does: not so under an even power


def _factors(f: sp.Expr, u: sp.Symbol, probe: Probe, split_sums: bool = True) -> Iterator[_Factor]:
    """Yield the factors of f that can vanish: for ``exp(u)*tanh(u - 1)*u**2`` they are u - 1 and u."""
    for factor in sp.Mul.make_args(f):
        base, exponent = factor.as_base_exp()
        if not factor.has(u):
            probe.decisions.rest_on_sign(factor)  # it moves no zero, but gives f its sign between them
        if not base.has(u) or exponent.is_negative or base.is_positive or base.is_negative:
            continue
        if base.is_Add and split_sums and not linear_form(base, u):
            parts = _factors_of_sum(base, u, probe)
        elif isinstance(base, _SIGN_PRESERVING):
            parts = list(_factors(base.args[0], u, probe))
        else:
            parts = [_Factor(base, True)]
        for part in parts:
            yield _Factor(part.formula, part.changes_sign and not exponent.is_even)


def _factors_of_sum(total: sp.Expr, u: sp.Symbol, probe: Probe) -> list[_Factor]:
    """Return the factors of a sum, or the sum as written if factoring does no more than clear its denominators."""
    parts = list(_factors(_factored(total, u), u, probe, split_sums=False))
    if len(parts) == 1:
        formula, changes_sign = parts[0]
        if changes_sign and formula.is_Add and _is_best_as_written(total, u) and not formula.is_polynomial(u):
            return [_Factor(total, True)]
    return parts


def _is_best_as_written(total: sp.Expr, u: sp.Symbol) -> bool:
    """Whether a sum that does not factor would be the worse for a common denominator.

    There 1 + erf(u) and its like lose their digits in the tails, and g(u) - a loses the turning points of g.
    """
    level, rest = total.as_independent(u, as_Add=True)
    is_level_set = parameters_of(level) or (parameters_of(rest) and not rest.is_Add)
    return bool(total.has(sp.erf, sp.erfc, sp.tanh) or is_level_set)


def _factored(f: sp.Expr, u: sp.Symbol) -> sp.Expr:
    """Factor f. In a polynomial of high degree the inner polynomials stay whole, as the chain rule leaves them."""
    if degree_bound(f, u) <= _MAX_FACTORED:
        return factored(f)
    inner = [power.base for power in sp.ordered(f.atoms(sp.Pow)) if power.base.is_Add and power.base.has(u)]
    names = {base: sp.Dummy(real=True) for base in inner}
    outer = f.xreplace(names)
    if max(degree_bound(outer, variable) for variable in (u, *names.values())) > _MAX_FACTORED:
        return f
    return factored(outer).xreplace({name: base for base, name in names.items()})


def _is_low_degree(f: sp.Expr, u: sp.Symbol) -> bool:
    return bool(f.is_polynomial(u)) and degree_bound(f, u) <= 2


def _low_degree_roots(f: sp.Expr, u: sp.Symbol, probe: Probe) -> list[sp.Expr] | None:
    """Return the real roots of a polynomial of degree 1 or 2, and None for any other function."""
    if form := linear_form(f, u):
        rate, shift = form
        return [multiply_out(-shift / rate)] if probe.decide_sign(rate) else []
    if not _is_low_degree(f, u):
        return None
    a, b, c = [sp.S.Zero, sp.S.Zero, *sp.Poly(f, u).all_coeffs()][-3:]
    if not probe.decide_sign(a):
        return [-c / b] if probe.decide_sign(b) else []
    discriminant = tidy(b**2 - 4 * a * c)
    if probe.decide_sign(discriminant) < 0:
        return []
    return [tidy((-b + sign * sp.sqrt(discriminant)) / (2 * a)) for sign in (-1, 1)]


def _roots_of_a_power(f: sp.Expr, u: sp.Symbol, probe: Probe) -> list[sp.Expr] | None:
    """Return the positive root of c*u**p + d for a free power p, and None for any other function.

    It can lie beyond the reach of a search, as where a lognormal law is censored far below its median.
    """
    level, term = f.as_independent(u, as_Add=True)
    factor, power = term.as_independent(u, as_Add=False)
    base, exponent = power.as_base_exp()
    if base != u or exponent.has(u) or not parameters_of(exponent) or not probe.decide_sign(exponent):
        return None
    return [(-level / factor) ** (1 / exponent)] if probe.decide_sign(level * factor) < 0 else []


class _Search:
    """The zeros of a factor that no formula solves outright: found as numbers, and then written exactly.

    exp(u) - u - a has no formula for its zeros. The search at a = 2 finds one on each side of the turning point 0, so
    they are written as the roots in (-oo, 0) and in (0, oo). That holds as long as the value 1 - a at the turning point
    stays negative, which is logged.
    """

    def __init__(self, f: sp.Expr, u: sp.Symbol, lo: sp.Expr, hi: sp.Expr, probe: Probe, depth: int) -> None:
        self._f, self._u, self._lo, self._hi = f, u, lo, hi
        self._probe, self._depth = probe, depth
        self._monotone_intervals = cache(self._decide_monotone_intervals)  # costly, and not always needed

    def exact_zeros(self, touching: bool) -> list[sp.Expr]:
        """Return each zero as a formula, or as a root in a bracket."""
        f, u, lo, hi = self._f, self._u, self._lo, self._hi
        found = located_zeros(f, u, lo, hi, self._probe, touching)
        if parameters_of(f, lo, hi):
            # The logged signs of a polynomial at its turning points settle the number of its zeros. Any other
            # function must be searched again at other values of the parameters.
            is_settled = f.is_polynomial(u) and self._monotone_intervals()
            if not is_settled:
                self._probe.decisions.searched.append(sp.Tuple(f, u, lo, hi))
        return [self._exact(zero) for zero in found]

    def _exact(self, zero: LocatedZero) -> sp.Expr:
        """Write one zero in the best form that it has.

        In order of merit, that is a formula; a root between two turning points, which holds wherever the zero exists;
        and a root between two numbers, which holds only near the probe if the zero moves with the parameters.
        """
        u, probe = self._u, self._probe
        formula = _closed_form(zero, u, probe)
        if formula is not None:
            return formula
        if not parameters_of(zero.function):  # it never moves, so any two numbers around it will do
            return Preimage.of(zero.function, u, sp.S.Zero, *_close_bracket(zero))
        is_double = zero.function != self._f
        for start, stop in self._monotone_intervals():
            if is_double and zero.below <= probe.value(stop) <= zero.above:  # where f only touches zero, it turns
                return stop
            if not is_double and probe.value(start) < zero.point < probe.value(stop):
                return Preimage.of(self._f, u, sp.S.Zero, start, stop)
        return Preimage.of(zero.function, u, sp.S.Zero, *self._decide_wide_bracket(zero))

    def _decide_monotone_intervals(self) -> list[tuple[sp.Expr, sp.Expr]]:
        """Return the intervals between the turning points of f, or none if those have no formula in the parameters.

        By Rolle's theorem each holds at most one zero, so they bracket the zeros wherever the parameters move them.
        Whether it holds one rests on the signs of f at its ends, which are logged.
        """
        f, u, probe, depth = self._f, self._u, self._probe, self._depth
        is_too_long = depth > 0 and size(f) > _MAX_NESTED_SIZE and not f.is_polynomial(u)
        if depth >= _MAX_DEPTH or is_too_long:
            return []
        trial = Probe(probe.values)
        try:
            turns = zeros(differentiate(f, u), u, self._lo, self._hi, trial, touching=False, depth=depth + 1)
        except UndecidedError:
            return []
        if trial.decisions.has_fixed_bracket:
            return []
        probe.decisions.absorb(trial.decisions)
        for turn in turns:
            probe.decisions.rest_on_sign(replace_free(f, {u: turn}))
        return list(pairwise([self._lo, *turns, self._hi]))

    def _decide_wide_bracket(self, zero: LocatedZero) -> list[sp.Expr]:
        """Return two numbers, far apart, between which the function is monotone and has this zero: the last resort.

        They serve only while the parameters keep the zero between them, so the signs that say so are logged.
        """
        f, u, root, probe = zero.function, self._u, zero.point, self._probe
        probe.decisions.has_fixed_bracket = True
        slope = probe.function([differentiate(f, u)], u)
        slope_at_root = slope(root)[0]
        grid = search_grid(f, u, probe.value(self._lo), probe.value(self._hi), probe).points
        downwards = [point for point in reversed(grid) if point < root]
        upwards = [point for point in grid if point > root]
        ends = []
        for side in (downwards, upwards):
            monotone = list(takewhile(lambda point: slope(point)[0] * slope_at_root > 0, side))
            farthest = monotone[-1] if monotone else root + (side[0] - root) / 64
            edge = root + (farthest - root) * 0.9  # a margin for the rounding to a short fraction
            end = sp.Rational(float(edge)).limit_denominator(int(40 / abs(edge - root)) + 1)
            probe.decisions.rest_on_sign(replace_free(f, {u: end}))
            probe.decisions.rest_on_sign(replace_free(differentiate(f, u), {u: end}))
            ends.append(end)
        return ends


def _closed_form(zero: LocatedZero, u: sp.Symbol, probe: Probe) -> sp.Expr | None:
    """Return a formula for a zero: a small fraction or multiple of π that provably is one, or else f⁻¹(0)."""
    f, root = zero.function, zero.point
    is_origin = abs(root) < 1e-20 * (zero.above - zero.below)
    for unit in (sp.S.One, sp.pi):
        guess = sp.S.Zero if is_origin else small_fraction(root / probe.value(unit))
        if guess is not None and reduced(replace_free(f, {u: guess * unit})) == 0:
            return guess * unit
    gap = _clearance(zero)
    formula = explicit_inverse(f, u, sp.S.Zero, [root + gap, root - gap], probe)
    if formula is not None and abs(probe.value(formula) - root) < gap * 1e-9:
        return formula
    return None


def _clearance(zero: LocatedZero) -> Real:
    """Return a distance from the zero that stays well inside its bracket."""
    room = min(zero.point - zero.below, zero.above - zero.point)
    return room / 64 if room else (zero.above - zero.below) * 1e-6


def _close_bracket(zero: LocatedZero) -> tuple[sp.Expr, sp.Expr]:
    """Return short decimals on the two sides of a zero, within its bracket."""
    exponent = int(mp.floor(mp.log10(_clearance(zero) * 16)))
    unit = sp.Integer(10) ** exponent
    nearest = int(mp.nint(zero.point / mp.mpf(10) ** exponent))
    return (nearest - 1) * unit, (nearest + 1) * unit
