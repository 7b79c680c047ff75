"""The score, or any g_k, as a standalone function in Python, C, Julia or MATLAB."""

from symlr.compiled.export.function import source

__all__ = ["source"]
