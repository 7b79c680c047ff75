"""The values of a channel's parameters at which its information is greatest.

For the quantiser ``sign(z + w - t) + sign(z + w) + sign(z + w + t)``, that is the threshold t = 0.9816. The search
scans the ranges and climbs from the best points (`numerics/maximum.py`), along a fast route of `study.py` if there is
one. The information that is reported comes from a fresh derivation at the best point.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from symlr.compiled.tuning.study import AGREEMENT, ParameterStudy, Point, Row, as_floats, in_words
from symlr.errors import InputError, UndecidedError, warn
from symlr.numerics.maximum import Box, UnboundedError, boxes, maximum
from symlr.protocols import Array

_SCANNED, _SCANNED_AFRESH = 256, 24  # points for each dimension, by a fast route and by fresh derivations
_EDGE = 1e-6  # the share of its range within which a best value is at an end
_POLE_AT_ZERO = 1e-12  # a search for a pole at zero ends within this


class _Maximum(NamedTuple):
    """The best point of a search, and log I there."""

    point: Point
    log: float


def maximise(study: ParameterStudy, lo: Array, hi: Array) -> tuple[dict[str, float], Row]:
    """Return the best value of each parameter within its range, whose ends may be infinite, and the results there."""
    searched = boxes(lo, hi)
    try:
        found = _search(study, searched)
    except UnboundedError as error:
        places = np.where(np.abs(error.place) < _POLE_AT_ZERO * np.minimum(hi - lo, 1), 0, error.place)
        raise InputError(
            f"The information grows without bound near {in_words(study.exact_point(places))}, so it has no greatest "
            "value. Choose ranges that keep away from there."
        ) from None
    if not found:
        more = "" if study.transform is None else ", of which the transform keeps some information"
        raise InputError(f"Nowhere within these ranges does the channel meet its assumptions and have an index{more}.")
    best = max(found, key=lambda each: each.log)
    _require_fall_towards_infinity(study, best, searched[0], np.isinf([lo, hi]))
    row = _results_at(study, best)
    values = {name: float(value) for name, value in best.point.items()}
    for (name, value), least, most in zip(values.items(), lo, hi, strict=True):
        if min(value - least, most - value) <= _EDGE * min(most / 2 - least / 2, abs(value) or 1):
            warn(f"The best {name} is at an end of its range, {value:g}. A wider range may hold a better one.")
    return values, row


def _results_at(study: ParameterStudy, best: _Maximum) -> Row:
    """Derive afresh, unless the point is too extreme for the checks. Only a fast route can have led to such a one."""
    if not study.is_beyond_checks(best.log):
        with suppress(UndecidedError):
            return study.fresh_row(best.point)
    return study.row_from_log(best.log)


def _search(study: ParameterStudy, searched: list[Box]) -> list[_Maximum]:
    """Climb by a fast route if there is one that no fresh derivation contradicts, and else by fresh derivations."""
    if study.transform is None:
        peaks = [_climb(study, box, is_fast=True) for box in searched]
        confirmed = [peak for peak in peaks if peak and not study.contradicts(*peak)]
        if confirmed:
            return confirmed
    peaks = [_climb(study, box, is_fast=False) for box in searched]
    return [peak for peak in peaks if peak]


def _require_fall_towards_infinity(study: ParameterStudy, best: _Maximum, box: Box, is_infinite: Array) -> None:
    """Refuse a best point that is no better than the place where the search of an infinite range stopped."""
    for side, axis in np.argwhere(is_infinite):
        values = as_floats(best.point)
        values[axis] = (box.lo, box.hi)[side][axis]
        if not study.admits(values[None])[0]:
            continue
        (far,) = study.fast_logs(values[None])
        if not np.isfinite(far):
            far = study.fresh_log(values)
        if far >= best.log - AGREEMENT * (1 + abs(best.log)):
            raise InputError(
                f"The information does not fall as {study.names[axis]} goes towards {'-+'[side]}infinity (it was "
                f"followed to {values[axis]:g}), so no value is the best. Give that range a finite end."
            )


def _climb(study: ParameterStudy, box: Box, *, is_fast: bool) -> _Maximum | None:
    """Return the best point of a box; None if no point is admitted, or if a fast route is wanted and there is none."""
    scanned = box.scan(_SCANNED if is_fast else _SCANNED_AFRESH)
    points = box.point(scanned)
    admitted = points[study.admits(points)]
    is_exceptional = study.is_exceptional(admitted)
    if is_exceptional.any():
        study.fresh_log(admitted[is_exceptional][0])  # raises an error if the information is infinite there
    route = None
    if is_fast:
        route = study.fast_route(admitted[~is_exceptional])
        if route is None:
            return None

    def objective(numbers: Array) -> Array:
        """Return log I, and minus infinity where there is none."""
        logs, allowed = np.full(len(numbers), -np.inf), study.admits(numbers)
        if route and allowed.any():
            logs[allowed] = route(*study.columns(numbers[allowed]))
        else:
            logs[allowed] = [study.fresh_log(values) for values in numbers[allowed]]
        if (logs == np.inf).any():
            raise UnboundedError(numbers[logs == np.inf][0])
        return np.where(np.isnan(logs), -np.inf, logs)

    best = maximum(objective, box, scanned)
    if best is None:
        return None
    point = study.exact_point(best)
    return _Maximum(point, float(objective(as_floats(point)[None])[0]))
