"""Definite integrals in closed form, by rules that reduce them to the known moments of this package.

`definite` tries each of `_RULES` in turn. The information of logistic noise, ∫ tanh²(z/2) e^z/(1 + e^z)² dz, is passed
over by all but the last, which puts v = e^z; `_term_by_term` then finds Beta integrals in v. If all fail, they are
tried again after a change of variable that the integrand itself suggests.

To add a family of closed forms, write a function from an `_Integration` to its value or None, and list it in `_RULES`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from symlr.language.arbitrary import Applied
from symlr.symbolic.algebra.implicit import Preimage, PreimageSum, holds
from symlr.symbolic.algebra.tidy import factored, multiply_out, reduced, size
from symlr.symbolic.closed.bessel import circular_moment, inverse_gaussian_moment
from symlr.symbolic.closed.circular import rational_circular_moment
from symlr.symbolic.closed.error_functions import error_function_moment
from symlr.symbolic.closed.moments import Term, gaussian_moment, power_moment, quadratic_moment, terms_of
from symlr.symbolic.closed.substitutions import Interval, Substitution, classical_substitutions, inner_substitutions
from symlr.symbolic.maps.linear import linear_form, linear_parts, substituted
from symlr.symbolic.probe import Probe

_ODD = (sp.erf, sp.erfc, sp.atan)  # erfc is one less an odd function
_MAX_CHANGES = 2  # of variable, one after the other; each multiplies the number of attempts
_MAX_LOG_POWER = 4  # of a logarithm: each power is one more derivative of a ratio of gamma functions
_MAX_TO_MIRROR = 40  # the size of an integrand that is added to its mirror image, in case much of it cancels
_DISTANCE = sp.Dummy(positive=True)  # from a centre; one symbol for all terms, so that their algebra is remembered
_GIVE_UP = sp.nan  # a rule's answer when it fails on a kind of integrand that no later rule can close


class Method(NamedTuple):
    """How an integral was closed, for a worked derivation to quote."""

    substitutions: list[sp.Expr]  # each new variable, as a function of the first
    moments: list[str]  # the kinds of known integral that it came to, such as "Beta integral"


@dataclass(frozen=True)
class _Integration:
    """The problem of integrating f over x."""

    f: sp.Expr
    x: sp.Symbol
    limits: Interval  # they may hold symbols that have no value, as those of a distribution function do
    domain: Interval  # constants between which the limits stay
    probe: Probe
    changes: int  # how many more changes of variable may be tried
    meaning: sp.Expr  # x, as a function of the variable that the caller gave
    log: list[sp.Expr | str]  # the entries of a `Method`, from the rules that have succeeded so far

    def noting(self, kind: str, result: sp.Expr | None) -> sp.Expr | None:
        """Return a rule's result, and log the kind of integral if there is one."""
        if result is not None:
            self.log.append(kind)
        return result

    @cached_property
    def even_part(self) -> sp.Expr:
        """f, less the odd terms if the limits are symmetric: the factor that skews a law adds no even moment."""
        if self.limits[0] == -self.limits[1] and self.f.has(*_ODD):
            return _without_odd_terms(self.f, self.x)
        return self.f

    @cached_property
    def in_factors(self) -> sp.Expr:
        """`even_part`, factored unless it is a sum. This is the form in which the moments are recognised."""
        return self.even_part if self.even_part.is_Add else _in_factors(self.even_part)


def definite(f: sp.Expr, x: sp.Symbol, limits: Interval, domain: Interval, probe: Probe) -> sp.Expr | None:
    """Return the integral of f between `limits`, or None. The limits may hold symbols, but stay within `domain`.

    Moment formulas run on past the point where an integral diverges, so convergence is the caller's to check.

    >>> x = sp.Symbol("x", real=True)
    >>> line = -sp.oo, sp.oo
    >>> definite(x**2 * sp.exp(-(x**2) / 2), x, line, line, Probe())
    sqrt(2)*sqrt(pi)
    """
    constant, f = f.as_independent(x, as_Add=False)
    result = _solved(_Integration(f, x, limits, domain, probe, _MAX_CHANGES, meaning=x, log=[]))
    return None if result is None else constant * result


