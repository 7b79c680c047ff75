"""A channel's slope and information, averaged over a normal belief about w, in one loop.

`FisherPCA` needs E ∂_w log p(y|w) and E I(w) for w ~ N(mean, variance), at every entry and in every iteration. Both
are taken by a Gauss–Hermite rule. For ``poisson(exp(w))`` the first is Σ_k weight_k (y - exp(mean + node_k √variance)).
The formulas are the stable forms that arrays use (`Stable.plain`), so the rules for tails hold here too.
"""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from symlr.compiled.channel import CompiledChannel
from symlr.compiled.export.program import Instruction, Let, Nested, Return, is_nan
from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.fused.kernel import SINGLE, Kernel, KernelWriter, disagreements
from symlr.language.symbols import w, y
from symlr.precise.scope import Scope
from symlr.protocols import Family

_TRIAL_SIGNALS = np.array([-4, -0.7, -0.04, 0, 0.03, 0.6, 3], SINGLE)  # at which the loop is tried
_TRIAL_DEVIATION = 0.1  # the standard deviation of w there

Rule = Sequence[tuple[float, float]]  # the nodes and weights of a quadrature for the standard normal law


def averaging_kernel(family: Family, rule: Rule) -> Kernel | None:
    """Return E slope and E information as a loop over y, the mean and the variance of w, and each parameter.

    Both are zero where y is missing. There is no loop unless both are plain formulas, and it agrees with the family.
    """
    if not isinstance(family, CompiledChannel):
        return None
    formulas = family.plain_formulas()
    if not formulas:
        return None
    writer = KernelWriter([y, w, sp.Dummy(positive=True), *family.symbols], Scope())
    value, mean, variance, *theta = writer.arguments
    (deviation,) = writer.local("deviation")

    def averaged(formula: sp.Expr) -> list[Instruction]:
        at = writer.define("formula", [value, mean, *theta], writer.returned(writer.renamed(formula)))
        total = sp.Add(*(weight * at(value, mean + node * deviation, *theta) for node, weight in rule))
        missing = Nested("if", is_nan(value), [Return(sp.S.Zero)])
        return [missing, Let(deviation, sp.sqrt(variance)), Return(total)]

    try:
        kernel = writer.kernel(*map(averaged, formulas))
    except NotVectorisableError:
        return None
    return kernel if _agrees(kernel, family, rule) else None


def _agrees(kernel: Kernel, family: CompiledChannel, rule: Rule) -> bool:
    """Whether the loop gives the array path's averages, for typical outputs at each trial signal."""
    values, theta = np.array(family.typical_outputs(family.start), SINGLE)[:, None], family.start
    found, _ = kernel(
        values, _TRIAL_SIGNALS, np.array(_TRIAL_DEVIATION**2), *(np.array(theta[n]) for n in family.names)
    )
    points = [(_TRIAL_SIGNALS.astype(float) + node * _TRIAL_DEVIATION, weight) for node, weight in rule]
    slope = np.sum([weight * family.slope(values.astype(float), at, theta) for at, weight in points], axis=0)
    information = np.sum([weight * family.information(at, theta) for at, weight in points], axis=0)
    return not (disagreements(found[0], slope, np.sqrt(information)) or disagreements(found[1], information, 0.0))
