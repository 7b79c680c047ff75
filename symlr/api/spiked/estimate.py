"""The door to `spiked.fitting`: it hands over a derived channel as numbers, and reports what was found."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from symlr.api.data import NamedData
from symlr.api.fisher import Fisher
from symlr.api.spiked.simulation import squeezed
from symlr.api.spiked.statistics import Transform
from symlr.api.table import plain
from symlr.compiled.moments import Moments
from symlr.errors import ConvergenceWarning, InputError, warn
from symlr.language.reading import Formula
from symlr.machine import require_memory
from symlr.matrices.lanczos import density
from symlr.matrices.observed import Observations
from symlr.matrices.operators import dense
from symlr.numerics.fractions import short_fraction
from symlr.plots import spiked as pictures
from symlr.progress import progress as shown
from symlr.protocols import Array, ArrayFunction, Statistic
from symlr.spiked.fitting.alternation import fit_jointly
from symlr.spiked.fitting.diagnostics import summary
from symlr.spiked.fitting.findings import ChosenStatistic, Findings, fill_gaps, fit_and_check
from symlr.spiked.fitting.fisher_matrix import FisherMatrix
from symlr.spiked.fitting.parameters import Maximum
from symlr.spiked.fitting.request import Request
from symlr.spiked.fitting.signals import LowRank
from symlr.spiked.fitting.spike import LEAST_SHOWN

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REPORTED = (
    "gamma",
    "parameters",
    "rank",
    "eigenvalues",
    "outliers",
    "detected",
    "p_value",
    "converged",
    "iterations",
    "predicted_mse",
    "method",
    "summary",
    "withheld",
    "warnings",
)


@dataclass(frozen=True)
class _DerivedChannel:
    """A `KnownChannel` that is computed from a derivation."""

    fisher: Fisher

    def admits(self, signals: Array) -> bool:
        sampler = self.fisher.engine.sampler
        try:
            sampler.prepare(signals)
        except InputError:
            return False
        return True

    def draw(self, signals: Array, rng: np.random.Generator) -> Array:
        sampler = self.fisher.engine.sampler
        return sampler.draw(sampler.prepare(signals), rng, np.float64)

    def moments(self, function: ArrayFunction) -> Moments:
        return Moments(self.fisher.engine.compiled, function)


class _Fitted(NamedTuple):
    """The data and the model fitted to them, from which anything further is computed on demand."""

    data: Observations
    channel: _DerivedChannel
    statistic: Statistic
    low_rank: LowRank


@dataclass(frozen=True, eq=False)
class Estimate:
    """What `SpikedModel.estimate` found. Arrays have shape (n,) at rank one, else (n, components).

    Attributes
    ----------
    mean, variance, column_mean, column_variance
        The posterior of x**index, entry by entry. A symmetric matrix has no columns of its own, so those are None.
    x, column_x
        The prior's atom nearest to the mean, where x**index tells the atoms apart; else None.
    history
        `mean` before the first step and after each, stacked along a new first axis.
    names, column_names
        Those that came with the data, or None.
    gamma, parameters, rank
        As given, or as learned. With no sign of a signal, a learned gamma and a chosen rank are zero.
    eigenvalues, outliers
        The top of the spectrum of S(Y)/√(n I), and how many values stand clear of the noise.
    detected, p_value
        The test of the spectrum's edge against pure noise.
    predicted_mse
        The matrix error that the posterior expects.
    summary
        What was found, in a sentence or two.
    withheld, warnings
        The results that are void for these data, and why. Each is None, and `filled` refuses.
    """

    mean: Array = field(repr=False)
    variance: Array | None = field(repr=False)
    column_mean: Array | None = field(repr=False)
    column_variance: Array | None = field(repr=False)
    x: Array | None = field(repr=False)
    column_x: Array | None = field(repr=False)
    history: Array = field(repr=False)
    names: list[str] | None = field(repr=False)
    column_names: list[str] | None = field(repr=False)
    gamma: float | None
    parameters: Mapping[str, float | None]
    rank: int
    eigenvalues: Array
    outliers: int
    detected: bool | None
    p_value: float | None
    converged: bool
    iterations: int
    predicted_mse: float | None
    method: str
    withheld: list[str]
    warnings: list[str]
    _fitted: _Fitted = field(repr=False)
    summary: str = ""

    def to_dict(self) -> dict[str, object]:
        """Return the document that ``--format json`` prints."""
        return plain({name: getattr(self, name) for name in _REPORTED})

    def filled(self) -> Array:
        """Return the data with E[Y | w] in each missing entry, and on the diagonal of a symmetric matrix."""
        data, channel, _, low_rank = self._fitted
        if not Transform(channel.fisher, "y").has_mean:
            raise InputError("Y has no mean under this channel, so there is no value to fill in.")
        require_memory(8.0 * data.shape[0] * data.shape[1], "The filled matrix", "Use the estimate's mean.")
        out = dense(data, float)
        if np.isnan(out).any():
            if "filled" in self.withheld:
                raise InputError(f"The gaps cannot be filled from this fit. {' '.join(self.warnings)}")
            fill_gaps(out, low_rank, channel)
        return out

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the spectrum against the bulk that pure noise would give."""
        data, rng = self._fitted.data, np.random.default_rng(0)
        matrix = FisherMatrix(data, self._fitted.statistic, np.float32, rng)
        values, shares = density(matrix.entries, data.symmetric, rng)
        return pictures.spectrum(values, shares, self.eigenvalues[: self.outliers], data.shape, data.symmetric, ax)


