"""The kinds of expression that the evaluator knows and sympy lacks.

They only say what the arguments mean. `symbolic.algebra.implicit` and `symbolic.compound` derive from them the classes
that can be differentiated and printed, which keeps this package below those.
"""

import sympy as sp

# The variable that a root or an inner integral binds. Its fixed index keeps it the same symbol after pickling.
BOUND = sp.Dummy("u", dummy_index=1, real=True)


class RootNode(sp.Expr):
    """With the arguments ``(Lambda(u, h), y, lo, hi)``: the u between lo and hi with h(u) = y.

    h is monotone there. The preimage of y under u + tanh(u) is one, since no formula gives it.
    """


class RootSumNode(sp.Expr):
    """With the arguments ``(Lambda(u, h), Lambda(u, f), y, lo)``: the sum of f(u) over all u > lo with h(u) = y.

    The density of Y = U + 2 sin(U) is one, since the number of preimages changes with y without end.
    """


class MarginalNode(sp.Expr):
    """An integral or a sum over a noise, inside a formula in y, as in the density ∫ p(u) q(y - u²) du of U² + V.

    An integral over y of such a formula would take minutes in mpmath, so doubles evaluate it, up to `DIGITS`.
    """
