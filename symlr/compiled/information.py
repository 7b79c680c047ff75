"""Formulas for the mean and the information at any signal, in the two kinds of channel that have simple ones."""

import sympy as sp

from symlr.language.symbols import w, y, z
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.tidy import factored, reduced, size
from symlr.symbolic.channel.density import log_derivative
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.fisher.parameters import Analysis

_MAX_SIZE = 200  # of a density: a longer one is no exponential family, and would take long to show it


def of_exponential_family(cases: Cases) -> tuple[sp.Expr, sp.Expr] | None:
    """Return E[Y | w] and I(w) if the slope of log p is a(w) y + b(w), on outputs that do not move with w.

    The slope has mean zero, so E[Y] = -b/a. And dE[Y]/dw = E[Y × slope] = I/a.
    """
    ends = [end for piece in cases.pieces for end in (piece.lo, piece.hi)]
    if len(cases.formulas) > 1 or sp.Tuple(*ends).has(w):
        return None
    (density,) = cases.formulas
    if size(density) > _MAX_SIZE or not is_closed(density) or density.has(sp.Piecewise):
        return None
    a = reduced((slope := log_derivative(density, w)).diff(y))
    if a == 0 or a.has(y) or (b := reduced(slope - a * y)).has(y):
        return None
    mean = factored(-b / a)
    return mean, factored(a * mean.diff(w))


def of_location_family(analysis: Analysis) -> sp.Expr | None:
    """Return I(w) if Y = h(Z + m(w)) with h one to one. It is m'(w)² times the information of the noise."""
    derivation = analysis.derivation
    formula, model = derivation.statement.formula, derivation.model
    if formula is None or model.noise is None or model.period is not None or derivation.index > 1:
        return None
    if not formula.free_symbols <= {z, w, *derivation.statement.parameters} or not is_closed(analysis.information):
        return None
    # Each output must have one preimage, also where only a signal takes z + m(w).
    if derivation.statement.law.lo != -sp.oo or derivation.statement.law.hi != sp.oo:
        return None
    if any(stratum.discrete or len(stratum.unfolded(1) or ()) != 1 for stratum in derivation.strata):
        return None
    speed = reduced(formula.diff(w) / formula.diff(z))
    at_rest = speed.xreplace({w: sp.S.Zero})
    return None if speed.has(z) or at_rest.has(sp.nan, sp.zoo) else analysis.information * (speed / at_rest) ** 2
