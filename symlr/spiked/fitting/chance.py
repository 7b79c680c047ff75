"""How far chance moves an outlier from its place in the limit, and so whether the spectrum bears out a model."""

from dataclasses import dataclass

import numpy as np

from symlr.matrices.tracy_widom import edge_width
from symlr.priors.vectors import Independent
from symlr.protocols import Array
from symlr.spiked.theory.outliers import bulk_edge, position, strength
from symlr.spiked.theory.signal import Signal

_SIGMAS = 4  # standard deviations by which chance may move a value: a false warning is worse than a missed one
_LENIENCY = 1.1  # a strength that is off by less than this factor costs AMP next to nothing
_EDGE_SPREAD = 1.5  # the deviation of the top value in Tracy-Widom widths: 1.27 for noise, more at the threshold
_MOST_LOG_DRAW = 10  # bounds the log of the factor by which a draw of x changes θ, for a prior with huge kurtosis
_CLEAR = 1.3  # times the critical strength, for an outlier that the rank leaves out to be worth a warning


@dataclass(frozen=True, eq=False)
class TopValues:
    """The top of the spectrum of J. Strengths θ are the signal's singular values, in the units of J."""

    values: Array
    noise: float  # the standard deviation that the bulk shows
    least_thetas: Array  # a lower bound for each outlier, free of what noisy rows add to `values`
    shape: tuple[int, int]
    symmetric: bool

    @property
    def _aspect(self) -> float:
        return self.shape[1] / self.shape[0]

    def thetas(self, count: int) -> Array:
        """Return the θ that would put an outlier at each of the top values, by the BBP formula."""
        return self.noise * strength(self.values[:count] / self.noise, self._aspect)

    @property
    def top_theta(self) -> float:
        """The θ behind the top value."""
        return float(self.thetas(1)[0])

    def _bound(self, thetas: Array, signal: Signal, sign: int) -> Array:
        """Return how high (sign 1) or low (sign -1) chance may put the outliers of these strengths.

        Three independent things move them: the Tracy-Widom law at the edge, the noise along the signal, of variance
        2 (1 - 1/θ²)/n, and the draw of x, whose Gram matrix is only near its mean.
        """
        thetas, critical = thetas / self.noise * _LENIENCY**sign, self._aspect**0.25
        laws = [prior.entry if isinstance(prior, Independent) else prior for prior in signal.priors]
        # The variance of an entry of the Gram matrix is (kurtosis - 1)/n on its diagonal, and 1/n for each other one.
        gram = max(max(law.kurtosis - 2 + signal.rank, 0) / size for law, size in zip(laws, self.shape, strict=False))
        centre = position(thetas, self._aspect)
        by_draw = position(thetas * np.exp(sign * min(_SIGMAS * gram**0.5, _MOST_LOG_DRAW)), self._aspect) - centre
        at_edge = (_EDGE_SPREAD * edge_width(*self.shape, self.symmetric)) ** 2
        along = 2 / self.shape[0] * (1 - (critical / np.maximum(thetas, critical)) ** 2)
        return self.noise * (centre + sign * np.hypot(by_draw, _SIGMAS * np.sqrt(at_edge + along)))

    def falls_short(self, thetas: Array, signal: Signal) -> bool:
        """Return whether some value lies clearly below the outlier that these falling strengths would give."""
        least = self._bound(thetas[: len(self.values)], signal, -1)
        is_clear = least > self.noise * (bulk_edge(self._aspect) - edge_width(*self.shape, self.symmetric))
        return bool(np.any(is_clear & (self.values[: len(least)] < least)))

    def exceeds(self, thetas: Array, signal: Signal) -> bool:
        """Return whether the top outlier lies clearly above the one that the first of these strengths would give."""
        seen = np.minimum(self.least_thetas.max(initial=0), self.thetas(1))
        return bool(self.noise * position(seen / self.noise, self._aspect)[0] > self._bound(thetas, signal, 1)[0])

    @property
    def critical(self) -> float:
        """The strength at which an outlier leaves the bulk."""
        return self._aspect**0.25 * self.noise

    def least_clear(self, distortion: float) -> float:
        """Return the strength from which an outlier is too strong to be a by-product of the first.

        Where E[S | w] departs from its leading term by the share `distortion`, the rest makes outliers of its own.
        """
        return _CLEAR * self.critical + distortion * self.top_theta

    def clear_outliers(self, distortion: float) -> int:
        """Count the outliers that are that strong."""
        return int(np.sum(self.least_thetas > self.least_clear(distortion)))

    def least_power(self, outliers: int) -> float:
        """Return the least Σ θ² that so many outliers allow.

        Chance along the signal moves an estimate together with its outlier, so only that of the bulk is allowed for.
        """
        values = self.values[:outliers] / self.noise
        spread = edge_width(*self.shape, self.symmetric) * self._aspect**0.25 / strength(values, self._aspect)
        values = values - _SIGMAS * spread
        least = np.minimum(self.noise * strength(values, self._aspect), self.least_thetas[:outliers])
        return float(np.sum(least[values > bulk_edge(self._aspect)] ** 2))
