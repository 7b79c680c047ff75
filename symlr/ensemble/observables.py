"""What the order parameters imply for errors, votes and confidences."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, logit, ndtr

from symlr.ensemble.curves import Curve, LabelCurves
from symlr.ensemble.labels import Labels
from symlr.ensemble.quadrature import BELL, ORDERS
from symlr.ensemble.rows import EnsembleRow
from symlr.errors import InputError, UndecidedError
from symlr.protocols import Array

_ZERO = np.zeros(1)
_FAINTEST = 1e-39  # below this variance of a score, the solvers' floor on its parts would decide its sign


class Overlaps(NamedTuple):
    """The law of the scores of learners that are alike: each is mν/ρ plus `shared` and `own` normal variance."""

    m: float
    shared: float  # q1 − m²/ρ
    own: float  # q0 − q1


def name_of(count: float) -> str:
    """Return the key for an ensemble of this many learners."""
    return "inf" if math.isinf(count) else str(int(count))


def score_error(labels: Labels, m: float, s: float) -> float:
    """Return the test error (6) of a score: how often its sign is wrong for labels ±1, else the mean squared error.

    For the sign of the index, turned with probability ε, it is ε + (1 − 2ε) θ/π, where θ is the angle between the score
    and the index. With ε = 0 and no noise that is equation (14).
    """
    if not labels.signs:
        return labels.squared_error(m, s)
    if m and m * m / labels.rho + s < _FAINTEST:
        raise UndecidedError("The scores are too small to be resolved. Lower the penalty, or scale the features up.")
    if labels.flips is not None:
        across = math.sqrt(labels.variance * s + m * m * labels.teacher.field_noise / labels.rho)
        return labels.flips + (1 - 2 * labels.flips) * (math.atan2(across, m) / math.pi if m else 0.5)
    wrong = LabelCurves(lambda label: Curve(lambda x: (1 - np.sign(label * x))[None] / 2, _ZERO, _ZERO), mirrored=True)
    return float(labels.average(wrong, m, s, ORDERS[1])[0][0])


def mean_error(labels: Labels, overlaps: Overlaps, count: float) -> float:
    """Return the test error of the mean of K scores, whose variance is q1 + (q0 − q1)/K: equations (10) and (14)."""
    return score_error(labels, overlaps.m, overlaps.shared + overlaps.own / count)


def majority_error(labels: Labels, overlaps: Overlaps, count: float) -> float:
    """Return the test error of the majority vote (13b). A coin settles ties, so an even K does as well as one fewer.

    Given the part x that the scores share, each is wrong with probability P = Φ(−yx/√(q0 − q1)), independently. Most
    are wrong with probability I(P; (K + 1)/2, (K + 1)/2), where I is the regularised incomplete beta function.
    """
    half = (count + 1) // 2
    if math.isinf(count) or half == 1 or overlaps.own == 0:
        return mean_error(labels, overlaps, count if math.isinf(count) else 1)
    deviation = math.sqrt(overlaps.own)

    def make(label: float) -> Curve:
        return Curve(lambda x: betainc(half, half, ndtr(-label / deviation * x))[None], BELL * deviation / half**0.5)

    return float(labels.average(LabelCurves(make, mirrored=True), overlaps.m, overlaps.shared, ORDERS[1])[0][0])


def observe(labels: Labels, overlaps: Overlaps, counts: Sequence[float]) -> EnsembleRow:
    """Return the errors of ensembles of each size, their two parts (8) and (9), and the disagreement (12)."""
    errors = {count: mean_error(labels, overlaps, count) for count in {*counts, math.inf}}
    row: EnsembleRow = {
        "test_error": {name_of(count): errors[count] for count in counts},
        "fluctuation_free": errors[math.inf],
        "fluctuation": {
            name_of(count): errors[count] - errors[math.inf] if labels.signs else overlaps.own / count
            for count in counts
        },
    }
    if labels.signs:
        row["majority_error"] = {
            name_of(count): errors[count] if count in (1, math.inf) else majority_error(labels, overlaps, count)
            for count in counts
        }
        q0 = overlaps.m**2 / labels.rho + overlaps.shared + overlaps.own
        # This is arccos(q1/q0)/π, in a form that keeps its digits where q1 is near q0.
        row["disagreement"] = 2 / math.pi * math.asin(math.sqrt(overlaps.own / (2 * q0))) if q0 else 0.5
    return row


def confidence_density(q0: float, own: float, first: Array, second: Array) -> Array:
    """Return the joint density of two learners' confidences c = 1/(1 + exp(−h)), where `own` is q0 − q1.

    It is the normal density (5) of the two scores, over the Jacobian c1(1 − c1) c2(1 − c2): Figure 5 of the paper.
    """
    if own == 0:
        raise InputError("Here all learners agree, as in the kernel limit, so their confidences have no joint density.")
    h1, h2, common = logit(first), logit(second), 2 * q0 - own
    exponent = (h1 + h2) ** 2 / (4 * common) + (h1 - h2) ** 2 / (4 * own)
    return np.exp(-exponent) / (2 * math.pi * math.sqrt(common * own) * first * (1 - first) * second * (1 - second))
