"""How well `estimate` learns, how often it raises a false alarm, and how well finite-N predictions match runs."""

import warnings

import numpy as np

import symlr

PRIOR = "{sqrt(2 - sqrt(2)/2): 1/2, -sqrt(2 + sqrt(2)/2): 1/2}"
N = 3000


def model_of(channel: str, noise: str, prior: str | None, **options: float) -> symlr.SpikedModel:
    """Return a model, whose channel is a likelihood if it has no noise."""
    fisher = symlr.derive(channel, noise=noise) if noise else symlr.derive(likelihood=channel)
    return symlr.SpikedModel(fisher, prior=prior, **options)


def error(truth: np.ndarray, mean: np.ndarray) -> float:
    """Return the matrix error at rank one."""
    return 1 + ((mean @ mean) ** 2 - 2 * (truth @ mean) ** 2) / (truth @ truth) ** 2


def learning() -> None:
    """Print, over five matrices, the worst relative miss of gamma and the worst excess error over the oracle's."""
    for channel, noise, free, prior, gamma in (
        ("z + w", "student(4)", "student(nu)", "sparse_rademacher(0.3)", 8),
        ("abs(z + w)", "normal", "normal(0, s)", PRIOR, 1),
        ("z + w - tanh(w) + 2*w**5/15", "student(4.1)", "student(nu)", "rademacher", 2.1),
    ):
        model = model_of(channel, noise, prior)
        learners = {"gamma": model, "prior": model_of(channel, noise, None), "noise": model_of(channel, free, prior)}
        worst, k = {name: np.zeros(2) for name in learners}, model.fisher.index
        for seed in range(5):
            sample = model.sample(gamma, n=N, rng=seed)
            oracle = error(sample.x**k, model.estimate(sample.y, gamma=gamma).mean)
            for name, learner in learners.items():
                found, size = learner.estimate(sample.y), np.mean(sample.x ** (2 * k)) ** 0.5 if name == "prior" else 1
                misses = (
                    abs(found.gamma / (gamma * size ** (2 / k)) - 1),
                    error(sample.x**k / size, found.mean) - oracle,
                )
                worst[name] = np.maximum(worst[name], misses)
        print(f"index {k}:", "; ".join(f"{name} learned {g:.1%}, +{e:.4f}" for name, (g, e) in worst.items()))
    gaps = model_of("z + w", "laplace", "rademacher", missing=0.3)
    samples = (gaps.sample(2.5, n=N, rng=seed) for seed in range(40))
    errors = [error(sample.x, gaps.estimate(sample.y, gamma=2.5).mean) for sample in samples]
    wanted = gaps.predict(2.5, n=N).amp_finite[0]
    print(f"30% missing: {np.mean(errors):.4f} ± {np.std(errors, ddof=1) / 40**0.5:.4f}, predicted {wanted:.4f}")


def false_alarms() -> None:
    """Print how many of 1000 matrices of pure noise are detected at levels 0.01, 0.05 and 0.5."""
    for channel, noise in (
        ("z + w", "normal"),
        ("z + w", "cauchy"),
        ("abs(z + w)", "normal"),
        ("bernoulli(0.03 + w)", ""),
    ):
        model, blind = model_of(channel, noise, PRIOR), model_of(channel, noise, None)
        found = (blind.estimate(model.sample(0, n=300, rng=seed).y, method="pca") for seed in range(1000))
        p = np.array([each.p_value for each in found], float)
        print(f"pure noise, {channel} {noise}:", [int(np.sum(p <= level)) for level in (0.01, 0.05, 0.5)])


def finite_size() -> None:
    """Print AMP's error in the limit, at N = 1000, and over 200 runs."""
    for channel, noise, prior, gamma in (
        ("cosh(z + w)", "logistic", "bernoulli(0.5)", 4.5),
        ("cos(z + w)", "normal", "uniform(0, 2)", 1.2),
        ("poisson(1 + w**2)", "", PRIOR, 1),
        ("z + w - tanh(w)", "laplace", "rademacher", 2),
    ):
        model = model_of(channel, noise, prior)
        theory, runs = model.predict(gamma, n=1000), model.simulate(gamma, n=1000, samples=200, rng=0, methods="amp")
        measured = f"{runs.amp[0]:.4f} ± {runs.amp_stderr[0]:.4f}"
        print(f"{channel}: limit {theory.amp[0]:.4f}, finite {theory.amp_finite[0]:.4f}, simulated {measured}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", symlr.SymlrWarning)
    finite_size()
    learning()
    false_alarms()
