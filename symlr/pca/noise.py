"""How much noise there is, from sums that Fisher scoring passes by: a law's scale, or the excess over a narrow law.

Both compare what the fit leaves with what the law expects it to leave. The fit takes up the share h = H Var(w) of an
entry's noise, its leverage, so that under the right law E G² = H (1 - h).
"""

from dataclasses import dataclass, field

import numpy as np

from symlr.matrices.strips import COLUMNS, zeroed
from symlr.pca.model import LowRankModel
from symlr.pca.parameters import ENOUGH_ENTRIES
from symlr.pca.scoring import Expansion
from symlr.pca.units import without_piles
from symlr.protocols import Array

_PRIOR_ENTRIES = 3  # a line's own scale is estimated as if it had so many more entries, with the lines' mean noise
_LOUD = 10  # times the upper quartile of the lines' variances
_MOST_CHANGE = 4.0  # the factor by which a variance may change in one step
_MOST_LEVERAGE = 0.98  # of a line's entries on average: Var(w) is approximate, and may put it past 1
_SIGNIFICANT = 2.5  # standard errors, within which an excess is taken for chance
_LEAST_ERROR = 0.005  # of the mean squared score over the information, whose normal averages are not exact
_DISPERSION_ERROR = 0.1  # a dispersion is only a weight, so a smaller standard error does not make it settle longer
_SLOWEST, _SPEEDUP = 0.05, 1.2  # see `Pace`


class Pace:
    """The share of their steps that some numbers take. It grows, up to 1, unless a step turns back.

    If it does so by ρ times the last, a secant says that the share was 1 + ρ times too great. At most it is halved.
    """

    def __init__(self) -> None:
        self._share: Array | float = 1.0
        self._last: Array | float = 0.0

    def taken(self, step: Array) -> Array:
        """Return the part of a step to take."""
        turns_back = step * self._last < 0
        ratio = np.minimum(np.abs(step / np.where(turns_back, self._last, 1)), 1)
        self._share = np.clip(self._share * np.where(turns_back, 1 / (1 + ratio), _SPEEDUP), _SLOWEST, 1)
        self._last = step
        return self._share * step


@dataclass(eq=False)
class ScaleLearner:
    """Learns s in y = w + s z.

    The likelihood is greatest where the mean of (y - w) ∂_w log p is 1. Averaged over w, by Stein's lemma, that is

        Σ (y - E w) G = Σ (1 - h).

    A step multiplies s² by the ratio of the two sides. For normal noise this is MacKay's rule, which is much quicker
    than EM. The prior and the floor keep s from 0, where ties or a duplicated column make the likelihood unbounded.
    """

    name: str
    power: int  # the parameter is s to this power
    side: int  # whose pass is watched
    lines: Array  # those that follow the law
    floor: Array | float  # the least s²
    piles: Array | None  # for each column, a value that is left out
    pooled: float | None = None  # the lines' mean s², where it is held
    _sums: Array = field(init=False)
    pace: Pace = field(init=False, default_factory=Pace)

    def __post_init__(self) -> None:
        self._sums = np.zeros((3, len(self.lines)))

    def watch(self, expansion: Expansion) -> None:
        """Take the sums of a strip."""
        strip = expansion.strip
        residuals = without_piles(strip.values, strip.places()[1 - self.side], self.piles) - expansion.signal
        variance, counts = expansion.variance, np.full(len(residuals), residuals.shape[1])
        if np.isnan(residuals.max()):
            is_seen = residuals == residuals
            residuals, counts = zeroed(residuals, is_seen), is_seen.sum(axis=1, dtype=np.int32)
            if self.piles is not None:  # at a gap H is zero, but not at a pile
                variance = variance * is_seen
        leverage = np.vecdot(expansion.information, variance)
        self._sums[:, strip.lines] = np.vecdot(residuals, expansion.slope), leverage, counts

    def variances(self, model: LowRankModel) -> Array:
        """Return s²: one value, or one for each line that follows the law."""
        values = model.theta[self.name]
        return np.abs(values[self.lines] if self.name in model.owners else values) ** (2 / self.power)

    def mean_variance(self, model: LowRankModel) -> float:
        """Return the centre of the prior. A few lines that are far louder than the rest do not raise it."""
        variances = self.variances(model)
        return self.pooled or float(np.minimum(variances, _LOUD * np.quantile(variances, 3 / 4, method="lower")).mean())

    def multiply(self, model: LowRankModel, factor: Array | float) -> None:
        """Multiply s² by a factor."""
        if self.name in model.owners:
            model.theta[self.name][self.lines] *= factor ** (self.power / 2)
        else:
            model.theta[self.name] = model.theta[self.name] * factor ** (self.power / 2)

    def update(self, model: LowRankModel) -> float:
        """Take a step, and return its mean square in standard errors."""
        is_own, old = self.name in model.owners, self.variances(model)
        sums = self._sums[:, self.lines]
        pull, leverage, count = sums if is_own else sums.sum(axis=1)
        freedom, extra = count - np.minimum(leverage, _MOST_LEVERAGE * count), _PRIOR_ENTRIES * is_own
        new = (old * pull + extra * self.mean_variance(model)) / (freedom + extra)
        new = np.fmax(np.clip(new, old / _MOST_CHANGE, old * _MOST_CHANGE), self.floor)
        step = self.pace.taken(np.log(new / old))
        self.multiply(model, np.exp(step))
        return float(np.mean(step**2 * np.minimum(freedom, ENOUGH_ENTRIES) / 2))


