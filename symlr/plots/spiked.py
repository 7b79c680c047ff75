"""Pictures of the spiked model's results. Each draws on `ax`, or on a new figure, and returns the axes."""

from typing import TYPE_CHECKING

import numpy as np

from symlr.plots.canvas import Columns, axes
from symlr.plots.transitions import draw_curve, jumps_of, mark_thresholds
from symlr.protocols import Array
from symlr.spiked.theory.outliers import bulk_edge

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# column -> label, colour and dashes
_ERRORS = {
    "mmse": ("MMSE", "black", "--"),
    "amp": ("AMP", "C0", "-"),
    "amp_finite": ("AMP at this N", "C0", ":"),
    "denoised_pca": ("denoised PCA", "C2", "-"),
    "pca": ("PCA", "C1", "-"),
    "data_pca": ("PCA of the data", "C3", "-."),
    "transform_pca": ("PCA after the transform", "C4", "-."),
}
_SIMULATED = {
    "linearised_amp": ("linearised AMP", "C5"),
    "eigengap": ("eigengap", "C1"),
    "data_eigengap": ("eigengap of the data", "C3"),
}
# Methods often coincide, and open shapes leave the ones beneath in view.
_MARKERS = {"denoised_pca": "s", "data_pca": "x", "transform_pca": "+", "linearised_amp": "D", "data_eigengap": "x"}
_THRESHOLDS = {"spectral": "C1", "spinodal": "C2", "information": "black", "algorithmic": "C0"}


def errors(table: Columns, ax: "Axes | None") -> "Axes":
    """Draw predicted errors as lines, and a vertical line at each threshold in range."""
    ax, order = axes(ax), np.argsort(table.gamma)
    gamma = table.gamma[order]
    for name, (label, colour, dashes) in _ERRORS.items():
        if name in table.columns:
            style = {"linestyle": dashes, "color": colour, "label": label, "zorder": 3 if name == "mmse" else 2}
            draw_curve(ax, gamma, table[name][order], jumps_of(name, table), **style)
    mark_thresholds(ax, gamma, table, ["spectral", "weak_recovery"])
    ax.set(xlabel=r"$\gamma$", ylabel="matrix error")
    ax.legend(fontsize="small")
    return ax


def simulated(table: Columns, ax: "Axes | None") -> "Axes":
    """Draw measured means as dots with their standard errors, in the colours of the predictions."""
    ax = axes(ax)
    labelled = ax.get_legend_handles_labels()[1]
    measured = [name for name in table.columns if f"{name}_stderr" in table.columns]
    styles = _ERRORS | _SIMULATED
    for name, (label, colour, *_) in (styles | {name: (name, "C7") for name in measured if name not in styles}).items():
        if name in table.columns:
            spread = np.nan_to_num(table[f"{name}_stderr"])
            ax.errorbar(
                table.gamma,
                table[name],
                spread,
                fmt=_MARKERS.get(name, "o"),
                ms=4.5,
                markerfacecolor="none" if name in _MARKERS else colour,
                color=colour,
                label="" if label in labelled else label,
            )
    ax.set(xlabel=r"$\gamma$", ylabel="matrix error" if set(_ERRORS) & set(table.columns) else "")
    ax.legend(fontsize="small")
    return ax


def landscape(overlaps: Array, heights: Array, points: Columns, gamma: float, ax: "Axes | None") -> "Axes":
    """Draw the free energy, with its stable and its unstable fixed points."""
    ax = axes(ax)
    ax.plot(overlaps, heights)
    for stable, face in ((True, "black"), (False, "white")):
        if (chosen := points.stable == stable).any():
            label = "stable" if stable else "unstable"
            ax.plot(points.overlap[chosen], points.free_energy[chosen], "ko", markerfacecolor=face, label=label)
    if len(points) > 1:  # the far end is so low that it would flatten the barrier
        low, span = points.free_energy.min(), np.ptp(points.free_energy)
        ax.set_ylim(max(heights.min(), low - span) - span / 10, low + span * 1.2)
    ax.set(xlabel="overlap $q/m_2$", ylabel="free energy $F$", title=rf"$\gamma = {gamma:g}$")
    ax.legend()
    return ax


def phase_diagram(table: Columns, ax: "Axes | None") -> "Axes":
    """Draw each threshold against the parameter, relative to the spectral one where those ratios vary."""
    ax, name = axes(ax), table.parameter
    order = np.argsort(table[name])
    values = table[name][order]
    lines = {column: table[column][order] for column in _THRESHOLDS}
    if point := table.tricritical:  # the three lines meet there
        at = np.searchsorted(values, point[name])
        values = np.insert(values, at, point[name])
        lines = {column: np.insert(line, at, point.get(column, point["gamma"])) for column, line in lines.items()}
    # A parameter of the channel moves every threshold by one factor, so the ratios would be flat lines.
    ratios = lines["information"] / lines["spectral"]
    is_relative = not np.isnan(ratios).all() and not np.ptp(ratios) < 1e-6
    unit = lines["spectral"] if is_relative else np.ones(len(values))
    for column, line in lines.items():
        if not np.isnan(line).all():
            style = "--" if column == "spectral" else ".-"
            ax.plot(values, line / unit, style, ms=3, color=_THRESHOLDS[column], label=column)
    if not np.isnan(ratios).all():
        lower, upper = lines["information"] / unit, lines["algorithmic"] / unit
        ax.fill_between(values, lower, upper, color="C3", alpha=0.12, linewidth=0, label="hard phase")
    if point:
        ax.plot(point[name], point["gamma"] / unit[at], "k*", ms=10, label="tricritical point")
    ax.set(xlabel=name, ylabel=r"$\gamma\,/\,\gamma_\mathrm{spectral}$" if is_relative else r"$\gamma$")
    ax.legend()
    return ax


def spectrum(
    values: Array, shares: Array, outliers: Array, shape: tuple[int, ...], symmetric: bool, ax: "Axes | None"
) -> "Axes":
    """Draw a spectrum against the bulk of pure noise, with a mark at each outlier."""
    ax, aspect = axes(ax), shape[1] / shape[0]
    hi = bulk_edge(aspect)
    lo = -hi if symmetric else abs(2 - hi)
    width = max((hi - lo) / min(40, min(shape) ** 0.5 * 1.2), np.ptp(values) / 300)
    edges = hi + width * np.arange(np.floor((values[0] - hi) / width), np.ceil((values[-1] - hi) / width) + 1)
    if np.ptp(shares):  # the nodes of a quadrature, each of which stands for the values around it
        heights = np.diff(np.interp(edges, values, np.cumsum(shares) - shares / 2))
    else:
        heights = np.histogram(values, edges, weights=shares)[0]
    ax.stairs(heights / width, edges, fill=True, color="C0", alpha=0.5, label="the data")
    s = np.linspace(lo, hi, 402)[1:-1]
    bulk = np.sqrt(4 - s**2) / 2 if symmetric else np.sqrt((hi**2 - s**2) * (s**2 - lo**2)) / (min(aspect, 1) * s)
    ax.plot(s, bulk / np.pi, "k", label="pure noise")
    if len(outliers):
        ax.plot(outliers, np.full(len(outliers), 0.03 * bulk.max() / np.pi), "v", color="C3", label="outliers")
    ax.set(xlabel="eigenvalue" if symmetric else "singular value", ylabel="density")
    ax.legend()
    return ax
