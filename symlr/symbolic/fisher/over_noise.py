"""A second way to write a mean for a channel Y = h(U): as an integral over the noise, with no preimages in it.

With q(u|w) the density of U, the coefficient of wⁿ in E f(Y) is ∫ f(h(u)) ∂ⁿq/∂wⁿ du / n!. Under the channel
(z + w)³ - 3(z + w) with normal noise, f = y and n = 3 give ∫ (u³ - 3u)² φ(u) du / 6 = 1. Over the outputs, the same
mean is an integral of an average over three preimages, which no rule closes.
"""

from copy import copy
from dataclasses import replace

import sympy as sp

from symlr.language.symbols import parameters_of, w, y, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import tidy
from symlr.symbolic.channel.taylor import TINY, at_zero
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.integrands import SCORE, TYPED, Integrands, order_of, ratio_term, smooth_parts
from symlr.symbolic.maps.smooth import with_floors


def over_noise(at: Integrands, term: sp.Expr) -> tuple[Derivation, list[sp.Expr]] | None:
    """Return a law whose strata are intervals of the noise, and a function on each, with the same mean as the term.

    The term must be a function of y, or that times a `ratio_term`. The result is None if it is not, or if no output
    has several preimages, so that nothing would be gained.
    """
    derivation, channel = at.derivation, at.derivation.model.affine
    if channel is None or not any(stratum.transitions for stratum in derivation.strata):
        return None
    if with_floors(channel.h).has(sp.floor) or any(s == SCORE or order_of(s) for s in parameters_of(at.formula)):
        return None
    order = max((order_of(symbol) or 0 for symbol in parameters_of(term)), default=0)
    factor = sp.cancel(term / ratio_term(order, derivation.index))
    if parameters_of(factor):
        return None
    outer = replace_free(factor, {TYPED: replace_free(at.formula, {y: channel.h})})
    law, functions = copy(derivation), []
    law.strata = []
    for lo, hi, density in channel.noise.pieces:
        moved = replace_free(density, {z: channel.zeta}) * channel.zeta.diff(z)  # q(u|w)
        derivative = at_zero(moved.diff(w, order), at.probe.extended({w: TINY}))
        ratio = tidy(derivative / density) / sp.factorial(order)
        interval = replace(derivation.strata[0], coordinate=z, start=lo, end=hi, weight=density, output=channel.h)
        interval = replace(interval, peaks=channel.noise.peaks, transitions={}, discrete=False)
        for part, smooth in smooth_parts(interval, outer, at.probe):
            law.strata.append(part)
            functions.append(smooth * ratio)
    return law, functions
