"""The score, or any g_k, as a standalone function in Python, C, Julia or MATLAB.

`function` decides what the code computes: the formula as it stands, its stable forms (`regimes`), or Chebyshev
`panels`. `lowering` turns that into a `program` in no particular language, which `languages` writes out. With free
`parameters`, the code also carries a bound on its own `rounding` error. `matrix` exports an information matrix by the
same means.
"""

from symlr.compiled.export.function import source

__all__ = ["source"]
