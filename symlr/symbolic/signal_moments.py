"""Exact facts about the planted signal φ = x^k that follow from its priors, where k is the channel's index.

A symmetric matrix has one prior, and a rectangle has the rows' and then the columns'.
"""

from collections.abc import Sequence

import sympy as sp

from symlr.errors import UndecidedError
from symlr.symbolic.prior import ExactPrior


def greatest_eigenvalues(priors: Sequence[ExactPrior], rank: int, index: int) -> sp.Expr:
    """Return the greatest eigenvalue of the rows' E φφᵀ times that of the columns', which sets the spectral threshold.

    For r communities it is 1/r. For independent entries it is m₂ + (r - 1) m₁², along the constant vector. If the
    other side has communities, which do not span that vector, it is the variance m₂ - m₁².
    """
    communities = [prior.statement.communities for prior in priors if prior.statement.communities]
    if communities:
        rank = communities[0]
    if rank != 1 and index > 1:
        raise UndecidedError("The spectral threshold has a formula at rank one or index one, not above both.")

    def greatest(prior: ExactPrior) -> sp.Expr:
        if prior.statement.communities:
            return 1 / prior.statement.communities
        if rank == 1:
            return prior.moment(2 * index)
        if communities:
            return prior.moment(2 * index) - prior.moment(index) ** 2
        return prior.moment(2 * index) + (rank - 1) * prior.moment(index) ** 2

    return greatest(priors[0]) * greatest(priors[-1])


def caveats(priors: Sequence[ExactPrior], rank: int, index: int) -> list[str]:
    """Return what makes the problem trivial, or takes it outside the theory."""
    found = []
    if rank == 1 and all(prior.is_constant(index) for prior in priors):
        power = "x" if index == 1 else f"x**{index}"
        found.append(
            f"The problem is trivial: the channel reveals {power}, which is constant under this prior, so "
            "its error is zero while nothing is learned about x."
        )
    if index > 1 and not all(prior.is_bounded for prior in priors):
        found.append(
            f"The prior is unbounded, and at index {index} the theory assumes a bounded one. Its largest "
            "entries make finite matrices approach the predictions slowly, if at all."
        )
    return found
