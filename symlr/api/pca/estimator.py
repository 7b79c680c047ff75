"""`FisherPCA`, a scikit-learn transformer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from symlr.api.arguments import real, whole
from symlr.api.channel import CHANNEL_KEYWORDS, Channel, stated
from symlr.api.data import MatrixLike, read_array
from symlr.api.fisher import Fisher
from symlr.api.pca import inputs
from symlr.api.pca.covariates import CovariateCoding
from symlr.api.pca.laws import column_laws, named_owners, with_compiled_loop
from symlr.api.table import Fields
from symlr.errors import ConvergenceWarning, InputError, warn
from symlr.language.assumptions import Assumptions
from symlr.language.reading import Formula, LawSource, NoiseSource, Support
from symlr.machine import require_memory
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca import remarks
from symlr.pca.decomposition import Decomposition, NewRows
from symlr.pca.defaults import owners_and_offsets
from symlr.pca.fit import MAX_COMPONENTS
from symlr.pca.holdout import fit_with_holdout
from symlr.pca.preparation import Settings
from symlr.progress import progress
from symlr.protocols import Array
from symlr.sweeps.sweep import generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class FisherPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """PCA for any likelihood: Y_ij is drawn from a channel at w_ij = a_i + b_j + z_i·β_j + u_i·v_j.

    The offsets, the number of components, their priors and the channel's free parameters are learned. NaN is missing.

    Parameters
    ----------
    channel, h, likelihood, noise, noise_support, support, discrete, assume, time_limit
        As for `derive`, whose result `channel` may also be. The default is normal noise, with a scale and a unit
        for each column. `likelihood` may also be a dictionary from columns, or tuples of them, to likelihoods or
        channels. The other columns get the one under ``"*"``, or else the channel or the default.
    n_components
        Chosen from the data if None.
    offsets
        Which are learned: ``"both"``, ``"rows"``, ``"columns"`` or ``"none"``. `fit` also takes known ones. By
        default a table of measurements, or a mixed one, has the columns' only, and other data have both.
    per_row, per_column
        The names of parameters that get a value for each row, or for each column.
    symmetric
        Whether the data are a graph or a similarity matrix, with one set of factors and no diagonal. By default
        only an undirected networkx graph, or a list of undirected edges, is.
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
    scores_, components_, scale_
        The posterior mean of u_i·v_j is ``scores_ @ components_``. The rows of ``components_ / scale_`` are
        orthonormal, where `scale_` is the unit of each column that has its own, and else 1.
    score_variances_, component_variances_
        The posterior variance of each of their entries. None where a large sparse matrix stops at its Fisher matrix.
    singular_values_, n_components_
        The norms of the columns of `scores_`, and their number.
    explained_deviance_ratio_
        The share that each component explains of the deviance that the offsets and the covariates leave.
    coef_, coef_stderr_, covariate_names_
        β and its standard errors, with a row for each column and a column for each of those names.
    row_offset_, column_offset_
        a, in units of `scale_`, and b. The columns' hold the common level, unless only the rows' are learned.
    row_names_, column_names_
        Those that came with the data, or None.
    parameters_
        The channel's parameters by name: a number, or an array for the rows or the columns.
    dispersion_
        For each column, the factor by which its data are wider than its law. The fit allows for it.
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

    scores_: Array
    components_: Array
    scale_: Array
    n_components_: int
    coef_: Array
    coef_stderr_: Array | None
    dispersion_: Array | None
    parameters_: dict[str, Any]
    converged_: bool
    n_iter_: int
    score_variances_: Array | None

    def __init__(
        self,
        channel: Fisher | Channel | Formula = None,
        *,
        h: Formula = None,
        likelihood: LawSource | Mapping[Any, Any] = None,
        noise: NoiseSource = None,
        noise_support: Support = None,
        support: Support = None,
        discrete: bool = False,
        assume: Assumptions = None,
        time_limit: float | None = None,
        n_components: int | None = None,
        offsets: str | None = None,
        per_row: str | Sequence[str] | None = None,
        per_column: str | Sequence[str] | None = None,
        symmetric: bool | None = None,
        holdout: float | None = None,
        max_iter: int = 1000,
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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_decomposition")

    def fit(
        self,
        X: MatrixLike,
        y: object = None,
        *,
        covariates: Any = None,
        row_offset: ArrayLike | None = None,
        column_offset: ArrayLike | None = None,
        **file_options: Any,
    ) -> Self:
        """Fit an array, a data frame, a sparse matrix, a networkx graph, an AnnData or a file.

        `covariates` have a row for each row of the data, and an effect on each column, which the scores then lack.
        Text and categories become indicators. `row_offset` and `column_offset` are known offsets, such as log size
        factors, and are then not learned. Whatever has names is matched with the data by them. `y` is ignored.
        The `file_options`, such as ``edges=True``, are those of `read_matrix`.
        """
        self.__dict__.pop("_decomposition", None)  # a fit that is refused must not leave half of an earlier one
        share = 0.0 if self.holdout is None else real(self.holdout, "holdout", 0)
        if share >= 1:
            raise InputError("holdout is a share of the entries, and must be below 1.")
        data, rows, columns = inputs.fitted_data(self, X, self.symmetric, file_options)
        if data.symmetric and covariates is not None:
            raise InputError("A symmetric matrix takes no covariates.")
        given = stated({name: getattr(self, name) for name in CHANNEL_KEYWORDS})
        most = min(MAX_COMPONENTS, *data.shape)
        with progress("fitting", at_once=self.progress) as task, _numerics():
            laws = column_laws(self.channel, given, self.time_limit, columns, data.shape[COLUMNS])
            is_by_column = isinstance(self.likelihood, Mapping)
            named = named_owners(laws, (self.per_row, self.per_column), data.symmetric, is_by_column)
            owners, offsets = owners_and_offsets(laws, data, named, is_default_law=self.channel is None and not given)
            offsets = offsets if self.offsets is None else self.offsets
            known = inputs.known_offsets(offsets, (row_offset, column_offset), data, (rows, columns))
            self._coding, design = CovariateCoding.learned(covariates, rows, data.shape[ROWS], known[COLUMNS] is None)
            settings = Settings(
                rank=None if self.n_components is None else whole(self.n_components, "n_components", 0, most),
                known_offsets=known,
                covariates=design,
                owners=owners,
                most_steps=whole(self.max_iter, "max_iter"),
                tolerance=real(self.tol, "tol", 0, strict=True),
                rng=generator(self.random_state),  # type: ignore[arg-type]  # numpy takes a RandomState too
                on_step=lambda rank: task.advance(f"components={rank}"),
            )
            laws = with_compiled_loop(laws, data, has_own_parameters=bool(owners))
            fitting, holdout = fit_with_holdout(laws, data, settings, share)
            decomposition = Decomposition.of(fitting)
            self.__dict__.update(decomposition.attributes(fitting, self._coding.standardisation)._asdict())
        self.holdout_ = None if holdout is None else Fields(holdout._asdict())
        self.row_names_, self.column_names_, self.covariate_names_ = rows, columns, self._coding.names
        self._needs_row_offset, self._n_features_out = row_offset is not None, self.n_components_
        self._decomposition = decomposition
        self.warnings_ = remarks.on_the_fit(fitting, is_rank_chosen=self.n_components is None)
        for message in self.warnings_:
            warn(message)
        if not self.converged_:
            self.warnings_.append(remarks.on_convergence(fitting))
            warn(self.warnings_[-1], ConvergenceWarning)
        return self

    def _fitted(self) -> Decomposition:
        check_is_fitted(self)
        return self._decomposition

    @property
    def explained_deviance_ratio_(self) -> Array | None:
        """Each component's share of the deviance. It costs as much as a small fit, so it is found on demand."""
        with _numerics():
            return self._fitted().shares_of_deviance()

    def fit_transform(self, X: MatrixLike, y: object = None, **known: Any) -> Array:
        """Fit, and return the scores of the rows. The keywords are those of `fit`."""
        return self.fit(X, **known).scores_.copy()

    def _new_rows(self, X: MatrixLike, covariates: Any, row_offset: Any, file_options: dict[str, Any]) -> NewRows:
        """Return new rows as the fit sees them, with their covariates and their known offsets."""
        fitted = self._fitted().fitted
        data, names = inputs.new_rows(self, X, self.column_names_, fitted.model.symmetric, file_options)
        if self._needs_row_offset != (row_offset is not None):
            raise InputError("row_offset must be given here if, and only if, it was given to fit.")
        known = inputs.offset_values(0 if row_offset is None else row_offset, "row_offset", data.shape[ROWS], names)
        with _numerics():
            data, wild = fitted.as_seen(data)
        for message in remarks.on_wild_entries(wild, data):
            warn(message)
        return NewRows(data, self._coding.design(covariates, names, data.shape[ROWS]), known)

    def transform(
        self, X: MatrixLike, *, covariates: Any = None, row_offset: ArrayLike | None = None, **file_options: Any
    ) -> Array:
        """Return the scores of new rows, with the columns held. In a graph, a row lists links to the fitted nodes."""
        rows = self._new_rows(X, covariates, row_offset, file_options)
        with _numerics():
            return self._fitted().scores(rows)

    def score(
        self,
        X: MatrixLike,
        y: object = None,
        *,
        covariates: Any = None,
        row_offset: ArrayLike | None = None,
        **file_options: Any,
    ) -> float:
        """Return a lower bound on the log-likelihood of some rows, for each observed entry.

        Their factors are averaged out, so a needless component does not raise it.
        """
        rows = self._new_rows(X, covariates, row_offset, file_options)
        with _numerics():
            return self._fitted().evidence(rows)

    def fitted_mean(self, rows: ArrayLike | None = None, columns: ArrayLike | None = None) -> Array:
        """Return E[Y] at every entry, missing or not; or at the positions that `rows` and `columns` list."""
        fitted, shape = self._fitted().predictive(), (len(self.scores_), len(self.scale_))
        if rows is None and columns is None:
            require_memory(8 * shape[0] * shape[1], "The fitted mean", "Ask for some rows and columns.")
            return fitted.mean()
        places = inputs.positions(rows, columns, shape)
        return fitted.mean_at(*(place.ravel() for place in places)).reshape(places[0].shape)

    def inverse_transform(self, X: MatrixLike, *, covariates: Any = None, row_offset: ArrayLike | None = None) -> Array:
        """Return E[Y] for rows with these scores. Covariates and offsets that are not given are the fitted rows' mean.

        So ``inverse_transform(scores_)`` is the table without the covariates' effects and the rows' own levels.
        """
        decomposition, (scores, names, _) = self._fitted(), read_array(X, "the scores")
        if scores.ndim != 2 or scores.shape[1] != self.n_components_ or not np.isfinite(scores).all():
            raise InputError(f"The scores must be finite, with {self.n_components_} in each row.")
        design = None if covariates is None else self._coding.design(covariates, names, len(scores))
        offsets = None if row_offset is None else inputs.offset_values(row_offset, "row_offset", len(scores), names)
        return decomposition.mean_from_scores(scores, design, offsets)

    def plot(self, ax: "Axes | None" = None, *, color: ArrayLike | None = None, biplot: bool = False) -> "Axes":
        """Draw the first two scores of each row, coloured by a number or a label for each.

        A `biplot` has arrows too, for the columns that those components move most.
        """
        from symlr.plots.pca import draw_loadings, draw_scores

        check_is_fitted(self)
        colors = inputs.colors(color, self.row_names_, len(self.scores_))
        ax = draw_scores(self.scores_, self.explained_deviance_ratio_, colors, ax)
        if biplot:
            loadings = self.components_ / np.where(self.scale_ > 0, self.scale_, 1)
            draw_loadings(self.scores_, loadings, self.column_names_, ax)
        return ax

    def plot_spectrum(self, ax: "Axes | None" = None) -> "Axes":
        """Draw why the rank was chosen: at each look, the top of the Fisher matrix's spectrum against its noise."""
        from symlr.plots.pca import draw_looks

        return draw_looks(self._fitted().looks, self.n_components_, self.n_components is None, ax)


_thread_pools = cache(ThreadpoolController)  # finding the libraries takes as long as fitting a small table


@contextmanager
def _numerics() -> Iterator[None]:
    """Give BLAS one thread, as the products are small. A trial step may overflow, and is then not taken."""
    with _thread_pools().limit(limits=1), np.errstate(all="ignore"):
        yield
