"""An information that a textbook gives simply comes out so, and one that stays an integral or a sum can be read."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from derive_support import parsed, quietly
from scipy import stats

INTEGERS = {"support": "-oo, oo", "discrete": True}


@pytest.mark.parametrize(
    ("typed", "information"),
    [
        ({"likelihood": "bernoulli(Phi(z + w))"}, "1/pi"),
        ({"channel": "min(geometric(sigmoid(w)), 2)"}, "3/8"),
        ({"channel": "max(poisson(exp(w)), 1)"}, "1 - 1/(2*E)"),
        ({"channel": "bernoulli(1/2)*(1 + poisson(exp(w)))"}, "1/2"),
        ({"likelihood": "poisson(exp(w))/2 + normal(0, 1)/2"}, "1/2"),
        ({"likelihood": "(1 - sigmoid(w))/(1 + sigmoid(w))*sigmoid(w)**abs(y)", **INTEGERS}, "5/9"),
        ({"likelihood": "phi(log(y/(1 - y)) - w)/(y*(1 - y))", "support": "0, 1"}, "1"),
        ({"likelihood": "exp(w)*phi(y)*Phi(y)**(exp(w) - 1)"}, "1"),
        ({"likelihood": "(1 + cos(y - 1 - w)/3)/(2*pi)", "support": "-pi, pi"}, "1 - 2*sqrt(2)/3"),
        ({"likelihood": "exp(w)*exp(a - y)/(1 + exp(a - y))**(exp(w) + 1)"}, "1"),
        ({"likelihood": "exp(w)*sigmoid(y)**exp(w)*sigmoid(-y)"}, "1"),
        ({"likelihood": "generalized_normal(k, mu, s + w)"}, "k/s**2"),
    ],
)
def test_an_information_comes_out_as_a_textbook_has_it(typed, information):
    options = dict(typed)
    assert quietly(options.pop("channel", None), **options).information == parsed(information)


def test_an_integral_that_stays_holds_no_location_or_scale():
    information = quietly(likelihood="skew_normal(a + w, mu, s)").information
    assert information.free_symbols == {sp.Symbol("a")}
    by_hand = mpmath.quad(lambda u: 2 * mpmath.npdf(u) * (u * mpmath.npdf(2 * u)) ** 2 / mpmath.ncdf(2 * u), [-9, 0, 9])
    assert float(information.subs("a", 2).evalf()) == pytest.approx(float(by_hand), rel=1e-10)


def test_a_skew_normal_location_has_the_normal_information_plus_one_integral():
    information = quietly(likelihood="skew_normal(a, mu + w, s)").information
    (integral,) = information.atoms(sp.Integral)
    assert integral.free_symbols == {sp.Symbol("a")}
    assert information.xreplace({integral: 0}) == parsed("1/s**2")


def test_a_negative_binomial_size_has_closed_terms_and_one_sum_of_trigammas():
    information = quietly(likelihood="negative_binomial(m, r + w)").information
    (total,) = information.atoms(sp.Sum)
    assert [psi.args[0] for psi in total.atoms(sp.polygamma)] == [1]
    assert float(information.subs({"m": 3, "r": sp.Rational(5, 2)}).evalf()) == pytest.approx(0.020602265913210592)


def test_a_closed_form_that_would_fill_pages_gives_way_to_the_sum():
    information = quietly(likelihood="beta_binomial(10, a + w, b)").information
    assert len(str(information)) < 300
    below, at, above = (stats.betabinom.pmf(np.arange(11), 10, 2 + step, 3) for step in (-1e-5, 0, 1e-5))
    by_differences = np.sum(((above - below) / 2e-5) ** 2 / at)
    assert float(information.subs({"a": 2, "b": 3}).evalf()) == pytest.approx(by_differences, rel=1e-7)


def test_a_mass_with_a_factorial_keeps_its_value_at_zero():
    """With a uniform chance of success, each of the five counts has the probability 1/5."""
    fisher = quietly(likelihood="binomial(4, Phi(z + w))")
    assert np.exp(fisher.log_likelihood([0, 2, 4])) == pytest.approx(0.2)
    assert fisher.closed_form["information"]


def test_a_logarithm_does_not_make_an_integrable_power_diverge():
    assert quietly(likelihood="beta(a, b + w)").conditions == []


def test_a_censored_count_keeps_its_digits_where_the_tail_is_tiny():
    """P(Y >= 8) is 2e-21 at the rate 1/100, and would be lost as 1 less the first terms."""
    fisher = quietly("min(poisson(exp(w)/100), 8)")
    expected = stats.poisson.pmf(7, 0.01) * 0.01 / stats.poisson.sf(7, 0.01)
    assert fisher.compile()([8]) == pytest.approx(expected, rel=1e-10)
    assert fisher.closed_form["information"]