def method_of(f: sp.Expr, x: sp.Symbol, limits: Interval, probe: Probe) -> Method | None:
    """Return how `definite` closes an integral, or None if it does not.

    >>> x = sp.Symbol("x", real=True)
    >>> method_of(sp.exp(-2 * x - sp.exp(-x)), x, (-sp.oo, sp.oo), Probe())
    Method(substitutions=[exp(-x)], moments=['Gamma integral'])
    """
    f = f.as_independent(x, as_Add=False)[1]
    problem = _Integration(f, x, limits, limits, probe.unrecorded(), _MAX_CHANGES, meaning=x, log=[])
    if _solved(problem) is None:
        return None
    entries = list(dict.fromkeys(problem.log))
    return Method([e for e in entries if not isinstance(e, str)], [e for e in entries if isinstance(e, str)])


def _solved(problem: _Integration) -> sp.Expr | None:
    """Try the rules, and then try them after each change of variable that the integrand suggests."""
    f, x, limits, domain = problem.f, problem.x, problem.limits, problem.domain
    if _is_implicit(f, x):
        return None
    if domain[1] == 0 and f.has(-x):  # powers and logarithms of -x are those of a positive variable
        v = sp.Dummy(positive=True)
        f, x, limits, domain = f.xreplace({x: -v}), v, (-limits[1], -limits[0]), (-domain[1], -domain[0])
        problem = replace(problem, f=f, x=x, limits=limits, domain=domain, meaning=-problem.meaning)
    elif domain[0] == 0 and any(p.base.is_Pow and p.base.base == x for p in f.atoms(sp.Pow)):
        v = sp.Dummy(positive=True)  # for which sympy writes sqrt(1/v**3) as one power
        f, x = f.xreplace({x: v}), v
        problem = replace(problem, f=f, x=x)
    result = _by_symmetry(problem) if is_hopeless(f, x) else _by_rules(problem)
    if not _is_found(result) and limits == domain:
        problem.log.clear()
        result = _after_one_of(inner_substitutions(f, x, domain, problem.probe), problem)
    return result if _is_found(result) else None


def _by_symmetry(problem: _Integration) -> sp.Expr | None:
    """Integrate the even part of a hopeless integrand between symmetric limits: sigmoid(x) + sigmoid(−x) is 1."""
    f, x = problem.f, problem.x
    if problem.limits[0] != -problem.limits[1] or size(f) > _MAX_TO_MIRROR:
        return None
    even = reduced((f + f.xreplace({x: -x})) / 2)
    return None if is_hopeless(even, x) else _by_rules(replace(problem, f=even))


def _total(parts: Iterable[sp.Expr | None]) -> sp.Expr | None:
    """Add the parts, giving up at the first that was not found."""
    found = []
    for part in parts:
        if not _is_found(part):
            return None
        found.append(part)
    return sp.Add(*found)


def _is_found(result: sp.Expr | None) -> bool:
    return result is not None and not holds(sp.S(result), sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I)


def _is_implicit(f: sp.Expr, x: sp.Symbol) -> bool:
    """Whether x stands inside a sum, an integral, a root or a function that has no formula."""
    parts = f.atoms(sp.Sum, sp.Integral, Preimage, PreimageSum, sp.LambertW, sp.hyper, Applied)
    return any(x in part.free_symbols for part in parts)


def is_hopeless(f: sp.Expr, x: sp.Symbol) -> bool:
    """Whether f is of a kind that none of `_RULES` closes. Asking first spares the algebra of trying."""
    if _is_implicit(f, x):
        return True
    if any(bessel.has(x) for bessel in f.atoms(sp.besseli, sp.besselk)):  # the rules yield these, but take none
        return True
    below = [p.base for p in f.atoms(sp.Pow) if p.exp.is_negative and not p.base.is_Mul and p.base.has(x)]
    below += f.atoms(sp.tanh, sp.coth, sp.sech, sp.csch)
    exponents = [e.args[0] for e in f.atoms(sp.exp, HyperbolicFunction) if e.has(x)]
    # A sum of exponentials below the line is a Beta law in exp(x) at best, which a Gaussian factor spoils.
    mixed = any(e.has(x) for base in below for e in base.atoms(sp.exp, HyperbolicFunction, sp.erf, sp.erfc))
    return mixed and not all(linear_form(exponent, x) for exponent in exponents)


