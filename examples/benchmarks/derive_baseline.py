"""The Fisher score and information of Y = F(Z, w) as one would derive them with sympy alone."""

import sympy as sp

z, w = sp.symbols("z w", real=True)
MAX_ORDER = 6


def derive(channel: sp.Expr, density: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> tuple[int, sp.Expr, sp.Expr]:
    """Return the index, the score and the information. The outputs run from `lo` to `hi`."""
    y = sp.Symbol("y", positive=True) if lo == 0 else sp.Symbol("y", real=True)
    branches = sp.solve(sp.Eq(channel, y), z)
    if not branches:
        raise ValueError("solve found no branch")
    likelihood = sum(density.subs(z, branch) * sp.Abs(branch.diff(y)) for branch in branches)
    for index in range(1, MAX_ORDER + 1):
        g = sp.simplify(sp.log(likelihood).diff(w, index).subs(w, 0))
        if g != 0:
            score = g / sp.factorial(index)
            information = sp.integrate(sp.simplify(score**2 * likelihood.subs(w, 0)), (y, lo, hi))
            return index, score, sp.simplify(information)
    raise ValueError(f"every order up to {MAX_ORDER} vanishes")
