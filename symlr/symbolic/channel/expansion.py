"""From p(y|w), written out case by case, to the strata of Y with no signal.

Two kinds of channel come to their strata in this way: a likelihood, which is typed as p(y|w), and a channel with
several noises, once `compound/` has integrated them out. Each case of p(y|w) gives a stratum whose coordinate is y, or
the step on a lattice. Its weight is p(y|0), and its g_n are the derivatives of log p(y|w) at w = 0.

>>> from symlr.symbolic.channel.taylor import TINY
>>> coin = Cases(atoms=(Atom(sp.S.Zero, (1 - w) / 2), Atom(sp.S.One, (1 + w) / 2)))
>>> near_zero = Probe({w: TINY})
>>> found = strata_of(coin, lambda case, _: log_expansion(case.formula, near_zero), near_zero, Probe())
>>> [(part.stratum.lo, part.stratum.weight, part.stratum.g(1)) for part in found]
[(0, 1/2, -1), (1, 1/2, 1)]
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

import sympy as sp

from symlr.errors import IrregularChannelError
from symlr.language.symbols import w, y
from symlr.stable.expansion import differentiate
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.density import log_derivative
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.channel.strata import Orders, Stratum, from_ratios
from symlr.symbolic.channel.taylor import Taylor, at_zero
from symlr.symbolic.closed.integrals import Interval
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.translates import n
from symlr.symbolic.probe import Probe

Case: TypeAlias = Atom | Lattice | Piece


class Expansion(NamedTuple):
    """One case of p(y|w) about w = 0, in terms of y."""

    null: sp.Expr  # p(y|0)
    g: Orders  # the derivatives of log p(y|w)


class Stratified(NamedTuple):
    """A case of p(y|w), and what it becomes with no signal."""

    case: Case
    null: Cases  # its part of p(y|0)
    stratum: Stratum  # with no peaks yet: how the mass is best located depends on the kind of channel


Expand = Callable[[Case, Interval], Expansion]  # is also told the range of y that the case has at w = 0


def strata_of(cases: Cases, expand: Expand, near_zero: Probe, probe: Probe) -> list[Stratified]:
    """Return a stratum for each case of p(y|w): the atoms first, then the lattices, then the pieces.

    The `cases` must hold at the probe `near_zero`. An atom or a piece that has no probability at w = 0 is left out.
    Whether the signal gives it too much is for the Hellinger check to say.
    """
    for value in (*(atom.value for atom in cases.atoms), *(lattice.value for lattice in cases.lattices)):
        if value.has(w) and reduced(differentiate(value, w)) != 0:
            raise IrregularChannelError(
                f"Y has an atom at {value}, which moves with w: one observation there gives w away, "
                "so the information is infinite."
            )
    found = [_of_atom(atom, expand, probe) for atom in cases.atoms]
    found += [_of_lattice(lattice, expand, probe) for lattice in cases.lattices]
    found += [_of_piece(piece, expand, near_zero, probe) for piece in cases.pieces]
    return [part for part in found if part is not None]


def _of_atom(atom: Atom, expand: Expand, probe: Probe) -> Stratified | None:
    """Return an atom as a stratum with the single step 0."""
    value, zero = atom.value, sp.S.Zero
    mass, g = expand(atom, (value, value))
    if mass == 0 or not probe.value(mass):
        return None
    stratum = Stratum(
        coordinate=n,
        start=zero,
        end=zero,
        weight=mass,
        output=value,
        lo=value,
        hi=value,
        peaks=(),
        g=g,
        preimages={},
        discrete=True,
    )
    return Stratified(atom, Cases(atoms=(Atom(value, mass),)), stratum)


def _of_lattice(lattice: Lattice, expand: Expand, probe: Probe) -> Stratified:
    """Return a lattice as a stratum whose coordinate is the step."""
    lo, hi = lattice.decide_range(probe)
    mass, g = expand(lattice, (lo, hi))
    step = lattice.counter
    in_step = {lattice.index: step, y: lattice.value}  # the index as a whole, since sympy may not see that it is n
    stratum = Stratum(
        coordinate=step,
        start=lattice.first,
        end=lattice.last,
        weight=replace_free(mass, in_step),
        output=lattice.value,
        lo=lo,
        hi=hi,
        peaks=(),
        g=lambda order: replace_free(g(order), in_step),
        preimages={} if step == y else {step: lattice.index},
        discrete=True,
    )
    return Stratified(lattice, Cases(lattices=(lattice._replace(formula=mass),)), stratum)


def _of_piece(piece: Piece, expand: Expand, near_zero: Probe, probe: Probe) -> Stratified | None:
    """Return a piece of the density as a stratum whose coordinate is y."""
    lo, hi = at_zero(piece.lo, near_zero), at_zero(piece.hi, near_zero)
    if probe.decide_order(lo, hi) >= 0:  # it lies between two kinks that meet at w = 0
        return None
    density, g = expand(piece, (lo, hi))
    if density == 0:
        return None
    stratum = Stratum(
        coordinate=y, start=lo, end=hi, weight=density, output=y, lo=lo, hi=hi, peaks=(), g=g, preimages={}
    )
    return Stratified(piece, Cases((Piece(lo, hi, density),)), stratum)


def log_expansion(formula: sp.Expr, near_zero: Probe) -> Expansion:
    """Expand a likelihood that has no switch in w, factor by factor.

    The logarithm of a product is a sum, and most factors have a short logarithmic derivative. That of a sum, as in a
    mixture, swells with each order. So there the sum itself is differentiated, and `from_ratios` gives its g_n.
    """
    sums: list[tuple[sp.Expr, Orders]] = []  # the exponent of each, and the derivatives of its logarithm
    other_factors = sp.S.One
    for factor in sp.Mul.make_args(formula):
        base, exponent = factor.as_base_exp()
        null = replace_free(base, {w: sp.S.Zero})
        is_power_of_sum = base.is_Add and base.has(w) and not exponent.has(w)
        if is_power_of_sum and reduced(null) != 0 and not null.has(sp.nan, sp.zoo):
            ratios = Taylor(differentiate(base, w) / null, near_zero)
            sums.append((exponent, from_ratios(ratios.derivative)))
        else:
            other_factors *= factor
    of_others = Taylor(log_derivative(other_factors, w), near_zero)

    @cache
    def g(order: int) -> sp.Expr:
        return reduced(of_others.derivative(order) + sum(exponent * of_sum(order) for exponent, of_sum in sums))

    return Expansion(at_zero(formula, near_zero), g)
