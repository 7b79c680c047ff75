"""A prior on vectors that is a mixture of normal laws. An atom is a component with no covariance."""

from collections.abc import Iterator

import numpy as np

from symlr.protocols import Array, Posterior

_HELD = 200_000  # numbers at a time


class Mixture:
    """Components with `means` (K, d), `probabilities` (K,) and `covariances` (K, d, d), or (1, d, d) if shared."""

    def __init__(self, means: Array, probabilities: Array, covariances: Array | None = None) -> None:
        self.means, self.probabilities = means, probabilities
        self.covariances = np.zeros((1, means.shape[1], means.shape[1])) if covariances is None else covariances
        self.first = probabilities @ means
        self.second = (means.T * probabilities) @ means + (probabilities[:, None, None] * self.covariances).sum(axis=0)

    def mapped(self, matrix: Array, origin: Array | float = 0.0) -> "Mixture":
        """Return the law of ``matrix @ (φ - origin)``."""
        return Mixture((self.means - origin) @ matrix.T, self.probabilities, matrix @ self.covariances @ matrix.T)

    def denoise(self, a: Array, b: Array, weights: Array | None = None) -> Posterior:
        """Return the posterior for each row of b. The cost grows with the number of distinct weights."""
        count, size = b.shape
        out = Posterior(np.empty(b.shape), np.empty((count, size, size)), np.empty(count))
        for weight in [1.0] if weights is None else np.unique(weights):
            rows = np.arange(count) if weights is None else np.flatnonzero(weights == weight)
            for chosen, posterior in self._tilted(weight * a, b, rows):
                for whole, part in zip(out, posterior, strict=True):
                    whole[chosen] = part
        return out

    def _tilted(self, a: Array, b: Array, rows: Array) -> Iterator[tuple[Array, Posterior]]:
        """Tilted, component k is normal with covariance ``spreads[k]`` and mean ``centres[k] + spreads[k] b``."""
        count, size = self.means.shape
        growth = np.eye(size) + self.covariances @ a
        spreads, pulled = np.linalg.solve(growth, self.covariances), self.means @ a
        centres = self.means - (spreads @ pulled[:, :, None])[:, :, 0]
        heights = np.log(self.probabilities) - ((pulled * centres).sum(axis=1) + np.linalg.slogdet(growth)[1]) / 2
        flat, step = spreads.reshape(len(spreads), -1), max(1, _HELD // (count + size * (size + len(spreads))))
        pairs = (centres[:, :, None] * centres[:, None, :]).reshape(count, -1)
        for chosen in (rows[start : start + step] for start in range(0, len(rows), step)):
            field = b[chosen]
            logs = field @ centres.T + heights
            logs += (field[:, :, None] * field[:, None, :]).reshape(len(field), -1) @ flat.T / 2
            top = logs.max(axis=1)
            shares = np.exp(np.maximum(logs - top[:, None], -100))  # the floor avoids slow subnormal numbers
            total = shares.sum(axis=1)
            shares /= total[:, None]
            if len(spreads) == 1:
                centre = shares @ centres
                mean, moment = centre + field @ spreads[0], (shares @ pairs + flat).reshape(-1, size, size)
            else:
                each = (field @ spreads.reshape(-1, size).T).reshape(-1, count, size) + centres
                weighted = each.transpose(0, 2, 1) * shares[:, None, :]
                mean = centre = weighted.sum(axis=2)
                moment = weighted @ each + (shares @ flat).reshape(-1, size, size)
            yield chosen, Posterior(mean, moment - centre[:, :, None] * centre[:, None, :], top + np.log(total))


def matrix_power(matrix: Array, exponent: float) -> Array:
    """Return a power of a positive semi-definite matrix, or of a stack of them, within its range."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-12 * values[..., -1:].clip(0)
    powers = np.where(kept, np.where(kept, values, 1) ** exponent, 0)
    return (vectors * powers[..., None, :]) @ np.swapaxes(vectors, -1, -2)
