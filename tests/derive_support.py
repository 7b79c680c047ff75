"""The reference channels, each derived once, and a second route to the numbers of any other channel."""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import sympy as sp

import symlr

CASES = {case["id"]: case for case in json.loads((Path(__file__).parent / "reference/channels.json").read_text())}
REGULAR = [name for name, case in CASES.items() if "refuse" not in case]
y, w = sp.symbols("y w")


def quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=symlr.SymlrWarning):
        return symlr.derive(*arguments, **options)


derived = cache(quietly)


def channel_of(name, **more):
    case = CASES[name]
    return symlr.Channel(
        case.get("channel"), **{k: case[k] for k in ("noise", "likelihood", "support") if k in case}, **more
    )


@cache
def reference(name):
    return quietly(channel_of(name).subs(CASES[name]["params"]))


@cache
def exported_score(fisher):
    space = {}
    exec(fisher.export("python"), space)
    return space["score"]


def columns(pairs):
    return np.array(pairs, float).T


def parsed(text, names=()):
    """Read a formula written in a test or in the reference file."""
    return sp.sympify(text, {name: sp.Symbol(name) for name in names})


def draws(fisher, signal, count, dtype=np.float64):
    sampler = fisher.engine.compiled.sampler
    return sampler.draw(sampler.prepare(np.full(count, float(signal))), np.random.default_rng(1), dtype)


def binned_information(h, density, index, edges, reach, points=1_000_001):
    """The information that is left in Y = h(Z + w) once it is binned at `edges`, using nothing of symlr.

    The mass of each bin is a sum over a fine grid of Z + w, and its derivative in w a finite difference.
    """
    u, step = np.linspace(-reach, reach, points, retstep=True)
    u = u + step * 0.5
    bins = np.searchsorted(edges, h(u))
    small = 1e-4 if index == 1 else 1e-2
    below, null, above = (np.bincount(bins, density(u - shift)) / density(u).sum() for shift in (-small, 0, small))
    change = (above - below) / (2 * small) if index == 1 else (above - 2 * null + below) / (2 * small**2)
    return np.sum(change[null > 0] ** 2 / null[null > 0])
