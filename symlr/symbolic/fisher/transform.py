"""The index and the information of an entrywise transform f(Y), from its moments with no signal.

Let r_l be the l-th derivative of p(y|w) in w at w = 0, over p(y|0). A weak signal moves the mean of f by gain · w^l,
where l, the transform's own index, is the least order at which gain = E[f r_l]/l! is not zero. Its information is

    gain² / Var f.

These are equations (F.10) and (F.11) of Mergny et al., whose printed ratio is inverted. Under z + w with normal noise,
f = y² has the mean 1 + w² and the variance 2. So its index is 2, and its information 1/2.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError, SymlrError, UndecidedError
from symlr.language.symbols import y
from symlr.precise.context import Real, mp
from symlr.symbolic.algebra.implicit import is_closed, replace_free
from symlr.symbolic.algebra.polish import polished
from symlr.symbolic.algebra.tidy import size, tidy
from symlr.symbolic.fisher.checks import divergences
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.integrands import TYPED, Integrands, ratio_term
from symlr.symbolic.fisher.kinks import delta_share
from symlr.symbolic.fisher.means import Averager, Case, DivergentMeanError, by_cases
from symlr.symbolic.fisher.regime import TOLERANCE

_HIGHER_ORDERS = 6  # past the channel's index, among which a transform's own is sought
_DIGITS = 13  # of each quadrature, which leaves two digits in hand below `_ZERO`
_ZERO = 1e-11  # a correlation with f below this is taken to vanish
_UNCANCELLED = 1e-6  # of the mean of its integrand's modulus: a gain above this is no error of the quadrature
_ROUNDING = 1e-18  # a standard deviation below this share of the mean is the working precision's


class NoIndexError(UndecidedError):
    """The mean of a transform does not vary with w, at any order that was tried."""


class TransformMoments:
    """The mean, variance and gains of f(Y), by quadrature. A mean or a variance that is not finite is None."""

    def __init__(self, derivation: Derivation, transform: sp.Expr) -> None:
        self._derivation, self.transform = derivation, transform
        self._integrands = integrands = Integrands(derivation, transform)
        _, typical = max(integrands.values(integrands.functions(TYPED)), key=lambda pair: pair[0])
        ends = [divergences(part, [f, f**2, f**4], derivation.probe) for _, part, f in integrands.parts]
        has_mean, has_variance, has_fourth = (all(end is None for end in column) for column in zip(*ends, strict=True))
        self.has_fourth_moment = has_mean and has_variance and has_fourth
        self.mean = self.variance = self._first_gain = None
        if has_mean and not has_variance:
            (self.mean,) = self._expect(TYPED)
        elif has_mean:
            # About a typical value, so that an offset in f does not cancel in the variance.
            centred = TYPED - sp.Float(typical, mp.dps)
            score = ratio_term(derivation.index, derivation.index)
            shift, square, self._first_gain = self._expect(centred, centred**2, centred * score)
            self.mean, self.variance = +typical + shift, square - shift**2
            if self.variance <= _ZERO * square + (_ROUNDING * self.mean) ** 2:
                raise InputError(f"The transform {transform} takes one value on all of the channel's outputs.")

    def _expect(self, *terms: sp.Expr) -> list[Real]:
        by_part = zip(*map(self._integrands.functions, terms), strict=True)
        return self._integrands.law.mean(list(by_part), _DIGITS)

    def gain(self, order: int) -> Real | None:
        """Return E[f r_n]/n!, the coefficient of wⁿ in E f(Y), or None if it diverges. The variance must be finite."""
        assert self.variance is not None
        assert self._first_gain is not None
        derivation, integrands, gain = self._derivation, self._integrands, self._first_gain
        ratio, centre = ratio_term(order, derivation.index), sp.Float(self.mean, mp.dps)
        if order > derivation.index:
            at_kinks = [delta_share(derivation, f, order) for f in (self.transform, sp.S.One)]
            if integrands.law.diverges(integrands.bound([sp.expand(TYPED * ratio), ratio])):
                return None
            (gain,) = self._expect((TYPED - centre) * ratio)
            gain += derivation.evaluate(at_kinks[0] - centre * at_kinks[1])
        ordinary = mp.sqrt(self.variance) * derivation.information ** (mp.mpf(order) / (2 * derivation.index))
        if abs(gain) > _ZERO * ordinary:
            return gain
        # The gain of a rare event such as y > 10 is small beside its standard deviation, yet nothing cancels in it.
        factors = zip(integrands.functions(TYPED - centre), integrands.bound([ratio]), strict=True)
        modulus = integrands.size([f * bound for f, bound in factors])
        return gain if abs(gain) > _UNCANCELLED * modulus > 0 else mp.zero

    def leading_term(self) -> tuple[int, Real]:
        """Return the transform's own index and its gain, or refuse it with the reason."""
        name, first = f"the transform {self.transform}", self._derivation.index
        if self.variance is None:
            raise DivergentMeanError(f"The variance of {name} is infinite, so it has no information.")
        for order in range(first, first + _HIGHER_ORDERS + 1):
            gain = self.gain(order)
            if gain is None:
                raise DivergentMeanError(
                    f"The mean of {name} does not vary up to order {order - 1} in w, and the term of order {order} "
                    "diverges."
                )
            if gain:
                return order, gain
        raise NoIndexError(f"The mean of {name} does not vary with w up to order {order}, so it shows no index.")


