"""What an expression needs beside its variables: its parameters' values, and where its sums and integrals have mass.

Quadrature finds nothing at a narrow peak that it is not told of. For Y = |Z + w| with Z ~ normal(50, 1/10), an
integral over z must be told to look near 50, on a scale of 1/10. The engine knows this from the noise. A formula that
a user evaluates comes with no such knowledge, and `Scope.guessed` reads the peaks from the formula itself.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import floor

import sympy as sp

from symlr.precise.context import Real, mp
from symlr.precise.quadrature import Peak

Known = dict[Hashable, tuple[Real, float]]  # for each `Evaluation.setting`: a value, and the bits that it lost


@dataclass(frozen=True, eq=False)
class Scope:
    """The setting in which expressions are evaluated."""

    values: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)  # of the free parameters
    peaks: Sequence[Peak] = ()  # where integrands have their mass
    sum_peaks: Sequence[Peak] = ()  # the same for sums, in the index of summation
    constants: dict[Hashable, Known] = field(default_factory=dict)  # the constant sums and integrals met so far

    def known(self, constant: sp.Sum | sp.Integral) -> Known:
        """Return the store for a constant's values, such as a normalising integral's, which all functions share."""
        # Scopes that are copied from this one share the dictionary, so the key holds all that the value depends on.
        values = frozenset(self.values.items()) if constant.free_symbols else None
        return self.constants.setdefault((constant, values, tuple(self.peaks), tuple(self.sum_peaks)), {})

    @classmethod
    def guessed(cls, expression: sp.Expr) -> "Scope":
        """Return the scope that an expression with no parameters suggests: a peak at the zero of each linear part.

        >>> z = sp.Symbol("z")
        >>> scope = Scope.guessed(sp.Integral(sp.exp(-((z - 50) ** 2)), (z, -sp.oo, sp.oo)))
        >>> [float(peak.centre) for peak in scope.peaks]
        [0.0, 50.0]
        """
        centres, sum_centres = _zeros_of_linear_parts(expression)
        if jumps := _jumps_of_terms(expression):
            sum_centres = (sum_centres or {0.0}) | jumps
        return cls(peaks=_unit_peaks(centres), sum_peaks=_unit_peaks(sum_centres))


def _jumps_of_terms(expression: sp.Expr) -> set[float]:
    """Return the indices at which an indicator such as n > 50, or floor(n/50), first jumps.

    The terms before that may all be zero, which would end the sum too early.
    """
    jumps = set()
    for total in expression.atoms(sp.Sum):
        breaks = [relation.lhs - relation.rhs for relation in total.function.atoms(sp.Rel)]
        breaks += [step.args[0] - 1 for step in total.function.atoms(sp.floor)]
        for function in breaks:
            for constant, slopes in _linear_parts(function, {total.variables[0]}):
                jumps.add(-constant / slopes[total.variables[0]])
    return jumps


def _unit_peaks(centres: set[float]) -> list[Peak]:
    return [Peak(mp.mpf(centre), mp.one) for centre in sorted(centres)]


def _zeros_of_linear_parts(expression: sp.Expr) -> tuple[set[float], set[float]]:
    """Return the likely centres for the variables of integration, and those for the indices of summation.

    A part a*z + b*n + c can hold both, as z + 2*pi*n - 50 does in a sum over periods. It then places n first, with z at
    an end of its range, and z for each of the four whole numbers around that n.
    """
    starts = _finite_ends(expression)
    indices = {index for total in expression.atoms(sp.Sum) for index in total.variables}
    centres, sum_centres = {0.0}, set()
    for c, coefficients in _linear_parts(expression, {*starts, *indices}):
        integrated = [variable for variable in coefficients if variable not in indices]
        summed = [variable for variable in coefficients if variable in indices]
        if len(integrated) > 1 or len(summed) > 1:
            continue  # the zeros form a line, and mark no one place
        constants = [c]
        if summed:
            b = coefficients[summed[0]]
            n = -(c + sum(coefficients[z] * starts[z] for z in integrated)) / b
            sum_centres.add(n)
            constants = [c + b * (floor(n) + j) for j in (-1, 0, 1, 2)]
        if integrated:
            a = coefficients[integrated[0]]
            centres |= {-constant / a for constant in constants}
    return centres, sum_centres


def _finite_ends(expression: sp.Expr) -> dict[sp.Symbol, float]:
    """Return, for each variable of integration, the first finite end of its range, or else zero."""
    starts = {}
    for integral in expression.atoms(sp.Integral):
        for variable, *ends in integral.limits:
            finite = [float(end) for end in ends if end.is_number and end.is_finite]
            starts[variable] = finite[0] if finite else 0.0
    return starts


def _linear_parts(expression: sp.Expr, bound: set[sp.Symbol]) -> Iterator[tuple[float, dict[sp.Symbol, float]]]:
    """Yield the constant and the coefficients of each sum of terms that is linear in the bound variables alone."""
    for part in expression.atoms(sp.Add):
        variables = part.free_symbols
        if not variables or not variables <= bound or not part.is_polynomial(*variables) or part.has(sp.Lambda):
            continue
        constant = part.xreplace(dict.fromkeys(variables, sp.S.Zero))
        slopes = {variable: part.diff(variable) for variable in variables}
        is_linear = all(e.is_number and e.is_real for e in (constant, *slopes.values()))
        if is_linear and all(slopes.values()):
            yield float(constant), {variable: float(slope) for variable, slope in slopes.items()}
