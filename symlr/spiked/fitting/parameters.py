"""The channel's parameters θ, given the signal w in each observed entry, with their standard errors.

`numerics/likelihood.py` finds the maximum. This module refuses data that do not determine one.
"""

from typing import NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.matrices.observed import Entries
from symlr.numerics.likelihood import Coordinates, LogLikelihood, coarse_search
from symlr.protocols import Array, Family

_FEW = 4000  # observations for the first guess
_ROUGH = 5.0  # a gain in their log-likelihood that ends it, short of a limit such as ν → ∞ that chance may favour
_SETTLED = 0.05  # a gain in log-likelihood that ends the scoring: that of a step of a third of a standard error
_NO_EFFECT = 1e-8  # a relative effect on the likelihood that is rounding
_ROUNDING, _LEAST_DIGITS = 0.1, 1e-4  # a reported parameter keeps a tenth of its standard error, and four digits


class Maximum(NamedTuple):
    """Where the likelihood is greatest."""

    theta: dict[str, float]
    deviations: dict[str, float]  # the standard error that one observation gives for each, if the others are known
    moved: float  # from the start, in standard errors

    def slack(self, name: str, count: int) -> float:
        """Return by how much a parameter may be rounded, when `count` observations stand behind it."""
        error = self.deviations[name] / count**0.5
        return min(_ROUNDING * error, _LEAST_DIGITS * abs(self.theta[name])) or 1e-300


def first_guess(family: Family, entries: Entries) -> dict[str, float]:
    """Return θ with no signal, from a few of the observations, so that all of them need only a step or two.

    The least and the greatest are among the few, since a support that moves with θ must hold them.
    """
    spaced = np.arange(0, len(entries.values), 1 + len(entries.values) // _FEW)
    few = np.union1d(spaced, [entries.values.argmin(), entries.values.argmax()])
    y, shares = entries.values[few], entries.shares[few] / entries.shares[few].sum()
    coordinates, no_signal = Coordinates(family, family.names), np.zeros((1, len(few)))
    start = coordinates.point(coarse_search(family, family.names, y, shares))
    likelihood = LogLikelihood(family, coordinates, {}, y[None], [no_signal], weights=len(few) * shares)
    *_, last = likelihood.ascents(start, _ROUGH, is_rough=True)
    return coordinates.theta(last.point)


def maximum_likelihood(family: Family, start: dict[str, float], entries: Entries, signals: Array) -> Maximum:
    """Return the maximiser of Σ log p(y | w; θ) near `start`."""
    coordinates, count = Coordinates(family, family.names), len(entries.values)
    likelihood = LogLikelihood(
        family, coordinates, {}, entries.values[None], [signals[None]], weights=count * entries.shares
    )
    origin = coordinates.point(start)
    for ascent in likelihood.ascents(origin, _SETTLED):
        if not ascent.is_regular:
            raise _irregular(family, entries.values[~np.isfinite(ascent.terms[0])])
        point, information = ascent.point, ascent.information[0] / count  # that of one observation
        _require_identifiable(information, np.where(coordinates.is_log, 1, np.abs(point[0]) + 1), family.names)
    deviations = np.abs(coordinates.jacobian(point)[0]) * np.diag(information) ** -0.5
    path = (point - origin)[0]
    moved = float(count * path @ information @ path) ** 0.5
    return Maximum(coordinates.theta(point), dict(zip(family.names, deviations.tolist(), strict=True)), moved)


def _irregular(family: Family, impossible: Array) -> InputError:
    """Return the error for observations that are `impossible`; if there are none, a slope was infinite."""
    names = " and ".join(family.names)
    if not len(impossible):
        return InputError(f"The likelihood of {names} is greatest at the edge of its range. Give a value with --set.")
    return InputError(
        f"No value of {names} was found at which the channel can produce {impossible[0]:.6g}. "
        "Check the channel against the data, or give the value with --set."
    )


def _require_identifiable(information: Array, sizes: Array, names: tuple[str, ...]) -> None:
    """Refuse a singular information matrix. `sizes` holds a natural change of each coordinate."""
    lengths = np.sqrt(np.diag(information))
    if (idle := lengths * sizes < _NO_EFFECT).any():
        raise InputError(
            f"{names[int(np.argmax(idle))]} does not change the law of the noise, so the data cannot tell it from "
            "gamma. Give it with --set."
        )
    if np.linalg.eigvalsh(information / np.outer(lengths, lengths))[0] < _NO_EFFECT:
        raise InputError(f"The data cannot tell {' and '.join(names)} apart. Give one of them with --set.")
