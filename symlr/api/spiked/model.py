"""The spiked matrix model: a channel together with a prior."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sympy as sp
from numpy.typing import DTypeLike

from symlr.api.arguments import grid, real, whole
from symlr.api.channel import ChannelSource
from symlr.api.fisher import Fisher, derive
from symlr.api.parametric import Parametric, Values
from symlr.api.spiked.parts import SpikedParts, read_aspect, read_gamma, read_missing
from symlr.api.spiked.predictions import Predictions, Thresholds, predictions, thresholds
from symlr.api.spiked.priors import read_priors
from symlr.api.spiked.statistics import Transform
from symlr.api.table import Fields, Table, keeps_warnings, table_rows
from symlr.errors import InputError
from symlr.files import PathLike
from symlr.language.prior import MAX_RANK
from symlr.language.reading import Formula
from symlr.plots import spiked as pictures
from symlr.progress import shows_progress
from symlr.protocols import Array

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.axes import Axes

    from symlr.api.data import MatrixLike
    from symlr.api.spiked.estimate import Estimate
    from symlr.api.spiked.simulation import Sample, Simulations

Seed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
Grid = float | str | Iterable[float]  # one value, several, or text such as "1:3:20"

MAX_N = 10**9
MAX_STEPS = 100_000


class SpikedModel(Parametric):
    """Y_ij drawn from a channel at w = γ n^(-1/(2k)) ⟨x_i, x_j⟩, where k is the channel's index.

    Parameters
    ----------
    fisher, **channel
        The result of `derive`, or the arguments of `derive`: a `Channel` or a formula, `noise`, `time_limit` and so on.
    prior, prior_support
        The law of each entry of x, and the ends of a typed density. Without one, only `estimate` and `spectrum` work.
    rank
        The length of each x_i. By default it is one, and `estimate` chooses it from the data.
    column_prior, column_prior_support, aspect
        Either makes the matrix a rectangle with `aspect` columns to a row (by default 1), whose columns have their
        own vectors (by default from `prior`). `estimate` takes the shape from the data.
    missing
        The share of entries that is not observed. `estimate` takes it from the data.

    Examples
    --------
    >>> model = SpikedModel("z + w", prior="normal")
    >>> model.thresholds().spectral, model.predict(2).mmse.round(10)
    (1.0, array([0.4375]))
    """

    def __init__(
        self,
        fisher: ChannelSource = None,
        *,
        prior: Formula = None,
        prior_support: Formula = None,
        rank: int | None = None,
        column_prior: Formula = None,
        column_prior_support: Formula = None,
        aspect: float | None = None,
        missing: float = 0.0,
        **channel: Any,
    ) -> None:
        derived = derive(fisher, **channel)
        derived.channel.statement.require_formulas()
        aspect, missing = read_aspect(aspect), read_missing(missing)
        if prior is None and not (prior_support is None and column_prior is None):
            raise InputError("prior_support and column_prior need a prior. To learn the priors, leave all of them out.")
        if column_prior is None and column_prior_support is not None:
            raise InputError("column_prior_support needs a column_prior.")
        is_rectangle = column_prior is not None or aspect is not None
        sides = [(prior, prior_support)]
        if is_rectangle:
            sides.append(sides[0] if column_prior is None else (column_prior, column_prior_support))
        priors = None if prior is None else read_priors(sides, derived.time_limit)
        rank = None if rank is None else whole(rank, "rank", 1, MAX_RANK)
        self.parts = SpikedParts(derived, priors, rank, aspect, missing, is_rectangle).checked()

    @property
    def fisher(self) -> Fisher:
        """The derived channel."""
        return self.parts.fisher

    @property
    def rank(self) -> int | None:
        """The rank that was given, or that the prior fixes."""
        return self.parts.rank

    @property
    def aspect(self) -> float | None:
        """The columns to a row, if that was given."""
        return self.parts.aspect

    @property
    def missing(self) -> float:
        """The share of entries that is not observed."""
        return self.parts.missing

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters of the priors and of the channel, by name. One name is one parameter."""
        in_priors = self.parts.priors.parameters if self.parts.priors else ()
        return {name: sp.Symbol(name) for name in in_priors} | self.fisher.parameters

    def _with_values(self, values: Values) -> Self:
        model = copy(self)
        model.parts = self.parts.at(values)
        return model

    def _transform(self, formula: Formula) -> Transform | None:
        return None if formula is None else self.parts.transform(formula)

    @property
    def spectral_formula(self) -> sp.Expr:
        """The spectral threshold in γ, exactly, in whatever parameters are free.

        A clipped score has no exact information, so a decimal stands for that.
        """
        return self.parts.spectral_formula

    def latex(self) -> str:
        """Return the spectral threshold, the denoiser, the state evolution and the potential as an ``align*``."""
        from symlr.api.spiked.equations import equations

        return equations(self.parts)

    @shows_progress("finding the thresholds")
    def thresholds(self, *, transform: Formula = None) -> Thresholds:
        """Return the thresholds in γ, as a dict whose keys are also attributes. One that does not exist is None.

        A `transform` adds the thresholds of PCA after it: `transform_spectral` at the channel's scaling, and
        `transform_own_spectral` at the `exponent` that `efficiency` gives.
        """
        return thresholds(self.parts, self._transform(transform))

    @keeps_warnings
    @shows_progress("predicting")
    def predict(self, gamma: Grid, *, n: int | None = None, transform: Formula = None) -> Predictions:
        """Return each method's error as n → ∞, the free energy and the phase, for each γ of a grid.

        With `n`, add AMP's error at that size. With `transform`, a formula in y, add PCA after it.
        """
        gammas, size = grid(gamma, "gamma", 0), None if n is None else whole(n, "n", 2, 10**18)
        return predictions(self.parts, gammas, size, self._transform(transform))

    @shows_progress("weighing the transform")
    def efficiency(self, transform: Formula) -> Fields:
        """Return the share of the Fisher information that a formula in y keeps, and its own index."""
        return self.parts.transform("" if transform is None else transform).summary()

    @keeps_warnings
    @shows_progress("finding the fixed points")
    def fixed_points(self, gamma: float) -> Table:
        """Return the fixed points of state evolution, with their error, overlap, free energy and stability."""
        points = self.parts.predictor().fixed_points(real(gamma, "gamma", 0))
        return Table([table_rows(columns)[0] for columns in points])

    @keeps_warnings
    @shows_progress("following state evolution")
    def trajectory(self, gamma: float, *, steps: int = 20, start: float | None = None) -> Table:
        """Return state evolution step by step, from an overlap q/m₂ of `start`, or else from where AMP starts."""
        if start is not None and (start := real(start, "start", 0)) > 1:
            raise InputError(f"start is an overlap between 0 and 1, not {start:g}.")
        gamma, steps = real(gamma, "gamma", 0), whole(steps, "steps", 0, MAX_STEPS)
        return Table(self.parts.predictor().trajectory(gamma, steps, start))

    def plot_free_energy(self, gamma: float, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the free energy against the overlap, with the fixed points."""
        gamma = real(gamma, "gamma", 0)
        return pictures.landscape(*self.parts.predictor().landscape(gamma), self.fixed_points(gamma), gamma, ax)

    @shows_progress("sampling")
    def sample(
        self, gamma: float, *, n: int, rng: Seed = None, exponent: float | Formula = None, dtype: DTypeLike = np.float64
    ) -> "Sample":
        """Draw a matrix with n rows. With `exponent` β in place of the channel's own, w is γ n^(β - 1/2) ⟨x, x'⟩."""
        from symlr.api.spiked.simulation import draw
        from symlr.matrices.validation import float_type
        from symlr.sweeps.sweep import generator

        gamma, n = real(gamma, "gamma", 0), whole(n, "n", 2, MAX_N)
        return draw(self.parts, gamma, self.parts.scale(gamma, n, exponent), n, float_type(dtype), generator(rng))

    @keeps_warnings
    @shows_progress("simulating")
    def simulate(
        self,
        gamma: Grid,
        *,
        n: int,
        samples: int = 10,
        rng: Seed = None,
        methods: Sequence[str] | str | None = None,
        transform: Formula = None,
        exponent: float | Formula = None,
        dtype: DTypeLike | None = None,
        jobs: int | None = None,
        checkpoint: PathLike | None = None,
        client: "Client | str | None" = None,
        tiled: bool = False,
        progress: bool = False,
    ) -> "Simulations":
        """Return each method's mean error over `samples` instances, with its standard error, for each γ of a grid.

        Parameters
        ----------
        methods
            By default ``amp``, ``denoised_pca``, ``pca`` and ``data_pca``. Also ``linearised_amp``, ``eigengap`` and
            ``data_eigengap``; a `transform` adds ``transform_pca``.
        exponent
            As in `sample`.
        dtype
            The precision of the matrices. By default float32, or 16 bits in a large job with the extra ``fast``.
        jobs
            Instances at a time. The results do not depend on it.
        checkpoint
            A file that records each finished instance, and from which the same call resumes.
        client, tiled
            A Dask client or a scheduler's address, and whether to spread each matrix over the workers even if one
            of them could hold it.
        """
        from symlr.api.spiked import simulation
        from symlr.matrices.validation import float_type
        from symlr.sweeps.placement import run_trials

        gammas, n = grid(gamma, "gamma", 0), whole(n, "n", 2, MAX_N)
        kind = float_type(np.float32 if dtype is None else dtype)
        options: dict[str, Any] = {
            "samples": whole(samples, "samples"),
            "jobs": None if jobs is None else whole(jobs, "jobs"),
        }
        scales = [self.parts.scale(value, n, exponent) for value in gammas]
        if transform is not None and exponent is not None:
            typed: Transform | None = Transform(self.fisher, transform)  # its warnings are for the critical scaling
        else:
            typed = self._transform(transform)
        names = simulation.method_list(methods, typed)
        trial = simulation.make_trial(self.parts, names, typed, n, kind)
        experiment = self.parts.identity() | {"gamma": gammas, "n": n, "methods": sorted(names), "dtype": kind.name}
        experiment |= {
            "transform": typed and str(typed.expression),
            "exponent": None if exponent is None else real(exponent, "exponent"),
        }
        options |= {"rng": rng, "checkpoint": checkpoint, "experiment": experiment, "progress": progress}
        with_kernels = partial(simulation.with_kernels, may_pack=dtype is None)
        return simulation.Simulations(run_trials(trial, gammas, scales, client, tiled, with_kernels, **options))

    @shows_progress("finding the spectrum")
    def spectrum(
        self, y: "MatrixLike", *, count: int = 1, dtype: DTypeLike = np.float32, rng: Seed = 0
    ) -> tuple[Array, ...]:
        """Return the `count` top eigenvalues of S(Y)/√(n I), whose bulk ends at 2, and unit eigenvectors as columns.

        For a rectangle, return singular values, and the left and the right singular vectors.
        """
        from symlr.machine import blas_threads
        from symlr.matrices.validation import float_type
        from symlr.spiked.fitting.fisher_matrix import FisherMatrix
        from symlr.sweeps.sweep import generator

        statistic, data, kind = self.fisher.engine.score, self.parts.read(y).data, float_type(dtype)
        count = whole(count, "count", 1, min(*data.shape, 1000))
        with blas_threads():
            matrix = FisherMatrix(data, statistic, kind, generator(rng))
            values, vectors = matrix.spectrum(count, 1e-6 if kind == np.float32 else 1e-11)
        return values, *vectors

    @shows_progress("estimating")
    def estimate(
        self,
        y: "MatrixLike",
        *,
        gamma: float | None = None,
        method: str = "amp",
        transform: Formula = None,
        level: float = 0.01,
        steps: int = 500,
        dtype: DTypeLike = np.float32,
        rng: Seed = 0,
        progress: bool = False,
        **file_options: Any,
    ) -> "Estimate":
        """Estimate x**index from a matrix, learning γ, the prior, the rank and the channel's parameters if not given.

        Parameters
        ----------
        y
            An array, a masked array, a data frame, a sparse matrix, a networkx graph, an AnnData or a path.
            NaN marks a missing entry.
        method
            ``amp``, ``denoised_pca``, ``pca``, ``linearised_amp``, ``data_pca`` or ``transform_pca``.
        transform
            A formula in y to use in place of the score.
        level
            The p-value up to which a signal counts as detected.
        steps
            The most steps of AMP.
        rng
            It only picks starting points, so by default it is fixed and the same data give the same estimate.
        progress
            Whether to count the steps of AMP on standard error.
        **file_options
            How to read a file: ``edges``, ``triples``, ``names`` and the other keywords of `read_matrix`.
        """
        from symlr.api.spiked.estimate import estimate
        from symlr.api.spiked.simulation import chosen_method
        from symlr.machine import blas_threads
        from symlr.matrices.validation import float_type
        from symlr.spiked.fitting.request import Request
        from symlr.spiked.solvers.amp import Options
        from symlr.spiked.solvers.methods import METHODS
        from symlr.sweeps.sweep import generator

        method = chosen_method(method, METHODS)
        statistic = METHODS[method].statistic
        if (statistic == "transform" and transform is None) or (statistic == "data" and transform is not None):
            raise InputError("transform_pca needs a transform (--transform), and data_pca takes none.")
        if not 0 < (level := real(level, "level")) < 1:
            raise InputError(f"level must lie between 0 and 1, not {level:g}.")
        priors = self.parts.priors
        if priors:
            self.parts.signal()  # refuses a prior with a free parameter before the data are read
        request = Request(
            prior=priors.signal if priors else None,
            rank=self.rank,
            gamma=None if gamma is None else read_gamma(gamma),
            method=METHODS[method],
            level=level,
            options=Options(steps=whole(steps, "steps", 1, MAX_STEPS), history=True),
            dtype=float_type(dtype),
            rng=generator(rng),
        )
        named = self.parts.read(y, **file_options)
        with blas_threads():
            return estimate(named, self.fisher, request, method, "y" if statistic == "data" else transform, progress)

    def __repr__(self) -> str:
        priors = " by ".join(map(str, self.parts.priors.statements)) if self.parts.priors else "learned"
        return f"SpikedModel({self.fisher.channel}; prior {priors}; rank {self.rank or 1})"
