"""The origin and the unit in which each column is fitted.

Where a law allows it, the fit sees (y - origin)/unit, and so cannot depend on how a column was measured. A column
has a unit of its own if it has a scale of its own. Columns that share a scale share a unit.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.matrices.observed import Observations, Units
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.laws import ColumnLaw
from symlr.protocols import Array

_REACH = 3  # values are clipped at so many times the second greatest distance from the median,
_BULK = 0.9  # or under heavy tails, this quantile of the distances
_FAR = 10  # units from the others' origin, past which a column that shares their unit takes an origin of its own
_FEW = 10  # entries: fewer do not show a column's unit, or that it is constant
_PILE_SHARE, _PILE_RATIO = 0.1, 3  # a pile holds this share of a column, and so many times each neighbour's
_THIN_SHARE, _ALIKE_SHARE, _ALIKE = 0.02, 0.9, 3  # see `is_one_variable`
_LARGEST = 1e150  # of a value, and of the inverse of a unit: their squares must be floats
_ROUNDING = 4 * np.finfo(float).eps  # a spread of this share of the values is that of their last digits


def without_piles(values: Array, columns: Array, piles: Array | None) -> Array:
    """Return some values with nan for each that equals its column's entry of `piles`."""
    return values if piles is None else np.where(values == piles[columns].astype(values.dtype), np.nan, values)


class ColumnSummary(NamedTuple):
    """What each column's values look like. A lone extreme changes little here."""

    entries: Array  # how many are observed
    centre: Array
    spread: Array  # the standard deviation
    step: Array  # the least distance between two values: the resolution, if they were rounded
    pile: Array  # a value that is far commoner than its neighbours, as a floor of 0 may be; or nan


