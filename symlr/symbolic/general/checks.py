"""Check a general formula on instances, by a route that shares no arbitrary function with it.

An instance gives each function a formula and each parameter a value. It is put into the general formula, and the
channel that it makes is also derived on its own. For ``z + w``, the general ∫ p'²/p must come to 25/48 under a logistic
law of scale 4/5. The instances are unrelated to each other and to the generic functions of the probe.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import sympy as sp

from symlr.errors import InputError, IrregularChannelError, UndecidedError
from symlr.language.arbitrary import (
    ArbitraryFunction,
    Formulas,
    generic,
    with_assumed_values,
    with_formulas,
    with_parity,
)
from symlr.language.channel import Statement
from symlr.language.laws import named_law
from symlr.language.reading import LawSource
from symlr.language.symbols import x, y
from symlr.precise.context import Real, mp
from symlr.symbolic.algebra.implicit import replace_free
from symlr.symbolic.channel.density import Density
from symlr.symbolic.channel.images import Pushforward
from symlr.symbolic.fisher.checks import Check
from symlr.symbolic.fisher.derivation import Derivation
from symlr.symbolic.fisher.witnesses import outputs_of
from symlr.symbolic.general.instances import with_instances
from symlr.symbolic.maps.search import EndlessError
from symlr.symbolic.probe import Probe

_WANTED, _NEEDED = 3, 2  # instances that are sought, and without which a formula is not returned
_ATTEMPTS = 150  # most cost nothing: they break an inequality such as 0 < f(0) < 1 before they are derived
_SIZES = (1.5, 1.5, 6, 30, 300)  # of the values of a function, as the attempts go on
_DERIVATIONS = 8  # of instances that are tried, since some have no index or an infinite information
_DIGITS = 12  # of the quadratures
_TOLERANCE = 1e-9
_R = sp.Rational
# Laws with their arguments before the location and the scale. Each is even if its location is 0.
_LAWS = (("logistic", ()), ("normal", ()), ("student", (_R(9),)))
_CURVES = (x + x**2 / 2, x / (1 + x**2) + sp.cosh(x) / 4, sp.exp(x / 2) + sp.sin(x))
_FOLDS = {  # by parity: maps with few turns, whose preimages have short formulas
    0: (x + x**2 / 2, sp.Abs(x - _R(1, 3)) + x / 2),
    1: (x**2, sp.cosh(x)),
    -1: (x - sp.Abs(x + 1) + sp.Abs(x - 1), x**3),
}
_RISING = (sp.sinh(x / 2), x + x**3 / 3, sp.asinh(x))
_BOUNDED = (sp.atan(x) / 2, sp.tanh(x / 3))  # rising too; for 0 < f(a) < 1 at an a where the others are far too large
_UNBOUNDED_ATTEMPTS = 20  # after these, every other attempt takes a bounded curve


class Instance(NamedTuple):
    """A channel with no arbitrary function and no free parameter, and how it came from the general one."""

    formulas: Formulas
    cumulatives: Formulas  # the distribution functions of the densities
    values: dict[sp.Symbol, sp.Expr]  # of the other parameters
    derivation: Derivation

    def put_into(self, general: sp.Expr) -> sp.Expr:
        """Return a general formula at this instance."""
        return replace_free(with_formulas(general, self.formulas, self.cumulatives), dict(self.values))

    def value(self, constant: sp.Expr) -> Real:
        """Return a number that `put_into` has made."""
        if not constant.has(Pushforward):
            return self.derivation.evaluate(constant)
        number = constant.evalf(_DIGITS)  # such images list their own branches
        return mp.mpf(number._mpf_) if number.is_Float else mp.nan

    def __str__(self) -> str:
        return str(self.derivation.typed)


def derived_instances(general: Derivation, maps: Sequence[ArbitraryFunction] = ()) -> list[Instance]:
    """Return instances of the same index, each with its own derivation. `maps` are functions whose turns count."""
    found: list[Instance] = []
    for count, (formulas, cumulatives, values, statement) in enumerate(_admissible(general, maps), start=1):
        # An instance may well have no information that is finite, or endless turns. It then says nothing.
        with suppress(IrregularChannelError, InputError, EndlessError):
            derivation = Derivation(statement, Probe(), general.index + 1)
            if derivation.index < general.index:
                raise UndecidedError(f"The general index failed its check on the instance {statement}.")
            if derivation.index == general.index:
                found.append(Instance(formulas, cumulatives, values, derivation))
        if len(found) == (_NEEDED if maps else _WANTED) or count == _DERIVATIONS:
            break
    if len(found) < _NEEDED:
        raise UndecidedError(
            "The general formula is not returned, since too few functions with the assumed properties were found on "
            "which to check it. Assume less, or give the functions formulas."
        )
    return found


def _admissible(
    general: Derivation, maps: Sequence[ArbitraryFunction]
) -> Iterator[tuple[Formulas, Formulas, dict[sp.Symbol, sp.Expr], Statement]]:
    """Yield formulas and values that meet the assumptions, with the channel that they make."""
    statement, generator = general.typed, random.Random(0)
    stand_ins = {function.parameter for function in statement.functions}
    values = {s: general.probe.values[s] for s in statement.parameters if s not in stand_ins}
    count = 0
    for attempt in range(_ATTEMPTS):
        size = _SIZES[attempt * len(_SIZES) // _ATTEMPTS]
        is_bounded = attempt >= _UNBOUNDED_ATTEMPTS and attempt % 2 == 0
        sources: dict[str, LawSource] = {}
        formulas, cumulatives = {}, {}
        try:
            for place, function in enumerate(statement.functions, start=count):
                if function.is_density:
                    sources[function.name], formulas[function], cumulatives[function] = _density(
                        function, place, generator
                    )
                else:
                    shapes = _shapes(function, function in maps, is_bounded)
                    curve = _curve(function, shapes[place % len(shapes)], size, generator)
                    sources[function.name] = formulas[function] = curve
            instance = with_instances(statement.subs(values), sources)
        except InputError:
            continue
        count += 1
        yield formulas, cumulatives, values, replace(instance, constraints=())


def _fraction(generator: random.Random, size: float) -> sp.Rational:
    """Draw a fraction of either sign, up to about `size`, that is neither zero nor whole."""
    return _R(2 * round(generator.uniform(-4, 4) * size) + 1, 8)


def _density(function: ArbitraryFunction, place: int, generator: random.Random) -> tuple[LawSource, sp.Expr, sp.Expr]:
    """Return a density as a user would give it, its formula, and its distribution function."""
    if function.values:  # no named law has them
        cumulative = generic(function, -1).xreplace({function.parameter: abs(_fraction(generator, 2))})
        return cumulative.diff(x), cumulative.diff(x), cumulative
    name, shapes = _LAWS[place % len(_LAWS)]
    location = sp.S.Zero if function.parity else _fraction(generator, 0.5)
    law = named_law(name, (*shapes, location, _R(4 + place % 4, 5)), x)
    return str(law), law.density, Density(law, Probe(), function.name).mass(-sp.oo, x)


def _shapes(function: ArbitraryFunction, is_map: bool, is_bounded: bool) -> Sequence[sp.Expr]:
    """Return the curves from which an instance of a function is made."""
    if is_map and not function.direction:
        return _FOLDS[function.parity]
    if is_bounded and not function.parity:  # these curves are odd, so they have no even part
        return _BOUNDED
    return _RISING if function.direction else _CURVES


def _curve(function: ArbitraryFunction, shape: sp.Expr, size: float, generator: random.Random) -> sp.Expr:
    """Return a formula in x with the assumed properties, at a random height and scale."""
    scale = _fraction(generator, size)
    if function.direction:
        scale = function.direction * abs(scale)
    height = _fraction(generator, size)
    return with_assumed_values(function, with_parity(function, height + scale * shape))


def check_function(formula: sp.Expr, order: int, instances: Sequence[Instance]) -> Check:
    """Raise unless a general formula for g_k/k! is that of each instance, at outputs across its law."""
    residuals = []
    for instance in instances:
        own, general = instance.derivation, instance.put_into(formula)
        scale = mp.sqrt(own.information) ** (mp.mpf(order) / own.index)  # the size of an ordinary value
        for stratum, g in zip(own.strata, own.g(order), strict=True):
            in_y = replace_free(g, dict(stratum.preimages)) / sp.factorial(order)
            for output, _ in outputs_of(stratum, own):
                wanted = own.probe.at(in_y, y, own.probe.value(output))
                found = _at_output(general, output, instance)
                residuals.append(_residual(found, wanted, scale, f"g_{order}", instance))
    return Check.within(max(residuals, default=0), _TOLERANCE)


def _at_output(formula: sp.Expr, output: sp.Expr, instance: Instance) -> Real:
    probe = instance.derivation.probe
    if formula.has(Pushforward):
        return instance.value(replace_free(formula, {y: output}))
    return probe.at(formula, y, probe.value(output))


def check_mean(formula: sp.Expr, order: int, instances: Sequence[Instance]) -> Check:
    """Raise unless a general formula for E[(g_k/k!)²] is that of each instance for which it is finite."""
    residuals = []
    for instance in instances:
        own = instance.derivation
        squares = [(g / sp.factorial(order)) ** 2 for g in own.g(order)]
        if order == own.index:
            wanted = own.information
        elif own.diverges(squares):
            continue
        else:
            (wanted,) = own.mean([[square] for square in squares], _DIGITS)
        found = instance.value(instance.put_into(formula))
        residuals.append(_residual(found, wanted, 0 if wanted else 1, f"the mean square of order {order}", instance))
    if len(residuals) < _NEEDED:
        raise UndecidedError(f"The general coefficient of order {order} cannot be checked: its instances diverge.")
    return Check.within(max(residuals), _TOLERANCE)


def _residual(found: Real, wanted: Real, scale: Real, what: str, instance: Instance) -> Real:
    """Return the relative error of a general formula at an instance, and raise if it is too large."""
    residual = abs(found - wanted) / (abs(wanted) + scale)
    if not residual <= _TOLERANCE:
        raise UndecidedError(
            f"The general formula for {what} is not returned: it gives {mp.nstr(found, 6)} for {instance}, whose own "
            f"derivation gives {mp.nstr(wanted, 6)}. Its form may depend on the function: "
            "assume more, or give a formula."
        )
    return residual
