"""Numerical methods on arrays of floats, which know nothing of channels or models.

quadrature      Gauss's rule on given panels
panels          panels that resolve an integrand whose peaks are known, and where a function crosses a level
batch, domains  integrals and sums whose peaks must first be found
roots           Newton's method in a bracket, and bisection
fixed_points    x = update(x) in several dimensions
maximum         the greatest value in a box
chebyshev       interpolation in one variable; `cubics` makes it fast for millions of points
hermite         the cubic through two values and two slopes
tabulated       interpolation in w and one more variable
entrywise       blocks, repeats and patches of functions that act on each entry
"""
