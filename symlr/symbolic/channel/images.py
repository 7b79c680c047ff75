"""The image of a density under a map as one exact object, however many branches the map has.

A map with many turns has many cells, and its score, written cell by cell, fills pages. `fisher.concise` then returns

    score(y) = Pushforward(h, φ r_n, y) / Pushforward(h, φ, y),    Pushforward(h, f, y) = Σ f(u)/|h'(u)| over h(u) = y,

and the information as an `OutputIntegral` of such terms. These objects are short because they leave the branches
unlisted. They hold no reference to the derivation: to be evaluated they list the branches afresh, as a channel does.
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
from symlr.symbolic.channel.branches import MonotonePart, continuous_strata
from symlr.symbolic.channel.density import breaks_of, modes_of
from symlr.symbolic.channel.pushforward import translate_peaks
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.channel.taylor import Taylor
from symlr.symbolic.maps.cells import absolute_slope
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
        """Find the cell that holds the output, and evaluate its formula at the output's first preimage."""
        h, f, output = self.args
        level = Probe().value(output)
        for stratum, (image,), _, probe in _listed_cells(h, f):
            if probe.value(stratum.lo) <= level < probe.value(stratum.hi):
                preimage = probe.at(stratum.preimages[z], y, level)
                return probe.at(image, z, preimage)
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
        images = sorted(self.function.atoms(Pushforward), key=sp.default_sort_key)
        maps = {image.args[0] for image in images}
        if len(maps) != 1 or any(image.args[2] != output for image in images):
            raise UndecidedError("The images must be those of one map, at the variable of integration.")
        densities = [image.args[1] for image in images]
        shares = []
        for cell in _listed_cells(maps.pop(), *densities):
            # ∫ F(y) dy = ∫ F(h(z)) |h'(z)| dz, which is the mass of a stratum with that weight.
            in_z = dict(zip(images, cell.images, strict=True)) | {output: cell.stratum.output}
            integrand = replace_free(self.function, in_z) * cell.jacobian
            part = _between_outputs(replace(cell.stratum, weight=integrand), lo, hi, cell.probe)
            if part is not None:
                shares += part.expect([sp.S.One], cell.probe, max(15, mp.dps - 6))
        return mp.fsum(shares)


OutputIntegral.__name__ = Integral.__name__  # for printing; pickling goes by the qualified name


class _ListedCell(NamedTuple):
    """An interval of y on which the images are smooth. Its formulas are in z, the first preimage."""

    stratum: Stratum  # gives the interval, the map and the preimage
    images: list[sp.Expr]  # of each density
    jacobian: sp.Expr  # |dy/dz|
    probe: Probe  # knows where the integrals and the sums have their mass


@lru_cache(maxsize=16)  # sympy evaluates each factor of a product twice, and users ask for many values of y
def _listed_cells(h: sp.Lambda, *functions: sp.Lambda) -> list[_ListedCell]:
    """List the branches of a map, and push some densities through them. The densities may have either sign."""
    formula, probe = _in_z(h), Probe()
    densities = _on_common_pieces([_in_z(f) for f in functions], probe)  # so that all get the same cells
    support = densities[0]
    if not support:
        return []
    probe = probe.with_mass(modes_of([piece for pieces in densities for piece in pieces], z, probe))
    parts = partition(formula, support[0].lo, support[-1].hi, breaks_of(support, probe), probe)
    probe = probe.with_mass(sum_peaks=translate_peaks(parts, probe.peaks, probe))
    no_signal = Taylor(sp.S.Zero, probe)
    monotone = [MonotonePart(piece, translates, no_signal) for piece, translates in parts.monotone]
    strata_by_density = [continuous_strata(monotone, pieces, probe) for pieces in densities]
    cells = []
    for strata in zip(*strata_by_density, strict=True):
        first = strata[0]
        jacobian = absolute_slope(first.output, Piece(first.start, first.end, first.output), probe)
        images = [stratum.weight / jacobian for stratum in strata]  # a weight is a density in z, an image one in y
        cells.append(_ListedCell(first, images, jacobian, probe))
    return cells


def _in_z(function: sp.Lambda) -> sp.Expr:
    """Return the function's formula in z."""
    if function.has(sp.Float):  # a limit would then miss the end of its cell, where the density is singular
        raise UndecidedError("The map and the densities must be exact.")
    formula = function.expr
    if formula.has(sp.Derivative):  # a user has put a formula for an arbitrary function
        formula = formula.doit(integrals=False)
    return replace_free(formula, {function.variables[0]: z})


def _on_common_pieces(functions: Sequence[sp.Expr], probe: Probe) -> list[list[Piece]]:
    """Return the pieces of each function, on the intervals on which all are smooth and not all are zero.

    φ r_n may have kinks and zeros that φ lacks. Cut alike, the two give the same cells, which can be taken in pairs.
    """
    own_pieces = [smooth_pieces(Piece(-sp.oo, sp.oo, with_floors(f)), z, probe) for f in functions]
    breakpoints = breaks_of([piece for pieces in own_pieces for piece in pieces], probe)

    def formula_up_to(hi: sp.Expr, pieces: Sequence[Piece]) -> sp.Expr:
        return next(piece.formula for piece in pieces if probe.decide_order(hi, piece.hi) <= 0)

    common: list[list[Piece]] = [[] for _ in functions]
    for lo, hi in pairwise([-sp.oo, *breakpoints, sp.oo]):
        formulas = [formula_up_to(hi, pieces) for pieces in own_pieces]
        if any(formula != 0 for formula in formulas):
            for pieces, formula in zip(common, formulas, strict=True):
                pieces.append(Piece(lo, hi, formula))
    return common


def _between_outputs(stratum: Stratum, lo: sp.Expr, hi: sp.Expr, probe: Probe) -> Stratum | None:
    """Return the part of a stratum whose outputs lie between two limits, or None."""
    if probe.decide_order(lo, hi) > 0:
        raise UndecidedError("The limits must be in rising order.")
    if probe.decide_order(lo, stratum.hi) >= 0 or probe.decide_order(hi, stratum.lo) <= 0:
        return None
    rises = direction(Piece(stratum.start, stratum.end, stratum.output), z, probe) > 0
    at_lo, at_hi = (stratum.start, stratum.end) if rises else (stratum.end, stratum.start)
    if probe.decide_order(lo, stratum.lo) > 0:
        at_lo = replace_free(stratum.preimages[z], {y: lo})
    if probe.decide_order(hi, stratum.hi) < 0:
        at_hi = replace_free(stratum.preimages[z], {y: hi})
    if rises:
        return replace(stratum, start=at_lo, end=at_hi)
    return replace(stratum, start=at_hi, end=at_lo)
