"""The parts of a map give back the map itself, and its cells give back every preimage."""

import numpy as np
import pytest
import sympy as sp

from symlr.language.symbols import y, z
from symlr.precise.context import mp
from symlr.symbolic.maps.cells import cells
from symlr.symbolic.maps.partition import partition
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.translates import n
from symlr.symbolic.probe import Probe

POINTS = [sp.Rational(k, 97) for k in np.random.default_rng(0).integers(-500, 500, 12) if k % 97]


def parts_of(h, breakpoints=()):
    return partition(h, -sp.oo, sp.oo, breakpoints, Probe())


def outputs_claimed(parts, point):
    """Return the output at a point according to each part that holds the point."""
    probe, outputs = Probe(), []
    for piece, translates in (*parts.monotone, *parts.constant):
        phase = translates.representative(point, piece.lo, probe)
        if phase is not None and probe.decide_inside(phase, piece.lo, piece.hi):
            outputs.append(piece.formula.subs(z, phase))
    for lattice, intervals in parts.lattices:
        for step in range(max(lattice.first, -30), min(lattice.last, 30) + 1):
            for lo, hi in intervals:
                if lo.xreplace({n: step}) < point < hi.xreplace({n: step}):
                    outputs.append(lattice.at(step))
    return outputs


@pytest.mark.parametrize(
    "h",
    [
        sp.Abs(sp.Abs(z) - 1),
        sp.Max(sp.sin(z), 0),
        sp.cos(sp.Max(z, 0)),
        sp.Mod(z**2, 1),
        sp.floor(3 * sp.tanh(z)),
        sp.floor(-2 * z),
        sp.Abs(sp.floor(z) - sp.Rational(3, 2)),
        sp.Piecewise((sp.floor(z), z > 0), (z, True)),
    ],
    ids=str,
)
def test_each_point_lies_in_one_part_which_gives_its_output(h):
    parts = parts_of(h)
    for point in POINTS:
        (output,) = outputs_claimed(parts, point)
        assert float(output) == pytest.approx(float(h.subs(z, point)), abs=1e-12)


def test_no_step_of_a_lattice_holds_a_breakpoint_of_the_noise():
    parts = parts_of(sp.floor(z), [sp.Rational(7, 2)])
    assert sorted((part.lattice.first, part.lattice.last) for part in parts.lattices) == [(-sp.oo, 1), (5, sp.oo)]
    assert [part.piece for part in parts.constant] == [(k, k + 1, k) for k in (2, 3, 4)]


def test_two_tails_with_the_same_values_are_one_lattice():
    (part,) = parts_of(sp.Abs(sp.floor(z))).lattices
    assert len(part.intervals) == 2


def test_a_lattice_among_the_values_of_a_monotone_piece_is_refused():
    with pytest.raises(EndlessError):
        parts_of(sp.Piecewise((sp.floor(z), z > 0), (-z, True)))


@pytest.mark.parametrize("h", [z**3 - 3 * z, z**4 - 2 * z**2, z**4 - z**2 + z / 5], ids=str)
def test_the_branches_of_a_cell_are_the_real_roots_and_lead_to_one_another(h):
    probe = Probe()
    for cell in cells([part.piece for part in parts_of(h).monotone], probe):
        level = mp.mpf(np.clip(0.3 * float(probe.value(cell.lo)) + 0.7 * float(probe.value(cell.hi)), -50, 50))
        roots = np.roots([float(c) for c in sp.Poly(h - float(level), z).all_coeffs()])
        preimages = [probe.at(branch.preimage, y, level) for branch in cell.branches]
        assert sorted(map(float, preimages)) == pytest.approx(sorted(roots[roots.imag == 0].real))
        for branch, preimage in zip(cell.branches[1:], preimages[1:], strict=True):
            source, formula = branch.symmetry or (0, branch.transition.formula)
            assert float(probe.at(formula, z, preimages[source])) == pytest.approx(float(preimage))
