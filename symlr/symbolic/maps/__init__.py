"""The geometry of a function of one variable: where it is smooth, flat or monotone, and its inverses."""
