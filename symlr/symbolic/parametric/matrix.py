"""The scores S_a = ∂ log p/∂θ_a and the information matrix I_ab = E[S_a S_b], exact where a rule applies.

Each entry has two forms, E[S_a S_b] and -E[∂_a ∂_b log p], and the second is often far easier. For gamma(a, theta) the
first holds log² y, while the second is the constant ψ′(a). It fails where log p has a kink, as for the centre of a
Laplace law, so it is used only if quadrature shows the two to be equal.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations_with_replacement

import sympy as sp

from symlr.errors import InputError, IrregularChannelError, SymlrError, UndecidedError
from symlr.language.channel import Statement
from symlr.precise.context import NoConvergenceError, Real, mp
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.tidy import size, tidy
from symlr.symbolic.channel.cases import Shown, as_expression, simplest
from symlr.symbolic.channel.density import NotADensityError
from symlr.symbolic.closed.summation import closed_sum
from symlr.symbolic.fisher.checks import Check
from symlr.symbolic.fisher.conditions import divergence_conditions
from symlr.symbolic.fisher.derivation import CHECKED_DIGITS, Derivation, Mean, NoSignalError
from symlr.symbolic.fisher.parameters import Checked, first_checked
from symlr.symbolic.fisher.regime import TOLERANCE, Regime, substituted
from symlr.symbolic.fisher.witnesses import Witnesses
from symlr.symbolic.limits import deadline
from symlr.symbolic.parametric.constants import normalised, require_densities
from symlr.symbolic.parametric.direction import along_axis, along_direction
from symlr.symbolic.probe import Probe

Pair = tuple[int, int]  # the row and the column of an entry, on or above the diagonal

_OTHER_DIGITS = 12  # of the quadrature at values other than the probe's
_ZERO = 1e-14  # a correlation of two scores that is this small, at the probe and far from it, is zero
_UNBALANCED = 1e6  # a ratio between two terms of cᵀ I c, past which the checks see little of the smaller
_CLOSING_SECONDS = 3  # for each form of each entry; the rules that succeed take a tenth of that
_WORTH_TIDYING = 60  # operations in an entry; a longer one does not get shorter over one denominator
_MAX_ORDER = 2  # an index above 1 only shows that every score is zero


class Moments:
    """The scores of one derivation, and their means and products by quadrature at its probe."""

    def __init__(self, derivation: Derivation, direction: Sequence[sp.Symbol], digits: int) -> None:
        self.derivation, self.direction = derivation, direction
        self.pairs: list[Pair] = list(combinations_with_replacement(range(len(direction)), 2))
        self.scores = [self._along_axis(c) for c in direction]  # S_a on each stratum
        functions = [*map(self.product, self.pairs), *self.scores]
        by_stratum = derivation.shares(list(zip(*functions, strict=True)), digits)
        by_function = list(zip(*by_stratum, strict=True))
        self.shares = dict(zip(self.pairs, by_function, strict=False))  # each stratum's share of an entry
        self.entries = {pair: mp.fsum(shares) for pair, shares in self.shares.items()}
        self.means = [mp.fsum(shares) for shares in by_function[len(self.pairs) :]]

    def _along_axis(self, axis: sp.Symbol) -> list[sp.Expr]:
        """Return the coefficient of one c_a in the channel's score, Σ c_a S_a."""
        unit = {c: sp.Integer(c == axis) for c in self.direction}
        pairs = zip(self.derivation.strata, self.derivation.g(1), strict=True)
        return [stratum.tidy(replace_free(score, unit)) for stratum, score in pairs]

    def product(self, pair: Pair) -> list[sp.Expr]:
        """Return S_a S_b on each stratum."""
        a, b = pair
        return [left * right for left, right in zip(self.scores[a], self.scores[b], strict=True)]

    def scale(self, pair: Pair) -> Real:
        """Return √(I_aa I_bb), which bounds an entry in any units, and against which its error is judged."""
        a, b = pair
        return mp.sqrt(self.entries[a, a] * self.entries[b, b]) or mp.one

    def error(self, pair: Pair, value: Real) -> Real:
        """Return how far a value is from an entry, on that scale."""
        return abs(value - self.entries[pair]) / self.scale(pair)


