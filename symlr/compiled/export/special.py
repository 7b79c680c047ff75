"""The functions that some exported language lacks: each as a formula in commoner ones, or else as a routine.

C has ``erfc`` but no ``erfcx``, and no Bessel function of a real order. So the exported file carries its own, written
once here as a `program`. `ROUTINES` lists them, and they also serve compiled loops.

>>> x = sp.Symbol("x", positive=True)
>>> in_common_terms(sp.besselk(2, x))
ScaledK(2, x)*exp(-x)
"""

from collections.abc import Callable, Sequence

import sympy as sp

from symlr.compiled.export.program import Instruction, Let, Nested, Return, Routine
from symlr.language.functions import primitive_of
from symlr.stable.identities import as_log1p
from symlr.stable.nodes import Erfcx, GammaRatio, GammaSign, LogGamma, ScaledI, ScaledK, Select, Side, log1p
from symlr.stable.tails import rule_for
from symlr.symbolic.algebra.implicit import as_preimage

Locals = Callable[[str], Sequence[sp.Symbol]]  # from some wished names, as "x t", to variables that are free to use

_LARGE = 12  # from here on, each asymptotic series below is right to the last digit
_TERMS = 9  # of each series
_LOWEST = -1000  # below which the recurrence for polygamma would take too long
_LAST_BIT = 1e-17  # a term below this share of a sum does not change it
_HANKEL = 30  # from this x plus the order squared, Hankel's series for I reaches the last digit before it diverges
_SPACING = 0.2  # of the trapezoidal rule for K, in widths of its integrand; the error is about exp(-π²/spacing)


def in_common_terms(e: sp.Basic) -> sp.Expr | None:
    """Return a call as the formula that is exported in its place, or None if it is exported as it is."""
    if isinstance(e, sp.LambertW | sp.erfinv | sp.erfcinv):
        return as_preimage(e)
    if isinstance(e, sp.Not | sp.ITE):
        return e.to_nnf(simplify=False)
    row, rule = primitive_of(e), rule_for(e)
    if row and row.exported:
        return as_log1p(e)
    if row and row.plainly:
        return row.plainly(*e.args)
    if rule:
        return sp.Add(*rule.applied(e))
    return None


def _polynomial(coefficients: Sequence[sp.Expr], t: sp.Expr) -> sp.Expr:
    """Return the polynomial in t with these rising coefficients, by Horner's rule."""
    first, *rest = coefficients
    if not rest:
        return sp.Float(first, 17)
    return sp.Float(first, 17) + sp.Mul(t, _polynomial(rest, t), evaluate=False)


def _select(local: Locals) -> Routine:
    """Return the routine for `Select`. A test that is nan means doubt, and is passed on."""
    x, a, b = local("x a b")
    body: list[Instruction] = [Nested("if", x >= 0, [Return(a)]), Nested("if", x < 0, [Return(b)]), Return(sp.nan)]
    return Routine("select", [x, a, b], body, "a where x >= 0, and b elsewhere.")


def _side(local: Locals) -> Routine:
    """Return the routine for `Side`."""
    (x,) = local("x")
    body: list[Instruction] = [Nested("if", x < 0, [Return(sp.S.NegativeOne)]), Return(sp.S.One)]
    return Routine("side", [x], body, "The sign of x, with 1 at zero.")


def _erfcx(local: Locals) -> Routine:
    """Return the routine for `Erfcx`. Its asymptotic series is Σ (2k - 1)!! (-2x²)^(-k) / (x√π)."""
    x, t = local("x t")
    series = _polynomial([sp.factorial2(2 * k - 1) for k in range(_TERMS)], t)
    body: list[Instruction] = [
        Nested("if", x < _LARGE, [Return(sp.exp(x**2) * sp.erfc(x))]),
        Let(t, -1 / (2 * x**2)),
        Return(series / (sp.sqrt(sp.pi) * x)),
    ]
    return Routine("scaled_erfc", [x], body, "exp(x^2) erfc(x), by its asymptotic series for large x.")


def _log_gamma(local: Locals) -> Routine:
    """Return the routine for `LogGamma`. MATLAB's own refuses x < 0, where Γ(x) Γ(1 - x) = π/sin(πx) serves."""
    (x,) = local("x")
    reflected = sp.log(sp.pi / sp.Abs(sp.sin(sp.pi * x), evaluate=False)) - sp.loggamma(1 - x)
    body: list[Instruction] = [Nested("if", x >= 0, [Return(sp.loggamma(x))]), Return(reflected)]
    return Routine("log_abs_gamma", [x], body, "log |gamma(x)|.")


def _gamma_sign(local: Locals) -> Routine:
    """Return the routine for `GammaSign`, by the same reflection. It is nan at the poles."""
    (x,) = local("x")
    body: list[Instruction] = [
        Nested("if", x > 0, [Return(sp.S.One)]),
        Nested("if", sp.Eq(x, sp.floor(x), evaluate=False), [Return(sp.nan)]),
        Return(sp.sign(sp.sin(sp.pi * x))),
    ]
    return Routine("gamma_sign", [x], body, "The sign of gamma(x).")


