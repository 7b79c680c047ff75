"""The channel's functions, averaged over a normal belief about w."""

import numpy as np

from symlr.matrices.observed import Entries
from symlr.numerics.entrywise import chosen
from symlr.pca.laws import EntryLaw
from symlr.pca.model import LowRankModel
from symlr.protocols import Array, Family, Parameters

# The Gauss-Hermite rule of three nodes, which is exact up to the fifth degree.
NODES = (0.0, 3**0.5, -(3**0.5))
WEIGHTS = (2 / 3, 1 / 6, 1 / 6)


def nodes(mean: Array, variance: Array) -> list[Array]:
    """Return the values of w that go with `WEIGHTS`."""
    reach = np.sqrt(variance)
    reach *= NODES[1]
    return [mean, mean + reach, mean - reach]


def averaged(values: list[Array]) -> Array:
    """Return the mean of a function from its values at the nodes."""
    return WEIGHTS[0] * values[0] + WEIGHTS[1] * (values[1] + values[2])


def expected_log_likelihood(family: EntryLaw, model: LowRankModel, sample: Entries) -> float:
    """Return the mean of E log p(y | w) over a sample of the entries."""
    points, theta = nodes(*model.signal(sample.rows, sample.columns)), model.parameters(sample.rows, sample.columns)
    return float(averaged([family.log_likelihood(sample.values, w, theta) for w in points]) @ sample.shares)


def slope_and_information(
    family: EntryLaw, y: Array, mean: Array, variance: Array, theta: Parameters
) -> tuple[Array, Array]:
    """Return G = E ∂_w log p(y | w) and H = E I(w), for w ~ N(mean, variance).

    Both are zero where y is missing, and where a node lies outside the channel's domain.
    """
    if family.averaging is None or mean.dtype != np.float32:
        return _by_arrays(family, y, mean, variance, theta)
    arrays = [y, mean, variance, *(np.asarray(theta[name]) for name in family.names)]
    (slope, information), doubts = family.averaging(*arrays)
    if doubts:
        places = np.flatnonzero(~np.isfinite(slope + information))
        y, mean, variance, *values = chosen(arrays, slope.shape, places)
        found = _by_arrays(family, y, mean, variance, dict(zip(family.names, values, strict=True)))
        slope.flat[places], information.flat[places] = found
    return slope, information


def linear_averages(family: Family, y: Array, mean: Array, _: Array, *theta: Array) -> tuple[list[Array], int]:
    """Return G and H as an `Averaging` does, for a law with the slope I (y - w). Its averages need no nodes."""
    information = np.asarray(family.information(0.0, dict(zip(family.names, theta, strict=True))), mean.dtype)
    slope = y - mean
    is_seen = ~np.isnan(slope)
    slope[~is_seen] = 0
    return [information * slope, information * is_seen], 0


def _by_arrays(family: EntryLaw, y: Array, mean: Array, variance: Array, theta: Parameters) -> tuple[Array, Array]:
    points = nodes(mean, variance)
    slope = averaged([family.slope(y, w, theta) for w in points])
    information = averaged([family.information(w, theta) for w in points])
    if not (is_finite := np.isfinite(slope + information)).all():
        return np.where(is_finite, slope, 0), np.where(is_finite, information, 0)
    return slope, information
