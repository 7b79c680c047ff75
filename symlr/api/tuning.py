"""The arguments and the results of `Fisher.vary` and `Fisher.maximize`."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from symlr.api.arguments import MAX_GRID, grid_items, real
from symlr.api.engine import Engine
from symlr.api.table import Fields, Table, keeps_warnings
from symlr.compiled.tuning.search import maximise
from symlr.compiled.tuning.study import RESULTS, ParameterStudy
from symlr.errors import InputError
from symlr.language.reading import Formula, by_parameter, read_expression
from symlr.language.symbols import parameters_of, y
from symlr.progress import shows_progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DIMENSION = 6  # parameters that are maximised together
_INFINITIES = {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "oo")}


class Sweep(Table):
    """The table that `Fisher.vary` returns. Its key `parameters` names the columns that were varied."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the information against the first parameter, with a line for each value of the others."""
        from symlr.plots.score import draw_sweep

        return draw_sweep(self, ax)


@keeps_warnings
@shows_progress("varying the parameters")
def vary(engine: Engine, given: Mapping[Any, object], transform: Formula) -> Sweep:
    """Return a row for each combination of the grids."""
    study, named = _study(engine, given, transform)
    grids = [[_exact(item, name) for item in grid_items(grid, name)] for name, grid in named.items()]
    if (count := math.prod(map(len, grids))) > MAX_GRID:
        raise InputError(f"The grids have {count} combinations; the limit is {MAX_GRID}.")
    return Sweep(study.table(grids), parameters=study.names)


@shows_progress("maximising the information")
def maximize(engine: Engine, given: Mapping[Any, object], transform: Formula) -> Fields:
    """Return the best values within the ranges, with the information there."""
    study, named = _study(engine, given, transform)
    if len(named) > MAX_DIMENSION:
        raise InputError(f"At most {MAX_DIMENSION} parameters are maximised together, not {len(named)}.")
    if whole := [symbol.name for symbol in engine.derivation.typed.parameters if symbol.is_integer]:
        raise InputError(f"{whole[0]} is a whole number. List its values with vary (--vary).")
    lo, hi = np.transpose([_range(ends, name) for name, ends in named.items()])
    values, results = maximise(study, lo, hi)
    return Fields(parameters=values, **results)


def _study(engine: Engine, given: Mapping[Any, object], transform: Formula) -> tuple[ParameterStudy, dict[str, object]]:
    """Check that something is given for each parameter of the channel and the transform, and return it by name."""
    engine.derivation.statement.require_formulas()
    symbols, formula = engine.derivation.statement.parameters, None
    if transform is not None:
        formula = read_expression(transform, "The transform", [y])
        symbols = [*symbols, *parameters_of(formula)]
    free = dict.fromkeys(symbol.name for symbol in symbols)
    if not free:
        raise InputError("There is no free parameter to vary.")
    named = by_parameter(given, free)
    for name in free:
        if name not in named:
            raise InputError(f"{name} needs a range too, or a value: subs({name}=...), or --set {name}=VALUE.")
        if name in RESULTS:
            raise InputError(f"{name} is also the name of a result. Give the parameter another.")
    return ParameterStudy(engine.analysis, list(named), formula, engine.time_limit, engine.max_order), named


def _exact(item: object, name: str) -> sp.Expr:
    real(item, name)
    return item if isinstance(item, sp.Expr) else read_expression(item, name)


def _range(ends: object, name: str) -> tuple[float, float]:
    def end(item: object) -> float:
        return _INFINITIES.get(str(item).strip().lower()) or real(item, name)

    parts = ends.split(":") if isinstance(ends, str) else grid_items(ends, name)
    if len(parts) != 2 or (lo := end(parts[0])) >= (hi := end(parts[1])):
        raise InputError(f"{name} needs a range from its least to its greatest value, as in 0.1:3, not {ends!r}.")
    return lo, hi
