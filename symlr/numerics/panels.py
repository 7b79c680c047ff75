"""Adaptive quadrature: choose panels on which Gauss's rule is accurate, for many integrals at once.

The result is the panels and not just a number, because they are used again: a prior's panels serve every posterior,
and a label's panels serve every step of state evolution. A panel is halved while two rules disagree on it,

    |Σ_i weight_i f(node_i) − Σ_j check_weight_j f(check_node_j)|  >  tolerance × ∫ |f|.

`resolving_edges` does that for one integral, and `refined` for many, whose integrands are given by their logarithms.
Both start from edges that the caller supplies, and see nothing that falls between the nodes of those first panels. So
the caller puts edges at the peaks and the kinks, which `level_crossings` can find. Where the peaks are not known, use
`symlr.numerics.batch`. Here the edges close in on a kink at 1/4 that they were not told of:

>>> resolving_edges(lambda x: np.abs(x - 0.25)[None], np.array([0.0, 1.0]), tolerance=1e-13)
array([0.  , 0.25, 0.5 , 1.  ])
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from symlr.numerics.quadrature import NODES, panel_nodes, unit_rule
from symlr.numerics.roots import bisect
from symlr.protocols import Array, ArrayFunction

_INSET = 1e-10  # of a panel's width: Lobatto's rule reads its ends from inside, so that a jump there does not count
_LOST = -1e5  # a logarithm below which rounding hides the shape of a function
_LOWEST = -1e300  # in place of log 0, so that differences stay finite
_FALSE_POSITIONS = 5  # steps to a crossing of a nearly linear function; each gains about two digits


class OwnedPanels(NamedTuple):
    """Intervals, each with the number of the integral that it belongs to."""

    owner: Array
    lo: Array
    hi: Array

    def where(self, chosen: Array | slice) -> "OwnedPanels":
        """Return some of the panels."""
        return OwnedPanels(self.owner[chosen], self.lo[chosen], self.hi[chosen])

    def split(self, middle: Array) -> "OwnedPanels":
        """Cut each panel at a point inside it. Return all the lower parts, and then all the upper ones."""
        return OwnedPanels(np.tile(self.owner, 2), np.append(self.lo, middle), np.append(middle, self.hi))


def between(owner: Array, edges: Array) -> OwnedPanels:
    """Return the panels between each owner's consecutive edges, in order. The edges may come in any order."""
    order = np.lexsort((edges, owner))
    owner, edges = owner[order], edges[order]
    is_panel = (owner[1:] == owner[:-1]) & (edges[1:] > edges[:-1])
    return OwnedPanels(owner[1:], edges[:-1], edges[1:]).where(is_panel)


def runs(counts: Array) -> tuple[Array, Array]:
    """Return each number i, `counts[i]` times, and the place of each repetition in its run.

    >>> runs(np.array([2, 0, 1]))
    (array([0, 0, 2]), array([0, 1, 0]))
    """
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) - (np.cumsum(counts) - counts)[which]


class _RulePair(NamedTuple):
    """Gauss's rule on [0, 1], and a second rule that checks it."""

    nodes: Array  # Gauss's, and then the second rule's
    weights: Array  # Gauss's
    difference: Array  # at all the nodes: Gauss's weights, and then minus the second rule's


@cache
def _checked_by_halves(order: int) -> _RulePair:
    """Check by the same rule on each half. No node is near an end, so the integrand may be infinite there."""
    nodes, weights = unit_rule(order)
    all_nodes = np.concatenate([nodes, nodes / 2, (nodes + 1) / 2])
    return _RulePair(all_nodes, weights, np.concatenate([weights, -weights / 2, -weights / 2]))


@cache
def _checked_by_lobatto(order: int) -> _RulePair:
    """Check by Lobatto's rule. It reads the ends of a panel, so a steep step cannot hide next to an edge."""
    nodes, weights = unit_rule(order)
    closed_nodes, closed_weights = unit_rule(order + 1, closed=True)
    all_nodes = np.append(nodes, np.clip(closed_nodes, _INSET, 1 - _INSET))
    return _RulePair(all_nodes, weights, np.append(weights, -closed_weights))


class _Limits(NamedTuple):
    """Where halving stops although the rules still disagree."""

    halvings: int  # of any one panel
    rough_panels: int  # of one integral at a time: more mean that rounding is being chased, and not a shape
    relative_width: float  # of a panel, over its distance from zero: in a narrower one the nodes run together
    width: float = 0.0  # of a panel


