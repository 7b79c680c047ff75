"""Make sure that formulas found at one probe hold at other values of the parameters, by deriving afresh there."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import sympy as sp

from symlr.errors import SymlrError
from symlr.language.symbols import parameters_of, w, y
from symlr.precise.context import NoConvergenceError, Real, mp
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.channel.density import InfiniteMassError, NotADensityError
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.checks import Check
from symlr.symbolic.fisher.concise import concise_mean
from symlr.symbolic.fisher.derivation import Derivation, Mean
from symlr.symbolic.fisher.far_points import Probes
from symlr.symbolic.probe import ParameterValues, Probe

Integrands = Callable[[Derivation], Sequence[sp.Expr]]  # one for each stratum
NO_LAW = (NotADensityError, InfiniteMassError)
TOLERANCE = 1e-9
_DIGITS = 12  # of the quadrature at each other point
_SUBSTITUTED_DIGITS = 60  # of a value put into a closed form, whose terms may cancel
_FAR_TAIL = 1e-45  # a result below which those digits cannot tell 1 - erf from zero, so that symlr's own are used


class Verified(NamedTuple):
    """An expectation that holds at all admissible values of the parameters."""

    formula: sp.Expr  # branch by branch, to compute with
    to_read: Callable[[], sp.Expr]  # its shortest form, found on first need
    checks: dict[str, Check]

    def for_users(self) -> sp.Expr:
        """Return the shortest form, unless a parameter is free: sympy differentiates and lambdifies only the other."""
        return self.formula if parameters_of(self.formula) else self.to_read()


class Regime:
    """The admissible values of the parameters, sampled by fresh derivations that agree with the first.

    If one does not, an `InputError` asks for an assumption.
    """

    def __init__(
        self, derivation: Derivation, score: sp.Expr, failed: Sequence[ParameterValues], may_diverge: bool
    ) -> None:
        """`failed` are points where no derivation succeeded. With `may_diverge`, a condition covers infinite ones."""
        self.derivation, self._score, self._may_diverge = derivation, score, may_diverge
        self._probes = Probes(derivation)
        self.others: list[Derivation] = []  # the derivations at the other points
        for point in self._probes.deciding_otherwise():
            self._add(point)
        for point in failed:
            self._add(point, Derivation.check, excused=(NoConvergenceError,))
        for point in self._probes.far():
            self._add(point, excused=(NoConvergenceError,))

    def _add(
        self,
        point: ParameterValues,
        test: Callable[[Derivation], object] = lambda other: None,
        excused: tuple[type[SymlrError], ...] = (),
    ) -> None:
        """Derive at the point, and compare. An error that is `excused` says nothing against the formulas."""
        first = self.derivation
        try:
            if self._may_diverge and first.diverges([s**2 for s in first.scores], first.probe.extended(point)):
                return
            other = Derivation(first.statement, Probe(point), first.index)
            test(other)
            agrees = other.index == first.index and self._has_same_score_and_law(other)
        except SymlrError as error:
            if isinstance(error, NO_LAW + excused):
                return
            agrees = False
        if not agrees:
            raise self._probes.request(point)
        self.others.append(other)

    def _has_same_score_and_law(self, other: Derivation) -> bool:
        laws = [_law_beside_zero(self.derivation), _law_beside_zero(other)]
        if laws[0] == laws[1] and _outline(other) == _outline(self.derivation):
            return True
        beside = other.probe.extended({w: TINY})
        for stratum, score in zip(other.strata, other.scores_in_y, strict=True):
            f = beside.function([self._score, score, *laws], y)
            for node, _ in stratum.nodes(other.probe, step=0.9):
                a, b, c, d = f(other.probe.at(stratum.output, stratum.coordinate, node))
                if mp.isfinite(b + d) and not (abs(a - b) <= TOLERANCE * abs(b) and abs(c - d) <= TOLERANCE * d):
                    return False
        return True

    def verified(self, mean: Mean, integrands: Integrands, order: int) -> Verified:
        """Return the mean of (g_k/k!)², k being `order`.

        A closed form that holds near the probe alone gives way to the integral.
        """
        source = self.derivation
        formula, residuals = polished(mean.total, source.probe), []
        for other in self.others:
            with suppress(NoConvergenceError):  # the point is beyond quadrature, so it is no evidence
                residuals.append(_residual(formula, mean, source, other, integrands))
                if not residuals[-1] <= TOLERANCE:
                    written = source.written_mean(integrands(source))
                    if mean.check is None or is_closed(written.total):
                        raise self._probes.request(other.probe.values)
                    return self.verified(written, integrands, order)
        checks = {"closed_form": mean.check} if mean.check else {}
        checks |= {"parameters": Check.within(max(residuals), TOLERANCE)} if residuals else {}
        return Verified(formula, cache(partial(concise_mean, formula, mean, order, source, self.others)), checks)


def _law_beside_zero(derivation: Derivation) -> sp.Expr:
    """Return p(y|w) in a form that holds at a tiny w, which is where two derivations are compared."""
    model = derivation.model
    law = model.law_at(TINY) if derivation.statement.is_compound else model.law
    return law.cases.piecewise() if law else sp.S.One


def _outline(derivation: Derivation) -> list[tuple[sp.Expr, ...]]:
    """Return the formulas that fix a derivation's score and its law with no signal."""
    pairs = zip(derivation.strata, derivation.scores_in_y, strict=True)
    return [(s.start, s.end, s.weight, s.output, s.lo, s.hi, score) for s, score in pairs]


def _residual(formula: sp.Expr, mean: Mean, source: Derivation, other: Derivation, integrands: Integrands) -> Real:
    """Return the relative error of the formula at the other derivation's probe, against its quadrature."""
    functions = integrands(other)
    if other.diverges(functions):  # a case of its own says so
        return mp.zero
    members = list(range(len(functions)))
    if mean.rest and _outline(other) == _outline(source):
        # The integrals that are left are the other derivation's own, symbol for symbol.
        formula, members = mean.evaluated, [i for i in members if i not in mean.rest]
    expected = mp.fsum(other.strata[i].expect([functions[i]], other.probe, _DIGITS)[0] for i in members)
    is_plain = is_closed(formula) and not 0 < abs(expected) < _FAR_TAIL
    found = substituted(formula, other.probe) if is_plain else other.evaluate(formula)
    return abs(found - expected) / (abs(expected) or 1)


def substituted(formula: sp.Expr, probe: Probe) -> Real:
    """Evaluate a closed form as a user would, by sympy's ``subs`` and ``evalf``; nan unless that is a real number."""
    values = {symbol: sp.Float(value, _SUBSTITUTED_DIGITS) for symbol, value in probe.values.items()}
    number = formula.subs(values).evalf(_DIGITS + 3)
    return mp.mpf(sp.Float(number)._mpf_) if number.is_Number and number.is_finite else mp.nan
