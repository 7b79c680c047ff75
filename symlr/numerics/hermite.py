"""Hermite's cubic: the one with given values and slopes at both ends of a cell.

It is only a first guess for Newton's method, from a table that already holds slopes, so its error is not checked.
"""

from symlr.protocols import Array


def hermite_cubic(rise: Array, first_slope: Array, last_slope: Array) -> tuple[Array, Array, Array]:
    """Return c₁, c₂ and c₃ of p(t) = c₁t + c₂t² + c₃t³, with p(1) = rise, p'(0) = first_slope, p'(1) = last_slope.

    >>> hermite_cubic(1.0, 0.0, 3.0)
    (0.0, 0.0, 1.0)
    """
    return first_slope, 3 * rise - 2 * first_slope - last_slope, first_slope + last_slope - 2 * rise
