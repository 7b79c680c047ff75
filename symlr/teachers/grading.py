"""Adaptive panels for the integrals over a teacher's index and label, kept few since each is used many times.

Halving closes in on a singular point with panels that shrink by the factor 2. Ten nodes resolve the factor 4. The
likelihood of ``w*z`` is singular at u = 0 and its marginal at y = 0, and each has some twenty such panels on a side.
Joining them in pairs leaves a quarter of the nodes in a rule over both.
"""

from collections.abc import Callable

import numpy as np

from symlr.numerics.panels import OwnedPanels, refined
from symlr.numerics.quadrature import panel_nodes
from symlr.protocols import Array

_AGREEMENT = 1e-8  # of Gauss's rule on a pair of panels with its sum over the two, relative to that sum


def graded(log_f: Callable[[Array, Array], Array], start: OwnedPanels, tolerance: float) -> tuple[OwnedPanels, Array]:
    """Return what `refined` does, with those neighbours joined that are in the ratio 2 and that one rule resolves."""
    panels, log_masses = refined(log_f, start, tolerance)
    owner, lo, hi = panels
    first = np.arange(0, len(owner) - 1, 2)
    ratios = (hi - lo)[first] / (hi - lo)[first + 1]
    # The edges that were given stay, since they mark what halving cannot see. A complex number holds both keys.
    is_given = np.isin(owner[first + 1] + 1j * lo[first + 1], start.owner + 1j * start.lo)
    first = first[~is_given & np.isclose(np.abs(np.log2(ratios)), 1) & np.isfinite(log_masses[first])]
    if not first.size:
        return panels, log_masses
    sums = np.logaddexp(log_masses[first], log_masses[first + 1])
    nodes, weights = panel_nodes(lo[first], hi[first + 1])
    with np.errstate(over="ignore"):
        shares = (np.exp(log_f(owner[first], nodes)[0] - sums[:, None]) * weights).sum(axis=1)
    is_resolved = np.abs(shares - 1) < _AGREEMENT
    first, hi, is_kept = first[is_resolved], hi.copy(), np.ones(len(owner), bool)
    hi[first], log_masses[first], is_kept[first + 1] = hi[first + 1], sums[is_resolved], False
    return OwnedPanels(owner, lo, hi).where(is_kept), log_masses[is_kept]
