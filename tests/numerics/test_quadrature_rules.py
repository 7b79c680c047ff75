"""Adaptive quadrature and level crossings, against integrals and roots in closed form."""

import numpy as np
import pytest
from scipy.special import gammaln

from symlr.numerics.batch import integrate
from symlr.numerics.panels import between, label_nodes, level_crossings, refined, resolving_edges
from symlr.numerics.quadrature import panel_nodes


def test_edges_resolve_each_row_on_its_own_scale():
    def rows(x):
        return np.array([1e9 / np.sqrt(x), 1e-9 * np.sin(60 * x), np.abs(x - 0.3), 0 * x])

    edges = resolving_edges(rows, np.array([0.0, 1.0]), 1e-13)
    nodes, weights = (part.ravel() for part in panel_nodes(edges[:-1], edges[1:]))
    assert rows(nodes) @ weights == pytest.approx([2e9, 1e-9 * (1 - np.cos(60)) / 60, 0.29, 0], rel=1e-11, abs=0)


def test_noise_is_not_chased_for_ever():
    rng = np.random.default_rng(0)
    assert resolving_edges(lambda x: rng.random((1, x.size)), np.array([0.0, 1.0]), 1e-13, most_rough=50).size == 65


def test_integrals_that_underflow_keep_their_digits_and_a_step_next_to_an_edge_is_seen():
    offsets, steps = np.array([0.0, -5000.0]), np.array([0.4, 0.999])

    def log_f(owner, x):
        return np.where(x < steps[owner, None], offsets[owner, None] + x, -np.inf)[None]

    panels, logs = refined(log_f, between(np.array([1, 0, 1, 0]), np.array([1.0, 1.0, 0.0, 0.0])), 1e-10)
    totals = [np.logaddexp.reduce(logs[panels.owner == i]) for i in (0, 1)]
    assert totals == pytest.approx(offsets + np.log(np.expm1(steps)), abs=1e-9)


@pytest.mark.parametrize("nearly_linear", [False, True])
def test_every_crossing_of_every_row_is_found(nearly_linear):
    grid, levels = np.linspace(0.01, 3, 300), np.array([0.5, 7.0, -0.5])
    which, places = level_crossings(lambda x: np.array([np.sin(x), np.cos(x)]), grid, levels, nearly_linear)
    order = np.argsort(places)
    assert places[order] == pytest.approx(np.pi / 6 * np.array([1, 2, 4, 5]), abs=1e-11)
    assert which[order].tolist() == [0, 0, 2, 0]


def test_a_jump_across_a_level_is_located_to_rounding():
    _, places = level_crossings(lambda x: np.sign(x - 0.3)[None], np.array([0.0, 1.0]), np.array([0.5]))
    assert places == pytest.approx([0.3], abs=1e-16)


@pytest.mark.parametrize("last", [3, 10, 11, 500])
def test_the_rule_for_counts_sums_polynomials(last):
    nodes, weights = label_nodes(np.array([-0.5]), np.array([last - 0.5]), counts=True)
    assert (weights * nodes**7).sum() == pytest.approx(sum(n**7 for n in range(last)), rel=1e-12)


def test_peaks_that_are_narrow_far_and_tiny_are_found_without_hints():
    centres, widths = np.array([300.0, 5.0, -1e6]), np.array([0.1, 0.001, 30.0])

    def weight(x, which):
        return -(((x - centres[which]) / widths[which]) ** 2) / 2 - 2000, x

    far = np.full(3, np.inf)
    found = integrate(weight, lambda x, _: np.array([np.ones_like(x), x]), -far, far, 1e-10)
    assert found.log_unit + np.log(found.totals[0]) == pytest.approx(
        np.log(widths * np.sqrt(2 * np.pi)) - 2000, abs=1e-8
    )
    assert found.totals[1] / found.totals[0] == pytest.approx(centres, rel=1e-10)


def test_sums_give_the_moments_of_poissons_law():
    rates = np.array([0.01, 7.0, 1e5])

    def weight(n, which):
        return n * np.log(rates[which]) - rates[which] - gammaln(n + 1), n

    found = integrate(weight, lambda n, _: np.array([n, n * n]), 0 * rates, np.inf * rates, 1e-10, discrete=True)
    assert np.exp(found.log_unit) * found.totals == pytest.approx(np.array([rates, rates + rates**2]), rel=1e-8)


def test_a_divergence_shows_in_the_error():
    one = np.ones(1)
    found = integrate(lambda x, _: (-np.log(x), x), lambda x, _: np.ones((1, x.size)), one, np.inf * one, 1e-10)
    assert found.errors > 1e-3 * found.totals


def test_no_peak_is_sought_where_a_formula_overflows_far_down_a_tail():
    calls = []

    def weight(x, _):
        calls.append(x.size)
        return np.where((x > 1e12) & (x < 1e20), np.nan, -np.abs(x)), x

    found = integrate(weight, lambda x, _: np.array([x**0]), np.zeros(1), np.full(1, np.inf), 1e-8)
    assert found.totals[0] * np.exp(found.log_unit) == pytest.approx(1, rel=1e-12)
    assert len(calls) < 20
