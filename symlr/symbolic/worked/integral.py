"""The steps from the score to the information: the integral, its reduction to moments, and its value.

The information E[S²] has a share from each atom, lattice and interval of outputs. An interval is integrated in the
noise, by the substitution y = h(z). Where the squared score is a polynomial in one function t of the variable, the
integral is a combination of the moments M(j) = E[t^j]. For abs(z + w) with normal noise, t = z and

    I = ∫ (z² - 1)²/4 p_Z(z) dz = (M(4) - 2 M(2) + M(0))/4,    M(0) = M(2) = 1,    M(4) = 3.

The closed forms come from the rules that closed the information itself, in `fisher/information.py`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import sympy as sp

from symlr.language.symbols import y, z
from symlr.precise.context import Real, mp
from symlr.symbolic.algebra.implicit import Integral, Preimage, PreimageSum, Sum, is_closed, replace_free
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.terms import READABLE
from symlr.symbolic.algebra.tidy import reduced, size, tidy
from symlr.symbolic.channel.cases import merged
from symlr.symbolic.channel.images import Pushforward
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.closed.integrals import method_of
from symlr.symbolic.fisher.checks import divergences
from symlr.symbolic.fisher.information import as_written, evaluated_parts, shortest_total
from symlr.symbolic.fisher.parameters import Analysis
from symlr.symbolic.maps.smooth import Piece
from symlr.symbolic.worked.equations import Prose
from symlr.symbolic.worked.notation import Point
from symlr.symbolic.worked.sheet import Sheet, equals

INFORMATION = "The Fisher information {I} is the mean of the squared score with no signal."
_DIGITS = 10  # of a value that is shown as a number
_ROOTS = (Preimage, PreimageSum, Pushforward)  # an integral that holds one says no more than ∫ S² p did
_MAX_MOMENTS = 8  # a longer list is a table, and no explanation


class _Share(NamedTuple):
    """A part of the information."""

    members: list[int]  # the strata that it covers
    # Their integrands as they are worked out, each a stratum and the squared score in its coordinate.
    integrands: list[tuple[Stratum, sp.Expr]]
    is_over_noise: bool = False  # whether those are integrals against the noise itself, over all the preimages


class _Moments(NamedTuple):
    """An integrand as a polynomial in one function of the variable, and the mean of each power."""

    base: sp.Expr
    coefficients: dict[int, sp.Expr]
    values: dict[int, sp.Expr]


class Information:
    """Writes the steps for the information, and for the Fisher coefficients above it."""

    def __init__(self, sheet: Sheet, analysis: Analysis) -> None:
        self._sheet, self._analysis, self._notation = sheet, analysis, sheet.notation
        self._derivation, self._probe = sheet.derivation, sheet.probe
        self._reductions = count()  # each has its own moments: M, then M', and so on

    def write(self) -> None:
        """Write the information as a sum of shares, work each out, and add them up."""
        sheet, notation, derivation = self._sheet, self._notation, self._derivation
        sheet.title = "The information"
        total = notation.measure(notation.symbol("I"), lambda _: derivation.information)
        shares = list(self._shares())
        if len(shares) == 1:
            self._write_share(total, shares[0], sheet.prose(INFORMATION + " "))
        else:
            names = [self._name(i + 1, share) for i, share in enumerate(shares)]
            sheet.say(INFORMATION + " It has a term for each group of outputs:")
            sheet.state(total, sp.Add(*names))
            values = [self._write_share(*pair, sheet.prose("")) for pair in zip(names, shares, strict=True)]
            sheet.say("In all,")
            if None not in values:
                sheet.state(total, sp.Add(*values))
        with sheet.optional(total):
            exact = self._analysis.information_forms.to_read()
            is_new = len(shares) > 1 or not sheet.has_formula_for(total) or bool(derivation.statement.functions)
            if is_closed(exact) or (is_new and size(exact) <= READABLE and not exact.has(*_ROOTS)):
                sheet.state(total, exact)
        if not self._analysis.information.is_Rational:
            sheet.state(total, self._number(derivation.information))

    def _name(self, number: int, share: _Share) -> sp.Expr:
        derivation = self._derivation
        value = mp.fsum(derivation.information_shares[i] for i in share.members)
        return self._notation.measure(self._notation.symbol("I", number), lambda _: value, derivation.information)

    def _number(self, value: Real) -> sp.Float | None:
        """Return a rounded value, unless it is only that of the probe."""
        return None if self._derivation.statement.parameters else sp.Float(mp.nstr(value, _DIGITS), _DIGITS)

    def _shares(self) -> Iterator[_Share]:
        """Yield one share for all the atoms, one for each lattice, and one or more for the intervals."""
        derivation, k = self._derivation, self._derivation.index
        own = [(s, s.along(score) ** 2) for s, score in zip(derivation.strata, derivation.scores, strict=True)]
        atoms, lossless, others, pieces = [], [], [], []
        for i, stratum in enumerate(derivation.strata):
            if stratum.is_atom:
                atoms.append(i)
            elif not stratum.discrete and (branches := stratum.lossless_branches(k)):
                lossless.append(i)
                for (lo, hi, density), ratio in branches:
                    pieces.append(Piece(lo, hi, sp.Tuple(density, tidy(ratio / sp.factorial(k)))))
            else:
                others.append(i)
        if atoms:
            yield _Share(atoms, [own[i] for i in atoms])
        if lossless:
            # Neighbouring pieces with one density and one score are one integral, often over the whole line.
            joined = merged(tuple(sorted(pieces, key=lambda piece: self._probe.value(piece.lo))))
            model = replace(derivation.strata[lossless[0]], output=z, transitions={}, peaks=self._probe.peaks)
            over_noise = [(replace(model, start=lo, end=hi, weight=density), s**2) for lo, hi, (density, s) in joined]
            yield _Share(lossless, over_noise, is_over_noise=True)
        for i in others:
            yield _Share([i], [own[i]])

    def _write_share(self, name: sp.Expr, share: _Share, lead: Prose) -> sp.Expr | None:
        """Write a share from its definition to its value, and return that if it has a closed form."""
        sheet, strata = self._sheet, [self._derivation.strata[i] for i in share.members]
        is_total = name == self._notation.symbol("I")  # whose value `write` gives, in the derivation's own form
        explicit, value = self._explicit(share), None
        sheet.say("{0}{1}", lead, self._how(share, is_worked_out=explicit is not None))
        sheet.state(name, self._over_outputs(strata, self._notation.score), explicit)
        if "closed_form" in self._analysis.checks:  # else the rules have been tried, and none applies
            with sheet.optional(name):
                value = self._closed(share.integrands)
                if value is not None and explicit is not None:
                    self._write_reduction(name, share)
        if not is_total:
            sheet.state(name, self._number(self._notation.measured[name].value({})) if value is None else value)
        return value

    def _how(self, share: _Share, is_worked_out: bool) -> Prose:
        """Return the sentence that leads from the mean over the outputs to the integral that is worked out."""
        sheet, stratum = self._sheet, self._derivation.strata[share.members[0]]
        if stratum.is_atom:
            outputs = sheet.listed([equals(y, self._derivation.strata[i].output) for i in share.members])
            return sheet.prose("At {0}, the squared score is weighted by the probability:", outputs)
        if stratum.discrete:
            return sheet.prose("Over a run of discrete outputs, that is a sum:")
        has_atoms = any(other.discrete for other in self._derivation.strata)
        opening = "Where {Y} has a density, " if has_atoms else "As {Y} has a density, "
        if not is_worked_out or stratum.coordinate == y:
            return sheet.prose(opening + "that is an integral:")
        members = [self._derivation.strata[i] for i in share.members]
        if share.is_over_noise and any(len(member.points) > 1 for member in members):
            return sheet.prose(
                opening + "change variables on each piece from {y} to its preimage {z}. Written in {z}, the score has "
                "the same formula on every piece, so together they give an integral against the noise's law:"
            )
        if any(member.output != stratum.output for member in members):
            return sheet.prose(opening + "change variables from {y} to its preimage {z}:")
        return sheet.prose(opening + "integrate with {0}:", equals(y, stratum.output))

    def _over_outputs(self, strata: Sequence[Stratum], function: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        """Return the mean of the square of a `function` of the output, over some strata, in symbols."""

        def term(output: sp.Expr) -> sp.Expr:
            return function(output) ** 2 * self._notation.p(output, sp.S.Zero)

        terms, intervals = [], []
        for stratum in strata:
            if stratum.is_atom:
                terms.append(term(stratum.output))
            elif stratum.discrete:
                step = _variable_of(stratum)
                output = stratum.output.xreplace({stratum.coordinate: step})
                terms.append(Sum(term(output), (step, stratum.start, stratum.end)))
            else:
                intervals.append(Piece(stratum.lo, stratum.hi, term(y)))
        intervals.sort(key=lambda piece: self._probe.value(piece.lo))
        return sp.Add(*terms, *(Integral(f, (y, lo, hi)) for lo, hi, f in merged(tuple(intervals))))

    def _explicit(self, share: _Share) -> sp.Expr | None:
        """Return a share with the formulas put in, if that can be read and holds no further integral or root."""
        is_plain = all(is_closed(stratum.weight * f) for stratum, f in share.integrands)
        length = sum(size(stratum.weight * f) for stratum, f in share.integrands)
        if share.integrands[0][0].is_atom or not is_plain or length > 2 * READABLE:
            return None
        total = sp.Add(*(self._mean(stratum, f, share.is_over_noise) for stratum, f in share.integrands))
        return total if size(total) <= READABLE else None

    def _mean(self, stratum: Stratum, f: sp.Expr, is_over_noise: bool) -> sp.Expr:
        """Return the integral or the sum of f against a stratum's weight, which is named where it has a name."""
        if is_over_noise and self._derivation.model.affine:
            return as_written(replace(stratum, weight=self._notation.density(z)), f)
        return polished(as_written(stratum, f), self._probe).xreplace({stratum.coordinate: _variable_of(stratum)})

    def _closed(self, integrands: Sequence[tuple[Stratum, sp.Expr]]) -> sp.Expr | None:
        """Return the sum of some means in a closed form that can be read, or None."""
        strata, functions = zip(*integrands, strict=True)
        terms = [term for _, term in evaluated_parts(strata, functions, self._derivation.statement.law, self._probe)]
        if len(terms) < len(strata) or not all(map(is_closed, terms)):
            return None
        return self._sheet.readable(shortest_total(terms))

    def _write_reduction(self, name: sp.Expr, share: _Share) -> None:
        """Write a share as a combination of moments if it is one, and say to what known integrals it comes."""
        sheet, notation, (stratum, f) = self._sheet, self._notation, share.integrands[0]
        moments = self._moments(stratum, f) if len(share.integrands) == 1 else None
        if moments is None:
            if method := self._method(share.integrands):
                sheet.say("{0} So", method)
            return
        moment = notation.function("M", primes=next(self._reductions))
        powers = [(stratum, moments.base**power) for power in moments.values]
        sheet.say(
            "On these outputs the square is a polynomial in {0}. So let {1} be the "
            + ("sum" if stratum.discrete else "integral")
            + " of its {j}-th power against the same "
            + ("probabilities" if stratum.discrete else "density")
            + ". {2}",
            replace_free(moments.base, {stratum.coordinate: _variable_of(stratum)}),
            moment(notation.symbol("j")),
            self._method(powers) or sheet.prose("These moments have closed forms:"),
        )
        by_quadrature = stratum.expect([power for _, power in powers], self._probe, _DIGITS + 2)
        largest = max(map(abs, by_quadrature))
        for (j, value), (_, power), number in zip(moments.values.items(), powers, by_quadrature, strict=True):
            symbol = notation.measure(moment(j), partial(_constant, number), size=0 if value != 0 else largest)
            sheet.state(symbol, self._mean(stratum, power, share.is_over_noise), value)
        sheet.say("Hence")
        sheet.state(name, sp.factor_terms(sp.Add(*(c * moment(j) for j, c in moments.coefficients.items()))))

    def _method(self, integrands: Sequence[tuple[Stratum, sp.Expr]]) -> Prose | None:
        """Return a sentence with the substitutions and the known integrals by which the rules closed these."""
        sheet, substitutions, kinds = self._sheet, dict[sp.Expr, None](), dict[str, None]()
        for stratum, f in integrands:
            limits = stratum.start, stratum.end
            method = (
                None if stratum.discrete else method_of(f * stratum.weight, stratum.coordinate, limits, self._probe)
            )
            if method is None:
                return None
            substitutions |= dict.fromkeys(method.substitutions)
            kinds |= dict.fromkeys(method.moments)
        if not kinds:
            return None
        known = " and ".join(f"{kind}s" for kind in kinds)
        if not substitutions:
            return sheet.prose(f"The integration reduces to {known}, whose values are known.")
        changes = sheet.listed([equals(self._notation.symbol("t"), new) for new in substitutions])
        return sheet.prose(f"Substituting {{0}} leads to {known}, whose values are known.", changes)

    def _moments(self, stratum: Stratum, f: sp.Expr) -> _Moments | None:
        """Return f as a polynomial of several terms, each of which has a finite mean in closed form; or None."""
        for base, coefficients in _as_polynomial(f, stratum.coordinate):
            if not 1 < len(coefficients) <= _MAX_MOMENTS:
                continue
            if any(end is not None for end in divergences(stratum, [base**j for j in coefficients], self._probe)):
                continue
            values = {j: value for j in coefficients if (value := self._closed([(stratum, base**j)])) is not None}
            if len(values) == len(coefficients):
                return _Moments(base, coefficients, values)
        return None

    def write_coefficients(self) -> None:
        """Write 1/Δ_j = E[(g_j/j!)²] for each order above the index."""
        begin_coefficients(self._sheet)
        for order in range(self._derivation.index + 1, self._sheet.order + 1):
            with self._sheet.optional(1 / self._notation.symbol("Delta", order)):
                self._write_coefficient(order)

    def _whole_law(self, order: int) -> _Share:
        """Return the mean square of g_j/j! as one share, for a law that has one stratum."""
        (stratum,), (g,) = self._derivation.strata, self._derivation.g(order)
        return _Share([0], [(stratum, stratum.along(stratum.tidy(g) / sp.factorial(order)) ** 2)])

    def _write_coefficient(self, order: int) -> None:
        sheet = self._sheet
        left, value = measured_coefficient(sheet, order)
        if 0 < value < mp.inf:
            mean = self._over_outputs(self._derivation.strata, partial(self._notation.g, order))
            sheet.state(left, sp.Mul(1 / sp.factorial(order) ** 2, mean, evaluate=not mean.is_Add))
        exact = self._analysis.coefficient(order)
        if is_closed(exact):
            if 0 < value < mp.inf and len(self._derivation.strata) == 1:
                self._write_reduction(left, self._whole_law(order))
            sheet.state(left, exact)
        if value < mp.inf and not exact.is_Rational:
            sheet.state(left, self._number(value))
        if value:  # its working ends a paragraph
            sheet.say("The next order gives")


