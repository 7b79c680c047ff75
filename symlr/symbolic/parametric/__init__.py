"""The Fisher information matrix of a law with several parameters, from the engine that serves one signal.

`direction.py` turns the law into a channel, `matrix.py` derives the scores and the entries, and `inverse.py` has what
follows from the matrix: the Cramér–Rao bound, Jeffreys' prior, and what a singular matrix leaves unidentified.
"""
