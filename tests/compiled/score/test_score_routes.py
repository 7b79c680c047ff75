"""A function of y keeps its digits on every route: as written, rewritten, from a table, and on atoms and lattices."""

import pickle

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symlr
from symlr.compiled.formula import Exact
from symlr.compiled.score.function import OutputFunction
from symlr.compiled.score.parts import CompiledPiece
from symlr.compiled.score.table import Axis, Interpolant
from symlr.compiled.score.trust import EMPTY, trusted_range
from symlr.language.symbols import y
from symlr.precise.scope import Scope
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece

n = sp.Symbol("n", integer=True)
HAZARD = sp.sqrt(2 / sp.pi) * sp.exp(-(y**2) / 2) / (1 - sp.erf(y / sp.sqrt(2)))
ONE, ZERO = sp.S.One, sp.S.Zero


def compiled(formula, lo=-sp.oo, hi=sp.oo):
    return CompiledPiece(Piece(sp.S(lo), sp.S(hi), formula), [-0.9, -0.3, 0.2, 0.4, 0.8], 1.0, Scope())


@pytest.fixture
def exact_points(monkeypatch):
    """The number of points in each call of mpmath."""
    counts, evaluate = [], Exact.__call__

    def counted(self, *columns):
        values = evaluate(self, *columns)
        counts.append(values.size)
        return values

    monkeypatch.setattr(Exact, "__call__", counted)
    return counts


def test_a_range_ends_before_the_first_failure_even_if_later_probes_pass():
    points = np.arange(-3.0, 6.0)
    assert trusted_range(lambda v: v + (v == 3), points, points, 0.0, 1e-10, 1.0) == (-3.0, 2.0)
    assert trusted_range(lambda v: v + (v == 0), points, points, 0.0, 1e-10, 1.0) == EMPTY


def test_a_formula_that_silently_loses_digits_is_not_trusted_there():
    function = compiled(HAZARD)
    assert 2 < function.trusted(np.dtype("d"))[1] < 6  # 1 - erf keeps ten digits up to y = 4.8
    assert function.trusted(np.dtype("f"))[1] < function.trusted(np.dtype("d"))[1]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 2e-5)])
def test_a_tail_is_served_by_the_stable_form_and_needs_no_table(dtype, tolerance, monkeypatch):
    monkeypatch.setattr(Interpolant, "__call__", lambda *_: pytest.fail("a table was read"))
    values = np.geomspace(0.01, 200, 2000).astype(dtype)
    truth = np.sqrt(2 / np.pi) / special.erfcx(values.astype(float) / np.sqrt(2))
    np.testing.assert_allclose(compiled(HAZARD)(values), truth, rtol=tolerance)


def test_what_cancels_in_every_float_form_comes_from_a_table():
    values = np.geomspace(1e-8, 0.05, 500)
    series = 1 / 6 - values**2 / 120 + values**4 / 5040 - values**6 / 362880
    np.testing.assert_allclose(compiled((y - sp.sin(y)) / y**3)(values), series, rtol=1e-9)


def test_an_implicit_root_is_tabulated_once_and_not_solved_for_each_entry(exact_points):
    function, values = compiled(sp.LambertW(y), lo=0), np.random.default_rng(0).uniform(0.1, 3, 50_000)
    np.testing.assert_allclose(function(values), special.lambertw(values).real, rtol=1e-10)
    assert sum(exact_points) < 500
    exact_points.clear()
    function(values[::-1] * 1.001)
    assert sum(exact_points) == 0


@pytest.mark.parametrize("ends", [(-np.inf, np.inf), (1.0, np.inf), (-np.inf, 3.0), (1.0, 3.0)])
def test_the_coordinate_of_a_table_is_inverted(ends):
    axis, positions = Axis(*ends, centre=2.0, width=0.5), np.array([-9.0, -0.3, 0.0, 4.0])
    points = np.array([float(axis.point(s)) for s in positions])
    np.testing.assert_allclose(axis.position(points), positions, atol=1e-11)


def test_a_value_on_a_singular_end_is_finite():
    score = OutputFunction(Cases(pieces=(Piece(-ONE, ONE, sp.atanh(y)),)), [-0.5, 0.1, 0.6], Scope())
    assert score([1.0, -1.0]) == pytest.approx([18.715, -18.715], abs=1e-3)  # at the nearest float inside


