"""Independent entries opposite communities, as the centres in clustering of a Gaussian mixture.

Communities span only the r - 1 directions across the constant vector, so the data show P x, where P takes away the
mean of x's entries. Permutations of the groups make every overlap of P x a multiple of P: one number.
"""

import numpy as np

from symlr.errors import InputError
from symlr.numerics.roots import rising_zeros
from symlr.priors.mixture import softmax
from symlr.priors.scalar import Recovery, ScalarPrior
from symlr.priors.vectors import Independent
from symlr.protocols import Array
from symlr.spiked.theory.scalar_overlap import Directions

_ENTRIES = 1 << 16  # sampled at each strength
_SPACING = 0.25  # of the table, in log(1 + a m₄/m₂)
_LEARNED = 0.01  # the error, over the variance, at which the table ends
_SHIFT_STEP, _SHIFT_REACH = 0.8, 6  # of the trapezoid rule in the shift, in its least and its greatest deviation
_FINER = 32  # the fields are rounded to a lattice this much finer than the shifts
_LEAST_VARIANCE = 1e-10  # over m₂, below which it is lost to rounding
_HELD = 200_000  # numbers at a time


def projected(prior: Independent, seed: int = 0) -> Directions:
    """Return the directions of P x. For normal entries they are independent normal ones; else `seed` samples them."""
    if (known := prior.entry.m1**2 / prior.entry.m2) > 1 - _LEAST_VARIANCE:
        raise InputError(
            "There is no signal: communities see only how the other side's entries differ, and they do not."
        )
    entry, rank = prior.entry.centred(), prior.rank
    if entry.is_normal:
        return Directions(entry, whole=(known, known + (1 - known) * (rank - 1) / rank))
    across = Projected(entry, rank, seed)
    each = np.append(across.recovery(across.strengths).overlap / entry.m2, 1)
    along = np.append(across.along, across.along[-1]) / entry.m2
    return Directions(across, each.tolist(), (known + (1 - known) * ((rank - 1) * each + along) / rank).tolist())


class Projected:
    """One direction of P x, for centred entries.

    To see P x in noise is to see x in noise plus an unknown shift of all entries. That costs as much as a weaker field
    would: M(a) is the entry's own M at s a. Only this efficiency s, which is near 1, is sampled and interpolated.
    """

    m1, rounding = 0.0, 1e-7

    def __init__(self, entry: ScalarPrior, rank: int, seed: int) -> None:
        from scipy.interpolate import CubicSpline

        self._entry, self._rank, self.m2, self.kurtosis = entry, rank, entry.m2, entry.kurtosis
        self.rarity, self._scale = entry.rarity, entry.m2 * entry.kurtosis
        self._x, self._normal = self._draw(seed)
        strengths, errors, along = [0.0], [entry.m2], [0.0]
        while errors[-1] > _LEARNED * entry.m2:
            strengths.append(np.expm1(_SPACING * len(strengths)) / self._scale)
            lost, learned = self._shifted(strengths[-1])
            errors.append(entry.recovery(np.array(strengths[-1:])).error[0] + lost)
            along.append(learned)
        # `along` is the overlap along the constant vector, which the data show only through the prior.
        self.strengths, self.along = np.array(strengths), np.array(along)
        places = _SPACING * np.arange(len(strengths))
        efficiency = np.append(1.0, self._efficiency_at(self.strengths[1:], np.array(errors[1:])))
        self._efficiency = CubicSpline(places, efficiency, bc_type=("not-a-knot", "clamped"))
        # The information is ∫ error da/2. Were s constant, that would be I(s a)/s; this is the rest.
        places = np.linspace(0, places[-1], 4 * len(places))
        a, s = np.expm1(places) / self._scale, self._efficiency(places)
        own = entry.recovery(s * a)
        rate = (own.information / s - a * own.error / 2) * self._efficiency(places, 1) / s
        self._rest = CubicSpline(places, rate).antiderivative()

    def _draw(self, seed: int) -> tuple[Array, Array]:
        """Return quasi-random x and G. The first entry is drawn in proportion to 1 + x²/m₂, to meet rare values."""
        from scipy.special import ndtri
        from scipy.stats import qmc

        rank, (values, masses) = self._rank, self._entry.quadrature
        uniform = qmc.Sobol(2 * rank, seed=seed).random_base2(int(np.log2(_ENTRIES / rank))).clip(1e-12, 1 - 1e-12)
        laws = [masses * (1 + values**2 / self.m2) / 2, *[masses] * (rank - 1)]
        chosen = [np.searchsorted(np.cumsum(law)[:-1], u) for law, u in zip(laws, uniform.T[:rank], strict=True)]
        return values[np.transpose(chosen)], ndtri(uniform[:, rank:])

    def _shifted(self, a: float) -> tuple[float, float]:
        """Return what the unknown shift adds to the error in each direction, and the overlap along the constant vector.

        The first is E|P(η - η')|²/(r - 1), with η the posterior mean for a known shift and η' that for an unknown one.
        """
        rank, root = self._rank, np.sqrt(a)
        step, reach = _SHIFT_STEP / rank**0.5 / _FINER, int(_SHIFT_REACH / _SHIFT_STEP * np.sqrt(1 + a * self._scale))
        shifts = _FINER * np.arange(-reach, reach + 1)
        cells = np.rint((root * self._x + self._normal) / step).astype(int)
        lattice = step * np.arange(cells.min() + shifts[0], cells.max() + shifts[-1] + 1)
        mean, variance, log_partition = self._entry.posterior(a, root * lattice)
        log_density, cells = log_partition - lattice**2 / 2, cells - cells.min() - shifts[0]
        averaged = np.empty(cells.shape)
        for rows in np.array_split(np.arange(len(cells)), 1 + cells.size * len(shifts) // _HELD):
            moved = cells[rows, :, None] + shifts
            shares, _ = softmax(log_density[moved].sum(axis=1))
            averaged[rows] = (mean[moved] @ shares[:, :, None])[:, :, 0]
        weights = 1 / (1 + (mean**2 + variance)[cells].mean(axis=1) / self.m2)  # these undo the tilt of `_draw`
        lost = np.average((mean[cells] - averaged).var(axis=1, ddof=1), weights=weights)
        return float(lost), rank * float(np.average(averaged.mean(axis=1) ** 2, weights=weights))

    def _efficiency_at(self, a: Array, errors: Array) -> Array:
        """Return the s at which the entry's own error at s a is each of `errors`."""

        def excess(s: Array, which: Array) -> tuple[Array, Array]:
            own = self._entry.recovery(s * a[which])
            return (errors[which] - own.error) / self.m2, a[which] * own.slope / self.m2

        return rising_zeros(excess, np.zeros(len(a)), np.ones(len(a)), np.ones(len(a)))

    def recovery(self, a: Array) -> Recovery:
        """Return the overlap and its kin, per direction."""
        place = np.minimum(np.log1p(a * self._scale), self._efficiency.x[-1])
        s, change = self._efficiency(place), self._efficiency(place, 1) * a * self._scale / (1 + a * self._scale)
        own = self._entry.recovery(s * a)
        return Recovery(own.overlap, own.error, own.slope * (s + change), own.information / s + self._rest(place))
