"""Assemble the exported function, and test it in doubles against mpmath before it is handed over."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sympy as sp

from symlr.compiled.export.languages import LANGUAGES
from symlr.compiled.export.lowering import PROMISED, Lowering, as_exported, runnable
from symlr.compiled.export.panels import interpolant
from symlr.compiled.export.parameters import Case, ParameterTrial
from symlr.compiled.export.program import Instruction, Nested, Program, Return, Routine
from symlr.compiled.formula import constant
from symlr.compiled.score.function import typical_outputs
from symlr.compiled.score.parts import CompiledCell
from symlr.compiled.score.trust import EMPTY, trusted_range
from symlr.compiled.support import CANCELLATION
from symlr.errors import InputError, UndecidedError
from symlr.language.symbols import y
from symlr.precise.context import mp
from symlr.protocols import Array
from symlr.symbolic.algebra.implicit import PreimageSum, replace_free
from symlr.symbolic.channel.cases import simplest
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.smooth import Piece

_TOLERANCE = 2e-10
_REACH = 21.0  # of a cell's coordinate, to which a function is carried on an unbounded side: a billion widths
_NEAR = 37.0  # the same towards an end at zero; any other end is reached to the last double
_ROUNDING = 1e-15


def source(analysis: Analysis, channel: str, language: str, order: int | None) -> str:
    """Return the source of ``score(y, ...)``, or of ``g<order>(y, ...)``; the free parameters follow y by name."""
    return LANGUAGES[language](program_of(analysis, channel, order))


def program_of(analysis: Analysis, channel: str, order: int | None) -> Program:
    """Return that function, tested but in no language yet."""
    if analysis.score.has(PreimageSum):
        raise UndecidedError(
            "A sum over the preimages of a map that turns without end cannot be exported. Use compile()."
        )
    exporter = _Exporter(analysis, order)
    program = exporter.program()
    _check(program, analysis, order)
    what = (
        "The Fisher score" if order is None else f"g_{order}, the derivative of order {order} of log p(y|w) at w = 0,"
    )
    program.remarks[:0] = [
        f"{what} of the channel {channel}. Written by symlr.",
        f"Its index is {analysis.derivation.index}. The function holds for outputs that the channel can produce.",
        *(f"If {when}, {then}." for when, then in analysis.conditions),
    ]
    return program


def _check(program: Program, analysis: Analysis, order: int | None) -> None:
    """Run the whole program, at the probe's values of the parameters, against differences of the likelihood."""
    derivation, run = analysis.derivation, runnable(program)
    values = [np.float64(derivation.probe.values[symbol]) for symbol in derivation.statement.parameters]
    divisor = 1 if order is None else math.factorial(order)
    # With free parameters, the program withholds a value whose digits it cannot vouch for.
    analysis.witnesses(order or derivation.index).check_function(
        lambda outputs: run(outputs, *values) / divisor, "The exported code", may_be_nan=bool(values)
    )


