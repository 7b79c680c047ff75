"""Time `symlr.information_matrix` on every named law, beside plain sympy's ``diff`` and ``integrate``.

The baseline is given the density, and takes -E[∂_a ∂_b log p], the easier form for sympy. It has solved a law if every
entry is closed and right. Run it from a checkout: ``python examples/benchmarks/information.py``.
"""

import argparse
import statistics
import time

import numpy as np
import sympy as sp
from derive import afresh

import symlr
from symlr.api.information import information_matrix

# Each law with its regular parameters free. uniform and point have none.
LAWS = [
    "normal(m, s)",
    "cauchy(m, s)",
    "laplace(m, s)",
    "logistic(m, s)",
    "gumbel(m, s)",
    "student(a, m, s)",
    "skew_normal(a, m, s)",
    "generalized_normal(a, m, s)",
    "exponential(a)",
    "gamma(a, s)",
    "chi2(a)",
    "beta(a, b)",
    "lognormal(m, s)",
    "weibull(a, s)",
    "rayleigh(s)",
    "rice(a, s)",
    "von_mises(m, a)",
    "inverse_gaussian(a, b)",
    "pareto(a, 1)",
    "bernoulli(p)",
    "binomial(10, p)",
    "poisson(a)",
    "negative_binomial(a, b)",
    "geometric(p)",
    "beta_binomial(10, a, b)",
    "categorical(p, q, 1 - p - q)",
]
POINT = {"m": "1/3", "s": "3/2", "a": "5/2", "b": "7/2", "p": "1/4", "q": "1/3"}  # at which the two are compared


def with_symlr(law: str) -> tuple[float, bool]:
    """Return the seconds to read, derive and check the matrix, and whether it is closed."""
    start = time.perf_counter()
    found = information_matrix(likelihood=law)
    return time.perf_counter() - start, found.closed_form


def with_sympy(law: str) -> tuple[float, bool]:
    """Return the seconds that the baseline takes, and whether it reaches the right closed form."""
    statement = symlr.Channel(likelihood=law).statement
    stated, parameters = statement.law, statement.parameters
    y = sp.Dummy(integer=stated.discrete or None, real=True, nonnegative=stated.lo.is_nonnegative or None)
    density = stated.density.xreplace({stated.variable: y})
    total = sp.summation if stated.discrete else sp.integrate

    start = time.perf_counter()
    hessian = sp.hessian(sp.expand_log(sp.log(density)), parameters)
    matrix = hessian.applyfunc(sp.cacheit(lambda h: total(sp.simplify(-h) * density, (y, stated.lo, stated.hi))))
    seconds = time.perf_counter() - start

    values = {symbol: sp.Rational(POINT[symbol.name]) for symbol in parameters}
    at_point = matrix.subs(values)
    expected = information_matrix(likelihood=law, at=values).matrix_value
    is_closed = not at_point.has(sp.Integral, sp.Sum)
    return seconds, is_closed and np.allclose(np.array(at_point.evalf(), complex), expected)


def main() -> None:
    """Print one line for each law, and the summary."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patience", type=float, default=10, help="seconds that the baseline gets for a law")
    patience = parser.parse_args().patience
    times, closed, ratios = {}, 0, []
    print(f"{'law':<32}{'symlr':>8}{'':>10}{'sympy':>9}")
    for law in LAWS:
        times[law], is_closed = afresh(60, with_symlr, law)
        closed += is_closed
        seconds, is_solved = afresh(patience + times[law], with_sympy, law) or (0, False)
        if is_solved:
            ratios.append(seconds / times[law])
        theirs = f"{seconds:.2f}s" if is_solved else "unsolved"
        print(f"{law:<32}{times[law]:>7.2f}s{'closed' if is_closed else 'integrals':>10}{theirs:>9}", flush=True)
    slowest = max(times, key=times.__getitem__)
    print(f"\nsymlr gives all {len(LAWS)}, {closed} of them in closed form.")
    print(f"Its median is {statistics.median(times.values()):.2f} s, and {slowest} takes {times[slowest]:.2f} s.")
    print(f"sympy solves {len(ratios)}, in {statistics.geometric_mean(ratios):.1f} times symlr's time.")


if __name__ == "__main__":
    main()
