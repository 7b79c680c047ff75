"""p(y|w) of a channel with several noises: beside w = 0 first, and then for every w."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import w
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.channel.law import Atom, Cases, Lattice, Law
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.compound.elimination import joined, law_of
from symlr.symbolic.compound.joint import SIGNAL, Joint
from symlr.symbolic.compound.marginal import Marginal, gathered
from symlr.symbolic.compound.regions import Region, region_in
from symlr.symbolic.compound.superposition import assembled
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.zeros import EndlessError
from symlr.symbolic.probe import Decisions, Probe

_MAX_FORMS = 6  # of p(y|w) on each side of w = 0
_STEP = sp.Rational(1, 1009)  # beyond the end of one form, at which the next is sought


class ConditionalLaw:
    """The law of Y, given each alternative's joint law in every order of its noises."""

    def __init__(self, alternatives: Sequence[Sequence[Joint]], probe: Probe, side: int) -> None:
        self._probe, record = probe, Decisions()
        beside = replace(probe.extended({SIGNAL: side * TINY}), decisions=record)
        self._joints, parts = zip(*(_simplest(orders, beside) for orders in alternatives), strict=True)
        self._known = {side * TINY: _in_w(assembled(joined(parts), beside))}
        self.beside_zero = self._known[side * TINY]
        for sign in record.open_signs:
            probe.decisions.rest_on_sign(replace_free(sign, {SIGNAL: w}))
        probe.decisions.searched += [replace_free(search, {SIGNAL: w}) for search in record.searched]
        probe.decisions.has_fixed_bracket |= record.has_fixed_bracket
        self.has_one_form = not any(e.has(SIGNAL) for e in (*record.open_signs, *record.searched))

    def at(self, signal: sp.Expr) -> Cases:
        """Return formulas in y and w that hold at this signal, which is not zero."""
        if self.has_one_form:
            return self.beside_zero
        if signal not in self._known:
            inside = (
                r.result
                for r in self._forms or ()
                if (signal - r.lo).is_extended_positive and (r.hi - signal).is_extended_positive
            )
            self._known[signal] = next(inside, None) or self._derived(self._unrecorded.extended({SIGNAL: signal}))
        return self._known[signal]

    @property
    def everywhere(self) -> Law | None:
        """The law as one formula, with a case for each range of w; None if there are too many."""
        if self.has_one_form:
            return Law(self.beside_zero, edges_of(self.beside_zero))
        if self._forms is None:
            return None
        return Law(_by_signal(self._forms), tuple(dict.fromkeys(e for f in self._forms for e in edges_of(f.result))))

    @property
    def _unrecorded(self) -> Probe:
        return replace(self._probe, decisions=Decisions())

    def _derived(self, probe: Probe) -> Cases:
        return _in_w(assembled(joined([law_of(joint, probe) for joint in self._joints]), probe))

    @cached_property
    def _forms(self) -> list[Region[Cases]] | None:
        try:
            below, above = list(self._outwards(-1)), list(self._outwards(1))
        except UndecidedError:
            return None
        forms: list[Region[Cases]] = []
        for form in (*below[::-1], *above):
            forms.append(form._replace(lo=forms.pop().lo) if forms and forms[-1].result == form.result else form)
        return forms if len({form.result.lattices for form in forms}) == 1 else None

    def _outwards(self, side: int) -> Iterator[Region[Cases]]:
        """Yield the forms of the law from w = 0 on, as far as the channel is defined."""
        near, far, step = sp.S.Zero, side * sp.oo, _STEP
        for _ in range(_MAX_FORMS):
            point = sp.Rational(float(self._probe.value(near))) + side * step
            try:
                lo, hi = (near, far)[::side]
                form = region_in(SIGNAL, lo, hi, self._derived, self._unrecorded, point)
            except InputError:
                return
            inner, outer = (form.lo, form.hi)[::side]
            if inner != near:  # the step has passed over a narrow form
                step *= _STEP
                continue
            yield form
            near, step = outer, _STEP
            if near == far:
                return
        raise EndlessError("The law changes its form at too many values of w.")


def edges_of(cases: Cases) -> tuple[sp.Expr, ...]:
    """Return the finite ends of the continuous pieces."""
    return tuple(dict.fromkeys(end for piece in cases.pieces for end in piece[:2] if not end.is_infinite))


def _simplest(orders: Sequence[Joint], probe: Probe) -> tuple[Joint, Cases]:
    """Integrate in each order until one leaves no integral, and return the one that leaves least to compute."""
    found, failures = [], []
    for joint in orders:
        record = Decisions()
        try:
            cases = law_of(joint, replace(probe, decisions=record))
        except UndecidedError as error:
            failures.append(error)
            continue
        found.append((max(map(_cost, cases.formulas), default=0), joint, cases, record))
        if found[-1][0] == 0:
            break
    if not found:
        raise failures[0]
    _, joint, cases, record = min(found, key=lambda item: item[0])
    probe.decisions.open_signs += record.open_signs
    probe.decisions.searched += record.searched
    probe.decisions.has_fixed_bracket |= record.has_fixed_bracket
    return joint, cases


def _cost(e: sp.Basic) -> int:
    """Return about the logarithm of the work that one value takes."""
    own = 3 if isinstance(e, Marginal) else 1 if isinstance(e, sp.Sum | Preimage) else 0
    return own + max(map(_cost, e.args), default=0)


def replaced(cases: Cases, values: dict[sp.Basic, sp.Expr]) -> Cases:
    """Substitute into the formulas, and into the places where they hold."""
    pieces = tuple(Piece(*(replace_free(e, values) for e in piece)) for piece in cases.pieces)
    atoms = tuple(Atom(*(replace_free(e, values) for e in atom)) for atom in cases.atoms)
    return Cases(pieces, atoms, tuple(Lattice(*(replace_free(e, values) for e in s)) for s in cases.lattices))


def _in_w(cases: Cases) -> Cases:
    return replaced(cases, {SIGNAL: w}).map(gathered)


def _by_signal(forms: Sequence[Region[Cases]]) -> Cases:
    """Join the forms, which share their lattices, into formulas with a case for each."""
    if len(forms) == 1:
        return forms[0].result

    def by_form(formulas: Sequence[sp.Expr]) -> sp.Expr:
        conditions = [*(w <= form.hi for form in forms[:-1]), sp.true]
        return sp.Piecewise(*zip(formulas, conditions, strict=True), evaluate=False)

    masses = [dict(form.result.atoms) for form in forms]
    values = dict.fromkeys(value for by_value in masses for value in by_value)
    atoms = tuple(Atom(value, by_form([by_value.get(value, sp.S.Zero) for by_value in masses])) for value in values)
    densities = [form.result.pieces for form in forms]
    if len({tuple(piece[:2] for piece in pieces) for pieces in densities}) == 1:
        pieces = [
            alike[0]._replace(formula=by_form([p.formula for p in alike])) for alike in zip(*densities, strict=True)
        ]
    else:
        ends = [{ps[0].lo for ps in densities if ps}, {ps[-1].hi for ps in densities if ps}]
        lo, hi = (end.pop() if len(end) == 1 else far for end, far in zip(ends, (-sp.oo, sp.oo), strict=True))
        pieces = [Piece(lo, hi, by_form([Cases(ps).piecewise() if ps else sp.S.Zero for ps in densities]))]
    return Cases(tuple(pieces), atoms, forms[0].result.lattices)
