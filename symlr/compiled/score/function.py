"""A function of the observation, such as the score S(y), on arrays of any shape.

The derivation gives the function as `Cases`: a formula for each atom, lattice and interval of the outputs. Each entry
is matched to its case (`support.py`), and `parts.py` evaluates the cases. For Y = max(Z + w, 0) with standard normal
noise, the score is −√(2/π) at the atom 0, and y on the interval beyond it:

>>> cases = Cases(pieces=(Piece(sp.S.Zero, sp.oo, y),), atoms=(Atom(sp.S.Zero, -sp.sqrt(2 / sp.pi)),))
>>> score = OutputFunction(cases, bulk=[0.0, 0.5, 1.5], scope=Scope())
>>> score([0.0, 2.0, np.nan]).round(4).tolist()
[-0.7979, 2.0, nan]
"""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Self

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symlr.compiled.formula import Exact, constant
from symlr.compiled.score.parts import CompiledPiece, LatticeValues
from symlr.compiled.support import AtomSupport, IntervalSupport, Support, by_case, rounding_of
from symlr.errors import InputError, UndecidedError, warn
from symlr.language.symbols import w, y
from symlr.numerics.entrywise import BLOCK, Entrywise
from symlr.precise.context import precision
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.smooth import Piece

_NODE_SPACING = 0.3  # of the quadrature rule whose nodes serve as typical outputs: it gives a few dozen
_TYPICAL_SHARE = 1e-4  # a node is typical if it stands for this share of the probability of the heaviest
_SCALE_POINTS = 12  # typical outputs at which the function's size is measured, each in mpmath
_LISTED_ATOMS = 8  # in a message


