"""The share of the deviance that each component explains, and how much wider the data are than their law.

The shares are taken along the straight path in w from the fit with no components, on the fit's sample of the entries.
"""

from dataclasses import replace

import numpy as np

from symlr.matrices.observed import Entries, Observations
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.numerics.quadrature import unit_rule
from symlr.pca.laws import EntryLaw, by_law, entry_law
from symlr.pca.model import LowRankModel
from symlr.pca.results import Axes, FittedModel
from symlr.pca.scoring import expansions
from symlr.protocols import Array, Parameters

_PATH_NODES = 12  # of the Gauss-Legendre rule along the path from the null fit
_MOST_TRIALS = 60  # in the search for each entry's best w
_RESOLVED = 1e-4  # the share of the deviance that is left to find when that search stops


def _saturated(family: EntryLaw, y: Array, w: Array, theta: Parameters) -> Array:
    """Return the greatest log p(y | w) over w, for each entry. A step doubles if it gains, and else is quartered."""
    best, length = family.log_likelihood(y, w, theta), 1 / np.sqrt(family.information(w, theta))
    first, length = best, np.where(np.isfinite(length), length, 1)
    for _ in range(_MOST_TRIALS):
        slope = np.nan_to_num(family.slope(y, w, theta))
        if np.abs(slope) @ length <= _RESOLVED * np.sum(best - first):
            break
        trial = w + np.sign(slope) * length
        is_better = (found := family.log_likelihood(y, trial, theta)) > best
        w, best = np.where(is_better, trial, w), np.where(is_better, found, best)
        length *= np.where(is_better, 2, 1 / 4)
    return best


def explained_deviance(fitted: FittedModel, null: LowRankModel, axes: Axes, sample: Entries) -> Array:
    """Return each component's part of 1 - D/D_0, over a sample of the entries.

    D is the deviance of the fit, and D_0 that of the `null` fit, with the offsets and covariates alone. On the straight
    path between their w, the deviance falls at a rate that is a sum over the components, and each gets the integral of
    its term. The offsets move too, and each component is given the part of that move which is its part of the column's
    variance. The noise keeps the scale of the null fit, so that normal noise gives PCA's shares of the variance.
    """
    rows, columns, y, shares = sample
    model, family = fitted.model, entry_law(fitted.laws)
    scales = {name: null.theta[name] for law in fitted.laws for name in law.powers}
    theta = replace(model, theta=model.theta | scales).parameters(rows, columns)
    first, last = null.signal(rows, columns)[0], model.signal(rows, columns)[0]
    scores = model.side(ROWS).along(axes.to_scores)[0]
    components = model.side(COLUMNS).along(axes.to_components)[0].T
    parts = scores[rows] * components.T[columns]
    variances = components.T**2 * np.sum(scores**2, axis=0) + np.finfo(float).tiny
    parts += (last - first - parts.sum(axis=1))[:, None] * (variances / variances.sum(axis=1, keepdims=True))[columns]

    first, last = (by_law(fitted.laws, fitted.in_domain, [w], theta) for w in (first, last))
    points, weights = unit_rule(_PATH_NODES)
    slopes = [family.slope(y, first + (last - first) * point, theta) for point in points]
    rates = shares * np.nan_to_num(weights @ np.array(slopes)) @ parts
    at_first, at_last = (family.log_likelihood(y, w, theta) @ shares for w in (first, last))
    whole = (at_last - at_first) / (_saturated(family, y, last, theta) @ shares - at_first)
    return whole * rates / (rates.sum() or 1)


def dispersions(family: EntryLaw, data: Observations, model: LowRankModel) -> Array:
    """Return for each column its information under its law, over the information that the fit allows it."""
    found = np.ones(data.shape[COLUMNS])
    if model.excess.any():
        for expansion in expansions(family, data, model, COLUMNS):
            allowed, stated = expansion.information.sum(axis=1), (expansion.information / expansion.weight).sum(axis=1)
            found[expansion.strip.lines] = np.where(allowed > 0, stated / allowed, 1)
    return found
