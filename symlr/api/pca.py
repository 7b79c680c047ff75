"""`FisherPCA`, a scikit-learn transformer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from symlr.api import pca_inputs as inputs
from symlr.api.arguments import real, whole
from symlr.api.channel import Channel
from symlr.api.data import MatrixLike
from symlr.api.fisher import Fisher, derive
from symlr.api.table import Fields
from symlr.errors import ConvergenceWarning, InputError, warn
from symlr.kernels.switch import repays
from symlr.language.assumptions import Assumptions
from symlr.language.reading import Formula, LawSource, NoiseSource, Support
from symlr.machine import require_memory
from symlr.pca import results
from symlr.pca.averages import NODES, WEIGHTS
from symlr.pca.fit import MAX_COMPONENTS, Fitting, Settings
from symlr.pca.model import LowRankModel
from symlr.pca.observations import COLUMNS, ROWS, Observations, random_veil
from symlr.pca.sparse import is_large_and_sparse
from symlr.pca.start import require_possible
from symlr.protocols import Array, Family
from symlr.sweeps.sweep import generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_CHANNEL, DEFAULT_NOISE = "z + w", "normal(0, s)"
ROUGH = (
    "The fit of a large sparse matrix stops at its Fisher matrix, which gives scores but no fitted means or variances. "
    "For those, give the matrix as a dense array or a .npy file."
)
_EVALUATIONS = 150  # of each entry in a fit: three nodes, two sides and about 25 rounds
_HIDDEN_SAMPLE = 1_000_000  # hidden entries that are scored
_CHANNEL_ARGUMENTS = ("h", "likelihood", "noise", "noise_support", "support", "discrete", "assume")


class FisherPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """PCA for any likelihood: Y_ij is drawn from a channel at w_ij = a_i + b_j + u_i·v_j.

    The offsets, the number of components, their priors and the channel's free parameters are learned. NaN is missing.

    Parameters
    ----------
    channel, h, likelihood, noise, noise_support, support, discrete, assume, time_limit
        As for `derive`, whose result `channel` may also be. The default is normal noise of unknown scale.
    n_components
        Chosen from the data if None.
    offsets
        Which are learned: ``"both"``, ``"rows"``, ``"columns"`` or ``"none"``. `fit` also takes known ones.
    per_row, per_column
        The names of parameters that get a value for each row, or for each column.
    symmetric
        Whether the data are a graph or a similarity matrix, with one set of factors and no diagonal. By default
        only an undirected networkx graph is.
    holdout
        A share of the entries to hide at first, on which the fit is scored before it takes them in.
    max_iter, tol
        The most steps, and the mean squared step, in posterior variances, at which the fit has settled.
    progress
        Whether to count the steps on standard error.
    random_state
        It picks starting points and the hidden entries, and is fixed by default.

    Attributes
    ----------
    scores_, components_
        The posterior mean of u_i·v_j is ``scores_ @ components_``. The rows of `components_` are orthonormal.
    score_variances_, component_variances_
        The posterior variance of each of their entries. None where a large sparse matrix stops at its Fisher matrix.
    singular_values_, n_components_
        The norms of the columns of `scores_`, and their number.
    row_offset_, column_offset_
        a and b. The columns' hold the common level, unless only the rows' are learned.
    row_names_, column_names_
        Those that came with the data, or None.
    parameters_
        The channel's parameters by name: a number, or an array for the rows or the columns.
    holdout_
        ``error`` (root mean squared) and ``log_likelihood`` (the mean) on the hidden entries, with ``offsets_error``
        and ``offsets_log_likelihood`` for the fit with no components. None without `holdout`.
    converged_, n_iter_, warnings_
        Whether the fit settled, after how many steps, and what there is to say about it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> counts = rng.poisson(np.exp(rng.normal(0, 0.6, (200, 2)) @ rng.normal(0, 0.6, (2, 80))))
    >>> FisherPCA(likelihood="poisson(exp(w))").fit_transform(counts).shape
    (200, 2)
    """

    def __init__(
        self,
        channel: Fisher | Channel | Formula = None,
        *,
        h: Formula = None,
        likelihood: LawSource = None,
        noise: NoiseSource = None,
        noise_support: Support = None,
        support: Support = None,
        discrete: bool = False,
        assume: Assumptions = None,
        time_limit: float = 60,
        n_components: int | None = None,
        offsets: str = "both",
        per_row: str | Sequence[str] | None = None,
        per_column: str | Sequence[str] | None = None,
        symmetric: bool | None = None,
        holdout: float | None = None,
        max_iter: int = 300,
        tol: float = 1e-3,
        progress: bool = False,
        random_state: int | np.random.Generator | np.random.RandomState | None = 0,
    ) -> None:
        self.channel, self.h, self.likelihood, self.noise = channel, h, likelihood, noise
        self.noise_support, self.support, self.discrete, self.assume = noise_support, support, discrete, assume
        self.time_limit, self.n_components, self.offsets = time_limit, n_components, offsets
        self.per_row, self.per_column, self.symmetric, self.holdout = per_row, per_column, symmetric, holdout
        self.max_iter, self.tol, self.progress, self.random_state = max_iter, tol, progress, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.pairwise = bool(self.symmetric)
        return tags

    def _derived(self) -> Family:
        given = {
            name: value
            for name in _CHANNEL_ARGUMENTS
            if (value := getattr(self, name)) is not None and value is not False
        }
        channel = self.channel
        if channel is None and not {"h", "likelihood"} & set(given):
            channel, given = DEFAULT_CHANNEL, {"noise": DEFAULT_NOISE} | given
        if isinstance(channel, Fisher):
            if given:
                raise InputError(f"The channel is already derived, so it takes no {', '.join(given)}.")
            fisher = channel
        else:
            is_text = all(isinstance(value, str | bool | None) for value in (channel, *given.values()))
            fisher = (_derive_once if is_text else derive)(channel, time_limit=self.time_limit, **given)
        if fisher.index > 1:
            raise InputError(f"This channel has index {fisher.index}, and FisherPCA needs index 1. Use SpikedModel.")
        return fisher.engine.family

    def fit(
        self,
        X: MatrixLike,
        y: object = None,
        *,
        row_offset: ArrayLike | None = None,
        column_offset: ArrayLike | None = None,
    ) -> Self:
        """Fit an array, a data frame, a sparse matrix, a networkx graph, an AnnData or a file.

        `row_offset` and `column_offset` are known offsets, such as log size factors, and are then not learned.
        If they and the data both have names, they are matched by them. `y` is ignored.
        """
        share = 0.0 if self.holdout is None else real(self.holdout, "holdout", 0)
        if share >= 1:
            raise InputError("holdout is a share of the entries, and must be below 1.")
        family = self._derived()
        data, rows, columns = inputs.fitted_data(self, X, self.symmetric)
        most = min(MAX_COMPONENTS, *data.shape)
        with tqdm(disable=not self.progress, unit=" steps", leave=False) as bar, _numerics():
            settings = Settings(
                rank=None if self.n_components is None else whole(self.n_components, "n_components", 0, most),
                known_offsets=inputs.known_offsets(self.offsets, (row_offset, column_offset), data, (rows, columns)),
                owners=inputs.owners(family, (self.per_row, self.per_column), data.symmetric),
                most_steps=whole(self.max_iter, "max_iter"),
                tolerance=real(self.tol, "tol", 0, strict=True),
                rng=generator(self.random_state),  # type: ignore[arg-type]  # numpy takes a RandomState too
                on_step=lambda rank: (bar.set_postfix(components=rank, refresh=False), bar.update()),
            )
            fitting, self.holdout_ = _fitted(family, data, settings, share)
        self.row_names_, self.column_names_ = rows, columns
        self._needs_row_offset = row_offset is not None
        self._keep(family, fitting)
        return self

    def _keep(self, family: Family, fitting: Fitting) -> None:
        model = fitting.model
        self._family, self._model, self._learner = family, model, fitting.learner
        self._axes, self._spectrum = results.principal_axes(model), fitting.spectrum
        self._is_rough = fitting.is_spectral and model.rank > 0
        self.n_components_ = self._n_features_out = model.rank
        self.singular_values_ = self._axes.values
        self.scores_, self.score_variances_ = model.side(ROWS).along(self._axes.to_scores)
        self.components_, self.component_variances_ = (a.T for a in model.side(COLUMNS).along(self._axes.to_components))
        if self._is_rough:
            self.score_variances_ = self.component_variances_ = None  # type: ignore[assignment]
        self.row_offset_, self.column_offset_ = model.offsets()
        self.parameters_ = {name: value if np.ndim(value) else float(value) for name, value in model.theta.items()}
        self.converged_, self.n_iter_, self.warnings_ = fitting.converged, fitting.steps, fitting.remarks()
        for message in self.warnings_:
            warn(message)
        if not self.converged_:
            self.warnings_.append(
                f"The fit had not settled after {self.n_iter_} steps. Raise max_iter (--steps), or ask for fewer "
                "components: a weak one changes slowly."
            )
            warn(self.warnings_[-1], ConvergenceWarning)

    def fit_transform(self, X: MatrixLike, y: object = None, **offsets: Any) -> Array:
        """Fit, and return the scores of the rows."""
        return self.fit(X, **offsets).scores_.copy()

    def _projected(self, X: MatrixLike, row_offset: ArrayLike | None) -> tuple[Observations, LowRankModel]:
        check_is_fitted(self)
        data, names = inputs.new_rows(self, X, self.column_names_, self._model.symmetric)
        if self._needs_row_offset != (row_offset is not None):
            raise InputError("row_offset must be given here if, and only if, it was given to fit.")
        known = None if row_offset is None else inputs.offset_values(row_offset, "row_offset", data.shape[ROWS], names)
        typical = {name: float(np.median(value)) for name, value in self._model.theta.items()}
        require_possible(
            self._family, data, float(np.median(self.row_offset_) + np.median(self.column_offset_)), typical
        )
        with _numerics():
            return data, results.projected(self._family, data, self._model, self._learner, known)

    def transform(self, X: MatrixLike, *, row_offset: ArrayLike | None = None) -> Array:
        """Return the scores of new rows, with the columns held. In a graph, a row lists links to the fitted nodes."""
        return self._projected(X, row_offset)[1].side(ROWS).mean[:, :-1] @ self._axes.to_scores

    def score(self, X: MatrixLike, y: object = None, *, row_offset: ArrayLike | None = None) -> float:
        """Return a lower bound on the log-likelihood of some rows, for each observed entry.

        Their factors are averaged out, so a needless component does not raise it.
        """
        data, model = self._projected(X, row_offset)
        return results.evidence(self._family, data, model)

    def fitted_mean(self, rows: ArrayLike | None = None, columns: ArrayLike | None = None) -> Array:
        """Return E[Y] at every entry, missing or not; or at the positions that `rows` and `columns` list."""
        check_is_fitted(self)
        if self._is_rough:
            raise InputError(ROUGH)
        shape = len(self.row_offset_), len(self.column_offset_)
        if rows is None and columns is None:
            require_memory(8 * shape[0] * shape[1], "The fitted mean", "Ask for some rows and columns.")
            return results.fitted_mean(self._family, self._model)
        places = inputs.positions(rows, columns, shape)
        return results.mean_at(self._family, self._model, *(p.ravel() for p in places)).reshape(places[0].shape)

    def plot(self, ax: "Axes | None" = None, *, color: ArrayLike | None = None) -> "Axes":
        """Draw the first two scores of each row, coloured by a number or a label for each."""
        from symlr.plots.pca import draw_scores

        check_is_fitted(self)
        return draw_scores(self.scores_, inputs.colors(color, self.row_names_), ax)

    def plot_spectrum(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the top of the Fisher matrix's spectrum with the offsets alone, against the edge of its noise."""
        from symlr.plots.pca import draw_outliers

        check_is_fitted(self)
        assert self._spectrum is not None
        return draw_outliers(self._spectrum, ax)


