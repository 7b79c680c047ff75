"""Rewriting formulas so that floats can evaluate them."""
