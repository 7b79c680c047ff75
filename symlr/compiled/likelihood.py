"""log p(y | w; θ) and its derivatives on arrays, case by case: on each atom, lattice and continuous piece.

Every function here takes y, then w, then the value of each parameter.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import sympy as sp

from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.stable.function import DifferenceQuotient, Logarithm, LogDerivative
from symlr.compiled.stable.nested import landmarks
from symlr.compiled.stable.steps import Steps
from symlr.compiled.support import CANCELLATION, StepFinder, is_rounded
from symlr.language.channel import Statement
from symlr.language.distribution import Distribution
from symlr.language.noises import holds
from symlr.language.symbols import w, y
from symlr.numerics.entrywise import chosen, in_blocks
from symlr.numerics.tabulated import Tabulated
from symlr.precise.evaluate import Scope
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.algebra.tidy import factored
from symlr.symbolic.channel.law import Atom, Cases, Lattice
from symlr.symbolic.channel.taylor import name_signal_terms
from symlr.symbolic.maps.smooth import Piece

_ROUNDING = 4  # units in the last place by which a value may miss an atom

CaseFunction = Logarithm | LogDerivative | DifferenceQuotient


class Case:
    """One formula of p(y | w; θ). A subclass says where it holds."""

    def __init__(self, formula: sp.Expr, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        self.formula, self._variables, self._scope = formula, [y, w, *parameters], scope
        self._functions: dict[sp.Symbol | None, CaseFunction] = {}
        self._tables: dict[sp.Symbol | None, Tabulated] = {}

    def _of_signal(self, *expressions: sp.Expr) -> Steps:
        """Return expressions as a function of w and θ."""
        return Steps(self._variables[1:], self._scope).finish(expressions)

    def function(self, x: sp.Symbol | None = None) -> CaseFunction:
        """Return log p, or its derivative in x."""
        if x not in self._functions:
            self._functions[x] = Logarithm(self.formula, self._variables, self._scope) if x is None else self._slope(x)
        return self._functions[x]

    def _slope(self, x: sp.Symbol) -> LogDerivative | DifferenceQuotient:
        try:
            return LogDerivative(self.formula, x, self._variables, self._scope)
        except NotVectorisableError:
            logarithm = self.function()
            assert isinstance(logarithm, Logarithm)
            return DifferenceQuotient(logarithm, self._variables.index(x), bool(x.is_positive or x.is_negative))

    def evaluate(self, x: sp.Symbol | None, values: Array, signals: Array, *theta: Array) -> Array:
        """Return `function` at the arguments, from a table if it is costly and they are many."""
        function = self.function(x)
        if not self._is_costly(function, signals.dtype):
            return function(values, signals, *theta)
        table = self._tables.setdefault(x, Tabulated(partial(_signal_first, function)))
        return table(signals, values, *theta)

    def _is_costly(self, function: CaseFunction, dtype: np.dtype[np.floating]) -> bool:
        return self._has_integral or not function.is_fast

    @cached_property
    def _has_integral(self) -> bool:
        return any(integral.has(y, w) for integral in self.formula.atoms(sp.Integral))

    def match(self, rounding: float, values: Array, *others: Array) -> tuple[Array, Array]:
        """Return whether the case holds at each y, and y itself without the error of its relative `rounding`."""
        raise NotImplementedError


def _signal_first(function: CaseFunction, signals: Array, values: Array, *theta: Array) -> Array:
    return function(values, signals, *theta)


class AtomCase(Case):
    """The probability of one value."""

    def __init__(self, atom: Atom, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        super().__init__(replace_free(atom.formula, {y: atom.value}), parameters, scope)
        self.value = self._of_signal(atom.value)

    def match(self, rounding: float, values: Array, *others: Array) -> tuple[Array, Array]:  # noqa: D102
        (value,) = self.value(*others)
        return is_rounded(values, value, rounding), value

    def evaluate(self, x: sp.Symbol | None, values: Array, signals: Array, *theta: Array) -> Array:  # noqa: D102
        return super().evaluate(x, np.zeros((), signals.dtype), signals, *theta)  # the formula holds no y


class LatticeCase(Case):
    """The probabilities of a sequence of values, numbered by whole steps."""

    def __init__(self, lattice: Lattice, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        super().__init__(lattice.formula, parameters, scope)
        self.ends = self._of_signal(lattice.first, lattice.last)
        self.output = Steps([lattice.counter, w, *parameters], scope).finish([lattice.value])
        self.hints = landmarks(
            [replace_free(self.formula, {y: lattice.value})], lattice.counter, [w, *parameters], scope
        )
        self._step: StepFinder | Steps
        if lattice.index.has(*parameters):
            self._step = Steps(self._variables, scope).finish([lattice.index])
        else:
            self._step = StepFinder(
                lattice._replace(first=_fixed(lattice.first, -1), last=_fixed(lattice.last, 1)), scope
            )

    def match(self, rounding: float, values: Array, *others: Array) -> tuple[Array, Array]:  # noqa: D102
        if isinstance(self._step, StepFinder):
            steps, outputs = self._step.nearest(values)
        else:
            steps = np.rint(self._step(values, *others)[0])
            (outputs,) = self.output(steps, *others)
        first, last = self.ends(*others)
        return is_rounded(values, outputs, rounding) & (steps >= first) & (steps <= last), outputs


def _fixed(end: sp.Expr, side: int) -> sp.Expr:
    return side * sp.oo if end.free_symbols else end


class PieceCase(Case):
    """The density on an interval."""

    def __init__(self, piece: Piece, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        super().__init__(piece.formula, parameters, scope)
        self.ends = self._of_signal(piece.lo, piece.hi)
        self.hints = landmarks([piece.formula], y, [w, *parameters], scope)
        self._is_whole_line = (piece.lo, piece.hi) == (-sp.oo, sp.oo)

    def match(self, rounding: float, values: Array, *others: Array) -> tuple[Array, Array]:  # noqa: D102
        if self._is_whole_line:
            return np.isfinite(values), values
        lo, hi = self.ends(*others)
        inside = np.clip(values, np.nextafter(lo, hi), np.nextafter(hi, lo))  # the density may be infinite at an end
        return (values >= lo) & (values <= hi) & np.isfinite(values), inside


class Likelihood:
    """p(y | w; θ): a density on the continuous part, a mass on each atom, and zero elsewhere."""

    def __init__(self, cases: Cases, parameters: Sequence[sp.Symbol], scope: Scope) -> None:
        self.atoms = [AtomCase(atom, parameters, scope) for atom in cases.atoms]
        self.lattices = [LatticeCase(lattice, parameters, scope) for lattice in cases.lattices]
        self.pieces = [PieceCase(piece, parameters, scope) for piece in cases.pieces]
        self.cases: list[Case] = [*self.atoms, *self.lattices, *self.pieces]  # in the order in which they are matched
        self.is_one_formula = len(self.cases) == 1 and not self.atoms and y in self.cases[0].formula.free_symbols

    def logarithm(self, values: Array, *others: Array, dtype: np.dtype[np.floating]) -> Array:
        """Return log p in `dtype`. It is computed in float64, since a term such as log y! cancels against others."""
        rounding, least = _rounding(values), np.finfo(dtype).min

        def block(*arrays: Array) -> Array:
            result = self._by_case(None, rounding, [array.astype(float, copy=False) for array in arrays])
            return result if dtype == np.float64 else np.where(np.isinf(result), result, np.maximum(result, least))

        return in_blocks(block, [values, *others], dtype)

    def slope(self, x: sp.Symbol, values: Array, *others: Array, dtype: np.dtype[np.floating]) -> Array:
        """Return the derivative of log p in x. That in a parameter is computed in float64, for the same reason."""
        rounding, working = _rounding(values), dtype if x == w else np.dtype(float)

        def block(*arrays: Array) -> Array:
            arguments = [array.astype(working, copy=False) for array in arrays]
            if self.is_one_formula:
                return self._by_only_case(x, rounding, arguments)
            return self._by_case(x, max(rounding, _rounding(arguments[0])), arguments)

        return in_blocks(block, [values, *others], dtype)

    def _by_only_case(self, x: sp.Symbol, rounding: float, arrays: list[Array]) -> Array:
        """Skip the search for each value's case, which can cost more than the formula."""
        (case,), (values, *others) = self.cases, arrays
        result = case.evaluate(x, case.match(rounding, *arrays)[1] if self.pieces else values, *others)
        return np.where(is_gap, np.nan, result) if (is_gap := np.isnan(values)).any() else result

    def _by_case(self, x: sp.Symbol | None, rounding: float, arrays: list[Array]) -> Array:
        shape, (values, *others) = np.broadcast(*arrays).shape, arrays
        out, left = np.full(shape, np.nan, values.dtype), np.broadcast_to(~np.isnan(values), shape)
        attempts = [*((case, rounding) for case in self.cases), *((a, CANCELLATION * rounding) for a in self.atoms)]
        for case, slack in attempts:
            if not left.any():
                break
            match, points = case.match(slack, *arrays)
            places = np.flatnonzero(match & left)
            if places.size == out.size:
                out[...] = case.evaluate(x, points, *others)
            elif places.size:
                out.reshape(-1)[places] = case.evaluate(x, *chosen([points, *others], shape, places))
            left = left & ~match
        return np.where(left, -np.inf, out) if x is None and left.any() else out


