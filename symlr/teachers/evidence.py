"""What labels say of the index u: its posterior under a normal prior N(ω, V).

The partition function is Z(y, ω, V) = E p(y | ω + √V G). Each `Posterior` here is that of G = (u − ω)/√V, so that
g = ∂ log Z/∂ω is its mean over √V, and ∂g/∂ω is its variance less 1, over V.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import log_ndtr

from symlr.numerics.panels import OwnedPanels, between, level_crossings, refined, runs
from symlr.numerics.quadrature import NODES, panel_nodes, unit_rule
from symlr.priors.tilts import REACH, mix
from symlr.protocols import Array, Posterior
from symlr.teachers.protocols import Arc, LabelLaw, Segment

WIDTH = 3.5  # of a panel, in standard deviations: ten nodes then give ten digits
STEPS = WIDTH * np.array([-54, -18, -6, -2, -1, 0, 1, 2, 6, 18, 54])  # from a peak of the noise, in its widths
_FRAME = np.array([-REACH, -2 * WIDTH, -WIDTH, 0, WIDTH, 2 * WIDTH, REACH])  # edges in u, in standard deviations
_SEARCH = np.linspace(-REACH, REACH, 2000)  # a grid on which no function of a teacher turns twice in one cell
_TOLERANCE = 1e-9  # of each label's integral over u
_NEGLIGIBLE = 1e-14  # the share of that integral below which a panel is dropped
_BLOCK = 400  # posteriors at a time, so that their nodes stay in the cache
_LOWEST = -1e300  # in place of log 0, so that differences stay finite
_LOG_ROOT = math.log(2 * math.pi) / 2


def frame(law: LabelLaw, variance: float) -> Array:
    """Return edges in u that cover its normal law, with the teacher's breaks."""
    edges = _FRAME * math.sqrt(variance)
    return np.union1d(edges, law.breaks[np.abs(law.breaks) < edges[-1]])


def search_grid(law: LabelLaw, variance: float) -> Array:
    """Return a fine grid of u, with a point on each side of each break."""
    edges, deviation = frame(law, variance), math.sqrt(variance)
    return np.unique(np.concatenate([_SEARCH * deviation, edges - 1e-13 * deviation, edges + 1e-13 * deviation]))


def monotone_arcs(law: LabelLaw, variance: float) -> list[Arc]:
    """Return the teacher's arcs, cut where they turn. An even teacher's are given for u > 0 alone."""
    grid, found = _SEARCH * math.sqrt(variance), []
    for lo, hi, function in law.arcs:
        lo, hi = max(lo, 0.0 if law.is_even else grid[0]), min(hi, grid[-1])
        inside = grid[(grid > lo) & (grid < hi)]
        inside = inside[function(inside)[1] != 0]  # where the label saturates, its slope underflows
        slope = partial(lambda u, f: f(u)[1][None], f=function)
        turns = level_crossings(slope, inside, np.zeros(1))[1] if inside.size > 1 else np.empty(0)
        found += [(a, b, function) for a, b in pairwise([lo, *sorted(turns), hi]) if a < b]
    return found


def preimages(arcs: Sequence[Arc], labels: Array, slack: Array | float) -> Array:
    """Return the u at which each arc gives each label, or nan. A label may pass an end by its `slack`."""
    points = np.full((len(arcs), len(labels)), np.nan)
    for row, (lo, hi, function) in zip(points, arcs, strict=True):
        ends = np.array([lo, hi]) + np.array([1, -1]) * 1e-15 * (hi - lo)
        for end, value in zip(ends, function(ends)[0], strict=True):
            row[np.abs(labels - value) <= slack + 1e-14 * (hi - lo) * np.abs(function(end[None])[1])] = end
        which, places = level_crossings(partial(lambda u, f: f(u)[0][None], f=function), ends, labels)
        row[which] = places
    return points


def _linear(residual: Array, slope: Array | float, noise: Array | float, variance: Array | float) -> Posterior:
    """Return the posterior where y = slope·u plus normal noise of variance `noise`. `residual` is y − slope·ω."""
    total = noise + slope**2 * variance
    log_partition = -(residual**2) / (2 * total) - np.log(total) / 2 - _LOG_ROOT
    return Posterior(residual * (slope * np.sqrt(variance) / total), np.asarray(noise / total), log_partition)


