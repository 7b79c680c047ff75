"""Write docs/atlas.md: the index, the score and the information of many channels, as `symlr.derive` gives them."""

import argparse
import shlex
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import symlr

INTRODUCTION = """# Atlas of channels

Each entry gives the arguments of `symlr derive` and what it returns: the index k_F, the exponent β, the score S, the
information I and Δ = 1/I. The noise is standard normal unless it is named. [channels.md](channels.md) defines the
terms.

`python examples/atlas.py` writes this page."""

# Section, then for each channel its title, its formula and its other arguments.
CHANNELS: dict[str, list[tuple[str, str | None, dict[str, Any]]]] = {
    "Additive noise": [
        ("Normal", "z + w", {"noise": "normal(mu, sigma)"}),
        ("Student", "z + w", {"noise": "student(nu)"}),
        ("Cauchy", "z + w", {"noise": "cauchy(0, s)"}),
        ("Laplace", "z + w", {"noise": "laplace(0, b)"}),
        ("Logistic", "z + w", {"noise": "logistic(0, s)"}),
        ("Gumbel", "z + w", {"noise": "gumbel(0, s)"}),
        ("Gamma", "z + w", {"noise": "gamma(a, s)"}),
        ("Exponential power", "z + w", {"noise": "exp(-abs(z)**p)"}),
        ("Two normal modes", "z + w", {"noise": "normal(-1, 1)/2 + normal(1, 1)/2"}),
    ],
    "Folded outputs": [
        ("Absolute value", "abs(z + w)", {}),
        ("Absolute value, Student noise", "abs(z + w)", {"noise": "student(nu)"}),
        ("Absolute value, logistic noise", "abs(z + w)", {"noise": "logistic(0, s)"}),
        ("Absolute value, noise off centre", "abs(z + w)", {"noise": "normal(mu, 1)"}),
        ("Uneven fold", "max(z + w, -(z + w)/2)", {}),
    ],
    "Functions of the signal": [
        ("Cubic shift", "z + w - tanh(w)", {"noise": "student(nu)"}),
        ("A shift whose slope can vanish", "z + w - a*sin(w)", {}),
        ("Folded square shift", "abs(z + w**2)", {}),
    ],
    "Outputs with atoms": [
        ("Sign", "sign(z + w)", {}),
        ("Threshold", "sign(z + w - t)", {"noise": "logistic"}),
        ("Rectifier", "relu(z + w)", {}),
        ("Censoring", "max(z + w, t)", {}),
        ("Two-bit quantiser", "sign(z + w - t) + sign(z + w) + sign(z + w + t)", {"assume": "t > 0"}),
        ("Clipping", "min(max(z + w, -a), a)", {"assume": "a > 0"}),
        ("Dead zone", "(z + w)*heaviside(abs(z + w) - 1)", {}),
        ("Outside a window", "heaviside(abs(z + w) - t)", {"assume": "t > 0"}),
        ("Uniform quantiser", "floor(z + w)", {}),
    ],
    "Many preimages": [
        ("Cosine", "cos(z + w)", {}),
        ("Wrapped Cauchy", "mod(z + w, m)", {"noise": "cauchy(0, s)"}),
        ("Square wave", "sign(sin(z + w))", {}),
        ("Third Hermite polynomial", "(z + w)**3 - 3*(z + w)", {}),
        ("SiLU", "(z + w)*sigmoid(z + w)", {}),
        ("Branches that cancel", "(z + w)**2*exp(-(z + w)**2)", {}),
        ("Turning without end", "(z + w)*sin(z + w)", {}),
    ],
    "Noise that is not additive": [
        ("Scale", "z*exp(w)", {"noise": "student(nu)"}),
        ("Location and scale", "z*sqrt(1 + w) + w", {}),
        ("Power", "z**(1 + w)", {"noise": "exponential"}),
    ],
    "Several noises": [
        ("Dropout", "bernoulli(p)*(z + w)", {}),
        ("Flipped signs", "(2*bernoulli(p) - 1)*sign(z + w)", {}),
        ("Normal dither", "sign(z + w + normal(0, s) - t)", {}),
        ("Rice", "sqrt((z + w)**2 + normal(0, 1)**2)", {}),
        ("Noisy phase retrieval", "abs(z + w) + normal(0, 1/2)", {}),
        ("Poisson with a lognormal rate", None, {"likelihood": "poisson(exp(z/2 + w))"}),
    ],
    "Likelihoods": [
        ("Probit", None, {"likelihood": "bernoulli(Phi(w - t))"}),
        ("Negative binomial", None, {"likelihood": "negative_binomial(m*exp(w), r)"}),
        ("Zero-inflated Poisson", None, {"likelihood": "p*point(0) + (1 - p)*poisson(m*exp(w))"}),
        ("Beta", None, {"likelihood": "beta(a*exp(w), b)"}),
        ("Weibull shape", None, {"likelihood": "weibull(2*exp(w), 1)"}),
        ("Von Mises", None, {"likelihood": "von_mises(w, kappa)"}),
        ("Skewness", None, {"likelihood": "skew_normal(w)"}),
        ("Graph", None, {"likelihood": "bernoulli(p + w)"}),
        ("Counts", None, {"likelihood": "poisson(lambda*exp(w))"}),
        ("Binomial with a logit link", None, {"likelihood": "binomial(n, sigmoid(w))"}),
        ("Shape of a gamma law", None, {"likelihood": "gamma(2 + w, 1)"}),
        ("Symmetric mixture", None, {"likelihood": "(normal(w, 1) + normal(-w, 1))/2"}),
    ],
}

