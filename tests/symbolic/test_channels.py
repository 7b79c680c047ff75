"""Channels that are not in the reference file, against hand derivations and against binning."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from derive_support import binned_information, derived, draws, parsed, quietly, y
from scipy import integrate, optimize, special
from sympy import stats

import symlr
from symlr.precise.context import mp, precision
from symlr.printing.text import text
from symlr.symbolic.channel.build import build_model
from symlr.symbolic.channel.density import integral_over
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

# The channel, its other arguments, the index, and the score and the information as a person writes them.
BY_HAND = [
    ("z + w - tanh(w)", {"noise": "student(nu)"}, 3, "(nu + 1)*y/(3*(y**2 + nu))", "(nu + 1)/(9*(nu + 3))"),
    ("z + w - a*sin(w)", {}, 1, "(1 - a)*y", "(a - 1)**2"),
    ("abs(z + w)", {"noise": "cauchy(0, s)"}, 2, "(3*y**2 - s**2)/(y**2 + s**2)**2", "1/(4*s**4)"),
    ("abs(z + w)", {"noise": "1/cosh(z)"}, 2, "tanh(y)**2 - 1/2", "1/8"),
    ("log(abs(z + w))", {}, 2, "(exp(2*y) - 1)/2", "1/2"),
    ("(z + w)/(1 + abs(z + w))", {}, 1, "y/(1 - Abs(y))", "1"),
    ("sign(z + w)", {"noise": "uniform(-1, 1)"}, 1, "y", "1"),
    ("relu(z + w)", {"noise": "cauchy"}, 1, "Piecewise((-2/pi, Eq(y, 0)), (2*y/(y**2 + 1), True))", "1/4 + 2/pi**2"),
    ("floor(z + w)", {"noise": "laplace"}, 1, "Piecewise((-1, y <= -1), (1, True))", "1"),
    ("sign(sin(z + w))", {"noise": "laplace"}, 1, "tanh(pi/2)*y", "tanh(pi/2)**2"),
    ("z + w", {"noise": "cos(z)**2", "noise_support": "-pi/2,pi/2"}, 1, "2*tan(y)", "4"),
    ("z + w", {"noise": "gamma(a, s)"}, 1, "(1 - a)/y + 1/s", "1/(s**2*(a - 2))"),
    (
        "z + w",
        {"noise": "z**(a - 1)*(1 - z)**(b - 1)", "noise_support": "0,1"},
        1,
        "(b - 1)/(1 - y) + (1 - a)/y",
        "(a + b - 1)*(a + b - 4)*(a + b - 2)/((a - 2)*(b - 2))",
    ),
    ("z**(1 + w)", {"noise": "exponential"}, 1, "(y - 1)*log(y) - 1", "(1 - EulerGamma)**2 + pi**2/6"),
    ("z + w*z**2", {}, 1, "y*(y**2 - 2)", "7"),
    ("z + w*sin(z)", {}, 1, "y*sin(y) - cos(y)", "1"),
    ("tanh(b*(z + w))", {}, 1, "atanh(y)/b", "1"),
    ("atan((a - b)*(z + w))", {}, 1, "tan(y)/(a - b)", "1"),
    ("erf(2*(z + w))", {}, 1, "erfinv(y)/2", "1"),
    ("z + w", {"noise": "sech(z)**p"}, 1, "p*tanh(y)", "p**2/(p + 1)"),
    (None, {"likelihood": "0.7*laplace(w, 1) + 0.3*laplace(-w, 1)"}, 1, "2*sign(y)/5", "4/25"),
    (None, {"likelihood": "(1 + w*(3*y**2 - 1)/2)/2", "support": "-1,1"}, 1, "(3*y**2 - 1)/2", "1/5"),
    (None, {"likelihood": "binomial(n, sigmoid(w))"}, 1, "y - n/2", "n/4"),
    (None, {"likelihood": "gamma(2 + w, 1)"}, 1, "log(y) - 1 + EulerGamma", "pi**2/6 - 1"),
    (None, {"likelihood": "(poisson(2 + w) + poisson(2 - w))/2"}, 2, "(y - 1)*(y - 4)/8", "1/8"),
    (None, {"likelihood": "(1/2 + w)*(1/2 - w)**y", "support": "0,oo", "discrete": True}, 1, "2 - 2*y", "8"),
    (
        None,
        {"likelihood": "6*y**(1 + w)*(1 - y)**(1 - w)/(gamma(2 + w)*gamma(2 - w))", "support": "0,1"},
        1,
        "log(y) - log(1 - y)",
        "pi**2/3 - 2",
    ),
]


@pytest.mark.parametrize(("formula", "options", "index", "score", "information"), BY_HAND)
def test_results_read_as_by_hand(formula, options, index, score, information):
    fisher = quietly(formula, **options)
    assert (fisher.index, text(fisher.score), text(fisher.information)) == (index, score, information)


@pytest.mark.parametrize(
    ("options", "values", "information"),
    [
        ({"likelihood": "(1 + (a + w)*y)/2", "support": "-1,1", "assume": "-1 < a < 1"}, {"a": 0.5}, "4*log(3) - 4"),
        ({"likelihood": "(1 + r*cos(y - w))/(2*pi)", "support": "-pi,pi", "assume": "0 < r < 1"}, {"r": 0.6}, "1/5"),
        ({"likelihood": "0.7*laplace(w, 1) + 0.3*laplace(0, 2)"}, {}, "2/5 + 9*log(17/3)/140"),
    ],
)
def test_closed_forms_through_partial_fractions(options, values, information):
    fisher = quietly(**options)
    assert fisher.closed_form["information"]
    assert float(fisher.information.subs(values)) == pytest.approx(float(parsed(information)), rel=1e-12)


@pytest.mark.parametrize(
    ("options", "mean", "variance", "at_rest"),
    [
        ({"likelihood": "w*exp(w*y)/(exp(w) - 1)", "support": "0,1"}, 1 / 2, 1 / 12, 1),
        ({"likelihood": "exp(w*y)*(exp(w) - 1)/(exp(4*w) - 1)", "support": "0,3", "discrete": True}, 1.5, 1.25, 0.25),
    ],
)
def test_a_tilted_uniform_law_whose_formula_is_zero_over_zero(options, mean, variance, at_rest):
    fisher = derived(**options)
    assert (fisher.score_at(1.0), fisher.information_value) == pytest.approx((1 - mean, variance))
    assert np.exp(fisher.log_likelihood(1.0, w=[0, 1e-9])) == pytest.approx([at_rest] * 2)
    assert draws(fisher, 0, 20_000).mean() == pytest.approx(mean, rel=0.02)
    assert fisher.g(2) == pytest.approx(-variance)


def test_cancellations_in_a_row_keep_their_digits():
    with precision():
        (value,) = Probe().function([1 / (sp.exp(y) - 1) - 1 / y], y)(mp.mpf(10) ** -60)
    assert abs(value + 0.5) < 1e-20


def test_a_density_needs_no_integral_for_its_constant():
    skewed = derived("z + w", noise="exp(-z**2/2)*(1 + erf(2*z))")
    assert len(skewed.information.atoms(sp.Integral)) == 1 and not skewed.density.has(sp.Integral)
    assert skewed.log_likelihood(0.0) == pytest.approx(-np.log(2 * np.pi) / 2)
    assert quietly("z + w", noise=stats.GaussianInverse("Z", 1, 1)).information == sp.Rational(53, 2)


def test_the_mean_of_a_prior_that_ripples():
    with precision():
        x = sp.Symbol("x", real=True)
        f, line = x * sp.sin(3 * x) * sp.exp(-(x**2) / 2), Piece(-sp.oo, sp.oo, sp.S.One)
        assert integral_over(f, line, x, [], Probe()) == 3 * sp.sqrt(2 * sp.pi) * sp.exp(-sp.Rational(9, 2))


def normal(u):
    return np.exp(-(u**2) / 2)


HALVES = np.arange(-50, 50) + 0.5
# The channel and its noise, the same two in numpy, the index, and the bins: None if Y is continuous.
BINNED = [
    ("abs(floor(z + w))", "normal", lambda u: abs(np.floor(u)), normal, 1, HALVES),
    ("floor(z + w)**2", "laplace(2, 1)", lambda u: np.floor(u) ** 2, lambda u: np.exp(-abs(u - 2)), 1, HALVES),
    ("floor(log(abs(z + w)))", "normal", lambda u: np.floor(np.log(abs(u))), normal, 2, HALVES),
    ("max(abs(floor(z + w)) - 2/3, 0)/2", "normal", lambda u: abs(np.floor(u)), normal, 1, HALVES),
    ("tanh(floor(z + w))**2", "normal", lambda u: abs(np.floor(u)), normal, 1, HALVES),
    ("mod(floor(z + w), 3)", "normal", lambda u: np.floor(u) % 3, normal, 1, HALVES),
    ("sign(cos(z + w))", "student(9/2)", lambda u: np.sign(np.cos(u)), lambda u: (4.5 + u**2) ** -2.75, 2, HALVES),
    ("sign(z + w)", "exp(z**2 - z**4)", np.sign, lambda u: np.exp(u**2 - u**4), 1, HALVES),
    ("mod(z + w + 3/2, 3)", "normal", lambda u: (u + 1.5) % 3, normal, 1, None),
    ("max(sin(z + w), 0)", "normal", lambda u: np.maximum(np.sin(u), 0), normal, 1, None),
    (
        "relu((z + w)**4 - 3*(z + w)**2/2 - z - w)",
        "normal",
        lambda u: np.maximum(u**4 - 1.5 * u**2 - u, 0),
        normal,
        1,
        None,
    ),
    ("abs(abs(z + w) - 1)", "normal", lambda u: abs(abs(u) - 1), normal, 2, None),
    ("(z + w)*(1 + erf((z + w)/sqrt(2)))/2", "normal", lambda u: u * special.ndtr(u), normal, 1, None),
    ("(z + w)*sin(z + w)", "normal(0, 3/4)", lambda u: u * np.sin(u), lambda u: normal(u / 0.75), 2, None),
    ("z + w + 2*sin(z + w)", "normal(1, 1/2)", lambda u: u + 2 * np.sin(u), lambda u: normal(2 * u - 2), 1, None),
]


@pytest.mark.parametrize(("formula", "noise", "h", "density", "index", "edges"), BINNED, ids=[b[0] for b in BINNED])
def test_information_against_binning(formula, noise, h, density, index, edges):
    fisher = derived(formula, noise=noise)
    reach = 25
    if edges is None:
        edges, reach = np.unique(h(np.linspace(-6, 6, 1201) + 1e-4)), 7
    assert fisher.index == index
    # Binning loses a little, and the grid and the finite difference are good to about a thousandth.
    assert binned_information(h, density, index, edges, reach) == pytest.approx(fisher.information_value, rel=4e-3)


def test_score_of_a_map_that_turns_without_end():
    fisher = derived("z + w + 2*sin(z + w)", noise="normal(1, 1/2)")
    roots = [float(mpmath.findroot(lambda u: u + 2 * mpmath.sin(u) - 3, start)) for start in (1, 3.3, 5)]
    weights = [normal(2 * u - 2) / abs(1 + 2 * np.cos(u)) for u in roots]
    assert fisher.score_at(3.0) == pytest.approx(np.average(4 * (np.array(roots) - 1), weights=weights), rel=1e-9)
    assert r"\sum_{u \,:\, u + 2 \sin(u) = y}" in fisher.latex()


def test_a_far_root_of_a_map_with_level_points():
    far = -711684905.5390418
    root = float(derived("z + w + sin(z + w)").score.subs(y, far))
    assert root + np.sin(root) == pytest.approx(far, abs=1e-6)


def test_slow_sums_under_heavy_tails():
    # A wrapped Student law with three degrees has the Fourier coefficients (1 + √3 n) exp(-√3 n).
    n, angle = np.arange(1, 40)[:, None], (np.arange(200) + 0.5) * 2 * np.pi / 200
    terms = (1 + 3**0.5 * n) * np.exp(-(3**0.5) * n)
    density, slope = 1 + 2 * (terms * np.cos(n * angle)).sum(0), 2 * (n * terms * np.sin(n * angle)).sum(0)
    fisher = derived("mod(z + w, 2*pi)", noise="student(3)")
    assert fisher.closed_form["score"]
    assert fisher.information_value == pytest.approx(np.mean(slope**2 / density), rel=1e-12)
    np.testing.assert_allclose(fisher.score_at(angle), slope / density, rtol=1e-9)
    np.testing.assert_allclose(fisher.log_likelihood(angle), np.log(density / (2 * np.pi)), atol=1e-10)


def test_a_sum_whose_terms_fall_like_a_stretched_exponential():
    edges, density = np.cbrt(np.arange(-(10**5), 10**5) + 0.5), lambda u: np.exp(-abs(u)) / 2
    tails = np.where(edges < 0, density(edges), -density(edges))  # the distribution function, less 1 above zero
    masses = np.diff(tails) + np.diff(np.heaviside(edges, 0))
    expected = np.sum(np.diff(density(edges)) ** 2 / masses)
    fisher = derived("floor((z + w)**3 + 1/2)", noise="laplace")
    assert fisher.information_value == pytest.approx(expected, rel=1e-12)


def test_a_gumbel_tail_that_is_paired_with_the_bulk():
    """Under u/(1 + u²) the partner of u is 1/u, and exp(-exp(-u)) soon lies below any precision."""

    def both(u):
        v = np.array([u, max(1 / u, -50)])
        weights = np.exp(-v - np.exp(-v)) * [1, 1 / u**2]
        return weights @ -np.expm1(-v), weights.sum()

    expected = sum(integrate.quad(lambda u: both(u)[0] ** 2 / both(u)[1], *half)[0] for half in ((-1, 0), (0, 1)))
    fisher = derived("(z + w)/(1 + (z + w)**2)", noise="gumbel")
    assert fisher.information_value == pytest.approx(expected, rel=1e-9)
    assert fisher.score_at(-1e-6) == pytest.approx(np.divide(*both(-1e-6)), rel=1e-8)


def test_every_branch_of_a_periodic_map_closes_its_sum_under_cauchy_noise():
    fisher = derived("(sin(z + w) + 1/2)/(1 + (sin(z + w) + 1/2)**2)", noise="cauchy(-1, 2)")
    assert not fisher.score.has(sp.Sum)
    # The wrapped law is a Poisson kernel. Fine bins of the outputs lose almost nothing.
    u = (np.arange(10**6) + 0.5) * 2 * np.pi / 10**6
    below, v = np.cosh(2) - np.cos(u + 1), np.sin(u) + 0.5
    bins = np.searchsorted(np.linspace(-0.4, 0.5, 1000)[1:-1], v / (1 + v**2))
    mass, change = np.bincount(bins, 1 / below), np.bincount(bins, np.sin(u + 1) / below**2)
    assert np.sum(change**2 / mass) / mass.sum() == pytest.approx(fisher.information_value, rel=1e-3)


def test_a_kink_whose_image_lies_beside_a_turning_value_is_no_moving_edge():
    plain, relabelled = (
        derived(outer.format("(z + w)*exp(-(z + w)**2)"), noise="laplace(3/4, 3/2)") for outer in ("{}", "abs({} - 1)")
    )
    assert relabelled.information_value == pytest.approx(plain.information_value, rel=1e-12)


def test_an_atom_that_meets_a_far_step_is_a_special_value():
    fisher = derived("a*floor(z + w)/(1 + (a*floor(z + w))**2)", assume="19/40 < a < 21/40")
    assert [condition["when"] for condition in fisher.conditions] == ["a = 1/2"]  # steps 1 and 4 then give 2/5


def test_atoms_closer_than_the_working_precision_are_not_merged():
    formula = "tanh(sign(z + w) + sign(z + w - 1) + 200)"
    assert len(Derivation(symlr.Channel(formula).statement, Probe(), 1).strata) == 3
    with pytest.raises(symlr.UndecidedError, match="failed its checks"):  # no rounded y tells them apart
        symlr.derive(formula)


def test_steps_that_crowd_towards_a_limit_pass_the_checks():
    crowded = derived("log(1 + (exp(-floor(z*(1 + w) + 2/3)**2) - 1)**2)", noise="cauchy(0, 3/4)")
    plain = derived("abs(floor(z*(1 + w) + 2/3))", noise="cauchy(0, 3/4)")
    assert crowded.information_value == pytest.approx(plain.information_value, rel=1e-12)


def test_a_periodic_map_under_a_mixture_of_two_scales():
    u = (np.arange(4000)[:, None] + 0.5) * np.pi / 4000 - np.pi / 2
    turns = 2 * np.pi * np.arange(-8, 9)
    v = np.hstack([u + turns, np.pi - u + turns])
    parts = [(share * normal(v / s) / (s * np.sqrt(2 * np.pi)), s) for share, s in ((0.9, 1), (0.1, 3))]
    mass, change = sum(p for p, _ in parts), sum(p * (v * (v + 1) / s**2 - 1) for p, s in parts)
    expected = np.sum(change.sum(axis=1) ** 2 / mass.sum(axis=1)) * np.pi / 4000
    fisher = derived("sin(z*exp(w) + w)", noise="9/10*normal(0, 1) + normal(0, 3)/10")
    assert fisher.information_value == pytest.approx(expected, rel=1e-9)


def test_a_map_that_is_periodic_in_a_fraction():
    nodes, weights = np.polynomial.legendre.leggauss(200)
    levels = 1.5 * (nodes[:, None] + 1) + 3 * np.arange(-5, 5)
    u = optimize.newton(lambda u: u + u / (1 + u**2) - levels, levels, tol=1e-13)
    mass = normal(u) / np.sqrt(2 * np.pi) / (1 + (1 - u**2) / (1 + u**2) ** 2)
    expected = 1.5 * weights @ ((u * mass).sum(axis=1) ** 2 / mass.sum(axis=1))
    fisher = derived("mod((z + w)*(2 + (z + w)**2)/(1 + (z + w)**2), 3)")
    assert fisher.information_value == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("scale", ["1 + w", "exp(w)", "1/(1 - w)"])
def test_a_map_that_is_periodic_in_a_power_of_the_scaled_noise(scale):
    nodes, weights = np.polynomial.legendre.leggauss(100)
    root = (nodes + 1) / 2  # of y, since the density has a pole at y = 0
    levels = root[:, None] ** 2 + np.arange(6)
    u = np.sqrt(np.expm1(levels))
    mass = normal(u) / np.sqrt(2 * np.pi) * np.exp(levels) / u
    expected = (root * weights) @ (((u**2 - 1) * mass).sum(axis=1) ** 2 / mass.sum(axis=1))
    fisher = derived(f"mod(log(1 + (z*({scale}))**2), 1)")
    assert fisher.information_value == pytest.approx(expected, rel=1e-10)


def test_the_range_of_a_wave_of_a_fraction():
    fraction = "(z + w + 1/2)/(1 + (z + w + 1/2)**2)"  # within ±1/2, where the cosine loses its sign and no more
    waved, plain = derived(f"sigmoid(cos({fraction}) + 1)"), derived(f"abs({fraction})")
    assert waved.information_value == pytest.approx(plain.information_value, rel=1e-12)


@pytest.mark.parametrize(
    ("formula", "plain", "noise"),
    [
        ("cos(1/(3 - (z + w)**3))", "z + w", "beta(4, 4)"),  # it oscillates only where the noise cannot fall
        ("cos(1/(3 - z**3*exp(3*w)))", "z*exp(w)", "beta(4, 4)"),
        ("(1 + 1/(z + w)**2)**((z + w)**2)", "abs(z + w)", "normal"),
        ("(1 + exp(-z - w))**exp(z + w)", "z + w", "normal"),
    ],
)
def test_a_map_with_an_awkward_far_end_only_relabels(formula, plain, noise):
    expected = quietly(plain, noise=noise).information_value
    assert quietly(formula, noise=noise).information_value == pytest.approx(expected, rel=1e-12)


def test_high_orders_of_an_atom_whose_sums_are_too_long_to_multiply_out():
    model = build_model(symlr.Channel("sign(mod(log(1 + (z + w - 1/4)**2), 3) - 1)").statement, Probe())
    assert not model.strata[0].g(11).free_symbols


def test_information_that_only_rare_steps_carry():
    edge = mpmath.mpf(10)  # each edge of the step is ten widths from the centre
    expected = 2 * (20 * mpmath.npdf(edge)) ** 2 / mpmath.ncdf(-edge)
    assert derived("floor(z + w)", noise="normal(1/2, 1/20)").information_value == pytest.approx(
        float(expected), rel=1e-12, abs=0
    )


def test_sympy_stats_variables():
    nu, w = sp.Symbol("nu", positive=True), sp.Symbol("w")
    assert symlr.derive(stats.StudentT("T", nu) + w).information == (nu + 1) / (nu + 3)
    assert symlr.derive("z*exp(w)", noise=stats.Weibull("W", 1, nu)).information == nu**2
    assert symlr.derive(likelihood=stats.Normal("G", w, 2)).score == y / 4
    quarter = sp.Rational(1, 4)
    assert (
        symlr.derive(likelihood=stats.FiniteRV("F", {-1: quarter - w, 0: 2 * quarter, 2: quarter + w})).information == 8
    )
    assert symlr.derive(likelihood=stats.NegativeBinomial("N", 3, 2 * quarter + w)).information == 24
    with pytest.raises(symlr.UndecidedError, match="derivative of zeta"):
        symlr.derive(likelihood=stats.Zeta("Z", 4 + w))
    with pytest.raises(symlr.InputError, match="only as a sum"):
        symlr.derive(stats.UniformSum("U", 4) + w)


@pytest.mark.parametrize(
    ("formula", "options", "conditions"),
    [
        ("z + w - a*sin(w)", {}, {"a = 1": "the index is 3"}),
        ("abs(z + w)", {"noise": "normal(mu, 1)"}, {"mu = 0": "the index is 2"}),
        ("z + a*w + b*w**2", {}, {"a = 0": "the index is 2", "a = 0 and b = 0": "there is no Fisher index"}),
        ("z + w", {"noise": "exp(-abs(z)**p)"}, {"p <= 1/2": "the information is infinite"}),
        (
            None,
            {"likelihood": "(1 + (a + w)*y)/2", "support": "-1,1", "assume": "-1 < a < 1"},
            {"a = 0": "the index is 1, but derive again"},
        ),
        ("z + w", {"noise": "(1 + z**2)**-p"}, {"p <= 1/2": "the density has infinite mass"}),
        (
            "z + w",
            {"noise": "(1 - z**2)**p", "noise_support": "-1,1"},
            {"p <= 1": "the information is infinite", "p = 0": "there is no Fisher index"},
        ),
        ("abs(z + w)", {"noise": "exp(-abs(z)**p)"}, {"p <= 3/2": "the information is infinite"}),
        (
            "sign(sin(z + w))",
            {"noise": "normal(m, 1)"},
            dict.fromkeys(["m = pi/2", "m = 3*pi/2"], "the index is 2, as"),
        ),
    ],
)
def test_conditions(formula, options, conditions):
    found = {case["when"]: case["then"] for case in quietly(formula, **options).conditions}
    assert found.keys() == conditions.keys()
    assert all(found[when].startswith(then) for when, then in conditions.items())


def test_an_unknown_sign_is_asked_for():
    with pytest.raises(symlr.InputError, match="assume='t > 0'"):
        symlr.derive("heaviside(abs(z + w) - t)")
    with pytest.raises(symlr.InputError, match="--set n=2"):
        symlr.derive("z + w**n")
    clipped = symlr.derive("min(max(z + w, a), b)", noise="logistic", assume="a < b")
    assert not clipped.score.has(sp.Min)
    assert clipped.score.subs({y: 0, "a": 0, "b": 1}) == parsed("-1/2")


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("z*(1 + w)", {"noise": "uniform(-1, 1)"}, "moves with w"),
        ("z + w", {"noise": "gamma(2, 1)"}, "diverges at y = 0"),
        ("z**3 + w", {}, "information is infinite"),
        ("max(z, w)", {}, "atom at w"),
        ("z*w", {}, "atom at 0"),
        ("floor(z + w)", {"noise": "exponential"}, "impossible at w = 0"),
        ("mod(z + w, 1)", {"noise": "uniform(0, 1)"}, "does not depend on w"),
        ("sign(mod(z + w, 3))", {"noise": "cauchy"}, "Y is 1 with probability 1"),
        ("sign(mod((z + w)**2, 3))", {}, "Y is 1 with probability 1"),
        ("z + w*abs(w)", {}, "no derivative of order 2"),
        (None, {"likelihood": "(laplace(w, 1) + laplace(-w, 1))/2"}, r"scales as \|w\|\*\*3"),
        (None, {"likelihood": "bernoulli(w**2)"}, "degenerate"),
        (None, {"likelihood": "(1 - w**2)*normal(0, 1) + w**2*normal(0, 3)"}, "diverges at y = oo"),
    ],
)
def test_channels_outside_the_theory(formula, options, reason):
    with pytest.raises(symlr.IrregularChannelError, match=reason):
        symlr.derive(formula, **options)


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("z + w**13", {}, "Raise max_order"),
        ("sign(sin((z + w)**2) + sin(z + w))", {}, "cannot list its preimages"),
        ("cos(floor(z + w))", {}, "does not tell its step"),
    ],
)
def test_channels_beyond_the_limits(formula, options, reason):
    with pytest.raises(symlr.UndecidedError, match=reason):
        symlr.derive(formula, **options)


def test_a_wild_score_gets_a_warning_and_can_be_sampled():
    with pytest.warns(symlr.SymlrWarning, match="fourth moment"):
        fisher = symlr.derive("z + w", noise="(1 - z**2)**3", noise_support="-1,1")
    assert np.var(draws(fisher, 0, 100_000)) == pytest.approx(1 / 9, rel=0.02)
