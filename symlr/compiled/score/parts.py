"""One case of a function of y on arrays: a continuous cell, or a lattice of atoms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import DTypeLike

from symlr.compiled.formula import ArrayFormula, Exact, NotVectorisableError
from symlr.compiled.score.table import Axis, Interpolant
from symlr.compiled.score.trust import EMPTY, Reference, probes, trusted_range
from symlr.compiled.support import StepFinder
from symlr.language.symbols import y
from symlr.precise.context import mp, precision
from symlr.precise.evaluate import PreciseFunction, Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.channel.law import Lattice
from symlr.symbolic.maps.smooth import Piece

_FEW = 32  # points that are cheaper to evaluate exactly than to build a table for
_TOLERANCES = {np.dtype(np.float64): (1e-10, 0.01), np.dtype(np.float32): (2e-5, 1.0)}  # relative; floor, of the scale


class CompiledCell:
    """A formula on an interval. It is used in floats only over the range where it was seen to match mpmath.

    Simplified formulas overflow or cancel in the tails, often without a nan to show for it. Outside the trusted
    range the next tier takes over: float32, then float64, then a table.
    """

    def __init__(self, piece: Piece, bulk: Sequence[float], scale: float, scope: Scope) -> None:
        self.expression, self.scale = piece.formula, scale
        self.lo, self.hi = _inward(piece.lo, 1, scope), _inward(piece.hi, -1, scope)
        self.bulk = np.array(
            [value for value in sorted(bulk) if self.lo < value < self.hi] or [_somewhere(self.lo, self.hi)]
        )
        low, centre, high = np.quantile(self.bulk, [0.25, 0.5, 0.75], method="nearest")
        self.axis = Axis(self.lo, self.hi, float(centre), float(high - low) / 2 or 1.0)
        self.exact = Reference(piece.formula, self.axis, scope)
        self._probes = probes(piece.formula, self.axis, list(self.bulk), scope)
        self.table = Interpolant(self.exact, self.axis, scale / 100)
        try:
            self._formula: ArrayFormula | None = ArrayFormula([piece.formula], [y], scope)
        except NotVectorisableError:
            self._formula = None
        self._trusted: dict[np.dtype[Any], tuple[float, float]] = {}

    def trusted(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        """Return the range in which the formula is accurate in this type; it may be empty."""
        if dtype not in self._trusted:
            self._trusted[dtype] = self._probe(dtype)
        return self._trusted[dtype]

    def _probe(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        formula, (relative, floor) = self._formula, _TOLERANCES[dtype]
        if formula is None:
            return EMPTY
        points = self.probes(dtype)
        truth = self.exact(points.tolist())
        return trusted_range(lambda v: formula(v)[0], points, truth, self.axis.centre, relative, floor * self.scale)

    def probes(self, dtype: DTypeLike) -> Array:
        """Return the rising points of the cell at which a formula for it is put to the test."""
        with np.errstate(all="ignore"):
            return np.unique(self.inside(self._probes.astype(dtype)))

    def values_at(self, positions: Sequence[float]) -> Array:
        """Return the exact values at some positions on the axis."""
        with precision():
            return self.exact([self.axis.point(position) for position in positions])

    def inside(self, values: Array) -> Array:
        """Move values on or past an end to the nearest float within, as is needed when tanh saturates."""
        kind, info = values.dtype.type, np.finfo(values.dtype)
        with np.errstate(all="ignore"):
            lo, hi = np.nextafter(kind(self.lo), kind(np.inf)), np.nextafter(kind(self.hi), kind(-np.inf))
        return np.clip(values, info.tiny if self.lo == 0 else lo, -info.tiny if self.hi == 0 else hi)

    def quickly(self, values: Array, least: float, greatest: float) -> Array | None:
        """Return the formula's values if all of them can be trusted."""
        lo, hi = self.trusted(values.dtype)
        if self._formula is None or not lo <= least <= greatest <= hi:
            return None
        (result,) = self._formula(values)
        return result if np.isfinite(result).all() else None

    def __call__(self, values: Array) -> Array:
        """Return the function at a flat array of values in the cell."""
        values = self.inside(values)
        lo, hi = self.trusted(values.dtype)
        if self._formula is None or lo > hi:
            return self._next_tier(values)
        (result,) = self._formula(values)
        doubtful = ~((values >= lo) & (values <= hi) & np.isfinite(result))
        if doubtful.any():
            result = result.astype(np.float64)
            result[doubtful] = self._next_tier(values[doubtful])
        return result

    def _next_tier(self, values: Array) -> Array:
        if values.dtype == np.float32:
            return self(values.astype(np.float64))
        return self.exact(values.tolist()) if values.size <= _FEW else self.table(values)


def _inward(end: sp.Expr, direction: int, scope: Scope) -> float:
    with precision():
        (value,) = PreciseFunction([end], (), scope)()
        rounded = float(value)
        outside = mp.isfinite(value) and direction * (rounded - value) < 0
    return float(np.nextafter(rounded, direction * np.inf)) if outside else rounded


def _somewhere(lo: float, hi: float) -> float:
    if np.isfinite(lo) and np.isfinite(hi):
        return (lo + hi) / 2
    return lo + 1 + abs(lo) if np.isfinite(lo) else hi - 1 - abs(hi) if np.isfinite(hi) else 0.0


class LatticeValues:
    """A function on a lattice of atoms: each step's value is computed exactly, once."""

    _REACH = 1 << 14  # steps on each side of the centre that are kept in an array

    def __init__(self, lattice: Lattice, bulk: Sequence[float], scope: Scope) -> None:
        self.lattice = lattice
        self._finder = StepFinder(lattice, scope)
        self.first, self.last, self.outputs = self._finder.first, self._finder.last, self._finder.outputs
        by_step = replace_free(lattice.formula, {y: lattice.value, lattice.index: lattice.counter})
        self.exact = Exact(by_step, [lattice.counter], scope)
        steps, _ = self._finder.nearest(np.array(bulk, float))
        self.centre = float(np.rint(np.median(steps))) if steps.size else float(np.clip(0, self.first, self.last))
        self.spread = float(np.abs(steps - self.centre).max(initial=1))  # of the typical steps
        self._near = np.full(2 * self._REACH + 1, np.nan)
        self._far: dict[float, float] = {}

    def locate(self, values: Array, rounding: float) -> tuple[Array, Array]:
        """Return the nearest step to each value, and whether the value is that step's."""
        steps, _, match = self._finder.locate(values, rounding)
        return steps, match

    def __call__(self, steps: Array) -> Array:
        """Return the function at whole numbers, given as floats."""
        offset = steps - self.centre
        far = np.abs(offset) > self._REACH
        slots = np.where(far, 0, offset).astype(np.intp) + self._REACH
        result = self._near[slots]
        if np.isnan(result).any():
            missing = np.unique(slots[np.isnan(result) & ~far])
            self._near[missing] = self.exact((missing - self._REACH + self.centre).tolist())
            result = self._near[slots]
        if far.any():
            new = list(set(steps[far].tolist()) - self._far.keys())
            self._far.update(zip(new, self.exact(new), strict=True))
            result[far] = [self._far[step] for step in steps[far].tolist()]
        return result
