"""Time limits for symbolic work in the caller's own thread.

Signals work only in the main thread, so a watching thread raises an exception in the working thread instead. That
cannot interrupt a single big-integer operation; `symlr.language.guard` keeps those small.
"""

import ctypes
import gc
import math
import queue
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from types import FrameType
from typing import NamedTuple

import mpmath
from sympy.core.parameters import global_parameters

from symlr.errors import UndecidedError
from symlr.precise.context import precision
from symlr.progress import progress

_REPEAT = 0.25  # seconds between interruptions, in case a bare `except` swallowed one
_MOMENT = 0.001  # seconds for the working thread to move on from a place where it must not be interrupted
_NEW_OBJECTS = 50_000  # between two runs of the garbage collector during symbolic work; a few megabytes
_BOOKKEEPING = "contextlib", progress.__module__, __name__  # the modules that enter and leave a limited block


class _Interrupt(BaseException):
    """Not an `Exception`, so that every handler inside the block lets it through."""


class _Limit(NamedTuple):
    end: float
    interrupt: type[_Interrupt]


class _Watch:
    """Enforces all the nested limits of one thread, so that an inner limit starts no thread: see `uninterrupted`."""

    def __init__(self) -> None:
        self.limits: tuple[_Limit, ...] = ()  # from the outermost, each ending sooner than the one before
        self.lock = threading.RLock()  # held to interrupt, and to prevent it
        self._thread = threading.get_ident()
        self._changed: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._quiet_until = -math.inf
        threading.Thread(target=self._run, daemon=True).start()

    def enforce(self, limits: tuple[_Limit, ...]) -> None:
        """Replace the limits; with none, the watch ends. An interruption under the old ones lands in here."""
        with self.lock:
            self.limits = limits
        self._changed.put(None)

    def _run(self) -> None:
        wait = None
        while True:
            with suppress(queue.Empty):
                self._changed.get(timeout=wait)
            with self.lock:
                if not self.limits:
                    return
                wait = self._interrupt_if_due()

    def _interrupt_if_due(self) -> float:
        """Return the seconds until the next look."""
        now = time.monotonic()
        if now < (due := max(self.limits[-1].end, self._quiet_until)):
            return due - now
        if _is_in_finaliser(sys._current_frames()[self._thread]):
            return _MOMENT
        # On the way into or out of a `with` block, an exception would skip the code that cleans up after the block.
        if sys._current_frames()[self._thread].f_globals.get("__name__") in _BOOKKEEPING:
            return _MOMENT
        outermost = next(limit for limit in self.limits if limit.end <= now)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._thread), ctypes.py_object(outermost.interrupt))
        self._quiet_until = now + _REPEAT
        return _REPEAT


def _is_in_finaliser(frame: FrameType) -> bool:
    """Whether an object is being cleaned up. An exception would cut that short, and Python would discard it."""
    return any(
        caller.f_code.co_name == "__del__" or caller.f_globals.get("__name__") in ("weakref", "_weakrefset")
        for caller, _ in traceback.walk_stack(frame)
    )


class _ThisThread(threading.local):
    watch: _Watch | None = None

    @property
    def limits(self) -> tuple[_Limit, ...]:
        return self.watch.limits if self.watch else ()


_this_thread = _ThisThread()


def remaining() -> float:
    """Return the seconds left under the innermost time limit."""
    limits = _this_thread.limits
    return limits[-1].end - time.monotonic() if limits else math.inf


def uninterrupted() -> AbstractContextManager[object]:
    """Put off every time limit until a short block has ended.

    Starting a thread needs this. In Python 3.11 the new thread bears its parent's identity at first, so it would die
    of the interruption, and `Thread.start` would wait for it for ever.
    """
    return _this_thread.watch.lock if _this_thread.watch else nullcontext()


@contextmanager
def time_limit(seconds: float, task: str) -> Iterator[None]:
    """Raise `UndecidedError` if the block outlasts `seconds`. Limits nest, and the tighter one holds.

    A terminal shows the `task` if it takes long. That begins first, since it may start a thread: see `uninterrupted`.
    """
    with progress(task), _enforced(seconds, task):
        yield


@contextmanager
def _enforced(seconds: float, task: str) -> Iterator[None]:
    if seconds >= min(remaining(), threading.TIMEOUT_MAX):
        yield
        return

    class OwnInterrupt(_Interrupt):
        """A type for each limit, so that an inner limit does not catch an outer one's."""

    outer = _this_thread.limits
    watch = _this_thread.watch = _this_thread.watch if _this_thread.watch and outer else _Watch()
    # An interruption can land where sympy has changed these and not yet put them back.
    state = mpmath.mp.prec, global_parameters.evaluate, global_parameters.distribute
    try:
        try:
            watch.enforce((*outer, _Limit(time.monotonic() + seconds, OwnInterrupt)))
            yield
        finally:
            watch.enforce(outer)
    except OwnInterrupt:
        watch.enforce(outer)  # the interruption may have cut short the call above
        mpmath.mp.prec, global_parameters.evaluate, global_parameters.distribute = state
        raise UndecidedError(
            f"The time limit of {seconds:g} s ran out while {task}. Raise time_limit, or give the parameters values."
        ) from None


@contextmanager
def working(seconds: float, task: str) -> Iterator[None]:
    """Do one step of symbolic work: within the time limit, at mpmath's working precision, in turn with other threads.

    `task` completes the message "The time limit ran out while ...".
    """
    with time_limit(seconds, task), precision():
        # sympy makes objects by the million and hardly a cycle, yet each full collection visits all that is imported.
        threshold, *older = gc.get_threshold()
        try:
            gc.set_threshold(threshold and max(threshold, _NEW_OBJECTS), *older)
            yield
        finally:
            gc.set_threshold(threshold, *older)
