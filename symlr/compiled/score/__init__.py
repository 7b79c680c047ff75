"""The score, and other functions of the observation, on arrays. Start at `function.py`."""
