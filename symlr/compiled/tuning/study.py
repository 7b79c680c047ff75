"""Designing a channel: its information as its parameters vary, and where that is greatest."""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import sympy as sp

from symlr.api.arguments import MAX_GRID, grid_items, real, short_fraction
from symlr.api.engine import Engine
from symlr.api.table import Fields, keeps_warnings
from symlr.api.tuning import Sweep
from symlr.compiled.null_information import NullInformation, Route
from symlr.errors import InputError, IrregularChannelError, SymlrError, UndecidedError, warn
from symlr.language.guard import substitute
from symlr.language.reading import Formula, read_expression
from symlr.language.symbols import parameters_of, y
from symlr.language.tokens import plain_name
from symlr.numerics.maximum import Box, UnboundedError, boxes, maximum
from symlr.precise.context import Real, mp
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.fisher.borderline import is_borderline
from symlr.symbolic.fisher.checks import InfiniteInformationError
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.transform import TransformMoments
from symlr.symbolic.probe import Probe

if TYPE_CHECKING:
    pass

MAX_DIMENSION = 6  # parameters that are maximised together
_AGREEMENT = 1e-7  # in log I, between a fast route and a fresh derivation
_SCANNED, _SCANNED_AFRESH = 256, 24  # points for each dimension, by a fast route and by fresh derivations
_PLACE = 1e-9  # relative accuracy of the fraction that stands for the best value
_EDGE = 1e-6  # the share of its range within which a best value is at an end
_HUGE = 1e50  # a fresh derivation cannot be checked at values beyond this, so they say nothing of a fast route
# The log I between which a closed form is held against fresh derivations. Their checks fail where every outcome but
# one has a chance below the least float, and they sum for minutes over a count whose mean is in the millions.
_CHECKED_LOGS = math.log(sys.float_info.min), math.log(1e5)
_POLE_AT_ZERO = 1e-12  # a search for a pole at zero ends within this
_INFINITIES = {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "oo")}
_RESULTS = ("index", "information", "efficiency")

Point = Mapping[str, sp.Expr]


class _Derived(NamedTuple):
    """What a fresh derivation finds. Both are None for a channel with no index."""

    order: int | None
    information: Real | None
    kept: Real | None = None  # by the transform


class _Summit(NamedTuple):
    """The best point of a search, and log I there."""

    point: Point
    log: float


