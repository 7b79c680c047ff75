"""What the theory predicts, in the user's units: γ, not λ."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from symlr.errors import InputError, warn
from symlr.priors.scalar import ScalarPrior
from symlr.protocols import Array, Statistic
from symlr.spiked.theory.branches import is_past
from symlr.spiked.theory.finite import MomentsOfSignal, finite_error, is_up_to_chance, pairs
from symlr.spiked.theory.fixed_points import State
from symlr.spiked.theory.outliers import bulk_edge
from symlr.spiked.theory.phases import Places, ThresholdPlaces, first_transition, phase_names
from symlr.spiked.theory.scalar_overlap import CurveTheory
from symlr.spiked.theory.signal import Signal

MAX_SNR = 1e12  # times the spectral threshold; beyond it every error is below the rounding of the overlap
_LEAST_SNR = 1e-30  # likewise; below it λ counts as zero, since its powers would underflow


class OtherStatistic(NamedTuple):
    """A function f of the data on which PCA is run in place of the score S."""

    information: float  # E[f S]²/Var f, or zero where PCA fails
    gain: float  # E[f S], whose sign says on which side of the bulk the outlier lies
    has_fourth_moment: bool
    doubt: str | None  # why the error of PCA cannot be predicted, if it cannot


OtherStatistics = Mapping[str, OtherStatistic]  # by the prefix of their columns


class FiniteSize(NamedTuple):
    """What the prediction at n rows needs of the channel."""

    n: int
    score: Statistic
    moments: Callable[[], MomentsOfSignal]  # makes the function that gives the score's mean and variance at each w


class Predictor:
    """A signal under a channel with this `information`, with a share `seen` of the entries observed.

    The theory knows the channel through one number, the signal-to-noise ratio λ = γ^(2k) I seen, where k is the index
    and I the information. So this class only converts between γ and λ, and names the columns.

    A score that the solvers clip keeps the part `solved` of I. What they reach is predicted from that part, and what is
    possible from the whole, to which ever higher clips tend.
    """

    def __init__(self, signal: Signal, information: float, solved: float, seen: float) -> None:
        self.signal, self.theory, self._seen = signal, signal.theory, seen
        self._information, self._solved, self._power = information, solved, 2 * signal.index
        self._kept = self._solved / self._information

    def gamma(self, snr: float, information: float | None = None) -> float | None:
        """Return the γ at which a statistic, by default the score, reaches λ; None if it never does."""
        information = self._information if information is None else information
        return float((snr / (information * self._seen)) ** (1 / self._power)) if information else None

    def snr(self, gammas: float | list[float]) -> Array:
        """Return λ for each γ."""
        if np.max(gammas) > (most := self.gamma(MAX_SNR * self.theory.spikes.threshold) or 0):
            raise InputError(f"gamma = {np.max(gammas):g} is above the limit for this model, which is {most:.3g}.")
        snr = np.asarray(gammas, float) ** self._power * self._information * self._seen
        return np.where(snr < _LEAST_SNR * self.theory.spikes.threshold, 0, snr)

    def solvers_gamma(self, snr: float) -> float | None:
        """Return the γ at which the score reaches λ as the solvers use it, which may be clipped."""
        return self.gamma(snr, self._solved)

    def _transition(self, spinodal: float, information: float, algorithmic: float) -> Places:
        return {
            "spinodal": self.gamma(spinodal),
            "information": self.gamma(information),
            "algorithmic": self.solvers_gamma(algorithmic),
        }

    def thresholds(self, others: Mapping[str, float]) -> ThresholdPlaces:
        """Return every threshold. `others` has the information of each other statistic, by the prefix of its name."""
        theory = self.theory
        transitions = [self._transition(*transition) for transition in theory.transitions]
        if transitions and theory.is_approximate:
            warn(
                "The averages over this prior are approximate, so the first-order thresholds may be off by 1%, "
                "or by more for a density that is cut into a few cells."
            )
        named = {
            "spectral": self.solvers_gamma(theory.spikes.threshold),
            "weak_recovery": self.gamma(theory.weak_recovery),
        }
        named |= first_transition(transitions)
        for name, information in others.items():
            named[f"{name}_spectral"] = self.gamma(theory.spikes.threshold, information)
        return ThresholdPlaces(named, transitions)

    def _overlaps(self, state: State, snr: Array) -> dict[str, Array]:
        """Return the overlaps of a fixed point and its free energy, which is zero at zero overlap."""
        columns = {"overlap": state.overlap}
        if not self.signal.symmetric:
            columns["column_overlap"] = state.column_overlap
        columns["free_energy"] = snr * self.theory.ignorance - state.information
        return columns

    def _spectral(self, snr: Array, prefix: str, sign: float = 1, has_edge: bool = True) -> dict[str, Array]:
        """Return PCA's error, and the outlier with its distance from the bulk. A negative `sign` puts it below."""
        spikes = self.theory.spikes
        edge = bulk_edge(spikes.aspect)
        top = np.where(snr > spikes.threshold, spikes.top(snr[:, None]), edge if has_edge else np.nan)
        gap = top - edge
        sign = np.sign(sign) if self.signal.symmetric and sign else 1
        return {
            f"{prefix}pca": spikes.pca_error(snr[:, None]),
            f"{prefix}eigengap": gap,
            f"{prefix}outlier": sign * top,
        }

    def _phases(self, snr: Array, best: State) -> Array:
        theory = self.theory
        is_impossible = ~is_past(snr, theory.weak_recovery) if theory.weak_recovery else best.overlap == 0
        return phase_names(snr, theory.transitions, is_impossible)

    def columns(self, gammas: list[float], others: OtherStatistics, finite: FiniteSize | None) -> dict[str, ArrayLike]:
        """Return each method's error, the free energy and the phase, with an entry for each γ."""
        theory, snr = self.theory, self.snr(gammas)
        best, lowest = theory.solve(snr)
        phases, solved = self._phases(snr, best), self._kept * snr
        if self._kept < 1:
            within_reach, lowest = theory.solve(solved)
            if (differs := phases != self._phases(solved, within_reach)).any():
                warn("Where the clip of the score keeps AMP below a threshold that the data pass, phase is withheld.")
                phases = np.where(differs, np.array(None), phases)
        columns: dict[str, ArrayLike] = {"gamma": gammas, "mmse": best.error, "amp": lowest.error}
        if finite is not None:
            columns["amp_finite"] = self._finite(gammas, finite)
        columns["denoised_pca"] = theory.denoised_error(solved)
        columns["linearised_amp"] = theory.spikes.linear_error(solved[:, None])
        columns |= self._spectral(solved, "")
        for name, other in others.items():
            # Without a fourth moment the top of the spectrum grows with n, so it has no limit to report.
            kept = snr * other.information / self._information
            columns |= self._spectral(kept, f"{name}_", other.gain, other.has_fourth_moment)
            if other.doubt:
                warn(other.doubt)
                columns[f"{name}_pca"] = np.full(len(snr), np.nan)
        columns |= self._overlaps(best, snr) | {"mutual_information": best.information}
        columns["free_energy"] = np.maximum(columns["free_energy"], 0)  # the maximum is, but for rounding
        columns["phase"] = phases
        if rough := self.signal.rough_theory:
            columns["accuracy"] = np.abs(rough.solve(snr)[0].error - best.error)
        return columns

    def _scalars(self) -> list[ScalarPrior]:
        if self.signal.rank > 1:
            raise InputError("The prediction at a finite n is for rank one. Leave n out, or use simulate.")
        return [prior for prior in self.signal.priors if isinstance(prior, ScalarPrior)]

    def _finite(self, gammas: list[float], finite: FiniteSize) -> list[float]:
        """Return AMP's error at size n for each γ, and nan where there is no prediction."""
        n, score, priors = finite.n, finite.score, self._scalars()
        errors, large, unsure = [], [], []
        for gamma, snr in zip(gammas, self._kept * self.snr(gammas), strict=True):
            try:
                table = pairs(priors, gamma * n ** (-1 / self._power), n, score, finite.moments())
            except InputError as error:
                warn(f"There is no finite-N prediction at gamma = {gamma:g}. {error}")
                errors.append(np.nan)
                continue
            if snr and is_up_to_chance(priors, self.signal.aspect, snr, n, table, score.variance, self._amp_error):
                unsure.append(gamma)
                errors.append(np.nan)
            else:
                errors.append(finite_error(priors, self.signal.aspect, snr, n, table, score.variance, self._seen))
            if snr and table.is_large(score.variance):
                large.append(gamma)
        if unsure:
            where = (
                f"gamma = {unsure[0]:g}" if len(unsure) == 1 else f"some gamma from {min(unsure):g} to {max(unsure):g}"
            )
            warn(
                f"At n = {n} and {where}, chance sways AMP's error too much for state evolution to give its mean, so "
                "amp_finite is withheld. Use simulate."
            )
        if large:
            above = " and above" if len(large) > 1 else ""
            warn(
                f"At n = {n} and gamma = {min(large):g}{above}, the signal's entries are "
                "so large that the expansion in w means little. Only amp_finite allows for that."
            )
        return errors

    def _amp_error(self, snr: Array) -> Array:
        return self.theory.solve(np.minimum(snr, MAX_SNR * self.theory.spikes.threshold))[1].error

    def fixed_points(self, gamma: float) -> list[dict[str, ArrayLike]]:
        """Return the columns of each fixed point, with one entry in each."""
        snr = self._kept * self.snr([gamma])
        return [
            {"error": state.error, **self._overlaps(state, snr), "stable": [stable]}
            for state, stable in self.theory.fixed_points(float(snr[0]))
        ]

    def trajectory(self, gamma: float, steps: int, start: float | None) -> list[dict[str, float]]:
        """Return one row for each step of state evolution."""
        names = ("error", "overlap") if self.signal.symmetric else ("error", "overlap", "column_overlap")
        states = islice(self.theory.trajectory(self._kept * float(self.snr(gamma)), start), steps + 1)
        return [{"step": i, **dict(zip(names, state, strict=False))} for i, state in enumerate(states)]

    def landscape(self, gamma: float) -> tuple[Array, Array]:
        """Return a grid of overlaps, and the free energy at each."""
        if not isinstance(theory := self.theory, CurveTheory):
            raise InputError("Here the overlap is a matrix, so the free energy is not a curve. Use fixed_points.")
        overlaps = np.linspace(*theory.overlap_range, 201)
        return overlaps, theory.potential(self._kept * float(self.snr(gamma)), overlaps)
