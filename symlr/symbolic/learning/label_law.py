"""A teacher's labels sorted by kind: exact functions of the index, atoms, and those with a density."""

from dataclasses import dataclass, replace

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.symbols import w, y, z
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.channel.law import Atom
from symlr.symbolic.learning.label_density import STEP, Spread, within
from symlr.symbolic.learning.pieces import line_pieces
from symlr.symbolic.learning.teacher import ExactTeacher, with_likelihood
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.maps.zeros import linear_form
from symlr.symbolic.probe import Probe


@dataclass(frozen=True, eq=False)
class ExactLabelLaw:
    """Formulas in the label y and the index, which is written w. `teachers.protocols.LabelLaw` has the meanings."""

    teacher: ExactTeacher
    arcs: tuple[tuple[Piece, sp.Expr], ...] = ()  # each label with its probability
    atoms: tuple[Atom, ...] = ()
    spread: Spread | None = None
    segments: tuple[tuple[sp.Expr, ...], ...] = ()


def label_law(teacher: ExactTeacher) -> ExactLabelLaw:
    """Return the law of the label given the index."""
    if teacher.noise is not None:
        if form := linear_form(teacher.branches[0][1], z):
            return _of_added_noise(teacher, *form)
        teacher = replace(with_likelihood(teacher.statement), blur=teacher.blur)
    if teacher.labels:
        return ExactLabelLaw(teacher, atoms=tuple(Atom(label, chance) for chance, label in teacher.branches))
    probe = teacher.probe
    parts = [(piece, p) for p, label in teacher.branches for piece in line_pieces(label, w, probe, "The teacher")]
    flats = [part for part in parts if not part[0].formula.has(w)]
    arcs = tuple(part for part in parts if part not in flats)
    return ExactLabelLaw(teacher, arcs, _atoms(flats, probe), teacher.spread)


def _atoms(flats: list[tuple[Piece, sp.Expr]], probe: Probe) -> tuple[Atom, ...]:
    """Return one atom for each constant label, given the pieces that hold one and their probabilities."""

    def on(piece: Piece, value: sp.Expr) -> sp.Expr:
        return sp.Piecewise((value, (w >= piece.lo) & (w < piece.hi)), (0, True))

    return tuple(
        Atom(label, sp.Add(*(on(piece, chance) for piece, chance in flats if not probe.compare(piece.formula, label))))
        for label in probe.ordered([piece.formula for piece, _ in flats])
    )


def _of_added_noise(teacher: ExactTeacher, scale: sp.Expr, location: sp.Expr) -> ExactLabelLaw:
    """Return the law of y = location(w) + scale(w)·z."""
    noise, probe = teacher.noise, teacher.probe
    assert noise is not None
    law, pieces = noise.law, line_pieces(location, w, probe, "The teacher")
    density = replace_free(noise.everywhere, {z: (y - location) / scale}) / sp.Abs(scale)
    flats = []
    for lo, hi, _ in (part for part in line_pieces(scale, w, probe, "The teacher") if part.formula == 0):
        overlaps = (Piece(max(lo, a), min(hi, b), label) for a, b, label in pieces)
        flats += [(piece, sp.S.One) for piece in overlaps if piece.lo < piece.hi]
    if any(piece.formula.has(w) for piece, _ in flats):
        raise UndecidedError("This teacher's labels vary with w both where they have noise and where they have none.")
    segments = []
    if law.name == "normal" and not scale.has(w):
        mean, variance = scale * law.arguments[0], (scale * law.arguments[1]) ** 2
        lines = [(lo, hi, f.diff(w), f.xreplace({w: sp.S.Zero}) + mean, variance) for lo, hi, f in pieces]
        segments = [] if any(line[2].has(w) for line in lines) else lines
    values = [sp.Float(float(centre)) + sp.Float(float(width)) * STEP for centre, width in noise.peaks] or [STEP]
    guides = tuple(location + scale * within(value, law) for value in values)
    spread = Spread(Piece(-sp.oo, sp.oo, density), False, guides, tuple(location + scale * b for b in noise.breaks))
    return ExactLabelLaw(teacher, (), _atoms(flats, probe), spread, tuple(segments))
