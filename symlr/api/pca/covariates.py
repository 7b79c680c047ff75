"""Covariates of the rows, as the columns of a design matrix. Text and categories become indicators."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from symlr.api.data import Names, read_array
from symlr.errors import InputError
from symlr.files import Labelled
from symlr.files.frames import is_worded
from symlr.files.matching import matching
from symlr.pca.covariates import Standardisation, require_few
from symlr.protocols import Array


def _frame(given: Any, names: Names, count: int) -> pd.DataFrame:
    """Return covariates of any kind, with a row for each of the data's, in their order."""
    if isinstance(given, str | os.PathLike | Labelled) or sparse.issparse(given):
        table = read_array(given, "the covariates")
        given = pd.DataFrame(table.values, table.rows, table.columns)
    try:
        frame = pd.DataFrame(given).infer_objects()
    except (ValueError, TypeError) as error:
        raise InputError(f"The covariates must be a table, or one value for each row: {error}") from None
    if len(frame) != count:
        raise InputError(f"The covariates need a row for each of the data's {count}, and have {len(frame)}.")
    parts = given.values() if isinstance(given, Mapping) else [given]
    has_names = any(isinstance(part, pd.DataFrame | pd.Series) for part in parts)
    frame = frame.iloc[
        matching(list(map(str, frame.index)) if has_names else None, names, "the covariates", "the data")
    ]
    frame = frame.rename(columns=lambda name: f"x{name}" if isinstance(name, int) else str(name))
    if frame.columns.has_duplicates:
        raise InputError(f"Two covariates are named {frame.columns[frame.columns.duplicated()][0]!r}.")
    for row, column in np.argwhere((frame.isna() | frame.isin([np.inf, -np.inf])).to_numpy())[:1]:
        raise InputError(
            f"The covariate {frame.columns[column]!r} is missing or infinite in row {row + 1} (counting from 1). Fill "
            "it in, leave that row out, or fit it as a column of the data."
        )
    return frame


def _categories(column: pd.Series) -> list[Any] | None:
    """Return those that occur, with the reference first; or None for numbers."""
    if column.dtype.kind in "mMc":
        raise InputError(f"The covariate {column.name!r} must be real numbers or text. Convert it to one of them.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.remove_unused_categories().cat.categories)
    return sorted(column.unique(), key=str) if is_worded(column) else None


def _numbers(frame: pd.DataFrame, categories: dict[str, list[Any] | None]) -> Array:
    columns = [np.zeros((len(frame), 0))]
    for name, kinds in categories.items():
        if kinds is None:
            columns.append(read_array(frame[[name]], "the covariates").values)
            continue
        codes = pd.Index(kinds).get_indexer(frame[name])
        for unknown in frame[name][codes < 0][:1]:
            raise InputError(f"The covariate {name!r} has the value {unknown!r}, which the fit has not seen.")
        columns.append(codes[:, None] == np.arange(1, len(kinds)))
    return np.hstack(columns)


@dataclass(frozen=True, eq=False)
class CovariateCoding:
    """How covariates become the z of the fit."""

    categories: dict[str, list[Any] | None]
    names: list[str]  # of the numbers: a covariate's own, or "covariate=category"
    standardisation: Standardisation

    @classmethod
    def learned(cls, given: Any, names: Names, count: int, centres: bool) -> tuple["CovariateCoding", Array]:
        """Return the coding and z. It `centres` them if the columns' offsets can take up their means."""
        if given is None:
            return cls({}, [], Standardisation(np.zeros(0), np.ones(0))), np.zeros((count, 0))
        frame = _frame(given, names, count)
        categories = {name: _categories(frame[name]) for name in frame}
        labels = []
        for name, kinds in categories.items():
            labels += [name] if kinds is None else [f"{name}={kind}" for kind in kinds[1:]]
        require_few(len(labels), count)
        numbers = _numbers(frame, categories)
        standardisation = Standardisation.of(numbers, labels, centres)
        return cls(categories, labels, standardisation), standardisation.design(numbers)

    def design(self, given: Any, names: Names, count: int) -> Array:
        """Return z for new rows."""
        frame = pd.DataFrame(index=range(count)) if given is None else _frame(given, names, count)
        wanted = list(self.categories)
        if bool(frame.shape[1]) != bool(wanted):
            raise InputError("covariates must be given here if, and only if, they were given to fit.")
        if set(frame.columns) != set(wanted):
            unnamed = [f"x{place}" for place in range(len(wanted))]
            is_named = isinstance(given, pd.DataFrame | Mapping) and wanted != unnamed
            if is_named or frame.shape[1] != len(wanted):
                raise InputError(f"The covariates must be {', '.join(wanted)}, and are {', '.join(frame.columns)}.")
            frame = frame.set_axis(wanted, axis=1)
        return self.standardisation.design(_numbers(frame, self.categories))
