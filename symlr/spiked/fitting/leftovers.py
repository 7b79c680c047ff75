"""What J holds besides the fitted spike. In the model that is independent noise, and these measure any departure."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symlr.matrices.lanczos import top
from symlr.matrices.operators import Scaled
from symlr.protocols import Array, Operator
from symlr.spiked.fitting.detection import detect
from symlr.spiked.fitting.fisher_matrix import FisherMatrix, side_sums
from symlr.spiked.fitting.strengths import Outliers
from symlr.spiked.solvers.methods import Fit
from symlr.spiked.theory.outliers import bulk_edge

_HARMFUL_ENTRY = 0.9  # of the critical strength: an entry of J of the whole strength makes an outlier by itself
_NORM = 16  # the greatest p-norm of a row, with this p, is within some percent of the largest entry
UNEVEN = 0.15  # the relative variance of the rows' power from which errors differ from those under even noise
_CHANCE_MARGIN = 1.5  # the factor on the part of that variance which is put down to chance
_ROUGH = 2e-2  # on a Lanczos residual, where it only matters whether a value is well clear of the bulk
_CLEAR_OF_EDGE = 1.02  # the factor on the bulk's edge from which a rough value is worth the full test
_LEVEL = 1e-4  # of the test for an outlier below the bulk
_WEAK = 2  # times the critical strength, below which an outlier may be the edge of a wider bulk
_PROBES, _SIGMAS = 128, 4  # random vectors for a trace, and the standard errors that are taken off it
_CYCLES_SPREAD = 4  # the standard deviation of the sum over cycles for independent noise is below this times α


class Leftovers(NamedTuple):
    """Each is zero where there is nothing to report."""

    largest_entry: float  # in standard deviations of the statistic, if it may harm the spectrum
    unevenness: float  # the relative variance of the rows' or the columns' power, beyond chance, if it may harm
    below_bulk: float  # the strength θ of an outlier below the bulk of a symmetric J
    correlation: float  # Σ θ⁴ over whatever is not an outlier, in units of the critical θ⁴
    residual: float  # under a signal stronger than the noise, the norm of J less the fit, over that of pure noise


def leftovers(outliers: Outliers, fit: Fit) -> Leftovers:
    """Measure them all. They have their own random numbers, so that they do not change a later fit."""
    matrix, rng = outliers.matrix, np.random.default_rng(0)
    is_even = not matrix.has_harmful_gaps  # gaps in blocks make outliers on both sides
    below_bulk = 0.0
    if matrix.symmetric:
        below_bulk = _below_bulk(outliers, rng) if is_even else _below_bulk_from_row_sums(matrix, fit)
    return Leftovers(
        largest_entry=_largest_entry(matrix),
        unevenness=_unevenness(matrix),
        below_bulk=below_bulk,
        correlation=_correlation(outliers, rng) if is_even else 0.0,
        residual=_residual(matrix, fit, rng) if outliers.noise**2 < matrix.power / 2 or not is_even else 0.0,
    )


def _largest_entry(matrix: FisherMatrix) -> float:
    harmful = _HARMFUL_ENTRY * matrix.aspect**0.25
    if np.ptp(side_sums(matrix.squares)) < harmful**2:  # no row stands out, which saves a pass over the data
        return 0.0
    largest = float(side_sums(matrix.powers(_NORM)).max()) ** (1 / _NORM)
    return largest * (matrix.shape[0] * matrix.seen) ** 0.5 if largest > harmful else 0.0


def _unevenness(matrix: FisherMatrix) -> float:
    found = 0.0
    for side in matrix.sides:
        sums = side_sums(matrix.squares, side)
        expected = sums.mean() * (matrix.weights[side] if matrix.weights else np.ones(len(sums)))
        spread, size = np.sum((sums - expected) ** 2), expected @ expected
        if spread > UNEVEN * size:  # by chance a row's sum of J² has a variance of up to its sum of J⁴
            found = max(found, float((spread - _CHANCE_MARGIN * side_sums(matrix.powers(4)).sum()) / size))
    return found


def _below_bulk(outliers: Outliers, rng: np.random.Generator) -> float:
    matrix = outliers.matrix
    lowest = top(Scaled(matrix.entries, -1.0), 1, True, _ROUGH, rng).values[0]
    if lowest < _CLEAR_OF_EDGE * bulk_edge(1) * outliers.noise:
        return 0.0
    found = detect(matrix, _LEVEL, sign=-1).strengths.max(initial=0) * matrix.power**0.5
    # The signal lacks its diagonal, θ u_i², which shows as eigenvalues of the opposite sign.
    values, (vectors,) = matrix.spectrum(outliers.count)
    return max(float(found - np.max(vectors**2 @ values)), 0.0)


def _correlation(outliers: Outliers, rng: np.random.Generator) -> float:
    """Return a lower bound for the sum of J_ia J_ja J_jb J_ib over i ≠ j and a ≠ b, less the outliers' part.

    For independent noise, whatever its variances, that sum over cycles is near zero, and a spike adds θ⁴ to it.
    It is tr (J Jᵀ)² less the terms with a repeated index, and random vectors give the bulk's share of the trace.
    """
    matrix, critical = outliers.matrix, outliers.matrix.aspect**0.25
    if not outliers.count or (thetas := outliers.thetas(outliers.count))[-1] > _WEAK * critical:
        return 0.0
    values, vectors = matrix.spectrum(outliers.count)
    rows, columns = vectors[0], vectors[-1]
    probes = rng.choice([-1.0, 1.0], (len(columns), _PROBES))
    images = _without(columns, matrix.entries.rmatmat(_without(rows, matrix.entries.matmat(_without(columns, probes)))))
    traces = np.sum(images**2, axis=0)
    repeated = sum(np.sum(side_sums(matrix.squares, side) ** 2) for side in (0, 1)) - side_sums(matrix.powers(4)).sum()
    cycles = traces.mean() + np.sum(values**4) - repeated
    spikes = (thetas * outliers.noise) ** 4 @ (1 - np.sum(rows**4, axis=0) - np.sum(columns**4, axis=0)).clip(0)
    # A strength is known to √(2/n) only, and under a strong signal its fourth power is known to little.
    error = np.hypot(traces.std() / _PROBES**0.5, _CYCLES_SPREAD * matrix.aspect * matrix.power**2)
    error += np.sum(values**4) / min(matrix.shape)
    return max(float((cycles - spikes - _SIGMAS * error) / (critical * outliers.noise) ** 4), 0.0)


def _without(vectors: Array, block: Array) -> Array:
    return block - vectors @ (vectors.T @ block)


@dataclass(frozen=True, eq=False)
class _Residual:
    """J less the fitted signal at the observed entries, M ∘ (L Rᵀ)."""

    matrix: Operator
    mask: Operator
    left: Array
    right: Array
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def matmat(self, block: Array, /) -> Array:
        pairs = zip(self.left.T, self.right.T, strict=True)
        return self.matrix.matmat(block) - sum(u[:, None] * self.mask.matmat(v[:, None] * block) for u, v in pairs)

    def rmatmat(self, block: Array, /) -> Array:
        pairs = zip(self.left.T, self.right.T, strict=True)
        return self.matrix.rmatmat(block) - sum(v[:, None] * self.mask.rmatmat(u[:, None] * block) for u, v in pairs)


def _less_the_fit(matrix: FisherMatrix, fit: Fit) -> _Residual:
    return _Residual(matrix.entries, matrix.mask, fit.amplitude * fit.means[0], fit.means[-1])


def _below_bulk_from_row_sums(matrix: FisherMatrix, fit: Fit) -> float:
    """Return the strength of a negative outlier that levels of the rows make. Gaps do not disturb this measure.

    Levels a_i + a_j have the eigenvalues ±θ. A fit takes up the positive one. The other's vector is half constant,
    so it adds θ²/2 to the mean square of the residual's row sums, of which noise gives the row sums of J².
    """
    sums, variances = side_sums(_less_the_fit(matrix, fit)), side_sums(matrix.squares)
    by_chance = variances.sum() + _SIGMAS * (2 * variances @ variances) ** 0.5
    return float(2 * max(sums @ sums - by_chance, 0) / len(sums)) ** 0.5


def _residual(matrix: FisherMatrix, fit: Fit, rng: np.random.Generator) -> float:
    """Noise with the variances M has a norm of at most √(greatest row sum) + √(greatest column sum), or little more."""
    noise = sum(float(side_sums(matrix.mask, side).max()) ** 0.5 for side in (0, 1))
    return float(top(_less_the_fit(matrix, fit), 1, False, _ROUGH, rng).values[0]) / noise
