"""The interpolants, against the functions that they stand for."""

import numpy as np
import pytest

from symlr.numerics.chebyshev import ChebyshevFitter, PiecewiseChebyshev
from symlr.numerics.cubics import CubicTable
from symlr.numerics.quadrature import unit_rule
from symlr.numerics.tabulated import Tabulated


def relative(tolerance):
    return lambda values: tolerance * np.maximum(np.abs(values).min(axis=-1), 1e-2)


def test_each_row_meets_its_own_tolerance():
    def rows(x):
        return np.array([1e8 * np.cos(x), 1 / (1 + 400 * x * x)])

    points = np.linspace(-2, 3, 1001)
    found = ChebyshevFitter(rows, 16, relative(1e-10), shape=(2,)).cover(-2, 3, halvings=10)(points)
    assert found[0] == pytest.approx(rows(points)[0], abs=1e-2)
    assert found[1] == pytest.approx(rows(points)[1], abs=1e-10)


def test_a_jump_gives_nan_next_to_it_and_no_wrong_value():
    points = np.linspace(0, 1, 4001)
    found = ChebyshevFitter(lambda x: np.sign(x - 0.3), 12, relative(1e-10)).cover(0, 1, halvings=6)(points)
    is_known = ~np.isnan(found)
    assert 0 < np.abs(points[~is_known] - 0.3).max() < 2.0**-6
    assert found[is_known] == pytest.approx(np.sign(points[is_known] - 0.3), abs=1e-12)


def test_no_fit_is_made_twice_or_for_too_few_points():
    calls = []
    fitter = ChebyshevFitter(lambda x: calls.append(x) or np.exp(x), 16, relative(1e-10))
    few = np.array([0.2, 0.4])
    assert np.isnan(fitter.cover(0, 1, 3, few, fewest=3)(few)).all()
    assert not calls
    fitter.cover(0, 1, 3)
    assert fitter.cover(0, 1, 3, few, fewest=3)(few) == pytest.approx(np.exp(few), rel=1e-13)
    assert len(calls) == 1


def test_values_at_gauss_nodes_give_a_polynomial_back():
    edges, points = np.array([-1.0, 0.5, 4.0]), np.linspace(-1, 4, 11)
    nodes = (edges[:-1, None] + np.diff(edges)[:, None] * unit_rule(6)[0]).ravel()
    found = PiecewiseChebyshev.through_gauss_nodes(edges, np.array([nodes**5, np.abs(nodes - 0.5)]))(points)
    assert found == pytest.approx(np.array([points**5, np.abs(points - 0.5)]), abs=1e-11)


@pytest.mark.parametrize("f", [np.tanh, lambda s: 2 + np.sin(40 * s) * np.exp(-s * s)])
def test_the_table_keeps_its_tolerance_whether_or_not_cubics_suffice(f):
    s = np.append(np.random.default_rng(0).normal(size=5000), [-700, 700])
    table = CubicTable(ChebyshevFitter(f, 20, relative(5e-11)), levels_off=(True, True))
    assert table(s) == pytest.approx(f(s), rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("kind", ["fixed", "whole", "real"])
def test_a_function_of_two_arguments_is_tabulated_from_fewer_values(kind):
    rng, counts = np.random.default_rng(0), []
    w = rng.uniform(-2, 2, 40_000)
    v = {"fixed": np.array(1.5), "whole": rng.integers(5, size=w.size) * 1.0, "real": rng.uniform(1, 2, w.size)}[kind]
    table = Tabulated(lambda w, v: counts.append(w.size) or np.exp(-w * w / 2) / (1 + v * v + w * w))
    assert np.allclose(table(w, v), np.exp(-w * w / 2) / (1 + v * v + w * w), rtol=3e-5, atol=0)
    assert sum(counts) < w.size / 2
