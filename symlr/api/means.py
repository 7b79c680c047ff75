"""The arguments and the results of `Fisher.expect`, `Fisher.divergence` and `Fisher.transformed`."""

from typing import Any, NamedTuple, Self

import sympy as sp

from symlr.api.arguments import whole
from symlr.api.channel import Channel
from symlr.api.engine import Engine
from symlr.api.parametric import Parametric, Values, among
from symlr.errors import InputError, IrregularChannelError, warn
from symlr.language.assumptions import Assumptions, read_assumptions, restrict, settle
from symlr.language.guard import require_real, substitute
from symlr.language.reading import Formula, read_expression, read_values
from symlr.language.symbols import parameters_of, y
from symlr.printing.text import readable, text
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.fisher.divergence import DIVERGENCES, divergence_series
from symlr.symbolic.fisher.integrands import SCORE, TYPED, g_symbol, order_of
from symlr.symbolic.fisher.kinks import first_delta_order
from symlr.symbolic.fisher.means import Averager, by_cases
from symlr.symbolic.fisher.transform import transform_information
from symlr.symbolic.general.means import general_means, general_series
from symlr.symbolic.user_symbols import handed_over, own_symbols

MAX_ORDER = 16  # of a g_k or a series; the polynomial of that order has 230 monomials
DEFAULT_SERIES_ORDER = 6


class TypedFormula(NamedTuple):
    """A formula in y, S and the g_k as the user gave it, in the symbols of a channel."""

    formula: sp.Expr
    constraints: tuple[sp.Basic, ...]  # what was assumed, beyond the signs that the symbols carry
    symbols: dict[str, sp.Symbol]  # the user's own, by name

    @property
    def parameters(self) -> list[sp.Symbol]:
        """The free parameters that it holds, be they the channel's or its own."""
        return [symbol for symbol in parameters_of(self.formula) if not _is_derivative(symbol)]

    @property
    def highest_order(self) -> int:
        """The highest k among its g_k, or 0."""
        return max((order_of(symbol) or 0 for symbol in parameters_of(self.formula)), default=0)

    def at(self, values: Values, channel: Channel) -> "TypedFormula":
        """Return it with values for some parameters. `channel` has had those that concern it."""
        held = parameters_of(self.formula, *self.constraints)
        given = read_values(among(values, [symbol.name for symbol in held]), held)
        formula = substitute(self.formula, given)
        require_real(formula, "With these values the formula")
        return _in_symbols_of(channel, formula, list(restrict(self.constraints, given)), self.symbols)


def _is_derivative(symbol: sp.Symbol) -> bool:
    return symbol.name == SCORE.name or order_of(symbol) is not None


def read_formula(channel: Channel, source: Formula, assume: Assumptions = None) -> TypedFormula:
    """Read a formula in y, S, g1, g2, ... and parameters, and refuse a name that could mean something else."""
    formula = read_expression(source, "The formula", [y])
    noises = {law.variable.name for law in channel.statement.noises}
    for symbol in parameters_of(formula):
        if symbol.name in (function.name for function in channel.statement.functions):
            raise InputError(f"{symbol} is an arbitrary function, which the formula can hold only through S and g_k.")
        if symbol.name in noises or symbol.name == "Y":
            raise InputError(f"The formula is written in the output y, so it cannot hold {symbol}.")
        if not _is_derivative(symbol):
            continue
        if symbol.name in channel.parameters:
            raise InputError(f"{symbol} names both a parameter of the channel and a derivative. Rename the parameter.")
        order = order_of(symbol)
        standard = SCORE if order is None else g_symbol(whole(order, f"The order of {symbol}", 1, MAX_ORDER))
        formula = formula.xreplace({symbol: standard})
    if formula.has(sp.oo, -sp.oo):
        raise InputError("The formula must be finite, so it cannot hold oo.")
    return _in_symbols_of(channel, formula, read_assumptions(assume), own_symbols([source]) | channel.symbols)


def _in_symbols_of(
    channel: Channel, formula: sp.Expr, stated: list[sp.Basic], symbols: dict[str, sp.Symbol]
) -> TypedFormula:
    """Give the formula's own parameters their signs. One that has the name of the channel's is the channel's."""
    shared = {symbol.name: symbol for symbol in channel.statement.parameters}
    signed, _ = settle([formula, *shared.values()], [], stated)
    signed = {symbol: shared.get(symbol.name, own) for symbol, own in signed.items() if not _is_derivative(symbol)}
    return TypedFormula(formula.xreplace(signed), restrict(stated, signed), symbols)


def _handed_over(channel: Channel, typed: TypedFormula, result: sp.Expr) -> sp.Expr:
    """Return a result in the user's symbols: the channel's, and those of the formula."""
    plain = channel.handed_over(result)
    own = {name: symbol for name, symbol in typed.symbols.items() if name not in channel.symbols}
    return handed_over(plain, typed.symbols) if own else plain


def exact_mean(engine: Engine, typed: TypedFormula) -> sp.Expr:
    """Return the mean of a formula with no signal, in symlr's own symbols."""
    regime = engine.analysis.regime
    with engine.working("taking the mean"):
        if rough := first_delta_order(regime.derivation, typed.highest_order):
            raise IrregularChannelError(
                f"A kink of the density moves with w, so g{rough} holds a delta function, and no mean is taken of a "
                f"formula in g{typed.highest_order}. The last order that exists as a function is {rough - 1}."
            )
        if engine.derivation.statement.functions:
            return general_means(engine.analysis, typed.formula, [TYPED])[0]
        cases = Averager(regime.derivation, regime.others, typed.formula, typed.constraints).cases([TYPED])
        return by_cases([(case.formulas[0], case) for case in cases])


