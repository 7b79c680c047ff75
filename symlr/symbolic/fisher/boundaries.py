"""Where a mean diverges, read from the poles of its closed form and confirmed on the tails of its integrand.

A closed form runs on past the values at which its integral converges. Under exponential(r), E exp(t y) = r/(r - t)
holds only for t < r. The boundary is a pole or a branch point of the formula, so each of those is a candidate. A
candidate is kept if the mean diverges on one side of it, and is finite on no sample of that side.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import parameters_of
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.probe import ParameterValues, admissible_points, admits

_SAMPLES = 30  # of the parameters at large
_BASES = 3  # of those samples, from which each boundary is also approached
_BESIDE = (sp.Rational(49, 50), sp.Rational(51, 50))  # factors on a parameter's value at a boundary


class Boundaries(NamedTuple):
    """What the samples showed."""

    margins: list[sp.Expr]  # the mean diverges where one of these is not positive
    is_complete: bool  # whether they account for every sample at which it does


def boundaries(
    law: Derivation, bound: Sequence[sp.Expr], formulas: Sequence[sp.Expr], known: Sequence[sp.Basic]
) -> Boundaries:
    """Return the boundaries of the closed `formulas`, where the inequalities `known` hold.

    `bound` bounds their integrands on each stratum of the `law`, and has a finite mean at its probe.
    """
    candidates = list(dict.fromkeys(_candidates(law, formulas)))
    finite: list[set[sp.Expr]] = []  # for each sample of that kind, the candidates that it has passed
    divergent: list[set[sp.Expr]] = []
    for point in _samples(law, candidates, [*law.statement.constraints, *known]) if candidates else ():
        probe = law.probe.extended(point)
        passed = {margin for margin in candidates if not probe.value(margin) > 0}
        with suppress(UndecidedError):
            (divergent if law.diverges(bound, probe) else finite).append(passed)
    open_cases, margins = divergent, []
    for margin in candidates:
        if any(margin in passed for passed in open_cases) and not any(margin in passed for passed in finite):
            margins.append(margin)
            open_cases = [passed for passed in open_cases if margin not in passed]
    return Boundaries(margins, is_complete=bool(margins) and not open_cases)


def _candidates(law: Derivation, formulas: Sequence[sp.Expr]) -> Iterator[sp.Expr]:
    """Yield each quantity at whose zero a formula is singular, with the sign that makes it positive at the probe."""
    closed = sp.Tuple(*filter(is_closed, formulas))
    singular = [call.args[0] for call in closed.atoms(sp.gamma, sp.log)]
    singular += [power.base for power in closed.atoms(sp.Pow) if not (power.exp.is_Integer and power.exp > 0)]
    for quantity in sp.ordered(singular):
        for factor in sp.Mul.make_args(quantity):
            if factor.is_Add and parameters_of(factor) and not (factor.is_positive or factor.is_negative):
                primitive = factor.as_content_primitive()[1]
                yield primitive if law.probe.value(primitive) > 0 else -primitive


def _samples(law: Derivation, margins: Sequence[sp.Expr], constraints: Sequence[sp.Basic]) -> Iterator[ParameterValues]:
    """Yield admissible points: some at large, and some on both sides of each boundary."""
    points = list(islice(admissible_points(law.statement.parameters, constraints), _SAMPLES))
    yield from points
    for margin in margins:
        for symbol in parameters_of(margin):
            if symbol.is_integer or not (form := linear_form(margin, symbol)):
                continue
            for base in points[:_BASES]:
                zero = (-form[1] / form[0]).xreplace(base).evalf()
                beside = [{**base, symbol: sp.Rational(zero) * factor} for factor in _BESIDE] if zero.is_Float else []
                yield from (point for point in beside if admits(point, constraints))
