"""The Fisher coefficient of an order k above the index: 1/Δ_k = E[(g_k(Y)/k!)²] with no signal.

Here g_k is the k-th derivative of log p(y|w) in w at w = 0. At the index this is the information, which the derivation
has shown to be finite. Above it the mean may be infinite, for two reasons:

- g_k grows too fast towards an end of the support. Under gamma(a) noise, z + w has g_2 = -(a - 1)/y², whose square has
  a mean only if a > 4.
- g_k holds a delta function, as g_2 = -2 δ(y) does under Laplace noise (see `kinks.py`).

So the answer may have cases: for that gamma noise it is infinite if a ≤ 4, and a formula in a otherwise.
"""

import sympy as sp

from symlr.language.symbols import parameters_of
from symlr.symbolic.fisher.concise import concise_mean
from symlr.symbolic.fisher.integrands import g_symbol
from symlr.symbolic.fisher.kinks import delta_functions
from symlr.symbolic.fisher.means import Averager, DivergentMeanError
from symlr.symbolic.fisher.regime import Regime


def coefficient(regime: Regime, order: int) -> sp.Expr:
    """Return 1/Δ_k for k = `order`, with a case for the parameters at which it is infinite.

    The `regime` holds the channel's derivation, and others at far values of the parameters that confirm the formula.
    """
    averager = Averager(regime.derivation, regime.others)
    square = (g_symbol(order) / sp.factorial(order)) ** 2
    try:
        start = averager.where_finite([square])
    except DivergentMeanError:
        return sp.oo

    # The square of a delta function has no finite mean, so the coefficient is finite only where its weight vanishes.
    delta_weights = delta_functions(start.derivation, order).values()
    if any(weight.is_nonzero or not parameters_of(weight) for weight in delta_weights):
        return sp.oo

    case = averager.case([square], start)
    (value,), (mean,) = case.formulas, case.means
    if not parameters_of(value):  # the shorter form is one that sympy cannot differentiate in a parameter
        value = concise_mean(value, mean, order, start.derivation, regime.others)
    infinite_when = [*case.infinite_when, *(sp.Ne(weight, 0) for weight in delta_weights)]
    return sp.Piecewise((sp.oo, sp.Or(*infinite_when)), (value, True))