class ParameterStudy:
    """A channel, perhaps followed by a transform f, as a function of the parameters that the user names.

    With a transform, the information is the part that it keeps: E[f S]²/Var f.
    """

    def __init__(self, engine: Engine, given: Mapping[str | sp.Symbol, object], transform: Formula) -> None:
        self._engine = engine
        self._transform = None if transform is None else read_expression(transform, "The transform", [y])
        self._own = [symbol.name for symbol in engine.derivation.statement.parameters]
        self._given = {plain_name(str(key).strip()): value for key, value in given.items()}
        self._require_all_named()
        self._names = list(self._given)
        self._null = NullInformation(engine.analysis) if self._own else None
        self._derivations: dict[tuple[sp.Expr, ...], Derivation] = {}

    def _require_all_named(self) -> None:
        extra = [] if self._transform is None else parameters_of(self._transform)
        free = list(dict.fromkeys([*self._own, *(symbol.name for symbol in extra)]))
        if not free:
            raise InputError("There is no free parameter to vary.")
        for name in self._given:
            if name not in free:
                raise InputError(f"There is no parameter {name!r}. The parameters are {', '.join(free)}.")
            if name in _RESULTS:
                raise InputError(f"{name} is also the name of a result. Give the parameter another.")
        for name in free:
            if name not in self._given:
                raise InputError(f"{name} needs a range too, or a value: subs({name}=...), or --set {name}=VALUE.")

    @keeps_warnings
    def vary(self) -> Sweep:
        """Return a row for each combination of the grids."""
        grids = [[_exact(item, name) for item in grid_items(grid, name)] for name, grid in self._given.items()]
        if (count := math.prod(map(len, grids))) > MAX_GRID:
            raise InputError(f"The grids have {count} combinations; the limit is {MAX_GRID}.")
        points = [dict(zip(self._names, values, strict=True)) for values in product(*grids)]
        numbers = np.array(list(product(*([float(value) for value in grid] for grid in grids))))
        for place in np.flatnonzero(~self._admits(numbers))[:1]:
            self._afresh(points[place])  # which says what is wrong with it
        logs, index = self._quickly(numbers), self._engine.derivation.index
        rows = [
            dict(zip(self._names, values, strict=True))
            | ({"index": index, "information": _from_log(log)} if np.isfinite(log) else self._tried(point))
            for values, point, log in zip(numbers.tolist(), points, logs, strict=True)
        ]
        return Sweep(rows, parameters=self._names)

    def maximize(self) -> Fields:
        """Return the best values within the ranges, with the information that a fresh derivation finds there."""
        if len(self._names) > MAX_DIMENSION:
            raise InputError(f"At most {MAX_DIMENSION} parameters are maximised together, not {len(self._names)}.")
        if whole := [s.name for s in self._engine.derivation.typed.parameters if s.is_integer]:
            raise InputError(f"{whole[0]} is a whole number. List its values with vary (--vary).")
        lo, hi = np.transpose([_range(ends, name) for name, ends in self._given.items()])
        searched = boxes(lo, hi)
        try:
            found = self._search(searched)
        except UnboundedError as error:
            places = np.where(np.abs(error.place) < _POLE_AT_ZERO * np.minimum(hi - lo, 1), 0, error.place)
            raise InputError(
                f"The information grows without bound near {_in_words(self._near(places))}, so it has no greatest "
                "value. Choose ranges that keep away from there."
            ) from None
        if not found:
            more = "" if self._transform is None else ", of which the transform keeps some information"
            raise InputError(
                f"Nowhere within these ranges does the channel meet its assumptions and have an index{more}."
            )
        point, log = max(found, key=lambda each: each.log)
        self._require_fall_towards_infinity(point, log, searched[0], np.isinf([lo, hi]))
        values = {name: float(value) for name, value in point.items()}
        row = None
        if not self._is_beyond_checks(log):
            with suppress(UndecidedError):  # at a size too extreme for the checks; only a fast route can have led there
                row = self._row(point)
        row = row or {"index": self._engine.derivation.index, "information": _from_log(log)}
        for (name, value), least, most in zip(values.items(), lo, hi, strict=True):
            if min(value - least, most - value) <= _EDGE * min(most / 2 - least / 2, abs(value) or 1):
                warn(f"The best {name} is at an end of its range, {value:g}. A wider range may hold a better one.")
        return Fields(parameters=values, **row)

    def _search(self, searched: list[Box]) -> list[_Summit]:
        """Climb by a fast route if there is one that no fresh derivation contradicts, and else by fresh derivations."""
        found = [self._climb(box, quickly=True) for box in searched] if self._transform is None else []
        confirmed = [peak for peak in found if peak and self._agrees(*peak) is not False]
        return confirmed or [peak for box in searched if (peak := self._climb(box, quickly=False))]

    def _require_fall_towards_infinity(self, point: Point, log: float, box: Box, is_infinite: Array) -> None:
        """Refuse a best point that is no better than the place where the search of an infinite range stopped."""
        for side, axis in np.argwhere(is_infinite):
            values = _floats(point)
            values[axis] = (box.lo, box.hi)[side][axis]
            if not self._admits(values[None])[0]:
                continue
            (far,) = self._quickly(values[None])
            if (far if np.isfinite(far) else self._log_afresh(values)) >= log - _AGREEMENT * (1 + abs(log)):
                raise InputError(
                    f"The information does not fall as {self._names[axis]} goes towards {'-+'[side]}infinity (it was "
                    f"followed to {values[axis]:g}), so no value is the best. Give that range a finite end."
                )

    def _climb(self, box: Box, *, quickly: bool) -> _Summit | None:
        scanned = box.scan(_SCANNED if quickly else _SCANNED_AFRESH)
        inside = (numbers := box.point(scanned))[self._admits(numbers)]
        for values in inside[self._is_exceptional(inside)][:1]:
            self._log_afresh(values)  # refuses a range in which the information is infinite
        route = self._route(inside[~self._is_exceptional(inside)]) if quickly else None
        if quickly and route is None:
            return None

        def objective(numbers: Array) -> Array:
            logs, allowed = np.full(len(numbers), -np.inf), self._admits(numbers)
            if route and allowed.any():
                logs[allowed] = route(*self._columns(numbers[allowed]))
            else:
                logs[allowed] = [self._log_afresh(values) for values in numbers[allowed]]
            for values in numbers[logs == np.inf][:1]:
                raise UnboundedError(values)
            return np.where(np.isnan(logs), -np.inf, logs)

        best = maximum(objective, box, scanned)
        if best is None:
            return None
        point = self._near(best)
        return _Summit(point, float(objective(_floats(point)[None])[0]))

    def _columns(self, numbers: Array) -> list[Array]:
        return [numbers[:, self._names.index(name)] for name in self._own]

    def _admits(self, numbers: Array) -> Array:
        return self._null.admits(*self._columns(numbers)) if self._null else np.ones(len(numbers), bool)

    def _is_exceptional(self, numbers: Array) -> Array:
        if not (self._null and len(numbers)):
            return np.zeros(len(numbers), bool)
        with self._engine.working("looking for special values"):
            return self._null.is_special(*self._columns(numbers)) | self._null.diverges(*self._columns(numbers))

    def _quickly(self, numbers: Array) -> Array:
        """Return log I at each row of values, or nan where it takes a fresh derivation."""
        logs, general = np.full(len(numbers), np.nan), ~self._is_exceptional(numbers)
        if self._transform is None and (route := self._route(numbers[general])):
            with suppress(UndecidedError), self._engine.working("evaluating the information"):
                logs[general] = route(*self._columns(numbers[general]))
        return logs

    def _route(self, numbers: Array) -> Route | None:
        """Return the quickest route that agrees with fresh derivations at the least and the greatest of the values."""
        assert self._null is not None
        if not len(numbers):
            return None
        if (is_moderate := (np.abs(numbers) < _HUGE).all(axis=1)).any():
            numbers = numbers[is_moderate]
        points = [self._near(values) for values in numbers[np.unique([numbers.argmin(axis=0), numbers.argmax(axis=0)])]]
        ends = np.array([_floats(point) for point in points])  # next to a pole, even that rounding shows
        for route in self._null.routes():
            with suppress(UndecidedError):
                with self._engine.working("evaluating the information"):
                    logs = route(*self._columns(ends))
                if False not in map(self._agrees, points, logs):
                    return route
        return None

    def _is_beyond_checks(self, log: float) -> bool:
        """Return whether this log I is the value of a closed form, and too extreme to be derived afresh."""
        is_extreme = math.isfinite(log) and not _CHECKED_LOGS[0] < log < _CHECKED_LOGS[1]
        return is_extreme and self._transform is None and is_closed(self._engine.analysis.information)

    def _agrees(self, point: Point, log: float) -> bool | None:
        """Return whether a fresh derivation finds this log I; None if it finds nothing."""
        if self._is_beyond_checks(log):
            return None
        try:
            found = self._afresh(point).information
        except UndecidedError:
            return None
        return found is not None and bool(abs(mp.log(found) - log) < _AGREEMENT * (1 + abs(log)))

    def _near(self, values: Sequence[float] | Array) -> Point:
        """Return short fractions for floats: with long ones, exact algebra stalls."""
        fractions = (short_fraction(value, _PLACE * abs(value)) for value in values)
        return dict(zip(self._names, map(sp.Rational, fractions), strict=True))

    def _log_afresh(self, values: Array) -> float:
        """Return log I; minus infinity if the index is not the general one, so that I has another meaning."""
        order, information, kept = self._afresh(point := self._near(values))
        if information == mp.inf:
            raise InputError(f"At {_in_words(point)} the information is infinite, so it has no greatest value.")
        value = information if self._transform is None else kept
        return float(mp.log(value)) if value is not None and order == self._engine.derivation.index else -np.inf

    def _row(self, point: Point) -> dict[str, float | None]:
        order, information, kept = self._afresh(point)
        if self._transform is None:
            return {"index": order, "information": information and _as_float(information)}
        share = None if kept is None else min(float(kept / information), 1.0)
        return {"index": order, "information": kept if kept is None else _as_float(kept), "efficiency": share}

    def _tried(self, point: Point) -> dict[str, float | None]:
        """Return a row, or an empty one if it cannot be verified. One that runs out of time ends the sweep."""
        start = time.monotonic()
        try:
            return self._row(point)
        except UndecidedError as error:
            if time.monotonic() - start >= self._engine.time_limit:
                raise
            warn(f"{error} That row is left empty.")
            return dict.fromkeys(_RESULTS[:2] if self._transform is None else _RESULTS)

    def _afresh(self, point: Point) -> _Derived:
        try:
            with self._engine.working("deriving the channel"):
                derivation = self._derivation(point)
                kept = None if self._transform is None else _kept(derivation, _at(self._transform, point))
                return _Derived(derivation.index, derivation.information, kept)
        except InfiniteInformationError:
            return _Derived(None, mp.inf)
        except IrregularChannelError:
            return _Derived(None, None)
        except SymlrError as error:
            error.args = (f"At {_in_words(point)}: {error}",)
            raise

    def _derivation(self, point: Point) -> Derivation:
        """Derive at the point. Values go into the formulas only where those degenerate: 1.2345**0.6789 stalls sympy."""
        statement = self._engine.derivation.typed
        values = {symbol: point[symbol.name] for symbol in statement.parameters}
        if (key := tuple(values.values())) not in self._derivations:
            numbers = np.array([[float(point[name]) for name in self._names]])
            is_special = self._null and self._null.is_special(*self._columns(numbers))[0]
            if is_special or not self._admits(numbers)[0] or not all(value.is_Rational for value in key):
                statement, values = statement.subs(values), {}
            derivation = Derivation(statement, Probe(values), self._engine.max_order)
            derivation.check()
            self._derivations = {key: derivation}  # one is enough, for a sweep of the transform alone
        return self._derivations[key]


