"""p(y|w) as continuous pieces plus atoms: the one form to which every way of giving a channel reduces."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import y
from symlr.symbolic.maps.smooth import Piece

_ROUNDING = sp.Rational(1, 10**10)  # of a step: by so much a float may miss a value such as 3/10 or log(3)


class Atom(NamedTuple):
    """A value of y, and a formula that holds there."""

    value: sp.Expr
    formula: sp.Expr


class Lattice(NamedTuple):
    """The values of y at which `index` is a whole number from `first` to `last`, and a formula in y for them."""

    index: sp.Expr
    first: sp.Expr
    last: sp.Expr
    value: sp.Expr  # y as a function of `counter`
    counter: sp.Symbol
    formula: sp.Expr
    limit: sp.Expr = sp.oo  # the value that the steps approach, if they have one end and it is finite

    @property
    def is_exact(self) -> bool:
        """Whether floats hold its values without rounding, as they do n and n + 1/2, but not n/10."""
        if not self.value.is_polynomial(self.counter):
            return False
        return all(c.is_Rational and c.q.bit_count() == 1 for c in sp.Poly(self.value, self.counter).coeffs())

    @property
    def _widened(self) -> tuple[sp.Expr, sp.Expr]:
        """The first and the last step, each moved outwards by half a step if a rounded y could miss it."""
        slack = 0 if self.is_exact else sp.S.Half
        return self.first - slack, self.last + slack

    @property
    def span(self) -> tuple[sp.Expr, sp.Expr]:
        """An interval of y outside which `in_range` fails. It is the whole line if nothing better is known."""
        finite = [step for step in self._widened if not step.is_infinite]
        ends = [self.value.xreplace({self.counter: step}) for step in finite]
        if len(ends) == 1 and not self.limit.is_infinite:
            ends.append(self.limit)
        elif len(ends) == 1:  # the steps go on for ever, the way that they start
            inwards = 1 if self.last.is_infinite else -1
            ends.append(sp.sign(self.value.xreplace({self.counter: finite[0] + inwards}) - ends[0]) * sp.oo)
        if ends and (ends[1] - ends[0]).is_extended_positive:
            return ends[0], ends[1]
        if ends and (ends[1] - ends[0]).is_extended_negative:
            return ends[1], ends[0]
        return -sp.oo, sp.oo

    def in_range(self) -> sp.Basic:
        """Return the condition that y lies between the first step and the last, on a step or not."""
        # The index of an exact y may yet be rounded, and beyond the limit it has no meaning.
        if (self.is_exact or not self.limit.is_infinite) and (span := self.span) != (-sp.oo, sp.oo):
            return _within(y, *span)
        return _within(self.index, *self._widened)

    def on_a_step(self) -> sp.Basic:
        """Return the condition that the index is a whole number."""
        nearest, spacing = sp.floor(self.index + sp.S.Half), self.value.diff(self.counter)
        if not (self.is_exact and spacing.is_number):
            return sp.Lt(sp.Abs(self.index - nearest, evaluate=False), _ROUNDING, evaluate=False)
        if abs(spacing.p).bit_count() == 1:  # floats divide by a power of two without rounding
            return sp.Eq(self.index, sp.floor(self.index), evaluate=False)
        return sp.Eq(y, self.value.xreplace({self.counter: nearest}), evaluate=False)


def tested_index(condition: sp.Basic) -> sp.Expr | None:
    """Return what a condition of `Lattice.on_a_step` says is whole, and None for any other condition."""
    floors = list(condition.atoms(sp.floor))
    if len(floors) != 1 or not isinstance(condition, sp.Rel):
        return None
    rounded = floors[0].args[0]
    if isinstance(condition, sp.Eq) and condition.args == (rounded, floors[0]):
        return rounded
    is_own_step = isinstance(condition, sp.Eq) and rounded.has(condition.lhs)
    return rounded - sp.S.Half if is_own_step or condition.rhs == _ROUNDING else None


@dataclass(frozen=True)
class Cases:
    """A function on the outputs of a channel. For p(y|w) it is a density on the pieces and a mass on the atoms."""

    pieces: tuple[Piece, ...] = ()
    atoms: tuple[Atom, ...] = ()
    lattices: tuple[Lattice, ...] = ()

    def map(self, change: Callable[[sp.Expr], sp.Expr]) -> "Cases":
        """Apply `change` to every formula."""
        return Cases(
            tuple(piece._replace(formula=change(piece.formula)) for piece in self.pieces),
            tuple(atom._replace(formula=change(atom.formula)) for atom in self.atoms),
            tuple(lattice._replace(formula=change(lattice.formula)) for lattice in self.lattices),
        )

    @property
    def formulas(self) -> list[sp.Expr]:
        """Every formula."""
        return [part.formula for parts in (self.atoms, self.lattices, self.pieces) for part in parts]

    def is_interleaved(self, lattice: Lattice) -> bool:
        """Whether a density or another lattice may have values between the steps of this one.

        That is so for the counts of ``poisson(1)/2 + normal(0, 1)/2``, which their range alone does not single out.
        """
        others = [other for other in self.lattices if other.value != lattice.value]
        if not (others or self.pieces):
            return False
        lo, hi = lattice.span
        clear = [_is_below(piece.hi, lo) or _is_below(hi, piece.lo) for piece in self.pieces]
        for start, stop in (other.span for other in others):
            clear.append(_is_below(stop, lo) or _is_below(hi, start))
        return not all(clear)

    def discrete_conditions(self) -> list[tuple[sp.Expr, sp.Basic]]:
        """Return (formula, condition) for each atom and lattice. The first that holds at a possible output applies."""
        cases = [(atom.formula, sp.Eq(y, atom.value, evaluate=False)) for atom in self.atoms]
        for lattice in self.lattices:
            spacing = lattice.on_a_step() if self.is_interleaved(lattice) else sp.true
            cases.append((lattice.formula, sp.And(lattice.in_range(), spacing)))
        return cases

    def piecewise(self) -> sp.Expr:
        """Return one expression, zero away from the outputs."""
        cases = self.discrete_conditions() + [(piece.formula, _within(y, *piece[:2])) for piece in self.pieces]
        return cases[0][0] if cases[0][1] is sp.true else sp.Piecewise(*cases, (0, True), evaluate=False)


def _is_below(a: sp.Expr, b: sp.Expr) -> bool:
    """Whether a <= b is sure, at every value of the parameters."""
    return bool((b - a).is_extended_nonnegative)


def _within(value: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> sp.Basic:
    bounds = [sp.Ge(value, lo, evaluate=False)] if lo != -sp.oo else []
    bounds += [sp.Le(value, hi, evaluate=False)] if hi != sp.oo else []
    return sp.And(*bounds) if bounds else sp.true


@dataclass(frozen=True)
class Law:
    """p(y|w), and the values of y at which it may fail to be smooth."""

    cases: Cases
    breaks: tuple[sp.Expr, ...]