_derive_once = lru_cache(maxsize=16)(derive)  # a grid search fits the same channel many times


@contextmanager
def _numerics() -> Iterator[None]:
    """Give BLAS one thread, as the products are small. A trial step may overflow, and is then not taken."""
    with threadpool_limits(1), np.errstate(all="ignore"):
        yield


def _fitted(family: Family, data: Observations, settings: Settings, share: float) -> tuple[Fitting, Fields | None]:
    """Return the finished fit, and how well it predicted a share of the entries before it saw them."""
    if not is_large_and_sparse(data) and repays(_EVALUATIONS * sum(data.counts)):
        from symlr.compiled.fused.family import averaging_kernel

        family = copy(family)
        family.averaging = averaging_kernel(family, list(zip(NODES, WEIGHTS, strict=True)))
    if not share:
        fitting = Fitting(family, data, settings)
        fitting.fit_offsets()
        fitting.fit_components()
        fitting.finish()
        return fitting, None
    is_hidden = random_veil(data.shape, data.symmetric, share, settings.rng)
    fitting = Fitting(family, data, settings)
    whole_data = fitting.data
    hidden = whole_data.without(lambda rows, columns: ~is_hidden(rows, columns)).sample(_HIDDEN_SAMPLE, settings.rng)
    if not len(hidden.values):
        raise InputError(f"A holdout of {share:g} hides none of the entries. Raise it.")
    fitting.see(whole_data.without(is_hidden))
    fitting.fit_offsets()
    fitting.finish()
    plain = results.prediction_quality(family, fitting.model, hidden)
    fitting.fit_components()
    fitting.finish()
    found = results.prediction_quality(family, fitting.model, hidden)
    fitting.see(whole_data)
    fitting.finish()
    names = ("error", "log_likelihood", "offsets_error", "offsets_log_likelihood")
    return fitting, Fields(zip(names, (*found, *plain), strict=True))
