"""The Hellinger check for a law that holds integrals, whose values in doubles cannot show a tiny signal."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from symlr.language.symbols import w, y
from symlr.precise.context import Real
from symlr.precise.doubles import Doubles
from symlr.protocols import Array
from symlr.symbolic.channel.build import ChannelModel
from symlr.symbolic.channel.law import Cases
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.channel.taylor import TINY
from symlr.symbolic.fisher.checks import HELLINGER_TOLERANCE, Check
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

_SHARES = np.arange(3, 10) / 9  # of the largest signal: a polynomial through so many is taken back to w = 0
_CHANGES = (1e-2, 1e-4, 1e-1, 1e-6)  # sizes of S w^k that are tried, from between rounding and curvature
_NEGLIGIBLE = 1e-8  # a node with this share of the heaviest one's probability is left out
_DENSITY_TOLERANCE = 1e-10


def extrapolated_checks(
    model: ChannelModel, index: int, scores: Sequence[sp.Expr], information: Real
) -> tuple[Check, Check]:
    """Compare the score with the limit of 2 (√(p(y|w)/p(y|0)) - 1)/w^k, and p(y|0) with the limit of p(y|w)."""
    nodes = [_nodes(stratum, score, model.probe) for stratum, score in zip(model.strata, scores, strict=True)]
    norm = sum(chance @ score**2 for _, chance, score, _ in nodes)
    residuals, mismatch = [], 0.0
    for change in _CHANGES:
        remainders = np.zeros(2)
        for i, side in enumerate((1, -1)):
            for stratum, (outputs, chance, score, log_null) in zip(model.strata, nodes, strict=True):
                limits, at_rest = _limits(model, stratum, outputs, index, side * _signal(change, index, information))
                remainders[i] += chance @ (limits - score) ** 2
                mismatch = max(mismatch, np.nan_to_num(np.abs(at_rest - log_null), nan=np.inf).max(initial=0))
        residuals.append(np.nan_to_num(np.sqrt(remainders.max() / norm), nan=np.inf))
        if residuals[-1] <= HELLINGER_TOLERANCE:
            break
    return Check.within(min(residuals), HELLINGER_TOLERANCE), Check.within(mismatch, _DENSITY_TOLERANCE)


def extrapolated_scores(
    model: ChannelModel, stratum: Stratum, outputs: Array, index: int, information: Real
) -> Iterator[Array]:
    """Yield that limit at some outputs of a stratum, for each size of signal that is worth trying."""
    for change in _CHANGES:
        yield _limits(model, stratum, outputs, index, _signal(change, index, information))[0]


def _signal(change: float, index: int, information: Real) -> float:
    """Return the w at which S w^k is typically of this size."""
    return (change / float(information) ** 0.5) ** (1 / index)


def _limits(model: ChannelModel, stratum: Stratum, outputs: Array, index: int, largest: float) -> tuple[Array, Array]:
    """Return the limit of the quotient from signals up to the `largest`, which may be negative, and log p(y|0)."""
    beside = TINY if largest > 0 else -TINY
    signals = largest * np.r_[0, _SHARES]
    formula = _formula_on(stratum, model.law_at(beside).cases, model.probe.extended({w: beside}))
    found = Doubles.within(model.probe, {y: outputs, w: signals[:, None]})(formula)
    at_rest, *moved = found.log_modulus + np.zeros((len(signals), len(outputs)))
    with np.errstate(all="ignore"):
        quotients = 2 * np.expm1((moved - at_rest) / 2) / signals[1:, None] ** index
        return np.linalg.inv(np.vander(_SHARES, increasing=True))[0] @ quotients, at_rest


def _nodes(stratum: Stratum, score: sp.Expr, probe: Probe) -> Array:
    """Return rows of outputs over the bulk, of the probabilities that they stand for, of scores and of log p(y|0)."""
    points, lengths = np.array(stratum.nodes(probe), float).T
    along = Doubles.within(probe, {stratum.coordinate: points})
    slope = sp.S.One if stratum.discrete else stratum.output.diff(stratum.coordinate)
    outputs, weights, slopes, _ = np.broadcast_arrays(
        *(along(e).plain for e in (stratum.output, stratum.weight, slope)), points
    )
    kept = weights * lengths > _NEGLIGIBLE * np.nanmax(weights * lengths)
    scores = Doubles.within(probe, {y: outputs[kept]})(score).plain + np.zeros(kept.sum())
    return np.array([outputs[kept], (weights * lengths)[kept], scores, np.log(weights[kept] / np.abs(slopes[kept]))])


def _formula_on(stratum: Stratum, cases: Cases, beside: Probe) -> sp.Expr:
    """Return the case of p(y|w) that covers the stratum, or zero if none does."""
    if stratum.is_atom:
        found = (mass for value, mass in cases.atoms if not beside.value(value - stratum.lo))
    elif stratum.discrete:
        found = (s.formula for s in cases.lattices if (s.value, s.first) == (stratum.output, stratum.start))
    else:
        point = Piece(stratum.lo, stratum.hi, y).inside(beside)
        found = (f for lo, hi, f in cases.pieces if beside.value(lo) < point < beside.value(hi))
    return next(found, sp.S.Zero)
