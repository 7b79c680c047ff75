"""One point of the logistic curve without symlr: damped iteration over nested adaptive quadrature.

The features are erf, the teacher is sign(w), n/d is 2 and the penalty is 1e-4.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.integrate import dblquad, quad
from scipy.optimize import brentq
from scipy.special import expit

PENALTY, N_OVER_D = 1e-4, 2.0
LINEAR = 4 / (3 * math.pi)  # κ1²
REST = 2 / math.pi * math.asin(2 / 3) - LINEAR  # κ*²
REACH = 9  # standard deviations


def normal(x: float, variance: float) -> float:
    """Return the centred normal density."""
    return math.exp(-x * x / (2 * variance)) / math.sqrt(2 * math.pi * variance)


def twice_chance(mean: float, variance: float) -> float:
    """Return twice the chance that a normal field is positive: by symmetry, the label 1 stands for both."""
    return 1 + math.erf(mean / math.sqrt(2 * variance))


def loss_side(v: float, m: float, q0: float, q1: float) -> tuple[float, float, float, float]:
    """Return a, b, e0 and e1."""
    deviation, unknown = math.sqrt(q0), 1 - m * m / q0

    def force(omega: float) -> float:
        return expit(-brentq(lambda h: h - omega - v * expit(-h), omega - 1, omega + v + 1))

    def stiffness(omega: float) -> float:
        f = force(omega)
        return f * (1 - f) / (1 + v * f * (1 - f))

    def mean(function: Callable[[float], float]) -> float:
        return quad(lambda omega: normal(omega, q0) * function(omega), -REACH * deviation, REACH * deviation)[0]

    def product(s: float, t: float) -> float:
        centre, half_gap = math.sqrt((q0 + q1) / 2) * s, math.sqrt((q0 - q1) / 2) * t
        chance = twice_chance(2 * m * centre / (q0 + q1), 1 - 2 * m * m / (q0 + q1))
        return normal(s, 1) * normal(t, 1) * chance * force(centre + half_gap) * force(centre - half_gap)

    return (
        mean(lambda omega: twice_chance(m * omega / q0, unknown) * stiffness(omega)),
        mean(lambda omega: 2 * normal(m * omega / q0, unknown) * force(omega)),
        mean(lambda omega: twice_chance(m * omega / q0, unknown) * force(omega) ** 2),
        dblquad(product, -REACH, REACH, -REACH, REACH)[0],
    )


def update(state: np.ndarray, p_over_n: float) -> np.ndarray:
    """Return the next v, m, q0 and q1."""
    a, b, e0, e1 = loss_side(*state)
    gamma, tau = 1 / (N_OVER_D * p_over_n), PENALTY / (N_OVER_D * a)
    eta = tau + gamma * REST
    root = math.sqrt(eta**2 + 2 * eta * LINEAR * (1 + gamma) + (LINEAR * (1 - gamma)) ** 2)
    psi = 2 * LINEAR / (eta + LINEAR * (1 + gamma) + root)
    chi, unused = psi / root, 1 - gamma * psi
    first = psi + REST * unused / eta
    second = psi - eta * chi + 2 * gamma * REST * chi + gamma * REST**2 * (unused - gamma * eta * chi) / eta**2
    m, noise = psi * b / a, 1 / (N_OVER_D * a * a)
    q0 = (psi - tau * chi) * (b / a) ** 2 + noise * e0 * second
    return np.array([first / (N_OVER_D * a), m, q0, m * m + noise * e1 * psi**2])


def solve(p_over_n: float) -> np.ndarray:
    """Return v, m, q0 and q1 to eight digits."""
    state = np.array([1.0, 0.3, 1.0, 0.5])
    while True:
        new = update(state, p_over_n)
        if np.abs(new / state - 1).max() <= 1e-8:
            return new
        state = (state + new) / 2
