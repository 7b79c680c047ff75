"""The best prediction of a fresh label, from an estimate ω of its field that has the overlap q.

It needs only m(u) = E[y | u], smoothed by what is still unknown of the index u: M(ω) = E m(ω + √V G).

    labels -1 and 1:  the rate of misclassification is (1 - E|M(ω)|)/2
    any others:       the mean squared error is E y² - E M(ω)²

Labels are measured from a typical one, so that an offset costs that difference no digits.
"""

import math

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from symlr.ensemble.curves import Curve
from symlr.ensemble.quadrature import STEP, halved, merged, normal_rule, panels
from symlr.errors import UndecidedError
from symlr.numerics.chebyshev import PiecewiseChebyshev
from symlr.numerics.panels import between, label_nodes, level_crossings, refined
from symlr.protocols import Array
from symlr.teachers.protocols import LabelLaw
from symlr.teachers.rules import GRADES, LADDER

_EDGES = STEP * np.arange(-6, 7)  # in deviations of u: labels such as exp(2w) put the mass of y² far out
_ORDINARY = np.linspace(-1.1, 0.9, 9)  # in deviations of u, and off the round values at which teachers have breaks
_ORDER = 20  # nodes in a panel
_RESOLVED = 1e-9  # the error with which ten nodes on each panel integrate m
_ROUNDING = _RESOLVED**1.5  # a share of E y² that twenty nodes cannot tell from zero
_FAR = 1e9  # labels so many widths from their peak stand for the tail of the noise
_LOST = 1e-6  # the share of the probability, or of E y², that the rules may miss
_ZERO = 1e-8  # a correlation of y with a Hermite polynomial that quadrature cannot tell from zero


def _over_density(law: LabelLaw, index: Array, origin: float) -> Array:
    """Return the integrals of 1, y and y² over the labels with a density, and the far tails' part of the last."""
    assert law.support is not None
    ladder = law.near_peaks(index[:, None], halved(LADDER)).transpose(1, 0, 2).reshape(len(index), -1)
    # The centre comes from the peaks alone. A noise such as |z| puts all the ladder, and so its median, on one side.
    near = law.near_peaks(index[:, None], np.array([-1.0, 0.0, 1.0]))
    centre, width = np.median(near[:, :, 1], axis=0), np.ptp(near, axis=(0, 2))
    kinks = np.vstack([law.kinks(index), *(np.full(len(index), end) for end in law.support if math.isfinite(end))])
    graded = kinks.T[:, :, None] + width[:, None, None] * np.concatenate([[0], GRADES**2, -(GRADES**2)])
    edges = np.sort(np.clip(np.nan_to_num(np.hstack([ladder, graded.reshape(len(index), -1)])), *law.support))
    edges[:, 0] -= law.counts / 2  # a panel leaves out its lower end
    owner, place = np.nonzero(np.diff(edges) > 0)
    labels, lengths = label_nodes(edges[owner, place], edges[owner, place + 1], law.counts)
    logs = law.log_likelihood(labels.ravel(), index[owner].repeat(labels.shape[1])[:, None]).reshape(labels.shape)
    masses = np.where(np.isin(labels, law.atoms), 0, lengths * np.exp(logs))
    is_far = np.abs(labels - centre[owner, None]) > _FAR * (1 + width[owner, None])
    labels = np.where(masses > 0, labels - origin, 0)
    terms = 1, labels, labels**2, labels**2 * is_far
    return np.array([np.bincount(owner, (masses * term).sum(axis=1), len(index)) for term in terms], float)


def _moments(law: LabelLaw, index: Array, origin: float) -> Array:
    """Return the means of 1, y and y² given each u, and the far tails' part of the last. y is less the `origin`."""
    with np.errstate(all="ignore"):
        totals = _over_density(law, index, origin) if law.support else np.zeros((4, len(index)))
        outcomes = [(y, np.exp(law.log_likelihood(np.full(len(index), y), index[:, None])[:, 0])) for y in law.atoms]
        for lo, hi, function in law.noiseless:
            label, _, chance = np.where((index >= lo) & (index < hi), function(index), 0)
            outcomes.append((label, chance))
        for label, chance in outcomes:
            totals[:3] += chance, chance * (label - origin), chance * (label - origin) ** 2
    return totals


