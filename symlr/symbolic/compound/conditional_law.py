"""p(y|w) of a channel with several noises: near w = 0 first, and then for every w.

The score needs p(y|w) only near zero, but a likelihood needs it everywhere, and its formulas may change with w. The
density of Y = U + V·exp(w), for U and V uniform on (0, 1), is a trapezoid with corners at y = 1 and y = exp(w). Their
order changes at w = 0, so p(y|w) has one *form* for w < 0 and another for w > 0.

The signal is therefore a given variable like an outer noise, and `regions.py` finds how far each form reaches. Most
channels make no decision that rests on it, and have a single form.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import w
from symlr.symbolic.algebra.implicit import Preimage
from symlr.symbolic.channel.law import Atom, Cases, Law
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.compound.elimination import law_of
from symlr.symbolic.compound.joint import SIGNAL, Joint
from symlr.symbolic.compound.marginal import Marginal, gathered
from symlr.symbolic.compound.regions import Region, region_in
from symlr.symbolic.compound.superposition import superposed
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Decisions, Probe

_MAX_FORMS = 6  # of p(y|w) on each side of w = 0
_NUDGE = sp.Rational(1, 1009)  # how far beyond the end of one form the next is sought; a prime, to hit nothing special
_INTEGRAL_COST, _SUM_COST = 3, 1  # about the powers of ten by which each multiplies the work of one value

_Form = Region[Cases]  # p(y|w) on an interval of w


class ConditionalLaw:
    """The law of Y given w.

    Attributes
    ----------
    near_zero
        p(y|w) for a tiny w, on the `side` of zero that was asked for.
    has_one_form
        Whether those formulas hold for every w.
    """

    def __init__(self, components: Sequence[Sequence[Joint]], probe: Probe, side: int) -> None:
        """`components` holds, for each component of the mixture, its joint law in every order of its noises."""
        self._probe = probe
        log = Decisions()
        near_zero = probe.extended({SIGNAL: side * TINY}).logging_to(log)
        cheapest = [_cheapest(orders, near_zero) for orders in components]
        self._joints = [attempt.joint for attempt in cheapest]  # the orders that are cheapest here serve for every w
        self.near_zero = _total([attempt.cases for attempt in cheapest], near_zero)
        self.has_one_form = not any(entry.has(SIGNAL) for entry in (*log.open_signs, *log.searched))
        self._by_signal = {side * TINY: self.near_zero}
        self._logged = [(near_zero, self.near_zero)]  # each form found so far, after the probe that logged its choices
        probe.decisions.absorb(log, renaming={SIGNAL: w})

    def at(self, signal: sp.Expr) -> Cases:
        """Return formulas in y and w that hold at this signal, which is not zero."""
        if self.has_one_form:
            return self.near_zero
        if signal not in self._by_signal:
            self._by_signal[signal] = self._found_at(signal)
        return self._by_signal[signal]

    def everywhere(self) -> Law | None:
        """Return the law as one set of formulas, with a case for each range of w; None if there are too many."""
        if self.has_one_form:
            return Law(self.near_zero, self.near_zero.edges)
        if self._forms is None:
            return None
        edges = [edge for form in self._forms for edge in form.result.edges]
        return Law(_as_one(self._forms), tuple(dict.fromkeys(edges)))

    def _found_at(self, signal: sp.Expr) -> Cases:
        """Return a known form whose choices all go the same way at this signal, or else integrate there."""
        there = self._probe.unrecorded().extended({SIGNAL: signal})
        for probe, cases in self._logged:
            if _chooses_alike(probe, there):
                return cases
        self._logged.append((there, self._integrated(there)))
        return self._logged[-1][1]

    def _integrated(self, probe: Probe) -> Cases:
        """Return p(y|w) in the form that it has at the probe's signal."""
        return _total([law_of(joint, probe) for joint in self._joints], probe)

    @cached_property
    def _forms(self) -> list[_Form] | None:
        """Every form, by rising w; None if they cannot all be found, or cannot be written as one."""
        try:
            below, above = list(self._outwards(-1)), list(self._outwards(1))
        except UndecidedError:
            return None
        forms: list[_Form] = []
        for form in (*reversed(below), *above):
            if forms and forms[-1].result == form.result:  # a decision changed, but not the formulas
                form = form._replace(lo=forms.pop().lo)
            forms.append(form)
        has_fixed_lattices = len({form.result.lattices for form in forms}) == 1
        return forms if has_fixed_lattices else None

    def _outwards(self, side: int) -> Iterator[_Form]:
        """Yield the forms from w = 0 outwards on one side, as far as the channel is defined."""
        reached, infinity, nudge = sp.S.Zero, side * sp.oo, _NUDGE
        for _ in range(_MAX_FORMS):
            point = sp.Rational(float(self._probe.value(reached))) + side * nudge
            lo, hi = (reached, infinity) if side > 0 else (infinity, reached)
            try:
                form = region_in(SIGNAL, lo, hi, self._integrated, self._probe.unrecorded(), point)
            except InputError:  # the channel is not a real number from here on
                return
            inner, outer = (form.lo, form.hi) if side > 0 else (form.hi, form.lo)
            if inner != reached:  # the nudge has passed over a narrow form
                nudge *= _NUDGE
                continue
            yield form
            reached, nudge = outer, _NUDGE
            if reached == infinity:
                return
        raise EndlessError("The law changes its form at too many values of w.")