def estimate(
    named: NamedData, fisher: Fisher, request: Request, method: str, transform: Formula, progress: bool
) -> Estimate:
    """Fit the model, check it against the data, and report what holds. `method` is the name of the request's."""
    data, joint = named.data, None
    parameters: dict[str, float] = {}
    # The number of steps is not known beforehand, so the line counts them.
    with shown("estimating", at_once=progress) as task:
        request = replace(request, options=replace(request.options, on_step=task.advance))
        if fisher.parameters:
            joint = fit_jointly(data, fisher.engine.family, request)
            fisher, parameters = _derived_at(fisher, joint.parameters, data.shape[0] * data.shape[1])
        found = fit_and_check(data, _chosen_statistic(fisher, transform), joint, request)
    notes = found.faults + (fisher.warnings if joint else [])  # a given channel warned when it was derived
    for note in notes:
        warn(note)
    for note in found.unsettled:
        warn(note, ConvergenceWarning)

    spike, void = found.spike, found.void
    detected = None if "detected" in void else found.p_value <= request.level
    mean, variance, x = _reported(found, side=0)
    column_mean, column_variance, column_x = (None, None, None) if data.symmetric else _reported(found, side=1)
    return Estimate(
        mean=mean,
        variance=variance,
        x=x,
        column_mean=column_mean,
        column_variance=column_variance,
        column_x=column_x,
        history=squeezed(np.array(spike.fit.history or spike.fit.means[:1])),
        names=named.rows or (named.columns if data.symmetric else None),
        column_names=named.columns,
        gamma=None if "gamma" in void else spike.gamma,
        parameters=dict.fromkeys(parameters) if "parameters" in void else parameters,
        rank=spike.rank,
        eigenvalues=spike.top_values.values[: max(spike.outliers + 1, LEAST_SHOWN)],
        outliers=spike.outliers,
        detected=detected,
        p_value=None if "p_value" in void else found.p_value,
        converged=not found.unsettled,
        iterations=spike.fit.iterations,
        predicted_mse=None if "predicted_mse" in void else spike.fit.error,
        method=method,
        summary=summary(spike, detected, is_sound="predicted_mse" not in void),
        withheld=sorted(void),
        warnings=notes + found.unsettled,
        _fitted=_Fitted(data, _DerivedChannel(fisher), spike.statistic, spike.low_rank),
    )


def _chosen_statistic(fisher: Fisher, formula: Formula) -> ChosenStatistic:
    """Return the score, or a formula in y in its place, as numbers."""
    channel = _DerivedChannel(fisher)
    if formula is None:  # a score that is clipped comes with a warning
        return ChosenStatistic(fisher.engine.score, channel, fisher.index, is_plain_score=not fisher.warnings)
    transform = Transform(fisher, formula)
    is_blind = not (transform.has_fourth_moment and transform.statistic.gain)
    return ChosenStatistic(
        transform.statistic, channel, fisher.index, is_plain_score=False, is_blind=is_blind, warnings=transform.warnings
    )


def _reported(found: Findings, side: int) -> tuple[Array, Array | None, Array | None]:
    """Return the mean, the variance and x of the rows or of the columns, in the shapes that users see."""
    mean, variance, x = found.side(side)
    return squeezed(mean), None if "variance" in found.void else squeezed(variance), None if x is None else squeezed(x)


def _derived_at(fisher: Fisher, best: Maximum, count: int) -> tuple[Fisher, dict[str, float]]:
    """Derive the channel at the learned parameters, rounded to what `count` observations resolve; return those too."""
    fractions, values = {}, {}
    for name, value in best.theta.items():
        slack = best.slack(name, count)
        fractions[name], values[name] = short_fraction(value, slack), round(value, int(np.ceil(-np.log10(slack))))
    engine = fisher.engine
    return Fisher(fisher.channel.subs(fractions), time_limit=engine.time_limit, max_order=engine.max_order), values
