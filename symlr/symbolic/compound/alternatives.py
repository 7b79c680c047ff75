"""Split a channel into the alternatives that its mixtures and its noises with few outcomes choose between."""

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
from symlr.symbolic.probe import Probe

MAX_ALTERNATIVES = 64
MAX_CONTINUOUS = 2  # noises in one alternative: each one more multiplies the cost of an expectation by a thousand
MAX_ENDLESS = 3  # the same, together with the counts that are summed over
_FEW = 4  # outcomes of Y itself that read better one by one than as a formula


class TooManyNoisesError(UndecidedError):
    """More noises remain than symlr can integrate out."""


def alternatives(compound: Compound, probe: Probe) -> list[Compound]:
    """Return channels whose laws, with their weights, add up to this one's. Their noises are merged."""
    waiting, weights = [compound], dict[Compound, sp.Expr]()
    while waiting and len(waiting) + len(weights) <= MAX_ALTERNATIVES:
        current = waiting.pop(0)
        # Mixtures go first, so that a draw in one of their parts does not multiply the cases of the others.
        laws = sorted(current.noises, key=lambda law: not law.parts)
        if (law := next((law for law in laws if _splits(law, current)), None)) is not None:
            waiting += [part for part in _split(current, law, probe) if part.weight != 0]
            continue
        current = merged(current)
        _require_few(current)
        key = current._replace(weight=sp.S.One)
        weights[key] = weights.get(key, 0) + current.weight
    if waiting:
        raise TooManyNoisesError(f"The discrete noises and mixtures make over {MAX_ALTERNATIVES} cases, symlr's limit.")
    return [key._replace(weight=weight) for key, weight in weights.items()]


def _splits(law: Distribution, compound: Compound) -> bool:
    if law.parts:
        return law.is_mixed or law.discrete or all(part.name and not weight.is_negative for weight, part in law.parts)
    if not law.discrete:
        return False
    if not law.name:
        return len(runs_of(law)) > 1 or law.lo == law.hi
    is_alone = not any(compound.formula.has(other.variable) for other in compound.noises if other is not law)
    most = _FEW if is_alone and law.name != "categorical" else MAX_LISTED
    return bool((law.hi - law.lo).is_Integer and law.hi - law.lo < most)


def _split(compound: Compound, law: Distribution, probe: Probe) -> Iterator[Compound]:
    x = law.variable
    for weight, part in _parts(law, probe) if law.parts else ():
        formula, noises, share = compound.with_laws(part)._replace(weight=compound.weight * weight)
        yield Compound(formula, reached([formula, share], noises), share)  # without the draws of the other parts
    if law.parts:
        return
    runs = runs_of(law)
    if law.name:
        values = [law.lo + k for k in range(law.hi - law.lo + 1)]
        runs = [run._replace(lo=v, hi=v, formula=law.density.xreplace({x: v})) for run in runs[:1] for v in values]
    for lo, hi, mass in runs:
        if lo == hi:
            yield compound._replace(weight=compound.weight * mass).with_value(x, lo)
        else:
            yield compound.with_laws(Distribution(x, mass, lo, hi, discrete=True))


def _parts(law: Distribution, probe: Probe) -> list[tuple[sp.Expr, Distribution]]:
    """Return the parts of a mixture with their probabilities. A typed density counts for its own mass."""
    parts = [(weight * normaliser(part, probe), part) for weight, part in law.parts]
    if any(not part.name and (part.discrete or holds(part, w)) for _, part in parts):
        return parts  # the derivation checks their total
    total = reduced(sp.Add(*(weight for weight, _ in parts)))
    if not add_up_to_one([total]) and (holds(law, w) or law.is_mixed):
        raise NotADensityError(f"The probabilities in {law} add up to {total}, not to 1.")
    return [(weight / total, part) for weight, part in parts]


def normaliser(law: Distribution, probe: Probe) -> sp.Expr:
    """Return what the density as typed must be divided by. Only a continuous noise may be typed without it."""
    if law.name or law.discrete or law.is_mixed or holds(law, w):
        return sp.S.One
    return Density(law, probe, f"The density of {law.variable}").normaliser


def _require_few(compound: Compound) -> None:
    continuous = [law for law in compound.noises if not law.discrete]
    if len(continuous) > MAX_CONTINUOUS or len(compound.noises) > MAX_ENDLESS:
        laws = ", ".join(law.name or f"the density of {law.variable}" for law in compound.noises)
        raise TooManyNoisesError(
            f"Once its noises are combined, the channel still has {len(compound.noises)} ({laws}). symlr's limit is "
            f"{MAX_CONTINUOUS} continuous ones, and {MAX_ENDLESS} with unbounded counts. Sums of normal, Cauchy, gamma "
            "or Poisson noises combine, as do norms of normals."
        )