class _Exporter:
    def __init__(self, analysis: Analysis, order: int | None) -> None:
        derivation = analysis.derivation
        self._probe, self._parameters = derivation.probe, derivation.statement.parameters
        self._derivation, self._strata = derivation, derivation.strata
        self._name = "score" if order is None else f"g{order}"
        self._cases = derivation.cases(derivation.scores if order is None else derivation.g(order))
        self._shown = analysis.score_shown if order is None else simplest(self._cases, self._probe)
        self._lower = Lowering(self._name, self._parameters, self._probe)
        self._bulk, self._scale = typical_outputs(derivation), float(mp.sqrt(derivation.information))
        self._remarks: list[str] = []
        cases: list[Case] = [*self._cases.atoms, *self._cases.lattices, *self._cases.pieces]
        self._trials = {case: ParameterTrial(case, derivation) for case in cases if self._parameters}

    def program(self) -> Program:
        """Return one formula if it passes everywhere, and else a branch for each atom and each stretch of y."""
        cases: list[tuple[Piece, Case]] = [*((piece, piece) for piece in self._cases.pieces), *self._spans()]
        interleaved = [lattice for lattice in self._cases.lattices if self._cases.is_interleaved(lattice)]
        cases.sort(key=lambda pair: (pair[1] not in interleaved, self._probe.value(pair[0].lo)))
        cells = [CompiledCell(self._at_probe(piece), self._bulk, self._scale, self._probe) for piece, _ in cases]
        if not isinstance(self._shown, Cases) and self._passes_everywhere(self._shown, cells):
            return self._finished(self._lower.returned(self._shown))
        constants = {atom: self._constant(atom) for atom in self._cases.atoms}
        body: list[Instruction] = [Nested("if", self._is_at(atom, _ROUNDING), constants[atom]) for atom in constants]
        for (piece, case), cell in zip(cases, cells, strict=True):
            branch = self._general(piece, case, cell) if self._parameters else list(self._stretches(piece, cell))
            if isinstance(case, Lattice) and case in interleaved:
                branch = [Nested("if", self._lower(case.on_a_step()), branch)]
            body += branch
        if not cases:  # with atoms alone, nothing else can be meant by a value that is a little further off
            loosely = CANCELLATION * _ROUNDING
            body += [Nested("if", self._is_at(a, loosely), constants[a]) for a in constants if not a.value.is_Rational]
        if not body:
            raise UndecidedError("The outputs lie too close together for doubles to tell them apart.")
        return self._finished([*body, Return(sp.nan)] if not isinstance(body[-1], Return) else body)

    def _is_at(self, atom: Atom, rounding: float) -> sp.Basic:
        """Return the condition that y is the atom but for a relative `rounding`."""
        place = self._lower(atom.value)
        if atom.value == 0:
            return sp.Eq(self._y, place, evaluate=False)
        return sp.Le(sp.Abs(self._y - place, evaluate=False), rounding * sp.Abs(place), evaluate=False)

    @property
    def _y(self) -> sp.Symbol:
        return self._lower.arguments[0]

    def _finished(self, body: Sequence[Instruction]) -> Program:
        main = Routine(self._name, self._lower.arguments, body)
        return Program(main, _called(main, self._lower.helpers), list(dict.fromkeys(self._remarks)))

    def _spans(self) -> list[tuple[Piece, Lattice]]:
        """Return each lattice with the interval that it spans: its formula is smooth between the steps."""
        strata = [stratum for stratum in self._strata if stratum.discrete and not stratum.is_atom]
        pairs = zip(strata, self._cases.lattices, strict=True)
        return [(Piece(stratum.lo, stratum.hi, lattice.formula), lattice) for stratum, lattice in pairs]

    def _at_probe(self, piece: Piece) -> Piece:
        return Piece(*(replace_free(part, dict(self._probe.values)) for part in piece))

    def _exact(self, e: sp.Expr) -> float:
        return constant(replace_free(e, dict(self._probe.values)), self._probe)

    def _in_doubles(self, formula: sp.Expr) -> Callable[[Array], Array] | None:
        """Return the formula as the exported Python computes it, with the probe's values for the parameters."""
        function = as_exported(formula, self._parameters, self._probe)
        values = [np.float64(self._exact(symbol)) for symbol in self._parameters]
        return None if function is None else lambda points: function(points, *values)

    def _trusted(self, formula: sp.Expr, cell: CompiledCell) -> tuple[float, float]:
        function, (lo, hi) = self._in_doubles(formula), _extent(cell)
        points = cell.probes(np.float64)
        points = np.unique([lo, hi, *points[(points > lo) & (points < hi)]])
        for trial in (np.array([cell.axis.centre]), points):  # one point first: a sum that never settles is slow
            truth = cell.exact(trial.tolist())
            found = function and trusted_range(function, trial, truth, cell.axis.centre, _TOLERANCE, self._scale / 100)
            if not found or found == EMPTY:
                return EMPTY
        return found or EMPTY

    def _passes_at(self, formula: sp.Expr, point: float, truth: float) -> bool:
        function = self._in_doubles(formula)
        bound = _TOLERANCE * max(abs(truth), self._scale / 100)
        return function is not None and bool(abs(function(np.array(point)) - truth) <= bound)

    def _passes_everywhere(self, formula: sp.Expr, cells: Sequence[CompiledCell]) -> bool:
        atoms = ((self._exact(value), self._exact(replace_free(f, {y: value}))) for value, f in self._cases.atoms)
        return (
            all(trial.passes(formula, _TOLERANCE) for trial in self._trials.values())
            and all(self._passes_at(formula, *atom) for atom in atoms)
            and all(self._trusted(formula, cell) == _extent(cell) for cell in cells)
        )

    def _constant(self, atom: Atom) -> list[Instruction]:
        exact = replace_free(atom.formula, {y: atom.value})
        formula = exact
        if self._parameters and not self._trials[atom].passes(exact, _TOLERANCE):
            formula = self._checked(atom)
        if self._passes_at(formula, 0.0, self._exact(exact)):
            return self._lower.returned(formula)
        if self._parameters:
            raise self._needs_values()
        return [Return(sp.Float(self._exact(exact), 17))]

    def _checked(self, case: Case) -> sp.Expr:
        if (formula := self._trials[case].checked()) is None:
            raise self._needs_values()
        self._remarks.append(
            f"It returns NaN where its rounding error may pass {PROMISED:g} of its value and of its change with the "
            "inputs. With values for the parameters (--set), symlr writes a function that holds there too."
        )
        return formula

    def _needs_values(self) -> InputError:
        names = " and ".join(map(str, self._parameters))
        return InputError(f"This formula cannot be computed in doubles as it stands. Give {names} a value (--set).")

    def _within(self, lo: sp.Expr, hi: sp.Expr, body: list[Instruction]) -> list[Instruction]:
        bounds = [sp.Ge(self._y, lo, evaluate=False)] if lo != -sp.oo else []
        bounds += [sp.Le(self._y, hi, evaluate=False)] if hi != sp.oo else []
        return [Nested("if", sp.And(*bounds), body)] if bounds else body

    def _general(self, piece: Piece, case: Case, cell: CompiledCell) -> list[Instruction]:
        """Return the formula as it stands if it never fails, and else in stable forms that check themselves."""
        formula = piece.formula
        if not (self._trials[case].passes(formula, _TOLERANCE) and self._trusted(formula, cell) == _extent(cell)):
            formula = self._checked(case)
            centre = cell.axis.centre
            if not self._passes_at(formula, centre, float(cell.exact([centre])[0])):
                raise self._needs_values()
        return self._within(self._lower(piece.lo), self._lower(piece.hi), self._lower.returned(formula))

    def _stretches(self, piece: Piece, cell: CompiledCell) -> Iterator[Instruction]:
        """Yield the formula where it passes, and panels on each side of that."""
        (first, last), (lo, hi) = _extent(cell), self._trusted(piece.formula, cell)
        edges = float(self._probe.value(piece.lo)), float(self._probe.value(piece.hi))
        if lo < hi:
            ends = edges[0] if lo == first else lo, edges[1] if hi == last else hi
            for edge, near in zip(edges, (first, last), strict=True):
                limit = self._limit(cell, edge, near) if edge in ends and np.isfinite(edge) else None
                if limit is not None and not self._passes_at(piece.formula, edge, limit):  # it is 0/0 there
                    yield Nested("if", sp.Eq(self._y, _float(edge), evaluate=False), [Return(_float(limit))])
            yield from self._within(_float(ends[0]), _float(ends[1]), self._lower.returned(piece.formula))
        gaps = [(first, lo), (hi, last)] if lo < hi else [(first, last)]
        for start, stop in (gap for gap in gaps if gap[0] < gap[1]):
            if (call := interpolant(cell, start, stop, self._lower)) is None and lo >= hi:
                raise UndecidedError(f"The function could not be tabulated for y between {start:.6g} and {stop:.6g}.")
            if call is not None:
                self._remarks.append("Where the formula fails in doubles it is interpolated, to about ten digits.")
                yield from self._within(_float(start), _float(stop), [Return(call)])
        for edge, near in zip(edges, (first, last), strict=True):
            if not lo <= near <= hi and (limit := self._limit(cell, edge, near)) is not None:
                yield from self._within(_float(min(edge, near)), _float(max(edge, near)), [Return(_float(limit))])

    def _limit(self, cell: CompiledCell, edge: float, near: float) -> float | None:
        """Return the value at an edge, if the function has settled by the point `near` it."""
        last, limit = cell.exact([near, float(cell.inside(np.array(edge)))])
        return float(limit) if abs(last - limit) <= 1e-7 * max(abs(last), self._scale) else None


def _float(value: float) -> sp.Expr:
    return sp.Float(value, 17) if np.isfinite(value) else sp.S(value)


def _extent(cell: CompiledCell) -> tuple[float, float]:
    """Return the floats between which the exported function is vouched for."""
    ends = (cell.axis.point(s * (_REACH if np.isinf(end) else _NEAR)) for s, end in ((-1, cell.lo), (1, cell.hi)))
    edges = np.array([cell.lo, cell.hi])
    lo, hi = cell.inside(np.where(np.isfinite(edges) & (edges != 0), edges, [float(end) for end in ends]))
    return float(lo), float(hi)


def _called(main: Routine, helpers: Sequence[Routine]) -> list[Routine]:
    """Return the helpers that are reached from `main`. Each comes before its callers."""

    def names(body: Sequence[Instruction]) -> set[str]:
        parts = (s.condition if isinstance(s, Nested) else s.value for s in body)
        own = {type(f).__name__ for part in parts for f in part.atoms(sp.Function)}
        return own.union(*(names(s.body) for s in body if isinstance(s, Nested)))

    wanted, kept = names(main.body), []
    for helper in reversed(helpers):
        if helper.name in wanted:
            wanted |= names(helper.body)
            kept.append(helper)
    return kept[::-1]
