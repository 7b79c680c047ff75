"""Means and series for a channel with arbitrary functions, checked on its instances.

For ``poisson(f(w))``, the mean of g1³ is f'(0)³/f(0)². Whether an integral over an arbitrary density converges is up to
that density, so such a formula holds wherever its integrals are finite.
"""

from collections.abc import Sequence

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of, w
from symlr.symbolic.fisher.divergence import DIVERGENCES, divergence_series, series_terms
from symlr.symbolic.fisher.integrands import SCORE, Integrands, is_rough, order_of
from symlr.symbolic.fisher.means import Averager
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.fisher.regime import TOLERANCE
from symlr.symbolic.general.analysis import GeneralAnalysis, ImageAnalysis
from symlr.symbolic.general.checks import Instance
from symlr.symbolic.general.forms import simplified

_NEEDED = 2  # instances with finite means, without which a formula is not returned
_DIGITS = 12  # of the quadratures
_ADVICE = "Give the function a formula with subs, or --set."


def general_means(analysis: Analysis, formula: sp.Expr, terms: Sequence[sp.Expr]) -> list[sp.Expr]:
    """Return the means of some terms in a smooth formula and the g_k."""
    assert isinstance(analysis, GeneralAnalysis)
    if isinstance(analysis, ImageAnalysis):
        raise UndecidedError(f"A mean needs the branches of the map, which an arbitrary one leaves open. {_ADVICE}")
    known = analysis.derivation.statement.parameters
    own = [s for s in parameters_of(formula) if s != SCORE and order_of(s) is None and s not in known]
    if own or is_rough(formula):
        raise UndecidedError(
            f"With an arbitrary function, the formula must have no kink, pole or parameter of its own. {_ADVICE}"
        )
    averager = Averager(analysis.derivation, analysis.regime.others, formula)
    case = averager.case(terms, averager.where_finite(terms))
    if case.conditions:
        raise UndecidedError(f"The mean is not finite for every function and parameter. {_ADVICE}")
    means = [simplified(mean) for mean in case.formulas]
    if sum(_confirms(instance, formula, terms, means) for instance in analysis.instances) < _NEEDED:
        raise UndecidedError(f"The general mean cannot be checked, since it diverges on the instances. {_ADVICE}")
    return means


def general_series(analysis: Analysis, name: str, order: int) -> sp.Expr:
    """Return the Taylor polynomial of a divergence. It must exist for an instance, which has any kink or edge too."""
    assert isinstance(analysis, GeneralAnalysis)
    terms = series_terms(DIVERGENCES[name], analysis.derivation.index, order)
    means = general_means(analysis, sp.S.One, list(terms.values())) if terms else []
    if divergence_series(analysis.instances[0].derivation, (), name, order).infinite_side:
        raise UndecidedError(f"The support moves with w, so {name} is infinite for one sign of w. {_ADVICE}")
    return sp.Add(*(mean * w**n for n, mean in zip(terms, means, strict=True)))


def _confirms(instance: Instance, formula: sp.Expr, terms: Sequence[sp.Expr], means: Sequence[sp.Expr]) -> bool:
    """Compare general means with an instance's own quadrature. Return False if they diverge, and raise if wrong."""
    own = Integrands(instance.derivation, instance.put_into(formula))
    if own.law.diverges(own.bound(terms)):
        return False
    for term, mean in zip(terms, means, strict=True):
        functions = own.functions(term)
        (wanted,) = own.law.mean([[function] for function in functions], _DIGITS)
        if not abs(instance.value(instance.put_into(mean)) - wanted) <= TOLERANCE * (own.size(functions) + abs(wanted)):
            raise UndecidedError(f"The general mean is not returned, since it fails for {instance}. {_ADVICE}")
    return True
