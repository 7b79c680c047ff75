"""A prior with no free parameters, in numbers: its atoms, and panels on which its density can be integrated.

At Fisher index k the data depend on the signal x through X = x**k. The denoisers of `priors/` take expectations as

    E f(x) = Σ_atoms p_i f(x_i) + share · ∫ density(x) f(x) dx.

A sparse normal prior has the one atom 0, and a normal density for the rest. A law on the integers, such as Poisson's,
becomes atoms without its negligible tails. The numbers are then checked: they must give the exact mass, E X and E X².
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symlr.compiled.formula import ArrayFormula, Exact, constant
from symlr.errors import InputError, UndecidedError
from symlr.language.distribution import Distribution
from symlr.language.large import LargeNumber
from symlr.language.placing import MAX_ATOMS
from symlr.language.symbols import x
from symlr.numerics.panels import resolving_edges
from symlr.numerics.quadrature import panel_nodes
from symlr.protocols import Array, Continuum, PriorParts
from symlr.symbolic.prior import ExactPrior

_NEGLIGIBLE = 1e-15  # the share of the mass, and of E X², that a tail may drop
_RANGE = 1e-60, 1e60  # of E X²: its square, times the signal-to-noise ratio, must stay a float
_MOMENT_ERROR = 1e-7  # by which the numbers may miss the exact moments
_MAX_DOUBLINGS = 200  # of a peak's width, out to which a heavy tail is followed
_FLOAT_DOUBLINGS = 450  # the same for X = x**index, whose square must stay a float
_PANEL_ERROR = 1e-13  # of the quadrature: near the rounding of floats


def compile_prior(prior: ExactPrior, index: int) -> PriorParts:
    """Return the prior's numbers, after checking that they give its exact moments."""
    m2, m1 = (constant(prior.moment(order), prior.probe) for order in (2 * index, index))  # E X² and E X
    if not _RANGE[0] < m2 < _RANGE[1]:
        cause = "is zero: there is no signal" if prior.moment(2 * index) == 0 else f"is {m2:.3g}: rescale the prior"
        raise InputError(f"The prior's mean of x**{2 * index} {cause}.")

    values = np.array([constant(value) for value, _ in prior.atoms])
    masses = np.array([constant(mass) for _, mass in prior.atoms])
    share, continuum = constant(prior.statement.share), None  # of the slab: the law beside the listed atoms
    if prior.slab and prior.slab.discrete:
        outcomes, chances = _outcomes(prior.slab, index)
        loc, scale = map(constant, prior.statement.placing)
        values, masses = np.append(values, loc + scale * outcomes), np.append(masses, share * chances)
    elif prior.slab:
        continuum = _continuum(prior, share, index, m2)

    values, places = np.unique(values, return_inverse=True)  # an outcome of the slab may be a listed atom too
    parts = PriorParts(index, values, np.bincount(places, masses, len(values)), continuum, m1, m2)
    _require_exact_moments(parts)
    return parts


def _require_exact_moments(parts: PriorParts) -> None:
    """Raise unless the atoms and the panels give the mass 1, E X and E X². X is measured in units of √(E X²)."""
    points, weights, continuum = parts.values, parts.probabilities, parts.continuum
    if continuum:
        nodes, lengths = (part.ravel() for part in panel_nodes(continuum.edges[:-1], continuum.edges[1:]))
        points = np.append(points, nodes)
        weights = np.append(weights, continuum.share * lengths * np.exp(continuum.log_density(nodes)))
    unit = parts.m2**0.5
    found = [weights @ (points**parts.index / unit) ** power for power in range(3)]
    if not np.allclose(found, [1, parts.m1 / unit, 1], rtol=0, atol=_MOMENT_ERROR):
        raise UndecidedError("The prior's tails are too heavy, or an end too singular, to integrate to seven digits.")


