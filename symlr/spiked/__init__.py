"""Predictions and estimators for the spiked model, in numpy and scipy alone."""
