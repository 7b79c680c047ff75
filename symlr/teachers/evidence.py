"""What a label with a likelihood says of the index u: its posterior under the prior u ~ N(ω, V), by quadrature.

    Z(y, ω, V) = ∫ p(y | u) N(u; ω, V) du

Each label has panels of its own in u, which resolve p(y | u) however narrow it is. They are found once. For each ω and
V they are then cut down to the reach of the prior. Under ``w + z/100`` with Laplace noise, the label 1 has an edge at
its kink u = 1, and more at some multiples of 1/100 from there.
"""

import math
from functools import partial

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from symlr.numerics.panels import OwnedPanels, between, level_crossings, runs
from symlr.numerics.quadrature import NODES, panel_nodes, unit_rule
from symlr.priors.tilts import REACH
from symlr.protocols import Array, Posterior
from symlr.teachers.gaussian import LOG_ROOT_TWO_PI, LOWEST, in_blocks, segment_posterior
from symlr.teachers.grading import graded
from symlr.teachers.noiseless import SEARCH
from symlr.teachers.protocols import LabelLaw

WIDTH = 3.5  # of a panel, in standard deviations: ten nodes then give ten digits
DISTANCES = WIDTH * np.array([-54, -18, -6, -2, -1, 0, 1, 2, 6, 18, 54])  # of edges from a peak, in its widths
_FRAME = np.array([-REACH, -2 * WIDTH, -WIDTH, 0, WIDTH, 2 * WIDTH, REACH])  # edges in u, in standard deviations
_TOLERANCE = 1e-9  # of each label's integral over u
_NEGLIGIBLE = 1e-14  # the share of that integral below which a panel is dropped
_FEW_LABELS = 100  # for which a call of an array function costs more than its arithmetic
_BLOCK = 400  # posteriors at a time, so that their nodes stay in the cache


def frame(law: LabelLaw, variance: float) -> Array:
    """Return edges in u that cover its normal law, with the teacher's breaks."""
    edges = _FRAME * math.sqrt(variance)
    return np.union1d(edges, law.breaks[np.abs(law.breaks) < edges[-1]])


def search_grid(law: LabelLaw, variance: float) -> Array:
    """Return a fine grid of u, with a point on each side of each break."""
    edges, deviation = frame(law, variance), math.sqrt(variance)
    return np.unique(np.concatenate([SEARCH * deviation, edges - 1e-13 * deviation, edges + 1e-13 * deviation]))


def is_in_support(law: LabelLaw, labels: Array) -> Array:
    """Whether each label lies in the support of the density and, if the law is one of counts, is a whole number."""
    if law.support is None:
        return np.zeros(np.shape(labels), bool)
    lo, hi = law.support
    return (labels >= lo) & (labels <= hi) & ((labels % 1 == 0) | (not law.counts))


