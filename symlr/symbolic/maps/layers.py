"""Take a formula apart into an outer function of an inner one: h(u) = outer(inner(u)).

A map is inverted by undoing its layers from the outside (`inverse`). An outer layer that is one-to-one only relabels
the outputs, so it can be dropped when two preimages are related (`transitions`). A layer is easy to see where u occurs
once. This module also finds those that occur several times, as tanh(u) does in ``tanh(u)**2 + tanh(u)``.
"""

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
    parts = [e for e in dict.fromkeys(sp.preorder_traversal(h)) if isinstance(e, sp.Expr) and e.has(u)]
    found = {}
    for inner in sorted(parts, key=size, reverse=True):
        outer = outer_of(h, inner, u)
        if outer is not None:
            found[inner] = outer
    return found


def outer_of(h: sp.Expr, inner: sp.Expr, u: sp.Symbol) -> sp.Expr | None:
    """Return the g, written in `INNER`, for which h = g(inner); None if u also occurs outside `inner`."""
    outer = _replaced(h, inner, INNER)
    if outer.has(u) and inner.is_Add:
        # sympy flattens 1 + 2*(u**3 - u), so that the sum is no longer a part of it. Solve INNER = u**3 - u for its
        # longest term instead. Where u**3 becomes INNER + u, the other terms cancel.
        longest = max((term for term in inner.args if term.has(u)), key=size)
        scale, core = longest.as_independent(u, as_Add=False)
        other_terms = inner - longest
        outer = _multiplied_out(_replaced(h, core, (INNER - other_terms) / scale), u)
    if outer.has(u):
        return None
    # subs would write exp(u) as the square root of exp(2*u), and so lose track of which layer is inside which.
    roots = [power for power in outer.atoms(sp.Pow) if power.base == INNER and not power.exp.is_Integer]
    if not all(h.has(root.xreplace({INNER: inner})) for root in roots):
        return None
    return outer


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
        expanded = sp.Add(*(sp.expand_mul(term, deep=False) if term.has(u) else term for term in e.args))
        if not expanded.has(u):
            return expanded
    return e
