"""Formulas rewritten, from sympy to sympy, so that floats keep their digits far into the tails.

`tails` is the table of what each function does far out, and `rewriting` carries that through sums and products. The
result serves arrays (`compiled.stable`), exported code (`compiled.export`) and compiled loops (`compiled.fused`). The
mpmath evaluator of `precise` has rules of its own, so that it can check these.
"""
