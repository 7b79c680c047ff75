"""Check the formula for a prior's denoiser against the numbers that AMP and state evolution use."""

import numpy as np

from symlr.compiled.prior import compile_prior
from symlr.errors import InputError, UndecidedError
from symlr.language.prior import PriorStatement
from symlr.precise.context import mp
from symlr.priors.scalar import ScalarPrior
from symlr.symbolic.denoiser import FIELD, PRECISION, Denoiser, exact_denoiser
from symlr.symbolic.prior import ExactPrior

_POINTS = ((0.7, -0.9), (2.3, 1.4))  # a and b, for a signal whose mean square is 1
_TOLERANCE = 1e-6  # the solvers' panels are good to 1e-7


def checked_denoiser(statement: PriorStatement, index: int) -> Denoiser | None:
    """Return the formulas if they agree with the solvers' denoiser, at sample values of any free parameters.

    Otherwise return None, and the caller writes only the definition, which holds for any prior.
    """
    prior = ExactPrior(statement)
    denoiser = exact_denoiser(prior, index)
    try:
        numerical = ScalarPrior(compile_prior(ExactPrior(statement.subs(prior.probe.values)), index))
        formulas = prior.probe.function([e for e in denoiser if e is not None], PRECISION, FIELD)
        for precision, field in _POINTS:
            a, b = precision / numerical.m2, field / numerical.m2**0.5
            partition, *mean = formulas(mp.mpf(a), mp.mpf(b))
            (expected_mean,), _, (log_partition,) = numerical.posterior(a, np.array([b]))
            errors = [mp.log(partition) - log_partition, *((m - expected_mean) / numerical.m2**0.5 for m in mean)]
            if not all(abs(error) < _TOLERANCE for error in errors):
                return None
    except (InputError, UndecidedError):  # the prior is beyond floats at the sample values
        return None
    return denoiser
