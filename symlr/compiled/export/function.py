"""Decide what the exported function computes, and test it in doubles against mpmath before it is handed over.

The score as it is printed may overflow or cancel far out, and exported code has no mpmath to fall back on. So each
candidate is run as the exported Python would run it, at points far into every tail, and the first that passes is used.

1. The printed formula, if it passes for all y. ``abs(z + w)`` gives the one line ``return (y**2 - 1.0)/2.0``.
2. Otherwise a branch for each atom and each interval. On an interval the formula serves the range where it passes.
   Each tail beyond gets the formula's stable form there (`regimes`), or, if that fails too, Chebyshev `panels`.
   ``floor(z + w)`` is exported with erf near zero, and with erfcx further out.
3. With free parameters nothing can be tabulated. A formula that fails somewhere is then exported in all its regimes,
   with a bound on its own error (`parameters`).
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sympy as sp

from symlr.compiled.export.languages import LANGUAGES
from symlr.compiled.export.lowering import PROMISED, Lowering, as_exported, runnable
from symlr.compiled.export.panels import interpolant
from symlr.compiled.export.parameters import Case, ParameterTrial
from symlr.compiled.export.program import Instruction, Nested, Program, Return, Routine, called_from
from symlr.compiled.export.regimes import regime_at, with_series_scaled
from symlr.compiled.formula import constant
from symlr.compiled.score.function import typical_outputs
from symlr.compiled.score.parts import CompiledPiece
from symlr.compiled.score.trust import EMPTY, trusted_range
from symlr.compiled.stable.nested import count_at_output
from symlr.compiled.support import CANCELLATION
from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import y
from symlr.precise.context import mp
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import PreimageSum, is_closed, replace_free
from symlr.symbolic.channel.cases import simplest
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece

_TOLERANCE = 2e-10  # the relative error that a candidate may have
_FLOOR = 0.01  # in units of the score's standard deviation: for a smaller value the error is that of this one
_SETTLED = 1e-7  # the change within which a function counts as having reached its limit at an end
_REACH = 21.0  # of a piece's `Axis`, to which a function is carried on an unbounded side: a billion widths
_NEAR = 37.0  # the same towards an end at zero; any other end is reached to the last double
_ROUNDING = 1e-15  # the relative distance by which y may miss an atom


def source(analysis: Analysis, channel: str, language: str, order: int | None) -> str:
    """Return the source of ``score(y, ...)``, or of ``g<order>(y, ...)``; the free parameters follow y by name."""
    return LANGUAGES[language](program_of(analysis, channel, order))


def program_of(analysis: Analysis, channel: str, order: int | None) -> Program:
    """Return that function, tested but in no language yet."""
    if analysis.score.has(PreimageSum):
        raise UndecidedError(
            "A sum over the preimages of a map that turns without end cannot be exported. Use compile()."
        )
    program = _Exporter(analysis, order).program()
    _check(program, analysis, order)
    what = "The Fisher score"
    if order is not None:
        what = f"g_{order}, the derivative of order {order} of log p(y|w) at w = 0,"
    program.remarks[:0] = [
        f"{what} of the channel {channel}. Written by symlr.",
        f"Its index is {analysis.derivation.index}.",
        "The function holds for outputs that the channel can produce, out to a billion times their typical spread.",
        *(f"If {when}, {then}." for when, then in analysis.conditions),
    ]
    return program


def _check(program: Program, analysis: Analysis, order: int | None) -> None:
    """Run the whole program, at the probe's values of the parameters, against differences of the likelihood.

    The exporter's tests compare floats with the formula. This one is independent of the formula, and of how the
    branches were put together.
    """
    derivation, run = analysis.derivation, runnable(program)
    values = [np.float64(derivation.probe.values[symbol]) for symbol in derivation.statement.parameters]
    divisor = 1 if order is None else math.factorial(order)
    # With free parameters, the program withholds a value whose digits it cannot vouch for.
    analysis.witnesses(order or derivation.index).check_function(
        lambda outputs: run(outputs, *values) / divisor, "The exported code", may_be_nan=bool(values)
    )


class _Exporter:
    """Builds the program for the score, or for g_k if an `order` k is given.

    A formula *passes* at a point if the exported Python, run there, is within `_TOLERANCE` of mpmath. The other
    languages do the same operations on the same doubles. The points are the probes of each piece, which reach from the
    bulk of y far into each tail. With free parameters they are joined by the random points of a `ParameterTrial`.
    """

    def __init__(self, analysis: Analysis, order: int | None) -> None:
        derivation = analysis.derivation
        self._probe, self._parameters = derivation.probe, derivation.statement.parameters
        self._strata = derivation.strata
        if order is None:
            self._name, self._cases = "score", derivation.cases(derivation.scores)
            self._printed = analysis.score_shown
        else:
            self._name, self._cases = f"g{order}", derivation.cases(derivation.g(order))
            self._printed = simplest(self._cases, self._probe)
        self._lower = Lowering(self._name, self._parameters, self._probe)
        self._y = self._lower.arguments[0]
        self._bulk, self._scale = typical_outputs(derivation), float(mp.sqrt(derivation.information))
        self._remarks: list[str] = []
        cases: list[Case] = [*self._cases.atoms, *self._cases.lattices, *self._cases.pieces]
        admissible = self._parameters, derivation.statement.constraints, self._probe
        self._trials = {case: ParameterTrial(case, *admissible) for case in cases if self._parameters}

    def program(self) -> Program:
        """Return the printed formula if it passes everywhere, and else a branch for each atom and each interval."""
        intervals = self._intervals()
        compiled = [
            CompiledPiece(self._at_probe(piece), self._bulk, self._scale, self._probe) for piece, _ in intervals
        ]
        if not isinstance(self._printed, Cases) and self._passes_everywhere(self._printed, compiled):
            return self._finished(self._lower.returned(self._printed))

        at_atoms = {atom: self._for_atom(atom) for atom in self._cases.atoms}
        body: list[Instruction] = [Nested("if", self._is_at(atom, _ROUNDING), at_atoms[atom]) for atom in at_atoms]
        for (piece, case), function in zip(intervals, compiled, strict=True):
            if self._parameters:
                branch = self._with_parameters(piece, case, function)
            else:
                branch = list(self._without_parameters(piece, function))
            if isinstance(case, Lattice) and self._is_interleaved(case):
                branch = [Nested("if", self._lower(case.on_a_step()), branch)]
            body += branch
        if not intervals:  # with atoms alone, nothing else can be meant by a value that is a little further off
            inexact = [atom for atom in at_atoms if not atom.value.is_Rational]
            body += [Nested("if", self._is_at(atom, CANCELLATION * _ROUNDING), at_atoms[atom]) for atom in inexact]
        if not body:
            raise UndecidedError("The outputs lie too close together for doubles to tell them apart.")
        if not isinstance(body[-1], Return):
            body.append(Return(sp.nan))
        return self._finished(body)

    def _finished(self, body: Sequence[Instruction]) -> Program:
        main = Routine(self._name, self._lower.arguments, body)
        return Program(main, called_from(main, self._lower.helpers), list(dict.fromkeys(self._remarks)))

    def _intervals(self) -> list[tuple[Piece, Case]]:
        """Return each continuous piece and each lattice, with its interval, in the order in which y is matched.

        A lattice's formula is smooth between its steps, so it is exported over the whole interval that they span. One
        that shares its interval with other outputs comes first, since it takes only the y that are its steps.
        """
        strata = [stratum for stratum in self._strata if stratum.discrete and not stratum.is_atom]
        found: list[tuple[Piece, Case]] = [(piece, piece) for piece in self._cases.pieces]
        for stratum, lattice in zip(strata, self._cases.lattices, strict=True):
            found.append((Piece(stratum.lo, stratum.hi, lattice.formula), lattice))
        return sorted(found, key=lambda pair: (not self._is_interleaved(pair[1]), self._probe.value(pair[0].lo)))

    def _is_interleaved(self, case: Case) -> bool:
        return isinstance(case, Lattice) and self._cases.is_interleaved(case)

    # Testing a candidate, with the probe's values for the parameters.

    def _at_probe(self, piece: Piece) -> Piece:
        """Return a piece with the probe's values in place of the parameters."""
        return Piece(*(replace_free(part, dict(self._probe.values)) for part in piece))

    def _exact(self, e: sp.Expr) -> float:
        """Return the float nearest to a formula in the parameters, at the probe's values."""
        return constant(replace_free(e, dict(self._probe.values)), self._probe)

    def _as_exported(self, formula: sp.Expr) -> Callable[[Array], Array] | None:
        """Return the formula as the exported Python computes it; None if it cannot be exported."""
        function = as_exported(formula, self._parameters, self._probe)
        if function is None:
            return None
        values = [np.float64(self._exact(symbol)) for symbol in self._parameters]
        return lambda points: function(points, *values)

    def _trusted(self, formula: sp.Expr, piece: CompiledPiece) -> tuple[float, float]:
        """Return the range of y about the piece's centre over which the formula passes; it may be `EMPTY`."""
        function, centre = self._as_exported(formula), piece.axis.centre
        if function is None:
            return EMPTY
        found = EMPTY
        # One point is tried first, since a series that never settles is slow.
        for points in (np.array([centre]), _probes_between(piece, *_extent(piece))):
            truth = piece.exact(points.tolist())
            found = trusted_range(function, points, truth, centre, _TOLERANCE, _FLOOR * self._scale)
            if found == EMPTY:
                break
        return found

    def _passes_at(self, formula: sp.Expr, points: Array | float, truth: Array | float) -> bool:
        """Whether the formula, as exported, gives the true values at some points."""
        function = self._as_exported(formula)
        if function is None:
            return False
        allowed = _TOLERANCE * np.maximum(np.abs(truth), _FLOOR * self._scale)
        with np.errstate(invalid="ignore"):
            return bool(np.all(np.abs(function(np.array(points)) - truth) <= allowed))

    def _passes_everywhere(self, formula: sp.Expr, pieces: Sequence[CompiledPiece]) -> bool:
        """Whether one formula serves every atom, the whole of every piece, and all values of the parameters."""
        if not all(trial.passes(formula, _TOLERANCE) for trial in self._trials.values()):
            return False
        for value, there in self._cases.atoms:
            if not self._passes_at(formula, self._exact(value), self._exact(replace_free(there, {y: value}))):
                return False
        return all(self._trusted(formula, piece) == _extent(piece) for piece in pieces)

    # The branches.

    def _is_at(self, atom: Atom, rounding: float) -> sp.Basic:
        """Return the condition that y is the atom but for a relative `rounding`."""
        place = self._lower(atom.value)
        if atom.value == 0:
            return sp.Eq(self._y, place, evaluate=False)
        return sp.Le(sp.Abs(self._y - place, evaluate=False), rounding * sp.Abs(place), evaluate=False)

    def _within(self, lo: sp.Expr | float, hi: sp.Expr | float, body: list[Instruction]) -> list[Instruction]:
        """Return the statements under the condition lo ≤ y ≤ hi."""
        lo, hi, bounds = _number(lo), _number(hi), []
        if lo != -sp.oo:
            bounds.append(sp.Ge(self._y, lo, evaluate=False))
        if hi != sp.oo:
            bounds.append(sp.Le(self._y, hi, evaluate=False))
        return [Nested("if", sp.And(*bounds), body)] if bounds else body

    def _for_atom(self, atom: Atom) -> list[Instruction]:
        """Return the statements that give the value at an atom: its formula if that passes, and else a float."""
        formula = exact = replace_free(atom.formula, {y: atom.value})
        if self._parameters and not self._trials[atom].passes(exact, _TOLERANCE):
            formula = self._checked(atom)
        if self._passes_at(formula, 0.0, self._exact(exact)):
            return self._lower.returned(formula)
        if self._parameters:
            raise self._needs_values()
        return [Return(_number(self._exact(exact)))]

    def _with_parameters(self, piece: Piece, case: Case, function: CompiledPiece) -> list[Instruction]:
        """Return the formula as it stands if it never fails, and else in stable forms that check themselves."""
        formula, centre = piece.formula, function.axis.centre
        if not self._trials[case].passes(formula, _TOLERANCE) or self._trusted(formula, function) != _extent(function):
            formula = self._checked(case)
            if not self._passes_at(formula, centre, float(function.exact([centre])[0])):
                raise self._needs_values()
        return self._within(self._lower(piece.lo), self._lower(piece.hi), self._lower.returned(formula))

    def _checked(self, case: Case) -> sp.Expr:
        """Return a case in its self-checking form, and say in the file's comment that it may give nan."""
        formula = self._trials[case].checked()
        if formula is None:
            raise self._needs_values()
        self._remarks.append(
            f"It returns NaN where its rounding error may pass {PROMISED:g} of its value and of its change with the "
            "inputs. With values for the parameters (--set), symlr writes a function that holds there too."
        )
        return formula

    def _needs_values(self) -> InputError:
        names = " and ".join(map(str, self._parameters))
        return InputError(f"This formula cannot be computed in doubles as it stands. Give {names} a value (--set).")

    def _without_parameters(self, piece: Piece, function: CompiledPiece) -> Iterator[Instruction]:
        """Yield the formula where it passes, something else for each tail, and the limit at each end.

        From left to right an interval has up to five parts: end < first < lo < hi < last < end. The formula passes from
        lo to hi. From there out to first and last, which are as far as anything is tested, come the tails. Beyond those
        the function is given only if it has settled to a limit, and is otherwise nan.
        """
        first, last = _extent(function)
        formula, (lo, hi) = self._widest_form(piece.formula, function)
        ends = float(self._probe.value(piece.lo)), float(self._probe.value(piece.hi))
        is_trusted = lo < hi
        if is_trusted:
            # A formula that passes as far as it was tried serves up to the very end.
            served = ends[0] if lo == first else lo, ends[1] if hi == last else hi
            for end, near in zip(ends, (first, last), strict=True):
                if end in served and np.isfinite(end):
                    yield from self._at_removable_singularity(formula, function, end, near)
            yield from self._within(*served, self._lower.returned(formula))

        for start, stop in [(first, lo), (hi, last)] if is_trusted else [(first, last)]:
            if start >= stop:
                continue
            body = self._stable_form(piece.formula, function, start, stop) or self._panels(function, start, stop)
            if body:
                yield from self._within(start, stop, body)
            elif not is_trusted:
                raise UndecidedError(f"The function could not be tabulated for y between {start:.6g} and {stop:.6g}.")

        for end, near in zip(ends, (first, last), strict=True):
            limit = None if lo <= near <= hi else self._limit(function, end, near)
            if limit is not None:
                yield from self._within(min(end, near), max(end, near), [Return(_number(limit))])

    def _widest_form(self, formula: sp.Expr, function: CompiledPiece) -> tuple[sp.Expr, tuple[float, float]]:
        """Return the formula and the range in which it passes, with its series scaled if they pass over more of y."""
        lo, hi = self._trusted(formula, function)
        if (lo, hi) != _extent(function) and any(map(count_at_output, formula.atoms(sp.Sum))):
            scaled = with_series_scaled(formula)
            least, greatest = self._trusted(scaled, function)
            if greatest - least > hi - lo:
                return scaled, (least, greatest)
        return formula, (lo, hi)

    def _at_removable_singularity(
        self, formula: sp.Expr, function: CompiledPiece, end: float, near: float
    ) -> Iterator[Instruction]:
        """Yield the limit at an end, if the formula is 0/0 there.

        tanh(y)/y passes up to the last float before y = 0, and is nan there.
        """
        limit = self._limit(function, end, near)
        if limit is not None and not self._passes_at(formula, end, limit):
            yield Nested("if", sp.Eq(self._y, _number(end), evaluate=False), [Return(_number(limit))])

    def _stable_form(self, formula: sp.Expr, function: CompiledPiece, start: float, stop: float) -> list[Instruction]:
        """Return statements for a stable form that passes all through a tail; none if there is no such form.

        The form of a regime equals the formula outside that regime too. So it needs no bounds: the test decides.
        """
        if not is_closed(formula):
            return []
        points = _probes_between(function, start, stop)
        truth = function.exact(points.tolist())
        for point in (start, stop):
            form = regime_at(formula, [y], [point], self._probe).form
            if form != formula and self._passes_at(form, points, truth):
                return self._lower.returned(form)
        return []

    def _panels(self, function: CompiledPiece, start: float, stop: float) -> list[Instruction]:
        """Return statements that interpolate the function; none if no panel converges."""
        call = interpolant(function, start, stop, self._lower)
        if call is None:
            return []
        self._remarks.append("Where the formula fails in doubles it is interpolated, to about ten digits.")
        return [Return(call)]

    def _limit(self, function: CompiledPiece, end: float, near: float) -> float | None:
        """Return the value at an end, if the function has settled by the point `near` it."""
        last, limit = function.exact([near, float(function.inside(np.array(end)))])
        return float(limit) if abs(last - limit) <= _SETTLED * max(abs(last), self._scale) else None


def _number(value: sp.Expr | float) -> sp.Expr:
    """Return a float as a sympy number with all its digits. A formula stays as it is."""
    if isinstance(value, float) and np.isfinite(value):
        return sp.Float(value, 17)
    return sp.S(value)


def _extent(piece: CompiledPiece) -> tuple[float, float]:
    """Return the floats between which the exported function is vouched for.

    They are a finite end itself, a point very near an end at zero, and a point very far out on an unbounded side.
    """
    ends = []
    for direction, end in ((-1, piece.lo), (1, piece.hi)):
        if np.isinf(end):
            ends.append(float(piece.axis.point(direction * _REACH)))
        elif end == 0:
            ends.append(float(piece.axis.point(direction * _NEAR)))
        else:
            ends.append(end)
    lo, hi = piece.inside(np.array(ends))
    return float(lo), float(hi)


def _probes_between(piece: CompiledPiece, lo: float, hi: float) -> Array:
    """Return the rising points at which a candidate is tested from lo to hi, both included."""
    points = piece.probes(np.float64)
    return np.unique([lo, hi, *points[(points > lo) & (points < hi)]])
