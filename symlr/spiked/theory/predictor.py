"""What the theory predicts, in the user's units: γ, not λ."""

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from symlr.api.fisher import Fisher
from symlr.api.spiked.predictions import FIRST_ORDER, Predictions, Thresholds
from symlr.api.spiked.statistics import Transform, solvers_information
from symlr.api.table import Fields, Table, table_rows
from symlr.compiled.moments import Moments
from symlr.errors import InputError, UndecidedError, warn
from symlr.plots import spiked as pictures
from symlr.priors.scalar import ScalarPrior
from symlr.protocols import Array
from symlr.spiked.theory.branches import is_past
from symlr.spiked.theory.finite import Pairs, finite_error, is_up_to_chance, pairs
from symlr.spiked.theory.fixed_points import State
from symlr.spiked.theory.outliers import bulk_edge
from symlr.spiked.theory.scalar_overlap import CurveTheory
from symlr.spiked.theory.signal import Signal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SNR = 1e12  # times the spectral threshold; beyond it every error is below the rounding of the overlap
_LEAST_SNR = 1e-30  # likewise; below it λ counts as zero, since its powers would underflow


class Predictor:
    """A channel and a signal, with a share `seen` of the entries observed.

    The theory knows the channel through one number, the signal-to-noise ratio λ = γ^(2k) I seen, where k is the index
    and I the information. So this class only converts between γ and λ, and names the columns.

    A score that the solvers clip keeps a share of I. What they reach is predicted from that share, and what is possible
    from the whole, to which ever higher clips tend.
    """

    def __init__(self, fisher: Fisher, signal: Signal, seen: float) -> None:
        fisher.engine.require_values()
        self._fisher, self._signal, self._seen, self.theory = fisher, signal, seen, signal.theory
        self._information, self._power = float(fisher.engine.derivation.information), 2 * fisher.index
        self._solved = solvers_information(fisher)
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

    def _other_statistics(self, transform: Transform | None) -> dict[str, Transform | None]:
        """Return what PCA is run on besides the score, by the prefix of its columns."""
        try:
            data = Transform(self._fisher, "y")
        except UndecidedError as error:
            warn(f"PCA of the raw data is left out. {error}")
            data = None
        return {"data": data} | ({"transform": transform} if transform else {})

    def solvers_gamma(self, snr: float) -> float | None:
        """Return the γ at which the score reaches λ as the solvers use it, which may be clipped."""
        return self.gamma(snr, self._solved)

    def _transition(self, spinodal: float, information: float, algorithmic: float) -> Fields:
        return Fields(
            spinodal=self.gamma(spinodal),
            information=self.gamma(information),
            algorithmic=self.solvers_gamma(algorithmic),
        )

    def thresholds(self, transform: Transform | None = None) -> Thresholds:
        """Return every threshold."""
        theory = self.theory
        transitions = [self._transition(*transition) for transition in theory.transitions]
        if transitions and theory.is_approximate:
            warn(
                "The averages over this prior are approximate, so the first-order thresholds may be off by 1%, "
                "or by more for a density that is cut into a few cells."
            )
        found = Thresholds(
            spectral=self.solvers_gamma(theory.spikes.threshold), weak_recovery=self.gamma(theory.weak_recovery)
        )
        found.update(transitions[0] if transitions else dict.fromkeys(FIRST_ORDER))
        for name, other in self._other_statistics(transform).items():
            found[f"{name}_spectral"] = self.gamma(theory.spikes.threshold, other.information) if other else None
        found.transitions = transitions
        return found

    def _columns(self, state: State, snr: Array) -> dict[str, Array]:
        """Return the overlaps of a fixed point and its free energy, which is zero at zero overlap."""
        columns = {"overlap": state.overlap}
        if not self._signal.symmetric:
            columns["column_overlap"] = state.column_overlap
        columns["free_energy"] = snr * self.theory.ignorance - state.information
        return columns

    def _spectral(self, snr: Array, prefix: str, sign: float = 1, has_edge: bool = True) -> dict[str, Array]:
        """Return PCA's error, and the outlier with its distance from the bulk. A negative `sign` puts it below."""
        spikes = self.theory.spikes
        edge = bulk_edge(spikes.aspect)
        top = np.where(snr > spikes.threshold, spikes.top(snr[:, None]), edge if has_edge else np.nan)
        gap = top - edge
        sign = np.sign(sign) if self._signal.symmetric and sign else 1
        return {
            f"{prefix}pca": spikes.pca_error(snr[:, None]),
            f"{prefix}eigengap": gap,
            f"{prefix}outlier": sign * top,
        }

    def _phases(self, snr: Array, best: State) -> Array:
        """Read each row's phase from the thresholds, so that the two cannot disagree."""
        theory, is_hard = self.theory, np.zeros(len(snr), bool)
        for transition in theory.transitions:
            is_hard |= is_past(snr, transition.information) & ~is_past(snr, transition.algorithmic)
        is_impossible = ~is_past(snr, theory.weak_recovery) if theory.weak_recovery else best.overlap == 0
        return np.where(is_impossible, "impossible", np.where(is_hard, "hard", "easy"))

    def table(self, gammas: list[float], n: int | None, transform: Transform | None, **whole: object) -> Predictions:
        """Return one row for each γ."""
        theory, snr = self.theory, self.snr(gammas)
        best, lowest = theory.solve(snr)
        phases, solved = self._phases(snr, best), self._kept * snr
        if self._kept < 1:
            within_reach, lowest = theory.solve(solved)
            if (differs := phases != self._phases(solved, within_reach)).any():
                warn("Where the clip of the score keeps AMP below a threshold that the data pass, phase is withheld.")
                phases = np.where(differs, np.array(None), phases)
        columns: dict[str, ArrayLike] = {"gamma": gammas, "mmse": best.error, "amp": lowest.error}
        if n is not None:
            columns["amp_finite"] = self._finite(gammas, n)
        columns["denoised_pca"] = theory.denoised_error(solved)
        columns["linearised_amp"] = theory.spikes.linear_error(solved[:, None])
        columns |= self._spectral(solved, "")
        for name, other in self._other_statistics(transform).items():
            if other:
                # Without a fourth moment the top of the spectrum grows with n, so it has no limit to report.
                kept = snr * other.information / self._information
                columns |= self._spectral(kept, f"{name}_", other.statistic.gain, other.has_fourth_moment)
                if other.is_borderline:
                    warn(other.warnings[0])
                    columns[f"{name}_pca"] = np.full(len(snr), np.nan)
        columns |= self._columns(best, snr) | {"mutual_information": best.information}
        columns["free_energy"] = np.maximum(columns["free_energy"], 0)  # the maximum is, but for rounding
        columns["phase"] = phases
        if rough := self._signal.rough_theory:
            columns["accuracy"] = np.abs(rough.solve(snr)[0].error - best.error)
        thresholds = self.thresholds(transform)
        whole |= {"transform": transform.summary()} if transform else {}
        return Predictions(table_rows(columns), thresholds=thresholds, transitions=thresholds.transitions, **whole)

    def _pairs(self, gamma: float, n: int) -> Pairs:
        """Return the score's exact moments for each pair of entries of x."""
        score = self._fisher.engine.score
        moments = Moments(self._fisher.engine.compiled, score.function)
        return pairs(self._scalars(), gamma * n ** (-1 / self._power), n, score, moments)

    def _scalars(self) -> list[ScalarPrior]:
        if self._signal.rank > 1:
            raise InputError("The prediction at a finite n is for rank one. Leave n out, or use simulate.")
        return [prior for prior in self._signal.priors if isinstance(prior, ScalarPrior)]

    def _finite(self, gammas: list[float], n: int) -> list[float]:
        """Return AMP's error at size n for each γ, and nan where there is no prediction."""
        score, priors, errors, large, unsure = self._fisher.engine.score, self._scalars(), [], [], []
        for gamma, snr in zip(gammas, self._kept * self.snr(gammas), strict=True):
            try:
                table = self._pairs(gamma, n)
            except InputError as error:
                warn(f"There is no finite-N prediction at gamma = {gamma:g}. {error}")
                errors.append(np.nan)
                continue
            if snr and is_up_to_chance(priors, self._signal.aspect, snr, n, table, score.variance, self._amp_error):
                unsure.append(gamma)
                errors.append(np.nan)
            else:
                errors.append(finite_error(priors, self._signal.aspect, snr, n, table, score.variance, self._seen))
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

    def fixed_points(self, gamma: float) -> Table:
        """Return one row for each fixed point."""
        snr, rows = self._kept * self.snr([gamma]), []
        for state, stable in self.theory.fixed_points(float(snr[0])):
            rows += table_rows({"error": state.error, **self._columns(state, snr), "stable": [stable]})
        return Table(rows)

    def trajectory(self, gamma: float, steps: int, start: float | None) -> Table:
        """Return one row for each step of state evolution."""
        names = ("error", "overlap") if self._signal.symmetric else ("error", "overlap", "column_overlap")
        states = islice(self.theory.trajectory(self._kept * float(self.snr(gamma)), start), steps + 1)
        return Table([{"step": i} | dict(zip(names, state, strict=False)) for i, state in enumerate(states)])

    def landscape(self, gamma: float, ax: "Axes | None") -> "Axes":
        """Draw the free energy against the overlap, with the fixed points."""
        if not isinstance(theory := self.theory, CurveTheory):
            raise InputError("Here the overlap is a matrix, so the free energy is not a curve. Use fixed_points.")
        overlaps = np.linspace(*theory.overlap_range, 201)
        return pictures.landscape(
            overlaps,
            theory.potential(self._kept * float(self.snr(gamma)), overlaps),
            self.fixed_points(gamma),
            gamma,
            ax,
        )
