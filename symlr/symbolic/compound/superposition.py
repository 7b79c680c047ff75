"""Add up parts of a law that overlap, so that each value of y has one formula."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise, permutations

import sympy as sp

from symlr.errors import InputError
from symlr.language.symbols import parameters_of, y
from symlr.precise.context import mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import multiply_out
from symlr.symbolic.channel.law import Atom, Cases, Lattice
from symlr.symbolic.compound.elimination import outputs_of
from symlr.symbolic.maps.copies import n
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.zeros import EndlessError, linear_form
from symlr.symbolic.probe import Probe

_SHORT = 4  # a run of fewer steps is listed as atoms
_MAX_CLASSES = 32  # into which lattices are split; each has a formula, a sum and checks of its own
_COMPARED = 60  # steps of a lattice, from its end, that are sought on another lattice


def assembled(parts: Cases, probe: Probe) -> Cases:
    """Return the sum of the parts: densities on disjoint intervals, and each atom once."""
    atoms, lattices = list(parts.atoms), _on_common_steps(list(map(_rising, parts.lattices)), probe)
    if len({lattice.value for lattice in lattices}) > 1:  # such lattices may share an end, as n and -n do
        ends = [_atom(s, step).value for s in lattices for step in (s.first, s.last) if not step.is_infinite]
        atoms += [Atom(value, sp.S.Zero) for value in ends]
    runs = []
    for value in dict.fromkeys(lattice.value for lattice in lattices):
        alike = [lattice for lattice in lattices if lattice.value == value]
        taken = [step for atom in atoms if (step := _step_at(alike[0], atom.value, probe)) is not None]
        for run in _runs(alike, taken, probe):
            if (run.last - run.first).is_Integer and run.last - run.first < _SHORT - 1:
                atoms += [_atom(run, run.first + j) for j in range(run.last - run.first + 1)]
            else:
                runs.append(run)
    _require_apart(runs, probe)
    return Cases(tuple(_pieces(parts.pieces, probe)), tuple(_atoms(atoms, probe)), tuple(runs))


def _pieces(pieces: Sequence[Piece], probe: Probe) -> Iterator[Piece]:
    for lo, hi in pairwise(probe.ordered([end for piece in pieces for end in piece[:2]])):
        over = [piece.formula for piece in pieces if probe.compare(piece.lo, lo) <= 0 <= probe.compare(piece.hi, hi)]
        if over:
            yield Piece(lo, hi, sp.Add(*over))


def _atoms(atoms: Sequence[Atom], probe: Probe) -> Iterator[Atom]:
    # Only equality matters here, so no decision on the order of the atoms is recorded.
    masses: dict[sp.Expr, sp.Expr] = {}
    for value, mass in atoms:
        value = next((known for known in masses if not probe.value(known - value)), value)
        masses[value] = masses.get(value, 0) + mass
    return (Atom(value, masses[value]) for value in sorted(masses, key=probe.value) if masses[value] != 0)


def _atom(lattice: Lattice, step: sp.Expr) -> Atom:
    value = lattice.value.xreplace({lattice.counter: step})
    return Atom(value, replace_free(lattice.formula, {y: value}))


def _rising(lattice: Lattice) -> Lattice:
    """Number the steps of an evenly spaced lattice upwards from y = 0, so that equal lattices look alike."""
    if (form := linear_form(lattice.value, lattice.counter)) is None:
        return lattice
    sense = -1 if form[0].is_negative else 1
    spacing = sense * form[0]
    shift = sp.floor(form[1] / spacing) if (form[1] / spacing).is_Rational else sp.S.Zero
    offset = multiply_out(form[1] - shift * spacing)
    first, last = (sense * end + shift for end in (lattice.first, lattice.last)[::sense])
    counter = y if (spacing, offset) == (1, 0) else lattice.counter
    return Lattice((y - offset) / spacing, first, last, spacing * counter + offset, counter, lattice.formula)


def _on_common_steps(lattices: list[Lattice], probe: Probe) -> list[Lattice]:
    """Split evenly spaced lattices that meet into residue classes, so that any two have the same steps or share none.

    The multiples of 2 and of 3 become 6n, 6n + 2, 6n + 4 and 6n, 6n + 3.
    """
    for one, other in combinations(lattices, 2):
        if (ratio := _ratio_if_meeting(one, other, probe)) not in (None, 1):
            rest = list(lattices)
            rest.remove(one)
            rest.remove(other)
            if len({lattice.value for lattice in rest}) + ratio.p + ratio.q > _MAX_CLASSES:
                raise _unsorted(one, other)
            return _on_common_steps([*rest, *_classes(one, ratio.q), *_classes(other, ratio.p)], probe)
    return lattices


def _ratio_if_meeting(one: Lattice, other: Lattice, probe: Probe) -> sp.Rational | None:
    """Return the ratio of the spacings of two evenly spaced lattices, if they share values at regular intervals."""
    first, second = (linear_form(lattice.value, lattice.counter) for lattice in (one, other))
    if first is None or second is None:
        return None
    (lo, hi), (other_lo, other_hi) = outputs_of(one, probe), outputs_of(other, probe)
    if probe.value(hi) <= probe.value(other_lo) or probe.value(other_hi) <= probe.value(lo):
        return None
    ratio = multiply_out(first[0] / second[0])
    if names := " and ".join(map(str, parameters_of(ratio))):
        raise InputError(
            f"Two kinds of output have spacings in the ratio {ratio}, and which of them coincide depends on its exact "
            f"value. Give a value to {names} (--set)."
        )
    # With spacings p d and q d, they meet if their offsets differ by a multiple of d.
    meets = ratio.is_Rational and multiply_out((first[1] - second[1]) * ratio.p / first[0]).is_Integer
    return abs(ratio) if meets else None


def _classes(lattice: Lattice, count: int) -> Iterator[Lattice]:
    """Yield the steps with each remainder on division by `count`, as a lattice of their own."""
    for remainder in range(count):
        first, last = sp.ceiling((lattice.first - remainder) / count), sp.floor((lattice.last - remainder) / count)
        value = lattice.value.xreplace({lattice.counter: count * n + remainder})
        if not (last - first).is_negative:
            yield _rising(lattice._replace(first=first, last=last, value=value, counter=n))


def _step_at(lattice: Lattice, value: sp.Expr, probe: Probe) -> sp.Integer | None:
    """Return the step at which the lattice, if it had no ends, would take this value."""
    index = probe.value(replace_free(lattice.index, {y: value}))
    if not mp.isfinite(index):
        return None
    step = sp.Integer(int(mp.nint(index)))
    return None if probe.value(lattice.value.xreplace({lattice.counter: step}) - value) else step


def _runs(alike: Sequence[Lattice], alone: Sequence[sp.Integer], probe: Probe) -> Iterator[Lattice]:
    """Add up lattices on the same steps. Each step in `alone` becomes a run of its own."""
    starts = [*(s.first for s in alike), *(s.last + 1 for s in alike), *alone, *(step + 1 for step in alone)]
    for first, after in pairwise(probe.ordered(starts)):
        over = [s.formula for s in alike if probe.compare(s.first, first) <= 0 <= probe.compare(s.last + 1, after)]
        if over:
            yield alike[0]._replace(first=first, last=after - 1, formula=sp.Add(*over))


def _require_apart(lattices: Sequence[Lattice], probe: Probe) -> None:
    for one, other in permutations(lattices, 2):
        start, sense = (one.last, -1) if one.first.is_infinite else (one.first, 1)
        for j in range(_COMPARED) if one.value != other.value else ():
            step = _step_at(
                other, one.value.xreplace({one.counter: (0 if start.is_infinite else start) + sense * j}), probe
            )
            if step is not None and probe.compare(other.first, step) <= 0 <= probe.compare(other.last, step):
                raise _unsorted(one, other)


def _unsorted(one: Lattice, other: Lattice) -> EndlessError:
    first, second = (lattice.value.xreplace({lattice.counter: sp.Symbol("n")}) for lattice in (one, other))
    return EndlessError(f"The outputs {first} and {second}, for whole n, share values in a way that symlr cannot sort.")
