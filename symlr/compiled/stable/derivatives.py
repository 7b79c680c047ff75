"""The derivative of the logarithm of a likelihood, in a form that keeps its digits.

It is taken factor by factor, so that p itself, which may underflow, is never formed. For Poisson's law with the mean
exp(w), p = exp(wy - exp(w))/y! gives y - exp(w) at once. Only a factor that is a sum, such as Φ(y + 1 - w) - Φ(y - w),
needs the ratio f'/f, and there the exponents of the two cancel.
"""

import sympy as sp
from sympy.core.function import ArgumentIndexError

from symlr.compiled.formula import NotVectorisableError
from symlr.compiled.stable.nested import ArrayRewriter
from symlr.stable.identities import divided_through

_JUMPS = sp.sign, sp.floor, sp.ceiling, sp.Heaviside  # constant between their jumps


def log_derivative(e: sp.Expr, x: sp.Symbol, rewriter: ArrayRewriter) -> sp.Expr:
    """Return ∂ log |e| / ∂x, in its stable form.

    It uses (log fg)' = (log f)' + (log g)', (log f^p)' = p (log f)' + p' log f, and (log Γ(u))' = ψ(u) u'. Whatever
    these do not take apart is f'/f, with both sides as factor × exp(exponent).
    """
    # A derivative may pass through zero, so cancellation in it is no fault, and is not noted.
    unnoted = rewriter.sibling()

    def of(f: sp.Expr) -> sp.Expr:
        if x not in f.free_symbols:
            return sp.S.Zero
        if isinstance(f, sp.exp):
            return unnoted.value(derivative(f.args[0], x))
        if f.is_Mul:
            return sp.Add(*map(of, divided_through(f.args)))
        if f.is_Pow and f.exp.has(x):
            return f.exp * of(f.base) + derivative(f.exp, x) * rewriter.logarithm(f.base)
        if f.is_Pow:
            return f.exp * of(f.base)
        if isinstance(f, sp.Abs):
            return of(f.args[0])
        if isinstance(f, sp.Piecewise):
            return sp.Piecewise(*((of(value), where) for value, where in f.args), evaluate=False)
        if isinstance(f, sp.factorial | sp.binomial | sp.beta):
            return of(f.rewrite(sp.gamma, deep=False))
        if isinstance(f, sp.gamma):
            return sp.polygamma(0, f.args[0]) * derivative(f.args[0], x)
        return rewriter.joined(unnoted.scaled(derivative(f, x)).over(rewriter.scaled(f)))

    return of(e)


def derivative(e: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Differentiate wherever e is smooth.

    sympy's ``diff`` would put a Dirac delta at each jump, and real and imaginary parts around each modulus.

    >>> y = sp.Symbol("y")
    >>> derivative(sp.floor(y) * sp.Abs(y), y)
    floor(y)*sign(y)
    """
    if x not in e.free_symbols or isinstance(e, _JUMPS):
        return sp.S.Zero
    if e == x:
        return sp.S.One
    if e.is_Add:
        return sp.Add(*(derivative(term, x) for term in e.args))
    if e.is_Mul:
        return sp.Add(*(sp.Mul(*e.args[:i], derivative(f, x), *e.args[i + 1 :]) for i, f in enumerate(e.args)))
    if e.is_Pow:
        return e.exp * e.base ** (e.exp - 1) * derivative(e.base, x) + e * sp.log(e.base) * derivative(e.exp, x)
    if isinstance(e, sp.Abs):
        return sp.sign(e.args[0], evaluate=False) * derivative(e.args[0], x)
    if isinstance(e, sp.Mod):
        value, period = e.args
        return derivative(value - period * sp.floor(value / period), x)
    if isinstance(e, sp.Piecewise):
        return sp.Piecewise(*((derivative(value, x), where) for value, where in e.args), evaluate=False)
    if isinstance(e, sp.Integral):
        _refuse_moving_jump(e, x)
    if isinstance(e, sp.Integral | sp.Sum) and not sp.Tuple(*e.limits).has(x):
        return e.func(derivative(e.function, x), *e.limits)
    if isinstance(e, sp.Function) and all(isinstance(argument, sp.Expr) for argument in e.args):
        return _by_chain_rule(e, x)
    return e.diff(x)


def _refuse_moving_jump(e: sp.Integral, x: sp.Symbol) -> None:
    """Refuse an integrand with a jump that moves with x: the derivative would have a term for the jump itself."""
    for jump in e.function.atoms(sp.Rel, sp.Mod, *_JUMPS):
        if jump.has(x) and jump.has(*e.variables):
            raise NotVectorisableError(f"The integrand of {e} jumps where {jump} does.")


def _by_chain_rule(e: sp.Function, x: sp.Symbol) -> sp.Expr:
    """Return Σ_i ∂_i f × u_i' for f(u_1, u_2, ...), over the arguments that hold x."""
    terms = []
    for position, argument in enumerate(e.args, start=1):
        if argument.has(x):
            try:
                terms.append(e.fdiff(position) * derivative(argument, x))
            except ArgumentIndexError:
                raise NotVectorisableError(f"{e} has no derivative in its argument {position}.") from None
    return sp.Add(*terms)
