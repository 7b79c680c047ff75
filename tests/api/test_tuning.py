"""Sweeping and maximising the parameters of a channel or of a transform."""

import json

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner
from derive_support import derived
from matplotlib.figure import Figure
from scipy import optimize, special, stats

import symlr
from symlr.cli import main
from symlr.compiled.tuning.null_information import NullInformation
from symlr.compiled.tuning.preimages import OverPreimages
from symlr.precise.scope import Scope

QUANTISER = "sign(z + w - t) + sign(z + w) + sign(z + w + t)"


def quantised_information(edges):
    edges = np.r_[-np.inf, edges, np.inf]
    return np.sum(np.diff(stats.norm.pdf(edges)) ** 2 / np.diff(stats.norm.cdf(edges)))


def test_a_sweep_matches_the_sum_over_cells():
    table = derived(QUANTISER, assume="t > 0").vary(t="0.1:3:30")
    assert table.columns == ["t", "index", "information"]
    np.testing.assert_allclose(table.information, [quantised_information([-t, 0, t]) for t in table.t], rtol=1e-11)
    assert len(table.plot(Figure().subplots()).lines) == 1


def test_a_sweep_is_stable_in_the_tail():
    t = np.array([6.0, 20, 37])
    logs = 2 * stats.norm.logpdf(t) - stats.norm.logcdf(t) - stats.norm.logsf(t)
    np.testing.assert_allclose(derived("sign(z + w - t)").vary(t=t).information, np.exp(logs), rtol=1e-9)


def test_a_sweep_whose_information_is_a_sum():
    table = derived("floor((z + w)/s)", assume="s > 0").vary(s=[0.5, 1, 2])
    expected = [quantised_information(np.arange(-6, 6.1, s)) for s in table.s]
    np.testing.assert_allclose(table.information, expected, rtol=1e-6)


def test_special_values_get_their_own_index_and_divergent_ones_infinity():
    assert derived("z + w - a*sin(w)").vary(a="0:2:3")["index"].tolist() == [1, 3, 1]
    table = derived("z + w", noise="generalized_normal(b)").vary(b=[0.4, 0.6])
    assert table.information == pytest.approx([np.inf, 0.36 * special.gamma(1 / 3) / special.gamma(5 / 3)])


def test_two_grids_give_every_combination():
    table = derived("z + a*w", noise="normal(0, s)").vary(s=[1, 2], a=[1, 3])
    assert table.information == pytest.approx([1, 9, 1 / 4, 9 / 4])


def test_a_route_that_a_fresh_derivation_contradicts_is_not_used(monkeypatch):
    monkeypatch.setattr(NullInformation, "routes", lambda self: iter([lambda s: -np.log(s)]))
    assert derived("z + w", noise="normal(0, s)").vary(s=[2, 3]).information == pytest.approx([1 / 4, 1 / 9])


def test_the_best_quantiser_is_symmetric():
    fisher = derived("sign(z + w - a) + sign(z + w - b) + sign(z + w - c)", assume="a < b < c")
    best = fisher.maximize(a=(-3, 3), b=(-3, 3), c="-3:3")
    assert list(best.parameters.values()) == pytest.approx([-0.981599, 0, 0.981599], abs=1e-6)
    assert best.information == pytest.approx(0.8825182, abs=1e-7)


def test_the_best_truncation_of_cauchy_noise():
    def kept(c):
        # E f² = 2(c - atan c)/π, and E f S = P(|Y| < c) - 2 c p(c).
        return (2 / np.pi * (np.arctan(c) - c / (1 + c**2))) ** 2 / (2 / np.pi * (c - np.arctan(c)))

    expected = optimize.minimize_scalar(lambda c: -kept(c), bounds=(0.2, 10), options={"xatol": 1e-9})
    best = derived("z + w", noise="cauchy").maximize(c=(0.2, 10), transform="y*(abs(y) < c)")
    assert best.parameters["c"] == pytest.approx(expected.x, rel=1e-5)
    assert (best.information, best.efficiency) == pytest.approx((-expected.fun, -2 * expected.fun), rel=1e-9)