# From each panel's owner and its row of nodes, to the values in units of exp(log_unit), and that log_unit for each
# panel. The values have a first axis for the several functions that the panels must resolve.
_ScaledIntegrand = Callable[[Array, Array], tuple[Array, Array | float]]


def _refine(
    f: _ScaledIntegrand, panels: OwnedPanels, rules: _RulePair, tolerance: float, limits: _Limits
) -> tuple[OwnedPanels, Array]:
    """Halve panels until the rules agree. Return them in order, with log ∫|f| on each for the first function."""
    owners = panels.owner.max() + 1
    finished_panels, finished_sizes = [], []
    finished_totals = np.array(-np.inf)  # log ∫|f| over the finished panels, for each function and owner
    for halvings in range(limits.halvings + 1):
        owner, lo, hi = panels
        width = hi - lo
        values, log_unit = f(owner, lo[:, None] + width[:, None] * rules.nodes)
        with np.errstate(divide="ignore", invalid="ignore"):  # a panel on which f is zero or nan is not rough
            log_scale = log_unit + np.log(width)
            log_sizes = log_scale + np.log(np.abs(values[..., : len(rules.weights)]) @ rules.weights)
            log_errors = log_scale + np.log(np.abs(values @ rules.difference))
            totals = np.logaddexp(finished_totals, _log_sums(log_sizes, owner, owners))
            is_rough = (log_errors > np.maximum(totals[:, owner], _LOST) + np.log(tolerance)).any(axis=0)
            is_rough &= (np.bincount(owner, is_rough) < limits.rough_panels)[owner]
            is_rough &= width > np.maximum(limits.width, limits.relative_width * np.abs(hi))
            is_rough &= halvings < limits.halvings
            is_done = ~is_rough
            finished_totals = np.logaddexp(finished_totals, _log_sums(log_sizes[:, is_done], owner[is_done], owners))
        finished_panels.append(panels.where(is_done))
        finished_sizes.append(log_sizes[0, is_done])
        if is_done.all():
            break
        rough = panels.where(is_rough)
        panels = rough.split((rough.lo + rough.hi) / 2)
    panels = OwnedPanels(*map(np.concatenate, zip(*finished_panels, strict=True)))
    order = np.lexsort((panels.lo, panels.owner))
    return panels.where(order), np.concatenate(finished_sizes)[order]


def _log_sums(logs: Array, owner: Array, owners: int) -> Array:
    """Return log Σ exp(logs) over the panels of each owner, for each row."""
    sums = np.full((len(logs), owners), -np.inf)
    for row_sums, row in zip(sums, logs, strict=True):
        np.logaddexp.at(row_sums, owner, row)
    return sums


def resolving_edges(
    f: ArrayFunction, edges: Array, tolerance: float, order: int = NODES, most_rough: int = 20_000
) -> Array:
    """Add edges until Gauss's rule of this `order` integrates each row of f, to a `tolerance` relative to ∫|f|.

    f takes a flat array of points. It may be infinite at an edge, as a density can be, but must jump at edges only.
    Halving stops once `most_rough` panels need it at the same time.
    """

    def integrand(_: Array, nodes: Array) -> tuple[Array, float]:
        return f(nodes.ravel()).reshape(-1, *nodes.shape), 0.0

    # The mass of 1/√x within 2^-149 of zero is 1e-22, and that of x^-0.7 is 1e-13.
    limits = _Limits(halvings=149, rough_panels=most_rough, relative_width=2e-13)
    start = between(np.zeros(len(edges), int), edges)
    panels, _ = _refine(integrand, start, _checked_by_halves(order), tolerance, limits)
    return np.append(panels.lo, panels.hi[-1])


def refined(
    log_f: Callable[[Array, Array], Array], panels: OwnedPanels, tolerance: float, narrowest: float = 0.0
) -> tuple[OwnedPanels, Array]:
    """Resolve many integrals of positive functions, which may underflow, each to a `tolerance` relative to itself.

    ``log_f(owner, nodes)`` takes a row of nodes for each panel, and gives the logarithms of some functions along a new
    first axis. They must be bounded, but may have steep steps anywhere. No panel of the width `narrowest` is halved.
    Return the panels in order, and the logarithm of the first function's integral over each.
    """

    def integrand(owner: Array, nodes: Array) -> tuple[Array, Array]:
        logs = log_f(owner, nodes)
        log_unit = np.maximum(logs.max(axis=(0, 2)), _LOWEST)
        return np.exp(logs - log_unit[:, None]), log_unit

    # A jump is then located to 2^-45 = 3e-14 of its first panel, and an integral may have about fifty of them.
    limits = _Limits(halvings=45, rough_panels=100, relative_width=1e-14, width=narrowest)
    return _refine(integrand, panels, _checked_by_lobatto(NODES), tolerance, limits)