def begin_coefficients(sheet: Sheet) -> None:
    """Begin the section on the Fisher coefficients above the index."""
    notation, j = sheet.notation, sheet.notation.symbol("j")
    sheet.title = "Coefficients of higher order"
    sheet.say(
        "The Fisher coefficient {0} is the mean square of {1} with no signal, so {2}. At the orders above it,",
        1 / notation.symbol("Delta", j),
        notation.symbol("g", j) / sp.factorial(j),
        equals(1 / notation.symbol("Delta", sheet.derivation.index), notation.symbol("I")),
    )


def measured_coefficient(sheet: Sheet, order: int) -> tuple[sp.Expr, Real]:
    """Return the symbol 1/Δ_j, and the value by quadrature that it is given for its meaning."""
    derivation, notation = sheet.derivation, sheet.notation
    squares = [(g / sp.factorial(order)) ** 2 for g in derivation.g(order)]
    value = mp.inf
    if not derivation.diverges(squares):
        (value,) = derivation.mean([[square] for square in squares], _DIGITS + 2)
    return notation.measure(1 / notation.symbol("Delta", order), partial(_constant, value)), value


def _constant(value: Real, point: Point) -> Real:
    return value


def _variable_of(stratum: Stratum) -> sp.Symbol:
    """Return the variable in which a stratum's mean is written: its coordinate, or y on the integers themselves."""
    return y if stratum.discrete and stratum.output == stratum.coordinate else stratum.coordinate


