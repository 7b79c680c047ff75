"""Write a function that is given case by case as a person would: with as few cases as its outputs allow.

A score means something only at the possible outputs, so any formula that is right there will do. The score of z + w
under Laplace noise comes as two pieces, and that of a binary channel as two atoms:

>>> one = sp.S.One
>>> simplest(Cases((Piece(-sp.oo, sp.S.Zero, -one), Piece(sp.S.Zero, sp.oo, one))), Probe())
sign(y)
>>> simplest(Cases(atoms=(Atom(-one, -2 * one), Atom(one, 2 * one))), Probe())
2*y
"""

from typing import TypeAlias

import sympy as sp

from symlr.language.arbitrary import Applied
from symlr.language.symbols import y
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.tidy import reduced, size, tidy
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

Shown: TypeAlias = sp.Expr | Cases  # one formula for every possible output, or several


def simplest(cases: Cases, probe: Probe) -> Shown:
    """Return the fewest cases that are right at every possible output. They say nothing of other values."""
    cases = _with_extended_lattices(Cases(_mirrored(merged(cases.pieces)), cases.atoms, cases.lattices))
    formulas = {piece.formula for piece in cases.pieces} | {lattice.formula for lattice in cases.lattices}
    if not formulas and (line := _line_through(cases.atoms)) is not None:
        return polished(line, probe)
    if len(formulas) == 1:  # it serves for those atoms too at which it has the right value
        (formula,) = formulas
        exceptions = tuple(atom for atom in cases.atoms if not _passes_through(formula, atom))
        if not exceptions:
            return polished_cases(cases, probe).formulas[-1]
        if len(exceptions) < len(cases.atoms):
            cases = Cases((Piece(-sp.oo, sp.oo, formula),), exceptions)
    return polished_cases(cases, probe)


def as_expression(shown: Shown) -> sp.Expr:
    """Return the cases as one expression, in which the first condition that holds applies.

    Unlike `Cases.piecewise`, it is meant for possible outputs alone: a piece needs only its upper end, and the last
    formula needs no condition.
    """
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

    def on_piece(piece: Piece) -> Piece:
        there = probe.extended({y: sp.Rational(float(piece.inside(probe)))})
        return piece._replace(formula=polished(piece.formula, there))

    def on_lattice(lattice: Lattice) -> Lattice:
        there = probe.extended({y: lattice.at(lattice.a_step)})
        return lattice._replace(formula=polished(lattice.formula, there))

    atoms = tuple(Atom(value, polished(formula, probe)) for value, formula in cases.atoms)
    return Cases(tuple(map(on_piece, cases.pieces)), atoms, tuple(map(on_lattice, cases.lattices)))


def merged(pieces: tuple[Piece, ...]) -> tuple[Piece, ...]:
    """Join neighbours that have one formula."""
    result: list[Piece] = []
    for piece in pieces:
        if result and result[-1].formula == piece.formula and result[-1].hi == piece.lo:
            piece = piece._replace(lo=result.pop().lo)
        result.append(piece)
    return tuple(result)


def _mirrored(pieces: tuple[Piece, ...]) -> tuple[Piece, ...]:
    """Join two pieces that make an even or an odd function about their common end c: f(|y - c|), times a sign."""
    if len(pieces) != 2 or pieces[0].hi != pieces[1].lo or not all(is_closed(piece.formula) for piece in pieces):
        return pieces
    (lo, centre, left), (_, hi, right) = pieces
    for parity, factor in ((1, sp.S.One), (-1, sp.sign(y - centre))):
        if reduced(replace_free(left, {y: 2 * centre - y}) - parity * right) == 0:
            return (Piece(lo, hi, factor * replace_free(right, {y: centre + sp.Abs(y - centre)})),)
    return pieces


def _with_extended_lattices(cases: Cases) -> Cases:
    """Let each lattice take over the atoms next to it at which its formula still holds.

    The first steps of a lattice are often listed as atoms out of caution, and then turn out to be no exceptions.
    """
    atoms = {atom.value: atom for atom in cases.atoms}
    lattices = []
    for lattice in cases.lattices:
        while _continues_at(lattice, lattice.first - 1, atoms):
            lattice = lattice._replace(first=lattice.first - 1)
            del atoms[lattice.at(lattice.first)]
        while _continues_at(lattice, lattice.last + 1, atoms):
            lattice = lattice._replace(last=lattice.last + 1)
            del atoms[lattice.at(lattice.last)]
        lattices.append(lattice)
    return Cases(cases.pieces, tuple(atoms.values()), tuple(lattices))


def _continues_at(lattice: Lattice, step: sp.Expr, atoms: dict[sp.Expr, Atom]) -> bool:
    """Whether an atom lies at this step beyond the lattice, and agrees with its formula."""
    if step.is_infinite:
        return False
    value = lattice.at(step)
    # The index must lead back to the step: n**2 has the value 1 at n = -1, but its index sqrt(y) gives 1.
    is_on_step = value in atoms and lattice.index.xreplace({y: value}) == step
    return is_on_step and _passes_through(lattice.formula, atoms[value])


def _passes_through(formula: sp.Expr, atom: Atom) -> bool:
    """Whether algebra shows that a formula in y has the atom's own value at the atom."""
    return is_closed(formula) and reduced(replace_free(formula, {y: atom.value}) - atom.formula) == 0


def _line_through(atoms: tuple[Atom, ...]) -> sp.Expr | None:
    """Return the straight line through the atoms, if there is one and it is shorter than their list."""
    if len({atom.formula for atom in atoms}) == 1:
        return atoms[0].formula
    if any(call.order < 0 for atom in atoms for call in atom.formula.atoms(Applied)):
        return None  # each probability is an integral, which the line would repeat
    (a, at_a), (b, at_b), *others = atoms
    slope = tidy((at_b - at_a) / (b - a))
    line = min(tidy(at_a + slope * (y - a)), slope * y + tidy(at_a - slope * a), key=size)
    fits = all(_passes_through(line, atom) for atom in others)
    return line if fits and size(line) < size(as_expression(Cases(atoms=atoms))) else None
