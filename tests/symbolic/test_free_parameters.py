"""A formula with free parameters holds wherever its assumptions do."""

import random
import re

import numpy as np
import pytest
import sympy as sp
from derive_support import quietly, y
from scipy import stats

import symlr
from symlr.language.channel import read_channel
from symlr.precise.context import precision
from symlr.symbolic.algebra.implicit import Integral, Sum
from symlr.symbolic.fisher import information
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps import zeros
from symlr.symbolic.probe import Probe

R = sp.Rational


def at(formula, **values):
    return float(formula.subs(values).evalf(10))


def test_a_mirror_image_moves_with_the_parameter():
    fisher = quietly("abs((a*(z+w)+1/4)**3 - 3*(a*(z+w)+1/4))", assume="a>0")
    assert at(fisher.information, a=R(3, 2)) == pytest.approx(0.0476414824, rel=1e-8)
    for formula in (fisher.score, fisher.information):
        # The probe's value of a, a multiple of 1/1009, must not have leaked into a constant.
        assert {prime for number in formula.atoms(sp.Rational) for prime in sp.primefactors(number.q)} <= {2, 3}


@pytest.mark.parametrize(
    ("formula", "noise", "assume", "value", "expected"),
    [
        ("(abs(z+w)+a)**4 - 4*(abs(z+w)+a)**2 + (abs(z+w)+a)/3", "normal(0,3/2)", "19/40<a<21/40", R(1, 2), 0.0969735),
        ("(u**4 + 2*u**2 + a)**4 - 2*(u**4 + 2*u**2 + a)**2", "normal", "19/30<a<7/10", R(2, 3), 1.9988081),
    ],
)
def test_a_turning_point_moves_with_the_parameter(formula, noise, assume, value, expected):
    fisher = quietly(formula.replace("u", "(z*(1 + w))"), noise=noise, assume=assume)
    assert at(fisher.information, a=value) == pytest.approx(expected, rel=1e-6)


def test_a_root_inside_an_incomplete_gamma_function_evaluates():
    fisher = quietly("(z+w)**3 - 3/4*(z+w)**2 - 2*(z+w)", noise="exp(-z**4)")
    assert float(fisher.information) == pytest.approx(2.137746, rel=1e-6)


# Each family has a range for every parameter, which the draws cover on a logarithmic scale.
FAMILIES = [
    ({"channel": "sign((z + w)**5 + z + w - a)"}, {"a": (0.01, 100)}),
    ({"channel": "sign(exp(z + w) + a*(z + w) - b)", "noise": "logistic"}, {"a": (0.05, 20), "b": (0.05, 20)}),
    ({"channel": "sign(abs(z + w)**a - 2)"}, {"a": (2, 20)}),
    ({"channel": "min(max(z + w, -a), b)", "noise": "laplace(0, s)"}, {"a": (0.1, 9), "b": (0.1, 9), "s": (0.3, 9)}),
    ({"channel": "abs(z + w)", "noise": "normal(m, s)"}, {"m": (0.01, 100), "s": (0.01, 100)}),
    ({"channel": "floor(a*(z + w))", "noise": "normal(m, 1)"}, {"a": (0.3, 5), "m": (0.1, 1000)}),
    ({"likelihood": "gamma(a + w, s*exp(w))"}, {"a": (0.3, 50), "s": (0.01, 100)}),
]


@pytest.mark.parametrize(("arguments", "ranges"), FAMILIES)
def test_substituting_agrees_with_deriving_afresh(arguments, ranges):
    generator = random.Random(0)
    fisher = quietly(**arguments, assume=[f"{name} > 0" for name in ranges])
    assert fisher.checks["parameters"]["passed"]
    for _ in range(2):
        point = {name: R(f"{lo * (hi / lo) ** generator.random():.2g}") for name, (lo, hi) in ranges.items()}
        fresh = fisher.subs(point)
        assert at(fisher.information, **point) == pytest.approx(fresh.information_value, rel=1e-8)
        assert at(fisher.score.subs(y, 1), **point) == pytest.approx(at(fresh.score, y=1), rel=1e-8)


def test_a_sum_over_periods_finds_a_distant_mean():
    a, n, z = sp.symbols("a n z")
    mirrored = sum(sp.exp(-8 * (z + 4 * n + mean) ** 2) for mean in (a, -a))
    mass = Integral(Sum(mirrored, (n, -sp.oo, sp.oo)), (z, 0, 4))
    assert at(mass, a=R(61, 2)) == pytest.approx(2 * np.sqrt(np.pi / 8))


