"""Write one component of a channel as a formula with a joint density, ready for its noises to be integrated out.

Two choices are made here, which change the work but not the law.

- The order of the noises. The innermost is traded for y by a change of variable, and the others are integrated over.
- The variables. If z occurs only in z + w, that sum becomes the variable. The signal then sits in a smooth density,
  where it can be differentiated, and no longer moves the kinks of the map.

>>> from symlr.language.channel import read_channel
>>> from symlr.symbolic.compound.combining import as_compound
>>> best = joint_laws(as_compound(read_channel("abs(z + w) + u", noise="u ~ exponential(1)")), Probe())[0]
>>> best.formula, [noise.variable for noise in best.ranges]
(u + Abs(z), [z, u])
>>> best.density
sqrt(2)*exp(-u)*exp(-(-w + z)**2/2)/(2*sqrt(pi))
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

import sympy as sp

from symlr.language.distribution import Distribution
from symlr.language.noises import holds
from symlr.language.symbols import w
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import multiply_out
from symlr.symbolic.compound.combining import Compound
from symlr.symbolic.compound.mixture import normaliser
from symlr.symbolic.compound.regions import Given
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.smooth import SWITCHES
from symlr.symbolic.probe import Probe

SIGNAL = Given(w.name, real=True)  # w as a given variable, so that the decisions that rest on it are logged
_HEAVY_TAILED = ("cauchy", "student", "pareto")


class Range(NamedTuple):
    """The values of a noise: an interval, or the whole numbers in it. Its ends may hold the noises outside it."""

    variable: Given
    lo: sp.Expr
    hi: sp.Expr
    discrete: bool

    @property
    def dummy(self) -> sp.Dummy:
        """The variable of integration. It has a fixed index, so that integrals found apart compare as equal."""
        return sp.Dummy(self.variable.name, dummy_index=4, real=True)


class Joint(NamedTuple):
    """Y as a formula in some noises, with their joint density and their ranges, outermost first."""

    formula: sp.Expr
    density: sp.Expr
    ranges: tuple[Range, ...]

    def replaced(self, values: dict[sp.Basic, sp.Expr]) -> "Joint":
        """Return the same with some parts replaced."""
        ranges = [r._replace(lo=replace_free(r.lo, values), hi=replace_free(r.hi, values)) for r in self.ranges]
        return Joint(replace_free(self.formula, values), replace_free(self.density, values), tuple(ranges))


def joint_laws(compound: Compound, probe: Probe) -> list[Joint]:
    """Return the joint law with its noises in each admissible order, the most promising first.

    In the result, the noises are `Given` symbols and the signal is `SIGNAL`.
    """
    given = {law.variable: Given(law.variable.name, real=True) for law in compound.noises}
    densities = {law: law.density / normaliser(law, probe) for law in compound.noises}
    found = []
    for order in sorted(_admissible_orders(compound), key=lambda order: _difficulty(order, compound.formula)):
        formula, density = _in_shifted_noises(compound, order, [densities[law] for law in order])
        ranges = tuple(Range(given[law.variable], law.lo, law.hi, law.discrete) for law in order)
        found.append(Joint(formula, density, ranges).replaced({**given, w: SIGNAL}))
    return found


def _admissible_orders(compound: Compound) -> Iterator[tuple[Distribution, ...]]:
    """Yield the orders, outermost first, in which the noises could be drawn: no law holds a later noise.

    Counts whose laws hold no other noise always come first, so that sums stand outside integrals.
    """
    variables = [law.variable for law in compound.noises]
    counts = {law for law in compound.noises if law.discrete and not holds(law, *variables)}
    for order in permutations(compound.noises):
        is_drawable = not any(holds(earlier, later.variable) for earlier, later in combinations(order, 2))
        if is_drawable and counts == set(order[: len(counts)]):
            yield order


def _difficulty(order: tuple[Distribution, ...], formula: sp.Expr) -> tuple[bool, ...]:
    """Rank an order by its innermost noise. Each entry of the result is a drawback, the gravest first."""
    if not order:
        return ()
    inner = order[-1]
    form = linear_form(formula, inner.variable)
    is_added = bool(form and form[0] != 0 and not form[0].has(*(law.variable for law in order)))
    return (
        not formula.has(inner.variable),  # it cannot be traded for y
        not is_added,  # the change of variable has branches, or a Jacobian that holds another noise
        not _is_shiftable(inner),  # the integrand has a kink that moves with y
        inner.name not in _HEAVY_TAILED,  # a heavy tail, if there is one, is left to be integrated over
    )


def _is_shiftable(law: Distribution) -> bool:
    """Whether the density is smooth on the whole line, so that a shift moves no kink and no edge."""
    return not law.discrete and (law.lo, law.hi) == (-sp.oo, sp.oo) and not law.density.has(*SWITCHES)


def _in_shifted_noises(
    compound: Compound, order: tuple[Distribution, ...], densities: Sequence[sp.Expr]
) -> tuple[sp.Expr, sp.Expr]:
    """Return the formula and the joint density, after each noise has taken in what is added to it."""
    formula, factors = compound.formula, [*densities, compound.weight]
    noises = [law.variable for law in order]
    for position, law in enumerate(order):
        x = law.variable
        bounds_another = any(other.lo.has(x) or other.hi.has(x) for other in order)
        if not _is_shiftable(law) or bounds_another:
            continue
        absorbed = [w]
        if law is order[-1] and not linear_form(formula, x):
            absorbed += noises[:-1]  # in floor(z + w + dither), that leaves a map with fixed pieces
        all_but_own_density = sp.Tuple(formula, *factors[:position], *factors[position + 1 :])
        shift = _absorbing_shift(all_but_own_density, x, absorbed, noises)
        formula, *factors = (_shifted(e, x, shift) for e in (formula, *factors))
    return formula, sp.Mul(*factors)


def _absorbing_shift(
    expressions: sp.Tuple, x: sp.Symbol, absorbed: Sequence[sp.Symbol], noises: Sequence[sp.Symbol]
) -> sp.Expr:
    """Return an s such that, with x + s as the variable, the `absorbed` symbols in s vanish from the expressions.

    For abs(2*x + w) it is w/2. For abs(x + w) + w there is none, and the result is zero.
    """
    other_noises = set(noises) - set(absorbed)
    for total in sp.ordered(part for part in expressions.atoms(sp.Add) if part.has(x)):
        form = linear_form(sp.Add(*(term for term in total.args if linear_form(term, x))), x)
        if form is None or form[0] == 0 or not form[0].is_number:
            continue
        slope, rest = form
        terms = [term for term in sp.Add.make_args(rest) if term.has(*absorbed) and not term.has(*other_noises)]
        shift = sp.Add(*terms) / slope
        if shift != 0 and not _shifted(expressions, x, shift).has(*(shift.free_symbols & set(absorbed))):
            return shift
    return sp.S.Zero


def _shifted(e: sp.Basic, x: sp.Symbol, shift: sp.Expr) -> sp.Expr:
    """Put x - shift for x, and let the shift cancel in each sum that is linear in x."""
    if shift == 0 or not e.has(x):
        return e
    if isinstance(e, sp.Expr) and (form := linear_form(e, x)):
        slope, intercept = form
        return slope * x + multiply_out(intercept - slope * shift)
    if e.is_Add:  # the linear terms of a longer sum, as in 2*x + w + sin(x), are taken together
        linear, others = sp.sift(e.args, lambda term: bool(linear_form(term, x)), binary=True)
        return sp.Add(*(_shifted(term, x, shift) for term in (*others, sp.Add(*linear))))
    return e.func(*(_shifted(argument, x, shift) for argument in e.args))
