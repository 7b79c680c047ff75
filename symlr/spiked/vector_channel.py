"""The channel b = a φ + √a G for a vector φ, which matrix state evolution is made of."""

import numpy as np

from symlr.protocols import Array
from symlr.spiked.mixture import Mixture, matrix_power

_STEPS = {1: 0.125, 2: 0.25, 3: 0.5}  # of the trapezoid rule in G, by dimension
_RADIUS = 6.5
_WORK = 2e6  # nodes times components, beyond which quasi-random points take over


class VectorChannel:
    """Expectations under a mixture. Only the directions in which φ varies are integrated over.

    Up to three such directions take a product rule, good to about 1e-6. More take `points` quasi-random points.
    """

    def __init__(self, prior: Mixture, points: int, seed: int = 0) -> None:
        self.first, self.second = prior.first, prior.second
        values, vectors = np.linalg.eigh(prior.second - np.outer(prior.first, prior.first))
        self._basis = vectors[:, values > 1e-12 * np.trace(prior.second)]
        self._law = law = _merged(prior.mapped(self._basis.T, prior.first))
        size, count = self._basis.shape[1], len(law.means)
        self.is_sampled = size > 3 or (size > 0 and count**2 * (1.7 * _RADIUS / _STEPS[size]) ** size > _WORK)
        if self.is_sampled:
            from scipy.special import ndtri
            from scipy.stats import qmc

            uniform = qmc.Sobol(size + 1, seed=seed).random(points // 2).clip(1e-12, 1 - 1e-12)
            chosen = np.searchsorted(np.cumsum(law.probabilities), uniform[:, 0]).clip(max=count - 1)
            self._component, normal = np.tile(chosen, 2), ndtri(uniform[:, 1:])
            self._normal = np.vstack([normal, -normal]) @ matrix_power(normal.T @ normal / len(normal), -0.5)
            self._weights = np.full(points, 1 / points)
        elif size:
            axis = np.arange(-_RADIUS, _RADIUS + 1e-9, _STEPS[size])
            nodes = np.stack(np.meshgrid(*[axis] * size), axis=-1).reshape(-1, size)
            nodes = nodes[(nodes**2).sum(axis=1) <= _RADIUS**2]
            heights = np.exp(-(nodes**2).sum(axis=1) / 2)
            self._component, self._normal = np.repeat(np.arange(count), len(nodes)), np.tile(nodes, (count, 1))
            self._weights = np.outer(law.probabilities, heights / heights.sum()).ravel()

    def __call__(self, a: Array) -> tuple[Array, float]:
        """Return the overlap E ηηᵀ, and the mutual information of φ and b."""
        law, known = self._law, np.outer(self.first, self.first)
        a = self._basis.T @ a @ self._basis
        if not a.any():
            return known, 0.0
        roots = matrix_power(a @ law.covariances @ a + a, 0.5)
        noise = (
            self._normal @ roots[0] if len(roots) == 1 else (roots[self._component] @ self._normal[..., None])[..., 0]
        )
        mean, covariance, log_partition = law.denoise(a, (law.means @ a)[self._component] + noise)
        overlap = (mean.T * self._weights) @ mean
        # The rule's own value of E φφᵀ is scaled to the true one, which keeps its error out of a small mmse.
        total = overlap + np.tensordot(self._weights, covariance, 1)
        back = self._basis @ matrix_power(law.second, 0.5) @ matrix_power(total, -0.5)
        return known + back @ overlap @ back.T, float(np.sum(a * total) / 2 - self._weights @ log_partition)


def _merged(law: Mixture) -> Mixture:
    """Join equal atoms, such as x and -x at an even index."""
    if law.covariances.any() or not law.means.size:
        return law
    keys = np.round(law.means / np.abs(law.means).max(), 10) + 0.0
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return Mixture(law.means[first], np.bincount(group.ravel(), law.probabilities))
