"""Information matrices of truncated, censored and reparametrised laws, and refusals in the user's own terms."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

import symlr

a, f, m, mu, r = sp.symbols("a f m mu r")


def test_a_truncated_law_has_its_constant_in_the_scores():
    found = symlr.information_matrix(likelihood="exponential(r)", support="(0, 2)")
    for rate in (0.1, 6):
        variance = stats.truncexpon.var(2 * rate, scale=1 / rate)  # r is a natural parameter
        assert float(found.matrix[0].subs(r, rate)) == pytest.approx(variance, rel=1e-9)


def test_so_has_a_truncated_count():
    found = symlr.information_matrix("z + 1", noise="poisson(m)", noise_support="(1, oo)")
    counts = np.arange(1, 80)
    mass = stats.poisson.pmf(counts, 3) / stats.poisson.sf(0, 3)
    assert float(found.matrix[0].subs(m, 3)) == pytest.approx(mass @ (counts - mass @ counts) ** 2 / 9, rel=1e-9)


def test_so_has_a_noise_that_is_typed_up_to_a_factor():
    found = symlr.information_matrix("z", noise="exp(-a*z**4)", assume="a > 0")
    assert found.matrix == sp.Matrix([1 / (4 * a**2)])  # z⁴ is a gamma variable of shape 1/4


def test_a_constant_with_no_derivative_in_closed_form_stays_an_integral():
    found = symlr.information_matrix(likelihood="gamma(a, 1)", support="(1, oo)", at={"a": "5/2"})
    mass, mean, square = (
        integrate.quad(lambda y, j=j: np.log(y) ** j * stats.gamma.pdf(y, 2.5), 1, np.inf)[0] for j in range(3)
    )
    assert found.matrix_value[0, 0] == pytest.approx(square / mass - (mean / mass) ** 2, rel=1e-7)


def test_a_censored_count_has_a_closed_form():
    found = symlr.information_matrix("min(poisson(m), 3)")
    mass, counts = stats.poisson.pmf(np.arange(3), 2.5), np.arange(3)
    wanted = mass @ (counts / 2.5 - 1) ** 2 + mass[2] ** 2 / (1 - mass.sum())
    assert found.closed_form and not found.scores["m"].has(sp.Sum)
    assert float(found.matrix[0].subs(m, 2.5)) == pytest.approx(wanted, rel=1e-9)


def test_laws_in_their_mean():
    assert symlr.information_matrix(likelihood="gamma(a, mu/a)").matrix[1, 1] == a / mu**2
    found = symlr.information_matrix(likelihood="beta(m*f, (1 - m)*f)", wrt="m")
    wanted = 64 * (sp.polygamma(1, 2) + sp.polygamma(1, 6))
    assert float(found.matrix[0].subs({m: 0.25, f: 8})) == pytest.approx(float(wanted), rel=1e-9)


def test_the_weight_of_a_mixture_needs_no_assumption():
    found = symlr.information_matrix(likelihood="p*normal(0, 1) + (1 - p)*normal(mu, 1)", wrt="p")

    def integrand(y):
        first, second = stats.norm.pdf(y), stats.norm.pdf(y, 2)
        return (first - second) ** 2 / (first / 4 + 3 * second / 4)

    assert found.compile()(mu=2, p=0.25)[0, 0] == pytest.approx(integrate.quad(integrand, -12, 14)[0], rel=1e-7)


def test_a_refusal_names_only_the_users_symbols():
    with pytest.raises(symlr.InputError, match="negative") as refusal:
        symlr.information_matrix(likelihood="p*normal(0, 1) + (1 - p)*normal(mu, 1)", at={"p": 2})
    assert "rate_" not in str(refusal.value)


def test_a_censored_lognormal_is_a_censored_normal():
    found = symlr.information_matrix("min(lognormal(mu, 2*s), 2)", wrt="mu")
    t = (np.log(2) - 1) / 3
    wanted = (stats.norm.cdf(t) - t * stats.norm.pdf(t) + stats.norm.pdf(t) ** 2 / stats.norm.sf(t)) / 9
    assert found.compile()(mu=1, s=1.5)[0, 0] == pytest.approx(wanted, rel=1e-9)
