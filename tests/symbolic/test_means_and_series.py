"""Means, series and transforms agree with values worked out by hand, and say where they hold."""

import json
import pickle
from functools import cache
from pathlib import Path

import mpmath
import pytest
import sympy as sp
from click.testing import CliRunner

import symlr
from symlr.cli.derive import derive as command
from symlr.errors import InputError, IrregularChannelError, SymlrWarning, UndecidedError
from symlr.symbolic.fisher import divergence

derive = cache(symlr.derive)
a, c, nu, t, w = sp.symbols("a c nu t w")
ENTRIES = json.loads((Path(__file__).parents[1] / "reference" / "derivations.json").read_text("utf-8"))


def reference(kind):
    return [pytest.param(entry, id=entry["id"]) for entry in ENTRIES if entry["kind"] == kind]


@pytest.mark.parametrize("entry", reference("series"))
def test_a_series_has_the_reference_coefficients(entry):
    expected = entry["coefficients"]
    series = derive(**entry["typed"]).divergence(entry["divergence"], order=len(expected) - 1)
    assert [float(series.coeff(w, n)) for n in range(len(expected))] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("entry", reference("mean"))
def test_a_mean_has_the_reference_value(entry):
    assert float(derive(**entry["typed"]).expect(entry["of"])) == pytest.approx(entry["value"], rel=1e-12)


@pytest.mark.parametrize("entry", reference("transform"))
def test_a_transform_has_the_reference_index_and_information(entry):
    after = derive(**entry["typed"]).transformed(entry["transform"])
    assert (after.index, after.closed_form) == (entry["index"], True)
    values = [float(after.information.subs(entry["at"])), after.subs(entry["at"]).information_value]
    assert values == pytest.approx([entry["information"]] * 2, rel=1e-11)


def test_a_mean_carries_the_conditions_under_which_it_holds():
    assert derive("z + w", noise="student(nu)").expect("y**2") == sp.Piecewise((nu / (nu - 2), nu > 2))
    laplace = derive("z + w", noise="laplace")
    generating, tail = laplace.expect("exp(t*y)"), laplace.expect("y > t")
    assert [generating.subs(t, value) for value in (-2, -sp.S.Half, 1)] == [sp.nan, sp.Rational(4, 3), sp.nan]
    assert [tail.subs(t, value) for value in (-2, 0, 3)] == [1 - sp.exp(-2) / 2, sp.S.Half, sp.exp(-3) / 2]
    assert laplace.expect("y > t", assume="t > 0") == sp.exp(-t) / 2


def test_a_formula_is_cut_at_the_kinks_of_a_score_and_among_counts():
    assert derive("z + w", noise="cauchy").expect("abs(S)") == 2 / sp.pi  # twice the density's peak
    excess = derive(likelihood="poisson(exp(w))").expect("max(y - 2, 0)")
    assert float(excess) == pytest.approx(3 / mpmath.e - 1)


def test_a_rare_event_is_not_taken_for_an_impossible_one():
    counts = derive(likelihood="poisson(exp(w))")
    assert float(counts.expect("y > c").subs(c, 50)) / mpmath.gammainc(51, 0, 1, regularized=True) == pytest.approx(1)
    tail = mpmath.gammainc(10, 0, 1, regularized=True)  # P(Y ≥ 10), of which floor(y/10) is the indicator but for 1e-19
    expected = (mpmath.exp(-1) / mpmath.factorial(9)) ** 2 / (tail * (1 - tail))
    assert counts.transformed("y > c").subs(c=9.5).information_value == pytest.approx(expected)
    assert counts.transformed("floor(y/10)").information_value == pytest.approx(expected)
    assert derive("z + w").transformed("y > 10").index == 1


def test_a_kink_may_lie_beyond_the_outputs():
    mean = derive("tanh(z + w)").expect("y > t")
    assert [float(mean.subs(t, value)) for value in (-2, 0.5, 2)] == pytest.approx(
        [1, mpmath.ncdf(-mpmath.atanh(0.5)), 0]
    )