class MatrixDerivation:
    """The information matrix of a law in the parameters `wrt`, some of which may have `values`.

    Attributes
    ----------
    free, assumptions
        The parameters with no value, and what is known of them beyond their signs.
    moments
        The scores on each stratum, and the matrix in numbers at the probe.
    scores
        Each S_a as a function of y.
    matrix
        The exact matrix. An entry that no rule closes is an integral or a sum.
    infinite_when
        The values of the free parameters at which an entry is infinite.
    """

    def __init__(self, law: Statement, wrt: Sequence[sp.Symbol], values: Mapping[sp.Symbol, sp.Expr]) -> None:
        self.law, self.wrt, self.values = normalised(law, wrt, values), wrt, values
        channel, self._direction = along_direction(self.law, wrt, values)
        self.derivation, self.checks, failed = self._checked(channel)
        self.probe = self.derivation.probe
        self.free = [symbol for symbol in self.derivation.typed.parameters if symbol not in self._direction]
        self.assumptions = [c for c in self.derivation.typed.constraints if not c.has(*self._direction)]
        self.moments = Moments(self.derivation, self._direction, CHECKED_DIGITS)
        self.scores = [self._in_y(score) for score in self.moments.scores]
        self.infinite_when: list[sp.Basic | str] = []
        self._others: list[Moments] = []
        if self.derivation.index == 1:
            self._check_scores()
        if self.free:
            self._derive_elsewhere(failed)

        self._residuals: list[Real] = []
        self.matrix = sp.zeros(len(wrt))
        for a, b in self.moments.pairs:
            self.matrix[a, b] = self.matrix[b, a] = self._entry((a, b))
        if self._residuals:
            self.checks["closed_form"] = Check.within(max(self._residuals), TOLERANCE)

    def where_infinite(self) -> sp.Basic:
        """Return `infinite_when` as one condition, which code must test: a formula runs on past its divergence."""
        for when in self.infinite_when:
            if isinstance(when, str):
                raise InputError(f"The information is infinite when {when}. Assume a range in which it is finite.")
        return sp.Or(*self.infinite_when)

    def _checked(self, channel: Statement) -> Checked:
        """Derive the channel. If it is irregular, name a parameter that makes it so."""
        try:
            return first_checked(channel, _MAX_ORDER)
        except NotADensityError:
            require_densities(self.law, self.values)  # which says the same without the signal that moves them
            raise
        except IrregularChannelError:
            for parameter in self.wrt:
                self._require_regular(parameter)
            raise

    def _require_regular(self, parameter: sp.Symbol) -> None:
        try:
            first_checked(along_axis(self.law, parameter, self.values), _MAX_ORDER)
        except NoSignalError:  # its score is zero, which only makes the matrix singular
            if len(self.wrt) == 1:
                raise InputError(f"The law does not depend on {parameter}, so that is not identified.") from None
        except IrregularChannelError as error:
            advice = f" Leave {parameter} out of wrt." if len(self.wrt) > 1 else ""
            raise IrregularChannelError(
                f"{parameter} is not a regular parameter, as {parameter} + w in its place shows. {error}{advice}"
            ) from None

    def _in_y(self, functions: Sequence[sp.Expr]) -> Shown:
        return simplest(self.derivation.cases(list(map(self._with_sums_closed, functions))), self.probe)

    def _with_sums_closed(self, formula: sp.Expr) -> sp.Expr:
        """Evaluate the sums in the probability of an atom, such as the tail that min(poisson(m), 3) gathers at 3."""
        closed = {}
        for total in formula.atoms(sp.Sum):
            if len(total.limits) == 1 and total.free_symbols <= set(self.probe.values):
                n, first, last = total.limits[0]
                closed[total] = closed_sum(total.function, n, first, last, self.probe)
        if not closed or None in closed.values():
            return formula
        return tidy(formula.xreplace(closed))

    def _check_scores(self) -> None:
        """Test each score by itself. The derivation's own checks saw only the sum Σ c_a S_a."""
        moments, c = self.moments, [self.probe.value(component) for component in self._direction]
        quadratic = mp.fsum(c[a] * c[b] * entry * (1 + (a != b)) for (a, b), entry in moments.entries.items())
        sizes = [c[a] ** 2 * moments.entries[a, a] for a in range(len(c)) if moments.entries[a, a]]
        means = [abs(mean) / mp.sqrt(moments.scale((a, a))) for a, mean in enumerate(moments.means)]
        self.checks["zero_mean"] = Check.within(max(means), TOLERANCE)
        self.checks["direction"] = Check.within((quadratic - self.derivation.information) / max(sizes), TOLERANCE)
        if failed := [name for name, check in self.checks.items() if not check.passed]:
            raise UndecidedError(f"The scores failed their checks ({', '.join(failed)}), so they are not returned.")

        derivation = self.derivation
        if max(sizes) > _UNBALANCED * min(sizes):
            derivation = self._balanced()
            self.checks |= derivation.check()
        self.checks["formula"] = Witnesses(derivation, 1).check_formula(self._summed_score, "A score's formula")

    @cached_property
    def _summed_score(self) -> sp.Expr:
        """Σ c_a S_a, from the formulas as they are handed over."""
        return sp.Add(*(c * as_expression(score) for c, score in zip(self._direction, self.scores, strict=True)))

    def _balanced(self) -> Derivation:
        """Return the derivation along the direction in which every parameter moves by about its standard error."""
        values = dict(self.probe.values)
        for a, c in enumerate(self._direction):
            values[c] *= sp.Integer(2) ** -(mp.mag(self.moments.scale((a, a))) // 2)
        return Derivation(self.derivation.typed, Probe(values), 1)

    def _derive_elsewhere(self, failed: Sequence[Mapping[sp.Symbol, sp.Expr]]) -> None:
        """Derive again at far values of the free parameters, where each formula must hold too."""
        self.infinite_when = divergence_conditions(self.derivation, self.derivation.scores)
        score = self._summed_score if self.derivation.index == 1 else as_expression(self._in_y(self.derivation.scores))
        for other in Regime(self.derivation, score, failed, bool(self.infinite_when)).others:
            with suppress(NoConvergenceError):  # the point is beyond quadrature, so it is no evidence
                if not other.diverges([score**2 for score in other.scores]):
                    self._others.append(Moments(other, self._direction, _OTHER_DIGITS))

    def _entry(self, pair: Pair) -> sp.Expr:
        """Return the shortest form of an entry that holds at every probe, and a closed one if there is any."""
        if self._vanishes(pair):
            return sp.S.Zero
        forms = []
        for formula in map(_with_powers_joined, self._forms(pair)):
            errors = [self._error(pair, formula, moments) for moments in (self.moments, *self._others)]
            if all(error <= TOLERANCE for error in errors):
                self._residuals += errors
                if is_closed(formula):
                    return formula
                forms.append(formula)
        written = self.derivation.written_mean(self.moments.product(pair)).total
        return min([*forms, polished(written, self.probe)], key=size)

    def _vanishes(self, pair: Pair) -> bool:
        at_probe = self.moments.error(pair, 0) < _ZERO
        return at_probe and all(other.error(pair, 0) < 10.0**-_OTHER_DIGITS for other in self._others)

    def _forms(self, pair: Pair) -> Iterator[sp.Expr]:
        """Yield the entry by its second derivative and by its product of scores, where a rule evaluates part of it."""
        routes = [self._by_curvature, self._by_product]
        if any(stratum.is_atom for stratum in self.derivation.strata):  # the second derivative of log P is long
            routes.reverse()
        for route in routes:
            yield from route(pair)

    def _by_curvature(self, pair: Pair) -> Iterator[sp.Expr]:
        if pair in self._curvatures and (mean := self._exact_mean(pair, *self._curvatures[pair])).check:
            yield polished(mean.total, self.probe)

    def _by_product(self, pair: Pair) -> Iterator[sp.Expr]:
        # An atom's share is left as ∂_a P ∂_b P / P. Over one denominator, those of a quantiser fill pages.
        functions, shares = self.moments.product(pair), list(self.moments.shares[pair])
        on_atoms = []
        for i, stratum in enumerate(self.derivation.strata):
            if stratum.is_atom:
                slopes = [stratum.weight * stratum.along(self.moments.scores[a][i]) for a in pair]
                first, second, mass = (self._with_sums_closed(tidy(factor)) for factor in (*slopes, stratum.weight))
                on_atoms.append(first * second / mass)
                functions[i], shares[i] = sp.S.Zero, mp.zero
        mean = self._exact_mean(pair, functions, shares)
        if mean.check:  # else nothing was evaluated, and the entry is as its definition writes it
            total = sp.Add(*on_atoms, mean.total)
            if size(total) <= _WORTH_TIDYING and not total.has(sp.erf, sp.erfc):  # textbooks leave φ²/Φ as a term
                total = tidy(total)
            yield polished(total, self.probe)

    def _exact_mean(self, pair: Pair, functions: Sequence[sp.Expr], shares: Sequence[Real]) -> Mean:
        with deadline.time_limit(_CLOSING_SECONDS, "seeking a closed form"):
            return self.derivation.exact_mean(functions, shares, scale=self.moments.scale(pair))

    @staticmethod
    def _error(pair: Pair, formula: sp.Expr, moments: Moments) -> Real:
        """Return the error of a formula for an entry, at the probe of these moments."""
        derivation = moments.derivation
        value = substituted(formula, derivation.probe) if is_closed(formula) else derivation.evaluate(formula)
        return moments.error(pair, value)

    @cached_property
    def _curvatures(self) -> dict[Pair, tuple[list[sp.Expr], Sequence[Real]]]:
        """-∂_a ∂_b log p on each stratum with its shares by quadrature, for each entry of which it is the mean."""
        derivation, pairs = self.derivation, self.moments.pairs
        # With an integral in p nothing would close, and with atoms alone the product is closed already.
        if derivation.holds_quadrature or all(stratum.is_atom for stratum in derivation.strata):
            return {}
        try:
            second = list(zip(derivation.strata, derivation.g(2), strict=True))  # Σ c_a c_b ∂_a ∂_b log p
            functions = [[stratum.tidy(-self._coefficient(g, pair)) for stratum, g in second] for pair in pairs]
            finite = {pair: f for pair, f in zip(pairs, functions, strict=True) if not derivation.diverges(f)}
            by_stratum = derivation.shares(list(zip(*finite.values(), strict=True))) if finite else []
        except SymlrError:  # a kink, or a pole too strong for quadrature
            return {}
        shares = dict(zip(finite, zip(*by_stratum, strict=True), strict=True))
        right = [pair for pair in finite if self.moments.error(pair, mp.fsum(shares[pair])) < TOLERANCE]
        return {pair: (finite[pair], shares[pair]) for pair in right}

    def _coefficient(self, quadratic: sp.Expr, pair: Pair) -> sp.Expr:
        """Return H_ab from cᵀ H c, as a quarter of its difference between c = e_a + e_b and c = e_a - e_b."""
        a, b = pair

        def at(on_b: int) -> sp.Expr:
            point = dict.fromkeys(self._direction, sp.S.Zero) | {self._direction[b]: sp.Integer(on_b)}
            return replace_free(quadratic, point | {self._direction[a]: sp.S.One})

        return at(1) if a == b else (at(1) - at(-1)) / 4


def _with_powers_joined(formula: sp.Expr) -> sp.Expr:
    """Cancel the powers that a change of parameters leaves, as in mu**a/(a**a (mu/a)**a), if that is shorter.

    Logarithms are expanded likewise, as log(c**(1/s)) is where a lognormal law is censored.
    """
    logarithms = {call: sp.expand_log(call) for call in formula.atoms(sp.log)}
    formula = min(formula, formula.xreplace(logarithms), key=size)
    powers = [power for power in formula.atoms(sp.Pow) if power.base.is_Mul and not power.exp.is_Number]
    split = {}
    for power in powers:
        factors = [factor.as_base_exp() for factor in power.base.args]
        if all(base.is_positive or (base.is_real and exponent.is_even) for base, exponent in factors):
            split[power] = sp.Mul(*(abs(base) ** (exponent * power.exp) for base, exponent in factors))
    return min(formula, sp.powsimp(formula.xreplace(split), combine="exp"), key=size) if split else formula
