"""Derive a channel for all values of its free parameters: one derivation, then a search for where it fails."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from string import Template
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError, IrregularChannelError, SymlrError, UndecidedError
from symlr.language.channel import Statement
from symlr.language.symbols import parameters_of, w
from symlr.precise.context import Real, mp
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.cases import Shown, as_expression, simplest
from symlr.symbolic.channel.density import Density
from symlr.symbolic.fisher.checks import Check
from symlr.symbolic.fisher.coefficients import coefficient
from symlr.symbolic.fisher.conditions import (
    Assignment,
    divergence_conditions,
    gaps,
    recurring_ties,
    repeats,
    special_values,
    ties,
)
from symlr.symbolic.fisher.derivation import Derivation, as_cases
from symlr.symbolic.fisher.kinks import delta_functions
from symlr.symbolic.fisher.regime import NO_LAW, Regime, Verified
from symlr.symbolic.fisher.vanishing import Zero, zeros_of_score
from symlr.symbolic.fisher.witnesses import Witnesses
from symlr.symbolic.limits import deadline
from symlr.symbolic.probe import ParameterValues, Probe, admissible_points, admits

_DIGITS = 10  # of a special value that has no formula
_SEARCH_SHARE = 0.5  # of the time left that goes to seeking zeros of the score; each then needs a derivation
_RESCALINGS = (5, sp.Rational(1, 5))  # of a first probe that fails: larger shapes make tails lighter
_FURTHER_PROBES = 4  # unrelated points to try after those, before the first one's error is reported


@dataclass(eq=False)
class Analysis:
    """A checked derivation with its exact information, and the parameter values that it does not cover."""

    derivation: Derivation
    regime: Regime
    score_shown: Shown  # the score in its fewest cases
    information_forms: Verified
    checks: dict[str, Check]
    _witnesses: dict[int, Witnesses]  # by order
    caveats: list[tuple[str, str]] = field(default_factory=list)  # (when, then), with $index for what it is called
    # The same values for programs: where an integral diverges, and lists of expressions that vanish together.
    divergent: list[sp.Basic | str] = field(default_factory=list)
    special: list[list[sp.Expr]] = field(default_factory=list)

    @property
    def conditions(self) -> list[tuple[str, str]]:
        """(when, then) for each value of the parameters at which the formulas do not hold."""
        return self.conditions_in_words("index", "Fisher index")

    def conditions_in_words(self, index: str, in_full: str) -> list[tuple[str, str]]:
        """Return the conditions with other names for the index. A teacher's is its generative exponent."""
        return [(when, Template(then).substitute(index=index, in_full=in_full)) for when, then in self.caveats]

    @property
    def information(self) -> sp.Expr:
        """The information, with every branch listed."""
        return self.information_forms.formula

    @cached_property
    def score(self) -> sp.Expr:
        """The score as one expression."""
        return as_expression(self.score_shown)

    def g(self, order: int) -> sp.Expr:
        """Return g_k as one expression, with any delta functions that it holds."""
        derivation = self.derivation
        pointwise = as_expression(simplest(derivation.cases(derivation.g(order)), derivation.probe))
        if order >= derivation.index:
            self.witnesses(order).check_formula(pointwise / sp.factorial(order), f"The formula for g_{order}")
        deltas = delta_functions(derivation, order)
        return sp.Add(pointwise, *(weight * delta for delta, weight in deltas.items())) if deltas else pointwise

    def coefficient(self, order: int) -> sp.Expr:
        """Return 1/Δ_k, the mean of (g_k/k!)², for an order above the index."""
        return coefficient(self.regime, order)

    def witnesses(self, order: int) -> Witnesses:
        """Return what any form of g_k/k! is tested against before it is handed over."""
        if order not in self._witnesses:
            self._witnesses[order] = Witnesses(self.derivation, order)
        return self._witnesses[order]


class Checked(NamedTuple):
    """A derivation that has passed its checks at one probe."""

    derivation: Derivation
    checks: dict[str, Check]
    failed: list[ParameterValues]  # the probes that were tried before it


