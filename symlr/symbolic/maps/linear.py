"""The parts of a formula that are linear in its variable.

Most parameters of a channel only shift or scale the noise, as a and b do in ``tanh(a*z + b)``. Such parts say where a
function changes and on what scale, and they can be undone without a search. All of this reads the formula as it is
written: nothing is expanded, so it is quick on a formula of any length.

>>> u, a, b = sp.symbols("u a b")
>>> linear_form(a * (u + b), u), linear_form(u**2, u)
((a, a*b), None)
>>> list(linear_parts(sp.tanh(a * u + b), u))
[(a, b)]
"""

from collections.abc import Iterator

import sympy as sp

from symlr.symbolic.algebra.tidy import multiply_out


def linear_form(e: sp.Expr, u: sp.Symbol) -> tuple[sp.Expr, sp.Expr] | None:
    """Return (a, b) if e is a*u + b as written, and None otherwise. A constant has a = 0."""
    if e == u:
        return sp.S.One, sp.S.Zero
    if not e.has(u):
        return sp.S.Zero, e
    if e.is_Add:
        rates, shifts = [], []
        for term in e.args:
            form = linear_form(term, u)
            if form is None:
                return None
            rates.append(form[0])
            shifts.append(form[1])
        return sp.Add(*rates), sp.Add(*shifts)
    if e.is_Mul:
        scale, rest = e.as_independent(u)
        if not rest.is_Mul and (form := linear_form(rest, u)):  # only one factor may hold u
            return scale * form[0], scale * form[1]
    return None


def linear_parts(e: sp.Basic, u: sp.Symbol) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Yield (a, b) for each largest part of e that is a*u + b."""
    if not e.has(u):
        return
    if isinstance(e, sp.Expr) and (form := linear_form(e, u)):
        yield form
        return
    for argument in e.args:
        yield from linear_parts(argument, u)


def substituted(e: sp.Expr, u: sp.Symbol, value: sp.Expr) -> sp.Expr:
    """Put `value` for u, and multiply out each linear part so that shifts and scales cancel.

    >>> u, a, b = sp.symbols("u a b")
    >>> substituted(sp.tanh(a * (u + b)), u, u / a - b)
    tanh(u)
    """
    if not e.has(u):
        return e
    if isinstance(e, sp.Expr) and (form := linear_form(e, u)):
        return multiply_out(form[0] * value + form[1])
    return e.func(*(substituted(argument, u, value) for argument in e.args))


def degree_bound(f: sp.Expr, u: sp.Symbol) -> float:
    """Return a bound on the degree in u, to judge whether algebra on f is cheap. A function call counts as 0."""
    if f.is_Add:
        return max(degree_bound(term, u) for term in f.args)
    if f.is_Mul:
        return sum(degree_bound(factor, u) for factor in f.args)
    if f.is_Pow and f.exp.is_Integer:
        return degree_bound(f.base, u) * abs(int(f.exp))
    return int(f == u)
