"""Joining an ensemble's compiled parts into the model that the solvers take."""

import hashlib
from collections.abc import Sequence

import numpy as np
import sympy as sp

from symlr.api.ensemble.grid import Number, bounded
from symlr.api.ensemble.parts import Parts
from symlr.compiled.learning.loss import CompiledCoupledLoss, CompiledLoss
from symlr.ensemble.bagging import MOST_DRAWN, Bagging
from symlr.ensemble.coupled import probe_convexity
from symlr.ensemble.given import Given
from symlr.ensemble.predictor import Theory
from symlr.ensemble.setting import EnsembleModel, Layer
from symlr.errors import InputError, warn
from symlr.language.learners import MAX_TEAM
from symlr.language.loss import LossStatement
from symlr.symbolic.learning.label_law import gives_signs
from symlr.symbolic.learning.loss import is_residual


def team_size(
    losses: Sequence[LossStatement], activations: Sequence[sp.Expr], widths: Sequence[float], given: bool
) -> int:
    """Return the number of learners, on which every argument that lists them must agree."""
    counts = {"the losses": len(losses), "the activations": len(activations)}
    counts = {name: count for name, count in counts.items() if count > 1}
    if losses[0].coupled:
        counts["the scores in the loss"] = losses[0].coupled
    if widths:
        counts["the features" if given else "the widths"] = len(widths)
    if len(set(counts.values())) > 1:
        listing = " and ".join(f"{count} by {name}" for name, count in counts.items())
        hint = " Split the features with widths." if given else ""
        raise InputError(f"The number of learners is {listing}.{hint}")
    if (count := max(counts.values(), default=1)) > MAX_TEAM:
        raise InputError(f"A team may have at most {MAX_TEAM} learners, not {count}.")
    return count


def read_bagging(subsample: Number, bootstrap: bool, losses: Sequence[LossStatement]) -> Bagging:
    """Return how each learner draws its samples."""
    if not isinstance(bootstrap, bool | np.bool_):
        raise InputError(f"bootstrap must be True or False, not {bootstrap!r}. The size of a bag is subsample.")
    bagging = Bagging(bounded(subsample, "subsample"), bool(bootstrap))
    if bagging.subsample > (MOST_DRAWN if bootstrap else 1):
        raise InputError(
            f"subsample is a share of the samples: at most 1, or {MOST_DRAWN} with bootstrap, not {subsample}."
        )
    if bagging.is_random and losses[0].coupled:
        raise InputError(
            "A loss in h1, h2, ... needs every learner's score on each sample, so its learners cannot draw samples of "
            "their own. Leave out subsample and bootstrap, or give each learner a loss in h."
        )
    return bagging


def build_model(
    parts: Parts, count: int, widths: Sequence[float], given: Given | None, bagging: Bagging, rho: float | None
) -> EnsembleModel:
    """Return the model, with one loss and one layer for each learner."""
    teacher, activations, losses = parts.compiled
    coupled = None if isinstance(losses[0], CompiledLoss) else losses[0]
    own = tuple(loss for loss in losses if isinstance(loss, CompiledLoss)) * (count // len(losses))
    if given is not None:
        return EnsembleModel(
            teacher, count, bagging, own, coupled, covariances=given.at(rho), rows=given.rows_to_draw()
        )
    for activation in activations:
        if not 1e-20 < activation.kappa1_sq + activation.kappa_star_sq < 1e20:
            raise InputError("The variance of the activation must lie between 1e-20 and 1e20. Rescale it.")
    pairs = zip(activations * (count // len(activations)), widths or [1.0] * count, strict=True)
    return EnsembleModel(
        teacher,
        count,
        bagging,
        own,
        coupled,
        tuple(Layer(one, one.kappa1_sq, one.kappa_star_sq, width) for one, width in pairs),
    )


def require_convex_team(parts: Parts) -> None:
    """Refuse a coupled loss that is not convex on the labels of a field of unit variance."""
    teacher, _, (loss,) = parts.compiled
    if isinstance(loss, CompiledCoupledLoss):  # a loss of one sum has been decided on its formula
        probe_convexity(loss, teacher, 1.0)


def fingerprint(given: Given | None) -> str | None:
    """Return a digest by which a checkpoint recognises these features."""
    if given is None:
        return None
    arrays = given.rows or (given.covariance.astype(np.float32), given.field_covariance)
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def warn_of_surprises(parts: Parts, theory: Theory) -> None:
    """Warn where the problem that is solved may not be the one that was meant."""
    are_odd = theory.model.rows is None and all(one.odd and one.kappa0 == 0 for one in parts.activations)
    if not are_odd and theory.wants_intercept():
        warn(
            "These labels call for an intercept, which the learners lack: each feature is centred, here and in "
            "simulate. Features that are not centred would learn one, and do better."
        )
    labels = theory.model.teacher.classes
    if labels.size == 2 and not theory.labels.signs and not all(map(is_residual, parts.stated_losses)):
        warn(
            f"The labels are {labels[0]:g} and {labels[1]:g}, so the test error is the mean of (y - h)**2. For a rate "
            "of misclassification, use a teacher and a loss for the labels -1 and 1."
        )
    if gives_signs(parts.channel.statement):
        far = np.array([-1e3])
        if any(loss.derivatives(-1.0, far)[0][0] > 1e-9 for loss in theory.model.losses):
            warn(
                "A bernoulli teacher gives the labels -1 and 1, and at y = -1 this loss has no minimum. "
                "For the labels 0 and 1, write the teacher as binomial(1, p)."
            )
