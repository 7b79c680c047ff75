"""A lattice: atoms of Y that are numbered by an integer, as the values of ``floor(z + w)`` or of a count are.

The integer is called the step, and is written n. The atoms need not be evenly spaced: those of ``exp(floor(z))`` are
y = exp(n), which crowd towards the limit 0. One formula serves all the steps, however many there are.

>>> n = sp.Symbol("n", integer=True)
>>> halves = Lattice(index=2 * y, first=sp.S.Zero, last=sp.oo, value=n / 2, counter=n)  # 0, 1/2, 1, ...
>>> halves.decide_step(sp.Rational(3, 2), Probe()), halves.decide_step(sp.Rational(1, 3), Probe())
(3, None)
>>> halves.in_range()
y >= 0

Both engines, `channel` for one noise and `compound` for several, describe their lattices by this type.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import y
from symlr.precise.context import mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.maps.smooth import Piece, image
from symlr.symbolic.probe import Probe

_ROUNDING = sp.Rational(1, 10**10)  # of a step: by so much a float may miss a value such as 3/10 or log(3)
_COMPARED = 60  # steps of a lattice, from its end, that are sought on a lattice with which it interleaves
_REAL_STEP = sp.Dummy("step", real=True)  # the step as a continuous variable, for limits


class Lattice(NamedTuple):
    """The values of y at which `index` is a whole number from `first` to `last`, and a formula that holds at them."""

    index: sp.Expr  # the step as a function of y: the inverse of `value`
    first: sp.Expr  # the least step, or -oo
    last: sp.Expr  # the greatest step, or oo
    value: sp.Expr  # y as a monotone function of the step
    counter: sp.Symbol  # the symbol for the step in `value`
    formula: sp.Expr = sp.S.One  # in y: a probability or a score; 1 where only the set of values matters
    limit: sp.Expr = sp.oo  # the value that the steps approach, if they have one end and it is finite

    def at(self, step: sp.Expr) -> sp.Expr:
        """Return the value of y at a step."""
        return self.value.xreplace({self.counter: step})

    @property
    def a_step(self) -> sp.Expr:
        """A step that the lattice has: a finite end, or else 0."""
        for end in (self.first, self.last):
            if not end.is_infinite:
                return end
        return sp.S.Zero

    @property
    def inwards(self) -> int:
        """A way in which more steps lie from `a_step`: 1 for upwards, and -1 for downwards."""
        return -1 if self.first.is_infinite else 1

    def decide_range(self, probe: Probe) -> tuple[sp.Expr, sp.Expr]:
        """Return the least and the greatest value, or their limits."""
        at_first, at_last = image(Piece(self.first, self.last, self.at(_REAL_STEP)), _REAL_STEP, probe)
        if probe.decide_order(at_first, at_last) < 0:
            return at_first, at_last
        return at_last, at_first

    def decide_step(self, value: sp.Expr, probe: Probe) -> sp.Integer | None:
        """Return the step at which the lattice, if it had no ends, would take this value; None if at none."""
        if not self.limit.is_infinite:  # the index has no meaning from the limit on, as log(y) has none for y <= 0
            side = probe.decide_order(value, self.limit)
            if side != probe.decide_order(self.at(self.a_step), self.limit):
                return None
        index = probe.value(replace_free(self.index, {y: value}))
        if not mp.isfinite(index):
            return None
        nearest = sp.Integer(int(mp.nint(index)))
        return nearest if probe.decide_order(self.at(nearest), value) == 0 else None

    def decide_is_limit(self, value: sp.Expr, probe: Probe) -> bool:
        """Whether this is the finite value that the steps approach. No step takes it, so another part of Y may."""
        return not self.limit.is_infinite and probe.decide_order(value, self.limit) == 0

    # The rest writes conditions on y for a returned formula. They must hold for a y that was rounded to a float.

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
        """An interval of y outside which `in_range` fails, at all values of the parameters: the whole line at worst."""
        finite = [step for step in self._widened if not step.is_infinite]
        if not finite:
            return -sp.oo, sp.oo
        start = self.at(finite[0])
        if len(finite) == 2:
            stop = self.at(finite[1])
        elif not self.limit.is_infinite:
            stop = self.limit
        else:  # the values go on for ever, the way that they start
            stop = sp.sign(self.at(finite[0] + self.inwards) - start) * sp.oo
        if (stop - start).is_extended_positive:
            return start, stop
        if (stop - start).is_extended_negative:
            return stop, start
        return -sp.oo, sp.oo

    def in_range(self) -> sp.Basic:
        """Return the condition that y lies between the first step and the last, on a step or not."""
        # A condition on y itself is safer: the index of an exact y may yet be rounded, and has no meaning past a limit.
        if self.is_exact or not self.limit.is_infinite:
            span = self.span
            if span != (-sp.oo, sp.oo):
                return in_interval(y, *span)
        return in_interval(self.index, *self._widened)

    def on_a_step(self) -> sp.Basic:
        """Return the condition that the index is a whole number.

        It is needed only where other values of y lie between the steps. For y = n it is ``y = floor(y)``. For y = n/10,
        which no float holds, it is that 10*y lies within a rounding error of an integer.
        """
        nearest = sp.floor(self.index + sp.S.Half)
        spacing = self.value.diff(self.counter)
        if not (self.is_exact and spacing.is_number):
            return sp.Lt(sp.Abs(self.index - nearest, evaluate=False), _ROUNDING, evaluate=False)
        if abs(spacing.p).bit_count() == 1:  # floats divide by a power of two without rounding
            return sp.Eq(self.index, sp.floor(self.index), evaluate=False)
        return sp.Eq(y, self.at(nearest), evaluate=False)


def tested_index(condition: sp.Basic) -> sp.Expr | None:
    """Return what a condition of `Lattice.on_a_step` says is whole, and None for any other condition."""
    floors = list(condition.atoms(sp.floor))
    if len(floors) != 1 or not isinstance(condition, sp.Rel):
        return None
    rounded = floors[0].args[0]
    if isinstance(condition, sp.Eq) and condition.args == (rounded, floors[0]):  # index = floor(index)
        return rounded
    is_nearest_value = isinstance(condition, sp.Eq) and rounded.has(condition.lhs)  # y = value(floor(index + 1/2))
    if is_nearest_value or condition.rhs == _ROUNDING:
        return rounded - sp.S.Half
    return None


def in_interval(value: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> sp.Basic:
    """Return the condition lo <= value <= hi, without its infinite bounds."""
    bounds = []
    if lo != -sp.oo:
        bounds.append(sp.Ge(value, lo, evaluate=False))
    if hi != sp.oo:
        bounds.append(sp.Le(value, hi, evaluate=False))
    return sp.And(*bounds)


def mingled_pair(lattices: Sequence[Lattice], probe: Probe, may_interleave: bool) -> tuple[Lattice, Lattice] | None:
    """Return two lattices that may share a value, or None. The probability of a shared value would be split in two.

    Lattices with disjoint ranges share none. With `may_interleave` the ranges may overlap, as those of 2n and 2n + 1
    do, and the first steps of each lattice are sought on the other. That is evidence and no proof, so it is for a
    caller that has already sorted evenly spaced lattices into residue classes.
    """
    for one, other in combinations(lattices, 2):
        if may_interleave:
            mingle = _takes_a_value_of(one, other, probe) or _takes_a_value_of(other, one, probe)
        else:
            mingle = _ranges_meet(other, one, probe)
        if mingle:
            return one, other
    return None


def meets_interval(lattice: Lattice, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> bool:
    """Whether the lattice may have a value from `lo` to `hi`. A single value, with lo = hi, may lie between steps."""
    common = _common_range(lattice, lo, hi, probe)
    if common is None:
        return False
    if common[0] == common[1] and lattice.decide_is_limit(common[0], probe):
        return False
    return lo != hi or lattice.decide_step(lo, probe) is not None


def _ranges_meet(one: Lattice, other: Lattice, probe: Probe) -> bool:
    """Whether the ranges have a point in common, other than a limit of both, as 0 is of 1/n and -1/n."""
    common = _common_range(one, *other.decide_range(probe), probe)
    if common is None:
        return False
    lo, hi = common
    return not (lo == hi and one.decide_is_limit(lo, probe) and other.decide_is_limit(lo, probe))


def _common_range(lattice: Lattice, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> tuple[sp.Expr, sp.Expr] | None:
    """Return an interval that holds all that [lo, hi] shares with the lattice's range: a point, if they only touch."""
    least, greatest = lattice.decide_range(probe)
    above, below = probe.decide_order(hi, least), probe.decide_order(lo, greatest)
    if above < 0 or below > 0:
        return None
    if above == 0:
        return least, least
    if below == 0:
        return greatest, greatest
    return least, greatest


def _takes_a_value_of(one: Lattice, other: Lattice, probe: Probe) -> bool:
    """Whether one of the first steps of `one` lies on `other`."""
    if one.value == other.value:  # two runs of the same steps, which their caller has made disjoint
        return False
    unrecorded = probe.unrecorded()  # only equality matters, and not on which side of a step a value lies
    for j in range(_COMPARED):
        step = other.decide_step(one.at(one.a_step + one.inwards * j), unrecorded)
        if step is not None and probe.decide_order(other.first, step) <= 0 <= probe.decide_order(other.last, step):
            return True
    return False
