"""A prior as the user stated it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import sympy as sp

from symlr.errors import InputError
from symlr.language.ambiguity import read_unambiguous
from symlr.language.assumptions import restrict, settle
from symlr.language.functions import FUNCTIONS
from symlr.language.guard import substitute
from symlr.language.hints import suggestion
from symlr.language.laws import ATOMIC, FAMILIES, Distribution, named_law
from symlr.language.noises import holds
from symlr.language.parser import Parser
from symlr.language.placing import MAX_ATOMS, Placed, continuous_law, listed_atoms, placed_cases
from symlr.language.reading import Formula, LawSource, Support, read_distribution, read_expression
from symlr.language.symbols import parameters_of, x
from symlr.language.tokens import unbracketed

MAX_RANK = 40
_ROUNDING = 1e-12  # by which probabilities that are floats may miss a sum of 1
_SHORT_DENOMINATOR = 10**6  # the largest that a float is taken to have been meant with
_IN_PLACE = (sp.S.Zero, sp.S.One)
_OTHER_WORDS = ("Piecewise", "mixture", "draws", "x")  # with which a prior may start, beside laws and functions

PriorSource: TypeAlias = LawSource | Mapping[Formula, Formula]
GivenAtom: TypeAlias = tuple[Formula, Formula]  # a value and its probability


@dataclass(frozen=True)
class PriorStatement:
    """Atoms as (value, probability), and a law `slab` that takes whatever mass they leave."""

    atoms: tuple[tuple[sp.Expr, sp.Expr], ...]
    slab: Distribution | None = None
    constraints: tuple[sp.Basic, ...] = ()
    communities: sp.Expr | None = None  # r, for x = e_c - 1/r; the atoms are then those of one coordinate
    placing: tuple[sp.Expr, sp.Expr] = _IN_PLACE  # (a, b), where x = a + b*count for a slab that is a count

    def __post_init__(self) -> None:
        for probability in [*(p for _, p in self.atoms), *([self.share] if self.slab else [])]:
            if probability.is_negative or (probability - 1).is_positive:
                raise InputError(f"The prior has a probability of {probability}: each must lie between 0 and 1.")
        if self.slab is None and self.share.is_number and not self.share.equals(0):
            raise InputError(f"The prior's probabilities sum to {1 - self.share}, not to 1.")

    @property
    def share(self) -> sp.Expr:
        """The mass that the atoms leave."""
        return sp.expand(1 - sp.Add(*(probability for _, probability in self.atoms)))

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        """Everything that may hold a parameter."""
        return (*(e for atom in self.atoms for e in atom), *(self.slab.expressions if self.slab else ()), *self.placing)

    @property
    def parameters(self) -> list[sp.Symbol]:
        """The free parameters, sorted by name."""
        return parameters_of(*self.expressions)

    def subs(self, values: Mapping[sp.Symbol, sp.Expr]) -> "PriorStatement":
        """Return the prior with parameters replaced."""
        if self.communities is not None:
            return _communities(substitute(self.communities, values))
        constraints = restrict(self.constraints, values)
        atoms = tuple((substitute(v, values), substitute(p, values)) for v, p in self.atoms)
        loc, scale = (substitute(e, values) for e in self.placing)
        return PriorStatement(atoms, self.slab.subs(values) if self.slab else None, constraints, placing=(loc, scale))

    def __str__(self) -> str:
        if self.communities:
            return f"communities({self.communities})"
        parts = ["{" + ", ".join(f"{value}: {chance}" for value, chance in self.atoms) + "}"] if self.atoms else []
        if self.placing != _IN_PLACE:
            parts.append(str(self.placing[0] + self.placing[1] * sp.Symbol(str(self.slab))))
        elif self.slab:
            parts.append(
                str(self.slab) if self.slab.name else f"{self.slab.density} on [{self.slab.lo}, {self.slab.hi}]"
            )
        return " else ".join(parts)


def read_prior(source: PriorSource, support: Support = None) -> PriorStatement:
    """Read a named prior, atoms, a law, a formula in draws or a density in x."""
    if isinstance(source, str):
        return read_unambiguous(lambda text: _read_prior(unbracketed(text), support), source)
    return _read_prior(source, support)


def _read_prior(source: PriorSource, support: Support) -> PriorStatement:
    if isinstance(source, str) and Parser(source).peek().text == "communities":
        return _read_communities(Parser(source), support)
    pairs, slab, positive, placing = _read_parts(source, support)
    if len(pairs) > MAX_ATOMS:
        raise InputError(f"The prior has {len(pairs)} atoms; the limit is {MAX_ATOMS}.")
    if pairs and support is not None and not (slab and not slab.name):
        raise InputError("prior_support bounds a density; this prior has atoms.")
    atoms = tuple((read_expression(v, "An atom"), read_expression(p, "A probability")) for v, p in pairs)
    if any(value.has(sp.oo, -sp.oo) for value, _ in atoms):
        raise InputError("The prior's atoms must be finite.")
    # Python has already rounded 1/3, so an exact sum of 1 cannot be asked of floats, or of their digits in a text.
    total = sp.Add(*(p for _, p in atoms))
    has_floats = isinstance(source, Mapping) and any(isinstance(p, float) for p in source.values())
    is_rounded = has_floats or (slab is None and total.is_Rational and total != 1)
    if is_rounded and total.is_number and abs(total - 1) < _ROUNDING:
        atoms = tuple((_simplest(v), _simplest(p)) for v, p in atoms)
        atoms = tuple((v, p / sp.Add(*(q for _, q in atoms))) for v, p in atoms)
    prior = PriorStatement(atoms, slab, placing=placing)
    signed, constraints = settle(prior.expressions, positive, [])
    return replace(prior.subs(signed), constraints=constraints)


def _read_communities(parser: Parser, support: Support) -> PriorStatement:
    (count,) = parser.whole(lambda: parser.law_arguments(parser.take(), {"r": None}))
    if support is not None:
        raise InputError("communities takes no prior_support.")
    return _communities(count)


def _communities(count: sp.Expr) -> PriorStatement:
    if not ((count.is_Symbol and count != x) or (count.is_Integer and 2 <= count <= MAX_RANK)):
        raise InputError(f"communities takes a whole number from 2 to {MAX_RANK} or a name, not {count}.")
    count = sp.Symbol(count.name, positive=True) if count.is_Symbol else count
    return PriorStatement(((1 - 1 / count, 1 / count), (-1 / count, 1 - 1 / count)), communities=count)


def _simplest(number: sp.Expr) -> sp.Expr:
    """Return the small fraction that rounds to the same float, if there is one."""
    simple = number.limit_denominator(_SHORT_DENOMINATOR) if number.is_Rational else number
    return simple if number.is_Rational and float(simple) == float(number) else number


class _PriorPieces(NamedTuple):
    """A prior as it is read: atoms, the law that takes the rest of the mass, and what must be positive."""

    atoms: Sequence[GivenAtom]
    slab: Distribution | None = None
    positive: Sequence[sp.Expr] = ()
    placing: tuple[sp.Expr, sp.Expr] = _IN_PLACE


def _read_parts(source: PriorSource, support: Support) -> _PriorPieces:
    if isinstance(source, Mapping):
        return _PriorPieces(list(source.items()))
    space = getattr(source, "pspace", None)  # of a sympy.stats variable
    if space is not None and space.is_Finite:
        return _PriorPieces(list(space.distribution.dict.items()))
    if isinstance(source, str):
        parser = Parser(source)
        first = parser.peek()
        if first.text == "{":
            return _PriorPieces(parser.whole(parser.atoms))
        if first.text in ATOMIC and _is_one_call(source):
            defaults, atoms, has_slab = ATOMIC[first.text]
            arguments = parser.whole(lambda: parser.law_arguments(parser.take(), defaults))
            slab = named_law("normal", (sp.S.Zero, sp.S.One), x) if has_slab else None
            return _PriorPieces(atoms(*arguments), slab, arguments)
        known = [*dict.fromkeys([*ATOMIC, "communities", *FAMILIES])]
        is_call = parser.peek(1).kind == "end" or parser.peek(1).text == "("
        if first.kind == "name" and is_call and first.text not in (*known, *FUNCTIONS, *_OTHER_WORDS):
            hint = suggestion(first.text, known) or f" The priors are {', '.join(known)}."
            raise InputError(f"Unknown prior {first.text!r}.{hint}")
    law, draws, positive = read_distribution(source, "The prior", [x], support)
    if any(holds(law, draw.variable) for draw in draws):
        return _from_draws(placed_cases(x, [*draws, law]), positive)
    if law.parts and (law.discrete or law.is_mixed):
        return _PriorPieces(*_atoms_and_slab(law), positive)
    listed = listed_atoms(law)
    return _PriorPieces(listed, None if listed else law, positive)


def _is_one_call(text: str) -> bool:
    """Whether nothing follows the name with which the text starts, and its bracket."""
    parser = Parser(text)
    parser.take()
    return parser.peek(len(parser.coming_bracket())).kind == "end"


def _from_draws(cases: Sequence[Placed], positive: Sequence[sp.Expr]) -> _PriorPieces:
    """Gather the cases of a formula in draws."""
    atoms: dict[sp.Expr, sp.Expr] = {}
    for case in cases:
        if case.law is None:
            atoms[case.loc] = atoms.get(case.loc, 0) + case.weight
    spread = [case for case in cases if case.law is not None]
    if not spread:
        return _PriorPieces(list(atoms.items()), None, positive)
    _, loc, scale, law = spread[0]
    if len(spread) == 1 and law and law.discrete:
        return _PriorPieces(list(atoms.items()), law.subs({law.variable: x}), positive, (loc, scale))
    return _PriorPieces(list(atoms.items()), continuous_law(spread, x), [*positive, *(case.size for case in spread)])


def _atoms_and_slab(mixture: Distribution) -> tuple[list[GivenAtom], Distribution | None]:
    """Split a weighted sum of laws. A typed term takes whatever mass the others leave."""
    atoms = [(value, weight * mass) for weight, part in mixture.parts for value, mass in listed_atoms(part)]
    others = [part for _, part in mixture.parts if not listed_atoms(part)]
    if len(others) <= 1:
        return atoms, others[0] if others else None
    if any(part.discrete for part in others):
        raise InputError("A prior may join a law with endless outcomes to atoms, but not to another such or a density.")
    return atoms, Distribution(x, mixture.density, mixture.lo, mixture.hi)