class LikelihoodEvidence:
    """Labels with a likelihood, when the index has at most the `variance`.

    Attributes
    ----------
    panels
        Intervals of u that resolve p(y | u) N(u; 0, variance). The owner of each is the number of its label.
    kinks
        The numbers of labels, and values of u at which their likelihoods are not smooth.
    log_marginal, is_possible
        log p(y) for each label, and whether that is finite.
    """

    def __init__(self, law: LabelLaw, labels: Array, variance: float) -> None:
        self._law, self.labels, self._variance = law, labels, variance
        numbers, grid = np.arange(len(labels)), search_grid(law, variance)

        def for_every_label(places: Array) -> tuple[Array, Array]:
            return np.repeat(numbers, len(places)), np.tile(places, len(labels))

        breaks = for_every_label(law.breaks[np.abs(law.breaks) < grid[-1]])
        self.kinks = _together([breaks, level_crossings(law.kinks, grid, labels)])
        by_peaks = _edges_about_peaks(law, grid, labels)
        start = between(*_together([for_every_label(frame(law, variance)), self.kinks, by_peaks]))
        panels, log_masses = graded(lambda owner, nodes: self.log_joint(owner, nodes)[None], start, _TOLERANCE)
        self.log_marginal = np.logaddexp.reduceat(log_masses, np.searchsorted(panels.owner, numbers))
        self.is_possible = self.log_marginal > LOWEST / 2
        self.panels = panels.where(log_masses >= self.log_marginal[panels.owner] + math.log(_NEGLIGIBLE))
        self._starts = np.searchsorted(self.panels.owner, np.arange(len(labels) + 1))  # of each label's panels

    def log_joint(self, owner: Array, nodes: Array) -> Array:
        """Return log p(y, u) for the labels with these numbers, each at a row of values of u."""
        log_prior = -(nodes**2) / (2 * self._variance) - math.log(self._variance) / 2 - LOG_ROOT_TWO_PI
        return self._law.log_likelihood(self.labels[owner], nodes) + log_prior

    def hermite(self, variance: float, order: int) -> Array:
        """Return E[He_k(u/√variance) | y] for each label, in one row for each k up to `order`."""
        owner, lo, hi = self.panels
        nodes, lengths = panel_nodes(lo, hi)
        logs = np.maximum(self.log_joint(owner, nodes), LOWEST) + np.log(lengths)
        weights = np.exp(logs - np.maximum.reduceat(logs.max(axis=1), self._starts[:-1])[owner, None])
        sums = np.einsum("pn,pnk->kp", weights, hermevander(nodes / math.sqrt(variance), order))
        totals = np.add.reduceat(sums, self._starts[:-1], axis=1)
        return totals / totals[0]

    def posterior(self, which: Array, centres: Array, variance: Array | float) -> Posterior:
        """Return the posterior of G = (u − ω)/√V for the labels with these numbers, each at its own ω and perhaps V."""
        if self._law.segments:
            return segment_posterior(self._law.segments, self.labels[which], centres, variance)
        return in_blocks(self._by_quadrature, which, centres, variance, _BLOCK)

    def _window(self, which: Array, centres: Array, deviations: Array) -> OwnedPanels:
        """Return panels in G for each posterior: its label's, as far as the prior reaches, and none wider than `WIDTH`.

        If the label rules out ω itself, the window reaches as far beyond the nearest u that it allows.
        """
        counts = self._starts[which + 1] - self._starts[which]
        owner, place = runs(counts)
        chosen = self._starts[which][owner] + place
        lo = (self.panels.lo[chosen] - centres[owner]) / deviations[owner]
        hi = (self.panels.hi[chosen] - centres[owner]) / deviations[owner]
        nearest = np.minimum.reduceat(np.abs(np.clip(0, lo, hi)), np.cumsum(counts) - counts)
        reach = (nearest + 2 * WIDTH)[owner]
        lo, hi = np.maximum(lo, -reach), np.minimum(hi, reach)
        parts = np.ceil(np.maximum(hi - lo, 0) / WIDTH - 1e-12).astype(int)  # none, for a panel out of reach
        whole, place = runs(parts)
        width = (hi - lo)[whole] / parts[whole]
        return OwnedPanels(owner[whole], lo[whole] + place * width, lo[whole] + (place + 1) * width)

    def _by_quadrature(self, which: Array, centres: Array, variances: Array) -> Posterior:
        """Integrate 1, G and G² against p(y | ω + √V G) φ(G), by Gauss's rule on each window."""
        deviations = np.sqrt(variances)
        owner, lo, hi = self._window(which, centres, deviations)
        starts = np.searchsorted(owner, np.arange(len(which)))
        unit_nodes, unit_weights = unit_rule(NODES)
        nodes = lo[:, None] + (hi - lo)[:, None] * unit_nodes
        index = centres[owner, None] + deviations[owner, None] * nodes
        logs = self._law.log_likelihood(self.labels[which[owner]], index) - nodes * nodes / 2
        top = np.maximum(np.maximum.reduceat(logs.ravel(), starts * NODES), LOWEST)
        values = np.exp(np.maximum(logs - top[owner, None], -200))  # subnormal numbers are slow

        def integral(integrand: Array) -> Array:
            return np.add.reduceat(integrand @ unit_weights * (hi - lo), starts)

        total, first = integral(values), values * nodes
        mean, square = integral(first) / total, integral(first * nodes) / total
        return Posterior(mean, np.maximum(square - mean**2, 0), top + np.log(total) - LOG_ROOT_TWO_PI)


def _edges_about_peaks(law: LabelLaw, grid: Array, labels: Array) -> tuple[Array, Array]:
    """Return the values of u at which each label is at the `DISTANCES` from a peak, so that no peak is missed."""

    def at_distances(index: Array, distances: Array) -> Array:
        return law.near_peaks(index, distances[:, None]).reshape(-1, index.size)

    # One search for all distances evaluates each of them at every root. That pays only while the arrays are short.
    groups = np.array_split(DISTANCES, min(1 + len(labels) // _FEW_LABELS, len(DISTANCES)))
    return _together([level_crossings(partial(at_distances, distances=group), grid, labels) for group in groups])


def _together(lists: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Join some lists of edges, each a pair of the owners and the places."""
    owners, places = zip(*lists, strict=True)
    return np.concatenate(owners), np.concatenate(places)
