"""Quadrature rules for the average that state evolution takes: over the label y, and an estimate ω of the index u.

The index has the variance q + V. Of that, ω ~ N(0, q) is known, and y has the law Z(y, ω, V). Given u, the estimate is
normal, with the mean su and the variance sV, where s = q/(q + V) is its share of the variance.

What is averaged is even in the posterior mean of u − ω. So a symmetry of the teacher lets half of a rule stand for all.
"""

import math

import numpy as np

from symlr.ensemble.quadrature import halved, merged, normal, normal_rule
from symlr.errors import UndecidedError
from symlr.numerics.panels import OwnedPanels, between
from symlr.numerics.quadrature import NODES, panel_nodes
from symlr.protocols import Array, Posterior
from symlr.teachers.evidence import WIDTH, LikelihoodEvidence
from symlr.teachers.mixed import MixedEvidence
from symlr.teachers.noiseless import PointEvidence, monotone_pieces, preimages
from symlr.teachers.protocols import LabelLaw
from symlr.teachers.rules import GRADES, LIKELY, NEGLIGIBLE, folded_label_rule, label_edges, label_rule

_PIECE_NODES, _PIECE_EDGES = 8, np.linspace(-LIKELY, LIKELY, 13)  # a rule in u for the noiseless labels
_MOST_PREIMAGES = 4_000_000  # of all labels of that rule on all monotone pieces; so many take minutes
_LATTICE = np.arange(-24, 25) / 4  # for the trapezoid rule in a normal variable; g may switch within a fraction of 1
_STEP, _CELLS = 2.5, np.arange(-3, 4)  # panels in ω about a sharp feature, in deviations of the noise that smooths it


def averages_of(law: LabelLaw, variance: float) -> tuple["NoiselessAverage | None", "LikelihoodAverage | None"]:
    """Return the averages over the two kinds of label, for an index of this variance. A kind may be absent.

    Where the posterior mixes the two kinds, each rule must resolve the other's law too, so they share their edges.
    """
    edges, noiseless = label_edges(law, variance), None
    if law.noiseless:
        noiseless = NoiselessAverage(law, variance, edges if _is_mixed(law) else np.empty(0))
        if _is_mixed(law):
            edges = merged(edges, noiseless.label_edges)
    if law.atoms.size or law.support:
        return noiseless, LikelihoodAverage(law, variance, edges)
    return noiseless, None


def _is_mixed(law: LabelLaw) -> bool:
    """Whether a label may come both from a noiseless piece and from a density."""
    return bool(law.noiseless) and law.support is not None and not law.counts


class NoiselessAverage:
    """Over the labels that have no noise, by a rule in the u that gives them.

    Its edges include the preimages of the labels `marks`. `label_edges` are the labels at all its edges.
    """

    def __init__(self, law: LabelLaw, variance: float, marks: Array) -> None:
        pieces, deviation = monotone_pieces(law, variance), math.sqrt(variance)
        ends = [np.array([end for end in piece[:2] if abs(end) < LIKELY * deviation]) for piece in pieces]
        # The number of preimages changes at the label of each end, so the posterior is singular there.
        critical = np.concatenate([piece.function(own)[0] for piece, own in zip(pieces, ends, strict=True)])
        critical_points, marked_points = preimages(pieces, critical, 0), preimages(pieces, marks, 0) / deviation
        rules, at_edges = [], []
        for number, (lo, hi, function) in enumerate(pieces):
            shared = critical_points[number]
            singular = np.union1d(ends[number], shared[~np.isnan(shared)]) / deviation
            crowded = (singular[:, None] + np.append(GRADES, -GRADES)).ravel()
            span = np.clip(np.array([lo, hi]) / deviation, -LIKELY, LIKELY)
            edges = merged(span, _PIECE_EDGES, singular, crowded, law.breaks / deviation, marked_points[number])
            if _is_mixed(law):  # the weights of the two kinds change on the scale of √V, which can be any
                edges = halved(edges)
            at_edges.append(function(edges * deviation)[0])
            nodes, weights = normal_rule(edges[np.diff(edges, prepend=-np.inf) > 1e-12], _PIECE_NODES)
            labels, _, chances = function(nodes * deviation)
            weights = weights * chances * (1 + law.is_even)  # an even teacher's pieces cover u > 0 alone
            rules.append([part[weights > 0] for part in (np.full(nodes.size, number), nodes, labels, weights)])
        numbers, nodes, self.labels, self.probabilities = map(np.concatenate, zip(*rules, strict=True))
        if numbers.size * len(pieces) > _MOST_PREIMAGES:
            raise UndecidedError(f"The teacher turns {len(pieces) - 1} times, too often for symlr to average over it.")
        self._index, points = nodes * deviation, preimages(pieces, self.labels, 0)
        points[numbers, np.arange(numbers.size)] = self._index  # which is exact even where the label saturates
        self.label_edges = np.concatenate(at_edges)
        self.evidence: PointEvidence | MixedEvidence = PointEvidence(pieces, points, law.is_even)
        if _is_mixed(law):
            self.evidence = MixedEvidence(law, self.labels, variance, points)

    def posteriors(self, q: float, variance: float) -> tuple[Array, Posterior]:
        """Return probabilities, and the posterior at each node."""
        share, weights = q / (q + variance), normal(_LATTICE)
        centres = share * self._index[:, None] + math.sqrt(share * variance) * _LATTICE
        which = np.repeat(np.arange(len(self.labels)), len(_LATTICE))
        masses = np.outer(self.probabilities, weights / weights.sum())
        return masses.ravel(), self.evidence.posterior(which, centres.ravel(), variance)


