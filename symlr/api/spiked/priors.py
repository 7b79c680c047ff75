"""The priors of a model as the user stated them, and the numerical signals that follow at each rank and index."""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp

from symlr.api.channel import DEFAULT_SECONDS, READING_SECONDS
from symlr.api.parametric import Values, among
from symlr.compiled.prior import compile_prior
from symlr.errors import InputError
from symlr.language.prior import PriorSource, PriorStatement, read_prior
from symlr.language.reading import Support, read_values
from symlr.priors.communities import Communities
from symlr.priors.scalar import ScalarPrior
from symlr.priors.vectors import Independent, nearest_atom, tensor_power
from symlr.spiked.theory.signal import AnyPrior, Signal
from symlr.symbolic.limits.deadline import time_limit, working
from symlr.symbolic.prior import ExactPrior
from symlr.symbolic.signal_moments import caveats, greatest_eigenvalues


def read_priors(pairs: Sequence[tuple[PriorSource, Support]], seconds: float = DEFAULT_SECONDS) -> "Priors":
    """Read a prior and its support for each side. `seconds` bounds this, and each later step of symbolic work."""
    with time_limit(min(seconds, READING_SECONDS), "reading the prior"):
        return Priors([read_prior(prior, support) for prior, support in pairs], seconds)


class Priors:
    """One statement for each side. `rank` is the rank that they fix, if they do."""

    def __init__(self, statements: Sequence[PriorStatement], seconds: float = DEFAULT_SECONDS) -> None:
        self.statements, self._seconds = list(statements), seconds
        self.parameters = {symbol.name: symbol for statement in statements for symbol in statement.parameters}
        counts = {statement.communities for statement in statements} - {None}
        if len(counts) > 1:
            raise InputError("The rows and the columns must have the same number of communities.")
        self.rank = next((int(count) for count in counts if isinstance(count, sp.Integer)), None)
        self._scalars: dict[tuple[PriorStatement, int], ScalarPrior] = {}
        self._signals: dict[tuple[int, int, float], Signal] = {}

    def __reduce__(self) -> tuple[type["Priors"], tuple[list[PriorStatement], float]]:
        return Priors, (self.statements, self._seconds)

    def on_both_sides(self) -> "Priors":
        """Return the priors of a rectangle whose columns are drawn as the rows are."""
        return Priors(self.statements[:1] * 2, self._seconds)

    def at(self, values: Values) -> "Priors":
        """Return the priors with those of a model's `values` that concern them."""
        if not among(values, self.parameters):
            return self
        statements = []
        with time_limit(min(self._seconds, READING_SECONDS), "reading the values"):
            for statement in self.statements:
                own = among(values, [symbol.name for symbol in statement.parameters])
                statements.append(statement.subs(read_values(own, statement.parameters)))
        return Priors(statements, self._seconds)

    @cached_property
    def _exact(self) -> dict[PriorStatement, ExactPrior]:
        return {statement: ExactPrior(statement) for statement in self.statements}

    def _sides(self) -> list[ExactPrior]:
        return [self._exact[statement] for statement in self.statements]

    def _prior(self, statement: PriorStatement, rank: int, index: int) -> AnyPrior:
        if statement.communities:
            return Communities(rank, index)
        if (statement, index) not in self._scalars:
            with working(self._seconds, "integrating the prior"):
                self._scalars[statement, index] = ScalarPrior(compile_prior(self._exact[statement], index))
        scalar = self._scalars[statement, index]
        return scalar if rank == 1 else Independent(scalar, rank)

    def signal(self, rank: int, index: int, aspect: float) -> Signal:
        """Return the law of the signal in numbers."""
        if names := list(self.parameters):
            raise InputError(
                f"Numbers are needed here, but the prior's {names[0]} has no value. "
                f"Give one with subs({names[0]}=...), or --set {names[0]}=VALUE."
            )
        if (key := (rank, index, aspect)) not in self._signals:
            self._signals[key] = Signal([self._prior(statement, rank, index) for statement in self.statements], aspect)
        return self._signals[key]

    def tells_atoms_apart(self, rank: int, index: int) -> bool:
        """Whether the rows' prior is made of atoms, each with its own x**index."""
        atoms = self.signal(rank, index, 1.0).priors[0].atoms
        return atoms is not None and nearest_atom(tensor_power(atoms[:1], index), atoms, index) is not None

    def warnings(self, rank: int, index: int) -> list[str]:
        """Return what makes the problem trivial, or takes it outside the theory."""
        with working(self._seconds, "integrating the prior"):
            return caveats(self._sides(), rank, index)

    def second_moment(self, symbols: Sequence[sp.Symbol]) -> tuple[sp.Expr, list[sp.Basic]]:
        """Return the rows' E x² exactly, and what binds its parameters. A name among `symbols` takes that one."""
        statement, named = self.statements[0], self.parameters | {symbol.name: symbol for symbol in symbols}
        with working(self._seconds, "integrating the prior"):
            moment = self._exact[statement].moment(2)
        moment, *constraints = (
            e.xreplace({s: named[s.name] for s in e.free_symbols}) for e in (moment, *statement.constraints)
        )
        return moment, [one for one in constraints if one.free_symbols and one.free_symbols <= moment.free_symbols]

    def strongest(self, rank: int, index: int) -> sp.Expr:
        """Return the greatest eigenvalue of the rows' E φφᵀ times that of the columns', exactly."""
        with working(self._seconds, "integrating the prior"):
            product = greatest_eigenvalues(self._sides(), rank, index)
        return product.xreplace({symbol: self.parameters[symbol.name] for symbol in product.free_symbols})
