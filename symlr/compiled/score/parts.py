"""One case of a function of y on arrays: a formula on an interval, or the values on a lattice of atoms.

On an interval each entry takes the first of these routes that is right for it.

1. The formula as it is written, inside its trusted range (`trust.py`). Nearly all data fall there, and it costs
   no more than the formula. Entries in float32 that it cannot serve are tried again in float64.
2. The formula as `Stable` rewrites it, unless `Stable` finds that the entry's terms cancel. This serves the tails.
3. A table made from mpmath (`table.py`). It serves what is left, and all of a formula that holds an implicit root, a
   sum or an integral.

The normal hazard is 0/0 as written from y = 39 on. The first value here takes route 1, and the second route 2:

>>> hazard = sp.sqrt(2 / sp.pi) * sp.exp(-(y**2) / 2) / (1 - sp.erf(y / sp.sqrt(2)))
>>> function = CompiledPiece(Piece(-sp.oo, sp.oo, hazard), bulk=[-1.0, 0.1, 1.0], scale=1.0, scope=Scope())
>>> function(np.array([0.0, 100.0])).round(4).tolist()
[0.7979, 100.01]
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import DTypeLike

from symlr.compiled.formula import ArrayFormula, Exact, NotVectorisableError
from symlr.compiled.score.table import Axis, Interpolant
from symlr.compiled.score.trust import EMPTY, Reference, probes, trusted_range
from symlr.compiled.stable.function import Stable
from symlr.compiled.support import LatticeSupport, picklable, rounded_end
from symlr.language.symbols import y
from symlr.numerics.entrywise import once_each
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece

_DOUBLE, _SINGLE = np.dtype(np.float64), np.dtype(np.float32)
_TOLERANCES = {_DOUBLE: 1e-10, _SINGLE: 2e-5}  # the relative error up to which a formula is trusted
_FLOORS = {_DOUBLE: 0.01, _SINGLE: 1.0}  # in units of the scale: for a smaller value the error is that of this one
_LEAST_NORMAL = 1e-290  # a floor that excuses only values which are about to underflow
_STORED_STEPS = 1 << 10  # on each side of a lattice's centre, whose values are kept in an array
_WORTH_A_TABLE = 200  # distinct steps beyond those in one call: about as many values as a table takes
_NOT_SMOOTH = sp.Piecewise, sp.floor, sp.ceiling, sp.Mod, sp.KroneckerDelta, sp.Sum  # in the number of a step


class CompiledPiece:
    """A formula in y on an interval, right to about ten digits in float64 and to five in float32.

    Parameters
    ----------
    bulk
        Typical values of y. Those outside the interval are ignored.
    scale
        The typical size of the function. Where it is far smaller, as near a zero, its error may be absolute.
    keeps_small_values
        Whether to hold a formula to its relative digits even there. Only the table may then have an absolute error.

    Attributes
    ----------
    expression, lo, hi, bulk
        The formula, the ends of the interval as floats, and the typical values within it.
    axis, exact, table
        The coordinate that stretches the interval, the formula in mpmath, and the table made from that.
    """

    def __init__(
        self, piece: Piece, bulk: Sequence[float], scale: float, scope: Scope, keeps_small_values: bool = False
    ) -> None:
        self.expression, self._scope = piece.formula, picklable(scope)
        self.lo, self.hi = rounded_end(piece.lo, +1, scope), rounded_end(piece.hi, -1, scope)
        typical = [value for value in sorted(bulk) if self.lo < value < self.hi]
        self.bulk = np.array(typical or [_somewhere(self.lo, self.hi)])
        low, centre, high = np.quantile(self.bulk, [0.25, 0.5, 0.75], method="nearest")
        self.axis = Axis(self.lo, self.hi, float(centre), float(high - low) / 2 or 1.0)
        self.exact = Reference(piece.formula, self.axis, scope)
        self.table = Interpolant(self.exact, self.axis, _FLOORS[_DOUBLE] * scale)

        self._formula_scale = _LEAST_NORMAL if keeps_small_values else scale
        self._probes = probes(piece.formula, self.axis, list(self.bulk), scope)
        self._truths: dict[np.dtype[Any], Array] = {}  # at the probes, as each type rounds them
        self._trusted: dict[np.dtype[Any], tuple[float, float]] = {}
        self._rewritten: tuple[Stable, float, float] | None = None  # the stable form, and its trusted range
        self._as_written: ArrayFormula | None = None
        with suppress(NotVectorisableError):
            self._as_written = ArrayFormula([piece.formula], [y], scope)

    def __call__(self, values: Array) -> Array:
        """Return the function at an array of floats in the interval; nan where a value is."""
        result = self.quickly(values)
        if result is not None:
            return result
        values = self.inside(values)
        lo, hi = self.trusted(values.dtype)
        if self._as_written is None or lo > hi:
            result = np.full(values.shape, np.nan)
        else:
            result = self._as_written.first(values).astype(np.float64)
        is_left = ((values < lo) | (values > hi) | ~np.isfinite(result)) & ~np.isnan(values)
        if is_left.any():
            next_route = self if values.dtype == _SINGLE else self._rewritten_or_tabulated
            result[is_left] = next_route(values[is_left].astype(np.float64, copy=False))
        return result

    def quickly(self, values: Array) -> Array | None:
        """Return the formula as written if it is right at every one of the values, which may be any floats."""
        lo, hi = self.trusted(values.dtype)
        if self._as_written is None or not (values.size and lo <= values.min() and values.max() <= hi):
            return None
        result = self._as_written.first(values)
        return result if np.isfinite(result).all() else None

    def _rewritten_or_tabulated(self, values: Array) -> Array:
        """Return the function at a flat float64 array, by the second route or the third."""
        if self._as_written is None:  # `Stable` would work out its roots, sums or integrals at each entry
            return self.table(values)
        if self._rewritten is None:
            self._rewritten = self._rewrite()
        stable, lo, hi = self._rewritten
        result = np.where((values >= lo) & (values <= hi), stable.in_floats(values), np.nan)
        is_left = np.isnan(result)
        if is_left.any():
            result[is_left] = self.table(values[is_left])
        return result

    def _rewrite(self) -> tuple[Stable, float, float]:
        """Return the stable form and its own trusted range, since it does not see every way of losing digits."""
        stable = Stable(self.expression, [y], self._scope, floor=_FLOORS[_DOUBLE] * self._formula_scale)
        lo, hi = self.trusted(_DOUBLE)

        def where_needed(points: Array) -> Array:
            """Pass the probes that the first route serves. At a zero among them `Stable` may well be unsure."""
            return np.where((points >= lo) & (points <= hi), self._truth(_DOUBLE), stable.in_floats(points))

        return stable, *self._range_of(where_needed, _DOUBLE)

    def trusted(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        """Return the range in which the formula as written is accurate in this type; it may be `EMPTY`."""
        if self._as_written is None:
            return EMPTY
        if dtype not in self._trusted:
            self._trusted[dtype] = self._range_of(self._as_written.first, dtype)
        return self._trusted[dtype]

    def _range_of(self, function: Callable[[Array], Array], dtype: np.dtype[Any]) -> tuple[float, float]:
        points, floor = self.probes(dtype), _FLOORS[dtype] * self._formula_scale
        return trusted_range(function, points, self._truth(dtype), self.axis.centre, _TOLERANCES[dtype], floor)

    def _truth(self, dtype: np.dtype[Any]) -> Array:
        if dtype not in self._truths:
            self._truths[dtype] = self.exact(self.probes(dtype).tolist())
        return self._truths[dtype]

    def probes(self, dtype: DTypeLike) -> Array:
        """Return the rising points of the interval at which a formula for it is put to the test."""
        with np.errstate(all="ignore"):
            return np.unique(self.inside(self._probes.astype(dtype)))

    def values_at(self, positions: Sequence[float]) -> Array:
        """Return the exact values at some positions on the axis."""
        return self.table.exactly_at(positions)

    def inside(self, values: Array) -> Array:
        """Move values on or past an end to the nearest float within, as is needed when tanh saturates.

        Next to an end at zero that is the least normal float, since the smaller ones have few digits.
        """
        kind, tiny = values.dtype.type, np.finfo(values.dtype).tiny
        with np.errstate(all="ignore"):
            least = tiny if self.lo == 0 else np.nextafter(kind(self.lo), kind(np.inf))
            greatest = -tiny if self.hi == 0 else np.nextafter(kind(self.hi), kind(-np.inf))
        return np.clip(values, least, greatest)


def _somewhere(lo: float, hi: float) -> float:
    """Return a point inside an interval that holds no typical value."""
    if np.isfinite(lo) and np.isfinite(hi):
        return (lo + hi) / 2
    if np.isfinite(lo):
        return lo + 1 + abs(lo)
    if np.isfinite(hi):
        return hi - 1 - abs(hi)
    return 0.0


class LatticeValues:
    """A function on a lattice of atoms, by the number of the step. Each value is computed in mpmath, once.

    Counts mostly take few distinct values however many they are, so no float formula is needed. But a heavy tail or a
    fine lattice gives thousands. So far from the centre a formula that is smooth between the steps is tabulated.

    Attributes
    ----------
    lattice, support
        The lattice in symbols, and in numbers.
    first, last
        Its first and last steps, which may be infinite.
    centre, radius
        The median of the typical steps, and their greatest distance from it.
    """

    def __init__(self, lattice: Lattice, bulk: Sequence[float], scale: float, scope: Scope) -> None:
        self.lattice, self.support = lattice, LatticeSupport(lattice, (), scope)
        self.first, self.last = map(float, self.support.ends())
        by_step = replace_free(lattice.formula, {y: lattice.value, lattice.index: lattice.counter})
        self._exact = Exact(by_step, [lattice.counter], scope)
        typical = self.support.nearest(np.array(bulk, float))
        self.centre = float(np.clip(0, self.first, self.last))
        if typical.size:
            self.centre = float(np.clip(np.rint(np.median(typical)), self.first, self.last))
        self.radius = float(np.abs(typical - self.centre).max(initial=1))
        self._near = np.full(2 * _STORED_STEPS + 1, np.nan)  # nan until it is computed
        self._far: dict[float, float] = {}  # the values beyond those, unless there is a table
        self._table: Interpolant | None = None
        if not by_step.has(*_NOT_SMOOTH):
            axis = Axis(self.first - 0.5, self.last + 0.5, self.centre, self.radius)
            self._table = Interpolant(self._exact, axis, _FLOORS[_DOUBLE] * scale)

    def outputs(self, steps: Array) -> Array:
        """Return the atom of each step."""
        return self.support.outputs(steps)

    def __call__(self, steps: Array) -> Array:
        """Return the function at whole numbers, given as floats."""
        offsets = steps - self.centre
        is_far = np.abs(offsets) > _STORED_STEPS
        slots = np.where(is_far, 0, offsets).astype(np.intp) + _STORED_STEPS
        result = self._near[slots]
        if np.isnan(result).any():
            missing = np.unique(slots[np.isnan(result) & ~is_far])
            self._near[missing] = self._exact((missing - _STORED_STEPS + self.centre).tolist())
            result = self._near[slots]
        if is_far.any():
            result[is_far] = once_each(self._far_values, steps[is_far])
        return result

    def _far_values(self, steps: Array) -> Array:
        """Return the function at distinct steps beyond the stored ones."""
        if self._table is not None and steps.size > _WORTH_A_TABLE:
            return self._table(steps)
        new = list(set(steps.tolist()) - self._far.keys())
        self._far.update(zip(new, self._exact(new), strict=True))
        return np.array([self._far[step] for step in steps.tolist()])
