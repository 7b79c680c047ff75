"""Add up parts of a law that overlap, so that each value of y has one formula.

The branches of a map and the components of a mixture each give a part of p(y|w), and g_n is a derivative of the
logarithm of their sum. Densities are cut at each other's ends and added. Atoms at one value are added.

>>> one, zero = sp.S.One, sp.S.Zero
>>> total = superposed(Cases((Piece(zero, one, one / 2), Piece(zero, 2 * one, one / 4))), Probe())
>>> [tuple(piece) for piece in total.pieces]
[(0, 1, 3/4), (1, 2, 1/4)]

Lattices take more care, since two of them may share some values and not others, as 2n and 3n do. They are split into
residue classes until any two have the same values or none in common. Those with the same values are then added like
densities, in runs of steps.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import sympy as sp

from symlr.errors import InputError
from symlr.language.symbols import parameters_of, y
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import multiply_out
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.maps.lattice import Lattice, mingled_pair
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.translates import n
from symlr.symbolic.probe import Probe

_SHORT = 4  # a run of fewer steps is listed as atoms
_MAX_CLASSES = 32  # into which lattices are split; each has a formula, a sum and checks of its own


def superposed(parts: Cases, probe: Probe) -> Cases:
    """Return the sum of the parts: densities on disjoint intervals, and each discrete value in one case only."""
    lattices = _in_residue_classes([_renumbered(lattice) for lattice in parts.lattices], probe)
    lattices, from_lattices = _added_lattices(lattices, [atom.value for atom in parts.atoms], probe)
    if mingled := mingled_pair(lattices, probe, may_interleave=True):
        raise _cannot_sort(*mingled)
    atoms = _added_atoms([*parts.atoms, *from_lattices], probe)
    return Cases(tuple(_added_densities(parts.pieces, probe)), tuple(atoms), tuple(lattices))


def _added_densities(pieces: Sequence[Piece], probe: Probe) -> Iterator[Piece]:
    """Yield the sum of the pieces that cover each interval between two neighbouring ends."""
    ends = probe.decide_sorted([end for piece in pieces for end in (piece.lo, piece.hi)])
    for lo, hi in pairwise(ends):
        covering = [
            piece.formula
            for piece in pieces
            if probe.decide_order(piece.lo, lo) <= 0 and probe.decide_order(piece.hi, hi) >= 0
        ]
        if covering:
            yield Piece(lo, hi, sp.Add(*covering))


def _added_atoms(atoms: Sequence[Atom], probe: Probe) -> list[Atom]:
    """Add the masses at equal values. Only equality matters, so no decision on the order of the atoms is logged."""
    masses: dict[sp.Expr, sp.Expr] = {}
    for value, mass in atoms:
        value = next((known for known in masses if not probe.value(known - value)), value)
        masses[value] = masses.get(value, 0) + mass
    return [Atom(value, masses[value]) for value in sorted(masses, key=probe.value) if masses[value] != 0]


def _added_lattices(
    lattices: Sequence[Lattice], atom_values: Sequence[sp.Expr], probe: Probe
) -> tuple[list[Lattice], list[Atom]]:
    """Add the lattices that have one formula for their values. Return the long runs of steps, and the rest as atoms.

    A step at which an atom lies is taken out of its run, so that the two can be added.
    """
    groups: dict[sp.Expr, list[Lattice]] = {}
    for lattice in lattices:
        groups.setdefault(lattice.value, []).append(lattice)
    set_apart = list(atom_values)
    if len(groups) > 1:  # different lattices may share an end, as n and -n do
        for lattice in lattices:
            set_apart += [lattice.at(step) for step in (lattice.first, lattice.last) if not step.is_infinite]
    long_runs, atoms = [], []
    for group in groups.values():
        steps = [group[0].decide_step(value, probe.unrecorded()) for value in set_apart]
        for run in _runs(group, [step for step in steps if step is not None], probe):
            length = run.last - run.first + 1
            if length.is_Integer and length < _SHORT:
                values = [run.at(run.first + j) for j in range(length)]
                atoms += [Atom(value, replace_free(run.formula, {y: value})) for value in values]
            else:
                long_runs.append(run)
    return long_runs, atoms


def _runs(group: Sequence[Lattice], single_steps: Sequence[sp.Integer], probe: Probe) -> Iterator[Lattice]:
    """Yield the sum of the lattices on each run of steps that the same ones cover. Each single step is a run."""
    starts = [lattice.first for lattice in group] + [lattice.last + 1 for lattice in group]
    starts += [*single_steps, *(step + 1 for step in single_steps)]
    for first, after in pairwise(probe.decide_sorted(starts)):
        covering = [
            lattice.formula
            for lattice in group
            if probe.decide_order(lattice.first, first) <= 0 and probe.decide_order(lattice.last + 1, after) >= 0
        ]
        if covering:
            yield group[0]._replace(first=first, last=after - 1, formula=sp.Add(*covering))


def _renumbered(lattice: Lattice) -> Lattice:
    """Number the steps of an evenly spaced lattice upwards from y = 0, so that equal lattices look alike.

    Both 5 - 2n and 2n + 3 become 2n + 1, over other ranges of n.
    """
    if (form := linear_form(lattice.value, lattice.counter)) is None:
        return lattice
    spacing, offset = form
    first, last = lattice.first, lattice.last
    if spacing.is_negative:
        spacing, first, last = -spacing, -last, -first
    shift = sp.floor(offset / spacing) if (offset / spacing).is_Rational else sp.S.Zero
    offset = multiply_out(offset - shift * spacing)
    counter = y if (spacing, offset) == (1, 0) else lattice.counter  # a plain count is its own step
    index, value = (y - offset) / spacing, spacing * counter + offset
    return Lattice(index, first + shift, last + shift, value, counter, lattice.formula)


def _in_residue_classes(lattices: list[Lattice], probe: Probe) -> list[Lattice]:
    """Split evenly spaced lattices that meet, so that any two have the same values or share none.

    The multiples of 2 and of 3 become 6n, 6n + 2, 6n + 4 and 6n, 6n + 3.
    """
    for one, other in combinations(lattices, 2):
        ratio = _ratio_if_meeting(one, other, probe)
        if ratio is None or ratio == 1:
            continue
        rest = list(lattices)
        rest.remove(one)
        rest.remove(other)
        if len({lattice.value for lattice in rest}) + ratio.p + ratio.q > _MAX_CLASSES:
            raise _cannot_sort(one, other)
        return _in_residue_classes([*rest, *_residue_classes(one, ratio.q), *_residue_classes(other, ratio.p)], probe)
    return lattices


def _ratio_if_meeting(one: Lattice, other: Lattice, probe: Probe) -> sp.Rational | None:
    """Return the ratio of the spacings of two evenly spaced lattices, if they share values at regular intervals."""
    form, other_form = linear_form(one.value, one.counter), linear_form(other.value, other.counter)
    if form is None or other_form is None:
        return None
    (lo, hi), (other_lo, other_hi) = one.decide_range(probe), other.decide_range(probe)
    if probe.value(hi) <= probe.value(other_lo) or probe.value(other_hi) <= probe.value(lo):
        return None
    (spacing, offset), (other_spacing, other_offset) = form, other_form
    ratio = multiply_out(spacing / other_spacing)
    if names := " and ".join(map(str, parameters_of(ratio))):
        raise InputError(
            f"Two kinds of output have spacings in the ratio {ratio}, and which of them coincide depends on its exact "
            f"value. Give a value to {names} (--set)."
        )
    # With spacings p d and q d, they meet if their offsets differ by a multiple of d.
    meets = ratio.is_Rational and multiply_out((offset - other_offset) * ratio.p / spacing).is_Integer
    return abs(ratio) if meets else None


def _residue_classes(lattice: Lattice, modulus: int) -> Iterator[Lattice]:
    """Yield the steps with each remainder on division by the modulus, as a lattice of their own."""
    for remainder in range(modulus):
        first = sp.ceiling((lattice.first - remainder) / modulus)
        last = sp.floor((lattice.last - remainder) / modulus)
        if not (last - first).is_negative:
            value = lattice.at(modulus * n + remainder)
            yield _renumbered(lattice._replace(first=first, last=last, value=value, counter=n))


def _cannot_sort(one: Lattice, other: Lattice) -> EndlessError:
    """Return the refusal of two lattices whose common values follow no rule that is known here, as n and n**2."""
    first, second = one.at(sp.Symbol("n")), other.at(sp.Symbol("n"))
    return EndlessError(f"The outputs {first} and {second}, for whole n, share values in a way that symlr cannot sort.")
