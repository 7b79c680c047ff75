"""The law of the label given the teacher's field w, reduced to the form with the fewest integrals."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.channel import Statement
from symlr.language.laws import Distribution, named_law
from symlr.language.noises import holds
from symlr.language.symbols import w, y, z
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.density import Density
from symlr.symbolic.compound.alternatives import alternatives
from symlr.symbolic.compound.combining import Compound, as_compound, combined
from symlr.symbolic.learning.field_noise import without_blur
from symlr.symbolic.learning.label_density import LatticeError, Spread, breaks_in, of_likelihood, of_noises
from symlr.symbolic.learning.pieces import joined, line_pieces
from symlr.symbolic.learning.units import without_units
from symlr.symbolic.maps.smooth import SWITCHES, Piece, with_floors
from symlr.symbolic.maps.zeros import linear_form
from symlr.symbolic.probe import Probe, admissible_points

MAX_LABELS = 64  # each costs one integral in every average
_TRIED = 8  # values of a teacher's parameters, of both signs, at which its labels are compared
_LOCATION_SCALE = ("normal", "laplace", "logistic", "gumbel", "cauchy")
Outcome = tuple[sp.Expr, sp.Expr]  # a probability and a label, both functions of w


@dataclass(frozen=True, eq=False)
class ExactTeacher:
    """Labels as a function of the index, which is the field plus normal noise of variance `blur`.

    The index is written w. Each of `branches` gives a label with some probability. If `noise` is set, there is one
    branch, whose label also holds z. If `spread` is set, it has the probability that the branches leave.
    """

    statement: Statement  # in the index
    probe: Probe
    blur: sp.Expr
    branches: tuple[Outcome, ...]
    breaks: tuple[sp.Expr, ...] = ()  # values of the index at which a branch is not smooth
    stepped: bool = False  # whether every branch is constant between breaks
    noise: Density | None = None
    cuts: tuple[sp.Expr, ...] = ()  # values of z, in w, at which the label is not smooth
    spread: Spread | None = None
    units: tuple[sp.Expr, sp.Expr] = (sp.S.Zero, sp.S.One)  # the offset and the scale that turn counts into the labels

    @property
    def labels(self) -> tuple[sp.Expr, ...]:
        """The labels, if there are finitely many; else nothing."""
        values = tuple(label for _, label in self.branches)
        return () if self.spread or any(value.has(w, z) for value in values) else values


def derive_teacher(statement: Statement) -> ExactTeacher:
    """Analyse a channel as a teacher. The outcomes 0 and 1 of a `bernoulli` likelihood become the labels -1 and 1."""
    if statement.parameters:
        raise InputError(f"The teacher holds {statement.parameters[0]}: give it a value, with subs or --set.")
    if not any(expression.has(w) for expression in statement.expressions):
        raise InputError("The teacher does not depend on w: write it as in sign(w) or w + z/2.")
    try:
        return _in_the_index(statement)
    except LatticeError:
        offset, scale, counts = without_units(statement)
        return replace(_in_the_index(counts), units=(offset, scale))


def _in_the_index(statement: Statement) -> ExactTeacher:
    blur, rest = without_blur(_as_formula(statement))
    has_signs = rest.formula is None and rest.law.name == "bernoulli"
    rest = combined(rest)
    if has_signs and rest.formula is not None:
        rest = replace(rest, formula=2 * rest.formula - 1)
    try:
        teacher = _with_one_noise(rest, has_signs)
    except _NoShortcutError:
        teacher = with_likelihood(rest)
    except UndecidedError:
        if not blur:
            raise
        return with_likelihood(combined(statement))  # floor(w + z) has a likelihood, though floor has endless pieces
    return replace(teacher, blur=blur)


class _NoShortcutError(UndecidedError):
    """The teacher has none of the plain forms, so its likelihood must be worked out."""


def with_likelihood(statement: Statement) -> ExactTeacher:
    """Return any teacher, by way of p(y | w)."""
    probe = Probe()
    if statement.formula is None:
        breaks = breaks_in(statement.law.arguments or statement.expressions, probe)
        likelihood, probe = of_likelihood(statement.law, probe)
        return ExactTeacher(statement, probe, sp.S.Zero, (), breaks, spread=likelihood)
    branches, others = [], []
    for part in alternatives(as_compound(statement), probe):
        try:
            branches += _plain_branches(part, probe)
        except _NoShortcutError:
            others.append(part)
    atoms, spread, probe = of_noises(others, probe) if others else ((), None, probe)
    branches += [(mass, label) for label, mass in atoms]
    if spread is None and all(is_closed(chance) for chance, _ in branches):
        return _settled(statement, probe, branches)
    formulas = [*(e for branch in branches for e in branch), *statement.expressions]
    breaks = breaks_in([*formulas, *([spread.density.formula] if spread else [])], probe)
    return ExactTeacher(statement, probe, sp.S.Zero, tuple(branches), breaks, spread=spread)


def _plain_branches(part: Compound, probe: Probe) -> list[Outcome]:
    """Return the labels of an alternative that has no noise, or one that only crosses thresholds."""
    if not part.noises:
        return [(part.weight, part.formula)]
    law, *more = part.noises
    if more or law.discrete or holds(law, w) or part.weight.has(law.variable):
        raise _NoShortcutError
    formula, noise = part.formula.xreplace({law.variable: z}), Density(law.subs({law.variable: z}), probe, "The noise")
    return [(part.weight * chance, label) for chance, label in _thresholded(formula, noise)]


def _with_one_noise(statement: Statement, has_signs: bool) -> ExactTeacher:
    """Return a teacher with few outcomes, or with one noise at whose kinks a quadrature rule can be cut."""
    probe, law = Probe(), statement.law
    if statement.is_compound:
        raise _NoShortcutError
    if statement.formula is None:
        return _settled(statement, probe, _outcomes(law, has_signs))
    formula = with_floors(statement.formula)
    if not formula.has(z):
        return _settled(statement, probe, [(sp.S.One, formula)])
    if law.discrete:
        return _settled(statement, probe, [(p, formula.xreplace({z: k})) for p, k in _outcomes(law)])
    noise = Density(law, probe, "The noise density")
    probe = noise.probe
    if _only_crosses_thresholds(formula):
        return _settled(statement, probe, _thresholded(formula, noise))
    switches = formula.atoms(*SWITCHES)
    cuts = {_crossing(f)[0] for node in switches for f in _watched(node) if f.has(z)}
    alone = [piece for node in switches if not node.has(z) for piece in line_pieces(node, w, probe, "The teacher")]
    return ExactTeacher(
        statement, probe, sp.S.Zero, ((sp.S.One, formula),), _ends(alone, probe), False, noise, (*cuts,)
    )


def labels_in_general(statement: Statement) -> tuple[tuple[sp.Expr, ...], list[int]]:
    """Return the labels and the signs of a teacher with parameters. Labels that move with them count as real ones."""
    points, teachers = list(islice(admissible_points(statement.parameters, statement.constraints), _TRIED)), []
    for point in points:
        with suppress(InputError):  # the formula may be real for some values only
            teachers.append(derive_teacher(statement.subs(point)))
    teachers = teachers or [derive_teacher(statement.subs(points[0]))]
    labels = {teacher.labels for teacher in teachers}
    signs = sorted({sign for teacher in teachers for sign in signs_of(teacher)})
    are_fixed = len(teachers) > 1 and len(labels) == 1
    return labels.pop() if are_fixed else (), signs


def signs_of(teacher: ExactTeacher) -> list[int]:
    """Return the signs that the labels may have, so that a loss need be convex for those alone."""
    outputs, signs = [label for _, label in teacher.branches], [-1, 0, 1]
    if teacher.noise is not None and teacher.noise.law.lo.is_nonnegative:
        outputs = [label.xreplace({z: sp.Dummy(positive=True)}) for label in outputs]
    if teacher.spread is not None:
        outputs.append(sp.Dummy(nonnegative=teacher.spread.density.lo.is_nonnegative or None))
    if teacher.statement.formula is not None and teacher.statement.formula.is_nonnegative:
        outputs = [teacher.statement.formula]
    outputs = [teacher.units[0] + teacher.units[1] * label for label in outputs]
    for sign, ruled_out in ((-1, "is_nonnegative"), (0, "is_nonzero"), (1, "is_nonpositive")):
        if all(getattr(label, ruled_out) for label in outputs):
            signs.remove(sign)
    return signs


def _outcomes(law: Distribution, signs: bool = False) -> list[Outcome]:
    first, last = sp.ceiling(law.lo), sp.floor(law.hi)
    if not law.discrete or not (last - first).is_Integer or last - first >= MAX_LABELS:
        raise _NoShortcutError
    outcomes = map(sp.Integer, range(first, last + 1))
    return [(law.density.xreplace({law.variable: k}), 2 * k - 1 if signs else k) for k in outcomes]


def _as_formula(statement: Statement) -> Statement:
    """Write a likelihood that has a location and a scale as a formula."""
    law = statement.law
    if statement.formula is not None or statement.others or law.name not in _LOCATION_SCALE:
        return statement
    location, scale = law.arguments
    return Statement(location + scale * z, named_law(law.name, (sp.S.Zero, sp.S.One), z))


def _watched(node: sp.Basic) -> list[sp.Expr]:
    """Return the expressions at whose change of sign a switch changes its formula."""
    if isinstance(node, sp.floor | sp.Piecewise):
        raise _NoShortcutError
    if isinstance(node, sp.Max | sp.Min):
        return [a - b for i, a in enumerate(node.args) for b in node.args[:i]]
    return [node.args[0]]


def _crossing(f: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Return the z at which f changes sign, and its slope in z."""
    form = linear_form(f, z)
    if form is None:
        raise _NoShortcutError
    return -form[1] / form[0], form[0]