def _outcomes(law: Distribution, index: int) -> tuple[Array, Array]:
    """Return the values and the masses of a named law on the integers, without its negligible tails.

    A window around the bulk is doubled until each of its ends is negligible, or is an end of the support.
    """
    assert law.bulk is not None
    centre, reach = (constant(e) for e in law.bulk)
    mass, top = Exact(law.density, [x]), constant(law.hi)
    while reach <= 2 * MAX_ATOMS:
        reach = 2 * reach + 1
        values = np.arange(max(0.0, np.floor(centre - reach)), min(top, centre + reach) + 1)
        masses = mass(values.tolist())
        squares = masses * values ** (2 * index)
        keep = (masses > _NEGLIGIBLE) | (squares > _NEGLIGIBLE * squares.sum())
        if keep.sum() > MAX_ATOMS:
            break
        if (values[0] == 0 or not keep[0]) and (values[-1] == top or not keep[-1]):
            return values[keep], masses[keep]
    raise InputError(f"{law} spreads over more than {MAX_ATOMS} values, which is the limit for a prior's atoms.")


@dataclass(frozen=True)
class _LogDensity:
    """The logarithm of a density, which is minus infinity outside its support. It is a class so that it pickles."""

    formula: ArrayFormula

    def __call__(self, values: Array) -> Array:
        (density,) = self.formula(values)
        with np.errstate(divide="ignore"):  # only far tails overflow, which the check of the moments confirms
            return np.log(np.where(np.isfinite(density) & (density > 0), density, 0))


def _without_overflow(density: sp.Expr) -> sp.Expr:
    """Return a density with a large shape, as x**2999*exp(-x)/gamma(3000), as the exponential of its logarithm."""
    if not density.has(LargeNumber):
        return density
    if density.is_Add:
        return sp.Add(*map(_without_overflow, density.args))
    logarithms = []
    for factor in sp.Mul.make_args(density):
        base, exponent = factor.as_base_exp()
        if base.has(x):
            base = _without_overflow(base)
        logarithms.append(exponent * sp.log(base))
    return sp.exp(sp.Add(*logarithms), evaluate=False)


def _continuum(prior: ExactPrior, share: float, index: int, m2: float) -> Continuum:
    """Return the continuous part, with panels that resolve both its mass and its share of E X²."""
    density, scope = prior.density, prior.probe
    cases = [(_without_overflow(p.formula), sp.And(x >= p.lo, x <= p.hi)) for p in density.pieces]
    log_density = _LogDensity(ArrayFormula([sp.Piecewise(*cases, (0, True))], [x], scope))
    breaks = np.array([constant(point, scope) for point in density.breaks])
    lo, hi = constant(density.pieces[0].lo, scope), constant(density.pieces[-1].hi, scope)

    # The first edges lie 1, 2, 4, … widths from each peak, so that a few hundred panels follow any heavy tail.
    distances = 2.0 ** np.arange(0, min(_MAX_DOUBLINGS, _FLOAT_DOUBLINGS // index))
    offsets = np.concatenate([-distances, distances])
    around = [float(centre) + float(width) * offsets for centre, width in density.peaks]
    edges = np.unique(np.concatenate([breaks, [0.0], *around]))
    edges = edges[(edges >= lo) & (edges <= hi)]

    def integrands(points: Array) -> Array:
        """Return the density, and the density times X² in units of E X²."""
        with np.errstate(all="ignore"):
            logarithm = log_density(points)
            return np.exp([logarithm, logarithm + 2 * index * np.log(np.abs(points)) - np.log(m2 / share)])

    edges = resolving_edges(integrands, edges, _PANEL_ERROR)
    nodes, lengths = panel_nodes(edges[:-1], edges[1:])
    weights = (integrands(nodes) * lengths).sum(axis=(0, 2))  # of each panel, in both integrals together
    from_left, from_right = np.cumsum(weights), np.cumsum(weights[::-1])[::-1]
    (kept,) = np.nonzero((from_left > _NEGLIGIBLE) & (from_right > _NEGLIGIBLE))

    normal = None  # a normal law has a denoiser in closed form
    if density.law.name == "normal":
        mean, deviation = (constant(argument) for argument in density.law.arguments)
        normal = mean, deviation**2
    return Continuum(share, log_density, edges[kept[0] : kept[-1] + 2], breaks, normal)
