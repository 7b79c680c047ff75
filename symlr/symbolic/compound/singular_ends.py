"""Measure y from an end of its range at which the density is infinite, so that doubles can come close to that end.

A density that holds an integral or a sum over a noise is evaluated in doubles. That of cos(Z + w) is a sum times
1/√(1 - y²), and no double lies between 1 - 1e-16 and 1. The mass there, about 1e-8, would be lost, and the infinite
value at y = 1 itself would pass for a divergence. In the coordinate x = y - 1 the factor is 1/√(-x² - 2x), and doubles
are as fine near x = 0 as need be.

>>> x = sp.Symbol("x", real=True)
>>> _in_distance(1 / sp.sqrt(1 - y**2), x + 1)
1/sqrt(-x**2 - 2*x)
"""

from collections.abc import Iterator

import numpy as np
import sympy as sp

from symlr.language.symbols import y
from symlr.precise.doubles import Doubles
from symlr.precise.integrands import is_singular_at
from symlr.precise.nodes import MarginalNode
from symlr.precise.quadrature import Peak
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import multiply_out
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.probe import Probe

_DISTANCE = sp.Dummy("x", dummy_index=7, real=True)  # y less an end of its range
_ROUNDING = 4 * np.finfo(float).eps  # relative to an end: nearer than this, doubles no longer follow the density
_NEGLIGIBLE = 1e-13  # a probability that may be lost: a tenth of what the check of the total mass allows


class _FromAnEnd(Stratum):
    """An interval of outputs whose coordinate is the distance of y from one of its ends. Its g_n are still in y."""

    def along(self, expression: sp.Expr) -> sp.Expr:
        """Return an expression in y as a function of the distance."""
        return _in_distance(expression, self.output)


def resolved_at_its_ends(stratum: Stratum, probe: Probe) -> Iterator[Stratum]:
    """Yield a stratum whose coordinate is y as it is, or else in one or two parts that doubles can integrate."""
    lo, hi = stratum.lo, stratum.hi
    if stratum.discrete or not (_is_unresolved(stratum, lo, 1, probe) or _is_unresolved(stratum, hi, -1, probe)):
        yield stratum
    elif hi.is_infinite:
        yield _measured_from(lo, stratum, lo, hi, probe)
    elif lo.is_infinite:
        yield _measured_from(hi, stratum, lo, hi, probe)
    else:  # a coordinate that is fine at one end is coarse at the other
        middle = (lo + hi) / 2
        yield _measured_from(lo, stratum, lo, middle, probe)
        yield _measured_from(hi, stratum, middle, hi, probe)


def _is_unresolved(stratum: Stratum, end: sp.Expr, inwards: int, probe: Probe) -> bool:
    """Whether the rounding of y matters at an end: doubles give an infinite density there, or miss some mass."""
    if end == 0 or end.is_infinite or not stratum.weight.has(MarginalNode):
        return False
    if not is_singular_at(_with_logarithms(stratum.weight), y, end):
        return False
    place = float(probe.value(end))
    gap = _ROUNDING * abs(place)
    at_end, close_by = Doubles.within(probe, {y: np.array([place, place + inwards * gap])})(stratum.weight).plain
    return bool(np.isinf(at_end) or close_by * gap > _NEGLIGIBLE)


def _measured_from(origin: sp.Expr, stratum: Stratum, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> Stratum:
    """Return the part of the stratum from y = `lo` to `hi`, with the coordinate y - `origin`."""
    output, offset = origin + _DISTANCE, probe.value(origin)
    return _FromAnEnd(
        coordinate=_DISTANCE,
        start=lo - origin,
        end=hi - origin,
        weight=_in_distance(stratum.weight, output),
        output=output,
        lo=lo,
        hi=hi,
        peaks=[Peak(centre - offset, width) for centre, width in stratum.peaks],
        g=stratum.g,
        preimages={_DISTANCE: y - origin},
    )


def _in_distance(expression: sp.Expr, output: sp.Expr) -> sp.Expr:
    """Put the `output` for y, and multiply out each polynomial in y under a power or a logarithm.

    Its constant term then cancels exactly, where in doubles it would take the digits of the rest with it.
    """
    expression = _with_logarithms(expression)
    arguments = {part.args[0] for part in expression.atoms(sp.Pow, sp.log)}
    polynomials = [e for e in arguments if e.is_Add and e.has(y) and e.is_polynomial(y)]
    return replace_free(expression, {y: output} | {e: multiply_out(e.xreplace({y: output})) for e in polynomials})


def _with_logarithms(expression: sp.Expr) -> sp.Expr:
    """Write out atanh, so that its singularities show."""
    return expression.replace(sp.atanh, lambda u: (sp.log(1 + u) - sp.log(1 - u)) / 2)
