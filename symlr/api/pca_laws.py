"""From the arguments of `FisherPCA` to the law of each column, and the sides that own its parameters."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from symlr.api.channel import Channel
from symlr.api.data import Names
from symlr.api.fisher import Fisher, derive
from symlr.errors import InputError
from symlr.language.tokens import plain_name
from symlr.matrices.observed import Observations
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.laws import ColumnLaw
from symlr.pca.narrow import NARROW
from symlr.pca.sparse import is_large_and_sparse
from symlr.pca.units import has_own_units, is_one_variable
from symlr.protocols import Family

DEFAULT_CHANNEL, DEFAULT_NOISE = "z + w", "normal(0, s)"
OTHERS = "*"  # the key for the columns that no other key names

_derive_once = lru_cache(maxsize=16)(derive)  # a grid search fits the same channel many times


def _family(channel: Any, given: Mapping[str, Any], time_limit: float) -> Family:
    if channel is None and not {"h", "likelihood"} & set(given):
        channel, given = DEFAULT_CHANNEL, {"noise": DEFAULT_NOISE, **given}
    if isinstance(channel, Fisher):
        if given:
            raise InputError(f"The channel is already derived, so it takes no {', '.join(given)}.")
        fisher = channel
    else:
        is_text = all(isinstance(value, str | bool | None) for value in (channel, *given.values()))
        fisher = (_derive_once if is_text else derive)(channel, time_limit=time_limit, **given)
    if fisher.index > 1:
        raise InputError(f"This channel has index {fisher.index}, and FisherPCA needs index 1. Use SpikedModel.")
    family = fisher.engine.family
    for name in sorted(family.whole | family.placing)[:1]:
        kind = "is a whole number" if name in family.whole else "sets which values can occur"
        raise InputError(f"{name} {kind}, so it is not learned. Write its value, or use --set {name}=VALUE.")
    return family


def _family_of_value(law: Any, time_limit: float) -> Family:
    """Return the family for a value of the dictionary."""
    if isinstance(law, Fisher | Channel):
        return _family(law, {}, time_limit)
    return _family(None, {"likelihood": law}, time_limit)


def _places(key: Any, names: Names, count: int) -> list[int]:
    """Return the columns that a key names. A whole number that is no column's name counts them from 0."""
    if isinstance(key, tuple):
        return [place for part in key for place in _places(part, names, count)]
    if named := [place for place, name in enumerate(names or ()) if name == str(key)]:
        return named
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < count:
        return [int(key)]
    raise InputError(
        f"The data have no column {key!r} to give a likelihood to. Give "
        f"{'its name, or ' if names else 'its '}number from 0 to {count - 1}."
    )


def column_laws(channel: Any, given: Mapping[str, Any], time_limit: float, names: Names, count: int) -> list[ColumnLaw]:
    """Return the laws, from the `channel` and the other arguments of `derive` that are `given`."""
    if not isinstance(table := given.get("likelihood"), Mapping):
        return [ColumnLaw.of(_family(channel, given, time_limit), np.ones(count, bool))]
    rest = {name: value for name, value in given.items() if name != "likelihood"}
    if OTHERS in table and (channel is not None or rest):
        raise InputError(f'The other columns have two laws: the channel, and the one under "{OTHERS}". Give one.')
    families: list[Family | None] = [None] * count
    derived = {id(law): _family_of_value(law, time_limit) for law in {id(law): law for law in table.values()}.values()}
    for key, law in table.items():
        for place in () if key == OTHERS else _places(key, names, count):
            if families[place] not in (None, derived[id(law)]):
                raise InputError(f"Column {names[place] if names else place!r} is given two likelihoods.")
            families[place] = derived[id(law)]
    if None in families:
        other = derived[id(table[OTHERS])] if OTHERS in table else _family(channel, rest, time_limit)
        families = [family or other for family in families]
    distinct = [family for family in dict.fromkeys(families) if family is not None]
    return [ColumnLaw.of(family, np.array([own is family for own in families])) for family in distinct]


def _named_owners(
    laws: Sequence[ColumnLaw], lists: Sequence[str | Sequence[str] | None], symmetric: bool
) -> dict[str, int]:
    """Return the side to which each parameter of `per_row` and `per_column` belongs."""
    known = list(dict.fromkeys(name for law in laws for name in law.family.names))
    found: dict[str, int] = {}
    for side, names in enumerate(lists):
        for given in names.split(",") if isinstance(names, str) else names or ():
            name = plain_name(str(given).strip())
            if name not in known:
                raise InputError(f"The channel has no parameter {name!r}. It has {', '.join(known) or 'none'}.")
            if found.setdefault(name, side) != side:
                raise InputError(f"{name} cannot be both per_row and per_column. Write it as a product of two.")
    if found and symmetric:
        raise InputError("A symmetric matrix takes no per_row or per_column parameters.")
    return found


def owners_and_offsets(
    laws: Sequence[ColumnLaw], data: Observations, channel: Any, given: Mapping[str, Any], lists: Sequence[Any]
) -> tuple[dict[str, int], str]:
    """Return the side that owns each parameter with a value for each line, and the offsets to learn by default.

    A row's own level suits a cell's depth, a node's degree or a rater's mood. Among columns in different units, or
    a few columns of measurements, it would take the main direction out of the scores.
    """
    owners = _named_owners(laws, lists, data.symmetric)
    if isinstance(given.get("likelihood"), Mapping):
        if data.symmetric or ROWS in owners.values():
            raise InputError("A likelihood for each column goes with neither per_row nor a symmetric matrix.")
        owners = {name: COLUMNS for law in laws for name in law.family.names}
    if len(laws) > 1:
        return owners, "columns"
    (law,) = laws
    is_measured = law.is_location or law.powers  # w has the unit of y
    if not is_measured or data.symmetric or is_large_and_sparse(data) or is_one_variable(data):
        return owners, "both"
    if channel is None and not given:
        owners = dict.fromkeys(law.powers, COLUMNS) | owners
    return owners, "columns" if has_own_units(law, owners) or data.shape[COLUMNS] <= NARROW else "both"
