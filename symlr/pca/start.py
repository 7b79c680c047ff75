"""Before the fit: one w and one θ for all entries of a law, and a look for entries that it cannot give."""

from collections.abc import Callable

import numpy as np

from symlr.errors import InputError
from symlr.matrices.observed import Entries, Observations
from symlr.matrices.strips import ROWS
from symlr.numerics.likelihood import LEVEL, Coordinates, LogLikelihood, coarse_search, quantiles
from symlr.numerics.tabulated import Tabulated
from symlr.protocols import Array, Family, Parameters

_SETTLED = 1e-4  # a gain in log-likelihood, for each entry, that ends the fit of the start
_COSTLY_VALUES = 500  # that stand for the data, if the likelihood of each is an integral
_MOST_HALVINGS = 50  # of the noise's scale, in search of a unit of w
_PROPORTIONAL = 1e-6  # the misfit within which two slopes are proportional
_MOST_UNITS = 1e7  # of a value under a law with light tails
_STEADY = 3.0  # the factor by which the information may change within one unit of w


def constant_fit(family: Family, sample: Entries, known: Array, has_level: bool) -> tuple[dict[str, float], list[str]]:
    """Return the likeliest θ and level, under the name `LEVEL`, and the parameters that are still to learn.

    `known` is the known part of each w. A parameter that only shifts w takes the level's place here, and is then held.
    """
    aliases = [name for name in family.names if _shifts_the_signal(family, name)]
    names = list(family.names)
    if has_level and not aliases:
        names.insert(0, LEVEL)
    values = coarse_search(family, names, sample.values, sample.shares, float(np.median(known)))
    if names:
        coordinates, weights = Coordinates(family, names), sample.shares / sample.shares.min()
        y, least_gain = sample.values, _SETTLED * len(weights)
        if np.ptp(known) == 0:  # equal values then have equal terms
            y, places = np.unique(y, return_inverse=True)
            weights = np.bincount(places, weights)
            if family.is_costly:
                y, weights = quantiles(y, weights, _COSTLY_VALUES)
            known = known[: len(y)]
        likelihood = LogLikelihood(family, coordinates, {}, y[None], [known[None]], weights=weights)
        # Under heavy tails the exact maximum may be a spike on a pile of ties, from which the fit would not recover.
        for ascent in likelihood.ascents(coordinates.point(values), least_gain, is_rough=True):
            values.update(coordinates.theta(ascent.point))
    return values, [name for name in family.names if not (has_level and name in aliases)]


def _shifts_the_signal(family: Family, name: str) -> bool:
    """Whether a parameter does just what a shift of w does, as m in ``poisson(m*exp(w))``."""
    y, w = np.array(family.typical_outputs(family.start)), np.array([[-0.1], [0.0], [0.1]])
    slopes = np.array([family.slope(y, w, family.start, wrt).ravel() for wrt in (LEVEL, name)])
    in_w, in_name = slopes[:, np.isfinite(slopes).all(axis=0)] / np.abs(np.nan_to_num(slopes)).max(axis=1)[:, None]
    return len(in_w) > len(y) and bool(min(np.abs(in_w - s * in_name).max() for s in (1, -1)) < _PROPORTIONAL)


def require_possible(family: Family, data: Observations, level: float, theta: Parameters) -> None:
    """Refuse data with an entry that the channel cannot give."""

    def log_likelihood(y: Array) -> Array:
        return family.log_likelihood(y, level, theta)

    # A table computes directly each value near which log p is not finite and smooth.
    quickest = Tabulated(log_likelihood) if family.is_costly and data.values.dtype != np.float32 else log_likelihood
    _refuse(data, lambda y: quickest(y) == -np.inf)


def require_inside(family: Family, data: Observations) -> None:
    """Refuse data with an entry at an end of the support where the density is 0 or infinite."""
    if ends := family.open_ends():
        _refuse(data, lambda y: np.isin(y, ends))


def require_moderate(data: Observations) -> None:
    """Refuse data, in the fit's units, with values so great that all others would be lost in their rounding."""
    _refuse(data, lambda y: np.abs(y) > _MOST_UNITS, ", which is over a million times as far out as the others are")


def _refuse(data: Observations, is_impossible: Callable[[Array], Array], reason: str = "") -> None:
    if data.has_implicit_zeros and data.counts[0] and is_impossible(np.zeros(1))[0]:
        raise InputError("The channel cannot give 0, which is the value of a sparse matrix's absent entries.")
    # In the data's own precision, so that 0.1 in float32 matches a point mass at 1/10.
    for strip in data.explicit.strips(ROWS, np.float32 if data.values.dtype == np.float32 else float):
        if is_impossible(np.unique(strip.values)).any():  # counts have few values, each with a costly likelihood
            wrong = is_impossible(strip.values)
            row, column, value = (part[wrong][0] for part in np.broadcast_arrays(*strip.places(), strip.values))
            raise InputError(
                f"The channel cannot give the value {data.as_given(value, column):.6g}, at row {row + 1}, column "
                f"{column + 1} (counting from 1){reason}. Check the channel, and mark a missing entry as NaN."
            )


def unit_of_signal(family: Family, level: float, theta: Parameters) -> tuple[float, float]:
    """Return a change in w that is not small, and the information I.

    The change is the noise's scale 1/√I, or less if I itself changes severalfold within that, as under a logit link.
    """
    information = float(family.information(level, theta))
    if not 0 < information < np.inf:
        raise InputError("The data are constant, or the channel has no information at the w that suits them best.")
    for halvings in range(_MOST_HALVINGS):
        unit = information**-0.5 / 2**halvings
        ratios = family.information(level + unit * np.array([-1, 1]), theta) / information
        if ((ratios > 1 / _STEADY) & (ratios < _STEADY)).all():
            break
    return unit, information
