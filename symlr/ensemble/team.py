"""Predictions for a fixed team: learners that differ, have given features, or are trained together."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from symlr.ensemble.coupled import CoupledChannel, SeparateChannels
from symlr.ensemble.covariances import RidgeTeam, SparseTeam
from symlr.ensemble.joint import JointEquations
from symlr.ensemble.labels import Labels
from symlr.ensemble.learner import NEGLIGIBLE, Learner, LearnerSolution
from symlr.ensemble.observables import score_error
from symlr.ensemble.pairs import covariance_of
from symlr.ensemble.pooled import PooledChannel, PooledLoss
from symlr.ensemble.protocols import ChannelEquations, PriorEquations, TeamState
from symlr.ensemble.quadrature import ORDERS
from symlr.ensemble.rows import EnsembleRow, flattened, numbered, paired
from symlr.ensemble.setting import EnsembleModel, Setting
from symlr.ensemble.sparse import RandomTeam, SparseFeatures
from symlr.ensemble.spectra import FeatureSpectrum
from symlr.ensemble.theory import random_features
from symlr.errors import UndecidedError
from symlr.protocols import Array

_AGREEMENT = 1e-6  # between the states at two orders of quadrature


class _Singles(NamedTuple):
    """Each learner's own solution, and for two of them the base and the gain in S_kl = base + gain·e_kl."""

    solutions: list[LearnerSolution]
    link: Callable[[int, int], tuple[float, float]]
    nonzero: Array


def is_sampled(model: EnsembleModel, setting: Setting) -> bool:
    """Whether the equations hold an average that has to be sampled."""
    exact = model.coupled is None or model.coupled.quadratic or isinstance(model.coupled, PooledLoss)
    return not exact or (bool(setting.n) and any(setting.l1))


def _agree(state: TeamState, other: TeamState) -> bool:
    return all(np.abs(a - b).max() <= _AGREEMENT * np.abs(a).max() + 1e-14 for a, b in zip(state, other, strict=True))


