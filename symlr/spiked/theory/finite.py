"""AMP's error at a finite N and rank one, from the exact mean and variance of the score under each signal.

The limit is approached as slowly as N^(-1/(2k)), because it keeps only the leading terms of μ(w) = E[S | w] and
s²(w) = Var[S | w]. With those in full, and an average over the other row's x' and its estimate x̂', a row whose true
value is x has the field

    b ~ Normal(γ^k √N E[μ(w) x̂'], γ^(2k) E[s²(w) x̂'²])        a = λ E[x̂'²]

This leaves out the fluctuations of order N^(-1/2), which dominate next to a jump of the error: `is_up_to_chance`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symlr.errors import ConvergenceWarning, warn
from symlr.priors.scalar import ScalarPrior
from symlr.priors.tilts import REACH
from symlr.protocols import Array, Statistic
from symlr.spiked.theory.outliers import Spikes, informative_side

MomentsOfSignal = Callable[[Array], tuple[Array, Array]]  # w -> the mean and the variance of a statistic
ErrorOfSnr = Callable[[Array], Array]
_CHANCE_NODES = 15  # of the average over an instance's λ; the number is odd, so that the middle one is λ itself
_MOST_SHIFT = 0.045  # of the mean error by that average; simulations then differ by about as much again
_FEW_CARRIERS, _NOISY_CARRIERS = 50, 2  # rows that carry the signal, and the factor on their entries' variance
_MOST_LOG_SPREAD = 1.0  # of that λ; a wider spread only says that the matrix is far too small
_MOST_STEPS = 3000  # only next to a threshold are more needed, and there the prediction does not hold
_KNOTS = 400  # of the spline that stands for a density's denoiser
_NEGLIGIBLE = 1e-10  # the share of the mass and of the power below which a density's node is dropped
_UNMET = 0.01  # the expected number of entries with the greatest w that are taken not to occur
_FAR_OFF, _UNEVEN = 1 / 2, 3  # the mean's relative error, and the variance's factor, that make a signal large
# For a prior with a density, and for atoms alone, which are cheaper and sharper:
_SETTLED, _ATOMS_SETTLED = 1e-8, 1e-12  # the change in the error at which the iteration stops
_SPACING, _ATOMS_SPACING = 1 / 4, 1 / 16  # of the trapezoid rule for a normal field


class Pairs(NamedTuple):
    """A statistic's moments for each pair of a row's x and a column's, and the probabilities of those values."""

    values: list[Array]
    masses: list[Array]
    mean: Array
    variance: Array
    leading: Array  # the first term of the mean's expansion in w

    def average(self, terms: Array) -> float:
        """Return the mean over pairs."""
        return float(self.masses[0] @ terms @ self.masses[-1])

    @property
    def gain(self) -> float:
        """The share of the leading term that the exact mean delivers."""
        return self.average(self.mean * self.leading) / self.average(self.leading**2)

    def spread(self, variance: float) -> float:
        """Return the variance where the signal is, over the `variance` with no signal."""
        return self.average(self.variance * self.leading**2) / (self.average(self.leading**2) * variance)

    def is_large(self, variance: float) -> bool:
        """Whether the entries that carry the signal stand out one by one, or the expansion in w is far off."""
        power = self.average(self.leading**2)
        return (
            self.average(self.leading**4) > power * variance
            or self.average((self.mean - self.leading) ** 2) > _FAR_OFF**2 * power
            or not 1 / _UNEVEN < self.spread(variance) < _UNEVEN
        )


def pairs(priors: Sequence[ScalarPrior], scale: float, n: int, statistic: Statistic, moments: MomentsOfSignal) -> Pairs:
    """Return the moments at w = scale x x'."""
    values, masses = [], []
    for prior in priors:
        nodes, weights = prior.quadrature
        kept = weights * (1 + nodes ** (2 * prior.index) / prior.m2) > (_NEGLIGIBLE if prior.continuum else 0)
        values.append(nodes[kept])
        masses.append(weights[kept])
    w = scale * np.outer(values[0], values[-1])
    # No matrix of this size holds the rarest pairs, whose w may even lie outside the channel's domain.
    order = np.argsort(-np.abs(w), axis=None)
    rarest = np.searchsorted(np.cumsum(np.outer(masses[0], masses[-1]).ravel()[order]), _UNMET / n**2)
    met = np.abs(w) <= np.abs(w.flat[order[rarest]])
    leading = statistic.gain * w**statistic.index
    mean, variance = leading.copy(), np.full(w.shape, statistic.variance)
    mean[met], variance[met] = moments(w[met])
    return Pairs(values, masses, mean, variance, leading)


