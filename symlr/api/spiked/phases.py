"""Phase diagrams: the thresholds as one parameter varies."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from symlr.api.arguments import grid_items, real
from symlr.api.spiked.model import SpikedModel
from symlr.api.spiked.parts import SpikedParts, read_missing
from symlr.api.spiked.predictions import thresholds
from symlr.api.table import Fields, Table, keeps_warnings
from symlr.errors import InputError, SymlrError
from symlr.language.tokens import plain_name
from symlr.plots import spiked as pictures
from symlr.progress import progress, shows_progress
from symlr.spiked.theory.predictor import Predictor
from symlr.spiked.theory.tricritical import tricritical

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_COLUMNS = 2000


class Phases(Table):
    """The table that `phases` returns."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the threshold lines, the hard phase and the tricritical point."""
        return pictures.phase_diagram(self, ax)


@keeps_warnings
@shows_progress("finding the phases")
def phases(model: Any = None, *, vary: Mapping[Any, Any] | str, **arguments: Any) -> Phases:
    """Return the thresholds at each value of one parameter of the prior or the channel, and the tricritical point.

    Parameters
    ----------
    model, **arguments
        A `SpikedModel` with one free parameter, or the arguments of one.
    vary
        The parameter and its grid, as ``{"rho": [0.05, 0.1]}`` or ``"rho=0.05:0.2:20"``. It may also be ``aspect``,
        ``missing``, or the r of ``communities(r)``.

    Examples
    --------
    >>> table = phases("z + w", prior="bernoulli(rho)", vary="rho=0.03,0.05")
    >>> round(table.tricritical.rho, 4)
    0.0414
    """
    if not isinstance(model, SpikedModel):
        model = SpikedModel(model, **arguments)
    elif arguments:
        raise InputError(f"The model is already a SpikedModel, so it takes no {', '.join(arguments)}.")
    name, items = _read_vary(vary)
    values = [real(item, name) for item in items]
    columns, rows = [], []
    with progress("finding the thresholds", total=len(items)) as task:
        for item, value in zip(items, values, strict=True):
            try:
                parts = _with_value(model, name, item)
                found = thresholds(parts, None)
            except SymlrError as error:
                error.args = (f"At {name} = {value:g}: {error}",)
                raise
            if name in (*found, "gamma", "delta"):
                raise InputError(f"{name} is also the name of a result. Give the parameter another.")
            rows.append({name: value} | found)
            columns.append((value, parts.predictor()))
            task.advance()

    def between_columns(value: Fraction) -> Predictor:
        with warnings.catch_warnings(action="ignore"):  # the columns have given them
            return _with_value(model, name, value).predictor()

    point = tricritical(columns, between_columns)
    return Phases(rows, parameter=name, tricritical=point and Fields({name: point[0], **point[1]}))


def _read_vary(vary: Mapping[Any, Any] | str) -> tuple[str, list[object]]:
    """Return the name of the parameter, and the items of its grid."""
    if isinstance(vary, str) and "=" in vary:
        key, values = vary.split("=", 1)
    elif isinstance(vary, Mapping) and len(vary) == 1:
        ((key, values),) = vary.items()
    else:
        raise InputError(f"vary takes one parameter and its grid, as in rho=0.05:0.2:20, not {vary!r}.")
    name = plain_name(str(key).strip())
    if len(items := grid_items(values, name)) > MAX_COLUMNS:
        raise InputError(f"The grid has {len(items)} values; the limit is {MAX_COLUMNS}.")
    return name, items


def _with_value(model: SpikedModel, name: str, value: Any) -> SpikedParts:
    if name == "aspect" and name not in model.parameters:
        return model.parts.with_aspect(value)
    if name == "missing" and name not in model.parameters:
        return replace(model.parts, missing=read_missing(value))
    return model.subs({name: value}).parts