def _as_polynomial(f: sp.Expr, x: sp.Symbol) -> Iterator[tuple[sp.Expr, dict[int, sp.Expr]]]:
    """Yield each function t of x in which f is a polynomial, with the coefficient of each power.

    The candidates are x, each function that f holds, and the reciprocal of each sum below a line. The last is what a
    Student law needs:

    >>> next(_as_polynomial(z**2 / (z**2 + 3) ** 2, z))
    (1/(z**2 + 3), {1: 1, 2: -3})
    """
    t = sp.Dummy("t")
    candidates = [(x, {x: t}), (1 / x, {x: 1 / t})]
    candidates += [(call, {call: t}) for call in sp.ordered(f.atoms(sp.Function)) if call.has(x)]
    for power in sp.ordered(f.atoms(sp.Pow)):
        if power.exp.is_negative and power.base.is_Add and power.base.has(x):
            constant, rest = power.base.as_independent(x, as_Add=True)
            factor, inner = rest.as_independent(x, as_Add=False)
            candidates.append((1 / power.base, {inner: (1 / t - constant) / factor}))
    for base, substitution in candidates:
        in_t = f.subs(substitution)
        if in_t.has(x):
            continue
        polynomial = sp.cancel(reduced(in_t)).as_poly(t)
        if polynomial is not None:
            yield base, {power: tidy(c) for (power,), c in reversed(polynomial.terms())}
