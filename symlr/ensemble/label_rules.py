"""Quadrature rules over a teacher's index u and its label y, for the averages in the channel equations.

There are two ways to order the two integrals:

- by outcomes: a rule in u, and at each of its nodes the outcomes, or a rule in the noise z that the outcome keeps;
- by the likelihood: a rule in y, and at each of its nodes a rule in u.

The first is exact to 13 digits. The second serves any law, and has only some hundreds of distinct labels. That matters
for a loss that is no function of y − h, which needs a proximal map of its own for each label.
"""

import math

import numpy as np

from symlr.ensemble.protocols import Function
from symlr.ensemble.quadrature import BELL, ORDERS, STEP, halved, integrals, merged, normal_rule, panels, resolved
from symlr.errors import InputError, UndecidedError
from symlr.protocols import Array
from symlr.teachers.protocols import LabelLaw
from symlr.teachers.rules import LabelRule, joint_rule, label_edges

_MOST_NODES = 4_000_000  # of a rule over the index and the noise, which bounds its memory
_INDEX_EDGES = STEP * np.arange(-12, 13)  # out to 27 deviations: labels such as exp(3w) put the mass of y² far out
_NOISE_LADDER = np.concatenate([[0, 2], 4 * 2.0 ** np.arange(110)])  # widths from a peak, far enough for a power law
_INDEX_TAIL, _NOISE_TAIL = 1e-18, 1e-14  # the shares of the mass, and of that of y², that a rule may leave out
_WEIGHTLESS = 1e-200  # the weight of a node that is dropped
_LOST = 1e-9  # by which the weights of a rule may miss 1
_FAR, _FAR_SHARE = 1e9, 1e-6  # labels so many times their typical size may hold only this share of E[y²]
_GENERIC = 0.37  # an index, in deviations, at which no usual teacher has a zero or a break


class OutcomeRules:
    """Rules by outcomes, for a law with no density. `edges` resolve the law in u, in standard deviations."""

    def __init__(self, law: LabelLaw, variance: float) -> None:
        self._law, self._deviation = law, math.sqrt(variance)
        self._noise_edges = self._edges_in_noise() if law.noise_peaks else None
        start = merged(_INDEX_EDGES, law.breaks / self._deviation, np.zeros(1))
        edges = _trimmed(self._moments, start, _INDEX_TAIL)
        self._require_probabilities(panels(edges, ORDERS[2])[0] * self._deviation)
        self.edges = resolved(self._moments, edges, "The teacher")

    def __call__(self, order: int) -> LabelRule:
        """Return the rule with so many nodes in each panel."""
        # With no noise to smooth it, the integrand in u needs finer panels.
        x, weights = normal_rule(halved(self.edges) if self._noise_edges is None else self.edges, order)
        labels, chances = self._given(x * self._deviation, order)
        weights = chances * weights
        kept = weights > _WEIGHTLESS
        return LabelRule(np.broadcast_to(x * self._deviation, kept.shape)[kept], labels[kept], weights[kept])

    def require_whole(self, rule: LabelRule) -> None:
        """Refuse a teacher whose probabilities do not add up to 1."""
        _require_total(rule)

    def _given(self, index: Array, order: int) -> tuple[Array, Array]:
        """Return labels and their probabilities, in one column for each index."""
        law, edges = self._law, self._noise_edges
        if edges is None:
            return law.outputs(index), law.chances(index)
        if index.size * edges.size * order > _MOST_NODES:
            raise UndecidedError("The average over this teacher's field and noise needs too fine a grid.")
        kinks = np.clip(np.nan_to_num(law.noise_kinks(index)), edges[0], edges[-1])
        noise, lengths = panels(np.sort(np.hstack([np.tile(edges, (index.size, 1)), kinks])), order)
        return law.outputs(index[:, None], noise)[0].T, (lengths * law.noise_density(noise)).T

    def _moments(self, x: Array) -> Array:
        """Return what the edges in u must resolve: each class's probability, or else the means of 1, y and y²."""
        labels, chances = self._given(x * self._deviation, ORDERS[0])
        with np.errstate(all="ignore"):
            rows = chances if self._law.classes.size else [(chances * labels**k).sum(0) for k in (0, 1, 2)]
            return np.array(rows) * np.exp(-x * x / 2)

    def _require_probabilities(self, index: Array) -> None:
        chances = self._given(index, ORDERS[0])[1]
        wrong = index[~(chances > -1e-12).all(0)]
        if wrong.size:
            place = wrong[np.abs(wrong).argmin()]
            raise InputError(f"At w = {place:.3g} the teacher has a probability that is not between 0 and 1.")

    def _edges_in_noise(self) -> Array:
        """Return edges in z that resolve its density and cover the mass of y², at an ordinary index."""
        law, index = self._law, np.array([_GENERIC * self._deviation])

        def moments(noise: Array) -> Array:
            density, labels = law.noise_density(noise), law.outputs(index, noise)[0]
            with np.errstate(all="ignore"):
                return np.array([density, np.where(density > 0, density * labels**2, 0)])

        (centre, width), *other_peaks = law.noise_peaks
        ladder = centre + width * np.union1d(-_NOISE_LADDER, _NOISE_LADDER)
        bells = [centre + width * BELL for centre, width in other_peaks]
        edges = _trimmed(moments, merged(ladder, *bells, law.noise_kinks(index)[0]), _NOISE_TAIL)
        return resolved(moments, edges, "The teacher's noise")


