"""Maximum likelihood for a channel's parameters θ, given what is known of the signal w in each entry.

Both `SpikedModel.estimate` and `FisherPCA` maximise

    L(θ) = Σ_e weight_e E log p(y_e | w_e; θ),

where w_e is a known value or has a belief that a few nodes stand for. `coarse_search` finds θ to within a factor of
about two, whatever the scale of the data. `LogLikelihood.ascend` then takes steps of Fisher scoring.

A parameter of known sign moves in the coordinate log |θ|, so that no step can change its sign. Any other is its own
coordinate.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symlr.protocols import Array, Family, Parameters

LEVEL = "w"  # in a list of parameters, a shift of every w

_QUANTILES = 64  # of the data, on which the coarse search is made
_SEARCH_ROUNDS = 24  # each may move a scale by 2⁸, so together they reach 1e57
_FACTORS = 2.0 ** np.array([-8, -4, -2, -1, 1, 2, 4, 8])  # tried in each round; far ones overflow, which is slow
_SHIFTS = 2.0 ** np.arange(-6, 4)  # the same for a parameter of either sign
_IMPOSSIBLE = -1e200  # stands for log 0, so that fewer impossible entries count as better
_AS_GOOD = 0.01  # a loss in log-likelihood, for each entry but those of the commonest value, that the search ignores

_MOST_STEPS = 50
_MOST_LOG_STEP = 2.0  # in the log of a parameter
_MOST_TRIALS = 12  # lengths tried for one step
_LONGER = 4.0  # the ratio of one length to the next
_UNDERSHOT = 1.6  # the gain, over the one predicted, from which a longer step is tried
_NEGLIGIBLE = 1e-3  # a gain in log-likelihood that is not worth a step: that of a twentieth of a standard error
_RIDGE = 1e-6  # keeps a step finite where two parameters do the same thing
_MISLED = 2.0  # the factor between a step's gain and the predicted one from which Σ s sᵀ is a poor curvature
_DIFFERENCE = 0.01  # for second derivatives, in standard errors of one entry: wide enough to span a law's kinks
_WIDEST = 1e7  # the factor by which a parameter may leave its start, as Student's ν does on normal data


class NormalPrior(NamedTuple):
    """Independent normal laws for the coordinates, cut off where one could run away."""

    centre: Array
    precision: Array
    lowest: Array
    highest: Array


class Coordinates:
    """Maps some parameters to numbers that may take any value. A point has the shape (groups, parameters)."""

    def __init__(self, family: Family, names: Sequence[str]) -> None:
        self.names = names
        self._signs = np.array([family.signs.get(name, 0) for name in names])
        self.is_log = self._signs != 0

    def point(self, theta: Parameters) -> Array:
        """Return the coordinates of θ, whose values are numbers, or have an entry for each group."""
        values = np.column_stack([theta[name] for name in self.names])
        return np.log(np.abs(values), out=values.astype(float), where=self.is_log)

    def values(self, point: Array) -> Array:
        """Return the values of the parameters at a point, in its shape."""
        sizes = np.exp(np.where(self.is_log, point, 0))
        return np.where(self.is_log, self._signs * sizes, point)

    def theta(self, point: Array) -> dict[str, float]:
        """Return the values by name, for a point of one group."""
        return dict(zip(self.names, self.values(point)[0].tolist(), strict=True))

    def jacobian(self, point: Array) -> Array:
        """Return the derivative of each parameter in its coordinate."""
        return np.where(self.is_log, self.values(point), 1.0)

    def flat_prior(self, centre: Array, widest: float = _WIDEST) -> NormalPrior:
        """Return a prior that only keeps the parameters of known sign within a factor of those at `centre`."""
        reach = np.where(self.is_log, np.log(widest), np.inf)
        return NormalPrior(centre, np.zeros(len(self.names)), centre - reach, centre + reach)


class Ascent(NamedTuple):
    """The result of a step, for each group of entries."""

    point: Array  # where the step ended
    terms: Array  # E log p of each entry there
    gain: float  # in the log-likelihood of all groups
    predicted: float  # the gain that the parabola promised
    information: Array  # Σ weight s sᵀ where the step began, as (groups, parameters, parameters)
    variance: Array  # of each coordinate, from that information and the prior
    is_regular: bool  # whether every entry had a finite likelihood and slope. The others were left out.


@dataclass(frozen=True, eq=False)
class LogLikelihood:
    """L for each row of `y`, as a function of that row's values of some parameters.

    The rows are separate problems, which are solved together for speed: one for each column of a table, say.
    """

    family: Family
    coordinates: Coordinates  # of the parameters that are fitted
    theta: Parameters  # the values of the others
    y: Array  # (groups, entries)
    nodes: Sequence[Array]  # for w, each in the shape of y; a known w is a single node
    node_weights: Sequence[float] = (1.0,)
    weights: Array | float = 1.0  # of the entries

    def _expected(self, point: Array, wrt: str | None) -> Array:
        """Return the mean over the nodes of log p, or of its derivative in the parameter `wrt`."""
        columns = self.coordinates.values(point).T[:, :, None]
        fitted = dict(zip(self.coordinates.names, columns, strict=True))
        shift = fitted.pop(LEVEL, None)
        theta, total = {**self.theta, **fitted}, np.zeros(self.y.shape)
        for weight, node in zip(self.node_weights, self.nodes, strict=True):
            w = node if shift is None else node + shift
            if wrt is None:
                total += weight * self.family.log_likelihood(self.y, w, theta)
            else:
                total += weight * self.family.slope(self.y, w, theta, wrt)
        return total

    def terms(self, point: Array) -> Array:
        """Return E log p for each entry."""
        return self._expected(point, None)

    def slopes(self, point: Array) -> Array:
        """Return its derivatives s in the coordinates, as (groups, parameters, entries)."""
        slopes = np.stack([self._expected(point, name) for name in self.coordinates.names], axis=1)
        slopes *= self.coordinates.jacobian(point)[:, :, None]
        return slopes

    def ascend(self, point: Array, prior: NormalPrior, terms: Array | None = None, is_newton: bool = False) -> Ascent:
        """Take a step of Fisher scoring from a point, whose `terms` may be known already.

        With the prior's precision K and centre c, the step is (Σ s sᵀ + K)⁻¹ (Σ s - K (point - c)). It is shortened
        until it gains, and lengthened while it gains far more than that parabola predicts. Newton's step
        has the second derivatives in place of Σ s sᵀ.
        """
        if terms is None:
            terms = self.terms(point)
        slopes = self.slopes(point)
        is_counted = np.isfinite(terms) & np.isfinite(slopes).all(axis=1)
        np.copyto(slopes, 0, where=~is_counted[:, None])
        weights = is_counted * self.weights
        weighted = slopes * weights[:, None]
        information = weighted @ slopes.transpose(0, 2, 1)
        gradient = weighted.sum(axis=2) - prior.precision * (point - prior.centre)
        curvature = self._hessian(point, slopes, weights, information) if is_newton else information
        step, variance = _top_of_parabola(point, gradient, curvature, prior)
        predicted = np.sum(step * gradient, axis=1) / 2
        longest = np.where(self.coordinates.is_log, _MOST_LOG_STEP, np.inf)

        best, best_terms = point.copy(), terms.copy()
        gains, lengths = np.zeros(len(point)), np.ones(len(point))
        is_searching = predicted > _NEGLIGIBLE
        for _ in range(_MOST_TRIALS):
            if not is_searching.any():
                break
            trial = np.clip(point + np.clip(lengths[:, None] * step, -longest, longest), prior.lowest, prior.highest)
            trial_terms = self.terms(trial)
            changes = np.subtract(trial_terms, terms, out=np.zeros(terms.shape), where=is_counted)
            penalty = ((trial - prior.centre) ** 2 - (point - prior.centre) ** 2) @ prior.precision / 2
            gain = np.einsum("ge,ge->g", changes, weights) - penalty

            is_better = is_searching & (gain > gains)
            is_short = is_better & (lengths >= 1) & (gain > _UNDERSHOT * lengths * predicted)
            is_long = (gains == 0) & ~is_better & (lengths * predicted > _NEGLIGIBLE)
            best[is_better], gains[is_better] = trial[is_better], gain[is_better]
            np.copyto(best_terms, trial_terms, where=is_better[:, None])
            is_searching &= is_short | is_long
            lengths *= np.where(is_short, _LONGER, 1 / _LONGER)
        is_regular = bool(is_counted.all())
        return Ascent(best, best_terms, float(gains.sum()), float(predicted.sum()), information, variance, is_regular)

    def _hessian(self, point: Array, slopes: Array, weights: Array, information: Array) -> Array:
        """Return -∂²L from differences of the `slopes`, or the `information` where those leave the law's domain.

        Far from the maximum an eigenvalue may be negative. Its size is then taken, so that the step still rises.
        """
        of_one_entry = np.einsum("gpp->gp", information) / weights.sum(axis=1, keepdims=True)
        if not (of_one_entry > 0).all():
            return information
        widths = _DIFFERENCE / np.sqrt(np.maximum(of_one_entry, self.coordinates.is_log))
        hessian = np.empty_like(information)
        for k, unit in enumerate(np.eye(point.shape[1])):
            changes = np.where(weights[:, None] > 0, slopes - self.slopes(point + widths * unit), 0)
            hessian[:, k] = np.einsum("gpe,ge->gp", changes, weights) / widths[:, [k]]
        units = widths[:, None] * widths[:, :, None]
        if not np.isfinite(hessian * units).all():
            return information
        values, vectors = np.linalg.eigh((hessian + hessian.transpose(0, 2, 1)) / 2 * units)
        return vectors * np.abs(values[:, None]) @ vectors.transpose(0, 2, 1) / units

    def ascents(self, point: Array, least_gain: float, is_rough: bool = False) -> Iterator[Ascent]:
        """Yield the steps from a point of one group to the maximum, until one gains too little.

        Σ s sᵀ is the curvature only if the law fits the data. If it does not, as normal noise does not fit two
        clusters, scoring may crawl. So a step whose gain was far from the predicted one is followed by Newton's,
        unless a rough maximum will do.
        """
        prior, terms, is_newton = self.coordinates.flat_prior(point[0]), None, False
        for _ in range(_MOST_STEPS):
            ascent = self.ascend(point, prior, terms, is_newton)
            yield ascent
            gain, predicted = ascent.gain, ascent.predicted
            is_misled = not predicted / _MISLED < gain < predicted * _MISLED
            if gain < least_gain and (is_rough or is_newton or predicted < least_gain):
                return
            point, terms, is_newton = ascent.point, ascent.terms, is_misled and not (is_rough or is_newton)


def _top_of_parabola(point: Array, gradient: Array, curvature: Array, prior: NormalPrior) -> tuple[Array, Array]:
    """Return the step to the top of the parabola, and the variances. A coordinate that presses on a bound stays."""
    is_bound = np.where(gradient > 0, point >= prior.highest, point <= prior.lowest)
    curvature = curvature + np.diag(prior.precision)
    curvature *= ~(is_bound[:, None] | is_bound[:, :, None]) | np.eye(point.shape[1], dtype=bool)
    diagonal = np.einsum("gpp->gp", curvature)  # a view
    diagonal += _RIDGE * diagonal + np.finfo(float).tiny ** 0.5
    covariance = np.linalg.inv(curvature)
    step = np.einsum("gpq,gq->gp", covariance, np.where(is_bound, 0, gradient))
    return step, np.einsum("gpp->gp", covariance)


def quantiles(y: Array, shares: Array, count: int = _QUANTILES) -> tuple[Array, Array]:
    """Return a few values that stand for a sample, with their shares. Its least and its greatest are among them."""
    order = np.argsort(y)
    ends = np.unique(np.linspace(0, len(order) - 1, count).round().astype(int))
    values, places = np.unique(y[order[ends]], return_inverse=True)
    return values, np.bincount(places, np.add.reduceat(shares[order], ends))


def coarse_search(family: Family, names: Sequence[str], y: Array, shares: Array, w: float = 0.0) -> dict[str, float]:
    """Return a rough θ and `LEVEL` for a sample whose signal is about w, by varying each of the `names` in turn.

    A parameter of known sign is likely to be a scale, and is tried at powers of two times its value. Any other is
    likely to be a location, and is tried at some shifts, and at the data's median and standard deviation.
    """
    y, shares = quantiles(y, shares)
    if len(y) > 1:  # in a sparse graph, only the links tell
        shares = shares / (1 - shares.max())
    found = {LEVEL: 0.0, **family.start}

    def likelihoods(values: Mapping[str, Array | float]) -> Array:
        signal = np.atleast_1d(values[LEVEL] + w)  # an array of doubles, so that the terms are doubles too
        terms = family.log_likelihood(y, signal, {name: values[name] for name in family.names})
        return np.fmax(terms, _IMPOSSIBLE) @ shares

    def improved(name: str) -> float:
        value = found[name]
        if family.signs.get(name, 0):
            trials = value * np.append(1, _FACTORS)
        else:
            from_data = [np.median(y) - w] if name == LEVEL else [np.median(y), np.std(y, dtype=float)]
            trials = np.concatenate([[value], from_data, value + _SHIFTS, value - _SHIFTS])
        heights = likelihoods({**found, name: trials[:, None]})
        # Of those that are as good as the best, the nearest: a limit such as ν → ∞ is no place to start.
        good = trials[heights >= heights.max() - _AS_GOOD]
        return float(good[np.abs(good - value).argmin()])

    for _ in range(_SEARCH_ROUNDS):
        before = dict(found)
        for name in names:
            found[name] = improved(name)
        if found == before:
            break
    # The noise does not show the sign of a in a (z + w), but the signal's sign depends on it: keep that of the start.
    for name in family.names:
        if found[name] * family.start[name] < 0:
            as_found, mirrored = likelihoods({**found, name: found[name] * np.array([[1], [-1]])})
            if np.isclose(mirrored, as_found):
                found[name] = -found[name]
    return found
