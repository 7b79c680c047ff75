"""Read which names are arbitrary functions, and what is assumed of them.

While a channel is read, a call of a declared name is a plain `sympy.Function`, with any primes in its name. Only the
whole channel tells whether p is a density, so the calls become the nodes of `arbitrary.py` last.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import sympy as sp
from sympy.core.function import AppliedUndef, UndefinedFunction

from symlr.errors import InputError
from symlr.language.arbitrary import ArbitraryFunction, KnownValue
from symlr.language.functions import CONSTANTS, FUNCTIONS
from symlr.language.laws import ATOMIC, FAMILIES
from symlr.language.symbols import VARIABLES, parameters_of, w, x, y, z
from symlr.language.tokens import plain_name

FunctionNames: TypeAlias = str | UndefinedFunction | Sequence[str | UndefinedFunction] | None

MAX_FUNCTIONS = 6  # each adds to the derivations by which a general formula is checked
MAX_PRIMES = 12  # the default bound on the index
PROPERTIES = {
    "even": {"parity": 1},
    "odd": {"parity": -1},
    "increasing": {"direction": 1},
    "decreasing": {"direction": -1},
}
_TAKEN = {*FUNCTIONS, *FAMILIES, *ATOMIC, *CONSTANTS, *VARIABLES, *PROPERTIES, "Piecewise", "mixture", "draws"}
# The text of a channel is read by many parsers, some of them far down in the reading of a law.
_DECLARED: ContextVar[frozenset[str]] = ContextVar("declared", default=frozenset())


class Property(NamedTuple):
    """An assumption such as even(p)."""

    word: str
    name: str


@contextmanager
def declaring(names: Iterable[str]) -> Iterator[None]:
    """Let whatever is read within this block call these names."""
    token = _DECLARED.set(frozenset(names))
    try:
        yield
    finally:
        _DECLARED.reset(token)


def is_declared(name: str) -> bool:
    """Whether a name such as f or f'' is that of a declared function, or of one of its derivatives."""
    return name.rstrip("'") in _DECLARED.get()


def call(name: str, argument: sp.Expr) -> sp.Expr:
    """Return a declared function at a point, as it stands until the channel has been read."""
    if name.count("'") > MAX_PRIMES:
        raise InputError(f"A function may have at most {MAX_PRIMES} primes.")
    return sp.Function(name, real=True)(argument)


def read_names(source: FunctionNames) -> list[str]:
    """Read ``"p, f"``, a `sympy.Function`, or a list of either."""
    if source is None:
        return []
    if isinstance(source, list | tuple):
        return [name for item in source for name in read_names(item)]
    if not isinstance(source, str | UndefinedFunction):
        raise InputError(f"functions takes names, as in functions='p, f', not {source!r}.")
    names = [plain_name(name) for name in str(source).replace(",", " ").split()]
    for name in names:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            raise InputError(f"functions takes names alone, as in functions='p, f', not {name!r}.")
        if name in _TAKEN:
            raise InputError(f"{name} has a meaning already, so it cannot name an arbitrary function.")
    return names


def own_functions(sources: Iterable[object]) -> dict[str, UndefinedFunction]:
    """Return the undefined functions in the sympy objects that a user passed, by name."""
    found: dict[str, UndefinedFunction] = {}
    for source in sources:
        if isinstance(source, Mapping):
            found |= own_functions(source.values())
        elif isinstance(source, list | tuple):
            found |= own_functions(source)
        elif isinstance(source, UndefinedFunction):
            found[source.__name__] = source
        elif isinstance(source, sp.Basic):
            found |= {node.func.__name__: node.func for node in source.atoms(AppliedUndef)}
    return found


def with_primes(expression: sp.Basic) -> sp.Basic:
    """Write sympy's derivatives of undefined functions as calls of names with primes.

    >>> f, t = sp.Function("f"), sp.Symbol("t")
    >>> with_primes(f(t).diff(t, 2) + f(t).diff(t).subs(t, 0))
    f'(0) + f''(t)
    """

    def is_derivative(e: sp.Basic) -> bool:
        return isinstance(e, sp.Derivative) and isinstance(e.expr, AppliedUndef) and {*e.variables} == {*e.expr.args}

    def primed(e: sp.Derivative) -> sp.Expr:
        return sp.Function(e.expr.func.__name__ + "'" * e.derivative_count)(*e.expr.args)

    def is_at_a_point(e: sp.Basic) -> bool:
        return isinstance(e, sp.Subs) and isinstance(e.expr, AppliedUndef)

    def at_the_point(e: sp.Subs) -> sp.Expr:
        return e.expr.xreplace(dict(zip(e.variables, e.point, strict=True)))

    if not expression.has(AppliedUndef):
        return expression
    inner = expression.xreplace({e: primed(e) for e in expression.atoms(sp.Derivative) if is_derivative(e)})
    return inner.replace(is_at_a_point, at_the_point)


def split_name(node: AppliedUndef) -> tuple[str, int]:
    """Return the name of the function that is called, and the order of its derivative."""
    spelling = node.func.__name__
    return plain_name(spelling.rstrip("'")), spelling.count("'")


def densities_in(density: sp.Expr, variable: sp.Symbol) -> set[str]:
    """Return the functions that a law holds as densities: shifted, scaled or mixed, as in p((z - m)/s)/s."""
    names = set()
    for term in sp.Add.make_args(density):
        _, rest = term.as_independent(variable, as_Add=False)
        if isinstance(rest, AppliedUndef) and not rest.args[0].diff(variable).has(variable):
            name, order = split_name(rest)
            if order == 0:
                names.add(name)
    return names


def assumed_function(name: str, is_density: bool, stated: Sequence[sp.Basic | Property]) -> ArbitraryFunction:
    """Return a function with those of the `stated` properties and values that concern it."""
    function = ArbitraryFunction(name, is_density)
    words = sorted({one.word for one in stated if isinstance(one, Property) and one.name == name})
    for word in words:
        function = replace(function, **PROPERTIES[word])  # type: ignore[arg-type]
    is_possible = len(words) < 2 or (len(words) == 2 and function.parity == -1 and function.direction)
    if not is_possible:
        raise InputError(f"{name} cannot be {' and '.join(words)}.")
    if is_density and words not in ([], ["even"]):
        raise InputError(f"{name} is a density on the whole line, so it cannot be {' and '.join(words)}.")
    for equation in stated:
        if isinstance(equation, sp.Eq) and _called_in(equation) == name:
            function = with_value(function, _known_value(equation))
    return function


def with_value(function: ArbitraryFunction, known: KnownValue) -> ArbitraryFunction:
    """Add an assumed value, unless the other assumptions give it or rule it out."""
    given = function.known_value(known.point, known.order)
    if given == known.value:
        return function
    is_against_density = function.is_density and known.order == 0 and not known.value.is_positive
    is_against_direction = known.order == 1 and (function.direction * known.value).is_negative
    if given is not None or is_against_density or is_against_direction:
        equation = f"{function.spelled(known.order)}({known.point}) = {known.value}"
        raise InputError(f"{equation} contradicts what else is assumed of {function.name}.")
    return replace(function, values=(*function.values, known))


def _called_in(equation: sp.Eq) -> str:
    """Return the function of which an equation gives a value, and refuse any other equation."""
    left, right = equation.args
    is_value = isinstance(left, AppliedUndef) and not left.args[0].has(AppliedUndef) and not right.has(AppliedUndef)
    if not is_value or equation.free_symbols or equation.has(sp.oo, -sp.oo):
        advice = " Give a parameter its value with subs or --set." if parameters_of(equation) else ""
        raise InputError(
            f"An equation among the assumptions gives a function a number at a number, as f'(0) = 0 does. "
            f"{left} = {right} does not.{advice}"
        )
    return split_name(left)[0]


def _known_value(equation: sp.Eq) -> KnownValue:
    return KnownValue(split_name(equation.lhs)[1], equation.lhs.args[0], equation.rhs)


def at_no_signal(inequality: sp.Basic) -> sp.Basic:
    """Return an inequality on a function at w = 0, which is all that a derivation uses of f(w) > 0."""
    if not inequality.has(AppliedUndef):
        return inequality
    if inequality.has(z, y):
        raise InputError(f"An inequality takes a function at w or at a constant, as in f(0) > 0, not {inequality}.")
    return inequality.xreplace({w: sp.S.Zero, x: sp.S.Zero})


def as_nodes(expression: sp.Basic, functions: Mapping[str, ArbitraryFunction]) -> dict[sp.Basic, sp.Expr]:
    """Return, for each call in an expression, the node that replaces it."""

    def node(one: AppliedUndef) -> sp.Expr:
        name, order = split_name(one)
        (argument,) = one.args
        return functions[name](argument.xreplace(as_nodes(argument, functions)), order)

    return {one: node(one) for one in expression.atoms(AppliedUndef)}