class LikelihoodAverage:
    """Over the labels that have a likelihood: the atoms, and Gauss's rule between the `edges` for the rest."""

    def __init__(self, law: LabelLaw, variance: float, edges: Array) -> None:
        labels, lengths = label_rule(law, edges) if _is_mixed(law) else folded_label_rule(law, variance, edges)
        probabilities = lengths * np.exp(LikelihoodEvidence(law, labels, variance).log_marginal)
        kept = probabilities > NEGLIGIBLE
        self.labels, self._lengths, self.probabilities = labels[kept], lengths[kept], probabilities[kept]
        self._likelihood, self._is_even = LikelihoodEvidence(law, self.labels, variance), law.is_even
        self.evidence: LikelihoodEvidence | MixedEvidence = self._likelihood
        self._kinked, self._kinks = self._likelihood.kinks
        if _is_mixed(law):  # then the posterior also changes sharply where ω is near a preimage of the label
            points = preimages(monotone_pieces(law, variance), self.labels, 0)
            self.evidence = MixedEvidence(law, self.labels, variance, points)
            has_point = ~np.isnan(points)
            self._kinked = np.append(self._kinked, np.nonzero(has_point)[1])
            self._kinks = np.append(self._kinks, points[has_point])

    def posteriors(self, q: float, variance: float) -> tuple[Array, Posterior]:
        """Return probabilities, and the posterior at each node."""
        share = q / (q + variance)
        step = _STEP * math.sqrt(variance / share)
        which, lo, hi = self._panels(step)
        centres, widths = (part.ravel() for part in panel_nodes(lo * step * share, hi * step * share))
        which, is_likely = which.repeat(NODES), np.abs(centres) < 2 * WIDTH * math.sqrt(q)
        which, centres, widths = which[is_likely], centres[is_likely], widths[is_likely]
        posterior = self._likelihood.posterior(which, centres, variance)
        density = np.exp(posterior.log_partition - centres**2 / (2 * q)) / math.sqrt(2 * math.pi * q)
        if self.evidence is not self._likelihood:
            posterior = self.evidence.posterior(which, centres, variance)
        return (1 + self._is_even) * self._lengths[which] * widths * density, posterior

    def _panels(self, step: float) -> OwnedPanels:
        """Return each label's panels in ω/s, in whole steps. For an even teacher they cover ω > 0 alone.

        ω/s is u plus normal noise. So the label's panels in u serve for it, but for kinks and narrow panels, which
        give way to a lattice on the scale of that noise.
        """
        (owner, lo, hi), kinked, kinks = self._likelihood.panels, self._kinked, self._kinks
        narrow = hi - lo < 2 * step
        sharp_owners = np.concatenate([owner[narrow], owner[narrow], kinked]).repeat(len(_CELLS))
        lattice = np.rint(np.concatenate([lo[narrow], hi[narrow], kinks]) / step)[:, None] + _CELLS
        edges = np.concatenate([lattice.ravel(), np.rint(lo / step), np.rint(hi / step)])
        if self._is_even:
            edges = np.maximum(edges, 0)
        return between(np.concatenate([sharp_owners, owner, owner]), edges)
