"""`information_matrix`, and its result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, TypeAlias, Unpack

import numpy as np
import sympy as sp

from symlr.api.channel import Channel, ChannelSource, as_channel, read_time_limit
from symlr.api.parametric import given_values
from symlr.errors import InputError, warn
from symlr.language.channel import ChannelKeywords
from symlr.language.reading import Formula, by_parameter, read_values
from symlr.printing.text import readable
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import is_closed
from symlr.symbolic.channel.cases import as_expression
from symlr.symbolic.limits.deadline import working
from symlr.symbolic.parametric.direction import without_signal
from symlr.symbolic.parametric.inverse import Inversion
from symlr.symbolic.parametric.matrix import MatrixDerivation

MAX_PARAMETERS = 8  # the inverse is written by cofactors, whose number grows as a factorial
_LONGEST_STEP = 120  # characters of a direction that a warning spells out; `unidentified` has it in full
QUANTITIES = ("matrix", "inverse", "jeffreys", "scores")
_FOR_PEOPLE = ("text", "latex", "tex")
FORMATS = (*_FOR_PEOPLE, "python", "c", "julia", "matlab")
_EXPORTED = {  # the name of each function, and what its comment calls it
    "matrix": ("information", "The Fisher information matrix"),
    "inverse": ("inverse_information", "The inverse of the Fisher information matrix"),
    "jeffreys": ("jeffreys", "Jeffreys' prior, up to a constant,"),
}

Names: TypeAlias = str | sp.Symbol | Iterable[str | sp.Symbol]


def information_matrix(
    channel: ChannelSource = None,
    *,
    wrt: Names | None = None,
    at: Mapping[Any, Formula] | None = None,
    time_limit: float | None = None,
    **keywords: Unpack[ChannelKeywords],
) -> "InformationMatrix":
    """Derive the Fisher information matrix of a law or a channel, and check it by a second route.

    Parameters
    ----------
    channel, likelihood, noise, h, noise_support, support, discrete, assume, time_limit
        As for `derive`. The channel needs no ``w``. If it has one, that is a parameter like any other.
    wrt
        The parameters, as in ``"a, theta"``; by default all, in order of name.
    at
        Values for some parameters, as `InformationMatrix.subs` takes them.

    Examples
    --------
    >>> information_matrix(likelihood="gamma(a, theta)").matrix
    Matrix([
    [polygamma(1, a),    1/theta],
    [        1/theta, a/theta**2]])
    """
    seconds = read_time_limit(time_limit, channel)
    found = InformationMatrix(as_channel(channel, seconds, **keywords), wrt, at or {}, seconds)
    for message in found.warnings:
        warn(message)
    return found


class InformationMatrix:
    """What `information_matrix` returns. Formulas are sympy expressions, in the symbols that `Fisher` uses.

    Attributes
    ----------
    parameters
        The names of the rows and columns.
    free
        The parameters that have no value, by name.
    scores
        For each name, the derivative of log p(y) in that parameter. It holds wherever y is a possible output.
    matrix
        I_ab = E[S_a S_b].
    closed_form
        Whether the matrix is free of integrals, sums and implicit roots.
    unidentified
        If the matrix is singular, the steps of the parameters that do not change the law to first order.
    conditions, checks, warnings
        As for `Fisher`.
    """

    def __init__(self, channel: Channel, wrt: Names | None, at: Mapping[Any, Formula], time_limit: float) -> None:
        self.channel, self.time_limit = channel, time_limit
        with self._working("deriving the information matrix"):
            if channel.statement.functions:
                raise InputError("An information matrix needs a formula for every function. Leave out functions.")
            law = without_signal(channel.statement)
            symbols = {symbol.name: symbol for symbol in law.parameters}
            self.parameters = _read_names(wrt, symbols)
            self._at = given_values(at, {}, symbols)
            channel.require_declared([*self._at, *([] if wrt is None else self.parameters)])
            values = read_values(self._at, law.parameters)
            self.derived = MatrixDerivation(law, [symbols[name] for name in self.parameters], values)
            self.inversion = Inversion(self.derived)
            null_directions = self.inversion.null_directions

        handed_over = channel.handed_over
        self.free = {symbol.name: handed_over(symbol) for symbol in self.derived.free}
        scores = [handed_over(as_expression(score)) for score in self.derived.scores]
        self.scores = dict(zip(self.parameters, scores, strict=True))
        self.matrix: sp.Matrix = self.derived.matrix.applyfunc(handed_over)
        self.closed_form: bool = is_closed(self.matrix)
        self.unidentified = [{self.parameters[a]: handed_over(v) for a, v in step.items()} for step in null_directions]
        infinite = self.derived.infinite_when
        self.conditions = [{"when": str(when), "then": "the information is infinite"} for when in infinite]
        self.checks = {name: check._asdict() for name, check in self.derived.checks.items()}
        self.warnings = [_not_identified(step) for step in self.unidentified]

    def _working(self, task: str) -> AbstractContextManager[None]:
        return working(self.time_limit, task)

    def subs(self, values: Mapping[Any, Formula] | None = None, /, **named: Formula) -> "InformationMatrix":
        """Return the matrix at values of the parameters. It is derived again, since it may be singular there."""
        given = given_values(values, named, self.free)
        new = read_values(given, self.derived.free)
        # A value that was given before may hold the parameters that get one now, and these may be new to the law.
        at = {symbol.name: value.xreplace(new) for symbol, value in self.derived.values.items()}
        at |= {symbol.name: value for symbol, value in new.items() if symbol in self.derived.law.parameters}
        return information_matrix(self.channel, wrt=self.parameters, at=at, time_limit=self.time_limit)

    @property
    def matrix_value(self) -> Array | None:
        """The matrix in floats, or None while a parameter is free."""
        return None if self.free else np.array(self.inversion.numbers.tolist(), float)

    @cached_property
    def inverse(self) -> sp.Matrix | None:
        """I⁻¹, the Cramér–Rao bound for one observation; None if the matrix is singular."""
        if self.unidentified:
            return None
        with self._working("inverting the matrix"):
            return self.inversion.inverse.applyfunc(self.channel.handed_over)

    @property
    def inverse_value(self) -> Array | None:
        """The inverse in floats, or None while a parameter is free or the matrix is singular."""
        if self.free or self.unidentified:
            return None
        with self._working("inverting the matrix"):
            return np.array(self.inversion.inverse_numbers.tolist(), float)

    @cached_property
    def jeffreys(self) -> sp.Expr:
        """√det I, which is Jeffreys' prior up to a constant.

        >>> information_matrix(likelihood="normal(mu, s)").jeffreys
        sqrt(2)/s**2
        """
        with self._working("taking the determinant"):
            return self.channel.handed_over(self.inversion.jeffreys)

    def efficient(self, parameter: str | sp.Symbol) -> sp.Expr:
        """Return 1/(I⁻¹)_aa, the information on one parameter that is left when the others are unknown.

        >>> information_matrix(likelihood="gamma(a, theta)").efficient("a")
        (a*polygamma(1, a) - 1)/a
        """
        (name,) = by_parameter({parameter: None}, self.parameters)
        with self._working("eliminating the other parameters"):
            return self.channel.handed_over(self.inversion.efficient(self.parameters.index(name)))

    def compile(self, quantity: str = "matrix") -> Callable[..., Array]:
        """Return ``"matrix"``, ``"inverse"``, ``"jeffreys"`` or ``"scores"`` as a picklable function of arrays.

        It takes the `free` parameters by position or by name, after y for the scores, and is nan where they are no law.

        >>> information_matrix(likelihood="normal(mu, s)").compile()(mu=0, s=[1, 2])[:, 1, 1]
        array([2. , 0.5])
        """
        from symlr.compiled.matrix import MatrixFunction, ScoresFunction

        self._require_quantity(quantity, QUANTITIES)
        with self._working("compiling"):
            return ScoresFunction(self.derived) if quantity == "scores" else MatrixFunction(self.derived, quantity)

    def latex(self) -> str:
        """Return the scores, the matrix, its inverse and Jeffreys' prior as an ``align*`` to paste."""
        return self.export("latex")

    def export(self, format: str, *, quantity: str = "matrix") -> str:
        """Return the results as text for people or for another program.

        Parameters
        ----------
        format
            ``"text"``, ``"latex"`` for equations, ``"tex"`` for a whole document, or ``"python"``, ``"c"``, ``"julia"``
            or ``"matlab"`` for a standalone function of the free parameters.
        quantity
            For a function: ``"matrix"``, which is named ``information``; or ``"inverse"``, or ``"jeffreys"``.
        """
        if format not in FORMATS:
            raise InputError(f"The format must be one of {', '.join(FORMATS)}, not {format!r}.")
        if format not in _FOR_PEOPLE:
            return self._source(format, quantity)
        if quantity != "matrix":
            raise InputError(f"quantity has no meaning for the format {format}.")
        if format == "latex":
            return self._equations("align*")
        with self._working(f"writing {format}"):
            if format == "text":
                from symlr.printing.matrix import matrix_report

                return matrix_report(str(self.channel), self.derived, self.inversion)
            from symlr.printing.latex.matrix import matrix_document

            return matrix_document(self.derived, self.inversion)

    def _require_quantity(self, quantity: str, offered: Sequence[str]) -> None:
        if quantity not in offered:
            raise InputError(f"The quantity must be one of {', '.join(offered)}, not {quantity!r}.")
        if not self.free and quantity != "scores":
            raise InputError("Every parameter has a value, so there is no function to write. Use matrix_value.")
        if self.unidentified and quantity in ("inverse", "jeffreys"):
            raise InputError(self.warnings[0])

    def _source(self, language: str, quantity: str) -> str:
        from symlr.compiled.export.matrix import matrix_source

        self._require_quantity(quantity, list(_EXPORTED))
        name, words = _EXPORTED[quantity]
        remarks = [f"{words} of {self.channel}, in the parameters {', '.join(self.parameters)}. Written by symlr."]
        remarks += [f"It is taken at {parameter} = {value}." for parameter, value in self.derived.values.items()]
        remarks += [f"If {case['when']}, {case['then']}." for case in self.conditions]
        with self._working(f"writing {language}"):
            formulas = self.derived.matrix
            if quantity == "inverse":
                formulas = self.inversion.inverse
            elif quantity == "jeffreys":
                formulas = sp.Matrix([sp.sqrt(self.inversion.determinant)])
            return matrix_source(self.derived, formulas, name, remarks, language)

    def _equations(self, environment: str) -> str:
        from symlr.printing.latex.matrix import MatrixResults

        with self._working("writing latex"):
            return MatrixResults(self.derived, self.inversion).equations(environment)

    def _repr_latex_(self) -> str:
        return f"$${self._equations('aligned')}$$"

    def __reduce__(self) -> tuple[Any, ...]:
        # A derivation holds closures. The channel is small, and deriving it again is deterministic.
        return InformationMatrix, (self.channel, self.parameters, self._at, self.time_limit)

    def __repr__(self) -> str:
        rows = ", ".join(f"[{', '.join(map(readable, row))}]" for row in self.matrix.tolist())
        return f"InformationMatrix(parameters={self.parameters}, matrix=[{rows}])"


