"""Checks on the settings at which an ensemble is solved or simulated."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

from symlr.api.arguments import MAX_GRID, grid_items, real, whole
from symlr.ensemble.setting import EnsembleModel, Setting
from symlr.errors import InputError

Number = float | str  # text may be a formula, such as "1/3"
Numbers = Number | Iterable[Number]  # text may also be a list "1,2" or a range "START:STOP:COUNT"

BEST = math.nan  # in place of a penalty that is still to be found
LEARNERS = (1.0, 3.0, 5.0, math.inf)
_RANGE = 1e-12, 1e12  # of a penalty or a size, within which floats keep the equations' digits


def bounded(value: object, name: str, zero: bool = False, infinite: bool = False) -> float:
    """Return a positive number in the range where floats keep the equations' digits, or 0 or inf if allowed."""
    if infinite and str(value).strip().lower() in ("inf", "oo", "infinity", "∞"):
        return math.inf
    if isinstance(value, list | tuple) or (isinstance(value, str) and {",", ":"} & set(value) and "(" not in value):
        raise InputError(f"{name} must be one number, not {value}.")
    if isinstance(value, bool):
        raise InputError(f"{name} must be a number, not {value}.")
    number = real(value, name, 0, strict=not zero)
    if number and not _RANGE[0] <= number <= _RANGE[1]:
        raise InputError(f"{name} must lie between {_RANGE[0]:g} and {_RANGE[1]:g}, not at {number:g}.")
    return number


def read_counts(learners: Numbers | None, model: EnsembleModel, name: str = "learners") -> tuple[float, ...]:
    """Return the sizes of ensemble that are asked for."""
    if learners is None:
        return LEARNERS
    counts = [bounded(item, name, infinite=True) for item in grid_items(learners, name)]
    counts = [count if math.isinf(count) else float(whole(count, name)) for count in counts]
    if not model.alike and counts != [model.count]:
        raise InputError(f"{name} is for independent learners of one kind, but this is a fixed team of {model.count}.")
    return tuple(dict.fromkeys(counts))


def has_open_penalty(settings: Sequence[Setting]) -> bool:
    """Whether the best penalty is to be found at some setting."""
    return any(math.isnan(setting.penalties[0]) for setting in settings)


def read_best_for(best_for: Number | None, model: EnsembleModel, settings: Sequence[Setting]) -> float:
    """Return the size of ensemble whose test error the best penalty minimises."""
    if best_for is None:
        return 1.0
    count, *others = read_counts(best_for, model, "best_for")
    if others or not has_open_penalty(settings):
        raise InputError("best_for is one size of ensemble, and goes with the penalty 'best'.")
    return count


def _each(values: object, name: str, count: int) -> tuple[float, ...]:
    numbers = tuple(bounded(item, name, zero=True) for item in grid_items(values, name))
    if len(numbers) not in (1, count):
        hint = " To describe a team, give the ensemble its widths." if count == 1 else ""
        raise InputError(f"{name} needs one value for each of {count} learner(s), not {len(numbers)}.{hint}")
    return numbers * (count // len(numbers))


def read_settings(
    model: EnsembleModel,
    penalty: Numbers | None = None,
    *,
    penalties: Numbers | None = None,
    l1: Numbers = 0,
    n_over_d: Numbers | None = None,
    p_over_n: Numbers | None = None,
    n: Numbers | None = None,
) -> list[Setting]:
    """Return every combination of the grids; the last of penalty, l1, n/d and p/n (or n) changes fastest."""
    lassos = [_each(item, "l1", model.count) for item in (grid_items(l1, "l1") if model.count == 1 else [l1])]
    if penalty is not None and penalties is not None:
        raise InputError("Give penalty, which all learners share, or penalties, with one for each; not both.")
    if penalties is not None:
        ridges = [_each(penalties, "penalties", model.count)]
    elif penalty is None and any(0 in one for one in lassos):
        raise InputError("Give the penalty: a number, a grid, or 'best'.")
    else:
        items = grid_items(0 if penalty is None else penalty, "penalty")
        values = [BEST if str(item).strip() == "best" else bounded(item, "penalty", zero=True) for item in items]
        ridges = [(value,) * model.count for value in values]
    if any(0 in (one[k] for one in ridges) and 0 in (one[k] for one in lassos) for k in range(model.count)):
        raise InputError("The penalty must be above 0, unless l1 is. For the limit of no penalty, try 1e-8.")
    sizes = _sizes(model, n_over_d, p_over_n, n)
    if len(ridges) * len(lassos) * len(sizes[0]) * len(sizes[1]) * len(sizes[2]) > MAX_GRID:
        raise InputError(f"The grids have more than {MAX_GRID} combinations.")
    if len({any(one) for one in lassos}) > 1:
        raise InputError("A grid of l1 must be above 0 throughout. For the limit of no l1, try 1e-8.")
    if any(lassos[0]) and math.inf in sizes[1]:
        raise InputError("In the kernel limit any l1 penalty sets every weight to zero. Give a finite p_over_n.")
    return [Setting(*values) for values in product(ridges, lassos, *sizes)]


def _sizes(
    model: EnsembleModel, n_over_d: Numbers | None, p_over_n: Numbers | None, n: Numbers | None
) -> tuple[list[float], list[float], list[int]]:
    """Return the grids of n/d, p/n and n. Those that the features do not take hold a single zero."""
    if model.covariances is not None:
        if n is None or n_over_d is not None or p_over_n is not None:
            raise InputError("With given features, give the number of samples n, and neither n_over_d nor p_over_n.")
        return [0.0], [0.0], [whole(real(item, "n"), "n", 1, _RANGE[1]) for item in grid_items(n, "n")]
    if n is not None or n_over_d is None or p_over_n is None:
        raise InputError("With random features, give n_over_d and p_over_n. Only given features take n.")
    return (
        [bounded(item, "n_over_d") for item in grid_items(n_over_d, "n_over_d")],
        [bounded(item, "p_over_n", infinite=True) for item in grid_items(p_over_n, "p_over_n")],
        [0],
    )
