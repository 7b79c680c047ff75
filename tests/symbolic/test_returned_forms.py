"""What users get is right, and is what the checks test: the formula, the array function and the exported code."""

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner
from derive_support import derived, quietly, w, y
from scipy import stats

import symlr
from symlr.cli import main
from symlr.compiled.score.function import OutputFunction
from symlr.symbolic.channel.law import Cases


def binned(centre, width):
    """The score of the event that z + w falls in a bin."""
    ends = np.array([centre - width / 2, centre + width / 2])
    return float(-np.diff(stats.norm.pdf(ends))[0] / np.diff(stats.norm.cdf(ends))[0])


def count_or_normal():
    return {"likelihood": "poisson(exp(w))/2 + normal(0, 1)/2"}


def two_counts(first, first_mean, second, second_mean):
    """The score of an output that either of two Poisson counts may give. The signal raises one and lowers the other."""
    chances = stats.poisson.pmf([first, second], [first_mean, second_mean])
    return float(np.average([first - first_mean, second_mean - second], weights=chances))


OVERLAPS = {
    "counts in a normal": (count_or_normal(), {"0": -1, "3": 2, "1/2": 0, "-2": 0}),
    "counts in a half-line": ({"likelihood": "poisson(exp(w))/2 + exponential(1)/2"}, {"0": -1, "3": 2, "1/2": 0}),
    "finitely many counts": (
        {"likelihood": "binomial(10, sigmoid(w))/3 + 2*logistic(w, 1)/3"},
        {"0": -5, "7": 2, "11": np.tanh(5.5), "13/2": np.tanh(3.25)},
    ),
    "sometimes rounded": ({"channel": "where(bernoulli(1/2), round(z + w), z + w)"}, {"1": binned(1, 1), "1/2": 0.5}),
    "rounded to tenths": (
        {"channel": "where(bernoulli(1/2), round(10*(z + w))/10, z + w)"},
        {"3/10": binned(0.3, 0.1), "-7/10": binned(-0.7, 0.1), "31/100": 0.31},
    ),
    "two lattices": (
        {"channel": "where(bernoulli(1/2), poisson(exp(w)), poisson(exp(2*w)) + 1/2)"},
        {"0": -1, "1/2": -2, "3": 2, "7/2": 4},
    ),
    "every third count": (
        {"likelihood": "draws(3*poisson(exp(w)) + 2)/2 + normal(0, 1)/2"},
        {"3": 0} | {str(3 * k + 2): k - 1 for k in range(40)},
    ),
    "lattices that share values": (
        {"likelihood": "draws(2*poisson(exp(w)))/2 + draws(3*poisson(2*exp(-w)))/2"},
        {str(v): two_counts(v / 2, 1, v / 3, 2) for v in (0, 2, 3, 4, 6, 8, 9, 12, 15)},
    ),
    "lattices that meet far from their ends": (
        {"likelihood": "poisson(100*exp(w))/2 + draws(80 + 2*poisson(10*exp(-w)))/2"},
        {str(v): two_counts(v, 100, (v - 80) / 2, 10) for v in (78, 79, 80, 100, 101)},
    ),
    "steps beside a density": (
        {"channel": "where(z + w > 0, exp(floor(z + w)), exp(z + w))"},
        {"1": binned(0.5, 1), "9/10": np.log(0.9)},
    ),
}


def exported(fisher, **options):
    module = {}
    exec(fisher.export("python", **options), module)
    return module


@pytest.mark.parametrize(("channel", "scores"), OVERLAPS.values(), ids=OVERLAPS)
def test_every_form_tells_overlapping_strata_apart(channel, scores):
    fisher, exact = derived(**channel), list(map(sp.Rational, scores))
    points = np.array(exact, float)
    forms = {
        "formula": [float(fisher.score.subs(y, value)) for value in exact],
        "g": [float(fisher.g(1).subs(y, value)) for value in exact],
        "lambdified": sp.lambdify(y, fisher.score, ["scipy", "numpy"])(points),
        "score_at": fisher.score_at(points),
        "compiled": fisher.compile()(points),
        "exported": exported(fisher)["score"](points),
    }
    for name, values in forms.items():
        np.testing.assert_allclose(values, list(scores.values()), atol=1e-9, err_msg=name)


def test_the_density_tells_a_count_from_its_neighbours():
    density = derived(**count_or_normal()).density.subs(w, 1)
    assert float(density.subs(y, 2)) == pytest.approx(stats.poisson.pmf(2, np.e) / 2)
    assert float(density.subs(y, 2.5)) == pytest.approx(stats.norm.pdf(2.5) / 2)


def test_overlapping_counts_with_a_free_parameter():
    fisher = derived(likelihood="poisson(m*exp(w))/2 + normal(w, 1)/2")
    np.testing.assert_allclose(exported(fisher)["score"](np.array([3, 3.5]), 2.0), [1, 3.5])


def test_the_printed_score_says_that_counts_are_whole():
    report = CliRunner().invoke(main, ["derive", "--likelihood", count_or_normal()["likelihood"]]).stdout
    assert "y - 1  if y >= 0 and y is whole" in report
    assert r"y - 1 & y = 0, 1, \dots \\ 0 & \text{other } y" in derived(**count_or_normal()).latex()


