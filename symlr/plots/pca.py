"""Pictures of a `FisherPCA` fit. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from symlr.errors import InputError
from symlr.pca.fit import Look
from symlr.plots.canvas import axes
from symlr.protocols import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS, _MARKERS = 10, "o^sDvP"  # a label is told by its colour, and past ten of them by its marker too
_MOST_LABELS = _COLOURS * len(_MARKERS)  # in a key; any rarer ones share one entry
_LEAST_GROUP = 3  # rows for each value on average, from which many whole numbers are labels and no measurements
_KEY_HEIGHT = 21  # entries in a column of the key
_MOST_ARROWS = 15
_LINE = 0.04  # the height of a line of text, as a share of the axes'
_MOST_VALUES, _VALUES_BELOW = 30, 3  # drawn of a look: at most so many, and so many past the last that stands out
_GREY = "0.75"
_ARROW = {"arrowstyle": "->", "color": "0.2", "shrinkA": 0, "shrinkB": 0}
_LANE = 0.07  # the room for an upright arrow and its name, as a share of the rows' width


def _text(label: object) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return str(label).replace("$", r"\$")


def _are_labels(colors: pd.Series) -> bool:
    """Whether the values name groups, and so need a key, or are numbers on a scale."""
    if isinstance(colors.dtype, pd.CategoricalDtype) or colors.dtype.kind not in "iuf":
        return True
    values, kinds = colors.dropna(), colors.nunique()
    is_whole = bool((values % 1 == 0).all())
    return kinds <= _COLOURS or (is_whole and kinds <= min(_MOST_LABELS, len(values) / _LEAST_GROUP))


def _draw_labels(x: Array, y: Array, size: float, labels: pd.Series, ax: "Axes") -> None:
    counts = labels.value_counts(sort=False)
    kinds = counts[counts > 0].nlargest(_MOST_LABELS).index
    is_ordered = labels.dtype.kind != "O" or isinstance(labels.dtype, pd.CategoricalDtype)
    groups = [
        (
            _text(int(kind) if isinstance(kind, float) and kind.is_integer() else kind),
            labels.isin([kind]),
            f"C{at % _COLOURS}",
            _MARKERS[at // _COLOURS],
        )
        for at, kind in enumerate(kinds.sort_values() if is_ordered else sorted(kinds, key=str))
    ]
    groups += [("(others)", labels.notna() & ~labels.isin(kinds), _GREY, "X"), ("(missing)", labels.isna(), _GREY, "o")]
    shown = [(name, rows.to_numpy(bool), colour, marker) for name, rows, colour, marker in groups if rows.any()]
    dots = [
        ax.scatter(x[rows], y[rows], size, colour, marker=marker, linewidths=0) for _, rows, colour, marker in shown
    ]
    key = ax.legend(
        dots,
        [""] * len(dots),
        title=None if labels.name is None else _text(labels.name),
        ncols=1 + (len(dots) - 1) // _KEY_HEIGHT,
        markerscale=(25 / size) ** 0.5,
        fontsize="small",
        loc="center left",
        bbox_to_anchor=(1, 1 / 2),
        frameon=False,
        handletextpad=0,
        columnspacing=0.5,
    )
    for text, (name, *_) in zip(key.get_texts(), shown, strict=True):
        text.set_text(name)  # the legend itself would leave out a name that starts with an underscore


def _draw_numbers(x: Array, y: Array, size: float, numbers: pd.Series, ax: "Axes") -> None:
    from matplotlib import colormaps

    scale = colormaps["viridis"].with_extremes(bad=_GREY)
    values = numbers.to_numpy(float, na_value=np.nan)
    dots = ax.scatter(x, y, size, values, cmap=scale, plotnonfinite=True, linewidths=0)
    ax.figure.colorbar(dots, ax=ax, label="" if numbers.name is None else _text(numbers.name))


def draw_scores(scores: Array, shares: Array | None, colors: pd.Series | None, ax: "Axes | None") -> "Axes":
    """Draw the second score against the first; a single one, against the row's number."""
    if not scores.shape[1]:
        raise InputError("The fit has no component, so there are no scores to draw. Draw its spectrum.")
    ax, has_two = axes(ax), scores.shape[1] > 1
    x, y = scores.T[:2] if has_two else (np.arange(len(scores)), scores[:, 0])
    size = float(np.clip(8000 / len(scores), 1, 25))
    if colors is None:
        ax.scatter(x, y, size, linewidths=0)
    else:
        (_draw_labels if _are_labels(colors) else _draw_numbers)(x, y, size, colors, ax)
    names = [f"score {number + 1}" for number in range(scores.shape[1])]
    if shares is not None:
        names = [f"{name} ({share:.0%} of the deviance)" for name, share in zip(names, shares, strict=True)]
    ax.set(xlabel=names[0] if has_two else "row", ylabel=names[1] if has_two else names[0])
    return ax