def first_checked(statement: Statement, max_order: int) -> Checked:
    """Derive the channel at one probe after another, until a derivation passes its checks."""
    statement = _with_scales_positive(statement)
    failures: list[tuple[ParameterValues, SymlrError]] = []
    for point in _trial_points(statement):
        try:
            derivation = Derivation(statement, Probe(point), max_order)
            return Checked(derivation, derivation.check(), [point for point, _ in failures])
        except SymlrError as error:
            failures.append((point, error))
    _require_no_whole_value(statement, max_order)
    raise next((error for _, error in failures if not isinstance(error, NO_LAW)), failures[0][1])


def analyse(statement: Statement, max_order: int) -> Analysis:
    """Derive the channel, and make sure that the formulas hold wherever no condition says otherwise."""
    analysis = in_all_regimes(first_checked(statement, max_order))
    if statement.parameters:
        _add_special_values(analysis, max_order)
    return analysis


def in_all_regimes(checked: Checked) -> Analysis:
    """Write the score and the information, test them at other probes, and find where an integral diverges."""
    derivation, checks, failed = checked
    statement = derivation.typed
    shown = simplest(as_cases(derivation.strata, derivation.scores_in_y), derivation.probe)
    witnesses = Witnesses(derivation, derivation.index)
    checks["formula"] = witnesses.check_formula(as_expression(shown), "The formula for the score")
    infinite = divergence_conditions(derivation, derivation.scores) if statement.parameters else []
    regime = Regime(derivation, as_expression(shown), failed, bool(infinite))
    mean = derivation.exact_mean(_squares(derivation), derivation.information_shares, derivation.index)
    information = regime.verified(mean, _squares, derivation.index)
    analysis = Analysis(
        derivation, regime, shown, information, checks | information.checks, {derivation.index: witnesses}
    )
    if statement.parameters:
        no_law = _no_law(derivation, infinite)
        analysis.divergent += infinite + no_law
        analysis.caveats += [(str(when), "the information is infinite") for when in infinite]
        analysis.caveats += [(str(when), "the density has infinite mass") for when in no_law]
    return analysis


def _squares(derivation: Derivation) -> list[sp.Expr]:
    return [score**2 for score in derivation.scores]


def _no_law(derivation: Derivation, infinite: list[sp.Basic | str]) -> list[sp.Basic | str]:
    """Return when a typed density cannot be normalised, where the information does not already diverge."""
    if derivation.statement.law.name:
        return []
    covered = {(when.lhs, when.rel_op[0]) for when in infinite if isinstance(when, sp.Rel)}
    found = divergence_conditions(derivation, [sp.S.One] * len(derivation.strata))
    return [when for when in found if isinstance(when, sp.Rel) and (when.lhs, when.rel_op[0]) not in covered]


def _trial_points(statement: Statement) -> Iterator[ParameterValues]:
    """Yield the probes at which to try the derivation, until one succeeds."""
    points = admissible_points(statement.parameters, statement.constraints)
    first = next(points)
    yield first
    for scale in _RESCALINGS if first else ():
        scaled = {symbol: value * scale for symbol, value in first.items()}
        if admits(scaled, statement.constraints):
            yield scaled
    yield from islice(points, 1, 1 + _FURTHER_PROBES)


def _require_no_whole_value(statement: Statement, max_order: int) -> None:
    """Ask for an exponent's value where whole numbers succeed and others fail, as for ``w**n``."""
    powers = [power for e in statement.expressions for power in e.atoms(sp.Pow)]
    symbols = parameters_of(*(power.exp for power in powers if power.base.has(statement.law.variable, w)))
    if not symbols:
        return
    try:
        whole = statement.subs(dict.fromkeys(symbols, sp.Integer(2)))
        Derivation(whole, Probe(next(_trial_points(whole))), max_order).check()
    except SymlrError:
        return
    names = " and ".join(map(str, symbols))
    raise InputError(f"Whether the channel has an index depends on {names}. Give a value, as in --set {symbols[0]}=2.")


