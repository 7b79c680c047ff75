"""Wherever the logged signs stay as they were at the probe, what was derived there still holds."""

import pytest
import sympy as sp

from symlr.language.symbols import z
from symlr.symbolic.maps.smooth import whole_part
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Decisions, Probe

a, b = sp.symbols("a b", real=True)
VALUES = [sp.Rational(k, 7) for k in (-30, -9, -1, 1, 5, 11, 13, 17, 40)]


def keeps_the_logged_signs(probe, value):
    there = Probe({a: value})
    return all(there.decide_sign(e) == probe.decide_sign(e) for e in probe.decisions.open_signs)


@pytest.mark.parametrize("f", [z**2 - a, z**3 - 3 * z + a, (z - 1) * (z - a)], ids=str)
def test_zeros_hold_wherever_the_logged_signs_do(f):
    probe = Probe({a: sp.Rational(10, 7)})
    roots = zeros(f, z, -sp.oo, sp.oo, probe)
    alike = [value for value in VALUES if keeps_the_logged_signs(probe, value)]
    assert 1 < len(alike) < len(VALUES)
    for value in alike:
        expected = [float(root) for root in sp.real_roots(f.subs(a, value))]
        assert [float(Probe({a: value}).value(root)) for root in roots] == pytest.approx(expected)


def test_a_whole_part_is_logged_from_both_sides():
    probe = Probe({a: sp.Rational(10, 7)})
    assert whole_part(a, probe) == 1
    assert [keeps_the_logged_signs(probe, value) for value in VALUES] == [1 < value < 2 for value in VALUES]


def test_a_trial_reaches_the_log_only_when_absorbed():
    probe, trial, held = Probe({a: sp.Integer(3), b: sp.Integer(5)}), Decisions(), sp.Symbol("x", real=True)
    in_trial = probe.extended({held: sp.Integer(2)}).logging_to(trial)
    assert in_trial.decide_sorted([b, held, a]) == [held, a, b]
    assert probe.unrecorded().decide_sign(a) == 1
    assert not probe.decisions.open_signs
    probe.decisions.absorb(trial, renaming={b: 2 * b}, except_on=held)
    assert probe.decisions.open_signs == [2 * b - a]
