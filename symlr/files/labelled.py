"""A matrix with the names of its rows and columns."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from symlr.protocols import Array


class Labelled(NamedTuple):
    """A matrix with the names of its rows and columns.

    Attributes
    ----------
    values : ndarray, read-only memmap or scipy sparse array
        Real. NaN marks a missing entry; an entry that a sparse array does not store is zero.
    rows, columns : list of str, or None
        The names, where the source has them.
    """

    values: Any
    rows: list[str] | None
    columns: list[str] | None

    def part(self, rows: Array, columns: Array) -> "Labelled":
        """Return the rows and the columns of a dense matrix that two masks mark."""
        return Labelled(
            self.values[np.ix_(rows, columns)],
            self.rows and list(compress(self.rows, rows)),
            self.columns and list(compress(self.columns, columns)),
        )
