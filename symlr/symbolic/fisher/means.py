"""Exact means with no signal, checked by quadrature, with the values of the parameters for which they hold.

A mean is derived at one probe, where quadrature must confirm it. It is then tested against fresh quadratures at far
values of the parameters, and wherever a decision about a kink would go the other way. A failure has three causes:

- The mean diverges there. Under z + w with Student's noise, E y² = ν/(ν - 2) carries the condition ν > 2.
- The kinks lie in another order. Under Laplace noise, P(y > t) is exp(-t)/2 for t ≥ 0, and has a second case for t ≤ 0.
- A closed form holds near the probe alone. It gives way to the integral.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from itertools import islice, product

import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symlr.errors import InputError, IrregularChannelError, SymlrError
from symlr.language.channel import Statement
from symlr.language.symbols import parameters_of
from symlr.precise.context import NoConvergenceError, Real, mp
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.fisher.boundaries import boundaries
from symlr.symbolic.fisher.conditions import allowed, divergence_conditions, shape_parameters
from symlr.symbolic.fisher.derivation import Derivation, Mean
from symlr.symbolic.fisher.far_points import Probes
from symlr.symbolic.fisher.integrands import SCORE, TYPED, Integrands, WithParameters, extended, order_of
from symlr.symbolic.fisher.over_noise import over_noise
from symlr.symbolic.fisher.regime import NO_LAW, TOLERANCE
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import ParameterValues, Probe, admissible_points, admits

_SCALES = (3, 9, 27, 81, 243)  # factors on a shape, in the search for values at which a mean is finite
_FAR_DIGITS = 12  # of the quadrature at each further point
_ZERO_DIGITS = (16, 36)  # to which a mean that no rule closes must vanish, in turn, to be written as 0
_SAME_MEAN = 1e-13  # between the quadratures of two forms of one mean
_MARGIN = sp.Rational(1, 5)  # of the way from the probe, by which a far point stays clear of an assumption's bound
_MAX_CASES = 6
_FURTHER_STARTS = 16  # points at which a formula is tried, if it is of no use at the first


class DivergentMeanError(IrregularChannelError):
    """A mean is not finite, at any values of the parameters that were tried."""


@dataclass
class Case:
    """Some means as exact formulas, and where they hold."""

    at: Integrands  # where they were derived
    means: list[Mean]
    formulas: list[sp.Expr]  # their totals, as they are shown
    infinite_when: list[sp.Basic]  # inequalities, under any of which a mean diverges
    signs: list[sp.Basic] = field(default_factory=list)  # inequalities that keep the kinks in their order
    left_out: list[ParameterValues] = field(default_factory=list)  # points that were found to need another case

    @property
    def conditions(self) -> list[sp.Basic]:
        """The inequalities that must all hold."""
        return [*(when.negated for when in self.infinite_when), *self.signs]


def by_cases(formulas: Sequence[tuple[sp.Expr, Case]]) -> sp.Expr:
    """Return one expression from a formula for each case. It is nan where no case applies."""
    return sp.Piecewise(*((formula, sp.And(*case.conditions)) for formula, case in formulas))


class Averager:
    """Takes means of terms in a `formula` and in the g_k, under one channel.

    `others` are the channel's derivations at further values of its parameters, and `constraints` further assumptions.

    >>> from symlr.language.channel import read_channel
    >>> from symlr.symbolic.fisher.integrands import g_symbol
    >>> averager = Averager(Derivation(read_channel("abs(z + w)"), Probe(), 2))
    >>> [case.formulas for case in averager.cases([g_symbol(2) ** 2, g_symbol(2) ** 3])]
    [[2, 8]]
    """

    def __init__(
        self,
        derivation: Derivation,
        others: Sequence[Derivation] = (),
        formula: sp.Expr = sp.S.One,
        constraints: Sequence[sp.Basic] = (),
    ) -> None:
        self._first, self._others, self._formula = derivation, others, formula
        self._of_channel = derivation.statement.parameters
        free = [symbol for symbol in parameters_of(formula) if symbol != SCORE and order_of(symbol) is None]
        self._own = [symbol for symbol in free if symbol not in self._of_channel]
        stated = {entry.name: getattr(derivation.statement, entry.name) for entry in fields(Statement)}
        stated["constraints"] = (*derivation.statement.constraints, *constraints)
        self._statement = WithParameters(**stated, own=tuple(self._own))
        self._derived = {self._key(known.probe.values): known for known in (*others, derivation)}

    def starts(self) -> Iterator[ParameterValues]:
        """Yield points at which to derive: with the channel's own probe, if the assumptions allow that."""
        constraints = self._statement.constraints
        for point in islice(admissible_points([*self._of_channel, *self._own], constraints), _FURTHER_STARTS):
            with_probe = {**point, **self._first.probe.values}
            yield with_probe if admits(with_probe, constraints) else point

    def at(self, point: ParameterValues) -> Integrands:
        """Return the formula under the channel at one point. The channel is derived there, once."""
        key = self._key(point)
        if key not in self._derived:
            probe = Probe(dict(zip(self._of_channel, key, strict=True)))
            self._derived[key] = Derivation(self._first.statement, probe, self._first.index)
        return Integrands(extended(self._derived[key], self._statement, point), self._formula)

    def where_finite(self, terms: Sequence[sp.Expr], start: ParameterValues | None = None) -> Integrands:
        """Return the formula at a point where the terms have finite means, so that quadrature can confirm them."""
        first = self.at(next(self.starts()) if start is None else start)
        bound = first.bound(terms)
        first.size(bound)
        if not first.law.diverges(bound):
            return first
        for probe in _other_shapes(first.law, bound):
            if not first.law.diverges(bound, probe):
                with suppress(IrregularChannelError, *NO_LAW):
                    return self.at(probe.values)
        raise DivergentMeanError(f"The mean of {self._formula} diverges.")

    def cases(self, terms: Sequence[sp.Expr], start: Integrands | None = None) -> list[Case]:
        """Return the means of the terms, in a case for each order of the kinks that was met."""
        cases = [self.case(terms, start or self.where_finite(terms))]
        waiting = list(cases[0].left_out)
        while waiting and len(cases) < _MAX_CASES:
            point = waiting.pop(0)
            if not any(admits(point, case.conditions) for case in cases):
                with suppress(SymlrError):  # no case then claims the point
                    there = self.at(point)
                    if not there.law.diverges(there.bound(terms)):
                        cases.append(self.case(terms, there))
                        waiting += cases[-1].left_out
        return cases

    def case(self, terms: Sequence[sp.Expr], at: Integrands) -> Case:
        """Derive the means at one point, and find out where else they hold."""
        kinks = list(at.probe.decisions.open_signs)  # the rules for integrals will log signs of their own
        means = [_exact_mean(at, term) for term in terms]
        formulas = [polished(mean.total, at.probe) for mean in means]
        case = Case(at, means, formulas, _infinite_when(at, terms, formulas))
        probes = Probes(at.law)
        points = [*probes.deciding_otherwise(), *(self._off_the_bounds(point, at.probe) for point in probes.far())]
        points += [{**at.probe.values, **other.probe.values} for other in self._others]
        for point in points:
            if not admits(point, [*self._statement.constraints, *case.conditions]):
                case.left_out.append(point)
                continue
            failed = self._failures(case, terms, point)
            if failed and (changed := _changed_signs(kinks, at.probe, Probe(point))):
                case.signs += [self._relation(sign, case, terms) for sign in changed]
                case.left_out.append(point)
            elif failed:
                for i in failed:
                    case.means[i] = at.law.written_mean(at.functions(terms[i]))
                    case.formulas[i] = case.means[i].total
                if self._failures(case, terms, point):
                    raise probes.request(point)
        return case

    def _off_the_bounds(self, point: ParameterValues, probe: Probe) -> ParameterValues:
        """Move a point back from the bound of an assumption such as p < ν, where a mean may all but diverge."""

        def moved(share: sp.Expr) -> ParameterValues:
            return {s: v if s.is_integer else v + share * (v - probe.values[s]) for s, v in point.items()}

        back = moved(-_MARGIN)
        is_at_a_bound = not admits(moved(_MARGIN), self._statement.constraints)
        return back if is_at_a_bound and admits(back, self._statement.constraints) else point

    def _key(self, point: ParameterValues) -> tuple[sp.Expr, ...]:
        return tuple(point[symbol] for symbol in self._of_channel)

    def _failures(self, case: Case, terms: Sequence[sp.Expr], point: ParameterValues) -> list[int]:
        """Return the numbers of the formulas that disagree with quadrature at a point."""
        try:
            return self._disagreeing(case, terms, point)
        except (NoConvergenceError, IrregularChannelError, *NO_LAW):
            return []  # the point is beyond quadrature, or the channel's own conditions exclude it

    def _disagreeing(self, case: Case, terms: Sequence[sp.Expr], point: ParameterValues) -> list[int]:
        everything = list(range(len(terms)))
        there = self.at(point)
        try:
            sizes = [there.size(there.functions(term)) for term in terms]
        except InputError:  # the formula is not real there
            return everything
        if there.law.diverges(there.bound(terms)):
            return everything
        expected = there.law.mean(list(zip(*map(there.functions, terms), strict=True)), _FAR_DIGITS)
        return [i for i in everything if not _agrees(case.formulas[i], there.law, expected[i], sizes[i])]

    def _relation(self, positive: sp.Expr, case: Case, terms: Sequence[sp.Expr]) -> sp.Basic:
        """Return ``positive > 0``, or ``>=`` if the formulas are confirmed where it is zero."""
        relation = sp.Gt
        symbol, values = parameters_of(positive)[0], case.at.probe.values
        if form := linear_form(positive, symbol):
            slope, offset = form
            point = {**values, symbol: (-offset / slope).xreplace(values)}
            if point[symbol].is_Rational and admits(point, self._statement.constraints):
                with suppress(SymlrError):
                    relation = sp.Gt if self._disagreeing(case, terms, point) else sp.Ge
        return _compared_with_zero(positive, relation)


