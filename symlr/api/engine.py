"""What the rest of the package uses of a derived channel. Users see only the `Fisher` that holds it."""

from contextlib import AbstractContextManager
from functools import cached_property

from symlr.compiled.channel import CompiledChannel
from symlr.errors import InputError
from symlr.language.channel import Statement
from symlr.protocols import Family, Sampler, Statistic
from symlr.symbolic.general.analysis import analyse_any
from symlr.symbolic.limits.deadline import working


class Engine:
    """One channel's derivation, and its numeric forms, each compiled on first need and within the time limit.

    Attributes
    ----------
    analysis
        The derivation, with what is known of it at other values of the parameters.
    derivation
        The strata, the index and the score.
    """

    def __init__(self, statement: Statement, time_limit: float, max_order: int) -> None:
        self.time_limit, self.max_order = time_limit, max_order
        with self.working("deriving the channel"):
            self.analysis = analyse_any(statement, max_order)
        self.derivation = self.analysis.derivation
        self._channel = CompiledChannel(self.derivation, self.analysis)

    def working(self, task: str) -> AbstractContextManager[None]:
        """Hold the time limit and mpmath's working precision during a symbolic task."""
        return working(self.time_limit, task)

    def require_values(self) -> None:
        """Refuse a channel that still has a free parameter."""
        self.derivation.statement.require_formulas()
        names = self._channel.names
        if names:
            verb = "has" if len(names) == 1 else "have"
            raise InputError(
                f"Numbers are needed here, but {' and '.join(names)} {verb} no value. "
                f"Give one with subs({names[0]}=...), or --set {names[0]}=VALUE."
            )

    @property
    def compiled(self) -> CompiledChannel:
        """The array functions of a channel whose parameters all have values."""
        self.require_values()
        return self._channel

    @cached_property
    def score(self) -> Statistic:
        """The score as the solvers use it."""
        with self.working("compiling"):
            return self.compiled.score_statistic()

    @cached_property
    def sampler(self) -> Sampler:
        """Draws of Y given w."""
        with self.working("compiling"):
            return self.compiled.sampler

    @cached_property
    def family(self) -> Family:
        """The channel at every signal and every value of its free parameters."""
        self.derivation.statement.require_formulas()
        with self.working("compiling"):
            return self._channel.as_family()
