"""The labels for which a loss has to be convex.

A loss need not be convex at labels that never occur. y·exp(−h) + h is convex in h only for y ≥ 0, and so suits the
teacher ``exp(w)``, but not ``w + z``.

>>> from symlr.language.channel import read_channel
>>> possible_labels(derive_label_law(read_channel("exp(w)")))
PossibleLabels(classes=(), signs=[1])
"""

from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError
from symlr.language.channel import Statement
from symlr.language.symbols import z
from symlr.symbolic.learning.label_law import ExactLabelLaw, derive_label_law
from symlr.symbolic.probe import admissible_points

_TRIED = 8  # values of a teacher's parameters, of both signs, at which its labels are compared


class PossibleLabels(NamedTuple):
    """What is known of the values of a teacher's label."""

    classes: tuple[sp.Expr, ...]  # the labels, if there are finitely many; else it is empty
    signs: list[int]  # those of -1, 0 and 1 that are not ruled out


def possible_labels(law: ExactLabelLaw) -> PossibleLabels:
    """Return the classes of a law, and every sign that sympy cannot rule out for its labels."""
    labels = [law.offset + law.scale * label for label in _general_labels(law)]
    is_ruled_out = {
        -1: all(label.is_nonnegative for label in labels),
        0: all(label.is_nonzero for label in labels),
        1: all(label.is_nonpositive for label in labels),
    }
    return PossibleLabels(law.classes, [sign for sign in (-1, 0, 1) if not is_ruled_out[sign]])


def _general_labels(law: ExactLabelLaw) -> list[sp.Expr]:
    """Return expressions that cover all labels, in symbols that carry what is known of their signs."""
    formula = law.statement.formula
    if formula is not None and formula.is_nonnegative:  # plain for abs(w), but not for its pieces -w and w
        return [formula]
    labels = [outcome.label for outcome in law.outcomes]
    if law.noise is not None and law.noise.law.lo.is_nonnegative:
        labels = [label.xreplace({z: sp.Dummy(positive=True)}) for label in labels]
    if law.density is not None:
        lowest = law.density.support[0]
        labels.append(sp.Dummy(nonnegative=True) if lowest.is_nonnegative else sp.Dummy())
    return labels


def possible_labels_in_general(teacher: Statement) -> PossibleLabels:
    """Return the same for a teacher with free parameters, from its laws at some values of them.

    Classes that move with the parameters, as those of a*sign(w) do, count as real labels.
    """
    points = list(islice(admissible_points(teacher.parameters, teacher.constraints), _TRIED))
    laws = []
    for point in points:
        with suppress(InputError):  # the formula may be real for some values only
            laws.append(derive_label_law(teacher.subs(point)))
    if not laws:  # then the first error is the user's to see
        laws = [derive_label_law(teacher.subs(points[0]))]
    signs: set[int] = set()
    for law in laws:
        signs.update(possible_labels(law).signs)
    are_fixed = len(laws) > 1 and len({law.classes for law in laws}) == 1
    return PossibleLabels(laws[0].classes if are_fixed else (), sorted(signs))