def _by_rules(problem: _Integration) -> sp.Expr | None:
    """Return the answer of the first rule that has one."""
    logged = len(problem.log)
    for rule in _RULES:
        result = rule(problem)
        if result is not None and result is not _GIVE_UP:
            return result
        del problem.log[logged:]  # a rule may fail after some of its parts have succeeded
        if result is _GIVE_UP:
            return None
    return None


def _by_differentiating(problem: _Integration) -> sp.Expr | None:
    """Integrate a polynomial in log(b), where b is a sum, by ∫ g logⁿ(b) = ∂ⁿ/∂sⁿ ∫ g bˢ at s = 0."""
    logs = [g for g in sp.ordered(problem.f.atoms(sp.log)) if g.has(problem.x) and g.args[0].is_Add]
    if not logs:
        return None
    log, s = logs[0], sp.Dummy(real=True)
    coefficients: dict[sp.Expr, sp.Expr] = {}  # of each power of the logarithm
    for term in sp.Add.make_args(multiply_out(problem.f)):
        g, power = term.as_coeff_exponent(log)
        coefficients[power] = coefficients.get(power, 0) + g
    total = sp.S.Zero
    for power, g in coefficients.items():
        if g.has(log) or power not in range(_MAX_LOG_POWER + 1):
            return _GIVE_UP
        integrand = g * log.args[0] ** s if power else g
        moment = _by_rules(replace(problem, f=integrand, probe=problem.probe.extended({s: sp.S.Zero}), changes=1))
        if moment is None or moment.has(sp.hyper, sp.uppergamma):  # these have no closed derivative in s
            return _GIVE_UP
        total += moment.diff(s, power).xreplace({s: 0})
    return total


def _as_fourier_transform(problem: _Integration) -> sp.Expr | None:
    """Integrate sines and cosines against a Gaussian over the whole line, as moments with a complex centre."""
    if problem.limits != (-sp.oo, sp.oo) or not _sinusoids(problem):
        return None
    result = problem.noting("Gaussian moment", _in_complex_exponentials(problem))
    return _GIVE_UP if result is None else result


def _with_sinusoids(problem: _Integration) -> sp.Expr | None:
    """Integrate sines and cosines times a polynomial and an exponential, between any limits."""
    exponents = [e.args[0] for e in problem.f.atoms(sp.exp)]
    exponents += [part.args[0] for part in _sinusoids(problem)]
    if not _sinusoids(problem) or not all(linear_form(exponent, problem.x) for exponent in exponents):
        return None
    return problem.noting("Gamma integral", _in_complex_exponentials(problem))


def _sinusoids(problem: _Integration) -> list[sp.Expr]:
    return [part for part in problem.f.atoms(sp.sin, sp.cos) if part.has(problem.x)]


def _in_complex_exponentials(problem: _Integration) -> sp.Expr | None:
    """Write the sines and cosines by Euler's formula, and integrate term by term."""
    sinusoids, x = _sinusoids(problem), problem.x
    if not all(part.args[0].is_polynomial(x) for part in sinusoids):
        return None
    terms = terms_of(problem.f.xreplace({part: part.rewrite(sp.exp) for part in sinusoids}), x)
    moments = [gaussian_moment(term, x, *problem.limits, problem.probe) for term in terms or ()]
    if not moments or None in moments:
        return None
    result, _ = sp.expand_complex(sp.Add(*moments)).as_independent(sp.I, as_Add=True)  # the imaginary terms cancel
    return None if result.has(sp.re, sp.im, sp.arg) else result