@dataclass(eq=False)
class ExcessLearner:
    """Learns by how much the data of each column are wider than their law.

    Give each entry's w a noise of its own, of variance τ². Then the score has the variance H (1 + τ² H), and the
    quasi-likelihood divides G and H by the dispersion 1 + τ² H. For Poisson's law that gives the equations of the
    negative binomial. With G and H so divided, τ² solves

        Σ G² = Σ H (1 - h).

    The columns' values are shrunk towards their mean, and are all 0 unless the data are clearly wider.
    """

    lines: Array  # the columns that follow the law
    side: int = COLUMNS
    _sums: Array = field(init=False)
    pace: Pace = field(init=False, default_factory=Pace)

    def __post_init__(self) -> None:
        self._sums = np.zeros((5, len(self.lines)))

    def watch(self, expansion: Expansion) -> None:
        """Take the sums of a strip."""
        information = expansion.information
        expected = information * expansion.variance  # the leverage
        np.clip(expected, 0, _MOST_LEVERAGE, out=expected)
        np.subtract(1, expected, out=expected)
        expected *= information
        misfit = np.square(expansion.slope)
        misfit -= expected
        scatter = np.vecdot(misfit, misfit)
        if not np.isfinite(scatter).all():  # the fourth power of a score may be beyond float32
            scatter = np.einsum("ij,ij->i", misfit, misfit, dtype=float)
        ones = np.ones(misfit.shape[1], misfit.dtype)
        squares, rate = np.vecdot(expected, expected), np.vecdot(expected, information)
        self._sums[:, expansion.strip.lines] = misfit @ ones, expected @ ones, scatter, squares, rate

    def update(self, model: LowRankModel) -> float:
        """Take a step, and return its mean square in standard errors."""
        misfit, expected, scatter, squares, rate = self._sums[:, self.lines]
        old, is_seen = model.excess[self.lines], rate > 0
        if not is_seen.any():
            return 0.0
        # The variance of the misfit, were τ² right. One huge score must not hide behind the scatter that it makes.
        scatter = np.fmax(scatter / np.maximum(1 + misfit / expected, 1) ** 2, 2 * squares)
        estimates, variances = (old + misfit / rate)[is_seen], (scatter / rate**2)[is_seen]
        least_error = _LEAST_ERROR * expected.sum() / rate.sum()
        centre, between = _population(estimates, variances, least_error, may_differ=not model.symmetric)
        new = np.full(len(old), centre)
        new[is_seen] += between / (between + variances) * (estimates - centre)
        step = self.pace.taken(np.maximum(new, 0) - old)
        if centre == between == 0:  # no sign of an excess is left, so there is nothing to overshoot
            step = -old
        model.excess[self.lines] = old + step
        change = (step * rate / expected)[is_seen]  # of the dispersion, relative to itself
        return float(np.mean(change**2 * np.minimum(expected**2 / scatter, _DISPERSION_ERROR**-2)[is_seen]))


def _population(estimates: Array, variances: Array, least_error: float, may_differ: bool) -> tuple[float, float]:
    """Return the mean and the variance of the true values behind some estimates, by DerSimonian and Laird's moments."""
    weights, between = 1 / variances, 0.0
    if may_differ and (freedom := len(estimates) - 1):
        spread = weights @ (estimates - np.average(estimates, weights=weights)) ** 2
        between = _beyond_chance(spread - freedom, (2 * freedom) ** 0.5) / weights.sum() * len(weights) / freedom
    weights = 1 / (variances + between)
    error = max(weights.sum() ** -0.5, least_error)
    return _beyond_chance(float(np.average(estimates, weights=weights)), error), between


def _beyond_chance(value: float, error: float) -> float:
    """Return 0 for a value that is not clearly positive, and nearly the value for one that is, with no jump between."""
    least = _SIGNIFICANT * error
    return value - least**2 / value if value > least else 0.0