def _typical_label(law: LabelLaw, deviation: float) -> float:
    """Return the median of the labels that are likeliest at some ordinary values of u. Of two classes, their mean."""
    index = deviation * _ORDINARY
    labels = [law.atoms, law.near_peaks(index, np.zeros(1)).ravel()]
    labels += [function(index[(index >= lo) & (index < hi)])[0] for lo, hi, function in law.noiseless]
    return float(np.median(np.concatenate(labels))) if any(map(len, labels)) else 0.0


class BayesPredictor:
    """For a teacher whose field has variance `rho`. It raises `UndecidedError` if the labels have no variance."""

    def __init__(self, law: LabelLaw, rho: float) -> None:
        self._rho, self._field_noise, deviation = rho, law.field_noise, math.sqrt(rho + law.field_noise)
        self.classifies = sorted(law.units.stated(law.atoms)) == [-1, 1] and not (law.noiseless or law.support)
        self._scale, origin = abs(law.units.scale), _typical_label(law, deviation)

        def log_size(_: Array, x: Array) -> Array:
            _, mean, square, _ = _moments(law, deviation * x.ravel(), origin)
            return np.log(np.fmax(mean + 2 * np.sqrt(square), 1e-300)).reshape(1, *x.shape) - x**2 / 2

        start = merged(_EDGES, law.breaks / deviation, np.zeros(1))
        resolved, _ = refined(log_size, between(np.zeros(len(start), int), start), _RESOLVED)
        edges = np.union1d(start, resolved.lo)
        self._nodes, self._weights = normal_rule(edges, _ORDER)
        mass, self._means, squares, far = _moments(law, deviation * self._nodes, origin)
        self._square = float(self._weights @ squares)
        lost = self._weights @ np.where(np.abs(self._nodes) > _EDGES[-2], squares, far)
        if not (abs(self._weights @ mass - 1) < _LOST and lost < _LOST * self._square < np.inf):
            raise UndecidedError("The labels have an infinite variance, or a law too wide or too sharp to integrate.")
        edges *= deviation
        mean = PiecewiseChebyshev.through_gauss_nodes(edges, self._means[None])
        self._mean = Curve(lambda index: mean(np.clip(index, edges[0], edges[-1])), edges, law.breaks)

    def information_exponent(self, most: int) -> int | None:
        """Return the least k ≥ 1 with E[y He_k] ≠ 0, or None if there is none up to `most`."""
        centred = self._means - self._weights @ self._means
        coefficients = (self._weights * centred) @ hermevander(self._nodes, most)
        least = _ZERO * math.sqrt(self._square)
        return next((k for k in range(1, most + 1) if abs(coefficients[k]) > least * math.factorial(k) ** 0.5), None)

    def error(self, error: float) -> float:
        """Return the test error, given the estimate's own error 1 - q/ρ."""
        known = math.sqrt(self._rho * max(1 - error, 0))
        smoothed = self._mean.blurred(math.sqrt(self._rho * error + self._field_noise), _ORDER)
        edges = merged(_EDGES, smoothed.marks / known) if known else _EDGES
        if self.classifies and known:  # |M| has a kink where the prediction changes
            _, zeros = level_crossings(smoothed.function, known * panels(edges, 2)[0], np.zeros(1), nearly_linear=True)
            edges = merged(edges, zeros / known)
        nodes, weights = normal_rule(edges, _ORDER)
        (predictions,) = smoothed.function(known * nodes)
        if self.classifies:
            rate = float(1 - self._scale * weights @ np.abs(predictions)) / 2
            return rate if rate > _ROUNDING else 0.0
        unexplained = float(self._square - weights @ predictions**2)
        return unexplained * self._scale * self._scale if unexplained > _ROUNDING * self._square else 0.0
