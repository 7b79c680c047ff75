"""The names by which a checkpoint knows a channel and a prior."""

from collections.abc import Iterable

import sympy as sp

from symlr.language.distribution import Distribution
from symlr.language.guard import MAX_GAMMA
from symlr.language.large import LargeNumber
from symlr.printing.text import text


def stored_name(name: str, laws: Iterable[Distribution | None]) -> str:
    """Return the `name` of something that holds these laws, as checkpoints have it.

    Where a density is shown with gamma(200), they have its 373 digits. Past `MAX_GAMMA` it stays as it is.
    """
    for density in (law.density for law in laws if law and not law.name):
        values = {number: number.value for number in density.atoms(LargeNumber)}
        constants = [call.args[0].xreplace(values).as_coeff_Add()[0] for call in density.atoms(sp.gamma)]
        if values and all(constant <= MAX_GAMMA for constant in constants):
            for write in (text, str):  # a channel is written with the first, and a prior with the second
                name = name.replace(write(density), write(density.xreplace(values)))
    return name
