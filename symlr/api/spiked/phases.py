"""Phase diagrams: the thresholds as one parameter varies."""

import warnings
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from symlr.api.arguments import grid_items, real, short_fraction
from symlr.api.spiked.model import SpikedModel
from symlr.api.table import Fields, Table, keeps_warnings
from symlr.errors import InputError, SymlrError
from symlr.language.tokens import plain_name
from symlr.plots import spiked as pictures
from symlr.spiked.theory.scalar_overlap import CurveTheory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_COLUMNS = 2000


class Phases(Table):
    """The table that `phases` returns."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the threshold lines, the hard phase and the tricritical point."""
        return pictures.phase_diagram(self, ax)


@keeps_warnings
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
    pairs = [vary.split("=", 1)] if isinstance(vary, str) else list(vary.items()) if isinstance(vary, Mapping) else []
    if len(pairs) != 1 or len(pairs[0]) != 2:
        raise InputError(f"vary takes one parameter and its grid, as in rho=0.05:0.2:20, not {vary!r}.")
    name = plain_name(str(pairs[0][0]).strip())
    if len(items := grid_items(pairs[0][1], name)) > MAX_COLUMNS:
        raise InputError(f"The grid has {len(items)} values; the limit is {MAX_COLUMNS}.")
    values = [real(item, name) for item in items]
    models, rows = [], []
    for item, value in zip(items, values, strict=True):
        try:
            models.append(_with_value(model, name, item))
            thresholds = models[-1].thresholds()
        except SymlrError as error:
            error.args = (f"At {name} = {value:g}: {error}",)
            raise
        if name in (*thresholds, "gamma", "delta"):
            raise InputError(f"{name} is also the name of a result. Give the parameter another.")
        rows.append({name: value} | thresholds)
    columns = sorted(zip(values, models, strict=True), key=lambda column: column[0])
    return Phases(rows, parameter=name, tricritical=_tricritical(model, name, columns))


def _with_value(model: SpikedModel, name: str, value: Any) -> SpikedModel:
    if name in ("aspect", "missing") and name not in model.parameters:
        return model._reshaped(**{"aspect": model.aspect, "missing": model.missing, name: value})
    return model.subs({name: value})


def _margin(model: SpikedModel) -> tuple[float, float]:
    """Return a number that is negative just where a first-order transition exists, and the λ at which it is."""
    theory = model._signal().theory
    if isinstance(theory, CurveTheory):
        return theory.curve.margin
    return (-1.0, theory.transitions[0].information) if theory.transitions else (1.0, float("nan"))


def _tricritical(model: SpikedModel, name: str, columns: list[tuple[float, SpikedModel]]) -> Fields | None:
    """Return the first place between two columns at which the first-order transition ends."""
    for (lo, left), (hi, right) in pairwise(columns):
        if (left.fisher.index, left.rank) != (right.fisher.index, right.rank):
            continue
        if _margin(left)[0] * _margin(right)[0] >= 0:
            continue
        from scipy.optimize import brentq

        found = {lo: left, hi: right}

        def margin(value: float, found: dict[float, SpikedModel] = found) -> float:
            if value not in found:
                with warnings.catch_warnings(action="ignore"):  # the columns have given them
                    found[value] = _with_value(model, name, short_fraction(value, 2e-9 * abs(value)))
            return _margin(found[value])[0]

        accuracy = 1e-8 if isinstance(left._signal().theory, CurveTheory) else 1e-2
        place = brentq(margin, lo, hi, xtol=accuracy * max(abs(lo), abs(hi)))
        nearest = found[min((value for value in found if margin(value) <= 0), key=lambda value: abs(value - place))]
        snr, predictor = _margin(nearest)[1], nearest._predictor()
        point = {
            "gamma": predictor.gamma(snr),
            "delta": 1 / snr,
            "spectral": predictor.solvers_gamma(predictor.theory.spikes.threshold),
        }
        if (algorithmic := predictor.solvers_gamma(snr)) != point["gamma"]:  # a clipped score gets there later
            point["algorithmic"] = algorithmic
        return Fields({name: float(place)} | point)
    return None
