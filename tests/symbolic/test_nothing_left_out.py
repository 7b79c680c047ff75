"""A formula lists the values at which it fails and the delta functions that it holds, and awkward channels derive."""

import json

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner
from derive_support import derived, draws, y
from scipy import integrate, optimize, special, stats

import symlr
from symlr.cli import main


def whens(channel, **options):
    return {condition["when"]: condition["then"] for condition in derived(channel, **options).conditions}


def test_a_zero_that_no_factor_shows_is_found():
    assert whens("(z + w)**2*exp(-a*(z + w)**2)", assume="a > 0") == {"a = 1": "the index is 4"}


@pytest.mark.parametrize(
    ("slope", "when"),
    [
        ("factorial(a - 1) - 1", {"a = 1", "a = 2"}),
        ("(factorial(a**2 + 2) - 24)**2", {"a = sqrt(2)"}),
    ],
)
def test_a_zero_found_in_numbers_gets_its_formula(slope, when):
    assert whens(f"z + w*({slope}) + w**2", assume="a > 0") == dict.fromkeys(when, "the index is 2")


@pytest.mark.parametrize(("inner", "when"), [("a*b**2", "a = b**(-2)"), ("a + 2*b", "a = 1 - 2*b")])
def test_a_zero_that_moves_with_another_parameter(inner, when):
    """The mean and the scale both stand still where `inner` is 1, though their slopes share no factor."""
    law = f"normal(w*(factorial({inner} + 2) - 6) + w**2, exp(w*log({inner})))"
    found = whens(None, likelihood=law, assume="a > 0, b > 0")
    assert found[when] == "the index is 2"


def test_a_zero_with_no_formula_is_given_as_a_decimal():
    fisher = derived("z + w*(factorial(a - 1) - 3) + w**2", assume="a > 0")
    found = sorted(float(condition["when"].removeprefix("a = ")) for condition in fisher.conditions)
    roots = [optimize.brentq(lambda a: special.gamma(a) - 3, *ends) for ends in ((0.1, 1), (2, 5))]
    assert found == pytest.approx(roots, rel=1e-9)
    assert r"a \approx 3.405869986" in fisher.latex()


def test_endless_zeros_are_given_by_their_equation():
    assert whens("z + w*sin(a) + w**2")["sin(a) = 0"] == "the index is above 1"


@pytest.mark.parametrize(
    ("channel", "noise", "order", "expected"),
    [
        ("z + w", "laplace", 2, "-2*DiracDelta(y)"),
        ("z + w", "laplace(0, b)", 3, "2*DiracDelta(y, 1)/b"),
        ("z + w**2", "laplace", 4, "-24*DiracDelta(y)"),
        ("z + w", "generalized_normal(3)", 4, "-12*DiracDelta(y)"),
        ("z + w", "exp(-where(abs(z) < 1, z**2/2, abs(z) - 1/2))", 3, "DiracDelta(y + 1) - DiracDelta(y - 1)"),
    ],
)
def test_an_order_past_a_kink_holds_its_delta_function(channel, noise, order, expected):
    fisher = derived(channel, noise=noise)
    assert fisher.g(order) == sp.sympify(expected)
    assert fisher.coefficient(order) == sp.oo
    assert not fisher.g(order - 1).has(sp.DiracDelta) or order == 3


@pytest.mark.parametrize("channel", ["abs(z + w)", "z*exp(w)", "tanh(z + w)"])
def test_with_its_delta_function_the_second_order_has_the_mean_that_it_must(channel):
    """E[g_2] = -E[g_1**2] holds only if nothing is left out."""
    fisher = derived(channel, noise="laplace(1, 1)")
    (delta,) = fisher.g(2).atoms(sp.DiracDelta)
    kink = float(y - delta.args[0])
    smooth = sp.lambdify(y, fisher.g(2).subs(delta, 0))

    def density(value):
        return np.exp(fisher.log_likelihood(value))

    lo, hi = {"abs(z + w)": (0, 40), "z*exp(w)": (-40, 40), "tanh(z + w)": (-1, 1)}[channel]
    mean = integrate.quad(lambda v: smooth(v) * density(v), lo, hi, points=[kink])[0]
    mean += float(fisher.g(2).coeff(delta)) * density(kink)
    assert mean == pytest.approx(-fisher.information_value, rel=1e-6)


