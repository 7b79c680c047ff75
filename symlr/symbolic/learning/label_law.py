"""The law of a teacher's label y, given its field w.

A teacher is typed as a channel. It is brought to one form, in the *index* u = w + √Δ ξ with ξ standard normal:

    P(dy | u) = Σ_j c_j(u) δ(y − f_j(u)) dy + p(y | u) dy

The terms of the sum are the *outcomes*: with the probability c_j, the label is f_j. The rest has a density p, or a
probability for each whole number. Δ is the *field noise*. In every formula, the index is written w.

| teacher | Δ | outcomes (c, f) | density |
|---|---|---|---|
| ``sign(w + z/2)`` | 1/4 | (1 for u < 0, −1) and (1 for u > 0, 1) | |
| ``bernoulli(sigmoid(w))`` | 0 | (1 − sigmoid(u), −1) and (sigmoid(u), 1) | |
| ``abs(w)`` | 0 | (1, abs(u)) | |
| ``poisson(exp(w))`` | 0 | | exp(yu − e^u)/y! |
| ``w + sin(z)`` | 0 | (1, u + sin z) | |

In the last row the outcome keeps its noise. An average over that z is quick and exact, whereas p(y | u) may be costly
to derive, or have poles, as it has here. `with_likelihood` integrates the noise out, for those who need p.

>>> from symlr.language.channel import read_channel
>>> law = derive_label_law(read_channel("sign(w + z/2)"))
>>> law.field_noise, law.classes, law.breaks, law.is_stepped
(1/4, (-1, 1), (0,), True)
"""

from dataclasses import dataclass, replace
from itertools import chain

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.channel import Statement
from symlr.language.functions import indicator
from symlr.language.laws import named_law
from symlr.language.symbols import w, y, z
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.density import Density
from symlr.symbolic.channel.law import Atom
from symlr.symbolic.compound.combining import as_compound, combined
from symlr.symbolic.compound.mixture import mixture_components
from symlr.symbolic.learning.field_noise import without_field_noise
from symlr.symbolic.learning.label_density import (
    LabelDensity,
    LatticeError,
    of_likelihood,
    of_location_and_scale,
    of_noises,
)
from symlr.symbolic.learning.outcomes import (
    Outcome,
    by_class,
    only_crosses_thresholds,
    outcomes_of_alternative,
    outcomes_of_law,
    outcomes_of_thresholds,
)
from symlr.symbolic.learning.pieces import breaks_in, inner_ends, joined, line_pieces
from symlr.symbolic.learning.units import without_units
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.smooth import SWITCHES, Piece, break_functions, with_floors
from symlr.symbolic.probe import Probe

_LOCATION_SCALE = ("normal", "laplace", "logistic", "gumbel", "cauchy")  # laws whose two arguments are just these
_REACH = 9.5  # standard deviations of the field, beyond which lies 2e-21 of its mass


@dataclass(frozen=True, eq=False)
class ExactLabelLaw:
    """The law of the label given the index, as formulas. `teachers.protocols.LabelLaw` is the same in numbers."""

    statement: Statement  # the teacher as a channel whose signal is the index
    probe: Probe  # knows where the integrals in the formulas have their mass
    outcomes: tuple[Outcome, ...]
    breaks: tuple[sp.Expr, ...]  # the values of the index at which the law is not smooth, in rising order
    density: LabelDensity | None = None  # has the probability that the outcomes leave
    noise: Density | None = None  # the law of z, if the label of the only outcome still holds it
    noise_kinks: tuple[sp.Expr, ...] = ()  # the values of that z, in w, at which the label is not smooth
    is_stepped: bool = False  # whether all labels and probabilities are constant between the breaks
    field_noise: sp.Expr = sp.S.Zero  # Δ
    offset: sp.Expr = sp.S.Zero  # the user's label is offset + scale·y
    scale: sp.Expr = sp.S.One

    @property
    def classes(self) -> tuple[sp.Expr, ...]:
        """The labels, in rising order, if there are finitely many. Otherwise it is empty."""
        labels = tuple(outcome.label for outcome in self.outcomes)
        if self.density is not None or any(label.has(w, z) for label in labels):
            return ()
        return labels

    def atoms_and_pieces(self) -> tuple[list[Atom], list[tuple[Piece, sp.Expr]]]:
        """Sort the outcomes into atoms, and pieces on which the label varies smoothly, each with its probability.

        For ``relu(w)`` that is the atom 0, of mass 1 for w < 0, and the label w on (0, ∞), with the probability 1.
        """
        if self.noise is not None:
            return [], []
        if self.classes:
            return [Atom(label, chance) for chance, label in self.outcomes], []
        constant, varying = [], []
        for chance, label in self.outcomes:
            for piece in line_pieces(label, w, self.probe, "The teacher"):
                if piece.formula.has(w):
                    varying.append((piece, chance))
                else:
                    constant.append(Outcome(chance * indicator((w >= piece.lo) & (w < piece.hi)), piece.formula))
        atoms = []
        for value in self.probe.decide_sorted([outcome.label for outcome in constant]):
            chances = [chance for chance, label in constant if self.probe.decide_order(label, value) == 0]
            atoms.append(Atom(value, sp.Add(*chances)))
        return atoms, varying


