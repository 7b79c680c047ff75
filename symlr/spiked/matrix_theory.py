"""State evolution where the overlap is a matrix. It is iterated, from no knowledge and from full knowledge."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from symlr.errors import ConvergenceWarning, warn
from symlr.protocols import Array
from symlr.spiked.branches import Transition
from symlr.spiked.outliers import Spikes
from symlr.spiked.theory import State
from symlr.spiked.vector_channel import VectorChannel

_SEED = 1e-4  # the overlap that stands for no knowledge: it lets an unstable direction grow
_JUMP = 0.02  # the least gap in error that counts as a first-order transition
_MOST_STEPS = 1000


class MatrixTheory:
    """One channel for a symmetric matrix, or the rows' and the columns'. `rough` is a cheaper theory, for searches."""

    def __init__(self, sides: Sequence[VectorChannel], aspect: float, rough: "MatrixTheory | None" = None) -> None:
        self._sides, self._aspect, self.rough = sides, aspect, rough
        self.spikes = Spikes([side.second for side in sides], aspect)
        self._coupling = 1 / 4 if len(sides) == 1 else aspect / 2
        self.ignorance = self._coupling * self.spikes.power
        self._tolerance = 1e-5 if rough or any(side.is_sampled for side in sides) else 1e-10

    def _error(self, rows: Array, columns: Array) -> float:
        return max(1 - float(np.sum(rows * columns)) / self.spikes.power, 0.0)

    def _step(self, snr: float, overlap: Array) -> tuple[Array, Array]:
        """Return the rows' next overlap, and the fields of a `State`."""
        row_side, column_side = self._sides[0], self._sides[-1]
        rows, information = columns, column_information = column_side(snr * overlap)
        if len(self._sides) == 2:
            rows, information = row_side(self._aspect * snr * columns)
            information += self._aspect * column_information
        information += snr * self._coupling * np.sum((row_side.second - rows) * (column_side.second - columns))
        shares = np.trace(rows) / np.trace(row_side.second), np.trace(columns) / np.trace(column_side.second)
        return rows, np.array([self._error(rows, columns), *shares, information])

    def _start(self, share: float) -> Array:
        rows = self._sides[0]
        return (1 - share) * np.outer(rows.first, rows.first) + share * rows.second

    def _settle(self, snr: float, share: float, tolerance: float, steps: int) -> tuple[Array, bool]:
        """Iterate until neither the overlap nor any faint direction of it still moves."""
        overlap, previous, scale = self._start(share), np.inf, np.linalg.norm(self._sides[0].second)
        for step in range(steps):
            new, state = self._step(snr, overlap)
            change = float(np.linalg.norm(new - overlap) / scale)
            faint, before = (np.linalg.eigvalsh(q) + 1e-9 * scale for q in (new, overlap))
            # What is left of a geometric approach is the change over one minus the rate.
            if step and change <= tolerance * (1 - change / max(previous, 1e-300)) and (faint < 1.01 * before).all():
                return state, True
            overlap, previous = new, change
        return state, False

    def _ends(self, snr: float) -> tuple[Array, Array]:
        (low, settled), (high, also) = (self._settle(snr, s, self._tolerance, _MOST_STEPS) for s in (_SEED, 1.0))
        if not (settled and also):
            warn(
                "State evolution is too slow to settle so close to a transition; those errors may be off by 0.001.",
                ConvergenceWarning,
            )
        if not any(side.first.any() for side in self._sides) and snr <= self.spikes.threshold:
            low = np.array([1, 0, 0, snr * self.ignorance])
        return low, high if low[0] - high[0] > 1e-3 else low

    def solve(self, snr: Array) -> tuple[State, State]:
        """Return the better of the two stable fixed points, and the lower."""
        low, high = np.array([self._ends(value) for value in snr]).transpose(1, 2, 0)
        return State(*np.where(high[-1] < low[-1], high, low)), State(*low)

    def fixed_points(self, snr: float) -> list[tuple[State, bool]]:
        """Return the lowest and the highest stable fixed point; iteration cannot reach the others."""
        low, high = self._ends(snr)
        return [(State(*state[:, None]), True) for state in ([low] if high is low else [low, high])]

    def _denoised(self, snr: float) -> list[Array]:
        return [side(a)[0] for side, a in zip(self._sides, self.spikes.field_strengths(snr), strict=True)]

    def denoised_error(self, snr: Array) -> Array:
        """Return the error of the denoised singular vectors, once they are turned to fit the prior."""
        return np.array([self._error(overlaps[0], overlaps[-1]) for overlaps in map(self._denoised, snr)])

    def trajectory(self, snr: float, start: float | None) -> Iterator[tuple[float, float, float]]:
        """Yield the error and both overlaps at each step."""
        overlaps = self._denoised(snr) if start is None else [start * side.second for side in self._sides]
        shares = [float(np.trace(q) / np.trace(side.second)) for q, side in zip(overlaps, self._sides, strict=True)]
        yield self._error(overlaps[0], overlaps[-1]), shares[0], shares[-1]
        overlap = overlaps[0]
        while True:
            overlap, state = self._step(snr, overlap)
            yield float(state[0]), float(state[1]), float(state[2])

    @cached_property
    def transitions(self) -> list[Transition]:
        """The first window in which the two ends differ by a clear jump, to 1 to 3%."""
        if self.rough:
            return self.rough.transitions
        known: dict[float, tuple[Array, Array]] = {}

        def ends(snr: float) -> tuple[Array, Array]:
            if snr not in known:
                known[snr] = self._settle(snr, 50 * _SEED, 1e-3, 200)[0], self._settle(snr, 1.0, 1e-3, 80)[0]
            return known[snr]

        def gap(snr: float) -> float:
            return float(ends(snr)[0][0] - ends(snr)[1][0])

        grid = [self.spikes.threshold]
        while ends(grid[0])[1][0] < self._step(0.0, self._start(0))[1][0] - _JUMP:
            grid.insert(0, grid[0] / 1.5)
        while ends(grid[-1])[0][0] > 4 * _JUMP and len(grid) < 40:
            grid.append(grid[-1] * 1.5)
        for _ in range(6):  # a narrow window hides where the error falls fastest
            if len(grid) < 2 or any(gap(snr) > _JUMP for snr in grid):
                break
            lo, hi = max(pairwise(grid), key=lambda p: (ends(p[0])[1][0] - ends(p[1])[1][0]) / np.log(p[1] / p[0]))
            grid = sorted([*grid, (lo * hi) ** 0.5])
        inside = next((snr for snr in grid if gap(snr) > _JUMP), None)
        if inside is None:
            return []
        after = next((snr for snr in grid if snr > inside and gap(snr) <= _JUMP), 2 * grid[-1])
        first, last = (_boundary(lambda snr: gap(snr) > _JUMP, inside, out) for out in (inside / 1.5, after))
        return [Transition(first, _boundary(lambda snr: ends(snr)[1][-1] > ends(snr)[0][-1], first, last), last)]

    @property
    def weak_recovery(self) -> float:
        """The λ at which the best overlap leaves zero."""
        if any(side.first.any() for side in self._sides):
            return 0.0
        return min([self.spikes.threshold, *(transition.information for transition in self.transitions)])


def _boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """Return the last point from `inside` towards `outside` at which the condition holds."""
    while abs(np.log(inside / outside)) > 2e-3:
        middle = (inside * outside) ** 0.5
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside
