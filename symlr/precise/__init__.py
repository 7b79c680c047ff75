"""Numbers to any precision, in mpmath: the second route by which every exact result is checked.

When the engine finds that Y = |Z + w| has the information 1/2, this package integrates S(y)² p(y|0) to twenty digits
to confirm it. It shares no rule with the float code that it checks.

Read it in this order:

    context       the precision, which is symlr's own
    arithmetic    the numbers: mpmath's, or for speed those of MPFR where they suffice
    rounding      how an evaluation counts the bits that it loses
    evaluate      an expression as a function, repeated at a higher precision until enough bits are left
    elementary    what it does at sums of terms, products and cases
    operations    ... at exp, log and the other functions
    tails         ... at erf and tanh, far from zero
    nested        ... at sums, integrals and roots; `nodes` has those that sympy lacks
    scope         the parameters' values, and where a sum or an integral has its mass

`quadrature`, `series`, `roots` and `turning` are the numerical methods, and know nothing of sympy.
"""