def derive_label_law(teacher: Statement) -> ExactLabelLaw:
    """Return the law of a channel's output, as a label. A `bernoulli` likelihood gives -1 and 1, for 0 and 1."""
    if teacher.parameters:
        raise InputError(f"The teacher holds {teacher.parameters[0]}: give it a value, with subs or --set.")
    if not any(expression.has(w) for expression in teacher.expressions):
        raise InputError("The teacher does not depend on w: write it as in sign(w) or w + z/2.")
    try:
        return _in_the_index(teacher)
    except LatticeError:  # labels such as 2*floor(w + z) + 1/2 are whole numbers in other units
        offset, scale, counts = without_units(teacher)
        return replace(_in_the_index(counts), offset=offset, scale=scale)


def derive_standard_law(teacher: Statement, m2: float) -> ExactLabelLaw:
    """Return the law as Bayesian inference needs it, for a field of variance `m2`: in standard units, with p(y | u).

    A teacher with no noise and infinitely many pieces, such as floor(w), is held constant where the field never goes.
    """
    offset, scale, standard = without_units(teacher)
    try:
        law = derive_label_law(standard)
    except UndecidedError:
        if standard.formula is None or standard.noises:
            raise
        reach = sp.Rational(f"{_REACH * m2**0.5:.3g}")
        clipped = standard.formula.xreplace({w: sp.Max(-reach, sp.Min(w, reach))})
        law = derive_label_law(replace(standard, formula=clipped))
    return replace(with_likelihood(law), offset=offset, scale=scale)


def with_likelihood(law: ExactLabelLaw) -> ExactLabelLaw:
    """Return the same law with no noise left in an outcome, so that p(y | u) is known for every label.

    >>> from symlr.language.channel import read_channel
    >>> with_likelihood(derive_label_law(read_channel("w**2 + z", noise="laplace"))).density.formula
    exp(-Abs(w**2 - y))/2
    """
    if law.noise is None:
        return law
    form = linear_form(law.outcomes[0].label, z)
    if form is None:
        return replace(_by_integration(law.statement), field_noise=law.field_noise)
    scale, location = form
    density = of_location_and_scale(location, scale, law.noise, law.probe)
    # Where the scale is zero on a whole interval, as in relu(w)*z, the label is the location itself.
    outcomes = []
    for lo, hi, formula in line_pieces(scale, w, law.probe, "The teacher"):
        if formula == 0:
            there = line_pieces(location, w, law.probe, "The teacher")
            overlapping = [piece for piece in there if piece.lo < hi and lo < piece.hi]
            outcomes.append(Outcome(indicator((w >= lo) & (w < hi)), joined(overlapping, w)))
    return replace(law, outcomes=tuple(outcomes), density=density, noise=None, noise_kinks=())


def _in_the_index(teacher: Statement) -> ExactLabelLaw:
    """Split off the field noise, and take the first form that fits the rest. Each has more integrals than the last."""
    field_noise, rest = without_field_noise(_as_formula(teacher))
    rest = _with_fewest_noises(rest)
    try:
        law = _without_integrals(rest) or _with_one_noise(rest)
    except UndecidedError:
        if field_noise == 0:
            raise
        # floor(w + z) has a likelihood, though floor(u) has infinitely many pieces. So the noise stays where it was.
        return _by_integration(_with_fewest_noises(teacher))
    return replace(law or _by_integration(rest), field_noise=field_noise)


def _as_formula(teacher: Statement) -> Statement:
    """Write a likelihood that has a location and a scale as a formula: normal(w, 2) is w + 2*z."""
    law = teacher.law
    if teacher.formula is not None or teacher.others or law.name not in _LOCATION_SCALE:
        return teacher
    location, scale = law.arguments
    return Statement(location + scale * z, named_law(law.name, (sp.S.Zero, sp.S.One), z))


def gives_signs(teacher: Statement) -> bool:
    """Whether the whole teacher is a `bernoulli` draw, whose outcomes 0 and 1 stand for the labels -1 and 1."""
    return teacher.formula is None and teacher.law.name == "bernoulli"


def _with_fewest_noises(teacher: Statement) -> Statement:
    """Merge the noises that combine. If that turns a `bernoulli` likelihood into a formula, it keeps its signs."""
    merged = combined(teacher)
    if gives_signs(teacher) and merged.formula is not None:
        return replace(merged, formula=2 * merged.formula - 1)
    return merged