def _read_names(wrt: Names | None, known: Mapping[str, sp.Symbol]) -> list[str]:
    """Return the names that `wrt` lists, or else all that the law has."""
    if not known:
        raise InputError("The law has no parameter. Write a name, as in normal(mu, s), and give its value with at.")
    listed: Sequence[str | sp.Symbol]
    if wrt is None:
        listed = list(known)
    elif isinstance(wrt, str | sp.Symbol):
        listed = str(wrt).replace(",", " ").split()
    elif isinstance(wrt, Iterable):
        listed = list(wrt)
    else:
        raise InputError(f"wrt takes the names of parameters, as in wrt='a, theta', not {wrt!r}.")
    names = list(by_parameter(dict.fromkeys(listed), known))
    if len(names) != len(listed) or not names:
        raise InputError("wrt must name at least one parameter, and none twice.")
    if len(names) > MAX_PARAMETERS:
        raise InputError(f"The matrix would have {len(names)} parameters, and the limit is {MAX_PARAMETERS}. Use wrt.")
    return names


def _not_identified(step: Mapping[str, sp.Expr]) -> str:
    """Say which step of the parameters leaves the law as it is."""
    if len(step) == 1:
        cause = f"{next(iter(step))} is not identified, since its score is zero"
    else:
        names, along = ", ".join(step), f"({', '.join(map(readable, step.values()))})"
        if len(along) > _LONGEST_STEP:
            along = "a certain direction"
        cause = f"a step of ({names}) along {along} is not identified, since to first order it does not change the law"
    return f"The matrix is singular, so it has no inverse: {cause}."
