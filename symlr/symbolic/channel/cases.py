"""Write a function given case by case as a person would."""

from typing import TypeAlias

import sympy as sp

from symlr.language.symbols import y
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.tidy import reduced, size, tidy
from symlr.symbolic.channel.law import Atom, Cases, Lattice
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

Shown: TypeAlias = sp.Expr | Cases  # one formula for every possible output, or several


def simplest(cases: Cases, probe: Probe) -> Shown:
    """Return the fewest cases that are right at every possible output. They say nothing of other values."""
    cases = _extended(Cases(_mirrored(merged(cases.pieces)), cases.atoms, cases.lattices))
    general = {part.formula for parts in (cases.pieces, cases.lattices) for part in parts}
    if not general and (line := _line_through(cases.atoms)) is not None:
        return polished(line, probe)
    if len(general) == 1:
        (formula,) = general
        apart = tuple(atom for atom in cases.atoms if not _passes_through(formula, atom))
        if not apart:
            return polished_cases(cases, probe).formulas[-1]
        if len(apart) < len(cases.atoms):
            cases = Cases((Piece(-sp.oo, sp.oo, formula),), apart)
    return polished_cases(cases, probe)


def as_expression(shown: Shown) -> sp.Expr:
    """Return the cases as one expression, in which the first condition that holds applies."""
    if not isinstance(shown, Cases):
        return shown
    rows = shown.discrete_conditions()
    rows += [(piece.formula, sp.Lt(y, piece.hi, evaluate=False)) for piece in shown.pieces]
    last = rows[-1][0]
    while rows and rows[-1][0] == last:
        rows.pop()
    return sp.Piecewise(*rows, (last, sp.true), evaluate=False) if rows else last


def polished_cases(cases: Cases, probe: Probe) -> Cases:
    """Polish each formula, with signs judged at a value of y that it applies to."""

    def within(piece: Piece) -> Piece:
        there = probe.extended({y: sp.Rational(float(piece.inside(probe)))})
        return piece._replace(formula=polished(piece.formula, there))

    def along(lattice: Lattice) -> Lattice:
        step = next((end for end in (lattice.first, lattice.last) if not end.is_infinite), sp.S.Zero)
        there = probe.extended({y: lattice.value.xreplace({lattice.counter: step})})
        return lattice._replace(formula=polished(lattice.formula, there))

    atoms = tuple(Atom(value, polished(formula, probe)) for value, formula in cases.atoms)
    return Cases(tuple(map(within, cases.pieces)), atoms, tuple(map(along, cases.lattices)))


def merged(pieces: tuple[Piece, ...]) -> tuple[Piece, ...]:
    """Join neighbours that have one formula."""
    result: list[Piece] = []
    for piece in pieces:
        if result and result[-1].formula == piece.formula and result[-1].hi == piece.lo:
            piece = piece._replace(lo=result.pop().lo)
        result.append(piece)
    return tuple(result)


def _mirrored(pieces: tuple[Piece, ...]) -> tuple[Piece, ...]:
    """Write two pieces that mirror each other with sign and Abs."""
    if len(pieces) != 2 or pieces[0].hi != pieces[1].lo or not all(is_closed(piece.formula) for piece in pieces):
        return pieces
    (lo, centre, left), (_, hi, right) = pieces
    for parity, factor in ((1, sp.S.One), (-1, sp.sign(y - centre))):
        if reduced(replace_free(left, {y: 2 * centre - y}) - parity * right) == 0:
            return (Piece(lo, hi, factor * replace_free(right, {y: centre + sp.Abs(y - centre)})),)
    return pieces


def _extended(cases: Cases) -> Cases:
    """Let each lattice take over the atoms next to it at which its formula still holds."""
    atoms, lattices = {atom.value: atom for atom in cases.atoms}, []
    for lattice in cases.lattices:
        for end, step in (("first", -1), ("last", 1)):
            while not (beyond := getattr(lattice, end) + step).is_infinite:
                value = lattice.value.xreplace({lattice.counter: beyond})
                fits = value in atoms and lattice.index.xreplace({y: value}) == beyond
                if not fits or not _passes_through(lattice.formula, atoms[value]):
                    break
                del atoms[value]
                lattice = lattice._replace(**{end: beyond})
        lattices.append(lattice)
    return Cases(cases.pieces, tuple(atoms.values()), tuple(lattices))


def _passes_through(formula: sp.Expr, atom: Atom) -> bool:
    return is_closed(formula) and reduced(replace_free(formula, {y: atom.value}) - atom.formula) == 0


def _line_through(atoms: tuple[Atom, ...]) -> sp.Expr | None:
    """Return the straight line through the atoms, if there is one and it is shorter than their list."""
    if len({atom.formula for atom in atoms}) == 1:
        return atoms[0].formula
    (a, at_a), (b, at_b), *others = atoms
    slope = tidy((at_b - at_a) / (b - a))
    line = min(tidy(at_a + slope * (y - a)), slope * y + tidy(at_a - slope * a), key=size)
    fits = all(_passes_through(line, atom) for atom in others)
    return line if fits and size(line) < size(as_expression(Cases(atoms=atoms))) else None
