"""The formula language: what it reads, and how it refuses the rest."""

import pytest
import sympy as sp

import symlr
from symlr import Channel


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("|z + w|", "abs(z + w)"),
        ("||z + w| - 1|", "abs(abs(z + w) - 1)"),
        ("Y = z^2 + w", "z**2 + w"),
        ("z² − σ·w + π", "z**2 - sigma*w + pi"),
        ("-z^2 + 2^-1*w", "w/2 - z*z"),
        ("2**3**2*z + w", "512*z + w"),
        ("z + 0.1*w + 0.2*w - 0.3*w + 4.1e-1*w**3", "z + 41*w**3/100"),
        ("ln(Abs(z + w)) + e^2 + (e)**w + e³", "log(abs(z + w)) + exp(2) + exp(w) + exp(3)"),
        ("relu(z + w) + λ + µ", "max(z + w, 0) + lambda + mu"),
    ],
)
def test_spellings(typed, plain):
    assert str(Channel(typed)) == str(Channel(plain))


def test_h_is_the_papers_form():
    assert str(Channel(h="abs(z)")) == str(Channel("abs(z + w)"))


def test_names_that_sympy_would_misread_are_parameters():
    names = ["E", "I", "N", "S", "beta", "gamma", "lambda"]
    assert list(Channel("z + w + " + " + ".join(names)).parameters) == names


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("2z + w", {}, r"write 2\*z"),
        ("z(z + w)", {}, r"To multiply, write z\*"),
        ("tahn(z + w)", {}, "Did you mean tanh"),
        ("z # + w", {}, "no comments"),
        ("abs(z + w", {}, "the formula ends"),
        ("max(z + w)", {}, "takes 2 to 16"),
        ("", {}, "empty"),
        ("Z + w", {}, "write the noise as z"),
        ("z + w + y", {}, "cannot hold y"),
        ("z + w + (-8)**(1/3)", {}, "not a real number"),
        ("z + w/0", {}, "divides by zero"),
        ("z + w", {"noise": "studnet(3)"}, "Did you mean student"),
        ("z + w", {"noise": "gaussian"}, "Did you mean normal"),
        ("z + w", {"noise": "student"}, r"write student\(nu\)"),
        ("z + w", {"noise": "normal(0, -1)"}, "needs sigma > 0"),
        ("z + w", {"noise": "exp(-z**2)", "noise_support": "1,0"}, "is empty"),
        ("z + w", {"likelihood": "poisson(w)"}, "exactly one way"),
        ("z + a*w", {"assume": "b > 0"}, "not a parameter"),
        ("z + w + 9**9**9**9", {}, "too large"),
        ("z + w + gamma(10**8)", {}, "too large"),
        ("z + w + 1e999999999", {}, "too large"),
        ("z + w + exp(10**9*log(9))", {}, "too large"),
        ("z + w + floor(exp(exp(20)))", {}, "too large"),
        pytest.param("z" + " + w" * 600, {}, "the limit is 2000", id="long"),
        pytest.param("(" * 50 + "z + w" + ")" * 50, {}, "40 levels", id="deep"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(symlr.InputError, match=message):
        Channel(formula, **options)


def test_a_formula_is_never_run(tmp_path):
    for formula in (f"open({str(tmp_path / 'made')!r}, 'w')", "z.real + w", "__import__('os')", "(lambda: z)() + w"):
        with pytest.raises(symlr.InputError):
            Channel(formula)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("sqrt(z + w)", {}, "not a real number"),
        ("z + w", {"noise": "z*exp(-z**2)"}, "negative"),
        (None, {"likelihood": "exp(-(y - w)**2)"}, "total mass 1.77"),
    ],
)
def test_what_is_no_channel(formula, options, message):
    with pytest.raises(symlr.InputError, match=message):
        symlr.derive(formula, **options)


def test_values_are_checked():
    channel = Channel("z + w + 9**a", noise="student(nu)")
    for values, message in (({"nu": -1}, "nu > 0"), ({"mu": 1}, "no parameter 'mu'"), ({"a": 10**9}, "too large")):
        with pytest.raises(symlr.InputError, match=message):
            channel.subs(values)
    assert list(channel.subs({sp.Symbol("nu"): 4.1}).parameters) == ["a"]