def _on_segment(segment: Segment, labels: Array, centres: Array, variance: Array | float) -> Posterior:
    """Return the part of the posterior that lies on a segment: a truncated normal law."""
    lo, hi, slope, intercept, noise = segment
    mean, spread, log_partition = _linear(labels - intercept - slope * centres, slope, noise, variance)
    deviation = np.sqrt(spread)
    a, b = (np.clip(((end - centres) / np.sqrt(variance) - mean) / deviation, -1e4, 1e4) for end in (lo, hi))
    if math.isinf(lo) or math.isinf(hi):
        log_mass = log_ndtr(b if math.isinf(lo) else -a)
    else:  # in the nearer tail, where the difference keeps its digits
        upper, lower = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
        log_mass = upper + np.log(np.maximum(-np.expm1(lower - upper), 1e-300))
    at_a, at_b = (
        0.0 if math.isinf(end) else np.exp(np.clip(-x * x / 2 - _LOG_ROOT - log_mass, -200, 10))
        for end, x in ((lo, a), (hi, b))
    )
    shift = at_a - at_b
    shrunk = np.clip(1 + a * at_a - b * at_b - shift**2, 0, 1)
    return Posterior(mean + deviation * shift, spread * shrunk, log_partition + log_mass)


class PointEvidence:
    """Labels with no noise, each of which leaves u at one of its `points`: an array with a row for each arc.

    `errors` bounds the rounding of each label, which matters where the arc is flat, as tanh is far out.
    """

    def __init__(self, arcs: Sequence[Arc], points: Array, is_even: bool, errors: Array | float = 0.0) -> None:
        absent = np.isnan(points)
        points = np.where(absent, [[(lo + hi) / 2] for lo, hi, _ in arcs], points)
        _, slopes, chances = np.stack([function(row) for (*_, function), row in zip(arcs, points, strict=True)], axis=1)
        absent |= ~(chances > 0)
        slopes, logs = np.clip(np.abs(slopes), 1e-100, 1e100), np.where(absent, _LOWEST, np.log(chances + absent))
        self.is_possible: Array = ~np.all(absent, axis=0)
        self._noise = np.broadcast_to(np.square(errors), points.shape[1])
        signs = (1, -1) if is_even else (1,)
        self._points = np.vstack([sign * points for sign in signs])
        self._slopes, self._logs = np.tile(slopes, (len(signs), 1)), np.tile(logs, (len(signs), 1))

    def posterior(self, which: Array, centres: Array, variance: Array | float) -> Posterior:
        """Return the posterior for the labels with these numbers, each at its own ω and perhaps its own V."""
        slopes = self._slopes[:, which]
        each = _linear(slopes * (self._points[:, which] - centres), slopes, self._noise[which], variance)
        return mix(each._replace(log_partition=each.log_partition + self._logs[:, which]))

    def hermite(self, variance: float, order: int) -> Array:
        """Return E[He_k(u/√variance) | y] for each label, in one row for each k up to `order`."""
        logs = self._logs - np.log(self._slopes) - self._points**2 / (2 * variance)
        weights = np.exp(logs - logs.max(axis=0))
        polynomials = hermevander(self._points / math.sqrt(variance), order)
        return np.einsum("an,ank->kn", weights / weights.sum(axis=0), polynomials)


