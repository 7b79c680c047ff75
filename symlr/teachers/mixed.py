"""What labels of any kind say of the index u.

Under ``w + bernoulli(1/10)*z`` a label may have come with noise or without, and nobody is told which. The two
partition functions are both densities in y, so they add up, and the posterior is a mixture of points and a density:

    Z(y, ω, V) = Σ_i N(u_i; ω, V) c(u_i)/|f'(u_i)| + ∫ p(y | u) N(u; ω, V) du

An atom or a count has a probability of its own, beside which a density counts for nothing.
"""

from typing import NamedTuple

import numpy as np

from symlr.priors.tilts import mix
from symlr.protocols import Array, Posterior
from symlr.teachers.evidence import LikelihoodEvidence, is_in_support
from symlr.teachers.gaussian import LOWEST
from symlr.teachers.noiseless import PointEvidence, monotone_pieces
from symlr.teachers.protocols import LabelLaw


class _Term(NamedTuple):
    """One of the two terms of Z, for the labels that can have it."""

    evidence: PointEvidence | LikelihoodEvidence
    covers: Array  # whether it has each label

    def numbers(self, which: Array) -> Array:
        """Return the numbers under which the evidence knows these labels."""
        return (np.cumsum(self.covers) - 1)[which]


class MixedEvidence:
    """Labels from any law. `points` and `errors` are as for `PointEvidence`, on the law's monotone pieces.

    `is_possible` tells whether the law can give each label.
    """

    def __init__(
        self, law: LabelLaw, labels: Array, variance: float, points: Array, errors: Array | float = 0.0
    ) -> None:
        is_atom, in_support = np.isin(labels, law.atoms), is_in_support(law, labels)
        has_likelihood = is_atom | in_support
        has_preimage = ~np.isnan(points).all(axis=0) & ~is_atom & ~(in_support & law.counts)
        self._terms: list[_Term] = []
        if has_likelihood.any():
            self._terms.append(_Term(LikelihoodEvidence(law, labels[has_likelihood], variance), has_likelihood))
        if has_preimage.any():
            pieces, errors = monotone_pieces(law, variance), np.broadcast_to(errors, labels.shape)[has_preimage]
            self._terms.append(_Term(PointEvidence(pieces, points[:, has_preimage], law.is_even, errors), has_preimage))
        self.is_possible = np.zeros(len(labels), bool)
        for evidence, covers in self._terms:
            self.is_possible[covers] |= evidence.is_possible

    def posterior(self, which: Array, centres: Array, variance: Array | float) -> Posterior:
        """Return the posterior of G = (u − ω)/√V for the labels with these numbers, each at its own ω and perhaps V."""
        variances = np.broadcast_to(variance, centres.shape)
        stacked = np.zeros((3, len(self._terms), len(which)))
        stacked[-1] = LOWEST  # the log-partition of a term that a label does not have
        for k, term in enumerate(self._terms):
            (chosen,) = np.nonzero(term.covers[which])
            if chosen.size:
                part = term.evidence.posterior(term.numbers(which[chosen]), centres[chosen], variances[chosen])
                stacked[:, k, chosen] = part
        if len(self._terms) == 1:
            return Posterior(*stacked[:, 0])
        return mix(Posterior(*stacked))

    def hermite(self, variance: float, order: int) -> Array:
        """Return E[He_k(u/√variance) | y] for each label, in one row for each k up to `order`."""
        count = len(self.is_possible)
        log_weights, means = np.full((len(self._terms), count), LOWEST), np.zeros((len(self._terms), order + 1, count))
        for k, (evidence, covers) in enumerate(self._terms):
            own = np.arange(covers.sum())
            log_weights[k, covers] = evidence.posterior(own, np.zeros(own.size), variance).log_partition
            means[k][:, covers] = evidence.hermite(variance, order)
        weights = np.exp(log_weights - log_weights.max(axis=0))
        return np.einsum("tn,tkn->kn", weights / weights.sum(axis=0), means)