def _without_integrals(teacher: Statement) -> ExactLabelLaw | None:
    """Return the law if chance has only a few outcomes: for abs(w), bernoulli(sigmoid(w)) or w + rademacher."""
    if teacher.is_compound:
        return None
    if teacher.formula is not None and not teacher.formula.has(z):
        return _of_outcomes(teacher, Probe(), [Outcome(sp.S.One, with_floors(teacher.formula))])
    draws = outcomes_of_law(teacher.law)
    if draws is None:
        return None
    if teacher.formula is not None:
        formula = with_floors(teacher.formula)
        draws = [Outcome(chance, formula.xreplace({z: value})) for chance, value in draws]
    elif gives_signs(teacher):
        draws = [Outcome(chance, 2 * value - 1) for chance, value in draws]
    return _of_outcomes(teacher, Probe(), draws)


def _with_one_noise(teacher: Statement) -> ExactLabelLaw | None:
    """Return the law of a formula in one continuous noise, if its kinks in z are known: a rule can be cut at them.

    For abs(w + z) the kink is at z = −w. A noise that only crosses thresholds, as in sign(w + z), is integrated out.
    """
    if teacher.is_compound or teacher.formula is None or teacher.law.discrete:
        return None
    formula, noise = with_floors(teacher.formula), Density(teacher.law, Probe(), "The noise density")
    probe = noise.probe
    if only_crosses_thresholds(formula):
        outcomes = outcomes_of_thresholds(formula, noise)
        if outcomes is None:
            return None
        return _of_outcomes(teacher, probe, outcomes)
    if formula.has(sp.floor, sp.Piecewise):
        return None
    forms, pieces = [], []
    for switch in sp.ordered(formula.atoms(*SWITCHES)):
        if not switch.has(z):
            pieces += line_pieces(switch, w, probe, "The teacher")
        forms += [linear_form(function, z) for function in break_functions(switch) if function.has(z)]
    if None in forms:
        return None
    kinks = dict.fromkeys(-intercept / slope for slope, intercept in filter(None, forms))
    outcome = Outcome(sp.S.One, formula)
    return ExactLabelLaw(teacher, probe, (outcome,), inner_ends(pieces, probe), noise=noise, noise_kinks=tuple(kinks))


def _by_integration(teacher: Statement) -> ExactLabelLaw:
    """Return the law of any teacher. The engine for channels integrates out the noises that leave a density."""
    probe = Probe()
    if teacher.formula is None:
        breaks = breaks_in(teacher.law.arguments or teacher.expressions, w, probe, "The teacher")
        stated, probe = of_likelihood(teacher.law, probe)
        return ExactLabelLaw(teacher, probe, (), breaks, stated)
    outcomes, noisy = [], []
    for alternative in mixture_components(as_compound(teacher), probe):
        found = outcomes_of_alternative(alternative, probe)
        if found is None:
            noisy.append(alternative)
        else:
            outcomes += found
    if not noisy:
        return _of_outcomes(teacher, probe, outcomes)
    atoms, density, probe = of_noises(noisy, probe)
    outcomes += [Outcome(mass, label) for label, mass in atoms]
    if density is None:
        return _of_outcomes(teacher, probe, outcomes)
    formulas = [*teacher.expressions, density.formula]
    for outcome in outcomes:
        formulas += outcome
    return ExactLabelLaw(teacher, probe, tuple(outcomes), breaks_in(formulas, w, probe, "The teacher"), density)


def _of_outcomes(teacher: Statement, probe: Probe, outcomes: list[Outcome]) -> ExactLabelLaw:
    """Return the law that has only these outcomes. If it has finitely many labels, each gets one outcome."""
    chances, labels = [], []  # the pieces of each outcome's
    breaks: list[sp.Expr] = []
    for chance, label in outcomes:
        labels.append(line_pieces(label, w, probe, "The teacher"))
        if is_closed(chance):
            chances.append(line_pieces(chance, w, probe, "The teacher's probability"))
        else:  # an integral is not cut into pieces, but the switches in it tell where it may break
            chances.append([Piece(-sp.oo, sp.oo, chance)])
            breaks += breaks_in([chance, *teacher.expressions], w, probe, "The teacher")
    chance_pieces, label_pieces = list(chain(*chances)), list(chain(*labels))
    breaks = probe.decide_sorted([*breaks, *inner_ends(chance_pieces + label_pieces, probe)])
    smooth_chances = [joined(pieces, w) for pieces in chances]
    if any(piece.formula.has(w) for piece in label_pieces):
        smooth = [Outcome(chance, joined(pieces, w)) for chance, pieces in zip(smooth_chances, labels, strict=True)]
        return ExactLabelLaw(teacher, probe, tuple(smooth), tuple(breaks))
    is_stepped = not any(piece.formula.has(w, y) for piece in chance_pieces)
    return ExactLabelLaw(teacher, probe, by_class(smooth_chances, labels, probe), tuple(breaks), is_stepped=is_stepped)
