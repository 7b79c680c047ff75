"""The outline of a fit of Y_ij ~ p_j(· | w_ij; θ), with w_ij = μ + a_i + b_j + z_i·β_j + u_i·v_j.

1. Put the columns in their units, and find the one w and θ that suit the entries of each law best (`preparation`).
2. Fit the offsets and β by Fisher scoring (`scoring`, which has the Onsager term), with their priors (`factors`), the
   size of the noise (`noise`) and the rest of θ (`parameters`).
3. Add a component for each outlier of the Fisher matrix at the current fit (`spectrum`, or `narrow`).
4. Go on scoring, and drop the components that fade. Then look again, from step 3.

Each row and each column has a normal belief, which gives w_ij a mean and a variance. The steps use the score and the
information averaged over those (`averages`), which are zero where Y is missing:

    G_ij = E ∂_w log p(Y_ij | w)        H_ij = E I(w)

The work is done in strips of rows or columns, in float32 where that resolves the noise.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from symlr.errors import InputError
from symlr.matrices.observed import Entries, Observations
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca import factors, narrow, sparse
from symlr.pca.averages import expected_log_likelihood
from symlr.pca.embedding import Embedding
from symlr.pca.laws import ColumnLaw, entry_law
from symlr.pca.noise import ExcessLearner, Pace, ScaleLearner
from symlr.pca.preparation import SAMPLE, Preparation, Settings
from symlr.pca.quick import quick_law
from symlr.pca.scoring import Progress, update_side
from symlr.pca.spectrum import FisherOperator, TopOfSpectrum, fisher_matrix, outliers
from symlr.protocols import Array

MAX_COMPONENTS = 100
MOST_CHOSEN = 30  # components, when the data choose
ROUGH = 0.03  # the tolerance while components are still being sought
_MOST_ROUGH_STEPS = 20
_OFFSETS_ROUGH = 0.2  # the same for the offsets of a wide table: an error well within their variance makes no outlier
_ROUGH_SAMPLE = 5000  # entries from which θ is learned until the last steps
_LONG_LINES = 8  # entries for each unknown of an average line, from which its covariance is nearly diagonal
_FEW_GAPS = 0.02  # the share of the entries up to which it is so under additive noise, however short the lines
_FEW_UNKNOWNS = 3  # of a line, up to which full covariances cost no more than diagonal ones
_LAST_STEPS = 4  # times the tolerance, from which a fit that is to settle has full covariances
_MOST_LOOKS, _MOST_NARROW_LOOKS = 8, 30  # at the Fisher matrix; a narrow one may show one component at a time
_TINY = 100  # in so few entries, or two columns, a component cannot be told from an excess, and the law is trusted
_FADED = 0.02  # a reliability below which a component is dropped
_LEAST_START = 0.2  # the share of its value with which a component starts, if it is asked for but lies in the bulk
_NARROW_START = 0.7  # the same among few lines, where the edge is high because the component itself raises it
_HELD_STEPS, _LEAST_NOISE_LEFT = 3, 0.05  # see `_make_room`
_RESTED = 4  # θ moves at every such step only, once its steps are within the tolerance
_WINDOW = 30  # steps over which a fit that only trembles, as it does against the edge of a domain, is averaged
_THETA_SLACK = 10  # θ has settled at steps of a tenth of a standard error, where the lines need a thirtieth
_SHARPEST_SINGLE = 1e4  # |w| over the noise's scale, from which float32 is too coarse


class Look(NamedTuple):
    """A look at the Fisher matrix of a fit."""

    rank: int  # of that fit
    values: Array  # the top singular values, over the threshold that noise seldom passes
    edge: float  # where the top value of noise lies on average, over the same


class Fitting:
    """A fit in progress. Call `fit_offsets`, `fit_components` and `finish`."""

    def __init__(self, laws: Sequence[ColumnLaw], data: Observations, settings: Settings) -> None:
        self.prepared = Preparation(laws, data, settings)
        self.model = self.prepared.model
        self._settings, self._rng = settings, settings.rng
        self.steps = 0
        self.unrest = np.inf  # the mean square of the last step, in the unknowns or in θ, whichever is greater
        self.looks: list[Look] = []
        self.embedding: Embedding | None = None  # how new rows get their factors, if the fit only embeds
        self.null = self.model  # the fit with no components
        self._noise: list[ScaleLearner | ExcessLearner] = [*self.prepared.scales]
        is_tiny = not data.symmetric and (sum(data.counts) <= _TINY or min(data.shape) <= 2)
        self._trusts_law = is_tiny and bool(self.prepared.excesses)
        self.see(self.prepared.data, self.prepared.sample)
        self.family = quick_law(self.prepared, self.sample, settings.tolerance)
        self._is_narrow = narrow.is_narrow(self.model, data.shape) and not self.prepared.is_spectral
        self._is_noise_stale = False  # whether the next pass would measure it before the new components have a part

    @property
    def converged(self) -> bool:
        """Whether the unknowns and θ have both settled."""
        return self.unrest < self._settings.tolerance

    def see(self, data: Observations, sample: Entries | None = None) -> None:
        """Go on with these entries, of which a sample may have been drawn already."""
        self.data, self.sample = data, sample or data.stratified_sample(SAMPLE, self._rng)
        if not (count := len(self.sample.values)):
            raise InputError("Every entry of the data is missing.")
        self._rough_sample = self.sample
        if count > 2 * _ROUGH_SAMPLE:
            chosen = np.sort(np.random.default_rng(0).choice(count, _ROUGH_SAMPLE, replace=False))
            rows, columns, values, shares = (part[chosen] for part in self.sample)
            self._rough_sample = Entries(rows, columns, values, shares / shares.sum())

    def fit_offsets(self) -> None:
        """Fit the model with no components."""
        tolerance = ROUGH if self._is_narrow else _OFFSETS_ROUGH
        self._refine(tolerance, _MOST_ROUGH_STEPS)
        if self.prepared.is_spectral:
            self.finish()
        self.null = deepcopy(self.model)
        if self.prepared.excesses and not self._trusts_law:
            self._noise += self.prepared.excesses
            self._refine(tolerance, _MOST_ROUGH_STEPS)

    def fit_components(self) -> None:
        """Add components until the Fisher matrix shows no more, or there are as many as were asked for."""
        model, wanted, is_spectral = self.model, self._settings.rank, self.prepared.is_spectral
        most = min(MOST_CHOSEN, min(self.data.shape) - 1) if wanted is None else wanted
        for looks_left in reversed(range(_MOST_NARROW_LOOKS if self._is_narrow else _MOST_LOOKS)):
            before, room = model.rank, most - model.rank
            matrix = (sparse.sparse_fisher_matrix if is_spectral else fisher_matrix)(self.family, self.data, model)
            if self._is_narrow:
                found = narrow.narrow_outliers(matrix, model, self._trusts_law, self._rng)
            else:
                found = outliers(matrix, model, room if wanted else 1, max(room, 1), self._rng)
            threshold = found.threshold or 1.0
            self.looks.append(Look(before, found.values / threshold, found.edge / threshold))
            is_last = is_spectral or not found.standing_out or not looks_left
            count = room if wanted and is_last else min(found.standing_out, room)
            if count:
                self._add(matrix, found, count)
            if count and is_spectral:
                reach = self.prepared.starts[0].reach
                self.embedding = Embedding.of(entry_law(self.prepared.laws), self.data, self.null, model, matrix, reach)
            del matrix
            if count and not is_spectral:
                self._refine(ROUGH, _MOST_ROUGH_STEPS)
            if is_last or not before < model.rank < most:
                break

    def finish(self) -> None:
        """Go on until the fit has settled."""
        if not (self.prepared.is_spectral and self.model.rank):
            self._refine(self._settings.tolerance, self._settings.most_steps, is_final=True)
        self.model.keep_diagonal(False)

    def _add(self, matrix: FisherOperator, found: TopOfSpectrum, count: int) -> None:
        """Start components from outliers.

        In a spiked matrix whose bulk ends at e, the outlier s comes from a spike (s + √(s² - e²))/2, and the best
        multiple of its vectors is √(s² - e²).
        """
        model, values = self.model, np.maximum(found.values[:count], np.finfo(np.float32).tiny)
        least = _NARROW_START if model.is_variational else _LEAST_START
        shrunk = np.sqrt(np.maximum(values**2 - found.edge**2, (least * values) ** 2))
        units = [vectors[:, :count] / root[:, None] for vectors, root in zip(found.vectors, matrix.roots, strict=False)]
        means = [unit * np.sqrt(shrunk) for unit in units]
        variances = [np.mean(unit**2, axis=0) * (values + shrunk) / 2 for unit in units]
        if not (model.symmetric or self.prepared.is_spectral):
            means[COLUMNS][:] = 0  # their first step is then a tested one, and no w leaves the channel's domain
        factors.add_factors(model, means, variances, found.signs[:count])
        for learner in self._noise:
            learner.pace = Pace()  # the noise has a long way to go again
        if model.symmetric and not self.prepared.is_spectral:
            self._shorten(count)
        if model.is_variational:
            self._make_room(found.values, count)
        self._is_noise_stale = not (model.symmetric or model.is_variational)
        if not (model.is_variational or self.prepared.is_spectral):
            model.keep_diagonal(self._has_even_information(_FEW_GAPS) or self._has_long_lines())

    def _has_even_information(self, gaps: float = 0.0) -> bool:
        """Whether H_ij = r_i c_j, as under additive noise, but for this share of `gaps`.

        With none, diagonal covariances are exact.
        """
        laws, filled = self.prepared.laws, int(np.count_nonzero(self.prepared.units.unit))
        is_additive = len(laws) == 1 and laws[0].is_location and not self.model.excess.any()
        has_one_owner = len(set(self.model.owners.values())) <= 1
        return is_additive and has_one_owner and sum(self.data.counts) >= (1 - gaps) * self.data.shape[ROWS] * filled

    def _has_long_lines(self) -> bool:
        """Whether diagonal covariances will do until the last steps, and save time."""
        unknowns, length = self.model.side(COLUMNS).unknowns, sum(self.data.counts) / max(self.data.shape)
        return unknowns > _FEW_UNKNOWNS and length >= _LONG_LINES * unknowns

    def _make_room(self, values: Array, count: int) -> None:
        """Lower the noise to what the new components will leave, and hold it while they grow.

        Among few lines they are much of what passed for noise, and under that much noise they would fade.
        """
        left = np.sum(values[count:] ** 2) / (np.sum(values**2) or 1)
        for scale in self.prepared.scales:
            scale.multiply(self.model, max(float(left), _LEAST_NOISE_LEFT))
        for _ in range(_HELD_STEPS):
            for side in (COLUMNS, ROWS):
                self._update(side)
            factors.align(self.model)

    def _shorten(self, count: int) -> None:
        """Shrink the new components for as long as that helps: J is linear in w only near the current fit."""
        new, best = self.model.side(ROWS).mean[:, -1 - count : -1], -np.inf
        for _ in range(_MOST_ROUGH_STEPS):
            likelihood = expected_log_likelihood(self.family, self.model, self.sample)
            if likelihood <= best > -np.inf:
                new *= 2**0.5
                return
            best = likelihood
            new /= 2**0.5

    def _refine(self, tolerance: float, most_steps: int, is_final: bool = False) -> None:
        """Take steps until they are within the tolerance. The final ones have full covariances, and all the sample."""
        model, of_theta = self.model, np.inf
        earlier, unrests = None, []
        last, self.unrest = self.unrest, np.inf
        for step in range(min(most_steps, self._settings.most_steps - self.steps)):
            is_near_the_end = is_final and (last < _LAST_STEPS * tolerance or step >= _MOST_ROUGH_STEPS)
            is_out_of_steps = self.steps + 1 == self._settings.most_steps
            if (is_near_the_end or is_out_of_steps) and not self._has_even_information():
                model.keep_diagonal(False)
            passes, of_noise = [], 0.0
            for side in (COLUMNS, ROWS)[: len(model.sides)]:
                learners = [learner for learner in self._noise if learner.side == side]
                if self._is_noise_stale and learners and side == COLUMNS:
                    learners, of_noise = [], np.inf
                self._is_noise_stale = False
                passes.append(self._update(side, learners))
                # At once, so that the other side has answered to the new noise when it is next measured.
                of_noise = max([of_noise, *(learner.update(model) for learner in learners)])
            movement = sum(p.movement for p in passes) / max(sum(p.determined for p in passes), 1)
            if max(p.sharpness for p in passes) > _SHARPEST_SINGLE:
                model.use(np.float64)
            has_dropped = self._tidy()
            of_noise /= _THETA_SLACK
            is_still = max(movement, of_noise) < tolerance
            if of_theta >= tolerance or is_still or step % _RESTED == 0:
                of_theta = self._update_parameters(self.sample if is_final else self._rough_sample) / _THETA_SLACK
            self.unrest = np.inf if has_dropped else float(np.max([movement, of_noise, of_theta]))
            unrests.append(self.unrest)
            if len(unrests) % _WINDOW == 0:
                signal, variance = model.signal(self.sample.rows, self.sample.columns)
                if earlier is not None and max(self.unrest, np.median(unrests[-_WINDOW:])) < ROUGH:
                    net = float(np.nanmean((signal - earlier) ** 2 / variance))
                    self.unrest = min(self.unrest, net / _WINDOW)  # at most a step's square, if the steps cancel
                earlier = signal
            self.steps += 1
            self._settings.on_step(model.rank)
            last = self.unrest
            is_approximate = model.is_diagonal and not self._has_even_information()
            if self.unrest < tolerance and not (is_final and is_approximate):
                return

    def _update(self, side: int, learners: Sequence[ScaleLearner | ExcessLearner] = ()) -> Progress:
        if self.prepared.is_spectral:
            return sparse.update_offsets(self.family, self.data, self.model, side, self.prepared.starts[0].reach)
        watchers = [learner.watch for learner in learners]
        progress = update_side(self.family, self.data, self.model, side, watchers)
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

    def _update_parameters(self, sample: Entries) -> float:
        """Take a step in θ, and return its mean square in standard errors."""
        steps, entries = [], sum(self.data.counts) // (2 if self.data.symmetric else 1)
        for learner in self.prepared.learners:
            steps.append(learner.update_shared(self.model, sample, is_whole=len(sample.values) >= entries))
            steps += [learner.update_lines(self.data, self.model, side) for side in (ROWS, COLUMNS)]
        return max(steps)
