"""What is printed equals what was derived, reads as a textbook does, and fits the page."""

import numpy as np
import pytest
import sympy as sp
from latex_support import needs_pdflatex, overfull_boxes

import symlr
from symlr.cli.derived import as_text
from symlr.printing.abbreviations import Abbreviations
from symlr.printing.latex.displays import displayed
from symlr.printing.normal import Phi, phi, with_normal_law
from symlr.printing.text import readable
from symlr.symbolic.algebra.implicit import Integral

a, b, y = sp.symbols("a b y")
QUANTISER = "sign(z + w - t) + sign(z + w) + sign(z + w + t)"


@pytest.fixture(scope="module")
def censored():
    return symlr.derive("max(z + w, t)")


def random_formula(rng, depth):
    """Return sums, products and ratios of error functions and exponentials, normal and not."""
    if depth == 0:
        u = [a, -a, b - a, (y - a) / b, 2 * b, sp.S.One][rng.integers(6)]
        leaves = [sp.erf(u / sp.sqrt(2)), sp.erfc(u / sp.sqrt(2)), sp.exp(-(u**2) / 2) / sp.sqrt(2 * sp.pi)]
        leaves += [sp.exp(sp.expand(-(u**2))), sp.exp((a**2 - u**2) / 2), 1 - sp.erf(u / sp.sqrt(2)) ** 2, u, sp.erf(u)]
        return leaves[rng.integers(len(leaves))]
    one, two = random_formula(rng, depth - 1), random_formula(rng, depth - 1)
    return [one + two, one - 2 * two, one * two, one / (3 + two), -((one + two) ** 2)][rng.integers(5)]


def test_a_shortened_formula_equals_the_original():
    rng, rewritten, named = np.random.default_rng(0), 0, 0
    point = {a: sp.Rational(3, 7), b: sp.Rational(5, 4), y: sp.Rational(-2, 3)}
    for _ in range(30):
        part = random_formula(rng, 1)
        formula, short = random_formula(rng, 2) * part + sp.cos(part) - a * sp.sin(-part), Abbreviations(["a", "b"])
        short.name_repeats(formula)
        shown = short.shortened(formula)
        definitions = dict(short.definitions())
        rewritten, named = rewritten + short.has_normal_law, named + bool(definitions)
        for _ in definitions:
            shown = shown.xreplace(definitions)
        assert float(shown.subs(point).evalf(25)) == pytest.approx(float(formula.subs(point).evalf(25)), rel=1e-13)
    assert rewritten > 15 and named > 10


def test_the_censored_normal_looks_as_in_a_textbook(censored):
    assert r"I &= 1 - \Phi(t) + t \phi(t) + \frac{\phi(t)^{2}}{\Phi(t)} \\" in censored.latex()
    assert "1 - Phi(t) + t*phi(t) + phi(t)**2/Phi(t)" in as_text(censored, None, 10, None)
    assert not censored.information.has(Phi, phi)


def test_the_probit_has_phi_times_one_minus_phi():
    information = 2 * sp.exp(-(a**2)) / (sp.pi * (1 - sp.erf(a / sp.sqrt(2)) ** 2))
    assert readable(information) == "phi(a)**2/(Phi(a)*(1 - Phi(a)))"


@pytest.mark.parametrize("formula", [sp.erf(a), sp.exp(-(a**2) / 2), 2 / sp.pi, a / (1 - sp.exp(-2))])
def test_what_is_not_shorter_with_phi_is_left_alone(formula):
    assert with_normal_law(formula) == formula


def test_a_parameter_called_phi_keeps_its_letter():
    tex = displayed("x", sp.exp(-(sp.Symbol("phi") ** 2) / 2) / sp.sqrt(2 * sp.pi))
    assert r"\phi(" not in tex


def test_a_repeated_standard_score_is_named_once():
    tex = symlr.derive("min(z + w, t)", noise="normal(mu, sigma)").latex()
    assert r"\alpha &= \frac{\mu - t}{\sigma}" in tex
    assert tex.count(r"\mu - t") == 1


def test_a_root_has_one_name_in_the_score_and_the_information():
    report = as_text(symlr.derive("max((z + w)**3 + 2*(z + w), 1)"), None, 6, None)
    assert report.count("with u**3 + 2*u - 1 = 0") == 1  # the edge of the atom
    assert report.count("with u**3 + 2*u = y") == 1  # the branch above it


def test_a_very_long_formula_has_every_repeat_named():
    parts = [sp.atan(a**k + b * sp.cos(k * a) + sp.sin(b**k + a)) for k in range(2, 42)]
    formula, short = sum(sp.exp(part) * sp.cosh(part) / (1 + part**2) for part in parts), Abbreviations(["a", "b"])
    short.name_repeats(formula)
    shown = short.shortened(formula)
    assert not shown.has(sp.atan)
    assert shown.xreplace(dict(short.definitions())) == formula


def test_a_name_shows_the_variable_of_integration_that_it_holds():
    part = sp.log(1 + a * b**2 + sp.cos(b))
    formula, short = Integral(part**2 / (1 + part + sp.sin(part)), (b, 0, 1)), Abbreviations(["a"])
    short.name_repeats(formula)
    assert str(short.shortened(formula).function) == "A_1(b)**2/(A_1(b) + sin(A_1(b)) + 1)"


@needs_pdflatex
def test_equations_fit_a_plain_article(censored, tmp_path):
    long = sp.sqrt(sp.Add(*(sp.erf(a + j * b) ** j / (y + j) for j in range(1, 12))))
    pieces = [censored.latex(), symlr.derive(QUANTISER, assume="t > 0").latex(gamma="gamma")]
    pieces += [symlr.derive("(z + w)**3 - 3*(z + w)").latex(), displayed(r"\gamma_{\mathrm{spectral}}", long)]
    assert not overfull_boxes(pieces, tmp_path)
