"""`derive`, and its result."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, DTypeLike

from symlr.api import means
from symlr.api.arguments import whole
from symlr.api.channel import DEFAULT_SECONDS, Channel, ChannelSource, as_channel, read_time_limit
from symlr.api.engine import Engine
from symlr.api.parametric import Parametric, Values
from symlr.api.table import Fields
from symlr.compiled.formula import constant
from symlr.compiled.score.function import OutputFunction, real_array
from symlr.errors import InputError, warn
from symlr.language.assumptions import Assumptions
from symlr.language.channel import ChannelKeywords
from symlr.language.reading import Formula, read_expression
from symlr.printing.text import readable
from symlr.progress import shows_progress
from symlr.protocols import Array, ArrayFunction
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.fisher import conditional
from symlr.symbolic.fisher.digits import information_digits
from symlr.symbolic.fisher.kinks import delta_places
from symlr.symbolic.user_symbols import with_roots_named

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from symlr.api.tuning import Sweep
    from symlr.api.worked import Worked

DEFAULT_ORDER = 12  # up to which the index is sought
MAX_ORDER = 32
MAX_DIGITS = 1000
FORMATS = ("latex", "tex", "python", "c", "julia", "matlab")


def derive(
    channel: ChannelSource = None,
    *,
    time_limit: float | None = None,
    max_order: int | None = None,
    **keywords: Unpack[ChannelKeywords],
) -> "Fisher":
    """Derive the Fisher index, score and information of a channel, and check them by a second route.

    Parameters
    ----------
    channel
        Y in terms of the noise ``z`` and the signal ``w``, as in ``"abs(z + w)"``; or a `Channel`. A `Fisher` is
        returned as it is, unless it was derived under other limits than those given here.
    noise
        The law of ``z``, by default ``"normal"``: a named law such as ``"student(nu)"``, or a density in ``z``.
        Several noises are declared as in ``"z ~ student(3), u ~ normal(0, s)"``.
    likelihood
        In place of `channel`, the law of Y: a named one such as ``"poisson(exp(w))"``, a weighted sum of those, or a
        density in ``y`` and ``w``.
    h, noise_support, support, discrete, assume, functions
        As for `Channel`.
    time_limit
        Seconds for this call, and for each later symbolic request to its result; by default 60.
    max_order
        The highest order at which the index is sought; by default 12.

    Examples
    --------
    >>> fisher = derive("z + w - tanh(w)", noise="student(nu)")
    >>> fisher.index, fisher.information
    (3, (nu + 1)/(9*(nu + 3)))
    """
    seconds = read_time_limit(time_limit, channel)
    stated = as_channel(channel, seconds, **keywords)
    if max_order is None:
        max_order = channel.engine.max_order if isinstance(channel, Fisher) else DEFAULT_ORDER
    if isinstance(channel, Fisher) and (seconds, max_order) == (channel.time_limit, channel.engine.max_order):
        return channel
    fisher = Fisher(stated, time_limit=seconds, max_order=max_order)
    for message in fisher.warnings:
        warn(message)
    return fisher


class Fisher(Parametric):
    """The Fisher quantities of a channel, as `derive` returns them. Formulas are sympy expressions in ``y``.

    Their symbols are plain, as ``sympy.Symbol("nu")`` is, unless the channel was given in symbols of your own.

    Attributes
    ----------
    index
        The least order k at which g_k, the k-th derivative of log p(y|w) at w = 0, is not zero.
    exponent
        (1 - 1/k)/2.
    score
        g_k/k!, which holds wherever y is a possible output.
    information, delta
        The mean of the squared score with no signal, and its inverse.
    closed_form
        Whether the ``"score"`` and the ``"information"`` are free of integrals, sums and implicit roots.
    conditions
        ``{"when", "then"}`` for each value of the parameters at which the formulas do not hold.
    checks
        ``{"passed", "residual"}`` for each check, by name.
    vanishing
        For each order below the index, how it was found to be zero: ``"proof"`` or ``"numerical"``.
    warnings
        What to know about the score before it is used.
    """

    def __init__(
        self, channel: Channel, *, time_limit: float = DEFAULT_SECONDS, max_order: int = DEFAULT_ORDER
    ) -> None:
        channel.require_declared()
        self.channel = channel
        self.engine = Engine(
            channel.statement, read_time_limit(time_limit), whole(max_order, "max_order", 1, MAX_ORDER)
        )
        analysis, derivation = self.engine.analysis, self.engine.derivation
        with self.engine.working("deriving the channel"):
            self.score: sp.Expr = channel.handed_over(analysis.score)
            self.information: sp.Expr = with_roots_named(channel.handed_over(analysis.information_forms.for_users()))
            broken_assumption = derivation.broken_assumption
        self.index: int = derivation.index
        self.exponent: sp.Rational = sp.Rational(self.index - 1, 2 * self.index)
        self.delta: sp.Expr = 1 / self.information
        self.closed_form = {"score": is_closed(self.score), "information": is_closed(self.information)}
        self.conditions = [{"when": when, "then": then} for when, then in analysis.conditions]
        self.checks = {name: check._asdict() for name, check in analysis.checks.items()}
        self.vanishing = dict(derivation.vanishing)
        self.warnings: list[str] = []
        self._delta_places: dict[int, list[sp.Expr]] = {}  # by order
        if broken_assumption:
            clipping = "so the solvers clip it at ten standard deviations. The predictions allow for that."
            self.warnings.append(f"{broken_assumption}, {clipping}")

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters by name, as the formulas hold them."""
        return self.channel.parameters

    @property
    def time_limit(self) -> float:
        """Seconds for each symbolic request."""
        return self.engine.time_limit

    def _with_values(self, values: Values) -> Self:
        return cast(
            Self, derive(self.channel.subs(values), time_limit=self.time_limit, max_order=self.engine.max_order)
        )

    def vary(
        self, grids: Mapping[Any, object] | None = None, /, *, transform: Formula = None, **named: object
    ) -> "Sweep":
        """Return a table of the index and the information, for each combination of the parameters' grids.

        Every free parameter needs a grid, such as ``"0.1:3:200"`` or a list. With `transform`, a formula in y that may
        have parameters of its own, the information is the part that it keeps, and `efficiency` is that part's share.

        >>> derive("z + w - a*sin(w)").vary(a="0,1,3")
        a  index  information
        0      1            1
        1      3    0.0277778
        3      1            4
        """
        from symlr.api import tuning

        self.channel.statement.require_formulas()
        return tuning.vary(self.engine, {**(grids or {}), **named}, transform)

    def maximize(
        self, ranges: Mapping[Any, object] | None = None, /, *, transform: Formula = None, **named: object
    ) -> Fields:
        """Return the `parameters` with the greatest `information`, each within its range ``(lo, hi)``.

        The information is that of a fresh derivation at those values. `transform` is as in `vary`.

        >>> best = derive("sign(z + w - t) + sign(z + w) + sign(z + w + t)", assume="t > 0").maximize(t=(0.1, 3))
        >>> round(best.parameters["t"], 6), round(best.information, 7)
        (0.981599, 0.8825182)
        """
        from symlr.api import tuning

        self.channel.statement.require_formulas()
        return tuning.maximize(self.engine, {**(ranges or {}), **named}, transform)

    def g(self, order: int) -> sp.Expr:
        """Return the derivative of log p(y|w) of this order at w = 0. Past a kink it holds delta functions.

        >>> derive("z + w", noise="laplace").g(2)
        -2*DiracDelta(y)
        """
        order = whole(order, "The order", 1, MAX_ORDER)
        with self.engine.working(f"deriving order {order}"):
            return self.channel.handed_over(self.engine.analysis.g(order))

    def coefficient(self, order: int) -> sp.Expr:
        """Return 1/Δ_k, the mean of (g_k/k!)² with no signal. At the index this is the information.

        It has a case for the values of the parameters at which it is infinite.

        >>> derive("z + w", noise="normal(0, sigma)").coefficient(2)
        1/(4*sigma**4)
        """
        order = whole(order, "The order", 1, MAX_ORDER)
        if order <= self.index:
            return self.information if order == self.index else sp.S.Zero
        with self.engine.working(f"deriving the coefficient of order {order}"):
            return with_roots_named(self.channel.handed_over(self.engine.analysis.coefficient(order)))

    def expect(self, formula: Formula, *, assume: Assumptions = None) -> sp.Expr:
        """Return the mean with no signal of a formula in ``y``, the score ``S`` and ``g1``, ``g2``, ...

        It may have parameters of its own, of which `assume` takes inequalities. A mean that holds for some values of
        the parameters alone is a ``Piecewise``.

        >>> derive("z + w", noise="logistic").expect("g1**2*g2")
        -1/15
        """
        return means.expect(self.channel, self.engine, formula, assume)

    def divergence(self, name: str = "kl", order: int | None = None) -> sp.Expr:
        """Return ``"kl"``, ``"chi2"`` or ``"hellinger"`` of p(·|w) from p(·|0), as a polynomial in w up to an order.

        The order is by default 6, or twice the index if that is more.

        >>> derive("z + w", noise="cauchy").divergence("kl", order=4)
        -w**4/32 + w**2/4
        """
        return means.divergence(self.channel, self.engine, name, order)

    def transformed(self, transform: Formula, *, assume: Assumptions = None) -> means.Transformed:
        """Return the index and the information of a formula in ``y``, which may have parameters as in `expect`.

        >>> derive("z + w").transformed("y**2")
        Transformed(y**2, index=2, information=1/2)
        """
        return means.transformed(self.channel, self.engine, transform, assume)

    @cached_property
    def density(self) -> sp.Expr:
        """p(y|w): a density where y is continuous, and a probability on each atom."""
        with self.engine.working("writing p(y|w)"):
            density = conditional.density(self.engine.derivation)
            self.engine.analysis.witnesses(self.index).check_density(density)
            return self.channel.handed_over(density)

    @property
    def information_value(self) -> float | None:
        """The information as a number, or None while a parameter is free."""
        return None if self.parameters else float(self.engine.derivation.information)

    def evaluate(self, digits: int = 15) -> str:
        """Return the information to so many significant digits."""
        digits = whole(digits, "digits", 1, MAX_DIGITS)
        self.engine.require_values()
        with self.engine.working(f"evaluating {digits} digits"):
            return information_digits(self.engine.analysis, digits, self.closed_form["information"])

    def compile(self, order: int | None = None) -> ArrayFunction:
        """Return the score, or g_k/k! for another `order`, as a picklable function that keeps shape and float32.

        Mind the factor k!: an `order` gives g_k/k! here, as the score is, but g_k itself in `g`, `g_at` and `export`.

        >>> fisher = derive("abs(z + w)")
        >>> fisher.compile()([0, 1, 3]), fisher.compile(order=2)([3]), fisher.g_at([3], order=2)
        (array([-0.5,  0. ,  4. ]), array([4.]), array([8.]))
        """
        function = self._function(order).for_users(strict=False)
        self._warn_of_deltas(order)
        return function

    def _deltas(self, order: int | None) -> list[sp.Expr]:
        """Return the values of y at which g_k may hold a delta function."""
        if order is None:
            return []
        if order not in self._delta_places:
            with self.engine.working("looking for delta functions"):
                self._delta_places[order] = delta_places(self.engine.derivation, order)
        return self._delta_places[order]

    def _warn_of_deltas(self, order: int | None) -> None:
        if places := ", ".join(map(readable, self._deltas(order))):
            warn(f"The function gives g_{order} away from y = {places}, where a kink can give it a delta function.")

    def _function(self, order: int | None) -> OutputFunction:
        compiled = self.engine.compiled
        with self.engine.working("compiling"):
            return compiled.score_function if order is None else compiled.order(whole(order, "The order", 1, MAX_ORDER))

    @shows_progress("applying the score")
    def score_at(self, y: ArrayLike) -> Array:
        """Return the score at each value, which must be a possible output with no signal."""
        return self._function(None).for_users(strict=True)(real_array(y, "y"))

    @shows_progress("evaluating the derivative")
    def g_at(self, y: ArrayLike, *, order: int) -> Array:
        """Return g_k at each value, which is k! times what `compile` gives; nan where it holds a delta function."""
        outputs = real_array(y, "y")
        values = self._function(order).for_users(strict=True)(outputs) * float(sp.factorial(order))
        on_a_delta = np.isin(outputs, [constant(place) for place in self._deltas(order)])
        if on_a_delta.any():
            warn(f"g_{order} has no value at y = {outputs[on_a_delta][0]:g}, where a kink gives it a delta function.")
        return np.where(on_a_delta, np.nan, values)[()]

    @shows_progress("evaluating the likelihood")
    def log_likelihood(self, y: ArrayLike, w: ArrayLike = 0.0) -> Array:
        """Return log p(y|w), entry by entry; minus infinity where y cannot occur."""
        self.engine.sampler  # noqa: B018 (compiled within the time limit, which does not bind the arrays)
        with self.engine.working("writing p(y|w)"):
            self.engine.derivation.model.law  # noqa: B018 (likewise)
        return self.engine.compiled.checked_log_likelihood(y, w)

    @shows_progress("applying the score")
    def matrix(self, y: ArrayLike, *, dtype: DTypeLike = np.float32) -> Array:
        """Return the Fisher matrix S(Y), unscaled, with zeros on its diagonal."""
        from symlr.api.data import read_data
        from symlr.matrices.score_matrix import score_matrix
        from symlr.matrices.validation import float_type

        score, kind = self.compile(), float_type(dtype)
        return score_matrix(score, read_data(y, True).data, kind)

    def explain(self, order: int | None = None) -> "Worked":
        """Return the derivation step by step, up to the index or to a higher `order`. Each step is checked in numbers.

        >>> steps = derive("abs(z + w)").explain().steps
        >>> [step.equation for step in steps if step.title == "Cumulant polynomials"][-3:]
        [Eq(g_2(y), -m_1(y)**2 + m_2(y)), Eq(g_2(y), m_2(y)), Eq(g_2(y), y**2 - 1)]
        """
        from symlr.api.worked import Worked

        return Worked(self.channel, self.engine, _read_order(order))

    def latex(self, gamma: sp.Symbol | str | None = None, *, order: int | None = None) -> str:
        """Return the results as an ``align*`` to paste.

        With `gamma`, a symbol or a name for the signal's strength, the score and Δ take the paper's form, which
        includes that strength. With `order`, g_1 to g_k follow, and their coefficients.
        """
        return self.export("latex", gamma=gamma, order=order)

    def export(self, format: str, *, order: int | None = None, gamma: sp.Symbol | str | None = None) -> str:
        """Return the results as text for another program.

        Parameters
        ----------
        format
            ``"latex"`` for equations, ``"tex"`` for the worked derivation as a document, or ``"python"``, ``"c"``,
            ``"julia"`` or ``"matlab"`` for a standalone function.
        order
            For a function: export g_k of this order, and not the score. It is k! times what `compile` gives.
            For LaTeX: go on to this order.
        gamma
            For LaTeX: as in `latex`.
        """
        if format not in FORMATS:
            raise InputError(f"The format must be one of {', '.join(FORMATS)}, not {format!r}.")
        if gamma is not None and format not in FORMATS[:2]:
            raise InputError(f"gamma has no meaning for the format {format}.")
        order = _read_order(order)
        with self.engine.working(f"writing {format}"):
            if format == "latex":
                return self._equations("align*", gamma, order)
            if format == "tex":
                from symlr.printing.latex.document import document

                return document(self.engine.analysis, self._strength(gamma), order, self.warnings)
            from symlr.compiled.export import source

            self.channel.statement.require_formulas()
            code = source(self.engine.analysis, str(self.channel), format, order)
        self._warn_of_deltas(order)
        return code

    def _strength(self, gamma: sp.Symbol | str | None) -> sp.Symbol | None:
        if gamma is None:
            return None
        symbol = read_expression(gamma, "gamma")
        if not symbol.is_Symbol or symbol.name in self.parameters:
            raise InputError(f"gamma must be a name that the channel does not use, such as gamma_0, not {gamma!r}.")
        return symbol

    def _equations(self, environment: str, gamma: sp.Symbol | str | None = None, order: int | None = None) -> str:
        from symlr.printing.latex.results import Results

        return Results(self.engine.analysis, self._strength(gamma)).equations(environment, order or 0)

    def _repr_latex_(self) -> str:
        with self.engine.working("writing latex"):
            return f"$${self._equations('aligned')}$$"

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the score over the likely outputs, on `ax` or on a new figure, and return the axes."""
        from symlr.plots.score import draw_score

        self.compile()
        return draw_score(self.engine.compiled, ax)

    def __reduce__(self) -> tuple[Any, ...]:
        # A derivation holds closures. The channel is small, and deriving it again is deterministic.
        return _derived_again, (self.channel, self.engine.time_limit, self.engine.max_order)

    def __repr__(self) -> str:
        return f"Fisher(index={self.index}, score={readable(self.score)}, information={readable(self.information)})"


def _read_order(order: int | None) -> int | None:
    return None if order is None else whole(order, "The order", 1, MAX_ORDER)


def _derived_again(channel: Channel, time_limit: float, max_order: int) -> Fisher:
    return Fisher(channel, time_limit=time_limit, max_order=max_order)