def _compared_with_zero(quantity: sp.Expr, relation: type[sp.Rel]) -> sp.Basic:
    """Return an inequality with the negative terms moved across, as r > t is for r - t > 0."""
    primitive = quantity.as_content_primitive()[1]
    subtracted = -sp.Add(*(term for term in sp.Add.make_args(primitive) if term.could_extract_minus_sign()))
    return relation(primitive + subtracted, subtracted).canonical


def _exact_mean(at: Integrands, term: sp.Expr) -> Mean:
    """Return the mean of one term, with each closed form confirmed by quadrature at the probe."""
    functions = at.functions(term)
    if term.is_Add:
        functions = [part.tidy(function) for part, function in zip(at.law.strata, functions, strict=True)]
    shares = [share for (share,) in at.law.shares([[function] for function in functions])]
    scale = max(at.size(functions), mp.fsum(shares, absolute=True))
    zero, is_typed = Mean(sp.S.Zero, {}, None), term.has(TYPED)
    if not is_typed and _vanishes(at.law, functions, mp.fsum(shares), scale):
        return zero
    law, written, own_shares = at.law, functions, shares
    if other_form := over_noise(at, term):
        on_noise = [share for (share,) in other_form[0].shares([[function] for function in other_form[1]])]
        if abs(mp.fsum(on_noise) - mp.fsum(shares)) <= _SAME_MEAN * scale:
            (law, written), own_shares = other_form, on_noise
    mean = law.exact_mean(written, own_shares, scale=scale)
    # A typed formula goes to the rules first, and one that oscillates can have a mean of exp(-100) that is not zero.
    may_be_zero = is_typed and mean.rest and not at.formula.has(TrigonometricFunction)
    if may_be_zero and _vanishes(at.law, functions, mp.fsum(shares), scale):
        return zero
    return mean


