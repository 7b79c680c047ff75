"""A loss ℓ(y, h) as a function of the score h: its smooth pieces, its kinks, and the proof that it is convex.

The theory of ensembles holds for convex losses, and the proximal map is solved piece by piece. A function is convex if
ℓ'' ≥ 0 on each piece, and if at each kink it is continuous and its slope does not fall.

The hinge loss at y = 1 has one kink, at h = 1, where its slope rises from −1 to 0:

>>> from symlr.language.loss import read_loss
>>> hinge = derive_loss(read_loss("hinge"), [sp.Integer(-1), sp.Integer(1)]).shapes[1]
>>> hinge.kinks, hinge.slopes, hinge.jumps
((1,), (-1, 0), ((-1, 0),))
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.loss import LossStatement, h, score
from symlr.language.symbols import parameters_of, y
from symlr.precise.context import mp
from symlr.symbolic.algebra.tidy import multiply_out, reduced
from symlr.symbolic.learning.pieces import line_pieces, require_settled
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.maps.linear import linear_parts
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.maps.smooth import Piece, cut
from symlr.symbolic.maps.zeros import zeros
from symlr.symbolic.probe import Probe, admissible_points

ORDINARY_LABEL = sp.Rational(7, 10)  # the size of a real label at which signs are read off: not 0, 1 or 1/2

_SIZE = sp.Symbol("|y|", positive=True)  # no formula can name it
_SIZES = (sp.Rational(7, 10), sp.Rational(1, 53), sp.Rational(41, 3))  # of a real label, at which shapes are compared
_MOST_CENTRES = 8  # places about which the curvature is sampled, which bounds the time for a long formula
_OFFSETS = [side * 3.0**-k for side, k in product((-1, 1), range(8))]  # from each of them, down to 1/2000


@dataclass(frozen=True)
class ConvexFunction:
    """A convex function of h. It is smooth on each piece, and its slope may jump at the kinks between them."""

    pieces: tuple[Piece, ...]
    slopes: tuple[sp.Expr, ...]  # the derivative on each piece
    jumps: tuple[tuple[sp.Expr, sp.Expr], ...]  # the slopes just below and just above each kink

    @property
    def kinks(self) -> tuple[sp.Expr, ...]:
        """The scores at which the formula changes."""
        return tuple(piece.hi for piece in self.pieces[:-1])

    @property
    def has_corner(self) -> bool:
        """Whether the slope jumps somewhere. It does for the hinge loss, but not at the kinks of Huber's."""
        return any(below != above for below, above in self.jumps)

    def reflected(self) -> "ConvexFunction":
        """Return the function of −h."""
        return ConvexFunction(
            tuple(Piece(-hi, -lo, formula.xreplace({h: -h})) for lo, hi, formula in self.pieces[::-1]),
            tuple(-slope.xreplace({h: -h}) for slope in self.slopes[::-1]),
            tuple((-above, -below) for below, above in self.jumps[::-1]),
        )

    def replaced(self, values: dict[sp.Symbol, sp.Expr]) -> "ConvexFunction":
        """Return the function with symbols other than h replaced."""
        return ConvexFunction(
            tuple(Piece(*(e.xreplace(values) for e in piece)) for piece in self.pieces),
            tuple(slope.xreplace(values) for slope in self.slopes),
            tuple((below.xreplace(values), above.xreplace(values)) for below, above in self.jumps),
        )


@dataclass(frozen=True, eq=False)
class ExactLoss:
    """A loss, and its *shape* for each kind of label: the convex function of h that it is there.

    | loss | keys of `shapes` | example |
    |---|---|---|
    | `residual` | 0 alone: the shape at any other label is this one, shifted | Huber's |
    | else, with `listed` labels | the labels | the hinge loss, for -1 and 1 |
    | else | the signs of the labels; each shape holds y | exp(h) − yh, for real labels |
    """

    formula: sp.Expr
    shapes: dict[sp.Expr, ConvexFunction]
    residual: bool  # whether it depends on h − y alone
    listed: bool  # whether the teacher has finitely many labels
    mirrored: bool  # whether turning the signs of both y and h leaves it as it is
    probe: Probe  # the values of the parameters at which the shapes were found


def derive_loss(
    statement: LossStatement,
    labels: Sequence[sp.Expr],
    signs: Sequence[int] = (-1, 0, 1),
    constraints: Sequence[sp.Basic] = (),
) -> ExactLoss:
    """Analyse the loss for the listed `labels` or, if there are none, for all real labels with these `signs`."""
    formula, parameters = statement.formula, statement.parameters
    probe = Probe(next(admissible_points(parameters_of(*parameters, *constraints), constraints)))
    if statement.needs_signs and set(labels) != {-1, 1}:
        raise InputError(
            f"The {statement.name} loss is for labels -1 and 1, which this teacher does not give. "
            "Use a teacher such as sign(w), or type the loss as a formula."
        )
    residual = is_residual(statement)
    mirrored = formula.xreplace({y: -y, h: -h}) == formula

    def shape_at(label: sp.Expr) -> ConvexFunction:
        return shape_of(formula.xreplace({y: label}), probe, f"at y = {label}")

    try:
        if residual:
            shapes = {sp.S.Zero: shape_at(sp.S.Zero)}
        elif mirrored and set(labels) == {-1, 1}:
            shape = shape_at(sp.S.One)
            shapes = {sp.S.NegativeOne: shape.reflected(), sp.S.One: shape}
        elif labels:
            shapes = {label: shape_at(label) for label in labels}
        else:
            shapes = {sp.Integer(sign): _shape_for_sign(formula, sign, probe) for sign in signs}
    except InputError:
        # It may be convex at other values of the parameters than the probe's. Then asking for them is the better error.
        require_settled(probe, parameters, constraints, "the loss")
        raise
    require_settled(probe, parameters, constraints, "the loss")
    return ExactLoss(formula, shapes, residual, bool(labels), mirrored, probe)


