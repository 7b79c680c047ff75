"""log p(y | w; θ) and its derivatives on arrays, and the w and θ at which p is a law at all.

The law has one formula on each part of the outputs (`support.py`): a probability on an atom or a lattice, and a
density on an interval. A `Case` is such a formula with its part, and `Likelihood` holds them all. For
Y = max(Z + w, 0) with standard normal noise there are two cases:

    log p = log Φ(−w)   at the atom y = 0,        log p = −(y − w)²/2 − log √(2π)   for y > 0.

p itself is never formed, since it underflows long before its logarithm is large. `Logarithm` and `LogDerivative`
rewrite each formula so that it keeps its digits. Every function here takes y, then w, then each parameter.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import sympy as sp

from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.stable.function import DifferenceQuotient, Logarithm, LogDerivative
from symlr.compiled.stable.nested import landmarks
from symlr.compiled.stable.stages import StagedFormula
from symlr.compiled.support import AtomSupport, IntervalSupport, LatticeSupport, Support, by_case, rounding_of
from symlr.language.channel import Statement
from symlr.language.distribution import Distribution
from symlr.language.noises import holds
from symlr.language.symbols import w, y
from symlr.numerics.entrywise import in_blocks
from symlr.numerics.tabulated import Tabulated
from symlr.precise.scope import Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import factored
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.channel.taylor import name_signal_terms
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece

CaseFunction = Logarithm | LogDerivative | DifferenceQuotient


class Case:
    """One `formula` of p(y | w; θ), and the `support` on which it holds.

    Its methods take x, the variable of a derivative: w, a parameter, or None for log p itself.
    """

    support: Support

    def __init__(self, formula: sp.Expr, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        self.formula, self._variables, self._scope = formula, [y, w, *parameters], scope
        self._logarithm: Logarithm | None = None
        self._slopes: dict[sp.Symbol, CaseFunction] = {}
        self._tables: dict[sp.Symbol | None, Tabulated] = {}

    @property
    def logarithm(self) -> Logarithm:
        """The function log p."""
        if self._logarithm is None:
            self._logarithm = Logarithm(self.formula, self._variables, self._scope)
        return self._logarithm

    def function(self, x: sp.Symbol | None) -> CaseFunction:
        """Return log p, or its derivative in x. Each is compiled on first use."""
        if x is None:
            return self.logarithm
        if x not in self._slopes:
            try:
                self._slopes[x] = LogDerivative(self.formula, x, self._variables, self._scope)
            except NotVectorisableError:  # sympy has no derivative, as in the shape of an incomplete gamma function
                keeps_its_sign = bool(x.is_positive or x.is_negative)
                self._slopes[x] = DifferenceQuotient(self.logarithm, self._variables.index(x), keeps_its_sign)
        return self._slopes[x]

    def evaluate(self, x: sp.Symbol | None, values: Array, signals: Array, *theta: Array) -> Array:
        """Return `function` at values of y. One that needs a quadrature or mpmath is interpolated if they are many."""
        function = self.function(x)
        if function.is_fast and not self._has_integral:
            return function(values, signals, *theta)
        table = self._tables.setdefault(x, Tabulated(partial(_signal_first, function)))
        return table(signals, values, *theta)

    def at_coordinates(self, x: sp.Symbol | None, coordinates: Array, *others: Array) -> Array:
        """Return `function` at the coordinates that the support has found for the data."""
        return self.evaluate(x, self.support.outputs(coordinates, *others), *others)

    @cached_property
    def _has_integral(self) -> bool:
        return any(integral.has(y, w) for integral in self.formula.atoms(sp.Integral))


def _signal_first(function: CaseFunction, signals: Array, values: Array, *theta: Array) -> Array:
    """Call a function with its arguments in the order of a table, which always interpolates in the first."""
    return function(values, signals, *theta)


class AtomCase(Case):
    """The probability of one value. Its formula holds no y."""

    support: AtomSupport

    def __init__(self, atom: Atom, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        super().__init__(replace_free(atom.formula, {y: atom.value}), parameters, scope)
        self.support = AtomSupport(atom.value, [w, *parameters], scope)

    def at_coordinates(self, x: sp.Symbol | None, coordinates: Array, *others: Array) -> Array:
        """Pass one number for y, so that a table need not run over it."""
        return self.evaluate(x, np.zeros((), others[0].dtype), *others)


class LatticeCase(Case):
    """The probabilities of a lattice of atoms. `landmarks` gives steps near which a sum should seek their bulk."""

    support: LatticeSupport

    def __init__(self, lattice: Lattice, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        super().__init__(lattice.formula, parameters, scope)
        self.support = LatticeSupport(lattice, [w, *parameters], scope)
        by_step = replace_free(lattice.formula, {y: lattice.value})
        self.landmarks = landmarks([by_step], lattice.counter, [w, *parameters], scope)


class PieceCase(Case):
    """The density on an interval. `landmarks` gives values of y near which a quadrature should seek its peaks."""

    support: IntervalSupport

    def __init__(self, piece: Piece, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        super().__init__(piece.formula, parameters, scope)
        self.support = IntervalSupport(piece.lo, piece.hi, [w, *parameters], scope)
        self.landmarks = landmarks([piece.formula], y, [w, *parameters], scope)


class Likelihood:
    """p(y | w; θ): a density on the continuous part, a mass on each atom, and zero elsewhere.

    Here is the exponential law with rate exp(w), whose log-density is w − y exp(w):

    >>> likelihood = Likelihood(Cases(pieces=(Piece(sp.S.Zero, sp.oo, sp.exp(w - y * sp.exp(w))),)), (), Scope())
    >>> likelihood.logarithm(np.array([2.0, 1e4, -1.0]), np.array(0.0), dtype=np.dtype(float)).tolist()
    [-2.0, -10000.0, -inf]
    """

    def __init__(self, law: Cases, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        self.law = law
        self.atoms = [AtomCase(atom, parameters, scope) for atom in law.atoms]
        self.lattices = [LatticeCase(lattice, parameters, scope) for lattice in law.lattices]
        self.pieces = [PieceCase(piece, parameters, scope) for piece in law.pieces]
        self.cases: list[Case] = [*self.atoms, *self.lattices, *self.pieces]  # in the order in which they are matched
        self.is_one_formula = len(self.cases) == 1 and not self.atoms and y in self.cases[0].formula.free_symbols

    def logarithm(self, values: Array, *others: Array, dtype: np.dtype[np.floating]) -> Array:
        """Return log p in `dtype`. It is computed in float64, since a term such as log y! cancels against others."""
        rounding = rounding_of(values)

        def block(*arrays: Array) -> Array:
            result, is_impossible = self._by_case(None, rounding, [array.astype(float, copy=False) for array in arrays])
            if dtype != np.float64:  # a possible value must not round to minus infinity
                result = np.where(np.isinf(result), result, np.maximum(result, np.finfo(dtype).min))
            result[is_impossible] = -np.inf
            return result

        return in_blocks(block, [values, *others], dtype)

    def slope(self, x: sp.Symbol, values: Array, *others: Array, dtype: np.dtype[np.floating]) -> Array:
        """Return the derivative of log p in x. That in a parameter is computed in float64, for the same reason."""
        working = dtype if x == w else np.dtype(float)
        rounding = max(rounding_of(values), rounding_of(np.empty(0, working)))

        def block(*arrays: Array) -> Array:
            arguments = [array.astype(working, copy=False) for array in arrays]
            if self.is_one_formula:
                return self._by_only_case(x, *arguments)
            result, _ = self._by_case(x, rounding, arguments)
            return result

        return in_blocks(block, [values, *others], dtype)

    def _by_case(self, x: sp.Symbol | None, rounding: float, arrays: list[Array]) -> tuple[Array, Array]:
        functions = [(case.support, partial(case.at_coordinates, x)) for case in self.cases]
        return by_case(functions, rounding, *arrays, dtype=arrays[0].dtype)

    def _by_only_case(self, x: sp.Symbol, values: Array, *others: Array) -> Array:
        """Take each value to be possible. That skips the search for its case, which can cost more than the formula."""
        (case,) = self.cases
        if isinstance(case, PieceCase):
            result = case.at_coordinates(x, values, *others)
        else:
            result = case.evaluate(x, values, *others)
        is_missing = np.isnan(values)
        if is_missing.any():  # the slope may hold no y, and would not pass the nan on
            return np.where(is_missing, np.nan, result)
        return result


class Domain:
    """The w and θ at which a channel is a law: for ``normal(0, s + w)``, those with s + w > 0.

    `conditions` are the relations that make up the test, or None if it takes more than relations.
    `is_complete` is False if p may fail to be a law even inside: only a quadrature can tell whether a typed
    likelihood still has mass 1.
    """

    def __init__(self, derivation: Derivation, scope: Scope) -> None:
        statement = derivation.statement
        variables = [w, *statement.parameters]
        conditions = [*_conditions(statement), *_weights_keep_their_signs(derivation)]
        terms = _partly_defined_terms(statement)
        self.is_complete = not any(_is_typed_in_w(law) for law in statement.laws)
        self.conditions = None if terms else conditions
        self._terms = StagedFormula(variables, scope).finish(terms)
        self._conditions = StagedFormula(variables, scope).finish(*([condition] for condition in conditions))

    def __call__(self, signals: Array, *theta: Array) -> Array:
        """Return whether each w and θ is inside. The result has the shape of the arguments that matter to it."""
        inside = np.array(True)
        for is_met in self._conditions(signals, *theta):
            inside = inside & is_met.astype(bool)
        for term in self._terms(signals, *theta):
            inside = inside & (np.isfinite(term) | (signals == 0))  # sin(w)/w has a limit
        return np.asarray(inside)

    def masked(self, signals: Array, *theta: Array) -> tuple[Array, Array]:
        """Return w with nan outside the domain, which spares those entries every slow route, and which are inside."""
        inside = self(signals, *theta)
        return nan_outside(signals, inside), inside


def nan_outside(values: Array, inside: Array) -> Array:
    """Return the values with nan outside the domain. Mostly there are none such, and no copy is made."""
    if inside.all():
        return values
    return np.where(inside, values, np.nan)


def _conditions(statement: Statement) -> list[sp.Basic]:
    """Return what the user assumes of the parameters, and what each law asks of its arguments."""
    conditions = [*statement.constraints]
    for parameter in statement.parameters:
        if parameter.is_positive:
            conditions.append(sp.Gt(parameter, 0, evaluate=False))
        elif parameter.is_nonzero:
            conditions.append(sp.Gt(-parameter, 0, evaluate=False))
        if parameter.is_integer:
            conditions.append(sp.Eq(sp.floor(parameter, evaluate=False), parameter, evaluate=False))
    for law in statement.laws:
        above = sp.Ge if law.discrete or law.is_mixed else sp.Gt  # a probability may be 0, but a scale may not
        for quantity in law.positive:
            moves_with_w = quantity.has(w) and quantity.free_symbols <= {w, *statement.parameters}
            if moves_with_w and not factored(quantity).is_positive:
                conditions.append(above(quantity, 0, evaluate=False))
    return conditions


def _weights_keep_their_signs(derivation: Derivation) -> list[sp.Basic]:
    """Return the condition for each weight of a mixture that holds a parameter, such as 0 ≤ p and 0 ≤ 1 − p.

    With a negative weight the mass is still 1, but the likelihood has no upper bound, and a fit would run away.
    A weight that is negative at the probe was meant to be so, as in a difference of two densities.
    """
    parameters, conditions = set(derivation.statement.parameters), []
    at_probe = {**derivation.probe.values, w: sp.S.Zero}
    for law in derivation.statement.laws:
        for weight, _ in law.parts:
            is_tunable = weight.free_symbols & parameters and weight.free_symbols <= {w, *parameters}
            if is_tunable and not weight.xreplace(at_probe).is_negative:
                conditions.append(sp.Ge(weight, 0, evaluate=False))
    return conditions


def _partly_defined_terms(statement: Statement) -> list[sp.Expr]:
    """Return the terms through which w enters that are nan outside a domain of their own, as log(1 + w) is."""
    if statement.formula is None:
        return []
    terms: dict[sp.Expr, sp.Symbol] = {}
    name_signal_terms(statement.formula, terms, [law.variable for law in statement.noises])  # it fills `terms`
    return [term for term in terms if not term.is_real]


def _is_typed_in_w(law: Distribution) -> bool:
    """Whether the law, or a part of the mixture that it is, is a formula of the user's that holds w."""
    if law.is_mixed:
        return any(_is_typed_in_w(part) for _, part in law.parts)
    return not law.name and holds(law, w)
