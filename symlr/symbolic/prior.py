"""A prior's exact moments, and what they and its support imply."""

from functools import cached_property

import sympy as sp

from symlr.errors import InputError, IrregularChannelError
from symlr.language.ambiguity import undeclared
from symlr.language.prior import PriorStatement
from symlr.language.symbols import x
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.tidy import tidy
from symlr.symbolic.channel.density import Density, divergent_end, integral_over
from symlr.symbolic.closed.sums import polynomial_mean
from symlr.symbolic.probe import Probe, admissible_points


class ExactPrior:
    """The law of x. Its formulas hold the free parameters; decisions are taken at one admissible point."""

    def __init__(self, statement: PriorStatement) -> None:
        if name := undeclared(statement.parameters):
            raise InputError(
                f"{name} in the prior could be a variable or a constant. If it is a draw, write its law in its place, "
                f"as normal(0, 1). If it is a constant, rename it or give it a value, as with --set {name}=1."
            )
        self.statement = statement
        self.slab = statement.slab if statement.share != 0 else None
        self.atoms = [(value, probability) for value, probability in statement.atoms if probability != 0]
        probabilities = [p > 0 for p in (*(p for _, p in self.atoms), statement.share) if p.free_symbols]
        self._point = Probe(next(admissible_points(statement.parameters, [*statement.constraints, *probabilities])))
        if self.slab is None and self._point.decide_sign(statement.share):
            raise InputError(f"The prior's probabilities sum to {1 - statement.share}, not to 1.")
        if self.slab and self.slab.discrete and not self.slab.name:
            raise InputError("Give a discrete prior as a named law or as atoms, such as {-1: 1/5, 2: 4/5}.")
        self._moments: dict[int, sp.Expr] = {}

    @property
    def probe(self) -> Probe:
        """The point at which decisions are taken, which knows where the continuous part has its mass."""
        return self.density.probe if self.slab and not self.slab.discrete else self._point

    @cached_property
    def density(self) -> Density:
        """The continuous part."""
        assert self.slab is not None
        try:
            return Density(self.slab, self._point, "The prior")
        except IrregularChannelError as error:  # the fault is the prior's, not the channel's
            raise InputError(str(error)) from None

    @property
    def is_bounded(self) -> bool:
        """Whether |x| has a greatest value."""
        if self.slab is None:
            return True
        parts = [self.slab] if self.slab.discrete else self.density.pieces
        return not any(part.lo.is_infinite or part.hi.is_infinite for part in parts)

    def moment(self, order: int) -> sp.Expr:
        """Return E x**order, refusing one that is infinite. A moment that vanishes is literally zero."""
        if order not in self._moments:
            total = sp.Add(*(probability * value**order for value, probability in self.atoms))
            if self.slab:
                total += self.statement.share * self._slab_moment(order)
            if not total.free_symbols and total.is_algebraic:
                total = sp.expand(total)
            self._moments[order] = sp.S.Zero if order % 2 and self._vanishes(total, order) else tidy(total)
        return self._moments[order]

    def _vanishes(self, total: sp.Expr, order: int) -> bool:
        if is_closed(total):
            return self.probe.value(total) == 0  # the precision rises for as long as terms cancel
        return abs(self.probe.value(total)) < 1e-18 * self.probe.value(self.moment(2 * order)) ** 0.5

    def _slab_moment(self, order: int) -> sp.Expr:
        assert self.slab is not None
        if self.slab.discrete:
            loc, scale = self.statement.placing
            return polynomial_mean((loc + scale * x) ** order, self.slab)
        density, terms = self.density, []
        for piece in density.pieces:
            weighted = piece._replace(formula=piece.formula * x**order)
            if divergent_end(weighted, x, density.peaks, self.probe) is not None:
                raise InputError(
                    f"The prior has no finite moment of order {order}, which the theory needs. Bound it with "
                    "prior_support, or give it lighter tails."
                )
            terms.append(integral_over(weighted.formula, piece, x, density.peaks, self.probe))
        return sp.Add(*terms)

    def is_constant(self, index: int) -> bool:
        """Whether x**index takes one value only."""
        return not self.slab and all(
            self.probe.decide_order(v**index, self.atoms[0][0] ** index) == 0 for v, _ in self.atoms
        )
