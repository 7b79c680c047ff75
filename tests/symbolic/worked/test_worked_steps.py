"""Each step of a worked derivation is right, and one that is not gets caught."""

import json

import pytest
import sympy as sp
from click.testing import CliRunner
from derive_support import derived, reference, w, y
from latex_support import needs_pdflatex, overfull_boxes

import symlr
from symlr.cli import main
from symlr.precise.context import precision
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.worked import explain, orders
from symlr.symbolic.worked.checking import TOLERANCE
from symlr.symbolic.worked.sheet import Sheet

z, nu = sp.symbols("z nu")
EVEN = {"noise": "p(z)", "functions": "p", "assume": "even(p)"}


def values(worked, name):
    """Return the right sides of the steps for one symbol."""
    return [step.equation.rhs for step in worked.steps if str(step.equation.lhs) == name]


@pytest.fixture(scope="module")
def student():
    return derived("abs(z + w)", noise="student(nu)").explain(order=4)


def test_each_polynomial_is_shown_in_general_and_then_with_its_value(student):
    ell = [sp.Function(name)(z) for name in ("ell'", "ell''", "ell'''", "ell^(4)")]
    m1, m2, m3, m4 = (sp.Function(f"m_{j}")(y) for j in range(1, 5))
    shape = (1 + z**2 / nu) ** (-(nu + 1) / 2)
    general, value = values(student, "B_4(z)")
    assert general == sum(sp.bell(4, k, ell[: 5 - k]) for k in range(1, 5))
    assert float((value - shape.diff(z, 4) / shape).subs({z: 0.7, nu: 3})) == pytest.approx(0, abs=1e-12)

    general, without_zeros, value = values(student, "g_4(y)")
    assert general == m4 - 4 * m1 * m3 - 3 * m2**2 + 12 * m1**2 * m2 - 6 * m1**4
    assert without_zeros == m4 - 3 * m2**2
    likelihood = (shape.subs(z, y - w) + shape.subs(z, y + w)).subs({y: sp.S(7) / 10, nu: 3})
    expected = sp.log(likelihood).diff(w, 4).subs(w, 0)
    assert float(value.subs({y: 0.7, nu: 3})) == pytest.approx(float(expected), rel=1e-12)


def test_the_steps_say_why_an_order_vanishes_and_how_the_integral_is_done(student):
    reasons = " ".join(step.reason for step in student.steps)
    assert "are even and B_1(z) is odd" in reasons
    assert "Beta integrals" in reasons
    assert values(student, "M(2)")[-1] == (nu + 2) / (nu * (nu + 1) * (nu + 3))
    assert values(student, "I")[-1] == derived("abs(z + w)", noise="student(nu)").information
    assert not student.left_out
    assert "the signal does not move" in " ".join(step.reason for step in reference("abs-shift-square").explain().steps)


@pytest.mark.parametrize("name", ["relu-normal", "floor-normal", "hermite-3-normal", "poisson-log-link"])
def test_every_step_fails_its_check_once_it_is_spoiled(name, monkeypatch):
    sheets = []
    monkeypatch.setattr(explain, "Sheet", lambda *arguments: sheets.append(Sheet(*arguments)) or sheets[0])
    assert not reference(name).explain(order=1 if name == "hermite-3-normal" else 2).left_out
    (sheet,) = sheets

    def spoiled(formula):
        return formula * sp.Rational(1001, 1000) + sp.Rational(1, 997)

    with precision():
        for equation in sheet.equations:
            right = equation.right.map(spoiled) if isinstance(equation.right, Cases) else spoiled(equation.right)
            assert equation.residual <= TOLERANCE < sheet.checker.residual(equation._replace(right=right)), equation


def test_a_misprinted_polynomial_is_left_out_with_the_reason(monkeypatch):
    monkeypatch.setattr(orders, "cumulant_polynomials", lambda m: [m[0], m[1] + m[0] ** 2])
    worked = reference("poisson-log-link").explain(order=2)
    assert not any(value.has(sp.Function("m_1")) for value in values(worked, "g_2(y)"))
    (why,) = worked.left_out
    assert "g_2(y)" in why and "differ" in why
    assert "left out" in worked.latex() and "left out" in str(worked)


