"""Time limits for symbolic work in the caller's own thread.

Signals work only in the main thread, so a timer raises an exception in the working thread instead. That cannot
interrupt a single big-integer operation; `symlr.language.guard` keeps those small.
"""

import ctypes
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import mpmath
from sympy.core.parameters import global_parameters

from symlr.errors import UndecidedError

_END: ContextVar[float] = ContextVar("end", default=math.inf)
_REPEAT = 0.25  # seconds between attempts, in case a bare `except` swallowed one


class _Interrupt(BaseException):
    """Not an `Exception`, so that every handler inside the block lets it through."""


def remaining() -> float:
    """Return the seconds left under the innermost time limit."""
    return _END.get() - time.monotonic()


@contextmanager
def time_limit(seconds: float, task: str) -> Iterator[None]:
    """Raise `UndecidedError` if the block outlasts `seconds`. Limits nest, and the tighter one holds."""
    if seconds >= min(remaining(), threading.TIMEOUT_MAX):
        yield
        return
    thread, done, lock = ctypes.c_ulong(threading.get_ident()), threading.Event(), threading.Lock()
    fired = []

    class Interrupt(_Interrupt):
        """A type for each limit, so that an inner limit does not catch an outer one's."""

    def watch() -> None:
        wait = seconds
        while not done.wait(wait):
            with lock:
                if not done.is_set():
                    fired.append(True)
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Interrupt))
            wait = _REPEAT

    # An interruption can land where sympy has changed these and not yet put them back.
    state = mpmath.mp.prec, global_parameters.evaluate, global_parameters.distribute
    token = _END.set(time.monotonic() + seconds)
    try:
        try:
            threading.Thread(target=watch, daemon=True).start()
            yield
        finally:
            with lock:
                done.set()
            if fired:
                time.sleep(0)  # lets an interruption still in flight land here, inside the outer try
    except Interrupt:
        done.set()
        mpmath.mp.prec, global_parameters.evaluate, global_parameters.distribute = state
        raise UndecidedError(
            f"The time limit of {seconds:g} s ran out while {task}. Raise time_limit, or give the parameters values."
        ) from None
    finally:
        _END.reset(token)
