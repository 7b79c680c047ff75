"""The methods of a result, and the limits on deriving."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
import sympy as sp
from derive_support import derived, draws, parsed, quietly, w, y

import symlr
from symlr.symbolic.channel import strata
from symlr.symbolic.fisher import information
from symlr.symbolic.limits import worker
from symlr.symbolic.limits.deadline import time_limit


def test_higher_orders_are_derivatives_of_the_density():
    fisher = derived("abs(z + w)")
    assert fisher.g(8) == -272 * y**8  # the eighth derivative of log cosh(w y)
    assert (fisher.g(1), fisher.coefficient(1), fisher.coefficient(4)) == (0, 0, sp.Rational(35, 48))
    relu = derived("relu(z + w)")
    for point in (0, 2):
        direct = sp.log(relu.density.subs(y, point)).diff(w, 3).subs(w, 0)
        assert float(relu.g(3).subs(y, point)) == pytest.approx(float(direct), abs=1e-14)


@pytest.mark.parametrize(
    ("formula", "noise", "density", "order", "point"),
    [
        ("floor(z + w)", "normal", lambda y, w: mpmath.ncdf(w - y) - mpmath.ncdf(w - y - 1), 4, 50),
        ("z + w", "exp(-z**2/2)*(1 + erf(2*z))", lambda y, w: mpmath.npdf(y - w) * mpmath.erfc(2 * (w - y)), 2, -20),
        (
            "abs(z + w)",
            "exp(-z)*erfc(-z)",
            lambda y, w: sum(mpmath.exp(-u) * mpmath.erfc(-u) for u in (y - w, -y - w)),
            1,
            600,
        ),
    ],
)
def test_tails_in_which_erf_and_tanh_have_levelled_off(formula, noise, density, order, point):
    with mpmath.workdps(50):
        expected = float(mpmath.diff(lambda signal: mpmath.log(density(point, signal)), 0, order))
    assert derived(formula, noise=noise).g_at(point, order=order) == pytest.approx(expected, rel=1e-9)


def test_higher_orders_of_a_quantiser_keep_its_probability_whole():
    assert not any(isinstance(power.base, sp.erf) for power in derived("floor(z + w)").g(3).atoms(sp.Pow))


def test_draws_past_the_range_of_float32_stay_finite():
    assert np.isfinite(draws(derived("exp(z + w)", noise="normal(0, 50)"), 0, 1000, np.float32)).all()


def test_an_order_that_does_not_exist_is_refused():
    with pytest.raises(symlr.IrregularChannelError, match="order 3"):
        derived("z + w + abs(w)**3").g(3)
    with pytest.raises(symlr.InputError, match="between 1 and 32"):
        derived("z + w").g(33)


def test_coefficients_carry_their_divergence():
    coefficient = quietly("z + w", noise="gamma(a)").coefficient(3)  # g_3 = -2 (a - 1)/y**3
    assert not coefficient.has(sp.gamma)
    assert [coefficient.subs("a", a) for a in (3, 6, 8)] == [sp.oo, sp.oo, sp.Rational(49, 9) / 5040]
    assert quietly("z + w", noise="gamma(3)").coefficient(2) == sp.oo


def test_density_of_a_map_whose_branches_move():
    fisher = derived("z + w*sin(z)")
    root = mpmath.findroot(lambda u: u - mpmath.sin(u) / 2 - 1, 1)
    expected = mpmath.npdf(root) / (1 - mpmath.cos(root) / 2)
    assert float(fisher.density.subs(w, -sp.S.Half).subs(y, 1)) == pytest.approx(float(expected), rel=1e-12)
    assert fisher.log_likelihood(1.0, w=-0.5) == pytest.approx(float(mpmath.log(expected)), rel=1e-10)


def test_digits_of_a_sum_and_of_an_integral():
    with mpmath.workdps(60):
        steps = (
            (mpmath.npdf(n) - mpmath.npdf(n + 1)) ** 2 / (mpmath.ncdf(-n) - mpmath.ncdf(-n - 1)) for n in range(20)
        )
        assert derived("floor(z + w)").evaluate(50) == mpmath.nstr(2 * sum(steps), 50, strip_zeros=False)
        mixture = mpmath.quad(lambda u: (u - mpmath.tanh(u)) ** 2 * mpmath.npdf(u - 1), mpmath.linspace(-15, 17, 9))
        fisher = derived("z + w", noise="normal(-1, 1)/2 + normal(1, 1)/2")
        assert fisher.evaluate(35) == mpmath.nstr(mixture, 35, strip_zeros=False)
    assert float(fisher.information) == pytest.approx(float(mixture), rel=1e-14)
    assert mpmath.mp.dps == 15


def test_subs_derives_again():
    fisher = derived("z + w - a*sin(w)", noise="student(nu)")
    special = fisher.subs(a=1, nu="2*k")
    assert (fisher.index, special.index) == (1, 3)
    assert sp.simplify(special.information - parsed("(2*k + 1)/(36*(2*k + 3))")) == 0
    with pytest.raises(symlr.InputError, match="a and nu have no value"):
        fisher.compile()


def test_zero_is_decided_by_proof_or_by_numbers():
    assert derived("abs(z + w)").vanishing == {1: "proof"}
    hidden_zero = derived("z + w*(atan(1/2) + atan(1/3) - pi/4) + w**2")
    assert (hidden_zero.index, hidden_zero.vanishing) == (2, {1: "numerical"})
    assert derived("z + w/10**60 + w**2").index == 1


def test_compiled_functions_keep_shape_and_type():
    score = derived("abs(z + w)").compile()
    assert score(np.array([[0, 255]], np.uint8)).tolist() == [[-0.5, 32512.0]]
    assert score(np.zeros((0, 3), np.float32)).shape == (0, 3)
    assert np.isnan(score([1.0, np.nan])).tolist() == [False, True]
    assert derived("abs(z + w)").compile(order=4)(2) == pytest.approx(-2 * 16 / 24)
    large = np.linspace(0, 5, 300_000, dtype=np.float32).reshape(500, 600).T
    np.testing.assert_allclose(pickle.loads(pickle.dumps(score))(large), (large**2 - 1) / 2, atol=1e-5)


def test_an_atom_is_matched_within_the_rounding_of_the_data():
    score = derived("max(z + w, 0.1)").compile()
    assert score(np.float32(0.1)) == pytest.approx(-float(mpmath.npdf(0.1) / mpmath.ncdf(0.1)))
    assert score(0.1 + 1e-9) == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("formula", "value"), [("abs(z + w)", -1), ("abs(z + w)", np.inf), ("sign(z + w)", 0.5), ("floor(z + w)", 1.5)]
)
def test_impossible_data_is_reported(formula, value):
    with pytest.raises(symlr.InputError, match="cannot produce"):
        derived(formula).compile()([1, value])
    assert derived(formula).log_likelihood(value) == -np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_atoms_made_by_cancellation_are_sampled_exactly(dtype):
    clipped = draws(derived("relu(z + w) - relu(z + w - 0.7)", noise="cauchy"), 0.1, 100_000, dtype)
    assert np.mean(clipped == dtype(0.7)) == pytest.approx(0.5 - np.arctan(0.6) / np.pi, abs=0.005)
    assert clipped.max() == dtype(0.7)
    steps = derived("z + w - mod(z + w, 0.3)", noise="logistic")
    assert np.isfinite(steps.compile()(draws(steps, 0.1, 100_000, dtype))).all()


def test_data_that_only_a_signal_produces():
    fisher = quietly("z + w", noise="gamma(5)")
    with pytest.warns(symlr.SymlrWarning, match="only a signal"):
        np.testing.assert_allclose(fisher.compile()([-999, -0.1, 2]), [np.nan, np.nan, -1])
    with pytest.raises(symlr.InputError, match="with no signal"):
        fisher.score_at(-0.1)


@pytest.mark.parametrize(
    "options", [{"likelihood": "bernoulli(1/2 + w)"}, {"likelihood": "(1 + 2*w*y)/2", "support": "-1,1"}]
)
def test_a_signal_outside_the_domain_is_refused(options):
    with pytest.raises(symlr.InputError, match="Lower gamma"):
        draws(derived(**options), -0.7, 5)


def test_the_papers_form_in_latex():
    equations = derived("abs(z + w)").latex(gamma=sp.Symbol("gamma"))
    assert r"S(y) &= \frac{\gamma^{2} (y^{2} - 1)}{2}" in equations
    assert r"\Delta &= \frac{2}{\gamma^{4}}" in equations
    assert r"I &= \frac{2}{\pi}" in derived("sign(z + w)")._repr_latex_()


def test_exported_parameters_and_orders():
    space, odd = {}, sp.Symbol("a); raise SystemExit #\n")
    fisher = symlr.derive(sp.Symbol("z") + odd * w + sp.Symbol("np"), noise="normal(0, lambda)")
    exec(fisher.export("python"), space)
    exec(fisher.export("python", order=2), space)
    assert space["score"](5, 3, 2, 1) == 3
    assert space["g2"]([0, 1], 3, 2, 1).tolist() == [-2.25, -2.25]
    fisher = derived("abs(z + w)", noise="normal(0, s)")
    assert "function result = score(y, s)" in fisher.export("matlab")
    assert "return (y^2 - s^2) / (2.0 * s^4)" in fisher.export("julia")


def test_plot_draws_the_curve_and_the_atom():
    from matplotlib.figure import Figure

    curve, dots, _ = derived("relu(z + w)").plot(Figure().subplots()).lines
    np.testing.assert_allclose(*curve.get_data())
    np.testing.assert_allclose(dots.get_xydata(), [[0, -np.sqrt(2 / np.pi)]])


def test_results_pickle():
    assert pickle.loads(pickle.dumps(derived("abs(z + w)"))).score == (y**2 - 1) / 2


def test_threads_derive_side_by_side_and_keep_their_limits():
    def work(scale):
        return symlr.derive("abs(z + w)", noise=f"normal(0, {scale})").compile()(2.0 * scale)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [1, 2, 4])) == [1.5, 1.5 / 4, 1.5 / 16]
        endless = pool.submit(symlr.derive, "+".join(f"sin({i}*(z + w))" for i in range(1, 30)), time_limit=0.3)
        with pytest.raises(symlr.UndecidedError, match=r"time limit of 0\.3 s"):
            endless.result()
        assert pool.submit(work, 1).result() == 1.5


def test_running_out_while_seeking_a_closed_form_yields_the_integral(monkeypatch):
    def stuck(*_):
        with time_limit(0.01, "testing"):
            while True:
                pass

    monkeypatch.setattr(information, "definite", stuck)
    fisher = symlr.derive("abs(z + w)")
    assert not fisher.closed_form["information"]
    assert float(fisher.information) == pytest.approx(0.5)


def test_a_wrong_closed_form_is_not_returned(monkeypatch):
    monkeypatch.setattr(information, "definite", lambda *_: sp.Rational(1, 3))
    assert float(symlr.derive("abs(z + w)").information) == pytest.approx(0.5)


def test_a_closed_form_for_one_sign_alone_gives_way_to_the_integral(monkeypatch):
    monkeypatch.setattr(
        information, "definite", lambda f, *_: next(a * abs(a) for a in f.free_symbols if a.name == "a")
    )
    fisher = symlr.derive("z + a*w")
    assert not fisher.closed_form["information"]
    assert float(fisher.information.subs("a", -3)) == pytest.approx(9)


def test_a_wrong_score_is_not_returned(monkeypatch):
    monkeypatch.setattr(strata.Stratum, "tidy", lambda self, e: e * sp.Rational(1001, 1000))
    with pytest.raises(symlr.UndecidedError, match="hellinger"):
        symlr.derive("abs(z + w)")


def test_the_second_process_answers_and_can_be_stopped():
    u = sp.Symbol("u")
    assert worker.attempt("integrate", u, (u, 0, 2), seconds=60) == 2
    assert worker.attempt("factorint", 2**521 * 3**200 + 1, seconds=0.1) is None


def test_deriving_loads_and_starts_nothing_that_it_does_not_need():
    script = """if True:
        import subprocess, sys
        subprocess.Popen = None
        import symlr
        symlr.derive("abs(z + w)", noise="student(nu)").latex()
        print([m for m in ("scipy", "matplotlib", "click", "sympy.stats", "symlr.spiked") if m in sys.modules])
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_the_likelihood_takes_w_by_position():
    assert derived("z + w").log_likelihood(3, 1) == pytest.approx(-2 - np.log(2 * np.pi) / 2)
