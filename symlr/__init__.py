"""Exact Fisher quantities of noisy channels, and the low-rank estimators that they drive."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from symlr.errors import (
    ConvergenceWarning,
    InputError,
    IrregularChannelError,
    SymlrError,
    SymlrWarning,
    UndecidedError,
)
from symlr.version import __version__ as __version__

if TYPE_CHECKING:
    from symlr.api.channel import Channel as Channel
    from symlr.api.ensemble.ensemble import Ensemble as Ensemble
    from symlr.api.fisher import Fisher as Fisher
    from symlr.api.fisher import derive as derive
    from symlr.api.information import InformationMatrix as InformationMatrix
    from symlr.api.information import information_matrix as information_matrix
    from symlr.api.pca.estimator import FisherPCA as FisherPCA
    from symlr.api.polynomials import bell_polynomial as bell_polynomial
    from symlr.api.polynomials import cumulant_polynomial as cumulant_polynomial
    from symlr.api.single_index.model import SingleIndexModel as SingleIndexModel
    from symlr.api.spiked.model import SpikedModel as SpikedModel
    from symlr.api.spiked.phases import phases as phases
    from symlr.api.table import Table as Table

# Loaded on first use: sympy takes most of a second to import, and `symlr --help` does without it.
_LAZY = {
    "Channel": "symlr.api.channel",
    "Ensemble": "symlr.api.ensemble.ensemble",
    "Fisher": "symlr.api.fisher",
    "FisherPCA": "symlr.api.pca.estimator",
    "InformationMatrix": "symlr.api.information",
    "SingleIndexModel": "symlr.api.single_index.model",
    "SpikedModel": "symlr.api.spiked.model",
    "Table": "symlr.api.table",
    "bell_polynomial": "symlr.api.polynomials",
    "cumulant_polynomial": "symlr.api.polynomials",
    "derive": "symlr.api.fisher",
    "information_matrix": "symlr.api.information",
    "phases": "symlr.api.spiked.phases",
}

__all__ = ["ConvergenceWarning", "InputError", "IrregularChannelError", "SymlrError", "SymlrWarning", "UndecidedError"]
__all__ += list(_LAZY)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'symlr' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
