"""Thresholds, and the phases between them. The spiked and the single-index model share both.

Estimation is *impossible* where no method beats a guess, *hard* between the information and the algorithmic threshold
of a first-order transition, where AMP falls short of the least error, and otherwise *easy*.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symlr.protocols import Array
from symlr.spiked.theory.branches import Transition, is_past

Places = dict[str, float | None]  # thresholds by name; None for one that does not exist


class ThresholdPlaces(NamedTuple):
    """A model's thresholds in the user's units."""

    named: Places  # with the three of the first first-order transition
    transitions: list[Places]  # every first-order transition


def first_transition(transitions: Sequence[Places]) -> Places:
    """Return the spinodal, the information and the algorithmic threshold that are reported by name."""
    return transitions[0] if transitions else dict.fromkeys(Transition._fields)


def phase_names(grid: Array, transitions: Sequence[Transition], is_impossible: Array) -> Array:
    """Name the phase at each point. It is read from the thresholds, so that the two cannot disagree."""
    is_hard = np.zeros(len(grid), bool)
    for transition in transitions:
        is_hard |= is_past(grid, transition.information) & ~is_past(grid, transition.algorithmic)
    return np.where(is_impossible, "impossible", np.where(is_hard, "hard", "easy"))
