"""Write a function given case by case as the one expression that a person would."""

import sympy as sp

from symlr.language.symbols import w, y
from symlr.symbolic.closed.sums import summed
from symlr.symbolic.implicit import Integral, is_closed, replace_free
from symlr.symbolic.law import Atom, Cases
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.strata import tidy_on
from symlr.symbolic.tidy import reduced, size, tidy
from symlr.symbolic.witness import Witness


def on_support(cases: Cases) -> sp.Expr:
    """Return one expression that is right at every possible output, and says nothing of other values."""
    pieces = _mirrored(_merged(cases.pieces))
    general = {part.formula for part in (*pieces, *cases.lattices)}
    if not general:
        return _through_atoms(cases.atoms)
    atoms = list(cases.atoms)
    if len(general) == 1:
        (formula,) = general
        atoms = [
            a for a in atoms if not is_closed(formula) or reduced(replace_free(formula, {y: a.value}) - a.formula) != 0
        ]
        conditions = [(formula, sp.true)]
    else:
        conditions = Cases(lattices=cases.lattices).conditions() + [
            (p.formula, sp.Lt(y, p.hi, evaluate=False)) for p in pieces
        ]
    return _piecewise(Cases(atoms=tuple(atoms)).conditions() + conditions)


def _piecewise(conditions: list[tuple[sp.Expr, sp.Basic]]) -> sp.Expr:
    *first, (last, _) = conditions
    return sp.Piecewise(*first, (last, sp.true), evaluate=False) if first else last


def _merged(pieces: tuple[Piece, ...]) -> list[Piece]:
    merged: list[Piece] = []
    for piece in pieces:
        if merged and merged[-1].formula == piece.formula and merged[-1].hi == piece.lo:
            piece = piece._replace(lo=merged.pop().lo)
        merged.append(piece)
    return merged


def _mirrored(pieces: list[Piece]) -> list[Piece]:
    """Write two pieces that mirror each other with sign and Abs."""
    if len(pieces) != 2 or pieces[0].hi != pieces[1].lo or not all(is_closed(piece.formula) for piece in pieces):
        return pieces
    (lo, centre, left), (_, hi, right) = pieces
    for parity, factor in ((1, sp.S.One), (-1, sp.sign(y - centre))):
        if reduced(replace_free(left, {y: 2 * centre - y}) - parity * right) == 0:
            return [Piece(lo, hi, factor * replace_free(right, {y: centre + sp.Abs(y - centre)}))]
    return pieces


def _through_atoms(atoms: tuple[Atom, ...]) -> sp.Expr:
    """Return the straight line through the atoms where there is a short one, else a list of cases."""
    listed = _piecewise(Cases(atoms=atoms).conditions())
    if len(atoms) < 2:
        return listed
    (a, at_a), (b, at_b), *others = atoms
    slope = tidy((at_b - at_a) / (b - a))
    line = min(tidy(at_a + slope * (y - a)), slope * y + tidy(at_a - slope * a), key=size)
    fits = all(reduced(line.xreplace({y: value}) - formula) == 0 for value, formula in others)
    return line if fits and size(line) < size(listed) else listed


def written_density(cases: Cases, witness: Witness) -> Cases:
    """Return p(y|w) with each formula tidied."""
    beside = witness.extended({w: sp.Rational(1, 1000)})

    def closed(formula: sp.Expr) -> sp.Expr:
        for total in formula.atoms(sp.Sum):
            if not total.has(sp.Piecewise, sp.Integral, sp.Max, sp.Min):
                formula = replace_free(formula, {total: summed(total.function, *total.limits[0], witness)})
        return formula

    cases = cases.map(closed)
    pieces = tuple(p._replace(formula=tidy_on(p.formula, p.lo, p.hi, beside)) for p in cases.pieces)
    rest = Cases((), cases.atoms, cases.lattices).map(tidy)
    atoms = tuple(atom for atom in rest.atoms if atom.formula != 0)
    return Cases(tuple(_merged(pieces)), atoms, tuple(lattice for lattice in rest.lattices if lattice.formula != 0))


def as_change_of_variable(formula: sp.Expr, density: sp.Expr, z: sp.Symbol) -> sp.Expr:
    """Return p(y|w) as an integral over the noise, for a map whose branches change with w."""
    return Integral(sp.DiracDelta(y - formula) * density, (z, -sp.oo, sp.oo))