def _on_the_circle(problem: _Integration) -> sp.Expr | None:
    """Integrate a moment of a von Mises law, or a ratio of sines and cosines."""
    moment = circular_moment(problem.f, problem.x, *problem.limits)
    if moment is not None:
        return problem.noting("Bessel integral", moment)
    moment = rational_circular_moment(problem.f, problem.x, *problem.limits, problem.probe)
    return problem.noting("Legendre integral", moment)


def _with_error_functions(problem: _Integration) -> sp.Expr | None:
    """Integrate error functions against a Gaussian or an exponential."""
    if not any(part.has(problem.x) for part in problem.even_part.atoms(sp.erf, sp.erfc)):
        return None
    moment = error_function_moment(problem.even_part, problem.x, *problem.limits, problem.probe)
    return problem.noting("Gaussian average", moment)


def _term_by_term(problem: _Integration) -> sp.Expr | None:
    """Multiply the integrand out, and integrate each term as a known moment."""
    terms = terms_of(problem.in_factors, problem.x)
    if terms is None:
        return None
    return _total(_one_term(term, problem) for term in terms)


def _by_partial_fractions(problem: _Integration) -> sp.Expr | None:
    """Integrate a ratio of polynomials one partial fraction at a time."""
    fractions = _partial_fractions(problem.in_factors, problem.x)
    if len(fractions) < 2:
        return None
    return _total(_by_rules(replace(problem, f=fraction, changes=0)) for fraction in fractions)


def _by_substitution(problem: _Integration) -> sp.Expr | None:
    """Change the variable, and try all the rules again."""
    if not problem.changes:
        return None
    forms = problem.in_factors, problem.even_part
    return _after_one_of(classical_substitutions(*forms, problem.x, problem.domain, problem.probe), problem)


def _after_one_of(substitutions: Iterable[Substitution], problem: _Integration) -> sp.Expr | None:
    """Return the integral by the first change of variable after which a rule applies."""
    for integrand, v, formula, image in substitutions:
        if is_hopeless(integrand, v):
            continue
        limits = image(problem.limits[0]), image(problem.limits[1])
        domain = image(problem.domain[0]), image(problem.domain[1])
        sign = 1
        if problem.probe.decide_order(*domain) > 0:  # v falls as x rises
            sign, limits, domain = -1, limits[::-1], domain[::-1]
        meaning = formula.xreplace({problem.x: problem.meaning})
        changed = _Integration(integrand, v, limits, domain, problem.probe, problem.changes - 1, meaning, log=[])
        if (result := _by_rules(changed)) is not None:
            problem.log.extend([meaning, *changed.log])
            return sign * result
    return None


# The special kinds come first, since they need no factoring. The last two are the dearest: they try the rules again.
_RULES: tuple[Callable[[_Integration], sp.Expr | None], ...] = (
    _by_differentiating,
    _as_fourier_transform,
    _on_the_circle,
    _with_error_functions,
    _term_by_term,
    _with_sinusoids,
    _by_partial_fractions,
    _by_substitution,
)