def _vanishes(law: Derivation, functions: Sequence[sp.Expr], total: Real, scale: Real) -> bool:
    """Whether the values of a function cancel to many digits in its mean, as those of an odd one do."""
    rough, fine = _ZERO_DIGITS
    if abs(total) >= scale / 10**rough or law.holds_quadrature:
        return False
    with suppress(NoConvergenceError):
        return bool(abs(law.mean([[function] for function in functions], fine + 2)[0]) <= scale / 10**fine)
    return False


def _agrees(formula: sp.Expr, law: Derivation, expected: Real, size: Real) -> bool:
    """Whether a formula has the expected value at the law's probe."""
    found = law.evaluate(formula)
    return bool(abs(found - expected) <= TOLERANCE * max(size, abs(expected)))


def _changed_signs(quantities: Sequence[sp.Expr], here: Probe, there: Probe) -> list[sp.Expr]:
    """Return the quantities whose sign differs at the two probes, each turned so that it is positive `here`."""
    positive = [int(mp.sign(here.value(quantity))) * quantity for quantity in quantities]
    return [quantity for quantity in positive if not there.value(quantity) > 0]


def _other_shapes(law: Derivation, bound: Sequence[sp.Expr]) -> Iterator[Probe]:
    """Yield admissible probes at which one parameter is made ever larger or smaller.

    The shapes, which stand in exponents, go first. The others can matter too, as m does in the mean of y! under
    poisson(m).
    """
    shapes = shape_parameters(law, bound)
    others = [symbol for symbol in law.statement.parameters if symbol not in shapes and not symbol.is_integer]
    for symbols, scale in product((shapes, others), _SCALES):
        for symbol in symbols:
            value = law.probe.values[symbol]
            for moved in (value * scale, value / scale, -value * scale):
                if (probe := allowed(law, {symbol: moved})) is not None:
                    yield probe


def _infinite_when(at: Integrands, terms: Sequence[sp.Expr], formulas: Sequence[sp.Expr]) -> list[sp.Basic]:
    """Return the inequalities under which a mean diverges. A shape of either sign is searched from both sides."""
    bound = at.bound(terms)
    roots = [sp.sqrt(function, evaluate=False) for function in bound]  # the search is for an infinite mean square
    laws = [at.law]
    for symbol in shape_parameters(at.law, bound):
        mirrored = allowed(at.law, {symbol: -at.probe.values[symbol]})
        if mirrored is not None and not at.law.diverges(bound, mirrored):
            laws.append(extended(at.law, at.law.statement, mirrored.values))
    conditions = list(dict.fromkeys(when for law in laws for when in divergence_conditions(law, roots)))
    found = [when for when in conditions if not isinstance(when, str)]
    # A boundary that is no simple number comes in words, and one in the base of a power does not come at all.
    further = boundaries(at.law, bound, formulas, [when.negated for when in found])
    if len(found) < len(conditions) and not further.is_complete:
        words = next(when for when in conditions if isinstance(when, str))
        raise InputError(f"The mean is infinite when {words}. Assume a range, or give the parameters values.")
    return [*found, *(_compared_with_zero(margin, sp.Le) for margin in further.margins)]
