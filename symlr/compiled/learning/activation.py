"""An activation φ on arrays, and the three numbers through which it enters the theory of random features.

For a standard normal z they are κ0 = E φ(z), κ1 = E z φ(z) and κ*² = Var φ(z) − κ1². In high dimension the features
φ(z) behave as κ0 + κ1 z + κ* ξ with independent normal ξ, which is called their Gaussian equivalent. For relu:

>>> import sympy as sp
>>> from symlr.symbolic.learning.activation import derive_activation
>>> relu = CompiledActivation(derive_activation(sp.Max(z, 0)))
>>> round(relu.kappa0, 4), relu.kappa1, round(relu.kappa_star_sq, 4)
(0.3989, 0.5, 0.0908)
"""

from symlr.compiled.formula import ArrayFormula, constant
from symlr.language.symbols import z
from symlr.protocols import Array
from symlr.symbolic.learning.activation import Activation


class CompiledActivation:
    """The centred activation φ − κ0. `kappa0`, `kappa1`, `kappa1_sq` and `kappa_star_sq` are κ0, κ1, κ1² and κ*²."""

    def __init__(self, activation: Activation) -> None:
        probe = activation.probe
        self.kappa0, self.kappa1 = constant(activation.kappa0, probe), constant(activation.kappa1, probe)
        self.kappa1_sq = self.kappa1 * self.kappa1  # ** would raise on overflow
        self.kappa_star_sq = max(constant(activation.kappa_star_squared, probe), 0.0)  # a quadrature may give -1e-30
        # A constant term is taken out exactly, since in floats a large one would swamp the rest of φ.
        offset, varying = activation.formula.as_independent(z, as_Add=True)
        self._formula = ArrayFormula([varying], [z])
        self._mean = constant(activation.kappa0 - offset, probe)

    def __call__(self, values: Array) -> Array:
        """Return the centred activation."""
        return self._formula(values)[0] - self._mean
