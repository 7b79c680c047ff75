"""Random draws of the noise and of the observations. Start at `samplers.py`."""
