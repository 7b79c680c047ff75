"""Chebyshev panels, for a range of y on which no form of a formula keeps its digits in doubles.

The score of ``mod(z + w, 1)`` is about 1e-8, from terms of size 1. So the exported code holds a table instead: the
range is cut into panels, with a polynomial on each that matches mpmath to about ten digits. They are the polynomials
of `compiled.score.table`, in the same coordinate s, which stretches the ends of the interval.
"""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice
from operator import itemgetter

import numpy as np
import sympy as sp

from symlr.compiled.export.lowering import Lowering
from symlr.compiled.export.program import Entry, Instruction, Let, Nested, Return
from symlr.compiled.score.parts import CompiledPiece
from symlr.compiled.score.table import DEGREE, Axis
from symlr.protocols import Array

_HALVINGS = 9  # of the range, at most, to find a panel on which a polynomial converges
_MAX_PANELS = 200  # which are about 1000 lines of numbers
_MOST_MISSES = 4  # of the narrowest panels in a row, after which a tail is given up; a kink spoils at most two
_WIDTH = DEGREE + 3  # numbers for each panel: its two ends, then its coefficients from the highest down
_OVERHANG = 1e-9  # of a panel's half-width, by which the rounding of s may carry a point outside it


def interpolant(piece: CompiledPiece, lo: float, hi: float, lower: Lowering) -> sp.Expr | None:
    """Return a call that gives the function between two floats. It gives nan where no panel converged."""
    first, last = piece.axis.position(np.array([lo, hi]))
    numbers: list[float] = []
    panels = sorted(islice(_panels(piece, float(first), float(last)), _MAX_PANELS), key=itemgetter(0))
    for start, stop, coefficients in panels:
        numbers += [start, stop, *coefficients[::-1]]
    if not numbers:
        return None
    s, i, j, t, b0, b1, b2 = lower.local("s i j t b0 b1 b2")
    # Clenshaw's recurrence: with b_k = c_k + 2t b_(k+1) - b_(k+2), the sum Σ c_k T_k(t) is b_0 - t b_1.
    clenshaw = [Let(b2, b1), Let(b1, b0), Let(b0, Entry(i + j) + 2 * t * b1 - b2), Let(j, j + 1)]
    body: list[Instruction] = [
        Let(i, sp.S.Zero),  # where the panel of s begins among the numbers
        Nested("while", (i < len(numbers) - _WIDTH) & (s > Entry(i + 1)), [Let(i, i + _WIDTH)]),
        Let(t, (2 * s - Entry(i) - Entry(i + 1)) / (Entry(i + 1) - Entry(i))),  # from -1 to 1 across that panel
        Nested("if", sp.Abs(t) > 1 + _OVERHANG, [Return(sp.nan)]),
        Let(b0, sp.S.Zero),
        Let(b1, sp.S.Zero),
        Let(j, sp.Integer(2)),
        Nested("while", j < _WIDTH, clenshaw),
        Return(b0 - t * b1),
    ]
    least, greatest = (float(piece.axis.point(end)) for end in (panels[0][0], panels[-1][1]))
    remark = f"Chebyshev panels for y from {least:.6g} to {greatest:.6g}, in a coordinate that stretches the ends."
    return lower.define("panels", [s], body, remark, numbers)(_position(piece.axis, lower.arguments[0]))


def _panels(piece: CompiledPiece, first: float, last: float) -> Iterator[tuple[float, float, Array]]:
    """Yield the ends in s and the coefficients of each panel, from the bulk outwards.

    A tail is given up where even the narrowest panels fail, one after another. The score of a count with noise added
    has a ripple at every whole number, and no table could follow a billion of them.
    """
    centre, *bulk = piece.axis.position(np.array([piece.axis.centre, piece.bulk[0], piece.bulk[-1]]))
    misses = {True: 0, False: 0}  # in a row, above the bulk and below it
    waiting = [(0.0, first, last, _HALVINGS)]  # a heap, by the distance from the centre
    while waiting:
        _, lo, hi, halvings = heappop(waiting)
        is_in_tail, is_above = lo > bulk[1] or hi < bulk[0], bool(lo > centre)
        if is_in_tail and misses[is_above] >= _MOST_MISSES:
            continue
        coefficients, middle = piece.table.panel(lo, hi), (lo + hi) / 2
        if coefficients is not None:
            misses[is_above] = 0
            yield lo, hi, coefficients
        elif not halvings:
            misses[is_above] += is_in_tail
        elif np.isfinite(piece.values_at([lo, middle, hi])).any():
            for start, stop in (lo, middle), (middle, hi):
                heappush(waiting, (max(start - centre, centre - stop, 0), start, stop, halvings - 1))


def _position(axis: Axis, y: sp.Symbol) -> sp.Expr:
    """Return `Axis.position` as a formula: an asinh on the whole line, and else the logarithm of a ratio."""
    lo, hi, centre = (sp.Float(value, 17) for value in (axis.lo, axis.hi, axis.centre))
    if np.isinf(axis.lo) and np.isinf(axis.hi):
        return sp.asinh(sp.Mul(y - centre, sp.Float(1 / axis.width, 17), evaluate=False), evaluate=False)
    above = y - lo if np.isfinite(axis.lo) else hi - centre
    below = hi - y if np.isfinite(axis.hi) else centre - lo
    return sp.log(above) - sp.log(below)