def _chooses_alike(probe: Probe, other: Probe) -> bool:
    """Whether each sign in a probe's log is the same at another signal. Zeros that were counted might differ."""
    log = probe.decisions
    if log.has_fixed_bracket or any(search.has(SIGNAL) for search in log.searched):
        return False
    # A sign that also holds an inner variable has been dealt with when that variable's regions were found.
    signs = [e for e in log.open_signs if e.has(SIGNAL) and e.free_symbols <= set(probe.values)]
    return all(probe.value(e) * other.value(e) > 0 for e in signs)


def _total(parts: Sequence[Cases], probe: Probe) -> Cases:
    """Add up the laws of the components, and write the result in w."""
    return superposed(Cases.concatenated(parts), probe).replaced({SIGNAL: w}).map(gathered)


class _Attempt(NamedTuple):
    """The law of one component, with its noises integrated in one order."""

    joint: Joint
    cases: Cases
    cost: int
    decisions: Decisions


def _cheapest(orders: Sequence[Joint], probe: Probe) -> _Attempt:
    """Integrate in each order until one leaves no integral, and return the attempt that leaves least to compute.

    Only its decisions go into the probe's log.
    """
    attempts, failures = [], []
    for joint in orders:
        log = Decisions()
        try:
            cases = law_of(joint, probe.logging_to(log))
        except UndecidedError as error:
            failures.append(error)
            continue
        cost = max(map(_cost, cases.formulas), default=0)
        attempts.append(_Attempt(joint, cases, cost, log))
        if cost == 0:
            break
    if not attempts:
        raise failures[0]
    best = min(attempts, key=lambda attempt: attempt.cost)
    probe.decisions.absorb(best.decisions)
    return best


def _cost(e: sp.Basic) -> int:
    """Return about the logarithm of the work that one value takes, from its nested integrals, sums and roots."""
    inner = max(map(_cost, e.args), default=0)
    if isinstance(e, Marginal):
        return inner + _INTEGRAL_COST
    if isinstance(e, sp.Sum | Preimage):
        return inner + _SUM_COST
    return inner


def _as_one(forms: Sequence[_Form]) -> Cases:
    """Join the forms, which share their lattices, into formulas that each have a case for every range of w."""
    if len(forms) == 1:
        return forms[0].result
    masses = [dict(form.result.atoms) for form in forms]
    values = dict.fromkeys(value for by_value in masses for value in by_value)
    atoms = [Atom(value, _by_form(forms, [by_value.get(value, sp.S.Zero) for by_value in masses])) for value in values]
    return Cases(tuple(_pieces_of(forms)), tuple(atoms), forms[0].result.lattices)


def _pieces_of(forms: Sequence[_Form]) -> list[Piece]:
    """Join the densities of the forms: piece by piece if their ends are the same, and otherwise as a single piece."""
    densities = [form.result.pieces for form in forms]
    layouts = {tuple((piece.lo, piece.hi) for piece in pieces) for pieces in densities}
    if len(layouts) == 1:
        return [
            alike[0]._replace(formula=_by_form(forms, [piece.formula for piece in alike]))
            for alike in zip(*densities, strict=True)
        ]
    lows = {pieces[0].lo for pieces in densities if pieces}
    highs = {pieces[-1].hi for pieces in densities if pieces}
    lo = lows.pop() if len(lows) == 1 else -sp.oo
    hi = highs.pop() if len(highs) == 1 else sp.oo
    formulas = [Cases(pieces).piecewise() if pieces else sp.S.Zero for pieces in densities]
    return [Piece(lo, hi, _by_form(forms, formulas))]


def _by_form(forms: Sequence[_Form], formulas: Sequence[sp.Expr]) -> sp.Expr:
    """Return the expression that is each formula on the range of w of its form."""
    conditions = [*(w <= form.hi for form in forms[:-1]), sp.true]
    return sp.Piecewise(*zip(formulas, conditions, strict=True), evaluate=False)
