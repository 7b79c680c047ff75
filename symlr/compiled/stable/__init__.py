"""The stable forms of `symlr.stable` on arrays: a formula, its logarithm, or the derivative of that.

`function` has the array function, which turns to mpmath where floats fail. `stages` and `nested` compute the parts of a
formula that are no formulas themselves: implicit roots, integrals and series.
"""
