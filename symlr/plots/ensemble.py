"""The picture of an ensemble's results."""

from typing import TYPE_CHECKING, Any

import numpy as np

from symlr.errors import InputError
from symlr.plots.canvas import Columns, axes
from symlr.protocols import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType

_AXES = {
    "p_over_n": "$p/n$",
    "n_over_d": "$n/d$",
    "n": "$n$",
    "penalty": r"penalty $\lambda$",
    "l1": r"$\ell_1$ penalty",
}
_NAMES = {"m": "$m$", "q0": "$q_0$", "q1": "$q_1$", "v": "$v$", "q": "$Q$"}
# Columns with an entry for each size K of the ensemble. In a team, that of test_loss is for each learner.
_BY_SIZE = ("test_error", "test_loss", "majority_error", "fluctuation")
_LOGARITHMIC_FROM = (200, 50)  # the ratio of largest to smallest value, across and up, that calls for a log scale


def curves(table: Columns, quantity: str, simulated: Columns | None, ax: "Axes | None") -> "Axes":
    """Draw a column against the setting that varies: predictions as lines, and measurements as dots."""
    if quantity not in table.columns or isinstance(table.rows[0][quantity], list):
        raise InputError(f"There is no column {quantity!r} to draw. There are {', '.join(table.columns)}.")
    ax = axes(ax)
    colours: dict[str, ColorType] = {}
    across, *others = _varying(table)
    tables = [table, simulated] if simulated is not None and quantity in simulated.columns else [table]
    for drawn in tables:
        for label, (x, y, errors) in _series(drawn, quantity, across, others).items():
            style: dict[str, Any] = {"color": colours[label]} if label in colours else {"label": label or None}
            finite = np.isfinite(x)
            if hasattr(drawn, "samples"):
                line = ax.errorbar(x[finite], y[finite], errors[finite], fmt="o", markersize=3.5, **style)[0]
            else:
                line = ax.plot(x[finite], y[finite], marker="_" if finite.sum() == 1 else "", **style)[0]
                for limit in y[~finite]:
                    ax.axhline(limit, color=line.get_color(), linestyle=":", linewidth=1)
            colours[label] = line.get_color()
    if quantity == "test_error" and "bayes_error" in table.columns:
        colours |= _draw_floor(table, ax, across)
    ax.set(xlabel=_AXES[across], ylabel=_NAMES.get(quantity, quantity.replace("_", " ")))
    for axis, scale in enumerate((ax.set_xscale, ax.set_yscale)):
        lo, hi = ax.dataLim.get_points()[:, axis]
        if lo > 0 and hi > _LOGARITHMIC_FROM[axis] * lo:
            scale("log")
    if any(colours):
        ax.legend(frameon=False)
    return ax


def _draw_floor(table: Columns, ax: "Axes", across: str) -> dict[str, "ColorType"]:
    """Draw the Bayes error, which depends on n/d alone, and return its label and colour if there is one."""
    points = sorted({(row["n_over_d"], row["bayes_error"]) for row in table.rows if row["bayes_error"] is not None})
    style: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1, "label": "Bayes error"}
    if across == "n_over_d" and len(points) > 1:
        ax.plot(*np.transpose(points), **style)
    else:
        for _, error in points:
            ax.axhline(error, **style)
            style["label"] = None
    return {"Bayes error": "black"} if points else {}


def _varying(table: Columns) -> list[str]:
    """Return the settings that vary on their own, starting with the one that has the most values."""
    names = [name for name in _AXES if all(isinstance(row.get(name), int | float) for row in table.rows)]
    names = [name for name in names if name != "n" or "p_over_n" not in names]
    counts = {name: len({row[name] for row in table.rows}) for name in names}
    if counts.get("penalty", 0) > 1 and np.prod(list(counts.values())) > len(table):  # the best, row by row
        del counts["penalty"]
    order = sorted(counts, key=lambda name: -counts[name])
    return [order[0], *(name for name in order[1:] if counts[name] > 1)]


def _series(table: Columns, quantity: str, across: str, others: list[str]) -> dict[str, Array]:
    """Return, by label, the three rows x, y and standard error of each curve."""
    series: dict[str, list[tuple[float, float, float]]] = {}
    is_by_size = quantity in _BY_SIZE and not (quantity == "test_loss" and "learner_error" in table.columns)
    for row in table.rows:
        values, errors = row[quantity], row.get(quantity + "_stderr")
        for key, value in values.items() if isinstance(values, dict) else [("", values)]:
            name = "$K = " + key.replace("inf", r"\infty") + "$" if is_by_size else key.replace("_", ", ")
            label = ", ".join(filter(None, [name, *(f"{_AXES[other]} = {row[other]:g}" for other in others)]))
            error = errors[key] if isinstance(errors, dict) else errors
            point = np.array([row[across], value, error or 0.0], float)  # a withheld value is nan, and leaves a gap
            series.setdefault(label, []).append(tuple(point))
    return {label: np.transpose(sorted(points)) for label, points in series.items()}
