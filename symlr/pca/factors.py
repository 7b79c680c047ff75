"""Changes to all lines at once: learning the priors, turning to principal axes, and adding or dropping factors."""

import numpy as np

from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.model import LowRankModel, Side
from symlr.pca.scoring import scaled_inverse
from symlr.protocols import Array

_TINY = 1e-12  # a factor's variance over the greatest, at which one that the data do not support is held
_VAGUE = 10  # a vague prior's variance over the mean square of the estimates, which it then hardly shrinks


def learn_prior(model: LowRankModel, side: int) -> None:
    """Centre a side's lines where that leaves w as it is, move μ, and set the prior to the beliefs' second moment."""
    own, other = model.side(side), model.side(1 - side)
    centre, factors = own.mean.mean(axis=0), own.factors
    if own.learns_offset:
        # Newton's step for μ. A line that has just been updated has Σ_j G_ij = (K x)_a, the pull of its prior.
        precision = scaled_inverse(own.prior[own.free, own.free])[-1]
        pull = precision @ centre[own.free]
        model.level += float(pull / (own.information.mean() + 1 / own.least_vague))
        # Where the factors cannot be centred, the prior expects a part of the offsets' mean, and the rest moves to μ.
        shift = float(centre[-1] if other.learns_offset else pull / precision[-1])
        model.level += shift * (2 if model.symmetric else 1)
        own.mean[:, -1] -= shift
    if other.learns_offset and model.rank:  # u_i·v_j = (u_i - c)·v_j + c·v_j, and the last term is an offset
        own.mean[:, factors] -= centre[factors]
        shear = np.eye(len(centre))
        shear[factors, -1] = model.signs * centre[factors]
        other.change_basis(shear)
        if model.symmetric:
            model.level += float(centre[factors] @ shear[factors, -1])
    if side == ROWS and own.covariates and own.unknowns:
        _leave_to_covariates(own, other)
    own.prior = own.second_moment()
    _make_vague(own)


def _leave_to_covariates(rows: Side, columns: Side) -> None:
    """Move the part of the rows' factors and offsets that the covariates predict into the coefficients."""
    known = slice(rows.covariates)
    slopes = np.zeros((rows.covariates, rows.mean.shape[1]))
    slopes[:, rows.free] = np.linalg.lstsq(rows.mean[:, known], rows.mean[:, rows.free])[0]
    rows.mean -= rows.mean[:, known] @ slopes
    shear = np.eye(rows.mean.shape[1])
    shear[rows.factors, known] = slopes[:, rows.factors].T
    columns.change_basis(shear)
    columns.mean[:, known] += slopes[:, -1]


def _make_vague(side: Side) -> None:
    """Give the coefficients, and offsets that are unrelated, a wide prior: it only keeps them finite."""
    vague = list(range(side.covariates if side.learns_coefficients else 0))
    vague += [-1] if side.has_unrelated_offsets else []
    side.prior[vague], side.prior[:, vague] = 0, 0
    side.prior[vague, vague] = np.maximum(_VAGUE * np.mean(side.mean[:, vague] ** 2, axis=0), side.least_vague)


def _roots(second: Array) -> tuple[Array, Array]:
    """Return R with Rᵀ R = `second`, and its inverse."""
    values, vectors = np.linalg.eigh(second)
    roots = np.sqrt(np.maximum(values, _TINY * values[-1]))
    return (vectors * roots).T, vectors / roots


def _map_factors(side: Side, matrix: Array) -> None:
    """Apply a map to the factors, and leave the other coordinates as they are."""
    whole = np.zeros(np.add(matrix.shape, side.covariates + 1))
    whole[side.covariates : -1, side.covariates : -1], whole[-1, -1] = matrix, 1
    whole[: side.covariates, : side.covariates] = np.eye(side.covariates)
    side.change_basis(whole)


def align(model: LowRankModel) -> None:
    """Turn the factors so that both sides have the same diagonal prior, with falling variances. No w changes."""
    factors = model.side(ROWS).factors
    left, left_inverse = _roots(model.side(ROWS).prior[factors, factors])
    right, right_inverse = _roots(model.side(COLUMNS).prior[factors, factors])
    if model.symmetric:
        values, vectors = np.linalg.eigh(left * model.signs @ left.T)
        order = np.argsort(-np.abs(values))
        maps, model.signs = [left_inverse @ (vectors * np.abs(values) ** 0.5)[:, order]], np.sign(values[order])
    else:
        of_rows, values, of_columns = np.linalg.svd(left @ right.T)
        maps = [left_inverse @ of_rows * values**0.5, right_inverse @ of_columns.T * values**0.5]
    for side, matrix in zip(model.sides, maps, strict=True):
        _map_factors(side, matrix)


def _known_share(side: Side) -> Array:
    known = side.information @ side.mean[:, side.factors] ** 2
    return known / (known + side.information @ side.variances[:, side.factors])


def reliabilities(model: LowRankModel) -> Array:
    """Return E[u v]²/E[u² v²] for each factor, averaged by information: 0 at the threshold, and 1 if it is known."""
    return _known_share(model.side(ROWS)) * _known_share(model.side(COLUMNS))


def keep_factors(model: LowRankModel, kept: Array) -> None:
    """Drop the factors for which `kept` is false."""
    model.signs = model.signs[kept]
    for side in model.sides:
        _map_factors(side, np.eye(len(kept))[:, kept])


def add_factors(model: LowRankModel, means: list[Array], variances: list[Array], signs: Array) -> None:
    """Add factors with these means for each side, which have no uncertainty yet, and these prior variances."""
    old, new = model.rank, model.rank + len(signs)
    model.signs = np.append(model.signs, signs)
    for side, mean, variance in zip(model.sides, means, variances, strict=True):
        _map_factors(side, np.eye(old, new))
        added = slice(side.covariates + old, -1)
        side.mean[:, added], side.prior[added, added] = mean, np.diag(variance)
        side.pace[:], side.last_step[:] = 1, 0
