"""What follows from an information matrix I: its inverse, its determinant, and the information left on one parameter.

    I⁻¹              the Cramér–Rao bound on the covariance of an unbiased estimator, from one observation
    1/(I⁻¹)_aa       the information on θ_a when the other parameters are unknown
    √det I           Jeffreys' prior, up to a constant

For normal(mu, s), I = diag(1/s², 2/s²), so Jeffreys' prior is √2/s². For normal(a + b, 1) the two scores are equal and
I is singular: a step along (1, -1) does not change the law. Which scores depend on which is decided in numbers, and
each formula is checked against the same computation in numbers.
"""

from collections.abc import Sequence
from functools import cached_property

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of
from symlr.precise.context import Real, mp
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.tidy import size, tidy
from symlr.symbolic.parametric.matrix import MatrixDerivation

# A score counts as a combination of others if they leave less than this share of its variance. Quadrature cannot
# tell a smaller share from none, and a closed form is evaluated to more digits.
_UNEXPLAINED = {"quadrature": 1e-10, "closed form": 1e-40}
_CLOSED_DIGITS = 60
_AGREEMENT = 1e-20  # between a formula in the entries and the same arithmetic on their values, relative to its terms
_FOR_FACTORS = 2  # operations by which a product, such as p²(1 - p), may be longer than a sum and still be preferred
_WORTH_TIDYING = 250  # operations in a formula; past this, algebra is slow and makes it longer


