"""One-sided limits, where sympy's own are wrong or missing."""

import pytest
import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import z
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.probe import Probe

BUMP = z * sp.exp(-(z**2))
HALF = sp.S.Half
a = sp.Symbol("a", positive=True)


@pytest.mark.parametrize(
    ("expression", "end", "inward", "expected"),
    [
        (sp.tanh(sp.cos(BUMP)), sp.oo, -1, sp.tanh(1)),
        (1 / (1 + sp.exp(-sp.cos((z + HALF) / (1 + (z + HALF) ** 2)))), -sp.oo, 1, 1 / (1 + sp.exp(-1))),
        (z ** (1 / sp.log(z)), sp.S.Zero, 1, sp.E),  # not the 0**0 of its parts' limits
        ((1 + 1 / z) ** z, sp.oo, -1, sp.E),
        ((1 + 1 / z**3) ** z**3, sp.oo, -1, sp.E),
        (((z**2 + 2) / (z**2 + 1)) ** z**2, sp.oo, -1, sp.E),
        (sp.pi + 1 / sp.log(sp.log(z**2 - z)), sp.oo, -1, sp.pi),  # too slow for any number to show
    ],
)
def test_limits_of_compositions(expression, end, inward, expected):
    assert limit(expression, z, end, inward, Probe()) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (sp.tanh(a * sp.cos(BUMP)), sp.tanh(a)),
        (sp.atan(a * z / sp.sqrt(1 + z**2)), sp.atan(a)),
        ((1 + a / z**3) ** z**3, sp.exp(a)),
    ],
)
def test_a_limit_keeps_its_free_parameter(expression, expected):
    assert limit(expression, z, sp.oo, -1, Probe({a: sp.Integer(2)})) == expected


def test_a_limit_that_the_values_contradict_is_not_returned(monkeypatch):
    monkeypatch.setattr("symlr.symbolic.limits.worker.attempt", lambda *arguments, **options: sp.S.One)
    with pytest.raises(UndecidedError, match="could not be found"):
        limit((1 + a / z) ** z, z, sp.oo, -1, Probe({a: sp.Integer(2)}))
