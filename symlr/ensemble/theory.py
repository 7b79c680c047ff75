"""Predictions for independent learners on random features, along a grid of settings."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from symlr.ensemble.learner import Learner, Solution
from symlr.ensemble.observables import Overlaps, mean_error, observe
from symlr.ensemble.pairs import split_variance
from symlr.ensemble.spectra import RandomFeatures
from symlr.errors import UndecidedError
from symlr.protocols import Array

SEARCHED = (1e-8, 1e6)  # the range in which the best penalty is sought


class Setting(NamedTuple):
    """One point of a grid."""

    penalty: float
    n_over_d: float
    p_over_n: float


class Point(NamedTuple):
    """The solution at one setting."""

    setting: Setting
    solution: Solution
    overlaps: Overlaps


class Path:
    """Solves one setting after another, starting each from those before."""

    def __init__(self, learner: Learner, linear: float, rest: float) -> None:
        self.learner, self._kappas = learner, (linear, rest)
        self._history: list[tuple[Array, Array]] = []  # the logarithms of settings, and the unknowns found there

    def solve(self, setting: Setting) -> Point:
        """Return the solution, or raise `UndecidedError`."""
        penalty, n_over_d, p_over_n = setting
        spectrum = RandomFeatures(*self._kappas, self.learner.labels.rho, n_over_d, 1 / (n_over_d * p_over_n))
        place = np.log(np.minimum(setting, 1e30))
        guess = self._guess(place)
        try:
            solution = self.learner.solve(spectrum, penalty, None if guess is None else guess[:3])
            sharing = spectrum.sharing(solution.response, penalty)
            share = 0.5 if guess is None else min(max(guess[3], 0.0), 1.0)
            shared, own = split_variance(self.learner, solution, sharing, share)
        except UndecidedError as error:
            raise UndecidedError(f"At n/d = {n_over_d:g} and p/n = {p_over_n:g}: {error}") from None
        share = (own - sharing.apart) / (sharing.gain * solution.response.e or 1)
        self._history = [*self._history[-2:], (place, np.append(solution.point, share))]
        return Point(setting, solution, Overlaps(solution.state.m, shared, own))

    def _guess(self, place: Array) -> Array | None:
        """Extrapolate through the last settings that lie in a row with this one, and not far from it."""
        if not self._history:
            return None
        last, unknowns = self._history[-1]
        length = float(np.linalg.norm(place - last))
        known = [(-1.0, unknowns)]  # positions along the line, with the new setting at zero
        for earlier, values in self._history[-2::-1] if 0 < length < 3 else ():
            position = float((earlier - place) @ (place - last)) / length**2
            if position > known[-1][0] - 0.3 or np.abs(place + position * (place - last) - earlier).max() > 1e-9:
                break
            known.append((position, values))
        guess = sum(values * math.prod(u / (u - t) for u, _ in known if u != t) for t, values in known)
        return unknowns + np.clip(guess - unknowns, -3, 3)

    def best(self, n_over_d: float, p_over_n: float, count: float) -> Point:
        """Return the solution at the penalty that gives the mean of `count` scores its least test error."""
        tried: dict[float, tuple[float, Point]] = {}

        def error(logarithm: float) -> float:
            point = self.solve(Setting(float(10.0**logarithm), n_over_d, p_over_n))
            tried[logarithm] = mean_error(self.learner.labels, point.overlaps, count), point
            return tried[logarithm][0]

        lo, hi = np.log10(SEARCHED)
        scan = np.arange(hi, lo - 0.5, -1)
        errors = np.array([error(logarithm) for logarithm in scan])
        least = int(errors.argmin())
        for end in (0, -1):  # a curve that levels off has no minimum but at the end, whatever rounding suggests
            if errors[end] <= errors[least] * (1 + 1e-9):
                return tried[scan[end]][1]
        minimize_scalar(error, bounds=(scan[least + 1], scan[least - 1]), method="bounded", options={"xatol": 1e-6})
        return min(tried.values(), key=lambda pair: pair[0])[1]

    def row(self, point: Point, counts: Sequence[float]) -> dict[str, Any]:
        """Return the order parameters and every observable."""
        labels, (m, shared, own) = self.learner.labels, point.overlaps
        q1 = m * m / labels.rho + shared
        return {
            **point.setting._asdict(),
            "rho": labels.rho,
            **{"m": m, "q0": q1 + own, "q1": q1, "v": point.solution.state.v, "train_loss": point.solution.train_loss},
            **observe(labels, point.overlaps, counts),
        }