def real_array(values: ArrayLike, what: str) -> Array:
    """Return `values` as an array of real numbers, without copying one that already is. A masked entry is nan."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, real_array(values.filled(0), what))
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of real numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold real numbers, not {array.dtype}.")
    return array


def typical_outputs(derivation: Derivation) -> list[float]:
    """Return values of y from all over the bulk of every stratum, with no signal."""
    probe, values = derivation.probe, []
    with precision():
        for stratum in derivation.strata:
            output_and_weight = probe.function([stratum.output, stratum.weight], stratum.coordinate)
            points = []
            for node, length in stratum.nodes(probe, step=_NODE_SPACING):
                output, weight = output_and_weight(node)
                points.append((output, weight * length))
            heaviest = max(mass for _, mass in points)
            values += [float(output) for output, mass in points if mass >= heaviest * _TYPICAL_SHARE]
    return values


def reachable_outputs(derivation: Derivation) -> Cases:
    """Return the values that y can take under some signal, which may be more than with none.

    Z + w with Z > 0 has no output below zero until there is a signal. An end that moves with w is taken to go anywhere.
    """
    model = derivation.model
    with precision():
        cases = (model.law or model.law_at(TINY)).cases
    pieces = []
    for lo, hi, _ in cases.pieces:
        least = -sp.oo if lo.has(w) else lo
        greatest = sp.oo if hi.has(w) else hi
        pieces.append(Piece(least, greatest, sp.S.One))
    atoms: list[Atom] = [atom for atom in cases.atoms if not atom.value.has(w)]
    return Cases(tuple(pieces), tuple(atoms))


class OutputFunction:
    """An entrywise function of y. It keeps the shape and float32, passes nan through, and is finite elsewhere.

    A value that the channel cannot produce is refused. A value among the `reachable` ones is not, though the function
    has no case for it: it arises only under a signal. For the solvers, which clip the score, it takes the value at the
    nearest end of an interval.

    Attributes
    ----------
    bulk, scale
        Typical values of y, and the function's size there. The size is measured if it is not given.
    atoms
        Each atom as a float, with the function's value there.
    lattices, pieces
        The function on each lattice, and on each interval.
    """

    def __init__(
        self,
        cases: Cases,
        bulk: Sequence[float],
        scope: Scope,
        scale: float | None = None,
        reachable: Cases | None = None,
    ) -> None:
        self.bulk = bulk
        self.scale = _typical_size(cases, bulk, scope) if scale is None else scale
        self.atoms: list[tuple[float, float]] = []
        self.lattices = [LatticeValues(lattice, bulk, self.scale, scope) for lattice in cases.lattices]
        self.pieces = [CompiledPiece(piece, bulk, self.scale, scope) for piece in cases.pieces]

        self._cases: list[tuple[Support, Entrywise]] = []
        for atom in cases.atoms:
            there = constant(atom.formula.xreplace({y: atom.value}), scope)
            self.atoms.append((constant(atom.value, scope), there))
            self._cases.append((AtomSupport(atom.value, (), scope), partial(_constantly, there)))
        self._cases += [(lattice.support, lattice) for lattice in self.lattices]
        typical = float(np.median(np.abs(bulk)))
        for piece, function in zip(cases.pieces, self.pieces, strict=True):
            self._cases.append((IntervalSupport(piece.lo, piece.hi, (), scope, typical), function))

        self._reachable: list[tuple[float, float]] = []  # as intervals; an atom is one of no length
        if reachable is not None:
            self._reachable += [(constant(lo, scope), constant(hi, scope)) for lo, hi, _ in reachable.pieces]
            self._reachable += [(constant(value, scope), constant(value, scope)) for value, _ in reachable.atoms]
        self._outputs_in_words = _describe(cases)
        self._extends = True  # whether a reachable value takes the value at the nearest end, and not nan

    def for_users(self, strict: bool) -> Self:
        """Return the same function, except that a value with no case of its own is refused, or else gives nan."""
        function: Self = copy(self)
        function._extends = False
        if strict:
            function._reachable = []
        return function

    def __call__(self, values: ArrayLike, /) -> Array:
        """Return the function at each value."""
        array = real_array(values, "The data")
        is_single = array.dtype.kind == "f" and array.itemsize == 4
        dtype = np.float32 if is_single else np.float64
        entries, rounding = array.reshape(-1), rounding_of(array)
        if 0 < entries.size <= 2 * BLOCK:  # the solvers' own blocks, which are thus spared a copy
            result = self._block(entries.astype(dtype, copy=False), rounding)
            if np.may_share_memory(result, array):  # as it does for the score S = y
                result = result.copy()
        else:
            result = np.empty(entries.size, dtype)
            for start in range(0, entries.size, BLOCK):
                block = slice(start, start + BLOCK)
                result[block] = self._block(entries[block].astype(dtype, copy=False), rounding)
        return result.reshape(array.shape)[()]

    def _block(self, values: Array, rounding: float) -> Array:
        """Return the function at a flat array of floats, in their type."""
        dtype = values.dtype
        if len(self.pieces) == 1 and not (self.atoms or self.lattices):  # the commonest kind needs no matching
            quick = self.pieces[0].quickly(values)
            if quick is not None:
                return quick.astype(dtype, copy=False)
        if self.lattices:  # float32 could miscount the steps
            values = values.astype(np.float64, copy=False)
        result, has_no_case = by_case(self._cases, rounding, values)
        has_failed = np.isnan(result) & ~np.isnan(values) & ~has_no_case
        if has_failed.any():
            raise UndecidedError(f"The function cannot be evaluated at y = {values[has_failed][0]}.")
        if has_no_case.any():
            result[has_no_case] = self._outside_the_cases(values[has_no_case])
        largest = np.finfo(dtype).max
        return np.clip(result, -largest, largest, out=result).astype(dtype, copy=False)

    def _outside_the_cases(self, values: Array) -> Array:
        """Return the function at values that cannot occur with no signal. Refuse those that cannot occur at all."""
        is_reachable = np.zeros(values.shape, bool)
        for lo, hi in self._reachable:
            is_reachable |= (values >= lo) & (values <= hi) & np.isfinite(values)
        if not is_reachable.all():
            when = "" if self._reachable else " with no signal"
            raise InputError(
                f"The data hold {values[~is_reachable][0]:.9g}, which this channel cannot produce{when}: its outputs "
                f"are {self._outputs_in_words}. Check the channel against the data."
            )
        if not self._extends:
            warn(
                "The data hold values that only a signal can produce: with none, the outputs are "
                f"{self._outputs_in_words}. The score is not defined there, and is given as nan."
            )
            return np.full(values.shape, np.nan)
        result = np.zeros(values.shape)  # the score's mean, which stays if there is no interval
        if self.pieces:
            distances = [np.maximum(piece.lo - values, values - piece.hi) for piece in self.pieces]
            nearest = np.argmin(distances, axis=0)
            for number in np.unique(nearest):
                result[nearest == number] = self.pieces[number](values[nearest == number])
        return result


def _constantly(value: float, atom: Array) -> Array:
    """Return a function's value on an atom. It is no lambda, so that it pickles."""
    return np.array(value)


def _typical_size(cases: Cases, bulk: Sequence[float], scope: Scope) -> float:
    """Return the median size of a function at some of the typical outputs."""
    points = bulk[:: 1 + len(bulk) // _SCALE_POINTS]
    sizes = np.abs(Exact(cases.piecewise(), [y], scope)(points))
    finite = sizes[np.isfinite(sizes)]
    return float(np.median(finite)) if finite.size else 0.0


def _describe(cases: Cases) -> str:
    """Return the outputs in words, such as "0, between 0 and oo". Intervals that touch are joined."""
    parts = [_readable(atom.value) for atom in cases.atoms[:_LISTED_ATOMS]]
    if len(cases.atoms) > _LISTED_ATOMS:
        parts.append("...")
    intervals: list[list[sp.Expr]] = []
    for lo, hi, _ in cases.pieces:
        if intervals and intervals[-1][1] == lo:
            intervals[-1][1] = hi
        else:
            intervals.append([lo, hi])
    parts += [f"between {_readable(lo)} and {_readable(hi)}" for lo, hi in intervals]
    for lattice in cases.lattices:
        value = lattice.value.xreplace({lattice.counter: sp.Symbol("n")})
        parts.append(f"{value} for whole n from {lattice.first} to {lattice.last}")
    return ", ".join(parts)


def _readable(value: sp.Expr) -> str:
    """Return a short constant as it is, and a long one or an implicit root as a decimal."""
    if sp.count_ops(value) < 3 and not value.atoms(sp.Lambda):
        return str(value)
    return f"{constant(value):.6g}"