def _with_scales_positive(statement: Statement) -> Statement:
    """Take a parameter of a typed noise as positive if the formula is no density when it is negative."""
    law = statement.law
    unsigned = [s for s in parameters_of(law.density) if not (s.is_positive or s.is_negative)]
    if law.name or law.discrete or statement.formula is None or not unsigned:
        return statement

    def is_density(point: ParameterValues) -> bool:
        try:
            Density(law, Probe(point), "")
        except NO_LAW:
            return False
        return True

    point = next((point for point in _trial_points(statement) if is_density(point)), None)
    if point is None:
        return statement
    scales = [s for s in unsigned if point[s] > 0 and not any(is_density({**point, s: -point[s] / d}) for d in (1, 30))]
    return statement.subs({s: sp.Symbol(s.name, positive=True) for s in scales})


def _add_special_values(analysis: Analysis, max_order: int) -> None:
    """Record the values of the parameters at which the score degenerates."""
    derivation = analysis.derivation
    assignments, equations = special_values(derivation)
    if is_closed(analysis.information):
        assignments += list(gaps(derivation, analysis.information, assignments))
    assignments += list(ties(derivation, assignments))
    for assignment in assignments:
        period = derivation.model.period if repeats(derivation, assignment) else None
        offsets = [symbol - value for symbol, value in assignment.items()]
        analysis.special.append([sp.sin(sp.pi * offset / period) if period else offset for offset in offsets])
    analysis.special += [[equation] for equation in equations]
    above = f"the $index is above {derivation.index}"
    unsolved = [(f"{equation} = 0", above) for equation in equations]
    for whole in dict.fromkeys(recurring_ties(derivation, assignments)):
        analysis.special.append([sp.sin(sp.pi * whole)])
        unsolved.append((f"{whole} is an integer", "outputs may coincide, so derive again for the formulas"))
    try:
        with deadline.time_limit(_SEARCH_SHARE * deadline.remaining(), "seeking special values"):
            for zero in zeros_of_score(derivation, analysis.special):
                if zero.formula is None:
                    unsolved.append((_in_numbers(zero), above))
                else:
                    assignments.append({zero.symbol: zero.formula})
                    analysis.special.append([zero.symbol - zero.formula])
    except UndecidedError:
        unsolved.append(("the score vanishes at a value that the time limit left unsearched", above))
    analysis.caveats += dict.fromkeys([*_derived_at(derivation, assignments, max_order), *unsolved])


def _in_numbers(zero: Zero) -> str:
    """Return where the score vanishes, if that has no simple formula."""
    if not zero.moves_with:
        return f"{zero.symbol} = {_decimal(zero.value)}"
    others = " and ".join(map(str, zero.moves_with))
    there = ", ".join(f"{symbol} = {float(value):.6g}" for symbol, value in zero.moves_with.items())
    return f"{zero.symbol} has a certain value that depends on {others}, such as {float(zero.value):.6g} at {there}"


def _decimal(value: Real) -> str:
    return mp.nstr(value, _DIGITS, min_fixed=-mp.inf, strip_zeros=False)


def _in_words(value: sp.Expr, probe: Probe) -> str:
    """Return a special value as a formula, or as a decimal if it is an implicit root."""
    return str(value) if is_closed(value) or value.free_symbols else _decimal(probe.value(value))


def _derived_at(derivation: Derivation, assignments: list[Assignment], max_order: int) -> Iterator[tuple[str, str]]:
    """Yield (when, then) for each special value of the parameters, with what a derivation at that value finds."""
    for assignment in assignments:
        when = " and ".join(f"{symbol} = {_in_words(value, derivation.probe)}" for symbol, value in assignment.items())
        try:
            statement = derivation.statement.subs(assignment)
        except InputError:
            continue
        try:
            special = analyse(statement, max_order)
        except NO_LAW:
            continue
        except IrregularChannelError:
            yield when, "there is no $in_full"
        except SymlrError:
            yield when, "these formulas do not apply: derive again with that value"
        else:
            index = special.derivation.index
            then = f"the $index is {index}"
            if index == derivation.index:
                then += ", but derive again for the formulas"
            if repeats(derivation, assignment):
                then += f", as at every shift of that value by {derivation.model.period}"
            yield when, then
            yield from ((f"{when} and {more}", then) for more, then in special.caveats)