def finite_error(
    priors: Sequence[ScalarPrior], aspect: float, snr: float, n: int, table: Pairs, variance: float, seen: float
) -> float:
    """Iterate the law of the field given x, from AMP's own start. A share `seen` of the entries is observed."""
    sides, spikes = len(priors), Spikes([prior.second for prior in priors], aspect)
    signal = table.mean * (snr * seen * n / variance) ** 0.5
    noise = snr * (table.variance + (1 - seen) * table.mean**2) / variance
    targets = [values**prior.index for prior, values in zip(priors, table.values, strict=True)]
    side = informative_side(priors, (n, round(aspect * n)))
    if side is None:
        side, a = 0, float(spikes.precisions(snr)[0][0, 0])
        first, second = _response(priors[0], a, a * targets[0], np.full(len(targets[0]), a))
    else:
        first, second = (np.full(len(targets[side]), priors[side].m1 ** power) for power in (1, 2))
    overlaps, norms, error = np.zeros(sides), np.zeros(sides), np.inf
    for step in range(_MOST_STEPS * sides):
        masses = table.masses[side] * (aspect if side else 1)
        to_rows = side == sides - 1
        centres, spreads = ((m if to_rows else m.T) @ (masses * e) for m, e in ((signal, first), (noise, second)))
        a, side = float(snr * masses @ second), (side + 1) % sides
        first, second = _response(priors[side], a, centres, spreads)
        overlaps[side], norms[side] = table.masses[side] @ (targets[side] * first), table.masses[side] @ second
        if (step + 1) % sides == 0:
            previous, error = error, 1 + (norms[0] * norms[-1] - 2 * overlaps[0] * overlaps[-1]) / spikes.power
            if abs(error - previous) < (_SETTLED if any(prior.continuum for prior in priors) else _ATOMS_SETTLED):
                return max(float(error), 0.0)
    warn("The finite-N prediction does not settle at some gamma, so it is left out there.", ConvergenceWarning)
    return float("nan")


def is_up_to_chance(
    priors: Sequence[ScalarPrior], aspect: float, snr: float, n: int, table: Pairs, variance: float, error: ErrorOfSnr
) -> bool:
    """Return whether the fluctuations that `finite_error` leaves out move the mean error. `error` is the limit's.

    An instance has its own λ, which is proportional to ‖X‖⁴ and moves with the noise along X. Where the error is
    nearly straight in λ that averages out, and next to a jump it does not. Nor is the field normal if it sums a few
    entries that are noisier than the rest.
    """
    spikes = Spikes([prior.second for prior in priors], aspect)
    sizes, spread = (n, round(aspect * n)), table.spread(variance)
    if snr <= spikes.threshold and informative_side(priors, sizes) is None:  # AMP starts at zero, and stays there
        return False
    carriers = min(size / prior.kurtosis for prior, size in zip(priors, sizes, strict=False))
    if carriers < _FEW_CARRIERS and spread > _NOISY_CARRIERS:
        return True
    by_draw = sum((prior.kurtosis - 1) / size for prior, size in zip(priors, sizes, strict=False))
    by_noise = 4 / (n * aspect**0.5)
    log_variance = 4 * by_draw + 2 * by_noise if len(priors) == 1 else by_draw + by_noise
    normal, weights = np.polynomial.hermite_e.hermegauss(_CHANCE_NODES)
    factors = np.exp(min(log_variance**0.5, _MOST_LOG_SPREAD) * normal)
    for centre in (snr, snr * table.gain**2 / spread):  # the second is what the exact moments amount to
        errors = error(centre * factors)
        if abs(np.average(errors, weights=weights) - errors[_CHANCE_NODES // 2]) > _MOST_SHIFT:
            return True
    return False


def _response(prior: ScalarPrior, a: float, centres: Array, spreads: Array) -> tuple[Array, Array]:
    """Return E η and E η² for normal fields."""
    normal = np.arange(-REACH, REACH, _SPACING if prior.continuum else _ATOMS_SPACING)
    weights = np.exp(-(normal**2) / 2)
    fields = centres[:, None] + np.sqrt(spreads)[:, None] * normal
    knots = np.unique(np.quantile(fields, np.linspace(0, 1, _KNOTS))) if prior.continuum else ()
    if len(knots) > _KNOTS / 2:  # a density's denoiser is costly, and smooth
        from scipy.interpolate import CubicHermiteSpline

        mean = CubicHermiteSpline(knots, *prior.posterior(a, np.asarray(knots))[:2])(fields)
    else:
        mean = prior.posterior(a, fields.ravel()).mean.reshape(fields.shape)
    return mean @ weights / weights.sum(), mean**2 @ weights / weights.sum()
