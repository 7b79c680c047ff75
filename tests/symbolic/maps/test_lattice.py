"""Which values a lattice takes, and whether two lattices share one."""

import pytest
import sympy as sp

from symlr.language.symbols import y
from symlr.symbolic.maps.lattice import Lattice, meets_interval, mingled_pair
from symlr.symbolic.maps.translates import n
from symlr.symbolic.probe import Probe

ZERO, ONE = sp.S.Zero, sp.S.One
EVEN = Lattice(y / 2, ZERO, sp.oo, 2 * n, n)
ODD = Lattice((y - 1) / 2, ZERO, sp.oo, 2 * n + 1, n)
ODD_SQUARES = Lattice((sp.sqrt(y) - 1) / 2, ONE, sp.oo, (2 * n + 1) ** 2, n)
# Both tend to 0, from either side. The index of the first is also whole at y = -1/2, which it never takes.
FALLING = Lattice(1 / y, ONE, sp.oo, 1 / n, n, limit=ZERO)
RISING = Lattice(-1 / y, ONE, sp.oo, -1 / n, n, limit=ZERO)


def test_no_step_lies_at_or_beyond_the_limit():
    values = [sp.Rational(1, 2), sp.Rational(2, 5), ZERO, sp.Rational(-1, 2)]
    assert [FALLING.decide_step(value, Probe()) for value in values] == [2, None, None, None]


@pytest.mark.parametrize(
    ("lattices", "ranges_meet", "share_a_value"),
    [((EVEN, ODD), True, False), ((ODD, ODD_SQUARES), True, True), ((FALLING, RISING), False, False)],
)
def test_lattices_mingle_by_their_ranges_or_by_their_values(lattices, ranges_meet, share_a_value):
    assert bool(mingled_pair(lattices, Probe(), may_interleave=False)) == ranges_meet
    assert bool(mingled_pair(lattices, Probe(), may_interleave=True)) == share_a_value


@pytest.mark.parametrize(
    ("lo", "hi", "expected"), [("2/5", "2/5", False), ("1/2", "1/2", True), ("-1", "0", False), ("1", "2", True)]
)
def test_an_atom_may_lie_between_steps_and_a_density_may_end_at_the_limit(lo, hi, expected):
    assert meets_interval(FALLING, sp.Rational(lo), sp.Rational(hi), Probe()) == expected
