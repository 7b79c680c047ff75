"""Ensembles of learners: their fixed-point equations, their observables, and real training. No sympy."""