class SpreadEvidence:
    """Labels with a likelihood. Each has its own `panels` in u, which resolve p(y | u) under u ~ N(0, `variance`).

    They are cut where the label is a few widths from a peak of the noise, so that no peak is missed however narrow,
    and at `kinks`. `log_marginal` is log p(y), and `kinks` holds the number of a label and a place.
    """

    def __init__(self, law: LabelLaw, labels: Array, variance: float) -> None:
        self._law, self.labels, self._variance = law, labels, variance
        numbers, grid = np.arange(len(labels)), search_grid(law, variance)

        def for_all(places: Array) -> tuple[Array, Array]:
            return np.repeat(numbers, len(places)), np.tile(places, len(labels))

        sharp = [for_all(law.breaks[np.abs(law.breaks) < grid[-1]]), level_crossings(law.kinks, grid, labels)]
        guided = [level_crossings(partial(law.guides, steps=step), grid, labels) for step in STEPS]
        self.kinks = tuple(map(np.concatenate, zip(*sharp, strict=True)))
        marks = map(np.concatenate, zip(for_all(frame(law, variance)), *sharp, *guided, strict=True))
        panels, masses = refined(lambda *at: self.log_joint(*at)[None], between(*marks), _TOLERANCE)
        self.log_marginal = np.logaddexp.reduceat(masses, np.searchsorted(panels.owner, numbers))
        self.is_possible = self.log_marginal > _LOWEST / 2
        self.panels = panels.where(masses >= self.log_marginal[panels.owner] + math.log(_NEGLIGIBLE))
        self._starts = np.searchsorted(self.panels.owner, np.arange(len(labels) + 1))

    def log_joint(self, owner: Array, nodes: Array) -> Array:
        """Return log p(y, u) for the labels with these numbers, each at a row of values of u."""
        prior = -(nodes**2) / (2 * self._variance) - math.log(self._variance) / 2 - _LOG_ROOT
        return self._law.log_likelihood(self.labels[owner], nodes) + prior

    def hermite(self, variance: float, order: int) -> Array:
        """Return E[He_k(u/√variance) | y] for each label, in one row for each k up to `order`."""
        owner, lo, hi = self.panels
        nodes, lengths = panel_nodes(lo, hi)
        logs = np.maximum(self.log_joint(owner, nodes), _LOWEST) + np.log(lengths)
        weights = np.exp(logs - np.maximum.reduceat(logs.max(axis=1), self._starts[:-1])[owner, None])
        sums = np.einsum("pn,pnk->kp", weights, hermevander(nodes / math.sqrt(variance), order))
        totals = np.add.reduceat(sums, self._starts[:-1], axis=1)
        return totals / totals[0]

    def posterior(self, which: Array, centres: Array, variance: Array | float) -> Posterior:
        """Return the posterior for the labels with these numbers, each at its own ω and perhaps its own V."""
        if self._law.segments:
            parts = [_on_segment(segment, self.labels[which], centres, variance) for segment in self._law.segments]
            return mix(Posterior(*map(np.array, zip(*parts, strict=True))))
        blocks = [slice(start, start + _BLOCK) for start in range(0, len(which), _BLOCK)]
        deviations = np.broadcast_to(np.sqrt(variance), centres.shape)
        parts = [self._by_quadrature(which[block], centres[block], deviations[block]) for block in blocks]
        return Posterior(*map(np.concatenate, zip(*parts, strict=True)))

    def _window(self, which: Array, centres: Array, deviations: Array) -> OwnedPanels:
        """Return each label's panels in terms of G, as far as its normal density reaches, and cut to that scale.

        If the label rules out ω itself, the window lies about the nearest u that it allows.
        """
        counts = self._starts[which + 1] - self._starts[which]
        pair, place = runs(counts)
        own = self._starts[which][pair] + place
        lo, hi = ((end[own] - centres[pair]) / deviations[pair] for end in self.panels[1:])
        reach = (np.minimum.reduceat(np.abs(np.clip(0, lo, hi)), np.cumsum(counts) - counts) + 2 * WIDTH)[pair]
        lo, hi = np.maximum(lo, -reach), np.minimum(hi, reach)
        parts = np.ceil(np.maximum(hi - lo, 0) / WIDTH - 1e-12).astype(int)
        whole, place = runs(parts)
        width = (hi - lo)[whole] / parts[whole]
        return OwnedPanels(pair[whole], lo[whole] + place * width, lo[whole] + (place + 1) * width)

    def _by_quadrature(self, which: Array, centres: Array, deviations: Array) -> Posterior:
        pair, lo, hi = self._window(which, centres, deviations)
        (unit, weights), starts = unit_rule(NODES), np.searchsorted(pair, np.arange(len(which)))
        nodes = lo[:, None] + (hi - lo)[:, None] * unit
        logs = self._law.log_likelihood(self.labels[which[pair]], centres[pair, None] + deviations[pair, None] * nodes)
        logs = logs - nodes * nodes / 2
        top = np.maximum(np.maximum.reduceat(logs.ravel(), starts * NODES), _LOWEST)
        masses = np.exp(np.maximum(logs - top[pair, None], -200))  # subnormal numbers are slow
        moments = masses @ weights, (masses := masses * nodes) @ weights, (masses * nodes) @ weights
        total, first, second = (np.add.reduceat(moment * (hi - lo), starts) for moment in moments)
        mean = first / total
        return Posterior(mean, np.maximum(second / total - mean**2, 0), top + np.log(total) - _LOG_ROOT)


def is_spread(law: LabelLaw, labels: Array) -> Array:
    """Whether each label has a likelihood, and does not come from an arc."""
    return np.isin(labels, law.atoms) | (not law.arcs)
