"""The proximal map of a loss and its force, as formulas: equations (31) and (30) of Loureiro et al.

    h = argmin_s (s − ω)²/(2v) + ℓ(y, s)        f = (h − ω)/v = −ℓ'(h)

A *kink* is a point at which the loss changes its formula, and a *corner* is a kink at which its slope jumps.
Where the loss is smooth, h solves h + v ℓ'(h) = ω. At a corner h₀, where the slope jumps from a to b, h stays at h₀ for
all ω from h₀ + va to h₀ + vb. So each piece and each corner of the loss gives one branch of the map, on an
interval of ω.

For the hinge loss at y = 1, h is ω + v up to ω = 1 − v, then 1 up to ω = 1, and then ω. (sympy prints ω and v
with an underscore, since they are dummies.)

>>> from symlr.language.loss import read_loss
>>> from symlr.symbolic.learning.loss import derive_loss
>>> _, case = proximal_cases(derive_loss(read_loss("hinge"), [sp.Integer(-1), sp.Integer(1)]))
>>> [(branch.point, branch.end) for branch in case.branches]
[(_omega + _v, 1 - _v), (1, 1), (_omega, oo)]
"""

from collections.abc import Iterable
from typing import NamedTuple

import sympy as sp

from symlr.language.loss import h
from symlr.language.symbols import y
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.algebra.tidy import factored, multiply_out, tidy
from symlr.symbolic.learning.loss import ORDINARY_LABEL, ConvexFunction, ExactLoss
from symlr.symbolic.maps.inverse import explicit_inverse
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

omega = sp.Dummy("omega", dummy_index=11, real=True)  # dummies, since a parameter may bear either name
v = sp.Dummy("v", dummy_index=12, positive=True)

_TRIED_V = (sp.Rational(1, 97), sp.Rational(9, 7), sp.Integer(89))  # a formula for h must hold at all of these
_TRIED_PLACES = (0.41, 0.02, 0.97)  # and at these fractions of its piece: inside, and near both ends


class ProximalBranch(NamedTuple):
    """The proximal map on one interval of ω, which starts where the branch before it ends."""

    end: sp.Expr  # of that interval
    point: sp.Expr | None  # h, or None if it has no formula, as under the logistic loss
    force: sp.Expr  # f: in ω, or in h if that has no formula
    piece: Piece  # of the loss, which holds h


class ProximalCase(NamedTuple):
    """The proximal map for one kind of label."""

    labels: sp.Basic  # the condition on y that those labels meet
    kinks: tuple[sp.Expr, ...]  # of the loss, in h
    branches: tuple[ProximalBranch, ...]  # in order of ω


def proximal_cases(loss: ExactLoss) -> list[ProximalCase]:
    """Return the proximal map for each kind of label.

    `loss.shapes` holds the loss as a function of h, for each kind. A `residual` loss depends on h − y alone, and has
    one shape. Otherwise the key is the label itself, if the labels are `listed`, and else the sign of y.
    """
    if loss.residual:
        (shape,) = loss.shapes.values()
        return [_case(sp.true, _at_any_label(shape), loss.probe.extended({y: ORDINARY_LABEL}))]
    cases = []
    for key, shape in loss.shapes.items():
        if loss.listed or key == 0:
            labels = sp.Eq(y, key)
        elif key > 0:  # which is then a sign
            labels = y > 0
        else:
            labels = y < 0
        cases.append(_case(labels, shape, loss.probe.extended({y: key * ORDINARY_LABEL})))
    return cases


def lettered(parameters: Iterable[sp.Symbol]) -> dict[sp.Symbol, sp.Symbol]:
    """Return the symbols that stand for ω and v in results. If a parameter is called v, then v becomes v0."""
    taken, letters = {parameter.name for parameter in parameters}, {}
    for dummy in (omega, v):
        name = dummy.name
        while name in taken:
            name += "0"
        letters[dummy] = sp.Symbol(name, **dummy.assumptions0)
    return letters


