"""A map with several branches gets short formulas, which equal those that list the branches."""

import pickle
import re
from itertools import pairwise

import numpy as np
import pytest
import sympy as sp
from derive_support import derived, w, y
from latex_support import needs_pdflatex, overfull_boxes
from scipy.integrate import quad

from symlr.cli.derived import as_text
from symlr.printing.text import text
from symlr.symbolic.channel.images import OutputIntegral, Pushforward
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.concise import concise_likelihood, concise_score

u = sp.Symbol("u", real=True)
CUBIC, QUARTIC = "(z + w)**3 - 2*(z + w)**2 - (z + w)/2", "(z + w)**4 - 2*(z + w)**2 - (z + w)/2"
CHANNELS = {
    "quartic": (QUARTIC, "student(4)"),
    "relabelled": (f"tanh({CUBIC})", "normal"),
    "folded again": (f"abs({CUBIC} - 1/10)", "normal"),
    "clipped": (f"min({CUBIC}, 1/100)", "normal"),
    "kinked noise": ("(z + w)*exp(-(z + w)**2)", "laplace(1/4, 1)"),
    "bounded noise": ("(z + w)**3 - 3*(z + w)**2/2 + 3*(z + w)/5", "beta(4, 5)"),
    "change of scale": ("z*exp(w)*sigmoid(z*exp(w))", "cauchy"),
    "index 2": ("(z + w)**2*exp(-(z + w)**2)", "normal"),
}


def fisher_of(name):
    channel, noise = CHANNELS[name]
    return derived(channel, noise=noise)


def by_polynomial_roots(h, f, level):
    """The image of f under the polynomial h, from the definition and with nothing of symlr."""
    h = np.poly1d([float(c) for c in sp.Poly(h.expr, *h.variables).all_coeffs()])
    roots = [root.real for root in (h - level).roots if abs(root.imag) < 1e-12]
    return sum(sp.lambdify(f.variables, f.expr, "math")(root) / abs(h.deriv()(root)) for root in roots)


@pytest.mark.parametrize("name", CHANNELS)
def test_the_short_information_evaluates_to_the_quadrature(name):
    fisher = fisher_of(name)
    assert fisher.information.has(Pushforward)
    assert len(str(fisher.information)) < 1000
    assert float(fisher.information) == pytest.approx(fisher.information_value, rel=1e-13)


@pytest.mark.parametrize("name", ["relabelled", "clipped", "kinked noise", "change of scale", "index 2"])
def test_the_reported_score_and_likelihood_equal_the_listed_ones(name):
    fisher = fisher_of(name)
    derivation = fisher.engine.derivation
    score = concise_score(fisher.engine.analysis.score_shown, derivation)
    formulas = [getattr(score, "formulas", [score])[-1]]
    formulas += concise_likelihood(derivation.model.law.cases, derivation).formulas[-1:]
    stratum = max((s for s in derivation.strata if not s.discrete), key=lambda s: len(s.points))
    node = max(stratum.nodes(derivation.probe), key=lambda node: node[1])[0]
    level = float(derivation.probe.at(stratum.output, stratum.coordinate, node))
    score, density = (float(fisher.channel.handed_over(f).subs({y: level, w: TINY})) for f in formulas)
    assert score == pytest.approx(fisher.score_at(level), rel=1e-8)
    assert density == pytest.approx(np.exp(fisher.log_likelihood(level)), rel=1e-8)


def test_a_maximum_may_stand_between_two_folds_whose_preimages_hold_the_lower_branch_of_lambert():
    leaky = "max((z + w)*exp(-(z + w)**2), (z + w)*exp(-(z + w)**2)/10)"
    squared, modulus = derived(f"{leaky}**2"), derived(f"abs({leaky})")  # each is a function of the other
    assert float(squared.information) == pytest.approx(modulus.information_value, rel=1e-12)


def test_the_information_as_printed_means_what_the_manual_says():
    fisher = fisher_of("relabelled")
    constant, integral = sp.sympify(text(fisher.information)).as_independent(sp.Integral)
    ((_, lo, hi),) = integral.limits
    images = list(integral.atoms(sp.Function("Pushforward")))
    assert {image.args[0].expr.is_polynomial() for image in images} == {True}  # the tanh is gone
    assert (lo, hi) == (-sp.oo, sp.oo)
    h = sp.Poly(images[0].args[0].expr)
    edges = [-200, *sorted(float(h(turn)) for turn in h.diff().nroots()), 200]
    integrand = sp.lambdify(images, integral.function)

    def at(level):
        return integrand(*(by_polynomial_roots(*image.args[:2], level) for image in images))

    total = sum(quad(at, a, b, limit=100, epsrel=1e-6)[0] for a, b in pairwise(edges))
    assert float(constant) * total == pytest.approx(fisher.information_value, rel=1e-4)


