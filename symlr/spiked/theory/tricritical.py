"""The tricritical point: the value of a parameter at which a first-order transition shrinks to nothing.

Under the prior ``bernoulli(rho)``, for one, there is a hard phase only below rho = 0.0414.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

from symlr.numerics.fractions import short_fraction
from symlr.spiked.theory.phases import Places
from symlr.spiked.theory.predictor import Predictor
from symlr.spiked.theory.scalar_overlap import CurveTheory

# Relative accuracy of the place. Where the overlap is a matrix, the margin is only a sign, and each value is costly.
_ON_A_CURVE, _BY_SIGN = 1e-8, 1e-2
_FRACTION = 2e-9  # relative accuracy of the fraction that stands for a value in the model

Column = tuple[float, Predictor]  # a value of the parameter, and the theory there


def tricritical(columns: Sequence[Column], at: Callable[[Fraction], Predictor]) -> tuple[float, Places] | None:
    """Return the first value between two columns at which the first-order transition ends, and the thresholds there.

    `at` gives the theory at any other value of the parameter.
    """
    for left, right in pairwise(sorted(columns, key=lambda column: column[0])):
        one, other = left[1], right[1]
        is_same_kind = (one.signal.index, one.signal.rank) == (other.signal.index, other.signal.rank)
        if is_same_kind and _margin(one)[0] * _margin(other)[0] < 0:
            return _between(left, right, at)
    return None


def _margin(predictor: Predictor) -> tuple[float, float]:
    """Return a number that is negative just where a first-order transition exists, and the λ at which it is."""
    theory = predictor.theory
    if isinstance(theory, CurveTheory):
        return theory.curve.margin
    if theory.transitions:
        return -1.0, theory.transitions[0].information
    return 1.0, float("nan")


def _between(left: Column, right: Column, at: Callable[[Fraction], Predictor]) -> tuple[float, Places]:
    from scipy.optimize import brentq

    tried = dict([left, right])

    def margin(value: float) -> float:
        if value not in tried:
            tried[value] = at(short_fraction(value, _FRACTION * abs(value)))
        return _margin(tried[value])[0]

    lo, hi = left[0], right[0]
    accuracy = _ON_A_CURVE if isinstance(left[1].theory, CurveTheory) else _BY_SIGN
    place = brentq(margin, lo, hi, xtol=accuracy * max(abs(lo), abs(hi)))
    # The transition has a λ only on the side where it still exists.
    first_order = [value for value in tried if margin(value) <= 0]
    nearest = tried[min(first_order, key=lambda value: abs(value - place))]
    snr = _margin(nearest)[1]
    point = {
        "gamma": nearest.gamma(snr),
        "delta": 1 / snr,
        "spectral": nearest.solvers_gamma(nearest.theory.spikes.threshold),
    }
    if nearest.solvers_gamma(snr) != point["gamma"]:  # a clipped score gets there later
        point["algorithmic"] = nearest.solvers_gamma(snr)
    return float(place), point
