"""Closed forms for integrals and sums. Each is a proposal that the caller checks numerically."""
