"""One random instance: train the learners, and measure on fresh data what the theory predicts."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from symlr.ensemble.designs import Dataset, Design, draw_data, narrowed, sizes
from symlr.ensemble.labels import Labels
from symlr.ensemble.observables import name_of, score_error
from symlr.ensemble.pooled import PooledLoss
from symlr.ensemble.rows import EnsembleRow, flattened, numbered, paired
from symlr.ensemble.setting import EnsembleModel, Setting
from symlr.ensemble.training import Trained, train_alone, train_together
from symlr.protocols import Array

_PROBES = 300  # test rows on which v is measured
_LARGEST_LOSS = 1e150  # the square of a larger one, which its standard error needs, is no float


class TrainedTeam(NamedTuple):
    """Trained learners."""

    scores: Array  # on the test set, one column for each learner
    v: Array
    train_loss: Array
    nonzero: Array


@dataclass(frozen=True, eq=False)
class EnsembleTrial:
    """Runs one instance at a setting. `counts` are the sizes of ensemble to measure, for learners that are alike."""

    model: EnsembleModel
    rho: float
    d: int
    test_size: int
    counts: tuple[float, ...]

    @property
    def trained(self) -> int:
        """The number of learners in an instance. Two are the fewest that have a q1."""
        finite = [int(count) for count in self.counts if math.isfinite(count)]
        return max([2, *finite]) if self.model.alike else self.model.count

    def memory(self, setting: Setting) -> float:
        """Return about how many bytes an instance needs."""
        if self.model.covariances is not None:
            n, widths = setting.n, [float(sum(self.model.covariances.widths))]
        else:
            n = sizes(setting, self.d)[0]
            widths = [p if math.isfinite(p := sizes(setting, self.d, one.width)[1]) else n for one in self.model.layers]
        p = max(widths) if self.model.coupled is None else sum(widths)
        n = max(n, self.model.bagging.size(n))
        return 8.0 * ((n + self.test_size) * (self.d + 4 * p) + 4 * (p if any(setting.l1) else min(p, 2 * n)) ** 2)

    def __call__(self, setting: Setting, rng: np.random.Generator) -> dict[str, float]:
        """Return the measurements, under the names of `flattened`."""
        data = draw_data(self.model, setting, self.rho, self.d, self.test_size, rng)
        labels = self.model.teacher.units.stated(self.model.teacher.draw(data.field, rng))
        fit = self._fit(data, setting, labels[: data.n], rng)
        field, labels = data.field[data.n :], labels[data.n :]
        # The field's variance is known, so only the scores' slope on it and what that leaves are measured.
        slopes = field @ fit.scores / (field @ field)
        rest = fit.scores - np.outer(field, slopes)
        m, covariance = self.rho * slopes, rest.T @ rest / max(len(field) - 1, 1)
        q = covariance + np.outer(m, slopes)
        row = self._alike(fit, field, labels, m, q) if self.model.alike else self._team(fit, labels, m, q)
        if any(setting.l1):
            row["nonzero"] = float(fit.nonzero.mean()) if self.model.alike else numbered(fit.nonzero)
        return flattened(row)

    def _fit(self, data: Dataset, setting: Setting, labels: Array, rng: np.random.Generator) -> TrainedTeam:
        model = self.model

        def design(k: int, bag: Array | slice = slice(None)) -> Design:
            whole = data.design(k)
            drawn = whole._replace(train=whole.train[bag])
            return drawn if setting.l1[k % model.count] else narrowed(drawn)

        if model.coupled is not None:
            designs = [design(k) for k in range(model.count)]
            trained = train_together(
                [one.train for one in designs], labels, model.coupled, setting.penalties, setting.l1
            )
            scores, fitted, v, nonzero = _read(designs, trained, setting.penalties, setting.l1)
            corner = isinstance(model.coupled, PooledLoss) and model.coupled.loss.has_corner
            if corner and not any(one.unseen for one in designs) and _is_vertex(trained, max(setting.penalties)):
                v *= np.nan
            return TrainedTeam(scores, v, np.array([model.coupled(labels, fitted)[0].mean()]), nonzero)
        fits: list[tuple[Array, float, float, float]] = []
        are_identical = model.alike and math.isinf(setting.p_over_n) and not model.bagging.is_random
        for k in range(self.trained):
            kind = k % model.count
            if k and are_identical:
                fits.append(fits[0])
                continue
            bag = model.bagging.draw(data.n, rng)
            one, loss, penalty = design(k, bag), model.losses[kind], setting.penalties[kind]
            trained = train_alone(one.train, labels[bag], loss, penalty, setting.l1[kind])
            scores, fitted, v, nonzero = _read([one], trained, (penalty,), (setting.l1[kind],))
            if loss.has_corner and not one.unseen and _is_vertex(trained, penalty):
                v *= np.nan
            fits.append((scores[:, 0], v[0, 0], loss.value(labels[bag], fitted[:, 0]).mean(), nonzero[0]))
        scores, v, train_loss, nonzero = map(np.array, zip(*fits, strict=True))
        return TrainedTeam(scores.T, np.diag(v), train_loss, nonzero)

    @property
    def has_signs(self) -> bool:
        """Whether the labels are -1 and 1, so that an error is a rate of misclassification."""
        return self.model.teacher.classes.tolist() == [-1, 1]

    def _error(self, labels: Array, scores: Array) -> Array:
        """Return the test error of each column. A score of zero is wrong half the time."""
        labels = labels[:, None]
        return ((1 - labels * np.sign(scores)) / 2 if self.has_signs else (labels - scores) ** 2).mean(0)

    def _team(self, fit: TrainedTeam, labels: Array, m: Array, q: Array) -> EnsembleRow:
        coupled, count = self.model.coupled is not None, self.model.count
        test_loss: float | dict[str, float]
        if self.model.coupled is not None:
            test_loss = _mean_loss(self.model.coupled(labels, fit.scores)[0])
        else:
            pairs = zip(self.model.losses, fit.scores.T, strict=True)
            test_loss = numbered(_mean_loss(loss.value(labels, scores)) for loss, scores in pairs)
        row: EnsembleRow = {
            "m": numbered(m),
            "q": paired(q),
            "v": paired(fit.v) if coupled else numbered(fit.v.diagonal()),
            "train_loss": float(fit.train_loss[0]) if coupled else numbered(fit.train_loss),
            "test_loss": test_loss,
            "learner_error": numbered(self._error(labels, fit.scores)),
            "test_error": {str(count): float(self._error(labels, fit.scores.mean(1, keepdims=True))[0])},
        }
        if self.has_signs and count > 1:
            row["disagreement"] = paired(_disagreement(fit.scores), diagonal=False)
        return row

    def _alike(self, fit: TrainedTeam, field: Array, labels: Array, m: Array, q: Array) -> EnsembleRow:
        apart = ~np.eye(m.size, dtype=bool)
        q0, q1 = float(q.diagonal().mean()), float(q[apart].mean())
        shared = max(q1 - m.mean() ** 2 / self.rho, 0.0)
        if self.has_signs:  # infinitely many cannot be trained, so this one error is inferred from m and q1
            limit = score_error(Labels(self.model.teacher, self.rho), float(m.mean()), shared)
        else:
            misses = labels[:, None] - fit.scores
            limit = float((misses.T @ misses)[apart].mean()) / labels.size

        def errors(votes: Array) -> dict[str, float]:
            return {
                name_of(count): limit if math.isinf(count) else float(self._error(labels, _means(votes, count)).mean())
                for count in self.counts
            }

        def test_loss(count: float) -> float:
            if math.isinf(count):
                means = _limiting_score(fit.scores, field * m.mean() / self.rho, shared)[:, None]
            else:
                means = _means(fit.scores, count)
            return _mean_loss(np.array([self.model.losses[0].value(labels, scores) for scores in means.T]))

        test_error = errors(fit.scores)
        row: EnsembleRow = {"m": float(m.mean()), "q0": q0, "q1": q1, "v": float(fit.v.diagonal().mean())}
        row["train_loss"] = float(fit.train_loss.mean())
        row["test_loss"] = {name_of(count): test_loss(count) for count in self.counts}
        row |= {"test_error": test_error, "fluctuation_free": limit}
        row["fluctuation"] = {name: error - limit for name, error in test_error.items()}
        if self.has_signs:
            row["majority_error"] = errors(np.sign(fit.scores))
            row["disagreement"] = float(_disagreement(fit.scores)[apart].mean())
        return row


def _read(
    designs: list[Design], trained: Trained, penalties: tuple[float, ...], l1: tuple[float, ...]
) -> tuple[Array, Array, Array, Array]:
    """Return the test scores, the training scores, V and the share of weights that are not zero."""
    pairs = list(zip(designs, trained.weights, strict=True))
    probes, start = [], 0
    for (design, weights), sparse in zip(pairs, l1, strict=True):
        # V is the mean of uᵀH⁻¹u over fresh rows u, where H is the Hessian of the objective in the free weights.
        padded = np.zeros((len(trained.factor), len(design.test[:_PROBES])))
        free = np.flatnonzero(weights) if sparse else np.arange(weights.size)
        padded[start + free] = design.test[:_PROBES, free].T
        probes.append(solve_triangular(trained.factor, padded, lower=True).ravel() / math.sqrt(padded.shape[1]))
        start += weights.size
    outside = [one.unseen / penalty if one.unseen else 0.0 for one, penalty in zip(designs, penalties, strict=True)]
    return (
        np.column_stack([design.test @ weights for design, weights in pairs]),
        np.column_stack([design.train @ weights for design, weights in pairs]),
        np.inner(probes, probes) + np.diag(outside),
        np.array([np.mean(weights != 0) for weights in trained.weights]),
    )


def _is_vertex(trained: Trained, penalty: float) -> bool:
    """Whether corners leave the weights no free direction. Then a small push moves nothing, and says nothing of v."""
    # Each free direction, in which only the ridge curves the objective, adds 1 to penalty·tr H⁻¹.
    inverse = solve_triangular(trained.factor, np.eye(len(trained.factor)), lower=True)
    return penalty * float(np.vdot(inverse, inverse)) < 0.5


def _means(scores: Array, count: float) -> Array:
    """Return the mean of `count` neighbouring columns, starting from each in turn."""
    return sum((np.roll(scores, k, 1) for k in range(1, int(count))), scores) / count


def _limiting_score(scores: Array, along_field: Array, shared: float) -> Array:
    """Stand in for the mean of infinitely many scores: their mean, with its rest shrunk to the variance q1 − m²/ρ."""
    rest = scores.mean(1) - along_field
    variance = float(rest @ rest) / (rest.size - 1)
    return along_field + rest * math.sqrt(shared / variance) if variance else along_field


def _mean_loss(values: Array) -> float:
    return float(values.mean()) if np.abs(values).max() < _LARGEST_LOSS else math.nan


def _disagreement(scores: Array) -> Array:
    signs = np.sign(scores)
    return (1 - signs.T @ signs / len(signs)) / 2
