"""The Bayes-optimal denoiser of a prior at rank one, as a formula.

At the Fisher index k the data depend on x through X = x^k. From a field b of precision a, the posterior mean of X is

    η(a, b) = ∂ log Z/∂b,    Z(a, b) = E exp(b X - a X²/2).

>>> from symlr.language.prior import read_prior
>>> exact_denoiser(ExactPrior(read_prior("rademacher", None)), index=1)
Denoiser(partition=exp(-_a/2)*cosh(_b), mean=tanh(_b))
"""

from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import x
from symlr.symbolic.algebra.implicit import Integral, Sum, is_closed
from symlr.symbolic.algebra.terms import READABLE
from symlr.symbolic.algebra.tidy import size, tidy
from symlr.symbolic.prior import ExactPrior

# Being dummies, these print under other letters where a parameter is called a or b.
PRECISION, FIELD = sp.Dummy("a", positive=True), sp.Dummy("b", real=True)
_COUNT = sp.Dummy("n", integer=True)


class Denoiser(NamedTuple):
    """Formulas in `PRECISION`, `FIELD` and the prior's parameters."""

    partition: sp.Expr  # Z(a, b)
    mean: sp.Expr | None  # η(a, b), unless that would only repeat Z below a line


def exact_denoiser(prior: ExactPrior, index: int) -> Denoiser:
    """Return Z and η. They are closed for atoms and, at index 1, for a normal law; any other leaves its integral."""
    partition = _on_the_atoms(prior, index)
    if prior.slab:
        partition += prior.statement.share * _on_the_slab(prior, index)
    if not is_closed(partition) or size(partition) > READABLE:
        return Denoiser(partition, None)
    ratio = partition.diff(FIELD) / partition
    cancelled = tidy(ratio)
    if not cancelled.has(sp.exp):  # otherwise it is clearer to see Z below the line
        return Denoiser(partition, cancelled)
    return Denoiser(partition, ratio if size(ratio) <= READABLE / 2 else None)


def _tilt(value: sp.Expr) -> sp.Expr:
    return sp.exp(FIELD * value - PRECISION * value**2 / 2)


def _on_the_atoms(prior: ExactPrior, index: int) -> sp.Expr:
    """Return the atoms' part of Z. Two opposite values of X that are equally likely give a hyperbolic cosine."""
    masses: dict[sp.Expr, sp.Expr] = {}
    for value, probability in prior.atoms:
        masses[value**index] = masses.get(value**index, 0) + probability
    terms = []
    for value, mass in masses.items():
        if value != 0 and masses.get(-value) == mass:
            terms.append(mass * sp.exp(-PRECISION * value**2 / 2) * sp.cosh(FIELD * value))
        else:
            terms.append(mass * _tilt(value))
    return sp.Add(*terms)


def _on_the_slab(prior: ExactPrior, index: int) -> sp.Expr:
    """Return Z for the law that lies beside the listed atoms."""
    slab = prior.slab
    assert slab is not None
    if slab.discrete:
        origin, spacing = prior.statement.placing
        term = slab.density.xreplace({x: _COUNT}) * _tilt((origin + spacing * _COUNT) ** index)
        return Sum(term, (_COUNT, slab.lo, slab.hi))
    if slab.name == "normal" and index == 1:  # by completing the square
        mean, variance = slab.arguments[0], slab.arguments[1] ** 2
        gain = 1 + PRECISION * variance
        return sp.exp((variance * FIELD**2 + 2 * mean * FIELD - PRECISION * mean**2) / gain / 2) / sp.sqrt(gain)
    integrals = []
    for lo, hi, density in prior.density.pieces:
        constant, shape = density.as_independent(x, as_Add=False)
        integrals.append(constant * Integral(shape * _tilt(x**index), (x, lo, hi)))
    return sp.Add(*integrals)