def test_a_best_value_at_an_end_is_pointed_out():
    with pytest.warns(symlr.SymlrWarning, match="at an end of its range"):
        assert derived("z + w", noise="normal(0, s)").maximize(s=(2, 5)).information == pytest.approx(1 / 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.vary(b=[1]), "s needs a range too"),
        (lambda f: f.vary(b=[1], s=[1], q=[1]), "no parameter 'q'"),
        (lambda f: f.vary(b=[1], s=[1, -1]), "At b = 1, s = -1"),
        (lambda f: f.vary(b="1:2:1000", s="1:2:1000"), "the limit is"),
        (lambda f: f.maximize(b=(2, 1), s=(1, 2)), "from its least to its greatest"),
        (lambda f: f.maximize(b=(0.2, 2), s=(1, 2)), "information is infinite"),
        (lambda f: f.maximize(b=(1, 2), s=(-2, -1)), "Nowhere within"),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    with pytest.raises(symlr.InputError, match=message):
        call(derived("z + w", noise="generalized_normal(b, 0, s)"))


def test_the_command(tmp_path):
    arguments = ["derive", QUANTISER, "--assume", "t > 0", "--vary", "t=0.5:1.5:3"]
    more = ["--maximize", "t=0.1:3", "--plot", str(tmp_path / "a.png")]
    document = json.loads(CliRunner().invoke(main, [*arguments, *more, "--format", "json"]).stdout)
    assert [row["t"] for row in document["rows"]] == [0.5, 1, 1.5]
    assert document["best"]["parameters"]["t"] == pytest.approx(0.981599, abs=1e-6)
    assert (tmp_path / "a.png").exists()
    assert CliRunner().invoke(main, [*arguments, "--format", "csv"]).stdout.startswith("t,index,information\n0.5,1,")


def test_phases_vary_the_shape_the_gaps_and_the_number_of_communities():
    assert symlr.phases("z + w", prior="normal", vary="missing=0,0.75").spectral == pytest.approx([1, 2])
    assert symlr.phases("z + w", prior="normal", vary="aspect=1,16").spectral == pytest.approx([1, 1 / 2])
    table = symlr.phases("z + w", prior="communities(r)", vary="r=3,6")
    assert table.spectral == pytest.approx([3, 6])
    assert np.isnan(table.spinodal).tolist() == [True, False]


def test_a_transform_with_no_fourth_moment_counts_as_nothing_and_says_so():
    with pytest.warns(symlr.SymlrWarning, match="no fourth moment"):
        table = derived("z + w", noise="student(nu)").vary(nu=[3, 5], transform="y")
    assert table.information == pytest.approx([0, 3 / 5])


def test_a_tail_on_the_edge_of_a_fourth_moment_is_left_out():
    with pytest.warns(symlr.SymlrWarning, match="only just"):
        assert derived("z + w", noise="student(nu)").vary(nu=[4], transform="y").rows[0]["information"] is None


@pytest.mark.parametrize(
    ("formula", "noise", "ranges", "message"),
    [
        ("z + w", "normal(0, s)", {"s": (0, 1)}, "without bound near s = 0,"),
        ("z + w", "normal(0, s)", {"s": (-1, 1)}, "without bound near s = 0,"),
        ("z + w", "normal(0, s)", {"s": "0:inf"}, "without bound near s = 0,"),
        ("z + w/(a**2 - 2)", "normal", {"a": (0, 3)}, "without bound near a = 1.41421"),
        ("z + w/(a - b)", "normal", {"a": (0, 1), "b": (0.5, 2)}, "without bound"),
        ("z + w", "student(nu)", {"nu": (1, np.inf)}, r"does not fall as nu goes towards \+infinity"),
    ],
)
def test_an_information_with_no_greatest_value_is_refused(formula, noise, ranges, message):
    with pytest.raises(symlr.InputError, match=message):
        derived(formula, noise=noise).maximize(ranges)