def is_residual(statement: LossStatement) -> bool:
    """Whether the loss depends on the label only through its differences from the scores.

    It does if y cancels once it is added to every score. Only polynomials are multiplied out for that, which is cheap.
    """
    scores = [score(k + 1) for k in range(statement.coupled)] or [h]
    shifted = statement.formula.xreplace({one: one + y for one in scores})
    return not shifted.replace(lambda e: e.is_Add and e.has(y) and e.is_polynomial(y, h), multiply_out).has(y)


def _shape_for_sign(formula: sp.Expr, sign: int, probe: Probe) -> ConvexFunction:
    """Return the one shape that the loss has for all real labels of this sign.

    The size of the label is treated as a parameter. A small, a middling and a large one must give the same formulas.
    """
    signed, sizes = formula.xreplace({y: sign * _SIZE}), _SIZES if sign else _SIZES[:1]
    found = {shape_of(signed, probe.extended({_SIZE: size}), f"at y = {sign * size}") for size in sizes}
    if len(found) > 1:
        raise UndecidedError(
            "The kinks of the loss change their order with the size of the label, which symlr follows only for "
            "teachers with finitely many labels."
        )
    return found.pop().replaced({_SIZE: sign * y})


def shape_of(formula: sp.Expr, probe: Probe, where: str) -> ConvexFunction:
    """Return the shape of a function of h, refusing one that is not convex. `where` ends the message."""
    if formula.has(sp.nan, sp.zoo):
        raise InputError(f"The loss is undefined {where}.")
    if any(part.has(h) for part in formula.atoms(sp.floor, sp.ceiling, sp.Mod)):
        raise _not_convex(f"it jumps {where}")
    pieces: list[Piece] = []
    for piece in line_pieces(formula, h, probe, f"{where.capitalize()} the loss"):
        # One polynomial on both sides of a switch has no kink there. Another formula may: h**(4/3) does at 0.
        if pieces and pieces[-1].formula == piece.formula and piece.formula.is_polynomial(h):
            pieces[-1] = pieces[-1]._replace(hi=piece.hi)
        else:
            pieces.append(piece)
    slopes = [piece.formula.diff(h) for piece in pieces]
    for piece, slope in zip(pieces, slopes, strict=True):
        _require_curved_up(piece._replace(formula=slope.diff(h)), probe, where)
    jumps = [_slopes_at_kink(left, right, probe, where) for left, right in pairwise(pieces)]
    return ConvexFunction(tuple(pieces), tuple(slopes), tuple(jumps))


def _slopes_at_kink(left: Piece, right: Piece, probe: Probe, where: str) -> tuple[sp.Expr, sp.Expr]:
    """Return the slopes on both sides of the kink between two pieces, refusing one that no convex function has."""
    kink = left.hi
    before, after = limit(left.formula, h, kink, -1, probe), limit(right.formula, h, kink, 1, probe)
    below, above = limit(left.formula.diff(h), h, kink, -1, probe), limit(right.formula.diff(h), h, kink, 1, probe)
    if any(e.is_infinite for e in (before, after, below, above)) or probe.decide_sign(reduced(after - before)):
        raise _not_convex(f"it jumps or has a cusp at h = {kink}, {where}")
    rise = probe.decide_sign(reduced(above - below))
    if rise < 0:
        raise _not_convex(f"its slope falls at h = {kink}, {where}")
    if rise == 0:  # one expression for both, by which `has_corner` knows that they are equal
        return below, below
    return below, above


def _require_curved_up(second_derivative: Piece, probe: Probe, where: str) -> None:
    """Refuse a piece on which ℓ'' is negative somewhere. Unless sympy knows its sign, try it between its zeros."""
    lo, hi, curvature = second_derivative
    if curvature.is_nonnegative:
        return
    curvature = reduced(curvature)
    if curvature.is_nonnegative:
        return
    try:
        parts = cut(second_derivative, zeros(curvature, h, lo, hi, probe, touching=False))
    except EndlessError:
        raise _not_convex(f"its curvature keeps changing sign, {where}") from None
    points = [float(part.inside(probe)) for part in parts] + _narrow_dips(second_derivative, curvature, probe)
    for point in points:
        if probe.decide_sign(curvature.xreplace({h: sp.Rational(point)})) < 0:
            raise _not_convex(f"it curves downwards at h = {point:.3g}, {where}")


def _narrow_dips(piece: Piece, curvature: sp.Expr, probe: Probe) -> list[float]:
    """Return points near the centre of a term at which the curvature is negative.

    A search for zeros can step over the dip of h² − exp(−10⁴(h − 3)²). This looks closely about h = 3.
    """
    centres = {float(probe.value(-shift / rate)) for rate, shift in linear_parts(piece.formula, h)}
    points = [centre + offset for centre, offset in product(sorted(centres)[:_MOST_CENTRES], _OFFSETS)]
    lo, hi, value = probe.value(piece.lo), probe.value(piece.hi), probe.function([curvature], h)
    return [point for point in points if lo < point < hi and value(mp.mpf(point))[0] < 0]


def _not_convex(fault: str) -> InputError:
    return InputError(f"The loss is not convex in the score: {fault}. The theory holds for convex losses only.")