class Inversion:
    """The linear algebra of one matrix, in formulas and in numbers. Parameters are given by their positions."""

    def __init__(self, derived: MatrixDerivation) -> None:
        self._matrix, self._probe = derived.matrix, derived.probe
        self._all = list(range(self._matrix.rows))
        route = "closed form" if is_closed(self._matrix) else "quadrature"
        self._unexplained = _UNEXPLAINED[route]
        self.numbers = mp.matrix(self._matrix.rows)  # the matrix at the probe
        with mp.workdps(_CLOSED_DIGITS):
            for (a, b), by_quadrature in derived.moments.entries.items():
                entry = self._matrix[a, b]
                self.numbers[a, b] = self.numbers[b, a] = (
                    self._probe.function([entry])()[0] if is_closed(entry) else by_quadrature
                )
        self.independent = self._independent_among(self._all)

    @property
    def is_singular(self) -> bool:
        """Whether some score is a linear combination of the others."""
        return self.independent != self._all

    def _independent_among(self, candidates: Sequence[int]) -> list[int]:
        """Return the parameters whose scores are not combinations of those before them."""
        chosen: list[int] = []
        for a in candidates:
            if self._adds_to(chosen, a):
                chosen.append(a)
        return chosen

    def _adds_to(self, others: list[int], a: int) -> bool:
        left = self._minor_value([*others, a], [*others, a]) / self._minor_value(others, others)
        return bool(left > self._unexplained * self.numbers[a, a] > 0)

    def _minor_value(self, rows: Sequence[int], columns: Sequence[int]) -> Real:
        """Return the determinant of a part of the matrix, at the probe."""
        if not rows:
            return mp.one
        with mp.workdps(2 * _CLOSED_DIGITS):  # mpmath calls a matrix singular by its precision, whatever the units
            return mp.det(mp.matrix([[self.numbers[a, b] for b in columns] for a in rows]))

    def _minor(self, rows: Sequence[int], columns: Sequence[int]) -> sp.Expr:
        """Return the same as a formula, expanded along its first row so that the entries stay whole."""
        if not rows:
            return sp.S.One
        first, *rest = rows
        total = sp.S.Zero
        for j, column in enumerate(columns):
            if self._matrix[first, column] != 0:
                others = [b for b in columns if b != column]
                total += (-1) ** j * self._matrix[first, column] * self._minor(rest, others)
        return self._tidied(total)

    def _tidied(self, formula: sp.Expr) -> sp.Expr:
        """Return a shorter equal form, if there is one and it has the same value."""
        if size(formula) > _WORTH_TIDYING:
            return formula
        shorter = tidy(formula)
        if formula.is_Mul and size(formula) <= size(shorter) + _FOR_FACTORS:
            shorter = formula
        shorter = polished(shorter, self._probe)
        if is_closed(formula):
            with mp.workdps(_CLOSED_DIGITS):
                before, after = self._probe.function([formula, shorter])()
            if not abs(before - after) <= _AGREEMENT * abs(before):
                raise UndecidedError("A formula in the entries failed its check, so it is not returned.")
        return shorter

    @cached_property
    def determinant(self) -> sp.Expr:
        """The determinant of I."""
        return sp.S.Zero if self.is_singular else self._minor(self._all, self._all)

    @cached_property
    def jeffreys(self) -> sp.Expr:
        """√det I. Even powers of a positive parameter, such as a scale, come out of the root."""
        outside, inside = sp.S.One, sp.S.One
        for factor in sp.Mul.make_args(self.determinant):
            base, exponent = factor.as_base_exp()
            if exponent.is_even and base.is_positive:
                outside *= base ** (exponent / 2)
            else:
                inside *= factor
        return outside * _one_root(inside)

    @cached_property
    def inverse(self) -> sp.Matrix:
        """I⁻¹, as cofactors over the determinant. The matrix must not be singular."""
        inverse = sp.zeros(len(self._all))
        for block in self._blocks():
            determinant = self._minor(block, block)
            for i, a in enumerate(block):
                for j, b in enumerate(block[i:], start=i):
                    cofactor = self._minor([c for c in block if c != a], [c for c in block if c != b])
                    inverse[a, b] = inverse[b, a] = self._tidied((-1) ** (i + j) * cofactor / determinant)
        return inverse

    @cached_property
    def inverse_numbers(self) -> mp.matrix:
        """I⁻¹ at the probe."""
        with mp.workdps(2 * _CLOSED_DIGITS):
            return mp.inverse(self.numbers)

    def _blocks(self) -> list[list[int]]:
        """Return the groups of parameters that are orthogonal to each other, as a centre is to a scale."""
        return [sorted(block) for block in self._matrix.connected_components()]

    def efficient(self, a: int) -> sp.Expr:
        """Return the information on θ_a that is left beside the others: the variance of S_a that theirs do not explain.

        It is det I over the determinant without a. Orthogonal parameters drop out, and so do redundant ones.
        """
        block = next(block for block in self._blocks() if a in block)
        others = self._independent_among([b for b in block if b != a])
        if not self._adds_to(others, a):
            return sp.S.Zero
        return self._tidied(self._minor([a, *others], [a, *others]) / self._minor(others, others))

    @cached_property
    def null_directions(self) -> list[dict[int, sp.Expr]]:
        """A basis of the steps v with I v = 0, each by its components that are not zero.

        A dependent score is S_d = Σ λ_b S_b over the independent ones, and Cramer's rule gives each λ_b.
        """
        basis, directions = self.independent, []
        for d in self._all:
            if d in basis:
                continue
            direction = {d: sp.S.One}
            for b in basis:
                columns = [d if c == b else c for c in basis]
                coefficient = self._minor_value(basis, columns) / self._minor_value(basis, basis)
                if coefficient**2 * self.numbers[b, b] > self._unexplained * self.numbers[d, d]:
                    direction[b] = self._tidied(-self._minor(basis, columns) / self._minor(basis, basis))
            directions.append(dict(sorted(direction.items())))
        return directions


def _one_root(product: sp.Expr) -> sp.Expr:
    """Return the square root of a product as one root, in plain symbols: sympy would split off each positive factor."""
    plain = product.xreplace({symbol: sp.Symbol(symbol.name) for symbol in parameters_of(product)})
    numerator, denominator = plain.as_numer_denom()
    return 1 / sp.sqrt(denominator) if numerator == 1 else sp.sqrt(plain)