def test_a_formula_that_confuses_strata_is_not_returned(monkeypatch):
    monkeypatch.setattr(Cases, "is_interleaved", lambda cases, lattice: False)
    with pytest.raises(symlr.UndecidedError, match="formula for the score failed its check"):
        quietly(**count_or_normal())


def test_code_or_a_density_that_confuses_strata_is_not_returned(monkeypatch):
    fisher = quietly(**count_or_normal())
    monkeypatch.setattr(Cases, "is_interleaved", lambda cases, lattice: False)
    with pytest.raises(symlr.UndecidedError, match="exported code failed its check"):
        fisher.export("c")
    with pytest.raises(symlr.UndecidedError, match=r"p\(y\|w\) failed its check"):
        _ = fisher.density
    with pytest.raises(symlr.UndecidedError, match="g_2 failed its check"):
        fisher.g(2)


@pytest.mark.parametrize(
    "channel", [count_or_normal(), {"channel": "where(bernoulli(1/2), 0, exp(z + w)*gamma(2, 1))"}]
)
def test_an_array_function_that_confuses_strata_is_not_returned(channel, monkeypatch):
    fisher = quietly(**channel)
    monkeypatch.setattr(OutputFunction, "_block", lambda self, values, rounding: self.pieces[0](values))
    with pytest.raises(symlr.UndecidedError, match="compiled function failed its check"):
        fisher.compile()


def test_an_atom_is_known_though_its_value_was_computed_with_cancellation():
    inner = "log(1 + (sign(z + w - 1) + sign(z + w + 1) + 2/3)**2)"
    fisher = derived(f"{inner}**3 - {inner}")
    level = np.log(1 + (-2 + 2 / 3) ** 2)
    lowest, chance = (level**3 - level) * (1 + 1e-14), stats.norm.cdf(-1)
    for score in (fisher.score_at, exported(fisher)["score"]):
        assert score(lowest) == pytest.approx(-stats.norm.pdf(1) / chance)
    assert fisher.log_likelihood(lowest) == pytest.approx(np.log(chance))
    with pytest.raises(symlr.InputError, match="cannot produce"):
        fisher.score_at(lowest * (1 + 1e-10))


def test_a_draw_in_one_part_of_a_mixture_leaves_the_others_alone():
    assert not derived(likelihood="draws(-poisson(exp(w)))/2 + normal(w, 1)/2").score.has(sp.Sum)
    fisher = derived(likelihood="draws(-1 - binomial(8, sigmoid(w)))/2 + draws(2*binomial(9, sigmoid(w)))/2")
    assert fisher.information == sp.Rational(8 + 9, 4 * 2)


def test_a_free_number_of_trials_is_whole_beside_a_density():
    fisher = derived(likelihood="binomial(n, sigmoid(w))/2 + normal(w, 2)/2")
    assert fisher.subs(n=6).information_value == pytest.approx((6 / 4 + 1 / 4) / 2)


@pytest.mark.parametrize(
    ("likelihood", "assume", "meet"),
    [
        ("poisson(exp(w))/2 + point(c)/2", "c > 0", ["c is an integer"]),
        ("draws(2*poisson(exp(w)) + c)/2 + draws(3*poisson(exp(-w)))/2", "0 < c < 2", ["c is an integer"]),
        ("draws(poisson(exp(w)) + c)/2 + poisson(exp(-w))/2", "0 < c < 1", []),
    ],
)
def test_conditions_cover_every_value_at_which_counts_meet(likelihood, assume, meet):
    conditions = derived(likelihood=likelihood, assume=assume).conditions
    assert [one["when"] for one in conditions if "integer" in one["when"]] == meet


def test_a_free_ratio_of_spacings_needs_a_value():
    with pytest.raises(symlr.InputError, match="Give a value to a"):
        symlr.derive(likelihood="draws(a*poisson(exp(w)))/2 + poisson(exp(-w))/2", assume="a > 0")


@pytest.mark.parametrize(("count", "whole"), [("poisson(exp(w))/10", "10*y"), ("3*poisson(exp(w)) + 1", "(y - 1)/3")])
def test_the_printed_score_says_which_multiple_is_whole(count, whole):
    result = CliRunner().invoke(main, ["derive", "--likelihood", f"draws({count})/2 + normal(0, 1)/2"])
    assert f" and {whole} is whole" in result.stdout


@pytest.mark.parametrize(("part", "mean"), [("point(5/2)", 2.5), ("draws(1 + poisson(2))", 3)])
def test_a_mixture_with_a_point_or_a_formula_in_it_is_drawn(part, mean):
    sampler = derived(likelihood=f"{part}/2 + normal(w, 1)/2").engine.sampler
    outputs = sampler.draw(sampler.prepare(np.ones(20_000)), np.random.default_rng(0), np.float64)
    assert outputs.mean() == pytest.approx((mean + 1) / 2, abs=0.05)  # four standard errors
