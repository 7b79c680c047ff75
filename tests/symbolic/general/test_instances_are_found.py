"""A general formula is not refused because the first instances that come to hand are of no use."""

import sympy as sp

import symlr

x = sp.Symbol("x")


def test_a_link_that_must_be_a_probability_far_from_zero():
    information = symlr.derive(likelihood="bernoulli(f(a + w))", functions="f").information
    at_instance = information.subs(sp.Function("f"), sp.Lambda(x, x / 4)).doit()
    assert at_instance.subs(sp.Symbol("a"), 1) == sp.Rational(1, 3)


def test_a_displacement_of_which_one_instance_turns_without_end():
    information = symlr.derive("z + w*h(z)", functions="h").information
    at_instance = information.subs(sp.Function("h"), sp.Lambda(x, x))
    assert abs(at_instance.doit(integrals=False).evalf(8) - 2) < 1e-6  # a change of scale
