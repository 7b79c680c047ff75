"""The door to `spiked.fitting`: it hands over a derived channel as numbers, and reports what was found."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from tqdm import tqdm

from symlr.api.arguments import short_fraction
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
from symlr.plots import spiked as pictures
from symlr.priors.vectors import nearest_atom
from symlr.protocols import Array, ArrayFunction, Statistic
from symlr.spiked.fitting.alternation import ROUNDS, JointFit, fit_jointly
from symlr.spiked.fitting.diagnostics import Diagnosis, summary
from symlr.spiked.fitting.faults import EVERYTHING, OTHER_TOOL, PARAMETERS, SIGNAL, Fault
from symlr.spiked.fitting.fisher_matrix import FisherMatrix
from symlr.spiked.fitting.parameters import Maximum
from symlr.spiked.fitting.request import Request
from symlr.spiked.fitting.signals import LowRank, interpolated
from symlr.spiked.fitting.spike import LEAST_SHOWN, Spike, beyond_leading_order, fit_spike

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
_AT_THE_EDGE = 1.005  # a filled value keeps this margin from the domain's edge, so that no outcome is called impossible
_IGNORANT = 0.8  # the error above which AMP wanders among estimates that are all as poor, as next to the threshold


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


class _Reported(NamedTuple):
    """What is reported of the rows, or of the columns."""

    mean: Array
    variance: Array
    x: Array | None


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
        rows, columns = np.nonzero(np.isnan(out))
        if len(rows):
            if "filled" in self.withheld:
                raise InputError(f"The gaps cannot be filled from this fit. {' '.join(self.warnings)}")
            signals = low_rank.signals(rows, columns, channel, _AT_THE_EDGE)
            centre = float(np.nanmean(out))  # quadrature has a relative error, which an offset would magnify
            means, _ = interpolated(channel.moments(lambda y: y - centre), signals, low_rank.index)
            out[rows, columns] = centre + means
        return out

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the spectrum against the bulk that pure noise would give."""
        data, rng = self._fitted.data, np.random.default_rng(0)
        matrix = FisherMatrix(data, self._fitted.statistic, np.float32, rng)
        values, shares = density(matrix.entries, data.symmetric, rng)
        return pictures.spectrum(values, shares, self.eigenvalues[: self.outliers], data.shape, data.symmetric, ax)


class _Found(NamedTuple):
    """A fit, before it is checked against the data."""

    spike: Spike
    fisher: Fisher  # at the learned parameters
    parameters: dict[str, float]
    joint: JointFit | None  # if parameters were learned
    transform: Transform | None
    p_value: float


def _is_blind(transform: Transform | None) -> bool:
    """Return whether PCA after the transform fails, whatever the signal."""
    return transform is not None and not (transform.has_fourth_moment and transform.statistic.gain)


def _fit(data: Observations, fisher: Fisher, request: Request, formula: Formula) -> _Found:
    """Learn the channel's free parameters, and fit the spike in the matrix of the score or of a formula in y."""
    joint = None
    parameters: dict[str, float] = {}
    if fisher.parameters:
        if whole := sorted(fisher.engine.family.whole):
            raise InputError(f"{whole[0]} is a whole number, which symlr does not fit. Give it with --set.")
        joint = fit_jointly(data, fisher.engine.family, request)
        fisher, parameters = _derived_at(fisher, joint.parameters, data.shape[0] * data.shape[1])
    transform = None if formula is None else Transform(fisher, formula)
    statistic = transform.statistic if transform else fisher.engine.score
    # The parameters were learned with the family's score. It is the derived one, unless that is clipped, which
    # draws a warning, or the values are special enough to change the index.
    if joint and not (transform or fisher.warnings) and statistic.index == joint.spike.statistic.index:
        spike = replace(joint.spike, statistic=statistic)
    else:
        spike = fit_spike(data, statistic, fisher.index, joint.request if joint else request)
    if request.gamma is None and not _is_blind(transform):
        spike = beyond_leading_order(spike, _DerivedChannel(fisher))
    p_value = joint.p_value if joint else spike.p_value
    if joint and p_value <= request.level and not (spike.outliers or spike.fit.amplitude):
        # The means of the rows gave that p-value, and no spike accounts for them.
        p_value, spike = spike.p_value, replace(spike, only_main_effects=True)
    return _Found(spike, fisher, parameters, joint, transform, p_value)