def level_crossings(f: ArrayFunction, grid: Array, levels: Array, nearly_linear: bool = False) -> tuple[Array, Array]:
    """Return where any row of f crosses a level between two points of a rising grid: which level, and the place.

    The place is where f > level starts or ceases to hold. Bisection finds it to rounding, even at a jump. If f is
    `nearly_linear` between neighbouring points, a few steps of false position do as well, at a tenth of the cost.

    >>> which, places = level_crossings(lambda x: x[None] ** 2, np.array([-3.0, 0, 3]), np.array([4.0, 25]))
    >>> which, places.round(12)
    (array([0, 0]), array([-2.,  2.]))
    """
    values = f(grid)
    left, right = values[:, :-1].ravel(), values[:, 1:].ravel()  # at the ends of each cell, row after row
    # The levels that a cell crosses are consecutive once they are sorted.
    order = np.argsort(levels)
    first = np.searchsorted(levels[order], np.minimum(left, right))
    last = np.searchsorted(levels[order], np.maximum(left, right))
    cell, offset = runs(last - first)
    which = order[first[cell] + offset]
    row, column = np.divmod(cell, len(grid) - 1)
    lo, hi, level = grid[column], grid[column + 1], levels[which]
    if not cell.size:
        return which, lo

    def excess(points: Array) -> Array:
        return f(points)[row, np.arange(cell.size)] - level

    if nearly_linear:
        return which, _false_position(excess, lo, hi, left[cell] - level, right[cell] - level)
    rises = (right > left)[cell]
    lo, hi = bisect(lambda points: (excess(points) > 0) == rises, lo, hi)
    return which, (lo + hi) / 2


def _false_position(f: ArrayFunction, lo: Array, hi: Array, at_lo: Array, at_hi: Array) -> Array:
    """Return the zero of f in each bracket, given its values at the ends, by following the chord between them."""
    for _ in range(_FALSE_POSITIONS - 1):
        points = lo + (hi - lo) * at_lo / (at_lo - at_hi)
        values = f(points)
        replaces_lo = (values > 0) == (at_lo > 0)
        lo, at_lo, hi, at_hi = np.where(replaces_lo, [points, values, hi, at_hi], [lo, at_lo, points, values])
    return lo + (hi - lo) * at_lo / (at_lo - at_hi)


def label_nodes(lo: Array, hi: Array, counts: bool, order: int = NODES) -> tuple[Array, Array]:
    """Return Gauss's rule on each panel, along a new last axis: for its integral, or for a sum over `counts`.

    The sum is over the whole numbers n with lo < n ≤ hi. If there are no more than `order`, the rule lists them.
    Otherwise its nodes are not whole, and it is exact for polynomials of degree 2·order − 1, as in an integral.

    >>> nodes, weights = label_nodes(np.array([0.0]), np.array([100.0]), counts=True, order=2)
    >>> round(float((weights * nodes**2).sum()))  # 1 + 4 + ... + 100²
    338350
    """
    if not counts:
        return panel_nodes(lo, hi, order)
    first, size = np.floor(lo) + 1, np.floor(hi) - np.floor(lo)
    sizes, places = np.unique(size, return_inverse=True)
    nodes, weights = _summation_rules(sizes[:, None], order)
    places = places.reshape(size.shape)
    return first[..., None] + nodes[places], weights[places]


def _summation_rules(sizes: Array, order: int) -> tuple[Array, Array]:
    """Return a row of nodes and one of weights for the sum over 0, ..., N − 1, for each N in the column `sizes`.

    Gram's polynomials are orthogonal over those numbers. By the method of Golub and Welsch, the nodes are the
    eigenvalues of the matrix of their recurrence, whose entries next to the diagonal are k √((N² − k²)/(16k² − 4)).
    """
    k = np.arange(1, order)
    jacobi = np.zeros((len(sizes), order, order))
    jacobi[:, k, k - 1] = k * np.sqrt(np.maximum(sizes**2 - k**2, 0) / (16 * k**2 - 4))
    eigenvalues, eigenvectors = np.linalg.eigh(jacobi)
    is_few, listed = sizes <= order, np.arange(order)
    nodes = np.where(is_few, listed, eigenvalues + (sizes - 1) / 2)
    weights = np.where(is_few, listed < sizes, sizes * eigenvectors[:, 0] ** 2)
    return nodes, weights
