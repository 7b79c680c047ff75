"""The statistics that one derived channel offers the solvers: its score, the raw data, and typed transforms."""

from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp

from symlr.api.fisher import Fisher
from symlr.api.table import Fields
from symlr.compiled.sampling.samplers import float32_is_safe
from symlr.compiled.transform import WeighedTransform
from symlr.errors import InputError, UndecidedError
from symlr.language.reading import Formula, read_expression
from symlr.language.symbols import parameters_of, y


@dataclass
class _Known:
    """What has been computed for one channel. Every model of that channel shares it."""

    float32_is_safe: bool | None = None
    transforms: dict[sp.Expr, WeighedTransform] = field(default_factory=dict)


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


class Transform:
    """A typed function of the data under a derived channel: a `WeighedTransform`, made within the time limit."""

    def __init__(self, fisher: Fisher, source: Formula) -> None:
        self._fisher, engine, known = fisher, fisher.engine, _known(fisher).transforms
        with engine.working("weighing the transform"):
            self.expression = read_expression(source, "The transform", [y])
            if names := parameters_of(self.expression):
                raise InputError(f"The transform holds {names[0]}. Write it in y alone, with numbers for the rest.")
            if self.expression not in known:
                known[self.expression] = WeighedTransform(engine.derivation, engine.compiled, self.expression)
        self._weighed = weighed = known[self.expression]
        self.statistic, self.information = weighed.statistic, weighed.information
        self.has_mean, self.has_fourth_moment = weighed.moments.mean is not None, weighed.moments.has_fourth_moment

    @cached_property
    def is_borderline(self) -> bool:
        """Whether it only just lacks a fourth moment, so that chance decides whether PCA works."""
        with self._fisher.engine.working("weighing the transform"):
            return self._weighed.is_borderline()

    @property
    def warnings(self) -> list[str]:
        """Why PCA after this transform fails at the channel's own scaling, if it does."""
        return self._weighed.warnings(self.is_borderline)

    @cached_property
    def _exact_efficiency(self) -> sp.Expr | None:
        if not self._weighed.has_channel_index:
            return sp.S.Zero
        if not self._fisher.closed_form["information"]:
            return None
        engine = self._fisher.engine
        try:
            with engine.working("seeking a closed form"):
                return self._weighed.exact_efficiency(engine.analysis.information)
        except UndecidedError:
            return None

    def summary(self) -> Fields:
        """Return what a user reads about it."""
        index = exponent = side = None
        if gain := self.statistic.gain:
            index, side = self.statistic.index, "top" if gain > 0 else "bottom"
            exponent = sp.Rational(index - 1, 2 * index)
        return Fields(
            formula=self._fisher.channel.handed_over(self.expression),
            efficiency=self._weighed.efficiency,
            efficiency_exact=self._exact_efficiency,
            index=index,
            exponent=exponent,
            information=self.statistic.information,
            fourth_moment=self.has_fourth_moment,
            side=side,
            warnings=self.warnings,
        )
