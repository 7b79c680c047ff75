"""From the data and the user's choices to the model with which Fisher scoring starts, and what learns its θ."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from symlr.errors import InputError
from symlr.matrices.observed import Entries, Observations, Units
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.numerics.likelihood import LEVEL
from symlr.pca import sparse, start, units
from symlr.pca.laws import LAW, ColumnLaw
from symlr.pca.model import LowRankModel, Side
from symlr.pca.noise import ExcessLearner, ScaleLearner
from symlr.pca.parameters import ParameterLearner
from symlr.pca.wild import WildRule, mask_over
from symlr.protocols import Array

SAMPLE = 40_000  # entries from which the shared parameters are learned, to about half a percent
_FEW_LINES = 20  # on the shorter side, up to which AMP's covariances would wipe out plain components
_SINGLE_RANGE = 1e12  # of the information and its inverse, within which squares fit float32
_LEAST_NOISE = 1e-7  # of the noise with no components: floats resolve no less
_MOST_ROUNDING = 0.1  # of the same, that is put down to rounding. Values as far apart as 0 and 1 were not rounded.


@dataclass(frozen=True, eq=False)
class Settings:
    """What the user chose."""

    rank: int | None
    known_offsets: tuple[Array | None, Array | None]  # None for a side whose offsets are learned
    covariates: Array  # (rows, number), each of mean square 1
    owners: Mapping[str, int]  # the side of each parameter that has a value for each line
    most_steps: int
    tolerance: float  # on the mean squared step of the unknowns, in posterior variances
    rng: np.random.Generator
    on_step: Callable[[int], object] = field(default=lambda rank: None)


@dataclass(frozen=True, eq=False)
class LawStart:
    """The one w and θ that suit the entries of a law best."""

    level: float
    typical: float  # w: the level and the median of the known offsets
    theta: dict[str, float]
    free: list[str]  # the parameters that are still to learn
    reach: float  # a change in w that is not small
    information: float
    has_two_values: bool  # the spread of such data is set by their mean, so no law is too narrow for them


class Preparation:
    """The data as the fit sees them, the first model, and the learners."""

    def __init__(self, laws: Sequence[ColumnLaw], data: Observations, settings: Settings) -> None:
        self.laws, self.data, self._settings = laws, data, settings
        self.is_spectral = sparse.is_large_and_sparse(data)  # whether the fit stops at the Fisher matrix
        if self.is_spectral and (settings.owners or settings.covariates.size or len(laws) > 1):
            raise InputError("A sparse matrix this large takes one law, and no covariates, per_row or per_column.")
        if not sum(data.counts):
            raise InputError("Every entry of the data is missing.")
        columns = data.shape[COLUMNS]
        self.units, self._resolution = Units(np.zeros(columns), np.ones(columns)), np.zeros(columns)
        self._piles = np.full(columns, np.nan)
        if not self.is_spectral and any(law.is_location or law.powers for law in laws):
            self._choose_units()
        self._known = units.offsets_in_units(settings.known_offsets, self.units)
        self.rules: list[WildRule] = []
        self.wild: list[Entries] = []
        self.sample: Entries | None = None  # of all the data, if one law has them all
        self.starts = [self._start(law) for law in laws]
        self.model = self._first_model()
        self.scales: list[ScaleLearner] = []
        self.excesses: list[ExcessLearner] = []
        self.learners: list[ParameterLearner] = []
        for law, first in zip(laws, self.starts, strict=True):
            self._add_learners(law, first)

    def _choose_units(self) -> None:
        settings = self._settings
        summary = units.summarise(self.data, np.any([law.columns & law.has_heavy_tails for law in self.laws], axis=0))
        self.units = units.choose_units(
            self.laws, summary, settings.owners, settings.known_offsets, self.data.symmetric
        )
        self._resolution = np.nan_to_num(summary.step / self.units.unit, posinf=0)
        self._piles = self.units.removed(summary.pile, np.arange(len(summary.pile)))
        self.data = self.data.in_units(self.units)

    def _start(self, law: ColumnLaw) -> LawStart:
        """Set a law's wild entries aside, and fit the others with one w."""
        family, rng = law.family, self._settings.rng
        data = self.data.within(law.columns)
        sample = data.stratified_sample(SAMPLE, rng)
        if not len(sample.values):  # its columns are empty, or constant
            return LawStart(0.0, 0.0, dict(family.start), [], 1.0, 1.0, has_two_values=True)
        start.require_inside(family, data)
        rule, wild = WildRule.learned(law, data, sample, units.has_own_units(law, self._settings.owners))
        self.rules.append(rule)
        if len(wild.rows):
            self.wild.append(wild)
            self.data = self.data.without(mask_over(wild, data.shape))
            data = self.data.within(law.columns)
            sample = data.stratified_sample(SAMPLE, rng)
        if len(self.laws) == 1:
            self.sample = sample
        if law.powers and not (law.has_heavy_tails or self.is_spectral):
            start.require_moderate(data)
        known = np.zeros(len(sample.values))
        for given, lines in zip(self._known, (sample.rows, sample.columns), strict=True):
            known += 0 if given is None else given[lines]
        theta, free = start.constant_fit(family, sample, known, has_level=any(k is None for k in self._known))
        level = theta.pop(LEVEL)
        typical = level + float(sum(np.median(given) for given in self._known if given is not None))
        rule.calm = rule.calm or {LEVEL: typical, **theta}
        start.require_possible(family, data, typical, theta)
        reach, information = start.unit_of_signal(family, typical, theta)
        return LawStart(level, typical, theta, free, reach, information, len(np.unique(sample.values)) <= 2)

    def _first_model(self) -> LowRankModel:
        is_single = all(1 / _SINGLE_RANGE < first.information < _SINGLE_RANGE for first in self.starts)
        dtype, design = np.float32 if is_single else np.float64, self._settings.covariates
        shape, owners, is_mixed = self.data.shape, dict(self._settings.owners), len(self.laws) > 1
        variance, coefficients = max(first.reach for first in self.starts) ** 2, np.zeros((shape[1], design.shape[1]))
        rows = Side.without_factors(design, self._known[ROWS], variance, dtype, learns_coefficients=False)
        columns = Side.without_factors(coefficients, self._known[COLUMNS], variance, dtype, learns_coefficients=True)
        columns.has_unrelated_offsets = is_mixed or units.has_own_units(self.laws[0], owners)

        theta: dict[str, Array] = {}
        for number, (law, first) in enumerate(zip(self.laws, self.starts, strict=True)):
            for name, value in (first.theta | ({LAW: number} if is_mixed else {})).items():
                if is_mixed:
                    owners[name] = COLUMNS
                    theta.setdefault(name, np.full(shape[COLUMNS], np.nan))[law.columns] = value
                else:
                    theta[name] = np.full(shape[owners[name]] if name in owners else (), value)
            if is_mixed:
                columns.mean[law.columns, -1] += first.level
        level = 0.0 if is_mixed else self.starts[0].level
        sides = [rows] if self.data.symmetric else [rows, columns]
        is_few = min(shape) <= _FEW_LINES and not self.data.symmetric
        excess, growth = np.zeros(shape[COLUMNS]), float(all(law.is_log_linear for law in self.laws))
        return LowRankModel(sides, level, theta, owners, excess, dtype, is_variational=is_few, growth=growth)

    def _add_learners(self, law: ColumnLaw, first: LawStart) -> None:
        seen, free = law.columns & (self.units.unit > 0), first.free
        # Heavy tails would fit a pile of ties as a spike, and all else as outliers. So θ is learned from the rest.
        piles = self._piles if law.has_heavy_tails and np.isfinite(self._piles).any() else None
        if law.scale in free and not self.is_spectral:
            self.scales.append(self._scale_learner(law, first, seen, piles))
            free = [name for name in free if name != law.scale]
        if not (law.powers or first.has_two_values or self.is_spectral):
            self.excesses.append(ExcessLearner(seen))
        self.learners.append(ParameterLearner(law, free, piles))

    def _scale_learner(self, law: ColumnLaw, first: LawStart, seen: Array, piles: Array | None) -> ScaleLearner:
        """Rounding to a step δ is a noise of variance δ²/12, and s may not fall below that."""
        ((name, power),) = law.powers.items()
        owner, steps = self.model.owners.get(name), self._resolution[seen]
        if owner != COLUMNS:
            steps = np.asarray(np.min(steps, where=steps > 0, initial=steps.max()))
        least = np.clip(steps * (first.information / 12) ** 0.5, _LEAST_NOISE, _MOST_ROUNDING)
        variance = abs(first.theta[name]) ** (2 / power)
        side, lines = (ROWS, np.ones(self.data.shape[ROWS], bool)) if owner == ROWS else (COLUMNS, seen)
        return ScaleLearner(name, power, side, lines, variance * least**2, piles)
