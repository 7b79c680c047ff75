"""Quadrature rules over the labels that have a likelihood, when the index u is normal.

The marginal density p(y) = E p(y | u) has no formula, so its panels are found by halving. They start from edges at the
typical labels, on a ladder into both tails, and crowded about the labels at which p(y) may be singular.
"""

import math
from typing import NamedTuple

import numpy as np

from symlr.numerics.panels import between, label_nodes, refined
from symlr.numerics.quadrature import NODES
from symlr.protocols import Array
from symlr.teachers.evidence import DISTANCES, WIDTH, LikelihoodEvidence, frame, search_grid
from symlr.teachers.grading import graded
from symlr.teachers.protocols import LabelLaw

LIKELY = 7.5  # standard deviations of u, beyond which lies 6e-14 of its mass
GRADES = 4.0 ** -np.arange(9)  # distances from a singular point, in deviations: ten nodes resolve each ratio
NEGLIGIBLE = 1e-11  # the probability below which a label is dropped
# Distances from a peak of the noise, in its widths, that go far enough for a power law.
LADDER = np.union1d(DISTANCES, np.outer([-1, 1], DISTANCES[-1] * 3.0 ** np.arange(36)))
_TOLERANCE = 1e-8  # of the integral over y
_ASYMMETRY = 1e-13  # a mean difference of log-likelihoods that is only rounding


class LabelRule(NamedTuple):
    """A quadrature rule for the index and the label: E f(u, y) ≈ Σ weights·f(indices, labels)."""

    indices: Array
    labels: Array
    weights: Array


def label_rule(law: LabelLaw, edges: Array, order: int = NODES) -> tuple[Array, Array]:
    """Return the atoms and the nodes of Gauss's rule between the edges, with the length that each stands for."""
    nodes, widths = label_nodes(edges[:-1], edges[1:], law.counts, order)
    is_new = (widths > 0) & ~np.isin(nodes, law.atoms)
    return np.append(law.atoms, nodes[is_new]), np.append(np.ones(len(law.atoms)), widths[is_new])


def folded_label_rule(law: LabelLaw, variance: float, edges: Array) -> tuple[Array, Array]:
    """Return labels and lengths as `label_rule` does, for an average that stays the same when u and y change sign.

    If -y is as likely as y, at u or else at -u, each positive label stands for both. That is so for ``tanh(w) + z``
    and for ``w*z``. The test is on the nodes of the whole rule, so it sees whatever that rule would.
    """
    if law.counts or not _is_mirrored(law, joint_rule(law, variance, edges, NODES)):
        return label_rule(law, edges)
    labels, lengths = label_rule(law, np.unique(np.maximum(edges, 0)))
    return labels[labels >= 0], (lengths * (1 + (labels > 0)))[labels >= 0]


def _is_mirrored(law: LabelLaw, rule: LabelRule) -> bool:
    """Whether p(-y | u) or p(-y | -u) is p(y | u), but for rounding."""
    index, labels, weights = (part[rule.weights > 0] for part in rule)
    logs = law.log_likelihood(labels, index[:, None])[:, 0]
    for sign in (1, -1):
        mirrored = law.log_likelihood(-labels, sign * index[:, None])[:, 0]
        if weights @ np.minimum(np.abs(mirrored - logs), 1) < _ASYMMETRY:
            return True
    return False


def joint_rule(law: LabelLaw, variance: float, edges: Array, order: int) -> LabelRule:
    """Return a rule for the labels that have a likelihood, in which each label has its own nodes in u."""
    labels, lengths = label_rule(law, edges, order)
    evidence = LikelihoodEvidence(law, labels, variance)
    owner, lo, hi = evidence.panels
    nodes, widths = label_nodes(lo, hi, False, order)
    weights = lengths[owner, None] * widths * np.exp(evidence.log_joint(owner, nodes))
    return LabelRule(nodes.ravel(), labels[owner].repeat(order), weights.ravel())


def label_edges(law: LabelLaw, variance: float, power: int = 0) -> Array:
    """Return edges in y that resolve its density and the first two moments of u given y.

    They reach as far as the mean of |y| to this power needs.
    """
    if law.support is None:
        return np.empty(0)

    def log_integrands(_: Array, labels: Array) -> Array:
        """Return the logarithms of p(y), and of p(y)·(1 + ζ_k(y)²/k!) for k = 1 and 2."""
        evidence = LikelihoodEvidence(law, labels.ravel(), variance)
        factors = evidence.hermite(variance, 2)
        factors[1:] = 1 + factors[1:] ** 2 / [[1], [2]]
        return (evidence.log_marginal + np.log(factors)).reshape(3, *labels.shape)

    edges, typical = _first_edges(law, variance, law.support)
    edges = _within_reach(law, variance, edges, typical, power)
    start = between(np.zeros(len(edges), int), edges)
    if law.counts:  # a panel leaves out its lower end, and one with few counts lists them all
        panels, _ = refined(log_integrands, start, _TOLERANCE, narrowest=NODES - 1)
        return np.append(panels.lo[0] - 0.5, panels.hi)
    panels, _ = graded(log_integrands, start, _TOLERANCE)
    return np.append(panels.lo[0], panels.hi)


def _first_edges(law: LabelLaw, variance: float, support: tuple[float, float]) -> tuple[Array, Array]:
    """Return the edges to start from, and the typical labels among them."""
    coarse, singular = frame(law, variance), _singular_indices(law, variance)
    typical = law.near_peaks(np.union1d(coarse, singular), np.zeros(1)).ravel()
    ladders = law.near_peaks(coarse[:, None], LADDER)
    lower, upper = ladders.min(axis=(0, 1))[LADDER < 0], ladders.max(axis=(0, 1))[LADDER > 0]
    # Where a kink of p(y | u) meets one in u, the posterior changes on the scale √V, however small that is.
    width = np.ptp(law.near_peaks(coarse[:, None], WIDTH * np.array([-1, 0, 1]))) / (4 * WIDTH)
    crowded = law.kinks(singular).reshape(-1, 1) + width * np.concatenate([[0], GRADES[1:5], -GRADES[1:5]])
    edges = np.concatenate([typical, lower, upper, crowded.ravel(), support])
    return np.unique(np.clip(edges[np.isfinite(edges)], *support)), typical


def _singular_indices(law: LabelLaw, variance: float) -> Array:
    """Return the likely values of u at which the law breaks, or a peak turns back, as that of w**2 + z does at 0."""
    grid = search_grid(law, variance)
    rises = np.diff(law.near_peaks(grid, np.zeros(1))) > 0
    turns = grid[1:-1][(rises[:, 1:] != rises[:, :-1]).any(axis=0)]
    singular = np.union1d(law.breaks, turns)
    return singular[np.abs(singular) < LIKELY * math.sqrt(variance)]


def _within_reach(law: LabelLaw, variance: float, edges: Array, typical: Array, power: int) -> Array:
    """Drop the outer edges whose panels add nothing to the mean of |y| to this power, and are not worth refining."""
    gaps = np.diff(edges)
    lengths = np.append(gaps, 0) + np.append(0, gaps)  # of the two panels at each edge
    unit = min(float(np.median(np.abs(typical))) or 1, 1)
    log_shares = LikelihoodEvidence(law, edges, variance).log_marginal + np.log(lengths)
    log_shares += power * np.log1p(np.abs(edges) / unit)
    (needed,) = np.nonzero((log_shares > math.log(NEGLIGIBLE)) | np.isin(edges, typical))
    return edges[max(needed[0] - 1, 0) : needed[-1] + 2]
