"""Rows of results: selecting from them, and handing them to other programs."""

import copy
import csv
import functools
import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from symlr.errors import InputError, listening
from symlr.files import inert
from symlr.printing.latex.table import latex_table
from symlr.printing.table import html_table, text_table

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]  # a value is a number, a word, None, or a list or dict of those
Selection = slice | list[str] | tuple[str, ...] | list[int] | list[bool] | range | NDArray[np.integer | np.bool_]


class Fields(dict[str, Any]):
    """A dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no {name!r} here, only {', '.join(self)}.")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)


class Table:
    """Results with one row for each point of a grid.

    `rows` is a list of dicts. Each column is a key and an attribute, as an array in which a value that does not exist
    is nan. A column of dicts also gives a column for each of their keys, such as ``test_error_3``. What belongs to the
    whole table, such as `thresholds`, is a key and an attribute too. `warnings` lists those that were issued while the
    table was made, among them the reason for each number that is withheld.

    A list of names selects columns. A slice, a mask or a list of positions selects rows, and one position gives a row.

    >>> table = Table([{"gamma": 1.0, "mmse": 0.5, "amp": 0.7}, {"gamma": 2.0, "mmse": None, "amp": 0.1}])
    >>> table.mmse
    array([0.5, nan])
    >>> table[table.gamma > 1][["gamma", "amp"]]
    gamma  amp
        2  0.1
    """

    def __init__(self, rows: Sequence[Mapping[str, Any]], **whole: Any) -> None:
        self.rows: list[Row] = [dict(row) for row in rows]
        self.warnings: list[str] = []
        self._whole = whole
        self._blank: Row = {}  # stands for the rows in a selection of none, which keeps its columns

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return _names(self.rows or [self._blank])

    def _column_keys(self) -> list[str]:
        return _names([row | _spread(row) for row in self.rows or [self._blank]])

    def _ipython_key_completions_(self) -> list[str]:
        return [*self._column_keys(), *self._whole]

    @overload
    def __getitem__(self, key: str) -> Any: ...
    @overload
    def __getitem__(self, key: int) -> Fields: ...
    @overload
    def __getitem__(self, key: Selection) -> Self: ...
    def __getitem__(self, key: str | int | Selection) -> Any:
        if isinstance(key, str):
            return self._whole[key] if key in self._whole else _array(self._values(key))
        if isinstance(key, int | np.integer):
            return Fields(self.rows[key])
        if isinstance(key, slice):
            return self._with_rows(self.rows[key])
        if np.ndim(key) == 1 and len(key) and all(isinstance(name, str) for name in key):
            return self._with_columns([str(name) for name in key])
        return self._with_rows([self.rows[position] for position in self._positions(np.asarray(key))])

    def _values(self, name: str) -> list[Any]:
        if name in self.columns:
            return [row.get(name) for row in self.rows]
        if name in self._column_keys():
            return [_spread(row).get(name) for row in self.rows]
        raise KeyError(self._absent(name, self._column_keys()))

    @staticmethod
    def _absent(name: str, present: list[str]) -> str:
        return f"The table has no {name!r}. It has {', '.join(present)}."

    def _positions(self, selection: NDArray[Any]) -> list[int]:
        if selection.ndim != 1 or (selection.size and selection.dtype.kind not in "biu"):
            raise InputError("Select columns by a list of names, and rows by a slice, a mask or a list of positions.")
        if selection.dtype.kind != "b":
            return selection.tolist()
        if len(selection) != len(self):
            raise InputError(f"The mask has {len(selection)} entries, but the table has {len(self)} rows.")
        return np.flatnonzero(selection).tolist()

    def _with_rows(self, rows: list[Row]) -> Self:
        table: Self = copy.copy(self)
        table.rows = [dict(row) for row in rows]
        table._blank = self.rows[0] if self.rows else self._blank
        return table

    def _with_columns(self, names: list[str]) -> Self:
        rows = zip(*map(self._values, names), strict=True)
        table: Self = self._with_rows([dict(zip(names, row, strict=True)) for row in rows])
        table._blank = dict.fromkeys(names)
        return table

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "rows":  # unpickling looks these up before they are set
            raise AttributeError(name)
        if name not in self:
            raise AttributeError(self._absent(name, self._ipython_key_completions_()))
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._ipython_key_completions_()]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __contains__(self, name: object) -> bool:
        return name in self._whole or name in self.columns or name in self._column_keys()

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``--format json`` prints."""
        return plain({**self._whole, "rows": self.rows, "warnings": self.warnings})

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a data frame, with a column for each key of a dict. Its ``attrs`` hold what belongs to the whole."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_pandas needs pandas: install it.") from None
        names = _names([_spread(row) for row in self.rows or [self._blank]])
        columns = {name: [np.nan if value is None else value for value in self._values(name)] for name in names}
        frame = pandas.DataFrame(columns)
        frame.attrs = plain(self._whole)  # in the types of JSON, which pandas needs to save them
        return frame

    def csv(self) -> str:
        """Return the rows as comma-separated values, at full precision."""
        names, rows = self._cells()
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows([map(inert, names), *(map(inert, row) for row in rows)])
        return out.getvalue()

    def latex(self) -> str:
        """Return the rows as a ``tabular``, or as several if one would not fit the page."""
        return latex_table(*self._cells())

    def __repr__(self) -> str:
        return text_table(*self._cells())

    def _repr_html_(self) -> str:
        return html_table(*self._cells())

    def _cells(self) -> tuple[list[str], list[list[object]]]:
        """Return the names and values with one cell each: a dict is spread over columns, and a list is left out."""
        rows = [
            {name: value for name, value in _spread(row).items() if not isinstance(value, list)}
            for row in self.rows or [self._blank]
        ]
        names = _names(rows)
        return names, [[row.get(name) for name in names] for row in rows[: len(self)]]


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", bound=Table)


def keeps_warnings(make: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a function that makes a table, so that the table lists the warnings issued meanwhile."""

    @functools.wraps(make)
    def with_warnings(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with listening() as heard:
            table = make(*args, **kwargs)
        table.warnings = list(dict.fromkeys([*table.warnings, *heard]))
        return table

    return with_warnings


def table_rows(columns: Mapping[str, ArrayLike]) -> list[dict[str, object]]:
    """Return the rows of some columns, with None for nan."""
    lists = [
        [None if isinstance(v, float) and math.isnan(v) else v for v in np.asarray(column).tolist()]
        for column in columns.values()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _spread(row: Row) -> Row:
    """Return a row with ``{"a": {"b": 1}}`` written as ``{"a_b": 1}``."""
    spread: Row = {}
    for name, value in row.items():
        spread |= {f"{name}_{key}": part for key, part in value.items()} if isinstance(value, dict) else {name: value}
    return spread


def _array(values: list[Any]) -> NDArray[Any]:
    if any(value is None for value in values) and any(
        isinstance(value, str) for value in values
    ):  # numpy would write the word "nan"
        return np.array(values, object)
    is_nested = any(isinstance(value, list | dict) for value in values)
    return np.array([np.nan if value is None else value for value in values], object if is_nested else None)


def plain(value: Any) -> Any:
    """Return a value in the types of JSON, which has no nan (null stands for it) and no infinity (``"inf"``)."""
    if isinstance(value, Table):
        return plain(value.rows)
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, int | float) else str(value)
