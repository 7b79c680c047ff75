"""Cut the outcomes of a mass function into runs of integers, on each of which one formula holds.

A run is to a discrete law what a smooth piece is to a density. A zero-inflated geometric law has two:

>>> k = sp.Symbol("k", integer=True)
>>> mass = sp.Piecewise((sp.Rational(2, 3), sp.Eq(k, 0)), (2**-k / 3, True))
>>> [tuple(run) for run in runs_of(Distribution(k, mass, sp.S.Zero, sp.oo, discrete=True))]
[(0, 0, 2/3), (1, oo, 1/(3*2**k))]
"""

from itertools import pairwise

import sympy as sp

from symlr.language.distribution import Distribution
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.smooth import Piece

MAX_LISTED = 64  # outcomes of a typed mass function that are taken one by one


def runs_of(law: Distribution) -> list[Piece]:
    """Return the runs in order, each with both of its ends included.

    A typed law with few outcomes has a run for each, whatever its formula. The mass of a single outcome does not hold
    the law's variable.
    """
    v = law.variable
    first, last = law.lo, law.hi
    if not law.name:  # a typed support need not end at whole numbers
        first, last = sp.ceiling(first), sp.floor(last)
    if not law.name and (last - first).is_Integer and last - first < MAX_LISTED:
        runs = [Piece(first + k, first + k, law.density) for k in range(last - first + 1)]
    else:
        runs = _between_thresholds(law.density, v, first, last)
    for i, (lo, hi, mass) in enumerate(runs):
        if lo == hi:
            runs[i] = Piece(lo, hi, replace_free(mass, {v: lo}))
    return runs


def _between_thresholds(mass: sp.Expr, v: sp.Symbol, first: sp.Expr, last: sp.Expr) -> list[Piece]:
    """Cut on both sides of each number with which the variable is compared, and join again what is the same."""
    comparisons = []
    cuts = set()  # the outcomes at which a run may start
    for relation in mass.atoms(sp.Rel):
        if relation.free_symbols == {v} and (form := linear_form(relation.lhs - relation.rhs, v)):
            threshold = -form[1] / form[0]
            comparisons.append(relation)
            cuts |= {sp.ceiling(threshold), sp.floor(threshold) + 1}
    if any(_is_undecided(cut, first, last) for cut in cuts):
        return [Piece(first, last, mass)]
    starts = sorted(cut for cut in cuts if (cut - first).is_extended_positive and (last - cut).is_extended_nonnegative)
    runs: list[Piece] = []
    for lo, after in pairwise([first, *starts, last + 1]):
        # Each comparison has one truth value on the whole run, so any of its outcomes settles it.
        outcome = next((end for end in (lo, after - 1) if end.is_finite), sp.S.Zero)
        formula = mass.xreplace({relation: relation.xreplace({v: outcome}) for relation in comparisons})
        if runs and runs[-1].formula == formula and formula.has(v):
            runs[-1] = runs[-1]._replace(hi=after - 1)
        else:
            runs.append(Piece(lo, after - 1, formula))
    return [run for run in runs if run.formula != 0]


def _is_undecided(cut: sp.Expr, first: sp.Expr, last: sp.Expr) -> bool:
    """Whether it depends on a parameter that the cut falls among the outcomes."""
    return (cut - first).is_extended_positive is None or (last - cut).is_extended_nonnegative is None
