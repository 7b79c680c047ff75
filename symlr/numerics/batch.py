"""Many integrals or sums at once, each of a weight whose peaks are not known, and may be tiny, narrow or far out.

    ∫ weight_i(x) value_k(x) dx,    for each integral i and each function k

Such a weight is p(y | w_i) in the mean of a function of y, at each of many signals w_i. It is given by its logarithm,
which shows the way to a peak even where the weight itself underflows. There are three stages:

1. A coarse scan reads the logarithm on every scale, and bisection closes in on each local maximum.
2. The points read so far become the edges of panels. Those on which the integrand is negligible are dropped.
3. Panels are halved until a Clenshaw-Curtis rule agrees with the rule on every other one of its nodes.

`symlr.numerics.panels` does only the last stage, from edges that it is given, and returns panels for later use. Here
is the mean of a normal law at 300 with the deviation 0.1, a peak that scipy's `tanhsinh` misses:

>>> far = np.array([np.inf])
>>> found = integrate(lambda x, i: (-50 * (x - 300) ** 2, x), lambda x, i: np.array([x**0, x]), -far, far, 1e-10)
>>> (found.totals[1] / found.totals[0]).round(9)
array([300.])
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symlr.numerics.domains import Domain, RealIntervals, WholeNumbers
from symlr.numerics.panels import OwnedPanels
from symlr.protocols import Array

# The second argument of both is, for each point, the number of the integral that it belongs to.
Weight = Callable[[Array, Array], tuple[Array, Array]]  # x -> the log of the weight, and the argument of `Values`
Values = Callable[[Array, Array], Array]  # -> one row for each function to integrate against the weight

_RESOLVED = 6  # a peak is found once the log of the weight falls by less than this to its neighbours
_FIRST_LOOKS = 2  # halvings that every bracket gets, since a high peak may hide between two points of the scan
_CONVEXITY = 4  # times as far as a concave logarithm could rise within a bracket, any other is taken to rise at most
_NEGLIGIBLE = 1e-18  # a panel whose ends are both this far below the greatest term is dropped
_UNDERFLOW = 700  # exp(−700) is near the least float
_ROUNDING = 4e-16  # of a logarithm, relative to its size. Far out, where that is huge, no halving gets beneath it.
_PANELS_AT_ONCE = 900  # so that the arrays of their nodes stay in the cache
_MAX_HALVINGS = 48  # of a panel, or of the bracket of a peak: little of a float is left after them
_MAX_PANELS = 400  # rough ones in one integral: more mean that rounding noise is being chased


class Integrals(NamedTuple):
    """The results. All but `log_unit` have one row for each function, and one column for each integral."""

    log_unit: Array  # for each integral; the rest are in units of its exponential, so that they cannot underflow
    totals: Array
    sizes: Array  # the integrals of the functions' moduli, against which cancellation shows
    errors: Array  # estimates, which include what lies beyond the scan


class _Samples(NamedTuple):
    """The weight at some points."""

    u: Array  # the domain's coordinate
    which: Array  # the number of each point's integral
    logs: Array  # of the weight times dx/du
    arguments: Array  # for `Values`


class _Integrand:
    """Weight × values in the domain's coordinate. The arguments are those of `integrate`."""

    def __init__(
        self, weight: Weight, values: Values, domain: Domain, is_nonempty: Array, depth: float, dispensable: float
    ) -> None:
        self.domain, self.count = domain, len(is_nonempty)
        self._weight, self._values, self._is_nonempty = weight, values, is_nonempty
        self._depth, self._dispensable = depth, dispensable

    def sample(self, u: Array, which: Array) -> _Samples:
        """Read the weight. Where it is infinite or nan, it counts as zero."""
        x, log_jacobian = self.domain.point(u, which)
        logs, arguments = self._weight(x, which)
        logs = logs + log_jacobian
        return _Samples(u, which, np.where((logs < np.inf) & self._is_nonempty[which], logs, -np.inf), arguments)

    def terms(self, samples: _Samples, log_unit: Array) -> Array:
        """Return a row of weight × value for each function, given the unit for each sample."""
        logs = samples.logs - log_unit
        if logs.min(initial=0) > -self._depth:  # as on most panels; picking the samples out would take as long again
            terms = self._values(samples.arguments, samples.which) * np.exp(logs)
            if np.isfinite(terms).all():
                return terms
        used = np.flatnonzero(logs > -self._depth)
        products = self._values(samples.arguments[used], samples.which[used]) * np.exp(logs[used])
        terms = np.zeros((len(products), len(logs)))
        terms[:, used] = np.where(np.isfinite(products) | (logs[used] > np.log(self._dispensable)), products, 0)
        return terms

    def sums(self, rows: Array, which: Array) -> Array:
        """Add up the entries of each row that belong to the same integral."""
        return np.array([np.bincount(which, row, self.count) for row in rows], float)


