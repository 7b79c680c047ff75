"""A channel as the user stated it, read but not yet analysed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypedDict, Unpack

import sympy as sp
from sympy.core.function import AppliedUndef

from symlr.errors import InputError
from symlr.language.ambiguity import read_unambiguous
from symlr.language.arbitrary import ArbitraryFunction, functions_of
from symlr.language.assumptions import Assumptions, read_assumptions, restrict, settle
from symlr.language.declarations import (
    MAX_FUNCTIONS,
    FunctionNames,
    Property,
    as_nodes,
    assumed_function,
    at_no_signal,
    declaring,
    densities_in,
    own_functions,
    read_names,
    split_name,
)
from symlr.language.draws import read_draws
from symlr.language.guard import require_real, substitute
from symlr.language.laws import Distribution, named_law
from symlr.language.noises import MAX_NOISES, fresh_noises, reached, require_drawable, sure_factors
from symlr.language.reading import (
    Formula,
    LawSource,
    NoiseSource,
    Support,
    random_symbols,
    read_distribution,
    read_expression,
    read_noises,
    require_written_in,
)
from symlr.language.symbols import parameters_of, w, y, z

STANDARD_NOISE = named_law("normal", (sp.S.Zero, sp.S.One), z)


@dataclass(frozen=True)
class Statement:
    """Either ``Y = formula(z, w)`` with `law` that of z, or (with no formula) ``Y ~ law``, which holds w.

    `others` are the laws of any further noises, each in a variable of its own. The formula may hold those variables,
    and so may the arguments of any law. Otherwise the noises are independent. `assumed` has the names of the
    parameters of which the user assumed something.
    """

    formula: sp.Expr | None
    law: Distribution
    constraints: tuple[sp.Basic, ...] = ()
    others: tuple[Distribution, ...] = ()
    assumed: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def is_compound(self) -> bool:
        """Whether there is a further noise, or a law with atoms beside its density."""
        return bool(self.others) or self.law.is_mixed

    @property
    def noises(self) -> tuple[Distribution, ...]:
        """The laws of all the noises that Y depends on, each after those that it holds."""
        if self.formula is None:
            return reached(self.law.expressions, self.others)
        return reached([self.formula], [self.law, *self.others])

    @property
    def laws(self) -> tuple[Distribution, ...]:
        """Every law that is stated: the likelihood if there is one, and then the noises."""
        if not self.others:
            return (self.law,)
        return self.noises if self.formula is not None else (self.law, *self.noises)

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        """Everything that may hold a parameter."""
        in_laws = tuple(expression for law in (self.law, *self.others) for expression in law.expressions)
        return in_laws if self.formula is None else (self.formula, *in_laws)

    @property
    def parameters(self) -> list[sp.Symbol]:
        """The free parameters, sorted by name."""
        return parameters_of(*self.expressions)

    @property
    def functions(self) -> list[ArbitraryFunction]:
        """The arbitrary functions, sorted by name. Each is also among the `parameters`."""
        return functions_of(*self.expressions)

    def require_formulas(self) -> None:
        """Refuse a channel that still has an arbitrary function."""
        if functions := self.functions:
            name = functions[0].name
            raise InputError(
                f"Numbers are needed here, but {name} is an arbitrary function. Give it a formula in x with "
                f"subs({name}=...), or --set {name}=FORMULA."
            )

    def as_likelihood(self) -> "Statement":
        """Return a formula that is one draw, such as ``poisson(exp(w))``, as that law; and any other as it is."""
        law = next((law for law in self.others if law.variable == self.formula), None)
        if law is None:
            return self
        others = tuple(noise for noise in self.noises if noise is not law)
        return replace(self, formula=None, law=law.subs({law.variable: y}), others=others)

    def subs(self, values: Mapping[sp.Symbol, sp.Expr]) -> "Statement":
        """Return the channel with parameters replaced, refusing values that break an assumption."""
        # In nu = 2*k, the new parameter k inherits the sign of nu.
        new = [s for s in parameters_of(*values.values()) if s.name not in {p.name for p in self.parameters}]
        if new:
            signed, _ = settle(values.values(), [value for s, value in values.items() if s.is_positive], [])
            values = {s: value.xreplace({n: signed[n] for n in new}) for s, value in values.items()}
        return self.replaced(values)

    def replaced(self, values: Mapping[sp.Basic, sp.Expr]) -> "Statement":
        """Return the channel with symbols or calls replaced, refusing values that break an assumption."""
        constraints = restrict(self.constraints, values)
        formula = None if self.formula is None else substitute(self.formula, values)
        others = tuple(law.subs(values) for law in self.others)
        result = Statement(formula, self.law.subs(values), constraints, others, self.assumed)
        for expression in result.expressions:
            require_real(expression, "With these values the channel")
            # This refuses gamma(10**8 + w) now, before the derivation meets it.
            substitute(expression, {w: sp.S.Zero})
        if result.law.name and any(argument.has(w) for argument in result.law.arguments):
            for part in result.law.density.atoms(sp.gamma):
                substitute(part, {w: sp.S.Zero})
        return result

    def __str__(self) -> str:
        laws = [f"{'Y' if law.variable == y else law.variable} ~ {law}" for law in self.laws]
        return ", ".join(laws if self.formula is None else [f"Y = {self.formula}", *laws])


class ChannelKeywords(TypedDict, total=False):
    """What may be said of a channel besides its formula. `symlr.Channel` explains each, and every model takes them."""

    h: Formula
    likelihood: LawSource
    noise: NoiseSource
    noise_support: Support
    support: Support
    discrete: bool
    assume: Assumptions
    functions: FunctionNames


def read_channel(formula: Formula = None, **keywords: Unpack[ChannelKeywords]) -> Statement:
    """Read the arguments of `symlr.Channel`."""
    in_sympy = own_functions([formula, *keywords.values()])
    names = sorted({*read_names(keywords.get("functions")), *read_names(list(in_sympy))})
    if len(names) > MAX_FUNCTIONS:
        raise InputError(f"The channel has more than {MAX_FUNCTIONS} arbitrary functions, which is symlr's limit.")
    with declaring(names):
        statement, positive = _read_statement(formula, keywords)
        stated = read_assumptions(keywords.get("assume"))
    if names:
        return _with_functions(statement, positive, stated, names)
    return with_assumptions(statement, positive, stated)


def _read_statement(formula: Formula, keywords: ChannelKeywords) -> tuple[Statement, list[sp.Expr]]:
    """Return the channel with nothing assumed, and the quantities that its laws need above zero."""
    h, likelihood = keywords.get("h"), keywords.get("likelihood")
    noise, noise_support = keywords.get("noise"), keywords.get("noise_support")
    support, discrete = keywords.get("support"), keywords.get("discrete", False)
    if sum(source is not None for source in (formula, h, likelihood)) != 1:
        raise InputError("Give the channel in exactly one way: a formula in z and w, h, or a likelihood.")
    if likelihood is None and (support is not None or discrete):
        raise InputError("support and discrete describe a likelihood. To bound the noise, use noise_support.")
    source, noise = _with_random_variables(h if formula is None else formula, noise)
    read = read_noises("normal" if noise is None else noise, noise_support)
    declared = [one.law for one in read]
    variables = [z, *(law.variable for law in declared if law.variable != z)]
    noises = [next((law for law in declared if law.variable == z), STANDARD_NOISE)]
    noises += [law for law in declared if law.variable != z]
    draws = [draw for one in read for draw in one.draws]
    positive = [quantity for one in read for quantity in one.positive]
    if likelihood is None:
        output, in_place = _read_output(source, formula is None, noises)
        positive += [quantity for draw in in_place for quantity in draw.positive]
        statement = Statement(output, noises[0], (), (*noises[1:], *draws, *in_place))
    else:
        law, in_place, needs = read_distribution(likelihood, "The likelihood", [y, w, *variables], support, discrete)
        positive += needs
        statement = Statement(None, law, (), (*noises, *draws, *in_place))
    positive = list(sure_factors(positive, [*noises, *draws, *in_place]))
    if noise is not None or noise_support is not None:
        _require_used(declared, statement)
    statement = _with_draws_named(_with_formulas_in_place(statement))
    if statement.formula is not None:
        moduli = [modulo.args[1] for modulo in statement.formula.atoms(sp.Mod) if not modulo.args[1].has(z)]
        positive += sure_factors(moduli, [statement.law, *statement.others])
    return statement, positive


def _with_functions(
    statement: Statement, positive: list[sp.Expr], stated: list[sp.Basic | Property], names: list[str]
) -> Statement:
    """Give each declared function its assumed properties, and then attach the other assumptions."""
    everything = sp.Tuple(*statement.expressions)
    called = {split_name(one)[0] for one in everything.atoms(AppliedUndef)}
    for name in names:
        if name not in called:
            raise InputError(f"{name} is declared as a function, but the channel does not call it.")
        if name in {symbol.name for symbol in everything.free_symbols}:
            raise InputError(f"{name} names a function and also a symbol. Give each its own name.")
    typed = [law for law in statement.laws if not (law.name or law.discrete)]
    densities = {name for law in typed for name in densities_in(law.density, law.variable)}
    functions = {name: assumed_function(name, name in densities, stated) for name in names}
    inequalities = [at_no_signal(one) for one in stated if not isinstance(one, Property | sp.Eq)]
    nodes = as_nodes(sp.Tuple(everything, *positive, *inequalities), functions)
    return with_assumptions(
        statement.replaced(nodes),
        [substitute(quantity, nodes) for quantity in positive],
        [substitute(relation, nodes) for relation in inequalities],
    )


def with_assumptions(statement: Statement, positive: list[sp.Expr], stated: list[sp.Basic]) -> Statement:
    """Attach to the parameters what the laws need to be `positive`, and what the user `stated`."""
    assumed = {s.name for s in statement.parameters if s.is_positive or s.is_negative}  # as a sympy symbol may be
    assumed |= {s.name for s in parameters_of(*stated)}
    signed, constraints = settle(statement.expressions, positive, stated)
    parts = [part for mixture in statement.laws for _, part in mixture.parts]
    for law in (*statement.laws, *parts):
        if law.discrete and (law.name or law.parts) and law.lo != law.hi and law.hi in signed:  # a number of trials
            signed[law.hi] = sp.Symbol(law.hi.name, positive=True, integer=True)
    return replace(statement.subs(signed), constraints=constraints, assumed=frozenset(assumed))


def _with_random_variables(source: Formula, noise: NoiseSource) -> tuple[Formula, NoiseSource]:
    """Take the sympy.stats variables out of a formula, as its noises. A single one becomes z, if that is free."""
    variables = sorted(random_symbols(source), key=str)
    if not (variables and isinstance(source, sp.Expr)):
        return source, noise
    if noise is not None:
        raise InputError("A channel with sympy.stats variables has its noises in it, so leave out noise=.")
    in_laws = [symbol for variable in variables for symbol in variable.pspace.distribution.free_symbols]
    plain = source.xreplace({variable: sp.Dummy() for variable in variables}).free_symbols
    taken = [symbol.name for symbol in (*plain, *in_laws) if isinstance(symbol, sp.Symbol)]
    if len(variables) == 1 and z.name not in taken:
        return source.xreplace({variables[0]: z}), {z: variables[0]}
    for name in map(str, variables):
        if name in taken:
            raise InputError(f"{name} names a sympy.stats variable and also another symbol. Give each its own name.")
        taken.append(name)
    names = {variable: sp.Symbol(str(variable)) for variable in variables}
    return source.xreplace(names), {name: variable for variable, name in names.items()}


def _read_output(source: Formula, is_h: bool, noises: list[Distribution]) -> tuple[sp.Expr, list[Distribution]]:
    """Return the formula of Y, and the laws of the draws in it."""
    what, variables = "h", [law.variable for law in noises]
    if not is_h:
        what, variables = "The channel", [z, w, *variables[1:]]
    if isinstance(source, str):
        coins = [law.variable for law in noises if law.name == "bernoulli"]
        source = re.sub(r"^\s*[Yy]\s*=", "", source)
        output, draws = read_unambiguous(lambda text: read_draws(text, variables, coins), source)
    else:
        output, draws = read_expression(source, what, variables), []
    expressions = [output, *(expression for draw in draws for expression in draw.expressions)]
    for expression in expressions:
        require_written_in(expression, what, variables)
    names = {symbol.name for expression in expressions for symbol in expression.free_symbols}
    for name in ("z",) if is_h else ("z", "w"):
        if name not in names and name.upper() in names - {variable.name for variable in variables}:
            raise InputError(
                f"The channel holds {name.upper()} but no {name}: write the noise as z and the signal as w."
            )
    if output.has(sp.oo, -sp.oo):
        raise InputError("The channel must be finite, so it cannot hold oo.")
    if is_h:
        return output.xreplace({z: z + w}), [draw.subs({z: z + w}) for draw in draws]
    return output, draws


def _with_formulas_in_place(statement: Statement) -> Statement:
    """Write out each formula in draws, which was read as the law ``point(formula)``.

    A declared noise hands its name to its last draw. So ``z + w`` with the noise ``2*laplace(0, 1)`` becomes
    ``2*z + w`` with the noise ``laplace(0, 1)``.
    """
    formula = statement.formula
    laws = {law.variable: law for law in (statement.law, *statement.others)}
    for variable in [law.variable for law in statement.noises] + [y]:
        if variable not in laws or laws[variable].name != "point":
            continue
        value = laws[variable].lo
        draws = [draw for draw in laws if draw.is_Dummy and value.has(draw)]
        if variable.name == "draws" and variable.is_Dummy:  # draws(...) within a longer formula
            del laws[variable]
            values = {variable: value}
        elif draws and variable == y:  # the whole likelihood, which becomes the channel's formula
            formula = laws.pop(y).lo
            break
        elif draws and not variable.is_Dummy:  # the whole law of a declared noise
            laws[variable] = laws.pop(draws[-1])
            values = {variable: value.xreplace({draws[-1]: variable}), draws[-1]: variable}
        else:
            continue
        laws = {name: law.subs(values) for name, law in laws.items()}
        formula = None if formula is None else substitute(formula, values)
    main = laws.pop(y if formula is None else z)
    return Statement(formula, main, (), tuple(laws.values()))


def _with_draws_named(statement: Statement) -> Statement:
    """Give each draw a letter, and drop the noises that nothing holds."""
    others = [law for law in statement.noises if law is not statement.law]
    if len(others) >= MAX_NOISES:
        raise InputError(f"The channel has more than {MAX_NOISES} noises, which is symlr's limit.")
    for law in statement.laws:
        require_drawable(law, [noise.variable for noise in statement.noises])
    letters = fresh_noises([*statement.parameters, *(law.variable for law in others)])
    names = {law.variable: next(letters) for law in others if law.variable.is_Dummy}
    formula = None if statement.formula is None else statement.formula.xreplace(names)
    return Statement(formula, statement.law.subs(names), (), tuple(law.subs(names) for law in others))


def _require_used(declared: list[Distribution], statement: Statement) -> None:
    used = {law.variable for law in statement.noises}
    for name in (law.variable for law in declared if law.variable not in used):
        if statement.formula is None and name == z:
            raise InputError("A likelihood already holds the noise: leave out noise and noise_support.")
        if name != z or used:  # a channel with no noise at all is for the derivation to explain
            raise InputError(f"The noise {name} is given a law, but the channel does not hold {name}.")
