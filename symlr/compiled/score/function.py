"""A function of the observation, such as the score, on arrays of any shape."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symlr.compiled.formula import Exact, constant
from symlr.compiled.score.parts import CompiledCell, LatticeValues
from symlr.compiled.support import CANCELLATION, is_rounded
from symlr.errors import InputError, UndecidedError, warn
from symlr.language.symbols import y
from symlr.precise.context import precision
from symlr.precise.evaluate import Scope
from symlr.protocols import Array
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.fisher.derivation import Derivation

BLOCK = 1 << 16  # entries at a time, so that temporaries stay in the cache
_ROUNDING = 4  # units in the last place by which a value may miss an atom or an edge


def real_array(values: ArrayLike, what: str) -> Array:
    """Return `values` as an array of real numbers, without copying one that already is. A masked entry is nan."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, real_array(values.filled(0), what))
    try:
        array = np.asarray(values)
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of real numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold real numbers, not {array.dtype}.")
    return array


def typical_outputs(derivation: Derivation) -> list[float]:
    """Return values of y spread over the bulk of every stratum."""
    probe, values = derivation.probe, []
    with precision():
        for stratum in derivation.strata:
            f = probe.function([stratum.output, stratum.weight], stratum.coordinate)
            points = [(*f(node), length) for node, length in stratum.nodes(probe, step=0.3)]
            heaviest = max(weight * length for _, weight, length in points)
            values += [float(value) for value, weight, length in points if weight * length >= heaviest * 1e-4]
    return values


