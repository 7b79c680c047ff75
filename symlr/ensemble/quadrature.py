"""Gauss's rule over normal variables, on flat arrays of nodes.

An average E f(G) is a sum over panels whose edges hold every kink of f. The solvers keep the edges fixed and raise the
number of nodes through `ORDERS`, until two orders give the same solution.
"""

import math

import numpy as np

from symlr.ensemble.protocols import Function
from symlr.errors import UndecidedError
from symlr.numerics.panels import resolving_edges
from symlr.numerics.quadrature import panel_nodes
from symlr.protocols import Array

ORDERS = (12, 16, 24, 40, 64, 96)  # nodes in a panel: each order checks the one before
STEP = 2.25  # the width of a panel, in standard deviations
BELL = STEP * np.arange(-4, 5)  # edges that cover a standard normal density
_TOLERANCE = 1e-13  # of the lowest order on a teacher, whose edges every later average starts from
_MAX_PANELS = 2000  # a function that needs more is refused


def panels(edges: Array, order: int) -> tuple[Array, Array]:
    """Return nodes and weights between consecutive edges, which run along the last axis."""
    nodes, weights = panel_nodes(edges[..., :-1], edges[..., 1:], order)
    shape = (*edges.shape[:-1], -1)
    return nodes.reshape(shape), weights.reshape(shape)


def merged(frame: Array, *marks: Array) -> Array:
    """Return the ordered edges of `frame`, with the marks that fall inside it."""
    edges = np.concatenate([frame, *marks])
    return np.unique(edges[(edges >= frame[0]) & (edges <= frame[-1])])


def halved(edges: Array) -> Array:
    """Return the edges with the middle of each panel."""
    return np.unique(np.concatenate([edges, (edges[:-1] + edges[1:]) / 2]))


def normal(x: Array) -> Array:
    """Return the standard normal density."""
    return np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


def normal_rule(edges: Array, order: int) -> tuple[Array, Array]:
    """Return nodes and probabilities for a standard normal variable."""
    nodes, weights = panels(edges, order)
    return nodes, weights * normal(nodes)


def integrals(f: Function, edges: Array, order: int) -> Array:
    """Return the integral of each row of f over each panel."""
    nodes, weights = panels(edges, order)
    return (np.atleast_2d(f(nodes)) * weights).reshape(-1, edges.size - 1, order).sum(-1)


def resolved(f: Function, edges: Array, what: str) -> Array:
    """Add edges until the lowest order integrates every row of f to 13 digits. `what` names f in a refusal."""
    edges = resolving_edges(f, edges, _TOLERANCE, ORDERS[0], most_rough=_MAX_PANELS)
    if edges.size > _MAX_PANELS:
        raise UndecidedError(f"{what} varies too sharply for symlr to integrate it.")
    return edges
