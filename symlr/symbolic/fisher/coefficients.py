"""The Fisher coefficient of an order k above the index: 1/Δ_k = E[(g_k(Y)/k!)²] with no signal.

Here g_k is the k-th derivative of log p(y|w) in w at w = 0. At the index this is the information, which the derivation
has shown to be finite. Above it the mean may be infinite, for two reasons:

- g_k grows too fast towards an end of the support. Under gamma(a) noise, z + w has g_2 = -(a - 1)/y², whose square has
  a mean only if a > 4.
- g_k holds a delta function, as g_2 = -2 δ(y) does under Laplace noise (see `kinks.py`).

So the answer may have cases: for that gamma noise it is infinite if a ≤ 4, and a formula in a otherwise.
"""

from collections.abc import Iterator
from functools import partial

import sympy as sp

from symlr.errors import InputError
from symlr.language.symbols import parameters_of
from symlr.symbolic.fisher.conditions import allowed, divergence_conditions, shape_parameters
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.kinks import delta_functions
from symlr.symbolic.fisher.regime import Regime
from symlr.symbolic.probe import Probe

_SCALES = (3, 9, 27, 81, 243)  # factors on a shape, in the search for values at which the coefficient is finite


def coefficient(regime: Regime, order: int) -> sp.Expr:
    """Return 1/Δ_k for k = `order`, with a case for the parameters at which it is infinite.

    The `regime` holds the channel's derivation, and others at far values of the parameters that confirm the formula.
    """
    derivation = _where_finite(regime.derivation, order)
    if derivation is None:
        return sp.oo
    terms = _taylor_terms(derivation, order)

    # The square of a delta function has no finite mean, so the coefficient is finite only where its weight vanishes.
    delta_weights = delta_functions(derivation, order).values()
    if any(weight.is_nonzero or not parameters_of(weight) for weight in delta_weights):
        return sp.oo
    infinite_when = [*divergence_conditions(derivation, terms), *(sp.Ne(weight, 0) for weight in delta_weights)]
    for condition in infinite_when:
        if isinstance(condition, str):  # a boundary that is no simple number comes in words, which no formula holds
            raise InputError(
                f"The coefficient of order {order} is infinite when {condition}. Give the parameters values."
            )

    squares = _squared_terms(derivation, order)
    by_quadrature = [share for (share,) in derivation.shares([[square] for square in squares])]
    mean = derivation.exact_mean(squares, by_quadrature)
    value = regime.verified(mean, partial(_squared_terms, order=order), order, derivation).for_users()
    if not infinite_when:
        return value
    return sp.Piecewise((sp.oo, sp.Or(*infinite_when)), (value, True))


def _taylor_terms(derivation: Derivation, order: int) -> list[sp.Expr]:
    """Return g_k/k!, the coefficient of w^k in log p(y|w), on each stratum."""
    pairs = zip(derivation.strata, derivation.g(order), strict=True)
    return [stratum.tidy(g / sp.factorial(order)) for stratum, g in pairs]


def _squared_terms(derivation: Derivation, order: int) -> list[sp.Expr]:
    """Return (g_k/k!)² on each stratum."""
    return [term**2 for term in _taylor_terms(derivation, order)]


def _where_finite(derivation: Derivation, order: int) -> Derivation | None:
    """Return a derivation at values of the parameters for which the mean converges, or None if none is found.

    A closed form is accepted only if quadrature confirms it at the probe, so the mean must be finite there.
    """
    terms = _taylor_terms(derivation, order)
    squares = [term**2 for term in terms]
    if not derivation.diverges(squares):
        return derivation
    for probe in _other_shapes(derivation, terms):
        if not derivation.diverges(squares, probe):
            return Derivation(derivation.statement, Probe(probe.values), derivation.index)
    return None


def _other_shapes(derivation: Derivation, terms: list[sp.Expr]) -> Iterator[Probe]:
    """Yield admissible probes at which one shape, a parameter in an exponent, is made ever larger or smaller."""
    for scale in _SCALES:
        for symbol in shape_parameters(derivation, terms):
            value = derivation.probe.values[symbol]
            for moved in (value * scale, value / scale, -value * scale):
                if (probe := allowed(derivation, {symbol: moved})) is not None:
                    yield probe
