"""Formulas in arbitrary functions: their values at instances, their form, their conditions and their checks."""

import json
import pickle
from functools import cache
from pathlib import Path

import pytest
import sympy as sp

import symlr
from symlr.symbolic.general import analysis

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "derivations.json").read_text())
CASES = {case["id"]: case for case in REFERENCE if case["kind"] == "general"}
x, y, z, w = sp.symbols("x y z w")
p, f = sp.Function("p"), sp.Function("f")
NORMAL = sp.Lambda(x, sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi))


@cache
def general(name):
    return symlr.derive(**CASES[name]["typed"], functions=CASES[name]["functions"])


def parts(integral):
    constant, rest = integral.as_coeff_Mul()
    ((variable, lo, hi),) = rest.limits
    return constant, rest.function.subs(variable, z), lo, hi


@pytest.mark.parametrize("name", CASES)
def test_the_formula_gives_the_reference_value_with_sympy_alone(name):
    case, fisher = CASES[name], general(name)
    instance = {sp.Function(key): sp.Lambda(x, sp.sympify(text)) for key, text in case["instance"].items()}
    assert fisher.index == case["index"]
    assert fisher.checks["instances"]["passed"]
    value = fisher.information.subs(instance).doit(integrals=False).evalf(12)
    assert float(value) == pytest.approx(case["information"], rel=1e-10)


@pytest.mark.parametrize("name", ["folded-even", "inner-flat", "counts"])
def test_subs_derives_the_instance(name):
    instance = general(name).subs(CASES[name]["instance"])
    assert instance.information_value == pytest.approx(CASES[name]["information"], rel=1e-12)


def test_the_formulas_are_those_of_a_paper():
    slope = p(z).diff(z)
    assert general("additive").score == -p(y).diff(y) / p(y)
    assert parts(general("additive").information) == (1, slope**2 / p(z), -sp.oo, sp.oo)
    assert parts(general("folded-even").information) == (sp.Rational(1, 4), slope.diff(z) ** 2 / p(z), -sp.oo, sp.oo)
    assert parts(general("folded").information)[2:] == (0, sp.oo)
    assert general("invertible").information == general("additive").information
    assert general("counts").information == f(x).diff(x).subs(x, 0) ** 2 / f(0)


def test_doit_and_replace_close_an_instance():
    information = general("folded-even").information
    assert information.subs(p, NORMAL).doit() == sp.S.Half
    assert float(information.replace(p, NORMAL).evalf()) == pytest.approx(0.5, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("additive", []),
        ("folded", ["p is even"]),
        ("inner", ["f'(0) = 0"]),
        ("inner-flat", ["f''(0) = 0"]),
        ("any-map", ["h is even"]),
    ],
)
def test_conditions_say_when_the_index_rises(name, causes):
    then = f"the index is above {CASES[name]['index']}"
    assert general(name).conditions == [{"when": when, "then": then} for when in causes]


def test_conditions_may_need_two_functions_and_name_a_pole():
    fisher = symlr.derive("f(w) + g(w)*z", functions="f, g")
    assert [case["when"] for case in fisher.conditions] == ["f'(0) = 0 and g'(0) = 0", "g(0) = 0"]


def test_the_index_rises_where_a_link_moves_a_fold_to_the_centre():
    fisher = symlr.derive("abs(z + f(w) - 1)", functions="f")
    assert [case["when"] for case in fisher.conditions] == ["f'(0) = 0", "f(0) = 1"]


def test_an_even_density_may_be_taken_at_the_value_of_a_link():
    fisher = symlr.derive("sign(z + f(w) - 1)", noise="p(z)", functions="p, f", assume="even(p)")
    value = fisher.information.subs({p: NORMAL, f: sp.Lambda(x, 1 + 3 * x)}).doit(integrals=False)
    assert float(value.evalf(12)) == pytest.approx(float(18 / sp.pi))


def test_higher_orders_are_those_of_an_instance():
    fisher, normal = general("folded-even"), symlr.derive("abs(z + w)")
    assert sp.expand(fisher.g(4).subs(p, NORMAL).doit() - normal.g(4)) == 0
    value = fisher.coefficient(4).subs(p, NORMAL).evalf(12)
    assert float(value) == pytest.approx(float(normal.coefficient(4)), rel=1e-10)


