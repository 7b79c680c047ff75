"""The one tail for which PCA after a transform neither works nor fails."""

import sympy as sp

from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.transform import TransformMoments

_JUST_BELOW = sp.Rational(4999, 5000)  # times 4: the order of the moment that tells a tail x**-4 from heavier ones


def is_borderline(derivation: Derivation, moments: TransformMoments) -> bool:
    """Return whether f(Y) has every moment below the fourth, but not that, as under Student's law with ν = 4.

    The largest of N² entries is then of the order √N, as the spike is. Chance decides at every N which of them owns the
    top eigenvector, so PCA's error has no limit. With a heavier tail the entry always wins.
    """
    if moments.has_fourth_moment or moments.variance is None:
        return False
    size = (1 + moments.transform**2) ** (_JUST_BELOW / 2)
    return TransformMoments(derivation, size).has_fourth_moment
