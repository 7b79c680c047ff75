"""Find the index, the score and the information of a channel, and refuse a channel that has none.

Let g_n(y) be the n-th derivative of log p(y|w) in w at w = 0. The index k is the first n at which g_n is not zero, the
score is S = g_k/k!, and the information is E[S(Y)²] with no signal. For abs(z + w) with standard normal noise,
p(y|w) = 2 φ(y) exp(-w²/2) cosh(wy) on y > 0. So g_1 = 0 and g_2 = y² - 1: the index is 2, S = (y² - 1)/2, and the
information is 1/2.

Two terms are used throughout.

- A *stratum* (`channel/strata.py`) is a part of the law of Y with no signal: an interval, an atom or a lattice of
  atoms, on which each g_n has one formula. A function of Y is therefore a list, with one expression for each stratum.
- The *probe* (`probe.py`) gives each free parameter a sample value. Formulas keep the parameters as symbols, while
  every number and every sign is taken at the probe. `regime.py` then tests the formulas at other values.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import sympy as sp

from symlr.errors import IrregularChannelError, UndecidedError
from symlr.language.channel import Statement
from symlr.language.symbols import w, y
from symlr.precise.context import DIGITS, Real, mp
from symlr.precise.nodes import MarginalNode
from symlr.precise.quadrature import integrate
from symlr.precise.series import add_up
from symlr.symbolic.algebra.implicit import PreimageSum
from symlr.symbolic.algebra.tidy import reduced
from symlr.symbolic.channel.build import ChannelModel, build_model
from symlr.symbolic.channel.density import NotADensityError
from symlr.symbolic.channel.law import Atom, Cases
from symlr.symbolic.channel.outcomes import runs_of
from symlr.symbolic.channel.strata import Stratum
from symlr.symbolic.channel.taylor import TINY, NotDifferentiableError
from symlr.symbolic.compound.combining import combined
from symlr.symbolic.compound.model import compound_model
from symlr.symbolic.fisher.checks import Check, Hellinger, InfiniteInformationError, divergences
from symlr.symbolic.fisher.extrapolation import extrapolated_checks
from symlr.symbolic.fisher.information import as_written, evaluated_parts, shortest_total, standard_peaks
from symlr.symbolic.limits import deadline
from symlr.symbolic.maps.lattice import Lattice
from symlr.symbolic.maps.limits import limit
from symlr.symbolic.maps.smooth import Piece, cut
from symlr.symbolic.probe import Probe

CHECKED_DIGITS = 18  # of the quadratures against which formulas are checked
_TOLERANCE = 1e-12  # relative, between a number and its value by another route
_CLOSING_SHARE = 0.7  # of the time left that goes to seeking a closed form; the checks need the rest
_COARSE_STEP = 0.9  # of the quadrature rule whose nodes serve as points across a stratum
_HEAVIEST = 6  # of those nodes, at which a g_n must vanish to count as zero
_SAME_SCORE, _SAME_MASS = 1e-10, 1e-11  # differences that a quadrature to 14 digits, or a root, can account for
_WEAK_SIGNAL = sp.Rational(1, 1024)  # at which a likelihood must still have mass 1; small, to stay in its domain


class NoSignalError(IrregularChannelError):
    """The law of Y is the same for every w."""


class Mean(NamedTuple):
    """An expectation with no signal, as an exact expression. Each stratum has a share of it."""

    evaluated: sp.Expr  # the shares that some rule simplified
    rest: dict[int, sp.Expr]  # the other shares as integrals and sums, by stratum
    check: Check | None  # of the evaluated shares against quadrature
    on_atoms: Sequence[sp.Expr] = ()  # those of the evaluated shares that atoms and lattices have

    @property
    def total(self) -> sp.Expr:
        """The whole expectation."""
        return sp.Add(self.evaluated, *self.rest.values())


class Derivation:
    """The Fisher quantities of a channel. Its formulas hold the free parameters; its numbers are the probe's.

    Creating one finds the index, up to `max_order`, and the score. `check` then tests them.

    Attributes
    ----------
    typed, statement
        The channel as it was given, and with its noises combined into as few as possible.
    model, strata
        p(y|w), and the law of Y with no signal.
    index
        The first order k at which g_k is not zero.
    vanishing
        For each order below the index, whether it was found to be zero by "proof" or is "numerical".
    scores, scores_in_y
        The score on each stratum: in the stratum's own coordinate, which suits quadrature, and in y.
    has_fourth_moment
        Whether E[S⁴] is finite, as the predictions assume.
    hellinger
        The comparison of p(y|w) with p(y|0) that checks the score without differentiating.
    """

    def __init__(self, statement: Statement, probe: Probe, max_order: int) -> None:
        self.typed = statement
        self.statement = statement = combined(statement)
        self._build = compound_model if statement.is_compound else build_model
        self.model = self._build(statement, probe)
        self.probe = probe = self.model.probe  # the same values, and where the law has its mass
        self.strata = self.model.strata
        self.hellinger = Hellinger(self.model)
        if not self.strata:
            raise NotADensityError("At w = 0 the channel has no probability anywhere.")
        if statement.formula is None and not statement.law.name:  # a likelihood that was typed as a formula
            self._require_normalised()

        self._orders: dict[int, list[sp.Expr]] = {}  # the g_n found so far
        self.index, self.vanishing = self._find_index(max_order)
        leading = zip(self.strata, self._orders[self.index], strict=True)
        self.scores = [stratum.tidy(g / sp.factorial(self.index)) for stratum, g in leading]
        self.has_fourth_moment = self._checked_tails()
        self._require_no_rough_point(self.index)
        self.scores_in_y = [s.in_y(score, probe) for s, score in zip(self.strata, self.scores, strict=True)]

    @property
    def holds_integrals(self) -> bool:
        """Whether p(y|w) holds an integral over a noise. Numbers then come from doubles, unless more are asked for."""
        return self.statement.is_compound and sp.Tuple(*self.model.law_at(TINY).cases.formulas).has(MarginalNode)

    @property
    def holds_quadrature(self) -> bool:
        """Whether p(y|w) holds any integral or sum at all."""
        return sp.Tuple(*self.model.law_at(TINY).cases.formulas).has(sp.Integral, sp.Sum, PreimageSum)

    def g(self, order: int) -> list[sp.Expr]:
        """Return g_n on each stratum, in its coordinate."""
        if order not in self._orders:
            for lower in range(self.index + 1, order + 1):  # up to the index, the Hellinger check sees both sides
                self._require_two_sided(lower)
            self._orders[order] = [self._g_or_zero(stratum, order) for stratum in self.strata]
        return self._orders[order]

    def cases(self, functions: Sequence[sp.Expr]) -> Cases:
        """Return one function per stratum as a function of y."""
        return as_cases(self.strata, [s.in_y(f, self.probe) for s, f in zip(self.strata, functions, strict=True)])

    def shares(self, functions: Sequence[Sequence[sp.Expr]], digits: int = CHECKED_DIGITS) -> list[list[Real]]:
        """Return each stratum's share of some expectations with no signal, given a list of functions for each."""
        with mp.workdps(max(DIGITS, digits + 6)):
            return [s.expect(f, self.probe, digits) for s, f in zip(self.strata, functions, strict=True)]

    def mean(self, functions: Sequence[Sequence[sp.Expr]], digits: int = CHECKED_DIGITS) -> list[Real]:
        """Return some expectations with no signal by quadrature, given a list of functions for each stratum."""
        with mp.workdps(max(DIGITS, digits + 6)):
            return [mp.fsum(column) for column in zip(*self.shares(functions, digits), strict=True)]

    def diverges(self, functions: Sequence[sp.Expr], probe: Probe | None = None) -> bool:
        """Whether the expectation of a function, given per stratum, is infinite."""
        pairs = zip(self.strata, functions, strict=True)
        return any(divergences(s, [f], probe or self.probe)[0] is not None for s, f in pairs)

    def exact_mean(
        self, functions: Sequence[sp.Expr], shares: Sequence[Real], index: int | None = None, scale: Real = None
    ) -> Mean:
        """Return the expectation of a function as an exact expression, given each stratum's share by quadrature.

        Running out of time, or a closed form that disagrees with the numbers, yields the integral as it stands. Give
        the `index` if the function is the squared score, for which `evaluated_parts` has a further route. Give a
        `scale` against which to judge errors if the function changes sign, so that a share may be zero.
        """
        scale = scale or mp.fsum(shares, absolute=True) or 1
        terms, on_atoms, residuals = [], [], []
        unclosed = dict(enumerate(self.strata))
        with (
            suppress(UndecidedError),
            deadline.time_limit(_CLOSING_SHARE * deadline.remaining(), "seeking a closed form"),
        ):
            for covered, term in evaluated_parts(self.strata, functions, self.statement.law, self.probe, index):
                residual = abs(self.evaluate(term) - mp.fsum(shares[i] for i in covered)) / scale
                if residual < _TOLERANCE:
                    terms.append(term)
                    if self.strata[covered[0]].discrete:
                        on_atoms.append(term)
                    residuals.append(residual)
                    unclosed = {i: stratum for i, stratum in unclosed.items() if i not in covered}
            terms = [shortest_total(terms)]
        rest = {i: as_written(stratum, functions[i]) for i, stratum in unclosed.items()}
        check = Check.within(max(residuals), _TOLERANCE) if residuals else None
        return Mean(sp.Add(*terms), rest, check, on_atoms)

    def written_mean(self, functions: Sequence[sp.Expr]) -> Mean:
        """Return an expectation with nothing evaluated."""
        return Mean(sp.S.Zero, dict(enumerate(map(as_written, self.strata, functions))), None)

    def evaluate(self, constant: sp.Expr) -> Real:
        """Return a constant that may hold integrals or sums over the strata."""
        peaks, sum_peaks = list(self.probe.peaks), list(self.probe.sum_peaks)
        for stratum in self.strata:
            (sum_peaks if stratum.discrete else peaks).extend(stratum.peaks)
            if constant.has(sp.Integral):
                peaks += standard_peaks(stratum, self.probe)
        scope = self.probe.with_mass(peaks, sum_peaks)
        with mp.workdps(15 if constant.has(sp.Integral) else DIGITS):
            return scope.function([constant])()[0]

    def _find_index(self, max_order: int) -> tuple[int, dict[int, str]]:
        """Return the first order at which g_n is not zero, and how each order below it was found to vanish."""
        vanishing: dict[int, str] = {}
        for order in range(1, max_order + 1):
            self._orders[order] = [self._g_or_zero(stratum, order) for stratum in self.strata]
            if any(g != 0 for g in self._orders[order]):
                return order, vanishing
            is_proved = all(reduced(stratum.g(order)) == 0 for stratum in self.strata)
            vanishing[order] = "proof" if is_proved else "numerical"
            if order == 1:  # a moving edge outweighs every order, so there is no need to try them all
                self._require_no_rough_point(1, has_score=False)

        # No order has a score. Name the cause: a moving edge, a kink in w, no dependence on w, or too low a limit.
        self._require_no_rough_point(max_order, has_score=False)
        for order in range(1, max_order + 1):
            self._require_two_sided(order)
        # A sum over infinitely many branches, as for mod(100*z + w, 1), can depend on w by less than the test sees.
        unbounded_sum = self.model.noise and self.probe.sum_peaks and not self.model.noise.breaks
        if not unbounded_sum and self.hellinger.ignores_signal():
            raise NoSignalError("The law of Y does not depend on w, so no order carries information.")
        raise UndecidedError(f"Every order up to {max_order} vanishes. Raise max_order if the index may be higher.")

    def _g_or_zero(self, stratum: Stratum, order: int) -> sp.Expr:
        """Return g_n on a stratum, or a plain zero if it vanishes at points across the stratum.

        Algebra may miss that a formula is zero. The evaluator raises its precision as long as the terms cancel.
        """
        g = stratum.g(order)
        if g == 0:
            return g
        numerator = sp.Mul(*(factor for factor in sp.Mul.make_args(g) if not factor.as_base_exp()[1].is_negative))
        function = self.probe.function([stratum.along(numerator)], stratum.coordinate)
        nodes = stratum.nodes(self.probe, step=_COARSE_STEP)
        heaviest = sorted(nodes, key=lambda node: -node[1])[:_HEAVIEST]
        return g if any(function(node)[0] for node, _ in heaviest) else sp.S.Zero

    @cached_property
    def _below(self) -> ChannelModel:
        """The channel analysed for w just below zero; `model` is for w just above."""
        return self._build(self.statement, self.probe, side=-1)

    def _require_two_sided(self, order: int) -> None:
        """Refuse a channel whose g_n is not the same from the two sides of w = 0, such as z + abs(w)."""
        if self.model.smooth:
            return
        probe, strata_below = self.probe, self._below.strata
        formulas_below = [s.in_y(s.g(order), probe) for s in strata_below]
        for stratum in self.strata:
            above = stratum.in_y(stratum.g(order), probe)
            # The two sides may be cut into different strata, so they are compared as functions of y.
            alike = [
                (s, f) for s, f in zip(strata_below, formulas_below, strict=True) if s.discrete == stratum.discrete
            ]
            below = as_cases(*zip(*alike, strict=True)).piecewise() if alike else sp.S.Zero
            both = probe.function([above, below], y)
            for node, _ in stratum.nodes(probe, step=_COARSE_STEP):
                a, b = both(probe.at(stratum.output, stratum.coordinate, node))
                if abs(a - b) > _SAME_SCORE * (abs(a) + abs(b)):
                    shown = f"{mp.nstr(a, 6)} and {mp.nstr(b, 6)} at one y"
                    if len(alike) == 1:
                        shown = f"{above} and {alike[0][1]}"
                    raise NotDifferentiableError(order, f"its one-sided derivatives are {shown}")

    def _require_no_rough_point(self, order: int, has_score: bool = True) -> None:
        """Refuse a channel in which a moving edge or a new atom tells more about w than a score of this order can.

        A score of order k gives a squared Hellinger distance of the size w^(2k). Under uniform noise, the edges of
        z + w alone give one of the size |w|, which no derivative of the density shows.
        """
        if (found := self.hellinger.rough_point(order)) is None:
            return
        point, exponent, kind = found
        place, power = mp.nstr(mp.chop(point, 1e-15), 6), mp.nstr(exponent, 3).removesuffix(".0")
        if kind == "edge":
            cause = f"The support, or a point where the density is not smooth, moves with w at y = {place}"
        else:
            cause = f"The value y = {place} is impossible at w = 0 but not beside it"
        if has_score and exponent > 2:
            verdict = f"where a score of order {order} would need it to vanish faster than |w|**{2 * order}"
        elif has_score and exponent >= 2 * order:
            verdict = "which no score accounts for"
        else:
            verdict = "so the information is infinite"
        raise IrregularChannelError(f"{cause}. There the squared Hellinger distance scales as |w|**{power}, {verdict}.")

    def _require_normalised(self) -> None:
        """Refuse a likelihood whose mass is not 1, with no signal or with a weak one."""
        law = self.statement.law
        for signal in (sp.S.Zero, _WEAK_SIGNAL):
            there = self.probe.extended({w: signal})
            if signal == 0:
                if self.diverges([sp.S.One] * len(self.strata)):
                    raise NotADensityError("The likelihood has infinite mass. Correct it, or give its support.")
                (total,) = self.mean([[sp.S.One]] * len(self.strata), 14)
            elif law.discrete:
                total = mp.fsum(
                    add_up(there.function([mass], y), there.value(lo), there.value(hi), there.sum_peaks)[0][0]
                    for lo, hi, mass in runs_of(law)
                )
            else:
                lo, *breaks, hi = sorted({there.value(e) for e in (law.lo, law.hi, *self.model.law_at(signal).breaks)})
                (total,) = integrate(there.function([law.density], y), lo, hi, there.peaks, 14, breaks)
            if not abs(total - 1) < _SAME_MASS:
                raise NotADensityError(
                    f"The likelihood has total mass {mp.nstr(total, 13)} at w = {signal}, not 1. It must be "
                    "normalised for every w; check also its support and discrete."
                )

    def _checked_tails(self) -> bool:
        """Refuse a score whose square has no mean, and return whether its fourth power has one."""
        has_fourth_moment = True
        for stratum, score in zip(self.strata, self.scores, strict=True):
            # For each power, the end of the stratum at which its mean diverges, or None.
            second, fourth = divergences(stratum, [score**2, score**4], self.probe)
            if second is not None:
                inwards = 1 if second == stratum.start else -1
                place = limit(stratum.output, stratum.coordinate, second, inwards, self.probe)
                raise InfiniteInformationError(
                    f"The information is infinite: the mean of the squared score of order {self.index} "
                    f"diverges at y = {place}."
                )
            has_fourth_moment &= fourth is None
        return has_fourth_moment

    @cached_property
    def broken_assumption(self) -> str | None:
        """Why the score is too wild for the predictions, if it is."""
        if not self.has_fourth_moment:
            return "The score has no finite fourth moment"
        for stratum, score in zip(self.strata, self.scores_in_y, strict=True):
            if not stratum.discrete and (place := self.hellinger.reachable_pole(stratum, score)) is not None:
                return f"The score has a pole at y = {place}, onto which the signal moves probability"
        return None

    @cached_property
    def _moments(self) -> list[list[Real]]:
        """Each stratum's share of E[1], E[S] and E[S²]."""
        return self.shares([[sp.S.One, s, s**2] for s in self.scores])

    @property
    def information_shares(self) -> list[Real]:
        """Each stratum's share of the information, by quadrature."""
        return [square for _, _, square in self._moments]

    @cached_property
    def information(self) -> Real:
        """The information, by quadrature."""
        return mp.fsum(self.information_shares)

    def check(self) -> dict[str, Check]:
        """Test the score by routes that take no derivative, and raise if it fails.

        The strata must have mass 1, and the score mean 0. Their density must be p(y|0), and the score must be the limit
        of 2 (√(p(y|w)/p(y|0)) - 1)/w^k.
        """
        mass, mean, _ = map(mp.fsum, zip(*self._moments, strict=True))
        if not 0 < self.information < mp.inf:
            raise UndecidedError(f"The score of order {self.index} cannot be evaluated at every output.")
        compare = partial(extrapolated_checks, self.model) if self.holds_integrals else self.hellinger.bulk
        hellinger, density = compare(self.index, self.scores_in_y, self.information)
        checks = {
            "mass": Check.within(mass - 1, _TOLERANCE),
            "zero_mean": Check.within(mean / mp.sqrt(self.information), _TOLERANCE),
            "density": density,
            "hellinger": hellinger,
        }
        if failed := [name for name, check in checks.items() if not check.passed]:
            for order in range(1, self.index + 1):
                self._require_two_sided(order)
            residuals = ", ".join(f"{name} by {checks[name].residual:.2g}" for name in failed)
            raise UndecidedError(
                f"The score of order {self.index} failed its checks ({residuals}), so it is not returned."
            )
        return checks


def as_cases(strata: Sequence[Stratum], formulas: Sequence[sp.Expr]) -> Cases:
    """Pair each stratum's range of y with a formula in y."""
    pieces: list[Piece] = []
    atoms, lattices = [], []
    for s, formula in zip(strata, formulas, strict=True):
        if s.is_atom:
            atoms.append(Atom(s.lo, formula))
        elif s.discrete:
            index = s.preimages.get(s.coordinate, y)
            lattices.append(Lattice(index, s.start, s.end, s.output, s.coordinate, formula, s.limit))
        else:
            pieces += cut(Piece(s.lo, s.hi, formula), list(s.cuts))
    return Cases(tuple(pieces), tuple(atoms), tuple(lattices))