def _rounding(values: Array) -> float:
    return _ROUNDING * float(np.finfo(values.dtype if values.dtype.kind == "f" else float).eps)


class Domain:
    """A test on arrays of w and of each parameter. Its result has the shape of those that matter to it."""

    def __init__(self, statement: Statement, scope: Scope) -> None:
        laws, symbols = statement.laws, statement.parameters
        # Only a quadrature can tell whether a typed likelihood still has mass 1.
        self.is_complete = not any(map(_is_typed_in_w, laws))
        conditions = [*statement.constraints]
        conditions += [sp.Gt(s if s.is_positive else -s, 0, evaluate=False) for s in symbols if s.is_nonzero]
        conditions += [sp.Eq(sp.floor(s, evaluate=False), s, evaluate=False) for s in symbols if s.is_integer]
        for law in laws:
            above = sp.Ge if law.discrete or law.is_mixed else sp.Gt  # a probability may be 0, but a scale may not
            moving = [q for q in law.positive if q.has(w) and q.free_symbols <= {w, *symbols}]
            conditions += [above(q, 0, evaluate=False) for q in moving if not factored(q).is_positive]
            # A mixture with a negative weight still has mass 1, but its likelihood has no upper bound.
            weights = [weight for weight, _ in law.parts if weight.has(*symbols) and not weight.is_nonpositive]
            conditions += [sp.Ge(q, 0, evaluate=False) for q in weights if q.free_symbols <= {w, *symbols}]
        terms: dict[sp.Expr, sp.Symbol] = {}
        if statement.formula is not None:
            name_signal_terms(statement.formula, terms, [law.variable for law in statement.noises])
        # Of the terms through which w enters, one such as log(1 + w) is nan outside its own domain.
        partial = [term for term in terms if not term.is_real]
        self.conditions = None if partial else conditions  # if they are the whole test
        self._terms = Steps([w, *symbols], scope).finish(partial)
        self._conditions = Steps([w, *symbols], scope).finish(*([condition] for condition in conditions))

    def __call__(self, signals: Array, *theta: Array) -> Array:
        """Return whether each w and θ is inside."""
        inside = np.array(True)
        for is_met in self._conditions(signals, *theta):
            inside = inside & is_met.astype(bool)
        for term in self._terms(signals, *theta):
            inside = inside & (np.isfinite(term) | (signals == 0))  # sin(w)/w has a limit
        return np.asarray(inside)


def _is_typed_in_w(law: Distribution) -> bool:
    return any(_is_typed_in_w(part) for _, part in law.parts) if law.is_mixed else not law.name and holds(law, w)
