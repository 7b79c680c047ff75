"""The information of a map with several branches, at many values of its parameters, by quadrature on arrays.

Under ``(z + w)**4 - a*(z + w)`` each output has two preimages, z and v(z). The information is an integral over z from
the turning point of the map, and its integrand holds the root v. At the turning point the two preimages meet. The
integrand stays finite, but floats lose half the digits of v, and a quadrature that closes in on that end finds only
rounding. So it stops a little short of each finite end, and the gap δ is bridged:

    ∫_a^b f = ∫_(a+δ)^(b−δ) f + δ f(a + δ/4) + δ f(b − δ/4)

That is the midpoint rule in the square root of the distance to the end. It is exact for a constant, and also for one
over that root, which is how f grows where two other preimages meet. Its error is estimated too, and a value that
misses its accuracy is nan.
"""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from symlr.compiled.stable.function import Logarithm
from symlr.compiled.stable.nested import BATCH, ArrayRewriter, landmarks
from symlr.compiled.stable.stages import StagedFormula
from symlr.numerics.batch import integrate
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.stable.identities import with_named_functions

_GAP = 1e-6  # δ, as a share of the interval or of 1. The integrand's rounding there is 1e-16/δ², over a length δ.
_ROOT_ERROR = 1e-6  # relative, that a root may have; within the gap they need less
_TOLERANCE = 1e-8  # of the coarse rule on each panel; the fine one is then far better
_WORST_ERROR = 1e-7  # of the whole, by the coarse rules


def single_integrals(information: sp.Expr) -> list[sp.Integral]:
    """Return the integrals in a formula that neither hold another integral or a sum, nor lie within one."""
    found = []
    for integral in sp.ordered(information.atoms(sp.Integral)):
        is_single = len(integral.limits) == 1 and not integral.function.has(sp.Integral, sp.Sum)
        is_outermost = integral.free_symbols <= information.free_symbols
        if is_single and is_outermost:
            found.append(integral)
    return found


class OverPreimages:
    """log I, given a flat array for each of the `symbols`. It raises `NotVectorisableError` if it cannot be built."""

    def __init__(self, information: sp.Expr, symbols: Sequence[sp.Symbol], scope: Scope) -> None:
        names = {integral: sp.Dummy(real=True) for integral in single_integrals(information)}
        self._integrals = [_BridgedIntegral(integral, symbols, scope) for integral in names]
        self._logarithm = Logarithm(information.xreplace(names), [*symbols, *names.values()], scope)

    def __call__(self, *theta: Array) -> Array:
        """Return log I at each point; nan where it is unsure."""
        logs = []
        for start in range(0, len(theta[0]), BATCH):
            batch = [values[start : start + BATCH] for values in theta]
            with np.errstate(all="ignore"):
                logs.append(self._logarithm(*batch, *(integral(*batch) for integral in self._integrals)))
        return np.concatenate(logs)


class _BridgedIntegral:
    """One integral, as a function of the parameters."""

    def __init__(self, integral: sp.Integral, symbols: Sequence[sp.Symbol], scope: Scope) -> None:
        ((x, lo, hi),) = integral.limits
        rewriter = ArrayRewriter(StagedFormula([x, *symbols], scope, root_error=_ROOT_ERROR))
        self._integrand = rewriter.staged.finish(rewriter.scaled(with_named_functions(integral.function)))
        self._limits = StagedFormula(symbols, scope).finish([lo], [hi])
        self._landmarks = landmarks([integral.function], x, symbols, scope)

    def __call__(self, *theta: Array) -> Array:
        def log_and_sign(x: Array, which: Array) -> tuple[Array, Array]:
            factor, exponent, _ = np.broadcast_arrays(*self._integrand(x, *(values[which] for values in theta)), x)
            return exponent + np.log(np.abs(factor)), np.sign(factor)

        def at(x: Array) -> Array:
            logs, signs = log_and_sign(x, np.arange(len(x)))
            return signs * np.exp(logs)

        lo, hi = (np.broadcast_to(limit, theta[0].shape).astype(float) for limit in self._limits(*theta))
        gap = _GAP * np.minimum(hi - lo, 1)
        log_unit, (total,), _, (error,) = integrate(
            log_and_sign, lambda signs, _: signs[None], lo + gap, hi - gap, _TOLERANCE, hints=self._landmarks(*theta)
        )
        total, error = np.exp(log_unit) * np.array([total, error])
        for end, inwards in (lo, gap), (hi, -gap):
            if np.isfinite(end).all():
                # If the roots were lost anywhere beyond the gap they are lost here too, and the result is nan.
                first, second = gap * at(end + inwards / 4), 3 * gap * at(end + 9 * inwards / 4)
                both = 4 * gap * at(end + inwards)  # the same rule over 4δ in one step, and not in those two
                total, error = total + first, error + np.abs(first + second - both)
        is_sure = (error + np.finfo(float).tiny <= _WORST_ERROR * np.abs(total)) & (lo < hi)  # nor about to underflow
        return np.where(is_sure, total, np.nan)
