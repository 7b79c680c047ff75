"""Channels that hold arbitrary functions, such as ``abs(z + w)`` under any even density p.

The engine derives them as it does any channel with a free parameter: see `language/arbitrary.py`. This package adds
what is particular to them. Read it in this order:

    analysis      the outline: what is refused, the derivation, and its checks
    instances     a formula for a function, as in ``subs(p="student(5)")``
    checks        the second route: instances are put into the general formula, and also derived on their own
    conditions    when the index rises, as in "p is even"
    forms         the integrals as an author writes them, and the results in plain sympy
    image         Y = h(V) for an h whose branches are unknown
"""
