"""Laws that are typed as formulas in other laws, such as ``p*point(0) + (1 - p)*poisson(m)``."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import sympy as sp

from symlr.errors import InputError
from symlr.language.distribution import Distribution
from symlr.language.guard import substitute
from symlr.language.laws import ATOMIC, named_law

Parts = tuple[tuple[sp.Expr, Distribution], ...]


@dataclass(frozen=True)
class _WeightedLaws(Distribution):
    """A formula in laws. It keeps what was typed, since a value for a parameter may move an atom onto the integers."""

    typed: Distribution | None = field(default=None, compare=False)  # whose density has a symbol for each law
    laws: tuple[tuple[sp.Symbol, Distribution], ...] = field(default=(), compare=False)

    @property
    def is_mixed(self) -> bool:
        return not self.discrete and any(part.discrete for _, part in self.parts)

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        if not self.is_mixed:
            return super().expressions
        return tuple(e for weight, part in self.parts for e in (weight, *part.expressions))

    @property
    def positive(self) -> list[sp.Expr]:
        has_atom = self.is_mixed or any(part.lo == part.hi for _, part in self.parts)
        own = [weight for weight, _ in self.parts] if has_atom else super().positive
        return [*own, *(quantity for _, law in self.laws for quantity in law.positive)]

    def subs(self, values: Mapping[sp.Basic, sp.Expr]) -> Distribution:
        assert self.typed is not None
        typed = self.typed.subs(values)
        return combine(typed, {mark: law.subs(values) for mark, law in self.laws if typed.density.has(mark)})

    def __str__(self) -> str:
        if not self.is_mixed:
            return super().__str__()
        return " + ".join(
            (f"({weight})" if weight.is_Add else str(weight)) + "*" + (str(part) if part.name else f"({part})")
            for weight, part in self.parts
        )


@dataclass(frozen=True)
class Truncated(Distribution):
    """A law cut to an interval. Values for its parameters go into the `whole` law, which takes them at any size."""

    whole: Distribution | None = field(default=None, compare=False)

    def subs(self, values: Mapping[sp.Basic, sp.Expr]) -> Distribution:
        """Return the law with symbols replaced."""
        assert self.whole is not None
        whole, (lo, hi) = self.whole.subs(values), (substitute(end, values) for end in (self.lo, self.hi))
        return Truncated(whole.variable, whole.density, lo, hi, self.discrete, whole=whole)


def combine(typed: Distribution, laws: Mapping[sp.Symbol, Distribution]) -> Distribution:
    """Return the law whose density is that of `typed`, with the density of a law for each symbol in `laws`.

    The support and the discreteness of `typed` are those that the user stated.
    """
    if not laws:
        return typed
    if typed.density in laws:
        return truncated(laws[typed.density], typed.lo, typed.hi)
    spread = [law for law in laws.values() if law.lo != law.hi]  # a point can go with either kind of law
    on_integers = typed.discrete or (bool(spread) and all(law.discrete for law in spread))
    parts = _weighted(Distribution(typed.variable, typed.density, typed.lo, typed.hi, on_integers), laws)
    members = [part for _, part in parts] or list(laws.values())
    if any(law.is_mixed for law in members) or len({law.discrete for law in members}) > 1:
        density, lo, hi = _beside_atoms(typed, parts)
        return _WeightedLaws(typed.variable, density, lo, hi, parts=parts, typed=typed, laws=tuple(laws.items()))
    discrete, supports = members[0].discrete, {(law.lo, law.hi) for law in laws.values()}
    lo, hi = -sp.oo, sp.oo
    if discrete and (spread or not typed.discrete):  # a typed term has the outcomes of the laws beside it
        lo, hi = sp.Min(*(law.lo for law in laws.values())), sp.Max(*(law.hi for law in laws.values()))
    elif len(supports) == 1 and typed.density.xreplace(dict.fromkeys(laws, sp.Integer(0))) == 0:
        lo, hi = supports.pop()
    density = typed.density.xreplace(
        {mark: law.density if (law.lo, law.hi) == (lo, hi) else law.everywhere for mark, law in laws.items()}
    )
    ends = sp.Max(lo, typed.lo), sp.Min(hi, typed.hi)
    whole_parts = parts if ends == (lo, hi) else ()
    return _WeightedLaws(
        typed.variable, density, *ends, discrete, parts=whole_parts, typed=typed, laws=tuple(laws.items())
    )


def mixture_of(formula: sp.Expr, laws: Mapping[sp.Symbol, Distribution], stated: Distribution) -> Distribution:
    """Return the mixture that is a weighted sum of the keys of `laws`. A mixture among them is taken apart.

    It has the variable, the support and the discreteness of `stated`.
    """
    members: dict[sp.Symbol, Distribution] = {}
    for mark, law in laws.items():
        law = law.subs({law.variable: stated.variable})
        if not law.parts:
            members[mark] = law
            continue
        inner = {sp.Dummy(real=True): weighted for weighted in law.parts}
        formula = formula.xreplace({mark: sp.Add(*(weight * new for new, (weight, _) in inner.items()))})
        members |= {new: part for new, (_, part) in inner.items()}
    return combine(Distribution(stated.variable, formula, stated.lo, stated.hi, stated.discrete), members)


def atomic_law(name: str, arguments: tuple[sp.Expr, ...], variable: sp.Symbol) -> Distribution:
    """Return a law of `ATOMIC`, as a mixture of points and perhaps a normal law."""
    _, atoms, has_slab = ATOMIC[name]
    parts = [(chance, named_law("point", (sp.Integer(value),), variable)) for value, chance in atoms(*arguments)]
    if has_slab:
        share = 1 - sp.Add(*(chance for chance, _ in parts))
        parts.append((share, named_law("normal", (sp.S.Zero, sp.S.One), variable)))
    marked = {sp.Dummy(real=True): part for part in parts}
    formula = sp.Add(*(chance * mark for mark, (chance, _) in marked.items()))
    return combine(Distribution(variable, formula, -sp.oo, sp.oo), {mark: law for mark, (_, law) in marked.items()})


def truncated(law: Distribution, lo: sp.Expr, hi: sp.Expr) -> Distribution:
    """Return the law cut to an interval, and not normalised again."""
    lo, hi = sp.Max(lo, law.lo), sp.Min(hi, law.hi)
    return (
        law if (lo, hi) == (law.lo, law.hi) else Truncated(law.variable, law.density, lo, hi, law.discrete, whole=law)
    )


def _weighted(typed: Distribution, laws: Mapping[sp.Symbol, Distribution]) -> Parts:
    """Return each law with its weight, and then what else was typed; nothing unless the weights are constants."""
    weights = {mark: typed.density.diff(mark) for mark in laws}
    if any(weight.has(typed.variable, *laws) for weight in weights.values()):
        return ()
    parts = [(weight, laws[mark]) for mark, weight in weights.items() if weight != 0]
    if (rest := typed.density.xreplace(dict.fromkeys(laws, sp.Integer(0)))) != 0:
        parts.append((sp.Integer(1), Distribution(typed.variable, rest, typed.lo, typed.hi, typed.discrete)))
    return tuple(parts)


def _beside_atoms(typed: Distribution, parts: Parts) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """Return the density and the support of the continuous parts of a law that also has atoms."""
    if not parts:
        raise InputError(
            "Discrete and continuous laws can be joined only as a weighted sum, as in p*point(0) + (1 - p)*normal(0, 1)"
            f", whose weights do not hold {typed.variable}."
        )
    for weight, part in parts:
        if weight.is_negative:
            raise InputError(f"The weight of {part} is {weight}, but a probability cannot be negative.")
        if part.name and truncated(part, typed.lo, typed.hi) is not part:
            raise InputError(f"The support cuts {part}. In a mixture with atoms it may bound only a typed term.")
    smooth = [(weight, part) for weight, part in parts if not part.discrete]
    if len({(part.lo, part.hi) for _, part in smooth}) == 1:
        return sp.Add(*(weight * part.density for weight, part in smooth)), smooth[0][1].lo, smooth[0][1].hi
    return sp.Add(*(weight * part.everywhere for weight, part in smooth)), -sp.oo, sp.oo
