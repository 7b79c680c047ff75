"""A channel's information I as a function of its parameters.

For ``z + w - a*sin(w)`` the derivation gives I = (1 - a)². That is a *fast route*: it takes a thousand values of a at
once. But it fails at a = 1, where the index jumps to 3 and I is 1/36. A *fresh derivation*, with the number in place of
the parameter, is always right, and takes far longer. So a fast route serves only where the general
formulas hold, and only if fresh derivations confirm it at the least and the greatest of the values. Everything is in
log I, since I itself may leave the range of floats.
"""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy as sp

from symlr.compiled.tuning.null_information import NullInformation, Route
from symlr.errors import InputError, IrregularChannelError, SymlrError, UndecidedError, warn
from symlr.language.guard import substitute
from symlr.language.symbols import parameters_of
from symlr.numerics.fractions import short_fraction
from symlr.precise.context import Real, mp
from symlr.progress import progress
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.fisher.borderline import is_borderline
from symlr.symbolic.fisher.checks import InfiniteInformationError
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.fisher.transform import TransformMoments
from symlr.symbolic.limits.deadline import working
from symlr.symbolic.probe import Probe

AGREEMENT = 1e-7  # in log I, between a fast route and a fresh derivation
_PLACE = 1e-9  # relative accuracy of the fraction that stands for the best value
_HUGE = 1e50  # a fresh derivation cannot be checked at values beyond this, so they say nothing of a fast route
# The log I between which a closed form is held against fresh derivations. Their checks fail where every outcome but
# one has a chance below the least float, and they sum for minutes over a count whose mean is in the millions.
_CHECKED_LOGS = math.log(sys.float_info.min), math.log(1e5)
RESULTS = ("index", "information", "efficiency")

Point = Mapping[str, sp.Expr]  # an exact value for each parameter, by name
Row = dict[str, float | None]  # the `RESULTS` at a point


class _Derived(NamedTuple):
    """What a fresh derivation finds."""

    order: int | None  # the index; None for a channel that has none
    information: Real | None  # None with no index, unless that is because the information is infinite
    kept: Real | None = None  # the part of it that the transform keeps


