"""Algebra of bounded size, behind `symlr.symbolic.tidy`."""
