"""The statistics that one derived channel offers the solvers: its score, the raw data, and typed transforms."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp

from symlr.api.fisher import Fisher
from symlr.api.table import Fields
from symlr.compiled.sampling.samplers import float32_is_safe
from symlr.compiled.statistic import transform_statistic
from symlr.errors import InputError, UndecidedError
from symlr.language.reading import Formula, read_expression
from symlr.language.symbols import parameters_of, y
from symlr.precise.context import mp
from symlr.printing.text import text
from symlr.protocols import Array, ArrayFunction, Statistic
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.tidy import tidy
from symlr.symbolic.fisher.borderline import is_borderline
from symlr.symbolic.fisher.transform import TransformMoments

# Powers of ten in a transform's standard deviation. Past the first, sums of squares may leave the range of float32.
_MODERATE, _EXTREME = 9, 305
_AGREEMENT = 1e-10  # between an efficiency in closed form and its quadrature


@dataclass
class _Known:
    """What has been computed for one channel. Every model of that channel shares it."""

    float32_is_safe: bool | None = None
    transforms: dict[sp.Expr, tuple[TransformMoments, Statistic]] = field(default_factory=dict)


_KNOWN: "WeakKeyDictionary[Fisher, _Known]" = WeakKeyDictionary()


def _known(fisher: Fisher) -> _Known:
    fisher.engine.require_values()
    return _KNOWN.setdefault(fisher, _Known())


def solvers_information(fisher: Fisher) -> float:
    """Return the information in the score as the solvers use it: all of it, unless they clip it."""
    whole = float(fisher.engine.derivation.information)
    with fisher.engine.working("checking the score"):
        is_clipped = fisher.engine.derivation.broken_assumption is not None
    return min(fisher.engine.score.information, whole) if is_clipped else whole


def drawn_type(fisher: Fisher, wanted: np.dtype[np.floating]) -> np.dtype[np.floating]:
    """Return the precision in which to draw Y: the one wanted, unless float32 would change the score."""
    if wanted != np.float32:
        return np.dtype(np.float64)
    if (known := _known(fisher)).float32_is_safe is None:
        score = fisher.engine.score
        known.float32_is_safe = float32_is_safe(fisher.engine.sampler, score.function, score.variance)
    return wanted if known.float32_is_safe else np.dtype(np.float64)


def _essential(transform: sp.Expr) -> sp.Expr:
    """Return f for a f + b with a > 0. No result depends on a or b, but in floats they can overflow or swamp f."""
    if not transform.has(y):
        return transform
    _, varying = transform.as_independent(y, as_Add=True)
    factor, shape = sp.factor_terms(varying, fraction=False).as_independent(y, as_Add=False)
    return shape if factor.is_positive else -shape if factor.is_negative else varying


@dataclass(frozen=True)
class _InFloat64:
    """A function whose values fit float32, though the steps towards them do not."""

    function: ArrayFunction

    def __call__(self, values: Array) -> Array:
        return self.function(values.astype(np.float64))


def _weighed(fisher: Fisher, transform: sp.Expr) -> tuple[TransformMoments, Statistic]:
    """Return the transform's moments and its statistic, in units that floats can hold."""
    essential = _essential(transform)
    moments = TransformMoments(fisher.engine.derivation, essential)
    decades = int(mp.log10(moments.variance) / 2) if moments.variance else 0
    if abs(decades) <= _MODERATE:
        return moments, transform_statistic(fisher.engine.compiled, moments)
    if abs(decades) > _EXTREME:
        raise InputError(f"The transform's standard deviation is about 1e{decades}, which floats cannot hold.")
    moments = TransformMoments(fisher.engine.derivation, essential / sp.Integer(10) ** decades)
    statistic = transform_statistic(fisher.engine.compiled, moments)
    return moments, replace(statistic, function=_InFloat64(statistic.function))


class Transform:
    """An entrywise function f of the data, weighed against the score S.

    In the formulas for PCA, E[f S]²/Var f takes the place of the Fisher information E[S²]. Their ratio is f's
    efficiency, which is at most 1 by the Cauchy-Schwarz inequality.
    """

    def __init__(self, fisher: Fisher, source: Formula) -> None:
        self._fisher, known = fisher, _known(fisher).transforms
        with fisher.engine.working("weighing the transform"):
            self.expression = read_expression(source, "The transform", [y])
            if names := parameters_of(self.expression):
                raise InputError(f"The transform holds {names[0]}. Write it in y alone, with numbers for the rest.")
            if self.expression not in known:
                known[self.expression] = _weighed(fisher, self.expression)
        self._moments, self.statistic = known[self.expression]
        self.has_mean, self.has_fourth_moment = self._moments.mean is not None, self._moments.has_fourth_moment
        # Whether the signal shows in E f(Y) at the channel's own order.
        self._is_critical = self.statistic.index == fisher.index and self.statistic.gain != 0
        self.information = self.statistic.information if self.has_fourth_moment and self._is_critical else 0.0

    @cached_property
    def is_borderline(self) -> bool:
        """Whether it only just lacks a fourth moment, so that chance decides whether PCA works."""
        with self._fisher.engine.working("weighing the transform"):
            return self._is_critical and is_borderline(self._fisher.engine.derivation, self._moments)

    @property
    def warnings(self) -> list[str]:
        """Why PCA after this transform fails at the channel's own scaling, if it does."""
        name, index, found = text(self.expression), self.statistic.index, []
        if self.is_borderline:
            found.append(
                f"{name} only just lacks a fourth moment. Its largest entry rivals the spike at every size, so chance "
                "decides whether PCA works, and its error is not predicted."
            )
        elif not self.has_fourth_moment:
            found.append(f"{name} has no finite fourth moment, so single large entries own the spectrum and PCA fails.")
        if self._moments.variance and not self.statistic.gain:
            found.append(f"The mean of {name} shows no signal at any order that symlr can confirm, so PCA fails.")
        elif self.statistic.gain and not self._is_critical:
            found.append(
                f"{name} has its own index {index}, above the channel's {self._fisher.index}. It gives no outlier at "
                f"this scaling, and needs the exponent {sp.Rational(index - 1, 2 * index)}."
            )
        return found

    @cached_property
    def _exact_efficiency(self) -> sp.Expr | None:
        """The efficiency in closed form, if one is found and agrees with the quadrature."""
        if not self._is_critical:
            return sp.S.Zero
        if not self._fisher.closed_form["information"]:
            return None
        engine = self._fisher.engine
        try:
            with engine.working("seeking a closed form"):
                exact = self._moments.exact_information / engine.analysis.information
                if not is_closed(exact):
                    return None
                exact = polished(tidy(exact), engine.derivation.probe)
                found = engine.derivation.evaluate(exact)
        except UndecidedError:
            return None
        expected = self.statistic.information / engine.derivation.information
        return exact if abs(found / expected - 1) < _AGREEMENT else None

    def summary(self) -> Fields:
        """Return what a user reads about it."""
        statistic, information = self.statistic, float(self._fisher.engine.derivation.information)
        index = statistic.index if statistic.gain else None
        return Fields(
            formula=self._fisher.channel.handed_over(self.expression),
            efficiency=min(statistic.information / information, 1.0) if self._is_critical else 0.0,
            efficiency_exact=self._exact_efficiency,
            index=index,
            exponent=None if index is None else sp.Rational(index - 1, 2 * index),
            fourth_moment=self.has_fourth_moment,
            side=None if index is None else "top" if statistic.gain > 0 else "bottom",
            warnings=self.warnings,
        )
