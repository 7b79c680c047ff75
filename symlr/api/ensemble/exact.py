"""The exact results about an ensemble's activation and loss."""

from collections.abc import Callable
from typing import TypeAlias

import sympy as sp

from symlr.api.ensemble.parts import Parts
from symlr.ensemble.bagging import Bagging
from symlr.errors import InputError, SymlrError
from symlr.printing.latex.ensemble import equations
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.learning.activation import Activation
from symlr.symbolic.learning.proximal import ProximalCase, as_expressions, kinks_as_expressions, lettered
from symlr.symbolic.user_symbols import handed_over

Expressions: TypeAlias = "sp.Expr | list[Expressions]"  # a list over the learners, or over the kinks


class Symbolic:
    """The half of `Ensemble` that needs no numbers. With several activations or losses, each result is a list."""

    _parts: Parts
    _symbols: dict[str, sp.Symbol]
    _alike: bool
    _bagging: Bagging

    def _results(self, values: list[Expressions]) -> Expressions:
        letters = lettered(self._parts.parameters)

        def shown(value: Expressions) -> Expressions:
            if isinstance(value, list):
                return list(map(shown, value))
            return handed_over(replace_free(value, letters), self._symbols)

        with self._parts.working("writing the result"):
            return shown(values) if len(values) > 1 else shown(values[0])

    def _moments(self, moment: Callable[[Activation], sp.Expr]) -> Expressions:
        if not self._parts.activations:
            raise InputError("These features are given, so there is no activation.")
        return self._results([moment(activation) for activation in self._parts.activations])

    def _by_cases(self, written: Callable[[list[ProximalCase]], sp.Expr | list[sp.Expr]]) -> Expressions:
        cases = self._parts.cases
        with self._parts.working("writing the result"):
            return self._results(list(map(written, cases)))

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters, by name."""
        return {symbol.name: handed_over(symbol, self._symbols) for symbol in self._parts.parameters}

    @property
    def kappa0(self) -> Expressions:
        """κ0 = E φ(z), for a standard normal z."""
        return self._moments(lambda activation: activation.kappa0)

    @property
    def kappa1(self) -> Expressions:
        """κ1 = E z φ(z)."""
        return self._moments(lambda activation: activation.kappa1)

    @property
    def kappa_star(self) -> Expressions:
        """κ*, whose square is E φ(z)² − κ0² − κ1²."""
        return self._moments(lambda activation: sp.sqrt(activation.kappa_star_squared))

    @property
    def kinks(self) -> Expressions:
        """The scores at which the loss changes its formula, in rising order, as expressions in the label y."""
        return self._by_cases(kinks_as_expressions)

    @property
    def proximal(self) -> Expressions:
        """The h that minimises (h − ω)²/(2v) + ℓ(y, h), in the symbols y, omega and v: equation (31).

        Where no formula exists it is a ``Preimage``: the root h of h + v ℓ'(h) = ω, which ``evalf`` finds.
        """
        return self._by_cases(lambda cases: as_expressions(cases)[0])

    @property
    def force(self) -> Expressions:
        """The force (h − ω)/v = −ℓ'(h) at the proximal point h: equation (30)."""
        return self._by_cases(lambda cases: as_expressions(cases)[1])

    def _displays(self, environment: str) -> list[str]:
        parts = self._parts
        with parts.working("writing the equations"):
            drawn = self._bagging if self._bagging.is_random else None
            return equations(parts.channel.statement, parts.activations, parts.losses, self._alike, drawn, environment)

    def latex(self) -> str:
        """Return the moments, the proximal map, the force and the fixed-point equations, for amsmath and amssymb."""
        return "\n".join(self._displays("align*"))

    def _repr_latex_(self) -> str | None:
        try:
            return "\n".join(f"$${display}$$" for display in self._displays("aligned"))
        except SymlrError:  # a parameter needs a value first, and a notebook then shows the plain text
            return None