def test_an_outer_map_that_joins_outputs_is_kept():
    assert all(image.args[0].has(sp.Abs) for image in fisher_of("folded again").information.atoms(Pushforward))


def test_with_a_free_parameter_the_report_is_short_and_the_formula_can_be_differentiated():
    fisher, t = derived(f"min({CUBIC}, t)", assume="t > 1"), sp.Symbol("t")
    report = as_text(fisher, None, 6, None)
    assert re.search(r"Integral\(P_\d\(\w\)\*\*2/P_\d\(\w\), \(\w, -oo, t\)\)", report)
    assert report.count("is the u in") == 1
    below, above = (fisher.subs(t=value).information_value for value in ("1.499", "1.501"))
    assert float(fisher.information.diff(t).subs(t, 1.5)) == pytest.approx((above - below) / 0.002, rel=1e-5)


def test_a_short_formula_survives_pickling():
    formula = fisher_of("clipped").information
    assert pickle.loads(pickle.dumps(formula)) == formula


def test_an_inexact_map_is_not_evaluated():
    image = Pushforward.of(u**2 + sp.Float(0.3), sp.exp(-(u**2)), u, y)
    assert not OutputIntegral(image, (y, 0.3, sp.oo)).evalf().is_Number


def test_a_bound_variable_shows_in_the_name_of_a_part():
    report = as_text(derived("z + w + 2*sin(z + w)", noise="normal(1, 1/2)"), None, 6, None)
    assert not re.search(r"C_\d = .*\bu\b", report)


def test_limits_may_cut_a_cell():
    image = Pushforward.of(-(u**2), sp.exp(-(u**2)), u, y)
    assert float(OutputIntegral(image, (y, -4, -1))) == pytest.approx(
        float(sp.sqrt(sp.pi) * (sp.erf(2) - sp.erf(1))), rel=1e-14
    )


def test_a_coefficient_above_the_index_is_short_too():
    fisher = fisher_of("relabelled")
    derivation, formula = fisher.engine.derivation, fisher.coefficient(2)
    (expected,) = derivation.mean([[g**2 / 4] for g in derivation.g(2)], 12)
    assert len(str(formula)) < 1000
    assert float(formula) == pytest.approx(float(expected), rel=1e-10)


def test_each_root_of_a_long_formula_is_written_once():
    fisher = derived("sign((z + w)**3 - 3*(z + w) + c_1) + sign((z + w)**3 - 3*(z + w) - 1/3)", assume="1/2 < c_1 < 1")
    formula, value = fisher.information, {sp.Symbol("c_1"): sp.Rational(2, 3)}
    assert isinstance(formula, sp.Subs)
    assert str(formula).count("Preimage") == 6
    assert formula.free_symbols == set(value)
    expected = fisher.subs(c_1="2/3").information_value
    assert float(formula.subs(value)) == pytest.approx(expected, rel=1e-13)
    assert float(fisher.delta.subs(value)) == pytest.approx(1 / expected, rel=1e-13)
    assert not formula.doit().has(sp.Subs)


def test_the_edges_of_an_atom_get_no_common_denominator():
    assert len(str(derived("floor(z + w)", noise="student(4)").information)) < 300


def test_the_report_defines_each_sum_once():
    report = as_text(fisher_of("quartic"), None, 6, None)
    assert report.count("Abs(h_1'(u))) over every u with h_1(u) = y") == 2
    assert report.count("h_1(u) = u**4 - 2*u**2 - u/2") == 1
    assert len(report) < 1000


@needs_pdflatex
def test_the_equations_fit_a_plain_article(tmp_path):
    pieces = [fisher_of(name).latex() for name in CHANNELS]
    assert all(r"\sum_{u \,:\, h_{1}(u) = y}" in piece for piece in pieces)
    assert not overfull_boxes(pieces, tmp_path)


def test_a_document_defines_a_root_where_it_is_first_used():
    before, *after = fisher_of("quartic").export("tex").split(r"c_{1} &= \text{the }")
    assert len(after) == 1
    assert "c_{1}" not in before.rpartition(r"\end{align*}")[0]
