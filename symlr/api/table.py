"""Rows of results, and the ways to print them."""

import csv
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from symlr.files import inert

_LATEX_ESCAPES = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
}


class Fields(dict[str, Any]):
    """A dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no {name!r} here, only {', '.join(self)}.")
        return self[name]


class Table:
    """Results with one row for each point of a grid.

    `rows` is a list of dicts, which ``pandas.DataFrame`` accepts. Each column is also an attribute, as an array in
    which a value that does not exist is nan. So is each entry that belongs to the whole table, such as `thresholds`.

    >>> table = Table([{"gamma": 1.0, "mmse": 0.5}, {"gamma": 2.0, "mmse": None}])
    >>> table.mmse
    array([0.5, nan])
    """

    def __init__(self, rows: Sequence[Mapping[str, Any]], **whole: Any) -> None:
        self.rows = [dict(row) for row in rows]
        self._whole = whole

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def __getitem__(self, name: str) -> Any:
        if name in self._whole:
            return self._whole[name]
        if name not in self.columns:
            raise KeyError(name)
        values = [np.nan if row.get(name) is None else row[name] for row in self.rows]
        return np.array(values, object if any(isinstance(value, list | dict) for value in values) else None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "rows":  # unpickling looks these up before they are set
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError:
            raise AttributeError(
                f"The table has no {name!r}. It has {', '.join([*self.columns, *self._whole])}."
            ) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.columns, *self._whole]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __contains__(self, name: object) -> bool:
        return name in self._whole or name in self.columns

    def to_dict(self) -> dict[str, Any]:
        """Return the document that ``--format json`` prints."""
        return plain({**self._whole, "rows": self.rows})

    def csv(self) -> str:
        """Return the rows as comma-separated values, at full precision."""
        names, rows = self._flat()
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows([map(inert, row) for row in (names, *rows)])
        return out.getvalue()

    def latex(self) -> str:
        """Return the rows as a ``tabular``."""
        names, rows = self._flat()
        head, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in (names, *rows))
        return "\n".join([rf"\begin{{tabular}}{{{'r' * len(names)}}}", head, r"\hline", *body, r"\end{tabular}"])

    def __repr__(self) -> str:
        names, rows = self._flat()
        cells = [[shown(value) for value in row] for row in (names, *rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)

    def _flat(self) -> tuple[list[str], list[list[Any]]]:
        """Return the names and values with one cell each: a dict is spread over columns, and a list is left out."""
        rows = []
        for row in self.rows:
            flat: dict[str, Any] = {}
            for name, value in row.items():
                if isinstance(value, dict):
                    flat |= {f"{name}_{key}": part for key, part in value.items()}
                elif not isinstance(value, list):
                    flat[name] = value
            rows.append(flat)
        names = list(dict.fromkeys(name for row in rows for name in row))
        return names, [[row.get(name) for name in names] for row in rows]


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


def shown(value: Any) -> str:
    """Return a value as people read it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _latex_cell(value: Any) -> str:
    text = shown(value)
    if not isinstance(value, int | float) or text == "-":
        return "".join(_LATEX_ESCAPES.get(character, character) for character in text)
    mantissa, _, power = text.replace("inf", r"\infty").partition("e")
    return rf"${mantissa} \times 10^{{{int(power)}}}$" if power and isinstance(value, float) else f"${mantissa}$"