# The named laws with their regular parameters free. `--wrt` leaves out a count, and a parameter that moves the support.
LAWS: list[tuple[str, str | None]] = [
    ("normal(mu, sigma)", None),
    ("cauchy(mu, s)", None),
    ("laplace(mu, s)", None),
    ("logistic(mu, s)", None),
    ("gumbel(mu, s)", None),
    ("student(nu, mu, s)", None),
    ("skew_normal(a, mu, s)", None),
    ("generalized_normal(beta, mu, s)", None),
    ("exponential(lambda)", None),
    ("gamma(a, theta)", None),
    ("chi2(k)", None),
    ("beta(a, b)", None),
    ("lognormal(mu, sigma)", None),
    ("weibull(k, lambda)", None),
    ("rayleigh(sigma)", None),
    ("rice(nu, sigma)", None),
    ("von_mises(mu, kappa)", "mu,kappa"),
    ("inverse_gaussian(mu, lambda)", "mu,lambda"),
    ("pareto(a, m)", "a"),
    ("bernoulli(p)", None),
    ("binomial(n, p)", "p"),
    ("poisson(lambda)", None),
    ("negative_binomial(m, r)", None),
    ("geometric(p)", None),
    ("beta_binomial(n, a, b)", "a,b"),
    ("categorical(p, q, 1 - p - q)", None),
]
MATRICES = """## Information matrices

Each entry gives the arguments of [`symlr information`](information.md) and what it returns: the scores, the matrix, and
where they are short its inverse and Jeffreys' prior."""


def blocks() -> Iterator[str]:
    """Yield the page's paragraphs."""
    yield INTRODUCTION
    for section, channels in CHANNELS.items():
        yield f"## {section}"
        for title, formula, options in channels:
            with warnings.catch_warnings(action="ignore", category=symlr.SymlrWarning):
                fisher = symlr.derive(formula, **options)
            words = [formula] if formula else []
            words += [word for name, value in options.items() for word in (f"--{name}", value)]
            yield f"### {title}"
            yield f"`{shlex.join(words)}`"
            yield f"```math\n{fisher.latex()}\n```"
            yield from fisher.warnings
    yield MATRICES
    for law, wrt in LAWS:
        yield f"`{shlex.join(['--likelihood', law, *(['--wrt', wrt] if wrt else [])])}`"
        yield f"```math\n{symlr.information_matrix(likelihood=law, wrt=wrt).latex()}\n```"


def main() -> None:
    """Write the page."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "atlas.md")
    parser.parse_args().out.write_text("\n\n".join(blocks()) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
