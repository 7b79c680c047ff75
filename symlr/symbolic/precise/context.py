"""symlr's own mpmath context, so that it never touches the precision the user has set."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mpmath

from symlr.errors import UndecidedError

Real = Any  # an mpf of this context
DIGITS = 24  # the working precision, unless a task asks for more

mp = mpmath.mp.clone()
mp.dps = DIGITS
_LOCK = threading.RLock()


class NoConvergenceError(UndecidedError):
    """A numerical integral, sum or root did not reach its tolerance."""


@contextmanager
def precision(digits: int = DIGITS) -> Iterator[None]:
    """Work at `digits`. The context is shared, so threads take turns."""
    while not _LOCK.acquire(timeout=0.1):  # a blocking wait could not be ended by the time limit
        pass
    saved = mp.prec
    try:
        mp.dps = digits
        yield
    finally:
        mp.prec = saved
        _LOCK.release()


def magnitude(value: Real) -> float:
    """Return about log2 of the absolute value; minus infinity for zero and for what is not finite."""
    _, mantissa, exponent, bits = value._mpf_
    return exponent + bits if mantissa else -float("inf")


def between(lo: Real, hi: Real, fraction: float = 0.4142135623) -> Real:
    """Return an unremarkable point of the interval, whose ends may be infinite."""
    if mp.isfinite(lo) and mp.isfinite(hi):
        return lo + (hi - lo) * fraction
    odds = mp.mpf(fraction) / (1 - fraction)
    if mp.isfinite(lo):
        return lo + odds * max(1, abs(lo) / 1000)
    return hi - max(1, abs(hi) / 1000) / odds if mp.isfinite(hi) else odds - 1 / odds
