"""What the rest of the package uses of a derived channel. Users see only the `Fisher` that holds it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from symlr.compiled.channel import CompiledChannel
from symlr.compiled.family import ChannelFamily
from symlr.compiled.statistic import score_statistic
from symlr.errors import InputError
from symlr.language.channel import Statement
from symlr.precise.context import precision
from symlr.protocols import Family, Sampler, Statistic
from symlr.symbolic.fisher.parameters import analyse
from symlr.symbolic.limits import deadline


class Engine:
    """One channel's derivation, and its numeric forms, each compiled on first need and within the time limit."""

    def __init__(self, statement: Statement, time_limit: float, max_order: int) -> None:
        self.time_limit, self.max_order = time_limit, max_order
        with self.working("deriving the channel"):
            self.analysis = analyse(statement, max_order)
        self.derivation = self.analysis.derivation

    @contextmanager
    def working(self, task: str) -> Iterator[None]:
        """Hold the time limit and mpmath's working precision during a symbolic task."""
        with deadline.time_limit(self.time_limit, task), precision():
            yield

    def require_values(self) -> None:
        """Refuse a channel that still has a free parameter."""
        if names := [symbol.name for symbol in self.derivation.statement.parameters]:
            raise InputError(
                f"Numbers are needed here, but {' and '.join(names)} {'has' if len(names) == 1 else 'have'} no value. "
                f"Give one with subs({names[0]}=...), or --set {names[0]}=VALUE."
            )

    @cached_property
    def compiled(self) -> CompiledChannel:
        """The array functions of a channel whose parameters all have values."""
        self.require_values()
        return CompiledChannel(self.analysis)

    @cached_property
    def score(self) -> Statistic:
        """The score as the solvers use it."""
        with self.working("compiling"):
            return score_statistic(self.compiled)

    @cached_property
    def sampler(self) -> Sampler:
        """Draws of Y given w."""
        with self.working("compiling"):
            return self.compiled.sampler

    @cached_property
    def family(self) -> Family:
        """The channel at every signal and every value of its free parameters."""
        with self.working("compiling"):
            return ChannelFamily(self.analysis)
