"""The information I = E[S²] to as many digits as are asked for.

For ``sign(z + w)`` it is 2/π, and any number of digits comes from that closed form. Without one, the quadrature is run
again at the higher precision.
"""

from symlr.precise.context import mp
from symlr.symbolic.fisher.parameters import Analysis

_KNOWN_DIGITS = 15  # that the derivation's own quadrature has reached
_WORKING_GUARD, _QUADRATURE_GUARD = 10, 3  # further digits, so that the last one that is shown is rightly rounded


def information_digits(analysis: Analysis, digits: int, is_closed: bool) -> str:
    """Return I of a channel with no free parameter as a decimal. `is_closed` says whether it has a closed form."""
    derivation = analysis.derivation
    with mp.workdps(digits + _WORKING_GUARD):
        if is_closed:
            value = derivation.probe.value(analysis.information)
        elif digits <= _KNOWN_DIGITS:
            value = derivation.information
        else:
            (value,) = derivation.mean([[score**2] for score in derivation.scores], digits + _QUADRATURE_GUARD)
        return mp.nstr(value, digits, strip_zeros=False).replace(".e", "e").removesuffix(".")
