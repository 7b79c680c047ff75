"""The Bayes error, below which no learner can go."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from symlr.api.ensemble.parts import Parts
from symlr.api.single_index.results import IndexPredictor
from symlr.api.single_index.teacher import standard_teacher
from symlr.api.spiked.priors import read_priors
from symlr.errors import SymlrError
from symlr.priors.scalar import ScalarPrior
from symlr.single_index.theory import LEAST_RATIO, MAX_RATIO

_KNOWN: "WeakKeyDictionary[Parts, dict[float, IndexPredictor]]" = WeakKeyDictionary()  # for each rho


def _predictor(parts: Parts, rho: float) -> IndexPredictor:
    if rho not in (known := _KNOWN.setdefault(parts, {})):
        (prior,) = read_priors([(f"normal(0, {rho**0.5!r})", None)]).signal(1, 1, 1.0).priors
        assert isinstance(prior, ScalarPrior)
        with parts.working("compiling the teacher"):
            teacher = standard_teacher(parts.stated_teacher, rho)
        known[rho] = IndexPredictor(teacher.law, teacher.units, prior)
    return known[rho]


def bayes_errors(parts: Parts, rho: float, ratios: Sequence[float]) -> list[float | None]:
    """Return the Bayes test error at each n/d, when θ is normal with variance `rho`; None where it is out of reach."""
    distinct = sorted({ratio for ratio in ratios if LEAST_RATIO <= ratio <= MAX_RATIO})
    try:
        found = (
            dict(zip(distinct, _predictor(parts, rho).test_errors(np.array(distinct)), strict=True)) if distinct else {}
        )
    except SymlrError:
        found = {}
    return [None if math.isnan(error := found.get(ratio, math.nan)) else error for ratio in ratios]
