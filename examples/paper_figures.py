"""Draw Figures 1 and 2 of Mergny, Ko, Krzakala and Zdeborová for both of their models, with the finite-N curves added.

Run ``python examples/paper_figures.py --out docs/images``. With ``--checkpoints DIR`` an interrupted run resumes.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import symlr

# title -> channel, noise, prior, and the range of gamma
MODELS = {
    r"$Y = |Z + w|$, normal noise, $k = 2$": (
        "abs(z + w)",
        "normal",
        "{sqrt(2 - sqrt(2)/2): 1/2, -sqrt(2 + sqrt(2)/2): 1/2}",
        (0.3, 1.25),
    ),
    r"$Y = Z + w - \tanh w + 2w^5/15$, Student noise, $k = 3$": (
        "z + w - tanh(w) + 2*w**5/15",
        "student(4.1)",
        "rademacher",
        (1.3, 2.25),
    ),
}


def main() -> None:
    """Simulate, predict and draw."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the pictures")
    parser.add_argument("--checkpoints", type=Path, help="a folder in which to record finished instances")
    parser.add_argument("--quick", action="store_true", help="small matrices and few points")
    arguments = parser.parse_args()
    n, samples, points = (300, 2, 3) if arguments.quick else (4000, 30, 20)
    errors, gaps = (Figure((11, 4.2), layout="constrained") for _ in range(2))
    panels = zip(MODELS.items(), errors.subplots(1, 2), gaps.subplots(1, 2), strict=True)
    for number, ((title, (channel, noise, prior, ends)), left, right) in enumerate(panels):
        model = symlr.SpikedModel(symlr.derive(channel, noise=noise), prior=prior)
        dots, files = np.linspace(*ends, points), [None, None]
        if arguments.checkpoints:
            arguments.checkpoints.mkdir(parents=True, exist_ok=True)
            files = [arguments.checkpoints / f"{name}_{number}.jsonl" for name in ("errors", "gaps")]
        theory = model.predict(np.linspace(*ends, 5 * points), n=max(n, 1000))
        theory.plot(left)
        model.simulate(dots, n=n, samples=samples, rng=number, checkpoint=files[0], progress=True).plot(left)
        left.set(title=title, ylim=(0, 2.05))
        right.plot(theory.gamma, theory.eigengap, "C1", theory.gamma, theory.data_eigengap, "C3")
        methods = ["eigengap", "data_eigengap"]
        found = model.simulate(dots, n=n // 2, samples=samples, rng=number, methods=methods, checkpoint=files[1])
        found.plot(right).set(title=title, ylabel="gap between the top two eigenvalues")
    arguments.out.mkdir(parents=True, exist_ok=True)
    errors.savefig(arguments.out / "spiked_errors.png", dpi=100)
    gaps.savefig(arguments.out / "spiked_eigengaps.png", dpi=100)


if __name__ == "__main__":
    main()
