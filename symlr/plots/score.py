"""Pictures of the score against y, and of the information against a parameter."""

from typing import TYPE_CHECKING

import numpy as np

from symlr.compiled.channel import CompiledChannel
from symlr.plots.canvas import Columns, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS = 20_000  # outputs from which the likely range is judged
_TAIL = 0.005  # of the probability, left out on each side
_MARGIN = 0.08  # of the range, added on each side
_POINTS = 600  # on the line over each interval
_MAX_DOTS = 200  # on the lattices; more would merge
_ROUNDING = 1e-12  # by which a draw may miss an atom of a lattice
_FEW = 20  # points, below which a line marks each


def draw_score(compiled: CompiledChannel, ax: "Axes | None") -> "Axes":
    """Draw the score over the likely outputs: a line where y is continuous, and a dot at each atom."""
    ax, score, sampler = axes(ax), compiled.score_function, compiled.sampler
    outputs = sampler.draw(sampler.prepare(np.zeros(_DRAWS)), np.random.default_rng(0), np.float64)
    left, right = _window(outputs)
    for piece in score.pieces:
        lo, hi = max(piece.lo, left), min(piece.hi, right)
        if lo < hi:
            inside = np.linspace(lo, hi, _POINTS + 2)[1:-1]  # the score may be infinite at an end
            ax.plot(inside, piece(inside), color="C0")
    dots = [value for value, _ in score.atoms]
    if score.lattices:
        likely = np.unique(outputs[(outputs >= left) & (outputs <= right)])
        on_steps = np.any([lattice.support.match(_ROUNDING, likely)[0] for lattice in score.lattices], axis=0)
        dots += list(likely[on_steps][:: 1 + on_steps.sum() // _MAX_DOTS])
    if dots:
        ax.plot(dots, score(np.array(dots)), "o", color="C1" if score.pieces else "C0")
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set(xlabel="observation $y$", ylabel="score $S(y)$", title=f"Fisher index {compiled.index}")
    return ax


def _window(outputs: np.ndarray) -> tuple[float, float]:
    """Return a range that holds the bulk, and that a heavy tail does not stretch until the bulk is a dot."""
    first, low, high, last = np.quantile(outputs, [_TAIL, 0.1, 0.9, 1 - _TAIL])
    reach = 2 * (high - low) or np.inf
    left, right = max(first, low - reach), min(last, high + reach)
    margin = _MARGIN * (right - left)
    return float(left - margin), float(right + margin)


def draw_sweep(table: Columns, ax: "Axes | None") -> "Axes":
    """Draw the information against the first parameter. Rows of different index are not joined."""
    ax, (first, *others) = axes(ax), table.parameters
    lines: dict[tuple[float, ...], list[tuple[float, float]]] = {}
    for row in table.rows:
        if row["index"] is not None:
            lines.setdefault((row["index"], *map(row.get, others)), []).append((row[first], row["information"]))
    has_one_index = len({key[0] for key in lines}) == 1
    for key, points in lines.items():
        words = [f"{name} = {value:g}" for name, value in zip(["index", *others], key, strict=True)]
        label = ", ".join(words[1:] if has_one_index else words)
        ax.plot(*np.transpose(sorted(points)), marker="." if len(points) < _FEW else "", label=label)
    ax.set(xlabel=first, ylabel="information")
    if len(lines) > 1:
        ax.legend(fontsize="small")
    return ax
