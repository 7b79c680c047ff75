"""The law of a formula in draws, where it can be written down without an integral.

Mixtures and the draws with few outcomes split the formula into cases. Each case must then be a constant, one draw that
is scaled and moved, or a sum of normal draws. So ``bernoulli(p)*(1 + 2*normal(0, 1))`` is (1 - p) δ₀ + p N(1, 4).
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError
from symlr.language.distribution import Distribution
from symlr.language.guard import substitute
from symlr.language.laws import named_law
from symlr.language.mixtures import mixture_of
from symlr.language.noises import holds, reached
from symlr.language.weights import weighted_sum

MAX_ATOMS = 1000
# The laws whose last two arguments are a location and a scale, and that are symmetric about the location.
_SYMMETRIC = ("normal", "cauchy", "laplace", "logistic", "student", "generalized_normal")


class Placed(NamedTuple):
    """With probability `weight`, the value is ``loc + scale * V``, where V has `law`. With no law it is `loc`."""

    weight: sp.Expr
    loc: sp.Expr
    scale: sp.Expr = sp.S.Zero
    law: Distribution | None = None

    @property
    def size(self) -> sp.Expr:
        """The modulus of the scale, in which a parameter is taken to be positive."""
        is_flipped = self.scale.is_negative if self.scale.is_number else self.scale.could_extract_minus_sign()
        return -self.scale if is_flipped else self.scale


def placed_cases(formula: sp.Expr, draws: Iterable[Distribution]) -> list[Placed]:
    """Return the cases of a formula in the variables of `draws`."""
    cases = list(islice(_cases(sp.S.One, formula, list(draws)), MAX_ATOMS + 1))
    if len(cases) > MAX_ATOMS:
        raise InputError(f"The discrete draws in this formula make more than {MAX_ATOMS} cases, which is the limit.")
    return cases


def listed_atoms(law: Distribution) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return the outcomes and the probabilities of a law that has few enough, and else nothing."""
    count = law.hi - law.lo + 1
    if not (law.discrete and count.is_Integer and count <= MAX_ATOMS):
        return []
    return [(law.lo + k, law.density.subs(law.variable, law.lo + k)) for k in range(count)]


def continuous_law(cases: Sequence[Placed], variable: sp.Symbol) -> Distribution:
    """Return the law of cases that each have a density, given that one of them holds."""
    laws = {}
    for case in cases:
        if case.law is None or case.law.discrete:
            raise InputError(
                "A formula in draws can be bounded, or mixed with a density, only if it has a density too."
            )
        laws[sp.Dummy()] = _moved(case.law.subs({case.law.variable: variable}), case)
    total = sp.Add(*(case.weight for case in cases))
    formula = sp.Add(*(case.weight / total * symbol for case, symbol in zip(cases, laws, strict=True)))
    return mixture_of(formula, laws, Distribution(variable, formula, -sp.oo, sp.oo))


def moved(law: Distribution, loc: sp.Expr, scale: sp.Expr, size: sp.Expr) -> Distribution:
    """Return the law of ``loc + scale * V`` as a density. `size` is the modulus of the scale."""
    density = law.density.xreplace({law.variable: (law.variable - loc) / scale}) / size
    ends = (law.lo, law.hi) if size == scale else (-law.hi, -law.lo)
    lo, hi = (end if end.is_infinite else loc + size * end for end in ends)
    return Distribution(law.variable, density, lo, hi, law.discrete)


def _moved(law: Distribution, case: Placed) -> Distribution:
    """Return the law of a case, by name if it has one."""
    if (case.loc, case.scale) == (0, 1):
        return law
    if law.name in _SYMMETRIC:
        *shape, loc, scale = (*law.arguments, 0, 1) if len(law.arguments) == 1 else law.arguments
        return named_law(law.name, (*shape, case.loc + case.scale * loc, case.size * scale), law.variable)
    density = moved(law, case.loc, case.scale, case.size)
    return named_law("uniform", (density.lo, density.hi), law.variable) if law.name == "uniform" else density


def _cases(weight: sp.Expr, formula: sp.Expr, draws: Sequence[Distribution]) -> Iterator[Placed]:
    draws = reached([formula], draws)
    variables = [law.variable for law in draws]
    for law in draws:
        others = [other for other in draws if other is not law]
        if law.name != "point" and not law.parts and holds(law, *variables):
            continue
        if law.parts and not any(chance.has(*variables) for chance, _ in law.parts):
            for chance, part in law.parts:
                yield from _cases(weight * chance, formula, [*others, part])
            return
        if law.name and (atoms := listed_atoms(law)):
            for value, chance in atoms:
                given: Mapping[sp.Basic, sp.Expr] = {law.variable: value}
                yield from _cases(weight * chance, substitute(formula, given), [one.subs(given) for one in others])
            return
    yield _one_case(weight, formula, {law.variable: law for law in draws})


def _one_case(weight: sp.Expr, formula: sp.Expr, draws: Mapping[sp.Symbol, Distribution]) -> Placed:
    if not draws:
        return Placed(weight, formula)
    weights, shift = weighted_sum(formula, draws)
    is_linear = weights.keys() == draws.keys() and not any(holds(law, *draws) for law in draws.values())
    if is_linear and len(draws) == 1:
        ((variable, scale),) = weights.items()
        return Placed(weight, shift, scale, draws[variable])
    if is_linear and all(law.name == "normal" for law in draws.values()):
        mean = shift + sp.Add(*(weights[v] * law.arguments[0] for v, law in draws.items()))
        variance = sp.Add(*((weights[v] * law.arguments[1]) ** 2 for v, law in draws.items()))
        return Placed(weight, sp.S.Zero, sp.S.One, named_law("normal", (mean, sp.sqrt(variance)), next(iter(draws))))
    raise InputError(
        "symlr cannot write down the law of this formula in draws: type its density. In a prior, or beside a support, "
        "a draw may be scaled and moved, normal draws may be added, and draws with few outcomes may enter in any way."
    )