def test_a_narrow_peak_is_not_taken_for_a_pole():
    assert derived("z + w/(1/10**8 + (a - 1)**2)").maximize(a=(0, 3)).information == pytest.approx(1e16)


@pytest.mark.parametrize("ends", [(0, np.inf), (0, 1e12), (1e-100, 1e100), (-1e308, 1e308), "-oo:oo"])
def test_a_peak_is_found_in_a_range_of_any_width(ends):
    best = derived(QUANTISER, assume="t > 0").maximize(t=ends)
    assert best.parameters["t"] == pytest.approx(0.981599, abs=1e-6)


def test_an_information_beyond_the_floats_is_rounded_and_says_so():
    fisher = derived("z + w", noise="normal(0, s)")
    with pytest.warns(symlr.SymlrWarning, match="beyond the range of floats"):
        table = fisher.vary(s=[1e-160, 1e-100, 1e160])
    assert table.information == pytest.approx([np.inf, 1e200, 0], rel=1e-9, abs=0)
    assert table.plot(Figure().subplots()).lines
    with pytest.warns(symlr.SymlrWarning, match="at an end"):
        assert fisher.maximize(s=(1e-100, 1e250)).information == pytest.approx(1e200)


def test_a_row_that_cannot_be_verified_is_left_empty(monkeypatch):
    def check(self):
        raise symlr.UndecidedError("It failed.")

    fisher = derived("z + w - a*sin(w)")
    monkeypatch.setattr("symlr.compiled.tuning.study.Derivation.check", check)
    with pytest.warns(symlr.SymlrWarning, match="At a = 1: It failed"):
        assert [row["information"] for row in fisher.vary(a=[1, 3])] == [None, pytest.approx(4)]


@pytest.mark.filterwarnings("ignore:Some information is finite", "ignore:The best")
def test_a_rate_may_be_far_beyond_what_a_fresh_derivation_can_sum():
    counts = symlr.derive(likelihood="poisson(exp(a + w))", time_limit=10)
    assert np.log(counts.vary(a=[-700, 0, 20, 700]).information) == pytest.approx([-700, 0, 20, 700])
    assert counts.maximize(a="-inf:0").information == pytest.approx(1)
    assert counts.maximize(a="0:20").information == pytest.approx(np.exp(20))
    assert counts.maximize(a="0:1e5").parameters["a"] == pytest.approx(1e5)


@pytest.mark.filterwarnings("ignore:Some information is finite", "ignore:The best")
def test_a_steep_tail_is_no_pole():
    assert symlr.derive("sign(z + w - t)").maximize(t=(1e3, 1e5)).parameters["t"] == pytest.approx(1e3)
    assert symlr.derive("w*a*exp(-a) + z").maximize(a=(0, 1e300)).parameters["a"] == pytest.approx(1)
    with pytest.raises(symlr.InputError, match="without bound"):
        symlr.derive("w/(a - 1/3) + z").maximize(a="1/3:1")


@pytest.mark.parametrize("channel", ["(z + w)**4 - a*(z + w)", "(z + w)**3 - a*(z + w)"])
def test_arrays_give_the_information_where_preimages_meet(channel):
    engine = derived(channel, assume="a > 0").engine
    (symbol, value), *_ = engine.derivation.probe.values.items()
    route = OverPreimages(engine.analysis.information, [symbol], Scope())
    at_probe, *others = np.exp(route(np.array([float(value), 0.1, 5])))
    assert at_probe == pytest.approx(engine.derivation.information, rel=1e-9)
    assert np.isfinite(others).all()


def test_an_end_that_is_too_singular_to_bridge_gives_nan():
    x, a = sp.symbols("x a", positive=True)
    route = OverPreimages(sp.Integral(x**-a, (x, 0, 1)), [a], Scope())
    np.testing.assert_allclose(np.exp(route(np.array([0.5, 0.75]))), [2, np.nan], rtol=1e-12)
