"""From the arguments of `FisherPCA` to the law of each column, and the sides that own its parameters."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from symlr.api.channel import Channel, as_channel, read_time_limit
from symlr.api.data import Names
from symlr.api.fisher import DEFAULT_ORDER, Fisher, derive
from symlr.compiled.channel import CompiledChannel
from symlr.errors import InputError
from symlr.kernels.switch import repays
from symlr.language.tokens import plain_name
from symlr.matrices.observed import Observations
from symlr.matrices.strips import COLUMNS, ROWS
from symlr.pca.averages import NODES, WEIGHTS
from symlr.pca.laws import ColumnLaw
from symlr.pca.sparse import is_large_and_sparse
from symlr.protocols import Family
from symlr.symbolic.fisher.parameters import first_checked
from symlr.symbolic.limits.deadline import working

DEFAULT_CHANNEL, DEFAULT_NOISE = "z + w", "normal(0, s)"
OTHERS = "*"  # the key for the columns that no other key names
_EVALUATIONS = 150  # of each entry in a fit: three nodes, two sides and about 25 rounds
_TABLE_GAIN = 6  # a table, which needs shared parameters, is about so many times as quick as numpy's formulas


def _derived(channel: Any, time_limit: float | None, **given: Any) -> Family:
    """Return a channel as a family. For a likelihood, no time goes to the formulas that `derive` would print.

    A formula in z and w is derived in full, since under additive noise the closed information serves at every w.
    """
    if channel is not None or "likelihood" not in given:
        fisher = derive(channel, time_limit=time_limit, **given)
        _require_index_one(fisher.index)
        return fisher.engine.family
    seconds = read_time_limit(time_limit)
    stated = as_channel(None, seconds, **given)
    stated.require_declared()
    with working(seconds, "deriving the channel"):
        derivation = first_checked(stated.statement, DEFAULT_ORDER).derivation
        _require_index_one(derivation.index)
        return CompiledChannel(derivation).as_family()


def _require_index_one(index: int) -> None:
    if index > 1:
        raise InputError(f"This channel has index {index}, and FisherPCA needs index 1. Use SpikedModel.")


_derived_once = lru_cache(maxsize=16)(_derived)  # a grid search fits the same channel many times


def _family(channel: Any, given: Mapping[str, Any], time_limit: float | None) -> Family:
    if channel is None and not {"h", "likelihood"} & set(given):
        channel, given = DEFAULT_CHANNEL, {"noise": DEFAULT_NOISE, **given}
    is_text = all(isinstance(value, str | bool | None) for value in (channel, *given.values()))
    family = (_derived_once if is_text else _derived)(channel, time_limit, **given)
    for name in sorted(family.whole | family.placing)[:1]:
        kind = "is a whole number" if name in family.whole else "sets which values can occur"
        raise InputError(f"{name} {kind}, so it is not learned. Write its value, or use --set {name}=VALUE.")
    return family


def _family_of_value(law: Any, time_limit: float | None) -> Family:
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


def column_laws(
    channel: Any, given: Mapping[str, Any], time_limit: float | None, names: Names, count: int
) -> list[ColumnLaw]:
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


def named_owners(
    laws: Sequence[ColumnLaw], lists: Sequence[str | Sequence[str] | None], symmetric: bool, is_by_column: bool
) -> dict[str, int]:
    """Return the side to which each parameter of `per_row` and `per_column` belongs.

    With a dictionary of laws, `is_by_column`, every parameter belongs to the columns.
    """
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
    if not is_by_column:
        return found
    if symmetric or ROWS in found.values():
        raise InputError("A likelihood for each column goes with neither per_row nor a symmetric matrix.")
    return dict.fromkeys(known, COLUMNS)


def with_compiled_loop(laws: list[ColumnLaw], data: Observations, has_own_parameters: bool) -> list[ColumnLaw]:
    """Give a single law a compiled loop for G and H, if that repays. `pca/quick.py` has the routes that need none."""
    if len(laws) > 1 or is_large_and_sparse(data):
        return laws
    (law,) = laws
    has_table = (law.is_discrete or law.is_location) and not has_own_parameters
    evaluations = _EVALUATIONS / _TABLE_GAIN if has_table else _EVALUATIONS
    if law.is_linear or law.is_log_linear or not repays(evaluations * sum(data.counts)):
        return laws
    from symlr.compiled.fused.family import averaging_kernel

    family = copy(law.family)
    family.averaging = averaging_kernel(family, list(zip(NODES, WEIGHTS, strict=True)))
    return [replace(law, family=family)]