@pytest.fixture(scope="module")
def mixed():
    """The value -7 at the atom 1/10, n² at the atoms n/10 from n = 1 on, and y itself from 0 to π."""
    lattice = Lattice(10 * y, ONE, sp.oo, n / 10, n, (10 * y) ** 2)
    cases = Cases((Piece(ZERO, sp.pi, y),), (Atom(ONE / 10, sp.Integer(-7)),), (lattice,))
    return OutputFunction(cases, [0.1, 0.3, 0.55], Scope(), 1.0, Cases((Piece(-ONE, sp.oo, ONE),)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_atom_goes_before_a_lattice_and_a_lattice_before_an_interval(mixed, dtype):
    values = np.array([[0.1, 0.1 + 0.2, 0.25], [np.pi, 5000.0, np.nan]], dtype)
    found = pickle.loads(pickle.dumps(mixed))(values)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, [[-7, 9, 0.25], [np.pi, 2.5e9, np.nan]], rtol=1e-6)


def test_a_value_that_needs_a_signal_is_extended_for_solvers_and_withheld_from_users(mixed):
    assert mixed([-0.5, 4.05]) == pytest.approx([0, np.pi])
    with pytest.warns(symlr.SymlrWarning, match="only a signal"):
        assert np.isnan(mixed.for_users(strict=False)(4.05))
    with pytest.raises(symlr.InputError, match="with no signal"):
        mixed.for_users(strict=True)(4.05)


@pytest.mark.parametrize("value", [-2.0, np.inf])
def test_an_impossible_value_is_refused_by_name(mixed, value):
    with pytest.raises(symlr.InputError, match=f"hold {value:g}, which this channel cannot produce"):
        mixed([0.3, value])


def test_a_lattice_with_no_formula_for_its_step_is_searched():
    lattice = Lattice(sp.LambertW(y), ZERO, sp.oo, n * sp.exp(n), n, sp.LambertW(y) ** 2)
    steps = np.array([0.0, 3.0, 40.0, 1.0])
    score = OutputFunction(Cases(lattices=(lattice,)), [0.0, np.e], Scope(), 1.0)
    assert score(steps * np.exp(steps)).tolist() == (steps**2).tolist()


def test_the_result_is_never_the_data_itself():
    values = np.arange(3.0)
    score = OutputFunction(Cases(pieces=(Piece(-sp.oo, sp.oo, y),)), [-1.0, 1.0], Scope())
    assert not np.shares_memory(score(values), values)


def test_the_score_of_a_censored_channel_matches_the_slope_of_its_likelihood():
    channel, values = symlr.derive("max(z + w, 1)").engine.compiled, np.array([1.0, 1.5, 30.0])
    truth = [-stats.norm.pdf(1) / stats.norm.cdf(1), 1.5, 30]
    for found in channel.score_function(values), channel.score({}).function(values), channel.slope(values, 0.0, {}):
        assert found == pytest.approx(truth, rel=1e-12)


@pytest.mark.parametrize("first", [-sp.oo, 0])
def test_the_many_steps_of_a_heavy_tail_are_tabulated(first, monkeypatch):
    lattice = Lattice(y, sp.S(first), sp.oo, n, n, sp.atan((y + 1) / 3000) - sp.atan(y / 3000))
    function, evaluated = OutputFunction(Cases(lattices=(lattice,)), [0.0, 5.0, 900.0], Scope()), []
    exactly = Exact.__call__
    monkeypatch.setattr(Exact, "__call__", lambda self, points: evaluated.extend(points) or exactly(self, points))
    steps = np.rint(np.geomspace(2000, 1e6, 5000))
    truth = np.arctan(3000 / (3000**2 + steps * (steps + 1)))
    np.testing.assert_allclose(function(steps), truth, rtol=1e-9, atol=1e-11 * function.scale)
    assert len(evaluated) < 500


def test_a_lattice_that_lies_to_one_side_of_the_bulk_is_tabulated():
    lattice = Lattice(y, sp.S.One, sp.oo, n, n, sp.atan(y / 3000))
    function = OutputFunction(Cases(lattices=(lattice,)), [-900.0, -5.0, 5.0], Scope(), 1.0)
    steps = np.arange(1.0, 4000, 7)
    np.testing.assert_allclose(function(steps), np.arctan(steps / 3000), rtol=1e-9)
