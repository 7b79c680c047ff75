"""Learning θ between steps of the factors, by the steps of `numerics/likelihood.py` over the beliefs about w.

A parameter has one value, or one for each row or column. Those that belong to lines have a normal prior in their
coordinate, whose mean and variance are learned from all the lines, so that each is shrunk towards the others.
"""

from dataclasses import dataclass, field

import numpy as np

from symlr.matrices.observed import Entries, Observations
from symlr.matrices.strips import COLUMNS
from symlr.numerics.likelihood import LEVEL, Coordinates, LogLikelihood, NormalPrior
from symlr.pca.averages import NODES, WEIGHTS, nodes
from symlr.pca.laws import ColumnLaw
from symlr.pca.model import LowRankModel
from symlr.pca.units import without_piles
from symlr.protocols import Array

ENOUGH_ENTRIES = 1000  # a parameter need settle no more finely than so many entries would determine it

_WIDEST_OWN = 1e4  # the factor by which a line's parameter may leave the lines' median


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

    def update_shared(self, model: LowRankModel, sample: Entries, is_whole: bool) -> float:
        """Take a step for the parameters that have one value, on a sample that `is_whole` if it has every entry.

        The level μ takes part, since a parameter such as a gamma law's shape moves the mean, and the two would
        otherwise trade places for dozens of steps. But μ is learned from all entries, so it only follows θ:

            δμ = -I_μθ δθ / I_μμ
        """
        if not (names := [name for name in self.names if name not in model.owners]):
            return 0.0
        has_level = not self.law.is_even and any(side.learns_offset for side in model.sides)
        family, count, own = self.law.family, len(sample.shares), slice(len(names))
        coordinates = Coordinates(family, [*names, LEVEL] if has_level else names)
        point = coordinates.point({**model.theta, LEVEL: 0.0})
        self.bounds = self.bounds or coordinates.flat_prior(point[0])
        mean, variance = (moment[None] for moment in model.signal(sample.rows, sample.columns))
        points, weights = nodes(mean, variance), WEIGHTS
        if not is_whole:  # one random node for each entry then adds less noise than the choice of the entries does
            drawn = np.random.default_rng(0).choice(NODES, count, p=WEIGHTS)  # the same at each step
            points, weights = [mean + drawn * np.sqrt(variance)], (1.0,)
        theta = model.parameters(sample.rows, sample.columns)
        y = without_piles(sample.values, sample.columns, self.piles)
        likelihood = LogLikelihood(family, coordinates, theta, y[None], points, weights, sample.shares * count)
        found = likelihood.ascend(point, self.bounds)
        model.theta.update(zip(names, coordinates.values(found.point)[0, own], strict=True))
        square = 2 * found.gain
        if has_level:
            step, information = (found.point - point)[0], found.information[0]
            step[-1] = -information[-1, own] @ step[own] / (information[-1, -1] or 1)
            model.level += float(step[-1])
            square = min(square, float(step @ information @ step))
        return square / len(names) * min(ENOUGH_ENTRIES / count, 1)

    def update_lines(self, data: Observations, model: LowRankModel, side: int, learns_prior: bool = True) -> float:
        """Take a step for the parameters of each line of a side."""
        if not (names := [name for name in self.names if model.owners.get(name) == side]):
            return 0.0
        family, own, table = self.law.family, model.side(side), model.partners(side)
        follows = self.law.columns if side == COLUMNS else np.ones(len(own.mean), bool)
        coordinates = Coordinates(family, names)
        point = coordinates.point(model.theta)
        prior = self.priors.get(side) or _first_prior(coordinates, point[follows][0])
        variance, gain = np.empty_like(point), 0.0
        for whole in data.strips(side, float):
            if not (kept := follows[whole.lines]).any():
                continue
            strip = whole.part(kept)
            lines, theta = strip.lines, self.law.own(model.parameters_in(strip, side))
            moments = table[strip.partners].signal(own.mean[lines], own.covariance[lines])
            points = nodes(*(moment.astype(float) for moment in moments))
            y = without_piles(strip.values, strip.places()[1 - side], self.piles)
            found = LogLikelihood(family, coordinates, theta, y, points, WEIGHTS).ascend(point[lines], prior)
            point[lines], variance[lines], gain = found.point, found.variance, gain + found.gain
        point, variance = point[follows], variance[follows]
        for name, values in zip(names, coordinates.values(point).T, strict=True):
            model.theta[name][follows] = values
        if learns_prior:
            bounds = coordinates.flat_prior(np.median(point, axis=0), _WIDEST_OWN)
            # A few lines cannot show how alike they are, so the first prior counts as one more.
            spread = len(point) * (point.var(axis=0) + variance.mean(axis=0))
            spread += 1 / _first_prior(coordinates, point.mean(axis=0)).precision
            self.priors[side] = bounds._replace(centre=point.mean(axis=0), precision=(len(point) + 1) / spread)
        return 2 * gain / point.size * min(ENOUGH_ENTRIES * len(own.mean) / sum(data.counts), 1)


def _first_prior(coordinates: Coordinates, common: Array) -> NormalPrior:
    """Return a wide prior about the common value: within a factor e, or else within the value's own size."""
    width = np.where(coordinates.is_log, 1, np.maximum(np.abs(common), 1))
    return coordinates.flat_prior(common, _WIDEST_OWN)._replace(precision=1 / width**2)
