"""On which part of a channel's outputs a float lies: an atom, a lattice of atoms, or an interval.

The likelihood and the score each have one formula on each part. For Y = max(Z + w, 0) the parts are the atom 0 and
the interval (0, ∞). For Y = floor(Z + w)/10 there is one lattice, whose step n is the atom n/10. `by_case` finds the
part of each entry of an array, and applies that part's function:

>>> zero, positive = AtomSupport(sp.S.Zero, (), Scope()), IntervalSupport(sp.S.Zero, sp.oo, (), Scope())
>>> values = np.array([0.0, 4.0, -1.0])
>>> by_case([(zero, np.cos), (positive, np.sqrt)], rounding_of(values), values)
(array([ 1.,  2., nan]), array([False, False,  True]))

Data are rounded: 0.1 + 0.2 is not the float 0.3. So every test allows a relative error, called `rounding`.

A part may move with w or with the parameters θ, as the point of censoring in max(Z + w, c) does. It is then made with
these as its `variables`, and each method takes their values last, as `others`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp
from numpy.typing import DTypeLike

from symlr.compiled.formula import ArrayFormula, NotVectorisableError, constant
from symlr.compiled.stable.stages import StagedFormula
from symlr.language.symbols import y
from symlr.numerics.entrywise import Entrywise, chosen
from symlr.numerics.roots import nearest_whole
from symlr.precise.context import mp, precision
from symlr.precise.evaluate import PreciseFunction
from symlr.precise.quadrature import Peak
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.maps.lattice import Lattice

_LAST_PLACES = 4  # units in the last place by which a value may miss an atom or an end: a few operations' worth
# A value that is no output is taken for an atom within so many times its rounding: whoever computed it, say as
# u**3 - u, lost a few digits to cancellation.
CANCELLATION = 256

Match = tuple[Array, Array]  # whether each value lies on a part, and its coordinate there
Places = Callable[..., list[Array]]  # from w and θ to some values of y, or of a lattice's step


def rounding_of(values: Array) -> float:
    """Return the relative error to allow in an array, from its type. Whole numbers count as float64."""
    if values.dtype.kind == "f" and values.itemsize < 8:
        return _LAST_PLACES * float(np.finfo(values.dtype).eps)
    return _LAST_PLACES * float(np.finfo(np.float64).eps)


def _is_rounded(values: Array, outputs: Array, rounding: float) -> Array:
    """Whether each value is its output but for a relative `rounding`. An output exp(-t) carries that of t too."""
    with np.errstate(all="ignore"):
        sizes = np.abs(outputs)
        return np.abs(values - outputs) <= rounding * np.fmax(sizes, -sizes * np.log(sizes))


def picklable(scope: Scope) -> Scope:
    """Return where a scope's sums and integrals have their mass, in floats: its own mpmath numbers do not pickle."""
    peaks = [Peak(float(centre), float(width)) for centre, width in scope.peaks]
    peaks_of_sums = [Peak(float(centre), float(width)) for centre, width in scope.sum_peaks]
    return Scope({}, peaks, peaks_of_sums)


class _Fixed:
    """Places that move with neither w nor θ, so that they are computed once."""

    def __init__(self, *numbers: float) -> None:
        self._numbers = [np.array(number) for number in numbers]

    def __call__(self, *others: Array) -> list[Array]:
        return self._numbers


def _places(expressions: Sequence[sp.Expr], variables: Sequence[sp.Symbol], scope: Scope) -> Places:
    if sp.Tuple(*expressions).free_symbols:
        return StagedFormula(variables, scope).finish(expressions)
    return _Fixed(*(constant(expression, scope) for expression in expressions))


class Support(ABC):
    """One part of the outputs. A point of it has a coordinate: the step's number on a lattice, and else y itself."""

    @abstractmethod
    def match(self, rounding: float, values: Array, *others: Array) -> Match:
        """Return whether each value lies on this part, and its coordinate. The values are floats."""

    def match_loosely(self, rounding: float, values: Array, *others: Array) -> Match:
        """Return the same with a wider margin. It is asked only about values that no part has matched."""
        return np.array(False), values

    def outputs(self, coordinates: Array, *others: Array) -> Array:
        """Return y at each coordinate, as a float at which this part's formula can be evaluated."""
        return coordinates


class AtomSupport(Support):
    """One value of y. `place` returns it, in a list of one."""

    def __init__(self, value: sp.Expr, variables: Sequence[sp.Symbol], scope: Scope) -> None:
        self.place = _places([value], variables, scope)
        self._is_zero = value == 0

    def match(self, rounding: float, values: Array, *others: Array) -> Match:
        """Return whether each value is the atom, and the atom itself, free of the data's rounding."""
        with np.errstate(over="ignore"):
            atom = self.place(*others)[0].astype(values.dtype, copy=False)
        if self._is_zero:  # which no relative error moves
            return values == 0, atom
        return _is_rounded(values, atom, rounding), atom

    def match_loosely(self, rounding: float, values: Array, *others: Array) -> Match:
        """Allow for digits that were lost when the data were computed."""
        return self.match(CANCELLATION * rounding, values, *others)