def _gamma_ratio(local: Locals) -> Routine:
    """Return the routine for `GammaRatio`.

    Stirling's series is log Γ(x) = (x - ½) log x - x + c + Σ a_k x^(1 - 2k). In the difference of two, with t = x + d,
    the large terms come to d log t + (x - ½) log(1 + d/x) - d.
    """
    x, d, t = local("x d t")
    coefficients = [sp.bernoulli(2 * k) / (2 * k * (2 * k - 1)) for k in range(1, _TERMS)]
    upper, lower = (_polynomial(coefficients, v**-2) / v for v in (t, x))
    body: list[Instruction] = [
        Let(t, x + d),
        Nested("if", (x < _LARGE) | (t < _LARGE), [Return(sp.gamma(t) / sp.gamma(x))]),
        Return(t**d * sp.exp((x - sp.S.Half) * log1p(d / x) - d + upper - lower)),
    ]
    return Routine("gamma_ratio", [x, d], body, "gamma(x + d)/gamma(x), by Stirling's series where both are large.")


def polygamma(local: Locals, order: int) -> Routine:
    """Return the routine for a derivative of ψ = (log Γ)'.

    The recurrence ψ(x) = ψ(x + 1) - 1/x leads up to a large x, where ψ(x) = log x - 1/(2x) - Σ B_2k/(2k x^2k).
    """
    x, t, total = local("x t total")
    leading = (sp.log(x) - 1 / (2 * x)).diff(x, order)
    coefficients = [-sp.bernoulli(2 * k) / (2 * k) * sp.ff(-2 * k, order) for k in range(1, _TERMS)]
    recurrence: list[Instruction] = [Let(total, total - (1 / x).diff(x, order)), Let(x, x + 1)]
    body: list[Instruction] = [
        Nested("if", x < _LOWEST, [Return(sp.nan)]),
        Let(total, sp.S.Zero),
        Nested("while", x < _LARGE + 2 * order, recurrence),
        Let(t, x**-2),
        Return(total + leading + _polynomial(coefficients, t) / x ** (order + 2)),
    ]
    return Routine(f"polygamma_{order}", [x], body, f"The derivative of order {order + 1} of log gamma(x).")


def _scaled_i(local: Locals) -> Routine:
    """Return the routine for `ScaledI`.

    Near zero I = Σ (x/2)^(2k + nu) / (k! Γ(k + nu + 1)). Far out it is Hankel's series, in which the term k is the
    one before times ((2k - 1)² - 4 nu²)/(8kx). For a whole order n, I_(-n) = I_n and I_n(-x) = (-1)^n I_n(x). Any
    other order has no real value at a negative x.
    """
    nu, x, k, term, total, parity = local("nu x k term total parity")

    def summed(first: sp.Expr, ratio: sp.Expr) -> list[Instruction]:
        add: list[Instruction] = [Let(k, k + 1), Let(term, term * ratio), Let(total, total + term)]
        loop = Nested("while", sp.Abs(term) > _LAST_BIT * sp.Abs(total), add)
        return [Let(k, sp.S.Zero), Let(term, first), Let(total, term), loop]

    reflection: list[Instruction] = [
        Nested("if", sp.Gt(nu, sp.floor(nu), evaluate=False), [Return(sp.nan)]),
        Let(parity, sp.cos(sp.pi * nu)),
        Let(x, -x),
    ]
    hankel = summed(sp.S.One, ((2 * k - 1) ** 2 - 4 * nu**2) / (8 * k * x))
    body: list[Instruction] = [
        Let(parity, sp.S.One),
        Nested("if", sp.Eq(nu, sp.floor(nu), evaluate=False), [Let(nu, sp.Abs(nu))]),
        Nested("if", x < 0, reflection),
        Nested("if", x > _HANKEL + nu**2, [*hankel, Return(parity * total / sp.sqrt(2 * sp.pi * x))]),
        *summed((x / 2) ** nu / sp.gamma(nu + 1), x**2 / (4 * k * (k + nu))),
        Return(parity * total * sp.exp(-x)),
    ]
    return Routine("scaled_besseli", [nu, x], body, "exp(-|x|) I_nu(x), by its power series or by Hankel's.")


def _scaled_k(local: Locals) -> Routine:
    """Return the routine for `ScaledK`, which is the integral of exp(-2x sinh²(t/2)) cosh(nu t) over t > 0."""
    nu, x, t, spacing, term, total = local("nu x t spacing term total")
    add: list[Instruction] = [
        Let(t, t + spacing),
        Let(term, sp.exp(-2 * x * sp.sinh(t / 2) ** 2) * sp.cosh(nu * t)),
        Let(total, total + term),
    ]
    body: list[Instruction] = [
        Nested("if", x <= 0, [Return(sp.nan)]),
        Let(spacing, _SPACING / sp.sqrt(1 + x + sp.Abs(nu))),
        Let(t, sp.S.Zero),
        Let(term, sp.S.Half),
        Let(total, term),
        Nested("while", term > _LAST_BIT * total, add),
        Return(spacing * total),
    ]
    return Routine("scaled_besselk", [nu, x], body, "exp(x) K_nu(x), by the trapezoidal rule.")


# A node that is missing here, as `GammaTail` is, serves arrays only. Exported code then falls back on panels.
ROUTINES: dict[sp.FunctionClass, Callable[[Locals], Routine]] = {
    Select: _select,
    Side: _side,
    Erfcx: _erfcx,
    LogGamma: _log_gamma,
    GammaSign: _gamma_sign,
    GammaRatio: _gamma_ratio,
    ScaledI: _scaled_i,
    ScaledK: _scaled_k,
}
