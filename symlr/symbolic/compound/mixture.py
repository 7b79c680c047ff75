"""Split a channel into the components of a mixture, one for each choice that its discrete noises make.

A noise whose law is a mixture, or that has few outcomes, is conditioned on: p(y|w) = Σ_c P(c) p(y|w, c). Each component
then has fewer noises, and those that are left often combine. Dropout has two components:

>>> from symlr.language.channel import read_channel
>>> from symlr.symbolic.compound.combining import as_compound
>>> dropout = as_compound(read_channel("bernoulli(1/3)*(z + w)"))
>>> [(part.weight, part.formula, len(part.noises)) for part in mixture_components(dropout, Probe())]
[(2/3, 0, 0), (1/3, z + w, 1)]
"""

from collections.abc import Iterator

import sympy as sp

from symlr.errors import UndecidedError
from symlr.language.distribution import Distribution
from symlr.language.noises import holds, reached
from symlr.language.symbols import w
from symlr.language.weights import add_up_to_one
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.density import Density, NotADensityError
from symlr.symbolic.channel.outcomes import MAX_LISTED, runs_of
from symlr.symbolic.compound.combining import Compound, merged
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.probe import Probe

MAX_COMPONENTS = 64  # each is integrated on its own, and adds a term to every formula
MAX_CONTINUOUS = 2  # noises in one component: each one more multiplies the cost of an expectation by a thousand
MAX_NOISES = 3  # the same, together with the counts that are summed over
_FEW = 4  # outcomes of Y itself that read better one by one than as a formula


class TooManyNoisesError(UndecidedError):
    """More noises remain than symlr can integrate out."""


def mixture_components(compound: Compound, probe: Probe) -> list[Compound]:
    """Return channels whose laws, with their weights, add up to this one's. The noises of each are combined."""
    unfinished = [compound]
    weights: dict[Compound, sp.Expr] = {}  # of the finished components, so that equal ones are added up
    while unfinished and len(unfinished) + len(weights) <= MAX_COMPONENTS:
        current = unfinished.pop(0)
        if (law := _noise_to_split(current)) is not None:
            parts = _split_mixture(current, law, probe) if law.parts else _split_outcomes(current, law)
            unfinished += [part for part in parts if part.weight != 0]
            continue
        current = merged(current)
        _require_few_noises(current)
        unweighted = current._replace(weight=sp.S.One)
        weights[unweighted] = weights.get(unweighted, 0) + current.weight
    if unfinished:
        raise TooManyNoisesError(f"The discrete noises and mixtures make over {MAX_COMPONENTS} cases, symlr's limit.")
    return [unweighted._replace(weight=weight) for unweighted, weight in weights.items()]


def _noise_to_split(compound: Compound) -> Distribution | None:
    """Return the next noise to condition on, or None if the component is finished."""
    # Mixtures go first, so that a draw in one of their parts does not multiply the cases of the others.
    for law in sorted(compound.noises, key=lambda law: not law.parts):
        if _is_worth_splitting(law, compound):
            return law
    return None


def _is_worth_splitting(law: Distribution, compound: Compound) -> bool:
    """Whether this noise is better taken case by case than integrated or summed over as a whole."""
    if law.parts:  # a typed sum of densities stays whole, since its terms need not be laws themselves
        is_of_named_laws = all(part.name and not weight.is_negative for weight, part in law.parts)
        return law.is_mixed or law.discrete or is_of_named_laws
    if not law.discrete:
        return False
    if not law.name:
        return len(runs_of(law)) > 1 or law.lo == law.hi
    # If Y is a function of this count alone, the count's own formula describes all its outcomes at once.
    is_alone = not any(compound.formula.has(other.variable) for other in compound.noises if other is not law)
    most = _FEW if is_alone and law.name != "categorical" else MAX_LISTED
    return bool((law.hi - law.lo).is_Integer and law.hi - law.lo < most)


def _split_mixture(compound: Compound, law: Distribution, probe: Probe) -> Iterator[Compound]:
    """Yield the channel with each part of a mixture in place of the whole."""
    for probability, part in _with_probabilities(law, probe):
        weight = compound.weight * probability
        noises = reached([compound.formula, weight], compound.with_laws(part).noises)  # not the other parts' draws
        yield Compound(compound.formula, noises, weight)


def _split_outcomes(compound: Compound, law: Distribution) -> Iterator[Compound]:
    """Yield the channel with each outcome of a discrete noise in its place, or with each longer run of outcomes."""
    x = law.variable
    if law.name:
        outcomes = [law.lo + k for k in range(law.hi - law.lo + 1)]
        runs = [Piece(value, value, law.density.xreplace({x: value})) for value in outcomes]
    else:
        runs = runs_of(law)
    for first, last, mass in runs:
        if first == last:
            yield compound._replace(weight=compound.weight * mass).with_value(x, first)
        else:  # the run's mass is left as it is, so its total is the run's probability
            yield compound.with_laws(Distribution(x, mass, first, last, discrete=True))


def _with_probabilities(law: Distribution, probe: Probe) -> list[tuple[sp.Expr, Distribution]]:
    """Return the parts of a mixture with their probabilities. A typed density counts for its own mass."""
    parts = [(weight * normaliser(part, probe), part) for weight, part in law.parts]
    if any(not part.name and (part.discrete or holds(part, w)) for _, part in parts):
        return parts  # their masses are not known here; the derivation checks the total
    total = reduced(sp.Add(*(weight for weight, _ in parts)))
    # A noise may be typed up to a constant factor. A likelihood may not, nor a law with both atoms and a density.
    if not add_up_to_one([total]) and (holds(law, w) or law.is_mixed):
        raise NotADensityError(f"The probabilities in {law} add up to {total}, not to 1.")
    return [(weight / total, part) for weight, part in parts]


def normaliser(law: Distribution, probe: Probe) -> sp.Expr:
    """Return what the density as typed must be divided by. Only a continuous noise may be typed without it."""
    if law.name or law.discrete or law.is_mixed or holds(law, w):
        return sp.S.One
    return Density(law, probe, f"The density of {law.variable}").normaliser


def _require_few_noises(compound: Compound) -> None:
    """Refuse a component that would take too many nested integrals and sums."""
    continuous = [law for law in compound.noises if not law.discrete]
    if len(continuous) > MAX_CONTINUOUS or len(compound.noises) > MAX_NOISES:
        laws = ", ".join(law.name or f"the density of {law.variable}" for law in compound.noises)
        raise TooManyNoisesError(
            f"Once its noises are combined, the channel still has {len(compound.noises)} ({laws}). symlr's limit is "
            f"{MAX_CONTINUOUS} continuous ones, and {MAX_NOISES} with unbounded counts. Sums of normal, Cauchy, gamma "
            "or Poisson noises combine, as do norms of normals."
        )
