"""Single-index models: labels that depend on the inputs through one direction."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
import sympy as sp

from symlr.api.arguments import grid, real, whole
from symlr.api.channel import ChannelSource, read_time_limit
from symlr.api.engine import Engine
from symlr.api.fisher import MAX_ORDER
from symlr.api.parametric import Parametric, Values, among
from symlr.api.single_index.results import IndexTable
from symlr.api.spiked.model import MAX_STEPS, Grid, Seed
from symlr.api.spiked.predictions import Thresholds
from symlr.api.spiked.priors import read_priors
from symlr.api.table import keeps_warnings, table_rows
from symlr.api.teacher import is_given, read_teacher
from symlr.compiled.denoiser import checked_denoiser
from symlr.compiled.learning.label_law import standard_label_law
from symlr.errors import InputError, SymlrError, UndecidedError, listening, warn
from symlr.files import PathLike
from symlr.language.channel import ChannelKeywords
from symlr.language.reading import Formula, Support
from symlr.machine import require_memory
from symlr.numerics.summary import summarise
from symlr.printing.latex.evolution import Side
from symlr.printing.latex.single_index import teacher_equations
from symlr.printing.stored_names import stored_name
from symlr.priors.scalar import ScalarPrior
from symlr.progress import shows_progress
from symlr.protocols import Array
from symlr.single_index.bayes import BayesPredictor
from symlr.single_index.estimate import IndexEstimate, estimated
from symlr.single_index.predictor import IndexPredictor
from symlr.single_index.smoothed import MAX_EXPONENT
from symlr.single_index.solver import MOST_STEPS, IndexInstance, IndexSolver, IndexTrial
from symlr.single_index.theory import LEAST_RATIO, MAX_RATIO
from symlr.sweeps.sweep import generator, sweep
from symlr.symbolic.channel.cases import Shown, as_expression
from symlr.symbolic.learning import smoothing
from symlr.symbolic.limits.deadline import working
from symlr.teachers.protocols import LabelLaw

if TYPE_CHECKING:
    from distributed import Client

    from symlr.api.data import MatrixLike

MAX_SIZE = 10**7  # of d
_BYTES_PER_SAMPLE = 2e4  # for each label's panels, beside the inputs
_STATED = ("teacher", "_priors", "_seconds")  # the attributes that the user gave; the rest are derived from them


class SingleIndexModel(Parametric):
    """n inputs x ~ N(0, I_d), each with a label from a teacher at the field w = θ·x/√d.

    Parameters
    ----------
    teacher, **channel
        The label: a formula in ``w`` and the noise ``z``, or a law that holds ``w``, with the keywords of `Channel`,
        such as `noise` and `likelihood`; or a `Channel`, or the result of `derive`.
    prior, prior_support
        The law of each entry of θ, as for `SpikedModel`. Its second moment m₂ is the variance of w.
    time_limit
        Seconds for each step of symbolic work; by default 60.

    Examples
    --------
    >>> model = SingleIndexModel("abs(w)")
    >>> model.generative_exponent, model.preprocessing, model.spectral_formula
    (2, 1 - 1/y**2, 1/2)
    >>> round(model.thresholds().algorithmic, 4)
    1.1285
    """

    def __init__(
        self,
        teacher: ChannelSource = None,
        *,
        prior: Formula = "normal",
        prior_support: Support = None,
        time_limit: float | None = None,
        **channel: Unpack[ChannelKeywords],
    ) -> None:
        self._seconds = read_time_limit(time_limit, teacher)
        if not is_given(teacher, channel):
            raise InputError("Give the teacher, as a formula such as sign(w) or as a likelihood.")
        self.teacher = read_teacher(teacher, self._seconds, **channel)
        self._priors = read_priors([(prior, prior_support)], self._seconds)
        if self._priors.statements[0].communities:
            raise InputError("θ is one vector, so its prior cannot be communities.")

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in _STATED}

    def __repr__(self) -> str:
        return f"SingleIndexModel({self.teacher}; prior {self._priors.statements[0]})"

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters of the teacher and of the prior, by name. One name is one parameter."""
        return {name: sp.Symbol(name) for name in self._priors.parameters} | self.teacher.parameters

    def _with_values(self, values: Values) -> Self:
        model: Self = copy(self)  # which keeps only what was stated
        model.teacher = self.teacher.subs(among(values, self.teacher.parameters))
        model._priors = self._priors.at(values)
        return model

    @cached_property
    def _exact(self) -> tuple[Engine, sp.Expr]:
        """The derivation of the smoothed teacher, and m₂."""
        self.teacher.require_declared()
        statement = self.teacher.statement
        m2, constraints = self._priors.second_moment(statement.parameters)
        with working(self._seconds, "smoothing the teacher"):
            channel = smoothing.smoothed(statement, m2, constraints)
        return Engine(channel, self._seconds, MAX_EXPONENT), m2

    @cached_property
    def generative_exponent(self) -> int:
        """The least k with ζ_k ≠ 0, which is the Fisher index of the smoothed teacher."""
        try:
            return self._exact[0].derivation.index
        except UndecidedError as error:
            if self.parameters:
                raise
            exponent = self._predictor.teacher.exponent
            warn(f"The generative exponent comes from quadrature in floats, since the exact route failed. {error}")
            return exponent

    @cached_property
    def information_exponent(self) -> int | None:
        """The least k with E[y He_k] ≠ 0. None if there is none up to 12, or if the labels have no variance."""
        if not self.parameters:
            law, m2 = self._law, self._prior.m2
        else:  # at values with nothing special about them
            engine, exact = self._exact
            probe = engine.derivation.probe
            teacher = self.teacher.statement.subs({s: probe.values[s] for s in self.teacher.statement.parameters})
            with working(self._seconds, "analysing the teacher"):
                m2 = float(probe.value(exact))
                law = standard_label_law(teacher, m2)
        try:
            found = BayesPredictor(law, m2).information_exponent(MAX_EXPONENT)
        except UndecidedError:
            found = None
        return found if found == 1 else self._faint_order(found or MAX_EXPONENT + 1) or found

    def _faint_order(self, below: int) -> int | None:
        """Return an order at which E[y He_k] is too small for floats, but is not zero at full precision."""
        with suppress(SymlrError):
            derivation = self._exact[0].derivation
            with working(self._seconds, "checking the information exponent"):
                return smoothing.first_correlated_order(derivation, below)
        return None

    @property
    def conditions(self) -> list[dict[str, str]]:
        """``{"when", "then"}`` for each value of the parameters at which the formulas do not hold."""
        if not self.parameters:
            return []
        pairs = self._exact[0].analysis.conditions_in_words("generative exponent", "generative exponent")
        return [{"when": when, "then": then} for when, then in pairs]

    @property
    def sample_complexity(self) -> sp.Expr:
        """The order in d of the samples that efficient methods need: d**max(1, k/2), at the generative exponent k."""
        return sp.Symbol("d") ** max(sp.S.One, sp.Rational(self.generative_exponent, 2))

    def _zeta(self, order: int) -> Shown:
        engine, m2 = self._exact
        with working(self._seconds, f"deriving zeta_{order}"):
            return smoothing.zeta(engine.analysis, m2, order)

    def zeta(self, order: int) -> sp.Expr:
        """Return ζ_k(y) = E[He_k(w/√m₂) | y], which holds wherever y is a possible label."""
        return self.teacher.handed_over(as_expression(self._zeta(whole(order, "The order", 1, MAX_ORDER))))

    @cached_property
    def _preprocessing(self) -> Shown:
        zeta = self._zeta(2)
        with working(self._seconds, "writing the preprocessing"):
            return smoothing.preprocessing(zeta)

    @property
    def preprocessing(self) -> sp.Expr:
        """T(y) = ζ₂/(1 + ζ₂). The best spectral method takes the top eigenvector of Σ T(y) x xᵀ."""
        return self.teacher.handed_over(as_expression(self._preprocessing))

    @cached_property
    def _spectral_ratio(self) -> sp.Expr | None:
        engine, m2 = self._exact
        with working(self._seconds, "writing the threshold"):
            return smoothing.spectral_ratio(engine.analysis, m2) if engine.derivation.index == 2 else None

    @property
    def spectral_formula(self) -> sp.Expr | None:
        """The spectral threshold in n/d, 1/E[ζ₂²], exactly. None unless the generative exponent is 2."""
        return None if self._spectral_ratio is None else self.teacher.handed_over(self._spectral_ratio)

    def latex(self) -> str:
        """Return the exact results, the denoisers, the state evolution and the potential as an ``align*``."""
        derivation = self._exact[0].derivation
        exponents, zeta = (derivation.index, self.information_exponent), self._zeta(derivation.index)
        spectral = None
        if self._spectral_ratio is not None:
            value = None if self.parameters else 1 / (4 * self._prior.m2**2 * float(derivation.information))
            spectral = self._preprocessing, self._spectral_ratio, value
        with working(self._seconds, "writing latex"):
            (prior,) = self._priors.statements
            return teacher_equations(derivation, exponents, zeta, spectral, Side(prior, checked_denoiser(prior, 1)))

    @property
    def _prior(self) -> ScalarPrior:
        prior = self._priors.signal(1, 1, 1.0).priors[0]
        assert isinstance(prior, ScalarPrior)
        return prior

    @cached_property
    def _law(self) -> LabelLaw:
        m2 = self._prior.m2
        with working(self._seconds, "analysing the teacher"):
            return standard_label_law(self.teacher.statement, m2)

    @cached_property
    def _predictor(self) -> IndexPredictor:
        return IndexPredictor(self._law, self._prior)

    @cached_property
    def _solver(self) -> IndexSolver:
        exponent = self._predictor.teacher.exponent
        with working(self._seconds, "compiling the teacher"):
            return IndexSolver(self._law, self._prior, exponent)

    def _remarks(self) -> None:
        """Warn if no efficient method can learn at a finite n/d."""
        if (exponent := self._predictor.teacher.exponent) <= 2 or self._prior.m1:
            return
        if self.generative_exponent != exponent:
            raise UndecidedError(
                f"The generative exponent is {self.generative_exponent}, but at that order the labels say too little "
                "of the field for a calculation in floats."
            )
        warn(
            f"The generative exponent is {exponent}, so no finite n/d is enough for an efficient method: it needs n of "
            f"order d**{exponent / 2:g}."
        )

    @shows_progress("finding the thresholds")
    def thresholds(self) -> Thresholds:
        """Return the thresholds in n/d, as a dict whose keys are also attributes. One that does not exist is None."""
        self._remarks()
        return Thresholds.of(self._predictor.thresholds())

    @keeps_warnings
    @shows_progress("predicting")
    def predict(self, n_over_d: Grid) -> IndexTable:
        """Return the errors as d → ∞, the spectral overlap and the phase, for each n/d of a grid."""
        ratios = _ratios(n_over_d)
        self._remarks()
        columns, thresholds = self._predictor.columns(np.array(ratios)), Thresholds.of(self._predictor.thresholds())
        return IndexTable(table_rows(columns), thresholds=thresholds, transitions=thresholds.transitions)

    @shows_progress("sampling")
    def sample(self, n_over_d: float, *, d: int, rng: Seed = None) -> IndexInstance:
        """Draw the inputs `x`, their labels `y`, and `theta`."""
        size = whole(d, "d", 2, MAX_SIZE)
        count = _count(real(n_over_d, "n_over_d", 0), size)
        require_memory(8.0 * count * size, f"A {count} × {size} matrix of inputs", "Lower d or n_over_d.")
        units = self._law.units
        units.require_resolved(np.dtype(float))
        instance = self._solver.draw(count, size, np.float64, generator(rng))
        return instance._replace(y=units.stated(instance.y))

    @keeps_warnings
    @shows_progress("simulating")
    def simulate(
        self,
        n_over_d: Grid,
        *,
        d: int,
        samples: int = 10,
        rng: Seed = None,
        jobs: int | None = None,
        checkpoint: PathLike | None = None,
        client: "Client | str | None" = None,
        progress: bool = False,
    ) -> IndexTable:
        """Return GAMP's mean error and the spectral overlap over `samples` instances, with their standard errors.

        `jobs`, `checkpoint` and `client` are as for `SpikedModel.simulate`.
        """
        ratios, size, samples = _ratios(n_over_d), whole(d, "d", 2, MAX_SIZE), whole(samples, "samples")
        counts = [_count(ratio, size) for ratio in ratios]
        self._remarks()
        runs = sweep(
            IndexTrial(self._solver, size),
            counts,
            samples=samples,
            rng=rng,
            jobs=None if jobs is None else whole(jobs, "jobs"),
            memory=max(counts) * (4.0 * size + _BYTES_PER_SAMPLE),
            progress=progress,
            checkpoint=checkpoint,
            experiment={
                "teacher": stored_name(str(self.teacher), self.teacher.statement.laws),
                "prior": stored_name(str(self._priors.statements[0]), [self._priors.statements[0].slab]),
                "d": size,
                "n": counts,
            },
            client=client,
        )
        names = ("amp", "amp_stderr", "spectral_overlap", "spectral_overlap_stderr", "amp_converged")
        rows = [
            {"n_over_d": ratio} | {name: means[name] for name in names if name in means}
            for ratio, means in zip(ratios, map(summarise, runs), strict=True)
        ]
        return IndexTable(rows, d=size, samples=samples)

    @shows_progress("estimating")
    def estimate(self, x: "MatrixLike", *, y: "MatrixLike", steps: int = MOST_STEPS, rng: Seed = 0) -> IndexEstimate:
        """Estimate θ from inputs `x` of shape (n, d) and their n labels `y`, matched by name if both have names.

        GAMP serves for independent entries of mean 0 and variance 1, and expectation propagation for any others.
        Where the data contradict the model, `variance` and `predicted_mse` are None.
        """
        random, steps = generator(rng), whole(steps, "steps", 1, MAX_STEPS)
        with listening() as heard:
            inputs, labels = _checked(x, y)
            self._remarks()
            found = estimated(self._solver, inputs, labels, steps, random)
        return replace(found, warnings=heard)


