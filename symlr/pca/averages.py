"""The channel's functions, averaged over a normal belief about w."""

import numpy as np

from symlr.matrices.observed import Entries
from symlr.matrices.strips import zeroed
from symlr.numerics.entrywise import chosen
from symlr.pca.laws import EntryLaw
from symlr.pca.model import LowRankModel
from symlr.protocols import Array, Parameters

# The Gauss-Hermite rule of three nodes, which is exact up to the fifth degree.
NODES = (0.0, 3**0.5, -(3**0.5))
WEIGHTS: tuple[float, ...] = (2 / 3, 1 / 6, 1 / 6)


def nodes(mean: Array, variance: Array) -> list[Array]:
    """Return the values of w that go with `WEIGHTS`."""
    reach = np.sqrt(variance)
    reach *= NODES[1]
    return [mean, mean + reach, mean - reach]


def averaged(values: list[Array] | Array) -> Array:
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
        _fill_in(family, slope, information, arrays)
    return slope, information


def _fill_in(family: EntryLaw, slope: Array, information: Array, arrays: list[Array]) -> None:
    """Compute from the law's formulas each G and H that a quick route has left in doubt."""
    places = np.flatnonzero(~np.isfinite(slope + information))
    y, mean, variance, *values = chosen(arrays, slope.shape, places)
    points, theta = np.array(nodes(mean, variance)), dict(zip(family.names, values, strict=True))
    found_slope, found_information = averaged(family.slope(y, points, theta)), information.take(places)
    if len(lacking := np.flatnonzero(~np.isfinite(found_information))):
        theta = dict(zip(family.names, chosen(values, places.shape, lacking), strict=True))
        found_information[lacking] = averaged(family.information(points[:, lacking], theta))
    found_slope, found_information = _where_finite(found_slope, found_information)
    slope.reshape(-1)[places], information.reshape(-1)[places] = found_slope, found_information


def _by_arrays(family: EntryLaw, y: Array, mean: Array, variance: Array, theta: Parameters) -> tuple[Array, Array]:
    points = nodes(mean, variance)
    slope = averaged([family.slope(y, w, theta) for w in points])
    information = averaged([family.information(w, theta) for w in points])
    return _where_finite(slope, information)


def _where_finite(slope: Array, information: Array) -> tuple[Array, Array]:
    """Return both with zeros wherever either is not finite."""
    if not (is_finite := np.isfinite(slope + information)).all():
        return zeroed(slope, is_finite), zeroed(information, is_finite)
    return slope, information