class Team:
    """Solves one setting after another. Where it must sample, it solves `repeats` times with independent draws."""

    def __init__(
        self, model: EnsembleModel, labels: Labels, learners: list[Learner], repeats: int, rng: np.random.Generator
    ) -> None:
        self._model, self._labels, self._learners = model, labels, learners
        self._seeds = rng.integers(2**63, size=repeats)  # the same at every setting, so that a curve is smooth
        self._guess: Array | None = None
        self._guesses: list[Array | None] = [None] * model.count
        self.freedom = 0.0  # on measured rows: the most degrees of freedom of any one fit, at the last setting

    def error(self, setting: Setting, count: float) -> float:
        """Return the test error of the team's mean score."""
        return flattened(self.runs(setting)[0])[f"test_error.{self._model.count}"]

    def runs(self, setting: Setting) -> list[EnsembleRow]:
        """Return the order parameters and every observable: once, or for each repeat if they are sampled."""
        if is_sampled(self._model, setting):
            return [self._together(setting, seed) for seed in self._seeds]
        return [self._apart(setting) if self._model.coupled is None else self._together(setting, 0)]

    def _together(self, setting: Setting, seed: int) -> EnsembleRow:
        """Solve the matrix equations (24) and (25) of Theorem 2."""
        model, labels, rng = self._model, self._labels, np.random.default_rng(seed)
        channels = self._channels(rng)
        features: PriorEquations
        if model.covariances is None:
            features = RandomTeam([random_features(layer, labels.rho, setting) for layer in model.layers], setting.l1)
        elif any(setting.l1):
            features = SparseTeam(model.covariances, setting.n, np.array(setting.l1), rng)
        else:
            features = RidgeTeam(model.covariances, setting.n)
        last = None
        for channel in channels:
            joint = JointEquations(channel, features, labels.rho, model.count)
            state, self._guess = joint.solve(np.array(setting.penalties), self._guess)
            if len(channels) == 1 or features.sampled or (last is not None and _agree(state, last)):
                return self._observe(setting, state, channel, features.nonzero)
            last = state
        raise UndecidedError("The averages in the fixed-point equations did not settle to 6 digits.")

    def _channels(self, rng: np.random.Generator) -> list[ChannelEquations]:
        """Return the channel equations: at each order of quadrature, if each is to check the one before."""
        coupled = self._model.coupled
        if isinstance(coupled, PooledLoss):
            return [PooledChannel(self._learners[0], coupled.shares, order) for order in ORDERS]
        return [SeparateChannels(self._learners) if coupled is None else CoupledChannel(coupled, self._labels, rng)]

    def _apart(self, setting: Setting) -> EnsembleRow:
        """Solve each learner's own equations, and then one scalar equation for each pair."""
        solutions, link, nonzero = self._given(setting) if setting.n else self._random(setting)
        v, m, s = np.transpose([solution.state for solution in solutions])
        spread = np.diag(s)
        for k, j in combinations(range(len(solutions)), 2):
            pair = (self._learners[k], self._learners[j]), (solutions[k], solutions[j])
            spread[k, j] = spread[j, k] = covariance_of(*pair, *link(k, j))
        return self._observe(setting, TeamState(np.diag(v), m, spread), SeparateChannels(self._learners), nonzero)

    def _solved(self, spectra: Sequence[FeatureSpectrum], setting: Setting) -> list[LearnerSolution]:
        jobs = zip(self._learners, spectra, setting.penalties, self._guesses, strict=True)
        solutions = [learner.solve(spectrum, penalty, guess) for learner, spectrum, penalty, guess in jobs]
        self._guesses = [solution.point for solution in solutions]
        return solutions

    def _random(self, setting: Setting) -> _Singles:
        plain = [random_features(layer, self._labels.rho, setting) for layer in self._model.layers]
        spectra = [SparseFeatures(one, l1) if l1 else one for one, l1 in zip(plain, setting.l1, strict=True)]
        solutions, gains, nonzero = self._solved(spectra, setting), [], np.ones(len(spectra))
        for k, (spectrum, penalty) in enumerate(zip(spectra, setting.penalties, strict=True)):
            gains.append(spectrum.sharing(solutions[k].response, penalty).gain)
            if isinstance(spectrum, SparseFeatures):
                nonzero[k] = spectrum.nonzero(solutions[k].response, penalty)
        return _Singles(solutions, lambda k, j: (0.0, math.sqrt(gains[k] * gains[j])), nonzero)

    def _given(self, setting: Setting) -> _Singles:
        features, n = self._model.covariances, setting.n
        assert features is not None
        spectra = [features.spectrum(k, n) for k in range(self._model.count)]
        solutions = self._solved(spectra, setting)

        def link(k: int, j: int) -> tuple[float, float]:
            """Equation (92d): Q_kl = w̄_kᵀ Σ_kl w̄_l + n e_kl tr(A_k Σ_kl A_l Σ_lk), for the resolvents A."""
            inverses = [spectra[i].resolvent(solutions[i].response.a, setting.penalties[i]) for i in (k, j)]
            means = [n * solutions[i].response.b * a * spectra[i].signal for i, a in zip((k, j), inverses, strict=True)]
            cross = features.cross(k, j)
            base = means[0] @ cross @ means[1] - solutions[k].state.m * solutions[j].state.m / features.rho
            return float(base), float(n * inverses[0] @ np.square(cross) @ inverses[1])

        return _Singles(solutions, link, np.ones(len(spectra)))

    def _observe(self, setting: Setting, state: TeamState, channel: ChannelEquations, nonzero: Array) -> EnsembleRow:
        labels, coupled = self._labels, self._model.coupled is not None
        alive = np.outer(nonzero, nonzero) > 0
        parts = (state.v, alive), (state.m, alive.diagonal()), (state.s, alive)
        v, m, s = (np.where(kept & (np.abs(part) > 10 * NEGLIGIBLE), part, 0.0) for part, kept in parts)
        q = s + np.outer(m, m) / labels.rho
        if self._model.rows is not None:  # the trace of the hat matrix is n·a·v for each draw of a sample
            each = setting.n * np.diag(channel.respond(state).a @ state.v)
            self.freedom = float(each.sum() if coupled else each.max())
        train_loss, test_loss = channel.train_loss(state), channel.test_loss(state)
        row: EnsembleRow = {
            "m": numbered(m),
            "q": paired(q),
            "v": paired(v) if coupled else numbered(v.diagonal()),
            "train_loss": float(train_loss[0]) if coupled else numbered(train_loss),
            "test_loss": float(test_loss[0]) if coupled else numbered(test_loss),
            "learner_error": numbered(score_error(labels, *own) for own in zip(m, s.diagonal(), strict=True)),
            "test_error": {str(m.size): score_error(labels, float(m.mean()), max(float(s.mean()), 0.0))},
        }
        if labels.signs and m.size > 1:
            sizes = np.sqrt(q.diagonal()) + 1e-150
            angles = np.arccos(np.clip(q / np.outer(sizes, sizes), -1, 1))
            row["disagreement"] = paired(angles / math.pi, diagonal=False)  # equation (12)
        if any(setting.l1):
            row["nonzero"] = numbered(nonzero)
        return row