def summarise(data: Observations, has_heavy_tails: Array) -> ColumnSummary:
    """Go through the columns once. In those whose law has heavy tails, only the bulk counts, and piles are sought."""
    found = ColumnSummary(*np.zeros((5, data.shape[COLUMNS])))
    for strip in data.strips(COLUMNS, float):
        values, lines = np.sort(strip.values, axis=1), strip.lines  # the gaps come last
        if (largest := np.fmax.reduce(np.abs(values), axis=None)) > _LARGEST:
            raise InputError(f"The data reach {largest:.3g}, whose square is beyond floats. Take a larger unit.")
        count, each = np.sum(~np.isnan(values), axis=1), np.arange(len(lines))
        median = values[each, count // 2][:, None]
        distances = np.sort(np.where(values == median, np.nan, np.abs(values - median)), axis=1)
        last = np.sum(distances > 0, axis=1) - 1
        bulk = distances[each, np.where(has_heavy_tails[lines], _BULK * last, np.maximum(last - 1, 0)).astype(int)][
            :, None
        ]
        bulk = np.where(bulk > 0, bulk, 1)
        clipped = np.clip((values - median) / bulk, -_REACH, _REACH)
        mean = np.nansum(clipped, axis=1, keepdims=True) / np.maximum(count, 1)[:, None]
        variance = np.nansum((clipped - mean) ** 2, axis=1) / np.maximum(count, 1)
        steps = np.diff(values, axis=1)
        found.entries[lines], found.centre[lines] = count, (median + bulk * mean)[:, 0]
        found.spread[lines] = bulk[:, 0] * np.sqrt(variance)
        found.pile[lines] = _piles(values, count) if has_heavy_tails.any() else np.nan
        found.step[lines] = np.min(steps, axis=1, where=steps > 0, initial=np.inf)
    found.spread[found.spread <= _ROUNDING * np.abs(found.centre)] = 0
    if (least := np.min(found.spread, where=found.spread > 0, initial=1)) < 1 / _LARGEST:
        raise InputError(f"A column varies by only {least:.3g}, whose square is beyond floats. Take a smaller unit.")
    return found


def _piles(values: Array, count: Array) -> Array:
    """Return the commonest value of each sorted line, where it is a pile."""
    begins = np.ones(values.shape, bool)
    begins[:, 1:] = values[:, 1:] != values[:, :-1]
    lines, places = np.nonzero(begins)
    runs = np.zeros((len(values), values.shape[1] + 2), int)  # the count of each distinct value, between zeros
    numbers = np.cumsum(begins, axis=1)
    runs[lines, numbers[lines, places]] = np.diff(np.flatnonzero(begins), append=begins.size)
    each, top = np.arange(len(values)), runs.argmax(axis=1)
    neighbours = np.maximum(runs[each, top - 1], runs[each, top + 1])
    is_pile = runs[each, top] > np.maximum(_PILE_RATIO * neighbours, _PILE_SHARE * count)
    return np.where(is_pile, values[each, (numbers == top[:, None]).argmax(axis=1)], np.nan)


def is_one_variable(data: Observations) -> bool:
    """Whether a table is like one of ratings: mostly gaps, with columns too thin to show a unit, and the rest alike."""
    if sum(data.counts) > data.shape[ROWS] * data.shape[COLUMNS] / 2:
        return False
    summary = summarise(data, np.zeros(data.shape[COLUMNS], bool))
    is_thin = summary.entries < _FEW
    if is_thin.mean() < _THIN_SHARE:
        return False
    shown = (summary.entries >= min(_FEW, np.median(summary.entries))) & (summary.spread > 0)
    if not shown.any():
        return True
    centre, spread = summary.centre[shown], summary.spread[shown]
    typical = np.median(spread)
    is_alike = (spread < _ALIKE * typical) & (np.abs(centre - np.median(centre)) < _ALIKE * typical)
    return bool(is_alike.mean() > _ALIKE_SHARE)


def has_own_units(law: ColumnLaw, owners: Mapping[str, int]) -> bool:
    """Whether each column of a law has a scale of its own."""
    return bool(law.powers) and all(owners.get(name) == COLUMNS for name in law.powers)


def choose_units(
    laws: Sequence[ColumnLaw],
    summary: ColumnSummary,
    owners: Mapping[str, int],
    known_offsets: tuple[Array | None, Array | None],
    symmetric: bool,
) -> Units:
    """Return the origins and the units. A constant column gets the unit 0, which takes it out of the fit."""
    origin, unit, common = np.zeros(len(summary.entries)), np.ones(len(summary.entries)), 1.0
    of_rows, of_columns = known_offsets
    # Known offsets of the rows are added to every column, so the user has put all columns in one unit.
    is_tied = of_rows is not None and bool(of_rows.any())
    for law in laws:
        if not (here := law.columns & (summary.entries > 0)).any():
            continue
        count, centre, spread = summary.entries[here], summary.centre[here], summary.spread[here]
        moves = law.is_location and of_columns is None
        if not moves:
            spread = np.hypot(spread, centre - (0 if of_columns is None else of_columns[here]))
        if has_own_units(law, owners) and not is_tied:
            # A column with no entry can only be taken for a typical one.
            origin[law.columns], unit[law.columns] = np.median(centre) * moves, np.median(spread) or 1.0
            origin[here], unit[here] = centre * moves, spread
            continue
        typical = float(np.median(spread[spread > 0])) if spread.any() else float(centre.std())
        if law.powers and len(laws) == 1:
            common = unit[:] = typical or 1.0
        if moves:
            middle = np.median(centre)
            origin[law.columns] = middle
            if not symmetric:
                is_constant = (spread == 0) & (count >= _FEW) & spread.any() & bool(law.powers) & (not is_tied)
                origin[here] = np.where(is_constant | (np.abs(centre - middle) > _FAR * typical), centre, middle)
                unit[here] *= ~is_constant
    if not unit[summary.entries > 0].any() and summary.entries.any():
        raise InputError("Every column of the data is constant, so there is nothing to fit.")
    return Units(origin, unit, common)


def offsets_in_units(known: tuple[Array | None, Array | None], units: Units) -> tuple[Array | None, Array | None]:
    """Return known offsets as the fit sees them."""
    of_rows, of_columns = known[ROWS], known[COLUMNS]
    return (
        None if of_rows is None else of_rows / units.common,
        None if of_columns is None else of_columns / np.where(units.unit > 0, units.unit, np.inf),
    )
