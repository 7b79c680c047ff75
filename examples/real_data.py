"""Estimate from real data: networkx's karate club, and scikit-learn's handwritten digits with pixels hidden.

The labels only score the results. Run ``python examples/real_data.py``; ``--out DIR`` also draws a picture.
"""

import argparse
from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import symlr


def karate_club() -> None:
    """Split a friendship graph in two, learning the base rate of links and the strength of the split."""
    graph = nx.karate_club_graph()
    model = symlr.SpikedModel(symlr.derive(likelihood="bernoulli(p + w)"), prior="rademacher")
    found = model.estimate(nx.to_scipy_sparse_array(graph, weight=None))
    is_officer = np.array([graph.nodes[node]["club"] == "Officer" for node in graph])
    agreement = np.sum((found.x > 0) == is_officer)
    print(f"karate club: p = {found.parameters['p']:.3f}, gamma = {found.gamma:.2f}, p-value {found.p_value:.2f}")
    print(f"  {max(agreement, len(graph) - agreement)} of {len(graph)} members are on the right side")


def digits(out: Path | None) -> None:
    """Hide 30% of the pixels, learn the noise, the rank and the priors from the rest, and fill the gaps."""
    pixels = load_digits().data
    hidden = np.random.default_rng(0).random(pixels.shape) < 0.3
    seen = np.where(hidden, np.nan, pixels)
    centre = np.nanmean(seen, axis=0)
    found = symlr.SpikedModel(symlr.derive("z + w", noise="normal(0, s)")).estimate(seen - centre)
    filled = found.filled() + centre
    errors = [np.sqrt(np.mean((guess - pixels)[hidden] ** 2)) for guess in (centre, filled)]
    print(f"digits: rank {found.rank}, noise s = {found.parameters['s']:.2f}")
    print(f"  error on the hidden pixels: {errors[0]:.2f} from each pixel's mean, {errors[1]:.2f} filled in")
    if out:
        figure = Figure((10, 3.4), layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=(1, 1.4))
        found.plot(left)
        rows = [
            np.hstack(np.pad(images[:8].reshape(8, 8, 8), ((0, 0), (1, 1), (0, 0))))
            for images in (pixels, seen, filled)
        ]
        right.set(facecolor="mistyrose", xticks=[], yticks=[4.5, 14.5, 24.5], yticklabels=["whole", "seen", "filled"])
        right.imshow(np.vstack(rows), cmap="gray_r", vmin=0, vmax=16)
        out.mkdir(parents=True, exist_ok=True)
        figure.savefig(out / "digits.png", dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="the folder for the picture")
    folder = parser.parse_args().out
    karate_club()
    digits(folder)
