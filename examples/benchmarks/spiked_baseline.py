"""What a user would write without symlr: one Monte Carlo instance, and state evolution by iteration."""

from collections.abc import Callable
from math import cosh, exp, log, pi, sinh, sqrt
from typing import NamedTuple

import numpy as np
from scipy.integrate import quad
from scipy.sparse.linalg import eigsh
from scipy.special import logsumexp, ndtr, softmax

NU, RHO = 4.1, 0.05
SIGNS = np.array([-1.0, 1.0])
# floor(2 (z + w)) = k when z + w lies between k/2 and (k + 1)/2. Its score is tabulated for -REACH ≤ k < REACH.
REACH = 15
EDGES = np.arange(-REACH, REACH + 1) / 2
CHANCES = np.diff(ndtr(EDGES))
FLOOR_SCORES = -np.diff(np.exp(-(EDGES**2) / 2)) / sqrt(2 * pi) / CHANCES


class Model(NamedTuple):
    """A channel worked out by hand, with two equally likely atoms."""

    atoms: np.ndarray
    index: int
    information: float
    null_mean: float
    observe: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    score: Callable[[np.ndarray], np.ndarray]


MODELS = {
    "abs": Model(
        np.sqrt(2 + np.array([-1, 1]) / sqrt(2)) * [1, -1],
        2,
        1 / 2,
        sqrt(2 / pi),
        lambda w, rng: np.abs(rng.standard_normal(w.shape) + w),
        lambda y: (y**2 - 1) / 2,
    ),
    "student": Model(
        SIGNS,
        3,
        (NU + 1) / (9 * (NU + 3)),
        0.0,
        lambda w, rng: rng.standard_t(NU, w.shape) + w - np.tanh(w) + 2 / 15 * w * (w * w) ** 2,
        lambda y: (NU + 1) / 3 * y / (y**2 + NU),
    ),
    "relu": Model(
        SIGNS,
        1,
        1 / 2 + 1 / pi,
        1 / sqrt(2 * pi),
        lambda w, rng: np.maximum(rng.standard_normal(w.shape) + w, 0),
        lambda y: np.where(y > 0, y, -sqrt(2 / pi)),
    ),
    "floor": Model(
        SIGNS,
        1,
        CHANCES @ FLOOR_SCORES**2,
        -1 / 2,
        lambda w, rng: np.floor(2 * (rng.standard_normal(w.shape) + w)),
        lambda y: FLOOR_SCORES[y.astype(int) + REACH],
    ),
    "logistic": Model(SIGNS, 1, 1 / 3, 0.0, lambda w, rng: rng.logistic(size=w.shape) + w, lambda y: np.tanh(y / 2)),
    "poisson": Model(SIGNS, 1, 3.0, 3.0, lambda w, rng: rng.poisson(3 * np.exp(w)), lambda y: y - 3.0),
}


def instance(model: Model, n: int, gamma: float, rng: np.random.Generator) -> dict[str, float]:
    """Return the four estimators' errors on one matrix."""
    k, values = model.index, model.atoms**model.index
    m1, m2, snr = values.mean(), np.mean(values**2), gamma ** (2 * k) * model.information
    x = rng.choice(model.atoms, n)
    y = np.triu(model.observe(gamma * n ** (-0.5 / k) * np.outer(x, x), rng), 1)
    y = y + y.T
    matrix = model.score(y) * (gamma**k / sqrt(n))
    np.fill_diagonal(matrix, 0)

    def leading(symmetric: np.ndarray) -> np.ndarray:
        return sqrt(n) * eigsh(symmetric, 1, which="LA", tol=1e-4)[1][:, 0]

    def tilts(a: float, b: np.ndarray) -> np.ndarray:
        return np.outer(b, values) - a * values**2 / 2

    def posterior(a: float, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = softmax(tilts(a, b), axis=1)
        return weights @ values, weights @ values**2 - (weights @ values) ** 2

    vector, alignment = leading(matrix), max(0.0, 1 - 1 / (snr * m2**2))
    a, b = snr * m2 * alignment, snr * sqrt(m2**3 * alignment) * vector
    b = max(b, -b, key=lambda field: logsumexp(tilts(a, field), axis=1).sum())
    denoised, variance = posterior(a, b)
    mean, previous = (np.full(n, m1), np.zeros(n)) if m1 else (denoised, b / (snr * m2))
    for _ in range(200):
        field = matrix @ mean - snr * variance.mean() * previous
        previous, (mean, variance) = mean, posterior(snr * (mean @ mean) / n, field)
        if np.mean((mean - previous) ** 2) < 1e-9:
            break
    truth, raw = x**k, leading(y - model.null_mean)
    found = {"amp": mean, "denoised_pca": denoised, "pca": sqrt(m2) * vector, "data_pca": sqrt(m2) * raw}
    return {name: 1 + ((v @ v) ** 2 - 2 * (truth @ v) ** 2) / (truth @ truth) ** 2 for name, v in found.items()}


def _log_partition(a: float, b: float) -> float:
    return log(1 - RHO + RHO * exp(-a / 2) * cosh(b))


def _mean(a: float, b: float) -> float:
    return RHO * sinh(b) * exp(-a / 2 - _log_partition(a, b))


def _average(f: Callable[[float, float], float], a: float, x: int) -> float:
    return quad(lambda g: f(a, a * x + sqrt(a) * g) * exp(-g * g / 2) / sqrt(2 * pi), -10, 10)[0]


def predicted(gamma: float) -> dict[str, float]:
    """Return the MMSE and AMP's error for z + w with a sparse Rademacher prior."""
    ends = []
    for q in (1e-6, RHO):
        for _ in range(10_000):
            previous, q = q, RHO * _average(_mean, gamma**2 * q, 1)
            if abs(q - previous) < 1e-11:
                break
        a = gamma**2 * q
        ends.append((RHO * _average(_log_partition, a, 1) + (1 - RHO) * _average(_log_partition, a, 0) - a * q / 4, q))
    return {"mmse": 1 - (max(ends)[1] / RHO) ** 2, "amp": 1 - (ends[0][1] / RHO) ** 2}
