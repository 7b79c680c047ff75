"""Each rule for a tail against mpmath, and the way from a rule to arrays, C and a compiled loop."""

import shutil
import subprocess

import mpmath
import numpy as np
import pytest
import sympy as sp

from symlr.compiled.export.languages import c
from symlr.compiled.export.lowering import Lowering, as_exported
from symlr.compiled.export.program import Program, Routine
from symlr.compiled.export.regimes import regime_at
from symlr.compiled.export.special import ROUTINES
from symlr.compiled.formula import ArrayFormula
from symlr.compiled.stable.function import Stable
from symlr.language.symbols import y
from symlr.precise.doubles import Doubles
from symlr.precise.scope import Scope
from symlr.stable import nodes, tails
from symlr.stable.nodes import written_out
from symlr.stable.tails import RULES, TailRule, side, size, x

SHAPE = sp.Rational(7, 3)
POSITIVE_ONLY = (sp.lowergamma, sp.uppergamma, sp.besseli, sp.besselk)


def in_mpmath(e, point, digits=60):
    with mpmath.workdps(digits):
        return sp.lambdify([y], written_out(e), "mpmath")(mpmath.mpf(point))


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule.function).__name__)
def test_a_rule_is_an_identity_and_its_rest_keeps_its_digits(rule):
    call = rule.function.xreplace({tails.a: SHAPE, x: y})
    level, rest = rule.applied(call)
    for point in (0.3, 1.7, 21.5) if isinstance(call, POSITIVE_ONLY) else (-21.4, -1.7, 0.3, 1.7, 21.5):
        if not isinstance(in_mpmath(call, point), mpmath.mpf):  # outside the function's real domain
            continue
        with mpmath.workdps(260):  # erf(21.5) is 1 to 203 digits
            truth = float(in_mpmath(call, point, 260) - in_mpmath(level, point, 260))
        assert ArrayFormula([rest], [y]).first(np.array([point]))[0] == pytest.approx(truth, rel=1e-12, abs=0)


ROUTINE_CALLS = [
    (nodes.Select(y, y**2, 3), [-2.0, 0.0, 5.0]),
    (nodes.Side(y), [-1e-300, 0.0, 4.0]),
    (nodes.Erfcx(y), [0.0, 11.9, 12.1, 1e8]),
    (nodes.LogGamma(y), [-300.25, -0.5, 1e-9, 2.5, 1e12]),
    (nodes.GammaSign(y), [-300.25, -1.5, -0.5, 7.0]),
    (nodes.GammaRatio(y, sp.S.Half), [1e-6, 11.9, 12.1, 1e12]),
    (nodes.ScaledI(SHAPE, y), [1e-6, 35.0, 36.0, 1e6]),
    (nodes.ScaledK(SHAPE, y), [1e-3, 2.0, 1e6]),
]


def test_each_routine_and_its_array_function_match_the_definition():
    assert {type(call) for call, _ in ROUTINE_CALLS} == set(ROUTINES)
    for call, points in ROUTINE_CALLS:
        truth = [float(in_mpmath(call, point)) for point in points]
        for function in (as_exported(call, [], Scope()), ArrayFormula([call], [y]).first):
            np.testing.assert_allclose(function(np.array(points)), truth, rtol=1e-13, err_msg=str(call))


def in_arrays(formula, point, _):
    return Stable(formula, [y], Scope()).in_floats(np.array([point]))[0]


def in_doubles(formula, point, _):
    return float(Doubles({y: point})(formula).plain)


def in_c(formula, point, folder):
    if not shutil.which("cc"):
        pytest.skip("cc is not on the PATH")
    lower = Lowering("score", [], Scope())
    body = lower.returned(regime_at(formula, [y], [point], Scope()).form)
    main = f'#include <stdio.h>\nint main(void) {{ printf("%.17g", score({point})); }}\n'
    (folder / "score.c").write_text(c(Program(Routine("score", lower.arguments, body), lower.helpers)) + main)
    subprocess.run(["cc", "score.c", "-o", "score", "-lm"], cwd=folder, check=True)
    return float(subprocess.run([folder / "score"], capture_output=True, check=True).stdout)


def in_a_loop(formula, point, _):
    pytest.importorskip("numba")
    from symlr.compiled.fused.kernel import KernelWriter

    writer = KernelWriter([y], Scope())
    (values,), _ = writer.kernel(writer.returned(Stable(formula, [y], Scope()).plain))(np.float32([point]))
    return float(values[0])


@pytest.mark.parametrize("route", [in_arrays, in_doubles, in_c, in_a_loop])
def test_one_new_line_in_the_table_reaches_every_route(route, tmp_path):
    formula, truth = sp.coth(y) - 1, pytest.approx(2 / np.expm1(60.0), rel=1e-5, abs=0)
    shipped = list(RULES)
    try:
        RULES[:] = [rule for rule in shipped if not isinstance(rule.function, sp.coth)]
        assert route(formula, 30.0, tmp_path) != truth
        RULES.append(TailRule(sp.coth(x), level=side, rest=2 * side / (sp.exp(2 * size) - 1)))
        assert route(formula, 30.0, tmp_path) == truth
    finally:
        RULES[:] = shipped