def test_an_atom_is_recognised_where_its_mass_cancels():
    fisher = quietly("min(max(z + w, -a), b)", noise="laplace(0, s)", assume=["a > 0", "b > 0"])
    assert at(fisher.information, a=1, b=2, s=3) == pytest.approx(1 / 9)  # the sign of z survives the clip


def test_the_sign_of_a_factor_is_asked_for():
    with pytest.raises(symlr.InputError, match="sign of a - 2"):
        symlr.derive("relu((a - 2)*(z + w))", noise="normal(1, 1)", assume="a > 0")


@pytest.mark.parametrize(
    ("formula", "bounds", "value"),
    [("sign(tanh(z + w) - a)", "a < 1", R(9, 10)), ("sign((z + w)**3 - a*(z + w) + 2)", "a < 3", R(29, 10))],
)
def test_the_range_that_is_asked_for_suffices(formula, bounds, value):
    with pytest.raises(symlr.InputError, match=re.escape(f"assume='{bounds}'")):
        symlr.derive(formula, assume="a > 0")
    fisher = symlr.derive(formula, assume=["a > 0", bounds])
    assert at(fisher.information, a=value) == pytest.approx(fisher.subs(a=value).information_value)


def test_divergence_is_found_inside_a_bounded_range():
    fisher = quietly("z + w", noise="gamma(a, 1)", assume="1 < a < 5")
    assert fisher.conditions == [{"when": "a <= 2", "then": "the information is infinite"}]


def test_atoms_that_meet_are_announced():
    fisher = symlr.derive("a*heaviside(z + w - 1) + heaviside(-z - w - 1)", assume="a > 0")
    assert fisher.conditions == [{"when": "a = 1", "then": "the index is 2"}]


def test_a_closed_form_that_holds_near_the_sample_value_alone_is_not_returned(monkeypatch):
    def right_below_three(f, *_):
        (a,) = (symbol for symbol in f.free_symbols if symbol.name == "a")
        return sp.Min(a, 3) ** 2

    monkeypatch.setattr(information, "definite", right_below_three)
    fisher = symlr.derive("z + a*w", assume="a > 0")
    assert at(fisher.information, a=10) == pytest.approx(100)


def test_a_bracket_of_numbers_serves_only_while_the_root_stays_inside(monkeypatch):
    monkeypatch.setattr(zeros, "_MAX_DEPTH", 0)
    formula = "sign(exp(z + w) - a*(z + w)**3 - 2*(z + w))"
    with pytest.raises(symlr.InputError, match="depends on the size of a"):
        symlr.derive(formula, assume="a > 1/100")
    fisher = symlr.derive(formula, assume="9/10 < a < 1")
    assert at(fisher.information, a=R(91, 100)) == pytest.approx(fisher.subs(a=0.91).information_value)


def test_a_higher_coefficient_holds_far_from_the_sample_value():
    fisher = symlr.derive("sign(z + w - t)", noise="logistic(0, s)")
    point = {"t": -20, "s": 7}
    assert at(fisher.coefficient(2), **point) == pytest.approx(float(fisher.subs(point).coefficient(2)))


@pytest.mark.parametrize("width", [5, 100])
def test_a_threshold_under_narrow_noise_has_one_formula(width):
    information = quietly("sign(z + w - t)", noise=f"normal(0, 1/{width})").information
    expected = (width * stats.norm.pdf(1)) ** 2 / (stats.norm.cdf(1) * stats.norm.sf(1))
    assert float(information.subs("t", sp.Rational(1, width))) == pytest.approx(expected, rel=1e-12)


def test_a_stratum_may_be_empty_at_far_parameters():
    """The map has three turning points at a = 3/2. At a = 1/2 it has one, and no output has four preimages."""
    statement = read_channel("(z + w)**4 - a*(z + w)**2 - 3/4*(z + w)", assume="a > 0")
    (a,) = statement.parameters
    with precision():
        first, fresh = (Derivation(statement, Probe({a: value}), 1) for value in (R(3, 2), R(1, 2)))
        far, squares = first.probe.extended(fresh.probe.values), [score**2 for score in first.scores]
        assert any(far.value(stratum.start) == far.value(stratum.end) for stratum in first.strata)
        assert not first.diverges(squares, far)
        found = sum(stratum.expect([f], far, 10)[0] for stratum, f in zip(first.strata, squares, strict=True))
        (expected,) = fresh.mean([[score**2] for score in fresh.scores], 10)
    assert float(found) == pytest.approx(float(expected), rel=1e-10)
