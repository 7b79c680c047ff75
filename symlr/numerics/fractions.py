"""Short fractions that stand for floats in exact algebra."""

from fractions import Fraction


def short_fraction(value: float, slack: float) -> Fraction:
    """Return a short fraction within `slack` of a number. With a long one in an exponent, exact algebra stalls.

    >>> short_fraction(3.14159, 0.002)
    Fraction(22, 7)
    """
    exact, limit = Fraction(value), 1
    while abs(exact.limit_denominator(limit) - exact) > slack:
        limit *= 2
    return exact.limit_denominator(limit)
