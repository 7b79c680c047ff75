"""A derivation written out step by step, as an appendix would have it, with every equation checked in numbers.

Read `equations.py` for what a step is, `notation.py` for its symbols, and `checking.py` for how it is tested. The steps
themselves are in `branches.py` (a map of one noise), `orders.py` (from p(y|w) to the score) and `integral.py` (the
information); `image.py` has those for an arbitrary map. `explain.py` puts them in order, on the `Sheet` of `sheet.py`.
"""