def test_a_kink_that_stands_still_or_is_not_reached_leaves_the_coefficient_finite():
    assert derived("z*exp(w)", noise="laplace").coefficient(2) == sp.S.Half
    assert derived("z + w**2", noise="laplace").coefficient(3) == 0
    maybe = derived("z + w", noise="exp(-z**2/2 - a*abs(z))").coefficient(2)
    assert [maybe.subs("a", value) for value in (0, 1)] == [sp.Rational(1, 4), sp.oo]


def test_a_number_on_a_delta_function_is_withheld():
    fisher = derived("z + w", noise="laplace")
    with pytest.warns(symlr.SymlrWarning, match="delta function"):
        np.testing.assert_equal(fisher.g_at([-1, 0, 1], order=2), [0, np.nan, 0])
    with pytest.warns(symlr.SymlrWarning, match="away from y = 0"):
        fisher.compile(2)


def test_a_delta_function_that_cannot_be_worked_out_is_not_reported_as_absent():
    with pytest.raises(symlr.UndecidedError, match="may hold a delta"):
        derived("mod(z + w, 1)", noise="laplace").coefficient(2)
    arguments = ["derive", "mod(z + w, 1)", "--noise", "laplace", "--order", "2", "--format", "json"]
    document = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert document["g"]["2"] is None
    assert "g_2 is withheld" in document["warnings"][0]


@pytest.mark.parametrize(
    ("channel", "values", "information"),
    [
        ({"likelihood": "negative_binomial(exp(w), 2)/2 + binomial(2, 1/2)/2"}, {}, 0.27710594),
        (
            {"channel": "max(inverse_gaussian(a*exp(-w), b), 3/2)", "assume": "a > 0, b > 0"},
            {"a": 7, "b": 1.2},
            0.17139324,
        ),
        ({"channel": "abs(clip(z + w, -1/3, 1/2))"}, {}, 0.79789531),
        (
            {
                "likelihood": "exp(-exp(w) - 1)*exp(w*y/2)*besseli(abs(y), 2*exp(w/2))",
                "support": "-oo,oo",
                "discrete": True,
            },
            {},
            0.60869197,
        ),
        ({"likelihood": "gumbel(0, 1)/2 + cauchy(w, 1)/2"}, {}, 0.12373337),
        ({"likelihood": "beta_binomial(5, exp(w), a)", "assume": "a > 0"}, {"a": 1.2}, 0.60916249),
        ({"channel": "exp((z + w)/2)*gamma(1/2, 1)"}, {}, 0.09596527),
        ({"likelihood": "binomial(3, sigmoid(z + w))", "noise": "logistic"}, {}, 1 / 5),  # uniform on 0 to 3 at w = 0
        # The zero of this density lies within exp(-a) of its edge, which no precision sees at a large a.
        (
            {"likelihood": "(1 + (1 - exp(-a*exp(w)))*y)/2", "support": "-1,1", "assume": "a > 0"},
            {"a": "log(2)"},
            np.log(2) ** 2 * (np.log(3) - 1),
        ),
    ],
)
def test_an_awkward_channel_derives(channel, values, information):
    assert derived(**channel).subs(values).information_value == pytest.approx(information, abs=1e-8)


def test_a_typed_noise_is_drawn_right_next_to_a_strong_pole():
    """Of the law 0.05*z**(-0.95) on (0, 1), a tenth lies below 1e-20."""
    sample = draws(derived("z**exp(w)", noise="z**(-19/20)", noise_support="0,1"), 0, 20_000)
    assert stats.kstest(sample**0.05, "uniform").pvalue > 0.01


def test_the_least_of_a_heavy_tail_and_a_steep_one():
    def density(value, signal):
        heavy, steep = stats.t(3, scale=np.exp(signal)), stats.gumbel_r(-1, 3)
        return heavy.pdf(value) * steep.sf(value) + steep.pdf(value) * heavy.sf(value)

    def term(value):
        return ((density(value, 1e-5) - density(value, -1e-5)) / 2e-5) ** 2 / density(value, 0)

    expected = integrate.quad(term, -1500, 60, points=[-100, -10, 0, 10])[0]
    assert derived("min(student(3, 0, exp(w)), gumbel(-1, 3))").information_value == pytest.approx(expected, rel=1e-6)
