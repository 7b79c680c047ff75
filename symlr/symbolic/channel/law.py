"""A function of the output, given case by case: the one form to which every way of giving a channel reduces.

The outputs of a channel are intervals, single values (atoms) and lattices of atoms. `Cases` holds a formula for each.
For p(y|w) that is a density on an interval and a probability at an atom; for the score it is a plain value. So
max(Z, 0) with exponential tails has

>>> half = sp.S.Half
>>> Cases(pieces=(Piece(sp.S.Zero, sp.oo, sp.exp(-y) / 2),), atoms=(Atom(sp.S.Zero, half),)).piecewise()
Piecewise((1/2, Eq(y, 0)), (exp(-y)/2, y >= 0), (0, True))

A `Law` is the `Cases` of p(y|w) together with its breakpoints.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import y
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.maps.lattice import Lattice, in_interval
from symlr.symbolic.maps.smooth import Piece


class Atom(NamedTuple):
    """A value of y, and a formula that holds there."""

    value: sp.Expr
    formula: sp.Expr


@dataclass(frozen=True)
class Cases:
    """A function on the outputs of a channel. Where an atom or a lattice lies inside a piece, it takes precedence."""

    pieces: tuple[Piece, ...] = ()  # intervals of y, in rising order
    atoms: tuple[Atom, ...] = ()
    lattices: tuple[Lattice, ...] = ()

    @classmethod
    def concatenated(cls, parts: Iterable["Cases"]) -> "Cases":
        """Return all the cases of the parts, side by side. Nothing is sorted, and those that overlap are not added."""
        pieces: list[Piece] = []
        atoms: list[Atom] = []
        lattices: list[Lattice] = []
        for part in parts:
            pieces += part.pieces
            atoms += part.atoms
            lattices += part.lattices
        return cls(tuple(pieces), tuple(atoms), tuple(lattices))

    def map(self, change: Callable[[sp.Expr], sp.Expr]) -> "Cases":
        """Apply `change` to every formula. The places where they hold stay as they are."""
        return Cases(
            tuple(piece._replace(formula=change(piece.formula)) for piece in self.pieces),
            tuple(atom._replace(formula=change(atom.formula)) for atom in self.atoms),
            tuple(lattice._replace(formula=change(lattice.formula)) for lattice in self.lattices),
        )

    def replaced(self, values: dict[sp.Basic, sp.Expr]) -> "Cases":
        """Substitute into the formulas, and into the places where they hold."""

        def fields(case: Iterable[sp.Expr]) -> list[sp.Expr]:
            return [replace_free(field, values) for field in case]

        return Cases(
            tuple(Piece(*fields(piece)) for piece in self.pieces),
            tuple(Atom(*fields(atom)) for atom in self.atoms),
            tuple(Lattice(*fields(lattice)) for lattice in self.lattices),
        )

    @property
    def formulas(self) -> list[sp.Expr]:
        """The formulas of the atoms, then of the lattices, then of the pieces."""
        return [case.formula for kind in (self.atoms, self.lattices, self.pieces) for case in kind]

    @property
    def edges(self) -> tuple[sp.Expr, ...]:
        """The finite ends of the pieces, each once."""
        ends = (end for piece in self.pieces for end in (piece.lo, piece.hi))
        return tuple(dict.fromkeys(end for end in ends if not end.is_infinite))

    def is_interleaved(self, lattice: Lattice) -> bool:
        """Whether a density or another lattice may have values between the steps of this one.

        That is so for the counts of ``poisson(1)/2 + normal(0, 1)/2``, which their range alone does not single out.
        """
        ranges = [(piece.lo, piece.hi) for piece in self.pieces]
        ranges += [other.span for other in self.lattices if other.value != lattice.value]
        if not ranges:
            return False
        lo, hi = lattice.span
        return not all(_is_surely_below(stop, lo) or _is_surely_below(hi, start) for start, stop in ranges)

    def discrete_conditions(self) -> list[tuple[sp.Expr, sp.Basic]]:
        """Return (formula, condition) for each atom and lattice. The first that holds at a possible output applies."""
        rows = [(atom.formula, sp.Eq(y, atom.value, evaluate=False)) for atom in self.atoms]
        for lattice in self.lattices:
            conditions = [lattice.in_range()]
            if self.is_interleaved(lattice):  # otherwise every possible output in its range is on a step
                conditions.append(lattice.on_a_step())
            rows.append((lattice.formula, sp.And(*conditions)))
        return rows

    def piecewise(self) -> sp.Expr:
        """Return one expression, which is zero outside the ranges of the cases."""
        rows = self.discrete_conditions()
        rows += [(piece.formula, in_interval(y, piece.lo, piece.hi)) for piece in self.pieces]
        formula, condition = rows[0]
        if condition is sp.true:
            return formula
        return sp.Piecewise(*rows, (0, True), evaluate=False)


def _is_surely_below(a: sp.Expr, b: sp.Expr) -> bool:
    """Whether a <= b at every value of the parameters."""
    return bool((b - a).is_extended_nonnegative)


@dataclass(frozen=True)
class Law:
    """p(y|w), and the values of y at which it may fail to be smooth.

    The cases alone do not tell those. Under Laplace noise, z + w has one piece, the whole line, with a kink inside it
    at y = w. The checks need every such point, since one that moves with w can make the information infinite.
    """

    cases: Cases
    breaks: tuple[sp.Expr, ...]  # they may hold w
