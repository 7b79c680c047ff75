"""The shortcuts in the rules over labels leave the averages as they are."""

import math

import numpy as np
import pytest

from symlr.compiled.learning.label_law import standard_label_law
from symlr.errors import UndecidedError
from symlr.language.channel import read_channel
from symlr.numerics.panels import between, refined
from symlr.numerics.quadrature import panel_nodes
from symlr.precise.context import precision
from symlr.single_index.smoothed import SmoothedTeacher
from symlr.teachers.grading import graded
from symlr.teachers.rules import folded_label_rule, label_edges


def law_of(teacher, **keywords):
    with precision():
        return standard_label_law(read_channel(teacher, **keywords), 1.0)


def test_joined_panels_are_fewer_and_as_exact_and_keep_the_given_edges():
    def log_f(_, x):
        return -np.log(x + 1e-9)[None]

    start = between(np.zeros(3, int), np.array([0, 0.5, 1]))
    panels, log_masses = graded(log_f, start, 1e-9)
    nodes, weights = panel_nodes(panels.lo, panels.hi)
    assert len(panels.lo) < 0.6 * len(refined(log_f, start, 1e-9)[0].lo)
    assert [(weights / (nodes + 1e-9)).sum(), np.exp(log_masses).sum()] == pytest.approx([math.log1p(1e9)] * 2, 1e-8)
    assert 0.5 in panels.lo


@pytest.mark.parametrize(("support", "is_folded"), [("-4,4", True), ("-4,5", False)])
def test_a_rule_is_folded_only_if_the_tails_are_mirror_images_too(support, is_folded):
    law = law_of("w + z", noise="exp(-abs(z))", noise_support=support)
    labels, _ = folded_label_rule(law, 1.0, label_edges(law, 1.0))
    assert (labels.min() > 0) == is_folded


def test_a_folded_rule_gives_the_information_of_an_equivalent_teacher():
    """The label of the second is log y² for the first, and it has no symmetry."""
    laws = law_of("exp(w/2)*z"), law_of("w + z", noise="exp(z/2 - exp(z)/2)")
    folded, whole = (SmoothedTeacher(law, 1.0).integrated(0.7, 0.3) for law in laws)
    assert folded == pytest.approx(whole, rel=1e-7)


def test_an_even_teacher_has_the_information_of_one_that_is_all_but_even():
    even, tilted = (SmoothedTeacher(law_of(teacher), 1.0) for teacher in ("w**2 + z", "w**2 + w/10**9 + z"))
    assert (even.law.is_even, tilted.law.is_even) == (True, False)
    assert even.integrated(0.7, 0.3) == pytest.approx(tilted.integrated(0.7, 0.3), rel=1e-7)


def test_a_teacher_that_turns_too_often_is_refused_before_it_fills_the_memory():
    with pytest.raises(UndecidedError, match="too often"):
        SmoothedTeacher(law_of("sin(9*w) + w/10"), 1.0)