class TransformInformation(NamedTuple):
    """What a transform keeps of the signal."""

    own_index: int
    information: sp.Expr  # exact, with a case for each range of the parameters
    value: Real  # the same by quadrature, at the probe


def transform_information(
    derivation: Derivation, others: Sequence[Derivation], transform: sp.Expr, constraints: Sequence[sp.Basic] = ()
) -> TransformInformation:
    """Return the index and the exact information of a formula in y. The other arguments are those of `Averager`."""
    if not transform.has(y):
        raise InputError(f"The transform {transform} takes one value on all of the channel's outputs.")
    _, varying = transform.as_independent(y, as_Add=True)  # an offset would only cancel in the variance
    averager = Averager(derivation, others, varying, constraints)
    start, order, value = _first_usable(averager)
    # The gains below the index are there to be checked: they must vanish wherever the formula is to hold.
    gains = [sp.expand(TYPED * ratio_term(n, derivation.index)) for n in range(derivation.index, order + 1)]
    first, *further = averager.cases([TYPED, TYPED**2, *gains], start)
    formulas = [(_information(first, order), first)]
    for case in further:
        with suppress(SymlrError):  # in that case the transform is constant, or has another index
            formulas.append((_information(case, order), case))
    return TransformInformation(order, by_cases(formulas), value)


def _first_usable(averager: Averager) -> tuple[Integrands, int, Real]:
    """Return a point at which the transform varies, as clip(y, a, b) does only if a < b, with index and information."""
    refusals = []
    for point in averager.starts():
        try:
            start = averager.where_finite([TYPED**2], point)
            moments = TransformMoments(start.derivation, start.formula)
        except DivergentMeanError:
            raise DivergentMeanError("The variance of the transform is infinite, so it has no information.") from None
        except InputError as error:
            refusals.append(error)
            continue
        order, gain = moments.leading_term()
        return start, order, gain**2 / moments.variance
    raise refusals[0]


def _information(case: Case, order: int) -> sp.Expr:
    """Return gain²/Var f from the exact means, and confirm it by a quadrature in which the variance cannot cancel.

    The case is narrowed to where that variance is positive.
    """
    derivation, transform = case.at.derivation, case.at.formula
    moments = TransformMoments(derivation, transform)
    own_index, expected_gain = moments.leading_term()
    assert moments.variance is not None
    mean, square, *_, gain = case.formulas
    information = (gain + delta_share(derivation, transform, order)) ** 2 / (square - mean**2)
    if is_closed(information):
        information = polished(min(information, tidy(information), key=size), derivation.probe)
    residual = case.at.law.evaluate(information) * moments.variance / expected_gain**2 - 1
    if own_index != order or not abs(residual) <= TOLERANCE:
        raise UndecidedError(f"The information of the transform {transform} failed its check, so it is not returned.")
    for i, sign in enumerate(case.signs):  # a closed range may end where the transform is constant, as at c = 0
        at_the_end = replace_free(square - mean**2, {sign.lhs: sign.rhs})
        if not case.at.law.evaluate(at_the_end) > _ZERO * moments.variance:
            case.signs[i] = sign.strict
    return information
