"""The mean and the standard error of repeated measurements."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    pass

Measurements = Mapping[str, float]


def summarise(runs: Sequence[Measurements]) -> dict[str, float | None]:
    """Return each quantity's mean and, as ``<name>_stderr``, its standard error, which one run does not have."""
    row: dict[str, float | None] = {}
    for name in runs[0]:
        values = np.array([run[name] for run in runs], float)
        row[name] = float(values.mean())
        row[f"{name}_stderr"] = float(values.std(ddof=1) / math.sqrt(len(runs))) if len(runs) > 1 else None
    return row