def _kept(derivation: Derivation, transform: sp.Expr) -> Real | None:
    """Return E[f S]²/Var f, or zero where f has no fourth moment, since PCA then fails; None if it may."""
    moments = TransformMoments(derivation, transform)
    if is_borderline(derivation, moments):
        warn("At some values the transform only just lacks a fourth moment. Chance then decides, so they are left out.")
        return None
    if not moments.has_fourth_moment:
        warn("At some values the transform has no fourth moment. PCA then fails, so its information counts as 0.")
        return mp.zero
    gain = moments.gain(derivation.index)
    return gain**2 / moments.variance if gain else mp.zero


def _from_log(log: float) -> float:
    return math.exp(log) if abs(log) < -math.log(sys.float_info.min) else _as_float(mp.exp(log))


def _as_float(information: Real) -> float:
    """Return the nearest float, and say so if that is infinity or zero only for want of range."""
    if 0 < information < mp.inf and not sys.float_info.min <= information <= sys.float_info.max:
        warn("Some information is finite and positive, but beyond the range of floats. It is rounded to inf or to 0.")
        return math.inf if information > 1 else 0.0
    return float(information)


def _floats(point: Point) -> Array:
    return np.array([float(value) for value in point.values()])


def _at(transform: sp.Expr, point: Point) -> sp.Expr:
    return substitute(transform, {symbol: point[symbol.name] for symbol in parameters_of(transform)})


def _exact(item: object, name: str) -> sp.Expr:
    real(item, name)
    return item if isinstance(item, sp.Expr) else read_expression(item, name)


def _range(ends: object, name: str) -> tuple[float, float]:
    def end(item: object) -> float:
        return _INFINITIES.get(str(item).strip().lower()) or real(item, name)

    parts = ends.split(":") if isinstance(ends, str) else grid_items(ends, name)
    if len(parts) != 2 or (lo := end(parts[0])) >= (hi := end(parts[1])):
        raise InputError(f"{name} needs a range from its least to its greatest value, as in 0.1:3, not {ends!r}.")
    return lo, hi


def _in_words(point: Point) -> str:
    return ", ".join(f"{name} = {float(value):g}" for name, value in point.items())
