"""A networkx graph as a matrix with names."""

from typing import TYPE_CHECKING

from symlr.errors import InputError
from symlr.files import Labelled

if TYPE_CHECKING:
    from networkx import Graph


def is_graph(y: object) -> bool:
    """Whether it is a networkx graph, without importing networkx."""
    return hasattr(y, "adjacency") and hasattr(y, "is_multigraph")


def from_graph(graph: "Graph") -> Labelled:
    """Return a networkx graph's matrix of weights, which are 1 unless stated, and its nodes' names for both sides."""
    import networkx as nx

    try:
        weights = nx.to_scipy_sparse_array(graph, dtype=float)
    except (nx.NetworkXError, TypeError, ValueError) as error:
        raise InputError(f"The graph must have nodes, and numbers for the weights of its edges: {error}") from error
    names = list(map(str, graph))
    return Labelled(weights, names, names)
