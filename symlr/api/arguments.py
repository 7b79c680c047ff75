"""Checks on the plain arguments that the front doors share."""

import math
import numbers
from collections.abc import Iterable

from symlr.errors import InputError

MAX_GRID = 100_000


def whole(value: object, name: str, least: int = 1, most: float = math.inf) -> int:
    """Return a whole number within its limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value) or value % 1:
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:  # type: ignore[call-overload]
        limits = f"at least {least}" if math.isinf(most) else f"between {least} and {most}"
        raise InputError(f"{name} must be {limits}, not {value}.")
    return int(value)  # type: ignore[call-overload]


def real(value: object, name: str, least: float = -math.inf, strict: bool = False) -> float:
    """Return a finite number that is at least `least`, or above it if `strict`. Text such as ``1/3`` is read."""
    if isinstance(value, str) and value.strip():
        from symlr.language.reading import read_expression

        value = read_expression(value, name)
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a number, not {value!r}.") from None
    if not math.isfinite(number):
        raise InputError(f"{name} must be finite, not {value}.")
    if number < least or (strict and number == least):
        raise InputError(f"{name} must be {'above' if strict else 'at least'} {least:g}, not {value}.")
    return number


def grid_items(values: object, name: str) -> list[object]:
    """Return the items of a number, a sequence, or the text ``1,1.5,2`` or ``START:STOP:COUNT``."""
    if isinstance(values, str) and ":" in values:
        return _spaced(values, name)
    if isinstance(values, str):
        items: list[object] = [*values.split(",")]
    else:
        items = list(values) if isinstance(values, Iterable) and getattr(values, "ndim", None) != 0 else [values]
    if not 0 < len(items) <= MAX_GRID:
        raise InputError(f"{name} needs between 1 and {MAX_GRID} values, not {len(items)}.")
    return items


def grid(values: object, name: str, least: float = -math.inf) -> list[float]:
    """Return a grid of finite numbers.

    >>> grid("0:1:3", "gamma"), grid("1/2,2", "gamma")
    ([0.0, 0.5, 1.0], [0.5, 2.0])
    """
    return [real(item, name, least) for item in grid_items(values, name)]


def _spaced(text: str, name: str) -> list[object]:
    from symlr.language.reading import read_expression

    parts = text.split(":")
    if len(parts) != 3 or not all(map(str.strip, parts)):
        raise InputError(f"{name} must be a list such as 1,1.5,2 or a range START:STOP:COUNT, not {text!r}.")
    start, stop = (read_expression(part, name) for part in parts[:2])
    count = whole(real(parts[2], f"The count of {name}"), f"The count of {name}", 1, MAX_GRID)
    # Exact steps, so that 0:1:11 holds 0.3 and not 0.30000000000000004.
    return [start + (stop - start) * i / max(count - 1, 1) for i in range(count)]
