"""The front doors: they take text, and join the symbolic and the numerical layers."""
