"""Take a formula apart into an outer function of an inner one."""

from functools import lru_cache

import sympy as sp

from symlr.symbolic.algebra.tidy import size

INNER = sp.Dummy("inner", real=True)  # the variable of an outer function


@lru_cache(maxsize=1024)
def layers(h: sp.Expr, u: sp.Symbol) -> dict[sp.Expr, sp.Expr]:
    """Return each part through which alone h depends on u, from h itself inwards, with the outer function of it.

    >>> u = sp.Symbol("u")
    >>> layers(sp.exp(u**3 - u), u)
    {exp(u**3 - u): _inner, u**3 - u: exp(_inner), u: exp(_inner**3 - _inner)}
    """
    parts = (e for e in dict.fromkeys(sp.preorder_traversal(h)) if isinstance(e, sp.Expr) and e.has(u))
    found = ((inner, outer_of(h, inner, u)) for inner in sorted(parts, key=size, reverse=True))
    return {inner: outer for inner, outer in found if outer is not None}


def outer_of(h: sp.Expr, inner: sp.Expr, u: sp.Symbol) -> sp.Expr | None:
    """Return the g for which h = g(inner), if u occurs nowhere else."""
    outer = _replaced(h, inner, INNER)
    if outer.has(u) and inner.is_Add:
        # sympy spreads a sum over the sums around it, so it is found by its longest term, and its others then cancel.
        term = max((term for term in inner.args if term.has(u)), key=size)
        scale, core = term.as_independent(u, as_Add=False)
        outer = _multiplied_out(_replaced(h, core, (INNER - (inner - term)) / scale), u)
    # subs would write exp(u) as the square root of exp(2*u), and so lose track of which layer is inside which.
    new_roots = (p for p in outer.atoms(sp.Pow) if p.base == INNER and not p.exp.is_Integer)
    return None if outer.has(u) or not all(h.has(p.xreplace({INNER: inner})) for p in new_roots) else outer


def _replaced(h: sp.Expr, old: sp.Expr, new: sp.Expr) -> sp.Expr:
    """Like ``subs``, which misses u/(1 + u**2) in u/(4*(1 + u**2)), since it reads that as u/(4 + 4*u**2)."""
    number, product = old.as_coeff_Mul()
    if product.is_Mul:
        factors = set(product.args)
        h = h.replace(
            lambda e: e.is_Mul and factors <= set(e.args),
            lambda e: sp.Mul(*(factor for factor in e.args if factor not in factors), new / number),
        )
    return h.subs(old, new)


def _multiplied_out(e: sp.Basic, u: sp.Symbol) -> sp.Expr:
    """Multiply out each smallest sum that holds both u and the inner variable, if u then cancels."""
    if not (e.has(u) and e.has(INNER)):
        return e
    e = e.func(*(_multiplied_out(argument, u) for argument in e.args))
    if e.is_Add and e.has(u):
        spread = sp.Add(*(sp.expand_mul(term, deep=False) if term.has(u) else term for term in e.args))
        return e if spread.has(u) else spread
    return e
