"""What is trained, and at which point of a grid. Theory and simulation read the same two records."""

from dataclasses import dataclass
from typing import NamedTuple

from symlr.ensemble.bagging import Bagging
from symlr.ensemble.covariances import Covariances
from symlr.ensemble.protocols import CoupledLoss, Function, Loss
from symlr.ensemble.rows import EnsembleRow, numbered
from symlr.protocols import Array
from symlr.teachers.protocols import LabelLaw


class Layer(NamedTuple):
    """One learner's random features (93), and the moments of their Gaussian equivalent (94)."""

    activation: Function  # centred
    kappa1_sq: float
    kappa_star_sq: float
    width: float  # its number of features, as a multiple of p


@dataclass(frozen=True, eq=False)
class EnsembleModel:
    """The teacher, the losses and the features of `count` learners; or of one, who stands for any number alike."""

    teacher: LabelLaw
    count: int
    bagging: Bagging
    losses: tuple[Loss, ...] = ()  # one for each learner, unless they share the `coupled` loss
    coupled: CoupledLoss | None = None
    layers: tuple[Layer, ...] = ()  # one for each learner, unless their features have `covariances`
    covariances: Covariances | None = None
    rows: tuple[Array, Array] | None = None  # the centred features and field that the covariances were measured on

    @property
    def alike(self) -> bool:
        """Whether it describes any number of independent learners of one kind."""
        return self.count == 1 and self.covariances is None and self.coupled is None


class Setting(NamedTuple):
    """One point of a grid. Random features have the two ratios, and given features have n."""

    penalties: tuple[float, ...]
    l1: tuple[float, ...]
    n_over_d: float = 0.0
    p_over_n: float = 0.0
    n: int = 0

    def columns(self) -> EnsembleRow:
        """Return the setting as the first columns of a row."""
        row: EnsembleRow = {"penalty": _collapsed(self.penalties)}
        if any(self.l1):
            row["l1"] = _collapsed(self.l1)
        return row | ({"n": self.n} if self.n else {"n_over_d": self.n_over_d, "p_over_n": self.p_over_n})

    def __str__(self) -> str:
        return f"n = {self.n}" if self.n else f"n/d = {self.n_over_d:g} and p/n = {self.p_over_n:g}"


def _collapsed(values: tuple[float, ...]) -> float | dict[str, float]:
    return values[0] if len(set(values)) == 1 else numbered(values)
