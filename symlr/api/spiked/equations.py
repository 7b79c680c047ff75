"""`SpikedModel.latex`: gather what the equations of a model depend on."""

import sympy as sp

from symlr.api.spiked.parts import SpikedParts
from symlr.api.spiked.statistics import solvers_information
from symlr.compiled.denoiser import checked_denoiser
from symlr.printing.latex.evolution import Side, Spike, spiked_equations
from symlr.symbolic.algebra.implicit import is_closed

_DIGITS = 8  # of an information that has no closed form


def equations(parts: SpikedParts) -> str:
    """Return the spectral threshold, the denoiser, the state evolution and the potential as an ``align*``."""
    threshold, fisher, priors, rank = parts.spectral_formula, parts.fisher, parts.priors, parts.rank or 1
    assert priors is not None  # or there would be no threshold
    seen, aspect = 1 - _exact(parts.missing), _exact(parts.aspect or 1)
    information = fisher.information
    if not (fisher.parameters or is_closed(information)):
        information = sp.Float(fisher.information_value, _DIGITS)
    clipped = None
    if fisher.engine.derivation.broken_assumption:
        clipped = sp.Float(solvers_information(fisher) * parts.seen, _DIGITS)
    with fisher.engine.working("writing latex"):
        sides = [
            Side(prior, checked_denoiser(prior, fisher.index) if rank == 1 else None) for prior in priors.statements
        ]
        spike = Spike(sides, fisher.index, rank, seen * information, clipped, aspect, threshold)
        return spiked_equations(spike, [*priors.parameters.values(), *fisher.parameters.values()])


def _exact(number: float) -> sp.Rational:
    return sp.nsimplify(number, rational=True)
