"""The proximal map of a loss and its force, as formulas: equations (31) and (30) of Loureiro et al.

They are h = argmin (t − ω)²/(2v) + ℓ(y, t) and f = (h − ω)/v = −ℓ'(h).
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import sympy as sp

from symlr.language.loss import h
from symlr.language.symbols import y
from symlr.symbolic.algebra.implicit import Preimage, replace_free
from symlr.symbolic.algebra.tidy import factored, multiply_out, tidy
from symlr.symbolic.learning.loss import ConvexFunction, ExactLoss
from symlr.symbolic.maps.inverse import explicit_inverse
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

omega = sp.Dummy("omega", dummy_index=11, real=True)  # dummies, since a parameter may bear either name
v = sp.Dummy("v", dummy_index=12, positive=True)


class ProximalBranch(NamedTuple):
    """The proximal point and the force for ω up to `end`. Where no formula exists, `point` is None."""

    end: sp.Expr
    point: sp.Expr | None
    force: sp.Expr  # in ω or, if there is no formula for the point, in h
    piece: Piece


class ProximalCase(NamedTuple):
    """The branches, in order of ω, and the kinks in h, for the labels that meet a condition."""

    labels: sp.Basic
    kinks: tuple[sp.Expr, ...]
    branches: tuple[ProximalBranch, ...]


def proximal_cases(loss: ExactLoss) -> list[ProximalCase]:
    """Return the proximal map for each kind of label."""
    if loss.residual:
        (shape,) = loss.shapes.values()
        return [_case(sp.true, _moved(shape), loss.probe.extended({y: sp.Rational(1, 3)}))]

    def labels(key: sp.Expr) -> sp.Basic:
        if loss.listed or key == 0:
            return sp.Eq(y, key)
        return y > 0 if key > 0 else y < 0

    return [_case(labels(key), shape, loss.probe.extended({y: key * 7 / 10})) for key, shape in loss.shapes.items()]


def lettered(parameters: Iterable[sp.Symbol]) -> dict[sp.Symbol, sp.Symbol]:
    """Return the symbols that stand for ω and v in results. Where a parameter has the name, it gains a zero."""
    taken, result = {parameter.name for parameter in parameters}, {}
    for dummy in (omega, v):
        name = next(name for name in (dummy.name + "0" * k for k in count()) if name not in taken)
        result[dummy] = sp.Symbol(name, **dummy.assumptions0)
    return result


def as_expressions(cases: list[ProximalCase]) -> tuple[sp.Expr, sp.Expr]:
    """Return the proximal point and the force in y, ω and v; a point with no formula is a `Preimage`."""
    points, forces = [], []
    for case in cases:
        for end, point, force, piece in case.branches:
            root = Preimage.of(h - v * force, h, omega, piece.lo, piece.hi) if point is None else point
            condition = case.labels & (sp.true if end is sp.oo else omega <= end)
            points.append((root, condition))
            forces.append((replace_free(force, {h: root}), condition))
    return sp.Piecewise(*points), sp.Piecewise(*forces)


def kinks_as_expressions(cases: list[ProximalCase]) -> list[sp.Expr]:
    """Return the first kink, the second and so on, each as a function of y on the labels that have so many."""
    kinks = []
    for i in range(max(len(case.kinks) for case in cases)):
        kinks.append(sp.Piecewise(*((case.kinks[i], case.labels) for case in cases if i < len(case.kinks))))
    return kinks


def _moved(shape: ConvexFunction) -> ConvexFunction:
    """Return the shape of a loss in h − y at any label, from its shape at y = 0."""
    pieces = tuple(Piece(p.lo + y, p.hi + y, p.formula.xreplace({h: h - y})) for p in shape.pieces)
    pieces = (pieces[0]._replace(lo=-sp.oo), *pieces[1:])
    pieces = (*pieces[:-1], pieces[-1]._replace(hi=sp.oo))
    return ConvexFunction(pieces, tuple(tidy(slope).xreplace({h: h - y}) for slope in shape.slopes), shape.jumps)


def _case(labels: sp.Basic, shape: ConvexFunction, probe: Probe) -> ProximalCase:
    return ProximalCase(labels, shape.kinks, tuple(_branches(shape, probe)))


def _branches(shape: ConvexFunction, probe: Probe) -> Iterator[ProximalBranch]:
    for piece, slope, jump in zip(shape.pieces, shape.slopes, (*shape.jumps, None), strict=True):
        end = sp.oo if jump is None else piece.hi + v * jump[0]
        point = _solved(slope, piece, probe)
        yield ProximalBranch(end, point, -_plainest(slope) if point is None else tidy((point - omega) / v), piece)
        if jump is not None and jump[0] != jump[1]:  # a corner holds the point over a whole interval of ω
            yield ProximalBranch(piece.hi + v * jump[1], piece.hi, (piece.hi - omega) / v, piece)


def _plainest(slope: sp.Expr) -> sp.Expr:
    """Return the slope as it is or factored, whichever is shorter to write."""
    return min((factored(slope), slope), key=lambda form: len(str(form)))


def _solved(slope: sp.Expr, piece: Piece, probe: Probe) -> sp.Expr | None:
    """Solve h + v ℓ'(h) = ω on a piece, where ℓ' is constant, linear or exponential, or has an explicit inverse."""
    level, varying = multiply_out(slope).as_independent(h, as_Add=True)
    target = omega - v * level
    if varying == 0:
        return target
    if not (rate := varying.diff(h)).has(h):
        return tidy(target / (1 + v * rate))
    if not (rate := tidy(varying.diff(h) / varying)).has(h):
        return target - sp.LambertW(v * rate * varying.xreplace({h: target})) / rate
    # The branch that is found at one v must be the one that is found at the others.
    found = set()
    for value in (sp.Rational(1, 97), sp.Rational(9, 7), sp.Integer(89)):
        there = probe.extended({v: value})
        points = [piece.inside(there, fraction) for fraction in (0.41, 0.02, 0.97)]
        found.add(explicit_inverse(h + v * slope, h, omega, points, there))
    return found.pop() if len(found) == 1 else None
