"""The spiked matrix model: a channel together with a prior."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sympy as sp
from numpy.typing import DTypeLike

from symlr.api.arguments import grid, real, whole
from symlr.api.channel import ChannelSource
from symlr.api.fisher import derive
from symlr.api.parametric import Parametric, Values, among
from symlr.api.spiked.predictions import Predictions, Thresholds
from symlr.api.spiked.priors import Priors, read_priors
from symlr.api.spiked.statistics import Transform, solvers_information
from symlr.api.stored import stored_name
from symlr.api.table import Fields, Table, keeps_warnings
from symlr.errors import InputError, UndecidedError, warn
from symlr.files import PathLike
from symlr.files.options import ColumnNames
from symlr.language.prior import MAX_RANK
from symlr.language.reading import Formula
from symlr.printing.latex.displays import displayed
from symlr.protocols import Array
from symlr.spiked.theory.predictor import Predictor
from symlr.spiked.theory.signal import Signal
from symlr.symbolic.fisher.threshold import spectral_threshold

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.axes import Axes

    from symlr.api.data import MatrixLike, NamedData
    from symlr.api.spiked.estimate import Estimate
    from symlr.api.spiked.simulation import Sample, Simulations

Seed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
Grid = float | str | Iterable[float]  # one value, several, or text such as "1:3:20"

MAX_N = 10**9
MAX_GAMMA = 1e12
MAX_STEPS = 100_000
_CLIPPED_DIGITS = 8  # of a clipped score's information, which comes from quadrature in floats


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
        self.fisher = derive(fisher, **channel)
        self.aspect, self.missing = _shape(aspect, missing)
        if prior is None and not (prior_support is None and column_prior is None):
            raise InputError("prior_support and column_prior need a prior. To learn the priors, leave all of them out.")
        if column_prior is None and column_prior_support is not None:
            raise InputError("column_prior_support needs a column_prior.")
        self._is_rectangle = column_prior is not None or aspect is not None
        sides = [(prior, prior_support)]
        if self._is_rectangle:
            sides.append(sides[0] if column_prior is None else (column_prior, column_prior_support))
        self._priors = None if prior is None else read_priors(sides, self.fisher.engine.time_limit)
        self.rank = None if rank is None else whole(rank, "rank", 1, MAX_RANK)
        self._take_rank_of_priors()
        self._warn_of_priors()

    def _take_rank_of_priors(self) -> None:
        if self._priors and (fixed := self._priors.rank):
            if self.rank not in (None, fixed):
                raise InputError(f"communities({fixed}) has rank {fixed}, not {self.rank}. Leave the rank out.")
            self.rank = fixed

    def _warn_of_priors(self) -> None:
        if self._priors and not self._priors.parameters:
            for message in self._priors.warnings(self.rank or 1, self.fisher.index):
                warn(message)

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters of the priors and of the channel, by name. One name is one parameter."""
        return {
            name: sp.Symbol(name) for name in (self._priors.parameters if self._priors else ())
        } | self.fisher.parameters

    def _with_values(self, values: Values) -> Self:
        model: Self = copy(self)
        vars(model).pop("spectral_formula", None)
        model.fisher = self.fisher.subs(among(values, self.fisher.parameters))
        model._priors = self._priors and self._priors.at(values)
        model._take_rank_of_priors()
        model._warn_of_priors()
        return model

    def _reshaped(self, aspect: float | None, missing: float) -> "SpikedModel":
        model: Self = copy(self)
        vars(model).pop("spectral_formula", None)
        model.aspect, model.missing = _shape(aspect, missing)
        if model.aspect and self._priors and not self._is_rectangle:
            model._is_rectangle, model._priors = True, self._priors.on_both_sides()
        return model

    def _given_priors(self) -> Priors:
        if self._priors is None:
            raise InputError("This needs a prior, such as rademacher (--prior). Only estimate can learn one.")
        return self._priors

    def _signal(self, index: int | None = None) -> Signal:
        return self._given_priors().signal(self.rank or 1, index or self.fisher.index, self.aspect or 1.0)

    def _predictor(self) -> Predictor:
        return Predictor(self.fisher, self._signal(), 1 - self.missing)

    def _transform(self, formula: Formula) -> Transform | None:
        transform = None if formula is None else Transform(self.fisher, formula)
        for message in transform.warnings if transform else ():
            warn(message)
        return transform

    @cached_property
    def spectral_formula(self) -> sp.Expr:
        """The spectral threshold in γ, exactly, in whatever parameters are free.

        A clipped score has no exact information, so a decimal stands for that.
        """
        fisher, strongest = self.fisher, self._given_priors().strongest(self.rank or 1, self.fisher.index)
        with fisher.engine.working("writing the threshold"):
            information, wild = fisher.engine.analysis.information, fisher.engine.derivation.broken_assumption
            if wild and not fisher.parameters:
                information = sp.Float(solvers_information(fisher), _CLIPPED_DIGITS)
            exact = spectral_threshold(information, fisher.index, strongest, self.aspect or 1.0, self.missing)
            formula = fisher.channel.handed_over(exact)
        if wild and fisher.parameters:
            raise UndecidedError(
                f"{wild}, so the solvers clip it, and their threshold has no formula in the channel's parameters. "
                f"Give those values, or use phases. As the clip rises, the threshold falls to {formula}."
            )
        return formula

    def latex(self) -> str:
        """Return the spectral threshold as an ``align*`` to paste."""
        return displayed(r"\gamma_{\mathrm{spectral}}", self.spectral_formula)

    def thresholds(self, *, transform: Formula = None) -> Thresholds:
        """Return the thresholds in γ, as a dict whose keys are also attributes. One that does not exist is None."""
        return self._predictor().thresholds(self._transform(transform))

    @keeps_warnings
    def predict(self, gamma: Grid, *, n: int | None = None, transform: Formula = None) -> Predictions:
        """Return each method's error as n → ∞, the free energy and the phase, for each γ of a grid.

        With `n`, add AMP's error at that size. With `transform`, a formula in y, add PCA after it.
        """
        gammas, size = grid(gamma, "gamma", 0), None if n is None else whole(n, "n", 2, 10**18)
        predictor = self._predictor()
        try:
            formula = self.spectral_formula
        except UndecidedError:
            formula = None
        return predictor.table(gammas, size, self._transform(transform), spectral_formula=formula)

    def efficiency(self, transform: Formula) -> Fields:
        """Return the share of the Fisher information that a formula in y keeps, and its own index."""
        found = self._transform("" if transform is None else transform)
        assert found is not None
        return found.summary()

    @keeps_warnings
    def fixed_points(self, gamma: float) -> Table:
        """Return the fixed points of state evolution, with their error, overlap, free energy and stability."""
        return self._predictor().fixed_points(real(gamma, "gamma", 0))

    @keeps_warnings
    def trajectory(self, gamma: float, *, steps: int = 20, start: float | None = None) -> Table:
        """Return state evolution step by step, from an overlap q/m₂ of `start`, or else from where AMP starts."""
        if start is not None and (start := real(start, "start", 0)) > 1:
            raise InputError(f"start is an overlap between 0 and 1, not {start:g}.")
        return self._predictor().trajectory(real(gamma, "gamma", 0), whole(steps, "steps", 0, MAX_STEPS), start)

    def plot_free_energy(self, gamma: float, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the free energy against the overlap, with the fixed points."""
        return self._predictor().landscape(real(gamma, "gamma", 0), ax)

    def _scale(self, gamma: float, n: int, exponent: float | Formula) -> float:
        beta = float(self.fisher.exponent) if exponent is None else real(exponent, "exponent")
        if abs(beta) > 2:
            raise InputError("exponent must lie between -2 and 2.")
        return _strength(gamma) * n ** (beta - 0.5)

    def sample(
        self, gamma: float, *, n: int, rng: Seed = None, exponent: float | Formula = None, dtype: DTypeLike = np.float64
    ) -> "Sample":
        """Draw a matrix with n rows. With `exponent` β in place of the channel's own, w is γ n^(β - 1/2) ⟨x, x'⟩."""
        from symlr.api.spiked.simulation import draw
        from symlr.matrices.validation import float_type
        from symlr.sweeps.sweep import generator

        gamma, n = real(gamma, "gamma", 0), whole(n, "n", 2, MAX_N)
        scale = self._scale(gamma, n, exponent)
        return draw(self.fisher, self._signal(), gamma, scale, n, 1 - self.missing, float_type(dtype), generator(rng))

    @keeps_warnings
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
        options = {"samples": whole(samples, "samples"), "jobs": None if jobs is None else whole(jobs, "jobs")}
        scales, typed = (
            [self._scale(value, n, exponent) for value in gammas],
            None if transform is None else Transform(self.fisher, transform),
        )
        for message in typed.warnings if typed and exponent is None else ():
            warn(message)
        names = simulation.method_list(methods, typed)
        trial = simulation.make_trial(self.fisher, self._signal, names, typed, n, 1 - self.missing, kind)
        experiment = self._identity() | {"gamma": gammas, "n": n, "methods": sorted(names), "dtype": kind.name}
        experiment |= {
            "transform": typed and str(typed.expression),
            "exponent": None if exponent is None else real(exponent, "exponent"),
        }
        return run_trials(
            trial,
            gammas,
            scales,
            client,
            tiled,
            may_pack=dtype is None,
            rng=rng,
            checkpoint=checkpoint,
            experiment=experiment,
            progress=progress,
            **options,
        )

    def _identity(self) -> dict[str, object]:
        """Return what tells this model from another, for a checkpoint."""
        priors = [stored_name(str(prior), [prior.slab]) for prior in self._given_priors().statements]
        return {
            "channel": stored_name(str(self.fisher.channel), self.fisher.channel.statement.laws),
            "priors": priors,
            "rank": self.rank or 1,
            "aspect": self.aspect,
            "missing": self.missing,
        }

    def _data(self, y: "MatrixLike", **file_options: object) -> "NamedData":
        """Read a matrix. One prior for both sides calls for a symmetric one; with no prior, its shape decides."""
        from symlr.api.data import read_data

        symmetric = not self._is_rectangle if self._is_rectangle or self._priors else None
        return read_data(y, symmetric, **file_options)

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

        statistic, data, kind = self.fisher.engine.score, self._data(y).data, float_type(dtype)
        count = whole(count, "count", 1, min(*data.shape, 1000))
        with blas_threads():
            matrix = FisherMatrix(data, statistic, kind, generator(rng))
            values, vectors = matrix.spectrum(count, 1e-6 if kind == np.float32 else 1e-11)
        return values, *vectors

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
        edges: bool = False,
        variable: str | None = None,
        names: str | None = None,
        triples: bool = False,
        unlisted: float | None = None,
        columns: ColumnNames | None = None,
        drop: ColumnNames | None = None,
        encoding: str | None = None,
        directed: bool = False,
        repeats: str | None = None,
        totals: str | None = None,
        skip: int | None = None,
        progress: bool = False,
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
        edges, directed, triples, unlisted, repeats, variable, names, totals, skip, columns, drop, encoding
            How to read a file, as for `read_matrix`.
        progress
            Whether to count the steps of AMP on standard error.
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
        if self._priors:
            self._signal()  # refuses a prior with a free parameter before the data are read
        request = Request(
            prior=self._priors.signal if self._priors else None,
            rank=self.rank,
            gamma=None if gamma is None else _strength(gamma),
            method=METHODS[method],
            level=level,
            options=Options(steps=whole(steps, "steps", 1, MAX_STEPS), history=True),
            dtype=float_type(dtype),
            rng=generator(rng),
        )
        named = self._data(
            y,
            edges=edges,
            variable=variable,
            names=names,
            triples=triples,
            unlisted=unlisted,
            columns=columns,
            drop=drop,
            encoding=encoding,
            directed=directed,
            repeats=repeats,
            totals=totals,
            skip=skip,
        )
        with blas_threads():
            return estimate(named, self.fisher, request, method, "y" if statistic == "data" else transform, progress)

    def __repr__(self) -> str:
        priors = " by ".join(map(str, self._priors.statements)) if self._priors else "learned"
        return f"SpikedModel({self.fisher.channel}; prior {priors}; rank {self.rank or 1})"


def _shape(aspect: float | None, missing: float) -> tuple[float | None, float]:
    """Return an aspect and a missing share that are within their limits."""
    aspect, missing = None if aspect is None else real(aspect, "aspect", 1e-6), real(missing, "missing", 0)
    if missing >= 1:
        raise InputError("missing must be below 1.")
    if aspect and aspect > 1e6:
        raise InputError("aspect must be at most 1e6.")
    return aspect, missing


def _strength(gamma: float) -> float:
    """Return a γ for which a matrix can be drawn or fitted."""
    if (gamma := real(gamma, "gamma", 0)) > MAX_GAMMA:
        raise InputError("gamma must be at most 1e12.")
    return gamma
