"""A matrix with the names of its rows and columns."""

from typing import Any, NamedTuple

NAMES = ("none", "rows", "columns", "both")  # what a caller may say has names in a text file


class Labelled(NamedTuple):
    """A matrix with the names of its rows and columns.

    Attributes
    ----------
    values : ndarray, read-only memmap or scipy sparse array
        Two-dimensional and real. NaN marks a missing entry; an entry that a sparse array does not store is zero.
    rows, columns : list of str, or None
        The names, where the file has them.
    """

    values: Any
    rows: list[str] | None
    columns: list[str] | None
