"""An integral or a series that is asked for at very many arguments, read from polynomials in them.

The density of ``poisson(exp(w)) + normal(0, 1)`` is a series in y and w, which takes some microseconds at each point,
and an integral takes ten times as long. A learning curve needs it at millions of points. So the plane of the two
arguments is cut into rectangles, the *tiles*, and on each

    log |total| = Σ_jk c_jk T_j(y) T_k(w),

with the Chebyshev polynomials T scaled to the tile. A tile is halved until the last c_jk are under 1e-12, so that a
value is about as exact as the quadrature's own. Where that fails, as along a kink or a change of sign, the tiles soon
hold too few of the points to be worth a fit, and those points are computed one by one.

Fits are remembered, but only the points of the call itself decide which tiles serve it. So a result does not depend on
what was asked before, or on the order in which threads ran.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from symlr.protocols import Array

_DEGREE = 18  # in each argument
_NODES = chebyshev.chebpts2(_DEGREE + 1)  # they include the edges, where a limit such as floor(y) would jump
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
_LAST_COEFFICIENTS = 2  # that measure the error: every other one is zero for an even or an odd function
_TOLERANCE = 1e-12  # of the logarithm; relative to it, if it is above 1 in size
_SPOTS, _SPOT_SLACK = 8, 100  # points of each tile that are checked, and how many times that tolerance they allow
_MOST_CANCELLATION = 100  # within a total, beyond which its own rounding is too coarse for that tolerance
_FEWEST = 300  # points of a call in one tile, for which a fit is made: about as many as it takes itself
_POINTS_PER_SLICE = 2000  # see `_narrowest`
_LEAST_WIDTH = 1e-6  # of any tile that is halved; relative to the argument, if that is above 1 in size
_FIRST_EDGES = np.unique(np.outer([-1, 0, 1], 4.0 ** np.arange(1, 21)))  # 0, ±4, ±16, ..., along each argument
_KEPT_TABLES = 8  # for as many values of the arguments that do not vary, such as a fit's parameters
_POINTS_AT_ONCE = 4096  # so that the values of their polynomials stay in the cache

# From a flat array for each argument to three rows: the factor, the exponent and the cancellation of each total.
Totals = Callable[..., Array]
Box = tuple[tuple[float, float], ...]  # the range of each argument that varies


class _Tile(NamedTuple):
    """What a fit found in a box."""

    coefficients: Array | None  # c_jk, if they have died out
    roughest: int | None  # otherwise the argument in which to halve the box; None if there is no hope in it
    sign: float = 1.0  # of the total throughout the box
    cancellation: float = 1.0  # its greatest there


class Tiled:
    """The same function as `totals`. It is interpolated if one or two of its arguments vary, over many points."""

    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._tables: dict[tuple[float | None, ...], dict[Box, _Tile]] = {}  # by the arguments that do not vary

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_tables": {}}

    def __call__(self, *arguments: Array) -> Array:
        """Return the three rows at flat float64 arrays of one length."""
        if len(arguments[0]) < _FEWEST:
            return self._totals(*arguments)
        fixed = tuple(_only_value(argument) for argument in arguments)
        varying = [argument for argument, value in zip(arguments, fixed, strict=True) if value is None]
        if not 1 <= len(varying) <= 2:
            return self._totals(*arguments)

        result, served = np.full((3, len(arguments[0])), np.nan), []
        tile_in, narrowest = partial(self._tile, fixed, self._table(fixed)), list(map(_narrowest, varying))
        for first_box, inside in _first_boxes(varying):
            for box, tile, places in _serving_tiles(tile_in, varying, narrowest, first_box, inside):
                result[0, places], result[2, places] = tile.sign, tile.cancellation
                result[1, places] = _evaluate(tile, box, [argument[places] for argument in varying])
                served.append(places)

        # A few points of each tile are computed too, in case its nodes have all stepped over a narrow peak or a ripple.
        spots = np.array([places[:: len(places) // _SPOTS][:_SPOTS] for places in served], np.intp).reshape(-1, _SPOTS)
        interpolated = result[1, spots]
        self._fill(result, np.append(np.flatnonzero(np.isnan(result[0])), spots), arguments)
        logs = _logarithms(result[:, spots])
        agrees = np.abs(logs - interpolated) <= _SPOT_SLACK * _TOLERANCE * np.maximum(np.abs(logs), 1)
        for number in np.flatnonzero(~agrees.all(axis=1)):
            self._fill(result, served[number], arguments)
        return result

    def _fill(self, result: Array, places: Array, arguments: Sequence[Array]) -> None:
        """Compute the totals at some places one by one."""
        result[:, places] = self._totals(*(argument[places] for argument in arguments))

    def _table(self, fixed: tuple[float | None, ...]) -> dict[Box, _Tile]:
        """Return the fits at these fixed arguments. The dict of tables is replaced, so that threads need no lock."""
        tables = dict(self._tables)
        table = tables.pop(fixed, {})
        self._tables = dict(list(tables.items())[1 - _KEPT_TABLES :]) | {fixed: table}
        return table

    def _tile(self, fixed: tuple[float | None, ...], table: dict[Box, _Tile], box: Box) -> _Tile:
        """Return the fit in a box, from the table if it is there."""
        if box not in table:
            grid = np.meshgrid(*((lo + hi) / 2 + (hi - lo) / 2 * _NODES for lo, hi in box), indexing="ij")
            columns = [column.ravel() for column in grid]
            count = len(columns[0])
            arguments = [columns.pop(0) if value is None else np.full(count, value) for value in fixed]
            table[box] = _fit(self._totals(*arguments).reshape(3, *grid[0].shape), box)
        return table[box]


def _only_value(argument: Array) -> float | None:
    """Return the value of an argument that is the same at all points, and else None."""
    return float(argument[0]) if (argument == argument[0]).all() else None


def _narrowest(argument: Array) -> float:
    """Return the width under which a tile is not halved: a share of the argument's bulk, which more points make less.

    The nodes of a quadrature crowd at a singular end, where no tile will ever fit, so their number is no guide.
    """
    lo, hi = np.quantile(argument[:: 1 + len(argument) // _FEWEST], [0.1, 0.9], method="nearest")
    width = (hi - lo) * _POINTS_PER_SLICE / len(argument)
    return float(np.fmax(width, _LEAST_WIDTH * max(abs(lo), abs(hi), 1)))


def _logarithms(totals: Array) -> Array:
    factor, exponent, _ = totals
    return exponent + np.log(np.abs(factor))


def _first_boxes(varying: Sequence[Array]) -> Iterator[tuple[Box, Array]]:
    """Yield each box between `_FIRST_EDGES` that holds enough points, with their places. No box holds a nan."""
    cells = [np.searchsorted(_FIRST_EDGES, argument, side="right") for argument in varying]
    shape = (len(_FIRST_EDGES) + 1,) * len(varying)
    numbers = np.ravel_multi_index(cells, shape)
    for number in np.flatnonzero(np.bincount(numbers) >= _FEWEST):
        cell = np.unravel_index(number, shape)
        if all(0 < i < len(_FIRST_EDGES) for i in cell):
            yield tuple((_FIRST_EDGES[i - 1], _FIRST_EDGES[i]) for i in cell), np.flatnonzero(numbers == number)


def _serving_tiles(
    tile_in: Callable[[Box], _Tile], varying: Sequence[Array], narrowest: Sequence[float], box: Box, places: Array
) -> Iterator[tuple[Box, _Tile, Array]]:
    """Yield the accurate tiles within a box that hold enough of the points at `places`, each with its own."""
    if len(places) < _FEWEST:
        return
    tile = tile_in(box)
    if tile.coefficients is not None:
        yield box, tile, places
    elif tile.roughest is not None:
        axis = tile.roughest
        lo, hi = box[axis]
        if not hi - lo > narrowest[axis]:
            return
        middle = (lo + hi) / 2
        is_below = varying[axis][places] < middle
        for half, inside in ((lo, middle), places[is_below]), ((middle, hi), places[~is_below]):
            yield from _serving_tiles(tile_in, varying, narrowest, (*box[:axis], half, *box[axis + 1 :]), inside)


def _fit(totals: Array, box: Box) -> _Tile:
    """Interpolate the totals at the nodes of a box."""
    logs, signs, cancellations = _logarithms(totals), np.sign(totals[0]), totals[2]
    is_usable = np.isfinite(logs) & (cancellations <= _MOST_CANCELLATION)
    if not is_usable.any():
        return _Tile(None, None)
    if not is_usable.all() or np.ptp(signs):
        # Halve across the border of the unusable part, which may well be an end of the support or a change of sign.
        kinds = np.where(is_usable, signs, 0)
        crossings = [np.count_nonzero(np.diff(kinds, axis=axis)) for axis in range(len(box))]
        return _Tile(None, int(np.argmax(crossings)))
    coefficients = _TO_COEFFICIENTS @ logs
    if len(box) == 2:
        coefficients = coefficients @ _TO_COEFFICIENTS.T
    errors = [np.abs(np.moveaxis(coefficients, axis, 0)[-_LAST_COEFFICIENTS:]).max() for axis in range(len(box))]
    if max(errors) > _TOLERANCE * max(np.abs(logs).min(), 1):
        return _Tile(None, int(np.argmax(errors)))
    return _Tile(coefficients, None, float(signs.flat[0]), float(cancellations.max()))


def _evaluate(tile: _Tile, box: Box, points: Sequence[Array]) -> Array:
    """Return Σ c_jk T_j T_k at points in the box. As a product of matrices it is far quicker than Clenshaw's rule."""
    assert tile.coefficients is not None
    scaled = [(2 * values - lo - hi) / (hi - lo) for values, (lo, hi) in zip(points, box, strict=True)]
    parts = []
    for start in range(0, len(scaled[0]), _POINTS_AT_ONCE):
        first, *second = (chebyshev.chebvander(t[start : start + _POINTS_AT_ONCE], _DEGREE).T for t in scaled)
        sums = tile.coefficients.T @ first
        parts.append(np.einsum("kn,kn->n", sums, second[0]) if second else sums)
    return np.concatenate(parts)
