"""What is known about the parameters: signs on the symbols, and any further inequalities."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.errors import InputError
from symlr.language.declarations import Property
from symlr.language.foreign import adopt
from symlr.language.guard import substitute
from symlr.language.parser import Parser
from symlr.language.symbols import parameters_of, w

Assumptions: TypeAlias = str | sp.Basic | Sequence[str | sp.Basic] | None


def read_assumptions(source: Assumptions) -> list[sp.Basic | Property]:
    """Read ``"t > 0, 0 < a < 1, even(p), f(0) = 0"``, a sympy relation, or a list of either."""
    if source is None:
        return []
    if isinstance(source, str):
        parser = Parser(source)
        return [relation for chain in parser.whole(lambda: parser.separated(parser.assumption)) for relation in chain]
    if isinstance(source, sp.And | list | tuple):
        return [relation for item in getattr(source, "args", source) for relation in read_assumptions(item)]
    if source is sp.true or (isinstance(source, sp.Rel) and not isinstance(source, sp.Eq)):
        return [adopt(source)]
    if isinstance(source, sp.Eq) and source.has(AppliedUndef):
        return [sp.Eq(*map(adopt, source.args), evaluate=False)]
    raise InputError(f"assume takes inequalities such as 't > 0', not {source!r}.")


def settle(
    expressions: Iterable[sp.Expr], positive: Iterable[sp.Expr], stated: Iterable[sp.Basic]
) -> tuple[dict[sp.Symbol, sp.Symbol], tuple[sp.Basic, ...]]:
    """Return each parameter's symbol with its sign attached, and the inequalities that the signs do not settle.

    `positive` lists what the laws need above zero, and `stated` what the user assumes.
    """
    symbols, stated = parameters_of(*expressions), list(stated)
    if strangers := {s.name for s in parameters_of(*stated)} - {s.name for s in symbols}:
        raise InputError(f"The assumption names {', '.join(sorted(strangers))}, which is not a parameter here.")
    signs = {s.name: 1 if s.is_positive else -1 for s in symbols if s.is_positive or s.is_negative}
    # A law that degenerates at w = 0, such as bernoulli(w**2), is for the derivation to explain.
    needed = [q for q in (substitute(q, {w: sp.S.Zero}) for q in positive) if q.free_symbols]
    for quantity in needed:
        number, rest = quantity.as_independent(*symbols, as_Add=False)
        powers = [factor.as_base_exp() for factor in sp.Mul.make_args(rest)]
        # A square root, as in s*sqrt(1 - 2/nu), is positive wherever it is real.
        powers = [(base, exponent) for base, exponent in powers if base.is_Symbol or abs(exponent) != sp.S.Half]
        if number.is_positive and all(base.is_Symbol for base, _ in powers):
            signs |= {base.name: 1 for base, exponent in powers if not exponent.is_even}
    for relation in stated:
        if isinstance(relation, sp.Rel) and not isinstance(relation, sp.Ne):
            strict = relation.rel_op in "<>"
            for sign, symbol, bound in ((1, relation.gts, relation.lts), (-1, relation.lts, -relation.gts)):
                if symbol.is_Symbol and (bound.is_positive or (strict and bound.is_nonnegative)):
                    signs.setdefault(symbol.name, sign)
    kinds = {1: "positive", -1: "negative", 0: "real"}
    signed = {s: sp.Symbol(s.name, **{kinds[signs.get(s.name, 0)]: True}) for s in [*symbols, *parameters_of(*stated)]}
    return signed, restrict([*stated, *(quantity > 0 for quantity in needed)], signed)


def restrict(relations: Iterable[sp.Basic], values: Mapping[sp.Symbol, sp.Expr]) -> tuple[sp.Basic, ...]:
    """Substitute into the inequalities, drop those that now hold, and refuse any that fail."""
    signs = [sp.Gt(s, 0, evaluate=False) for s in values if s.is_Symbol and s.is_positive]
    signs += [sp.Lt(s, 0, evaluate=False) for s in values if s.is_Symbol and s.is_negative]
    remaining = []
    for relation in [*relations, *signs]:
        result = substitute(relation, values)
        if result is sp.false:
            given = [f"{s} = {v}" for s, v in values.items() if relation.has(s) and not v.is_Symbol]
            cause = f"{', '.join(given)} is not allowed" if given else "The assumptions contradict each other or a law"
            raise InputError(f"{cause}: {relation} must hold." if relation.args else "An assumption is never true.")
        if result is not sp.true and result.doit() is not sp.true and result not in remaining:
            remaining.append(result)
    return tuple(remaining)