def _apart(heights: Array, gap: float) -> Array:
    """Return heights near the given ones, in the same order, of which no two are closer than `gap`."""
    from scipy.optimize import isotonic_regression

    order, ladder = np.argsort(heights), gap * np.arange(len(heights))
    return (isotonic_regression(heights[order] - ladder).x + ladder)[np.argsort(order)]


def _draw_upright(heights: Array, labels: Sequence[str], rows: int, ax: "Axes") -> None:
    """Stand arrows side by side, to the right of the rows. Each has its name across the axis from it."""
    places = rows * (1 + _LANE * np.arange(1, len(heights) + 1))
    for place, height, label in zip(places, heights, labels, strict=True):
        ax.annotate("", (place, height), (place, 0), arrowprops=_ARROW)
        shift, end = (-3, "top") if height > 0 else (3, "bottom")
        ax.annotate(
            label, (place, 0), (0, shift), textcoords="offset points", rotation=90, ha="center", va=end, size="small"
        )
    ax.update_datalim(np.column_stack([places, heights]))
    ax.autoscale_view()
    ax.set_xticks([tick for tick in ax.get_xticks() if 0 <= tick <= rows])


def draw_loadings(scores: Array, loadings: Array, names: Sequence[str] | None, ax: "Axes") -> None:
    """Add an arrow for each of the columns with the greatest loadings. All are stretched alike, to the scores' size."""
    has_two = scores.shape[1] > 1
    arrows = loadings[:2].T if has_two else np.column_stack([np.zeros(loadings.shape[1]), loadings[0]])
    chosen = np.argsort(-np.hypot(*arrows.T))[:_MOST_ARROWS]
    tips = arrows[chosen] * np.min(np.abs(scores[:, :2]).max(axis=0) / np.abs(loadings[:2]).max(axis=1))
    if not has_two:
        _draw_upright(tips[:, 1], [_text(names[column] if names else column) for column in chosen], len(scores), ax)
        return
    ax.update_datalim(np.vstack([tips * [1.45, 1.1], [0, 0]]))  # with room for the names
    ax.autoscale_view()
    for is_right in (True, False):
        if not (here := (tips[:, 0] >= 0) == is_right).any():
            continue
        heights = _apart(tips[here, 1], _LINE * float(np.ptp(ax.get_ylim())))
        for column, tip, height in zip(chosen[here], tips[here], heights, strict=True):
            ax.annotate("", tip, (0, 0), arrowprops=_ARROW)
            ax.annotate(
                _text(names[column] if names else column),
                (tip[0], height),
                (4 if is_right else -4, 0),
                textcoords="offset points",
                ha="left" if is_right else "right",
                va="center",
                fontsize="small",
                bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
            )


def draw_looks(looks: Sequence[Look], rank: int, is_chosen: bool, ax: "Axes | None") -> "Axes":
    """Draw each look's top values over its threshold, numbered on from the components that the fit had by then."""
    from matplotlib.ticker import MaxNLocator

    ax = axes(ax)
    for number, look in enumerate(looks):
        values = look.values[: min(np.sum(look.values > 1) + _VALUES_BELOW, _MOST_VALUES)]
        name = f"left by {look.rank} component{'s' * (look.rank > 1)}" if look.rank else "with the offsets alone"
        colour = "black" if 0 < number == len(looks) - 1 else f"C{number}"
        ax.plot(look.rank + 1 + np.arange(len(values)), values, "o-", color=colour, linewidth=0.8, label=name)
    ax.axhline(1, color="0.4", linestyle="--", linewidth=1, label="the threshold, which noise seldom passes")
    ax.axvline(rank + 1 / 2, color="0.4", linestyle=":", label=f"{rank} {'kept' if is_chosen else 'asked for'}")
    if is_chosen and (reached := max(look.rank + np.sum(look.values > 1) for look in looks)) > rank:
        ax.axvspan(rank + 1 / 2, reached + 1 / 2, color="0.92", zorder=0, label="stood out, but faded or had no room")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="component", ylabel="singular value of the Fisher matrix / threshold")
    ax.legend(fontsize="small")
    return ax
