"""1/Δ_k above the index, where it may be infinite for some values of the parameters and not for others."""

from collections.abc import Iterator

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
    """Return the mean of (g_k/k!)² with no signal, with a case for the parameters at which it is infinite.

    If it is infinite at the first probe, the formula is derived at another, where it is finite.
    """

    def terms(d: Derivation) -> list[sp.Expr]:
        return [s.tidy(g / sp.factorial(order)) for s, g in zip(d.strata, d.g(order), strict=True)]

    derivation = regime.derivation
    functions = terms(derivation)
    squares = [f**2 for f in functions]
    if derivation.diverges(squares):
        others = (other for other in _elsewhere(derivation, functions) if not derivation.diverges(squares, other))
        if (other := next(others, None)) is None:
            return sp.oo
        derivation = Derivation(derivation.statement, Probe(other.values), derivation.index)
        functions = terms(derivation)
        squares = [f**2 for f in functions]
    # The square of a delta function has no finite mean.
    weights = delta_functions(derivation, order).values()
    if any(weight.is_nonzero or not parameters_of(weight) for weight in weights):
        return sp.oo
    infinite = [*divergence_conditions(derivation, functions), *(sp.Ne(weight, 0) for weight in weights)]
    if vague := [condition for condition in infinite if isinstance(condition, str)]:
        raise InputError(f"The coefficient of order {order} is infinite when {vague[0]}. Give the parameters values.")
    mean = derivation.exact_mean(squares, [share for (share,) in derivation.shares([[f] for f in squares])])
    value = regime.verified(mean, lambda d: [f**2 for f in terms(d)], order, derivation).for_users()
    return sp.Piecewise((sp.oo, sp.Or(*infinite)), (value, True)) if infinite else value


def _elsewhere(derivation: Derivation, functions: list[sp.Expr]) -> Iterator[Probe]:
    """Yield admissible points with one shape made ever larger or smaller."""
    for scale in _SCALES:
        for symbol in shape_parameters(derivation, functions):
            value = derivation.probe.values[symbol]
            for moved in (value * scale, value / scale, -value * scale):
                if (probe := allowed(derivation, {symbol: moved})) is not None:
                    yield probe