def _without_odd_terms(f: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Drop the odd terms of f, if that rids it of erf and atan."""
    terms = sp.Add.make_args(multiply_out(f.replace(sp.erfc, lambda a: 1 - sp.erf(a))))
    kept = [term for term in terms if term.xreplace({x: -x}) != -term]
    return f if any(part.has(x) for term in kept for part in term.atoms(*_ODD)) else sp.Add(*kept)


def _in_factors(f: sp.Expr) -> sp.Expr:
    """Factor the whole, or each factor on its own where the whole is too large for that."""
    if size(whole := factored(f)) < 2 * size(f) + 20:
        return whole
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(f))
    return min(whole, sp.Mul(*(factored(base) ** exponent for base, exponent in powers)), key=size)


def _partial_fractions(f: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, ...]:
    """Split a ratio of polynomials with several small factors below the line."""
    constant, f = f.as_independent(x, as_Add=False)
    below = [p for p in sp.Mul.make_args(f) if p.is_Pow and p.exp.is_negative and p.has(x)]
    if len(below) < 2 or not f.is_rational_function(x) or f.atoms(sp.Function, sp.NumberSymbol):
        return ()
    most = {1: 24, 2: 8, 3: 6}.get(len(f.free_symbols), 0)  # the degree that is quick, by the number of symbols
    is_small = (
        all(p.exp.is_Integer for p in f.atoms(sp.Pow)) and sum(-p.exp * sp.degree(p.base, x) for p in below) <= most
    )
    if not is_small or any(_has_no_moments(p.base, x) for p in below):
        return ()
    return tuple(constant * part for part in sp.Add.make_args(sp.apart(f, x)))


def _has_no_moments(polynomial: sp.Expr, x: sp.Symbol) -> bool:
    """Whether it has a factor whose partial fractions no rule closes: not quadratic, and not of the form a + b xᵖ."""
    factors = (factor for factor, _ in sp.Poly(polynomial, x).factor_list()[1])
    return any(factor.degree() > 2 and len(factor.terms()) > 2 for factor in factors)


def _one_term(term: Term, problem: _Integration) -> sp.Expr | None:
    """Integrate a term as a moment of a law on the line, or else in the distance from a zero of a linear part."""
    x, limits, domain, probe = problem.x, problem.limits, problem.domain, problem.probe
    if (result := gaussian_moment(term, x, *limits, probe)) is not None:
        is_gaussian = multiply_out(term.exponent).has(x**2)
        return problem.noting("Gaussian moment" if is_gaussian else _kind_of_power(term, x), result)
    for moment, kind in ((quadratic_moment, "Beta integral"), (inverse_gaussian_moment, "Bessel integral")):
        if (result := moment(term, x, *limits, probe)) is not None:
            return problem.noting(kind, result)
    whole = term.expression(x)
    centres = dict.fromkeys(multiply_out(-b / a) for a, b in linear_parts(whole, x))
    for centre in centres:

        def half(sign: int, near: sp.Expr, far: sp.Expr, centre: sp.Expr = centre) -> sp.Expr:
            v = _DISTANCE
            a, b = (sp.oo if end.is_infinite else multiply_out(sign * (end - centre)) for end in (near, far))
            moved = terms_of(substituted(whole, x, centre + sign * v), v)
            parts = [None] if moved is None else [power_moment(part, v, a, b, probe) for part in moved]
            return sp.nan if any(part is None for part in parts) else sp.Add(*parts)

        lo, hi = limits
        if probe.decide_order(domain[0], centre) >= 0:
            result = half(1, lo, hi)
        elif probe.decide_order(domain[1], centre) <= 0:
            result = half(-1, hi, lo)
        else:
            result = _across(centre, lo, hi, half, probe)
        if not result.has(sp.nan):
            return problem.noting(_kind_of_power(term, x), result)
    return None


def _kind_of_power(term: Term, x: sp.Symbol) -> str:
    """Name the integral of a power of x times an exponential, a power of a binomial, or neither."""
    if term.exponent.has(x):
        return "Gamma integral"
    return "Beta integral" if term.bases else "power integral"


def _across(centre: sp.Expr, lo: sp.Expr, hi: sp.Expr, half: Callable[..., sp.Expr], probe: Probe) -> sp.Expr:
    """Join the integrals on the two sides of `centre`; by cases if the limits may lie on either side."""

    def is_above(a: sp.Expr, b: sp.Expr) -> sp.Basic:
        known = (a - b).free_symbols <= set(probe.values) or a.is_infinite or b.is_infinite
        return sp.S(probe.decide_order(a, b) >= 0) if known else a >= b

    cases = [(is_above(lo, centre), lambda: half(1, lo, hi)), (is_above(centre, hi), lambda: half(-1, hi, lo))]
    cases.append((sp.true, lambda: half(-1, centre, lo) + half(1, centre, hi)))
    return sp.Piecewise(*((value(), condition) for condition, value in cases if condition is not sp.false))
