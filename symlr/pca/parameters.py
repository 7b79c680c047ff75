"""Learning θ: steps that raise E log p(y | w; θ), averaged over the beliefs about w.

A parameter of known sign moves in the log of its size. Those that belong to lines have a normal prior in that
coordinate, whose mean and variance are learned from all the lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from symlr.matrices.observed import Entries
from symlr.pca.averages import averaged, nodes
from symlr.pca.laws import ColumnLaw
from symlr.pca.model import LowRankModel
from symlr.pca.observations import COLUMNS, Observations, without_piles
from symlr.protocols import Array, Family, Parameters

LEVEL = "w"  # in a list of parameters, a shift of every w
ENOUGH_ENTRIES = 1000  # a parameter need settle no more finely than so many entries would determine it

_MOST_LOG_STEP = 2.0  # in the log of a parameter
_MOST_TRIALS = 12  # lengths tried for one step
_LONGER = 4.0  # the ratio of one length to the next
_UNDERSHOT = 1.6  # the gain, over the one predicted, from which a longer step is tried
_NEGLIGIBLE = 1e-3  # a gain in log-likelihood that is not worth a step: that of a twentieth of a standard error
_RIDGE = 1e-6  # keeps a step finite where two parameters do the same thing
_WIDEST_SHARED, _WIDEST_OWN = 1e7, 1e4  # factors by which a parameter may leave its start, or the lines' median


class Ascent(NamedTuple):
    """The result of a step for each of some groups of entries."""

    point: Array  # (groups, parameters), in the coordinates free of signs
    variance: Array  # of that estimate
    gain: float  # in the log-likelihood of all groups


class NormalPrior(NamedTuple):
    """Independent normal laws for the coordinates of a line's parameters, cut off where one could run away."""

    centre: Array
    precision: Array
    lowest: Array
    highest: Array


@dataclass(frozen=True, eq=False)
class GroupLikelihood:
    """The expected log-likelihood of each row of `y`, as a function of that row's values of some parameters."""

    family: Family
    names: Sequence[str]
    y: Array  # (groups, entries)
    points: list[Array]  # the nodes for w
    theta: Parameters  # of which those in `names` are replaced
    weights: Array | float = 1.0

    def _arguments(self, point: Array) -> tuple[list[Array], Parameters]:
        moved = dict(zip(self.names, from_coordinates(self.family, self.names, point).T[:, :, None], strict=True))
        shift = moved.pop(LEVEL, None)
        return self.points if shift is None else [w + shift for w in self.points], {**self.theta, **moved}

    def terms(self, point: Array) -> Array:
        """Return E log p for each entry."""
        points, theta = self._arguments(point)
        return averaged([self.family.log_likelihood(self.y, w, theta) for w in points])

    def slopes(self, point: Array) -> Array:
        """Return its derivatives in the coordinates, as (groups, parameters, entries)."""
        points, theta = self._arguments(point)
        slopes = [averaged([self.family.slope(self.y, w, theta, name) for w in points]) for name in self.names]
        chain = np.where(_signs(self.family, self.names), from_coordinates(self.family, self.names, point), 1)
        return np.stack(slopes, axis=1) * chain[:, :, None]

    def ascend(self, point: Array, prior: NormalPrior) -> Ascent:
        """Take a step whose curvature is the outer product of the slopes, with a search for its length."""
        terms, slopes = self.terms(point), self.slopes(point)
        counted = np.isfinite(terms) & np.isfinite(slopes).all(axis=1)
        weights, slopes = counted * self.weights, np.where(counted[:, None], slopes, 0)
        gradient = np.einsum("gpe,ge->gp", slopes, weights) - prior.precision * (point - prior.centre)
        curvature = (slopes * weights[:, None]) @ slopes.transpose(0, 2, 1) + np.diag(prior.precision)
        is_held = np.where(gradient > 0, point >= prior.highest, point <= prior.lowest)
        curvature *= ~(is_held[:, None] | is_held[:, :, None]) | np.eye(len(self.names), dtype=bool)
        diagonal = np.einsum("gpp->gp", curvature)  # a view
        diagonal += _RIDGE * diagonal + np.finfo(float).tiny ** 0.5
        covariance = np.linalg.inv(curvature)
        step = np.einsum("gpq,gq->gp", covariance, np.where(is_held, 0, gradient))
        longest = np.where(_signs(self.family, self.names), _MOST_LOG_STEP, np.inf)

        def gain_at(trial: Array) -> Array:
            penalty = ((trial - prior.centre) ** 2 - (point - prior.centre) ** 2) @ prior.precision / 2
            return np.sum(np.where(counted, self.terms(trial) - terms, 0) * weights, axis=1) - penalty

        predicted = np.einsum("gp,gp->g", step, gradient) / 2
        best, gains, lengths = point.copy(), np.zeros(len(point)), np.ones(len(point))
        is_searching = predicted > _NEGLIGIBLE
        for _ in range(_MOST_TRIALS):
            if not is_searching.any():
                break
            trial = np.clip(point + np.clip(lengths[:, None] * step, -longest, longest), prior.lowest, prior.highest)
            gain = gain_at(trial)
            is_better, has_none = is_searching & (gain > gains), gains == 0
            best[is_better], gains[is_better] = trial[is_better], gain[is_better]
            is_short = is_better & (lengths >= 1) & (gain > _UNDERSHOT * lengths * predicted)
            is_searching &= is_short | (has_none & ~is_better & (lengths * predicted > _NEGLIGIBLE))
            lengths *= np.where(is_short, _LONGER, 1 / _LONGER)
        return Ascent(best, np.einsum("gpp->gp", covariance), float(gains.sum()))