def integrate(
    weight: Weight,
    values: Values,
    lo: Array,
    hi: Array,
    tolerance: float,
    *,
    discrete: bool = False,
    hints: Sequence[Array] = (),
    depth: float = _UNDERFLOW,
    dispensable: float = _NEGLIGIBLE,
) -> Integrals:
    """Integrate weight × values from each `lo` to its `hi`, or if `discrete` sum over the whole numbers between them.

    `tolerance` is relative to the integral of the modulus. `hints` are places where the weight may have a peak or a
    kink. A weight that is nan counts as zero, as does one whose logarithm is `depth` below the peak's: `values` is not
    asked for there. Values that are not finite count as zero where the weight is a `dispensable` share of the peak's.
    A divergence shows in the errors.
    """
    kinds = np.isfinite(lo) + 2 * np.isfinite(hi)
    if not discrete and (kinds != kinds[:1]).any():
        return _kind_by_kind(kinds, weight, values, lo, hi, tolerance, hints, depth=depth, dispensable=dispensable)
    with np.errstate(all="ignore"):
        domain = (WholeNumbers if discrete else RealIntervals)(lo, hi)
        is_nonempty = (lo <= hi) & (lo < np.inf) & (hi > -np.inf)
        integrand = _Integrand(weight, values, domain, is_nonempty, depth, dispensable)
        edges = _edges(integrand, hints)
        log_unit = np.full(len(lo), np.finfo(float).min)
        np.maximum.at(log_unit, edges.which, edges.logs)
        panels, left_out = _panels_that_matter(integrand, edges, log_unit)
        start = Integrals(log_unit, np.zeros_like(left_out), np.zeros_like(left_out), left_out)
        return _with_panels(start, integrand, panels, tolerance)


def _kind_by_kind(
    kinds: Array,
    weight: Weight,
    values: Values,
    lo: Array,
    hi: Array,
    tolerance: float,
    hints: Sequence[Array],
    **limits: Any,
) -> Integrals:
    """Integrate over half-lines apart from bounded intervals, and so on, since each kind has its own coordinate."""

    def among(members: Array) -> Integrals:
        own_hints = [np.broadcast_to(hint, lo.shape)[members] for hint in hints]
        return integrate(
            lambda x, which: weight(x, members[which]),
            lambda x, which: values(x, members[which]),
            lo[members],
            hi[members],
            tolerance,
            hints=own_hints,
            **limits,
        )

    groups = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    places = np.argsort(np.concatenate(groups))
    return Integrals(*(np.concatenate(parts, axis=-1)[..., places] for parts in zip(*map(among, groups), strict=True)))


def _edges(integrand: _Integrand, hints: Sequence[Array]) -> _Samples:
    """Return the scan and the points that close in on its peaks, in rising order for each integral in turn."""
    grid = np.sort(integrand.domain.scan(hints), axis=0).T
    which, place = np.nonzero(np.diff(grid, axis=1, prepend=-np.inf) > 0)  # without repeats
    scan = integrand.sample(grid[which, place], which)
    parts = [scan, *_towards_peaks(integrand, scan)]
    u, which, logs, arguments = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((u, which))
    is_new = np.r_[True, (np.diff(u[order]) != 0) | (np.diff(which[order]) != 0)]
    order = order[is_new]
    return _Samples(u[order], which[order], logs[order], arguments[order])


def _towards_peaks(integrand: _Integrand, scan: _Samples) -> list[_Samples]:
    """Return the points that are read while closing in on each local maximum of the scan.

    Three points bracket a peak if the middle one is the highest. Both gaps are halved, and of the five points the
    highest inner one and its neighbours are the next three.
    """
    domain, (u, which, logs, _) = integrand.domain, scan
    highest = np.full(integrand.count, -np.inf)
    np.maximum.at(highest, which, logs)
    is_peak = (which[:-2] == which[2:]) & (logs[1:-1] > logs[:-2]) & (logs[1:-1] >= logs[2:])
    triples = np.flatnonzero(is_peak)[:, None] + np.arange(3)
    u, logs, which = u[triples], logs[triples], which[triples[:, 1]]
    read = []
    for halvings in range(_MAX_HALVINGS):
        resolved = _RESOLVED + _ROUNDING * np.abs(logs[:, 1])
        is_open = (logs[:, 1] - logs.min(axis=1) > resolved) & (np.diff(u).max(axis=1) > domain.narrowest)
        if halvings >= _FIRST_LOOKS:
            is_open &= _ceiling(u, logs) > highest[which] - _UNDERFLOW
        if not is_open.any():
            break
        u, logs, which = u[is_open], logs[is_open], which[is_open]
        middles = domain.middle(u[:, :2], u[:, 1:])
        new = integrand.sample(middles.ravel(), np.repeat(which, 2))
        read.append(new)
        u, logs = np.insert(u, [1, 2], middles, axis=1), np.insert(logs, [1, 2], new.logs.reshape(-1, 2), axis=1)
        triples = logs[:, 1:4].argmax(axis=1)[:, None] + np.arange(3)
        u, logs = np.take_along_axis(u, triples, axis=1), np.take_along_axis(logs, triples, axis=1)
    return read


