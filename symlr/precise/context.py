"""symlr's own mpmath context `mp`, so that it never touches the precision that the user has set.

>>> with precision(30):
...     print(mp.pi)
3.14159265358979323846264338328

There is one context for all threads, so they take turns: a turn is one `with precision()` block.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import mpmath

from symlr.errors import UndecidedError

Real = Any  # an mpf of this context
DIGITS = 24  # the working precision, unless a task asks for more

mp = mpmath.mp.clone()
mp.dps = DIGITS
_LOCK = threading.RLock()
_FORK_PATIENCE = 60  # seconds, the default time limit, for which a fork waits for another thread's turn to end


class NoConvergenceError(UndecidedError):
    """A numerical integral, sum or root did not reach its tolerance."""


@contextmanager
def precision(digits: int = DIGITS) -> Iterator[None]:
    """Work at `digits`. The context is shared, so threads take turns."""
    try:  # begun before the lock is taken, since a time limit may strike just as it is
        while not _LOCK.acquire(timeout=0.1):  # a blocking wait could not be ended by the time limit
            pass
        saved = mp.prec
        try:
            mp.dps = digits
            yield
        finally:
            mp.prec = saved
    finally:
        try:  # noqa: SIM105, as a time limit could strike inside `suppress`, before the release
            _LOCK.release()
        except RuntimeError:  # the turn never came
            pass


def _wait_to_fork() -> None:
    """Fork between turns: a child has no other thread to finish the imports and release the locks of one."""
    _LOCK.acquire(timeout=_FORK_PATIENCE)


def _resume_in_parent() -> None:
    """Give back the turn that was taken for the fork."""
    with suppress(RuntimeError):  # the turn never came
        _LOCK.release()


def _resume_in_child() -> None:
    """Start afresh, since the threads that held locks in the parent do not exist here."""
    global _LOCK
    _LOCK, mp.dps = threading.RLock(), DIGITS
    if sys.version_info < (3, 12):
        _unlock_cached_properties()


def _unlock_cached_properties() -> None:
    """In Python 3.11 each has one lock for all instances, which a thread that the child lacks may be holding."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("symlr.")]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    for kind in classes:
        for member in vars(kind).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_to_fork, after_in_parent=_resume_in_parent, after_in_child=_resume_in_child)


def magnitude(value: Real) -> float:
    """Return about log2 |value|, at no cost; minus infinity for zero and for what is not finite.

    >>> magnitude(mp.mpf(1000)), magnitude(mp.mpf(0.001))
    (10, -9)
    """
    _, mantissa, exponent, bits = value._mpf_
    return exponent + bits if mantissa else -float("inf")


def between(lo: Real, hi: Real, fraction: float = 0.4142135623) -> Real:
    """Return a point inside an interval, whose ends may be infinite. It rises with `fraction`, from 0 to 1.

    The default, √2 - 1, avoids the middle and round numbers, where a formula is apt to be 0/0 or to vanish by symmetry.
    """
    if mp.isfinite(lo) and mp.isfinite(hi):
        return lo + (hi - lo) * fraction
    odds = mp.mpf(fraction) / (1 - fraction)
    # Beside a large end, a step of 1 would be lost in rounding.
    if mp.isfinite(lo):
        return lo + odds * max(1, abs(lo) / 1000)
    if mp.isfinite(hi):
        return hi - max(1, abs(hi) / 1000) / odds
    return odds - 1 / odds
