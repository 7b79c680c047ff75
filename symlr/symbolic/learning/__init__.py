"""Exact mathematics of learners: activations, losses and teachers."""
