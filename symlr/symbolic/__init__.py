"""Exact mathematics, in sympy and mpmath."""