def test_a_clip_agrees_with_plain_quadrature_and_survives_pickling():
    after = pickle.loads(pickle.dumps(derive("z + w").transformed("clip(y, -c, c)")))
    variance = 2 * mpmath.quad(lambda u: min(u, 0.3) ** 2 * mpmath.npdf(u), [0, 0.3, mpmath.inf])
    assert float(after.information.subs(c, 0.3)) == pytest.approx((2 * mpmath.ncdf(0.3) - 1) ** 2 / variance)
    assert after.information.subs(c, -1) is sp.nan
    assert "c > 0" in after.latex()


def test_a_kink_of_the_density_adds_its_share_to_a_transform():
    after = derive("z + w", noise="laplace").transformed("cos(y)")  # the mean is cos(w)/2, and the variance 7/20
    assert (after.index, after.information_value) == (2, pytest.approx((1 / 4) ** 2 / (7 / 20)))


def test_a_series_says_for_which_shapes_and_signals_it_holds():
    with pytest.warns(SymlrWarning, match="pole"):
        fisher = symlr.derive("z + w", noise="gamma(a)")
    with pytest.warns(SymlrWarning, match="holds for w > 0"):
        series = fisher.divergence("kl", order=3)
    assert series.subs(a, 5) == w**2 / 6 - w**3 / 18  # by expanding 4 E log(1 + w/Z) - w
    assert series.subs(a, 3) is sp.nan


def test_a_wrong_series_fails_against_the_divergence_itself(monkeypatch):
    wrong = divergence.DIVERGENCES["kl"]._replace(derivative=lambda n: sp.Integer(min(n - 1, 2)))
    monkeypatch.setitem(divergence.DIVERGENCES, "kl", wrong)
    with pytest.raises(UndecidedError, match="failed its check"):
        derive("z + w").divergence("kl", order=4)


def test_arbitrary_functions_give_general_means():
    f = sp.Function("f")
    mean = derive(likelihood="poisson(f(w))", functions="f").expect("g1**3")
    assert mean.replace(f, sp.Lambda(t, 2 + 3 * t)).doit() == sp.Rational(27, 4)


@pytest.mark.filterwarnings("ignore:The score has")
@pytest.mark.parametrize(
    ("noise", "method", "argument", "error", "reason"),
    [
        ("cauchy", "expect", "y", IrregularChannelError, "diverges"),
        ("normal", "expect", "1/y", IrregularChannelError, "diverges"),
        ("normal", "expect", "log(y)", InputError, "not a real number"),
        ("normal", "expect", "Y**2", InputError, "output y"),
        ("laplace", "expect", "g1*g2", IrregularChannelError, "last order that exists as a function is 1"),
        ("laplace", "divergence", "kl", IrregularChannelError, "last order that exists is 2"),
        ("gamma(5)", "divergence", "hellinger", IrregularChannelError, "last order that exists is 4"),
        ("normal", "divergence", "renyi", InputError, "one of kl"),
        ("normal", "transformed", "sign(y)**2", InputError, "takes one value"),
        ("cauchy", "transformed", "y", IrregularChannelError, "variance"),
    ],
)
def test_a_request_with_no_answer_is_refused_with_the_reason(noise, method, argument, error, reason):
    with pytest.raises(error, match=reason):
        getattr(derive("z + w", noise=noise), method)(argument)


def test_the_flags_serve_each_format():
    def output(style):
        flags = ["z + w", "--expect", "c*y**4", "--set", "c=2", "--divergence", "chi2", "--order", "4"]
        return CliRunner().invoke(command, [*flags, "--format", style], catch_exceptions=False).output

    document = json.loads(output("json"))
    assert (document["expect"], sp.sympify(document["divergence"])) == ("6", w**2 + w**4 / 2)
    assert "w**2 + w**4/2 + o(w**4)" in output("text")
    with pytest.raises(InputError, match="format"):
        output("python")
