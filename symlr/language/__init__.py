"""From text to sympy: the formula reader and the named laws. Nothing here runs a formula as code."""