def _signs(family: Family, names: Sequence[str]) -> Array:
    return np.array([family.signs.get(name, 0) for name in names])


def to_coordinates(family: Family, names: Sequence[str], theta: Parameters) -> Array:
    """Return (groups, parameters) coordinates: the log of the size where a parameter's sign is known."""
    values = np.column_stack([theta[name] for name in names])
    return np.log(np.abs(values), out=values.astype(float), where=_signs(family, names) != 0)


def from_coordinates(family: Family, names: Sequence[str], point: Array) -> Array:
    """Return the values of the parameters at some coordinates."""
    signs = _signs(family, names)
    return np.where(signs, signs * np.exp(np.where(signs, point, 0)), point)


def flat_prior(family: Family, names: Sequence[str], centre: Array, widest: float = _WIDEST_SHARED) -> NormalPrior:
    """Return a prior that only keeps the parameters of known sign within a factor of `centre`."""
    reach = np.where(_signs(family, names), np.log(widest), np.inf)
    return NormalPrior(centre, np.zeros(len(names)), centre - reach, centre + reach)


@dataclass(eq=False)
class ParameterLearner:
    """Takes the steps for the θ of one law, and holds the priors of the lines' own parameters.

    Each step returns its mean square in standard errors.
    """

    law: ColumnLaw
    names: list[str]  # the parameters that are to be learned here
    piles: Array | None  # for each column, a value that is left out
    bounds: NormalPrior | None = None
    priors: dict[int, NormalPrior] = field(default_factory=dict)

    def update_shared(self, model: LowRankModel, sample: Entries) -> float:
        """Take a step for the parameters that have one value."""
        if not (names := [name for name in self.names if name not in model.owners]):
            return 0.0
        family, count = self.law.family, len(sample.shares)
        point = to_coordinates(family, names, model.theta)
        self.bounds = self.bounds or flat_prior(family, names, point[0])
        points = nodes(*(moment[None] for moment in model.signal(sample.rows, sample.columns)))
        theta = model.parameters(sample.rows, sample.columns)
        y = without_piles(sample.values, sample.columns, self.piles)
        likelihood = GroupLikelihood(family, names, y[None], points, theta, sample.shares * count)
        found = likelihood.ascend(point, self.bounds)
        model.theta.update(zip(names, from_coordinates(family, names, found.point)[0], strict=True))
        return 2 * found.gain / len(names) * min(ENOUGH_ENTRIES / count, 1)

    def update_lines(self, data: Observations, model: LowRankModel, side: int, learns_prior: bool = True) -> float:
        """Take a step for the parameters of each line of a side."""
        if not (names := [name for name in self.names if model.owners.get(name) == side]):
            return 0.0
        family, own, table = self.law.family, model.side(side), model.partners(side)
        follows = self.law.columns if side == COLUMNS else np.ones(len(own.mean), bool)
        point = to_coordinates(family, names, model.theta)
        prior = self.priors.get(side) or self._first_prior(names, point[follows][0])
        variance, gain = np.empty_like(point), 0.0
        for whole in data.strips(side, float):
            if not (kept := follows[whole.lines]).any():
                continue
            strip = whole.part(kept)
            lines, theta = strip.lines, self.law.own(model.parameters_in(strip, side))
            moments = table[strip.partners].signal(own.mean[lines], own.covariance[lines])
            points = nodes(*(moment.astype(float) for moment in moments))
            y = without_piles(strip.values, strip.places()[1 - side], self.piles)
            found = GroupLikelihood(family, names, y, points, theta).ascend(point[lines], prior)
            point[lines], variance[lines], gain = found.point, found.variance, gain + found.gain
        point, variance = point[follows], variance[follows]
        for name, values in zip(names, from_coordinates(family, names, point).T, strict=True):
            model.theta[name][follows] = values
        if learns_prior:
            bounds = flat_prior(family, names, np.median(point, axis=0), _WIDEST_OWN)
            # A few lines cannot show how alike they are, so the first prior counts as one more.
            spread = len(point) * (point.var(axis=0) + variance.mean(axis=0))
            spread += 1 / self._first_prior(names, point.mean(axis=0)).precision
            self.priors[side] = bounds._replace(centre=point.mean(axis=0), precision=(len(point) + 1) / spread)
        return 2 * gain / point.size * min(ENOUGH_ENTRIES * len(own.mean) / sum(data.counts), 1)

    def _first_prior(self, names: Sequence[str], common: Array) -> NormalPrior:
        """Return a wide prior about the common value: within a factor e, or else within the value's own size."""
        width = np.where(_signs(self.law.family, names), 1, np.maximum(np.abs(common), 1))
        return flat_prior(self.law.family, names, common, _WIDEST_OWN)._replace(precision=1 / width**2)
