"""The covariates z as the fit sees them: each of mean square 1, so that one prior suits all their effects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.protocols import Array

_MOST_COVARIATES = 100  # a step costs the square of their number for each entry
_DEPENDENT = 1e-5  # the share of a covariate's norm that the earlier ones must leave unexplained


class Standardisation(NamedTuple):
    """z = (numbers - centre)/spread."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, numbers: Array, labels: Sequence[str], centres: bool) -> "Standardisation":
        """Learn it from the fit's rows. It `centres` the numbers if the columns' offsets can take up their means."""
        root = len(numbers) ** 0.5
        centre = np.where(np.ptp(numbers, axis=0) > 0, numbers.mean(axis=0), numbers[0]) * centres
        spread = np.hypot.reduce(numbers - centre, axis=0) / root
        design = (numbers - centre) / np.where(spread > 0, spread, 1)
        is_dependent = np.abs(np.diag(np.linalg.qr(design).R)) < _DEPENDENT * root
        if is_dependent.any():
            raise InputError(
                f"The covariate {labels[is_dependent.argmax()]!r} is constant, or follows from those before it, so it "
                "has no effect of its own. Leave it out: each column's offset is already an intercept."
            )
        return cls(centre, spread)

    def design(self, numbers: Array) -> Array:
        """Return z."""
        return (numbers - self.centre) / self.spread


def require_few(covariates: int, rows: int) -> None:
    """Refuse more covariates than so many rows can take."""
    most = min(_MOST_COVARIATES, rows - 2)
    if covariates > most:
        raise InputError(
            f"The covariates come to {covariates} numbers and indicators, and {rows} rows can take {most}. Is one of "
            "them a name for each row?"
        )