def _thresholds(formula: sp.Expr) -> set[sp.Expr]:
    return {node for node in formula.atoms(sp.sign, sp.Heaviside) if node.has(z)}


def _only_crosses_thresholds(formula: sp.Expr) -> bool:
    return not formula.xreplace({node: sp.Dummy() for node in _thresholds(formula)}).has(z)


def _thresholded(formula: sp.Expr, noise: Density) -> list[Outcome]:
    """Integrate out noise that acts only by falling above or below thresholds, which move together with w."""
    if not _only_crosses_thresholds(formula):
        raise _NoShortcutError
    crossings = {node: _crossing(node.args[0]) for node in _thresholds(formula)}
    base = next(iter(crossings.values()))[0]
    offsets = {node: reduced(point - base) for node, (point, _) in crossings.items()}
    if any(offset.has(w) for offset in offsets.values()):
        raise _NoShortcutError
    levels, branches = sorted(set(offsets.values())), []
    for lo, hi in zip([-sp.oo, *levels], [*levels, sp.oo], strict=True):
        sides = {node: node.func(slope if offsets[node] <= lo else -slope) for node, (_, slope) in crossings.items()}
        mass = noise.mass(*(end if end.is_infinite else base + end for end in (lo, hi)))
        if mass.has(sp.Integral):
            raise _NoShortcutError
        branches.append((mass, formula.xreplace(sides)))
    return branches


