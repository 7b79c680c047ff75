"""Before the fit: one w and one θ for all entries of a law, and a look for entries that it cannot give."""

from collections.abc import Callable

import numpy as np

from symlr.errors import InputError
from symlr.matrices.observed import Entries
from symlr.pca.observations import ROWS, Observations
from symlr.pca.parameters import LEVEL, GroupLikelihood, flat_prior, from_coordinates, to_coordinates
from symlr.protocols import Array, Family, Parameters

_GRID_ENTRIES = 64  # quantiles of the data, on which the coarse search is made
_GRID_ROUNDS = 24
_FACTORS = 2.0 ** np.array([-8, -4, -2, -1, 1, 2, 4, 8])  # tried in each round; far ones overflow, which is slow
_SHIFTS = 2.0 ** np.arange(-6, 4)
_IMPOSSIBLE = -1e200  # stands for log 0, so that fewer impossible entries count as better
_MOST_STEPS = 50
_SETTLED = 0.01  # a gain in log-likelihood for each entry but the commonest value, on the grid; then its square
_PROPORTIONAL = 1e-6  # the misfit within which two slopes are proportional
_MOST_UNITS = 1e7  # of a value under a law with light tails
_STEADY = 3.0  # the factor by which the information may change within one unit of w


def quantiles(sample: Entries) -> tuple[Array, Array]:
    """Return a few values that stand for the sample, with their shares. Its least and its greatest are among them."""
    order = np.argsort(sample.values)
    ends = np.unique(np.linspace(0, len(order) - 1, _GRID_ENTRIES).round().astype(int))
    values, places = np.unique(sample.values[order[ends]], return_inverse=True)
    return values, np.bincount(places, np.add.reduceat(sample.shares[order], ends))


def constant_fit(family: Family, sample: Entries, known: Array, has_level: bool) -> tuple[dict[str, float], list[str]]:
    """Return the likeliest θ and level, under the name `LEVEL`, and the parameters that are still to learn.

    `known` is the known part of each w. The data may be of any scale, so a search over powers of two comes first.
    A parameter that only shifts w takes the level's place here, and is then held.
    """
    y, shares = quantiles(sample)
    shares = shares / (1 - shares.max() if len(y) > 1 else 1)  # in a sparse graph, only the links tell
    values = {LEVEL: 0.0, **family.start}
    aliases = [name for name in family.names if _shifts_the_signal(family, name)]
    names = [name for name in values if name != LEVEL or (has_level and not aliases)]
    typical = float(np.median(known))

    def totals(values: dict[str, Array | float]) -> Array:
        theta = {name: value for name, value in values.items() if name != LEVEL}
        terms = family.log_likelihood(y, values[LEVEL] + typical, theta)
        return np.fmax(terms, _IMPOSSIBLE) @ shares

    def improved(name: str) -> float:
        if family.signs.get(name, 0):
            trials = values[name] * np.append(1, _FACTORS)
        else:
            median = np.median(y) - (typical if name == LEVEL else 0)
            trials = np.concatenate([[values[name], median], values[name] + _SHIFTS, values[name] - _SHIFTS])
        scores = totals({**values, name: trials[:, None]})
        # Of those that are as good as the best, the nearest: a limit such as ν → ∞ is no place to start.
        good = np.flatnonzero(scores >= scores.max() - _SETTLED)
        return float(trials[good[np.abs(trials[good] - values[name]).argmin()]])

    for _ in range(_GRID_ROUNDS):
        before = dict(values)
        for name in names:
            values[name] = improved(name)
        if values == before:
            break
    if names:
        values.update(_refined(family, names, values, sample, known))
    return values, [name for name in family.names if not (has_level and name in aliases)]


def _shifts_the_signal(family: Family, name: str) -> bool:
    """Whether a parameter does just what a shift of w does, as m in ``poisson(m*exp(w))``."""
    y, w = np.array(family.typical_outputs(family.start)), np.array([[-0.1], [0.0], [0.1]])
    slopes = np.array([family.slope(y, w, family.start, wrt).ravel() for wrt in (LEVEL, name)])
    in_w, in_name = slopes[:, np.isfinite(slopes).all(axis=0)] / np.abs(np.nan_to_num(slopes)).max(axis=1)[:, None]
    return len(in_w) > len(y) and bool(min(np.abs(in_w - s * in_name).max() for s in (1, -1)) < _PROPORTIONAL)


def _refined(
    family: Family, names: list[str], values: dict[str, float], sample: Entries, known: Array
) -> dict[str, float]:
    theta, weights = {name: values[name] for name in family.names}, sample.shares / sample.shares.min()
    likelihood = GroupLikelihood(family, names, sample.values[None], [known[None]] * 3, theta, weights)
    point = to_coordinates(family, names, values)
    prior = flat_prior(family, names, point[0])
    for _ in range(_MOST_STEPS):
        point, _, gain = likelihood.ascend(point, prior)
        if gain < _SETTLED**2 * len(weights):
            break
    return dict(zip(names, from_coordinates(family, names, point)[0].tolist(), strict=True))


def require_possible(family: Family, data: Observations, level: float, theta: Parameters) -> None:
    """Refuse data with an entry that the channel cannot give."""
    _refuse(data, lambda y: family.log_likelihood(y, level, theta) == -np.inf)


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
    for strip in data.stored.strips(ROWS, np.float32 if data.storage.values.dtype == np.float32 else float):
        if (wrong := is_impossible(strip.values)).any():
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
    for halvings in range(_MOST_STEPS):
        unit = information**-0.5 / 2**halvings
        ratios = family.information(level + unit * np.array([-1, 1]), theta) / information
        if ((ratios > 1 / _STEADY) & (ratios < _STEADY)).all():
            break
    return unit, information
