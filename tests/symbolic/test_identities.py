"""Laws that every channel obeys, on channels drawn from a seeded generator."""

import random
from math import factorial

import pytest
import sympy as sp
from derive_support import derived, w, y

import symlr
from symlr.symbolic.algebra.tidy import _forms, tidy

NOISES = ["normal({m}, {s})", "logistic({m}, {s})", "cauchy({m}, {s})", "student({s} + 2)", "gumbel({m}, {s})"]
MONOTONE = ["exp({u})", "({u})**3", "atan({u})", "sinh({u})", "-{s}*({u})", "({u})**3 + {s}*({u})", "max({u}, 2*({u}))"]
LOSSY = ["sign({u} - {m})", "max({u}, {m})", "abs({u})", "floor({u})", "min(abs({u}), {s})", "({u} - {m})**2"]
SIGNALS = ["w", "sin(w)", "w + {s}*w**2", "exp(w) - 1", "w**2"]


class Maker(random.Random):
    def pick(self, templates, u=None):
        return self.choice(templates).format(u=u, m=f"({self.randint(-2, 2)}/2)", s=f"({self.randint(2, 6)}/3)")


@pytest.mark.parametrize("seed", range(8))
def test_a_monotone_map_keeps_the_information(seed):
    maker = Maker(seed)
    noise, inner = maker.pick(NOISES), f"z + {maker.pick(SIGNALS)}"
    plain, mapped = derived(inner, noise=noise), derived(maker.pick(MONOTONE, inner), noise=noise)
    assert mapped.index == plain.index
    assert mapped.information_value == pytest.approx(plain.information_value, rel=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_a_map_never_adds_information(seed):
    maker = Maker(100 + seed)
    noise, inner = maker.pick(NOISES), f"z + {maker.pick(SIGNALS)}"
    plain, mapped = derived(inner, noise=noise), derived(maker.pick(LOSSY, inner), noise=noise)
    assert mapped.index > plain.index or (mapped.index, True) == (
        plain.index,
        mapped.information_value < plain.information_value,
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_power_of_the_signal_multiplies_the_index(seed):
    maker = Maker(200 + seed)
    noise, formula, power = maker.pick(NOISES), maker.pick(LOSSY, "z + SIGNAL"), maker.randint(2, 3)
    plain, raised = (derived(formula.replace("SIGNAL", signal), noise=noise) for signal in ("w", f"w**{power}"))
    assert raised.index == power * plain.index
    assert raised.information_value == pytest.approx(plain.information_value, rel=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_bell_and_cumulant_polynomials_invert_each_other(seed):
    maker = Maker(seed)
    xs = [
        sp.Rational(maker.randint(-9, 9), maker.randint(1, 9)) + int(i == seed) * y for i in range(maker.randint(4, 9))
    ]
    pair = symlr.bell_polynomial, symlr.cumulant_polynomial
    for there, back in (pair, pair[::-1]):
        assert back([there(xs[: n + 1]) for n in range(len(xs))]) == xs[-1]
    assert symlr.bell_polynomial(xs) == sp.expand(sum(sp.bell(len(xs), k, xs) for k in range(1, len(xs) + 1)))


@pytest.mark.parametrize("seed", range(6))
def test_identities_at_no_signal(seed):
    maker = Maker(300 + seed)
    noise, inner = maker.pick(NOISES[:4]), f"z + {maker.pick(SIGNALS[:4])}"
    fisher = derived(maker.pick([*LOSSY[:3], LOSSY[4]], inner), noise=noise)
    k, information = fisher.index, fisher.information_value
    with fisher.engine.working("testing"):
        derivation = fisher.engine.derivation
        means = [float(derivation.mean([[g] for g in derivation.g(j)], 12)[0]) for j in range(k, 2 * k + 1)]
        # E[S | w] = I w**k + ..., from p(y|w) itself: the mean of S times the likelihood ratio.
        density, small = derivation.model.law.cases.piecewise(), sp.Rational(1, 10**6)
        ratio = density.xreplace({w_: small for w_ in density.free_symbols if w_.name == w.name})
        ratio /= density.xreplace({w_: 0 for w_ in density.free_symbols if w_.name == w.name})
        (shifted,) = derivation.mean([[score * (ratio - 1)] for score in derivation.scores], 8)
    assert means[:-1] == pytest.approx([0] * k, abs=1e-10)
    assert means[-1] / factorial(2 * k) == pytest.approx(-information / 2, rel=1e-9)
    assert float(shifted) / float(small) ** k == pytest.approx(information, rel=1e-4)


def test_an_exponent_may_cancel_when_it_is_multiplied_out():
    root = sp.sqrt(2)
    assert tidy(3 * sp.exp((1 + root) ** 2 - 3 - 2 * root) + root) == 3 + root


@pytest.mark.parametrize("seed", range(24))
def test_every_form_that_tidy_tries_equals_the_original(seed):
    """The exponential of a logarithm, which sympy writes as a power, is the hard case."""
    generator, a = random.Random(seed), sp.Symbol("a", positive=True)
    inner = generator.choice([sp.log(y), sp.log(1 / y - 1), sp.log(a), sp.asinh(y), sp.sqrt(y), a * y])
    argument = generator.choice([1, -2, sp.S.Half]) * (inner + generator.choice([1, -1, a])) ** generator.choice([1, 2])
    part = generator.choice([sp.exp, sp.exp, sp.tanh, lambda t: y**t])(argument)
    original, point = (inner * part + 3) / (part + 2), {y: sp.Rational(3, 11), a: sp.Rational(7, 5)}
    values = [float(form.evalf(25, subs=point)) for form in _forms(original, polish=True)]
    assert values
    assert values == pytest.approx([float(original.evalf(25, subs=point))] * len(values), rel=1e-14)
