"""The law of the planted signal: a prior for each side of the matrix, and the theory that fits them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from symlr.errors import InputError
from symlr.protocols import Array
from symlr.spiked.communities import Communities
from symlr.spiked.fixed_points import FixedPoints
from symlr.spiked.matrix_theory import MatrixTheory
from symlr.spiked.outliers import Spikes
from symlr.spiked.scalar import ScalarPrior
from symlr.spiked.theory import CurveTheory
from symlr.spiked.vector_channel import VectorChannel
from symlr.spiked.vectors import Independent

AnyPrior = ScalarPrior | Independent | Communities
MAX_COLUMNS = 10**9


class Signal:
    """One prior for a symmetric matrix; or those of the rows and of the columns, with `aspect` columns to a row."""

    def __init__(self, priors: Sequence[AnyPrior], aspect: float = 1.0) -> None:
        self.priors, self.aspect = list(priors), aspect
        self.index, self.rank, self.symmetric = priors[0].index, priors[0].rank, len(priors) == 1
        self.spikes = Spikes([prior.second for prior in priors], aspect)

    def shape(self, n: int) -> tuple[int, int]:
        """Return the shape of a matrix with n rows."""
        if not 1.5 <= n * self.aspect <= MAX_COLUMNS:
            raise InputError(f"n = {n} and aspect = {self.aspect:g} give {n * self.aspect:.3g} columns.")
        return n, round(n * self.aspect)

    def sample(self, n: int, rng: np.random.Generator) -> list[Array]:
        """Draw x for each side."""
        return [prior.sample(size, rng) for prior, size in zip(self.priors, self.shape(n), strict=False)]

    @cached_property
    def theory(self) -> CurveTheory | MatrixTheory:
        """State evolution, through one number wherever symmetry allows."""
        priors, aspect = self.priors, self.aspect
        if scalars := [prior for prior in priors if isinstance(prior, ScalarPrior)]:
            return CurveTheory(FixedPoints(scalars, aspect))
        groups = [prior for prior in priors if isinstance(prior, Communities)]
        entries = [prior.entry for prior in priors if isinstance(prior, Independent) and prior.entry.m1 == 0]
        if self.index == 1 and len(groups) == len(priors):
            return CurveTheory(FixedPoints(groups, aspect), self.rank - 1)
        if self.index == 1 and len(entries) == len(priors):
            return CurveTheory(FixedPoints(entries, aspect), self.rank)
        fine, rough = [], []
        for prior in priors:
            assert not isinstance(prior, ScalarPrior)
            coarse = prior.cut(130) if isinstance(prior, Independent) else prior.mixture
            for mixture in (prior.mixture, coarse):
                mixture.first = prior.first  # exactly zero where the mean is
            fine.append(VectorChannel(prior.mixture, 1 << (13 if len(prior.mixture.means) > 64 else 15)))
            is_exact = prior.is_exact and not fine[-1].is_sampled
            rough.append(fine[-1] if is_exact else VectorChannel(coarse, 1 << 11, seed=1))
        return MatrixTheory(fine, aspect, None if rough == fine else MatrixTheory(rough, aspect))
