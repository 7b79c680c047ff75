"""The outline of a fit of Y_ij ~ p(· | w_ij; θ), with w_ij = μ + a_i + b_j + u_i·v_j.

1. Find the one w and θ that suit all entries best (`start`).
2. Fit the offsets by Fisher scoring (`scoring`, which has the Onsager term), with their priors (`factors`) and θ
   (`parameters`).
3. Add a component for each outlier of the Fisher matrix at the current fit (`spectrum`).
4. Go on scoring, and drop the components that fade. Then look again, from step 3.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from symlr.errors import InputError
from symlr.pca import factors, sparse, start
from symlr.pca.model import LowRankModel, Side
from symlr.pca.observations import COLUMNS, ROWS, Observations
from symlr.pca.parameters import LEVEL, ParameterLearner, sample_likelihood
from symlr.pca.scoring import Progress, update_side
from symlr.pca.spectrum import FisherOperator, TopOfSpectrum, fisher_matrix, outliers
from symlr.protocols import Array, Family

MAX_COMPONENTS = 100
_MOST_CHOSEN = 30  # components, when the data choose
_SAMPLE = 40_000  # entries from which the shared parameters are learned, to about half a percent
_ROUGH = 0.03  # the tolerance while components are still being sought
_MOST_ROUGH_STEPS = 20
_MOST_LOOKS = 8  # at the Fisher matrix
_FADED = 0.02  # a reliability below which a component is dropped
_LEAST_START = 0.2  # the share of its value with which a component starts, if it is asked for but lies in the bulk
_RESTED = 4  # θ moves at every such step only, once its gains are within the tolerance
_SHARPEST_SINGLE = 1e4  # |w| over the noise's scale, from which float32 is too coarse
_SINGLE_RANGE = 1e12  # of the information and its inverse, within which squares fit float32


@dataclass(frozen=True, eq=False)
class Settings:
    """What the user chose."""

    rank: int | None
    known_offsets: tuple[Array | None, Array | None]  # None for a side whose offsets are learned
    owners: Mapping[str, int]  # the side of each parameter that has a value for each line
    most_steps: int
    tolerance: float  # on the mean squared step of the unknowns, in posterior variances
    rng: np.random.Generator
    on_step: Callable[[int], object] = field(default=lambda rank: None)


class Fitting:
    """A fit in progress. Call `fit_offsets`, `fit_components` and `finish`."""

    def __init__(self, family: Family, data: Observations, settings: Settings) -> None:
        self._family, self._settings, self._rng = family, settings, settings.rng
        self.is_spectral = sparse.is_large_and_sparse(data)  # whether the fit stops at the Fisher matrix
        if self.is_spectral and settings.owners:
            raise InputError("A sparse matrix this large takes no per_row or per_column parameters.")
        self.steps, self.converged = 0, False
        self.spectrum: TopOfSpectrum | None = None  # with the offsets alone
        self.see(data)
        self.wild = start.wild_entries(family, data, self._sample)
        if len(self.wild.rows):
            self.see(data.without(start.veil_over(self.wild, data.shape)))
        values, free = self._constant_fit()
        level = values.pop(LEVEL)
        start.require_possible(family, self.data, level + self._typical_offset, values)
        self.learner = ParameterLearner(family, [name for name in free if name not in settings.owners])
        self._unit, information = start.unit_of_signal(family, level + self._typical_offset, values)
        self.model = self._first_model(level, values, 1 / _SINGLE_RANGE < information < _SINGLE_RANGE)

    def see(self, data: Observations) -> None:
        """Go on with these entries."""
        self.data, self._sample = data, data.sample(_SAMPLE, self._rng)
        if not len(self._sample.values):
            raise InputError("Every entry of the data is missing.")

    @property
    def _typical_offset(self) -> float:
        return float(sum(np.median(known) for known in self._settings.known_offsets if known is not None))

    def _constant_fit(self) -> tuple[dict[str, float], list[str]]:
        sample, offsets = self._sample, self._settings.known_offsets
        known = np.zeros(len(sample.values))
        for given, lines in zip(offsets, (sample.rows, sample.columns), strict=True):
            known += 0 if given is None else given[lines]
        return start.constant_fit(self._family, sample, known, has_level=any(given is None for given in offsets))

    def _first_model(self, level: float, theta: dict[str, float], is_single: bool) -> LowRankModel:
        dtype, owners, shape = np.float32 if is_single else np.float64, self._settings.owners, self.data.shape
        pairs = list(zip(shape, self._settings.known_offsets, strict=True))[: 1 if self.data.symmetric else 2]
        sides = [Side.of_offsets(count, known, self._unit**2, dtype) for count, known in pairs]
        values = {name: np.full(shape[owners[name]] if name in owners else (), x) for name, x in theta.items()}
        return LowRankModel(sides, level, values, owners, dtype)

    def fit_offsets(self) -> None:
        """Fit the model with no components."""
        self._refine(_ROUGH, _MOST_ROUGH_STEPS)
        if self.is_spectral:
            self.finish()

    def fit_components(self) -> None:
        """Add components until the Fisher matrix shows no more, or there are as many as were asked for."""
        model, wanted = self.model, self._settings.rank
        most = min(_MOST_CHOSEN, min(self.data.shape) - 1) if wanted is None else wanted
        for look in range(1, _MOST_LOOKS + 1):
            before, room = model.rank, most - model.rank
            make = sparse.sparse_fisher_matrix if self.is_spectral else fisher_matrix
            matrix = make(self._family, self.data, model)
            found = outliers(matrix, model, room if wanted else 1, max(room, 1), self._rng)
            self.spectrum = self.spectrum or found._replace(vectors=[])
            is_last = self.is_spectral or not found.standing_out or look == _MOST_LOOKS
            count = room if wanted and is_last else min(found.standing_out, room)
            if count:
                self._add(matrix, found, count)
            del matrix
            if count and not self.is_spectral:
                self._refine(_ROUGH, _MOST_ROUGH_STEPS)
            if is_last or not before < model.rank < most:
                break

    def finish(self) -> None:
        """Go on until the fit has settled."""
        if not (self.is_spectral and self.model.rank):
            self.converged = self._refine(self._settings.tolerance, self._settings.most_steps)

    def remarks(self) -> list[str]:
        """Return what the user should know about how the fit was made."""
        found, wild = [], self.wild
        if len(wild.rows):
            found.append(
                f"The value {wild.values[0]:.6g} at row {wild.rows[0] + 1}, column {wild.columns[0] + 1} (counting "
                "from 1) is far beyond all others in its row and its column, and beyond what the channel explains. "
                f"It is treated as missing{f', as are {len(wild.rows) - 1} more' if len(wild.rows) > 1 else ''}."
            )
        if self.is_spectral:
            found.append(
                "This matrix is large and sparse, so the components are the outliers of its Fisher matrix, with no "
                "Fisher scoring. They serve to embed and to cluster; fitted means and variances are withheld."
            )
        if self._settings.rank is None and self.model.rank == _MOST_CHOSEN:
            found.append(
                f"The search stopped at {_MOST_CHOSEN} components. Ask for more with n_components (--components), or "
                "try a channel that allows more spread."
            )
        return found

    def _add(self, matrix: FisherOperator, found: TopOfSpectrum, count: int) -> None:
        """Start components from outliers.

        In a spiked matrix whose bulk ends at e, the outlier s comes from a spike (s + √(s² - e²))/2, and the best
        multiple of its vectors is √(s² - e²).
        """
        model, values = self.model, np.maximum(found.values[:count], np.finfo(np.float32).tiny)
        shrunk = np.sqrt(np.maximum(values**2 - found.edge**2, (_LEAST_START * values) ** 2))
        units = [vectors[:, :count] / root[:, None] for vectors, root in zip(found.vectors, matrix.roots, strict=False)]
        means = [unit * np.sqrt(shrunk) for unit in units]
        variances = [np.mean(unit**2, axis=0) * (values + shrunk) / 2 for unit in units]
        if not (model.symmetric or self.is_spectral):
            means[COLUMNS][:] = 0  # their first step is then a tested one, and no w leaves the channel's domain
        factors.add_factors(model, means, variances, found.signs[:count])
        if self.is_spectral:
            factors.spectral_variances(model)
        elif model.symmetric:
            self._shorten(count)

    def _shorten(self, count: int) -> None:
        """Shrink the new components for as long as that helps: J is linear in w only near the current fit."""
        new, best = self.model.side(ROWS).mean[:, -1 - count : -1], -np.inf
        for _ in range(_MOST_ROUGH_STEPS):
            likelihood = sample_likelihood(self._family, [], self.model, self._sample).total()
            if likelihood <= best > -np.inf:
                new *= 2**0.5
                return
            best = likelihood
            new /= 2**0.5

    def _refine(self, tolerance: float, most_steps: int) -> bool:
        """Take steps until they are within the tolerance, and return whether they came to be."""
        model, gain = self.model, np.inf
        for step in range(min(most_steps, self._settings.most_steps - self.steps)):
            passes = [self._update(side) for side in (COLUMNS, ROWS)[: len(model.sides)]]
            movement, determined = sum(p.movement for p in passes), max(sum(p.determined for p in passes), 1)
            if max(p.sharpness for p in passes) > _SHARPEST_SINGLE:
                model.use(np.float64)
            has_dropped = self._tidy()
            is_still = movement < tolerance * determined and not has_dropped
            if gain > tolerance or is_still or step % _RESTED == 0:
                gain = self._update_parameters(determined)
            self.steps += 1
            self._settings.on_step(model.rank)
            if is_still and gain <= tolerance:
                return True
        return False

    def _update(self, side: int) -> Progress:
        if self.is_spectral:
            return sparse.update_offsets(self._family, self.data, self.model, side, self._unit)
        progress = update_side(self._family, self.data, self.model, side)
        factors.learn_prior(self.model, side)
        return progress

    def _tidy(self) -> bool:
        """Turn the components to their principal axes, and return whether any has faded and was dropped."""
        if not self.model.rank:
            return False
        factors.align(self.model)
        if self._settings.rank is not None or (kept := factors.reliabilities(self.model) >= _FADED).all():
            return False
        factors.keep_factors(self.model, kept)
        return True

    def _update_parameters(self, determined: float) -> float:
        """Take a step in θ, and return its size on the scale of the tolerance: twice the gain for each unknown."""
        gain = self.learner.update_shared(self.model, self._sample)
        gain *= max(sum(self.data.counts) / len(self._sample.values), 1)
        gain += sum(self.learner.update_lines(self.data, self.model, side) for side in (ROWS, COLUMNS))
        return 2 * gain / determined