class OutputFunction:
    """An entrywise function of y. It keeps the shape and float32, passes nan through, and is finite elsewhere.

    A value that the channel cannot produce is refused. Values in the `reachable` intervals are not, though the
    function has no case for them: they arise only under a signal. For the solvers, which clip it, they take the value
    at the nearest edge.
    """

    def __init__(
        self,
        cases: Cases,
        bulk: Sequence[float],
        scope: Scope,
        scale: float | None = None,
        reachable: Cases | None = None,
    ) -> None:
        if scale is None:
            sizes = np.abs(Exact(cases.piecewise(), [y], scope)(bulk[:: 1 + len(bulk) // 12]))
            scale = float(np.median(sizes[np.isfinite(sizes)])) if np.isfinite(sizes).any() else 0.0
        self.bulk, self.scale = bulk, scale  # typical values of y, and the function's size there
        self.cells = [CompiledCell(piece, bulk, scale, scope) for piece in cases.pieces]
        self.steps = [LatticeValues(lattice, bulk, scope) for lattice in cases.lattices]
        self.atoms = [
            (constant(value, scope), constant(formula.xreplace({y: value}), scope)) for value, formula in cases.atoms
        ]
        self._typical = float(np.median(np.abs(bulk)))
        self._reachable = (
            [(constant(p.lo, scope), constant(p.hi, scope)) for p in reachable.pieces] if reachable else []
        )
        self._reachable += [(constant(atom.value, scope),) * 2 for atom in reachable.atoms] if reachable else []
        self._support = _describe(cases)
        self._withholds = False

    def for_users(self, strict: bool) -> "OutputFunction":
        """Return the same function, except that a value with no case of its own is refused, or else gives nan."""
        twin = copy(self)
        twin._reachable, twin._withholds = [] if strict else self._reachable, True
        return twin

    def __call__(self, values: ArrayLike, /) -> Array:
        """Return the function at each value."""
        array = real_array(values, "The data")
        dtype = np.dtype(np.float32 if array.dtype.kind == "f" and array.itemsize == 4 else np.float64)
        coarsest: np.dtype[Any] = array.dtype if array.dtype.kind == "f" and array.itemsize < 8 else np.dtype(float)
        rounding = _ROUNDING * float(np.finfo(coarsest).eps)
        flat = array.reshape(-1)
        if 0 < flat.size <= 2 * BLOCK:
            result = self._block(flat.astype(dtype, copy=False), rounding)
            result = result.copy() if np.may_share_memory(result, array) else result
        else:
            result = np.empty(flat.size, dtype)
            for start in range(0, flat.size, BLOCK):
                result[start : start + BLOCK] = self._block(
                    flat[start : start + BLOCK].astype(dtype, copy=False), rounding
                )
        return result.reshape(array.shape)[()]

    def _block(self, values: Array, rounding: float) -> Array:
        if len(self.cells) == 1 and not (self.atoms or self.steps):
            result = self.cells[0].quickly(values, float(values.min()), float(values.max()))
            if result is not None:
                return result.astype(values.dtype, copy=False)
        out, left = np.full(values.shape, np.nan), np.isfinite(values)
        for value, there in self.atoms:
            match = is_rounded(values, value, rounding) if value else values == 0
            np.copyto(out, there, where=match)
            left &= ~match
        for steps in self.steps:
            numbers, match = steps.locate(values, rounding)
            match &= left  # far steps round to their limit, which may be an atom
            out[match] = steps(numbers[match])
            left &= ~match
        for slack in (0.0, rounding):  # first the values inside a cell, then those that rounding put outside
            for cell in self.cells if left.any() else ():
                lo, hi = (
                    e + s * slack * max(abs(e), self._typical) if slack else e for e, s in ((cell.lo, -1), (cell.hi, 1))
                )
                self._fill(out, cell, values, left & (values >= np.float64(lo)) & (values <= np.float64(hi)), left)
        for value, there in self.atoms if left.any() else ():
            match = left & is_rounded(values, value, CANCELLATION * rounding)
            np.copyto(out, there, where=match)
            left &= ~match
        left |= np.isinf(values)
        if (failed := np.isnan(out) & ~np.isnan(values) & ~left).any():
            raise UndecidedError(f"The function cannot be evaluated at y = {values[failed][0]}.")
        if left.any():
            self._beyond(out, values, left)
        largest = np.finfo(values.dtype).max
        return np.clip(out, -largest, largest, out=out).astype(values.dtype, copy=False)

    @staticmethod
    def _fill(out: Array, cell: CompiledCell, values: Array, match: Array, left: Array) -> None:
        chosen = np.flatnonzero(match)
        if chosen.size == values.size:
            out[:] = cell(values)
        elif chosen.size:
            out[chosen] = cell(values[chosen])
        left &= ~match

    def _beyond(self, out: Array, values: Array, left: Array) -> None:
        possible = np.zeros(values.shape, bool)
        for lo, hi in self._reachable:
            possible |= (values >= lo) & (values <= hi) & np.isfinite(values)
        if (left & ~possible).any():
            raise InputError(
                f"The data hold {values[left & ~possible][0]:.9g}, which this channel cannot produce"
                f"{'' if self._reachable else ' with no signal'}: its outputs are "
                f"{self._support}. Check the channel against the data."
            )
        if self._withholds:
            warn(
                f"The data hold values that only a signal can produce: with none, the outputs are {self._support}. "
                "The score is not defined there, and is given as nan."
            )
            return
        out[left] = 0
        if self.cells:
            with np.errstate(invalid="ignore"):
                nearest = np.argmin([np.maximum(cell.lo - values, values - cell.hi) for cell in self.cells], axis=0)
            for i, cell in enumerate(self.cells):
                self._fill(out, cell, values, left & (nearest == i), left)


def _describe(cases: Cases) -> str:
    def number(value: sp.Expr) -> str:
        return str(value) if sp.count_ops(value) < 3 and not value.atoms(sp.Lambda) else f"{constant(value):.6g}"

    ranges: list[list[sp.Expr]] = []
    for lo, hi, _ in cases.pieces:
        if ranges and ranges[-1][1] == lo:
            ranges[-1][1] = hi
        else:
            ranges.append([lo, hi])
    parts = [number(atom.value) for atom in cases.atoms[:8]] + ["..."] * (len(cases.atoms) > 8)
    parts += [f"between {number(lo)} and {number(hi)}" for lo, hi in ranges]
    parts += [
        f"{s.value.xreplace({s.counter: sp.Symbol('n')})} for whole n from {s.first} to {s.last}"
        for s in cases.lattices
    ]
    return ", ".join(parts)