def expect(channel: Channel, engine: Engine, source: Formula, assume: Assumptions) -> sp.Expr:
    """Return the mean of a typed formula with no signal."""
    with engine.working("reading the formula"):
        typed = read_formula(channel, source, assume)
    return _handed_over(channel, typed, exact_mean(engine, typed))


def series_order(index: int, order: int | None) -> int:
    """Return the order of a series. By default it reaches the first term, whose order is twice the index."""
    if order is None:
        return max(DEFAULT_SERIES_ORDER, 2 * index)
    return whole(order, "The order", 1, max(MAX_ORDER, 2 * index))


def divergence(channel: Channel, engine: Engine, name: str, order: int | None) -> sp.Expr:
    """Return the Taylor polynomial of a divergence, and warn if it holds for one sign of w alone."""
    if not isinstance(name, str) or name.lower() not in DIVERGENCES:
        raise InputError(f"The divergence must be one of {', '.join(DIVERGENCES)}, not {name!r}.")
    order = series_order(engine.derivation.index, order)
    with engine.working("expanding the divergence"):
        if engine.derivation.statement.functions:
            return channel.handed_over(general_series(engine.analysis, name.lower(), order))
        series = divergence_series(engine.derivation, engine.analysis.regime.others, name.lower(), order)
        polynomial = channel.handed_over(series.polynomial)
    if series.infinite_side:
        holds, infinite = (">", "<") if series.infinite_side < 0 else ("<", ">")
        warn(f"The series holds for w {holds} 0. For w {infinite} 0 the support grows, so {name} is infinite.")
    return polynomial


class Transformed(Parametric):
    """What a transform f(Y) keeps of the signal, as `Fisher.transformed` returns it.

    Attributes
    ----------
    formula
        f, in ``y``.
    index
        The least order l at which E f(Y) varies with w. It is never below the channel's.
    exponent
        (1 - 1/l)/2, the scaling at which PCA after f has its threshold.
    information
        The square of the coefficient of w**l in E f(Y), over Var f. It has a case for each range of the parameters.
    information_value
        The same as a number, or None while a parameter is free.
    closed_form
        Whether the information is free of integrals, sums and implicit roots.
    """

    def __init__(self, channel: Channel, engine: Engine, typed: TypedFormula) -> None:
        if any(map(_is_derivative, parameters_of(typed.formula))):
            raise InputError("A transform is written in y, so it cannot hold S or a g_k. Write those out in y.")
        if functions := channel.statement.functions:
            raise InputError(
                f"The index of a transform depends on {functions[0].name}, which is an arbitrary function. Give it a "
                "formula with subs, or take the means with expect."
            )
        self.channel, self._engine, self._typed = channel, engine, typed
        regime = engine.analysis.regime
        with engine.working("weighing the transform"):
            found = transform_information(regime.derivation, regime.others, typed.formula, typed.constraints)
            self.formula: sp.Expr = _handed_over(channel, typed, typed.formula)
            self.information: sp.Expr = _handed_over(channel, typed, found.information)
        self.index: int = found.own_index
        self.exponent: sp.Rational = sp.Rational(self.index - 1, 2 * self.index)
        self.information_value: float | None = None if self.parameters else float(found.value)
        self.closed_form: bool = is_closed(self.information)

    @property
    def parameters(self) -> dict[str, sp.Symbol]:
        """The free parameters of the transform and of the channel, by name."""
        own = {symbol.name: handed_over(symbol, self._typed.symbols) for symbol in self._typed.parameters}
        return own | self.channel.parameters

    def _with_values(self, values: Values) -> Self:
        channel, engine = self.channel, self._engine
        if of_channel := among(values, channel.parameters):
            channel = channel.subs(of_channel)
            engine = Engine(channel.statement, engine.time_limit, engine.max_order)
        with engine.working("reading the values"):
            typed = self._typed.at(values, channel)
        return type(self)(channel, engine, typed)

    def latex(self) -> str:
        """Return the transform, its index and its information as an ``align*`` to paste."""
        return self._equations("align*")

    def _equations(self, environment: str) -> str:
        from symlr.printing.latex.means import equations

        rows = {"f(y)": self.formula, "k_f": sp.Integer(self.index), "I_f": self.information}
        with self._engine.working("writing latex"):
            return equations(rows, environment)

    def _repr_latex_(self) -> str:
        return f"$${self._equations('aligned')}$$"

    def __reduce__(self) -> tuple[Any, ...]:
        # A derivation holds closures, so it is made again.
        return _weighed_again, (self.channel, self._engine.time_limit, self._engine.max_order, self._typed)

    def __repr__(self) -> str:
        return f"Transformed({text(self.formula)}, index={self.index}, information={readable(self.information)})"


def _weighed_again(channel: Channel, time_limit: float, max_order: int, typed: TypedFormula) -> Transformed:
    return Transformed(channel, Engine(channel.statement, time_limit, max_order), typed)


def transformed(channel: Channel, engine: Engine, source: Formula, assume: Assumptions) -> Transformed:
    """Weigh a typed transform."""
    with engine.working("reading the formula"):
        typed = read_formula(channel, source, assume)
    return Transformed(channel, engine, typed)