def _settled(statement: Statement, probe: Probe, branches: list[Outcome]) -> ExactTeacher:
    """Find the breaks and, where every label is constant between them, gather one branch for each label."""
    chances = [line_pieces(chance, w, probe, "The teacher's probability") for chance, _ in branches]
    outputs = [line_pieces(label, w, probe, "The teacher") for _, label in branches]
    breaks = _ends([piece for pieces in (*chances, *outputs) for piece in pieces], probe)
    smooth = tuple((joined(chance, w), joined(output, w)) for chance, output in zip(chances, outputs, strict=True))
    teacher = ExactTeacher(statement, probe, sp.S.Zero, smooth, breaks)
    if any(piece.formula.has(w) for pieces in outputs for piece in pieces):
        return teacher
    labels = probe.ordered([piece.formula for pieces in outputs for piece in pieces])
    if len(labels) > MAX_LABELS:
        raise UndecidedError(f"The teacher has {len(labels)} labels; the limit is {MAX_LABELS}.")
    if len(labels) == 1:
        raise InputError(f"The teacher always gives the label {labels[0]}.")

    def chance_of(label: sp.Expr) -> sp.Expr:
        def indicator(piece: Piece) -> Piece:
            return piece._replace(formula=sp.S.One if probe.compare(piece.formula, label) == 0 else sp.S.Zero)

        gives = [list(map(indicator, pieces)) for pieces in outputs]
        return sp.Add(*(chance * joined(pieces, w) for (chance, _), pieces in zip(smooth, gives, strict=True)))

    stepped = not any(piece.formula.has(w, y) for pieces in chances for piece in pieces)
    return replace(teacher, branches=tuple((chance_of(label), label) for label in labels), stepped=stepped)


def _ends(pieces: list[Piece], probe: Probe) -> tuple[sp.Expr, ...]:
    return tuple(probe.ordered([piece.hi for piece in pieces if not piece.hi.is_infinite]))