def test_sympy_functions_need_no_declaration_and_come_back():
    own = sp.Function("f", real=True)
    fisher = symlr.derive(z + own(w), assume=sp.Eq(own(x).diff(x).subs(x, 0), 0))
    assert (fisher.index, fisher.parameters) == (2, {"f": own})
    assert fisher.information.subs(own, sp.Lambda(x, 3 * x**2)).doit() == 9
    assert pickle.loads(pickle.dumps(fisher.channel)).statement == fisher.channel.statement


def test_an_instance_may_be_partial_and_bring_parameters():
    channel = general("inner").channel
    assert str(channel.subs(p="student(nu)")) == "Y = z + f(w), z ~ student(nu)"
    assert channel.subs(f="sin(a*x)").parameters.keys() == {"a", "p"}
    assert channel.subs(f="t**2").statement == channel.subs(f=sp.Lambda(z, z**2)).statement
    assert symlr.derive(symlr.Channel(likelihood="p(y - w)", functions="p").subs(p="exp(-2*x**2)")).information == 4


@pytest.mark.parametrize(
    ("name", "instance", "cause"),
    [
        ("folded-even", {"p": "normal(1, 1)"}, r"even\(p\) must hold"),
        ("folded-even", {"p": "normal(m, 1)"}, r"at m = .*even\(p\) must hold"),
        ("additive", {"p": "poisson(2)"}, "must be a density"),
        ("additive", {"p": "x*exp(-x**2)"}, "negative"),
        ("inner-flat", {"f": "sin(x)"}, r"f'\(0\) = 0 must hold"),
        ("invertible", {"h": "x**2"}, r"increasing\(h\) must hold"),
        ("invertible", {"h": "x - sign(x)"}, r"increasing\(h\) must hold"),
        ("counts", {"f": "x - 1"}, r"f\(0\) > 0 must hold"),
    ],
)
def test_an_instance_that_breaks_an_assumption_is_refused(name, instance, cause):
    with pytest.raises(symlr.InputError, match=cause):
        general(name).subs(instance)


@pytest.mark.parametrize(
    "use",
    [
        lambda fisher: fisher.compile(),
        lambda fisher: fisher.evaluate(),
        lambda fisher: fisher.log_likelihood(1.0),
        lambda fisher: fisher.vary(p="1,2"),
        lambda fisher: fisher.export("python"),
        lambda fisher: fisher.engine.family,
        symlr.SpikedModel,
        symlr.SingleIndexModel,
    ],
)
def test_no_number_comes_from_the_generic_function(use):
    assert general("additive").information_value is None
    with pytest.raises(symlr.InputError, match="p is an arbitrary function"):
        use(general("additive"))


def test_a_density_may_be_given_by_its_name_alone():
    assert symlr.Channel("z + w", noise=p).statement == general("additive").channel.statement


def test_a_wrong_formula_fails_on_the_instances(monkeypatch):
    monkeypatch.setattr(analysis, "simplified", lambda mean: mean * sp.Rational(1000001, 1000000))
    with pytest.raises(symlr.UndecidedError, match="whose own derivation gives"):
        symlr.derive(likelihood="poisson(f(w))", functions="f")


@pytest.mark.parametrize(
    ("channel", "keywords", "cause"),
    [
        ("z + f(w)", {"functions": None}, "declare it: functions='f'"),
        ("z + f", {}, "function of one argument"),
        ("z + w", {}, "does not call it"),
        ("z + sin(w)", {"functions": "sin"}, "has a meaning already"),
        ("z + f(w)", {"assume": "even(f), odd(f)"}, "cannot be even and odd"),
        ("z + f(w)", {"assume": "odd(f), f(0) = 1"}, "contradicts"),
        ("z + f(w)", {"assume": "f'(0) = a"}, "a number at a number"),
        ("z + w", {"noise": "exp(-f(z))"}, "finite mass"),
        ("f(z) + w", {}, r"assume increasing\(f\)"),
        ("sign(f(z + w))", {"assume": "increasing(f)"}, "depends on the zeros of f"),
        ("relu(z + f(w))", {"noise": "laplace"}, r"depends on the sign of f\(0\)"),
    ],
)
def test_what_has_no_general_formula_is_refused_with_its_cause(channel, keywords, cause):
    with pytest.raises(symlr.SymlrError, match=cause):
        symlr.derive(channel, **{"functions": "f", **keywords})
