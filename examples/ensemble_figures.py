"""Draw Figures 2 to 5 of Loureiro, Gerbelot, Refinetti, Sicuro and Krzakala: theory as lines, trained learners as dots.

The paper is "Fluctuations, Bias, Variance & Ensemble of Learners: Exact Asymptotics for Convex Losses in
High-Dimension". Run ``python examples/ensemble_figures.py --out DIR``; ``--quick`` takes seconds, and is rough.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symlr import Ensemble, Table

SETTING = {"n_over_d": 2, "learners": [1, 2, 3, "inf"]}
DOTS = {"fmt": "o", "markersize": 3.5}


def panels(count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with a row of axes."""
    figure = Figure(figsize=(4.4 if count == 2 else 3.7) * np.array([count, 0.8]), layout="constrained")
    return figure, list(figure.subplots(1, count))


def curve(ax: Axes, theory: Table, trained: Table, name: str, label: str | None = None, key: str = "") -> None:
    """Draw one column of the theory, and the same column as it was measured."""
    suffix = f"_{key}" if key else ""
    (line,) = ax.plot(theory.p_over_n, theory[name + suffix], label=label)
    ax.errorbar(trained.p_over_n, trained[name + suffix], trained[f"{name}_stderr{suffix}"], c=line.get_color(), **DOTS)
    ax.set_xlabel("$p/n$")


def errors(theory: Table, trained: Table, title: str, scale: str) -> Figure:
    """Return the test error for each size of ensemble, and the two parts of one learner's error."""
    figure, (left, right) = panels(2)
    theory.plot(simulated=trained, ax=left)
    curve(right, theory, trained, "test_error", "one learner", "1")
    curve(right, theory, trained, "fluctuation", "fluctuation", "1")
    curve(right, theory, trained, "fluctuation_free", "fluctuation-free")
    right.legend(frameon=False)
    left.set(title=title, yscale=scale)
    right.set(title="The two parts of one learner's error", yscale=scale)
    return figure


def overlaps(theory: Table, trained: Table) -> Figure:
    """Return m, q0 and q1, with the correlation of two learners as an inset."""
    figure, row = panels(3)
    for ax, name, label in zip(row, ("m", "q0", "q1"), ("$m$", "$q_0$", "$q_1$"), strict=True):
        curve(ax, theory, trained, name)
        ax.set_ylabel(label)
    inset = row[2].inset_axes((0.57, 0.6, 0.4, 0.36), ylabel="$q_1/q_0$", ylim=(0, 1))
    inset.plot(theory.p_over_n, theory.q1 / theory.q0)
    inset.plot(trained.p_over_n, trained.q1 / trained.q0, "C0o", markersize=2)
    return figure


def uncertainty(classifier: Ensemble, theory: Table, trained: Table) -> Figure:
    """Return the joint density of two confidences, the disagreement, and the two ways to combine three learners."""
    figure, (left, middle, right) = panels(3)
    point = classifier.predict(1e-4, n_over_d=2, p_over_n=0.13, confidence="0.005:0.995:100")
    density = left.contourf(point.confidence, point.confidence, point.rows[0]["confidence_density"], 12)
    figure.colorbar(density, label="density")
    left.set(xlabel="confidence of learner 1", ylabel="confidence of learner 2", title="$p/n = 0.13$")
    curve(middle, theory, trained, "disagreement")
    middle.set_ylabel("disagreement of two learners")
    curve(right, theory, trained, "test_error", "mean score", "3")
    curve(right, theory, trained, "majority_error", "majority vote", "3")
    right.set_ylabel("test error of three learners")
    right.legend(frameon=False)
    return figure


def draw(out: Path, quick: bool) -> None:
    """Write the four pictures."""
    out.mkdir(parents=True, exist_ok=True)
    grid = np.linspace(0.02, 2, 12 if quick else 199)
    sizes = {"d": 20, "samples": 2, "test_size": 200} if quick else {"d": 300, "samples": 20}

    def results(ensemble: Ensemble, penalty: float, dots: list[float]) -> tuple[Table, Table]:
        trained = ensemble.simulate(penalty, p_over_n=dots[:: 4 if quick else 1], rng=0, **SETTING, **sizes)
        return ensemble.predict(penalty, p_over_n=grid, **SETTING), trained

    classifier = Ensemble("logistic", activation="erf(z)", teacher="sign(w)")
    logistic = results(classifier, 1e-4, [0.06, 0.13, 0.2, 0.28, 0.42, 0.5, 0.65, 0.8, 1, 1.3, 1.6, 1.9])
    regressor = Ensemble("square", activation="erf(z)", teacher="w")
    ridge = results(regressor, 1e-6, [0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 0.95, 1.05, 1.2, 1.4, 1.65, 1.9])
    figures = {
        2: errors(*logistic, r"Logistic regression, $\lambda = 10^{-4}$", "linear"),
        3: errors(*ridge, r"Ridge regression, $\lambda = 10^{-6}$", "log"),
        4: overlaps(*logistic),
        5: uncertainty(classifier, *logistic),
    }
    for number, figure in figures.items():
        figure.savefig(out / f"ensemble_figure{number}.png", dpi=30 if quick else 110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the pictures")
    parser.add_argument("--quick", action="store_true", help="few points and tiny simulations")
    draw(**vars(parser.parse_args()))
