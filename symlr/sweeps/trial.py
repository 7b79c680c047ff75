"""One random instance of the spiked model, measured by several methods."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from symlr.errors import InputError
from symlr.matrices.blocks import Region, for_each_cell
from symlr.matrices.lanczos import Spectrum, top
from symlr.matrices.operators import Scaled, Stored, fill, sharing
from symlr.matrices.planted import Planted
from symlr.priors.vectors import tensor_power
from symlr.protocols import Array, BlockWriter, Operator, PackedStore, Sampler, Statistic
from symlr.spiked.solvers.amp import Options, Problem
from symlr.spiked.solvers.methods import METHODS, StatisticName, matrix_error
from symlr.spiked.solvers.spectral import Estimators
from symlr.spiked.theory.signal import Signal
from symlr.sweeps.tiles import Tiled

if TYPE_CHECKING:
    from distributed import Client

# Beside the estimators' errors, a sweep can measure the gap below the signal's eigenvalues.
EIGENGAPS: dict[str, StatisticName] = {"eigengap": "score", "data_eigengap": "data"}
# Everything that a sweep can measure, and the statistic on whose matrix it does so.
MEASUREMENTS = {name: method.statistic for name, method in METHODS.items()} | EIGENGAPS
# Both leave an error far below the spread between instances, which is of order 1/√N.
_LANCZOS, _AMP = 1e-3, Options(tolerance=1e-7, steps=200)


class View(NamedTuple):
    """A statistic, and the signal that it sees: x to the power of its own index."""

    statistic: Statistic
    signal: Signal


@dataclass(frozen=True, eq=False)
class Trial:
    """Called with the scale of w and a generator, it returns each method's error."""

    sampler: Sampler
    signal: Signal
    views: Mapping[StatisticName, View]  # the statistics whose matrices are formed
    methods: Mapping[str, StatisticName]  # each with the view that it runs on
    n: int  # the number of rows
    seen: float  # the share of the entries that are observed
    drawn: DTypeLike  # the precision of Y
    dtype: DTypeLike  # the precision of the matrices
    threads: int = 1
    client: "Client | None" = None  # a cluster that holds the matrix in tiles
    packed: int = 0  # how many statistics are held at a time in 16 bits; with none, they are held in `dtype`
    writers: Sequence[BlockWriter | None] = ()  # for each such group, a loop that does the whole of a block
    # Matrices that can be written over. Fresh memory would cost a page fault every 4 KiB.
    _spare: list[list[Stored]] = field(default_factory=list, init=False)

    def __reduce__(self) -> tuple[type["Trial"], tuple[object, ...]]:
        return Trial, tuple(value for name, value in vars(self).items() if name != "_spare")

    @property
    def bytes_per_entry(self) -> int:
        """The memory that an instance takes for each entry of its whole matrix."""
        if not self.packed:
            return np.dtype(self.dtype).itemsize
        return self.packed if self.signal.symmetric else 2 * self.packed

    def __call__(self, scale: float, rng: np.random.Generator) -> dict[str, float]:
        """Draw an instance at w = scale ⟨x, x'⟩, and run the methods on it."""
        factors = self.signal.sample(self.n, rng)
        if not all(factor.any() for factor in factors):
            raise InputError(f"With n = {self.n} the prior drew only zeros, so no error can be measured. Raise n.")
        planted, seed = Planted(self.sampler, factors, scale, self.seen, self.drawn, rng), int(rng.integers(2**63))
        results: dict[str, float] = {}
        for name, matrix in self._matrices(planted):
            statistic, signal = self.views[name]
            unit = np.copysign((statistic.variance * self.n * self.seen) ** -0.5, statistic.gain)
            amplitude = scale**statistic.index * (statistic.information * self.n * self.seen) ** 0.5
            truth = [tensor_power(factor, statistic.index) for factor in factors]
            results |= self._measure(name, Problem(Scaled(matrix, unit), signal.priors, amplitude), truth, seed)
        return {name: results[name] for name in [*self.methods, "amp_converged"] if name in results}

    def _matrices(self, planted: Planted) -> Iterator[tuple[StatisticName, Operator]]:
        """Yield each statistic's matrix. If they are not all held at a time, the observations are drawn again."""
        names, functions = list(self.views), [view.statistic.function for view in self.views.values()]
        if self.client:
            for name, function in zip(names, functions, strict=True):
                yield name, Tiled(self.client, planted, function, self.dtype)
            return
        try:
            targets = self._spare.pop()
        except IndexError:
            targets = self._empty(planted)
        for group, start in enumerate(range(0, len(names), step := len(targets))):
            if self.writers and (writer := self.writers[group]):
                for_each_cell(planted, partial(_write_cell, writer, planted, targets), self.threads)
            else:
                fill(planted, functions[start : start + step], targets, self.threads)
            yield from zip(names[start:], targets, strict=False)
        self._spare.append(targets)

    def _empty(self, planted: Planted) -> list[Stored]:
        if not self.packed:
            return sharing(np.empty(planted.shape, self.dtype), planted.symmetric)
        from symlr.matrices.packed import Packed

        return [Packed(planted.shape, planted.symmetric, self.threads) for _ in range(self.packed)]

    def _measure(self, view: StatisticName, problem: Problem, truth: list[Array], seed: int) -> dict[str, float]:
        """Each step has its own stream of random numbers, so a method's result does not depend on the others."""

        @cache
        def spectrum(count: int) -> Spectrum:
            return top(problem.matrix, count, self.signal.symmetric, _LANCZOS, np.random.default_rng([seed, 0]))

        results: dict[str, float] = {}
        for name in (name for name in self.methods if self.methods[name] == view):
            if name in EIGENGAPS:  # down to the bulk, which starts after one value for each direction of the signal
                values = spectrum(len(self.views[view].signal.spikes.sizes) + 1).values
                results[name] = float(values[0] - values[-1])
                continue
            method = METHODS[name]
            estimators = Estimators(problem, spectrum, np.random.default_rng([seed, 1]), align=method.has_posterior)
            fit = method.run(estimators, _AMP)
            results[name] = matrix_error(truth, fit.means)
            if name == "amp":
                results["amp_converged"] = fit.converged
        return results


def _write_cell(writer: BlockWriter, planted: Planted, targets: Sequence[Stored], cell: Region) -> None:
    for recipe in planted.recipes(cell):
        writer(cast("Sequence[PackedStore]", targets), *recipe)