class LatticeSupport(Support):
    """A monotone sequence of atoms, numbered by whole steps. `ends` returns the first step and the last.

    >>> n = sp.Symbol("n")
    >>> tenths = LatticeSupport(Lattice(10 * y, sp.S.Zero, sp.oo, n / 10, n, sp.S.One), (), Scope())
    >>> tenths.match(1e-15, np.array([0.1 + 0.2, 0.33, -0.1]))
    (array([ True, False, False]), array([ 3.,  3., -1.]))
    """

    def __init__(self, lattice: Lattice, variables: Sequence[sp.Symbol], scope: Scope) -> None:
        self.ends = _places([lattice.first, lattice.last], variables, scope)
        self._output = StagedFormula([lattice.counter, *variables], scope).finish([lattice.value])
        self._index: Places | None = None  # the step as a function of y, if it has a formula for arrays
        self._index_moves = lattice.index.has(*variables)
        if self._index_moves:
            self._index = StagedFormula([y, *variables], scope).finish([lattice.index])
        else:
            with suppress(NotVectorisableError):
                self._index = ArrayFormula([lattice.index], [y], scope)

    def outputs(self, coordinates: Array, *others: Array) -> Array:
        """Return the atom of each step."""
        return self._output(coordinates, *others)[0]

    def nearest(self, values: Array, *others: Array) -> Array:
        """Return the step that is nearest to each value: by formula where there is one, and else by bisection."""
        if self._index is None:
            return self._by_bisection(values, *others)
        if self._index_moves:
            return np.rint(self._index(values, *others)[0])
        return np.rint(self._index(values)[0])

    def _by_bisection(self, values: Array, *others: Array) -> Array:
        targets, places = np.unique(values.astype(np.float64), return_inverse=True)
        first, last = self.ends(*others)
        steps = nearest_whole(lambda n: self.outputs(n, *others), targets, np.nanmin(first), np.nanmax(last))
        return steps[places].reshape(values.shape).astype(values.dtype)

    def match(self, rounding: float, values: Array, *others: Array) -> Match:
        """Return whether each value is an atom of the lattice, and the number of the nearest step."""
        steps = self.nearest(values, *others)
        first, last = self.ends(*others)
        is_atom = _is_rounded(values, self.outputs(steps, *others), rounding)
        return is_atom & (steps >= first) & (steps <= last), steps


class IntervalSupport(Support):
    """The values of y between two `ends`, which may be infinite.

    `typical` is the size of ordinary data. Their rounding can carry a value past an end that is far smaller: with
    Y = exp(Z) − 1 + 1 there may be a y of −1e-16.
    """

    def __init__(
        self, lo: sp.Expr, hi: sp.Expr, variables: Sequence[sp.Symbol], scope: Scope, typical: float = 0.0
    ) -> None:
        self.ends: Places
        if lo.free_symbols or hi.free_symbols:
            self.ends = _places([lo, hi], variables, scope)
        else:
            self.ends = _Fixed(rounded_end(lo, +1, scope), rounded_end(hi, -1, scope))
        self._is_whole_line = (lo, hi) == (-sp.oo, sp.oo)
        self._typical = typical

    def match(self, rounding: float, values: Array, *others: Array) -> Match:
        """Return whether each value lies between the ends, or on one."""
        if self._is_whole_line:
            return np.isfinite(values), values
        lo, hi = self.ends(*others)
        return (values >= lo) & (values <= hi), values

    def match_loosely(self, rounding: float, values: Array, *others: Array) -> Match:
        """Also take a value that rounding has put just outside, as float32 does with π."""
        lo, hi = self.ends(*others)
        below, above = (rounding * np.maximum(np.abs(end), self._typical) for end in (lo, hi))
        return (values >= lo - below) & (values <= hi + above), values

    def outputs(self, coordinates: Array, *others: Array) -> Array:
        """Move a value on or past an end to the nearest float inside, since a density may be infinite at the end."""
        if self._is_whole_line:
            return coordinates
        lo, hi = (end.astype(coordinates.dtype, copy=False) for end in self.ends(*others))
        return np.clip(coordinates, np.nextafter(lo, hi), np.nextafter(hi, lo))


def rounded_end(end: sp.Expr, inwards: int, scope: Scope) -> float:
    """Return the end of an interval as a float that is not outside it. `inwards` is +1 at the lower end, else −1."""
    if end.is_infinite or end == 0:
        return float(end)
    with precision():
        (exact,) = PreciseFunction([end], (), scope)()
        nearest = float(exact)
        is_outside = mp.isfinite(exact) and inwards * (nearest - exact) < 0
    if is_outside:
        return float(np.nextafter(nearest, inwards * np.inf))
    return nearest


def by_case(
    cases: Sequence[tuple[Support, Entrywise]], rounding: float, values: Array, *others: Array, dtype: DTypeLike = float
) -> tuple[Array, Array]:
    """Apply to each value the function of the part on which it lies. Also return which values lie on no part.

    A function takes the coordinates on its part, and then `others`. The result is nan where no function applies.
    A value that is nan itself is missing data, and is not counted as lying on no part.

    The first part that matches wins, so list the atoms, then the lattices, then the intervals: the atom of a censored
    law is also the end of an interval, and the far steps of a lattice round to their limit, which may be an atom.
    """
    shape = np.broadcast(values, *others).shape
    result = np.full(shape, np.nan, dtype)
    is_left = np.broadcast_to(np.isfinite(values), shape)
    # The loose round takes the intervals first, since their margin is the narrower.
    attempts = [(support.match, function) for support, function in cases]
    attempts += [(support.match_loosely, function) for support, function in reversed(cases)]
    for match, function in attempts:
        if not is_left.any():
            break
        with np.errstate(all="ignore"):
            is_on_part, coordinates = match(rounding, values, *others)
        _fill(result, is_on_part & is_left, function, [coordinates, *others])
        is_left = is_left & ~is_on_part
    return result, is_left | np.isinf(values)


def _fill(result: Array, where: Array, function: Entrywise, arguments: Sequence[Array]) -> None:
    """Write a function's values into some entries of `result`, copying as little as may be."""
    places = np.flatnonzero(where)
    if places.size == result.size:
        result[...] = function(*arguments)
    elif places.size:
        result.reshape(-1)[places] = function(*chosen(arguments, result.shape, places))