@pytest.mark.parametrize(
    ("channel", "options", "order"),
    [
        ("abs(z + w)", EVEN, None),
        ("sign(z + w - t)", {"noise": "p(z)", "functions": "p"}, 2),
        (None, {"likelihood": "3/10*point(0) + 7/10*poisson(2*exp(w))"}, 2),
        ("sign(z + w) + u", {"noise": "u ~ normal"}, None),
        ("u*(z + w)", {"noise": "u ~ bernoulli(3/10)"}, None),
        ("h(z + w)", {"noise": "p(z)", "functions": "h, p"}, None),
        ("z + w", {}, 8),
    ],
)
def test_other_kinds_of_channel_lose_no_step(channel, options, order):
    worked = derived(channel, **options).explain(order)
    assert not worked.left_out
    assert values(worked, "I") and values(worked, "S(y)")


def test_an_arbitrary_density_is_written_with_primes():
    worked = derived("abs(z + w)", **EVEN).explain()
    assert r"\frac{p''(z)}{p(z)}" in worked.latex()
    assert "p''(z)/p(z)" in str(worked)
    p = sp.Function("p")
    assert values(worked, "B_2(z)")[-1] == p(z).diff(z, 2) / p(z)


def test_an_arbitrary_distribution_function_is_defined_once():
    tex = derived("sign(z + w - t)", noise="p(z)", functions="p").latex()
    assert tex.count(r"F_{p}(x) &= \int_{-\infty}^{x} p(u)") == 1


def test_an_order_past_a_kink_is_refused_with_the_last_that_exists():
    with pytest.raises(symlr.IrregularChannelError, match=r"stop at order 1.*delta function"):
        reference("additive-laplace").explain(order=2)


def test_a_sign_that_only_the_steps_need_is_stated():
    assert "The steps are written for a > 0" in str(derived("abs(a*z + w)").explain())


def test_the_values_at_which_the_formulas_fail_are_listed():
    worked = derived("z + w", noise="gamma(a)").explain()
    assert "If a <= 2, the information is infinite." in str(worked)
    assert r"If $a \le 2$, the information is infinite." in worked.latex()


def test_the_notation_gives_way_to_parameters():
    worked = derived("z + w", noise="normal(m, S)").explain()
    assert values(worked, "r_1(y)") and values(worked, "Psi(y)")


def test_any_order_is_typeset():
    tex = reference("paper-2-9-abs-normal").latex(order=4)
    assert r"g_{3}(y) &= 0" in tex and r"g_{4}(y) &= -2 y^{4}" in tex
    assert r"\frac{1}{\Delta_{4}} &= \frac{35}{48}" in tex  # 4 E[z⁸]/4!², with E[z⁸] = 105
    assert r"\frac{1}{\Delta_{2}} &= \infty" in reference("additive-laplace").latex(order=2)


def test_a_document_claims_no_closed_form_for_an_integral():
    document = reference("hermite-3-normal").export("tex")
    assert "The closed form agrees" not in document
    assert "The closed form agrees" in reference("relu-normal").export("tex")


def test_the_command_gives_the_steps_in_each_format():
    def run(style):
        return CliRunner().invoke(main, ["derive", "abs(z + w)", "--explain", "--order", "3", "--format", style])

    assert "g_3(y) = m_3(y) - 3*m_1(y)*m_2(y) + 2*m_1(y)**3" in run("text").stdout
    assert r"B_{2}(z) &= \ell''(z) + \ell'(z)^{2} = z^{2} - 1" in run("latex").stdout
    steps = json.loads(run("json").stdout)["steps"]
    equations = [sp.sympify(step["equation"]) for step in steps]
    assert sp.Eq(sp.Function("S")(y), (y**2 - 1) / 2) in equations
    assert sp.Eq(sp.Function("ell''")(z), -1) in equations
    assert run("c").exit_code == 2


@needs_pdflatex
def test_the_steps_fit_a_plain_article_and_names_stay_text(student, tmp_path):
    odd = derived(sp.Symbol("z") + sp.Symbol(r"a}\input{x}%$&_^~{0}") * w).explain(order=2)
    assert r"\input" not in odd.latex() + odd._repr_markdown_()
    others = [reference(name).explain().latex() for name in ("cos-normal", "silu-normal")]
    assert not overfull_boxes([student.latex(), odd.latex(), *others], tmp_path)
