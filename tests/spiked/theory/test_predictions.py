import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special, stats
from spiked_support import PAPER_PRIOR, STUDENT, fisher, model

import symlr
from symlr.api.spiked.statistics import Transform

CASES = json.loads((Path(__file__).parents[2] / "reference" / "predictions.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reference_predictions(case):
    table = model(case["channel"], case["prior"], case["noise"]).predict([row["gamma"] for row in case["rows"]])
    for found, wanted in zip(table.rows, case["rows"], strict=True):
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=1e-7)
    for name, wanted in case["thresholds"].items():
        assert table.thresholds[name] == (wanted and pytest.approx(wanted, rel=1e-6))
    assert float(table.spectral_formula) == pytest.approx(table.thresholds.spectral, rel=1e-12)


def test_published_thresholds_of_the_sparse_rademacher_prior():
    found = model(prior="sparse_rademacher(0.08)").thresholds()
    ratios = [1 / (0.08 * found[name]) ** 2 for name in ("algorithmic", "information", "spinodal")]
    assert ratios == pytest.approx([0.981, 1.029, 1.041], abs=5e-4)


@pytest.mark.parametrize(
    ("prior", "grid", "rho"),
    [
        ("sparse_rademacher", "0.08,0.12", 0.0964),
        ("bernoulli", "0.02,0.06", 0.0414),
        ("gauss_bernoulli", "0.2,0.3", 0.2722),
    ],
)
def test_published_tricritical_points(prior, grid, rho):
    table = symlr.phases(fisher("z + w"), prior=f"{prior}(rho)", vary=f"rho={grid}")
    assert table.tricritical.rho == pytest.approx(rho, abs=5e-5)
    assert [row["information"] is None for row in table.rows] == [False, True]
    if prior == "sparse_rademacher":
        assert table.tricritical.delta == pytest.approx(0.00894, abs=5e-6)


def test_phases_over_a_parameter_of_the_channel():
    table = symlr.phases(model(noise="student(nu)"), vary={"nu": [1, 5]})
    assert table.spectral == pytest.approx([2**0.5, (8 / 6) ** 0.5])
    assert table.tricritical is None
    assert [row["data_spectral"] for row in table.rows] == [None, pytest.approx((5 / 3) ** 0.5)]


def test_phases_and_fixed_points_across_a_first_order_transition():
    sparse = model(prior="sparse_rademacher(0.05)")
    assert list(sparse.predict([15, 17.1, 18.5, 21]).phase) == ["impossible", "impossible", "hard", "easy"]
    points = sparse.fixed_points(18.5)
    assert list(points.stable) == [True, False, True]
    for overlap in points.overlap:
        assert sparse.trajectory(18.5, steps=1, start=overlap).overlap[1] == pytest.approx(overlap, abs=1e-10)
    assert points.free_energy == pytest.approx(
        sparse.parts.signal().theory.potential(18.5**2, points.overlap), abs=1e-12
    )
    assert points.free_energy[1] < 0
    sides = [sparse.trajectory(18.5, steps=300, start=points.overlap[1] * f).overlap[-1] for f in (0.99, 1.01)]
    assert sides == pytest.approx(points.overlap[::2], abs=1e-6)
    assert np.ptp(sparse.fixed_points(sparse.thresholds().information).free_energy[::2]) < 1e-10


def test_atoms_on_two_scales_give_two_transitions_that_iteration_confirms():
    two = model(prior="{0: 0.999 - 1e-5, 1: 0.001, 4: 1e-5}")
    transitions = two.thresholds().transitions
    assert len(transitions) == 2
    assert list(two.fixed_points(148).stable) == [True, False, True, False, True]
    for transition in transitions:
        below, above = (two.trajectory(transition.spinodal * f, steps=500, start=1).overlap[-1] for f in (0.999, 1.001))
        assert above > below + 0.05


@pytest.mark.parametrize(
    ("prior", "support", "index", "law"),
    [
        ("laplace(1/2, 1)", None, 1, stats.laplace(0.5)),
        ("x**2*(1 - x)", "0,1", 3, stats.beta(3, 2)),
        ("uniform(-1, 2)", None, 2, stats.uniform(-1, 3)),
    ],
)
def test_a_density_matches_a_plain_grid(prior, support, index, law):
    spiked = model({1: "z + w", 2: "abs(z + w)", 3: "z + w**3"}[index], prior, prior_support=support)
    x = np.linspace(*law.ppf([1e-12, 1 - 1e-12]), 3001)
    x, (g, weights) = (x[1:] + x[:-1]) / 2, np.polynomial.hermite_e.hermegauss(21)
    mass, power = law.pdf(x) / law.pdf(x).sum(), x**index
    gamma = 1.2 * spiked.thresholds().spectral
    q = spiked.predict(gamma).overlap[0] * (mass @ power**2)
    a = gamma ** (2 * index) * spiked.fisher.information_value * q
    fields = np.linspace(a * power.min() - 9 * a**0.5, a * power.max() + 9 * a**0.5, 1501)
    means = special.softmax(fields[:, None] * power - a * power**2 / 2 + np.log(mass), axis=1) @ power
    assert (mass * power) @ np.interp(a * power[:, None] + a**0.5 * g, fields, means) @ weights / weights.sum() == (
        pytest.approx(q, rel=1e-3)
    )
    drawn = spiked.parts.signal().sample(20_000, np.random.default_rng(0))[0][:, 0]
    assert stats.kstest(drawn, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("prior", ["rademacher", "gauss_bernoulli(0.1)", "laplace", "uniform(0, 1)", "poisson(2)"])
def test_denoisers_are_derivatives_and_stay_finite(prior):
    (scalar,) = model(prior=prior).parts.signal().priors
    b = np.linspace(-4, 4, 9)
    below, here, above = (scalar.posterior(1.3, b + step) for step in (-1e-4, 0, 1e-4))
    assert (above.log_partition - below.log_partition) / 2e-4 == pytest.approx(here.mean, abs=1e-6)
    assert (above.mean - below.mean) / 2e-4 == pytest.approx(here.variance, abs=1e-6)
    for a in (1e-12, 1.0, 1e12):
        assert np.isfinite(scalar.posterior(a, np.array([-1e30, -1e6, 0, 1e6, 1e30]))).all()


@pytest.mark.parametrize("seed", range(20))
def test_errors_are_ordered_and_information_integrates_the_mmse(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(np.arange(-6, 7), rng.integers(2, 5), replace=False)
    weights = {int(value): int(rng.integers(1, 61)) for value in values}
    ratio, aspect = rng.uniform(0.3, 3), [None, 0.4, 3][seed % 3]
    total = sum(weights.values())
    spiked = model(prior={value: sp.Rational(weight, total) for value, weight in weights.items()}, aspect=aspect)
    m2, gamma = (
        sum(value**2 * weight for value, weight in weights.items()) / total,
        ratio * spiked.thresholds().spectral,
    )
    table = spiked.predict(gamma * np.sqrt([1 - 1e-5, 1, 1 + 1e-5]))
    assert (table.mmse <= table.amp + 1e-12).all()
    assert (table.amp <= table.denoised_pca + 1e-12).all()
    assert (table.denoised_pca <= table.linearised_amp + 1e-12).all()
    slope = (table.mutual_information[2] - table.mutual_information[0]) / (2e-5 * gamma**2)
    assert slope / m2**2 == pytest.approx(table.mmse[1] * (aspect / 2 if aspect else 1 / 4), abs=1e-6)


@pytest.mark.parametrize("seed", range(15))
def test_no_transform_beats_the_score(seed):
    channel = [("abs(z + w)", None), ("z + w", "logistic"), ("relu(z + w)", None)][seed % 3]
    form = ["tanh({a}*y)", "min(y, {a})", "y + {a}*y**2", "sign(y - {a})", "atan(y + {a})"][seed % 5]
    a = np.random.default_rng(seed).choice(["1/4", "1/2", "1", "2"])
    spiked = model(channel[0], PAPER_PRIOR, channel[1])
    transform = Transform(spiked.fisher, form.format(a=a))
    assert 0 < transform.information <= spiked.fisher.information_value * (1 + 1e-12)


def test_efficiencies_by_formula_and_by_quadrature():
    assert sp.simplify(model().efficiency("sign(y)").efficiency_exact - 2 / sp.pi) == 0
    assert model(noise="logistic").efficiency("tanh(y/2)").efficiency == pytest.approx(1, abs=1e-12)
    mean, square, slope = (
        integrate.quad(lambda y, f=f: 2 * f(y) * stats.norm.pdf(y), 0, 12)[0]
        for f in (np.tanh, lambda y: np.tanh(y) ** 2, lambda y: np.tanh(y) * (y**2 - 1) / 2)
    )
    assert model("abs(z + w)", PAPER_PRIOR).efficiency("tanh(y)").efficiency == pytest.approx(
        2 * slope**2 / (square - mean**2)
    )
    assert model().predict(2, transform="-y").transform_outlier[0] == pytest.approx(-2.5)


def test_transforms_that_fail_say_why():
    with pytest.warns(symlr.SymlrWarning, match="own index 2.*exponent 1/4"):
        table = model().predict(3, transform="y**2")
    assert (table.transform.index, table.transform_pca[0], table.thresholds.transform_spectral) == (2, 2, None)
    with pytest.warns(symlr.SymlrWarning, match="fourth moment"):
        assert model(noise="student(3)").predict(9, transform="y").transform_pca[0] == 2
    for transform, message in (("log(y)", "not a real number"), ("3", "one value"), ("a*y", "holds a")):
        with pytest.raises(symlr.InputError, match=message):
            model().efficiency(transform)


def test_the_spectral_threshold_as_a_formula():
    spiked = model(noise="student(nu)", prior="sparse_rademacher(rho)")
    nu, rho = sp.symbols("nu rho")
    assert sp.simplify(spiked.spectral_formula**2 - (nu + 3) / ((nu + 1) * rho**2)) == 0
    assert r"\nu" in spiked.latex()
    for options in ({"rank": 2}, {"aspect": 3, "missing": 0.2, "column_prior": "uniform(0, 1)"}):
        other = model(prior="bernoulli(0.4)", **options)
        snr = other.parts.signal().spikes.threshold
        assert float(other.spectral_formula) == pytest.approx((snr / (1 - other.missing)) ** 0.5)


@pytest.mark.parametrize(
    ("gamma", "n", "wanted"), [(1.3, 1000, 0.04951332), (1.3, 4000, 0.03723551), (1, 1000, 0.11106182)]
)
def test_finite_size_values(gamma, n, wanted):
    assert model("abs(z + w)", PAPER_PRIOR).predict(gamma, n=n).amp_finite[0] == pytest.approx(wanted, abs=1e-7)


@pytest.mark.parametrize(
    ("spiked", "gamma"),
    [
        (lambda: model(*STUDENT[:1], "rademacher", STUDENT[1]), 1.8),
        (lambda: model("sign(z + w)", "uniform(0, 2)", aspect=2, missing=0.3), 1.5),
        (lambda: model(likelihood="poisson(exp(w))", prior="gauss_bernoulli(0.5)"), 4),
        (lambda: model(likelihood="normal(w, 1 + w**2)"), 1.5),
    ],
)
def test_the_finite_size_prediction_tends_to_the_limit(spiked, gamma):
    table = spiked().predict(gamma, n=10**10)
    assert table.amp_finite[0] == pytest.approx(table.amp[0], abs=1e-4)


def test_warnings_about_the_model():
    with pytest.warns(symlr.SymlrWarning, match="trivial"):
        assert model("abs(z + w)").predict(1).mmse[0] == 0
    with pytest.warns(symlr.SymlrWarning, match="unbounded"):
        model("abs(z + w)", "normal")
    with pytest.warns(symlr.SymlrWarning, match="expansion in w means little"):
        assert model(likelihood="bernoulli(sigmoid(w))", prior="normal").predict(30, n=200).amp_finite[0] > 0.3
    with pytest.warns(symlr.SymlrWarning, match="outside the domain"):
        assert model(likelihood="bernoulli(0.1 + w)").predict(2, n=100).rows[0]["amp_finite"] is None


def test_check_values_of_rectangles_and_higher_rank():
    table = model("z + w**3", aspect=2).predict(1.05)
    assert (table.overlap[0], table.column_overlap[0]) == pytest.approx((0.64836013, 0.50644551), abs=1e-7)
    rectangle = model("abs(z + w)", "bernoulli(0.3)", column_prior="{1: 1/2, 2: 1/2}", aspect=0.5)
    assert rectangle.predict(1.2).mmse[0] == pytest.approx(0.46895617, abs=1e-7)
    assert model(prior="communities(3)").predict(4).mmse[0] == pytest.approx(0.55110473, abs=1e-7)
    assert model("abs(z + w)", rank=2).predict(1).mmse[0] == pytest.approx(0.30876134, abs=1e-7)


def test_communities_have_a_first_order_transition_from_five_on():
    four, five = (model(prior=f"communities({r})").thresholds() for r in (4, 5))
    assert (four.spectral, four.information) == (pytest.approx(4), None)
    assert five.spinodal < five.information < five.algorithmic == pytest.approx(5)


def test_results_pickle():
    spiked = model(prior="bernoulli(0.02)")
    table = spiked.predict([30, 40])
    assert pickle.loads(pickle.dumps(table)).to_dict() == table.to_dict()
    assert pickle.loads(pickle.dumps(spiked)).thresholds() == table.thresholds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "{1: 1/2, 2: 1/3}"}, "sum to 5/6"),
        ({"prior": "bernoulli(2)"}, "between 0 and 1"),
        ({"prior": "rademaker"}, "rademacher"),
        ({"prior": "bernoulli(rho)"}, "rho has no value"),
        ({"noise": "student(nu)"}, "nu has no value"),
        ({"prior": "cauchy"}, "no finite moment"),
        ({"prior": "{0: 1}"}, "no signal"),
        ({"prior": None}, "needs a prior"),
        ({"prior": "communities(3)", "rank": 2}, "has rank 3"),
        ({"missing": 1}, "below 1"),
        ({"aspect": 0}, "aspect"),
    ],
)
@pytest.mark.filterwarnings("ignore:The problem is trivial")
def test_bad_models_are_refused(options, message):
    with pytest.raises(symlr.InputError, match=message):
        model(**options).predict(1)


@pytest.mark.parametrize("gamma", [-1, float("nan"), [], "1:2", 1e200, None])
def test_bad_strengths_are_refused(gamma):
    with pytest.raises(symlr.InputError, match="gamma"):
        model().predict(gamma)


def test_a_tricritical_point_at_zero_overlap_is_exact():
    # For a centred prior the transition turns first-order where m₃² = 2 m₂³.
    table = symlr.phases(model(prior="{1 - p: p, -p: 1 - p}"), vary="p=0.1,0.3")
    assert (table.tricritical.p, table.tricritical.gamma) == pytest.approx((1 / 2 - 12**-0.5, 6), rel=1e-7)


def test_heavy_tailed_data_have_no_predicted_top_eigenvalue():
    (heavy,), (light,) = (model(noise=noise).predict(0.5) for noise in ("student(3)", "student(5)"))
    assert (heavy["data_pca"], heavy["data_outlier"], heavy["data_eigengap"]) == (2, None, None)
    assert (light["data_pca"], light["data_outlier"], light["data_eigengap"]) == (2, 2, 0)
