"""A teacher as the solvers take it: in numbers, and without the origin and the scale of its labels."""

from typing import NamedTuple

from symlr.compiled.formula import constant
from symlr.compiled.learning.label_law import CompiledLabelLaw
from symlr.language.channel import Statement
from symlr.symbolic.learning.label_law import label_law
from symlr.symbolic.learning.smoothing import teacher_within_reach
from symlr.symbolic.learning.teacher import ExactTeacher
from symlr.symbolic.learning.units import without_units
from symlr.teachers.units import LabelUnits


class StandardTeacher(NamedTuple):
    """A teacher in standard units, exactly and on arrays, and the units that lead back to the user's labels."""

    exact: ExactTeacher
    law: CompiledLabelLaw
    units: LabelUnits


def standard_teacher(statement: Statement, m2: float) -> StandardTeacher:
    """Analyse and compile a teacher whose field has the variance `m2`."""
    offset, scale, standard = without_units(statement)
    exact = teacher_within_reach(standard, m2)
    return StandardTeacher(exact, CompiledLabelLaw(label_law(exact)), LabelUnits(constant(offset), constant(scale)))
