"""What a single-index model predicts: its thresholds, and its errors at each n/d."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from symlr.errors import UndecidedError
from symlr.priors.scalar import ScalarPrior
from symlr.protocols import Array
from symlr.single_index.bayes import BayesPredictor
from symlr.single_index.smoothed import SmoothedTeacher
from symlr.single_index.spectral import spectral_overlap
from symlr.single_index.theory import LEAST_RATIO, MAX_RATIO, LearningCurve
from symlr.spiked.theory.phases import Places, ThresholdPlaces, first_transition, phase_names
from symlr.teachers.protocols import LabelLaw


def is_within_reach(ratio: float) -> bool:
    """Whether the learning curve is traced as far as this n/d."""
    return LEAST_RATIO <= ratio <= MAX_RATIO


class IndexPredictor:
    """The theory of one teacher and one prior, each part of which is worked out on first need."""

    def __init__(self, law: LabelLaw, prior: ScalarPrior) -> None:
        self._prior, self.teacher = prior, SmoothedTeacher(law, prior.m2)

    @cached_property
    def _curve(self) -> LearningCurve:
        return LearningCurve(self.teacher, self._prior)

    @cached_property
    def _bayes(self) -> BayesPredictor | None:
        with suppress(UndecidedError):
            return BayesPredictor(self.teacher.law, self._prior.m2)
        return None

    def thresholds(self) -> ThresholdPlaces:
        """Return every threshold, in n/d."""
        transitions: list[Places] = [
            dict(zip(jump._fields, map(float, jump), strict=True)) for jump in self._curve.jumps
        ]
        spectral = 1 / float(self.teacher.powers[2]) if self.teacher.exponent == 2 else None
        return ThresholdPlaces({"spectral": spectral, **first_transition(transitions)}, transitions)

    def test_errors(self, ratios: Sequence[float]) -> list[float | None]:
        """Return the Bayes test error at each n/d. It is None out of reach, or if the labels have no variance."""
        distinct = sorted(set(filter(is_within_reach, ratios)))
        errors = self._on_fresh_inputs(self._curve.solved(np.array(distinct))[0].error) if distinct else []
        found = {ratio: error for ratio, error in zip(distinct, errors, strict=True) if not math.isnan(error)}
        return [found.get(ratio) for ratio in ratios]

    def _on_fresh_inputs(self, errors: Array) -> list[float]:
        """Return the test error of the best prediction from an estimate of θ with each of these errors."""
        return [self._bayes.error(float(error)) if self._bayes else math.nan for error in errors]

    def columns(self, ratios: Array) -> dict[str, Array]:
        """Return the errors, the spectral overlap and the phase at each n/d."""
        best, lowest = self._curve.solved(ratios)
        overlaps = spectral_overlap(self.teacher, ratios) if self.teacher.exponent > 1 else ratios * math.nan
        columns = {"n_over_d": ratios, "amp": lowest.error, "mmse": best.error, "spectral_overlap": overlaps}
        columns["test_error"] = np.array(self._on_fresh_inputs(best.error))
        columns["phase"] = phase_names(ratios, self._curve.jumps, best.overlap == 0)
        differs = lowest.error != best.error
        columns["amp_test_error"] = columns["test_error"].copy()
        columns["amp_test_error"][differs] = self._on_fresh_inputs(lowest.error[differs])
        return columns
