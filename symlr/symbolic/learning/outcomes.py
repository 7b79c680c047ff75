"""Teachers whose noise comes down to a choice among a few outcomes, each a function of the index w.

A discrete noise gives one outcome for each of its values. So does a continuous noise that acts only by falling above or
below thresholds: with F the distribution function of z, ``sign(w + z)`` is −1 with the probability F(−w), and else 1.

A function here returns None if the teacher is not of its kind.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError, UndecidedError
from symlr.language.distribution import Distribution
from symlr.language.noises import holds
from symlr.language.symbols import w, z
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.density import Density
from symlr.symbolic.compound.combining import Compound
from symlr.symbolic.learning.pieces import joined
from symlr.symbolic.maps.linear import linear_form
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

MAX_LABELS = 64  # each costs one integral in every average


class Outcome(NamedTuple):
    """A label and its probability. Both may depend on w."""

    chance: sp.Expr
    label: sp.Expr


def outcomes_of_law(law: Distribution) -> list[Outcome] | None:
    """Return the values of a discrete law with their probabilities, if they are few."""
    first, last = sp.ceiling(law.lo), sp.floor(law.hi)
    if not law.discrete or not (last - first).is_Integer or last - first >= MAX_LABELS:
        return None
    values = map(sp.Integer, range(first, last + 1))
    return [Outcome(law.density.xreplace({law.variable: value}), value) for value in values]


def outcomes_of_alternative(alternative: Compound, probe: Probe) -> list[Outcome] | None:
    """Return the outcomes of one part of a mixture, if it has no noise, or one that only crosses thresholds."""
    formula, noises, weight = alternative
    if not noises:
        return [Outcome(weight, formula)]
    law = noises[0]
    if len(noises) > 1 or law.discrete or holds(law, w) or weight.has(law.variable):
        return None
    formula = formula.xreplace({law.variable: z})
    if not only_crosses_thresholds(formula):
        return None
    outcomes = outcomes_of_thresholds(formula, Density(law.subs({law.variable: z}), probe, "The noise"))
    if outcomes is None:
        return None
    return [Outcome(weight * chance, label) for chance, label in outcomes]


def _thresholds(formula: sp.Expr) -> list[sp.Expr]:
    """Return the signs and the step functions whose arguments hold z."""
    return [node for node in sp.ordered(formula.atoms(sp.sign, sp.Heaviside)) if node.has(z)]


def only_crosses_thresholds(formula: sp.Expr) -> bool:
    """Whether z stands only inside signs and step functions, as it does in w*sign(w + z) but not in z*sign(w + z)."""
    return not formula.xreplace({node: sp.Dummy() for node in _thresholds(formula)}).has(z)


def outcomes_of_thresholds(formula: sp.Expr, noise: Density) -> list[Outcome] | None:
    """Integrate out a noise that only crosses thresholds: one outcome for each interval of z between two of them.

    The thresholds must move together with w, so that their order is fixed, as in sign(w + z) + sign(w + z − 1). Each
    interval's probability must have a closed form.
    """
    places, slopes = {}, {}
    for node in _thresholds(formula):
        form = linear_form(node.args[0], z)
        if form is None:
            return None
        slopes[node], intercept = form
        places[node] = -intercept / slopes[node]
    origin = next(iter(places.values()))
    offsets = {node: reduced(place - origin) for node, place in places.items()}
    if any(offset.has(w) for offset in offsets.values()):
        return None
    outcomes = []
    for lo, hi in pairwise([-sp.oo, *sorted(set(offsets.values())), sp.oo]):
        chance = noise.mass(_moved(lo, origin), _moved(hi, origin))
        if chance.has(sp.Integral):
            return None
        values = {}
        for node, offset in offsets.items():
            # Above its threshold, an argument has the sign of its slope in z. Below, it has the other sign.
            side = 1 if offset <= lo else -1
            values[node] = node.func(side * slopes[node])
        outcomes.append(Outcome(chance, formula.xreplace(values)))
    return outcomes


def _moved(end: sp.Expr, shift: sp.Expr) -> sp.Expr:
    return end if end.is_infinite else end + shift


def by_class(chances: Sequence[sp.Expr], labels: Sequence[list[Piece]], probe: Probe) -> tuple[Outcome, ...]:
    """Return one outcome for each value of some piecewise constant labels, in rising order.

    Signs that are flipped one time in ten are the labels sign(w) and −sign(w), with the chances 9/10 and 1/10. They
    become the classes −1 and 1, and the chance of 1 is 1/10 for w < 0 and 9/10 for w > 0.
    """
    classes = probe.decide_sorted([piece.formula for piece in chain(*labels)])
    if len(classes) > MAX_LABELS:
        raise UndecidedError(f"The teacher has {len(classes)} labels; the limit is {MAX_LABELS}.")
    if len(classes) == 1:
        raise InputError(f"The teacher always gives the label {classes[0]}.")
    outcomes = []
    for value in classes:
        terms = [chance * _where_equal(pieces, value, probe) for chance, pieces in zip(chances, labels, strict=True)]
        outcomes.append(Outcome(sp.Add(*terms), value))
    return tuple(outcomes)


def _where_equal(pieces: list[Piece], value: sp.Expr, probe: Probe) -> sp.Expr:
    """Return the function of w that is 1 on the constant pieces that have this value, and 0 on the others."""
    indicators = []
    for piece in pieces:
        is_equal = probe.decide_order(piece.formula, value) == 0
        indicators.append(piece._replace(formula=sp.Integer(int(is_equal))))
    return joined(indicators, w)