class LikelihoodRules:
    """Rules by the likelihood, for a law with a density. `edges` serve its noiseless pieces, in deviations of u."""

    def __init__(self, law: LabelLaw, variance: float) -> None:
        self._law, self._variance = law, variance
        self._label_edges = label_edges(law, variance, power=2)
        self.edges = merged(halved(BELL), law.breaks / math.sqrt(variance))

    def __call__(self, order: int) -> LabelRule:
        """Return the rule with so many nodes in each panel. Its labels are the user's."""
        rules = [joint_rule(self._law, self._variance, self._label_edges, order)]
        x, weights = normal_rule(halved(self.edges), order)
        index = x * math.sqrt(self._variance)
        for lo, hi, function in self._law.noiseless:  # whose ends are among the edges
            inside = (index > lo) & (index < hi)
            labels, _, chances = function(index[inside])
            rules.append(LabelRule(index[inside], labels, weights[inside] * chances))
        columns = np.hstack(rules)
        indices, labels, weights = columns[:, columns[-1] > _WEIGHTLESS]
        return LabelRule(indices, self._law.units.stated(labels), weights)

    def require_whole(self, rule: LabelRule) -> None:
        """Refuse a teacher whose probabilities do not add up to 1, or whose labels have no variance."""
        _require_total(rule, " Either it is no law at some w, or it varies too sharply to be integrated.")
        _, labels, weights = rule
        typical = (weights @ np.sqrt(np.abs(labels))) ** 2  # which is finite even for Cauchy's law
        is_far = np.abs(labels) > _FAR * typical
        if weights[is_far] @ labels[is_far] ** 2 > _FAR_SHARE * (weights @ labels**2):
            raise InputError("The teacher's labels have an infinite variance, or tails too heavy to integrate.")


def _require_total(rule: LabelRule, cause: str = "") -> None:
    total = rule.weights.sum()
    if abs(total - 1) > _LOST:
        raise InputError(f"The teacher's probabilities add up to {total:.9g}, not to 1.{cause}")


def _trimmed(f: Function, edges: Array, share: float) -> Array:
    """Drop the outer panels that hold less than a share of each row's integral. The outermost must be among them."""
    masses = integrals(lambda x: np.abs(f(x)), edges, ORDERS[0])
    if np.isnan(masses).any():
        raise InputError("The teacher's label is not a real number for every w and z.")
    needed = np.flatnonzero((masses >= share * masses.sum(1, keepdims=True) + 1e-300).any(0))
    if np.isinf(masses).any() or needed[0] == 0 or needed[-1] == edges.size - 2:
        raise InputError(
            "The teacher's labels have an infinite variance, or tails too heavy to integrate, or values too large for "
            "floats."
        )
    return edges[needed[0] : needed[-1] + 2]
