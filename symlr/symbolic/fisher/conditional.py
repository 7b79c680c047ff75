"""p(y|w) written out."""

from collections.abc import Iterator

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of, w, y, z
from symlr.symbolic.algebra.implicit import Integral, Sum, replace_free
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.tidy import reduced, size
from symlr.symbolic.channel.cases import merged, polished_cases
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.strata import tidy_on
from symlr.symbolic.channel.taylor import TINY, name_signal_terms
from symlr.symbolic.closed.sums import summed
from symlr.symbolic.compound.mixture import normaliser
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.partition import partition
from symlr.symbolic.maps.smooth import SWITCHES, Piece, image
from symlr.symbolic.maps.translates import ONCE
from symlr.symbolic.probe import Probe

_WORTH_IT = 0.75  # a sum over branches shows where it came from, so it gives way only to a much shorter form


def density(derivation: Derivation) -> sp.Expr:
    """Return p(y|w) as one expression that holds for every w."""
    model, probe = derivation.model, derivation.probe
    if model.law is not None:
        return written(model.law.cases, probe).piecewise()
    rows = [
        (written(model.law_at(signal).cases, probe, signal).piecewise(), where)
        for signal, where in _monotone_regions(derivation)
    ]
    if len(rows) == 2 and rows[0][0] == rows[1][0]:
        rows = [(rows[0][0], rows[0][1] | rows[1][1])]
    at_rest = null_density(derivation).piecewise(), sp.Eq(w, 0)
    return sp.Piecewise(at_rest, *rows, (over_the_noise(derivation), True), evaluate=False)


def null_density(derivation: Derivation) -> Cases:
    """Return p(y|0)."""
    cases, rest = derivation.model.law_at(sp.S.Zero).cases, {w: sp.S.Zero}
    pieces = tuple(Piece(*(replace_free(part, rest) for part in piece)) for piece in cases.pieces)
    return written(Cases(pieces, cases.atoms, cases.lattices).map(lambda f: replace_free(f, rest)), derivation.probe)


def over_the_noise(derivation: Derivation) -> sp.Expr:
    """Return p(y|w) as an integral of a delta function, for a map whose branches change with w."""
    statement, probe = derivation.statement, derivation.probe
    result = sp.DiracDelta(y - statement.formula)
    for law in reversed(statement.noises):
        if law.is_mixed:
            raise UndecidedError("p(y|w) changes its form at too many values of w to be written as one formula.")
        accumulated = Sum if law.discrete else Integral
        result = accumulated(result * law.density / normaliser(law, probe), (law.variable, law.lo, law.hi))
    return polished(result, probe)


def written(cases: Cases, probe: Probe, signal: sp.Expr = TINY) -> Cases:
    """Return p(y|w) with its sums closed where they can be, and each formula in its most readable form."""
    beside = probe.extended({w: signal})

    def plain(formula: sp.Expr) -> sp.Expr:
        for total in formula.atoms(sp.Sum):
            if not total.has(sp.Piecewise, sp.Integral, sp.Max, sp.Min):
                counter, first, last = total.limits[0]
                closed = summed(total.function, counter, first, last, probe)
                formula = formula if closed.has(sp.Sum) else replace_free(formula, {total: closed})
        roots = {a: a.args[0] for a in formula.atoms(sp.Abs) if a.args[0].is_Pow and abs(a.args[0].exp) == sp.S.Half}
        signs = {p: sp.S.One for p in formula.atoms(sp.Pow) if isinstance(p.base, sp.sign) and p.exp.is_even}
        return replace_free(formula, roots | signs)

    def shortest(piece: Piece) -> Piece:
        formula = piece.formula
        if formula.has(sp.Piecewise) and piece.lo.is_nonnegative:  # the noise's support may then go without saying
            positive = sp.Dummy(positive=True)
            formula = replace_free(replace_free(formula, {y: positive}), {positive: y})
        if size(formula) < 150 and not formula.has(sp.Piecewise):
            tidied = tidy_on(formula, piece.lo, piece.hi, beside)
            if size(polished(tidied, beside)) < _WORTH_IT * size(polished(formula, beside)):
                formula = tidied
        return piece._replace(formula=formula)

    cases = cases.map(plain)
    atoms = tuple(atom for atom in cases.atoms if atom.formula != 0)
    lattices = tuple(lattice for lattice in cases.lattices if lattice.formula != 0)
    return polished_cases(Cases(merged(tuple(map(shortest, cases.pieces))), atoms, lattices), beside)


def _monotone_regions(derivation: Derivation) -> Iterator[tuple[sp.Expr, sp.Basic]]:
    """Yield a signal beside zero, with the condition on w under which F is as monotone in z as it is there.

    This is known exactly when the slope is ``rest(z) * (1 + t(w) * tilt(z))``, from the range of the tilt.
    """
    formula, law, probe = derivation.statement.formula, derivation.statement.law, derivation.probe
    assert formula is not None
    if derivation.statement.is_compound:
        return
    names: dict[sp.Expr, sp.Symbol] = {}
    slope = name_signal_terms(formula.diff(z), names)
    if len(names) != 1 or formula.has(*SWITCHES, sp.Mod, sp.ceiling) or parameters_of(formula, law.lo, law.hi):
        return
    ((term, name),) = names.items()
    if (form := linear_form(slope, name)) is None or not (start := term.xreplace({w: sp.S.Zero})).is_finite:
        return
    tilt, strength = reduced(form[0] / (form[0] * start + form[1])), term - start
    try:
        at_rest = partition(formula.xreplace({w: 0}), law.lo, law.hi, [], probe)
        parts = partition(tilt, law.lo, law.hi, [], probe)
        values = probe.decide_sorted(
            [end for piece, _ in (*parts.monotone, *parts.constant) for end in image(piece, z, probe)]
        )
    except UndecidedError:
        return
    if [part.translates for part in at_rest.monotone] != [ONCE] or at_rest.constant or parts.undefined:
        return
    for sense, worst in ((1, values[0]), (-1, -values[-1])):
        signals = [s for s in (TINY, -TINY) if probe.extended({w: s}).decide_sign(strength) == sense]
        if signals and worst != -sp.oo:
            within, beyond = (sp.Lt, sp.Gt)[::sense]
            bounded = within(strength, -sense / worst) if probe.decide_sign(worst) < 0 else sp.true
            yield signals[0], beyond(strength, 0) & bounded