def _ceiling(u: Array, logs: Array) -> Array:
    """Return a generous bound on the logarithm within each bracket of three points.

    A concave function lies below its chords, once those are extended. A neighbour with no weight gives no chord. Such
    a bracket is common far out in a tail, where a formula overflows, and closing in on that place would be wasted.
    """
    slopes = np.abs(np.diff(logs) / np.diff(u))
    steepest = np.fmax.reduce(np.where(np.isfinite(slopes), slopes, np.nan), axis=1)
    rise = _CONVEXITY * steepest * np.diff(u).max(axis=1)
    return np.where(np.isnan(rise), np.inf, logs[:, 1] + rise)


def _panels_that_matter(integrand: _Integrand, edges: _Samples, log_unit: Array) -> tuple[OwnedPanels, Array]:
    """Return the panels that have an end which is not negligible, and the size of what lies beyond the scan."""
    u, which = edges.u, edges.which
    terms = np.abs(integrand.terms(edges, log_unit[which]))
    tails = integrand.domain.tail(terms, u)
    is_negligible = np.asarray((tails <= _NEGLIGIBLE * integrand.sums(terms, which)[:, which]).all(axis=0))
    is_kept = (which[1:] == which[:-1]) & ~(is_negligible[1:] & is_negligible[:-1])
    is_outermost = np.abs(u) == integrand.domain.reach
    return OwnedPanels(which[1:], u[:-1], u[1:]).where(is_kept), integrand.sums(tails * is_outermost, which)


def _with_panels(start: Integrals, integrand: _Integrand, panels: OwnedPanels, tolerance: float) -> Integrals:
    """Add the integral over each panel to `start`, halving those on which the two rules disagree."""
    domain, (log_unit, totals, sizes, errors) = integrand.domain, start
    for halvings in range(_MAX_HALVINGS + 1):
        which, lo, hi = panels
        if not len(which):
            break
        parts = [_apply_rules(integrand, panels.where(part), log_unit) for part in _in_parts(len(which))]
        own_unit, total, size, error = (np.concatenate(rows, axis=-1) for rows in zip(*parts, strict=True))

        # A node may be higher than any point before it. It then sets the unit.
        former_unit, log_unit = log_unit, log_unit.copy()
        np.maximum.at(log_unit, which, own_unit)
        totals, sizes, errors = np.exp(former_unit - log_unit) * np.array([totals, sizes, errors])
        total, size, error = np.exp(own_unit - log_unit[which]) * np.array([total, size, error])

        attainable = np.maximum(tolerance, _ROUNDING * np.abs(log_unit))
        is_rough = (error > (attainable * (sizes + integrand.sums(size, which)))[:, which]).any(axis=0)
        is_rough &= (np.bincount(which, is_rough, integrand.count) < _MAX_PANELS)[which]
        is_rough &= (hi - lo > domain.narrowest) & (halvings < _MAX_HALVINGS)

        is_done = ~is_rough
        totals += integrand.sums(total[:, is_done], which[is_done])
        sizes += integrand.sums(size[:, is_done], which[is_done])
        errors += integrand.sums(error[:, is_done], which[is_done])
        rough = panels.where(is_rough)
        panels = rough.split(domain.middle(rough.lo, rough.hi))
    return Integrals(log_unit, totals, sizes, errors)


def _in_parts(count: int) -> list[slice]:
    return [slice(start, start + _PANELS_AT_ONCE) for start in range(0, count, _PANELS_AT_ONCE)]


def _apply_rules(integrand: _Integrand, panels: OwnedPanels, log_unit: Array) -> Integrals:
    """Return the integral over each panel, in the unit of its owner or in that of its highest node if greater."""
    which, lo, hi = panels
    offsets, weights, coarse_weights = integrand.domain.rules(hi - lo)
    nodes = offsets.shape[1]
    samples = integrand.sample((lo[:, None] + offsets).ravel(), np.repeat(which, nodes))
    own_unit = np.maximum(log_unit[which], samples.logs.reshape(-1, nodes).max(axis=1))
    terms = integrand.terms(samples, np.repeat(own_unit, nodes)).reshape(-1, *offsets.shape)
    total, size = np.vecdot(terms, weights), np.vecdot(np.abs(terms), np.abs(weights))
    return Integrals(own_unit, total, size, np.abs(total - np.vecdot(terms, coarse_weights)))
