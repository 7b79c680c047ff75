"""The closed form of a mean has no value past the boundary at which its integral or sum diverges."""

import pytest
import sympy as sp

import symlr


@pytest.mark.parametrize(
    ("likelihood", "formula", "inside", "value", "outside"),
    [
        ("exponential(r*exp(w))", "exp(y/100)", {"r": "1/50"}, 2, {"r": "1/200"}),
        ("geometric(p*exp(w))", "(101/100)**y", {"p": "2/101"}, sp.Rational(200, 101), {"p": "1/200"}),
        ("poisson(m*exp(w))", "factorial(y)", {"m": "1/2"}, 2 / sp.sqrt(sp.E), {"m": "2"}),
        ("gamma(a, s*exp(w))", "exp(t*y)", {"a": "2", "s": "3", "t": "1/6"}, 4, {"a": "2", "s": "3", "t": "1/2"}),
        ("student(nu, w, 1)", "abs(y)**p", {"nu": "3", "p": "2"}, 3, {"nu": "3", "p": "4"}),
    ],
)
def test_a_mean_has_its_range(likelihood, formula, inside, value, outside):
    mean = symlr.derive(likelihood=likelihood).expect(formula)
    assert float(mean.subs(inside)) == pytest.approx(float(value), rel=1e-12)
    assert mean.subs(outside) is sp.nan


def test_with_no_closed_form_a_joint_range_must_be_assumed():
    with pytest.raises(symlr.InputError, match="Assume a range"):
        symlr.derive("z + w", noise="student(nu)").expect("abs(y)**p*tanh(y)**2")