def as_expressions(cases: list[ProximalCase]) -> tuple[sp.Expr, sp.Expr]:
    """Return the proximal point and the force in y, ω and v. A point with no formula is a `Preimage`."""
    points, forces = [], []
    for case in cases:
        for end, point, force, piece in case.branches:
            # h − v f is h + v ℓ'(h).
            root = Preimage.of(h - v * force, h, omega, piece.lo, piece.hi) if point is None else point
            condition = case.labels if end is sp.oo else case.labels & (omega <= end)
            points.append((root, condition))
            forces.append((replace_free(force, {h: root}), condition))
    return sp.Piecewise(*points), sp.Piecewise(*forces)


def kinks_as_expressions(cases: list[ProximalCase]) -> list[sp.Expr]:
    """Return the first kink, the second and so on, each as a function of y on the labels that have so many."""
    kinks = []
    for i in range(max(len(case.kinks) for case in cases)):
        kinks.append(sp.Piecewise(*((case.kinks[i], case.labels) for case in cases if i < len(case.kinks))))
    return kinks


def _at_any_label(shape: ConvexFunction) -> ConvexFunction:
    """Return the shape of a loss in h − y, from its shape at y = 0."""
    ends, shift = [-sp.oo, *(kink + y for kink in shape.kinks), sp.oo], {h: h - y}
    pieces = [Piece(ends[i], ends[i + 1], piece.formula.xreplace(shift)) for i, piece in enumerate(shape.pieces)]
    return ConvexFunction(tuple(pieces), tuple(tidy(slope).xreplace(shift) for slope in shape.slopes), shape.jumps)


def _case(labels: sp.Basic, shape: ConvexFunction, probe: Probe) -> ProximalCase:
    """Return a branch for each piece, followed by one for the corner at its upper end if there is one."""
    branches = []
    for piece, slope, (below, above) in zip(shape.pieces[:-1], shape.slopes[:-1], shape.jumps, strict=True):
        kink = piece.hi
        branches.append(_smooth_branch(kink + v * below, piece, slope, probe))
        if below != above:
            branches.append(ProximalBranch(kink + v * above, kink, (kink - omega) / v, piece))
    branches.append(_smooth_branch(sp.oo, shape.pieces[-1], shape.slopes[-1], probe))
    return ProximalCase(labels, shape.kinks, tuple(branches))


def _smooth_branch(end: sp.Expr, piece: Piece, slope: sp.Expr, probe: Probe) -> ProximalBranch:
    point = _solved(slope, piece, probe)
    if point is None:  # then the force is −ℓ'(h), as it stands or factored, whichever is shorter to write
        return ProximalBranch(end, None, -min(factored(slope), slope, key=lambda form: len(str(form))), piece)
    return ProximalBranch(end, point, tidy((point - omega) / v), piece)


def _solved(slope: sp.Expr, piece: Piece, probe: Probe) -> sp.Expr | None:
    """Solve h + v ℓ'(h) = ω on a piece, or return None.

    With ℓ' = c + r(h) and t = ω − vc, that is h + v r(h) = t:

    | r(h) | h | loss |
    |---|---|---|
    | 0 | t | hinge |
    | kh | t/(1 + vk) | square |
    | A exp(kh) | t − W(vk r(t))/k, with Lambert's W | exp(−yh) |
    """
    constant, varying = multiply_out(slope).as_independent(h, as_Add=True)
    target = omega - v * constant
    if varying == 0:
        return target
    rate = varying.diff(h)
    if not rate.has(h):
        return tidy(target / (1 + v * rate))
    rate = tidy(rate / varying)
    if not rate.has(h):
        return target - sp.LambertW(v * rate * varying.xreplace({h: target})) / rate
    # Otherwise invert the left side, as for a cubic loss. Which root is right must not depend on v.
    found = set()
    for value in _TRIED_V:
        there = probe.extended({v: value})
        points = [piece.inside(there, fraction) for fraction in _TRIED_PLACES]
        found.add(explicit_inverse(h + v * slope, h, omega, points, there))
    return found.pop() if len(found) == 1 else None
