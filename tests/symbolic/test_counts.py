"""Typed masses on the integers, relabelled lattices, and names that look like a noise."""

import numpy as np
import pytest
import sympy as sp
from derive_support import derived, draws, parsed
from scipy import special, stats

import symlr
from symlr.precise.context import mp, precision
from symlr.precise.roots import solve_monotone


def counts(likelihood, first=0):
    return derived(likelihood=likelihood, support=f"{first},oo", discrete=True)


@pytest.mark.parametrize(
    ("likelihood", "first", "information"),
    [
        ("exp(-lam-w)*(lam+w)^y/gamma(y+1)", 0, "1/lam"),
        ("(1-p-w)^(y-1)*(p+w)", 1, "1/(p**2*(1 - p))"),
        ("(y+1)*(p+w)^y*(1-p-w)^2", 0, "2/(p*(1 - p)**2)"),
    ],
)
def test_a_typed_mass_is_derived_where_its_parameter_makes_it_a_law(likelihood, first, information):
    assert sp.cancel(counts(likelihood, first).information - parsed(information)) == 0


def test_a_mass_of_both_signs_is_refused_though_it_adds_up_to_one():
    with pytest.raises(symlr.InputError, match="negative at y = 1"):
        counts("exp(1-w)*(w-1)^y/gamma(y+1)")


@pytest.mark.parametrize("shape", [1, 2, 2.5])
def test_a_shifted_digamma_has_no_pole_at_the_first_count(shape):
    fisher, n = counts(f"gamma(y+{shape}+w)/(gamma({shape}+w)*gamma(y+1))*(1/2)^({shape}+w+y)"), np.arange(200)
    score = special.digamma(n + shape) - special.digamma(shape) - np.log(2)
    assert fisher.information_value == pytest.approx(stats.nbinom.pmf(n, shape, 0.5) @ score**2, rel=1e-11)
    np.testing.assert_allclose(fisher.compile()(n), score, rtol=1e-11)


@pytest.mark.parametrize("relabel", ["{0}/(1 + exp(-{0}))", "({0} - 1/3)*exp(-({0} - 1/3)**2)"])
def test_a_relabelling_that_turns_and_levels_off_has_the_score_of_floor(relabel):
    fisher, plain, n = derived(relabel.format("floor(z + w)")), derived("floor(z + w)"), np.arange(-5.0, 6)
    exact = [parsed(relabel.format(f"({step:g})")) for step in n]
    outputs = np.array(exact, float)
    assert fisher.information_value == pytest.approx(plain.information_value, rel=1e-12)
    np.testing.assert_allclose(fisher.compile()(outputs), plain.compile()(n), rtol=1e-9)
    np.testing.assert_allclose(fisher.log_likelihood(outputs), plain.log_likelihood(n), rtol=1e-9)
    np.testing.assert_allclose([float(fisher.score.subs("y", y)) for y in exact], plain.compile()(n), rtol=1e-9)
    exec(fisher.export("python"), space := {})
    np.testing.assert_allclose(space["score"](outputs), plain.compile()(n), rtol=1e-8)
    assert np.isfinite(fisher.compile()(draws(fisher, 0, 500))).all()


@pytest.mark.parametrize("relabel", ["{0}**3 + {0}", "-{0} - exp({0})"])
def test_a_lattice_with_no_inverse_formula_has_the_score_of_floor(relabel):
    fisher, n = derived(relabel.format("floor(z + w)")), np.arange(-6.0, 6)
    outputs = sp.lambdify("n", parsed(relabel.format("n")))(n)
    mass = stats.norm.sf(np.abs(n + 0.5) - 0.5) - stats.norm.sf(np.abs(n + 0.5) + 0.5)
    score = (stats.norm.pdf(n) - stats.norm.pdf(n + 1)) / mass
    np.testing.assert_allclose(fisher.compile()(outputs), score, rtol=1e-10)
    np.testing.assert_allclose(fisher.log_likelihood(outputs), np.log(mass), rtol=1e-10)
    assert np.isin(fisher.compile()(draws(fisher, 0, 500)).round(8), score.round(8)).all()
    exec(fisher.export("python"), space := {})
    np.testing.assert_allclose(space["score"](outputs), score, rtol=1e-9)
    assert fisher.log_likelihood(0.5) == -np.inf
    with pytest.raises(symlr.InputError, match="cannot produce"):
        fisher.compile()(0.5)


def test_the_search_for_a_root_survives_a_gap_and_an_empty_interval():
    def with_gap(u):
        return (mp.nan, mp.nan) if u == 0 else (mp.expm1(u) / u, 0)

    with precision():
        assert solve_monotone(with_gap, mp.one, -mp.one, mp.one, True)[0] == 0
        assert solve_monotone(with_gap, mp.expm1(0.5) * 2, -mp.one, mp.mpf(9), True)[0] == pytest.approx(0.5)
        assert solve_monotone(lambda u: (u, 1), mp.one, mp.zero, mp.zero, True)[0] == 0


def test_a_difference_of_poisson_counts_has_skellams_law():
    counts, step = np.arange(-30, 30), 1e-5
    below, at, above = (stats.skellam.pmf(counts, 1 + np.exp(signal), 3) for signal in (-step, 0, step))
    fisher = symlr.derive("poisson(exp(w)) - poisson(3) + poisson(1)")
    assert fisher.information_value == pytest.approx(np.sum(((above - below) / (2 * step)) ** 2 / at), rel=1e-8)
