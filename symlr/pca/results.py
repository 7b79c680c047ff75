"""What follows from a fitted model: its principal axes, its coefficients, new rows, and how well it predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from symlr.errors import UndecidedError
from symlr.matrices.observed import Entries, Observations, Units
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.averages import WEIGHTS, averaged, nodes
from symlr.pca.laws import ColumnLaw, by_law, entry_law
from symlr.pca.model import LowRankModel
from symlr.pca.noise import ScaleLearner
from symlr.pca.parameters import ParameterLearner
from symlr.pca.preparation import Preparation
from symlr.pca.scoring import scaled_inverse, update_side
from symlr.pca.start import require_inside, require_possible
from symlr.pca.wild import WildRule, mask_over
from symlr.protocols import Array, Parameters

_SETTLED = 1e-5  # the mean squared step of new rows, in posterior variances
_MOST_STEPS = 100
_STRIP = 1 << 16  # entries of the fitted mean at a time
_HALVINGS = 20  # of the way from a w outside a law's domain to one inside, in search of the edge


class Axes(NamedTuple):
    """The singular value decomposition of U Vᵀ: it is (U `to_scores`) `components`, whose rows are orthonormal."""

    to_scores: Array
    to_components: Array  # components = (V `to_components`)ᵀ
    values: Array


def principal_axes(model: LowRankModel) -> Axes:
    """Return the axes of the posterior mean. The greatest entry of each component is positive."""
    factors = model.side(ROWS).factors
    rows, columns = model.side(ROWS).mean[:, factors], model.side(COLUMNS).mean[:, factors] * model.signs
    left, right = np.linalg.qr(rows).R, np.linalg.qr(columns).R
    _, values, turn = np.linalg.svd(left @ right.T)
    to_components = np.linalg.pinv(right, rcond=0) @ turn.T
    components = columns @ to_components
    signs = np.where(components[np.abs(components).argmax(axis=0), np.arange(model.rank)] < 0, -1, 1)
    return Axes(right.T @ turn.T * signs, model.signs[:, None] * to_components * signs, values)


def coefficients(model: LowRankModel) -> tuple[Array, Array]:
    """Return β and its variances.

    The fit leaves to β whatever the covariates Z predict of the rows' factors and offsets x. By chance that is a
    regression with the covariance (ZᵀZ)⁻¹ ⊗ Cov(x), and it reaches column j through t_j = (v_j, 1).
    """
    rows, columns = model.side(ROWS), model.side(COLUMNS)
    known = slice(rows.covariates)
    design, partners = rows.mean[:, known], np.column_stack([columns.mean[:, :-1], np.ones(len(columns.mean))])
    shared = np.sum(partners[:, rows.free] @ rows.prior[rows.free, rows.free] * partners[:, rows.free], axis=1)
    by_chance = np.outer(shared, np.diag(np.linalg.inv(design.T @ design)))
    return columns.mean[:, known], np.einsum("nii->ni", columns.covariance)[:, known] + by_chance


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model with all that is needed to use it on data in the user's units."""

    model: LowRankModel
    laws: Sequence[ColumnLaw]
    units: Units
    levels: Sequence[float]  # for each law, a w within its domain
    rules: Sequence[WildRule]
    learners: Sequence[ParameterLearner]
    scales: Sequence[ScaleLearner]

    @classmethod
    def of(cls, prepared: Preparation) -> "FittedModel":
        """Take the parts from a fit, without its data."""
        levels = [first.typical for first in prepared.starts]
        return cls(
            prepared.model, prepared.laws, prepared.units, levels, prepared.rules, prepared.learners, prepared.scales
        )

    def parameters(self) -> dict[str, Array]:
        """Return θ in the units of the data."""
        theta = {name: np.array(value, float) for name, value in self.model.theta.items()}
        for law in self.laws:
            for name, power in law.powers.items():
                if self.model.owners.get(name) == COLUMNS:
                    with np.errstate(divide="ignore"):  # a constant column has no noise, so an infinite precision
                        theta[name][law.columns] *= self.units.unit[law.columns] ** power
                else:
                    theta[name] *= self.units.common**power
        return theta

    def as_seen(self, data: Observations) -> tuple[Observations, list[Entries]]:
        """Return new rows in the fit's units and without their wild entries, and those entries."""
        if self.units.origin.any() or (self.units.unit != 1).any():
            data = data.in_units(self.units)
        for law, level in zip(self.laws, self.levels, strict=True):
            typical = {name: float(np.nanmedian(value)) for name, value in law.own(self.model.theta).items()}
            require_inside(law.family, own := data.within(law.columns))
            require_possible(law.family, own, level, typical)
        wild = [found for rule in self.rules if len((found := rule.find(data.within(rule.law.columns))).rows)]
        for entries in wild:
            data = data.without(mask_over(entries, data.shape))
        return data, wild

    def with_rows(self, mean: Array) -> "FittedModel":
        """Return the same with these rows in place of the model's own."""
        return replace(self, model=self.model.with_rows(mean))

    def projected(self, data: Observations, covariates: Array, known: Array) -> "FittedModel":
        """Return the model with new rows fitted in place of its own. The columns, priors and shared θ are held."""
        factors = np.zeros((data.shape[ROWS], self.model.rank))
        new, family = self.with_rows(np.column_stack([covariates, factors, known])), entry_law(self.laws)
        scales = [
            replace(scale, lines=np.ones(len(factors), bool), pooled=scale.mean_variance(self.model))
            for scale in self.scales
            if scale.side == ROWS
        ]
        for step in range(_MOST_STEPS):
            progress = update_side(family, data, new.model, ROWS, [scale.watch for scale in scales], fastest=1.0)
            steps = [learner.update_lines(data, new.model, ROWS, learns_prior=False) for learner in self.learners]
            steps += [scale.update(new.model) if step else np.inf for scale in scales]
            if max(progress.movement / max(progress.determined, 1), *steps) <= _SETTLED:
                break
        return new

    def mean(self) -> Array:
        """Return E[Y] for every entry, averaged over the belief about its w."""
        own, partners = self.model.side(ROWS), self.model.partners(ROWS)
        out = np.empty((len(own.mean), len(partners.mean)))
        height = max(_STRIP // out.shape[1], 1)
        for top in range(0, len(out), height):
            lines = np.arange(top, min(top + height, len(out)))
            moments = (moment.astype(float) for moment in partners.signal(own.mean[lines], own.covariance[lines]))
            theta = self.model.parameters(lines[:, None], slice(None))
            out[lines] = self.units.restored(by_law(self.laws, self._mean_under, list(moments), theta), slice(None))
        return out

    def mean_at(self, rows: Array, columns: Array) -> Array:
        """Return the same for a list of entries."""
        moments, theta = self.model.signal(rows, columns), self.model.parameters(rows, columns)
        return self.units.restored(by_law(self.laws, self._mean_under, moments, theta), columns)

    def _mean_under(self, law: ColumnLaw, mean: Array, variance: Array, theta: Parameters) -> Array:
        if law.is_even:  # its centre is w, also where the tails that were learned are too heavy for a mean
            law.family.mean(0.0, law.family.start)  # refuses if the law never has one
            return mean
        return averaged([law.family.mean(self.in_domain(law, w, theta), theta) for w in nodes(mean, variance)])

    def in_domain(self, law: ColumnLaw, w: Array, theta: Parameters) -> Array:
        """Return w, moved to the edge of the law's domain where it lies outside, as it can at an unobserved entry."""
        if not (is_outside := ~law.family.admits(w, theta)).any():
            return w
        theta = {name: np.broadcast_to(value, w.shape)[is_outside] for name, value in theta.items()}
        outer = w[is_outside]
        inner = np.full_like(outer, self.levels[self.laws.index(law)])
        for _ in range(_HALVINGS):
            middle = (inner + outer) / 2
            is_inside = law.family.admits(middle, theta)
            inner, outer = np.where(is_inside, middle, inner), np.where(is_inside, outer, middle)
        moved = w.copy()
        moved[is_outside] = inner
        return moved

    def _log_likelihoods(self, y: Array, rows: Array, columns: Array, moments: Sequence[Array]) -> list[Array]:
        """Return log p(y | w) at each node, in the units of the data."""
        theta, y = self.model.parameters(rows, columns), self.units.restored(y, columns)
        as_given = replace(self.model, theta=self.parameters()).parameters(rows, columns)
        points = [by_law(self.laws, self.in_domain, [w], theta) for w in nodes(*moments)]
        return [entry_law(self.laws).log_likelihood(y, self.units.restored(w, columns), as_given) for w in points]

    def prediction_quality(self, hidden: Entries) -> tuple[float | None, float]:
        """Return the root mean squared error, if Y has a mean, and the mean of log E p(y | w)."""
        rows, columns, values, shares = hidden
        terms = self._log_likelihoods(values, rows, columns, self.model.signal(rows, columns))
        log_likelihood = float(np.logaddexp.reduce(np.log(WEIGHTS)[:, None] + terms) @ shares)
        try:
            errors = self.mean_at(rows, columns) - self.units.restored(values, columns)
        except UndecidedError:
            return None, log_likelihood
        return float(errors**2 @ shares) ** 0.5, log_likelihood

    def evidence(self, data: Observations) -> float:
        """Return a lower bound on the rows' log-likelihood, for each entry: E log p(Y | w) - KL(beliefs ‖ prior)."""
        own, table, total = self.model.side(ROWS), self.model.partners(ROWS), 0.0
        for strip in data.strips(ROWS, float):
            moments = table[strip.partners].signal(own.mean[strip.lines], own.covariance[strip.lines])
            total += float(np.nansum(averaged(self._log_likelihoods(strip.values, *strip.places(), moments))))
        if own.unknowns:
            free, count = own.free, len(own.mean)
            precision = scaled_inverse(own.prior[free, free])
            log_ratios = np.linalg.slogdet(own.covariance[:, free, free] @ precision)[1]
            spread = np.sum(precision * own.second_moment()[free, free])
            total -= (count * (spread - own.unknowns) - log_ratios.sum()) / 2
        return total / max(sum(data.counts), 1)
