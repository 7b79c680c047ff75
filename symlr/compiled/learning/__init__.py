"""Losses and teachers as functions of arrays."""
