"""The image of a density under a map as one exact object, however many branches the map has.

Such an object is short because it leaves the branches unlisted. To be evaluated it lists them, as a channel does.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import y, z
from symlr.precise.context import Real, mp
from symlr.precise.nodes import BOUND
from symlr.symbolic.algebra.implicit import Integral, Unevaluated, replace_free
from symlr.symbolic.channel.branches import Slope, continuous_strata
from symlr.symbolic.channel.density import breaks_of, modes_of
from symlr.symbolic.channel.pushforward import likely_copies
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.channel.taylor import Taylor
from symlr.symbolic.maps.cells import steepness
from symlr.symbolic.maps.partition import partition
from symlr.symbolic.maps.smooth import Piece, direction, smooth_pieces, with_floors
from symlr.symbolic.probe import Probe


class Pushforward(Unevaluated):
    """``Pushforward(Lambda(u, h), Lambda(u, f), y)`` is the sum of f(u)/|h'(u)| over every u with h(u) = y.

    >>> Pushforward.of(z**2, sp.exp(-z**2), z, sp.S.One).evalf(6)  # exp(-1)/2 from each of two roots
    0.367879
    """

    is_commutative = True
    is_real = True

    @classmethod
    def of(cls, h: sp.Expr, f: sp.Expr, variable: sp.Symbol, value: sp.Expr) -> "Pushforward":
        """Return the image at `value` of the density f, both h and f being written in `variable`."""
        return cls(*(sp.Lambda(BOUND, replace_free(e, {variable: BOUND})) for e in (h, f)), value)

    def _value(self) -> Real:
        level = Probe().value(self.args[2])
        for stratum, (image,), _, probe in _cells(*self.args[:2]):
            if probe.value(stratum.lo) <= level < probe.value(stratum.hi):
                return probe.at(image, z, probe.at(stratum.preimages[z], y, level))
        return mp.zero


class OutputIntegral(Integral):
    """An integral over the outputs of a map, whose integrand holds `Pushforward` densities.

    Each cell is integrated in z, as a stratum is: in y the densities are singular, and whole tails can lie within a
    rounding error of an end.
    """

    def doit(self, **hints: object) -> "OutputIntegral":
        """Return the integral as it is: sympy knows no rule for it."""
        return self

    def _value(self) -> Real:
        ((output, lo, hi),) = self.limits
        images, shares = sorted(self.function.atoms(Pushforward), key=sp.default_sort_key), []
        maps = {image.args[0] for image in images}
        if len(maps) != 1 or any(image.args[2] != output for image in images):
            raise UndecidedError("The images must be those of one map, at the variable of integration.")
        for stratum, values, stretch, probe in _cells(*maps, *(image.args[1] for image in images)):
            in_z = dict(zip(images, values, strict=True)) | {output: stratum.output}
            integrand = replace_free(self.function, in_z) * stretch
            if part := _within(replace(stratum, weight=integrand), lo, hi, probe):
                shares += part.expect([sp.S.One], probe, max(15, mp.dps - 6))
        return mp.fsum(shares)


OutputIntegral.__name__ = Integral.__name__  # for printing; pickling goes by the qualified name


class _ListedCell(NamedTuple):
    """An interval of y on which the images are smooth. Its formulas are in z, the first preimage."""

    stratum: Stratum
    images: list[sp.Expr]
    stretch: sp.Expr  # |dy/dz|
    probe: Probe


@lru_cache(maxsize=16)  # sympy evaluates each factor of a product twice, and users ask for many values of y
def _cells(function: sp.Lambda, *originals: sp.Lambda) -> list[_ListedCell]:
    """List the branches of a map, and carry some densities through them."""
    h, probe, cells = _in_z(function), Probe(), []
    densities = _on_common_pieces([_in_z(f) for f in originals], probe)
    if not (support := densities[0]):
        return []
    probe = probe.with_mass(modes_of([piece for pieces in densities for piece in pieces], z, probe))
    parts = partition(h, support[0].lo, support[-1].hi, breaks_of(support, probe), probe)
    probe = probe.with_mass(steps=likely_copies(parts, probe.peaks, probe))
    slopes = [Slope(piece, copies, Taylor(sp.S.Zero, probe)) for piece, copies in parts.slopes]
    for strata in zip(*(continuous_strata(slopes, pieces, probe) for pieces in densities), strict=True):
        first = strata[0]
        stretch = steepness(first.output, Piece(first.start, first.end, first.output), probe)
        cells.append(_ListedCell(first, [stratum.weight / stretch for stratum in strata], stretch, probe))
    return cells


def _in_z(function: sp.Lambda) -> sp.Expr:
    """Return the function's formula in z."""
    if function.has(sp.Float):  # a limit would then miss the end of its cell, where the density is singular
        raise UndecidedError("The map and the densities must be exact.")
    return replace_free(function.expr, {function.variables[0]: z})


def _on_common_pieces(functions: Sequence[sp.Expr], probe: Probe) -> list[list[Piece]]:
    """Return each function on the intervals on which all are smooth, and not all are zero."""
    smooth = [smooth_pieces(Piece(-sp.oo, sp.oo, with_floors(f)), z, probe) for f in functions]
    ends = [-sp.oo, *breaks_of([piece for pieces in smooth for piece in pieces], probe), sp.oo]
    common: list[list[Piece]] = [[] for _ in functions]
    for lo, hi in pairwise(ends):
        formulas = [next(p.formula for p in pieces if probe.compare(hi, p.hi) <= 0) for pieces in smooth]
        if any(formula != 0 for formula in formulas):
            for pieces, formula in zip(common, formulas, strict=True):
                pieces.append(Piece(lo, hi, formula))
    return common


def _within(stratum: Stratum, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> Stratum | None:
    """Return the part of a stratum whose outputs lie between two limits."""
    if probe.compare(lo, hi) > 0:
        raise UndecidedError("The limits must be in rising order.")
    if probe.compare(lo, stratum.hi) >= 0 or probe.compare(hi, stratum.lo) <= 0:
        return None
    sense = direction(Piece(stratum.start, stratum.end, stratum.output), z, probe)
    ends = [stratum.start, stratum.end][::sense]
    if probe.compare(lo, stratum.lo) > 0:
        ends[0] = replace_free(stratum.preimages[z], {y: lo})
    if probe.compare(hi, stratum.hi) < 0:
        ends[1] = replace_free(stratum.preimages[z], {y: hi})
    start, end = ends[::sense]
    return replace(stratum, start=start, end=end)
