"""The terms of a sum, gathered so that levels cancel exactly.

By the rule for erf, Φ(b) - Φ(a) has the terms side(b)/2, -side(a)/2, and two tails. The first two differ only in their
*weights*, which are fractions times signs. So they are gathered into one term with the weight (side(b) - side(a))/2,
which floats compute exactly: it is zero where both ends lie in one tail, and the two tails then keep every digit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from symlr.stable.expansion import multiply_out
from symlr.stable.exponential import EXPONENT_OF_ZERO, Exponential, modulus
from symlr.stable.nodes import Bracket, Select


class WeightedTerm(NamedTuple):
    """A term weight × number of a sum."""

    weight: sp.Expr  # a fraction times some `Side`s
    number: Exponential

    def times(self, other: "WeightedTerm") -> "WeightedTerm":
        """Return the product."""
        return WeightedTerm(self.weight * other.weight, self.number.times(other.number))


class Group(NamedTuple):
    """The terms that share an exponent: (Σ weight × factor) exp(exponent)."""

    weights: dict[sp.Expr, sp.Expr]  # by factor
    exponent: sp.Expr

    @property
    def parts(self) -> list[sp.Expr]:
        """Each weight × factor."""
        return [bracketed(weight) * factor for factor, weight in self.weights.items()]

    @property
    def effective_exponent(self) -> sp.Expr:
        """The exponent, or that of zero where every weight vanishes: a level that has cancelled is not the greatest."""
        weights = self.weights.values()
        if not all(weight.is_Add for weight in weights):
            return self.exponent
        return Select(-sp.Add(*map(modulus, weights)), EXPONENT_OF_ZERO, self.exponent)


def bracketed(e: sp.Expr) -> sp.Expr:
    """Return e as one number, which sympy will not merge with the terms of another sum."""
    return Bracket(e) if e.is_Add else e


def gathered(terms: Sequence[WeightedTerm]) -> list[Group]:
    """Group the terms by exponent, and add the weights of equal factors. What cancels for good is left out.

    The terms 1/2, side/2 and 3 exp(-x²) make two groups: the exponent 0 with the weight (1 + side)/2, and the exponent
    -x² with the weight 3. Exponents are compared once multiplied out, so (y + 1)² meets y² + 2y + 1.
    """
    groups: dict[sp.Expr, Group] = {}
    for weight, (factor, exponent) in terms:
        group = groups.setdefault(multiply_out(exponent), Group({}, exponent))
        coefficient, factor = factor.as_coeff_Mul(rational=True)
        group.weights[factor] = group.weights.get(factor, 0) + weight * coefficient
        if group.weights[factor] == 0:
            del group.weights[factor]
    return [group for group in groups.values() if group.weights]


def some_are_alike(terms: Sequence[WeightedTerm]) -> bool:
    """Whether two terms, or parts of their factors, differ only in their weights, and so may cancel exactly."""
    seen: set[tuple[sp.Expr, sp.Expr]] = set()
    for _, (factor, exponent) in terms:
        monomials = sp.Add.make_args(multiply_out(factor))
        own = {(monomial.as_coeff_Mul()[1], multiply_out(exponent)) for monomial in monomials}
        if seen & own:
            return True
        seen |= own
    return False
