"""Putting two inputs, or the two sides of a symmetric matrix, in one order by their names."""

import re
from collections import Counter
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from symlr.errors import InputError
from symlr.files import Labelled
from symlr.files.cells import plain
from symlr.machine import require_memory
from symlr.protocols import Array

if TYPE_CHECKING:
    pass

Names: TypeAlias = list[str] | None


def order_by_name(names: list[str]) -> Array:
    """Return the index that sorts names, with s9 before s10, so that seeded draws do not depend on a file's order."""

    def key(at: int) -> tuple[list[object], str]:
        parts = re.split(r"(\d+)", name := plain(names[at]))
        return [(len(part), part) if k % 2 else part for k, part in enumerate(parts)], name

    return np.array(sorted(range(len(names)), key=key))


def matching(given: Names, wanted: Names, what: str, owner: str) -> Array | slice:
    """Return the index that puts things with the `given` names in the order of the `wanted` ones.

    They are matched by position if either has no names, or has only pandas' default 0, 1, 2, ... where the other has
    names that this numbering cannot have been meant to match.
    """
    if given is None or wanted is None or given == wanted:
        return slice(None)
    # pandas prints a day with its midnight, and saves it without.
    given, wanted = ([plain(name).removesuffix(" 00:00:00") for name in names] for names in (given, wanted))
    if given == wanted:
        return slice(None)
    if set(given) == set(wanted):
        for name, count in (Counter(given) | Counter(wanted)).most_common(1):
            if count > 1:
                raise InputError(f"{name!r} is a name twice, so {what} cannot be matched with {owner} by name.")
        place = {name: at for at, name in enumerate(given)}
        return np.array([place[name] for name in wanted])
    if _is_mere_numbering(given, wanted) or _is_mere_numbering(wanted, given):
        return slice(None)
    if lacking := set(wanted) - set(given):
        cause = f"{next(name for name in wanted if name in lacking)!r} is not among the names of {what}"
    else:
        cause = f"{min(set(given) - set(wanted))!r} is not among those of {owner}"
    raise InputError(
        f"The names of {what} and of {owner} differ: {cause}. Name them alike, or to match them by position, give "
        "one without names."
    )


def _is_mere_numbering(names: list[str], other: list[str]) -> bool:
    """Tell whether names count from 0, beside as many others that have none of them or are numbers in order."""
    if len(names) != len(other) or names != list(map(str, range(len(names)))):
        return False
    return set(names).isdisjoint(other) or (all(map(str.isdecimal, other)) and other == sorted(other, key=int))


def with_sides_alike(table: Labelled) -> Labelled:
    """Give the rows and the columns of a symmetric matrix the same names, in the same order.

    A pivoted list of pairs lacks one name on each side. Names that differ only in spelling, as R makes them, or that
    are of two kinds, say nothing about the order.
    """
    values, rows, columns = table
    if rows is None or columns is None or rows == columns:
        return table
    rows, columns = list(map(plain, rows)), list(map(plain, columns))
    place = {name: at for at, name in enumerate(dict.fromkeys(rows + columns))}
    if len(place) == len(rows) == len(columns) or set(rows) == set(columns):
        return Labelled(values[:, matching(columns, rows, "the columns", "the rows")], table.rows, table.rows)
    is_moved = any(place[name] != at and place[name] < len(rows) for at, name in enumerate(columns))
    is_square = len(rows) == len(columns)
    if set(rows).isdisjoint(columns) or (is_square and (not is_moved or _is_mirrored(values))):
        return table
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        raise InputError("A name occurs twice, so the columns cannot be matched with the rows by name.")
    to, size = np.array([place[name] for name in columns]), len(place)
    if sparse.issparse(values):
        entries = values.tocoo()
        whole = sparse.csr_array((entries.data, (entries.row, to[entries.col])), shape=(size, size))
    else:
        require_memory(8.0 * size**2, "The symmetric matrix")
        whole = np.full((size, size), np.nan, np.promote_types(values.dtype, np.float32))
        whole[: len(rows), to] = values
    return Labelled(whole, list(place), list(place))


def _is_mirrored(values: Array | sparse.sparray) -> bool:
    """Tell whether a square is symmetric as it stands, as one is whose rows count from 0 and columns from 1."""
    if sparse.issparse(values):
        return not (values != values.T).nnz
    return np.allclose(values, values.T, equal_nan=True)