def _check(data: Observations, found: _Found, request: Request) -> tuple[frozenset[str], list[str]]:
    """Hold a fit against the data. Return the names of the void results, and the warnings, which are issued here."""
    spike, fisher, _, joint, transform, _ = found
    index = spike.statistic.index
    diagnosis = Diagnosis(data, spike, _DerivedChannel(fisher), request, index == fisher.index, bool(joint))
    of_transform = transform.warnings if transform else []
    if _is_blind(transform):
        faults = [Fault(reason, EVERYTHING - PARAMETERS) for reason in of_transform]
    else:
        faults = diagnosis.faults() + [Fault(reason, frozenset()) for reason in of_transform]
    unsettled = _unsettled(diagnosis, joint)

    results = EVERYTHING if joint else EVERYTHING - PARAMETERS
    if request.gamma is not None:
        results -= {"gamma"}
    notes = [_in_words(fault, results, index) for fault in faults] + (fisher.warnings if joint else [])
    for note in notes:
        warn(note)
    for fault in unsettled:
        notes.append(_in_words(fault, results, index))
        warn(notes[-1], ConvergenceWarning)
    return results & set().union(*(fault.voids for fault in faults + unsettled)), notes


def estimate(
    named: NamedData, fisher: Fisher, request: Request, method: str, transform: Formula, progress: bool
) -> Estimate:
    """Fit the model, check it against the data, and report what holds. `method` is the name of the request's."""
    data = named.data
    # The number of steps is not known beforehand, so the bar counts them.
    with tqdm(desc="AMP", unit=" steps", disable=not progress, leave=False) as bar:
        request = replace(request, options=replace(request.options, on_step=bar.update))
        found = _fit(data, fisher, request, transform)
    void, notes = _check(data, found, request)

    spike, fisher, parameters, joint, _, p_value = found
    detected = None if "detected" in void else p_value <= request.level
    rows, columns = _side(spike, 0), None if data.symmetric else _side(spike, 1)
    return Estimate(
        mean=rows.mean,
        variance=None if "variance" in void else rows.variance,
        x=rows.x,
        column_mean=columns.mean if columns else None,
        column_variance=columns.variance if columns and "variance" not in void else None,
        column_x=columns.x if columns else None,
        history=squeezed(np.array(spike.fit.history or spike.fit.means[:1])),
        names=named.rows or (named.columns if data.symmetric else None),
        column_names=named.columns,
        gamma=None if "gamma" in void else spike.gamma,
        parameters=dict.fromkeys(parameters) if "parameters" in void else parameters,
        rank=spike.rank,
        eigenvalues=spike.top_values.values[: max(spike.outliers + 1, LEAST_SHOWN)],
        outliers=spike.outliers,
        detected=detected,
        p_value=None if "p_value" in void else p_value,
        converged=spike.fit.converged and (joint is None or joint.has_settled),
        iterations=spike.fit.iterations,
        predicted_mse=None if "predicted_mse" in void else spike.fit.error,
        method=method,
        summary=summary(spike, detected, is_sound="predicted_mse" not in void),
        withheld=sorted(void),
        warnings=notes,
        _fitted=_Fitted(data, _DerivedChannel(fisher), spike.statistic, spike.low_rank),
    )


def _derived_at(fisher: Fisher, best: Maximum, count: int) -> tuple[Fisher, dict[str, float]]:
    """Derive the channel at the learned parameters, rounded to what `count` observations resolve; return those too."""
    fractions, values = {}, {}
    for name, value in best.theta.items():
        slack = best.slack(name, count)
        fractions[name], values[name] = short_fraction(value, slack), round(value, int(np.ceil(-np.log10(slack))))
    engine = fisher.engine
    return Fisher(fisher.channel.subs(fractions), time_limit=engine.time_limit, max_order=engine.max_order), values


def _unsettled(diagnosis: Diagnosis, joint: JointFit | None) -> list[Fault]:
    """Return a fault for each iteration that did not converge."""
    fit, faults = diagnosis.spike.fit, []
    if not fit.converged:
        reason = (
            f"AMP did not converge in {fit.iterations} steps; its last estimate is returned. The model may not "
            "fit the data: try another prior or a lower rank, more steps, or the method denoised_pca."
        )
        voids = diagnosis.signal_and_its_effects
        if fit.error > _IGNORANT:
            voids &= {"gamma", "parameters"}
        faults.append(Fault(reason, voids))
    if joint and not joint.has_settled:
        faults.append(Fault(f"The channel's parameters did not settle in {ROUNDS} rounds.", SIGNAL | PARAMETERS))
    return faults


def _in_words(fault: Fault, results: frozenset[str], index: int) -> str:
    """Return the warning for a fault, which names those of the `results` that it makes void."""
    sentences = [fault.reason]
    if fault.suggests_pca and index == 1:
        sentences.append(OTHER_TOOL)
    if void := sorted(fault.voids & results):
        sentences.append(f"Withheld: {', '.join(void)}.")
    return " ".join(sentences)


def _side(spike: Spike, side: int) -> _Reported:
    mean, atoms = spike.fit.means[side], spike.signal.priors[side].atoms if spike.signal else None
    x = None if atoms is None else nearest_atom(mean, atoms, spike.statistic.index)
    variance = np.maximum(np.einsum("ijj->ij", spike.fit.covariances[side]), 0)
    return _Reported(squeezed(mean), squeezed(variance), None if x is None else squeezed(x))