class ParameterStudy:
    """A channel, perhaps followed by a transform f, as a function of the parameters with these `names`.

    With a transform, the information is the part that it keeps: E[f S]²/Var f. An argument called `numbers` has a row
    for each point, and a column for each name. `seconds` and `max_order` bound each fresh derivation.
    """

    def __init__(
        self, analysis: Analysis, names: Sequence[str], transform: sp.Expr | None, seconds: float, max_order: int
    ) -> None:
        self.names, self.transform, self.index = list(names), transform, analysis.derivation.index
        self._analysis, self._seconds, self._max_order = analysis, seconds, max_order
        self._own = [symbol.name for symbol in analysis.derivation.statement.parameters]  # not the transform's
        self._null = NullInformation(analysis) if self._own else None
        self._derivations: dict[tuple[sp.Expr, ...], Derivation] = {}

    def table(self, grids: Sequence[Sequence[sp.Expr]]) -> list[Row]:
        """Return the values and the results for each combination of the grids, which are in the order of the names."""
        points = [dict(zip(self.names, values, strict=True)) for values in product(*grids)]
        float_grids = [[float(value) for value in grid] for grid in grids]
        numbers = np.array(list(product(*float_grids)))
        refused = np.flatnonzero(~self.admits(numbers))
        if refused.size:
            self._afresh(points[refused[0]])  # raises the error that names the broken assumption, before any long work
        rows, logs = [], self.fast_logs(numbers)
        with progress("deriving at each point", total=len(points)) as task:
            for values, point, log in zip(numbers.tolist(), points, logs, strict=True):
                results = self.row_from_log(log) if np.isfinite(log) else self._row_or_blank(point)
                rows.append(dict(zip(self.names, values, strict=True)) | results)
                task.advance()
        return rows

    def columns(self, numbers: Array) -> list[Array]:
        """Return the arguments of a fast route: the values of each of the channel's own parameters."""
        return [numbers[:, self.names.index(name)] for name in self._own]

    def admits(self, numbers: Array) -> Array:
        """Return whether each point meets the channel's assumptions, such as a positive scale."""
        if self._null is None:
            return np.ones(len(numbers), bool)
        return self._null.admits(*self.columns(numbers))

    def is_exceptional(self, numbers: Array) -> Array:
        """Return whether the general formulas fail at each point: the index changes, or I is infinite."""
        if not (self._null and len(numbers)):
            return np.zeros(len(numbers), bool)
        with working(self._seconds, "looking for special values"):
            return self._null.is_special(*self.columns(numbers)) | self._null.diverges(*self.columns(numbers))

    def fast_logs(self, numbers: Array) -> Array:
        """Return log I at each point, or nan where it takes a fresh derivation."""
        logs, general = np.full(len(numbers), np.nan), ~self.is_exceptional(numbers)
        if self.transform is None and (route := self.fast_route(numbers[general])):
            with suppress(UndecidedError), working(self._seconds, "evaluating the information"):
                logs[general] = route(*self.columns(numbers[general]))
        return logs

    def fast_route(self, numbers: Array) -> Route | None:
        """Return the quickest route that agrees with fresh derivations at the least and the greatest of the values."""
        assert self._null is not None
        if not len(numbers):
            return None
        is_moderate = (np.abs(numbers) < _HUGE).all(axis=1)
        if is_moderate.any():
            numbers = numbers[is_moderate]
        extremes = np.unique([numbers.argmin(axis=0), numbers.argmax(axis=0)])
        points = [self.exact_point(values) for values in numbers[extremes]]
        ends = np.array([as_floats(point) for point in points])  # next to a pole, even that rounding shows
        for route in self._null.routes():
            with suppress(UndecidedError):
                with working(self._seconds, "evaluating the information"):
                    logs = route(*self.columns(ends))
                if not any(map(self.contradicts, points, logs)):
                    return route
        return None

    def is_beyond_checks(self, log: float) -> bool:
        """Return whether this log I is the value of a closed form, and too extreme to be derived afresh."""
        is_extreme = math.isfinite(log) and not _CHECKED_LOGS[0] < log < _CHECKED_LOGS[1]
        return is_extreme and self.transform is None and is_closed(self._analysis.information)

    def contradicts(self, point: Point, log: float) -> bool:
        """Return whether a fresh derivation finds another log I than this. One that cannot decide does not."""
        if self.is_beyond_checks(log):
            return False
        try:
            found = self._afresh(point).information
        except UndecidedError:
            return False
        return found is None or not abs(mp.log(found) - log) < AGREEMENT * (1 + abs(log))

    def exact_point(self, values: Sequence[float] | Array) -> Point:
        """Return short fractions for floats: with long ones, exact algebra stalls."""
        fractions = (short_fraction(value, _PLACE * abs(value)) for value in values)
        return dict(zip(self.names, map(sp.Rational, fractions), strict=True))

    def fresh_log(self, values: Array) -> float:
        """Return log I; minus infinity if the index is not the general one, so that I has another meaning."""
        point = self.exact_point(values)
        order, information, kept = self._afresh(point)
        if information == mp.inf:
            raise InputError(f"At {in_words(point)} the information is infinite, so it has no greatest value.")
        value = information if self.transform is None else kept
        if value is None or order != self.index:
            return -np.inf
        return float(mp.log(value))

    def row_from_log(self, log: float) -> Row:
        """Return the results at a point where a fast route gave this log I."""
        if abs(log) < -math.log(sys.float_info.min):
            return {"index": self.index, "information": math.exp(log)}
        return {"index": self.index, "information": _as_float(mp.exp(log))}

    def fresh_row(self, point: Point) -> Row:
        """Return the results of a fresh derivation."""
        order, information, kept = self._afresh(point)
        if self.transform is None:
            return {"index": order, "information": information and _as_float(information)}
        if kept is None:
            return {"index": order, "information": None, "efficiency": None}
        return {"index": order, "information": _as_float(kept), "efficiency": min(float(kept / information), 1.0)}

    def _row_or_blank(self, point: Point) -> Row:
        """Return a row, or an empty one if it cannot be verified. One that runs out of time ends the sweep."""
        start = time.monotonic()
        try:
            return self.fresh_row(point)
        except UndecidedError as error:
            if time.monotonic() - start >= self._seconds:
                raise
            warn(f"{error} That row is left empty.")
            return dict.fromkeys(RESULTS[:2] if self.transform is None else RESULTS)

    def _afresh(self, point: Point) -> _Derived:
        """Derive at a point. A channel that has no index there is a result, and any other error names the point."""
        try:
            with working(self._seconds, "deriving the channel"):
                derivation = self._derivation(point)
                kept = None if self.transform is None else _kept(derivation, _at(self.transform, point))
                return _Derived(derivation.index, derivation.information, kept)
        except InfiniteInformationError:
            return _Derived(None, mp.inf)
        except IrregularChannelError:
            return _Derived(None, None)
        except SymlrError as error:
            error.args = (f"At {in_words(point)}: {error}",)
            raise

    def _derivation(self, point: Point) -> Derivation:
        """Derive at the point. Values go into the formulas only where those degenerate: 1.2345**0.6789 stalls sympy."""
        statement = self._analysis.derivation.typed
        values = {symbol: point[symbol.name] for symbol in statement.parameters}
        if (key := tuple(values.values())) not in self._derivations:
            numbers = np.array([[float(point[name]) for name in self.names]])
            is_special = self._null and self._null.is_special(*self.columns(numbers))[0]
            if is_special or not self.admits(numbers)[0] or not all(value.is_Rational for value in key):
                statement, values = statement.subs(values), {}
            derivation = Derivation(statement, Probe(values), self._max_order)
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


def _as_float(information: Real) -> float:
    """Return the nearest float, and say so if that is infinity or zero only for want of range."""
    if 0 < information < mp.inf and not sys.float_info.min <= information <= sys.float_info.max:
        warn("Some information is finite and positive, but beyond the range of floats. It is rounded to inf or to 0.")
        return math.inf if information > 1 else 0.0
    return float(information)


def as_floats(point: Point) -> Array:
    """Return the values of a point, in the order of its names."""
    return np.array([float(value) for value in point.values()])


def _at(transform: sp.Expr, point: Point) -> sp.Expr:
    return substitute(transform, {symbol: point[symbol.name] for symbol in parameters_of(transform)})


def in_words(point: Point) -> str:
    """Return a point as a message shows it."""
    return ", ".join(f"{name} = {float(value):g}" for name, value in point.items())