def _ratios(values: Grid) -> list[float]:
    ratios = grid(values, "n_over_d", 0)
    for ratio in ratios:
        if ratio and not LEAST_RATIO <= ratio <= MAX_RATIO:
            raise InputError(f"n_over_d must be 0, or lie between {LEAST_RATIO:g} and {MAX_RATIO:g}, not {ratio:g}.")
    return ratios


def _count(ratio: float, size: int) -> int:
    if not (count := round(ratio * size)):
        raise InputError(f"At n_over_d = {ratio:g}, d = {size} leaves no samples. Raise d.")
    return count


def _checked(x: "MatrixLike", y: "MatrixLike") -> tuple[Array, Array]:
    from symlr.api.data import read_array, read_vector, rows_with_values

    inputs, names, _ = read_array(x, "x")
    labels = read_vector(y, "y", names, "x")
    if inputs.ndim != 2 or min(inputs.shape) < 2:
        raise InputError(
            f"x needs a row for each sample, and at least 2 rows and columns; its shape is {inputs.shape}."
        )
    if labels.size != len(inputs) or labels.size not in labels.shape:
        raise InputError(f"y needs one label for each of the {len(inputs)} rows of x; its shape is {labels.shape}.")
    labels = labels.ravel()
    for name, values in ("x", inputs), ("y", labels[:, None]):
        if len(rows := np.flatnonzero(~np.isfinite(values).all(axis=1) & ~np.isnan(labels))):
            raise InputError(f"{name} has a missing or infinite value in sample {rows[0] + 1} (counting from 1).")
    kept = rows_with_values(labels, "y")
    return inputs[kept] if inputs.dtype == np.float32 else inputs[kept].astype(float, copy=False), labels[kept]
